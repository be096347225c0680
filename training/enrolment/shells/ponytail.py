"""Hair that is tied back: the front view shows none of it, and a turned one shows it behind the neck."""

import numpy as np

from ....scene.avatar import ShellLayer
from ....scene.camera import view_direction
from ....scene.mesh import smoothstep, unit
from ...baking.bust import grid_faces
from ...common.template import AXIS_Z_M
from ..appearance.grain import CELL_M, strands
from ..frames.masks import shaded, tone_gap
from ..frames.matting import CLOTH
from .hair_shape import HairShape, head_shares
from .sheet import MARGIN_PX, Painted, Sheet, Sighting, on_head, swinging

_HEIGHTS_M, _OUT_M = np.arange(-0.03, -0.125, -0.005), np.arange(0.05, 0.18, 0.002)  # where it is looked for
_LEAST_M, _LEAST_ROWS = 0.009, 5  # of it that must show past the neck and the rest of the hair
# Its rings, from the skull to the tip: how far below the tie, how far behind it, and their radii.
_BELOW_M = np.array([-0.05, -0.022, 0, 0.018, 0.04, 0.07, 0.11, 0.15, 0.19])
_BEHIND_M = np.array([-0.045, -0.014, 0, 0.009, 0.018, 0.027, 0.036, 0.04, 0.04])
_RADII_M = np.array([0.04, 0.026, 0.015, 0.021, 0.027, 0.03, 0.03, 0.025, 0.014])


def _top_m(shape: HairShape, sighting: Sighting, colour: np.ndarray) -> float:
    """The height from which a turned view shows a tail of this `colour`; 0 if it shows none."""
    cutout, (x, _, z) = sighting.cutout, view_direction(sighting.cutout.head)
    back, scalp = np.sign(x) * unit(np.array([z, 0, -x])), shape.sheet.vertices - (0, 0, AXIS_Z_M)
    places = cutout.head.apply(_OUT_M[:, None] * back + _HEIGHTS_M[:, None, None] * (0, 1, 0) + (0, 0, AXIS_Z_M))
    free = cutout.read(cutout.alpha * cutout.clear * (1 - sighting.bare) * (1 - cutout.materials[..., CLOTH]), places)
    seen, skin = cutout.read(cutout.colours, places), np.median(cutout.colours[cutout.face > 0.5], axis=0)
    from_skin = np.minimum(tone_gap(seen, skin), tone_gap(seen, 0.6 * skin))  # a thick neck is free too
    hair = (free > 0.5) & (tone_gap(seen, colour) < np.minimum(0.5, 0.8 * from_skin))
    level = (np.abs(scalp[:, 1] - _HEIGHTS_M[:, None]) < 0.012) & (_HEIGHTS_M[:, None] > -0.075)
    hair &= (level * (scalp @ back)).max(1, keepdims=True) < _OUT_M
    rows = np.flatnonzero(hair.sum(1) * np.diff(_OUT_M)[0] > _LEAST_M)
    if len(rows) < _LEAST_ROWS:
        return 0.0
    under = cutout.read(cutout.alpha, places)[min(rows[-1] + 4, len(places) - 1), hair[rows[-1]]]
    return float(_HEIGHTS_M[rows[0]] * (under.mean() > 0.5))  # a bun has the wall under it


def painted_ponytail(shape: HairShape, sightings: list[Sighting], colour: np.ndarray) -> list[Painted]:
    tops_m = [top_m for sighting in sightings[1:] if (top_m := _top_m(shape, sighting, colour))]
    if shape.end_m or 2 * len(tops_m) < len(sightings):  # a false tail is worse than a lost one
        return []
    tie_m = max(min(tops_m) - 0.015, -0.085)
    heights_m, (_, y, z) = tie_m - _BELOW_M, shape.sheet.vertices.T
    behind_m = AXIS_Z_M - z[np.abs(y - tie_m - 0.02) < 0.012].min() + 0.006 + _BEHIND_M
    angles = np.linspace(0, 2 * np.pi, 13)
    normals = np.tile(np.c_[np.sin(angles), 0 * angles, np.cos(angles)], (len(_RADII_M), 1, 1))
    grid = _RADII_M[:, None, None] * normals + np.c_[0 * heights_m, heights_m, AXIS_Z_M - behind_m][:, None]
    texels = np.dstack(np.meshgrid(0.027 * angles, heights_m[0] - heights_m)).reshape(-1, 2)
    vertices, faces = grid.reshape(-1, 3), grid_faces(*grid.shape[:2])
    skinning = on_head(head_shares(vertices[:, 1]))
    sheet = Sheet(vertices, normals.reshape(-1, 3), faces, texels * shape.texels_per_m + MARGIN_PX, *skinning)
    places = sheet.chart.from_vertices(texels / CELL_M)
    (hairs, locks), y = strands(places, 0.05), sheet.chart.from_vertices(vertices[:, 1])
    light = 0.12 * hairs + 0.1 * locks - 0.5 * smoothstep(0.012, 0.003, np.abs(y - tie_m))
    alpha = smoothstep(-0.19, -0.15, y - tie_m + 0.008 * (hairs - 2)) * smoothstep(0.05, 0.025, y - tie_m)
    return [swinging(Painted(ShellLayer.HAIR, sheet, np.dstack([shaded(colour, light), alpha])))]
