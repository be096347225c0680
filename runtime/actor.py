"""One person's look, ready to be decoded and drawn."""

import math
from functools import cached_property

import numpy as np

from ..models.face.decoder import FaceDecoder
from ..render.avatar import AvatarRenderer
from ..render.coarse import coarsened
from ..render.gl import Program
from ..render.inspection import InspectingRenderer
from ..scene.avatar import Look, Surface
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.presence import LATENT_SIZE
from .framing import Framing

COARSE_FACE_S = 0.9  # a small figure's head moves at every drawing, and its expression only this often


class Actor:
    def __init__(self, look: Look, program: Program) -> None:
        self.framing = Framing()
        self._look, self._program, self._decoder = look, program, FaceDecoder(look)
        self._coarse_s = -math.inf

    @cached_property
    def renderer(self) -> InspectingRenderer:
        return InspectingRenderer(self._look, self._program)

    def decode(self, face: np.ndarray, head: RigidPose, camera: Camera) -> Surface:
        return self._decoder.decode(face, view_direction(head, camera))

    def draw(self, surface: Surface, head: RigidPose, camera: Camera, show: str, multisampled: bool) -> None:
        draw = self.renderer.draw if multisampled else self.renderer.draw_outlined
        (self.renderer.draw_wireframe if show == "wireframe" else draw)(surface, head, camera)

    def draw_coarse(self, face: np.ndarray, head: RigidPose, camera: Camera, time_s: float) -> None:
        """Into a card, whose background is clear."""
        renderer, places = self._coarse
        if not 0 <= time_s - self._coarse_s < COARSE_FACE_S:
            surface = self.decode(face, head, camera)
            self._coarse_surface, self._coarse_s = Surface(surface.vertices[places], surface.detail), time_s
        renderer.draw(self._coarse_surface, head, camera, background=(0, 0, 0, 0))

    def release(self) -> None:
        if "renderer" in vars(self):
            self.renderer.release()
        if "_coarse" in vars(self):
            self._coarse[0].release()

    @cached_property
    def _coarse(self) -> tuple[AvatarRenderer, np.ndarray]:
        look, places = coarsened(self._look, self._decoder.decode(np.zeros(LATENT_SIZE), np.eye(3)[2]).vertices)
        return AvatarRenderer(look, self._program), places
