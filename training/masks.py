"""Which of a keyframe's pixels may be painted onto the avatar."""

import cv2
import numpy as np

from ..capture.person_mask import PersonMask
from ..scene.landmarks import BROWS, CHEEKS, FEATURES, OVAL
from ..scene.mesh import smoothstep
from .colours import colour_likeness
from .keyframes import Keyframe

MASK_SIZE = 256
_FADE = np.linspace(1, 0, 32)[:, None]
_FACE_DOUBT_M = 0.006
_MARGIN_M, _STEP_M = 0.001, 0.035  # an outline is a step in depth of this much


def person_masks(keyframes: list[Keyframe]) -> list[np.ndarray]:
    """For each keyframe, (MASK_SIZE, MASK_SIZE) float32 over its whole image: how surely each pixel is the person."""
    segmenter = PersonMask()
    return [segmenter.of(cv2.resize(k.image, (MASK_SIZE,) * 2, interpolation=cv2.INTER_AREA)) for k in keyframes]


def trusted_pixels(keyframe: Keyframe, mask: np.ndarray, depths: np.ndarray, px_per_m: float) -> np.ndarray:
    """uint8, like `mask`: the person's pixels, less those beside an outline, which mix in what lies behind it.

    `depths` is the mesh's depth in the same picture, in 255ths of a metre.
    """
    camera = keyframe.camera
    scale = MASK_SIZE / np.array([camera.width, camera.height])

    def places(landmarks: np.ndarray) -> np.ndarray:
        return camera.project(keyframe.source_camera.rays(keyframe.landmarks[landmarks, :2])) * scale - 0.5

    def fill(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        return cv2.fillConvexPoly(image, cv2.convexHull((places(landmarks) * 16).astype(np.int32)), 255, shift=4)

    def square(reach_m: float) -> np.ndarray:
        return np.ones(2 * np.maximum(1, np.rint((reach_m * px_per_m + 0.7) * scale[::-1])).astype(int) + 1)

    margin, face = square(_MARGIN_M), fill(np.zeros(mask.shape, np.uint8), OVAL)
    person = cv2.erode((255 * smoothstep(0.6, 0.95, mask)).astype(np.uint8), margin)
    depths = cv2.resize(depths, (MASK_SIZE, MASK_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)
    person[cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, margin) > _STEP_M * 255] = 0
    # The face's outline is a few millimetres unsure, so near it and outside the mask's core, colour decides.
    core = cv2.erode(face, square(_FACE_DOUBT_M))
    rim = (face > core) & (cv2.erode(person, square(_FACE_DOUBT_M / 2)) < 250)
    small = cv2.resize(keyframe.image, (MASK_SIZE, MASK_SIZE))
    skin = np.median(small[tuple(places(CHEEKS).astype(int).clip(0, MASK_SIZE - 1).T[::-1])], axis=0)
    darker = small[rim].max(1) < 0.6 * skin.max()  # hair, beard and shadow
    person[rim] = np.maximum(255 * colour_likeness(small[rim], skin), person[rim] * darker)
    bottom = slice(-len(_FADE), None)  # clothes fade out, so that they show no line where the picture ends
    person[bottom] = person[bottom] * np.maximum(_FADE, colour_likeness(small[bottom], skin))
    person[core > 0] = 255
    person[(depths - cv2.erode(depths, margin) > _STEP_M * 255) & (depths < 255)] = 0  # such as a neck behind a jaw
    return fill(person, np.setdiff1d(FEATURES, BROWS))
