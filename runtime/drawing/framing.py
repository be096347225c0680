"""How people appear in a picture: where each one's camera stands, how several share it, and what is behind them."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...scene.avatar import Look
from ...scene.body.joints import HEAD
from ...scene.camera import Camera, SourceLens
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ..moment import Room, usual_place
from ..options import TRANSPARENT, Size, View

# In metres: the span across the short side; the height and the least width to which a tall picture closes in;
# how far below and behind the eyes the camera aims; and its distance.
_CROPS = {
    "head": np.array([0.40, 0.44, 0.28, 0.045, 0.07, 0.9]),
    "upper": np.array([0.92, 1.05, 0.75, 0.25, 0.07, 1.5]),
    "whole": np.array([2.05, 2.1, 1.2, 0.74, 0.07, 3.4]),
}
USUAL_HEAD_M, USUAL_HEIGHT_M = (0.14, 0.165), 1.72  # the first is beside and above the eyes, with room for hair
OPEN_S, STAY_OPEN_S, CLOSE_S = 0.7, 12.0, 2.5
STANDING_EYES_M, ROAMING_LEASH_M = 1.6, 0.35
FOLLOW_S = 1.2  # slow enough that a nod or a lean shows as one
LEASH_M = 0.07  # the most that the framing trails the head, so that a jump cannot leave the picture
TABLE_SIZE, BOARD_SIZE, BESIDE_BOARD_PX = (960, 540), (960, 640), 1280
Tile = tuple[int, int, int, int]  # left, top, width, height
_BLEED_PX = 9


def following(centres: np.ndarray, eyes: np.ndarray, step_s: float, leash_m: float = LEASH_M) -> np.ndarray:
    """Move `centres`, the eyes' slow average position (..., 3), one step towards where the eyes are now."""
    trails = (centres - eyes) * (math.exp(-step_s / FOLLOW_S) if step_s >= 0 else 0)
    return eyes + trails * leash_m / np.maximum(np.linalg.norm(trails, axis=-1, keepdims=True), leash_m)


class Framing:
    """Keeps one person in the picture: head and shoulders, opening out for as long as they use their arms."""

    def __init__(self, look: Look | Character | None = None) -> None:
        self._crops = _crops(look) if look else _CROPS
        self._time_s = self._tracked_s = math.inf
        self._centre, self._opened = np.zeros(3), 0.0

    @property
    def place(self) -> RigidPose:
        return usual_place(self._centre)

    def camera(
        self, presence: Presence, source_size: Size, view: View, size: Size, lens: SourceLens | None = None
    ) -> Camera:
        self._follow(presence, LEASH_M)
        if view.source:
            zoom = min(size[0] / source_size[0], size[1] / source_size[1])
            left, top = ((whole - side / zoom) / 2 for whole, side in zip(source_size, size, strict=True))
            return Camera.of_source(*source_size, lens).cropped(left, top, *size, zoom)
        opened = float(smoothstep(0, 1, self._opened))
        crop = self._crops.get(view.frame, self._crops["head"] * (1 - opened) + self._crops["upper"] * opened)
        return _aimed(self.place, crop, view, size)

    def camera_on_floor(self, presence: Presence, view: View, size: Size) -> Camera:
        """The camera for someone who moves about on a floor at y = 0. By default it shows the whole body."""
        if view.frame in ("head", "upper"):
            self._follow(presence, LEASH_M)
            return _aimed(RigidPose(np.eye(3), self._centre), self._crops[view.frame], view, size)
        self._follow(presence, ROAMING_LEASH_M)
        eyes = np.maximum(self._centre, (-math.inf, STANDING_EYES_M, -math.inf))
        view = replace(view, pitch_deg=view.pitch_deg + 8)
        return _aimed(RigidPose(np.eye(3), eyes), _CROPS["whole"] * (1.12, 1.12, 1.12, 0.9, 1, 1.12), view, size)

    def centred(self, presence: Presence) -> Presence:
        """`presence` relative to its usual place, so that no rotation means facing the source camera."""
        self._follow(presence, LEASH_M)
        return presence.moved(self.place.inverse())

    def _follow(self, presence: Presence, leash_m: float) -> None:
        step_s, self._time_s = presence.time_s - self._time_s, presence.time_s
        self._centre = following(self._centre, presence.head.position, step_s, leash_m)
        self._tracked_s = presence.time_s if presence.body else self._tracked_s
        change = (0 <= presence.time_s - self._tracked_s < STAY_OPEN_S) - self._opened
        self._opened += min(max(change, -step_s / CLOSE_S), step_s / OPEN_S) if step_s >= 0 else change


def _crops(look: Look | Character) -> dict[str, np.ndarray]:
    """The framings for a look, widened for big hair or a cartoon's large head, and scaled to its height."""
    figure, shells = look.figure, look.shells if isinstance(look, Look) else None
    parts = [figure, shells.without_cards().on(figure)] if shells else [figure]
    heights_m = np.concatenate([part.vertices[:, 1] for part in parts])
    on_head = np.concatenate([part.vertices[part.bones[:, 0] == HEAD, :2] for part in parts])
    sizes = np.quantile(on_head, 0.98, axis=0) / USUAL_HEAD_M if len(on_head) else ()
    head, tall = max([1, *sizes]), max(float(np.ptp(heights_m)), 0.3) / USUAL_HEIGHT_M
    whole = _CROPS["whole"] * tall
    whole[3] = -(heights_m.max() + heights_m.min()) / 2
    return {"head": _CROPS["head"] * head, "upper": _CROPS["upper"] * head**0.5, "whole": whole}


def _aimed(eyes: RigidPose, crop: np.ndarray, view: View, size: Size) -> Camera:
    widest_m, tallest_m, narrowest_m, below_m, behind_m, distance_m = crop.tolist()
    # The camera turns about the neck, so that a profile stays centred; zooming in moves that point to the eyes.
    below_m, behind_m = below_m / max(view.zoom, 1), behind_m / max(view.zoom, 1)
    target = RigidPose(eyes.rotation, eyes.apply(np.array([0, -below_m, -behind_m])))
    span_m = min(max(tallest_m * size[0] / size[1], narrowest_m), widest_m) / view.zoom
    back = 1 + behind_m / distance_m  # the distance and span are meant at the eyes
    return Camera.orbiting(size, target, view.yaw_deg, view.pitch_deg, distance_m * back, span_m * back)


def mirrored(camera: Camera) -> Camera:
    """The camera whose picture is `camera`'s flipped left to right. It also reverses the triangles' winding."""
    pose = RigidPose(camera.pose.rotation * (-1, 1, 1), camera.pose.position)
    return replace(camera, pose=pose, centre_px=(camera.width - camera.centre_px[0], camera.centre_px[1]))


def tiles(count: int, size: Size) -> list[Tile]:
    """`count` equal tiles in reading order, in the grid that shows each person largest."""
    if not count:
        return []
    columns = max(range(count, 0, -1), key=lambda n: min(size[0] / n, size[1] / math.ceil(count / n)))
    width, height = max(size[0] // columns, 1), max(size[1] // math.ceil(count / columns), 1)
    return [(index % columns * width, index // columns * height, width, height) for index in range(count)]


def picture_size(room: Room, view: View, board: bool = False) -> Size:
    """The picture's size when none is asked for."""
    if board and not room.first:
        return BOARD_SIZE
    count, sources = max(len(room.others), 1), [person.source_size for person in room.presences]
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width, height = (640, 640) if count == 1 else (480, 540)
    if view.source and sources:
        width, height = (max(sides) for sides in zip(*sources, strict=True))
    width, height = TABLE_SIZE if room.own else (width * columns, height * math.ceil(count / columns))
    return max(width, BESIDE_BOARD_PX * board), height


def open_background(name: str) -> tuple[float, ...] | np.ndarray:
    """Read `--background`: an RGBA colour from 0 to 1, or a (height, width, 3) uint8 picture."""

    from ...capture.video.photos import load_still

    if name == TRANSPARENT:
        return 0.0, 0.0, 0.0, 0.0
    if os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return cv2.cvtColor(cv2.cvtColor(load_still(Path(name)), cv2.COLOR_RGBA2mRGBA), cv2.COLOR_RGBA2RGB)
    if colour := css_colour("#00b140" if name.strip().lower() == "green" else name):  # CSS's green is too dark to key
        return *(min(level / 255, 1) for level in colour), 1.0
    raise VisavisError(f"background {name}: neither a file, nor a colour such as green or 203040, nor {TRANSPARENT}")


def css_colour(name: str) -> tuple[int, ...] | None:
    """Its red, green and blue. A shell takes a bare # for a comment, so that may be left out."""
    from PIL import ImageColor

    for spelling in (name.strip(), f"#{name}"):
        with suppress(ValueError):
            return ImageColor.getrgb(spelling)[:3]
    return None


def straightened(picture: np.ndarray) -> np.ndarray:
    """An RGBA picture whose colours are no longer multiplied by its alpha, as files keep it.

    The edge's colours spread into the clear pixels beside it, or a program that scales it would mix in their black.
    """
    straight, clear = cv2.cvtColor(picture, cv2.COLOR_mRGBA2RGBA), picture[..., 3] == 0
    square = np.ones((_BLEED_PX, _BLEED_PX), np.uint8)
    rows, columns = np.nonzero(clear & (cv2.dilate(picture[..., 3], square) > 0))
    sums = cv2.boxFilter(picture, cv2.CV_16U, square.shape, normalize=False, borderType=cv2.BORDER_CONSTANT)
    sums = sums[rows, columns]
    straight[rows, columns, :3] = (255.0 * sums[:, :3] / sums[:, 3:]).clip(0, 255)
    return straight
