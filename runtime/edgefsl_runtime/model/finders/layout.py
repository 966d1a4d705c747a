"""The outputs of a finder's graph. Its input is an embedding model's: uint8 (N, side, side, 3) BGR."""

BOXES = "boxes"
"""float32 (N, K, 4): x1, y1, x2, y2 as shares of the picture's sides."""
LOGITS = "logits"
"""float32 (N, K): the higher, the likelier an object."""
