"""How like a picture of a face is to the real one."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from ..scene.landmarks import EYE_SOCKETS, OUTER_LIPS

_WINDOW_PX = 7  # SSIM's


@dataclass(frozen=True, slots=True)
class Score:
    psnr_db: float  # inside the face's outline
    eyes_mouth_db: float
    ssim: float

    @staticmethod
    def mean(scores: Sequence["Score"]) -> "Score":
        return Score(*np.mean([astuple(score) for score in scores], axis=0).tolist())


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """A picture from the source, and the avatar from the same camera. Both are (height, width, 3) uint8."""

    source: np.ndarray
    render: np.ndarray
    score: Score | None = None  # only for a picture that the avatar did not learn from


def score_face(source: np.ndarray, render: np.ndarray, landmarks: np.ndarray) -> Score:
    """`landmarks`, (478, 2) or (478, 3), are in the pictures' pixels."""
    points = np.rint(landmarks[:, :2] - 0.5).astype(np.int32)
    left, top = (points.min(0) - _WINDOW_PX).clip(0)
    right, bottom = points.max(0) + _WINDOW_PX
    source, render, points = source[top:bottom, left:right], render[top:bottom, left:right], points - (left, top)
    face = _within(source, points)
    features = _within(source, *points[EYE_SOCKETS], points[OUTER_LIPS])
    errors = np.square(source.astype(np.float32) - render).mean(2)
    face_db, features_db = (10 * np.log10(255**2 / max(errors[part].mean(), 1e-3)) for part in (face, features))
    # The background is not the avatar's to paint, so it must not reach into the windows at the outline.
    inlaid = np.where(face[..., None], render, source)
    likeness = structural_similarity(source, inlaid, win_size=_WINDOW_PX, channel_axis=2, full=True)[1]
    return Score(float(face_db), float(features_db), float(likeness[face].mean()))


def _within(picture: np.ndarray, *outlines: np.ndarray) -> np.ndarray:
    mask = np.zeros(picture.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillConvexPoly(mask, cv2.convexHull(outline.astype(np.int32)), 1)
    return mask > 0
