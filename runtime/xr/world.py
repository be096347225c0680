"""Draws all that an eye sees: the terrace, the people, the wearer's own body, the mirror, ink and signs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...render.avatar import BACKGROUND
from ...render.canvas import Canvas
from ...render.gl import Target
from ...render.xr.signs import Sign, Signs, name_picture, shadow_picture
from ...render.xr.terrace import Mirror, Terrace
from ...scene.camera import Camera
from ...scene.ink.stroke import BOARD, ROOM
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.recording import Person
from ..framing import Tile
from ..ink.page import Page
from ..ink.pen import Pen
from ..ink.prop import InkProp
from ..moment import Presences
from ..placing import Placed
from ..room import Room
from ..stage import Stage
from .menu import facing
from .rig import Rig

TAG_FROM_EYES_M, TAG_M_PER_PX = np.array([0, 0.22, 0]), 0.0013
SHADOW_M, SHADOW_PX, NECK_M = 0.8, 32, np.array([0, -0.1, -0.1])
BODY_MIDDLE_M, BODY_RADIUS_M = np.array([0, -0.65, 0]), 1.2  # from the eyes
DETAILED = 5  # people; the rest have a coarser mesh, and their expressions change less often
FLAT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # turns +Z upwards


@dataclass(frozen=True, slots=True)
class Ball:
    pose: RigidPose
    radii_m: tuple[float, float, float]
    tint: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Outlook:
    """What is the wearer's own in a frame."""

    rig: Rig
    person: Person
    presence: Presence
    head: RigidPose  # in the scene
    mirror: Mirror | None
    balls: Sequence[Ball] = ()
    signs: Sequence[Sign] = ()


class World:
    """With no `pen` it draws for a file."""

    def __init__(self, page: Page, pen: Pen | None, eyes: int) -> None:
        self.placed: list[Placed] = []
        self._stage, self._terrace, self._signs, self._ink = Stage(), Terrace(), Signs(), InkProp(page, pen)
        self._canvases = [Canvas() for _ in range(eyes)]

    def place(self, scene: Presences | Room, wearer: Person) -> dict[Person, RigidPose]:
        """Once a frame. Returns where each head is."""
        self.placed = self._stage.placed(scene, wearer)
        self._heads = {each.person: each.frame @ each.presence.head for each in self.placed if each.person}
        return self._heads

    def draw(self, outlook: Outlook, cameras: Sequence[Camera]) -> list[Target]:
        floor_y, head = outlook.rig.home.position[1], outlook.head
        heads = [each.frame @ each.presence.head for each in self.placed]
        shadows = [
            Sign(SHADOW_PX, shadow_picture, RigidPose(FLAT, np.array([x, floor_y + 0.004, z])), SHADOW_M / SHADOW_PX)
            for x, _, z in (each.apply(NECK_M) for each in (*heads, head))
        ]
        tags = [
            Sign(each.tag, name_picture, facing(pose.position + TAG_FROM_EYES_M, head.position), TAG_M_PER_PX)
            for each, pose in zip(self.placed, heads, strict=True)
            if each.tag
        ]
        self._detailed = _noticed(self.placed, heads, head)
        self._signs.keep_only([*shadows, *tags, *outlook.signs])
        for canvas, camera in zip(self._canvases, cameras, strict=True):
            with canvas.drawing((camera.width, camera.height), not canvas.software, BACKGROUND):
                if (mirror := outlook.mirror) and (box := mirror.box(camera)):
                    with self._terrace.reflecting(camera, mirror, box) as reflected:
                        self._draw_from(reflected, outlook, shadows, box, canvas.multisampled)
                self._draw_from(camera, outlook, shadows, None, canvas.multisampled)
                self._signs.draw([*tags, *outlook.signs], camera)
        return [canvas.target for canvas in self._canvases]

    def close(self) -> None:
        self._stage.close()
        for part in (self._terrace, self._signs, self._ink):
            part.release()
        for canvas in self._canvases:
            canvas.release()

    def _draw_from(
        self, camera: Camera, outlook: Outlook, shadows: list[Sign], box: Tile | None, sampled: bool
    ) -> None:
        """In the mirror, which a `box` of the picture holds, the wearer has a head, and only heads have ink."""
        rig, terrace, glass = outlook.rig, self._terrace, outlook.mirror if box else None
        part = camera.cropped(*box) if box else camera
        if outlook.mirror and not glass:
            terrace.draw_frame(camera, outlook.mirror)
        for ball in outlook.balls:
            terrace.draw_ball(camera, ball.pose, ball.radii_m, ball.tint)
        terrace.draw(camera, rig.home.position)  # before the people, whose smooth outlines blend with it
        self._signs.draw(shadows, camera)
        for index, each in enumerate(self.placed):
            eyes = each.frame.apply(each.presence.head.position)
            if _in_view(eyes, part) and (glass is None or glass.faces(eyes)):
                coarse = index not in self._detailed
                self._stage.draw_person(each.person, each.presence, camera.within(each.frame), True, sampled, coarse)
        if _in_view(outlook.head.position, part):
            own = replace(camera, pose=rig.viewing_self(camera.pose))
            self._stage.draw_person(outlook.person, outlook.presence, own, head=glass is not None, sampled=sampled)
        self._ink.anchors = set() if glass else {ROOM, BOARD}
        self._ink.draw(camera, {outlook.person: outlook.head, **self._heads} if glass else self._heads)


def _noticed(placed: Sequence[Placed], heads: Sequence[RigidPose], wearer: RigidPose) -> list[int]:
    """Who is drawn in full: those who speak, and then those who are nearest to where the wearer faces."""

    def rank(index: int) -> tuple[bool, float]:
        tag, seen = placed[index].tag, wearer.inverse().apply(heads[index].position)
        return not (tag and tag.speaking), float(3 * np.linalg.norm(seen) - 2 * seen[2])

    return sorted(range(len(placed)), key=rank)[:DETAILED]


def _in_view(eyes: np.ndarray, camera: Camera) -> bool:
    clip = camera.clip_matrix()
    planes = np.concatenate([clip[3] + clip[:2], clip[3] - clip[:2]])
    return bool((planes @ (*eyes + BODY_MIDDLE_M, 1) > -BODY_RADIUS_M * np.linalg.norm(planes[:, :3], axis=1)).all())
