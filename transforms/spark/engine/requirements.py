"""Say what is missing before Spark fails in its own words."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path


def require_pyspark() -> None:
    """Want PySpark, whole or as the Connect client."""
    if importlib.util.find_spec("pyspark") is None:
        raise ImportError(
            "tidyverbs.spark needs PySpark. Install tidyverbs with the extra `spark`, "
            'as in `pip install "tidyverbs[spark]"`, or `pyspark-client` for a remote '
            "session alone."
        )


def require_java() -> None:
    """Want the Java that PySpark is about to start."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started it
        return
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if found := _too_old(java) if java else "none":
        where = f'JAVA_HOME, "{home}"' if home else "PATH"
        raise RuntimeError(
            f"local_session needs Java 17 or later, but there is {found} in {where}. "
            "Install it, and put `java` on PATH or set JAVA_HOME to its folder."
        )


def _too_old(java: str) -> str | None:
    """Describe a Java that is too old. One that states no version is left to Spark."""
    run = subprocess.run([java, "-version"], capture_output=True, errors="replace")
    version = re.search(r'version "((\d+)[^"]*)"', run.stderr)
    return f"Java {version[1]}" if version and int(version[2]) < 17 else None
