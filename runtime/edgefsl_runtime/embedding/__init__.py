"""From pictures to embeddings and scores, on a backend."""
