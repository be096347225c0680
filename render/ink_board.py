"""The board that ink is written on."""

import numpy as np
from OpenGL import GL

from ..scene.camera import Camera
from ..scene.ink.stroke import Colour
from .gl import Mesh, Program, Target

_VERTEX = """
layout(location = 0) in vec2 corner;
uniform mat4 clip;
uniform float behind;
void main() { gl_Position = clip * vec4(corner, -behind, 1.0); }
"""
_FRAGMENT = """
uniform vec4 paper;
out vec4 colour;
void main() { colour = paper; }
"""


def paste(source: Target, target: Target, left: int) -> None:
    """Neither may be multisampled."""
    (width, height), bits = source.size, GL.GL_COLOR_BUFFER_BIT
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, source.framebuffer)
    GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer)
    GL.glBlitFramebuffer(0, 0, width, height, left, 0, left + width, height, bits, GL.GL_NEAREST)


class BoardRenderer:
    def __init__(self, size_m: np.ndarray) -> None:
        self._program = Program(_VERTEX, _FRAGMENT)
        self._mesh = Mesh(np.array([[0, 1, 2], [2, 1, 3]]), np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * size_m / 2)

    def draw(self, camera: Camera, paper: Colour, behind_m: float) -> None:
        """`camera` is in the board's frame."""
        self._program.use(clip=camera.clip_matrix(), behind=behind_m, paper=tuple(part / 255 for part in paper))
        self._mesh.draw()

    def release(self) -> None:
        self._program.release()
        self._mesh.release()
