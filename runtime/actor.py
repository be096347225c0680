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
from ..scene.presence import LATENT_SIZE, Presence
from .framing import Framing
from .stance import Stance

LEGS_BELOW_EYES_M = 0.8
COARSE_FACE_S = 0.9  # a small figure's head moves at every drawing, and its expression only this often


class Actor:
    def __init__(self, look: Look, program: Program) -> None:
        self.framing = Framing()
        self._look, self._program, self._decoder = look, program, FaceDecoder(look)
        self._stance = Stance(look.figure.skeleton)
        self._coarse_s = -math.inf

    @cached_property
    def renderer(self) -> InspectingRenderer:
        return InspectingRenderer(self._look, self._program)

    def decode(self, presence: Presence, camera: Camera) -> Surface:
        return self._decoder.decode(presence.face, view_direction(presence.head, camera))

    def draw(self, surface: Surface, presence: Presence, camera: Camera, show: str, multisampled: bool) -> None:
        draw = self.renderer.draw if multisampled else self.renderer.draw_outlined
        body = self._stance.body(presence) if _sees_legs(presence, camera) else presence.whole_body()
        (self.renderer.draw_wireframe if show == "wireframe" else draw)(surface, presence.head, camera, body)

    def draw_headless(self, presence: Presence, camera: Camera) -> None:
        """The body alone, as its owner sees it."""
        self.renderer.draw(self._resting, presence.head, camera, self._stance.body(presence), headless=True)

    def draw_coarse(self, presence: Presence, camera: Camera) -> None:
        renderer, places = self._coarse
        if not 0 <= presence.time_s - self._coarse_s < COARSE_FACE_S:
            surface, self._coarse_s = self.decode(presence, camera), presence.time_s
            self._coarse_surface = Surface(surface.vertices[places], surface.detail)
        renderer.draw(self._coarse_surface, presence.head, camera, presence.whole_body())

    def release(self) -> None:
        if "renderer" in vars(self):
            self.renderer.release()
        if "_coarse" in vars(self):
            self._coarse[0].release()

    @cached_property
    def _resting(self) -> Surface:
        return self._decoder.decode(np.zeros(LATENT_SIZE), np.eye(3)[2])

    @cached_property
    def _coarse(self) -> tuple[AvatarRenderer, np.ndarray]:
        look, places = coarsened(self._look)
        return AvatarRenderer(look, self._program), places


def _sees_legs(presence: Presence, camera: Camera) -> bool:
    _, y, _, w = camera.clip_matrix() @ (*presence.head.position - (0, LEGS_BELOW_EYES_M, 0), 1)
    return y > -abs(w)
