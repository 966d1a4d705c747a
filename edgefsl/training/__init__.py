"""Training in PyTorch: backbones, one file per few-shot method, the loop, checkpoints and their export."""
