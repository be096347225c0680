"""Flat pictures that stand in the scene: name tags, messages, the wrist menu, and shadows."""

import textwrap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np
from OpenGL import GL

from ...scene.camera import Camera
from ...scene.pose import RigidPose
from ..gl.cards import PICTURE_FRAGMENT, CardCache
from ..gl.objects import Mesh, Program, Resource, Texture, blending
from ..room.tags import Tag, tag_picture

LINE_PX, LINE_LETTERS, MOST_LINES = 48, 52, 8
MENU_PX = 512
_CORNERS = np.array([[-0.5, 0.5, 0], [-0.5, -0.5, 0], [0.5, 0.5, 0], [0.5, -0.5, 0]])

_VERTEX = """
layout(location = 0) in vec3 position;
uniform mat4 clip;
out vec2 uv;
void main() {
    gl_Position = clip * vec4(position, 1.0);
    uv = vec2(gl_VertexID >> 1 & 1, gl_VertexID & 1);
}
"""


@dataclass(frozen=True, slots=True)
class Button:
    name: str
    box: tuple[float, float, float, float]  # left, top, right and bottom, as shares of the menu
    colour: tuple[int, int, int] | None = None  # shown in place of the name
    lit: bool = False
    touched: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Sign:
    content: Hashable
    paint: Callable[..., np.ndarray]  # from the content to RGBA, with the colours multiplied by alpha
    pose: RigidPose  # of its middle, facing +Z
    metres_per_px: float
    on_top: bool = False


def name_picture(tag: Tag) -> np.ndarray:
    return tag_picture(tag, LINE_PX, 10 * LINE_PX)


def message_picture(text: str) -> np.ndarray:
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, LINE_LETTERS)][-MOST_LINES:]
    rows = [tag_picture(Tag(line), LINE_PX, LINE_LETTERS * LINE_PX) for line in lines or [" "]]
    spare = [max(row.shape[1] for row in rows) - row.shape[1] for row in rows]
    return np.vstack([np.pad(row, ((1, 1), (n // 2, n - n // 2), (0, 0))) for row, n in zip(rows, spare, strict=True)])


def menu_picture(buttons: Sequence[Button]) -> np.ndarray:
    picture, font = np.full((MENU_PX, MENU_PX, 4), (18, 21, 26, 240), np.uint8), cv2.FontFace("sans")
    for button in buttons:
        left, top, right, bottom = (round(share * MENU_PX) for share in button.box)
        fill = button.colour or ((46, 112, 204) if button.lit else (56, 62, 74))
        if button.touched or (button.colour and button.lit):
            rim = (250, 204, 90, 255) if button.touched else (255, 255, 255, 255)
            cv2.rectangle(picture, (left + 2, top + 2), (right - 2, bottom - 2), rim, 4)
        cv2.rectangle(picture, (left + 8, top + 8), (right - 8, bottom - 8), (*fill, 255), -1)
        if not button.colour:
            width = cv2.getTextSize((0, 0), button.name, (0, 0), font, 23, 500)[2]
            corner = (left + right - width) // 2, (top + bottom) // 2 + 8
            cv2.putText(picture, button.name, corner, (240, 243, 248, 255), font, 23, 500)
    return picture


def shadow_picture(side_px: int) -> np.ndarray:
    across = np.linspace(-1, 1, side_px) ** 2
    return ((1 - across - across[:, None]).clip(0)[..., None] ** 2 * (0, 0, 0, 120)).astype(np.uint8)


class Signs(Resource):
    """Draws signs. Each one's texture is painted once, and kept for as long as the sign is shown."""

    def __init__(self) -> None:
        self._program, self._cache = Program(_VERTEX, PICTURE_FRAGMENT), CardCache(mipmaps=True)
        self._runs: list[tuple[Texture, bool, range]] = []  # of like signs, which take one call
        self._mesh, self._room = _squares(1), 1

    def stand(self, signs: Sequence[Sign]) -> None:
        """Show these signs from now on, in place of the last ones."""
        self._runs, sizes_m = [], list[tuple[float, ...]]()
        for (content, on_top), alike in groupby(signs, lambda sign: (sign.content, sign.on_top)):
            run = list(alike)
            card = self._cache.get(run[0].paint, content)
            self._runs.append((card.texture, on_top, range(2 * len(sizes_m), 2 * (len(sizes_m) + len(run)))))
            sizes_m += [(card.size[0] * sign.metres_per_px, card.size[1] * sign.metres_per_px, 0) for sign in run]
        self._cache.end_frame()
        if len(signs) > self._room:
            self._mesh.release()
            self._mesh, self._room = _squares(len(signs)), len(signs)
        if signs:
            corners = RigidPose.stacked([sign.pose for sign in signs]).apply(_CORNERS[:, None] * sizes_m)
            self._mesh.write(0, corners.swapaxes(0, 1))

    def draw(self, camera: Camera) -> None:
        """Draw the signs in order. Call it after all opaque drawing."""
        self._program.use(clip=camera.clip_matrix())
        with blending():
            for texture, on_top, faces in self._runs:
                self._program.use(picture=texture)
                GL.glDepthFunc(GL.GL_ALWAYS if on_top else GL.GL_LESS)
                self._mesh.draw(faces)


def _squares(count: int) -> Mesh:
    return Mesh(np.array([0, 1, 3, 0, 3, 2]) + 4 * np.arange(count)[:, None], np.zeros((4 * count, 3)))
