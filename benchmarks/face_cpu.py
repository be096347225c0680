"""CPU a frame: our tracking, encoding and fitting, beside the `mediapipe` package's tracking alone.

That package reports usage to Google, so run this with no network: unshare -rn python benchmarks/face_cpu.py [--body]
"""

import argparse
import os
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the live commands set it

import cv2
import numpy as np
from cases.mediapipe_peers import open_peers, picture_of, require_no_network
from visavis.capture.sources import open_source
from visavis.capture.trackers import open_tracker
from visavis.capture.tracking.body_tracker import PersonTracker
from visavis.runtime import open_avatar
from visavis.runtime.inputs.webcam import WebcamSolver
from visavis.scene.errors import native_logs_hidden

DATA = Path(__file__).resolve().parents[2] / "shared/data"
FRAMES, TURN = 150, 10  # the two take turns, so that a change in the machine's speed touches both


def measure(clip, avatar, tracker_name, body):
    """CPU milliseconds, over all threads, (frames, 3): our trackers, our solvers, and their trackers."""
    with open_source(str(clip)) as source:
        frames = list(islice(source.frames(), FRAMES))
    tracker, solver, spent = open_tracker(tracker_name), WebcamSolver(avatar), np.zeros((len(frames), 3))
    tracker = PersonTracker(tracker, live=False) if body else tracker

    def timed(index, column, function, *arguments):
        start_s = time.process_time()
        result = function(*arguments)
        spent[index, column] += 1000 * (time.process_time() - start_s)
        return result

    with ExitStack() as opened:
        with native_logs_hidden():
            peers = [opened.enter_context(peer) for peer in open_peers(body)]
        for start in range(0, len(frames), TURN):
            turn = list(enumerate(frames[start : start + TURN], start))
            for index, frame in turn:
                timed(index, 1, solver.solve, timed(index, 0, tracker.track, frame))
            for index, frame in turn:
                picture = picture_of(frame)
                for peer in peers:
                    timed(index, 2, peer.detect_for_video, *picture)
    return spent[TURN:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--body", action="store_true", help="face, pose and hands, on the clips with arms")
    parser.add_argument("--avatars", type=Path, help="each clip's own, from likeness.py --keep; else a stranger's")
    parser.add_argument("--tracker", choices=("litert", "exact"), default="litert")
    given = parser.parse_args()
    require_no_network(__doc__)
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    cv2.setNumThreads(1)
    clips = (DATA / "bodies").iterdir() if given.body else (p.with_suffix(".mp4") for p in DATA.glob("faces/*.npy"))
    spent = {}
    for clip in sorted(clips):
        avatar = open_avatar(given.avatars / f"{clip.stem}.avatar") if given.avatars else open_avatar()
        spent[clip.stem] = measure(clip, avatar, given.tracker, given.body)
    rows = {name: frames.mean(0) for name, frames in spent.items()}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print(f"{'CPU ms a frame':20}{'track':>8}{'encode+fit':>12}{'ours':>8}{'mediapipe':>11}{'ratio':>8}")
    for name, (track, solve, theirs) in rows.items():
        print(f"{name:20}{track:8.2f}{solve:12.2f}{track + solve:8.2f}{theirs:11.2f}{(track + solve) / theirs:8.2f}")
    print(f"{'target':59}{'<= 0.5':>8}")
    usual, worst = np.percentile(np.concatenate(list(spent.values()))[:, 0], (50, 99))
    print(f"our tracking: median {usual:.2f} ms, 99th percentile {worst:.2f} ms")


if __name__ == "__main__":
    main()
