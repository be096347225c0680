"""A crew-neck shirt with shoulders, for a head model that ends at the collarbones. All is in the head's frame."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from ...scene.mesh import smoothstep

_AROUND = np.linspace(-np.pi, np.pi, 96, endpoint=False)  # from the front, towards the subject's left
_AXIS_Z = -0.088
_BODY_ROWS = 36
# Outlines below the collar: half the width, z at the front and back, and y at the front, sides and back.
_OUTLINES = (
    (0.135, -0.014, -0.195, -0.222, -0.178, -0.172),
    (0.195, 0.008, -0.210, -0.262, -0.208, -0.215),
    (0.228, 0.024, -0.218, -0.315, -0.275, -0.280),
    (0.243, 0.032, -0.218, -0.420, -0.410, -0.410),
    (0.250, 0.028, -0.205, -0.750, -0.750, -0.750),
)


def above_collar(points: np.ndarray) -> np.ndarray:
    """The height, (V,), of `points` over the neckline, which dips towards the front."""
    forward = points[:, 2] - _AXIS_Z
    return points[:, 1] + 0.146 + 0.42 * forward + 1.8 * np.clip(forward, 0, 0.06) ** 2


def neckline(skin: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The ring, (around, 3), where the collar meets the skin."""
    height = above_collar(skin)
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    over, under = edges[(height[edges[:, 0]] > 0) & (height[edges[:, 1]] <= 0)].T
    cuts = skin[over] + (skin[under] - skin[over]) * (height[over] / (height[over] - height[under]))[:, None]
    ring = np.stack([np.interp(_AROUND, _bearing(cuts), axis, period=2 * np.pi) for axis in cuts.T], axis=1)
    return gaussian_filter1d(ring, 1.5, axis=0, mode="wrap")


def tucked_in(vertices: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """`vertices`, with those below the neckline drawn in under the collar, where they cannot poke through the cloth."""
    below = above_collar(vertices) < -0.002
    hidden = np.stack([np.interp(_bearing(vertices[below]), _AROUND, x, period=2 * np.pi) for x in ring.T], axis=1)
    tucked = vertices.copy()
    tucked[below] = hidden - (0, 0.004, 0)
    return tucked


def shirt_mesh(ring: np.ndarray, build: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices (V, 3), faces (F, 3) and dye (V,), from 0 to 1, of a shirt whose collar lies on `ring`."""
    sine, cosine = np.sin(_AROUND), np.cos(_AROUND)
    outward = np.stack([sine, np.zeros_like(sine), cosine], axis=1)
    slope = outward * (0.55 + 0.35 * sine**2)[:, None] - (0, 1, 0) * (0.85 - 0.3 * sine**2)[:, None]
    # The collar's section: how far out from the skin, how far down the slope, and its dye.
    section = ((-0.003, 0, 0.3), (0.002, -0.002, 0.8), (0.0045, 0.001, 0.85), (0.005, 0.012, 0.85), (0.004, 0.015, 0.5))
    collar = [ring + out * outward + down * slope for out, down, _ in section]
    outlines = [ring + 0.005 * outward + 0.017 * slope]
    for half_width, front_z, back_z, front_y, side_y, back_y in _OUTLINES:
        y = side_y + (np.where(cosine > 0, front_y, back_y) - side_y) * cosine**2
        z = (front_z + back_z) / 2 + (front_z - back_z) / 2 * cosine
        outlines.append(np.stack([build * half_width * sine, y, z], axis=1))
    spacing = np.linalg.norm(np.diff(outlines, axis=0), axis=2).mean(axis=1)
    along = np.concatenate([[0], spacing.cumsum()])
    body = CubicSpline(along, outlines, bc_type="natural")(along[-1] * np.linspace(0, 1, _BODY_ROWS) ** 1.6)

    x, y = np.abs(body[..., 0]) / build, body[..., 1]
    folds = gaussian_filter(np.random.default_rng(0).normal(size=x.shape), (4, 1.1), mode="wrap")
    armpit = np.exp(-(((x - 0.165) / 0.014) ** 2)) * smoothstep(-0.27, -0.38, y)
    body += outward * (0.02 * folds * smoothstep(-0.17, -0.28, y) - 0.018 * armpit)[..., None]

    grid = np.concatenate([collar, body])
    corner = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    beside = np.roll(corner, -1, axis=1)
    faces = np.stack([corner[:-1], corner[1:], beside[1:], corner[:-1], beside[1:], beside[:-1]], axis=-1)
    dye = np.repeat([shade for *_, shade in section] + [1.0] * _BODY_ROWS, len(_AROUND))
    return grid.reshape(-1, 3), faces.reshape(-1, 3), dye


def _bearing(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[:, 0], points[:, 2] - _AXIS_Z)
