"""The clay figure that takes the place of an avatar which has not come."""

import numpy as np

from ..scene.bust import pose_bust
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from .furniture import SOLID_VERTEX
from .gl import Mesh, Program
from .shapes import joined, pillow

_NECK_M = np.array([0, -0.1, -0.1])
_FRAGMENT = """
centroid in vec3 place, facing;
out vec4 colour;
void main() {
    colour = vec4(vec3(0.62, 0.66, 0.72) * (0.55 + 0.45 * dot(normalize(facing), vec3(-0.253, 0.658, 0.709))), 1.0);
}
"""


class StandIn:
    def __init__(self) -> None:
        head, nose = pillow((0, 0, -0.08), (0.077, 0.108, 0.095)), pillow((0, -0.025, 0.008), (0.013, 0.028, 0.02))
        neck, chest = pillow((0, -0.12, -0.1), (0.045, 0.09, 0.045)), pillow((0, -0.46, -0.1), (0.2, 0.31, 0.095), 0.6)
        self._solid = solid = joined([head, nose, neck, chest])
        self._head_share = (np.arange(len(solid.vertices)) < 2 * len(head.vertices)).astype(float)
        self._program, self._mesh = Program(SOLID_VERTEX, _FRAGMENT), Mesh(solid.faces, solid.vertices, solid.normals)

    def draw(self, head: RigidPose, camera: Camera) -> None:
        self._mesh.write(0, pose_bust(self._solid.vertices, self._head_share, _NECK_M, head))
        self._program.use(clip=camera.clip_matrix())
        self._mesh.draw()

    def release(self) -> None:
        self._mesh.release()
        self._program.release()
