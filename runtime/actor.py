"""One person's look, ready to be decoded and drawn."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ..models.face.decoder import FaceDecoder
from ..render.avatar import AvatarRenderer
from ..render.character import CharacterRenderer
from ..render.coarse import coarsened
from ..render.gl import Program
from ..render.inspection import InspectingRenderer
from ..scene.avatar import Look, Surface
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.character.value import Character
from ..scene.figure import Figure
from ..scene.presence import LATENT_SIZE, Presence
from ..scene.skeleton import BodyPose
from .framing import Framing
from .stance import Stance

LEGS_BELOW_EYES_M = 0.8
COARSE_FACE_S = 0.9  # a small figure's head moves at every drawing, and its expression only this often

Drawing = Callable[[Camera, str, bool], None]  # takes the camera, what to show, and whether the target is multisampled


class Actor(ABC):
    def __init__(self, figure: Figure) -> None:
        self.framing, self._stance = Framing(figure), Stance(figure.skeleton)
        self._stood: Presence | None = None
        self._standing: BodyPose | None = None

    @abstractmethod
    def decoded(self, presence: Presence, camera: Camera) -> Drawing:
        """Decode the face as `camera` sees it. The result draws it, through that camera or its reflection."""

    @abstractmethod
    def draw_headless(self, presence: Presence, camera: Camera) -> None:
        """The body alone, as its owner sees it."""

    def draw_coarse(self, presence: Presence, camera: Camera) -> None:
        """For someone who is small in the picture."""
        self.decoded(presence, camera)(camera, "avatar", True)

    @abstractmethod
    def release(self) -> None: ...

    def _body(self, presence: Presence, camera: Camera) -> BodyPose:
        _, y, _, w = camera.clip_matrix() @ (*presence.head.position - (0, LEGS_BELOW_EYES_M, 0), 1)
        if presence is not self._stood:
            self._stood, self._standing = presence, None
        if y > -abs(w):  # only legs that show are worth planting
            self._standing = self._standing or self._stance.body(presence)
        return self._standing or presence.whole_body()


class EnrolledActor(Actor):
    def __init__(self, look: Look, program: Program) -> None:
        super().__init__(look.figure)
        self._look, self._program, self._decoder = look, program, FaceDecoder(look)
        self._coarse_s = -math.inf

    def decoded(self, presence: Presence, camera: Camera) -> Drawing:
        return partial(self._draw, self._decode(presence, camera), presence)

    def draw_headless(self, presence: Presence, camera: Camera) -> None:
        self._renderer.draw(self._resting, presence.head, camera, self._body(presence, camera), headless=True)

    def draw_coarse(self, presence: Presence, camera: Camera) -> None:
        renderer, places = self._coarse
        if not 0 <= presence.time_s - self._coarse_s < COARSE_FACE_S:
            surface, self._coarse_s = self._decode(presence, camera), presence.time_s
            self._coarse_surface = Surface(surface.vertices[places], surface.detail)
        renderer.draw(self._coarse_surface, presence.head, camera, presence.whole_body())

    def release(self) -> None:
        if "_renderer" in vars(self):
            self._renderer.release()
        if "_coarse" in vars(self):
            self._coarse[0].release()

    def _decode(self, presence: Presence, camera: Camera) -> Surface:
        return self._decoder.decode(presence.face, view_direction(presence.head, camera))

    def _draw(self, surface: Surface, presence: Presence, camera: Camera, show: str, multisampled: bool) -> None:
        renderer = self._renderer
        if show == "texture":
            renderer.draw_atlas(surface, (camera.width, camera.height))
        else:
            draw = (
                renderer.draw_wireframe
                if show == "wireframe"
                else renderer.draw
                if multisampled
                else renderer.draw_outlined
            )
            draw(surface, presence.head, camera, self._body(presence, camera))

    @cached_property
    def _renderer(self) -> InspectingRenderer:
        return InspectingRenderer(self._look, self._program)

    @cached_property
    def _resting(self) -> Surface:
        return self._decoder.decode(np.zeros(LATENT_SIZE), np.eye(3)[2])

    @cached_property
    def _coarse(self) -> tuple[AvatarRenderer, np.ndarray]:
        look, places = coarsened(self._look)
        return AvatarRenderer(look, self._program), places


class RiggedActor(Actor):
    """It has no one texture to show, so that view shows the avatar."""

    def __init__(self, character: Character) -> None:
        super().__init__(character.figure)
        self._renderer = CharacterRenderer(character)

    def decoded(self, presence: Presence, camera: Camera) -> Drawing:
        return partial(self._draw, presence)

    def draw_headless(self, presence: Presence, camera: Camera) -> None:
        self._renderer.draw(presence, self._body(presence, camera), camera, headless=True)

    def release(self) -> None:
        self._renderer.release()

    def _draw(self, presence: Presence, camera: Camera, show: str, multisampled: bool) -> None:
        self._renderer.draw(presence, self._body(presence, camera), camera, wireframe=show == "wireframe")
