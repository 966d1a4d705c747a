"""Spreading work over threads. Decoding, resizing and inference all release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

CAPTURE_THREAD = "edgefsl-capture"
"""The name of each thread that reads a source."""

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = Callable[[Iterable], Iterable]
"""Wraps a loop to show its progress, as `tqdm` does."""
_most_workers = ContextVar("most_workers", default=16)


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def most_at_once(items: int) -> Iterator[None]:
    """Meanwhile this thread's `map_ahead` holds only so many items, for when they are large."""
    before = _most_workers.set(min(items - 1, _most_workers.get()))
    try:
        yield
    finally:
        _most_workers.reset(before)


def map_ahead(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """`map` on threads, in order, with only a few items in memory at a time."""
    if (workers := min(core_count(), _most_workers.get())) < 1:
        yield from map(work, items)
        return
    pending: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="edgefsl-work") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
