"""The hair's soft outline from the sides and the back: strips that stand out of it, with the front view's edge."""

from dataclasses import replace

import cv2
import numpy as np

from ....scene.avatar import ShellLayer
from ....scene.camera import view_direction
from ....scene.mesh import smoothstep
from ...baking.bust import grid_faces
from ...common.template import AXIS_Z_M
from ..frames.masks import tone_gap, usual_colour
from ..frames.matting import HAIR
from .hair_shape import HairShape, head_shares, tipped
from .sheet import MARGIN_PX, Painted, Sheet, Sighting, on_head

_ANGLES = np.radians([0, 45, 135, 180, 225, 315])
_OUT_M = np.array([-0.02, 0.0, 0.025])  # a fin's columns, from the hair's surface
_ACROSS_M, _HEIGHTS_M = np.arange(-0.225, 0.226, 0.025), np.arange(0.225, -0.3, -0.025)  # the edge's picture
_FINEST_PER_M = 1100


def painted_fins(shape: HairShape, sighting: Sighting) -> list[Painted]:
    colours, alpha = _edge(shape, sighting)
    usual = usual_colour(colours[::4, ::4].reshape(-1, 3), alpha[::4, ::4].clip(0).ravel())
    # What is unlike the hair takes its colour. To leave that out would leave the rim beyond it floating.
    edges = np.dstack([colours + smoothstep(0.1, 0.4, tone_gap(colours, usual))[..., None] * (usual - colours), alpha])
    # From the front, that view's card is the outline. So the fins at the sides are cards that show only from behind.
    sides = [replace(_fin(shape, angle, edges, np.pi), layer=ShellLayer.CARDS) for angle in np.radians([90, 270])]
    return [*sides, *(_fin(shape, angle, edges, angle + np.pi / 2) for angle in _ANGLES)]


def _flat(shape: HairShape, grid: np.ndarray, pictured_m: np.ndarray, facing_rad: float) -> Sheet:
    """A sheet over a `grid` of points, (rows, columns, 3), which shows these places of the edge's picture."""
    vertices, per_m = grid.reshape(-1, 3), min(shape.texels_per_m, _FINEST_PER_M)
    texels = (pictured_m.reshape(-1, 2) - (_ACROSS_M[0], _HEIGHTS_M[0])) * (per_m, -per_m) + MARGIN_PX
    normals = np.tile((np.sin(facing_rad), 0, np.cos(facing_rad)), (len(vertices), 1))
    return Sheet(vertices, normals, grid_faces(*grid.shape[:2]), texels, *on_head(head_shares(vertices[:, 1])))


def _edge(shape: HairShape, sighting: Sighting) -> tuple[np.ndarray, np.ndarray]:
    """The colours and alpha of the hair that stands out from the skin, on a plane through the head's axis."""
    cutout, (x, _, z) = sighting.cutout, view_direction(sighting.cutout.head)
    turn, (across, heights) = np.arctan2(x, z), np.meshgrid(_ACROSS_M, _HEIGHTS_M)
    grid = np.dstack([across * np.cos(turn), heights, AXIS_Z_M - across * np.sin(turn)])
    plane = _flat(shape, tipped(grid, cutout.head), np.dstack([across, heights]), turn)
    places = plane.chart.from_vertices(plane.posed(sighting.moves)[0])
    rim = sighting.rim * (1 - cv2.dilate(cutout.face, cutout.square(0.006))) * cutout.materials[..., HAIR]
    return cutout.read(cutout.colours, places, None), cutout.read(cutout.alpha * rim * sighting.usable, places).clip(
        0, 1
    )


def _fin(shape: HairShape, angle: float, edges: np.ndarray, facing_rad: float) -> Painted:
    """A strip down the hair at `angle`, with the picture of the hair's edge on the nearer side."""
    own, side = (np.full((len(shape.angles), 1), each) for each in (angle, np.pi / 2 if angle < np.pi else 1.5 * np.pi))
    grid, filmed = (shape.rings.points(each, shape.at(shape.radii_m, each) + _OUT_M) for each in (own, side))
    inside_m = np.minimum(shape.inside_m(own), shape.inside_m(side) - 0.01)
    opacity = smoothstep(0.0, 0.02, inside_m) * smoothstep(0.0, 0.5, shape.rings.slopes)[:, None] * (0, 1, 1)
    opacity *= smoothstep(0.012, 0.004, shape.beyond_m.max())  # then the picture has no edge for it
    return Painted(ShellLayer.FINS, _flat(shape, grid, filmed[..., :2], facing_rad), edges, opacity.ravel())
