"""What every backend does: it runs a graph on tensors, and knows nothing of what they mean."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from edgefsl_runtime.errors import ModelError
from edgefsl_runtime.model.folder import read_file, read_graph

if TYPE_CHECKING:
    import onnx

Shape = tuple[int, ...]
Residents = Mapping[str, np.ndarray]
"""Contiguous float32 inputs that stay on the device. They are never changed: another mapping swaps them all."""
Attempts = Iterator[tuple[str, Callable[[], "Backend"]]]
"""Ways to start a backend, fastest first, each with words for what it settles on."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    shape: Shape
    """Of one item: the graph puts the batch axis before it."""
    dtype: type = np.float32


@dataclass(frozen=True)
class Network:
    """An ONNX file, and what a backend has to know of it without loading it."""

    file: Path
    input: TensorSpec
    outputs: tuple[TensorSpec, ...]
    precision: str = "fp32"
    largest_batch: int = 32
    """A power of two, and 1 for a graph whose batch is fixed."""
    load: Callable[[Path], "onnx.ModelProto"] = read_graph
    """Reads `file`, and may check or extend its graph."""
    recipe: str = ""
    """Whatever else decides what `load` returns, since graphs are cached by content."""
    residents: Mapping[str, tuple[Shape, Shape, Shape]] = field(default_factory=dict)
    """The least, usual and greatest shape of each resident input."""
    without_residents: "Network | None" = None
    """What is run instead by a backend that takes no resident inputs."""
    engine: Path | None = None
    """Where a TensorRT engine that was built ahead of time may lie."""

    @cached_property
    def sha256(self) -> str:
        """Of the file."""
        return hashlib.sha256(read_file(self.file.parent, self.file.name)).hexdigest()

    def graph(self, *, half: bool) -> "onnx.ModelProto":
        """A new copy of the graph. A float one computes in FP16 only if `half`. This imports `onnx`, which is slow."""
        from edgefsl_runtime.model.graph.half import convert_to_float, convert_to_half

        graph = self.load(self.file)
        try:
            if half and self.precision == "fp32":
                convert_to_half(graph)
            elif not half and self.precision == "fp16":
                convert_to_float(graph)
        except Exception as error:  # onnx's errors have no common base
            raise ModelError(f"{self.file} is damaged. Export or pull the model again.") from error
        return graph


class Backend(ABC):
    """Runs one network on one device. Any thread may call it, and the arrays it returns are the caller's own."""

    numbered: ClassVar[bool] = False
    """Whether `--device` may add `:N`."""
    takes_residents: ClassVar[bool] = False
    fixed_shapes: ClassVar[bool] = False
    """Whether resident inputs of a new shape take long to prepare, so that they are better padded."""
    device: str
    """As `--device` spells it."""
    batch_size: int = 1
    """How many waiting items are worth running together."""

    def __init__(self, network: Network, *, half: bool = False) -> None:
        self.network = network
        self.precision = "fp16" if half and network.precision == "fp32" else network.precision

    @classmethod
    def absence(cls) -> str | None:
        """What this machine lacks, if `auto` should pass over this backend without a word."""
        return None

    @classmethod
    def attempts(cls, network: Network, index: int) -> Attempts:
        """The ways to start on the device with this number."""
        yield "", partial(cls, network)

    @abstractmethod
    def run(self, items: Sequence[np.ndarray], outputs: Sequence[str], residents: Residents) -> list[np.ndarray]:
        """The named outputs, with a row for each of one or more `items`, which are as `network.input` says."""

    @abstractmethod
    def close(self) -> None:
        """Free the device's memory and threads."""

    def mark_verified(self) -> None:  # noqa: B027 (few backends keep such a record)
        """Called once the network's user has found the results right."""
