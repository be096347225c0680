"""Finding faces in a picture, with MediaPipe's two BlazeFace networks."""

import math

import numpy as np

from .detector import Detector, Grids
from .region import FACE_MARGIN, Region

NEAR_GRIDS = ((16, 2), (8, 6))
FAR_GRIDS = ((48, 1),)


class FaceDetector:
    def __init__(self, graph: bytes, grids: Grids) -> None:
        self._detector = Detector(graph, grids)

    def find(self, image: np.ndarray, within: Region, least_score: float = 0.5) -> list[Region]:
        """A region for each face in the upright square `within`, the surest first."""
        return [
            Region(x, y, FACE_MARGIN * max(extent), math.atan2(left[1] - right[1], left[0] - right[0]))
            for (x, y), extent, right, left in (
                face[:4].tolist() for face in self._detector.find(image, within, least_score)
            )
        ]
