"""A tiled floor at y = 0, with a soft shadow under each foot, for people who are shown whole."""

import numpy as np
from OpenGL import GL

from ..scene.camera import Camera
from ..scene.skeleton import ANKLES, HIPS
from .avatar import BACKGROUND
from .gl import Mesh, Program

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


class Floor:
    def __init__(self) -> None:
        self._program = Program(_VERTEX, _FRAGMENT)
        self._square = Mesh(np.array([[0, 1, 2], [0, 2, 3]]), np.array([[-1.0, -1], [-1, 1], [1, 1], [1, -1]]))

    def draw(self, camera: Camera, joints: np.ndarray) -> None:
        """Draw before the person. It hides nothing, so a foot that the motion sinks into it still shows."""
        hips, left, right = joints[[HIPS, *ANKLES]]
        self._program.use(clip=camera.clip_matrix(), hips=hips, left=left, right=right, background=BACKGROUND)
        GL.glDepthMask(False)
        self._square.draw()
        GL.glDepthMask(True)

    def release(self) -> None:
        self._square.release()
        self._program.release()
