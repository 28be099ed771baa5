"""A search's budget: a number of steps, a time limit, or both."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidyverbs.core.kernels import clock


class TourBudget(NamedTuple):
    """The budget of one search."""

    max_steps: int | None
    seconds: float = math.inf
    began: float = 0.0
    report: Callable[[float], None] = lambda _: None
    """Told the share of the steps taken. It raises once Ctrl-C has been pressed."""

    def steps(self, default: int) -> float:
        """Give the steps asked for. A time limit alone is to be used in full."""
        if self.max_steps is not None:
            return self.max_steps
        return default if self.seconds == math.inf else math.inf

    def quiet(self) -> "TourBudget":
        """Give a subtask the same clock, and no share of the progress bar."""
        return self._replace(report=lambda _: self.report(0))

    def from_now(self) -> "TourBudget":
        """Count only the time that is left."""
        now = clock.now()
        left = max(self.began + self.seconds - now, 1e-9)
        return self._replace(seconds=left, began=now)

    def until(self, share: float) -> "TourBudget":
        """Allow only this share of the time limit."""
        return self._replace(seconds=share * self.seconds)

    def has_time(self) -> bool:
        """Tell whether work that is not counted in steps may go on."""
        self.report(0)
        return clock.now() - self.began < self.seconds

    def slices(self, total: float, size: int) -> Iterator[tuple[int, float]]:
        """Yield the steps of each slice of work, and the share of the budget spent."""
        done = 0
        while done < total and self.has_time():
            spent = max(done / total, (clock.now() - self.began) / self.seconds)
            self.report(done / total)
            count = int(min(size, total - done))
            yield count, min(spent, 1.0)
            done += count
