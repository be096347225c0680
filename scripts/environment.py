"""Makes the checkout's .venv and installs what the system lacks. Standard library only."""

from __future__ import annotations  # so that an old Python gets as far as being told so

import hashlib
import importlib.util
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

PYTHONS, GLIBC, MACOS = ("3.11", "3.12", "3.13", "3.14"), (2, 28), 14
WHEELS_ONLY = ("--only-binary=:all:", "--no-binary=pylivelinkface")  # the tests use that one; it is plain Python
TORCH_INDEX = os.environ.get("VISAVIS_TORCH_INDEX", "https://download.pytorch.org/whl")
WINDOWS_PATH, LONGEST_INSTALLED_PATH = 259, 155  # characters; the second is counted from the checkout
ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "scripts" / "constraints.txt"
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
PIP_INSTALL = (str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *WHEELS_ONLY)
OPENGL_PACKAGES = ("libegl1", "libegl-mesa0", "libgl1", "libglx-mesa0", "libgles2", "libgl1-mesa-dri", "libglib2.0-0")
SOUND_PACKAGES = ("libportaudio2",)
SERVERS = ("coturn", "janus")


def prepare(debian_packages: Sequence[str] = ()) -> None:
    """Make sure of OpenGL, sound, `debian_packages` and a .venv that has pip."""
    # A set-up that failed for lack of ensurepip leaves a .venv with Python but no pip.
    needs_venv = not (PYTHON.exists() and shutil.which("pip", path=PROGRAMS))
    if needs_venv and unsupported():
        sys.exit(unsupported())
    wanted = [*OPENGL_PACKAGES, *SOUND_PACKAGES, *debian_packages]
    if needs_venv and not importlib.util.find_spec("ensurepip"):
        wanted.append(f"python3.{sys.version_info.minor}-venv")
    _apt_install(wanted)
    if needs_venv:
        _step(f"Making {VENV}", [sys.executable, "-m", "venv", "--clear", str(VENV)])


def unsupported() -> str:
    """Why the dependencies cannot be installed here from wheels, if they cannot."""
    python = "{}.{}".format(*sys.version_info) + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")
    kind = platform.python_implementation()
    if python not in PYTHONS or kind != "CPython":
        return (
            f"Visavis needs CPython {PYTHONS[0]} to {PYTHONS[-1]}; this is {kind} {python}.\n"
            f"Install one, and run this script with it: python{PYTHONS[-1]}, or on Windows py -{PYTHONS[-1]}."
        )
    machine = platform.machine() if sys.maxsize > 2**32 else "32-bit Python"
    if sys.platform == "linux":
        library, version = platform.libc_ver()
        system = f"Linux on {machine}, with {f'glibc {version}' if library == 'glibc' else 'no glibc'}"
        fits = machine in ("x86_64", "aarch64") and library == "glibc" and _numbers(version) >= GLIBC
    elif sys.platform == "darwin":
        system = f"macOS {platform.mac_ver()[0]}, with a Python for {machine}"
        fits = machine == "arm64" and _numbers(platform.mac_ver()[0]) >= (MACOS,)
    else:
        system = f"a Python for {sysconfig.get_platform()}"
        fits = sysconfig.get_platform() == "win-amd64"
    if not fits:
        return (
            f"Visavis's libraries are not built for this system: {system}.\n"
            f"It runs on Linux (x86-64 or ARM64, glibc {GLIBC[0]}.{GLIBC[1]} or later), "
            f"macOS {MACOS} or later (Apple silicon) and Windows (x86-64)."
        )
    room = WINDOWS_PATH - LONGEST_INSTALLED_PATH
    if sys.platform == "win32" and len(str(ROOT)) > room and not _has_long_paths():
        return (
            f"{ROOT} is too deep for Windows.\nMove it to a path of {room} characters or fewer, or enable long paths."
        )
    return ""


def install_project(extras: str = "") -> None:
    pip_install("--editable", f"{ROOT}{extras}", first=install_torch)


def pip_install(*arguments: str, first: Callable[[], None] = lambda: None) -> None:
    """Run `first` and `pip install`, unless they have succeeded since the project's requirements last changed."""
    stamp = VENV / f".installed-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:12]}"
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == state:
        return
    first()
    options = ["--no-warn-conflicts", "--constraint", str(CONSTRAINTS)]
    names = " ".join(argument for argument in arguments if not argument.startswith("--"))
    _step(f"Installing {names}", [*PIP_INSTALL, *options, *arguments])
    stamp.write_text(state)


def torch_build() -> str:
    """The build of torch that suits the best NVIDIA card and its driver, by PyTorch's name for it."""
    query = [shutil.which("nvidia-smi"), "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True).stdout if query[0] else ""
    cards = [_numbers(" ".join(card)) for card in re.findall(r"^(\d+)\.(\d+), (\d+)", listing, re.MULTILINE)]
    if not cards:
        return "cpu"
    major, minor, driver = max(cards)
    if (major, minor) >= (7, 5) and driver >= 580:
        return "cu130"
    if 5 <= major < 10 and driver >= 528:
        return "cu126"
    print("The NVIDIA card or its driver is too old for torch, so training will use the CPU.", file=sys.stderr)
    return "cpu"


def install_torch() -> None:
    """PyPI has one build for each system. Another comes from pip's find-links, or else from PyTorch's own index."""
    build, on_pypi = torch_build(), "cu130" if sys.platform == "linux" else "cpu"
    if build == on_pypi:
        return
    pins = re.findall(r"^torch==([\d.]+)(.*)", CONSTRAINTS.read_text(), re.MULTILINE)
    wanted = [*PIP_INSTALL, "--no-deps", *(f"torch=={version}+{build}{marker}" for version, marker in pins)]
    print(f"Installing torch's {build} build ...", file=sys.stderr)
    if not _call([*wanted, "--no-index"], subprocess.DEVNULL):
        return
    if _call([*wanted, f"--index-url={TORCH_INDEX}/{build}", "--retries=1", "--timeout=15"]):
        cost = "It includes CUDA, so it is about 3 GB" if sys.platform == "linux" else "It trains on the CPU"
        print(f"{TORCH_INDEX} did not supply it, so PyPI's build is used instead. {cost}.", file=sys.stderr)


def hand_over(command: list[str]) -> NoReturn:
    """Become `command`, so that Ctrl-C and the exit status are its own."""
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    if os.name == "nt":  # where exec returns to the shell at once
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _has_long_paths() -> bool:
    import ctypes

    return bool(ctypes.windll.ntdll.RtlAreLongPathsEnabled() & 0xFF)  # it returns one byte


def _missing_packages(wanted: Sequence[str], listing: str) -> list[str]:
    """Those of `wanted` that no installed package is or provides. `listing` is dpkg-query's."""
    present: set[str] = set()
    for line in listing.splitlines():
        status, *names = line.replace(",", " ").split()
        if status == "installed":
            present.update(names)
    return [name for name in wanted if name not in present]


def _apt_install(wanted: Sequence[str]) -> None:
    if not (sys.platform == "linux" and shutil.which("apt-get") and shutil.which("dpkg-query")):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    missing = _missing_packages(wanted, subprocess.run(query, capture_output=True, text=True).stdout)
    if not missing:
        return
    sudo = ["sudo"] if os.geteuid() else []
    if not sudo or shutil.which("sudo"):
        print(f"Installing with apt: {' '.join(missing)}", file=sys.stderr)
        # Debian starts a server as it installs it. The mask holds systemd back, and the run level anything older.
        servers = [name for name in missing if name in SERVERS]
        if servers and shutil.which("systemctl"):
            subprocess.call([*sudo, "systemctl", "mask", *servers])
        apt = [
            *sudo,
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "RUNLEVEL=1",
            "apt-get",
            "-qq",
            "-o",
            "DPkg::Lock::Timeout=120",
        ]
        subprocess.call([*apt, "update"])  # one broken source fails this, yet the install may work
        install = [*apt, "install", "--yes", "--no-install-recommends", *missing]
        if not subprocess.call(install, stdout=subprocess.DEVNULL):
            return
    # Not fatal: a vendor's OpenGL driver does without Mesa.
    print(f"Going on without some packages. As root, run: apt-get install {' '.join(missing)}", file=sys.stderr)


def _step(doing: str, command: list[str]) -> None:
    print(f"{doing} ...", file=sys.stderr)
    if _call(command):
        sys.exit(f"{doing} failed, for the reason above.")


def _call(command: list[str], output: int | None = None) -> int:
    try:
        return subprocess.call(command, stdout=output, stderr=output)
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to go on.")
