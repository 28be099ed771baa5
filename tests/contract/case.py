"""One line describes a verb to the contract suite; see `cases/`."""

import importlib
import json
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tidyverbs as tv


@dataclass(frozen=True)
class Case:
    """A valid call, `frame().pipe(verb, *args, **kwargs)`, and what sort of verb it is.

    A string argument that is a column of the frame is taken to name that column. The
    frame should be small, and its numeric columns should hold whole numbers from 0 to
    100, so that every numeric type holds them exactly. A function among `args` is
    called first, to make the argument: prototypes or weights, say.
    """

    verb: str
    frame: Callable[[], pl.DataFrame]
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)

    does: str = "adds"
    """"adds" columns, "filters" rows, "reorders" rows, "summarises" or "plots"."""
    collects: bool = False
    """It may read a lazy frame at the call: a search, training or a plot."""
    streams: bool = False
    """It treats each row alone."""
    numbers: tuple[str, ...] = ()
    """The columns that it does arithmetic on."""
    variant: str = ""
    """Tells apart two cases of one verb."""
    depends_on: tuple[str, ...] = ()
    """What its manual says that it depends on: "order", "units", "other groups"."""
    follows_float32: bool = False
    """It multiplies in Float32 if all its `numbers` are."""

    def __str__(self):
        return f"{self.verb}-{self.variant}" if self.variant else self.verb

    def __call__(self, frame, names=None, **overrides):
        """Pipe `frame` to the verb, with the columns in the call renamed by `names`."""
        args = [_renamed(arg, names or {}) for arg in self.made_args()]
        kwargs = {k: _renamed(v, names or {}) for k, v in self.kwargs.items()}
        return frame.pipe(getattr(tv, self.verb), *args, **kwargs | overrides)

    def made_args(self):
        return [arg() if callable(arg) else arg for arg in self.args]

    def named_columns(self):
        """List the frame's columns that the call names."""
        values = [*self.args, *self.kwargs.values()]
        flat = [v for x in values for v in (x if isinstance(x, list) else [x])]
        columns = self.frame().columns
        return [v for v in flat if isinstance(v, str) and v in columns]


def _renamed(value, names):
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value


def _gather(attribute):
    package = importlib.import_module("tests.contract.cases")
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        yield from getattr(importlib.import_module(module.name), attribute, [])


def all_cases():
    return list(_gather("CASES"))


def not_verbs():
    """Name the public functions whose first argument is no frame."""
    return list(_gather("NOT_VERBS"))


def every(condition=lambda case: True):
    return pytest.mark.parametrize(
        "case", list(filter(condition, all_cases())), ids=str
    )


def gives_frame(case):
    return case.does != "plots"


def eager(result):
    return result.collect() if isinstance(result, pl.LazyFrame) else result


def assert_same(left, right, **options):
    if isinstance(eager(left), pl.DataFrame):
        left, right = (_numbered(eager(frame)) for frame in (left, right))
        assert_frame_equal(left, right, **{"rel_tol": 1e-9, "abs_tol": 1e-12} | options)
    else:
        assert json.loads(left.to_json()) == json.loads(right.to_json())


def _numbered(frame):
    """Polars' own comparison would read an odd name as a pattern."""
    return frame.rename({name: f"{i} {name}" for i, name in enumerate(frame.columns)})
