"""Let Ctrl-C cancel the jobs that a verb starts."""

import contextlib
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from pyspark.sql import SparkSession


@contextlib.contextmanager
def cancellable(session: SparkSession) -> Iterator[None]:
    """Cancel the jobs that start here on SIGINT, and raise `KeyboardInterrupt`.

    It must be done in the signal's handler: a classic `toArrow` lets no exception out
    until its job has ended, and then raises the job's own in its place.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(
        handler
    ):
        yield
        return
    tag = f"tidyverbs-{uuid.uuid4()}"
    add, remove, interrupt = _tagging(session)

    def cancel(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            interrupt(tag)
            raise

    add(tag)
    signal.signal(signal.SIGINT, cancel)
    try:
        yield
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise
    finally:
        signal.signal(signal.SIGINT, handler)
        remove(tag)


def _tagging(session: SparkSession) -> tuple[Callable[[str], object], ...]:
    """Give the methods that add a tag to jobs, remove it, and cancel those with it.

    Once a classic session has had a tag of its own, Java cannot serialize it. MLlib's
    models hold their session, so their `transform` would fail from then on.
    """
    if context := getattr(session, "sparkContext", None):  # Connect has none
        return context.addJobTag, context.removeJobTag, context.cancelJobsWithTag
    return session.addTag, session.removeTag, session.interruptTag
