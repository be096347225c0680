"""The pieces that takes are made of: held expressions, blinks, speech, glances, head turns and recorded stretches.

Each takes the frames' times, (N,), and most give ARKit weights, (N, 52), that are meant to be summed.
"""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ...capture.links.take import FaceTake
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG
from ...scene.mesh import smoothstep
from .head import weights_of

# For each letter of a line: how long it lasts, in seconds, and the mouth's shape.
_SOUNDS = {
    "a": (0.13, weights_of(jawOpen=0.36, mouthLowerDown=0.25, mouthUpperUp=0.16)),
    "ei": (0.11, weights_of(jawOpen=0.17, mouthLowerDown=0.3, mouthUpperUp=0.2, mouthStretch=0.15, mouthSmile=0.12)),
    "o": (0.13, weights_of(jawOpen=0.26, mouthFunnel=0.35, mouthPucker=0.3)),
    "uw": (0.11, weights_of(jawOpen=0.1, mouthFunnel=0.25, mouthPucker=0.55)),
    "bmp": (0.11, weights_of(mouthPress=0.2, mouthRollLower=0.1, mouthRollUpper=0.1)),
    "fv": (0.09, weights_of(jawOpen=0.05, mouthRollLower=0.35, mouthUpperUp=0.2)),
    "cdghjklnqrstxyz": (0.06, weights_of(jawOpen=0.08, mouthLowerDown=0.2, mouthUpperUp=0.14)),
    " ": (0.02, weights_of(jawOpen=0.08)),
    ",": (0.22, weights_of(jawOpen=0.02)),
}
_SACCADE_S, _CUT_S = 0.08, 0.25


def during(times_s: np.ndarray, start_s: float, end_s: float, rise_s: float, fall_s: float) -> np.ndarray:
    """An envelope, (N, 1), that is zero outside `start_s` to `end_s`."""
    return (smoothstep(start_s, start_s + rise_s, times_s) * smoothstep(end_s, end_s - fall_s, times_s))[:, None]


def hold(times_s: np.ndarray, start_s: float, end_s: float, weights: np.ndarray, ease_s: float = 0.3) -> np.ndarray:
    """An expression that comes faster than it goes, as real ones do."""
    return during(times_s, start_s, end_s, ease_s, 1.4 * ease_s) * weights


def blinks(times_s: np.ndarray, *starts_s: float) -> np.ndarray:
    return np.sum([during(times_s, s, s + 0.3, 0.08, 0.18) for s in starts_s], axis=0) * weights_of(eyeBlink=1)


def speech(times_s: np.ndarray, start_s: float, line: str, random: np.random.Generator) -> np.ndarray:
    """The mouth of someone who says `line`, in lower-case letters, spaces and commas."""
    sounds = [next(sound for letters, sound in _SOUNDS.items() if letter in letters) for letter in line]
    lengths = np.array([length for length, _ in sounds]) * random.uniform(0.85, 1.15, len(sounds))
    middles = start_s + 0.1 + lengths.cumsum() - lengths / 2
    # Each sound leans on its neighbours, and on silence, which is all that is left far from the line.
    pull = np.exp(-0.5 * ((times_s[:, None] - middles) / (0.025 + 0.2 * lengths)) ** 2)
    shapes = np.array([shape for _, shape in sounds]) * random.uniform(0.8, 1.2, (len(sounds), 1))
    return pull @ shapes / (pull.sum(axis=1, keepdims=True) + 0.1)


def glances(times_s: np.ndarray, *looks: tuple[float, float, float, float]) -> np.ndarray:
    """Gaze, (N, 2) in degrees left and up, from each look's start, end, yaw and pitch."""
    return np.sum([during(times_s, a, b + _SACCADE_S, _SACCADE_S, _SACCADE_S) * to for a, b, *to in looks], axis=0)


def looking(gaze_deg: np.ndarray) -> np.ndarray:
    """The weights that turn both eyes by `gaze_deg`, (N, 2), left and up."""
    shares = gaze_deg / (GAZE_YAW_DEG, GAZE_PITCH_DEG)
    left, right = weights_of(eyeLookOutLeft=1, eyeLookInRight=1), weights_of(eyeLookInLeft=1, eyeLookOutRight=1)
    return np.hstack([shares, -shares]).clip(0) @ [left, weights_of(eyeLookUp=1), right, weights_of(eyeLookDown=1)]


def turns(times_s: np.ndarray, *keys: tuple[float, float, float, float]) -> np.ndarray:
    """Head angles, (N, 3), through each key's time, yaw, pitch and roll, with no overshoot."""
    table = np.array([(keys[0][0] - 1, *keys[0][1:]), *keys, (keys[-1][0] + 1, *keys[-1][1:])])
    return PchipInterpolator(table[:, 0], table[:, 1:])(times_s)


def sway(times_s: np.ndarray, fastest_hz: float, random: np.random.Generator) -> np.ndarray:
    """Three smooth, aimless signals, (N, 3), each with a standard deviation of about 1."""
    rates_hz, phases = random.uniform(0.15, 1, (6, 3)) * fastest_hz, random.uniform(0, 1, (6, 3))
    return np.sin(2 * np.pi * (times_s[:, None, None] * rates_hz + phases)).sum(axis=1) / np.sqrt(3)


def replay(times_s: np.ndarray, start_s: float, performance: FaceTake, *stretches: tuple[float, float]) -> np.ndarray:
    """Stretches of `performance`, each from and to a time of its own, one after another from `start_s`.

    The tracker's resting values are taken off, so that the performer's rest is the subject's.
    """
    rest = np.percentile(performance.weights, 30, axis=0)
    relaxed = ((performance.weights - rest) / (1 - rest)).clip(0)
    # Gaze is signed, so it has no resting value to take off. It is scaled, since the performer strains to the limits.
    gaze = weights_of(eyeLookIn=1, eyeLookOut=1, eyeLookUp=1, eyeLookDown=1) > 0
    relaxed[:, gaze] = 0.75 * performance.weights[:, gaze]

    weights = np.zeros((len(times_s), relaxed.shape[1]))
    for from_s, to_s in stretches:
        played = [np.interp(times_s - start_s + from_s, performance.times_s, column) for column in relaxed.T]
        weights += during(times_s, start_s, start_s + to_s - from_s + _CUT_S, _CUT_S, _CUT_S) * np.transpose(played)
        start_s += to_s - from_s
    return weights
