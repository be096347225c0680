#!/usr/bin/env python3
"""Set up what is missing, then run pytest, from the top of the checkout, with the arguments given.

--quick leaves out the tests marked `slow`. The rest take under two minutes, and need no root and no screen.
--with-servers also installs what the tests of calls run in network namespaces, which needs root;
Monado, for the tests of VR; and a browser, with the web libraries that guests and exported rigs need.
Files of tests run side by side, on up to four cores; `-n 0` runs them one by one.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys

import monado
from environment import PYTHON, ROOT, hand_over, install_project, pip_install, prepare

WINDOW_PACKAGES = ("xvfb", "xauth", "xdotool", "xclip", "fonts-dejavu-core", "fonts-droid-fallback", "fonts-noto-core")
QUICK_OPTION, SERVERS_OPTION = "--quick", "--with-servers"
CALL_PACKAGES = ("iproute2", "nftables", "vde-switch", "vde-wirefilter", "coturn", "janus", "caddy", "pulseaudio")
SIDE_BY_SIDE = ("--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile")
WEB = ROOT / "tests" / "web"


def prepare_servers() -> None:
    """What cannot be had is reported, and the tests that need it skip."""
    prepare([*WINDOW_PACKAGES, *CALL_PACKAGES, "chromium", *(() if shutil.which("npm") else ("nodejs", "npm"))])
    if shutil.which("apt-get"):
        monado.unpack()
    npm = shutil.which("npm")
    if npm and WEB.is_dir() and subprocess.run([npm, "ls"], cwd=WEB, capture_output=True).returncode:  # any lacking
        subprocess.call([npm, "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"], cwd=WEB)


def main(arguments: list[str]) -> None:
    quick = QUICK_OPTION in arguments
    if SERVERS_OPTION in arguments:
        prepare_servers()
    else:
        prepare(() if quick else WINDOW_PACKAGES)
    arguments = [argument for argument in arguments if argument not in (QUICK_OPTION, SERVERS_OPTION)]
    install_project("[dev]")
    if shutil.which("unshare"):  # the mediapipe package reports usage, so tests run it only with no network
        pip_install("--no-deps", "mediapipe")  # it asks for a second OpenCV wheel, which would overwrite ours
    os.chdir(ROOT)
    hand_over([str(PYTHON), "-m", "pytest", *SIDE_BY_SIDE, *(("-m", "not slow") if quick else ()), *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
