"""Flat pictures laid into a frame: a backdrop, name tags, and people who are redrawn only now and then."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from OpenGL import GL

from .objects import Mesh, Program, Target, Texture, release_all

_VERTEX = """
layout(location = 0) in vec2 corner;
uniform vec4 box;
uniform float depth;
out vec2 uv;
void main() {
    gl_Position = vec4(mix(box.xy, box.zw, corner), depth, 1.0);
    uv = corner;
}
"""
_FRAGMENT = """
in vec2 uv;
uniform sampler2D picture;
out vec4 colour;
void main() { colour = texture(picture, uv); }
"""


class Card:
    """An RGBA picture whose colours are already multiplied by its alpha."""

    def __init__(self) -> None:
        self.texture, self.size = Texture(np.zeros((1, 1, 4), np.uint8)), (1, 1)
        self._target: Target | None = None

    def write(self, image: np.ndarray) -> None:
        self.texture.write(image)
        self.size = image.shape[1], image.shape[0]

    @contextmanager
    def drawing(self, size: tuple[int, int]) -> Iterator[None]:
        """Send the block's drawing to the card. It leaves another target current."""
        fine = 2 * size[0], 2 * size[1]  # shrinking this is cheaper in software than multisampling
        if self._target and self._target.size != fine:
            self._target.release()
            self._target = None
        self._target = self._target or Target(fine)
        self._target.begin()
        yield
        self.write(cv2.resize(self._target.read()[::-1], size, interpolation=cv2.INTER_AREA)[::-1])

    def release(self) -> None:
        self.texture.release()
        if self._target:
            self._target.release()


class CardRenderer:
    def __init__(self) -> None:
        self._program = Program(_VERTEX, _FRAGMENT)
        self._square = Mesh(np.array([[0, 1, 2], [0, 2, 3]]), np.array([[0.0, 0], [0, 1], [1, 1], [1, 0]]))

    @contextmanager
    def laying(self) -> Iterator[None]:
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFunc(GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
        GL.glDepthMask(False)
        yield
        GL.glDepthMask(True)
        GL.glDisable(GL.GL_BLEND)

    def draw(self, card: Card, corner: tuple[int, int], frame: tuple[int, int], depth: float = -1.0) -> None:
        """Within `laying`: put the card's top left at the pixel `corner`. `depth` is OpenGL's, from -1 to 1."""
        left, right = (2 * x / frame[0] - 1 for x in (corner[0], corner[0] + card.size[0]))
        top, bottom = (1 - 2 * y / frame[1] for y in (corner[1], corner[1] + card.size[1]))
        self._program.use(box=(left, top, right, bottom), depth=depth, picture=card.texture)
        self._square.draw()

    def release(self) -> None:
        self._program.release()
        self._square.release()


class Backdrop:
    def __init__(self, picture: np.ndarray) -> None:
        """`picture` is (height, width, 3) uint8."""
        self._picture, self._card, self._cards = picture, Card(), CardRenderer()
        self._flat: Target | None = None

    def draw(self, target: Target, multisampled: bool) -> None:
        """Fill `target`, which is current, with as much of the picture's middle as has its shape."""
        if not (self._flat and self._flat.size == target.size):
            self._fit(target.size)
        assert self._flat
        if not multisampled:  # in software a copy costs far less than a draw
            self._flat.copy_to(target.framebuffer)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, target.framebuffer)
        if multisampled:
            self._lay()

    def release(self) -> None:
        release_all(self._card, self._cards, self._flat)

    def _fit(self, size: tuple[int, int]) -> None:
        height, width = self._picture.shape[:2]
        zoom = max(size[0] / width, size[1] / height)
        left, top = (int((whole - side / zoom) / 2) for whole, side in zip((width, height), size, strict=True))
        middle = self._picture[top : height - top, left : width - left]
        self._card.write(cv2.resize(middle, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC))
        if self._flat:
            self._flat.release()
        self._flat = Target(size)
        self._flat.begin()
        self._lay()

    def _lay(self) -> None:
        with self._cards.laying():
            self._cards.draw(self._card, (0, 0), self._card.size)
