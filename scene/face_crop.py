"""A small grey picture of the face, placed by the landmarks, for the fit to pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .eyes import eye_axes

CROP_SIZE = 160
_SPAN_MM = 224.0
_EDGES = [10, 152, 234, 454]  # the landmarks at the face's top, bottom and sides
_LEAST_ZOOM = 0.62  # bilinear sampling aliases below this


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
