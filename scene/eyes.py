"""Close-ups of the eyes, placed by the landmarks, so that a model can read what the landmarks miss."""

import cv2
import numpy as np

from .landmarks import EYE_CORNERS

EYE_WIDTH, EYE_HEIGHT = 32, 24
MM_PER_PIXEL = 1.25
_OUTER_CORNERS_MM = 90.0  # apart, on an average face; a close-up's millimetres are that face's


def eye_axes(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each eye's centre, (2, 2), and its axes, (2, 2, 2): pixels for a millimetre towards the temple and upwards."""
    corners = landmarks[EYE_CORNERS]
    across = corners[0, 0] - corners[1, 0]
    x, y = across[:2] * (np.sqrt(across @ across / max(across[:2] @ across[:2], 1e-6)) / _OUTER_CORNERS_MM)
    return (corners[:, 0, :2] + corners[:, 1, :2]) / 2, np.array([[[x, y], [y, -x]], [[-x, -y], [y, -x]]])


def crop_eyes(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(2, EYE_HEIGHT, EYE_WIDTH, 3) uint8, left eye first, each with its temple on the right."""
    centres, axes = eye_axes(landmarks)
    # Enough samples for each pixel that lashes and glints in a large picture do not shimmer.
    fine = int(np.clip(np.ceil(np.hypot(*axes[0, 0]) * MM_PER_PIXEL / 1.5), 1, 4))
    size, eyes = (EYE_WIDTH * fine, EYE_HEIGHT * fine), []
    for centre, steps in zip(centres, axes.transpose(0, 2, 1) * (1, -1) * (MM_PER_PIXEL / fine), strict=True):
        place = np.column_stack([steps, centre - 0.5 - steps @ np.subtract(size, 1) / 2])
        eye = cv2.warpAffine(image, place, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
        eyes.append(cv2.resize(eye, (EYE_WIDTH, EYE_HEIGHT), interpolation=cv2.INTER_AREA))
    return np.array(eyes)
