"""Limited-memory BFGS with a backtracking line search (Nocedal and Wright, 7.4).

Gradients alone take thousands of epochs down the narrow valley of a skewed feature.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from tidyverbs.core.kernels.arrays import Floats
from tidyverbs.networks.kernels.steps import dot


class Lbfgs:
    """The lowest point so far, and the move from it that is being tried."""

    def __init__(self, start: Floats, precondition: Callable[[Floats], Floats]) -> None:
        self.loss, self.lowest = math.inf, start.copy()
        self.move = self._gradient = np.zeros(len(start))
        self._precondition = precondition
        memory = min(max(2**22 // len(start), 3), 50)
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)

    def accepts(self, loss: float, gradient: Floats) -> bool:
        """Tell whether the loss fell or, where rounding hides that, its slope."""
        if math.isclose(loss, self.loss, rel_tol=1e-13):
            return abs(dot(self.move, gradient)) < dot(self.move, self._gradient)
        return loss < self.loss

    def has_ended(self, slope: float) -> bool:
        """Tell whether nothing is steeper than `slope`, or no move is left to try."""
        is_stuck = _largest(self.move) < 1e-12 * (1 + _largest(self.lowest))
        return is_stuck or _largest(self._gradient) < slope

    def backtrack(self, loss: float) -> None:
        """Shorten a move that failed, by quadratic interpolation."""
        promised, rise = dot(self.move, self._gradient), abs(loss - self.loss)
        is_near = rise < 4 * promised
        self.move = self.move * (promised / (rise + promised) / 2 if is_near else 0.1)

    def advance(self, loss: float, gradient: Floats, rate: float) -> None:
        """Keep a move that lowered the loss, and plan the next."""
        self.loss, self.lowest = loss, self.lowest - self.move
        change, self._gradient = self._gradient - gradient, gradient
        if (curvature := dot(self.move, change)) > 0:
            self._pairs.append((self.move, change, curvature))
        else:  # the loss is not convex here, so the curvature pairs would mislead
            self._pairs.clear()
        move = self._two_loop(gradient, rate)
        # Where the loss is nearly linear, the step would be far too long.
        reach = 2 * (1 + _largest(self.lowest))
        self.move = move * (reach / max(_largest(move), reach))

    def _two_loop(self, gradient: Floats, rate: float) -> Floats:
        """Multiply a gradient by the inverse Hessian's estimate."""
        shares = []
        for step, change, curvature in reversed(self._pairs):
            shares.append(dot(step, gradient) / curvature)
            gradient = gradient - shares[-1] * change
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            rate = np.divide(curvature, dot(change, self._precondition(change)))
        move = rate * self._precondition(gradient)
        for step, change, curvature in self._pairs:
            move += (shares.pop() - dot(change, move) / curvature) * step
        return move


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())
