"""The studio's lights, cameras and wardrobe. The subject rests at the room's origin and faces +Z."""

from dataclasses import dataclass

import numpy as np

from ...scene.camera import Camera
from ...scene.pose import RigidPose

Triple = tuple[float, float, float]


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


def _camera(size: tuple[int, int], yaw_deg: float, pitch_deg: float, distance_m: float, span_m: float) -> Camera:
    aim = RigidPose(np.eye(3), np.array([0.0, -0.035, 0.0]))
    return Camera.orbiting(size, aim, yaw_deg, pitch_deg, distance_m, span_m)


CAMERAS = {
    "webcam": _camera((960, 720), 0, 4, 0.58, 0.4),
    "laptop": _camera((640, 480), -7, -9, 0.48, 0.42),
    "portrait": _camera((720, 960), 5, 3, 1.1, 0.36),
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
