"""Finding faces in a picture, with MediaPipe's two BlazeFace networks."""

import math

import cv2
import numpy as np

from .network import Network
from .region import FACE_MARGIN, Region

# For each grid of anchors: its cells along a side, and the anchors in a cell.
NEAR_GRIDS = ((16, 2), (8, 6))
FAR_GRIDS = ((48, 1),)
_SAME_FACE = 0.25  # the greatest `Region.distance` between two anchors' boxes for one face


class FaceDetector:
    def __init__(self, graph: bytes, grids: tuple[tuple[int, int], ...]) -> None:
        self._network = Network(graph, darkest=-1.0)
        cells = [(np.indices((n, n))[::-1].reshape(2, -1).T.repeat(count, axis=0) + 0.5) / n for n, count in grids]
        self._anchors = np.concatenate(cells) * self._network.side

    def find(self, image: np.ndarray, within: Region) -> list[Region]:
        """A region for each face in the upright square `within`, the surest first."""
        size = self._network.side
        boxes, logits = self._network.run(within.crop(image, size, cv2.BORDER_CONSTANT))
        logits, scale = logits.ravel(), within.side / size
        hits = np.flatnonzero((logits > 0) & (boxes[0, :, 2] > 1))
        faces: list[Region] = []
        for hit in hits[np.argsort(-logits[hits])]:
            x, y, width, height, right_x, right_y, left_x, left_y = boxes[0, hit, :8].tolist()
            x, y = ((self._anchors[hit] + (x, y) - size / 2) * scale + (within.x, within.y)).tolist()
            face = Region(
                x, y, FACE_MARGIN * scale * max(width, height), math.atan2(left_y - right_y, left_x - right_x)
            )
            if all(known.distance(face) > _SAME_FACE for known in faces):
                faces.append(face)
        return faces
