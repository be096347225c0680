"""Finding things in a picture, with any of MediaPipe's single-shot detectors: of faces, palms or people."""

import math

import cv2
import numpy as np

from .network import Network, likelihood
from .region import Region

Grids = tuple[tuple[int, int], ...]  # for each grid of anchors: its cells along a side, and the anchors in a cell
_SAME_OVERLAP = 0.3


class Detector:
    def __init__(self, graph: bytes, grids: Grids, darkest: float = -1.0) -> None:
        self._network = Network(graph, darkest)
        cells = [(np.indices((n, n))[::-1].reshape(2, -1).T.repeat(count, axis=0) + 0.5) / n for n, count in grids]
        self._anchors = np.concatenate(cells) * self._network.side

    def find(self, image: np.ndarray, within: Region, least_score: float = 0.5) -> list[np.ndarray]:
        """What is in the upright square `within`, the surest first.

        Each is (2 + keypoints, 2) in pixels: its box's centre, the box's size, then the network's keypoints.
        """
        size = self._network.side
        boxes, logits = self._network.run(within.crop(image, size, cv2.BORDER_CONSTANT))
        logits, scale = logits.ravel(), within.side / size
        hits = np.flatnonzero((logits > math.log(least_score / (1 - least_score))) & (boxes[0, :, 2:4].min(axis=1) > 1))
        hits = hits[np.argsort(-logits[hits])]
        found = boxes[0, hits].reshape(-1, boxes.shape[2] // 2, 2) * scale
        places = np.arange(found.shape[1]) != 1
        found[:, places] += ((self._anchors[hits] - size / 2) * scale + (within.x, within.y))[:, None]
        scores, merged = likelihood(logits[hits]), []
        while len(found):
            same = _overlaps(found[:, 0], found[:, 1]) > _SAME_OVERLAP
            merged.append(np.average(found[same], axis=0, weights=scores[same]))
            found, scores = found[~same], scores[~same]
        return merged


def _overlaps(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each box's intersection over union with the first."""
    low, high = centres - sizes / 2, centres + sizes / 2
    shared = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(min=0).prod(axis=1)
    return shared / (sizes.prod(axis=1) + sizes[0].prod() - shared)
