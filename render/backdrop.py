"""A picture behind the people."""

import cv2
import numpy as np
from OpenGL import GL

from .cards import Card, CardRenderer
from .gl import Target, release_all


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
