"""Measurements beside the alternatives. Run each as `python -m benchmarks.NAME DATA`."""
