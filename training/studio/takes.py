"""What the studio films: its cameras, lights and wardrobe, and the takes that its subjects perform.

The subject rests at the room's origin and faces +Z. A take is a sum of ARKit weights over the frames' times, and the
same seed gives the same take.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

from ...capture.mocap.phones import FaceTake, read_take
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG
from ...scene.camera import Camera
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, from_vectors
from ..common.template import GAZE_SHAPES, weights_of
from .head import NECK

Triple = tuple[float, float, float]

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
FPS = 30

_SMILE = weights_of(mouthSmile=0.4, cheekSquint=0.15, eyeSquint=0.1)
_GRIN = weights_of(mouthSmile=0.85, jawOpen=0.09, mouthUpperUp=0.22, mouthLowerDown=0.22)
_GRIN += weights_of(cheekSquint=0.35, eyeSquint=0.25)
_BROWS = weights_of(browInnerUp=0.8, browOuterUp=0.8, eyeWide=0.4)
_WINK_LEFT = weights_of(eyeBlinkLeft=1, cheekSquintLeft=0.5, browDownLeft=0.2, mouthSmileLeft=0.2)
_WINK_RIGHT = weights_of(eyeBlinkRight=1, cheekSquintRight=0.5, browDownRight=0.2, mouthSmileRight=0.2)


@dataclass(frozen=True, slots=True)
class Light:
    """Two large, distant lamps and the room's own glow. Colours are linear RGB."""

    toward_key: Triple  # in the room's frame, of any length
    key: Triple
    toward_fill: Triple
    fill: Triple
    ambient: Triple
    wall: Triple


@dataclass(frozen=True, slots=True)
class Appearance:
    eyes: str  # the NAME of eye_NAME.jpg
    shirt: Triple  # linear RGB
    skin_gain: Triple  # the skins were made for other renderers, and some are too bright or too orange for this one
    hair_m: float  # how far painted hair is lifted off the scalp
    build: float  # the width of the shoulders, as a share of half a metre
    painted_collar: bool = True  # whether the skin has clothes on its neck that must be painted out


@dataclass(frozen=True, slots=True)
class Haircut:
    colour: Triple  # linear RGB
    top_m: float  # the length of the hair on top
    sides_m: float
    volume_m: float  # how far it stands off the crown
    steps: int  # the points along a strand
    strand_m: float  # a strand's width
    parting_m: float = 0.03  # to the subject's left
    stiffness_m: float = 0.5  # the length over which it droops
    spring: float = 0.0  # 0 follows the comb; over 1 grows straight out
    clumping: float = 0.4
    curl_m: float = 0.0  # the radius of its waves
    curl_pitch_m: float = 0.1
    ringlets: bool = False  # whether each lock winds by itself, and does not wave with the rest


@dataclass(frozen=True, slots=True)
class Outfit:
    hair: Haircut
    shirt: Triple  # linear RGB
    stripes: tuple[float, float] = (0, 0)  # how much darker the cloth's upright and level stripes are
    collar: bool = True
    glasses: Triple | None = None  # the frame's colour


def _camera(size: tuple[int, int], yaw_deg: float, pitch_deg: float, distance_m: float, span_m: float) -> Camera:
    aim = RigidPose(np.eye(3), np.array([0.0, -0.035, 0.0]))
    return Camera.orbiting(size, aim, yaw_deg, pitch_deg, distance_m, span_m)


CAMERAS = {
    "webcam": _camera((960, 720), 0, 4, 0.58, 0.4),
    "laptop": _camera((640, 480), -7, -9, 0.48, 0.42),
    "portrait": _camera((720, 960), 5, 3, 1.1, 0.36),
    "desk": _camera((1200, 1080), 0, 4, 0.62, 0.46),  # with room for big hair
}

LIGHTS = {
    "daylight": Light(
        (-0.5, 0.5, 0.85), (0.86, 0.85, 0.83), (0.8, 0.05, 0.7), (0.2, 0.21, 0.23), (0.24, 0.25, 0.27),
        (0.42, 0.46, 0.5),
    ),
    "lamp": Light(
        (0.7, 0.4, 0.7), (0.92, 0.74, 0.54), (-0.3, -0.2, 1), (0.16, 0.19, 0.25), (0.18, 0.16, 0.14),
        (0.3, 0.24, 0.18),
    ),
    "office": Light(
        (0.1, 0.9, 0.7), (0.72, 0.8, 0.9), (-0.2, 0, 1), (0.18, 0.2, 0.24), (0.27, 0.31, 0.34),
        (0.55, 0.6, 0.6),
    ),
}  # fmt: skip

LOOKS = {
    "lps": Appearance("blue", (0.035, 0.06, 0.11), (0.86, 0.88, 0.84), 0.0, 0.98, painted_collar=False),
    "Asian_F_1": Appearance("brown", (0.03, 0.11, 0.11), (0.7, 0.68, 0.72), 0.012, 0.84),
    "Black_F_1": Appearance("brown", (0.42, 0.25, 0.05), (1.25, 1.55, 1.65), 0.012, 0.85),
    "Black_M_1": Appearance("brown", (0.16, 0.04, 0.045), (1.45, 1.3, 1.4), 0.008, 0.98),
    "Hispanic_F_1": Appearance("brownlight", (0.15, 0.04, 0.08), (0.72, 0.76, 0.78), 0.012, 0.86),
    "MENA_M_1": Appearance("brown", (0.06, 0.09, 0.055), (0.8, 0.84, 0.8), 0.012, 0.95),
}

_SHORT = Haircut((0.095, 0.05, 0.024), 0.06, 0.022, 0.015, 6, 0.001, 0.036, clumping=0.25)
_LONG = Haircut((0.022, 0.014, 0.011), 0.33, 0.24, 0.014, 16, 0.0017, 0.012, 0.03, curl_m=0.002)
_CURLY = Haircut((0.034, 0.017, 0.009), 0.062, 0.078, 0.025, 22, 0.0017, 0.0, 0.07, 1.6, 0.7, 0.005, 0.021, True)
STYLES = {
    "lps": Outfit(_SHORT, (0.13, 0.24, 0.42), (0.22, 0.22), glasses=(0.022, 0.012, 0.008)),
    "Asian_F_1": Outfit(_LONG, (0.6, 0.6, 0.56), (0, 0.8), collar=False, glasses=(0.16, 0.02, 0.02)),
    "Black_F_1": Outfit(_CURLY, (0.5, 0.27, 0.04)),
    "Black_M_1": Outfit(replace(_CURLY, top_m=0.022, sides_m=0.01, volume_m=0.008, steps=8, curl_m=0.002), (0.6,) * 3),
    "Hispanic_F_1": Outfit(replace(_LONG, colour=(0.05, 0.022, 0.011), curl_m=0.007), (0.04, 0.14, 0.12)),
    "MENA_M_1": Outfit(replace(_SHORT, colour=(0.016, 0.013, 0.012)), (0.25, 0.05, 0.05), (0.5, 0.5)),
}


def during(times_s: np.ndarray, start_s: float, end_s: float, rise_s: float, fall_s: float) -> np.ndarray:
    """A smooth envelope over `times_s`, (N, 1), that is 1 between `start_s` and `end_s` and 0 outside."""
    return (smoothstep(start_s, start_s + rise_s, times_s) * smoothstep(end_s, end_s - fall_s, times_s))[:, None]


def hold(times_s: np.ndarray, start_s: float, end_s: float, weights: np.ndarray, ease_s: float = 0.3) -> np.ndarray:
    """The ARKit `weights` held for a time, (N, 52). The expression comes faster than it goes, as real ones do."""
    return during(times_s, start_s, end_s, ease_s, 1.4 * ease_s) * weights


def blinks(times_s: np.ndarray, *starts_s: float) -> np.ndarray:
    return np.sum([during(times_s, s, s + 0.3, 0.08, 0.18) for s in starts_s], axis=0) * weights_of(eyeBlink=1)


def speech(times_s: np.ndarray, start_s: float, line: str, random: np.random.Generator) -> np.ndarray:
    """ARKit weights, (N, 52), for saying `line`, which is in lower-case letters, spaces and commas."""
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
    """Three smooth random signals over `times_s`, (N, 3), each with a standard deviation of about 1."""
    rates_hz, phases = random.uniform(0.15, 1, (6, 3)) * fastest_hz, random.uniform(0, 1, (6, 3))
    return np.sin(2 * np.pi * (times_s[:, None, None] * rates_hz + phases)).sum(axis=1) / np.sqrt(3)


def replay(times_s: np.ndarray, start_s: float, performance: FaceTake, *stretches: tuple[float, float]) -> np.ndarray:
    """ARKit weights from `stretches` of `performance`, each a start and an end, played in turn from `start_s`.

    The tracker's resting values are taken off, so that the performer's rest is the subject's.
    """
    rest = np.percentile(performance.weights, 30, axis=0)
    relaxed = ((performance.weights - rest) / (1 - rest)).clip(0)
    # Gaze is signed, so it has no resting value to take off. It is scaled, since the performer strains to the limits.
    relaxed[:, GAZE_SHAPES] = 0.75 * performance.weights[:, GAZE_SHAPES]

    weights = np.zeros((len(times_s), relaxed.shape[1]))
    for from_s, to_s in stretches:
        played = [np.interp(times_s - start_s + from_s, performance.times_s, column) for column in relaxed.T]
        weights += during(times_s, start_s, start_s + to_s - from_s + _CUT_S, _CUT_S, _CUT_S) * np.transpose(played)
        start_s += to_s - from_s
    return weights


@dataclass(frozen=True, slots=True)
class Take:
    """A performance at `FPS` frames a second."""

    weights: np.ndarray  # (N, 52) float32 in 0..1
    heads: tuple[RigidPose, ...]  # in the room's frame

    def thinned(self, every: int) -> "Take":
        return Take(self.weights[::every], self.heads[::every])


def enrolment_take(recordings: Path, seed: int = 0) -> Take:
    """20 s of a user who follows the instructions for enrolling. `recordings` holds alex_rom_3.csv."""
    t, random = np.arange(20 * FPS) / FPS, np.random.default_rng(seed)
    # Turning also carries the face sideways, so the webcam sees 41 degrees as about 45.
    head_deg = turns(
        t, (0, 0, 0, 0), (0.9, 0, 0, 0), (2.1, 41, 0, 2), (2.3, 41, 0, 2), (4.2, -41, 0, -2), (4.4, -41, 0, -2),
        (5.4, 0, 2, 0), (6.0, 0, 18, 0), (6.9, 0, -16, 0), (7.5, 0, 0, 0), (10.3, 0, 0, 0), (11.4, 9, 2, 2),
        (12.6, -9, -1, -2), (13.6, 0, 0, 0), (20, 0, 0, 0),
    )  # fmt: skip
    head_deg += sway(t, 0.6, random) * during(t, 0.5, 21, 1, 1)
    # People keep half an eye on the screen while they turn.
    gaze_deg = -0.35 * head_deg[:, :2]
    gaze_deg += glances(t, (7.6, 8.1, 25, 0), (8.1, 8.6, -25, 0), (8.6, 9.0, 0, 20), (9.0, 9.4, 0, -20))
    weights = looking(gaze_deg) + blinks(t, 2.9, 5.1, 12.0, 19.3)
    weights += hold(t, 9.55, 10.1, weights_of(eyeBlink=1), 0.12)
    weights += speech(t, 10.2, "how about we move a few big boxes", random)
    weights += hold(t, 13.1, 14.5, _GRIN) + hold(t, 14.4, 15.4, weights_of(jawOpen=0.8, mouthLowerDown=0.2))
    weights += hold(t, 15.2, 16.1, _BROWS, 0.2) + hold(t, 16.0, 16.7, weights_of(browDown=0.7, mouthPucker=0.7), 0.2)
    weights += hold(t, 16.7, 17.2, _WINK_LEFT, 0.12) + hold(t, 17.2, 17.7, _WINK_RIGHT, 0.12)
    weights += replay(t, 17.6, read_take(recordings / "alex_rom_3.csv"), (116.9, 118.6))
    weights += hold(t, 19.0, 21, _SMILE)
    return _take(weights, head_deg, 0.003 * sway(t, 0.3, random) * during(t, 0.5, 21, 1, 1))


def demo_take(recordings: Path, seed: int = 0) -> Take:
    """12 s of a friendly greeting, which starts and ends at rest so that it loops. It uses none of `recordings`."""
    t, random = np.arange(12 * FPS) / FPS, np.random.default_rng(seed)
    awake = during(t, 0.1, t[-1], 0.9, 0.9)
    head_deg = turns(
        t, (0, 0, 0, 0), (0.4, 0, 0, 0), (1.1, 3, 4, -3), (1.7, 4, -3, -4), (2.6, -4, 2, 0), (3.5, -2, -2, 3),
        (4.6, 16, 4, 2), (5.2, 17, 3, 1), (6.1, 0, -2, -1), (7.0, -13, 1, -2), (7.9, -5, 3, 1), (8.9, 5, -3, 5),
        (9.6, 4, 1, 4), (10.2, 1, -3, 1), (10.8, 0, 1, 0), (11.7, 0, 0, 0), (12, 0, 0, 0),
    )  # fmt: skip
    head_deg += 0.6 * sway(t, 1.0, random) * awake
    gaze_deg = glances(t, (3.9, 4.7, 26, 10), (4.7, 5.3, 29, 3), (6.5, 7.1, -24, -4)) - head_deg[:, :2]
    talk = speech(t, 1.3, "hello, how nice to meet you", random) + speech(t, 5.4, "we are almost face to face", random)
    weights = looking(gaze_deg) + talk + blinks(t, 2.2, 3.8, 5.25, 7.1, 10.9) + 0.6 * awake * _SMILE
    weights += hold(t, 0.3, 1.6, 0.6 * _GRIN) + hold(t, 3.4, 5.3, 0.7 * _SMILE) + hold(t, 7.9, 11.1, 0.75 * _GRIN, 0.45)
    weights += hold(t, 1.1, 2.2, 0.6 * _BROWS) + hold(t, 4.0, 5.2, 0.3 * _BROWS) + hold(t, 7.2, 8.2, 0.5 * _BROWS)
    weights += hold(t, 8.7, 9.35, _WINK_LEFT, 0.14)
    return _take(weights, head_deg, 0.004 * sway(t, 0.3, random) * awake)


def scoring_take(recordings: Path, seed: int = 0) -> Take:
    """20 s of alex_rom_4.csv in `recordings`, which no other take uses, with moderate head motion."""
    t, random = np.arange(20 * FPS) / FPS, np.random.default_rng(seed)
    stretches = ((13.2, 21.9), (36.0, 43.0), (86.2, 90.5))
    weights = replay(t, 0, read_take(recordings / "alex_rom_4.csv"), *stretches)
    awake = during(t, 0.3, 22, 1.5, 1)
    return _take(weights, sway(t, 0.35, random) * (8, 4, 2.5) * awake, 0.008 * sway(t, 0.25, random) * awake)


TAKES = {"enrolment": enrolment_take, "demo": demo_take, "test": scoring_take}


def head_pose(yaw_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> RigidPose:
    """A head turned about its neck: to its left, upwards, and towards its right shoulder."""
    yaw, pitch, roll = map(from_vectors, np.radians([[0, yaw_deg, 0], [-pitch_deg, 0, 0], [0, 0, roll_deg]]))
    rotation = yaw @ pitch @ roll
    return RigidPose(rotation, NECK - rotation @ NECK)


def _take(weights: np.ndarray, head_deg: np.ndarray, shifts_m: np.ndarray) -> Take:
    poses = (head_pose(*angles) for angles in head_deg)
    shifts_m = shifts_m * (1, 0.3, 1)  # someone seated hardly rises
    heads = tuple(RigidPose(pose.rotation, pose.position + shift) for pose, shift in zip(poses, shifts_m, strict=True))
    return Take(weights.clip(0, 1).astype(np.float32), heads)
