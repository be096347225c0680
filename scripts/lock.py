#!/usr/bin/env python3
"""Remake constraints.txt: the newest versions that have wheels, for each supported system and Python.

Run scripts/test.py first, which makes .venv.
"""

import os
import subprocess
from collections import defaultdict
from itertools import product

from environment import CONSTRAINTS, GLIBC, MACOS, PROGRAMS, PYTHONS, ROOT, WHEELS_ONLY

LINUX = "manylinux_{}_{}".format(*GLIBC)
TARGETS = {  # uv's name for each system, and its marker
    f"x86_64-{LINUX}": "sys_platform == 'linux' and platform_machine == 'x86_64'",
    f"aarch64-{LINUX}": "sys_platform == 'linux' and platform_machine == 'aarch64'",
    "aarch64-apple-darwin": "sys_platform == 'darwin'",
    "x86_64-pc-windows-msvc": "sys_platform == 'win32'",
}
HELD = """
torch==2.13.0; sys_platform != 'win32'  # on moving it, check `torch_build` against PyTorch's table of CUDA builds
torch==2.14.1; sys_platform == 'win32'  # 2.13 has paths that are too long for Windows
backports.strenum<1.3  # later ones refuse Python 3.11, which pip heeds and uv does not
"""
UNRESOLVED = "mediapipe==1.5.0"  # it is installed without its dependencies
CHOSEN_BY_TORCH = ("cuda-", "nvidia-", "triton")  # they differ between its CUDA builds


def resolve(target: str, python: str) -> list[str]:
    command = [PROGRAMS / "uv", "pip", "compile", ROOT / "pyproject.toml", "--extra=dev", "--constraint=-"]
    options = [*WHEELS_ONLY, f"--python-platform={target}", f"--python-version={python}", "--no-python-downloads"]
    options += ["--no-header", "--no-annotate"]
    settings = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{MACOS}.0"}
    done = subprocess.run([*command, *options], input=HELD, env=settings, stdout=subprocess.PIPE, text=True, check=True)
    return [pin for pin in done.stdout.split() if not pin.startswith(CHOSEN_BY_TORCH)]


def marker(users: set[tuple[str, str]], everyone: set[tuple[str, str]]) -> str:
    """Tells `users` from the rest of `everyone`. Each is a target and a Python version."""
    if users == everyone:
        return ""
    clauses = set()
    for target, python in users:
        if all(other in users for other in everyone if other[1] == python):
            clauses.add(f"python_version == '{python}'")
        elif all(other in users for other in everyone if other[0] == target):
            clauses.add(TARGETS[target])
        else:
            clauses.add(f"{TARGETS[target]} and python_version == '{python}'")
    return "; " + " or ".join(sorted(clauses))


def main() -> None:
    users: dict[str, dict[str, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
    for target, python in product(TARGETS, PYTHONS):
        for pin in resolve(target, python):
            users[pin.partition("==")[0]][pin].add((target, python))
    lines = [pin + marker(own, set().union(*pins.values())) for pins in users.values() for pin, own in pins.items()]
    header = "# What scripts/demo.py and scripts/test.py install. `python3 scripts/lock.py` remakes this file."
    CONSTRAINTS.write_text("\n".join([header, *sorted([*lines, UNRESOLVED]), ""]), newline="\n")


if __name__ == "__main__":
    main()
