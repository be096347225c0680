"""Draws the board's paper, or in its place a slide or a shared screen."""

import numpy as np

from ...scene.camera import Camera
from ..gl.cards import PICTURE_FRAGMENT
from ..gl.objects import FLAT_FRAGMENT, QUAD, Mesh, Program, Resource, Texture

_VERTEX = """
layout(location = 0) in vec2 corner;
uniform mat4 clip;
uniform vec3 place;  // its width and height, and how far it is behind the ink
out vec2 uv;
void main() {
    gl_Position = clip * vec4((corner - 0.5) * vec2(place.x, -place.y), -place.z, 1.0);
    uv = corner;
}
"""


class BoardRenderer(Resource):
    def __init__(self) -> None:
        self._pictured, self._plain = Program(_VERTEX, PICTURE_FRAGMENT), Program(_VERTEX, FLAT_FRAGMENT)
        self._square = Mesh(QUAD, np.array([[0.0, 0], [0, 1], [1, 1], [1, 0]]))
        self._pixels = np.zeros((1, 1, 3), np.uint8)
        self._texture = Texture(self._pixels, mipmaps=True)

    def draw(self, camera: Camera, paper: np.ndarray | tuple[int, ...], size_m: np.ndarray, behind_m: float) -> None:
        """`paper` is a colour, or pixels, which are uploaded when they are another array. `camera` is the board's."""
        place = {"clip": camera.clip_matrix(), "place": (*size_m.tolist(), behind_m)}
        if isinstance(paper, tuple):
            self._plain.use(**place, tint=tuple(part / 255 for part in paper))
        else:
            if paper is not self._pixels:
                self._texture.write(paper)
                self._pixels = paper
            self._pictured.use(**place, picture=self._texture)
        self._square.draw()
