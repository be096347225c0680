"""Measures calls between real processes, in network namespaces of its own. It needs Linux and root.

    python benchmarks/calls.py CLIP... [--jobs wire delay ...]

The first clip stands in for the camera; `video` uses them all. docs/benchmarks.md has the results.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from call_jobs import browser, faults, looks, pair, proxy, rooms, screen, video
from call_jobs.camera import ROUTES, Setup, camera_clip
from callbed.network import lacking

JOBS = {
    "wire": pair.wire,
    "body": pair.body,
    "video": video.compare,
    "delay": pair.delay,
    "join": pair.joining,
    "transfer": faults.transfer,
    "looks": looks.arrival,
    "loss": faults.loss,
    "outage": faults.outage,
    "crash": faults.crash,
    "return": faults.returning,
    "share": screen.share,
    "late": screen.late,
    "relay": rooms.relay,
    "proxy": proxy.walled,
    "visit": browser.visit,
    "page": browser.page,
    "leaks": browser.leaks,
    "lips": browser.lips,
    "seats": browser.seats,
    "janus": rooms.crowd,
    "long": pair.long,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+", type=Path, metavar="CLIP", help="a video of one face")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=20, help="how long each figure is measured for")
    parser.add_argument("--minutes", type=float, default=30, help="the long call's length")
    parser.add_argument("--sleep", type=float, default=600, help="for how many seconds `return` suspends each end")
    parser.add_argument("--senders", type=int, nargs="+", default=[25, 50, 100], help="the sizes of Janus's rooms")
    parser.add_argument(
        "--routes",
        nargs="+",
        choices=[*ROUTES, "proxy"],
        default=ROUTES,
        help="for `share` and `late`; all but the last for `return`",
    )
    given = parser.parse_args()
    if reason := lacking("janus", "caddy", "turnserver", "wirefilter", "vde_switch", "Xvfb"):
        sys.exit(f"This {reason}. scripts/test.py installs them on Debian.")
    with tempfile.TemporaryDirectory() as name:
        camera = camera_clip(given.clips[0], Path(name, "camera.mkv"))
        setup = Setup(
            Path(name), camera, given.clips, given.seconds, given.minutes, given.senders, given.sleep, given.routes
        )
        for job in given.jobs:
            print(f"\n{job}", flush=True)
            for line in JOBS[job](setup):
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
