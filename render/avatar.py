"""Draws one avatar."""

import numpy as np
from OpenGL import GL

from ..scene.avatar import DETAIL_SIZE, Look, Surface
from ..scene.bust import pose_bust
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from .gl import Mesh, Program, Texture

BACKGROUND = (0.36, 0.38, 0.42, 1.0)

_VERTEX = """
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 uv_and_opacity;
uniform mat4 clip;
centroid out vec3 surface;
void main() {
    gl_Position = clip * vec4(position, 1.0);
    surface = uv_and_opacity;
}
"""
_FRAGMENT = """
centroid in vec3 surface;
uniform sampler2D base, detail;
uniform vec4 background;
out vec4 colour;
void main() {
    // The bias keeps a face sharp where the nearest mipmap would be smaller than its picture.
    vec3 rgb = texture(base, surface.xy, -1.0).rgb + 2.0 * (texture(detail, surface.xy).rgb - 128.0 / 255.0);
    colour = mix(background, vec4(rgb, 1.0), surface.z);
}
"""


def avatar_program() -> Program:
    return Program(_VERTEX, _FRAGMENT)


class AvatarRenderer:
    """Holds a look on the GPU. Compiling is slow in software, so many can borrow one `avatar_program`."""

    def __init__(self, look: Look, borrowed: Program | None = None) -> None:
        self._look = look
        self._uploaded: Surface | None = None
        self._program, self._borrowed = borrowed or avatar_program(), borrowed
        self._mesh = Mesh(look.faces, np.zeros((len(look.uvs), 3)), np.c_[look.uvs, look.opacity])
        self._base = Texture(look.texture, mipmaps=True)
        self._detail = Texture(np.full((DETAIL_SIZE, DETAIL_SIZE, 3), 128, np.uint8))

    def draw(
        self, surface: Surface, head: RigidPose, camera: Camera, background: tuple[float, ...] = BACKGROUND
    ) -> None:
        """Draw into the current target. The bust's lower edge fades into `background`."""
        self._mesh.write(0, pose_bust(surface.vertices, self._look.head_share, self._look.neck, head))
        self._upload(surface)
        self._program.use(clip=camera.clip_matrix(), base=self._base, detail=self._detail, background=background)
        GL.glEnable(GL.GL_CULL_FACE)
        self._mesh.draw()
        GL.glDisable(GL.GL_CULL_FACE)

    def _upload(self, surface: Surface) -> None:
        if surface is not self._uploaded:
            self._detail.write(surface.detail)
            self._uploaded = surface

    def release(self) -> None:
        for part in (self._mesh, self._base, self._detail):
            part.release()
        if not self._borrowed:
            self._program.release()
