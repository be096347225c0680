"""The eyeballs and teeth that anny lacks or has too coarse, and plain colours for parts that a video may never show."""

import numpy as np

from ...scene.face.arkit import ARKIT_NAMES
from ...scene.mesh import smoothstep
from ..common.template import EYES, Part

EYE_RADIUS_M = 0.0156  # anny's lids are made for a ball that is larger than life
EYE_X_M = 0.0312
IRIS_RADIUS_M = 0.0058
EYE_CAP_RAD = np.radians(100)
GAZE_RAD = 0.42  # at full weight the iris moves as far as a real one does in a turn of 35 degrees
TEETH_HEIGHT_M = 0.018  # crowns and gum
BITE_Y_M = -0.0745

# Where each tooth ends, in metres along the arch from its middle.
_UPPER_TEETH_M = np.array([0, 0.0086, 0.0153, 0.023, 0.030, 0.037, 0.047, 0.06])
_LOWER_TEETH_M = np.array([0, 0.0054, 0.0113, 0.018, 0.025, 0.032, 0.043, 0.06])
_HALF_ARCH_M = 0.051
_GUM = np.array([170, 92, 92])


def grid_faces(rows: int, columns: int) -> np.ndarray:
    """The triangles over vertices that lie row by row."""
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return np.concatenate([np.stack([a, b, c], -1), np.stack([a, c, d], -1)]).reshape(-1, 3)


def eyeball(rings: int = 9, spokes: int = 18) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices about the origin, faces and UVs of the front of an eye that looks along +Z."""
    polar = np.r_[0, np.linspace(0, EYE_CAP_RAD, rings + 1)[1:].repeat(spokes)]
    around = np.r_[0, np.tile(np.arange(spokes) * 2 * np.pi / spokes, rings)]
    outward = np.c_[np.cos(around), np.sin(around)]
    vertices = EYE_RADIUS_M * np.c_[outward * np.sin(polar)[:, None], np.cos(polar)]
    ring, spoke = np.divmod(np.arange((rings + 1) * (spokes + 1)), spokes + 1)
    faces = np.where(ring == 0, 0, 1 + (ring - 1) * spokes + spoke % spokes)[grid_faces(rings + 1, spokes + 1)]
    uvs = 0.5 + 0.5 * outward * (1, -1) * (polar / EYE_CAP_RAD)[:, None]
    return vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(1)], uvs


def gaze_shapes(vertices: np.ndarray, side: str) -> np.ndarray:
    """The (52, V, 3) shapes of an eyeball about the origin. They are tangents; the decoder restores the radius."""
    outward = 1 if side == "Left" else -1
    axes = {"Up": (-1, 0, 0), "Down": (1, 0, 0), "Out": (0, outward, 0), "In": (0, -outward, 0)}
    shapes = np.zeros((len(ARKIT_NAMES), *vertices.shape))
    for direction, axis in axes.items():
        shapes[ARKIT_NAMES.index(f"eyeLook{direction}{side}")] = GAZE_RAD * np.cross(axis, vertices)
    return shapes


def teeth(upper: bool, rows: int = 4, columns: int = 21) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, faces and UVs of the outer wall of a dental arch. v is 0 at the biting edge; u runs along +X."""
    rise, along = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    angle, setback = (along - 0.5) * np.radians(176), (0 if upper else 0.003) + 0.002 * rise**2
    x, z = (0.029 - setback) * np.sin(angle), (0.038 - setback) * np.cos(angle) - 0.016
    # The arches rise towards the molars, as a smile does, and the upper one overlaps the lower.
    y = BITE_Y_M + 0.004 * np.sin(angle) ** 2 + (TEETH_HEIGHT_M * rise - 0.001 if upper else -TEETH_HEIGHT_M * rise)
    faces = grid_faces(rows, columns)
    vertices = np.stack([x, y, z], -1).reshape(-1, 3)
    return vertices, faces[:, ::-1] if upper else faces, np.c_[along.ravel(), rise.ravel()]


def _mix(first: np.ndarray | tuple, second: np.ndarray | tuple, share: np.ndarray) -> np.ndarray:
    return np.asarray(first) + share[:, None] * np.subtract(second, first)


def default_colours(part: Part, points: np.ndarray) -> np.ndarray:
    """RGB, (n, 3) in 0..255 under white light, at the `points`, (n, 3), of one part of the resting template."""
    x, y, z = points.T
    if part in EYES:
        radius = np.hypot(np.abs(x) - EYE_X_M, y) / IRIS_RADIUS_M
        iris = _mix((14, 12, 12), (84, 62, 44), smoothstep(0.3, 0.42, radius) * smoothstep(1.15, 0.75, radius))
        return _mix(iris, (205, 198, 192), smoothstep(0.94, 1.08, radius))
    if part in (Part.UPPER_TEETH, Part.LOWER_TEETH):
        return _teeth(points, upper=part == Part.UPPER_TEETH)
    if part == Part.TONGUE:
        groove = 0.25 * np.exp(-((x / 0.002) ** 2)) * smoothstep(0.016, 0.006, z)
        light = 1 - groove - 0.4 * smoothstep(0.008, 0.024, np.abs(x))
        return light[:, None] * _mix((30, 12, 14), (178, 98, 100), smoothstep(-0.035, 0.018, z))
    return _mix((22, 10, 11), (128, 58, 60), smoothstep(-0.002, 0.034, z))


def _teeth(points: np.ndarray, upper: bool) -> np.ndarray:
    x, y, z = points.T
    angle = np.abs(np.arctan2(x / 0.029, (z + 0.016) / 0.038))
    level = y - 0.004 * np.sin(angle) ** 2
    rise = level - BITE_Y_M + 0.001 if upper else BITE_Y_M - level
    ends = _UPPER_TEETH_M if upper else _LOWER_TEETH_M
    across = np.abs(2 * (np.interp(angle / (np.pi / 2) * _HALF_ARCH_M, ends, np.arange(len(ends))) % 1) - 1)
    enamel = _mix((226, 216, 196), (140, 122, 104), 0.7 * across**8)
    enamel = _mix(enamel, (50, 28, 28), smoothstep(0.0005, -0.0003, rise - 0.0012 * across**6))
    colours = _mix(enamel, _GUM, smoothstep(-0.0006, 0.0006, rise - (0.0105 - 0.003 * across**2)))
    return colours * ((1.0 if upper else 0.7) * (0.25 + 0.75 * smoothstep(1.25, 0.2, angle)))[:, None]
