"""Draws a slide, or a shared screen, in the place of the board's paper."""

import numpy as np

from ...scene.camera import Camera
from ..gl.cards import PICTURE_FRAGMENT
from ..gl.objects import QUAD, Mesh, Program, Resource, Texture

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


class SlideRenderer(Resource):
    def __init__(self) -> None:
        self._program = Program(_VERTEX, PICTURE_FRAGMENT)
        self._square = Mesh(QUAD, np.array([[0.0, 0], [0, 1], [1, 1], [1, 0]]))
        self._pixels = np.zeros((1, 1, 3), np.uint8)
        self._texture = Texture(self._pixels, mipmaps=True)

    def draw(self, camera: Camera, pixels: np.ndarray, size_m: np.ndarray, behind_m: float) -> None:
        """`camera` is in the board's frame. The pixels are uploaded only when they are another array."""
        if pixels is not self._pixels:
            self._texture.write(pixels)
            self._pixels = pixels
        self._program.use(clip=camera.clip_matrix(), place=(*size_m.tolist(), behind_m), picture=self._texture)
        self._square.draw()
