"""Small pictures of the eyes and the face, placed by the landmarks, for the eye reader and the fit to pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .landmarks import EYE_CORNERS

EYE_WIDTH, EYE_HEIGHT = 32, 24
MM_PER_PIXEL = 1.25
OUTER_CORNERS_MM = 90.0  # apart, on an average face; a close-up's millimetres are that face's
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


CROP_SIZE = 160
_SPAN_MM = 224.0
_EDGES = [10, 152, 234, 454]  # the landmarks at the face's top, bottom and sides
_LEAST_ZOOM = 0.62  # bilinear sampling aliases below this


def eye_axes(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each eye's centre, (2, 2), and its axes, (2, 2, 2): pixels for a millimetre towards the temple and upwards."""
    corners = landmarks.take(EYE_CORNERS, 0)
    x, y, z = (corners[0, 0] - corners[1, 0]).tolist()
    stretch = math.hypot(x, y, z) / max(math.hypot(x, y), 1e-3) / OUTER_CORNERS_MM
    x, y = x * stretch, y * stretch
    return (corners[:, 0, :2] + corners[:, 1, :2]) / 2, np.array((x, y, y, -x, -x, -y, y, -x)).reshape(2, 2, 2)


def crop_eyes(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(2, EYE_HEIGHT, EYE_WIDTH, 3) uint8, left eye first, each with its temple on the right."""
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
