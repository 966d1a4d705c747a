"""ONNX embedders written out by hand, which takes no time."""

import numpy as np
import onnx
import onnx.parser

from edgefsl_export import export_onnx

FILTERS = np.random.default_rng(0).normal(0, 0.2, (8, 3, 8, 8)).astype(np.float32)


def save_graph(path, signature, body, *, opset=18, ir=8, **weights):
    """`body` is in ONNX's text syntax, and may use `filters`, a convolution from 3 to 8 channels."""
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]> own {signature} {{ {body} }}')
    for name, value in ({"filters": FILTERS} | weights).items():
        tensor = onnx.numpy_helper.from_array(np.asarray(value), name)
        model.graph.initializer.append(tensor)
        if ir < 4:
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    onnx.save(model, path)
    return path


def export_graph(folder, body, *, precision="fp32", photos=None, **weights):
    """Export a network whose `body` goes on from `maps`, (N, 8, 4, 4), to `y`."""
    first = "maps = Conv <strides = [8, 8]> (x, filters)"
    path = save_graph(folder / "own.onnx", "(float[N, 3, 32, 32] x) => (float[N, D] y)", f"{first} {body}", **weights)
    return export_onnx(path, folder / precision, mean=[0.5] * 3, std=[0.25] * 3, precision=precision, photos=photos)
