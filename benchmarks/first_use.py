"""Time the import, each verb's first call and the command, each in a new process.

The calls are those of the contract suite. "Cold" has an empty cache of kernels.
"""

import importlib.util
import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.race import duration

IMPORT = """
import time, polars
start = time.perf_counter()
import tidyverbs
print(time.perf_counter() - start)
"""
CALL = """
import pickle, sys, time, tidyverbs
verb, frame, args, kwargs = pickle.load(sys.stdin.buffer)
start = time.perf_counter()
frame.pipe(getattr(tidyverbs, verb), *args, **kwargs)
print(time.perf_counter() - start)
"""


def run(families: Sequence[str], pattern: str) -> None:
    print("| first use | cold | in a later process |\n| --- | --- | --- |")
    if re.search(pattern, "import"):
        later = min(float(_python(IMPORT)) for _ in range(5))
        print(f"| `import tidyverbs`, after Polars | | {_judged(later, 0.05)} |")
    if re.search(pattern, "reproduce"):
        with TemporaryDirectory() as folder:
            cold, later = _reproduce(folder), _reproduce(folder)
        print(f"| `tidyverbs reproduce` | {_judged(cold, 45)} | {_judged(later, 10)} |")
    for family in families:
        for name, call in _calls(family, pattern):
            with TemporaryDirectory() as cache:
                cold, *later = (float(_python(CALL, call, cache)) for _ in range(3))
            cells = _judged(cold, 7), _judged(min(later), 1)
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def _calls(family: str, pattern: str) -> list[tuple[str, bytes]]:
    """Pickle each call whole, so that making its arguments compiles nothing there."""
    module = f"tests.contract.cases.{family}"
    if not importlib.util.find_spec(module):
        return []
    return [
        (str(c), pickle.dumps((c.verb, c.frame(), c.made_args(), c.kwargs)))
        for c in importlib.import_module(module).CASES
        if re.search(pattern, str(c))
    ]


def _python(code: str, given: bytes = b"", cache: str | None = None) -> bytes:
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, input=given, env=environment)


def _reproduce(folder: str) -> float:
    command = [Path(sys.executable).with_name("tidyverbs"), "reproduce"]
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}
    start = time.perf_counter()
    subprocess.check_output(command, cwd=folder, env=environment)
    return time.perf_counter() - start


def _judged(seconds: float, goal: float) -> str:
    return duration(seconds) + f", **{duration(goal)} MISSED**" * (seconds > goal)
