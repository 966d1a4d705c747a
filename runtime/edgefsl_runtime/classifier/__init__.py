"""From embeddings to class weights and to a decision, in NumPy."""
