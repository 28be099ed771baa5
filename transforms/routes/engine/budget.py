"""A search's budget: a number of steps, a time limit, or both."""

import copy
import math
import time
from collections.abc import Iterator

from tidyverbs.core.progress import Progress


class TourBudget:
    """The budget of one search. Its clock starts when it is made."""

    def __init__(
        self, steps: int | None, time_limit: float | None, progress: Progress
    ) -> None:
        self._steps, self._progress, self._shown = steps, progress, 0.0
        self._seconds, self._began = time_limit or math.inf, time.monotonic()

    def steps(self, default: int) -> float:
        """Give the steps asked for. A time limit alone is to be used in full."""
        if self._steps is not None:
            return self._steps
        return default if self._seconds == math.inf else math.inf

    def quiet(self) -> "TourBudget":
        """Give a subtask the same clock, and no progress bar."""
        part = copy.copy(self)
        part._progress = Progress(None, 1)
        return part

    def until(self, share: float) -> "TourBudget":
        """Allow only this share of the time limit."""
        part = copy.copy(self)
        part._seconds *= share
        return part

    def has_time(self) -> bool:
        """Tell whether work that is not counted in steps may go on."""
        self._progress.advance(0)
        return self._time_used() < 1

    def slices(self, total: float, size: int) -> Iterator[tuple[int, float]]:
        """Yield the steps of each slice of work, and the share of the budget spent."""
        done = 0
        while done < total and (spent := max(done / total, self._time_used())) < 1:
            self._progress.advance(spent - self._shown)
            self._shown, count = spent, int(min(size, total - done))
            yield count, spent
            done += count

    def _time_used(self) -> float:
        return (time.monotonic() - self._began) / self._seconds
