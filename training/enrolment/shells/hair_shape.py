"""The hair's shape: a closed surface round the skull that follows the filmed outline.

Each row of the surface is a ring of rays: from the middle of the skull for the dome, and from the upright axis below.
Angles go round from the front (0) by the person's left.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial import KDTree

from ....scene.camera import view_direction
from ....scene.mesh import smoothstep, unit, vertex_normals, welded
from ....scene.pose import RigidPose
from ...baking.bust import grid_faces
from ...common.meshes import laplacian, smooth_field
from ...common.template import AXIS_Z_M, Part, Template, ear_share, into_hair_m
from ..frames.matting import HAIR
from ..geometry.head_sides import HeadSide
from .sheet import MARGIN_PX, Sheet, Sighting, on_head

_MIDDLE_M, NAPE_M = 0.02, -0.095
_DOME_ROWS, _ROW_M, _COLUMNS = 11, 0.017, 41
_ANGLES = np.linspace(0, 2 * np.pi, 145)
_RADII_M = np.arange(0.02, 0.24, 0.0015)
_LIFT_M = 0.003  # the least that hair stands off the skin
_CROWN_M, _QUIFF_M = 0.015, 0.025
_BOXINESS = 2.3  # of a ring; an ellipse has 2
_OVER_EAR_M, _BEHIND_EAR_M = 0.045, 0.008  # how far before the axis hanging hair begins


def head_shares(heights_m: np.ndarray) -> np.ndarray:
    """Hair that reaches the shoulders lies on them; shorter hair turns with the head."""
    return 1 - 0.92 * smoothstep(-0.04, -0.21, heights_m)


def tipped(points: np.ndarray, head: RigidPose) -> np.ndarray:
    """Points of an upright plane, with those on the dome tipped to face a low or high camera: it sees their outline."""
    up, toward = np.array([0.0, 1, 0]), view_direction(head)
    return points + (points[..., 1:2] - _MIDDLE_M).clip(0) * (unit(up - toward[1] * toward) - up)


@dataclass(frozen=True, eq=False)
class Rings:
    heights_m: np.ndarray  # (rows,): of each ring's origin on the axis
    slopes: np.ndarray  # (rows,): its rays' angle from straight up

    @staticmethod
    def down_to(end_m: float) -> "Rings":
        below = np.linspace(_MIDDLE_M, end_m, int((_MIDDLE_M - end_m) / _ROW_M) + 2)[1:]
        slopes = np.r_[np.linspace(0, np.pi / 2, _DOME_ROWS), np.full(len(below), np.pi / 2)]
        return Rings(np.r_[np.full(_DOME_ROWS, _MIDDLE_M), below], slopes)

    def points(self, angles: np.ndarray | float, radii_m: np.ndarray) -> np.ndarray:
        """The points, (rows, n, 3), at `angles` and `radii_m`, which broadcast to (rows, n)."""
        out_m, up_m = (radii_m * part(self.slopes)[:, None] for part in (np.sin, np.cos))
        x, z = out_m * np.sin(angles), AXIS_Z_M + out_m * np.cos(angles)
        return np.dstack(np.broadcast_arrays(x, self.heights_m[:, None] + up_m, z))

    def radii_of(self, surface: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """How far each ray goes to the `surface`'s points: (rows, n)."""
        origins = np.zeros_like(surface) + np.array([0, 0, AXIS_Z_M])
        origins[:, 1] = surface[:, 1].clip(max=_MIDDLE_M)
        tree = KDTree(origins + 0.08 * unit(surface - origins))
        distances, nearest = tree.query(self.points(angles, np.array(0.08)), 6)
        weights = 1 / (distances + 0.003) ** 3
        return (np.linalg.norm(surface - origins, axis=1)[nearest] * weights).sum(2) / weights.sum(2)


class HairShape:
    """The surface that encloses the hair. It goes all the way round, and its picture says where there is none."""

    def __init__(self, template: Template, rest: np.ndarray, sides: list[HeadSide], sightings: list[Sighting]) -> None:
        self.sides, self.end_m = sides, min(side.end_m for side in sides)
        self.rings = rings = Rings.down_to(min(self.end_m - 0.035, NAPE_M))
        self._body = rest[template.vertices_of(Part.SKIN, Part.TORSO) & (ear_share(template) < 0.05)]
        self._skull_m = rings.radii_of(self._body, _ANGLES)
        self._heights_m = rings.points(_ANGLES, self._skull_m)[:, 0, 1]
        self.radii_m = self._radii(sightings)  # (rows, _ANGLES)
        self.sheet, self.texels_per_m = self._sheet(min(1.25 * sightings[0].cutout.px_per_m, 1300))

    def _radii(self, sightings: list[Sighting]) -> np.ndarray:
        """Each ring is four quarters of a superellipse, through its two sides, its front and its back."""
        y, (front, left, back, right) = self._heights_m, self._skull_m[:, : -1 : len(_ANGLES) // 4].T
        bare, on_skull = np.where(y > NAPE_M, [left, right], 0.06), smoothstep(NAPE_M - 0.03, NAPE_M, y)
        widths, self.beyond_m = self._widths(sightings[0], bare)
        thick = gaussian_filter1d(np.maximum(widths - bare, 0).mean(0), 1.5, mode="nearest")
        self.top_m, self.side_m = thick[:6].mean(), thick[_DOME_ROWS - 2 : _DOME_ROWS + 1].mean()  # of hair
        back = self._backs(sightings[1:], widths, self._usual_back(back, thick))
        domed = front + 0.9 * thick * smoothstep(0.05, 0.11, y)
        fronts = [self._front(side, domed) for side in self.sides]

        sines, cosines = np.sin(_ANGLES), np.cos(_ANGLES)
        lefts = smoothstep(-0.3, 0.3, sines)
        across, ahead = (np.outer(one, lefts) + np.outer(other, 1 - lefts) for one, other in (widths, fronts))
        deep = np.where(cosines > 0, ahead, back[:, None])
        power = 2 + (_BOXINESS - 2) * smoothstep(0.05, 0.0, y)[:, None]
        radii = (np.abs(sines / across) ** power + np.abs(cosines / deep) ** power) ** (-1 / power)
        # A peak in the outline is a ridge from front to back. The crown is no higher than the rings about it.
        radii += smoothstep(0.75, 0.1, self.rings.slopes)[:, None] * (widths[:, 1:4].mean() - radii)
        # What a low camera saw above the crown is a quiff, at the front.
        quiff_m = min(self.beyond_m[:, :4].mean(), _QUIFF_M) * np.exp(-(((self.rings.slopes - 0.5) / 0.4) ** 2))
        radii += quiff_m[:, None] * (0.5 + 0.5 * cosines * smoothstep(0, 0.4, self.rings.slopes)[:, None])
        radii = np.minimum(radii, self._hull(sightings))
        # It encloses the skull, but not the face.
        to_face = (0.042 + 0.09 * smoothstep(-0.02, 0.035, y))[:, None] / cosines.clip(1e-3)
        on_back = smoothstep(-0.3, -0.75, cosines) * bool(self.end_m)
        least = np.minimum(self._skull_m + _LIFT_M, to_face) * on_skull[:, None]
        least = np.maximum(least, (self._skull_m.clip(max=0.15) + 3 * _LIFT_M) * on_back)
        return np.maximum(gaussian_filter(np.maximum(radii, least), (0.5, 1.5), mode=("nearest", "wrap")), least)

    def _hull(self, sightings: list[Sighting]) -> np.ndarray:
        """How far each ray, (rows, _ANGLES), may go before one of the views would show the background there."""
        points = np.stack([self.rings.points(_ANGLES[::2], np.array(radius)) for radius in _RADII_M[::2]], 2)
        flat, inside = points.reshape(-1, 3), np.ones(points.shape[:3], bool)
        rays = Sheet(flat, flat, flat, flat, *on_head(head_shares(flat[:, 1])))
        for sighting in sightings:
            cutout, places = sighting.cutout, rays.posed(sighting.moves)[0].reshape(len(points), -1, 3)
            behind = cutout.read((1 - cutout.alpha) * cutout.clear, places).reshape(inside.shape) > 0.5
            inside &= ~behind | (points[..., 1] < (-0.12 if sighting is sightings[0] else -0.03))
        reach_m = _RADII_M[0] + 2 * np.diff(_RADII_M)[0] * inside.sum(2)
        return reach_m.repeat(2, axis=1)[:, : len(_ANGLES)]

    def _usual_back(self, skull_m: np.ndarray, thick_m: np.ndarray) -> np.ndarray:
        """A guess at each ring's radius at the back: nearly as thick as the sides, then tapering or hanging."""
        y, below = self._heights_m, self.rings.heights_m < _MIDDLE_M
        if not self.end_m:  # short hair is thickest on top
            thick_m = thick_m * (1 - 0.6 * smoothstep(0.5, 1.4, self.rings.slopes))
            return skull_m + np.where(below, thick_m[_DOME_ROWS - 1] * smoothstep(-0.08, 0.02, y), thick_m)
        hung = np.maximum.accumulate((skull_m + 0.6 * thick_m.clip(max=0.04)) * (below & (y > -0.03)))
        hung = np.maximum(hung * (1 - 0.12 * smoothstep(0, -0.13, y)), skull_m + 0.012)
        return np.where(below, hung, skull_m + 0.6 * thick_m)

    def _front(self, side: HeadSide, domed_m: np.ndarray) -> np.ndarray:
        """Each ring's radius in front: over the forehead, then back beside the cheek, then out over the chest."""
        x, y, z = self._body.T
        chest = (np.abs(x) > 0.07) & (np.abs(x) < 0.12) & (y < -0.12)
        chest_m = np.array([z[chest & (y > height - 0.02)].max(initial=-1) for height in self._heights_m])
        beside_m = _OVER_EAR_M if side.end_m and not side.ear_m else _BEHIND_EAR_M
        low_m = gaussian_filter1d(np.maximum(beside_m, chest_m - AXIS_Z_M + 0.012), 1)
        return low_m + smoothstep(-0.015, 0.055, self._heights_m) * (domed_m - low_m)

    def _outline(self, sighting: Sighting, angle: float, bare_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each ring, how far the hair reaches at `angle`, or 0; and whether the picture ends first."""
        cutout, points = sighting.cutout, self.rings.points(angle, _RADII_M[None])
        flat = tipped(points, cutout.head).reshape(-1, 3)
        rays = Sheet(flat, flat, flat, flat, *on_head(head_shares(flat[:, 1])))
        places = rays.posed(sighting.moves)[0].reshape(points.shape)
        hair = cutout.read(cutout.alpha * cutout.materials[..., HAIR], places)
        clear = cutout.read(cutout.clear, places) > 0.5
        votes = hair - 0.5 * cutout.read(1 - cutout.alpha, places) - 0.05
        votes *= clear & (bare_m[:, None] - 0.01 < _RADII_M)
        ends = votes.cumsum(1).argmax(1)
        cut = ~clear[np.arange(len(ends)), np.minimum(ends + 3, len(_RADII_M) - 1)]
        return np.where(votes.cumsum(1).max(1) > 1, _RADII_M[ends], 0), cut

    def _widths(self, sighting: Sighting, bare_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The left and right radius of each ring, (2, rows), and how much further than that the outline reaches."""
        x, y, z = view_direction(sighting.cutout.head)
        turn, widths, trust = np.arctan2(x, z), np.zeros_like(bare_m), np.zeros_like(bare_m)
        for row, (side, angle) in enumerate(zip(self.sides, (np.pi / 2, -np.pi / 2), strict=True)):
            reach_m, cut = self._outline(sighting, turn + angle, bare_m[row])
            widths[row] = np.maximum(reach_m, bare_m[row] + _LIFT_M)
            ended = (self._heights_m < side.end_m + 0.02) & (side.end_m < 0)
            trust[row] = np.where(cut | ended | ((reach_m == 0) & (side.end_m < 0)), 0.01, 1)
        chain = laplacian(np.arange(widths.shape[1] - 1)[:, None] + (0, 1, 1), widths.shape[1])
        thick = np.array(
            [smooth_field(0.15 * chain, *each)[:, 0] for each in zip(trust, (widths - bare_m)[..., None], strict=True)]
        )
        widths = np.maximum(bare_m + thick, np.where(trust < 1, widths * (self._heights_m > 0), 0))
        # From below, a quiff hides the crown, which is taken to be little thicker than the sides.
        most_m = bare_m + _CROWN_M + thick[:, _DOME_ROWS - 1].mean()
        beyond_m = smoothstep(-0.1, -0.3, y) * (self._heights_m > _MIDDLE_M) * (widths - most_m).clip(0)
        return widths - beyond_m, beyond_m

    def _backs(self, turned: list[Sighting], widths: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The radius of each ring at the back, from the `guess` and the outline in `turned` views."""
        sums, weights = 0.02 * guess, np.full(len(guess), 0.02)
        for sighting in turned:
            x, _, z = view_direction(sighting.cutout.head)
            angle, width = np.arctan2(x, z) + np.sign(x) * np.pi / 2, widths[int(x < 0)]
            reach_m, cut = self._outline(sighting, angle, np.full(len(guess), 0.06))
            back = np.sqrt((reach_m**2 - (width * np.sin(angle)) ** 2).clip(0)) / max(abs(np.cos(angle)), 0.1)
            weight = np.cos(angle) ** 4 * (reach_m > 0) * ~cut * (self._heights_m > -0.07)
            sums, weights = sums + weight * back.clip(guess - 0.02, guess + 0.05), weights + weight
        return guess + gaussian_filter1d(sums / weights - guess, 2.5, mode="nearest")

    def _sheet(self, texels_per_m: float) -> tuple[Sheet, float]:
        fine = self.rings.points(_ANGLES, self.radii_m)
        lengths = np.pad(np.linalg.norm(np.diff(fine, axis=1), axis=2).cumsum(1), ((0, 0), (1, 0)))
        # Each half of a ring is cut evenly, so that the columns run down it as strands would.
        self.angles = np.zeros((len(fine), _COLUMNS))
        for row, along in enumerate(lengths + 1e-6 * _ANGLES):
            evenly = np.interp(np.arange(_COLUMNS), np.linspace(0, _COLUMNS - 1, 3), along[:: len(along) // 2])
            self.angles[row] = np.interp(evenly, along, _ANGLES)
        grid = self.rings.points(self.angles, self.at(self.radii_m, self.angles))
        down = np.linalg.norm(np.diff(grid[:, _COLUMNS // 4 : -_COLUMNS // 4], axis=0), axis=2).mean(1).cumsum()
        around_m = lengths[_DOME_ROWS - 2 :, -1].mean()
        texels_per_m = min(texels_per_m, 1000 / around_m)
        texels = np.dstack(np.meshgrid(np.linspace(0, around_m, _COLUMNS), np.r_[0, down])) * texels_per_m + MARGIN_PX
        vertices, faces = grid.reshape(-1, 3), grid_faces(*grid.shape[:2])
        point = welded(vertices)
        normals = vertex_normals(vertices, point[faces])[point]
        skinning = on_head(head_shares(vertices[:, 1]))
        return Sheet(vertices, normals, faces, texels.reshape(-1, 2), *skinning), texels_per_m

    def at(self, field: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """A `field` over rings and `_ANGLES`, at each ring's own `angles`."""
        return np.array([np.interp(own, _ANGLES, row) for own, row in zip(angles, field, strict=True)])

    def ends_m(self, across_m: np.ndarray, if_short_m: float) -> np.ndarray:
        """The height at which the hair ends, on the side of each of `across_m`."""
        return np.where(across_m > 0, *(side.end_m or if_short_m for side in self.sides))

    def tucked(self, across_m: np.ndarray) -> np.ndarray:
        """Whether the ear shows, so that no hair hangs before it, on the side of each of `across_m`."""
        return np.where(across_m > 0, *(bool(side.ear_m) for side in self.sides))

    def inside_m(self, angles: np.ndarray) -> np.ndarray:
        """A guess at how far inside the hair's edge the surface is at `angles`, (rows, n); negative if bare."""
        scalp_m = into_hair_m(self.rings.points(angles, self.at(self._skull_m, angles)).astype(np.float32))
        x, y, z = np.moveaxis(self.rings.points(angles, self.at(self.radii_m, angles)), -1, 0)
        # Short hair ends where the neck widens into the shoulders, however high they are.
        skull_m, low = self.at(self._skull_m, angles), (self._heights_m < -0.02)[:, None]
        flare_m = low * (skull_m - np.minimum.accumulate(np.where(low, skull_m, 1)))
        scalp_m = np.minimum(scalp_m, np.where(low, 0.012 - 5 * flare_m, 1))
        own_m = self.ends_m(x, 0.1)
        # Hair that shows on one side only is swept there, or hidden on the other: the back is about as long.
        ends_m = own_m + smoothstep(-0.09, -0.13, z) * ((self.end_m - 0.015 if self.end_m else 0.1) - own_m)
        hanging_m = np.minimum(y - ends_m, np.maximum(np.abs(x) - 0.055, AXIS_Z_M + 0.02 - z))
        front_m = -0.025 - 0.06 * self.tucked(x) * smoothstep(-0.115, -0.085, y)
        return np.maximum(scalp_m, np.minimum(hanging_m, front_m + 0.5 * y.clip(0) - z + (y < -0.13)))
