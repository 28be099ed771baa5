"""What is left of columns once controls and factors have had their say."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tidyverbs.core.arrays import Codes, Floats, Ints, frozen
from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, add_columns
from tidyverbs.core.kernels import bare_kernel, inlined
from tidyverbs.core.threads import in_blocks
from tidyverbs.core.views import floats_at, prefetch
from tidyverbs.regression.absorption import unsettled
from tidyverbs.regression.blocks import Sample, block_rows, window
from tidyverbs.regression.fitting import Design, Table
from tidyverbs.regression.models import Model
from tidyverbs.regression.solutions import Solution

_RUN = 32
"""Rows to read of each column in turn: so few that all stream from memory at once."""


def residualize(
    frame: Frame,
    columns: Columns,
    *,
    on: Columns = (),
    factors: Columns = (),
    by: Columns | None = None,
    weights: str | None = None,
    intercept: bool = True,
    tolerance: float = 0.0,
    name: str | None = None,
) -> Frame:
    """Add the residuals of each column's least-squares fit, as `{column}_resid`.

    A row with a null or NaN gets null, and so does a group with no degrees of freedom
    left. Constant or redundant controls change nothing, nor do units and offsets.

    Parameters
    ----------
    columns
        Numbers to residualize. Each is fitted on the rows that it has.
    on
        Numeric controls.
    factors
        Categorical controls, of any type and with any number of levels.
    by
        Fit each of these groups on its own.
    weights
        A column of weights. A row of weight 0 gets a residual, but has no say.
    intercept
        Fit a constant too. A factor always brings one.
    tolerance
        A control with less than this share of its spread left is redundant. At 0, it
        is so only if the rounding of its type can explain what is left.
    name
        The new column, when there is one. It may replace a column.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, None, 3, 4], "y": [13, 13, 19, 15, 19]})
    >>> frame.pipe(tv.residualize, "y", on="x")["y_resid"].round(9).to_list()
    [1.0, -1.0, None, -1.0, 1.0]
    """
    check = FrameChecks("residualize", frame)
    model = Model.checked(
        check,
        "columns",
        columns,
        on=on,
        factors=factors,
        by=by,
        weights=weights,
        intercept=intercept,
        tolerance=tolerance,
    )
    outputs = dict.fromkeys(residual_names(check, model.targets, name), pl.Float64)
    frame = check.guarded(frame)
    return add_columns(frame, model.inputs, lambda d: residuals(model, d), outputs)


def residual_names(
    check: FrameChecks, targets: Sequence[str], name: str | None
) -> list[str]:
    """Name the columns that `residualize` adds."""
    names = [f"{target}_resid" for target in targets]
    if len(names) == 1:
        return [check.new_name(name, names[0])]
    if name is not None:
        raise check.error(f"`name` names one column, but `columns` has {len(names)}.")
    check.unused(names, "Drop or rename it, or take one column and pass `name=`.")
    return names


def residuals(model: Model, data: Data) -> list[pl.Series]:
    """Give the residuals of each of the model's targets."""
    table, found = Table(model, data), {}
    for targets in batches(table):
        design = table.design(targets)
        slopes, fitted = _fit(design)
        values = slopes.apply(design.sample)
        unknown = _unknown_rows(table, design)
        for target, column in zip(targets, values, strict=True):
            column[unknown] = np.nan
            if model.weights is not None:  # no fit saw the rows of weight 0
                column[np.isinf(column)] = np.nan
            found[target] = pl.Series(column, nan_to_null=fitted < len(column))
    return [found[target] for target in model.targets]


def batches(table: Table) -> list[list[str]]:
    """Split the targets into fits. A fit's work grows with the square of its width."""
    most = max(len(table.model.on), 16)
    return [
        alike[start : start + most]
        for alike in table.alike(table.model.targets)
        for start in range(0, len(alike), most)
    ]


class Slopes(NamedTuple):
    """All that it takes to turn rows into residuals."""

    lines: Floats
    """(groups, targets, 2 + 2 * controls): the target's origin, the constant, and each
    control's origin and slope. NaN where no degree of freedom is left."""

    @classmethod
    def of(cls, solution: Solution, controls: int) -> Self:
        """Read the slopes off a solution."""
        origin, first = solution.origin, controls + 1
        lines = np.empty((len(origin), origin.shape[1] - first, 2 * first))
        lines[:, :, 0::2] = origin[:, None, :first]
        lines[:, :, 0] = origin[:, first:]
        lines[:, :, 1::2] = solution.relations[:, first:, :first]
        lines[solution.df < 1] = np.nan
        return cls(lines)

    def apply(self, sample: Sample) -> list[Floats]:
        """Give each target's residuals, with NaN where a value is missing."""
        rows, lines = len(sample.columns[0]), frozen(self.lines)
        assert len(sample.columns) == lines.shape[2] // 2 - 1 + lines.shape[1]
        results = [np.empty(rows) for _ in range(lines.shape[1])]

        def work(start: int, stop: int) -> None:
            block = sample.block(start, stop)
            for target, result in enumerate(results):
                out = result[start:stop]
                if sample.groups is None:
                    _apply_one(block.addresses, lines[0, target], target, out)
                else:
                    ids = sample.groups.ids[start:stop]
                    _apply_each(block.addresses, ids, lines, target, out)

        in_blocks(work, rows, block_rows(len(sample.columns), rows))
        return results


def _fit(design: Design) -> tuple[Slopes, int]:
    """Fit every group of a design, and count the rows that are sure of a residual."""

    def read(solution: Solution) -> tuple[Floats, int]:
        slopes = Slopes.of(solution, len(design.table.model.on))
        return slopes.lines, int(solution.n[solution.df > 0].sum())

    lines, rows = zip(*design.fit(read), strict=True)
    return Slopes(np.concatenate(lines)), sum(rows)


def _unknown_rows(table: Table, design: Design) -> Ints:
    """Find the rows without a weight, and those whose factors cannot be adjusted."""
    if table.weights is None:
        return np.empty(0, np.int64)
    weights = window(table.weights)
    unknown = np.isnan(weights)
    if design.factors and design.factors.others and not weights.all():
        unknown |= unsettled(design.factors)[0]
    return np.flatnonzero(unknown)


@bare_kernel
def _apply_one(columns: Ints, line: Floats, target: int, out: Floats) -> None:
    """Apply one line to all rows."""
    controls = len(line) // 2 - 1
    for start in range(0, len(out), _RUN):
        run, origin, constant = out[start : start + _RUN], line[0], line[1]
        column = _stream(columns[controls + target] + 8 * start)
        for i in range(len(run)):
            run[i] = (column[i] - origin) + constant
        for j in range(controls):
            column = _stream(columns[j] + 8 * start)
            origin, slope = line[2 * j + 2], line[2 * j + 3]
            for i in range(len(run)):
                run[i] += (column[i] - origin) * slope


@inlined
def _stream(address: int) -> Floats:
    """Give the run at an address, and send for one that is some way ahead."""
    for ahead in range(8 * _RUN, 9 * _RUN, 8):
        prefetch(address + 8 * ahead)
    run: Floats = floats_at(address)
    return run


@bare_kernel
def _apply_each(
    columns: Ints, ids: Codes, lines: Floats, target: int, out: Floats
) -> None:
    """Apply its own group's line to each row."""
    controls = lines.shape[2] // 2 - 1
    for i in range(len(out)):
        g = np.uint32(ids[i])
        total = floats_at(columns[controls + target])[i] - lines[g, target, 0]
        total += lines[g, target, 1]
        for j in range(controls):
            shifted = floats_at(columns[j])[i] - lines[g, target, 2 * j + 2]
            total += shifted * lines[g, target, 2 * j + 3]
        out[i] = total
