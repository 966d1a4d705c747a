"""Model folders and presets."""
