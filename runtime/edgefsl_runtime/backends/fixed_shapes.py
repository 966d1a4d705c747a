"""What the GPU backends share. A CUDA graph fixes every shape and address."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from edgefsl_runtime.backends import gpus
from edgefsl_runtime.backends.contract import Backend, Network, Residents
from edgefsl_runtime.backends.ort.session import first_line
from edgefsl_runtime.errors import DeviceError, ModelError

Outcome = TypeVar("Outcome")

Step = Callable[[Sequence[np.ndarray], Sequence[str]], list[np.ndarray]]
"""Runs up to its batch size of items, and returns the named outputs with a row for each slot of the batch."""

# All backends take turns. While onnxruntime captures a CUDA graph, CUDA forbids allocations and plain copies in the
# whole process, on other GPUs too.
_TURN = threading.Lock()


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def precisions(network: Network) -> list[tuple[str, bool]]:
    """The precisions to try, in words and as `half`."""
    return [("in INT8", False)] if network.precision == "int8" else [("in FP16", True), ("in FP32", False)]


@dataclass
class _Slot:
    """Device buffers for resident inputs of one shape, and the steps that were recorded on them."""

    buffers: dict[str, Any]
    content: Residents | None
    steps: dict[int, Step] = field(default_factory=dict)


class FixedShapeBackend(Backend):
    """Rounds batches up to powers of two, and records one step for each batch size and shape of resident inputs.

    New resident inputs of the same shape are copied over the old ones, between runs, so nothing is recorded again.
    """

    numbered = takes_residents = fixed_shapes = True
    remedy: str
    """What to tell the user when the GPU's libraries fail."""
    most_slots: int | None = None
    """How many shapes of resident inputs are kept, where dropping one frees its memory."""

    def __init__(self, network: Network, *, half: bool, index: int) -> None:
        super().__init__(network, half=half)
        gpus.require_gpu(index)
        self.batch_size = network.largest_batch
        self._half, self._index = half, index
        self._slots: dict[tuple, _Slot] = {}
        self._closed = False

    @classmethod
    def absence(cls) -> str | None:
        return None if gpus.count_gpus() or gpus.driver_fault() else gpus.NO_GPU

    def run(self, items: Sequence[np.ndarray], outputs: Sequence[str], residents: Residents) -> list[np.ndarray]:
        if len(items) <= self.batch_size:
            return self._on_device(partial(self._run_batch, items, outputs, residents))
        # Each batch waits for its own turn, so that a long enrolment does not hold up live frames.
        starts = range(0, len(items), self.batch_size)
        results = [self.run(items[start : start + self.batch_size], outputs, residents) for start in starts]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    def close(self) -> None:
        with _TURN:
            if not self._closed:
                self._closed = True
                self._slots.clear()
                self._release()

    @abstractmethod
    def _allocate(self, array: np.ndarray) -> Any:
        """A new device buffer that holds a copy of `array`."""

    @abstractmethod
    def _overwrite(self, buffer: Any, array: np.ndarray) -> None:
        """Copy `array` into `buffer`, which keeps its address."""

    @abstractmethod
    def _record(self, batch: int, residents: dict[str, Any]) -> Step:
        """Prepare runs of `batch` items, with the resident inputs in these device buffers."""

    @abstractmethod
    def _dispatch(self, work: Callable[[], Outcome]) -> Outcome:
        """Call `work` on a thread that may use the GPU."""

    @abstractmethod
    def _release(self) -> None:
        """Free what the backend holds, even if it only half started."""

    @abstractmethod
    def _mismatch(self) -> str | None:
        """The cause and the repair, if the installed library was built for a newer driver or GPU."""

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
            except ModelError:
                raise
            except Exception as error:  # the GPU libraries' errors have no common base, and seldom name the cause
                unexplained = f"{self.device} failed: {first_line(error)}. {self.remedy}"
                reason = str(error) if isinstance(error, DeviceError) else unexplained
                raise DeviceError(self._mismatch() or reason) from error

    def _run_batch(self, items: Sequence[np.ndarray], outputs: Sequence[str], residents: Residents) -> list[np.ndarray]:
        slot, batch = self._upload(residents), next_power_of_two(len(items))
        if batch not in slot.steps:
            slot.steps[batch] = self._record(batch, slot.buffers)
        return [output[: len(items)].copy() for output in slot.steps[batch](items, outputs)]

    def _upload(self, residents: Residents) -> _Slot:
        shapes = tuple(array.shape for array in residents.values())
        if shapes not in self._slots:
            if len(self._slots) == self.most_slots:
                del self._slots[next(iter(self._slots))]
            self._slots[shapes] = _Slot({name: self._allocate(array) for name, array in residents.items()}, residents)
        slot = self._slots[shapes] = self._slots.pop(shapes)  # the last used is the last dropped
        if slot.content is not residents:
            slot.content = None  # an interrupted copy must not pass for the old content
            for name, array in residents.items():
                self._overwrite(slot.buffers[name], array)
            slot.content = residents
        return slot
