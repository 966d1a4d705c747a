"""The plain ONNX script: the fastest thing that a user writes in place of edgefsl."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

_MEAN, _STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class PlainScript:
    """`cv2.resize`, NumPy scaling and transposing, a default FP32 session, and a NumPy product."""

    def __init__(self, model: Path, *, objects: int = 100, device: str = "cpu") -> None:
        provider = "CPUExecutionProvider" if device == "cpu" else "CUDAExecutionProvider"
        onnxruntime.set_default_logger_severity(3)
        if device != "cpu" and hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
        self._session = onnxruntime.InferenceSession(model, providers=[provider])
        assert self._session.get_providers()[0] == provider, f"{provider} does not load"
        self._input = self._session.get_inputs()[0].name
        self.weights = np.random.default_rng(0).standard_normal(
            (objects, self._session.get_outputs()[0].shape[1]), np.float32
        )

    def predict(self, frame: np.ndarray) -> int:
        return int(self._classify(self._prepare(frame)[None])[0])

    def predict_batch(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        return self._classify(np.stack([self._prepare(frame) for frame in frames]))

    def run_video(self, path: Path) -> int:
        capture, count = cv2.VideoCapture(str(path)), 0
        while (frame := capture.read()[1]) is not None:
            self.predict(frame)
            count += 1
        return count

    def _prepare(self, frame: np.ndarray) -> np.ndarray:
        rgb = cv2.cvtColor(cv2.resize(frame, (224, 224)), cv2.COLOR_BGR2RGB)
        return ((rgb.astype(np.float32) / 255 - _MEAN) / _STD).transpose(2, 0, 1)

    def _classify(self, batch: np.ndarray) -> np.ndarray:
        features = self._session.run(None, {self._input: np.ascontiguousarray(batch)})[0]
        return (features / np.linalg.norm(features, axis=1, keepdims=True) @ self.weights.T).argmax(axis=1)
