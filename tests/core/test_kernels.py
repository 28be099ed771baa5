import os
import shutil
import subprocess
import sys
from pathlib import Path

import tidyverbs

KERNEL = "from tidyverbs.core.kernels.jit import kernel\n"
SCRIPT = """
from tidyverbs.toy.outer import outer
print(outer(), len(outer.stats.cache_hits))
"""


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    package = shutil.copytree(Path(tidyverbs.__file__).parent, tmp_path / "tidyverbs")
    toy = package / "toy"
    toy.mkdir()
    (toy / "outer.py").write_text(
        f"{KERNEL}from .inner import inner\n@kernel\ndef outer(): return inner()"
    )

    def run_with(value):
        (toy / "inner.py").write_text(f"{KERNEL}@kernel\ndef inner(): return {value}")
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert [run_with(1), run_with(1), run_with(2)] == ["1 0\n", "1 1\n", "2 0\n"]


def test_a_damaged_cache_is_compiled_again_and_repaired(tmp_path):
    package = shutil.copytree(Path(tidyverbs.__file__).parent, tmp_path / "tidyverbs")
    (package / "toy").mkdir()
    (package / "toy" / "outer.py").write_text(f"{KERNEL}@kernel\ndef outer(): return 1")
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    run()
    for pattern in ("*.nbi", "*.nbc"):
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:20])
        assert run() == "1 0\n"
    assert run() == "1 1\n"


def test_running_without_the_compiler_is_refused_by_name():
    code = "import tidyverbs; tidyverbs.moving_average"
    env = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
    assert b"tidyverbs cannot run with NUMBA_DISABLE_JIT" in done.stderr
