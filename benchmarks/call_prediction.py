"""Measures how near a peer's drawn body is to their true present pose, on a simulated network.

    python benchmarks/call_prediction.py CMU/test [--clips VIDEO...]

docs/benchmarks.md has the results.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from callbed.simulated import Transit, joints_of, received
from visavis.models.motion import BACKBONES
from visavis.runtime import Drive
from visavis.runtime.call.bodies import Arrival, Bodies
from visavis.runtime.session.playback import MotionTrack, motion_of
from visavis.scene.body.skeleton import USUAL_SKELETON
from visavis.training.motion.data import read_clips

DISPLAY_HZ, SECONDS, SETTLE_S = 60, 5.0, 1.0
TIMES_S = np.arange(0.004, SECONDS, 1 / DISPLAY_HZ)
GAP_FROM_S, GAP_DELAY_S, REJOIN_S = 1.5, 0.1, 1.0
NewBodies = Callable[[], Bodies]


class Take:
    def __init__(self, track: MotionTrack) -> None:
        self.sent, self.true = [track.at(n / 30) for n in range(round(30 * SECONDS))], joints_of(map(track.at, TIMES_S))


def run(takes: list[Take], transit_s: Transit, new: NewBodies) -> np.ndarray:
    """(3, takes, frames, 19, 3) in mm, from `SETTLE_S` on: predicted, as the newest packet has it, and true."""
    count, results = np.count_nonzero(TIMES_S > SETTLE_S), []
    for take in takes:
        _, *shown = zip(*list(received(take.sent, transit_s, TIMES_S, new()))[-count:], strict=True)
        results.append([*map(joints_of, shown), take.true[-count:]])
    return 1000 * np.array(results).swapaxes(0, 1)


def errors(joints: np.ndarray) -> str:
    return " / ".join(f"{np.linalg.norm(each - joints[2], axis=-1).mean():.1f}" for each in joints[:2])


def jumps(joints: np.ndarray) -> str:
    largest = np.linalg.norm(np.diff(joints, axis=2), axis=-1).max((2, 3))
    return " / ".join(f"{np.median(each):.0f} ({each.max():.0f})" for each in largest)


def cost(takes: list[Take], new: NewBodies, peers: int) -> float:
    bodies, began_s = new(), process_time()
    for frame, first in enumerate(takes[0].sent):
        sent = [takes[peer % len(takes)].sent[frame] for peer in range(peers)]
        bodies.at(first.time_s + 0.1, {n: Arrival(each, [each], USUAL_SKELETON) for n, each in enumerate(sent)})
    return 1000 * (process_time() - began_s) / len(takes[0].sent)


def tracked(clip: Path) -> MotionTrack:
    with Drive(source=clip) as drive:
        sent = [presence for moment in drive.moments(10) for presence in moment.presences.values()]
        return MotionTrack(motion_of(sent, USUAL_SKELETON, drive.fps), USUAL_SKELETON)


def delayed(track: MotionTrack, delay_s: float, new: NewBodies) -> np.ndarray:
    """(3, frames, 19, 3), as from `run`. The truth is not known, so what the sender tracked stands for it."""
    sent = [track.at(time_s) for time_s in track.times_s]
    frames = received(sent, lambda _: delay_s, np.arange(0.004, sent[-1].time_s, 1 / DISPLAY_HZ), new())
    shown_s, *shown = zip(*(each for each in frames if each[0] > SETTLE_S), strict=True)
    return 1000 * np.array([*map(joints_of, [*shown, map(track.at, shown_s)])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="FOLDER", help="of takes, as for `visavis train`")
    parser.add_argument("--weights", type=Path, metavar="FOLDER")
    parser.add_argument("--model", choices=BACKBONES)
    parser.add_argument("--takes", type=int, default=24)
    parser.add_argument("--clips", nargs="+", type=Path, default=[], metavar="VIDEO", help="of someone's upper body")
    given = parser.parse_args()
    new = partial(Bodies, given.weights, model=given.model)
    motions = [clip.motion for clip in read_clips(given.data) if len(clip.motion.hips) > 30 * SECONDS]
    takes = [Take(MotionTrack(motions[i * len(motions) // given.takes], USUAL_SKELETON)) for i in range(given.takes)]
    print("Mean joint error in the room, mm: predicted / the newest packet")
    for delay_s in (0.05, 0.1, 0.2, 0.4):
        print(f"  {1000 * delay_s:.0f} ms: {errors(run(takes, lambda _, d=delay_s: d, new))}", flush=True)
    random = np.random.default_rng(0)
    rough = run(takes, lambda _: None if random.random() < 0.1 else random.uniform(0.08, 0.12), new)
    print(f"  80 to 120 ms with 10% loss: {errors(rough)}")
    tracks = {clip.stem: tracked(clip) for clip in given.clips}
    for delay_s in (0.1, 0.2) if tracks else ():
        joints = {name: delayed(track, delay_s, new) for name, track in tracks.items()}
        joints["all"] = np.concatenate(list(joints.values()), 1)
        print(f"  tracked, {1000 * delay_s:.0f} ms:", "; ".join(f"{name} {errors(j)}" for name, j in joints.items()))
    print(
        "Drop-outs: the error meanwhile; a joint's largest step on rejoining, median (worst), with the true one's last"
    )
    for gap_s in (0.25, 0.5, 1.0, 2.0):
        joints = run(takes, lambda t, g=gap_s: None if 0 < t - GAP_FROM_S <= g else GAP_DELAY_S, new)
        since_s = TIMES_S[TIMES_S > SETTLE_S] - GAP_FROM_S - GAP_DELAY_S
        during, after = (since_s > 0) & (since_s < gap_s), (since_s > gap_s) & (since_s < gap_s + REJOIN_S)
        print(f"  {gap_s} s: {errors(joints[:, :, during])}; {jumps(joints[:, :, after])}", flush=True)
    for peers in (1, 8):
        print(f"{peers} at once: {cost(takes, new, peers):.2f} ms of CPU for a frame with new packets")


if __name__ == "__main__":
    main()
