"""Likeness on real clips, through the command line: enrol on the first 70%, drive with the whole, score the rest."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from visavis.capture.sources import open_source

SHARED = Path(__file__).resolve().parents[2] / "shared"
VISAVIS = [sys.executable, "-m", "visavis.runtime"]
TARGETS = {"psnr": ">= 31.2", "psnr_eyes_mouth": ">= 28.0", "ssim": "", "sharpness": ">= 0.8", "flicker": "<= 4.0"}


def score(clip, quality, folder):
    """The yardstick's figures for one clip, and the seconds that enrolment took."""
    with open_source(str(clip)) as source:
        times_s = [frame.time_s for frame in source.frames()]
    split = int(len(times_s) * 0.7)
    avatar, render = folder / f"{clip.stem}.avatar", folder / f"{clip.stem}.mkv"
    seconds, start_s = (times_s[split - 1] + times_s[split]) / 2, time.perf_counter()
    enroll = ["enroll", clip, "--seconds", str(seconds), "--quality", quality, "--force", "-o", avatar]
    subprocess.run([*VISAVIS, *enroll], check=True, capture_output=True)
    took_s = time.perf_counter() - start_s
    drive = ["drive", avatar, "--source", clip, "--headless", "--view", "source", "--out", render]
    subprocess.run([*VISAVIS, *drive], check=True, capture_output=True)
    scores = subprocess.check_output([sys.executable, SHARED / "tools/score_face.py", clip, render])
    return json.loads(scores)["render"], took_s


def row(name, values, tail=""):
    print(f"{name:20}", *(f"{v:>15}" if isinstance(v, str) else f"{v:15.3f}" for v in values), tail, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", default="default")
    parser.add_argument("--keep", type=Path, help="a folder for the avatars and renders")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("VISAVIS_MODELS", str(SHARED / "data/models"))
    baselines, rows = json.loads((SHARED / "data/faces/baselines.json").read_text()), []
    row("clip", TARGETS)
    with tempfile.TemporaryDirectory() as scratch:
        for name in baselines:
            scores, took_s = score(SHARED / "data/faces" / name, options.quality, options.keep or Path(scratch))
            rows.append([scores[key] for key in TARGETS])
            row(Path(name).stem, rows[-1], f"enrolled in {took_s:.0f} s")
    row("mean", np.mean(rows, axis=0))
    row("target", TARGETS.values())
    for kind in ("still", "linear"):
        row(f"{kind} baseline", [np.mean([clip[kind][key] for clip in baselines.values()]) for key in TARGETS])


if __name__ == "__main__":
    main()
