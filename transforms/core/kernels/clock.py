"""A clock for time limits, which stands still while a kernel is compiled or loaded."""

import threading
import time

from numba.core import event


class _Clock(event.Listener):  # type: ignore[misc]
    """Hears each time that a thread asks for the compiler's lock, or lets it go."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders, self._stopped, self._behind = 0, 0.0, 0.0

    def now(self) -> float:
        with self._lock:
            return self._stopped if self._holders else time.monotonic() - self._behind

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._holders:
                self._stopped = time.monotonic() - self._behind
            self._holders += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._holders:  # or it began before this module was imported
                self._holders -= 1
                self._behind = time.monotonic() - self._stopped


_CLOCK = _Clock()
event.register("numba:compiler_lock", _CLOCK)


def now() -> float:
    """Give the seconds since some fixed moment, less those spent on compiling."""
    return _CLOCK.now()
