"""Scores the motion models on the CMU set's test subjects, and times them.

    python benchmarks/motion.py CMU_FOLDER [--jobs prediction continuation completion speed] [--model NAME]

docs/benchmarks.md has the results.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from visavis.models.motion import BACKBONES, precedents
from visavis.models.motion.completer import Completer, complete_together
from visavis.models.motion.continuer import continue_motion
from visavis.models.motion.predictor import Predictor, forecast_motion
from visavis.models.motion.solver import complete_motion, headset_targets
from visavis.scene.body.joints import ANKLES, HEAD, HIPS, KNEES
from visavis.scene.body.skeleton import MODEL_FPS, Motion, Skeleton, at_frames
from visavis.scene.pose import about_up, heading_rad, to_vectors
from visavis.training.motion.data import TrainingClip, read_clips

LEADS = np.array([3, 6, 12, 30])
_FIRST, _EVERY = 29, 10
_PCK_LIMITS_M = np.linspace(0.01, 0.3, 30)
_PLANTED_M_S, _SLOWEST_STRIDE_HZ = 0.1, 0.25
SECONDS, SEED_FRAMES, WALKING_M_S = 20, 60, 0.3
SECOND = round(MODEL_FPS)
KEPT_BACK = (6, 12, 15, 16, 26, 86, 131)  # of train/, to choose by; only completion's shipped RNN saw them
Choice = tuple[Path | None, str | None]  # a folder of weights, and a backbone


def kept_back(clip: TrainingClip) -> bool:
    return int(clip.name.split("_")[0]) in KEPT_BACK


def pose_errors(skeleton: Skeleton, guess: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For rotations, (..., 19, 3, 3): the mean position error from the hips in mm, the mean angle error in degrees,
    and the area under the curve of joints within 1 to 30 cm (PCK) in per cent, as (..., 3)."""
    distances = np.linalg.norm(skeleton.posed(guess)[1] - skeleton.posed(truth)[1], axis=-1)[..., 1:]
    angles = np.linalg.norm(to_vectors(guess @ truth.mT), axis=-1)
    correct = (distances[..., None] <= _PCK_LIMITS_M).mean((-2, -1))
    return np.stack([1000 * distances.mean(-1), np.degrees(angles).mean(-1), 100 * correct], -1)


def prediction_errors(motions: Iterable[Motion], forecast: Callable[[Motion, slice], np.ndarray]) -> np.ndarray:
    """`pose_errors` at `LEADS`, (windows, 4, 3). `forecast` gives some frames' rotations, (N, 4, 19, 3, 3)."""
    errors = []
    for motion in motions:
        count = len(motion.hips)
        frames = slice(_FIRST, max(count - int(LEADS[-1]), 0), _EVERY)
        if len(truth := motion.rotations[np.arange(count)[frames, None] + LEADS]):
            errors.append(pose_errors(motion.skeleton, forecast(motion, frames), truth))
    return np.concatenate(errors)


def completion_errors(guess: np.ndarray, truth: np.ndarray, fps: float) -> dict[str, np.ndarray]:
    """Samples of each measure, for joint positions, (T, 19, 3). Slide is an ankle's speed while the true one rests."""
    moves, true_moves = (np.diff(each[_FIRST:], axis=0) * fps for each in (guess, truth))
    planted = np.linalg.norm(true_moves[:, ANKLES], axis=-1) < _PLANTED_M_S
    return {
        "position, mm": 1000 * np.linalg.norm(guess - truth, axis=-1)[_FIRST::_EVERY].mean(-1),
        "velocity, cm/s": 100 * np.linalg.norm(moves - true_moves, axis=-1).mean(-1),
        "jitter, m/s3": np.linalg.norm(np.diff(moves, 2, axis=0), axis=-1).mean(-1) * fps**2,
        "foot slide, cm/s": 100 * np.linalg.norm(moves[:, ANKLES][planted][:, ::2], axis=-1),
    }


def body_joints(motion: Motion) -> np.ndarray:
    """(T, 19, 3), from the hips and in their heading."""
    return motion.skeleton.posed(motion.rotations)[1] @ about_up(heading_rad(motion.rotations[:, HIPS]))


def gait(motion: Motion) -> np.ndarray:
    """Strides a second, the joints' mean speed about the hips in m/s, and the hips' speed over the ground in m/s."""
    joints = body_joints(motion)
    lead = (joints[:, [ANKLES[0], KNEES[0]], 2] - joints[:, [ANKLES[1], KNEES[1]], 2]).sum(1)
    size = max(len(lead), 4096)
    rates = np.fft.rfftfreq(size)
    spectrum = np.abs(np.fft.rfft((lead - lead.mean()) * np.hanning(len(lead)), size))
    speeds = np.linalg.norm(np.diff(motion.skeleton.posed(motion.rotations)[1][:, 1:], axis=0), axis=-1)
    ground = np.linalg.norm(np.diff(motion.hips[:, ::2], axis=0), axis=-1)
    return (
        np.array([rates[(spectrum * (rates * motion.fps > _SLOWEST_STRIDE_HZ)).argmax()], speeds.mean(), ground.mean()])
        * motion.fps
    )


def power_spectra(windows: Sequence[np.ndarray]) -> np.ndarray:
    """Each coordinate's share of power by frequency, (frequencies, 54), over windows of `body_joints`, (T, 19, 3).

    The steady part counts, so a frozen body has no entropy.
    """
    power = (np.abs(np.fft.rfft(np.array(windows)[:, :, 1:], axis=1)) ** 2 + 1e-12).reshape(len(windows), -1, 54)
    return (power / power.sum(1, keepdims=True)).mean(0)


def spectral_entropy(spectra: np.ndarray) -> float:
    return float(-(spectra * np.log(spectra)).sum(0).mean())


def spectral_divergence(spectra: np.ndarray, true_spectra: np.ndarray) -> float:
    """The symmetric Kullback-Leibler divergence."""
    return float(((spectra - true_spectra) * np.log(spectra / true_spectra)).sum(0).mean() / 2)


def row(name: str, values: Sequence[float] | np.ndarray, digits: int = 1) -> str:
    return f"{name:34}" + "".join(f"{value:9.{digits}f}" for value in values)


def held(motion: Motion, frames: slice) -> np.ndarray:
    return motion.rotations[frames, None].repeat(len(LEADS), 1)


def prediction(clips: list[TrainingClip], choice: Choice) -> Iterator[str]:
    def forecast(motion: Motion, frames: slice) -> np.ndarray:
        return forecast_motion(motion, LEADS, *choice).rotations[frames]

    yield row("lead, ms", LEADS * 1000 / MODEL_FPS, 0)
    for name, chosen in {"all": clips, "uninterpolated": [c for c in clips if c.source_hz >= MODEL_FPS]}.items():
        motions = [clip.motion for clip in chosen]
        errors = prediction_errors(motions, forecast)
        yield f"{name}: {len(errors)} windows"
        yield row("  holding the pose, mm", prediction_errors(motions, held).mean(0)[:, 0])
        for measure, values in zip(("position, mm", "angle, degrees", "PCK, %"), errors.mean(0).T, strict=True):
            yield row(f"  {measure}", values)


def walks(clips: list[TrainingClip]) -> Iterator[Motion]:
    """The takes that CMU calls a walk and no more, less any standing at their ends."""
    for motion in (clip.motion for clip in clips if clip.description.lower() in ("walk", "slow walk")):
        moving = np.flatnonzero(np.linalg.norm(np.diff(motion.hips, axis=0), axis=1) * motion.fps > WALKING_M_S)
        if len(moving) >= SEED_FRAMES:
            yield at_frames(motion, np.arange(moving[0], moving[-1] + 2))


def continuation(clips: list[TrainingClip], choice: Choice) -> Iterator[str]:
    takes = list(walks(clips))
    seeds = [at_frames(take, np.arange(SEED_FRAMES) + (len(take.hips) - SEED_FRAMES) // 2) for take in takes]
    joints = [body_joints(take) for take in takes]
    truth = power_spectra([j[at : at + SECOND] for j in joints for at in range(0, len(j) - SECOND, 5)])
    yield f"{len(takes)} walks, of spectral entropy {spectral_entropy(truth):.3f}"
    made = [continue_motion(seed, SECONDS, *choice) for seed in seeds]
    halves = np.arange(SECONDS * SECOND).reshape(2, -1)
    ratios = np.array([[gait(at_frames(motion, half)) for half in halves] for motion in made])
    ratios /= np.array([gait(take) for take in takes])[:, None]
    yield f"{(np.abs(ratios - 1) <= 0.25).all(1).sum(0)} walks keep each of these within 25%, in both halves"
    for measure, values in zip(("stride rate", "joint speed", "ground speed"), ratios.T, strict=True):
        yield row(f"  {measure}: least, mean, most", [values.min(), values.mean(), values.max()], 2)
    joints, ends = [body_joints(motion) for motion in made], np.array([2, 5, 10, SECONDS]) * SECOND
    spectra = [
        power_spectra([j[at - SECOND : at] for j in joints for at in range(end, end - SECOND, -5)]) for end in ends
    ]
    yield row("  up to second", ends / SECOND, 0)
    yield row("  spectral entropy", [spectral_entropy(each) for each in spectra], 3)
    yield row("  KL divergence", [spectral_divergence(each, truth) for each in spectra], 3)


def completion(clips: list[TrainingClip], choice: Choice) -> Iterator[str]:
    ways = {"true motion": lambda motion, _: motion, "solved": lambda motion, choice: complete_motion(motion, *choice)}
    for name, way in ways.items():
        scores = []
        for motion in (clip.motion for clip in clips):
            truth = motion.skeleton.posed(motion.rotations, motion.hips)[1]
            guess = motion.skeleton.posed(way(motion, choice).rotations)[1]
            scores.append(completion_errors(guess + (truth - guess)[:, HEAD, None], truth, motion.fps))
        yield f"{name}: " + "; ".join(f"{k} {np.concatenate([s[k] for s in scores]).mean():.1f}" for k in scores[0])


def milliseconds(step: Callable[[int], object], count: int) -> np.ndarray:
    """The median and the 99th percentile, in the CPU's time."""
    marks = []
    for frame in range(count):
        step(frame)
        marks.append(time.thread_time())
    return 1000 * np.percentile(np.diff(marks), [50, 99])


def prediction_ms(motion: Motion, bodies: int, choice: Choice) -> np.ndarray:
    predictor = Predictor(*choice)
    for key in range(bodies):
        predictor.join(key, motion.skeleton)
    frames = [dict.fromkeys(range(bodies), pose) for pose in zip(motion.rotations, motion.hips, strict=True)]
    return milliseconds(lambda frame: predictor.step(frames[frame]), len(frames))


def completion_ms(motion: Motion, bodies: int, choice: Choice) -> np.ndarray:
    completers, seen = [Completer(motion.skeleton, *choice) for _ in range(bodies)], list(headset_targets(motion))
    return milliseconds(lambda frame: complete_together(completers, [seen[frame]] * bodies), len(seen))


def speed(clips: list[TrainingClip], choice: Choice) -> Iterator[str]:
    motion = max((clip.motion for clip in clips), key=lambda motion: len(motion.hips))
    yield "ms of one core: median and 99th percentile"
    for bodies in (1, 8):
        yield row(f"prediction step, 30 leads, {bodies}", prediction_ms(motion, bodies, choice), 2)
        yield row(f"completion step, {bodies}", completion_ms(motion, bodies, choice), 2)
    minute = at_frames(motion, np.arange(60 * SECOND) % len(motion.hips))
    yield row("predicting a minute at once", milliseconds(lambda _: forecast_motion(minute, np.ones(1), *choice), 6), 0)
    yield row("continuing for a minute", milliseconds(lambda _: continue_motion(minute, 60, *choice), 6), 0)


JOBS = {job.__name__: job for job in (prediction, continuation, completion, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="CMU_FOLDER", help="holds test/")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--weights", type=Path, help="a folder that `visavis train` wrote")
    parser.add_argument("--model", choices=BACKBONES, help="the backbone (default: the best for each job)")
    parser.add_argument("--kept-back", action="store_true", help="score those subjects of train/, to choose by")
    parser.add_argument("--no-precedents", action="store_true", help="predict by the network alone")
    given = parser.parse_args()
    if given.no_precedents:
        precedents.SHARE = 0.0
    clips = (
        [*filter(kept_back, read_clips(given.data / "train"))]
        if given.kept_back
        else [*read_clips(given.data / "test")]
    )
    for job in given.jobs:
        print(f"\n{job}", flush=True)
        for line in JOBS[job](clips, (given.weights, given.model)):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
