"""A taught recogniser as one ONNX file, for programs that have no edgefsl."""
