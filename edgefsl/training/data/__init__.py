"""The pictures of a run: decoded once, split, and changed at random."""
