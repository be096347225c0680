"""Draws all that an eye sees: the terrace, the people, the wearer's own body, the mirror, ink and signs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...render.avatars.avatar import BACKGROUND
from ...render.gl.canvas import Canvas
from ...render.gl.objects import Target, release_all
from ...render.xr.signs import Sign, Signs, name_picture, shadow_picture
from ...render.xr.terrace import Mirror, Terrace
from ...scene.camera import Camera
from ...scene.ink.stroke import BOARD, ROOM
from ...scene.pose import RigidPose
from ...scene.storage.recording import Person
from ..drawing.compositor import Compositor, Viewport
from ..drawing.seating import Placed, Placing
from ..ink.layer import InkLayer
from ..ink.page import Page
from ..ink.pen import Pen
from ..moment import Room
from .tools import turned_to
from .wearer import PlaySpace

TAG_FROM_EYES_M, TAG_M_PER_PX = np.array([0, 0.22, 0]), 0.0013
SHADOW_M, SHADOW_PX, NECK_M = 0.8, 32, np.array([0, -0.1, -0.1])
BODY_MIDDLE_M, BODY_RADIUS_M = np.array([0, -0.65, 0]), 1.2  # from the eyes
PLANTED = 3  # of those with no tracked body, the nearest keep their feet still, which is slow
FLAT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # turns +Z upwards


@dataclass(frozen=True, slots=True)
class Ball:
    pose: RigidPose
    radii_m: tuple[float, float, float]
    tint: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class WearerState:
    """The wearer's own part of a frame: their avatar, pointers and signs."""

    space: PlaySpace
    own: Placed
    head: RigidPose  # in the scene
    mirror: Mirror | None
    balls: Sequence[Ball] = ()
    signs: Sequence[Sign] = ()


@dataclass(frozen=True, slots=True)
class _EyeView:
    """One camera on the scene, and who is in its view."""

    camera: Camera
    others: list[int]
    own: Camera | None  # the same in the wearer's frame, if they are in view


class World:
    """Draws the VR scene for each eye and the mirror. With no `pen` it draws for a file."""

    def __init__(self, page: Page, pen: Pen | None, eyes: int) -> None:
        self.placed: list[Placed] = []
        self._compositor, self._placing, self._terrace = Compositor(InkLayer(page, pen)), Placing(), Terrace()
        self._avatars, self._shadows, self._signs = self._compositor.avatars, Signs(), Signs()
        self._canvases = [Canvas() for _ in range(eyes)]

    def place(self, room: Room, own: Placed, head: RigidPose) -> dict[Person, RigidPose]:
        """Pose everyone, once a frame, for a wearer whose head is at `head`. Returns the other heads' poses."""
        self.placed = placed = self._placing.standing(room)
        resting = [index for index, each in enumerate(placed) if not each.presence.body]
        resting.sort(key=lambda index: math.dist(placed[index].frame.position, head.position))
        # The wearer comes twice: as they see themselves from inside, and in the mirror.
        self._avatars.pose([*placed, own, own], planted=resting[:PLANTED])
        self._stack = RigidPose(self._avatars.heads.rotation[:-2], self._avatars.heads.position[:-2])
        self._heads = {p.person: pose for p, pose in zip(placed, self._stack.unstacked(), strict=True) if p.person}
        return self._heads

    def draw(self, state: WearerState, cameras: Sequence[Camera]) -> list[Target]:
        self._stand_signs(state)
        inside, in_mirror = len(self.placed), len(self.placed) + 1
        for canvas, camera in zip(self._canvases, cameras, strict=True):
            self._compositor.canvas = canvas
            mirror, direct = state.mirror, self._eye_view(camera, camera, state)
            box = mirror.box(camera) if mirror else None
            wanted: dict[int, Camera | None] = {}
            if mirror and box:
                behind = mirror.reflected(camera)
                reflected = self._eye_view(behind, behind.cropped(*box), state, mirror)
                wanted = dict.fromkeys(reflected.others, behind) | {in_mirror: reflected.own}
            wanted |= dict.fromkeys(direct.others, camera) | {inside: direct.own}
            self._avatars.decode({index: each for index, each in wanted.items() if each}, headless=[inside])
            with canvas.drawing((camera.width, camera.height), not canvas.software, BACKGROUND):
                if mirror and box:
                    with self._terrace.reflecting(camera, mirror, box):
                        self._draw_from(reflected, state, True)
                self._draw_from(direct, state, False)
                self._signs.draw(camera)
        return [canvas.target for canvas in self._canvases]

    def close(self) -> None:
        release_all(self._compositor, self._terrace, self._shadows, self._signs, *self._canvases)

    def _stand_signs(self, state: WearerState) -> None:
        spots = np.vstack([self._stack.apply(NECK_M), state.head.apply(NECK_M)])
        spots[:, 1] = state.space.home.position[1] + 0.004
        size = SHADOW_M / SHADOW_PX
        self._shadows.stand([Sign(SHADOW_PX, shadow_picture, RigidPose(FLAT, spot), size) for spot in spots])
        poses = turned_to(self._stack.position + TAG_FROM_EYES_M, state.head.position).unstacked()
        tagged = zip(self.placed, poses, strict=True)
        tags = [Sign(each.tag, name_picture, pose, TAG_M_PER_PX) for each, pose in tagged if each.tag]
        self._signs.stand([*tags, *state.signs])

    def _eye_view(self, camera: Camera, part: Camera, state: WearerState, glass: Mirror | None = None) -> _EyeView:
        """Find who is visible in `part` of the camera's picture, and in front of any mirror `glass`."""
        clip, eyes = part.clip_matrix(), np.vstack([self._stack.position, state.head.position])
        planes = np.concatenate([clip[3] + clip[:2], clip[3] - clip[:2]])
        inside_m = ((eyes + BODY_MIDDLE_M) @ planes[:, :3].T + planes[:, 3]) / np.linalg.norm(planes[:, :3], axis=1)
        seen = inside_m.min(axis=1) > -BODY_RADIUS_M
        others = np.flatnonzero(seen[:-1] & (glass.faces(eyes[:-1]) if glass else True)).tolist()
        return _EyeView(
            camera, others, replace(camera, pose=state.space.viewing_self(camera.pose)) if seen[-1] else None
        )

    def _draw_from(self, eye_view: _EyeView, state: WearerState, in_mirror: bool) -> None:
        """Draw the scene through one camera. In the mirror the wearer has a head, and only heads have ink."""
        camera, terrace, own = eye_view.camera, self._terrace, state.own.person

        def scenery() -> None:
            if state.mirror and not in_mirror:
                terrace.draw_frame(camera, state.mirror)
            for ball in state.balls:
                terrace.draw_ball(camera, ball.pose, ball.radii_m, ball.tint)
            terrace.draw(camera, state.space.home.position)
            self._shadows.draw(camera)

        heads = {own: state.head, **self._heads} if in_mirror and own else self._heads
        viewport = Viewport((0, 0, camera.width, camera.height), camera, heads, () if in_mirror else (ROOM, BOARD))
        wearer = [([len(self.placed) + in_mirror], eye_view.own)] if eye_view.own else []
        self._compositor.draw(viewport, [(eye_view.others, camera), *wearer], scenery)
