"""Arguments that a user of Spark may pass out of habit, and that no verb takes."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from pyspark.sql import Column, DataFrame

from tidyverbs.core.checks import Checks

Arguments = ParamSpec("Arguments")


def refuses_spark_columns(
    verb: Callable[Arguments, DataFrame],
) -> Callable[Arguments, DataFrame]:
    """Catch a `Column` before the shared checks, to which it would look like a list."""
    names = list(inspect.signature(verb).parameters)

    @functools.wraps(verb)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> DataFrame:
        for arg, value in [*zip(names, args, strict=False), *kwargs.items()]:
            parts = value if isinstance(value, list | tuple) else [value]
            if any(isinstance(part, Column) for part in parts):
                raise Checks(verb.__name__).type_error(
                    f"`{arg}` cannot take a Spark Column. Give a column's name, after "
                    "`withColumn` if it must be computed."
                )
        return verb(*args, **kwargs)

    return checked
