"""Reads the picture around the landmarks: crops of the eyes and the face, and which parts are occluded.

The landmark network places occluded parts regardless. A visible eye or mouth is darker, lighter or redder than the
skin on both sides of it, whereas the edge of a mug or a mask differs from one side only.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ..mesh import smoothstep
from .landmarks import EYE_CORNERS, LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP

EYE_WIDTH, EYE_HEIGHT = 32, 24
MM_PER_PIXEL = 1.25
OUTER_CORNERS_MM = 90.0  # apart, on an average face; a close-up's millimetres are that face's
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
CROP_SIZE = 160
_SPAN_MM = 224.0
_EDGES = [10, 152, 234, 454]  # the landmarks at the face's top, bottom and sides
_LEAST_ZOOM = 0.62  # bilinear sampling aliases below this
Hidden = tuple[bool, bool, bool]  # the left eye, the right eye and the mouth
NONE_HIDDEN: Hidden = False, False, False

# For each part, six lines of landmarks from top to bottom: skin, the upper lid or lip's two edges, the lower's, skin.
_LINES = np.array([
    [[445, 444, 443, 442, 441], [260, 259, 257, 258, 286], UPPER_LIDS[0, 1:6],
     LOWER_LIDS[0, 1:6], [339, 254, 253, 252, 256], [448, 449, 450, 451, 452]],
    [[225, 224, 223, 222, 221], [30, 29, 27, 28, 56], UPPER_LIDS[1, 1:6],
     LOWER_LIDS[1, 1:6], [110, 24, 23, 22, 26], [228, 229, 230, 231, 232]],
    [[92, 165, 164, 391, 322], [40, 39, 0, 269, 270], UPPER_LIP[[1, 2, 4, 6, 7]],
     LOWER_LIP[[1, 2, 4, 6, 7]], [91, 181, 17, 405, 321], [106, 182, 18, 406, 335]],
    [[168, 9, 151, 108, 337]] * 6,  # the forehead, for the colour of skin
], np.intp)  # fmt: skip
_ROWS = np.array([0, 1.5, 1.75, 2, 2.5, 3, 3.25, 3.5, 5])  # where the picture is read, counted in those lines
_MIX = (1 - np.abs(_ROWS[:, None] - np.arange(6))).clip(0).astype(np.float32)
_LOG = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset keeps the noise of shadows down
_LIGHT_AND_RED = np.array([[0.3, 1], [0.6, -1], [0.1, 0]], np.float32)
# The least contrast of a part that shows: as such, and as a share of the clearest part's, which allows for blur.
_LEAST_EYE, _EYE_SHARE, _LEAST_MOUTH, _MOUTH_SHARE = 0.07, 0.25, 0.15, 0.35
# A pattern on a mug or a mask has contrast too, so more is needed if neither lip nor chin has the redness of skin.
_PALEST, _REDDEST, _LEAST_IF_NOT_SKIN = -0.18, 0.55, 0.35
_LEAST_PX_PER_MM = 0.55  # a smaller face shows too little to judge
_FINGER_MM = 5.0  # how far a hand reaches beyond its landmarks


def eye_axes(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each eye's centre, (2, 2), and its axes, (2, 2, 2): pixels for a millimetre towards the temple and upwards."""
    corners = landmarks.take(EYE_CORNERS, 0)
    x, y, z = (corners[0, 0] - corners[1, 0]).tolist()
    stretch = math.hypot(x, y, z) / max(math.hypot(x, y), 1e-3) / OUTER_CORNERS_MM
    x, y = x * stretch, y * stretch
    return (corners[:, 0, :2] + corners[:, 1, :2]) / 2, np.array((x, y, y, -x, -x, -y, y, -x)).reshape(2, 2, 2)


def crop_eyes(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Both eyes' crops, (2, EYE_HEIGHT, EYE_WIDTH, 3) uint8, left first, each with its temple on the right."""
    centres, axes = eye_axes(landmarks)
    # Enough samples for each pixel that lashes and glints in a large picture do not shimmer.
    fine = min(max(math.ceil(math.hypot(*axes[0, 0]) * MM_PER_PIXEL / 1.5), 1), 4)
    width, height = EYE_WIDTH * fine, EYE_HEIGHT * fine
    eyes, steps = np.empty((2, height, width, 3), np.uint8), (axes * (MM_PER_PIXEL / fine)).tolist()
    for eye, (x, y), (out, up) in zip(eyes, centres.tolist(), steps, strict=True):
        rows = zip(out, up, (x, y), strict=True)
        place = np.array([(a, -b, at - 0.5 - (a * (width - 1) - b * (height - 1)) / 2) for a, b, at in rows])
        cv2.warpAffine(image, place, (width, height), eye, _BACKWARDS, cv2.BORDER_REPLICATE)
    both = cv2.resize(eyes.reshape(-1, width, 3), (EYE_WIDTH, 2 * EYE_HEIGHT), interpolation=cv2.INTER_AREA)
    return both.reshape(2, EYE_HEIGHT, EYE_WIDTH, 3)


@dataclass(frozen=True, slots=True, eq=False)
class FaceCrop:
    image: np.ndarray  # (CROP_SIZE, CROP_SIZE) uint8
    left: float  # in the source's pixels
    top: float
    zoom: float

    @staticmethod
    def of(image: np.ndarray, landmarks: np.ndarray) -> "FaceCrop":
        side = max(_SPAN_MM * math.hypot(*eye_axes(landmarks)[1][0, 0]), 1.0)
        (left, top), zoom = (landmarks[_EDGES, :2].sum(0) / 4 - side / 2).tolist(), CROP_SIZE / side
        x, y = (min(max(int(at), 0), size - 1) for at, size in ((left, image.shape[1]), (top, image.shape[0])))
        grey, scale = cv2.cvtColor(image[y : y + int(side) + 2, x : x + int(side) + 2], cv2.COLOR_RGB2GRAY), zoom
        while scale < _LEAST_ZOOM:
            grey, scale = cv2.pyrDown(grey), 2 * scale
        place = np.array([[scale, 0, (x + 0.5 - left) * zoom - 0.5], [0, scale, (y + 0.5 - top) * zoom - 0.5]])
        return FaceCrop(cv2.warpAffine(grey, place, (CROP_SIZE,) * 2, borderMode=cv2.BORDER_REPLICATE), left, top, zoom)


def hidden_in_picture(image: np.ndarray, landmarks: np.ndarray) -> Hidden:
    if _px_per_mm(landmarks) < _LEAST_PX_PER_MM:
        return NONE_HIDDEN
    x, y = (_MIX @ landmarks.T[:2].take(_LINES, 1)).astype(np.float32, copy=False).reshape(2, -1, 5) - np.float32(0.5)
    colours = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    medians = np.sort(_LOG[colours.astype(np.intp)] @ _LIGHT_AND_RED, 1)[:, 2].T.reshape(2, 4, -1)
    (*lights, _), (*eyes, red, skin) = medians.tolist()
    left, right, mouth = map(_ridge, lights)
    lips, teeth = min(red[1] - red[0], red[7] - red[8]), min(red[1], red[7]) - red[4]
    mouth += max(lips, teeth, min(red[3] - red[0], red[5] - red[8]), 0)  # some lips are red only where they meet
    clearest, not_skin = max(left, right, mouth), not any(_PALEST < each - skin[0] < _REDDEST for each in red[7:])
    least_eye = min(_LEAST_EYE, _EYE_SHARE * clearest)
    least_mouth = min(_LEAST_IF_NOT_SKIN if not_skin else _LEAST_MOUTH, _MOUTH_SHARE * clearest)
    # A mask, however bold its pattern, has the colour neither of the forehead nor, if a cap hides that, of the lids.
    skins = skin[0], (eyes[0][0] + eyes[1][0]) / 2
    masked = not any(_PALEST < each - usual < _REDDEST for each in red for usual in skins)
    return left < least_eye, right < least_eye, masked or mouth < least_mouth


def hidden_by_hands(hidden: Hidden, landmarks: np.ndarray, hands: Iterable[np.ndarray]) -> Hidden:
    """Add to `hidden` the parts that lie mostly behind one of `hands`, each (21, 3) in pixels."""
    if not (hulls := [cv2.convexHull(hand[:, :2].astype(np.float32)) for hand in hands]):
        return hidden
    margin_px, middles = _FINGER_MM * _px_per_mm(landmarks), landmarks[_LINES[:3, 2:4], :2].mean(1).tolist()
    left, right, mouth = (
        was or sum(any(cv2.pointPolygonTest(hull, point, True) > -margin_px for hull in hulls) for point in points) > 1
        for was, points in zip(hidden, middles, strict=True)
    )
    return left, right, mouth


def part_shares(points: np.ndarray) -> np.ndarray:
    """How much each of a resting face's `points`, (N, 3), moves with each eye and with the mouth: (3, N)."""
    x, y, _ = points.T
    mouth, left = smoothstep(-0.02, -0.04, y), smoothstep(-0.008, 0.008, x)
    return np.array([(1 - mouth) * left, (1 - mouth) * (1 - left), mouth], np.float32)


def _ridge(light: list[float]) -> float:
    """The contrast of a vertical brightness profile: how much darker or lighter its middle is than both ends."""
    above, middle, below = light[:2], light[1:-1], light[-2:]
    return max(min(max(above), max(below)) - min(middle), 0) + max(max(light[3:6]) - max(*above, *below), 0)


def _px_per_mm(landmarks: np.ndarray) -> float:
    left, right = landmarks.take(EYE_CORNERS[:, 0], 0).tolist()
    return math.dist(left, right) / OUTER_CORNERS_MM
