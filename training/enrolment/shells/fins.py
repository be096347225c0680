"""The head's soft outline: a card with all that the surfaces miss of the front view, and its edge at other angles."""

from dataclasses import replace

import cv2
import numpy as np

from ....scene.avatar import ShellLayer
from ....scene.camera import view_direction
from ....scene.mesh import smoothstep
from ...baking.bust import grid_faces
from ..frames.masks import tone_gap, usual_colour
from ..frames.matting import CLOTH, HAIR, SKIN
from .hair_shape import HairShape, head_shares
from .sheet import MARGIN_PX, Painted, Sheet, Sighting, on_head

_ANGLES = np.radians([0, 45, 135, 180, 225, 315])  # the card stands at 90 and 270
_OUT_M = np.array([-0.02, 0.0, 0.025])  # a fin's columns, from the hair's surface
_ACROSS_M, _HEIGHTS_M = np.arange(-0.225, 0.226, 0.025), np.arange(0.225, -0.3, -0.025)  # the card's grid
_FINEST_PER_M = 1100


def painted_fins(shape: HairShape, sighting: Sighting) -> list[Painted]:
    card, hair = _card(shape, sighting)
    colours, alpha = card.picture[..., :3], card.picture[..., 3] * hair
    usual = usual_colour(colours[::4, ::4].reshape(-1, 3), alpha[::4, ::4].clip(0).ravel())
    edges = np.dstack([colours, alpha * smoothstep(0.6, 0.3, tone_gap(colours, usual))])
    return [card, *(_fin(shape, angle, edges) for angle in _ANGLES)]


def _flat(shape: HairShape, grid: np.ndarray, on_card_m: np.ndarray, facing_rad: float) -> Sheet:
    """A sheet over a `grid` of points, (rows, columns, 3), which shows these places of the card's picture."""
    vertices, per_m = grid.reshape(-1, 3), min(shape.texels_per_m, _FINEST_PER_M)
    texels = (on_card_m.reshape(-1, 2) - (_ACROSS_M[0], _HEIGHTS_M[0])) * (per_m, -per_m) + MARGIN_PX
    normals = np.tile((np.sin(facing_rad), 0, np.cos(facing_rad)), (len(vertices), 1))
    return Sheet(vertices, normals, grid_faces(*grid.shape[:2]), texels, *on_head(head_shares(vertices[:, 1])))


def _card(shape: HairShape, sighting: Sighting) -> tuple[Painted, np.ndarray]:
    """The card, which faces the camera that filmed it, and its share of hair at each texel."""
    cutout, (x, _, z) = sighting.cutout, view_direction(sighting.cutout.head)
    turn, (across, heights) = np.arctan2(x, z), np.meshgrid(_ACROSS_M, _HEIGHTS_M)
    grid = np.dstack([across * np.cos(turn), heights, shape.rings.axis_m - across * np.sin(turn)])
    card, across, heights = _flat(shape, grid, np.dstack([across, heights]), turn), across.ravel(), heights.ravel()
    on_cloth = cutout.read(cv2.blur(cutout.materials[..., CLOTH], (21, 21)), card.posed(sighting.moves)[0][None], None)
    card = replace(card, weights=on_head(head_shares(heights) * (1 - on_cloth[0].clip(0, 1)))[1])

    places = card.chart.from_vertices(card.posed(sighting.moves)[0])
    # The jaw's own edge lies far in front of the card, and would float there. So would shoulders, once they move.
    rim = sighting.rim * (1 - cv2.dilate(cutout.face, cutout.square(0.006)))
    if not shape.end_m:  # nor may cloth stand far from a body that could not be fitted to it
        rim *= 1 - cutout.materials[..., CLOTH] * (1 - cv2.dilate(sighting.bare, cutout.square(0.025)))
    reach_m = np.where(shape.end_m or heights > -0.09, 0.17, 0.07)
    within = smoothstep(0.05, 0, np.abs(across) - reach_m) * smoothstep(-0.27, -0.23, heights)
    alpha = cutout.read(cutout.alpha * rim * sighting.usable, places) * card.chart.from_vertices(within)
    materials = cutout.read(cutout.materials, places, None).clip(0, 1)
    if not shape.end_m:  # in hanging hair, what passes for skin below the ears is an earring
        alpha *= 1 - card.chart.from_vertices(smoothstep(-0.04, -0.06, heights)) * materials[..., SKIN]
    picture = np.dstack([cutout.read(cutout.colours, places, None), alpha])
    return Painted(ShellLayer.FINS, card, picture), materials[..., HAIR]


def _fin(shape: HairShape, angle: float, edges: np.ndarray) -> Painted:
    """A strip down the hair at `angle`, with the picture of the hair's edge on the nearer side."""
    own, side = (np.full((len(shape.angles), 1), each) for each in (angle, np.pi / 2 if angle < np.pi else 1.5 * np.pi))
    grid, filmed = (shape.rings.points(each, shape.at(shape.radii_m, each) + _OUT_M) for each in (own, side))
    inside_m = np.minimum(shape.inside_m(own), shape.inside_m(side) - 0.01)
    opacity = smoothstep(0.0, 0.02, inside_m) * smoothstep(0.0, 0.5, shape.rings.slopes)[:, None] * (0, 1, 1)
    return Painted(ShellLayer.FINS, _flat(shape, grid, filmed[..., :2], angle + np.pi / 2), edges, opacity.ravel())
