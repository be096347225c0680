"""The tiled floor under people who are shown whole, and the clay figure for an avatar that has not arrived."""

import numpy as np
from OpenGL import GL

from ...scene.body.resting import pose_bust
from ...scene.body.skeleton import ANKLES, HIPS
from ...scene.camera import Camera
from ...scene.pose import RigidPose
from ..avatars.avatar import BACKGROUND
from ..gl.objects import QUAD, SOLID_VERTEX, Mesh, Program, Resource
from .furniture import joined, pillow

_VERTEX = """
layout(location = 0) in vec2 corner;
uniform mat4 clip;
uniform vec3 hips;
out vec2 place;
void main() {
    place = hips.xz + 2.5 * corner;
    gl_Position = clip * vec4(place.x, 0.0, place.y, 1.0);
}
"""
_FRAGMENT = """
in vec2 place;
uniform vec3 hips, left, right;
uniform vec4 background;
out vec4 colour;
float shadow(vec3 above) {
    float width = 0.11 + 0.3 * abs(above.y);
    vec2 off = (place - above.xz) / width;
    return 1.0 - 0.06 / width * exp(-dot(off, off));
}
void main() {
    vec2 lines = abs(fract(2.0 * place) - 0.5) / fwidth(2.0 * place);
    float shade = (1.2 - 0.12 * (1.0 - min(min(lines.x, lines.y), 1.0))) * shadow(hips) * shadow(left) * shadow(right);
    colour = vec4(background.rgb * mix(shade, 1.0, smoothstep(0.8, 2.5, distance(place, hips.xz))), 1.0);
}
"""

_NECK_M = np.array([0, -0.1, -0.1])
_CLAY_FRAGMENT = """
centroid in vec3 place, facing;
out vec4 colour;
void main() {
    colour = vec4(vec3(0.62, 0.66, 0.72) * (0.55 + 0.45 * dot(normalize(facing), vec3(-0.253, 0.658, 0.709))), 1.0);
}
"""


class Floor(Resource):
    def __init__(self) -> None:
        self._program = Program(_VERTEX, _FRAGMENT)
        self._square = Mesh(QUAD, np.array([[-1.0, -1], [-1, 1], [1, 1], [1, -1]]))

    def draw(self, camera: Camera, joints: np.ndarray) -> None:
        """Draw before the person. It hides nothing, so a foot that the motion sinks into it still shows."""
        hips, left, right = joints[[HIPS, *ANKLES]]
        self._program.use(clip=camera.clip_matrix(), hips=hips, left=left, right=right, background=BACKGROUND)
        GL.glDepthMask(False)
        self._square.draw()
        GL.glDepthMask(True)


class StandIn(Resource):
    def __init__(self) -> None:
        head, nose = pillow((0, 0, -0.08), (0.077, 0.108, 0.095)), pillow((0, -0.025, 0.008), (0.013, 0.028, 0.02))
        neck, chest = pillow((0, -0.12, -0.1), (0.045, 0.09, 0.045)), pillow((0, -0.46, -0.1), (0.2, 0.31, 0.095), 0.6)
        self._solid = solid = joined([head, nose, neck, chest])
        self._head_share = (np.arange(len(solid.vertices)) < 2 * len(head.vertices)).astype(float)
        self._program, self._mesh = Program(SOLID_VERTEX, _CLAY_FRAGMENT), solid.mesh()

    def draw(self, head: RigidPose, camera: Camera) -> None:
        self._mesh.write(0, pose_bust(self._solid.vertices, self._head_share, _NECK_M, head))
        self._program.use(clip=camera.clip_matrix())
        self._mesh.draw()
