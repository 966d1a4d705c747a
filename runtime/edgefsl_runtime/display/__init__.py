"""The window, overlays and saved video."""
