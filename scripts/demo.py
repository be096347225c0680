#!/usr/bin/env python3
"""Set up what is missing, then run `visavis demo` with the arguments given."""

from __future__ import annotations

import os
import sys

from environment import PROGRAMS, hand_over, install_project, prepare


def without_window(arguments: list[str]) -> list[str]:
    """What to add to `arguments` on a machine with no display."""
    options = {argument.partition("=")[0] for argument in arguments}
    if options & {"--headless", "--help", "-h"}:
        return []
    return ["--headless"] if "--out" in options else ["--headless", "--out", "demo.mp4"]


def main(arguments: list[str]) -> None:
    prepare()
    install_project()
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    added = [] if has_display else without_window(arguments)
    if added:
        print(f"There is no display, so the demo runs with {' '.join(added)}", file=sys.stderr)
    hand_over([str(PROGRAMS / "visavis"), "demo", *arguments, *added])


if __name__ == "__main__":
    main(sys.argv[1:])
