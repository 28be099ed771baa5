"""Least-squares residuals: each target less its fitted line."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tidyverbs.core.checks import FrameChecks
from tidyverbs.core.frames import Data
from tidyverbs.core.kernels.arrays import Flags, Floats, readonly
from tidyverbs.core.memory import pooled
from tidyverbs.core.threads import in_blocks
from tidyverbs.regression.engine.blocks import Sample, block_rows, window
from tidyverbs.regression.engine.columns import same_rows
from tidyverbs.regression.engine.design import Design, ModelFrame
from tidyverbs.regression.engine.spec import RegressionSpec
from tidyverbs.regression.kernels.residuals import apply_each, apply_one
from tidyverbs.regression.kernels.solve import Solution


def residual_names(
    check: FrameChecks, targets: Sequence[str], name: str | None, prefix: str
) -> list[str]:
    """Name the columns that `residualize` adds."""
    names = [f"{target}_resid" for target in targets]
    if name is not None and prefix:
        raise check.error("`name` and `prefix` exclude each other: pass one.")
    if len(names) == 1 and prefix == "":
        return [check.new_name(name, names[0])]
    if name is not None:
        raise check.error(
            f"`name` names one column, but `columns` has {len(names)}. Pass `prefix=`."
        )
    return check.new_names(prefix, names)


def residuals(spec: RegressionSpec, data: Data) -> list[pl.Series]:
    """Give the residuals of each target."""

    def read(solution: Solution) -> tuple[Floats, int]:
        slopes = Slopes.of(solution, len(spec.on))
        return slopes.lines, int(solution.n[solution.df > 0].sum())

    found: dict[str, pl.Series] = {}
    for design in designs(ModelFrame(spec, data)):
        lines, fitted = zip(*design.fit(read), strict=True)
        effects = design.fixed_effects
        unknown = effects.non_estimable if effects else None
        made = residual_series(
            design, Slopes(np.concatenate(lines)), unknown, sum(fitted)
        )
        found.update(zip(design.targets, made, strict=True))
    return [found[target] for target in spec.targets]


def residual_series(
    design: Design,
    slopes: "Slopes",
    non_estimable: Callable[[], Flags] | None,
    fitted: int = 0,
) -> list[pl.Series]:
    """Give residuals with null where they are unknown, which `fitted` rows are not."""
    columns = slopes.apply(design.sample)
    if design.frame.weights is not None:
        weights = window(design.frame.weights)
        unknown = np.isnan(weights)
        if non_estimable and not weights.all():
            unknown |= non_estimable()
        for column in columns:  # no fit checked the rows of weight 0 for infinities
            column[unknown | np.isinf(column)] = np.nan
    return [pl.Series(column, nan_to_null=fitted < len(column)) for column in columns]


def designs(frame: ModelFrame) -> Iterator[Design]:
    """Split the targets into fits. A fit's work grows with the square of its width."""
    most = max(len(frame.spec.on), 16)
    for targets in same_rows(frame.data, frame.spec.targets):
        for start in range(0, len(targets), most):
            yield frame.design(targets[start : start + most])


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
        lines[:, :, 1::2] = solution.coefficients[:, first:, :first]
        lines[solution.df < 1] = np.nan
        return cls(lines)

    def apply(self, sample: Sample, into: list[Floats] | None = None) -> list[Floats]:
        """Give each target's residuals, with NaN where a value is missing."""
        rows, lines = len(sample.columns[0]), readonly(self.lines)
        assert len(sample.columns) == lines.shape[2] // 2 - 1 + lines.shape[1]
        results = into or [pooled(rows) for _ in range(lines.shape[1])]

        def work(start: int, stop: int) -> None:
            block = sample.block(start, stop)
            for target, result in enumerate(results):
                out = result[start:stop]
                if sample.groups is None:
                    apply_one(block.addresses, lines[0, target], target, out)
                else:
                    ids = sample.groups.ids[start:stop]
                    apply_each(block.addresses, ids, lines, target, out)

        in_blocks(work, rows, block_rows(len(sample.columns), rows))
        return results
