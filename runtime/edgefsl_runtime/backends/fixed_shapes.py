"""What the GPU backends share. A CUDA graph fixes every shape and address."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.backends.ort.trial import require_tame
from edgefsl_runtime.backends.scoring_layout import head_inputs, next_power_of_two
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.errors import DeviceError, EdgeFSLError
from edgefsl_runtime.model.folder import Model

LARGEST_BATCH = 32

Outcome = TypeVar("Outcome")

Step = Callable[[Sequence[np.ndarray], Sequence[str]], list[np.ndarray]]
"""Runs up to its batch size of images, and returns the named outputs with a row for each slot of the batch."""

# All backends take turns. While onnxruntime captures a CUDA graph, CUDA forbids allocations and plain copies in the
# whole process, on other GPUs too.
_TURN = threading.Lock()


@dataclass
class _Resident:
    """Device buffers for heads of one shape, and the steps that were recorded on them."""

    buffers: dict[str, Any]
    head: Head | None
    steps: dict[int, Step] = field(default_factory=dict)


class FixedShapeBackend(Embedder):
    """Rounds batches and heads up to powers of two, and records one step for each pair of sizes that occurs.

    A new head of the same padded shape is copied over the old one, between runs, so nothing is recorded again.
    """

    batch_size = LARGEST_BATCH
    remedy: str
    """What to tell the user when the GPU's libraries fail."""
    most_residents: int | None = None
    """How many shapes of head are kept, where dropping one frees its memory."""

    def __init__(self, model: Model, *, top: int, half: bool, index: int) -> None:
        super().__init__(model, top=top, half=half)
        require_tame(model)
        self._index = index
        self._residents: dict[tuple, _Resident] = {}
        self._closed = False

    def close(self) -> None:
        with _TURN:
            if not self._closed:
                self._closed = True
                self._residents.clear()
                self._release()

    @abstractmethod
    def _allocate(self, array: np.ndarray) -> Any:
        """A new device buffer that holds a copy of `array`."""

    @abstractmethod
    def _overwrite(self, buffer: Any, array: np.ndarray) -> None:
        """Copy `array` into `buffer`, which keeps its address."""

    @abstractmethod
    def _record(self, batch: int, head: dict[str, Any]) -> Step:
        """Prepare runs of `batch` images against the head in these device buffers."""

    @abstractmethod
    def _dispatch(self, work: Callable[[], Outcome]) -> Outcome:
        """Call `work` on a thread that may use the GPU."""

    @abstractmethod
    def _release(self) -> None:
        """Free what the backend holds, even if it only half started."""

    def _start(self, work: Callable[[], object]) -> None:
        try:
            self._on_device(work)
        except BaseException:
            self.close()
            raise

    def _on_device(self, work: Callable[[], Outcome]) -> Outcome:
        with _TURN:
            if self._closed:
                raise DeviceError(f"{self.device} has been closed.")
            try:
                return self._dispatch(work)
            except EdgeFSLError:
                raise
            except Exception as error:  # the GPU libraries' errors have no common base
                raise DeviceError(f"{self.device} failed: {first_line(error)}. {self.remedy}") from error

    def _run(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        if len(images) <= self.batch_size:
            return self._on_device(partial(self._run_batch, images, head, outputs))
        # Each batch waits for its own turn, so that a long enrolment does not hold up live frames.
        starts = range(0, len(images), self.batch_size)
        results = [self._run(images[start : start + self.batch_size], head, outputs) for start in starts]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    def _run_batch(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        resident, batch = self._make_resident(head), next_power_of_two(len(images))
        if batch not in resident.steps:
            resident.steps[batch] = self._record(batch, resident.buffers)
        return [output[: len(images)].copy() for output in resident.steps[batch](images, outputs)]

    def _make_resident(self, head: Head) -> _Resident:
        for shapes, resident in self._residents.items():
            if resident.head is head:
                self._residents[shapes] = self._residents.pop(shapes)  # the last used is the last dropped
                return resident
        inputs = head_inputs(head, self.top, doubling=True)
        shapes = tuple(array.shape for array in inputs.values())
        if shapes not in self._residents:
            if len(self._residents) == self.most_residents:
                del self._residents[next(iter(self._residents))]
            self._residents[shapes] = _Resident({name: self._allocate(array) for name, array in inputs.items()}, head)
            return self._residents[shapes]
        resident = self._residents[shapes] = self._residents.pop(shapes)
        resident.head = None  # an interrupted copy must not pass for the old head
        for name, array in inputs.items():
            self._overwrite(resident.buffers[name], array)
        resident.head = head
        return resident
