"""Soft shadows, from how much of the sky each vertex sees.

Large lamps cast shadows too soft for a shadow map. So the mesh is drawn once from all round, and a lamp's shadow is
then a weighted mean over the directions near it.
"""

import numpy as np

from ...render.gl import Mesh, Program, Target
from ...scene.mesh import vertex_normals

_COUNT = 72
_SIDE_PX, _REACH_M, _CENTRE = 320, 0.27, np.array([0.0, -0.09, -0.07])
_LAMP_SHARPNESS = 14.0  # a lamp about 45 degrees across
_VERTEX = """
layout(location = 0) in vec3 position;
uniform mat4 to_view;
out float height;
void main() { gl_Position = to_view * vec4(position, 1); height = gl_Position.z; gl_Position.z *= -0.3; }
"""
_FRAGMENT = "in float height; out vec4 colour; void main() { colour = vec4(height + 4); }"


def _spiral(count: int) -> np.ndarray:
    y = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - y * y) * np.sin(turn), y, np.sqrt(1 - y * y) * np.cos(turn)], axis=1)


_DIRECTIONS = _spiral(_COUNT)


def open_sky(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """How open each direction is from each vertex, (V, directions), from 0 to 1. Needs a current context."""
    program, mesh = Program(_VERTEX, _FRAGMENT), Mesh(faces, vertices)
    target = Target((_SIDE_PX, _SIDE_PX), floats=True)
    normals = vertex_normals(vertices, faces)
    # Lifted by about a pixel, or a surface would shadow itself.
    probes = vertices + 0.002 * normals - _CENTRE
    sky = np.empty((len(vertices), _COUNT), np.float32)
    for index, direction in enumerate(_DIRECTIONS):
        across = np.cross((0, 1, 0), direction) / np.hypot(direction[0], direction[2])
        to_view = np.eye(4)
        to_view[:3, :3] = np.stack([across, np.cross(direction, across), direction]) / _REACH_M
        to_view[:3, 3] = -to_view[:3, :3] @ _CENTRE
        target.begin()
        program.use(to_view=to_view)
        mesh.draw()
        x, y, height = to_view[:3, :3] @ probes.T
        row, column = ((np.stack([-y, x]) + 1) * _SIDE_PX / 2).astype(int).clip(0, _SIDE_PX - 1)
        covered_m = (target.read()[row, column, 0] - 4 - height) * _REACH_M
        sky[:, index] = np.where(np.maximum(abs(x), abs(y)) < 1, np.clip(1 - covered_m / 0.004, 0, 1), 1)
    for resource in (program, mesh, target):
        resource.release()

    # The shader already darkens what faces away from a lamp, so below the horizon counts as the mean of above it.
    facing = np.maximum(normals @ _DIRECTIONS.T, 0) + 1e-6
    mean = (sky * facing).sum(axis=1, keepdims=True) / facing.sum(axis=1, keepdims=True)
    return (mean + (sky - mean) * np.minimum(facing * 4, 1)).astype(np.float32)


def lamp_weights(toward: np.ndarray) -> np.ndarray:
    """For two lamps' unit directions, (2, 3), the (directions, 3) means that give their light and the room's."""
    weights = np.column_stack([np.exp(_LAMP_SHARPNESS * (_DIRECTIONS @ toward.T - 1)), np.ones(_COUNT)])
    return (weights / weights.sum(axis=0)).astype(np.float32)
