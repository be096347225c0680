"""Interpolates any per-vertex values over a mesh's picture or over its atlas, with OpenGL."""

import functools

import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import SOLID_FRAGMENT, SOLID_VERTEX, Mesh, Program, Target, release_all
from ...scene.camera import Camera


@functools.cache
def _program() -> Program:
    return Program(SOLID_VERTEX, SOLID_FRAGMENT % "colour = vec4(facing, 1.0);")  # values go as normals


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
