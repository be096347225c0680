"""Interpolates any per-vertex values over a mesh's picture or over its atlas, with OpenGL."""

import functools

import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import Mesh, Program, Target, release_all
from ...scene.camera import Camera


@functools.cache
def _program() -> Program:
    return Program(
        """layout(location = 0) in vec3 position; layout(location = 1) in vec3 value;
        uniform mat4 clip; out vec3 mixed;
        void main() { gl_Position = clip * vec4(position, 1.0); mixed = value; }""",
        "in vec3 mixed; out vec4 colour; void main() { colour = vec4(mixed, 1.0); }",
    )


def rasterise(faces: np.ndarray, points: np.ndarray, values: np.ndarray, clip: np.ndarray, size: tuple) -> np.ndarray:
    make_headless_current()
    mesh, target = Mesh(faces, points, values), Target(size, floats=True)
    target.begin()
    GL.glDisable(GL.GL_CULL_FACE)
    _program().use(clip=clip)
    mesh.draw()
    image = target.read()
    release_all(mesh, target)
    return image


def in_picture(faces: np.ndarray, vertices: np.ndarray, values: np.ndarray, camera: Camera) -> np.ndarray:
    """Render per-vertex `values`, (V, 3), from `camera`: (height, width, 4), with alpha 1 where the mesh is."""
    return rasterise(faces, vertices, values, camera.clip_matrix(), (camera.width, camera.height))
