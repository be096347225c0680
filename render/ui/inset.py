"""A small picture of what the tracker sees."""

import cv2
import numpy as np

from ...scene.face.landmarks import FEATURES
from ...scene.observation import Observation

_EMPTY, _POINT, _FEATURE = (15, 17, 20), (92, 184, 242), (235, 250, 255)
_ASPECT = 0.62
_WIDTH_PER_DOT_PX = 256  # so that a dense screen gets larger dots
_FACE_SHARE = 0.85  # of the height, when there is no picture to show around it


def inset_picture(observation: Observation, image: np.ndarray | None, width: int) -> np.ndarray:
    """An RGB picture, `width` across, of `image` with the landmarks on it; with no image, of the landmarks alone."""
    size = np.array([width, round(width * _ASPECT)])
    landmarks = observation.landmarks
    centre, zoom = np.array(observation.size) / 2, float((size / observation.size).min())
    if image is None and landmarks is not None:
        # The spread, unlike the extent, hardly changes when the mouth opens.
        centre, zoom = landmarks[:, :2].mean(axis=0), _FACE_SHARE * size[1] / (4.6 * landmarks[:, 1].std() + 1e-3)
    shift = size / 2 - zoom * centre
    if image is None:
        picture = np.full((size[1], size[0], 3), _EMPTY, np.uint8)
    else:
        placing = np.c_[zoom * np.eye(2), shift + (zoom - 1) / 2]
        picture = np.asarray(cv2.warpAffine(image, placing, size.tolist(), borderValue=_EMPTY), np.uint8)
    if landmarks is not None:
        points = landmarks[:, :2] * zoom + shift - 0.5
        side = max(round(width / _WIDTH_PER_DOT_PX), 1)
        dots = points[:, None] + np.argwhere(np.ones((side, side))) - (side - 1) / 2
        _stamp(picture, dots.reshape(-1, 2), _POINT)
        _stamp(picture, dots[FEATURES].reshape(-1, 2), _FEATURE)
    return picture


def _stamp(picture: np.ndarray, points: np.ndarray, colour: tuple[int, int, int]) -> None:
    """Draw points with bilinear weights over the four nearest pixels, so that they move smoothly."""
    points = points[((points >= 0) & (points < np.array(picture.shape[1::-1]) - 1)).all(axis=1)]
    corner = points.astype(int)
    for offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
        x, y = (corner + offset).T
        share = (1.6 * (1 - np.abs(corner + offset - points)).prod(axis=1, keepdims=True)).clip(0, 1)
        picture[y, x] = picture[y, x] * (1 - share) + share * colour
