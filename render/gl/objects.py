"""The OpenGL objects that all drawing needs. Each wants a current context, and is freed by `release`.

Pictures are arrays with their top row first, and a texture's v runs down its rows.
"""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from OpenGL import GL

_CHANNELS = {1: (GL.GL_RED, GL.GL_R8), 3: (GL.GL_RGB, GL.GL_RGBA8), 4: (GL.GL_RGBA, GL.GL_RGBA8)}
_SET_FLOATS: dict[int, Any] = {1: GL.glUniform1f, 2: GL.glUniform2f, 3: GL.glUniform3f, 4: GL.glUniform4f}
QUAD = np.array([[0, 1, 2], [0, 2, 3]])  # the two triangles over four corners that go round
# Shaders for a mesh with positions, and perhaps normals, in one colour or with a body to fill in.
SOLID_VERTEX = """
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
uniform mat4 clip;
centroid out vec3 place, facing;
void main() {
    gl_Position = clip * vec4(position, 1.0);
    place = position;
    facing = normal;
}
"""
FLAT_FRAGMENT = "uniform vec4 tint; out vec4 colour; void main() { colour = tint; }"
SOLID_FRAGMENT = "centroid in vec3 place, facing; uniform vec3 tint; out vec4 colour; void main() { %s }"


def release_all(*parts: Any) -> None:
    for part in filter(None, parts):
        part.release()


class Resource:
    """Holds OpenGL objects, and frees each `Resource` in its attributes, lists and dicts, unless it is `borrowed`."""

    borrowed: tuple[str, ...] = ()  # the attributes' names

    def release(self) -> None:
        for value in [value for name, value in vars(self).items() if name not in self.borrowed]:
            parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            release_all(*(part for part in parts if isinstance(part, Resource)))


@contextmanager
def blending(depth_test: bool = True, depth_write: bool = False) -> Iterator[None]:
    """Blend the block's drawing, whose colours are premultiplied by alpha, over the target."""
    GL.glEnable(GL.GL_BLEND)
    GL.glBlendFunc(GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
    (GL.glEnable if depth_test else GL.glDisable)(GL.GL_DEPTH_TEST)
    GL.glDepthMask(depth_write)
    yield
    GL.glDisable(GL.GL_BLEND)
    GL.glEnable(GL.GL_DEPTH_TEST)
    GL.glDepthFunc(GL.GL_LESS)
    GL.glDepthMask(True)


@contextmanager
def only_within(rectangle: Iterable[int], height: int) -> Iterator[None]:
    """Limit the block's drawing to a rectangle, as for `scissor`."""
    scissor(rectangle, height)
    yield
    GL.glDisable(GL.GL_SCISSOR_TEST)


def scissor(rectangle: Iterable[int], height: int) -> None:
    """Limit drawing to left, top, right and bottom in a picture of this height, until the scissor test is disabled."""
    left, top, right, bottom = map(int, rectangle)
    GL.glEnable(GL.GL_SCISSOR_TEST)
    GL.glScissor(left, height - bottom, max(right - left, 0), max(bottom - top, 0))


def renderer_name() -> str:
    return str(GL.glGetString(GL.GL_RENDERER).decode())


class Sampled(Resource):
    """A texture of any kind."""

    kind = GL.GL_TEXTURE_2D

    def __init__(self) -> None:
        self.handle = int(GL.glGenTextures(1))
        GL.glBindTexture(self.kind, self.handle)

    def wrap(self, across: int, down: int) -> None:
        GL.glBindTexture(self.kind, self.handle)
        GL.glTexParameteri(self.kind, GL.GL_TEXTURE_WRAP_S, int(across))
        GL.glTexParameteri(self.kind, GL.GL_TEXTURE_WRAP_T, int(down))

    def release(self) -> None:
        GL.glDeleteTextures([self.handle])


class Texture(Sampled):
    """An 8-bit picture, (height, width, 1, 3 or 4), sampled bilinearly."""

    def __init__(self, image: np.ndarray, mipmaps: bool = False) -> None:
        super().__init__()
        self._shape: tuple[int, ...] = ()
        self._mipmaps = mipmaps
        self.write(image)
        shrink = GL.GL_LINEAR_MIPMAP_NEAREST if mipmaps else GL.GL_LINEAR
        GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_MIN_FILTER, shrink)
        self.wrap(GL.GL_CLAMP_TO_EDGE, GL.GL_CLAMP_TO_EDGE)

    def write(self, image: np.ndarray) -> None:
        image = np.ascontiguousarray(image, np.uint8)
        height, width, channels = image.shape
        layout, storage = _CHANNELS[channels]
        GL.glBindTexture(GL.GL_TEXTURE_2D, self.handle)
        GL.glPixelStorei(GL.GL_UNPACK_ALIGNMENT, 1)
        if image.shape == self._shape:
            GL.glTexSubImage2D(GL.GL_TEXTURE_2D, 0, 0, 0, width, height, layout, GL.GL_UNSIGNED_BYTE, image)
        else:
            GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, storage, width, height, 0, layout, GL.GL_UNSIGNED_BYTE, image)
            self._shape = image.shape
        if self._mipmaps:
            GL.glGenerateMipmap(GL.GL_TEXTURE_2D)


class Program(Resource):
    """A vertex and a fragment shader in GLSL 3.30, less the version line."""

    def __init__(self, vertex: str, fragment: str) -> None:
        self._handle, self._locations, self._units = GL.glCreateProgram(), dict[str, int](), dict[str, int]()
        for kind, source in ((GL.GL_VERTEX_SHADER, vertex), (GL.GL_FRAGMENT_SHADER, fragment)):
            shader = GL.glCreateShader(kind)
            GL.glShaderSource(shader, "#version 330 core\n" + source)
            GL.glCompileShader(shader)
            if not GL.glGetShaderiv(shader, GL.GL_COMPILE_STATUS):
                raise RuntimeError(GL.glGetShaderInfoLog(shader))
            GL.glAttachShader(self._handle, shader)
            GL.glDeleteShader(shader)
        GL.glLinkProgram(self._handle)
        if not GL.glGetProgramiv(self._handle, GL.GL_LINK_STATUS):
            raise RuntimeError(GL.glGetProgramInfoLog(self._handle))

    def use(self, **uniforms: Any) -> None:
        """Select the program and set uniforms: textures, floats, vectors, and (4, 4) matrices."""
        GL.glUseProgram(self._handle)
        for name, value in uniforms.items():
            if (location := self._locations.get(name)) is None:
                location = self._locations[name] = GL.glGetUniformLocation(self._handle, name)
            if isinstance(value, Sampled):
                if (unit := self._units.get(name)) is None:
                    unit = self._units[name] = len(self._units)
                    GL.glUniform1i(location, unit)
                GL.glActiveTexture(GL.GL_TEXTURE0 + unit)
                GL.glBindTexture(value.kind, value.handle)
            elif isinstance(value, tuple):  # passing an array costs several times more
                _SET_FLOATS[len(value)](location, *value)
            elif isinstance(value, float):
                GL.glUniform1f(location, value)
            elif np.ndim(value) == 2:
                GL.glUniformMatrix4fv(location, 1, True, np.ascontiguousarray(value, np.float32))
            else:
                values = np.atleast_1d(np.asarray(value, np.float32))
                getattr(GL, f"glUniform{len(values)}fv")(location, 1, values)

    def release(self) -> None:
        GL.glDeleteProgram(self._handle)


class Mesh(Resource):
    """Triangles over vertex attributes, each (vertices, 1 to 4), at locations 0, 1, ... in order. None skips one."""

    def __init__(self, faces: np.ndarray, *attributes: np.ndarray | None) -> None:
        self._array = GL.glGenVertexArrays(1)
        self._buffers = [GL.glGenBuffers(1) for _ in range(len(attributes) + 1)]
        self.write_faces(faces)
        for location, values in enumerate(attributes):
            if values is not None:
                self.write(location, values, GL.GL_STATIC_DRAW)
                GL.glEnableVertexAttribArray(location)
                GL.glVertexAttribPointer(location, values.shape[1], GL.GL_FLOAT, False, 0, None)

    def write_faces(self, faces: np.ndarray) -> None:
        self._count = faces.size
        self.bind()
        GL.glBindBuffer(GL.GL_ELEMENT_ARRAY_BUFFER, self._buffers[-1])
        GL.glBufferData(GL.GL_ELEMENT_ARRAY_BUFFER, np.ascontiguousarray(faces, np.uint32), GL.GL_STATIC_DRAW)

    def write(self, location: int, values: np.ndarray, use: int = GL.GL_STREAM_DRAW) -> None:
        GL.glBindBuffer(GL.GL_ARRAY_BUFFER, self._buffers[location])
        GL.glBufferData(GL.GL_ARRAY_BUFFER, np.ascontiguousarray(values, np.float32), use)

    def bind(self) -> None:
        GL.glBindVertexArray(self._array)

    def draw_depth(self) -> None:
        GL.glColorMask(False, False, False, False)
        self.draw()
        GL.glColorMask(True, True, True, True)

    def draw(self, faces: range | None = None) -> None:
        self.bind()
        first, count = (0, self._count) if faces is None else (3 * faces.start, 3 * len(faces))
        GL.glDrawElements(GL.GL_TRIANGLES, count, GL.GL_UNSIGNED_INT, ctypes.c_void_p(4 * first))

    def release(self) -> None:
        GL.glDeleteBuffers(len(self._buffers), self._buffers)
        GL.glDeleteVertexArrays(1, [self._array])


class Target(Resource):
    """An offscreen picture to draw into: RGBA, in 8 bits or `floats`, with a depth buffer."""

    def __init__(self, size: tuple[int, int], samples: int = 0, floats: bool = False) -> None:
        self.size, self._floats = size, floats
        self._resolved = Target(size, floats=floats) if samples else None
        self.framebuffer, self._buffers = GL.glGenFramebuffers(1), GL.glGenRenderbuffers(2)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self.framebuffer)
        colour = GL.GL_RGBA32F if floats else GL.GL_RGBA8
        layouts = ((colour, GL.GL_COLOR_ATTACHMENT0), (GL.GL_DEPTH_COMPONENT24, GL.GL_DEPTH_ATTACHMENT))
        for buffer, (storage, slot) in zip(self._buffers, layouts, strict=True):
            GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, buffer)
            GL.glRenderbufferStorageMultisample(GL.GL_RENDERBUFFER, samples, storage, *size)
            GL.glFramebufferRenderbuffer(GL.GL_FRAMEBUFFER, slot, GL.GL_RENDERBUFFER, buffer)

    def begin(self, colour: tuple[float, ...] = (0, 0, 0, 0), depth: bool = True) -> None:
        """Clear to the RGBA `colour`, and the `depth` too, and send drawing here, with the depth test on."""
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self.framebuffer)
        GL.glViewport(0, 0, *self.size)
        GL.glEnable(GL.GL_DEPTH_TEST)
        GL.glClearColor(*colour)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT | GL.GL_DEPTH_BUFFER_BIT * depth)

    def copy_to(self, framebuffer: int, left: int = 0, bottom: int = 0, scale: float = 1) -> None:
        """Copy the picture to a framebuffer, `left` and `bottom` pixels in from those edges; 0 is the window's."""
        self._resolve()._blit(framebuffer, left, bottom, scale)

    def read(self) -> np.ndarray:
        """The picture, (height, width, 4), as uint8 or float32."""
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._resolve().framebuffer)
        image = np.empty((self.size[1], self.size[0], 4), np.float32 if self._floats else np.uint8)
        GL.glReadPixels(0, 0, *self.size, GL.GL_RGBA, GL.GL_FLOAT if self._floats else GL.GL_UNSIGNED_BYTE, image)
        return image[::-1]

    def _resolve(self) -> "Target":
        if self._resolved:
            self._blit(self._resolved.framebuffer)
        return self._resolved or self

    def _blit(self, framebuffer: int, left: int = 0, bottom: int = 0, scale: float = 1) -> None:
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self.framebuffer)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, framebuffer)
        place = left, bottom, left + round(scale * self.size[0]), bottom + round(scale * self.size[1])
        GL.glBlitFramebuffer(
            0, 0, *self.size, *place, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST if scale == 1 else GL.GL_LINEAR
        )

    def release(self) -> None:
        super().release()
        GL.glDeleteRenderbuffers(2, self._buffers)
        GL.glDeleteFramebuffers(1, [self.framebuffer])


def resized(target: Target | None, size: tuple[int, int]) -> Target:
    """`target` if it has this size, and else a new one in its place."""
    if target and target.size == size:
        return target
    release_all(target)
    return Target(size)
