"""A picture of the face with its light divided out, read at points of the head."""

import cv2
import numpy as np

from ...scene.camera import Camera
from ...scene.face_crop import CROP_SIZE, FaceCrop
from ...scene.pose import RigidPose

_LIGHT = (13, 13)  # pixels: whatever is broader than this is taken for light
_DARK = 12.0  # levels; it keeps the noise of shadows down
_REACH = 0.6
_AROUND = np.array([[1, 0], [-1, 0], [0, -1], [0, 1]], np.float32).T[..., None] * np.float32(_REACH)
_VALUE_AND_SLOPES = np.array([[_REACH / 2] * 4, [1, -1, 0, 0], [0, 0, 1, -1]], np.float32) / np.float32(2 * _REACH)


class Relief:
    def __init__(self, crop: FaceCrop, camera: Camera) -> None:
        """`camera` is the whole picture's."""
        grey = crop.image.astype(np.float32)
        self._image = cv2.GaussianBlur(grey, (3, 3), 0.6) / (cv2.blur(grey, _LIGHT) + _DARK)
        self._image -= cv2.blur(self._image, _LIGHT)
        camera = camera.cropped(crop.left, crop.top, CROP_SIZE, CROP_SIZE, crop.zoom)
        self._focal = camera.focal_px
        self._scale = np.array([self._focal, -self._focal], np.float32)[:, None, None]
        self._centres = np.array(camera.centre_px, np.float32)[:, None, None] - np.float32(0.5) + _AROUND

    def at(self, points: np.ndarray, head: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """The values, (N,), at `points`, (3, N) float32 in the head's frame, and their slopes in that frame, (3, N)."""
        rotation = head.rotation.astype(np.float32)
        room = rotation @ points + head.position.astype(np.float32)[:, None]
        nearness = -1 / room[2]
        rays = room[:2] * nearness
        x, y = rays[:, None] * self._scale + self._centres
        found = _VALUE_AND_SLOPES @ cv2.remap(self._image, x, y, cv2.INTER_LINEAR)
        room[:2] = found[1:] * (nearness * np.float32(self._focal))
        room[2] = room[0] * rays[0] + room[1] * rays[1]
        return found[0], rotation.T @ room
