"""Draws one avatar."""

import numpy as np
from OpenGL import GL

from ..scene.avatar import DETAIL_SIZE, Look, Surface
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.resting import resting_body
from ..scene.skeleton import ANKLES, ELBOWS, KNEES, SPINE, WRISTS, BodyPose
from .gl import Program, Texture
from .skinned import SkinnedMesh

BACKGROUND = (0.36, 0.38, 0.42, 1.0)
# While these joints are well below the picture, a third of the triangles need not be posed or drawn.
_LOWER_JOINTS, _CLEAR_M, _CLOSE_UP_END_M = [SPINE, *ELBOWS, *WRISTS, *KNEES, *ANKLES], 0.2, -0.47

_VERTEX = """
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 3) in vec4 cloth;
uniform mat4 clip;
uniform vec3 eye;
centroid out vec2 texel;
centroid out vec4 lit;
void main() {
    gl_Position = clip * vec4(position, 1.0);
    texel = uv;
    // The texture holds the room's own light. Cloth is lit from the viewer and above, so that its front keeps the
    // colour that was filmed, and its form shows from every side.
    vec3 facing = normal / max(length(normal), 1e-6);
    float light = (0.6 + 0.45 * max(dot(facing, normalize(eye - position)), 0.0)) * (1.0 + 0.2 * facing.y);
    lit = vec4((cloth.rgb + 0.06) * light - 0.06, cloth.a);
}
"""
_FRAGMENT = """
centroid in vec2 texel;
centroid in vec4 lit;
uniform sampler2D base, detail;
out vec4 colour;
void main() {
    // The bias keeps a face sharp where the nearest mipmap would be smaller than its picture.
    vec3 rgb = texture(base, texel, -1.0).rgb + 2.0 * (texture(detail, texel).rgb - 128.0 / 255.0);
    colour = vec4(mix(lit.rgb, rgb, lit.a), 1.0);
}
"""


def avatar_program() -> Program:
    return Program(_VERTEX, _FRAGMENT)


class AvatarRenderer:
    """Holds a look on the GPU. Compiling is slow in software, so many can borrow one `avatar_program`."""

    def __init__(self, look: Look, borrowed: Program | None = None) -> None:
        self._look, self._meshes = look, dict[bool, SkinnedMesh]()
        self._body: BodyPose | None = None
        self._head: RigidPose | None = None
        self._uploaded: Surface | None = None
        self._program, self._borrowed = borrowed or avatar_program(), borrowed
        self._base = Texture(look.texture, mipmaps=True)
        self._detail = Texture(np.full((DETAIL_SIZE, DETAIL_SIZE, 3), 128, np.uint8))

    def draw(
        self, surface: Surface, head: RigidPose, camera: Camera, body: BodyPose | None = None, headless: bool = False
    ) -> None:
        """Draw into the current target. With no `body`, it rests."""
        figure, clip = self._look.figure, camera.clip_matrix()
        if not (body and body is self._body and head is self._head):
            self._body, self._head, self._moves = body, head, figure.bone_moves(body or resting_body(head, 0), head)
        bottom = clip[3] + clip[1]  # the plane of the picture's lower edge
        joints = (
            self._moves[_LOWER_JOINTS] @ np.c_[figure.joints[_LOWER_JOINTS], np.ones(len(_LOWER_JOINTS))][..., None]
        )[..., 0]
        close_up = bool((joints @ bottom[:3]).max() + bottom[3] < -_CLEAR_M * np.linalg.norm(bottom[:3]))
        if close_up not in self._meshes:
            self._meshes[close_up] = SkinnedMesh(self._look, _CLOSE_UP_END_M if close_up else -np.inf)
        self._drawn = self._meshes[close_up]
        self._drawn.pose(self._moves, surface.vertices, head, headless)
        self._upload(surface)
        self._program.use(clip=clip, eye=camera.pose.position, base=self._base, detail=self._detail)
        GL.glEnable(GL.GL_CULL_FACE)
        self._drawn.mesh.draw()
        GL.glDisable(GL.GL_CULL_FACE)

    def _upload(self, surface: Surface) -> None:
        if surface is not self._uploaded:
            self._detail.write(surface.detail)
            self._uploaded = surface

    def release(self) -> None:
        for part in (self._base, self._detail):
            part.release()
        for skinned in self._meshes.values():
            skinned.mesh.release()
        if not self._borrowed:
            self._program.release()
