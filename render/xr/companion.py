"""The desktop's window while a headset is worn. It shows what one eye sees, and never holds a frame back."""

import math

from ..gl import Target
from ..window import Window

# isort: split
import glfw
from OpenGL import GL

PERIOD_S = 1 / 30
USUAL_SIZE = 960, 720


class Companion:
    def __init__(self, window: Window, size: tuple[int, int] | None) -> None:
        self._window, self._size, self._shown_s = window, size or USUAL_SIZE, -math.inf
        self._plain: Target | None = None  # a multisampled picture cannot be scaled as it is copied

    def due(self, now_s: float) -> bool:
        """Take in events, and say whether it is time for another picture."""
        glfw.poll_events()
        if self._shown_s == -math.inf and not glfw.get_window_attrib(self._window.handle, glfw.VISIBLE):
            self._window.show(self._size)
        if self._window.hidden or now_s - self._shown_s < PERIOD_S:
            return False
        self._shown_s = now_s
        return True

    def show(self, picture: Target) -> None:
        """Fill the window with the picture's middle."""
        if self._plain is None or self._plain.size != picture.size:
            self.release()
            self._plain = Target(picture.size)
        picture.copy_to(self._plain.framebuffer)
        size = self._window.size
        zoom = max(size[0] / picture.size[0], size[1] / picture.size[1])
        x, y = (round((whole - side / zoom) / 2) for whole, side in zip(picture.size, size, strict=True))
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._plain.framebuffer)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, 0)
        source = x, y, picture.size[0] - x, picture.size[1] - y
        GL.glBlitFramebuffer(*source, 0, 0, *size, GL.GL_COLOR_BUFFER_BIT, GL.GL_LINEAR)
        glfw.swap_interval(0)
        self._window.present()
        glfw.swap_interval(1)

    def release(self) -> None:
        if self._plain:
            self._plain.release()
        self._plain = None
