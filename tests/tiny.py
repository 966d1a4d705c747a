"""A model small enough to embed in microseconds, built without torch, for tests in which accuracy does not matter."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgefsl_export.wrapping import wrap
from edgefsl_runtime.backends.ort.session import cpu_session
from edgefsl_runtime.imaging.synthetic import everyday_scenes
from edgefsl_runtime.model.folder import LARGE_FOLDER, Model, join_stages
from edgefsl_runtime.model.layout import IR_VERSION, OPSET
from edgefsl_runtime.model.manifest import Manifest
from edgefsl_runtime.model.reference import reference_images


def tiny_backbone(*, seed=0, size=32, dimension=48, gain=1.0):
    """ONNX from normalised (N, 3, size, size) RGB to (N, dimension): random filters, pooled over the quadrants."""
    filters = gain * np.random.default_rng(seed).normal(0, 0.2, (dimension // 4, 3, 4, 4))
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["edges"], strides=[4, 4]),
        helper.make_node("LeakyRelu", ["edges"], ["active"], alpha=0.3),
        helper.make_node("AveragePool", ["active"], ["pooled"], kernel_shape=[size // 8] * 2, strides=[size // 8] * 2),
        helper.make_node("Flatten", ["pooled"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, size, size])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", dimension])],
        [numpy_helper.from_array(filters.astype(np.float32), "filters")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def make_tiny_model(
    folder, *, seed=0, size=32, dimension=48, gain=1.0, mean=0.5, base=None, generator=None, **manifest
):
    preprocessing = {"size": size, "dimension": dimension, "mean": (mean,) * 3, "std": (0.25,) * 3}
    graph = wrap(tiny_backbone(seed=seed, size=size, dimension=dimension, gain=gain), **preprocessing)
    session = cpu_session(graph, threads=1)
    reference = session.run(None, {"images": reference_images(size)})[0]
    background = session.run(None, {"images": np.stack(everyday_scenes(32, size, seed=999_999))})[0]
    described = replace(Manifest(f"tiny-{seed}", **preprocessing), base_classes=base.names if base else (), **manifest)
    Model(folder, described, reference, background, base, generator).save(graph)
    return folder


def make_tiny_cascade(folder):
    """Its small network is the usual tiny model."""
    make_tiny_model(folder)
    make_tiny_model(folder / LARGE_FOLDER, seed=1, dimension=64)
    join_stages(folder)
    return folder
