"""The frame loop and its outputs."""
