"""What the studio's subjects do on film. The same seed gives the same take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...capture.links.take import read_take
from ...scene.pose import RigidPose, rotation_from_vector
from .acting import blinks, during, glances, hold, looking, replay, speech, sway, turns
from .head import NECK, weights_of

FPS = 30

_SMILE = weights_of(mouthSmile=0.4, cheekSquint=0.15, eyeSquint=0.1)
_GRIN = weights_of(
    mouthSmile=0.85, jawOpen=0.09, mouthUpperUp=0.22, mouthLowerDown=0.22, cheekSquint=0.35, eyeSquint=0.25
)
_BROWS = weights_of(browInnerUp=0.8, browOuterUp=0.8, eyeWide=0.4)
_WINK_LEFT = weights_of(eyeBlinkLeft=1, cheekSquintLeft=0.5, browDownLeft=0.2, mouthSmileLeft=0.2)
_WINK_RIGHT = weights_of(eyeBlinkRight=1, cheekSquintRight=0.5, browDownRight=0.2, mouthSmileRight=0.2)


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
    yaw, pitch, roll = map(rotation_from_vector, np.radians([[0, yaw_deg, 0], [-pitch_deg, 0, 0], [0, 0, roll_deg]]))
    rotation = yaw @ pitch @ roll
    return RigidPose(rotation, NECK - rotation @ NECK)


def _take(weights: np.ndarray, head_deg: np.ndarray, shifts_m: np.ndarray) -> Take:
    poses = (head_pose(*angles) for angles in head_deg)
    shifts_m = shifts_m * (1, 0.3, 1)  # someone seated hardly rises
    heads = tuple(RigidPose(pose.rotation, pose.position + shift) for pose, shift in zip(poses, shifts_m, strict=True))
    return Take(weights.clip(0, 1).astype(np.float32), heads)
