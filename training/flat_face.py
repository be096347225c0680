"""A face warped so that its landmarks lie where the template's do. Such faces compare across poses and expressions."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from scipy.spatial import Delaunay

from ..scene.landmarks import BROWS, EYE_RIMS, IRISES, LIP_RIM, OUTER_LIPS

SIZE = 48
# Of `likeness`. In the footage and portraits, one person mostly scores 0.85 or more, and two people 0.77 or less.
SAME_PERSON = 0.8
_FINE = 3 * SIZE  # about a millimetre a pixel
_BLACK = 15  # added to levels before their logarithm is taken, so that noise in the dark does not count
_OTHER_BRIGHTNESS, _OTHER_HUE = 0.2, 0.07


@dataclass(frozen=True, slots=True, eq=False)
class FlatFace:
    colours: np.ndarray  # (SIZE, SIZE, 3) uint8
    seen: np.ndarray  # (SIZE, SIZE) bool: inside the face and the picture, and turned to the camera
    sharpness: float  # the contrast of the finest detail, as a share of coarser detail's, across or down
    light: np.ndarray  # (3,): the skin's typical `logarithms`
    marks: np.ndarray  # (2, N): the fine pattern of light and dark outside the mouth, and where it was seen


def logarithms(colours: np.ndarray) -> np.ndarray:
    """In these, a change of exposure or white balance is an offset."""
    return np.log(colours + np.float32(_BLACK))


def likeness(first: Sequence[FlatFace], second: Sequence[FlatFace]) -> np.ndarray:
    """The correlation of the marks of each pair of faces, where both were seen. It ignores the light's colour."""
    (a, a_seen), (b, b_seen) = (np.stack([face.marks for face in faces], 1) for faces in (first, second))
    return a @ b.T / np.sqrt(((a * a) @ b_seen.T) * (a_seen @ (b * b).T) + 1e-9)


def light_gap(difference: np.ndarray) -> np.ndarray:
    """The size of a `difference` of lights, (..., 3). Over 1 is more than comes of moving about in one light."""
    brightness = difference.mean(-1, keepdims=True)
    return np.maximum(abs(brightness[..., 0]) / _OTHER_BRIGHTNESS, abs(difference - brightness).max(-1) / _OTHER_HUE)


class Flattener:
    def __init__(self, neutral: np.ndarray) -> None:
        """`neutral` is the template's landmarks, (478, 3)."""
        self.neutral = neutral
        low, high = neutral[:, :2].min(0), neutral[:, :2].max(0)
        self._places = ((neutral[:, :2] - low) / (high - low) * (1, -1) + (0, 1)) * _FINE
        used = np.setdiff1d(np.arange(len(neutral)), IRISES)
        mesh, pixels = Delaunay(self._places[used]), np.indices((_FINE, _FINE))[::-1].reshape(2, -1).T + 0.5
        triangles = mesh.find_simplex(pixels)
        shares = np.einsum("nij,nj->ni", mesh.transform[triangles, :2], pixels - mesh.transform[triangles, 2])
        shares = np.c_[shares, 1 - shares.sum(1)] * (triangles >= 0)[:, None]
        entries = (shares.ravel(), (np.arange(len(pixels)).repeat(3), used[mesh.simplices[triangles]].ravel()))
        self._spread = scipy.sparse.csr_array(entries, (len(pixels), len(neutral)), np.float32)
        inside = cv2.erode((triangles >= 0).reshape(_FINE, _FINE).astype(np.uint8), np.ones((13, 13)), borderValue=0)
        self._inside = inside[1::3, 1::3] > 0
        self.eyes = [self._near(np.r_[rim, brow]) for rim, brow in zip(EYE_RIMS, BROWS, strict=True)]
        self.mouth = self._near(np.r_[LIP_RIM, OUTER_LIPS])
        self.tongue = np.maximum.accumulate(self.mouth)  # the mouth, and the chin below it
        self.skin = self._inside & ~(self.eyes[0] | self.eyes[1] | self.mouth)

    def flatten(self, image: np.ndarray, pixels: np.ndarray) -> FlatFace:
        """The face in `image` whose landmarks are at `pixels`, (478, 2)."""
        places = self._sources(pixels - 0.5)
        fine = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        places = places[1::3, 1::3]
        down, across = np.gradient(places, axis=(0, 1))
        areas = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
        in_picture = ((places >= 0) & (places < image.shape[1::-1])).all(-1)
        seen = self._inside & in_picture & (areas > 0.45 * np.median(areas[self._inside]))
        grey = cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY).astype(np.float32)
        sharpness = min(_sharpness(grey, seen), _sharpness(grey.T, seen.T))
        colours = cv2.resize(fine, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        levels, skin = logarithms(colours), seen & self.skin
        light = np.median(levels[skin if skin.any() else self.skin], axis=0)
        weighted = np.dstack([levels.mean(-1) * seen, seen])
        near, far = (cv2.GaussianBlur(weighted, (0, 0), reach) + 1e-6 for reach in (0.4, 1.5))
        marks = np.array([(near[..., 0] / near[..., 1] - far[..., 0] / far[..., 1]) * seen, seen])
        return FlatFace(colours, seen, sharpness, light, marks[:, self._inside & ~self.mouth])

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """Where in the picture each pixel of that flat face comes from, (SIZE, SIZE, 2)."""
        return self._sources(pixels)[1::3, 1::3]

    def _sources(self, pixels: np.ndarray) -> np.ndarray:
        return (self._spread @ pixels.astype(np.float32)).reshape(_FINE, _FINE, 2)

    def _near(self, landmarks: np.ndarray) -> np.ndarray:
        hull = cv2.convexHull((self._places[landmarks] * SIZE / _FINE).astype(np.int32))
        return cv2.dilate(cv2.fillConvexPoly(np.zeros((SIZE, SIZE), np.uint8), hull, 1), np.ones((5, 5))) > 0


def _sharpness(grey: np.ndarray, seen: np.ndarray) -> float:
    """Along the rows only, since motion blurs one direction and leaves the other."""
    slight, more, most = (cv2.blur(grey, (width, 3))[1::3, 1::3][seen] for width in (1, 3, 9))
    return float(np.linalg.norm(slight - more) / (np.linalg.norm(more - most) + 1))
