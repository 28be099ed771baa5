"""The examples of the manual's page run, and print the text that stands under them."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.spark

PAGE = Path(__file__).parents[2] / "docs" / "spark.md"
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


def test_the_examples_print_what_they_show(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples, names = EXAMPLE.findall(PAGE.read_text("utf-8")), {}
    assert any(shown for _, shown in examples)
    for code, shown in examples:
        exec(compile(code, PAGE.name, "exec"), names)
        assert capsys.readouterr().out.strip() == shown.strip()
