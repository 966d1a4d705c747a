"""The PyTorch side of an export: a module as an ONNX graph, and as the function that the graph must match."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import nn

from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.layout import BATCH, OPSET


class TorchBackbone:
    """A module that maps normalised float (N, 3, size, size) RGB to (N, D) features. The caller's is left as it is."""

    def __init__(self, module: nn.Module, *, size: int, mean: Sequence[float], std: Sequence[float]) -> None:
        self._module = copy.deepcopy(module).cpu().float().eval()
        self._size = size
        self._mean, self._std = (torch.tensor(values, dtype=torch.float32).view(1, 3, 1, 1) for values in (mean, std))

    def embed(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (N, D) unit embeddings of uint8 (size, size, 3) BGR images."""
        batches = []
        for start in range(0, len(images), 8):
            rgb = torch.from_numpy(np.stack(images[start : start + 8])).flip(3).permute(0, 3, 1, 2).contiguous()
            try:
                with torch.no_grad():
                    features = self._module((rgb / 255 - self._mean) / self._std)
            except (RuntimeError, AssertionError, ValueError, TypeError) as error:
                raise ModelError(f"The module does not run on {self._size} px images: {first_line(error)}.") from error
            if isinstance(features, torch.Tensor) and len(rgb) == 1:
                features = features.reshape(1, -1)  # a squeeze() takes a batch of one with it
            if not isinstance(features, torch.Tensor) or features.ndim < 2 or len(features) != len(rgb):
                raise ModelError("The module must return one tensor, with a row of features for each image.")
            batches.append(nn.functional.normalize(features.flatten(1), dim=1).numpy())
        return np.concatenate(batches)

    def trace(self, *, keep_weights: bool = False) -> onnx.ModelProto:
        """The module as ONNX, with a free batch size.

        With `keep_weights`, nothing is folded into the weights, so each is still a tensor of the module's state.
        """
        example = torch.zeros(2, 3, self._size, self._size)  # a batch of one would be fixed into the graph
        with _silence():
            try:
                return self._capture(example, keep_weights)
            except Exception as error:  # tracing runs the user's code, which may raise anything
                failure = ModelError(f"PyTorch cannot export this module: {first_line(_root(error))}.")
                if not keep_weights:
                    with contextlib.suppress(Exception):
                        return self._record(example)
                raise failure from error

    def _capture(self, example: torch.Tensor, keep_weights: bool) -> onnx.ModelProto:
        program = torch.onnx.export(
            self._module,
            (example,),
            dynamic_shapes=({0: torch.export.Dim(BATCH)},),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        graph, state = program.model.graph, self._module.state_dict()
        # The optimiser leaves a graph's inputs alone.
        kept = [value for name, value in graph.initializers.items() if keep_weights and name in state]
        graph.inputs.extend(kept)
        onnxscript.optimizer.optimize(program.model)
        for value in kept:
            graph.inputs.remove(value)
        return program.model_proto

    def _record(self, example: torch.Tensor) -> onnx.ModelProto:
        """PyTorch's older exporter, which takes TorchScript and follows whichever branch the example takes."""
        file: Any = io.BytesIO()
        axes: Any = {"input_names": ["input"], "dynamic_axes": {"input": {0: BATCH}}}
        torch.onnx.export(self._module, (example,), file, opset_version=OPSET, dynamo=False, **axes)
        return onnx.load_model_from_string(file.getvalue())


def _root(error: BaseException) -> Exception:
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    return error if isinstance(error, Exception) else Exception(error)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """PyTorch's exporter warns at length about things that do not concern the user; parity is checked afterwards."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
