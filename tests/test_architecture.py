"""Imports run one way, and a file's path says what it may touch."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "transforms"
FLOORS = ("kernels", "engine", "verbs")
FILES = sorted(file.relative_to(SOURCE) for file in SOURCE.glob("*/**/*.py"))
FILES = [file for file in FILES if file.parts[0] not in ("datasets", "pipelines")]

every_file = pytest.mark.parametrize("file", FILES, ids=str)


def imports(file):
    """List what a file imports, each as the parts of a dotted name."""
    found = []
    for node in ast.walk(ast.parse((SOURCE / file).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found += [name.name for name in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            found += [f"{node.module}.{name.name}" for name in node.names]
    return [name.split(".") for name in found]


def floor(parts):
    """Give the floor of a module, from its path below the package."""
    name = parts[1].removesuffix(".py") if len(parts) > 1 else ""
    return FLOORS.index(name if name in FLOORS else "verbs")


def ours(file):
    return [parts[1:] for parts in imports(file) if parts[0] == "tidyverbs"]


@every_file
def test_no_family_imports_another(file):
    if (family := file.parts[0]) != "spark":
        assert {parts[0] if parts else "" for parts in ours(file)} <= {family, "core"}


@every_file
def test_no_floor_imports_one_above_it(file):
    within = [parts for parts in ours(file) if parts[:1] == [file.parts[0]]]
    assert all(floor(parts) <= floor(file.parts) for parts in within)


@every_file
def test_compiled_code_is_on_the_kernels_floor_and_sees_no_frame(file):
    if FLOORS[floor(file.parts)] == "kernels":
        assert all(FLOORS[floor(parts)] == "kernels" for parts in ours(file))
        assert not {"polars", "pyarrow", "sklearn"} & {p[0] for p in imports(file)}
        assert len(file.parts) <= 3, "the cache's fingerprint covers one folder"
    else:
        assert ["core", "kernels", "jit"] not in [parts[:3] for parts in ours(file)]


@every_file
def test_only_cores_kernels_know_the_compiler(file):
    if file.parts[:2] != ("core", "kernels"):
        assert not {"numba", "llvmlite"} & {parts[0] for parts in imports(file)}


@every_file
def test_no_private_name_of_scikit_learn_is_imported(file):
    names = [name for parts in imports(file) if parts[0] == "sklearn" for name in parts]
    assert not [name for name in names if name.startswith("_")]
