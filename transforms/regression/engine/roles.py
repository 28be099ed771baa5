"""The role of each column in a call, where arguments may be selectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from tidyverbs.core.checks import FrameChecks, Inputs, quoted
from tidyverbs.core.frames import Computed


def absorbed_factors(
    check: FrameChecks, factors: Sequence[str], absorb: object
) -> list[int]:
    """Find the factors that `absorb` means: all or none, or by name or expression."""
    if not isinstance(absorb, str | pl.Expr | list | tuple):
        return list(range(len(factors) * check.flag("absorb", absorb)))

    def is_meant(factor: str, name: str) -> bool:
        if isinstance(name, Computed):
            return isinstance(factor, Computed) and factor.expr.meta.eq(name.expr)
        return str(factor) == name

    numbers = set()
    for part in _parts(absorb):
        for name in [part] if isinstance(part, str) else check.columns("factors", part):
            meant = [f for f, factor in enumerate(factors) if is_meant(factor, name)]
            if not meant and not cs.is_selector(part):
                raise check.error(
                    f'`absorb` names "{name}", which is not among `factors` '
                    f"({quoted(factors) or 'none'}). Add it there too."
                )
            numbers.update(meant)
    return sorted(numbers)


def resolve_roles(
    check: FrameChecks,
    wanted: Mapping[str, Inputs | None],
    subject: str,
    weights: str | None,
    keys: Mapping[str, Sequence[str]],
) -> dict[str, list[str]]:
    """Give each column one role. Names go first, then the narrower selectors."""
    selected, named = {}, {}
    for arg, columns in wanted.items():
        parts = _parts(columns)
        selectors = list(filter(_is_selection, parts))
        selected[arg] = len(check.columns(arg, selectors, optional=True))
        plain = (p.meta.output_name() if _is_column(p) else p for p in parts)
        named[arg] = {part for part in plain if isinstance(part, str)}

    found: dict[str, list[str]] = {}
    for arg in sorted(wanted, key=selected.__getitem__):
        # By name, size may be both a control and the weight, and the year both a trend
        # and the time. A firm is often both a factor and the cluster, even by selector.
        shared = {
            "weights": [] if weights is None else [weights],
            **(keys if arg == "on" else {}),
        }
        skipped = {
            role: [n for n in shared[role] if n not in named[arg]] for role in shared
        }
        found[arg] = check.columns(
            arg, wanted[arg], taken=found | skipped, optional=arg != subject
        )
    return found


def _is_column(part: Any) -> bool:
    return isinstance(part, pl.Expr) and part.meta.is_column()


def _is_selection(part: Any) -> bool:
    many = isinstance(part, pl.Expr) and part.meta.is_column_selection()
    return cs.is_selector(part) or (many and not _is_column(part))


def _parts(columns: object) -> list[Any]:
    return list(columns) if isinstance(columns, list | tuple) else [columns]
