"""Further ways to draw an avatar: with a smooth outline, with its mesh as lines, and as its texture laid flat."""

from functools import cached_property

import numpy as np
from OpenGL import GL

from ..scene.camera import Camera
from .avatar import NO_GLINT, AvatarRenderer
from .gl import Mesh, Program
from .outline import draw_smooth_lines

_LINE_VERTEX = """
layout(location = 0) in vec3 position;
uniform mat4 clip;
void main() { gl_Position = clip * vec4(position, 1.0); }
"""
_LINE_FRAGMENT = """
out vec4 colour;
void main() { colour = vec4(0.55, 0.95, 1.0, 0.35); }
"""
_CORNERS = np.array([[0.0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 0, 1]])


class InspectingRenderer(AvatarRenderer):
    """The extra parts are made on first use, so that plain drawing starts no later."""

    def draw_outlined(self, camera: Camera) -> None:
        """The posed avatar, anti-aliased without multisampling."""
        self.draw_posed()
        GL.glFlush()  # the renderer's threads fill the triangles while this one finds the edges
        clip = camera.clip_matrix().astype(np.float32)
        x, y, _, w = clip[:, :3] @ self.posed.positions.T + clip[:, 3:]
        pixels = np.stack([x / w * (camera.width / 2), y / w * (-camera.height / 2)], axis=1)
        draw_smooth_lines(self.posed.outline.edges(pixels, mirrored=bool(np.linalg.det(camera.pose.rotation) < 0)))

    def draw_wireframe(self, camera: Camera) -> None:
        """The posed avatar, with the edges of its visible triangles."""
        GL.glEnable(GL.GL_POLYGON_OFFSET_FILL)
        GL.glPolygonOffset(1, 1)
        self.draw_posed()
        GL.glDisable(GL.GL_POLYGON_OFFSET_FILL)
        self._lines.use(clip=camera.clip_matrix())
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
        GL.glEnable(GL.GL_CULL_FACE)
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_LINE)
        self.posed.mesh.draw()
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_FILL)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDisable(GL.GL_BLEND)

    def draw_atlas(self, size: tuple[int, int]) -> None:
        """The texture as the avatar's shader sees it, as a square in the middle of a viewport of `size`."""
        clip = np.diag([min(size) / size[0], -min(size) / size[1], 0, 1])
        self._program.use(clip=clip, base=self._base, detail=self._detail, glint=NO_GLINT)
        self._square.draw()

    def release(self) -> None:
        super().release()
        for part in vars(self).keys() & {"_lines", "_square"}:
            vars(self).pop(part).release()

    @cached_property
    def _lines(self) -> Program:
        return Program(_LINE_VERTEX, _LINE_FRAGMENT)

    @cached_property
    def _square(self) -> Mesh:
        faces, unposed = np.array([[0, 1, 2], [0, 2, 3]]), (2 * _CORNERS - 1, _CORNERS, None, None, None)
        return Mesh(faces, *unposed, _CORNERS[:, :2], np.ones((4, 4)))
