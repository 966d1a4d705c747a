"""The papers' experiments, as far as a CPU can run them."""
