"""The names in a model's ONNX graph, and its versions."""

IMAGES = "images"
"""The input: uint8 (N, size, size, 3) BGR."""
BATCH = "batch"
PIXELS = "edgefsl/pixels"
"""What the backbone takes: float32 (N, 3, size, size) RGB, normalised."""
FEATURES = "edgefsl/features"
"""What the backbone gives: float32 (N, D), of any length."""
EMBEDDINGS = "embeddings"
"""The output: float32 (N, D), unit rows."""
OPSET = 18  # TensorRT 10.3 and the onnxruntime of JetPack 6 both read it
IR_VERSION = 9
