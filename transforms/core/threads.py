"""Spread kernels over as many threads as Polars uses."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import polars as pl

from tidyverbs.core.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count() -> int:
    """Count the threads in Polars' pool, which `POLARS_MAX_THREADS` sets."""
    return pl.thread_pool_size()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(thread_count() - 1, 1), "tidyverbs")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but no threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(
    work: Callable[[Task], Result], tasks: Sequence[Task], *, title: str | None = None
) -> list[Result]:
    """Do `work` on every task, and give the results in the tasks' order.

    Ctrl-C and errors take effect between tasks, so keep each well under a second.
    With a `title`, a long run shows a progress bar. The caller works too, and waits
    only for helpers that have begun, so nested and concurrent calls cannot deadlock.
    """
    if len(tasks) == 1:
        return [work(tasks[0])]
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    queue, lock = iter(range(len(tasks))), threading.Lock()

    def take() -> int | None:
        with lock:  # without the GIL, two threads could be given one task
            return next(queue, None)

    def drain() -> None:
        for index in iter(take, None):
            try:
                results[index] = work(tasks[index])
                progress.advance()
            except BaseException as error:
                errors[index] = error
            if errors:
                return

    with Progress(title, len(tasks)) as progress:
        extra = min(thread_count(), len(tasks)) - 1
        # A cancelled helper stays in a busy pool's queue, and must not hold our arrays.
        held = [drain]
        helpers = [_pool().submit(lambda: held[0]()) for _ in range(extra)]
        try:
            drain()
        finally:
            for _ in iter(take, None):  # after Ctrl-C, leave the helpers no task
                pass
            if helpers:
                wait([helper for helper in helpers if not helper.cancel()])
            held.clear()
    if errors:
        # Ctrl-C first; then the earliest task's error, as one thread would meet it.
        first = min(errors, key=lambda i: (isinstance(errors[i], Exception), i))
        raise errors[first]
    return [results[index] for index in range(len(tasks))]


def in_blocks(
    work: Callable[[int, int], Result],
    count: int,
    block: int,
    *,
    title: str | None = None,
) -> list[Result]:
    """Do `work(start, stop)` on each block of `range(count)`, in parallel.

    The cuts never depend on the number of threads, so neither do sums over blocks.
    """
    return in_parallel(
        lambda start: work(start, min(start + block, count)),
        range(0, count, block),
        title=title,
    )
