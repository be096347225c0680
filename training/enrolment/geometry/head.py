"""From a fitted face to a whole head: fits the scalp, ears, neck and shoulders to the person's silhouette."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ....capture.tracking.face_tracker import PersonMask
from ....scene.camera import view_direction
from ....scene.mesh import smoothstep, unit, vertex_normals
from ....scene.pose import RigidPose
from ...common.meshes import smooth_field
from ...common.template import Part, Template, ear_heights_m, ear_share, from_ear, into_hair_m
from ..frames.keyframe import Keyframe
from .head_sides import HeadSide, HeadView, measure_sides, with_long_hair
from .shapes import ShapeSpace

_ROUNDS = 3
_REACH_M = np.arange(-0.05, 0.09, 0.001)
_LOPSIDED_M, _LARGEST_M = 0.025, 0.08
_FRONT_VIEWS, _SPREAD_VIEWS = 3, 7


def fit_outline(template: Template, rest: np.ndarray, views: list[HeadView], sides: list[HeadSide]) -> np.ndarray:
    """`rest`, (V, 3), moved so that its silhouette follows each view's mask, but for ears and long hair."""
    height, hair_m, (held, free) = template.vertices[:, 1], into_hair_m(template.vertices), _freedom(template, sides)
    normals, scalp = vertex_normals(rest, template.faces), smoothstep(0, 0.03, hair_m) * free
    neck = (hair_m < 0) * (height > -0.15) * (height < -0.04)
    trunk, shoulders = smoothstep(-0.14, -0.17, height), (height < -0.15) * (normals[:, 1] > 0.6)
    energy = 0.25 * template.laplacian @ template.laplacian + 0.02 * template.laplacian
    moves = np.zeros_like(rest)
    for _ in range(_ROUNDS):
        wanted, votes = np.zeros_like(rest), np.zeros(len(rest))
        for view in views:
            chosen, steps = _steps_to_outline(template, rest + moves, view)
            wanted[chosen] += moves[chosen] + steps
            votes[chosen] += 1
        wanted /= np.maximum(votes, 1)[:, None]
        trust = 2.5 * (votes / len(views)) ** 0.5 * free
        # A hand or a neighbour beside the head is in the mask too, but on one side only, or further off than hair.
        reach = np.linalg.norm(wanted, axis=1) + 1e-9
        mirrored = np.maximum(reach, np.linalg.norm(moves, axis=1))[template.other_side]
        wanted *= np.minimum(1, np.minimum(mirrored + _LOPSIDED_M, _LARGEST_M) / reach)[:, None]
        # Beside a neck that seems far thicker than its head there is a collar, or a shoulder behind it.
        trust *= 1 - neck * smoothstep(0.012, 0.02, reach)
        # Hair that no outline shows, at the back and over the forehead, is nearly as thick as the hair at that slope.
        ring = np.flatnonzero(trust * scalp)
        alike = (trust * scalp)[ring] * np.exp(-(((normals[:, 1:2] - normals[ring, 1]) / 0.3) ** 2))
        thick_m = (alike @ (wanted * normals).sum(1)[ring] / (alike.sum(1) + 0.2)).clip(0)
        thick_m *= 1 + 0.4 * normals[:, 2].clip(max=0)
        # Shoulders that are high or low take the chest and the back with them.
        lift_m = (trust * shoulders) @ wanted[:, 1] / ((trust * shoulders).sum() + 1)
        guesses = (0.05 * scalp**2 * thick_m)[:, None] * normals + (0.03 * trunk * lift_m)[:, None] * (0, 1, 0)
        wanted = trust[:, None] * wanted + guesses
        trust += 0.05 * scalp + 0.03 * trunk + 30 * held + 1e-4
        moves = smooth_field(energy, trust, wanted / trust[:, None])
    return (rest + moves).astype(np.float32)


def _freedom(template: Template, sides: list[HeadSide]) -> tuple[np.ndarray, np.ndarray]:
    """How firmly each vertex is held where it is, (V,), and a mask of those that may follow an outline."""
    (across, height, depth), hair_m = template.vertices.T, into_hair_m(template.vertices)
    from_face = KDTree(template.landmarks).query(template.vertices)[0]
    face = smoothstep(0.016, 0.008, from_face) * smoothstep(0.006, -0.006, hair_m)
    face *= smoothstep(0.075, 0.045, height) ** 2  # the top of the forehead leads into the hair
    held = np.where(template.vertices_of(Part.SKIN, Part.TORSO), np.maximum(face, 0.002 * ear_share(template)), 1)
    free = (held < 0.5) & (from_ear(template.vertices) > 1.1)
    for side, here in zip(sides, (across > 0, across < 0), strict=True):
        if side.end_m:
            free &= ~(here & (height < 0.005) & (np.abs(across) < 0.13))
        if side.ear_m:
            beside = here & (height > -0.07) & (height < 0.02) & (depth > -0.105)
            free &= ~beside
            held[beside] = np.maximum(held, 0.02 * smoothstep(0.01, -0.02, height))[beside]
    return held, free


def _steps_to_outline(template: Template, vertices: np.ndarray, view: HeadView) -> tuple[np.ndarray, np.ndarray]:
    """The silhouette's vertices that find the mask's edge along their normal, and their moves to it (head's frame)."""
    posed = view.posed(template, vertices)
    normals = vertex_normals(posed, template.faces)
    toward = unit(-posed)
    facing = (normals * toward).sum(1)
    chosen = np.flatnonzero((np.abs(facing) < 0.35) & (template.vertices[:, 1] > -0.33))
    outward = unit(normals[chosen] - facing[chosen, None] * toward[chosen])
    ways = posed[chosen, None] + outward[:, None] * _REACH_M[:, None]
    own, person = view.read(view.silhouette(posed, template.faces), ways), view.read(view.mask, ways)
    here = np.searchsorted(_REACH_M, 0)
    own_edge = here + (own[:, here:] < 0.5).argmax(1)
    # Walk out from a vertex inside the mask, or in from one outside it, to the first change.
    outer, inner = here + (person[:, here:] < 0.5).argmax(1), here - (person[:, here::-1] >= 0.5).argmax(1)
    edge, rows = np.where(person[:, here] >= 0.5, outer, inner), np.arange(len(chosen))
    in_frame = (person[rows, edge] >= 0) & (person[:, here] >= 0)
    found = (person[rows, edge] < 0.5) != (person[:, here] < 0.5)
    steps = _REACH_M[edge] - _REACH_M[own_edge]
    # A mask that misses dark hair or a thin ear must not dent the skull.
    steps = np.maximum(steps, np.where(template.head_share[chosen] > 0.5, -0.008, -0.05))
    # Hair that leaves the picture reaches at least as far as its edge.
    in_frame |= (person[:, here] >= 0.5) & (steps > 0) & (template.vertices[chosen, 1] > 0.05)
    good = in_frame & found & (own[rows, own_edge] < 0.5) & (own_edge - here <= 4)
    rotation = np.where(template.head_share[chosen, None, None] > 0.5, view.head.rotation, np.eye(3))
    return chosen[good], np.einsum("p,pi,pij->pj", steps, outward, rotation)[good]


def whole_head(
    template: Template, space: ShapeSpace, keyframes: list[Keyframe], masks: list[np.ndarray], heads: list[RigidPose]
) -> tuple[Template, ShapeSpace]:
    """The template and `space`, fitted to the person's hair, ears, neck and shoulders. Long hair adds vertices."""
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


def _ear_moves(template: Template, rest: np.ndarray, side: HeadSide) -> np.ndarray:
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
