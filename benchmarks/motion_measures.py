"""How predicted, completed and continued motion is scored."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from visavis.scene.body.motion import Motion
from visavis.scene.body.skeleton import ANKLES, HIPS, KNEES, Skeleton
from visavis.scene.rotations import about_up, heading_rad, to_vectors

LEADS = np.array([3, 6, 12, 30])
_FIRST, _EVERY = 29, 10
_PCK_LIMITS_M = np.linspace(0.01, 0.3, 30)
_PLANTED_M_S, _SLOWEST_STRIDE_HZ = 0.1, 0.25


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
