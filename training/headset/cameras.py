"""Simulated headset cameras: where one stands, its lens and lamps, and its sensor's faults."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...models.headset.reader import MIRRORS, MOUTH_CAMERA
from ...scene.pose import RigidPose, from_vectors
from .heads import HeadRegion

Uniforms = dict[str, tuple[float, ...]]
# Least and greatest yaw, pitch, distance and span, in degrees and millimetres, for an eye and for the mouth.
MOUNTS = {
    "wide": (((-30, 50), (-55, 10), (22, 70), (20, 60)), ((-35, 35), (-35, 35), (50, 140), (70, 135))),
    "usual": (((5, 35), (-35, -10), (30, 50), (42, 58)), ((-15, 15), (-15, 25), (55, 90), (85, 115))),
    "low": (((-35, 45), (-55, -25), (27, 45), (20, 40)), ((-35, 35), (-40, 10), (50, 100), (65, 110))),
    "distant": (((-25, 25), (-18, 18), (300, 600), (40, 62)), ((-25, 25), (-18, 18), (300, 600), (80, 125))),
}

_LEVELS = np.arange(256, dtype=np.float32) / 255
_NOISE = np.random.default_rng(0).standard_normal(1 << 21, np.float32)


@dataclass(frozen=True, slots=True)
class SimulatedCamera:
    """One headset camera with its lamps, in the frame and the millimetres of a `HeadRegion`."""

    pose: RigidPose
    focal: float  # in half pictures
    bend: float
    lamps: np.ndarray  # (2, 3) in the camera's frame
    uniforms: Uniforms  # as the fragment shader in `drawing` describes them
    lashes_mm: float

    def slipped(self, camera: int, shift_mm: np.ndarray, turn_rad: np.ndarray) -> "SimulatedCamera":
        """This camera after the whole headset has shifted, and turned about the point between the eyes."""
        mirror = MIRRORS[camera]
        turn = from_vectors(turn_rad * mirror * mirror[0])
        return replace(self, pose=RigidPose(turn @ self.pose.rotation, turn @ self.pose.position + shift_mm * mirror))

    def placement(self, region: HeadRegion) -> np.ndarray:
        """Where the region lies in the picture: the images of its three axes and its origin, and its nearness."""
        step = 0.01 * region.unit_mm
        seen = self.pose.inverse().apply(region.origin + step * np.eye(4, 3))
        places = self.focal * seen[:, :2] / seen[:, 2:] * (-1, 1)
        places /= np.sqrt(1 + self.bend * (places**2).sum(1, keepdims=True))
        return np.r_[100 * (places[:3] - places[3]).ravel(), places[3], region.unit_mm / -seen[3, 2]]


def random_camera(camera: int, region: HeadRegion, mount: str, rng: np.random.Generator) -> SimulatedCamera:
    """An infrared camera; or for the `distant` mount, a crop of an ordinary picture in a room's light."""
    mouth, distant, between = camera == MOUTH_CAMERA, mount == "distant", rng.uniform
    yaw, pitch, distance, span = (between(*limits) for limits in MOUNTS[mount][mouth])
    loose = 1.0 if mount in ("wide", "low") else 0.5
    turns = np.radians([[0, yaw, 0], [-pitch, 0, 0], [0, 0, rng.normal(0, loose * (6 if mouth else 11))]])
    rotation = np.linalg.multi_dot([from_vectors(turn) for turn in turns])
    aim = region.origin + np.array([0, -5 if mouth else 0.25 * max(span - 30, 0), 5])
    aim += rotation[:, :2] @ rng.normal(0, loose * 0.09 * span, 2)
    lamps = rng.normal(0, 0.6 * distance if distant else 0.3 * distance, (2, 3)) * (1, 1, 0.3)
    lamps[:, 1] += 0.4 * distance * distant
    uniforms = _random_uniforms(mouth, distant and rng.random() < 0.9, rng)
    pose = RigidPose(rotation, aim + distance * rotation[:, 2])
    return SimulatedCamera(pose, 2 * distance / span, 0 if distant else between(0, 0.2), lamps, uniforms, between(2, 9))


def _random_uniforms(mouth: bool, daylight: bool, rng: np.random.Generator) -> Uniforms:
    """Random light and materials. In infrared, skin is smooth, lips and irises are pale, and the sclera is dull."""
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


def through_sensor(
    drawn: np.ndarray, placements: np.ndarray, side_px: int, rng: np.random.Generator, harshness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Add a random warp, blur, exposure and noise to renders. Gives (N, side, side) uint8, and the new placements."""
    count, source_px, between = len(drawn), drawn.shape[1], rng.uniform
    turn, zoom = rng.normal(0, 0.05), between(1.03, 1.2) * np.exp(rng.normal(0, 0.05, 2))
    linear = zoom[:, None] * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    shift = rng.normal(0, 0.05, 2)
    to_pixels = linear * side_px / source_px
    warp = np.c_[to_pixels, (shift + 1) * side_px / 2 - 0.5 - to_pixels.sum(1) * (source_px - 1) / 2]
    blur_px = harshness * side_px / 34 * rng.random() ** 2.5
    pictures = np.empty((count, side_px, side_px), np.uint8)
    for picture, source in zip(pictures, drawn, strict=True):
        cv2.warpAffine(source, warp, (side_px, side_px), picture, borderMode=cv2.BORDER_REPLICATE)
        if blur_px > 0.35:
            cv2.GaussianBlur(picture, (0, 0), blur_px, picture)

    light = cv2.resize(rng.normal(0, harshness * between(0, 0.3), (4, 4)).astype(np.float32), (side_px, side_px))
    lit = pictures * np.exp(light)
    if rng.random() < 0.15 * harshness:
        _cover_an_edge(lit, rng)
    middle = slice(side_px // 4, -side_px // 4)
    gain = np.exp(harshness * rng.normal(0, 0.2)) * 150 / (lit[0, middle, middle].mean() + 5)
    levels = cv2.convertScaleAbs(lit.reshape(-1, side_px), alpha=gain)
    fog = harshness * between(0, 0.65) ** 2
    curve = (fog + (1 - fog) * _LEVELS ** np.exp(harshness * between(-0.4, 0.9))) * (255 - harshness * between(0, 150))
    start = rng.integers(len(_NOISE) // 2)
    noise = np.resize(_NOISE[start : start + levels.size], levels.shape)
    toned = cv2.LUT(levels, curve.astype(np.float32))
    levels = cv2.addWeighted(toned, 1, noise, between(0.7, 2.2) ** 2, 0, dtype=cv2.CV_8U)
    if rng.random() < 0.2 * harshness:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(between(40, 90))]
        for rows in np.split(levels, count):
            rows[:] = np.asarray(cv2.imdecode(cv2.imencode(".jpg", rows, quality)[1], cv2.IMREAD_GRAYSCALE))

    moved = placements.copy()
    moved[:, :8] = (placements[:, :8].reshape(-1, 4, 2) @ linear.T).reshape(-1, 8)
    moved[:, 6:8] += shift
    return levels.reshape(count, side_px, side_px), moved


def _cover_an_edge(pictures: np.ndarray, rng: np.random.Generator) -> None:
    """Hide one side of `pictures` in place, as a lens's rim, the frame of glasses or a burnt-out cheek does."""
    across, angle = np.linspace(-1, 1, pictures.shape[1], dtype=np.float32), rng.uniform(0, 2 * np.pi)
    beyond = np.cos(angle) * across + np.sin(angle) * across[:, None] - rng.uniform(0.45, 1)
    share = np.minimum(beyond * rng.uniform(4, 20), (rng.uniform(0.3, 1.2) ** 3 - beyond) * 15).clip(0, 1)
    pictures += share.astype(np.float32) * (np.float32(pictures[0].mean() * rng.uniform(0, 1.8)) - pictures)
