"""Hair that falls beside or below the ears: a surface of its own, added to the template for those who have it."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from ....scene.body.skeleton import CHEST, HEAD
from ....scene.mesh import smoothstep
from ...baking.bust import HAIR_BOX, boxed
from ...baking.parts import grid_faces
from ...common.template import Garment, Part, Template
from .head_sides import HEIGHTS_M, Side
from .zones import AXIS_Z_M, ear_share

_ROWS, _ARC, _WALL = 14, 23, 3  # the arc goes round the back, and at each end a wall turns in to the neck
_TOP_M = 0.06
_OVER_EAR_RAD, _BEHIND_EAR_RAD = 0.92, 1.62  # where the arc begins
_WALL_TEXELS = 2.0  # the walls are what shows from the front
HAIR_FACES = 2 * _ROWS * (_ARC + 2 * _WALL - 1)  # they come after the template's own


def with_long_hair(template: Template, rest: np.ndarray, sides: list[Side]) -> tuple[Template, np.ndarray]:
    """The template and the person's vertices `rest`, both with the hair's appended."""
    grid = _draped(template, rest, sides)
    lengths = np.linalg.norm(np.diff(grid[_ROWS // 2], axis=0), axis=1)
    lengths[:_WALL] *= _WALL_TEXELS
    lengths[-_WALL:] *= _WALL_TEXELS
    uvs = np.dstack(np.meshgrid(np.r_[0, lengths.cumsum()], np.arange(len(grid)).clip(0, _ROWS - 0.7)))
    vertices, faces = grid.reshape(-1, 3).astype(np.float32), grid_faces(*grid.shape[:2]).astype(np.int32)
    count, added = len(rest), len(vertices)
    # Hair that reaches the shoulders lies on them; shorter hair swings with the head.
    share = (1 - 0.9 * smoothstep(-0.05, -0.22, vertices[:, 1])).astype(np.float32)

    def inserted(array: np.ndarray, values: np.ndarray | float, axis: int = 0) -> np.ndarray:
        shape = (*array.shape[:axis], added, *array.shape[axis + 1 :])
        before, after = np.split(array, [count], axis)
        return np.concatenate([before, np.broadcast_to(values, shape).astype(array.dtype), after], axis)

    grown = replace(
        template,
        vertices=inserted(template.vertices, vertices),
        faces=np.r_[template.faces, faces + count],
        face_part=np.r_[template.face_part, np.full(len(faces), Part.HAIR, np.uint8)],
        uvs=np.r_[template.uvs, boxed(uvs, HAIR_BOX).reshape(-1, 2).astype(np.float32)],
        face_uvs=np.r_[template.face_uvs, faces + len(template.uvs)],
        identity=inserted(template.identity, 0, 1),
        expression=inserted(template.expression, 0, 1),
        head_share=inserted(template.head_share, share),
        body_vertices=inserted(template.body_vertices, vertices),
        body_faces=template.body_faces + added * (template.body_faces >= count).astype(np.int32),
        body_garment=inserted(template.body_garment, Garment.TOP),
        body_bones=inserted(template.body_bones, np.array([HEAD, CHEST, 0, 0])),
        body_weights=inserted(template.body_weights, np.c_[share, 1 - share, np.zeros((added, 2))]),
        body_shapes=inserted(template.body_shapes, 0, 1),
    )
    return grown, inserted(rest, vertices)


def _draped(template: Template, rest: np.ndarray, sides: list[Side]) -> np.ndarray:
    """The hair's vertices, (rows, columns, 3): down from inside the scalp, and from the left round the back."""
    left, right = (_BEHIND_EAR_RAD if side.ear_m or not side.end_m else _OVER_EAR_RAD for side in sides)
    angles = np.linspace(left, 2 * np.pi - right, _ARC)
    lefts, lowest_m = smoothstep(-0.8, 0.8, np.sin(angles)), min(side.end_m for side in sides)
    # Hair that shows on one side only is swept there, or hidden on the other: the back is about as long.
    ends_m = lefts * min(sides[0].end_m, 0.6 * lowest_m) + (1 - lefts) * min(sides[1].end_m, 0.6 * lowest_m)
    ends_m += smoothstep(0.1, -1.2, np.cos(angles)) * (min(lowest_m - 0.02, -0.075) - ends_m)
    fallen = np.linspace(0, 1, _ROWS)[:, None]
    heights_m = _TOP_M + fallen * (ends_m - _TOP_M)

    body = rest[template.vertices_of(Part.SKIN, Part.TORSO) & (ear_share(template) < 0.1)]
    body_m = _reach_m(body, angles, heights_m)
    hung_m = np.maximum.accumulate(body_m * (heights_m > -0.03)) * (1 - 0.14 * smoothstep(0, -0.12, heights_m))
    for side, share in zip(sides, (lefts, 1 - lefts), strict=True):
        beside = np.abs(np.sin(angles) * share).argmax()
        missing_m = np.interp(-heights_m, -HEIGHTS_M, side.widths_m)
        missing_m -= np.interp(-heights_m, -heights_m[:, beside], hung_m[:, beside])
        hung_m += share * np.sin(angles) ** 4 * missing_m.clip(-0.03, 0.06) * smoothstep(_TOP_M, -0.02, heights_m)
    # At the sides it sinks into the shoulders; at the back it lies on them.
    behind = smoothstep(-0.3, -0.75, np.cos(angles))
    radii_m = np.maximum(hung_m, behind * (body_m + 0.01 * smoothstep(0.02, -0.04, heights_m)))
    radii_m = gaussian_filter(radii_m, 0.7, mode="nearest") - 0.008 * smoothstep(0.03, _TOP_M, heights_m)
    radii_m -= 0.012 * smoothstep(0.035, -0.01, heights_m - ends_m)
    locks = np.random.default_rng(0).standard_normal((2, _ARC))
    radii_m += 0.0012 * locks[0] * fallen
    heights_m += 0.035 * lowest_m * locks[1] * fallen**4
    arc = np.dstack([radii_m * np.sin(angles), heights_m, AXIS_Z_M + radii_m * np.cos(angles)])

    grid = np.concatenate([_wall(arc[:, :1])[:, ::-1], arc, _wall(arc[:, -1:])], axis=1)
    underside = grid[-1:] * (0, 1, 0) + (0, 0.02, AXIS_Z_M - 0.01)
    return np.r_[grid, underside]


def _wall(rim: np.ndarray) -> np.ndarray:
    """From the hair's front edge, (rows, 1, 3), to inside the head and the neck: (rows, _WALL, 3)."""
    (x, y, z), inward = np.moveaxis(rim, -1, 0), np.linspace(0, 1, _WALL + 1)[1:, None]
    hidden = np.dstack([0.035 * np.sign(x), y, np.minimum(z, -0.05 + 0.25 * y.clip(-0.1, 0))])
    return rim + inward * (hidden - rim) + np.sin(np.pi * inward) * (0, 0, 0.005)


def _reach_m(points: np.ndarray, angles: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
    """How far from the upright axis the surface through `points` is, at these angles and heights."""
    radii_m = np.hypot(points[:, 0], points[:, 2] - AXIS_Z_M)
    points, radii_m = points[radii_m < 0.17], radii_m[radii_m < 0.17]
    around = np.arctan2(points[:, 0], points[:, 2] - AXIS_Z_M)
    apart = ((around % (2 * np.pi) - angles[:, None]) / 0.14) ** 2
    return softmax(-apart - ((points[:, 1] - heights_m[..., None]) / 0.011) ** 2, axis=-1) @ radii_m
