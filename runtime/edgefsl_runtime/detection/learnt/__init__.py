"""The finders that run a network of their own."""
