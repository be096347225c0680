"""Interpolates any per-vertex values over a mesh's picture or over its atlas, with OpenGL."""

import functools

import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import Mesh, Program, Target
from ...scene.camera import Camera

# From (u, v, 0), with v running down, to clip space.
ATLAS_CLIP = np.array([[2, 0, 0, -1], [0, -2, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]], np.float32)


@functools.cache
def _program() -> Program:
    return Program(
        """layout(location = 0) in vec3 position; layout(location = 1) in vec3 value;
        uniform mat4 clip; out vec3 mixed;
        void main() { gl_Position = clip * vec4(position, 1.0); mixed = value; }""",
        "in vec3 mixed; out vec4 colour; void main() { colour = vec4(mixed, 1.0); }",
    )


def _rasterise(faces: np.ndarray, points: np.ndarray, values: np.ndarray, clip: np.ndarray, size: tuple) -> np.ndarray:
    make_headless_current()
    mesh, target = Mesh(faces, points, values), Target(size, floats=True)
    target.begin()
    GL.glDisable(GL.GL_CULL_FACE)
    _program().use(clip=clip)
    mesh.draw()
    image = target.read()
    mesh.release()
    target.release()
    return image


def in_picture(faces: np.ndarray, vertices: np.ndarray, values: np.ndarray, camera: Camera) -> np.ndarray:
    """(height, width, 4): the nearest surface's `values`, (V, 3), then 1 where there is a surface."""
    return _rasterise(faces, vertices, values, camera.clip_matrix(), (camera.width, camera.height))


def in_atlas(faces: np.ndarray, uvs: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """(size, size, 4): `values`, (V, 3), at each texel, then 1 where the mesh uses the texel."""
    return _rasterise(faces, np.c_[uvs, np.zeros(len(uvs))], values, ATLAS_CLIP, (size, size))
