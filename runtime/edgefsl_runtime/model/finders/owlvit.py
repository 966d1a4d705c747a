"""The image half of OWL-ViT B/32 (Minderer et al. 2022, Apache-2.0), as a graph that proposes boxes.

The text half is replaced by its output for a few words that fit any object.
"""

from collections.abc import Mapping

import cv2
import numpy as np
import onnx
from onnx import TensorProto

from edgefsl_runtime.model.finders.building import GraphWriter

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_PATCH, _HEAD_WIDTH = 32, 64
_TOWER = "owlvit.vision_model"
_WEIGHT_LEVELS = 63  # of 127: without VNNI, x86 adds pairs of products in 16 bits, which full weights overflow
CENTRES_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]], np.float32)


def owlvit_graph(weights: Mapping[str, np.ndarray], words: np.ndarray, *, side: int, int8: bool) -> onnx.ModelProto:
    """`weights` are the publisher's. `words` are float32 (Q, 512) unit text embeddings, and the best of them counts."""
    return _OwlVit(weights, int8).write(words, side)


class _OwlVit:
    def __init__(self, weights: Mapping[str, np.ndarray], int8: bool) -> None:
        self._weights, self._int8, self._node = weights, int8, GraphWriter()
        self._width = len(weights[f"{_TOWER}.embeddings.class_embedding"])

    def write(self, words: np.ndarray, side: int) -> onnx.ModelProto:
        node, cells = self._node, side // _PATCH
        tokens = self._norm(self._embed(node.pixels(side, MEAN, STD), cells), f"{_TOWER}.pre_layernorm")
        layer = 0
        while f"{(prefix := f'{_TOWER}.encoder.layers.{layer}')}.mlp.fc1.bias" in self._weights:
            tokens, layer = self._block(tokens, prefix), layer + 1
        tokens = self._norm(tokens, f"{_TOWER}.post_layernorm")
        first, patches = node("Slice", tokens, [0], [1], [1]), node("Slice", tokens, [1], [1 + cells**2], [1])
        features = self._norm(node("Mul", patches, first), "layer_norm")
        return node.finish(self._boxes(features, cells), self._logits(features, words), cells**2)

    def _embed(self, pixels: str, cells: int) -> str:
        node, prefix = self._node, f"{_TOWER}.embeddings"
        patches = node("Conv", pixels, self._weights[f"{prefix}.patch_embedding.weight"], strides=[_PATCH] * 2)
        patches = node("Transpose", node("Reshape", patches, [0, self._width, -1]), perm=[0, 2, 1])
        table = self._weights[f"{prefix}.position_embedding.weight"]
        grid = table[1:].T.reshape(self._width, round(len(table) ** 0.5), -1)
        grid = np.stack([cv2.resize(plane, (cells, cells), interpolation=cv2.INTER_CUBIC) for plane in grid])
        added = np.vstack([table[0] + self._weights[f"{prefix}.class_embedding"], grid.reshape(self._width, -1).T])
        return node("Add", node("Pad", patches, [0, 1, 0, 0, 0, 0]), added)

    def _block(self, tokens: str, prefix: str) -> str:
        node, normed = self._node, self._norm(tokens, f"{prefix}.layer_norm1")
        together = self._linear(normed, *(f"{prefix}.self_attn.{part}_proj" for part in "qkv"))
        heads, count = node("Reshape", together, [0, 0, -1, _HEAD_WIDTH]), self._width // _HEAD_WIDTH
        queries, keys, values = (
            node("Transpose", node("Slice", heads, [part * count], [(part + 1) * count], [2]), perm=order)
            for part, order in enumerate(([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        )
        attention = node("Softmax", node("MatMul", node("Mul", queries, _HEAD_WIDTH**-0.5), keys), axis=-1)
        mixed = node("Reshape", node("Transpose", node("MatMul", attention, values), perm=[0, 2, 1, 3]), [0, 0, -1])
        tokens = node("Add", tokens, self._linear(mixed, f"{prefix}.self_attn.out_proj"))
        hidden = self._linear(self._norm(tokens, f"{prefix}.layer_norm2"), f"{prefix}.mlp.fc1")
        hidden = node("Mul", hidden, node("Sigmoid", node("Mul", hidden, 1.702)))
        return node("Add", tokens, self._linear(hidden, f"{prefix}.mlp.fc2"))

    def _boxes(self, features: str, cells: int) -> str:
        node = self._node
        for name in ("box_head.dense0", "box_head.dense1"):
            features = self._linear(features, name, exact=True)
            gate = node("Add", node("Erf", node("Mul", features, 0.5**0.5)), 1.0)
            features = node("Mul", node("Mul", features, gate), 0.5)
        # Each patch's box starts as one of its own size, about its lower right corner.
        y, x = np.indices((cells, cells)).reshape(2, -1) + 1
        start = np.stack([x, y, np.ones_like(x), np.ones_like(x)], axis=1) / cells
        bias = (np.log(start + 1e-4) - np.log1p(1e-4 - start)).astype(np.float32)
        centres = node("Sigmoid", node("Add", self._linear(features, "box_head.dense2", exact=True), bias))
        return node("MatMul", centres, CENTRES_TO_CORNERS)

    def _logits(self, features: str, words: np.ndarray) -> str:
        node = self._node
        embeddings, shift, scale = (
            self._linear(features, f"class_head.{name}", exact=True)
            for name in ("dense0", "logit_shift", "logit_scale")
        )
        cosines = node("MatMul", node("Div", embeddings, node("ReduceL2", embeddings, [-1])), words.T)
        best = node("Add", node("ReduceMax", cosines, [-1]), shift)
        return node("Squeeze", node("Mul", best, node("Add", node("Elu", scale), 1.0)), [-1])

    def _norm(self, tokens: str, name: str) -> str:
        gain, shift = (self._weights[f"{name}.{part}"] for part in ("weight", "bias"))
        return self._node("LayerNormalization", tokens, gain, shift, epsilon=1e-5)

    def _linear(self, tokens: str, *names: str, exact: bool = False) -> str:
        """The named layers' outputs, side by side."""
        node = self._node
        weight, bias = (np.concatenate([self._weights[f"{n}.{part}"] for n in names]) for part in ("weight", "bias"))
        if exact or not self._int8:
            return node("Add", node("MatMul", tokens, weight.T), bias)
        # Each token has a scale of its own, since a few of them are far larger than all the others.
        step = node("Add", node("Div", node("ReduceMax", node("Abs", tokens), [-1]), 127.0), 1e-12)
        zero, steps = np.array(128, np.uint8), abs(weight).max(axis=1) / _WEIGHT_LEVELS + np.float32(1e-12)
        rounded = node("QuantizeLinear", node("Div", tokens, step), 1.0, zero)
        product = node("MatMulInteger", rounded, np.rint(weight.T / steps).astype(np.int8), zero)
        return node("Add", node("Mul", node("Mul", node("Cast", product, to=TensorProto.FLOAT), steps), step), bias)
