"""Time the import, each verb's first call and the command, each in a new process.

The verbs' calls are those of the contract suite. Estimators fit the wines and then
predict or transform them, with scikit-learn already imported. "Cold" has an empty cache
of kernels.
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
FIT = """
import sys, time, tidyverbs as tv
from sklearn.cross_decomposition import PLSRegression as PLS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
X = tv.load_wines()
classes, numbers = X.drop_in_place("vintage"), X.drop_in_place("alcohol")
start = time.perf_counter()
exec(sys.stdin.read())
print(time.perf_counter() - start)
"""
ESTIMATORS = {
    "rce": [
        "RCEClassifier().fit(X, classes).predict(X)",
        "RCEClassifierCV().fit(X, classes).predict_proba(X)",
    ],
    "regression": ["Residualizer(on=X.columns[:2]).fit(X).transform(X)"],
    "selection": [
        "AnnealingClassifier().fit(X, classes).predict(X)",
        "AnnealingRegressor().fit(X, numbers).predict(X)",
        "AnnealingSelector(LDA()).fit(X, classes).transform(X)",
        "AnnealingSelector(PLS()).fit(X, numbers).transform(X)",
    ],
    "timeseries": ["MovingAverageStream(X.columns, window=5).update(X)"],
}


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
            _first_call(name, CALL, call)
        for use in ESTIMATORS.get(family, ()):
            if re.search(pattern, use):
                _first_call(use, FIT, f"tv.{use}".encode())


def _first_call(name: str, code: str, given: bytes) -> None:
    with TemporaryDirectory() as cache:
        cold, *later = (float(_python(code, given, cache)) for _ in range(3))
    print(f"| `{name}` | {_judged(cold, 7)} | {_judged(min(later), 1)} |", flush=True)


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
