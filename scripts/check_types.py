#!/usr/bin/env python3
"""Run mypy on the package, and hold its TensorRT calls against the real bindings of versions 10 and 11. For Linux.

Run scripts/test.py first, which makes .venv.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import PROGRAMS, PYTHON, ROOT, VENV

BINDINGS = ("10.16.1.11", "11.4.0.106")
CALLERS = ("visavis.models.engines.nvidia", "visavis.models.engines.plans")
LIBRARIES = ("nvinfer", "nvinfer_plugin", "nvonnxparser")


def stubs_of(version: str) -> Path:
    """A folder with tensorrt.pyi. The bindings import against placeholders for NVIDIA's gigabytes of libraries."""
    if (stub := VENV / "tensorrt-stubs" / version / "tensorrt.pyi").exists():
        return stub.parent
    with tempfile.TemporaryDirectory() as scratch:
        install = ["install", "--quiet", "--disable-pip-version-check", "--no-deps", "--target", scratch]
        subprocess.run([PYTHON, "-m", "pip", *install, f"tensorrt-cu13-bindings=={version}"], check=True)
        listed = subprocess.check_output(["nm", "-Du", f"{scratch}/tensorrt_bindings/tensorrt.so"], text=True)
        source = "".join(
            f"void *{name}() {{ return 0; }}" for name in re.findall(r"U ((?:create|get|init)\w+)\n", listed)
        )
        for library in LIBRARIES:
            placeholder = f"{scratch}/lib{library}.so.{version.partition('.')[0]}"
            subprocess.run(["cc", "-shared", "-o", placeholder, "-x", "c", "-"], input=source, text=True, check=True)
        generate = [PROGRAMS / "pybind11-stubgen", "tensorrt_bindings.tensorrt", "-o", scratch, "--ignore-all-errors"]
        subprocess.run(generate, env=os.environ | {"PYTHONPATH": scratch, "LD_LIBRARY_PATH": scratch}, check=True)
        lines = Path(scratch, "tensorrt_bindings/tensorrt.pyi").read_text().splitlines()
    stub.parent.mkdir(parents=True, exist_ok=True)
    stub.write_text("\n".join(["# mypy: ignore-errors", *map(mended, lines), "__version__: str\n"]))
    return stub.parent


def mended(line: str) -> str:
    """Some signatures that C++ allows are not Python, and stubs cannot show that a class is a buffer."""
    if line == "class IHostMemory:":
        return "class IHostMemory(typing.SupportsBytes):"
    if method := re.match(r"\s+def \w+(?=\(.*:$)", line):
        try:
            ast.parse(f"{line.strip()} ...")
        except SyntaxError:
            return f"{method[0]}(self):"
    return line


def main() -> None:
    mypy = [PROGRAMS / "mypy", "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    packages = [f"--package=visavis.{marker.parent.name}" for marker in sorted(ROOT.glob("*/__init__.py"))]
    with tempfile.TemporaryDirectory() as scratch:
        # The folders are a package only under their installed name, which mypy cannot learn from pyproject.toml.
        Path(scratch, "visavis").symlink_to(ROOT)
        failed = subprocess.call([*mypy, *packages], cwd=scratch)
        for version in BINDINGS:
            print(f"Against TensorRT {version}:", flush=True)
            stubs = os.environ | {"MYPYPATH": str(stubs_of(version))}
            failed |= subprocess.call([*mypy, *(f"--module={name}" for name in CALLERS)], cwd=scratch, env=stubs)
    sys.exit(failed)


if __name__ == "__main__":
    main()
