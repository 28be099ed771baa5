"""Algorithms as chainable Polars transforms: `frame.pipe(tv.verb, ...)`.

Each family lists its public names in its `__init__.pyi`. A name's module, and the
heavy libraries behind it, load when the name is first used.
"""

from typing import TYPE_CHECKING

from tidyverbs import (
    datasets,
    mastermind,
    networks,
    rce,
    regression,
    routes,
    selection,
    small,
    timeseries,
)

if TYPE_CHECKING:
    from tidyverbs.datasets import *
    from tidyverbs.mastermind import *
    from tidyverbs.networks import *
    from tidyverbs.rce import *
    from tidyverbs.regression import *
    from tidyverbs.routes import *
    from tidyverbs.selection import *
    from tidyverbs.small import *
    from tidyverbs.timeseries import *
else:
    _HOMES = {
        name: family
        for family in (
            datasets,
            mastermind,
            networks,
            rce,
            regression,
            routes,
            selection,
            small,
            timeseries,
        )
        for name in family.__all__
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tidyverbs' has no attribute {name!r}")
        globals()[name] = found = getattr(_HOMES[name], name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "datasets"]


__version__ = "0.2.0"
