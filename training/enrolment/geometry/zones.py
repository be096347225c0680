"""Where hair, ears and a beard usually are, on the resting template."""

import functools

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ....scene.mesh import smoothstep
from ...common.meshes import smooth_field
from ...common.template import Part, Template

AXIS_Z_M = -0.085  # of the upright line through the skull and the neck
# Depth and height, from the forehead by the temple, down the sideburn, over the ear and on to the nape.
_HAIRLINE_M = np.array([
    [0.06, 0.07], [0.0, 0.072], [-0.014, 0.064], [-0.022, 0.046], [-0.026, 0.028], [-0.039, 0.012], [-0.046, -0.011],
    [-0.054, -0.011], [-0.06, 0.0], [-0.075, 0.006], [-0.09, -0.002], [-0.098, -0.028], [-0.107, -0.055],
    [-0.12, -0.07], [-0.14, -0.077], [-0.3, -0.077],
])  # fmt: skip


@functools.cache
def _hairline_map() -> np.ndarray:
    """The signed distance to the usual hairline, in a side view with a pixel to a millimetre from -0.3 m."""
    y, z = np.mgrid[-0.3:0.2:0.001, -0.3:0.1:0.001]
    inside = y > np.interp(z, *_HAIRLINE_M[::-1].T)
    return (distance_transform_edt(inside, 0.001) - distance_transform_edt(~inside, 0.001)).astype(np.float32)


def into_hair_m(points: np.ndarray) -> np.ndarray:
    """How far `points`, (n, 3) or (rows, columns, 3), lie inside the usual hairline; negative outside it."""
    z, y = (np.atleast_2d(1000 * points[..., axis] + 300).astype(np.float32) for axis in (2, 1))
    return cv2.remap(_hairline_map(), z, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).reshape(points.shape[:-1])


def from_ear(points: np.ndarray) -> np.ndarray:
    """The elliptical distance of `points`, (..., 3), from an ear: 0 in its middle and 1 at its rim."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.hypot((y + 0.025) / 0.03, (z + 0.074 + 0.15 * (y + 0.025)) / 0.018) + 9 * (np.abs(x) < 0.05)


@functools.lru_cache(2)
def ear_heights_m(template: Template) -> np.ndarray:
    """How far each vertex, (V,), stands out sideways from a head that has no ears."""
    near, across = (from_ear(template.vertices) < 1.3) & template.vertices_of(Part.SKIN), template.vertices[:, :1]
    flat = smooth_field(template.laplacian, 1e3 * ~near, across)
    return (np.abs(across) - np.abs(flat))[:, 0] * near


def ear_share(template: Template) -> np.ndarray:
    """How much each vertex, (V,), belongs to an ear, from 0 to 1."""
    hollow = smoothstep(0.85, 0.65, from_ear(template.vertices)) * template.vertices_of(Part.SKIN)
    return np.maximum(smoothstep(0.002, 0.005, ear_heights_m(template)), hollow)


def beard_share(points: np.ndarray) -> np.ndarray:
    """How much `points`, (..., 3), lie where a beard grows: on the jaw, the chin and just under them."""
    _, y, z = np.moveaxis(points, -1, 0)
    throat_m = y + 0.45 * np.minimum(z + 0.03, 0)
    return smoothstep(-0.068, -0.055, z) * smoothstep(-0.02, -0.045, y) * smoothstep(-0.15, -0.13, throat_m)


def under_jaw(points: np.ndarray) -> np.ndarray:
    """How much `points`, (n, 3), lie in the shadow under the jaw, which sets the face off from the neck."""
    _, y, z = points.T
    below_m = np.interp(z, [-0.085, -0.065, -0.05, -0.02, 0.02], [-0.04, -0.058, -0.092, -0.11, -0.124]) - y
    return smoothstep(-0.004, 0.008, below_m) * smoothstep(0.05, 0.012, below_m) * smoothstep(-0.11, -0.075, z)
