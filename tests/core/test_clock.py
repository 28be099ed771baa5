import time

from numba.core.compiler_lock import global_compiler_lock

from tidyverbs.core.kernels import clock


def test_the_clock_stands_still_while_the_compiler_works_and_then_goes_on():
    began, began_really = clock.now(), time.monotonic()
    with global_compiler_lock:
        stopped = clock.now()
        with global_compiler_lock:  # as for a kernel's callee
            time.sleep(0.05)
        assert clock.now() == stopped
    time.sleep(0.02)

    assert stopped + 0.01 < clock.now()
    assert clock.now() - began < time.monotonic() - began_really - 0.04
