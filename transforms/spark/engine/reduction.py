"""Merge small summaries of the chunks, so that no rows travel to the driver."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pyspark import RDD, SparkContext

Part = TypeVar("Part")
Summary = TypeVar("Summary")


def attempt(work: Callable[..., Summary], *parts: Any) -> Summary | Exception:
    """Do `work`, but hand on a refusal of the data, be it a part or newly raised.

    As a value it reaches the driver as itself, and Spark does not retry the task.
    """
    for part in parts:
        if isinstance(part, Exception):
            return part
    try:
        return work(*parts)
    except (TypeError, ValueError) as refusal:
        return refusal


def merged(
    parts: "RDD[Part]",
    merge: Callable[[Summary, Summary], Summary],
    summarise: Callable[[Part], Summary] | None = None,
) -> Summary | None:
    """Merge the parts, or their summaries, in a tree. No parts give None."""

    def add(total: Any, more: Any) -> Any:
        if total is None or more is None:
            return more if total is None else total
        return attempt(merge, total, more)

    summaries = parts.map(lambda p: attempt(summarise, p)) if summarise else parts
    with cancellable(parts.context):
        total: Summary | Exception | None = summaries.treeAggregate(None, add, add)
    if isinstance(total, Exception):
        raise total
    return total


@contextlib.contextmanager
def cancellable(context: SparkContext) -> Iterator[None]:
    """Let Ctrl-C cancel the jobs that start here.

    PySpark means to, but asks over the very connection that is waiting for the job.
    """
    context.addJobTag(tag := f"tidyverbs-{uuid.uuid4()}")
    try:
        yield
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    finally:
        context.removeJobTag(tag)
