"""Locating objects on a plain surface without a trained detector, and following them from frame to frame."""
