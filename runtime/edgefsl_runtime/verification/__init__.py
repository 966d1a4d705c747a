"""How well a gallery does: by its own views, and on labelled photos."""
