"""From what a user shows to views in a gallery, and from a gallery to a head."""
