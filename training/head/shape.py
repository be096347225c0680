"""From a fitted face to a whole head."""

from dataclasses import replace

import numpy as np

from ...capture.person_mask import PersonMask
from ...scene.bust import view_direction
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose
from ..keyframe import Keyframe
from ..shapes import ShapeSpace
from ..template.value import Template
from .long_hair import with_long_hair
from .outline import fit_outline
from .sides import Side, measure_sides
from .view import HeadView
from .zones import ear_heights_m, from_ear

_FRONT_VIEWS, _SPREAD_VIEWS = 3, 7


def whole_head(
    template: Template, space: ShapeSpace, keyframes: list[Keyframe], masks: list[np.ndarray], heads: list[RigidPose]
) -> tuple[Template, ShapeSpace]:
    """`space` with the person's hair, ears, neck and shoulders. Long hair adds vertices, to the template too."""
    clear = [index for index, keyframe in enumerate(keyframes) if keyframe.foreign is None] or range(len(keyframes))
    toward = {index: view_direction(heads[index], keyframes[index].camera) for index in clear}
    front = sorted(clear, key=lambda index: -toward[index][2] * heads[index].rotation[0, 0])[:_FRONT_VIEWS]
    by_turn = sorted(clear, key=lambda index: toward[index][0])
    # Evenly through the source's own frames, since keyframes favour grimaces, which mislead the head's pose.
    counts = np.cumsum([keyframes[index].stands_for for index in by_turn])
    spread = [by_turn[place] for place in np.searchsorted(counts, np.linspace(0, counts[-1], _SPREAD_VIEWS))]
    segmenter = PersonMask()
    views = {i: HeadView.of(keyframes[i], masks[i], heads[i], segmenter) for i in dict.fromkeys(front + spread)}

    sides = measure_sides(template, space.rest, [views[index] for index in front])
    rest = fit_outline(template, space.rest, list(views.values()), sides)
    for side, outward in zip(sides, (1, -1), strict=True):
        rest += _ear_moves(template, rest * (outward, 1, 1), side) * (outward, 1, 1)
    if any(side.end_m for side in sides):
        template, rest = with_long_hair(template, rest, sides)
    padding = ((0, 0), (0, len(rest) - len(space.rest)), (0, 0))
    shapes, view_shapes = np.pad(space.shapes, padding), np.pad(space.view_shapes, padding)
    return template, replace(space, rest=rest, shapes=shapes, view_shapes=view_shapes)


def _ear_moves(template: Template, rest: np.ndarray, side: Side) -> np.ndarray:
    """The moves, (V, 3), that put the ear on the +X side where it was seen, or lay it flat under long hair."""
    heights_m = ear_heights_m(template).clip(0) * (rest[:, 0] > 0)
    ear, moves = rest[heights_m > 0.003], np.zeros_like(rest)
    if side.ear_m is None or not len(ear):
        moves[:, 0] = -0.9 * bool(side.end_m) * heights_m
        return moves
    (reach_m, bottom_m, top_m), low, high = side.ear_m, ear.min(0), ear.max(0)
    # Hair often hides the top, so an ear is never made smaller, and is placed by its lobe.
    growth = np.clip((top_m - bottom_m) / (high[1] - low[1]) - 1, 0.0, 0.08)
    moves[:, 1] = np.clip(bottom_m - low[1], -0.002, 0.012) + growth * (rest[:, 1] - low[1])
    moves[:, 2] = growth * (rest[:, 2] - high[2]).clip(max=0)
    moves *= (smoothstep(2.0, 1.1, from_ear(template.vertices)) * (rest[:, 0] > 0))[:, None]
    moves[:, 0] = heights_m * np.clip((reach_m + 0.002 - high[0]) / heights_m.max(), -0.35, 0.55)
    return moves
