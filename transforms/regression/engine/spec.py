"""The specification of a regression: the checked arguments that all the verbs share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, FrameChecks, Inputs
from tidyverbs.core.frames import Types
from tidyverbs.regression.engine.solve import Absorbed, solve
from tidyverbs.regression.kernels.solve import Solution
from tidyverbs.regression.kernels.tsqr import QRFactor

MAX_COLUMNS = 2_000
"""The most numeric columns in one fit, whose work grows with their square."""
MAX_RESULT_ROWS = 100_000_000
SMALLEST, LARGEST = 1e-130, 1e130
"""The sizes within which squares neither underflow nor overflow."""
_BINARY_DIGITS: Mapping[type, int] = {pl.Float32: 24, pl.Float16: 11}
"""Half of a value's last bit is at most its size over 2 to this power."""


@dataclass(frozen=True)
class RegressionSpec:
    """What is regressed on what. It holds no rows."""

    check: Checks
    types: Mapping[str, pl.DataType]
    targets: Sequence[str]
    on: Sequence[str]
    factors: Sequence[str] = ()
    by: Sequence[str] = ()
    weights: str | None = None
    intercept: bool = True
    tolerance: float = 0.0

    @classmethod
    def checked(
        cls,
        check: FrameChecks,
        subject: str,
        targets: Inputs,
        *,
        on: Inputs | None,
        factors: Inputs | None,
        by: Inputs | None = None,
        weights: Inputs | None = None,
        intercept: bool = True,
        tolerance: float = 0.0,
    ) -> Self:
        """Check a verb's arguments. `subject` is what the verb calls its targets."""
        if weights is not None:
            weights = check.numeric_column("weights", weights)
        wanted = {"by": by, "factors": factors, subject: targets, "on": on}
        found = _resolve(check, wanted, subject, weights)
        for name in found["on"]:
            if check.schema[name] in (pl.String, pl.Categorical, pl.Enum):
                raise check.type_error(
                    f'`on` must be numeric, but "{name}" is {check.describe(name)} '
                    "Pass categories as `factors=`."
                )
        for arg in (subject, "on"):
            check.skips_no_numbers(arg, wanted[arg], taken=found)
        spec = cls(
            check,
            {name: check.schema[name] for names in found.values() for name in names},
            check.numeric(subject, found[subject]),
            check.numeric("on", found["on"], optional=True),
            check.keys("factors", found["factors"]),
            check.keys("by", found["by"]),
            weights,
            check.flag("intercept", intercept),
            check.number("tolerance", tolerance, 0, 0.5),
        )
        spec.require_width("`on` has", len(spec.on))
        return spec

    @property
    def inputs(self) -> list[str]:
        """Name the columns to read."""
        weights = [] if self.weights is None else [self.weights]
        return [*self.targets, *self.on, *self.factors, *self.by, *weights]

    def schema(self, results: Types) -> Types:
        """Give the columns of a table of results, which starts with the groups."""
        for name in self.by:
            if str(name) in results:
                raise self.check.error(
                    f'`by` names "{name}", which is also a column of the result. '
                    "Rename it first."
                )
        return {**{name: self.types[name] for name in self.by}, **results}

    def require_width(self, what: str, columns: int) -> None:
        """Refuse a fit with too many columns."""
        if columns > MAX_COLUMNS:
            raise self.check.error(
                f"{what} {columns:,} columns, and one fit takes at most "
                f"{MAX_COLUMNS:,}."
            )

    def require_height(self, groups: int, each: int) -> None:
        """Refuse a result with too many rows."""
        if groups * each > MAX_RESULT_ROWS:
            raise self.check.error(
                f"the {groups:,} groups of `by` would give {groups * each:,} rows, and "
                f"the limit is {MAX_RESULT_ROWS:,}. Take fewer groups at a time."
            )

    def solve(
        self,
        factor: QRFactor,
        targets: Sequence[str],
        absorbed: Absorbed | None = None,
        *,
        chained: bool = False,
        locate: Callable[[str, int], ValueError] | None = None,
    ) -> Solution:
        """Solve the QR factor of `on` and some targets.

        If `chained`, each target is also a control of the targets after it. `locate`
        makes the error for a column that is out of range in a group.
        """
        names = [*self.on, *targets]
        digits = [_BINARY_DIGITS.get(type(self.types.get(name)), 53) for name in names]
        solution = solve(
            factor,
            len(names if chained else self.on),
            0.5 ** np.array(digits),
            intercept=self.intercept,
            absorbed=absorbed,
            tolerance=self.tolerance,
        )
        size = solution.spread + abs(factor.origin) + abs(factor.r[:, :, 0])
        sound = (size < LARGEST) & ((size > SMALLEST) | (size == 0))
        sound[:, 0] = (size[:, 0] >= SMALLEST**0.5) | (factor.n == 0)
        if not sound.all():
            column, group = np.argwhere(~sound.T)[0]
            name = [str(self.weights), *names][column]
            raise locate(name, group) if locate else out_of_range(self.check, name)
        return solution


def out_of_range(
    check: Checks, name: str, value: float | None = None, place: str = ""
) -> ValueError:
    """Make the error for a column that cannot be squared, with its largest value."""
    sizes = f"numbers beyond {SMALLEST:g} to {LARGEST:g} in size"
    if value is None:
        fault = f"an infinity, or {sizes}. Replace infinities with null, or rescale it"
    elif np.isinf(value):
        fault = f"an infinity {place}. Replace infinities with null"
    else:
        fault = f"{value:g} {place}, and no fit takes {sizes}: rescale it"
    return check.error(f'"{name}" holds {fault}.')


def _resolve(
    check: FrameChecks,
    wanted: Mapping[str, Inputs | None],
    subject: str,
    weights: str | None,
) -> dict[str, list[str]]:
    """Give each column one role. Names go first, then the narrower selectors."""
    alone = {
        arg: check.columns(arg, columns, optional=arg != subject)
        for arg, columns in wanted.items()
    }

    def named(arg: str) -> list[str]:
        columns = wanted[arg]
        parts = columns if isinstance(columns, list | tuple) else [columns]
        return [part for part in parts if isinstance(part, str)]

    found: dict[str, list[str]] = {}
    for arg in sorted(wanted, key=lambda arg: len(alone[arg]) - len(named(arg))):
        # Size may well be both a control and the weight, if it is asked for by name.
        taken = {**found, "weights": None if weights in named(arg) else weights}
        found[arg] = check.columns(arg, wanted[arg], taken=taken, optional=True)
    return found
