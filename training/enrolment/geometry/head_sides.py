"""What is beside the head: measures ears and hair from the front, and adds a surface for hair that hangs."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial import KDTree
from scipy.special import softmax

from ....capture.tracking.face_tracker import PersonMask
from ....scene.body.joints import CHEST, HEAD
from ....scene.body.skeleton import pose_bust
from ....scene.camera import Camera, view_direction
from ....scene.mesh import smoothstep, unit
from ....scene.pose import RigidPose
from ...baking.bust import HAIR_BOX, boxed, grid_faces
from ...common.rasterise import in_picture
from ...common.template import AXIS_Z_M, Garment, Part, Template, ear_share
from ..frames.keyframe import Keyframe
from ..frames.masks import tones

UNKNOWN = -1e6  # a mask's value outside the picture and behind a hand
_PX_PER_M = 700
_STEP_M = 0.002
HEIGHTS_M = np.arange(0.14, -0.25, -_STEP_M)
_AT_EAR = (HEIGHTS_M < 0.005) & (HEIGHTS_M > -0.045)
_OUTWARD_M = np.arange(0.001, 0.17, _STEP_M)
_EAR_BOTTOM_M, _JAW_M, _SHOULDER_M, _LONGEST_M = -0.06, -0.1, -0.15, -0.23
_THINNEST_M = 0.009  # less hair than this beside the head is a stray lock, a shadow or a beard
_WIDEST_SKIN_M, _LOPSIDED_M = 0.027, 0.03
_SIDEBURN_M = 0.004  # between the bare head and an ear
_FLARE = 0.2  # hair that hangs widens no faster; a dark top does
_ROWS, _ARC, _WALL = 14, 23, 3  # the arc goes round the back, and at each end a wall turns in to the neck
_TOP_M = 0.06
_OVER_EAR_RAD, _BEHIND_EAR_RAD = 0.92, 1.62  # where the arc begins
_WALL_TEXELS = 2.0  # the walls are what shows from the front
HAIR_FACES = 2 * _ROWS * (_ARC + 2 * _WALL - 1)  # they come after the template's own


@dataclass(frozen=True, eq=False)
class HeadView:
    image: np.ndarray
    mask: np.ndarray  # float32, as large as `image`: 1 on the person, 0 off them, or UNKNOWN
    camera: Camera
    head: RigidPose

    @staticmethod
    def of(keyframe: Keyframe, mask: np.ndarray, head: RigidPose, segmenter: PersonMask) -> "HeadView":
        zoom = min(1.0, _PX_PER_M * -head.position[2] / keyframe.camera.focal_px)
        image = cv2.resize(keyframe.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        size = image.shape[1::-1]
        # `mask` has the ears that the network clips, but not the wisps of hair that are no use to paint from.
        mask = np.maximum(cv2.resize(mask, size), segmenter.of(image))
        if keyframe.foreign is not None:
            foreign = cv2.resize(keyframe.foreign.astype(np.float32), size) > 0
            mask[cv2.dilate(foreign.astype(np.uint8), np.ones((5, 5))) > 0] = UNKNOWN
        return HeadView(image, mask, keyframe.camera.cropped(0, 0, size[0], size[1], zoom), head)

    def posed(self, template: Template, vertices: np.ndarray) -> np.ndarray:
        return pose_bust(vertices, template.head_share, template.neck, self.head)

    def silhouette(self, posed: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """The coverage, from 0 to 1 and the size of `mask`, of a mesh that is `posed` in the room."""
        return np.ascontiguousarray(in_picture(faces, posed, posed, self.camera)[..., 3])

    def read(self, picture: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Sample `picture`, which is the size of `image`, where `points` in the room, (rows, columns, 3), project."""
        pixels = (self.camera.project(points) - 0.5).astype(np.float32)
        return cv2.remap(picture, pixels, None, cv2.INTER_LINEAR, borderValue=UNKNOWN)


@dataclass(frozen=True, slots=True)
class HeadSide:
    widths_m: np.ndarray  # from the middle to the outside of the hair, at each of HEIGHTS_M
    end_m: float  # the height at which long hair ends; 0 if there is none
    ear_m: tuple[float, float, float] | None  # how far out the ear reaches, and its bottom and top, if it shows


def measure_sides(template: Template, rest: np.ndarray, views: list[HeadView]) -> list[HeadSide]:
    """Measure the ear and the hair on the left side and the right, beside a bare head with the vertices `rest`."""
    head = template.vertices_of(Part.SKIN, Part.TORSO) & (template.vertices[:, 1] > -0.14) & (ear_share(template) < 0.3)
    faces = template.faces[head[template.faces].all(1)]
    rows = np.median([_rows(view, view.silhouette(view.posed(template, rest), faces)) for view in views], axis=0)
    # A hand, a neighbour or a dark background may be in the mask, but seldom on both sides.
    rows[:, 1] = np.minimum(rows[:, 1], rows[::-1, 1] + _LOPSIDED_M)
    sides = [_side(*side) for side in rows]
    if min(side.end_m for side in sides) < _EAR_BOTTOM_M:
        return sides
    # Shorter hair is part of the scalp, unless it is thick by both ears. One ear is often lost in shadow.
    thick_m = np.median(rows[:, 2, _AT_EAR], axis=1)
    bob = thick_m.min() > _THINNEST_M and thick_m.mean() > 1.5 * _THINNEST_M
    return [replace(side, end_m=_EAR_BOTTOM_M * bob) for side in sides]


def _rows(view: HeadView, silhouette: np.ndarray) -> np.ndarray:
    """By side and height, (2, 4, heights): the bare head's and the person's half-widths, and hair and skin between."""
    toward = view_direction(view.head, view.camera)
    across = unit(np.cross((0, 1, 0), toward))
    grid = np.r_[-_OUTWARD_M[::-1], _OUTWARD_M][:, None] * across
    grid = view.head.apply(grid + HEIGHTS_M[:, None, None] * (0, 1, 0) + (0, 0, AXIS_Z_M))
    person, bare = view.read(view.mask, grid) > 0.5, view.read(silhouette, grid) > 0.5
    hair, skin = _hair_and_skin(view.read(view.image, grid), person, bare)
    sides = []
    for half in (np.s_[:, len(_OUTWARD_M) :], np.s_[:, len(_OUTWARD_M) - 1 :: -1]):
        inner = (bare[half] * _OUTWARD_M).max(1)
        inner[HEIGHTS_M < _JAW_M] = np.maximum(inner, inner[HEIGHTS_M >= _JAW_M][-1] - 0.005)[HEIGHTS_M < _JAW_M]
        beside = person[half] & (inner[:, None] < _OUTWARD_M)
        # Fair hair may have the colour of skin, but no ear or neck is this wide.
        wide = (_STEP_M * beside.sum(1) > _WIDEST_SKIN_M) & (HEIGHTS_M > _JAW_M)
        bare_skin = skin[half] & ~wide[:, None]
        # Thin hair lets the background through, and then has the colours of neither.
        locks = np.maximum(hair[half], 0.7 * ~bare_skin * (HEIGHTS_M[:, None] > _JAW_M))
        outer = np.maximum(inner, (beside * (locks > 0) * _OUTWARD_M).max(1))
        beside &= inner[:, None] + 0.05 > _OUTWARD_M
        sides.append([inner, outer, *(_STEP_M * (beside * kind).sum(1) for kind in (locks, bare_skin))])
    # A turned face hides its far side, so the near one stands for both.
    return np.array([sides[int(toward[0] < 0)]] * 2 if abs(toward[0]) > 0.33 else sides)


def _hair_and_skin(picture: np.ndarray, person: np.ndarray, bare: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the pixels that have the colours of the hair on the crown, and of those that have the face's."""
    seen, heights_m = tones(cv2.GaussianBlur(picture, (0, 0), 0.8)), HEIGHTS_M[:, None]
    inside, face = (cv2.erode(m.astype(np.uint8), np.ones((size, size))) > 0 for m, size in ((person, 5), (bare, 21)))
    samples = seen[inside & ((heights_m > 0.085) | (heights_m > 0.025) & ~bare)]
    faces = seen[face & (heights_m < -0.018) & (heights_m > -0.058)]
    if min(len(samples), len(faces)) < 30:
        return np.zeros_like(person), person

    def gaps_to(known: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        gaps = np.full(person.shape, np.inf)
        gaps[person] = KDTree(known[:: len(known) // 60 + 1]).query(pixels[person], [5])[0][:, 0]
        return gaps

    # Hair that hangs is in the head's shadow, so it may be darker than any on the crown.
    lifted = np.maximum(seen, (np.quantile(samples[:, 0], 0.15), -np.inf, -np.inf))
    to_hair, to_skin = gaps_to(samples, lifted), gaps_to(faces, seen)
    hair = (to_hair < 0.3) & (to_hair < 0.8 * to_skin)
    return hair, ~hair & (to_skin < 0.4)


def _side(inner_m: np.ndarray, outer_m: np.ndarray, hair_m: np.ndarray, skin_m: np.ndarray) -> HeadSide:
    hair_m, skin_m = (gaussian_filter1d(amounts, 2) for amounts in (hair_m, skin_m))
    shows = np.quantile(skin_m[_AT_EAR], 0.6) > 0.005
    # The hair falls as far as most of the way down is hair, but for where an ear is in front of it.
    votes = (2 * smoothstep(0.6 * _THINNEST_M, 1.4 * _THINNEST_M, hair_m) - 1) * (HEIGHTS_M < 0)
    votes[shows & (HEIGHTS_M > -0.055)] *= 0.3
    tally = np.cumsum(votes)
    if tally[HEIGHTS_M > _JAW_M][-1] < 14:  # then a dark collar further down is no hair
        tally = tally[HEIGHTS_M > _JAW_M]
    end_m = max(HEIGHTS_M[tally.argmax()], _LONGEST_M) if tally.max() > 8 else 0.0
    widths_m = gaussian_filter1d(outer_m, 2)
    for row in np.flatnonzero(HEIGHTS_M < 0.03):
        flare = _FLARE * (HEIGHTS_M[row] > _SHOULDER_M)
        widths_m[row] = np.clip(widths_m[row], widths_m[row - 1] - 0.6 * _STEP_M, widths_m[row - 1] + flare * _STEP_M)
    # Where no hair falls, all that is beside the head is ear, even if it is in shadow.
    sideburn_m = hair_m.clip(max=_SIDEBURN_M) * (hair_m < _THINNEST_M)
    ear_m = _ear(inner_m, skin_m + (sideburn_m if shows else hair_m)) if shows or not end_m else None
    return HeadSide(gaussian_filter1d(widths_m, 9), float(end_m), ear_m)


def _ear(inner_m: np.ndarray, thick_m: np.ndarray) -> tuple[float, float, float]:
    near = (HEIGHTS_M < 0.03) & (HEIGHTS_M > -0.075)
    heights_m = HEIGHTS_M[near & (thick_m >= 0.45 * thick_m[_AT_EAR].max())]
    return float(np.quantile((inner_m + thick_m)[_AT_EAR], 0.9)), float(heights_m.min()), float(heights_m.max())


def with_long_hair(template: Template, rest: np.ndarray, sides: list[HeadSide]) -> tuple[Template, np.ndarray]:
    """The template and the person's vertices `rest`, each with a surface for long hair appended."""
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


def _draped(template: Template, rest: np.ndarray, sides: list[HeadSide]) -> np.ndarray:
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
    """Vertices, (rows, _WALL, 3), that close the gap from the hair's front edge, (rows, 1, 3), in to the head."""
    (x, y, z), inward = np.moveaxis(rim, -1, 0), np.linspace(0, 1, _WALL + 1)[1:, None]
    hidden = np.dstack([0.035 * np.sign(x), y, np.minimum(z, -0.05 + 0.25 * y.clip(-0.1, 0))])
    return rim + inward * (hidden - rim) + np.sin(np.pi * inward) * (0, 0, 0.005)


def _reach_m(points: np.ndarray, angles: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
    """The radius about the head's vertical axis of the surface through `points`, at these angles and heights."""
    radii_m = np.hypot(points[:, 0], points[:, 2] - AXIS_Z_M)
    points, radii_m = points[radii_m < 0.17], radii_m[radii_m < 0.17]
    around = np.arctan2(points[:, 0], points[:, 2] - AXIS_Z_M)
    apart = ((around % (2 * np.pi) - angles[:, None]) / 0.14) ** 2
    return softmax(-apart - ((points[:, 1] - heights_m[..., None]) / 0.011) ** 2, axis=-1) @ radii_m
