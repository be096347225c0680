"""Flat pictures laid into a frame: a backdrop, name tags, and people who are redrawn only now and then."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from OpenGL import GL

from .objects import QUAD, Mesh, Program, Resource, Target, Texture, blending, release_all, resized

BOX_VERTEX = """
layout(location = 0) in vec2 corner;
uniform vec4 box;
uniform float depth;
out vec2 uv;
void main() {
    gl_Position = vec4(mix(box.xy, box.zw, corner), depth, 1.0);
    uv = corner;
}
"""
PICTURE_FRAGMENT = """
in vec2 uv;
uniform sampler2D picture;
out vec4 colour;
void main() { colour = texture(picture, uv, -0.5); }  // the bias keeps a picture with mipmaps sharp
"""


class Card(Resource):
    """An RGBA picture whose colours are already multiplied by its alpha."""

    def __init__(self, mipmaps: bool = False) -> None:
        self.texture, self.size = Texture(np.zeros((1, 1, 4), np.uint8), mipmaps), (1, 1)
        self._target: Target | None = None

    def write(self, image: np.ndarray) -> None:
        self.texture.write(image)
        self.size = image.shape[1], image.shape[0]

    @contextmanager
    def drawing(self, size: tuple[int, int]) -> Iterator[None]:
        """Render the block's drawing into the card, supersampled. It changes the current target."""
        fine = 2 * size[0], 2 * size[1]  # shrinking this is cheaper in software than multisampling
        self._target = resized(self._target, fine)
        self._target.begin()
        yield
        self.write(cv2.resize(self._target.read()[::-1], size, interpolation=cv2.INTER_AREA)[::-1])


class CardRenderer(Resource):
    def __init__(self) -> None:
        self._program = Program(BOX_VERTEX, PICTURE_FRAGMENT)
        self._square = Mesh(QUAD, np.array([[0.0, 0], [0, 1], [1, 1], [1, 0]]))

    def draw(self, card: Card, corner: tuple[int, int], frame: tuple[int, int], depth: float = -1.0) -> None:
        """Inside `blending`, draw a card with its top left at the pixel `corner`. `depth` is from -1 to 1."""
        left, right = (2 * x / frame[0] - 1 for x in (corner[0], corner[0] + card.size[0]))
        top, bottom = (1 - 2 * y / frame[1] for y in (corner[1], corner[1] + card.size[1]))
        self._program.use(box=(left, top, right, bottom), depth=depth, picture=card.texture)
        self._square.draw()


class CardCache(Resource):
    """Cards that are painted once, and kept for as long as every frame uses them."""

    def __init__(self, mipmaps: bool = False) -> None:
        self._mipmaps = mipmaps
        self._used: dict[Hashable, Card] = {}
        self._earlier: dict[Hashable, Card] = {}

    def get(self, paint: Callable[..., np.ndarray], *arguments: Hashable) -> Card:
        if (key := (paint, arguments)) in self._earlier:
            self._used[key] = self._earlier.pop(key)
        elif key not in self._used:
            self._used[key] = Card(self._mipmaps)
            self._used[key].write(paint(*arguments))
        return self._used[key]

    def end_frame(self) -> None:
        release_all(*self._earlier.values())
        self._earlier, self._used = self._used, {}


class Backdrop(Resource):
    def __init__(self, picture: np.ndarray) -> None:
        """`picture` is (height, width, 3) uint8."""
        self._picture, self._card, self._cards = picture, Card(), CardRenderer()
        self._flat: Target | None = None

    def draw(self, target: Target, multisampled: bool) -> None:
        """Fill the current `target` with the picture, cropped about its middle to the target's shape."""
        if not (self._flat and self._flat.size == target.size):
            self._fit(target.size)
        assert self._flat
        if not multisampled:  # in software a copy costs far less than a draw
            self._flat.copy_to(target.framebuffer)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, target.framebuffer)
        if multisampled:
            self._lay()

    def _fit(self, size: tuple[int, int]) -> None:
        height, width = self._picture.shape[:2]
        zoom = max(size[0] / width, size[1] / height)
        left, top = (int((whole - side / zoom) / 2) for whole, side in zip((width, height), size, strict=True))
        middle = self._picture[top : height - top, left : width - left]
        self._card.write(cv2.resize(middle, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC))
        self._flat = resized(self._flat, size)
        self._flat.begin()
        self._lay()

    def _lay(self) -> None:
        with blending():
            self._cards.draw(self._card, (0, 0), self._card.size)
