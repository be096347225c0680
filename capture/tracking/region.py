"""Regions of interest: the rotated square of a picture that a network is shown, and the detectors that find them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .network import Network, sigmoid

FACE_MARGIN = 1.5
_RIGHT_EYE_CORNER, _LEFT_EYE_CORNER = 33, 263
# Bilinear sampling reads two pixels each way, so a longer step would skip some and alias.
_LONGEST_STEP_PX = 2.0
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
Grids = tuple[tuple[int, int], ...]  # for each grid of anchors: its cells along a side, and the anchors in a cell
_SAME_OVERLAP = 0.3


@dataclass(frozen=True, slots=True)
class Region:
    x: float  # the centre, in pixels
    y: float
    side: float
    turn_rad: float = 0.0  # clockwise on screen

    @staticmethod
    def around(landmarks: np.ndarray) -> "Region":
        """The region in which the landmark network expects to find this face."""
        x, y = landmarks[:, 0], landmarks[:, 1]
        left, right, top, bottom = float(x.min()), float(x.max()), float(y.min()), float(y.max())
        across, down, _ = (landmarks[_LEFT_EYE_CORNER] - landmarks[_RIGHT_EYE_CORNER]).tolist()
        side = FACE_MARGIN * max(right - left, bottom - top)
        return Region((left + right) / 2, (top + bottom) / 2, side, math.atan2(down, across))

    @staticmethod
    def of_face(detection: np.ndarray) -> "Region":
        """The region for one of the results of a face `Detector`."""
        (x, y), extent, right, left = detection[:4].tolist()
        return Region(x, y, FACE_MARGIN * max(extent), math.atan2(left[1] - right[1], left[0] - right[0]))

    @staticmethod
    def upright(centre: np.ndarray, side: float, up: np.ndarray) -> "Region":
        """The region at `centre`, (2,), turned so that the picture's direction `up`, (2,), points to its top."""
        return Region(float(centre[0]), float(centre[1]), float(side), math.atan2(up[0], -up[1]))

    @staticmethod
    def whole(image: np.ndarray) -> "Region":
        height, width = image.shape[:2]
        return Region(width / 2, height / 2, max(width, height))

    @staticmethod
    def closer(image: np.ndarray, third: int) -> "Region":
        """One of three overlapping squares, `third` being -1, 0 or 1, that cover a wide or tall picture."""
        height, width = image.shape[:2]
        side = max(min(width, height), max(width, height) / 2)
        return Region((width + third * max(width - side, 0)) / 2, (height + third * max(height - side, 0)) / 2, side)

    @property
    def centre(self) -> np.ndarray:
        return np.array((self.x, self.y))

    def distance(self, other: "Region") -> float:
        """How far `other` is from this region in place and size, in units of this one's side."""
        return math.hypot(other.x - self.x, other.y - self.y, other.side - self.side) / self.side

    def matrix(self, size: int) -> np.ndarray:
        """The (2, 3) affine map from a `size` x `size` crop to the picture."""
        cos, sin = self.side * math.cos(self.turn_rad), self.side * math.sin(self.turn_rad)
        x, y = self.x - (cos - sin) / 2, self.y - (sin + cos) / 2
        return np.array([[cos / size, -sin / size, x], [sin / size, cos / size, y]])

    def crop(self, image: np.ndarray, size: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """The region as a (size, size, 3) picture, sampled where MediaPipe samples it."""
        matrix, step_px = self.matrix(size), self.side / size
        if step_px > _LONGEST_STEP_PX:
            reach_px = np.abs(matrix[0, :2]).sum() * size / 2 + step_px
            last = np.subtract(image.shape[1::-1], 1)
            (left, top), (right, bottom) = (self.centre + np.c_[[-reach_px, reach_px]]).clip(0, last).astype(int)
            image = image[top : bottom + 1, left : right + 1]
            matrix[:, 2] -= left, top
        # Halving averages, and is several times faster than any other shrinking or than sampling finely.
        while step_px > _LONGEST_STEP_PX and min(image.shape[:2]) > 1:
            image, step_px = cv2.resize(image, None, fx=0.5, fy=0.5), step_px / 2
            matrix = (matrix - (0, 0, 0.5)) / 2
        return cv2.warpAffine(image, matrix, (size, size), flags=_BACKWARDS, borderMode=border)

    def grey(self, image: np.ndarray, size: int) -> np.ndarray:
        """The region as a (size, size) uint8 picture, from four samples a pixel however large it is."""
        matrix = self.matrix(2 * size)
        matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
        fine = cv2.warpAffine(image, matrix, (2 * size, 2 * size), flags=_BACKWARDS, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY), (size, size))

    def to_picture(self, points: np.ndarray, size: int) -> np.ndarray:
        """Move `points`, (n, 3) float32 in the pixels of a `size` x `size` crop, to the picture's."""
        return _mapped(points, self.matrix(size), self.side / size)

    def to_crop(self, points: np.ndarray, size: int) -> np.ndarray:
        """Move `points`, (n, 3) float32, from the picture's pixels to those of a `size` x `size` crop."""
        return _mapped(points, cv2.invertAffineTransform(self.matrix(size)), size / self.side)

    def to_room(self, points: np.ndarray) -> np.ndarray:
        """Turn a network's `points` in metres, (n, 3), from the crop's axes (right, down, away) to the room's."""
        cos, sin = math.cos(self.turn_rad), math.sin(self.turn_rad)
        return points @ np.array([[cos, -sin, 0], [-sin, -cos, 0], [0, 0, -1]])


def _mapped(points: np.ndarray, affine: np.ndarray, depth_scale: float) -> np.ndarray:
    (a, b, x), (c, d, y) = affine.tolist()
    linear = np.array([[a, c, 0], [b, d, 0], [0, 0, depth_scale]], np.float32)
    return points @ linear + np.array([x, y, 0], np.float32)


class Detector:
    def __init__(self, graph: bytes, grids: Grids, darkest: float = -1.0) -> None:
        self._network = Network(graph, darkest)
        cells = [(np.indices((n, n))[::-1].reshape(2, -1).T.repeat(count, axis=0) + 0.5) / n for n, count in grids]
        self._anchors = np.concatenate(cells) * self._network.side

    def find(self, image: np.ndarray, within: Region, least_score: float = 0.5) -> list[np.ndarray]:
        """The detections in the upright square `within`, by falling score.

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
        scores, merged = sigmoid(logits[hits]), []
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
