"""Makes the checkout's .venv and installs what the system lacks. Standard library only."""

import hashlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "scripts" / "constraints.txt"
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
OPENGL_PACKAGES = ("libegl1", "libegl-mesa0", "libgl1", "libglx-mesa0", "libgles2", "libgl1-mesa-dri", "libglib2.0-0")
SOUND_PACKAGES = ("libportaudio2",)
SERVERS = ("coturn", "janus")


def prepare(debian_packages: Sequence[str] = ()) -> None:
    """Make sure of OpenGL, sound, `debian_packages` and a .venv that has pip."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Visavis needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    # A set-up that failed for lack of ensurepip leaves a .venv with Python but no pip.
    needs_venv = not (PYTHON.exists() and shutil.which("pip", path=PROGRAMS))
    wanted = [*OPENGL_PACKAGES, *SOUND_PACKAGES, *debian_packages]
    if needs_venv and not importlib.util.find_spec("ensurepip"):
        wanted.append(f"python3.{sys.version_info.minor}-venv")
    _apt_install(wanted)
    if needs_venv:
        _step(f"Making {VENV}", [sys.executable, "-m", "venv", "--clear", str(VENV)])


def pip_install(*arguments: str) -> None:
    """Run `pip install`, unless the same one has succeeded since the project's requirements last changed."""
    stamp = VENV / f".installed-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:12]}"
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == state:
        return
    options = ["--quiet", "--disable-pip-version-check", "--no-warn-conflicts", "--constraint", str(CONSTRAINTS)]
    names = " ".join(argument for argument in arguments if not argument.startswith("--"))
    _step(f"Installing {names}", [str(PYTHON), "-m", "pip", "install", *options, *arguments])
    stamp.write_text(state)


def hand_over(command: list[str]) -> NoReturn:
    """Become `command`, so that Ctrl-C and the exit status are its own."""
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    if os.name == "nt":  # where exec returns to the shell at once
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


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
        if (servers := [name for name in missing if name in SERVERS]) and shutil.which("systemctl"):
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
    try:
        status = subprocess.call(command)
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to go on.")
    if status:
        sys.exit(f"{doing} failed, for the reason above.")
