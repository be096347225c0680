"""Measures the `visavis motion` commands' work on BVH files, on each file's own joints.

    python benchmarks/motion_files.py FILE.bvh...

Errors are means over the file's own joints, in millimetres.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from visavis.runtime.cli.motion import complete_clip, continue_clip, predict_clip
from visavis.scene.body.bvh import Clip, WorldPoses, load_bvh, save_bvh
from visavis.scene.body.retarget import Retargeting

LEADS_S = 0.1, 0.2, 0.4


def joints(clip: Clip) -> np.ndarray:
    posing = WorldPoses(clip)
    return np.stack([posing.place(index) for index, node in enumerate(clip.nodes) if node.name], axis=1)


def errors(clip: Clip, weights: Path | None) -> str:
    millimetres, true, cells = 1000 * Retargeting(clip).unit_m, joints(clip), []

    def error(apart: np.ndarray) -> str:
        return f"{millimetres * np.linalg.norm(apart, axis=-1).mean():.1f}"

    for lead_s in LEADS_S:
        lead = int(np.ceil(lead_s * clip.fps - 1e-6))
        guesses = joints(predict_clip(clip, lead_s, weights))[lead:], true[:-lead]
        aparts = [guess - true[lead:] for guess in guesses]
        cells.append(" / ".join(error(apart[:, 1:] - apart[:, :1]) for apart in aparts))
    return " | ".join([*cells, error(joints(complete_clip(clip, weights)) - true)])


def speeds(clip: Clip, weights: Path | None) -> None:
    """On two minutes of the clip, played forwards and backwards."""
    there_and_back = np.r_[clip.values, clip.values[::-1]]
    clip = replace(clip, values=np.resize(there_and_back, (round(120 * clip.fps), clip.values.shape[1])))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.bvh")
        jobs: dict[str, Callable[[], object]] = {
            "write": lambda: save_bvh(path, clip),
            "read": lambda: load_bvh(path),
            "retarget": lambda: Retargeting(clip).motion(clip),
            "predict": lambda: predict_clip(clip, 0.1, weights),
            "continue by 20 s": lambda: continue_clip(clip, 20, weights),
            "complete": lambda: complete_clip(clip, weights),
        }
        for name, job in jobs.items():
            began_s = process_time()
            job()
            print(f"{name}: {process_time() - began_s:.2f} s of CPU", flush=True)
        print(f"on {len(clip.values)} frames at {clip.fps:.0f} a second, {path.stat().st_size / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.bvh")
    parser.add_argument("--weights", type=Path, metavar="FOLDER")
    parser.add_argument("--speed", action="store_true", help="time each step on the first file instead")
    given = parser.parse_args()
    if given.speed:
        return speeds(load_bvh(given.files[0]), given.weights)
    print("File | root-relative mm, predicted / held, at", *LEADS_S, "s | mm from head and hands")
    for path in given.files:
        if len((clip := load_bvh(path)).values) > max(LEADS_S) * clip.fps + 1:
            print(f"| `{path.stem}` | {errors(clip, given.weights)} |", flush=True)


if __name__ == "__main__":
    main()
