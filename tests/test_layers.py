"""Imports run one way between the folders."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "scene": set(),
    "capture": {"scene"},
    "models": {"scene"},
    "render": {"scene"},
    "training": {"scene", "capture", "models", "render"},
    "runtime": {"scene", "capture", "models", "render", "training"},
}


def imports(path):
    """Each name that the file imports, as a tuple from the top, and whether it was written relatively."""
    package = ("visavis", *path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((tuple(alias.name.split(".")), False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else ()
            yield from (((*base, *module, alias.name), node.level > 0) for alias in node.names)


def importers(*prefix):
    paths = (path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py"))
    found = (path for path in paths if any(name[: len(prefix)] == prefix for name, _ in imports(path)))
    return {path.relative_to(ROOT).as_posix() for path in found}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it_and_relatively(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        for name, relative in imports(path):
            if name[0] == "visavis":
                assert relative, f"{path} imports {name} by its installed name"
                assert name[1] in MAY_IMPORT[folder] | {folder}, f"{path} imports {name}"


def test_the_runtime_reaches_training_only_where_it_is_asked_to_train():
    assert {path for path in importers("visavis", "training") if path.startswith("runtime/")} == {
        "runtime/enrolment.py",
        "runtime/headset/commands.py",
    }


def test_only_the_engine_imports_onnx_runtime():
    assert importers("onnxruntime") == {"models/engines/cpu.py"}
