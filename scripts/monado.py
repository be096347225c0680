#!/usr/bin/env python3
"""Unpack Debian 13's Monado, an OpenXR runtime, for the tests of VR. Standard library only.

Debian 12's is too old. The packages come from the mirror that apt already uses, and nothing is installed.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "visavis" / "monado"
SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Python runs on these libraries too, so that it can load Monado's: hence OpenGL, and what GLFW needs of X11.
PACKAGES = (
    *("monado-service", "libopenxr1-monado", "mesa-vulkan-drivers"),
    *("libgl1-mesa-dri", "libglx-mesa0", "libegl-mesa0", "libgl1", "libegl1", "libopengl0"),
    *("libxcursor1", "libxi6", "libxinerama1", "libxrandr2"),
)


def unpack() -> None:
    """Fill `FOLDER` unless that is done. A failure is reported, and then the tests that need it skip."""
    if FOLDER.exists():
        return
    print(f"Unpacking Monado into {FOLDER} ...", file=sys.stderr)
    try:
        FOLDER.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER.parent) as name:
            root = Path(name) / "root"
            root.mkdir()
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                commands = (["dpkg-deb", "--extract", package, root] for package in _download(Path(name)))
                list(pool.map(subprocess.check_call, commands))
            for unused in ("doc", "locale", "man"):
                shutil.rmtree(root / "usr" / "share" / unused, ignore_errors=True)
            root.rename(FOLDER)
    except (OSError, LookupError, subprocess.CalledProcessError) as error:
        print(f"Going on without Monado: {error}", file=sys.stderr)


def _mirror() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]
    mirrors = subprocess.check_output(query, text=True).split()
    if mirrors:
        return mirrors[0]
    raise LookupError("apt knows of no Debian mirror; run apt-get update")


def _download(scratch: Path) -> list[Path]:
    """With a state of its own, apt takes the system for empty, and fetches every dependency."""
    (scratch / "sources.list").write_text(f"deb [signed-by={KEYRING}] {_mirror()} {SUITE} main\n")
    for folder in ("lists/partial", "archives/partial", "none"):
        (scratch / folder).mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "none",
        "Dir::Etc::PreferencesParts": scratch / "none",
        "Dir::State": scratch,
        "Dir::State::status": os.devnull,
        "Dir::Cache": scratch,
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "APT::Default-Release": SUITE,
        "APT::Sandbox::User": "root",  # the usual one cannot enter a home folder
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.check_call([*apt, "update", "--error-on=any"])
    subprocess.check_call([*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES])
    return sorted((scratch / "archives").glob("*.deb"))


if __name__ == "__main__":
    unpack()
