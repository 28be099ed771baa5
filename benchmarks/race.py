"""One job, done by us and by each rival, and how it is measured."""

import gc
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import psutil
import pyarrow as pa

TURN = 0.3
"""Seconds for which an entrant's call is repeated."""


@dataclass(frozen=True)
class Entrant:
    """A call that does `units` of the job, so that a slow rival can do fewer."""

    call: Callable[[], Any]
    units: float = 1


@dataclass(frozen=True)
class Race:
    """The calls to time. Their inputs are made beforehand, outside the timing."""

    ours: Callable[[], Any] | Entrant
    rivals: Mapping[str, Callable[[], Any] | Entrant] = field(default_factory=dict)
    agree: Callable[[Any, Any], bool] | None = None
    """Whether our result and a rival's are the same answer."""
    note: Callable[[Any, Mapping[str, Any]], str] | None = None
    """Words the quality of our result and the rivals', where time is not all."""


@dataclass(frozen=True)
class Job:
    """A named race, set up only if it is run, and what it should achieve."""

    name: str
    setup: Callable[[], Race]
    ratio: float | None = None
    """The goal for the best rival's time over ours."""
    seconds: float | None = None
    """The goal for our time."""
    megabytes: float | None = None
    """The goal for our peak extra memory."""
    warm_up: Callable[[], Any] | None = None
    """For a job of many seconds: a small call that compiles, so one run is enough."""


@dataclass(frozen=True)
class Timing:
    """The best time for one unit of work, and the first call's result and memory."""

    seconds: float
    megabytes: float
    result: Any


def measure(
    entrants: Sequence[Callable[[], Any] | Entrant], *, warm: bool = False
) -> list[Timing]:
    """Time each entrant, then the quick ones again, since a machine's pace drifts."""
    entered = [e if isinstance(e, Entrant) else Entrant(e) for e in entrants]
    timings = [_first_turn(entrant, warm) for entrant in entered]
    for index, (entrant, timing) in enumerate(zip(entered, timings, strict=True)):
        if not warm and timing.seconds * entrant.units < TURN:
            again = _best(entrant.call, least=1) / entrant.units
            timings[index] = replace(timing, seconds=min(timing.seconds, again))
    return timings


def _first_turn(entrant: Entrant, warm: bool) -> Timing:
    gc.collect()
    pa.default_memory_pool().release_unused()  # or reused memory would not count
    with PeakMemory() as memory:
        best, result = _timed(entrant.call)
    if not warm:  # that call may have compiled
        best = min(best, _best(entrant.call, least=1 if best > 1 else 3))
    return Timing(best / entrant.units, memory.megabytes, result)


def _best(call: Callable[[], Any], least: int) -> float:
    deadline, times = time.perf_counter() + TURN, []
    while len(times) < least or time.perf_counter() < deadline:
        times.append(_timed(call)[0])
    return min(times)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


class PeakMemory:
    """Sample how far this process's heap rises. Mapped files do not count."""

    def __enter__(self) -> "PeakMemory":
        self._process, self._done = psutil.Process(), threading.Event()
        self._start = self._peak = self._heap()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self.megabytes = (max(self._peak, self._heap()) - self._start) / 1e6

    def _heap(self) -> int:
        info = self._process.memory_info()
        return int(info.rss - getattr(info, "shared", 0))

    def _watch(self) -> None:
        while not self._done.wait(0.002):
            self._peak = max(self._peak, self._heap())


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
