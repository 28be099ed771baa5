"""Nearest-enemy radii: the checked call, and the search behind it."""

import math

import numpy as np
import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, add_columns
from tidyverbs.core.groups import group_ids
from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.rce.engine import search
from tidyverbs.rce.engine.prototypes import (
    check_label_type,
    checked_codes,
    checked_points,
)
from tidyverbs.rce.kernels.float32_filter import MAX_NARROW_AXES


def add_prototypes(
    check: FrameChecks,
    train: Frame,
    features: Columns,
    label: Columns,
    lambda_max: float,
    epsilon: float,
    prefix: str,
) -> Frame:
    """Do what `with_lambda_radii` does, with errors in the caller's name."""
    label = check.column("label", label)
    names = check.numeric("features", features, taken={"label": label})
    check_label_type(check, "label", label, check.schema[label])
    lambda_max = check.positive("lambda_max", lambda_max, finite=False)
    epsilon = check.number("epsilon", epsilon, 0)
    radius, prototype = check.new_names(prefix, ["lambda", "prototype"])
    fields = dict.fromkeys(names, pl.Float64()) | {label: check.schema[label]}

    def radii(data: Data) -> Floats:
        if data[label].is_empty():
            return np.empty(0)
        points = checked_points(check, "features", data, names)
        codes, classes = checked_codes(check, "label", data, label)
        if len(classes) == 1 and lambda_max == math.inf:
            raise check.error(
                f'`label` "{label}" has only one class, so nothing bounds a footprint. '
                "Pass `lambda_max=`."
            )
        return _radii(points, codes, lambda_max, epsilon, check.verb)

    def compute(data: Data) -> list[pl.Series]:
        parts = {name: data[name].cast(dtype) for name, dtype in fields.items()}
        return [pl.Series(radii(data)), pl.DataFrame(parts).to_struct()]

    outputs = {radius: pl.Float64(), prototype: pl.Struct(fields)}
    return add_columns(check.guarded(train), fields, compute, outputs)


def _radii(
    points: Floats, codes: Codes, lambda_max: float, epsilon: float, title: str
) -> Floats:
    copies: Codes | slice = slice(None)
    if _often_repeated(points):
        # Every copy of the nearest point ties with it, and would be measured again.
        copies, firsts = group_ids([pl.Series(column) for column in (*points.T, codes)])
        points, codes = points[firsts], codes[firsts]
    # In many dimensions boxes rule out little, but a node of the own class is skipped.
    apart = (
        points.shape[1] > MAX_NARROW_AXES and np.bincount(codes).max() > len(codes) / 4
    )
    tree = search.index_spheres(points, np.zeros(len(points)), codes, by_class=apart)
    nearest = search.nearest_enemy(tree, (lambda_max + epsilon) * (1 + 1e-9), title)
    return np.clip(nearest - epsilon, 0, lambda_max)[copies]


def _often_repeated(points: Floats) -> bool:
    if len(points) < 4096:
        return False
    sample = points[np.random.default_rng(0).choice(len(points), 1024, replace=False)]
    return len(np.unique(sample.view(f"V{sample[0].nbytes}"))) < 1016
