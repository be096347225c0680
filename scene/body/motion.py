"""A body over time, resampled to another rate or fitted to another skeleton."""

from dataclasses import dataclass, replace

import numpy as np

from ..pose import blend
from .joints import ANKLES
from .skeleton import Skeleton

MODEL_FPS = 30.0  # the motion models' rate


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """A body's poses in evenly spaced frames, on a floor at y = 0."""

    skeleton: Skeleton
    fps: float
    rotations: np.ndarray  # (T, 19, 3, 3), as in `BodyPose`
    hips: np.ndarray  # (T, 3)
    fingers: np.ndarray | None = None  # (T, 2, 5, 4)


def at_frames(motion: Motion, frames: np.ndarray) -> Motion:
    """The poses at `frames`, (N,), which may lie between two. Past either end the pose is held."""
    frames = frames.round(6).clip(0, len(motion.hips) - 1)
    before, after = np.floor(frames).astype(int), np.ceil(frames).astype(int)
    share, rotations = frames - before, motion.rotations[before]
    if (inside := share > 0).any():
        rotations[inside] = blend(rotations[inside], motion.rotations[after[inside]], share[inside, None])

    def mixed(values: np.ndarray) -> np.ndarray:
        return values[before] + ((values[after] - values[before]).T * share).T

    fingers = None if motion.fingers is None else mixed(motion.fingers)
    return replace(motion, rotations=rotations, hips=mixed(motion.hips), fingers=fingers)


def resampled(motion: Motion, fps: float) -> Motion:
    """The motion at another frame rate, from the same first frame."""
    count = int((len(motion.hips) - 1) * fps / motion.fps + 1e-6) + 1
    return replace(at_frames(motion, np.arange(count) * motion.fps / fps), fps=fps)


def on_skeleton(motion: Motion, skeleton: Skeleton) -> Motion:
    """The same rotations on another skeleton, with strides and heights scaled to its legs."""
    return replace(motion, skeleton=skeleton, hips=motion.hips * skeleton.hips_height_m / motion.skeleton.hips_height_m)


def floor_under(joints: np.ndarray, skeleton: Skeleton) -> float:
    """The height of the floor that a take's `joints`, (T, 19, 3), stand or lie on. A few frames may dip below it."""
    lowest = np.minimum(joints[:, ANKLES, 1].min(1) - skeleton.ankle_m, joints[..., 1].min(1) - 0.04)
    return float(np.percentile(lowest, 10))


def grounded(motion: Motion) -> Motion:
    floor_y = floor_under(motion.skeleton.posed(motion.rotations, motion.hips)[1], motion.skeleton)
    return replace(motion, hips=motion.hips - (0, floor_y, 0))
