"""Which parts of a frame are looked at: regions, finders and tracks."""
