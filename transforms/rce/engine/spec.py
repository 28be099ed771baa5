"""The checked call that makes prototypes of training rows."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from tidyverbs.core.checks import Columns, FrameChecks
from tidyverbs.core.frames import Data, Frame, add_columns
from tidyverbs.core.kernels.arrays import Codes, Floats
from tidyverbs.rce.engine.prototypes import (
    STORED,
    Settings,
    check_label_type,
    checked_codes,
    checked_points,
)


class Examples(NamedTuple):
    """One or more training rows, as checked arrays."""

    points: Floats
    codes: Codes
    classes: pl.Series
    label: str


class Footprints(NamedTuple):
    """What is learned from examples."""

    radii: Floats
    settings: Settings


class PrototypeSpec:
    """The columns of a call that learns prototypes."""

    def __init__(
        self,
        check: FrameChecks,
        features: Columns,
        label: Columns,
        prefix: str,
        *,
        scaled: bool,
    ) -> None:
        self.check = check
        self.label = check.column("label", label)
        self.features = check.numeric("features", features, taken={"label": self.label})
        check_label_type(check, "label", self.label, check.schema[self.label])
        self.outputs = check.new_names(prefix, STORED)
        self.inputs = dict.fromkeys(self.features, pl.Float64()) | {
            self.label: check.schema[self.label]
        }
        name = "settings"
        while name in self.inputs:
            name += "_"
        self.extra = {name: Settings.dtype(self.features)} if scaled else {}

    def add_to(self, train: Frame, learn: Callable[[Examples], Footprints]) -> Frame:
        """Add the radii that `learn` gives, and the struct that goes with them."""
        struct = pl.Struct(self.inputs | self.extra)

        def compute(data: Data) -> list[pl.Series]:
            if data[self.label].is_empty():
                return [pl.Series(dtype=pl.Float64), pl.Series(dtype=struct)]
            points = checked_points(self.check, "features", data, self.features)
            codes, classes = checked_codes(self.check, "label", data, self.label)
            radii, settings = learn(Examples(points, codes, classes, self.label))
            fields = {
                name: data[name].cast(dtype) for name, dtype in self.inputs.items()
            }
            fields |= {
                name: settings.stored(self.features, len(radii)) for name in self.extra
            }
            return [pl.Series(radii), pl.DataFrame(fields).to_struct()]

        outputs = dict(zip(self.outputs, [pl.Float64(), struct], strict=True))
        return add_columns(self.check.guarded(train), self.inputs, compute, outputs)
