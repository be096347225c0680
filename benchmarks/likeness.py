"""Likeness on real clips, through the command line: enrol on the first 70%, drive with the whole, score the rest.

`--people` scores hair, ears and clothes too, on the clips that were chosen for them. Its yardstick needs the packages
transformers and pymatting, in this Python or in the one that `--python` names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from visavis.capture.sources import open_source

SHARED = Path(__file__).resolve().parents[2] / "shared"
VISAVIS = [sys.executable, "-m", "visavis.runtime"]
MEASURES = ["psnr", "psnr_eyes_mouth", "ssim", "sharpness", "flicker"]
MORE = ["psnr_eyes_mouth", "released", "sharpness", "released", "flicker", "released"]  # of the face
TUNED_ON = ("curly", "collar", "glasses", "long_hair", "grid_bbaf2n", "grid_lbax4n", "pyfeat_webcam")
TUNED_ON += ("liveportrait_d6", "liveportrait_d13", "liveportrait_d20")


def enrolled(clip, quality, folder):
    """The clip's avatar, and the seconds that enrolment took."""
    with open_source(str(clip)) as source:
        times_s = [frame.time_s for frame in source.frames()]
    split, avatar = int(len(times_s) * 0.7), folder / f"{clip.stem}.avatar"
    seconds, start_s = (times_s[split - 1] + times_s[split]) / 2, time.perf_counter()
    if not avatar.exists():
        enroll = ["enroll", clip, "--seconds", str(seconds), "--quality", quality, "-o", avatar]
        subprocess.run([*VISAVIS, *enroll], check=True, capture_output=True)
    return avatar, time.perf_counter() - start_s


def score(clip, avatar, tracker):
    """The yardstick's figures."""
    render = avatar.with_suffix(".mkv")
    drive = ["drive", avatar, "--source", clip, "--tracker", tracker, "--headless", "--view", "source", "--out", render]
    subprocess.run([*VISAVIS, *drive], check=True, capture_output=True)
    return json.loads(subprocess.check_output([sys.executable, SHARED / "tools/score_face.py", clip, render]))["render"]


def score_person(clip, avatar, python):
    render = avatar.with_suffix(".alpha.mkv")
    drive = ["drive", avatar, "--source", clip, "--headless", "--view", "source", "--background", "transparent"]
    subprocess.run([*VISAVIS, *drive, "--out", render], check=True, capture_output=True)
    scorer = [python, SHARED / "tools/score_person.py", clip, render, avatar.with_suffix(".sheet.png")]
    return json.loads(subprocess.check_output(scorer, stderr=subprocess.DEVNULL))


def people(options, folder):
    baselines, rows = json.loads((SHARED / "data/people/baselines.json").read_text()), {}
    row("clip", ["distance", "released", "cut-out", "sharpness", "face psnr", "released", "linear", *MORE])
    for name in options.people or [Path(name).stem for name in baselines]:
        clip, before = SHARED / f"data/people/{name}.mp4", baselines[f"{name}.mp4"]
        avatar, took_s = enrolled(clip, options.quality, folder)
        person, face = score_person(clip, avatar, options.python), score(clip, avatar, options.tracker)
        rows[name] = [person["distance"], before["released_person"]["distance"], person["cutout"], person["sharpness"]]
        rows[name] += [face["psnr"], before["released_face"]["psnr"], before["linear"]["psnr"]]
        rows[name] += [each[key] for key in MORE[::2] for each in (face, before["released_face"])]
        row(name, rows[name], f"enrolled in {took_s:.0f} s")
    means(rows)


def means(rows):
    for title, kinds in (("mean, tuned on", [True]), ("mean, the others", [False]), ("mean", [True, False])):
        if some := [values for name, values in rows.items() if (name in TUNED_ON) in kinds]:
            row(title, np.mean(some, axis=0))


def row(name, values, tail=""):
    print(f"{name:20}", *(f"{v:>15}" if isinstance(v, str) else f"{v:15.3f}" for v in values), tail, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", default="default")
    parser.add_argument("--keep", type=Path, help="a folder for the avatars and renders; avatars in it are used again")
    parser.add_argument("--tracker", default="litert")
    parser.add_argument("--jobs", type=int, default=1, help="clips at a time, which slows each")
    parser.add_argument("--people", nargs="*", metavar="CLIP", help="the clips in people/; with no names, all")
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("VISAVIS_MODELS", str(SHARED / "data/models"))
    if options.people is not None:
        with tempfile.TemporaryDirectory() as scratch:
            return people(options, options.keep or Path(scratch))
    baselines, rows = json.loads((SHARED / "data/faces/baselines.json").read_text()), {}
    row("clip", [*MEASURES, "over linear"])
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:

        def measure(name):
            avatar, took_s = enrolled(
                clip := SHARED / "data/faces" / name, options.quality, options.keep or Path(scratch)
            )
            return score(clip, avatar, options.tracker), took_s

        for name, (scores, took_s) in zip(baselines, pool.map(measure, baselines), strict=True):
            lead, stem = scores["psnr"] - baselines[name]["linear"]["psnr"], Path(name).stem
            rows[stem] = [*(scores[key] for key in MEASURES), lead]
            row(stem, rows[stem], f"enrolled in {took_s:.0f} s")
    means(rows)
    for kind in ("still", "linear"):
        row(f"{kind} baseline", [np.mean([clip[kind][key] for clip in baselines.values()]) for key in MEASURES])


if __name__ == "__main__":
    main()
