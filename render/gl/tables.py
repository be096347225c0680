"""Textures that hold a shader's numbers: flat tables, stacks of pictures, and pictures that a pass draws into."""

from collections.abc import Sequence

import numpy as np
from OpenGL import GL

from .objects import Sampled

_NOUGHTS = np.zeros(3, np.float32)


class Table(Sampled):
    """A buffer texture of floats, which a `samplerBuffer` fetches four at a time."""

    kind = GL.GL_TEXTURE_BUFFER

    def __init__(self, values: np.ndarray) -> None:
        """`values` are float16 or float32, and later ones must be of the same type."""
        super().__init__()
        self._buffer = GL.glGenBuffers(1)
        self.write(values, GL.GL_STATIC_DRAW)
        GL.glTexBuffer(self.kind, GL.GL_RGBA16F if values.dtype == np.float16 else GL.GL_RGBA32F, self._buffer)

    def write(self, values: np.ndarray, use: int) -> None:
        GL.glBindBuffer(self.kind, self._buffer)
        GL.glBufferData(self.kind, np.ascontiguousarray(values).reshape(-1).view(np.uint8), use)

    def release(self) -> None:
        super().release()
        GL.glDeleteBuffers(1, [self._buffer])


class FrameData(Table):
    """A buffer texture of everyone's poses and weights for one frame, uploaded in one piece."""

    def __init__(self) -> None:
        super().__init__(np.zeros(4, np.float32))
        self.clear()

    def clear(self) -> None:
        self._parts: list[np.ndarray] = []
        self._length = self._sent = 0

    def add(self, values: np.ndarray) -> float:
        """Append `values`, and return the index of their first texel as a float, for a uniform."""
        start, spare = self._length, -values.size % 4
        self._parts += values.ravel(), _NOUGHTS[:spare]
        self._length += (values.size + spare) // 4
        return float(start)

    def send(self) -> None:
        if self._sent != self._length:
            self._parts, self._sent = [np.concatenate(self._parts, dtype=np.float32)], self._length
            self.write(self._parts[0], GL.GL_STREAM_DRAW)


class Layers(Sampled):
    """RGB pictures, (layers, height, width, 3) uint8, with `halvings` mipmaps, for a `sampler2DArray` to fetch from."""

    kind = GL.GL_TEXTURE_2D_ARRAY

    def __init__(self, pictures: np.ndarray, halvings: int) -> None:
        super().__init__()
        GL.glPixelStorei(GL.GL_UNPACK_ALIGNMENT, 1)
        GL.glTexImage3D(self.kind, 0, GL.GL_RGBA8, *pictures.shape[2::-1], 0, GL.GL_RGB, GL.GL_UNSIGNED_BYTE, pictures)
        GL.glTexParameteri(self.kind, GL.GL_TEXTURE_MAX_LEVEL, halvings)
        GL.glGenerateMipmap(self.kind)


class Drawable(Sampled):
    """An RGBA texture, in 8 bits or `floats`, to draw into and then sample. Making it changes the target."""

    def __init__(self, size: tuple[int, int], colour: Sequence[float] = (0, 0, 0, 0), floats: bool = False) -> None:
        super().__init__()
        self.size, self._framebuffer = size, GL.glGenFramebuffers(1)
        self.begin()
        self.attach(self, GL.GL_COLOR_ATTACHMENT0, GL.GL_RGBA32F if floats else GL.GL_RGBA8, GL.GL_RGBA)
        GL.glClearColor(*colour)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)

    def attach(self, texture: Sampled, slot: int, storage: int, layout: int) -> None:
        """After `begin`: give `texture` this size, and draw into it too."""
        texture.wrap(GL.GL_CLAMP_TO_EDGE, GL.GL_CLAMP_TO_EDGE)
        GL.glTexImage2D(self.kind, 0, storage, *self.size, 0, layout, GL.GL_FLOAT, None)
        GL.glTexParameteri(self.kind, GL.GL_TEXTURE_MIN_FILTER, GL.GL_LINEAR)
        GL.glFramebufferTexture2D(GL.GL_FRAMEBUFFER, slot, self.kind, texture.handle, 0)

    def begin(self) -> None:
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._framebuffer)
        GL.glViewport(0, 0, *self.size)

    def release(self) -> None:
        super().release()
        GL.glDeleteFramebuffers(1, [self._framebuffer])
