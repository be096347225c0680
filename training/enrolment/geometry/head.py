"""From a fitted face to a whole head: fits the scalp, ears, neck and shoulders to the person's silhouette."""

import numpy as np
from scipy.spatial import KDTree

from ....scene.body.skeleton import pose_bust
from ....scene.mesh import smoothstep, unit, vertex_normals
from ...common.meshes import smooth_field
from ...common.rasterise import in_picture
from ...common.template import AXIS_Z_M, HEAD_JOINT_M, Part, Template, ear_heights_m, ear_share, from_ear, into_hair_m
from ..frames.matting import HAIR, Cutout
from .beard import beard_moves
from .head_sides import HeadSide

_ROUNDS = 3
_SHALLOWER, _CROWN_DROP_M = 0.165, 0.015
_THROAT_M, _NARROWER_M = 0.007, 0.015
_REACH_M = np.arange(-0.07, 0.09, 0.001)
_LOPSIDED_M, _LARGEST_M = 0.025, 0.08
_SHRINK_M, _SWELL_M, _BALD_SWELL_M = 0.008, 0.005, 0.03  # how far the skull may follow an outline; beyond that is hair


def fit_outline(template: Template, rest: np.ndarray, cutouts: list[Cutout], sides: list[HeadSide]) -> np.ndarray:
    """`rest`, (V, 3), moved to follow the `cutouts`' outlines. The shoulders follow only the first's."""
    height, hair_m, (held, free) = template.vertices[:, 1], into_hair_m(template.vertices), _freedom(template, sides)
    normals, scalp = vertex_normals(rest, template.faces), smoothstep(0, 0.03, hair_m) * free
    neck = (hair_m < 0) * (height > -0.15) * (height < -0.04)
    trunk, shoulders = smoothstep(-0.14, -0.17, height), (height < -0.15) * (normals[:, 1] > 0.6)
    energy = 0.25 * template.laplacian @ template.laplacian + 0.02 * template.laplacian
    moves, swell_m = np.zeros_like(rest), _BALD_SWELL_M if cutouts[0].bald else _SWELL_M
    for _ in range(_ROUNDS):
        wanted, votes = np.zeros_like(rest), np.zeros(len(rest))
        for cutout in cutouts:
            chosen, steps = _steps_to_outline(template, rest + moves, cutout)
            counts = (template.head_share[chosen] > 0.5) | (cutout is cutouts[0])
            wanted[chosen] += (moves[chosen] + steps) * counts[:, None]
            votes[chosen] += counts
        wanted /= np.maximum(votes, 1)[:, None]
        trust = 2.5 * (votes > 0) * free
        # A hand or a neighbour beside the head is in the mask too, but on one side only, or further off than hair.
        reach = np.linalg.norm(wanted, axis=1) + 1e-9
        mirrored = np.maximum(reach, np.linalg.norm(moves, axis=1))[template.other_side]
        most = np.where(height > -0.07, np.where((wanted * normals).sum(1) > 0, swell_m, _SHRINK_M), _LARGEST_M)
        if any(side.end_m for side in sides):  # hair that is taken for cloth would hunch the shoulders
            most[(height < -0.07) & (wanted[:, 1] > 0)] = _LOPSIDED_M
        wanted *= np.minimum(1, np.minimum(mirrored + _LOPSIDED_M, most) / reach)[:, None]
        # Beside a neck that seems far thicker than its head there is a collar, or a shoulder behind it.
        trust *= 1 - neck * smoothstep(0.012, 0.02, reach)
        # Shoulders that are high or low take the chest and the back with them.
        lift_m = (trust * shoulders) @ wanted[:, 1] / ((trust * shoulders).sum() + 1)
        wanted = trust[:, None] * wanted + (0.03 * trunk * lift_m)[:, None] * (0, 1, 0)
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


def _steps_to_outline(template: Template, vertices: np.ndarray, cutout: Cutout) -> tuple[np.ndarray, np.ndarray]:
    """The silhouette's vertices that find the person's edge along their normal, and their moves (head's frame)."""
    posed = pose_bust(vertices, template.head_share, HEAD_JOINT_M, cutout.head)
    normals = vertex_normals(posed, template.faces)
    toward = unit(-posed)
    facing = (normals * toward).sum(1)
    chosen = np.flatnonzero((np.abs(facing) < 0.35) & (template.vertices[:, 1] > -0.33))
    outward = unit(normals[chosen] - facing[chosen, None] * toward[chosen])
    ways = posed[chosen, None] + outward[:, None] * _REACH_M[:, None]
    silhouette = in_picture(template.faces, posed, posed, cutout.camera)[..., 3]
    picture = np.dstack([silhouette, cutout.alpha, cutout.clear, cutout.materials[..., HAIR]])
    own, person, clear, hair = np.moveaxis(cutout.read(picture, ways), -1, 0)
    here, on_head = np.searchsorted(_REACH_M, 0), template.head_share[chosen] > 0.5
    person[~on_head[:, None] & (clear < 0.5)] = 1  # shoulders may have to rise into a close-up from below it
    own_edge = here + (own[:, here:] < 0.5).argmax(1)
    # Walk out from a vertex inside the person, or in from one outside, to the first change.
    outer, inner = here + (person[:, here:] < 0.5).argmax(1), here - (person[:, here::-1] >= 0.5).argmax(1)
    edge, rows = np.where(person[:, here] >= 0.5, outer, inner), np.arange(len(chosen))
    found = (person[rows, edge] < 0.5) != (person[:, here] < 0.5)
    found &= np.minimum(clear[rows, edge], clear[rows, edge - 3]) > 0.5
    good = (
        found
        & (own[rows, own_edge] < 0.5)
        & (own_edge - here <= 4)
        & (on_head | (edge < own_edge) | (hair[rows, edge - 3] < 0.5))
    )
    rotation = np.where(on_head[:, None, None], cutout.head.rotation, np.eye(3))
    return chosen[good], np.einsum("p,pi,pij->pj", _REACH_M[edge] - _REACH_M[own_edge], outward, rotation)[good]


def whole_head(template: Template, rest: np.ndarray, cutouts: list[Cutout], sides: list[HeadSide]) -> np.ndarray:
    """`rest` fitted to the person's skull, ears, beard, neck and shoulders."""
    # Against real profiles, the template's skull is too deep and its crown too high at the back. Its throat is
    # too hollow, and its shoulders are too wide, which an outline that leaves the picture cannot mend.
    x, y, z = rest.T
    lower_m = _CROWN_DROP_M * smoothstep(0.03, 0.12, y) * smoothstep(-0.02, -0.15, z)
    forward_m = _SHALLOWER * (AXIS_Z_M - z).clip(0) * smoothstep(-0.13, -0.06, y)
    throat = smoothstep(-0.09, -0.125, y) * smoothstep(-0.2, -0.13, y) * smoothstep(0.045, 0.005, np.abs(z + 0.045))
    forward_m += _THROAT_M * (throat + smoothstep(-0.07, -0.19, y) * (1 - template.head_share))
    inward_m = _NARROWER_M * smoothstep(0.1, 0.2, np.abs(x)) * np.sign(x)
    rest = fit_outline(template, rest + np.c_[-inward_m, -lower_m, forward_m], cutouts, sides)
    for side, outward in zip(sides, (1, -1), strict=True):
        rest += _ear_moves(template, rest * (outward, 1, 1), side) * (outward, 1, 1)
    return (rest + beard_moves(template, rest, cutouts[0])).astype(np.float32)


def _ear_moves(template: Template, rest: np.ndarray, side: HeadSide) -> np.ndarray:
    """The moves, (V, 3), that put the ear on the +X side where it was seen, or lay it flat under long hair."""
    heights_m = ear_heights_m(template).clip(0) * (rest[:, 0] > 0)
    ear, moves = rest[heights_m > 0.003], np.zeros_like(rest)
    if side.ear_m is None or not len(ear):
        moves[:, 0] = -0.9 * bool(side.end_m) * heights_m
        return moves
    (reach_m, bottom_m, top_m), low, high = side.ear_m, ear.min(0), ear.max(0)
    # Hair often hides the top, so an ear is never made smaller, and is placed by its lobe.
    growth = np.clip((top_m - bottom_m) / (high[1] - low[1]) - 1, 0.0, 0.2)
    moves[:, 1] = np.clip(bottom_m - low[1], -0.002, 0.012) + growth * (rest[:, 1] - low[1])
    moves[:, 2] = growth * (rest[:, 2] - high[2]).clip(max=0)
    moves *= (smoothstep(2.0, 1.1, from_ear(template.vertices)) * (rest[:, 0] > 0))[:, None]
    moves[:, 0] = heights_m * np.clip((reach_m + 0.002 - high[0]) / heights_m.max(), -0.35, 1.0)
    return moves
