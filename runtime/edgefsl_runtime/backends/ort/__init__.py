"""The CPU and CUDA backends, on onnxruntime."""
