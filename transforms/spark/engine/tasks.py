"""Ship a function or a model to Spark's Python workers."""

import functools
import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from pyspark import TaskContext, cloudpickle

Model = TypeVar("Model")


def task(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Wrap what a task runs, so that Polars takes only the cores that the task has.

    Spark runs a task on every core, and Polars would start a thread for every core in
    each. It reads its limit when it is imported, so `function` stays pickled until that
    is set, and the wrapper is a closure, which travels without importing tidyverbs.

    A worker collects all its garbage after each task, and walking through Polars and
    numba takes longer than a short task does. So what a task has imported is frozen.
    """
    pickled = cloudpickle.dumps(function)  # type: ignore[no-untyped-call]
    loaded: list[Callable[..., Iterator[Any]]] = []

    def run(*arguments: Any) -> Iterator[Any]:
        modules = len(sys.modules)
        if not loaded:  # a stream's task calls this for each bucket
            if context := TaskContext.get():
                os.environ.setdefault("POLARS_MAX_THREADS", str(context.cpus()))
            loaded.append(pickle.loads(pickled))
        yield from loaded[0](*arguments)
        if len(sys.modules) > modules:
            gc.collect()
            gc.freeze()

    return run


class Shared(Generic[Model]):
    """A model that travels with a task, and is unpickled once in each worker."""

    def __init__(self, model: Model) -> None:
        self._pickled = pickle.dumps(model, 5)

    @property
    def value(self) -> Model:
        """The model."""
        model: Model = _load_once(self._pickled)
        return model


_load_once = functools.lru_cache(maxsize=4)(pickle.loads)
