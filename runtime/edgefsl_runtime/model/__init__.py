"""Model folders, presets and preprocessing."""
