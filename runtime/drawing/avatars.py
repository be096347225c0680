"""One person's look, ready to be decoded and drawn in one of three ways."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...models.face.decoder import FaceDecoder
from ...render.avatars.avatar import NO_GLINT, AvatarProgram, AvatarRenderer, GpuAvatarRenderer, glint_of
from ...render.avatars.character import CharacterRenderer
from ...render.avatars.lod import COARSEST, reduced
from ...render.gl.tables import FrameData
from ...scene.avatar import Look
from ...scene.body.figure import headless
from ...scene.body.skeleton import ANKLES, ELBOWS, KNEES, SPINE, WRISTS
from ...scene.camera import Camera
from ...scene.character import Character
from ...scene.presence import Presence

# While these joints are well below the picture, a third of the triangles need not be posed or drawn.
_LOWER_JOINTS, _CLEAR_M, _CLOSE_UP_END_M = [SPINE, *ELBOWS, *WRISTS, *KNEES, *ANKLES], 0.2, -0.47


@dataclass(slots=True)
class DrawParams:
    """How someone is to be shown next."""

    presence: Presence  # for its time and its face
    moves: np.ndarray  # from `Figure.bone_moves`, into the scene
    head: np.ndarray  # (3, 4), likewise
    camera: Camera
    view: np.ndarray | None  # as from `view_direction`; None for the body alone, as its owner sees it
    turn: np.ndarray
    level: int  # how many times the detail texture may be halved
    code: np.ndarray | None = None  # from a `FaceMixer`


class AvatarDrawer(Protocol):
    def prepare(self, cue: DrawParams) -> None:
        """Pose and decode."""

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        """Through the cue's camera, or one near it, or its reflection, at which the `AvatarProgram` is aimed."""

    def release(self) -> None: ...


class GpuAvatar:
    """Its detail texture is left to the cast, which decodes everyone's in one batch."""

    def __init__(self, look: Look, program: AvatarProgram, sheet: FrameData) -> None:
        self.look, self.renderer = look, GpuAvatarRenderer(look, program, sheet)

    def prepare(self, cue: DrawParams) -> None:
        assert cue.code is not None
        if cue.view is None:
            self.renderer.pose(headless(self.look.figure, cue.moves), 0 * cue.head, cue.code, cue.level)
        else:
            self.renderer.pose(cue.moves, cue.head, cue.code, cue.level)
        self.renderer.glint = _glint(self.look, cue)

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        self.renderer.draw_posed()

    def release(self) -> None:
        self.renderer.release()


class CpuAvatar:
    def __init__(self, look: Look, program: AvatarProgram) -> None:
        self._look, self._program = look, program
        self._levels: dict[int, tuple[FaceDecoder, AvatarRenderer]] = {}
        self._lower_joints = np.c_[look.figure.joints[_LOWER_JOINTS], np.ones(len(_LOWER_JOINTS))][..., None]

    def prepare(self, cue: DrawParams) -> None:
        if cue.level not in self._levels:
            look = reduced(self._look, cue.level)
            self._levels[cue.level] = FaceDecoder(look), AvatarRenderer(look, self._program)
        decoder, self._renderer = self._levels[cue.level]
        if cue.view is None:
            self._renderer.pose(headless(self._look.figure, cue.moves), cue.head, None)
        else:
            surface = decoder.decode(cue.presence.face, cue.view, cue.turn)
            self._renderer.pose(cue.moves, cue.head, surface, self._lowest_m(cue))
        self._renderer.glint = _glint(self._look, cue)

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        if show == "texture":
            self._renderer.draw_atlas((camera.width, camera.height))
        elif show == "wireframe":
            self._renderer.draw_wireframe(camera)
        elif multisampled:
            self._renderer.draw_posed()
        else:
            self._renderer.draw_outlined(camera)

    def release(self) -> None:
        for _, renderer in self._levels.values():
            renderer.release()

    def _lowest_m(self, cue: DrawParams) -> float:
        clip = cue.camera.clip_matrix()
        bottom = clip[3] + clip[1]  # the plane of the picture's lower edge
        highest = ((cue.moves[_LOWER_JOINTS] @ self._lower_joints)[..., 0] @ bottom[:3]).max() + bottom[3]
        return _CLOSE_UP_END_M if highest < -_CLEAR_M * np.linalg.norm(bottom[:3]) else -np.inf


class RiggedAvatar:
    """It has no one texture to show, so that view shows the avatar. With a `sheet`, the GPU poses it."""

    def __init__(self, character: Character, sheet: FrameData | None) -> None:
        self._renderer = CharacterRenderer(character, sheet)

    def prepare(self, cue: DrawParams) -> None:
        self._renderer.pose(cue.presence, cue.moves, cue.head, with_head=cue.view is not None)

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        self._renderer.draw(camera, wireframe=show == "wireframe")

    def release(self) -> None:
        self._renderer.release()


def _glint(look: Look, cue: DrawParams) -> tuple[float, float, float]:
    """At the coarsest level it would be smaller than a pixel, and would only flicker."""
    return NO_GLINT if cue.view is None or cue.level == COARSEST else glint_of(look, cue.view)
