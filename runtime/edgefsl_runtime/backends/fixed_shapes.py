"""What the GPU backends share. A CUDA graph fixes every shape and address, and belongs to one thread."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.backends.onnx_session import first_line
from edgefsl_runtime.backends.scoring_graph import head_inputs, next_power_of_two
from edgefsl_runtime.enrollment.head import Head
from edgefsl_runtime.errors import DeviceError, EdgeFSLError
from edgefsl_runtime.model.folder import Model

Outcome = TypeVar("Outcome")

Step = Callable[[Sequence[np.ndarray], Sequence[str]], list[np.ndarray]]
"""Runs up to its batch size of images, and returns the named outputs with a row for each slot of the batch."""


@dataclass
class _Resident:
    """Device buffers for heads of one shape, and the steps that were recorded on them."""

    buffers: dict[str, Any]
    head: Head
    steps: dict[int, Step] = field(default_factory=dict)


class FixedShapeBackend(Backend):
    """Rounds batches and heads up to powers of two, and records one step for each pair of sizes that occurs.

    A new head of the same padded shape is copied over the old one, between runs, so nothing is recorded again.
    """

    batch_size = 32

    def __init__(self, model: Model, *, top: int, half: bool) -> None:
        super().__init__(model, top=top, half=half)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-gpu")
        self._residents: dict[tuple, _Resident] = {}

    def close(self) -> None:
        self._thread.shutdown()
        self._residents.clear()

    @abstractmethod
    def _allocate(self, array: np.ndarray) -> Any:
        """A new device buffer that holds a copy of `array`."""

    @abstractmethod
    def _overwrite(self, buffer: Any, array: np.ndarray) -> None:
        """Copy `array` into `buffer`, which keeps its address."""

    @abstractmethod
    def _record(self, batch: int, head: dict[str, Any]) -> Step:
        """Prepare runs of `batch` images against the head in these device buffers."""

    def _on_device_thread(self, work: Callable[[], Outcome]) -> Outcome:
        try:
            return self._thread.submit(work).result()
        except EdgeFSLError:
            raise
        except Exception as error:  # the GPU libraries' errors have no common base
            raise DeviceError(f"{self.device} failed: {first_line(error)}.") from error

    def _run(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        # Each batch queues on its own, so that a long enrolment does not hold up live frames.
        batches = [images[start : start + self.batch_size] for start in range(0, len(images), self.batch_size)]
        results = [self._on_device_thread(partial(self._run_batch, batch, head, outputs)) for batch in batches]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    def _run_batch(self, images: Sequence[np.ndarray], head: Head, outputs: Sequence[str]) -> list[np.ndarray]:
        resident, batch = self._make_resident(head), next_power_of_two(len(images))
        if batch not in resident.steps:
            resident.steps[batch] = self._record(batch, resident.buffers)
        return [output[: len(images)].copy() for output in resident.steps[batch](images, outputs)]

    def _make_resident(self, head: Head) -> _Resident:
        for resident in self._residents.values():
            if resident.head is head:
                return resident
        inputs = head_inputs(head, self.top, doubling=True)
        shapes = tuple(array.shape for array in inputs.values())
        if shapes not in self._residents:
            self._residents[shapes] = _Resident({name: self._allocate(array) for name, array in inputs.items()}, head)
            return self._residents[shapes]
        resident = self._residents[shapes]
        for name, array in inputs.items():
            self._overwrite(resident.buffers[name], array)
        resident.head = head
        return resident
