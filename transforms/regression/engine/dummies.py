"""Factors as columns of 0 and 1, for a table that lists the effect of each level.

A dummy is a column of bits, and becomes numbers only a block at a time.
"""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from tidyverbs.core.kernels.arrays import Ints
from tidyverbs.regression.engine.blocks import window
from tidyverbs.regression.engine.design import ModelFrame, complete
from tidyverbs.regression.engine.spec import MAX_COLUMNS


class Dummies(NamedTuple):
    """A row for each level that a group lists: its column of the fit, and its name."""

    groups: Ints
    columns: Ints
    terms: pl.Series


def with_dummies(table: ModelFrame) -> tuple[ModelFrame, Dummies]:
    """Make factors the first controls. Each group has its own levels and baseline."""
    spec, data = table.spec, dict(table.data)
    used = complete(data, [*spec.targets, *spec.on, *spec.factors])
    if table.weights is not None:
        used &= window(table.weights) > 0
    ids = 0 if table.groups is None else pl.Series(table.groups.ids)
    on: list[str] = []
    listed = []
    prefix = "_" * max(map(len, data))  # too long to be taken

    for number, factor in enumerate(spec.factors):
        baseline = int(spec.intercept or number > 0)
        rows = pl.DataFrame({"level": data[factor], "used": used}).with_columns(
            group=ids
        )
        rank = pl.when("used").then("level").rank("dense").cast(pl.Int64)
        rows = rows.with_columns(rank=rank.over("group") if spec.by else rank)
        ranks = range(1 + baseline, 1 + rows.select(pl.max("rank").fill_null(0)).item())
        if len(spec.on) + len(on) + len(ranks) > MAX_COLUMNS:
            raise spec.check.error(
                f'`factors` names "{factor}", whose {ranks.stop - 1:,} levels take the '
                f"fit past {MAX_COLUMNS:,} terms. Pass `absorb=True` to control for "
                "the levels without listing them."
            )
        levels = rows.filter(pl.col("rank") > baseline).unique(["group", "rank"])
        levels = levels.sort("group", "rank")
        labels = [f"{factor}{level}" for level in levels["level"].to_list()]
        column = pl.col("rank") + (len(on) - baseline)
        listed.append(
            levels.select("group", column, term=pl.Series(labels, dtype=pl.String))
        )
        for k in ranks:
            on.append(f"{prefix}{len(on)}")
            data[on[-1]] = (rows["rank"] == k).alias("")

    target = spec.targets[0]  # a factor with one level has no dummy to be null in
    data[target] = pl.select(pl.when(pl.Series(used)).then(data[target])).to_series()
    groups, columns, terms = pl.concat(listed)
    dummies = Dummies(groups.to_numpy(), columns.to_numpy(), terms)
    return ModelFrame(replace(spec, on=[*on, *spec.on], factors=()), data), dummies
