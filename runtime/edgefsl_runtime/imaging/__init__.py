"""Resizing, lettering and rendered pictures."""
