"""Imports run one way: between the folders, and between the stages inside runtime/ and training/."""

import ast
import graphlib
import re
from collections import Counter
from functools import cache

import pytest
from support import ROOT

MAY_IMPORT = {
    "scene": set(),
    "capture": {"scene"},
    "models": {"scene"},
    "render": {"scene"},
    "training": {"scene", "capture", "models", "render"},
    "runtime": {"scene", "capture", "models", "render", "training"},
}
# From the bottom up. "" is the folder's own modules.
STAGES = {
    "runtime": ["", "net", "inputs", "outputs", "drawing", "ink", "session", "call", "xr", "web", "ui", "cli"],
    "training": ["common", "studio", "baking", "enrolment", "headset", "motion", "ink", ""],
    "training.enrolment": ["frames", "geometry", "appearance", "shells", ""],
}
ENTRY_POINTS = {"runtime", "runtime.__main__"}  # they name what lies above them, and load it on first use
# Each of these takes tens of milliseconds or more to load, or may be missing, or needs a driver.
HEAVY = {
    "ai_edge_litert", "aiortc", "anny", "av", "AVFoundation", "cryptography", "cv2", "cv2_enumerate_cameras",
    "filelock", "glfw", "http", "imgui_bundle", "loro", "mapbox_earcut", "mediapipe", "meshoptimizer", "numpy", "onnx",
    "onnxruntime", "onnxscript", "OpenGL", "opuslib_next", "PIL", "pillow_heif", "pyclipper", "pycuda", "pyvirtualcam",
    "rich", "scipy", "serial", "skimage", "sklearn", "sounddevice", "ssl", "svgelements", "tensorrt", "torch",
    "truststore", "uharfbuzz", "urllib", "websockets", "xr",
}  # fmt: skip
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in MAY_IMPORT
    for path in (ROOT / folder).rglob("*.py")
}
TESTS = [path for path in (ROOT / "tests").rglob("*.py") if "node_modules" not in path.parts]


@cache
def imports(module):
    """Each module that it imports, ours by their path from the top, and where: "top", "function" or "types"."""
    package, tree = PATHS[module].relative_to(ROOT).parts[:-1], ast.parse(PATHS[module].read_text(encoding="utf-8"))
    places, found = {}, []
    for outer in ast.walk(tree):
        if isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef):
            places |= dict.fromkeys(ast.walk(outer), "function")
        elif isinstance(outer, ast.If) and ast.unparse(outer.test) == "TYPE_CHECKING":
            places |= dict.fromkeys(ast.walk(outer), "types")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(alias.name, places.get(node, "top")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) - node.level + 1] * bool(node.level), *filter(None, [node.module])]
            names = (".".join([*base, alias.name]) for alias in node.names)
            found += [(name if name in PATHS else ".".join(base), places.get(node, "top")) for name in names]
    return found


def ours(module):
    return {name for name, _ in imports(module) if name in PATHS}


@cache
def loads(name):
    """The heavy packages that importing it loads."""
    if name not in PATHS:
        return frozenset({name.partition(".")[0]} & HEAVY)
    return frozenset().union(*(loads(each) for each, place in imports(name) if place == "top"))


def test_a_folder_imports_only_those_below_it_and_relatively():
    for module in PATHS:
        folder = module.partition(".")[0]
        assert {name.partition(".")[0] for name in ours(module)} <= MAY_IMPORT[folder] | {folder}, module
        assert not any(name.partition(".")[0] == "visavis" for name, _ in imports(module)), module


@pytest.mark.parametrize("package", STAGES)
def test_a_stage_imports_only_those_below_it_even_for_types(package):
    def rank(module):
        first, nested, _ = module.removeprefix(f"{package}.").partition(".")
        is_stage = (nested or PATHS[module].name == "__init__.py") and first != "multiview"
        return STAGES[package].index(first if is_stage else "")

    inside = {module for module in PATHS if module.startswith(f"{package}.")} - ENTRY_POINTS
    assert [(module, name) for module in inside for name in ours(module) & inside if rank(name) > rank(module)] == []


def test_there_is_no_circle():
    graphlib.TopologicalSorter({module: ours(module) - {"runtime"} for module in PATHS}).prepare()


def test_an_import_inside_a_function_is_for_a_heavy_or_optional_package():
    def needless(module, name):
        return not (loads(name) - loads(module) if name in PATHS else loads(name))

    inner = {(module, name) for module in PATHS for name, place in imports(module) if place == "function"}
    assert sorted(each for each in inner if needless(*each)) == []


def test_the_runtime_reaches_training_only_where_it_is_asked_to_train():
    callers = {module for module in PATHS if any(name.startswith("training") for name in ours(module))}
    assert {module for module in callers if module.startswith("runtime")} == {"runtime.session.enrolment"}


def test_only_the_engine_imports_onnx_runtime():
    assert {module for module in PATHS if "onnxruntime" in dict(imports(module))} == {"models.engines.cpu"}


def test_no_folder_is_crowded():
    counts = Counter(path.parent for path in [*PATHS.values(), *TESTS] if path.name != "__init__.py")
    assert {folder for folder, count in counts.items() if count > 20} == set()


def test_nothing_imports_a_test_module():
    for path in TESTS:
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        words = " ".join(ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
        assert not re.findall(r"\b(?:test_\w+|conftest)\b", words), path


def test_a_class_name_has_one_meaning():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PATHS.values())
    names = Counter(node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
