"""Measures `--xr`: the cost of a frame, then stereo, body and ink against a real Monado, which needs Linux and root.

    python benchmarks/vr.py [--jobs frame stereo call]

docs/vr.md explains each figure.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from callbed.network import Network
from visavis.render.context import make_headless_current
from visavis.runtime import Options, Playback
from visavis.runtime.controls import Controls
from visavis.runtime.stats import Stats
from visavis.runtime.xr.painter import Painter
from xrbed import meeting, monado, stereo
from xrbed.readings import hand_at, reading_at

WARM_UP, FRAMES = 5, 30


def frame() -> Iterator[str]:
    make_headless_current()
    for names, side_px in (
        (["lee"], 64),
        (["lee"], 512),
        (["lee"], 1024),
        (2 * ["lee", "valid"], 512),
        (10 * ["lee", "valid"], 512),
    ):
        controls, spent = Controls(Playback(names), Options(headless=True, xr=True), Stats()), []
        with closing(controls), closing(Painter(controls, sys.exit)) as painter:
            for step in range(WARM_UP + FRAMES):
                pen = hand_at((0.1 + 0.1 * np.sin(step / 4), 1.3 + step / 300, -0.4), trigger=1)
                reading = reading_at(step / 90, hands=(hand_at((-0.2, 1.2, -0.3), side=0), pen))
                start = np.array([time.perf_counter(), time.process_time(), time.thread_time()])
                painter.paint(reading, 2 * [(side_px, side_px)])
                spent.append((time.perf_counter(), time.process_time(), time.thread_time()) - start)
        wall, cpu, own = 1000 * np.median(spent[WARM_UP:], axis=0)
        yield f"{len(names)} shown, {side_px} px an eye: {wall:.1f} ms; CPU {cpu:.1f} ms, main thread {own:.1f} ms"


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


JOBS = {"frame": frame, "stereo": stereo_job, "call": call}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    for job in parser.parse_args().jobs:
        if job != "frame" and (reason := monado.lacking()):
            sys.exit(f"This {reason}.")
        print(job, *JOBS[job](), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
