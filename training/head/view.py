"""One small picture of the head, and where the head was."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...capture.person_mask import PersonMask
from ...scene.bust import pose_bust, view_direction
from ...scene.camera import Camera
from ...scene.pose import RigidPose
from ..keyframe import Keyframe
from ..rasterise import in_picture
from ..template.value import Template

UNKNOWN = -1e6  # a mask's value outside the picture and behind a hand
_PX_PER_M = 700


@dataclass(frozen=True, eq=False)
class HeadView:
    image: np.ndarray
    mask: np.ndarray  # float32, as large as `image`: 1 on the person, 0 off them, or UNKNOWN
    camera: Camera
    head: RigidPose

    @staticmethod
    def of(keyframe: Keyframe, mask: np.ndarray, head: RigidPose, segmenter: PersonMask) -> "HeadView":
        zoom = min(1.0, _PX_PER_M * -head.position[2] / keyframe.camera.focal_px)
        image = cv2.resize(keyframe.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        size = image.shape[1::-1]
        # `mask` has the ears that the network clips, but not the wisps of hair that are no use to paint from.
        mask = np.maximum(cv2.resize(mask, size), segmenter.of(image))
        if keyframe.foreign is not None:
            foreign = cv2.resize(keyframe.foreign.astype(np.float32), size) > 0
            mask[cv2.dilate(foreign.astype(np.uint8), np.ones((5, 5))) > 0] = UNKNOWN
        return HeadView(image, mask, keyframe.camera.cropped(0, 0, size[0], size[1], zoom), head)

    @property
    def toward(self) -> np.ndarray:
        """The direction of the camera, in the head's frame."""
        return view_direction(self.head, self.camera)

    def posed(self, template: Template, vertices: np.ndarray) -> np.ndarray:
        return pose_bust(vertices, template.head_share, template.neck, self.head)

    def silhouette(self, posed: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Like `mask`, for a mesh in the room."""
        return np.ascontiguousarray(in_picture(faces, posed, posed, self.camera)[..., 3])

    def read(self, picture: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values of a `picture` that is as large as `image`, at `points` in the room, (rows, columns, 3)."""
        pixels = (self.camera.project(points) - 0.5).astype(np.float32)
        return cv2.remap(picture, pixels, None, cv2.INTER_LINEAR, borderValue=UNKNOWN)
