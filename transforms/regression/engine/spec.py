"""The specification of a regression: the checked arguments that all the verbs share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tidyverbs.core.checks import Checks, FrameChecks, Inputs, quoted
from tidyverbs.core.dates import order_columns
from tidyverbs.core.frames import Types
from tidyverbs.regression.engine.roles import absorbed_factors, resolve_roles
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
    cluster: Sequence[str] = ()
    order_by: Sequence[str] = ()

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
        cluster: Inputs | None = None,
        order_by: Inputs | None = None,
    ) -> Self:
        """Check a verb's arguments. `subject` is what the verb calls its targets."""
        if weights is not None:
            weights = check.numeric_column("weights", weights)
        wanted = {"by": by, "factors": factors, subject: targets, "on": on}
        keys = {
            "cluster": check.keys("cluster", cluster),
            "order_by": order_columns(check, order_by),
        }
        found = resolve_roles(check, wanted, subject, weights, keys)
        for name in found["on"]:
            if check.schema[name] in (pl.String, pl.Categorical, pl.Enum):
                raise check.type_error(
                    f'`on` must be numeric, but "{name}" is {check.describe(name)} '
                    "Pass categories as `factors=`."
                )
        for arg in (subject, "on"):
            check.skips_no_numbers(arg, wanted[arg], taken=found | keys)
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
            **keys,
        )
        spec.require_width("`on` has", len(spec.on))
        return spec

    @property
    def inputs(self) -> list[str]:
        """Name the columns to read."""
        weights = [] if self.weights is None else [self.weights]
        keys = [*self.factors, *self.by, *self.cluster, *self.order_by]
        return [*self.targets, *self.on, *keys, *weights]

    def schema(self, results: Types) -> Types:
        """Give a table's columns: the keys, with "by_" before a name that is taken."""
        keys, taken = {}, {*results, *map(str, self.by)}
        for key in self.by:
            name = str(key)
            if name in results:
                while name in taken:
                    name = f"by_{name}"
                taken.add(name)
            keys[name] = self.types[key]
        return {**keys, **results}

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
        qr: QRFactor,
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
            qr,
            len(names if chained else self.on),
            0.5 ** np.array(digits),
            intercept=self.intercept,
            absorbed=absorbed,
            tolerance=self.tolerance,
        )
        size = solution.spread + abs(qr.origin) + abs(qr.r[:, :, 0])
        sound = (size < LARGEST) & ((size > SMALLEST) | (size == 0))
        sound[:, 0] = (size[:, 0] >= SMALLEST**0.5) | (qr.n == 0)
        if not sound.all():
            column, group = np.argwhere(~sound.T)[0]
            name = [str(self.weights), *names][column]
            raise locate(name, group) if locate else out_of_range(self.check, name)
        return solution


class TableSpec(NamedTuple):
    """A checked call of `regression_terms` or `regression_summary`."""

    spec: RegressionSpec
    absorbed: list[int]
    """The factors, by number, whose levels are neither listed nor tested."""
    vcov: str
    lags: int
    confidence: float

    @classmethod
    def checked(
        cls,
        check: FrameChecks,
        spec: RegressionSpec,
        absorb: bool | Inputs,
        vcov: str,
        hac_lags: int | None,
        confidence: float,
    ) -> Self:
        """Check the options, of which only one may choose the standard errors."""
        vcov = check.choice("vcov", vcov, ["iid", "hc1", "hc3"])
        lags = 0 if hac_lags is None else check.integer("hac_lags", hac_lags, 0, 10**9)
        given = {
            "vcov": vcov != "iid",
            "cluster": spec.cluster,
            "hac_lags": hac_lags is not None,
        }
        if len(chosen := [f"`{arg}`" for arg in given if given[arg]]) > 1:
            raise check.error(
                f"{' and '.join(chosen)} each choose the standard errors: pass one. "
                "Clustered and Newey-West errors allow for unequal variances too."
            )
        if given["hac_lags"] != bool(spec.order_by):
            raise check.error(
                "`hac_lags` and `order_by` go together: Newey-West errors need both "
                "the number of lags and the column of times."
            )
        if len(spec.cluster) > 2:
            raise check.error(
                f"`cluster` must be one or two columns, not {quoted(spec.cluster)}."
            )
        if vcov == "hc3" and spec.factors:
            raise check.error(
                '`vcov` "hc3" cannot be used with `factors`. Use "hc1", or `cluster`.'
            )
        absorbed = absorbed_factors(check, spec.factors, absorb)
        return cls(spec, absorbed, vcov, lags, checked_confidence(check, confidence))

    @property
    def listed(self) -> list[int]:
        """The other factors."""
        return [f for f in range(len(self.spec.factors)) if f not in self.absorbed]

    @property
    def is_classical(self) -> bool:
        """Whether errors are taken to be independent, with one variance."""
        return self.vcov == "iid" and not (self.spec.cluster or self.spec.order_by)


def checked_confidence(check: Checks, confidence: float) -> float:
    """Want the level of an interval."""
    if not 0 < (level := check.number("confidence", confidence)) < 1:
        raise check.error(f"`confidence` must be between 0 and 1, not {confidence}.")
    return level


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
