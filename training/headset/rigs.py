"""Made-up headset cameras: where one stands, its lens and lamps, and how a face looks in its light."""

from dataclasses import dataclass, replace

import numpy as np

from ...models.face.headset_views import MIRRORS, MOUTH_CAMERA
from ...scene.pose import RigidPose, rotation_from_vector
from .patches import Sitter

Uniforms = dict[str, tuple[float, ...]]
# Least and greatest yaw, pitch, distance and span, in degrees and millimetres, for an eye and for the mouth.
MOUNTS = {
    "wide": (((-30, 50), (-55, 10), (22, 70), (20, 60)), ((-35, 35), (-35, 35), (50, 140), (70, 135))),
    "usual": (((5, 35), (-35, -10), (30, 50), (42, 58)), ((-15, 15), (-15, 25), (55, 90), (85, 115))),
    "low": (((-35, 45), (-55, -25), (27, 45), (20, 40)), ((-35, 35), (-40, 10), (50, 100), (65, 110))),
    "distant": (((-25, 25), (-18, 18), (300, 600), (40, 62)), ((-25, 25), (-18, 18), (300, 600), (80, 125))),
}


@dataclass(frozen=True, slots=True)
class Rig:
    """One camera with its lamps, in the millimetres of a `Sitter`."""

    pose: RigidPose
    focal: float  # in half pictures
    bend: float
    lamps: np.ndarray  # (2, 3) in the camera's frame
    uniforms: Uniforms  # as `shaders.FRAGMENT` describes them
    lashes_mm: float

    def slipped(self, camera: int, shift_mm: np.ndarray, turn_rad: np.ndarray) -> "Rig":
        """After the whole headset has moved and turned about the middle of the eyes."""
        mirror = MIRRORS[camera]
        turn = rotation_from_vector(turn_rad * mirror * mirror[0])
        return replace(self, pose=RigidPose(turn @ self.pose.rotation, turn @ self.pose.position + shift_mm * mirror))

    def placement(self, sitter: Sitter) -> np.ndarray:
        """As `headset_views` describes it."""
        step = 0.01 * sitter.unit_mm
        seen = self.pose.inverse().apply(sitter.origin + step * np.eye(4, 3))
        places = self.focal * seen[:, :2] / seen[:, 2:] * (-1, 1)
        places /= np.sqrt(1 + self.bend * (places**2).sum(1, keepdims=True))
        return np.r_[100 * (places[:3] - places[3]).ravel(), places[3], sitter.unit_mm / -seen[3, 2]]


def random_rig(camera: int, sitter: Sitter, mount: str, rng: np.random.Generator) -> Rig:
    """An infrared camera; or for the `distant` mount, a crop of an ordinary picture in a room's light."""
    mouth, distant, between = camera == MOUTH_CAMERA, mount == "distant", rng.uniform
    yaw, pitch, distance, span = (between(*limits) for limits in MOUNTS[mount][mouth])
    loose = 1.0 if mount in ("wide", "low") else 0.5
    turns = np.radians([[0, yaw, 0], [-pitch, 0, 0], [0, 0, rng.normal(0, loose * (6 if mouth else 11))]])
    rotation = np.linalg.multi_dot([rotation_from_vector(turn) for turn in turns])
    aim = sitter.origin + np.array([0, -5 if mouth else 0.25 * max(span - 30, 0), 5])
    aim += rotation[:, :2] @ rng.normal(0, loose * 0.09 * span, 2)
    lamps = rng.normal(0, 0.6 * distance if distant else 0.3 * distance, (2, 3)) * (1, 1, 0.3)
    lamps[:, 1] += 0.4 * distance * distant
    uniforms = _looks(mouth, distant and rng.random() < 0.9, rng)
    pose = RigidPose(rotation, aim + distance * rotation[:, 2])
    return Rig(pose, 2 * distance / span, 0 if distant else between(0, 0.2), lamps, uniforms, between(2, 9))


def _looks(mouth: bool, daylight: bool, rng: np.random.Generator) -> Uniforms:
    """In infrared, skin is smooth, lips and irises are pale, and the sclera is no whiter than the skin."""
    between = rng.uniform

    def ratio(low: float, high: float) -> float:
        return low * (high / low) ** rng.random()

    hair = (between(-30, 5), between(12, 40), between(0, 0.9) * (rng.random() < 0.4))
    if not mouth:
        hair = (between(15, 25), between(2, 6), between(0, 0.9))
    iris = ratio(0.03, 0.5) if daylight else ratio(0.2, 1.0)
    white = ratio(0.5, 3.0) if daylight or mouth else ratio(0.6, 1.6)
    return {
        "light": (between(0.1, 0.8) if daylight else between(0.03, 0.5), max(between(-0.3, 0.5), 0),
                  between(0.5, 2.6), between(0, 0.8)),
        "tone": (between(0.8, 3) if daylight else between(0.2, 2), between(0, 0.3), between(0, 0.55) ** 2,
                 ratio(0.03, 0.9)),
        "marks": (between(0, 0.85) if daylight else between(-0.3, 0.55), *hair),
        "shuffle": (*between(0.25, 0.75, 2), *rng.normal(0, 0.004, 2)),
        "inside": (white, ratio(0.15, 0.8), ratio(0.02, 0.25) if daylight else ratio(0.05, 0.9), between(0.25, 1)),
        "iris": (between(5.3, 6.9), between(1.3, 3.8), iris, iris * ratio(0.04, 0.55)),
        "glint": (ratio(0.04, 0.17), ratio(0.3, 2) if daylight else ratio(0.7, 8), between(0, 0.6),
                  between(0.2, 0.9) if mouth else max(between(-0.2, 0.6), 0)),
    }  # fmt: skip
