"""A verb compiles once, whatever form its frame takes, and wherever it is installed."""

import dataclasses
import gc
import subprocess
import sys

import polars as pl
from joblib.externals.loky import ProcessPoolExecutor
from numba.core.dispatcher import Dispatcher

from tests.contract.case import all_cases

TYPES = (pl.Int8, pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(12, 2))


def other_forms(case):
    """Yield the call with other types, in chunks, and with more columns."""
    frame = case.frame()
    for dtype in TYPES:
        if not (dtype == pl.Float32 and case.follows_float32):
            yield case, frame.cast(dict.fromkeys(case.numbers, dtype))
    yield case, pl.concat([frame[:1], frame[1:]], rechunk=False)
    if case.args and isinstance(names := case.args[0], list):
        more = frame.with_columns(more=pl.col(names[0]).reverse())
        args = ([*names, "more"], *case.args[1:])
        if case.does != "plots" and "point" not in case.verb:
            yield dataclasses.replace(case, args=args), more


def kernels_compiled_again():
    cases = all_cases()
    for case in cases:
        case(case.frame())
    kernels = [
        found
        for found in gc.get_objects()
        if type(found) in Dispatcher.__subclasses__() and found.signatures
    ]
    assert len(kernels) > 20
    before = [len(kernel.signatures) for kernel in kernels]
    for case in cases:
        for call, frame in other_forms(case):
            call(frame)
    pairs = zip(kernels, before, strict=True)
    return [kernel.__name__ for kernel, n in pairs if len(kernel.signatures) > n]


def test_types_chunks_and_columns_compile_nothing_again():
    with ProcessPoolExecutor(1) as fresh:  # here, other tests have compiled already
        assert fresh.submit(kernels_compiled_again).result() == []


def test_with_nowhere_to_cache_a_verb_still_works():
    # Permissions do not stop root, so numba's test for a writable folder is failed.
    code = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError("read-only")
tempfile.TemporaryFile = refuse

import polars as pl, tidyverbs as tv
print(pl.DataFrame({"x": [1, 3]}).pipe(tv.moving_average, "x", window=2).row(1))
"""
    printed = subprocess.check_output([sys.executable, "-c", code])
    assert printed.strip() == b"(3, 2.0)"
