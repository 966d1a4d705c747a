"""Small helpers that know nothing of recognition."""
