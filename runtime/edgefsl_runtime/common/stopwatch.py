"""Timing contenders in turns, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Name = TypeVar("Name")


def race(
    contenders: Mapping[Name, Callable[[], object]],
    *,
    rounds: int = 8,
    seconds: float = 0.2,
    rest: float = 0.1,
    warm_up: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Name, float]:
    """Each contender's median milliseconds a call. In each round, each runs for `seconds`, and at least once.

    Before its turn come `rest` seconds, in which another's threads stop spinning.
    """
    times: dict[Name, list[float]] = {name: [] for name in contenders}
    for work in contenders.values() if warm_up else ():
        work()
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(rest)
            end, is_first = time.perf_counter() + seconds, True
            while is_first or time.perf_counter() < end:
                start, is_first = clock(), False
                work()
                times[name].append(1000 * (clock() - start))
    return {name: statistics.median(values) for name, values in times.items()}
