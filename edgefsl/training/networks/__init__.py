"""What is trained: trunks, the embedding layer and the weight generator."""
