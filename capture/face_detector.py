"""Finding faces in a picture, with MediaPipe's two BlazeFace networks."""

import math

import cv2
import numpy as np

from .network import Network
from .region import FACE_MARGIN, Region

# For each grid of anchors: its cells along a side, and the anchors in a cell.
NEAR_GRIDS = ((16, 2), (8, 6))
FAR_GRIDS = ((48, 1),)
_SAME_FACE_OVERLAP = 0.3


class FaceDetector:
    def __init__(self, graph: bytes, grids: tuple[tuple[int, int], ...]) -> None:
        self._network = Network(graph, darkest=-1.0)
        cells = [(np.indices((n, n))[::-1].reshape(2, -1).T.repeat(count, axis=0) + 0.5) / n for n, count in grids]
        self._anchors = np.concatenate(cells) * self._network.side

    def find(self, image: np.ndarray, within: Region, least_score: float = 0.5) -> list[Region]:
        """A region for each face in the upright square `within`, the surest first."""
        size = self._network.side
        boxes, logits = self._network.run(within.crop(image, size, cv2.BORDER_CONSTANT))
        logits, scale = logits.ravel(), within.side / size
        hits = np.flatnonzero((logits > math.log(least_score / (1 - least_score))) & (boxes[0, :, 2:4].min(axis=1) > 1))
        hits = hits[np.argsort(-logits[hits])]
        # For each hit: the box's centre, its size, the right eye and the left eye.
        found = boxes[0, hits, :8].reshape(-1, 4, 2) * scale
        found[:, [0, 2, 3]] += ((self._anchors[hits] - size / 2) * scale + (within.x, within.y))[:, None]
        scores, faces = 1 / (1 + np.exp(-logits[hits])), []
        while len(found):
            same = _overlaps(found[:, 0], found[:, 1]) > _SAME_FACE_OVERLAP
            (x, y), extent, right, left = np.average(found[same], axis=0, weights=scores[same]).tolist()
            faces.append(Region(x, y, FACE_MARGIN * max(extent), math.atan2(left[1] - right[1], left[0] - right[0])))
            found, scores = found[~same], scores[~same]
        return faces


def _overlaps(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each box's intersection over union with the first."""
    low, high = centres - sizes / 2, centres + sizes / 2
    shared = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(min=0).prod(axis=1)
    return shared / (sizes.prod(axis=1) + sizes[0].prod() - shared)
