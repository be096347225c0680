"""Measures `--xr`: stereo, body and ink against a real Monado, which needs Linux and root.

    python benchmarks/vr.py [--jobs stereo call]

docs/benchmarks.md has the results.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from callbed.network import Network
from xrbed import meeting, monado, stereo


def stereo_job() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name, Network(Path(name)) as network:
        seen = stereo.measure(network)
    yield f"disparity {seen.disparity_px:.2f} px, expected {seen.expected_px:.2f}; vertical {seen.rise_px:.2f} px"
    yield f"against a desktop's picture: correlation {seen.likeness:.3f}, colour {seen.colour_error:.1f}/255"


def call() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name, Network(Path(name)) as network:
        got = meeting.hold(network)
    yield f"head {got.head_error_mm:.2f} mm and {got.turn_error_deg:.2f} degrees, wrists {got.wrist_error_mm:.2f} mm"
    yield f"stroke {got.stroke_error_mm:.2f} mm, and {got.carried_error_mm:.2f} mm once the grip has moved it"
    yield f"runtime killed: {got.strokes} of 2 strokes at the peer; VR back {got.return_s:.1f} s after the runtime"


JOBS = {"stereo": stereo_job, "call": call}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    for job in parser.parse_args().jobs:
        if reason := monado.lacking():
            sys.exit(f"This {reason}.")
        print(job, *JOBS[job](), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
