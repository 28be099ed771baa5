"""The checked arguments of a training call, and the limits on a network's size."""

import warnings
from collections.abc import Iterable, Sequence
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, NamedTuple

import polars as pl

from tidyverbs.core.checks import Checks, Columns, FrameChecks
from tidyverbs.networks.engine.network import weight_count

MAX_WEIGHTS = 10_000_000
MAX_LAYERS = 100
MAX_UNITS = 100_000
MAX_CLASSES = 1_000

OPTIMIZERS = ("auto", "newton", "lbfgs", "adagrad", "sgd")


class TrainingSpec(NamedTuple):
    """What to train and how, in the words of the verbs' arguments."""

    check: Checks
    features: list[str]
    label: str
    hidden: list[int]
    optimizer: str
    l2: float
    learning_rate: float | None
    batch_size: int | None
    epochs: int | None
    tolerance: float
    patience: int
    validation: float
    scale: bool
    seed: int

    @property
    def seeks_optimum(self) -> bool:
        """Tell whether this is a logistic regression with its path left to us."""
        return not (self.hidden or self.epochs or self.learning_rate)

    def warn(self, message: str) -> None:
        """Warn at the user's own line, past ours and any `pipe` or `transform`."""
        modules = (
            frame.f_globals.get("__name__", "")
            for frame, _ in walk_stack(currentframe())
        )
        ours = ("tidyverbs.", "polars.", "pyspark.")
        depth = sum(1 for _ in takewhile(lambda name: name.startswith(ours), modules))
        warnings.warn(f"{self.check.verb}: {message}", stacklevel=depth + 1)

    def sizes(self, classes: pl.Series) -> list[int]:
        """Give the layers' sizes. Two classes need only one output."""
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise self.check.error(
                f"`label` must have from 2 to {MAX_CLASSES:,} classes, "
                f'but "{self.label}" has {len(classes):,}.'
            )
        outputs = 1 if len(classes) == 2 else len(classes)
        limited_count(self.check, sizes := [len(self.features), *self.hidden, outputs])
        return sizes


def training_spec(
    check: FrameChecks, features: Columns, label: Columns, hidden: object, *options: Any
) -> TrainingSpec:
    """Check a call. `options` are the verb's further arguments, in their order."""
    target = check.column("label", label)
    names = check.numeric("features", features, taken={"label": target})
    layers = layer_sizes(check, "hidden", hidden)
    limited_count(check, [len(names), *layers, 1])
    spec = TrainingSpec(Checks(check.verb), names, target, layers, *options)
    rate, size, epochs = spec.learning_rate, spec.batch_size, spec.epochs
    spec = spec._replace(
        optimizer=check.choice("optimizer", spec.optimizer, OPTIMIZERS),
        l2=check.number("l2", spec.l2, 0),
        learning_rate=None if rate is None else check.positive("learning_rate", rate),
        batch_size=None if size is None else check.integer("batch_size", size, 1),
        epochs=None if epochs is None else check.integer("epochs", epochs, 1),
        tolerance=check.number("tolerance", spec.tolerance, 0),
        patience=check.integer("patience", spec.patience, 1),
        validation=check.number("validation", spec.validation, 0, 1),
        scale=check.flag("scale", spec.scale),
        seed=check.integer("seed", spec.seed, 0),
    )
    excluded = {"newton": ["hidden", "validation"], "lbfgs": []}.get(spec.optimizer)
    if excluded is not None:
        for name in [*excluded, "learning_rate", "batch_size"]:
            if getattr(spec, name):
                raise check.error(
                    f'`optimizer="{spec.optimizer}"` cannot be used with `{name}`, '
                    f'which is {getattr(spec, name)}. Pass `optimizer="auto"`.'
                )
    return spec


def layer_sizes(check: Checks, arg: str, sizes: object) -> list[int]:
    """Want the size of one layer, or those of several."""
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        return [check.integer(arg, sizes, 1)]
    return [check.integer(arg, size, 1) for size in sizes]


def limited_count(check: Checks, sizes: Sequence[int]) -> int:
    """Count a network's weights, refusing one that is past a limit."""
    for count, most, what in (
        (len(sizes) - 1, MAX_LAYERS, "layers"),
        (sizes[-1], MAX_CLASSES, "classes"),
        (weight_count(sizes), MAX_WEIGHTS, "weights"),
        (sum(sizes[1:-1]), MAX_UNITS, "hidden units"),
    ):
        if count > most:
            raise check.error(f"a network has at most {most:,} {what}, not {count:,}.")
    return weight_count(sizes)
