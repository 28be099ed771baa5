"""Say what is missing before Spark fails in its own words."""

import os
import re
import shutil
import subprocess
from pathlib import Path


def require_spark() -> None:
    """Want PySpark, and the Java that it is going to start."""
    try:
        from pyspark import TaskContext
        from pyspark.sql import SparkSession
    except ModuleNotFoundError as error:
        raise ImportError(
            "tidyverbs.spark needs PySpark. Install tidyverbs with the extra `spark`, "
            'as in `pip install "tidyverbs[spark]"`.'
        ) from error

    # In a task, a notebook's session or spark-submit, Java is running already.
    running = TaskContext.get() or SparkSession.getActiveSession()
    if running or "PYSPARK_GATEWAY_PORT" in os.environ:
        return
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if found := _unfit(java) if java else "none":
        where = f'JAVA_HOME, "{home}"' if home else "PATH"
        raise ImportError(
            f"tidyverbs.spark needs Java 17 or later, but there is {found} in {where}. "
            "Install it, and put `java` on PATH or set JAVA_HOME to its folder."
        )


def _unfit(java: str) -> str | None:
    """Describe a Java that is too old. One that states no version is left to Spark."""
    run = subprocess.run([java, "-version"], capture_output=True, errors="replace")
    version = re.search(r'version "((\d+)[^"]*)"', run.stderr)
    return f"Java {version[1]}" if version and int(version[2]) < 17 else None
