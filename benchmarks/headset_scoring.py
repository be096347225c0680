"""What the headset benchmarks share: the landmark path as a reference, and scoring a latent against a picture."""

from dataclasses import dataclass

import cv2
import numpy as np
from visavis.models.face.decoder import FaceDecoder
from visavis.render.avatars.avatar import BACKGROUND, AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.scene.body.resting import view_direction
from visavis.scene.camera import Camera
from visavis.scene.pose import RigidPose


@dataclass(frozen=True)
class Shot:
    """The face in one picture, with the pose that the landmark path found. A headset would give that itself."""

    pixels: np.ndarray
    mask: np.ndarray  # inside the landmarks' outline, as score_face.py has it
    camera: Camera
    head: RigidPose

    @staticmethod
    def of(image, landmarks, head):
        outline = (landmarks[:, :2] - 0.5).round().astype(np.int32)
        mask = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), cv2.convexHull(outline), 1)
        left, top, width, height = cv2.boundingRect(mask)
        box = slice(top, top + height), slice(left, left + width)
        camera = Camera.of_source(*image.shape[1::-1]).cropped(left, top, width, height)
        return Shot(image[box].copy(), mask[box] > 0, camera, head)


class Likeness:
    def __init__(self, avatar):
        make_headless_current()
        self._decoder, self._renderer = FaceDecoder(avatar.look), AvatarRenderer(avatar.look)

    def drawn(self, latent, head, camera):
        make_headless_current()
        target = Target((camera.width, camera.height))
        target.begin(BACKGROUND)
        self._renderer.draw(self._decoder.decode(latent, view_direction(head, camera)), head, camera)
        picture = target.read()[..., :3]
        target.release()
        return picture

    def psnr(self, latent, shot):
        misses = (self.drawn(latent, shot.head, shot.camera).astype(np.float32) - shot.pixels)[shot.mask]
        return 10 * np.log10(255**2 / (misses**2).mean())


def row(name, *values):
    print(f"{name:44}", *(f"{v:>12}" if isinstance(v, str) else f"{v:12.2f}" for v in values), flush=True)
