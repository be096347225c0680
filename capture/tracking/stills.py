"""Finds the faces and the person mask in a single picture, for enrolment."""

import math
from itertools import product

import cv2
import numpy as np

from .face_tracker import SAME_PLACE, FaceTracker
from .model_files import PERSON_SEGMENTER, model_path
from .network import Network
from .region import Region

_GLANCE_PX = 768
_TILES = 6  # half-overlapping, along the longer side


def upright(pixels: np.ndarray, tracker: FaceTracker) -> np.ndarray:
    """RGBA `pixels`, turned by quarters until the largest face is upright.

    The networks can take an upside-down face for an upright one, so they are asked at each turn, and vote.
    """
    zoom = min(1.0, _GLANCE_PX / max(pixels.shape[:2]))
    size = np.ceil(np.multiply(pixels.shape[1::-1], zoom)).astype(int).tolist()
    small, votes = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)[..., :3], np.array([0.5, 0, 0, 0])
    for quarters in range(4):
        if faces := tracker.faces(np.ascontiguousarray(np.rot90(small, quarters))):
            largest = max(map(Region.around, faces), key=lambda region: region.side)
            votes[(quarters + round(largest.turn_rad / (math.pi / 2))) % 4] += 1
    return np.ascontiguousarray(np.rot90(pixels.view(np.uint32), int(votes.argmax()))).view(np.uint8)


def faces_in(image: np.ndarray, tracker: FaceTracker) -> list[np.ndarray]:
    """The landmarks of each face in an upright RGB `image`, the largest first."""
    return sorted(tracker.faces(image) or _far_faces(image, tracker), key=lambda face: -Region.around(face).side)


def _far_faces(image: np.ndarray, tracker: FaceTracker) -> list[np.ndarray]:
    """Search overlapping tiles for faces, which in a photo of a whole person are too small for the detectors."""
    step, faces = max(max(image.shape[:2]) // _TILES, 100), list[np.ndarray]()
    for top, left in product(*(range(0, max(length - step, 1), step) for length in image.shape[:2])):
        for face in tracker.faces(image[top : top + 2 * step, left : left + 2 * step]):
            face[:, :2] += (left, top)
            if all(Region.around(other).distance(Region.around(face)) >= SAME_PLACE for other in faces):
                faces.append(face)
    return faces


class PersonMask:
    def __init__(self) -> None:
        self._network = Network(model_path(PERSON_SEGMENTER).read_bytes())

    def of(self, image: np.ndarray) -> np.ndarray:
        """The person mask of a uint8 RGB `image`: (height, width) float32, 0 on the background and 1 on a person.

        The network sees 256 x 256 pixels, so a square head-and-shoulders crop gives the finest edge.
        """
        (height, width), side = image.shape[:2], self._network.side
        sampling = cv2.INTER_AREA if max(height, width) > side else cv2.INTER_LINEAR
        (mask,) = self._network.run(cv2.resize(image, (side, side), interpolation=sampling))
        return cv2.resize(mask[0, :, :, 0], (width, height)).clip(0, 1)
