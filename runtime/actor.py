"""One person's look, ready to be decoded and drawn."""

import numpy as np

from ..models.face.decoder import FaceDecoder
from ..render.gl import Program
from ..render.inspection import InspectingRenderer
from ..scene.avatar import Look, Surface
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from .framing import Framing


class Actor:
    def __init__(self, look: Look, program: Program) -> None:
        self.renderer, self.framing = InspectingRenderer(look, program), Framing()
        self._decoder = FaceDecoder(look)

    def decode(self, face: np.ndarray, head: RigidPose, camera: Camera) -> Surface:
        return self._decoder.decode(face, view_direction(head, camera))

    def draw(self, surface: Surface, head: RigidPose, camera: Camera, show: str, multisampled: bool) -> None:
        draw = self.renderer.draw if multisampled else self.renderer.draw_outlined
        (self.renderer.draw_wireframe if show == "wireframe" else draw)(surface, head, camera)
