"""What a styled studio subject wears: glasses, and a shirt's collar, placket and buttons. Each is a set of tubes."""

import numpy as np
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from ...scene.mesh import face_normals, smoothstep, unit
from ..common.meshes import tube_faces
from .head import StudioHead

Tube = np.ndarray  # (rings, around, 3)
_RIM_HALF_M = (0.0245, 0.0175)
_COLLAR_GAP_RAD = 0.1


def tube_mesh(tube: Tube) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and outward faces of `tube`, with its ends drawn shut."""
    middles = np.broadcast_to(tube.mean(axis=1, keepdims=True), tube.shape)
    vertices = np.concatenate([middles[:1], tube, middles[-1:]]).reshape(-1, 3)
    faces = tube_faces(len(tube) + 2, tube.shape[1])
    volume = (face_normals(vertices, faces) * vertices[faces[:, 0]]).sum()
    return vertices, faces if volume > 0 else faces[:, ::-1]


def glasses(head: StudioHead) -> list[Tube]:
    """Two rims with no lenses, a bridge, and arms that rest on the ears, in the head's frame."""
    x, y, z = head.rest.T
    front_z, (wide, tall) = head.rest[head.landmarks[27], 2] + 0.007, _RIM_HALF_M
    turn, tubes = np.linspace(0, 2 * np.pi, 49), []
    across, up = (np.sign(wave) * np.abs(wave) ** 0.7 for wave in (np.cos(turn), np.sin(turn)))
    for side, middle in zip((1, -1), np.abs(head.eye_centres[:, 0]) + 0.002, strict=True):
        rim_x, rim_y = middle + wide * across * (1 + 0.08 * up), tall * up - 0.004
        rim = np.column_stack([rim_x, rim_y, front_z - 2.2 * rim_x**2 + 0.1 * rim_y])
        temple = (side * x)[(np.abs(y - 0.015) < 0.008) & (np.abs(z + 0.055) < 0.012)].max() + 0.003
        hinge = rim[2] + (0.008, 0, -0.004)
        arm = [rim[2], hinge, hinge + np.array([0.004, 0, -0.014]), (temple, 0.01, -0.055), (temple, 0.011, -0.095)]
        arm.append((temple - 0.006, -0.012, -0.122))
        bridge = [(-0.001, 0.007, front_z + 0.001), (0.005, 0.0065, front_z + 0.001), rim[22]]
        for path, thickness_m in ((rim, 0.0016), (_spline(arm), 0.0017), (_spline(bridge), 0.0015)):
            tubes.append(_swept(path, thickness_m) * (side, 1, 1))
    return tubes


def shirt_front(shirt: np.ndarray) -> tuple[list[Tube], list[Tube]]:
    """The collar and placket, and the buttons, for `shirt`: (rows, around, 3), from the neckline and from behind."""
    closed = np.concatenate([shirt, shirt[:, :1]], axis=1)
    down_m = np.r_[0, np.linalg.norm(np.diff(shirt[:, shirt.shape[1] // 2], axis=0), axis=1).cumsum()]
    surface = RegularGridInterpolator((down_m, np.linspace(-np.pi, np.pi, closed.shape[1])), closed)

    def on_shirt(down: np.ndarray | float, angle: np.ndarray, lift_m: float) -> np.ndarray:
        outward = np.column_stack([np.sin(angle), 0.8 * smoothstep(0.12, 0.03, down + 0 * angle), np.cos(angle)])
        return surface((down, (angle + np.pi) % (2 * np.pi) - np.pi)) + lift_m * unit(outward)

    angle = np.linspace(_COLLAR_GAP_RAD, 2 * np.pi - _COLLAR_GAP_RAD, 80)
    from_end = np.minimum(angle, 2 * np.pi - angle) - _COLLAR_GAP_RAD
    point, foot = (1 - from_end / 1.5).clip(0) ** 1.6, on_shirt(0, angle, -0.008)
    fold = on_shirt(0, angle, 0.007) + np.outer(0.002 + 0.013 * smoothstep(-0.2, 1.1, from_end), (0, 1, 0))
    edge = on_shirt(0.02 + 0.036 * point, angle + 0.42 * point * np.sign(np.pi - angle), 0.009)
    thick = 0.002 * np.column_stack([np.sin(angle), np.ones_like(angle), np.cos(angle)])
    leaf = [fold + share * (edge - fold) + bulge * thick for share, bulge in ((0.06, 1), (0.5, 2), (0.96, 1), (1, 0))]
    collar = np.stack([foot, fold, *leaf, (foot + edge) / 2], axis=1)

    down = np.linspace(0.004, down_m[-1], 60)
    middle = on_shirt(down, 0 * down, 0)
    section = np.array([(-15, 0, -4), (-14, 0, 3), (-12, 0, 4), (12, 0, 4), (14, 0, 3), (15, 0, -4)]) / 1000
    disc = np.column_stack([np.cos(turn := np.linspace(0, 2 * np.pi, 12, endpoint=False)), np.sin(turn), 0 * turn])
    buttons = []
    for place, below in zip(middle[3::8], middle[4::8], strict=False):
        upward = unit(place - below)
        axes = np.array([(1, 0, 0), upward, np.cross((1, 0, 0), upward)])
        buttons.append(place + np.array([0.005 * disc + (0, 0, z) for z in (0.002, 0.006)]) @ axes)
    return [collar, middle[:, None] + section], buttons


def _spline(points: list) -> np.ndarray:
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    return CubicSpline(along, points, bc_type="natural")(np.linspace(0, along[-1], 32))


def _swept(path: np.ndarray, radius_m: float) -> Tube:
    forward = unit(np.gradient(path, axis=0))
    across = unit(np.cross(forward, np.linalg.svd(path - path.mean(axis=0))[2][2]))
    turn = np.linspace(0, 2 * np.pi, 8, endpoint=False)[:, None, None]
    return (path + radius_m * (np.cos(turn) * across + np.sin(turn) * np.cross(forward, across))).swapaxes(0, 1)
