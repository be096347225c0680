"""Swells the scalp, neck and shoulders to the person's outline, which landmarks say nothing about."""

import numpy as np
from scipy.spatial import KDTree

from ...scene.mesh import smoothstep, unit, vertex_normals
from ..laplacian import adjacency, membrane, smooth_field
from ..template.value import Part, Template
from .sides import Side
from .view import HeadView
from .zones import ear_share, from_ear, into_hair_m

_ROUNDS = 3
_REACH_M = np.arange(-0.05, 0.09, 0.001)
_LOPSIDED_M, _LARGEST_M = 0.025, 0.08


def fit_outline(template: Template, rest: np.ndarray, views: list[HeadView], sides: list[Side]) -> np.ndarray:
    """`rest`, (V, 3), moved so that its silhouette follows each view's mask, but for ears and long hair."""
    height, hair_m, (held, free) = template.vertices[:, 1], into_hair_m(template.vertices), _freedom(template, sides)
    normals, scalp = vertex_normals(rest, template.faces), smoothstep(0, 0.03, hair_m) * free
    neck = (hair_m < 0) * (height > -0.15) * (height < -0.04)
    trunk, shoulders = smoothstep(-0.14, -0.17, height), (height < -0.15) * (normals[:, 1] > 0.6)
    stretch = membrane(adjacency(template.faces, len(rest)))
    energy = 0.25 * stretch @ stretch + 0.02 * stretch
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


def _freedom(template: Template, sides: list[Side]) -> tuple[np.ndarray, np.ndarray]:
    """How firmly each vertex is held where it is, (V,), and a mask of those that may follow an outline."""
    (across, height, depth), hair_m = template.vertices.T, into_hair_m(template.vertices)
    from_face = KDTree(template.at_landmarks(template.vertices)).query(template.vertices)[0]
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
    """The vertices on the silhouette whose way to the mask's edge is clear, and that way, in the head's frame."""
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
