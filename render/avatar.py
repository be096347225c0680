"""Draws one avatar."""

import numpy as np
from OpenGL import GL

from ..scene.avatar import DETAIL_SIZE, Look, Surface
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.resting import resting_body
from ..scene.skeleton import BodyPose
from ..scene.skin import Skin
from .gl import Mesh, Program, Texture

BACKGROUND = (0.36, 0.38, 0.42, 1.0)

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
        self._look, figure = look, look.figure
        self._skin, self._faces = Skin(figure), np.concatenate([look.faces, figure.faces])
        self._body: BodyPose | None = None
        self._head: RigidPose | None = None
        self._skinned: dict[bool, tuple[np.ndarray, np.ndarray]] = {}
        self._uploaded: Surface | None = None
        self._program, self._borrowed = borrowed or avatar_program(), borrowed
        uvs = np.pad(look.uvs, ((0, len(figure.vertices) - len(look.uvs)), (0, 0)))
        self._mesh = Mesh(self._faces, figure.vertices, figure.normals, uvs, figure.colours / 255)
        self._base = Texture(look.texture, mipmaps=True)
        self._detail = Texture(np.full((DETAIL_SIZE, DETAIL_SIZE, 3), 128, np.uint8))

    def draw(
        self, surface: Surface, head: RigidPose, camera: Camera, body: BodyPose | None = None, headless: bool = False
    ) -> None:
        """Draw into the current target. With no `body`, it rests."""
        if not (body and body is self._body and head is self._head):  # a headset draws one pose for each eye
            self._moves = self._look.figure.bone_moves(body or resting_body(head, 0), head)
            self._body, self._head, self._skinned = body, head, {}
        if headless not in self._skinned:
            self._skinned[headless] = self._skin.posed(self._moves, headless)
        self._posed, normals = self._skinned[headless][0].copy(), self._skinned[headless][1]
        if not headless:  # an expression moves only what the head carries
            expression = surface.vertices - self._look.decoder["mesh_rest"]
            self._posed[: len(expression)] += expression @ head.rotation.T.astype(np.float32)
        self._mesh.write(0, self._posed)
        self._mesh.write(1, normals)
        self._upload(surface)
        self._program.use(clip=camera.clip_matrix(), eye=camera.pose.position, base=self._base, detail=self._detail)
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
