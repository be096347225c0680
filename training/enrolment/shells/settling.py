"""Fits where hair, ears and shoulders lie, how deep, and how they follow the head, to many keyframes.

One picture catches hair in mid-swing, and tells no depth. So the look is drawn for each keyframe, optical flow measures
how far off each vertex is, and least squares finds the smooth field of changes that best explains that.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ....render.avatars.avatar import AvatarRenderer
from ....render.gl.objects import Target
from ....scene.avatar import HAIR_SPRINGS, Look, ShellLayer, Shells
from ....scene.body.figure import Skin
from ....scene.body.joints import CHEST, HEAD
from ....scene.body.skeleton import resting_body
from ....scene.mesh import smoothstep, unit
from ....scene.progress import Report
from ...common.meshes import farthest_first
from ..appearance.atlas import PosedFrame

_NODES, _REACH_M, _PX_PER_M = 120, 0.035, 800
_SPREADS = np.array([0.01, 0.01, 0.01, 0.25])  # of a change: in metres along each axis, and in the head's share
_DOUBT_M, _OUTLIER_M = 0.00017, 0.012  # of all the flow together, and of one vertex's
_ROUNDS, _MOST_FRAMES = 3, 60
_LEAST_FACING = {ShellLayer.CARDS: 0.88, ShellLayer.TOP_CARDS: 0.88, ShellLayer.FINS: 1.0}


def settled(look: Look, face: np.ndarray, frames: list[PosedFrame], progress: Report) -> Look:
    """`look` with all but its face, whose landmarks are `face`, moved to where the `frames` show it."""
    assert look.shells
    shells, frames, count = look.shells, frames[:: -(-len(frames) // _MOST_FRAMES)], len(look.shells.vertices)
    layers = np.zeros(count + len(look.figure.vertices), int)
    layers[shells.faces] = np.repeat(list(ShellLayer), shells.face_counts)[:, None]
    field, kernel = _field(np.r_[shells.vertices, look.figure.vertices], face, layers == ShellLayer.GLASSES)
    prior, own, layers = np.kron(np.diag(_SPREADS**-2), kernel), field[:count], layers[:count]
    loose = (shells.bones[:, :2] == (HEAD, CHEST)).all(1) & ~np.isin(layers, (ShellLayer.CLOTH, ShellLayer.GLASSES))
    least_facing = np.array([_LEAST_FACING.get(layer, 0.15) for layer in ShellLayer])[layers]
    amounts, moved = np.zeros(len(prior)), look
    for done in range(_ROUNDS):
        bends, pulls, renderer = np.zeros((count, 4, 4)), np.zeros((count, 4)), AvatarRenderer(moved)
        for frame in frames:
            misses_m, slopes, facing, trust = _misses(moved, renderer, frame)
            slopes[..., 3] *= loose[:, None]
            trust *= smoothstep(0, 0.1, facing - least_facing) / (1 + np.square(misses_m / _OUTLIER_M).sum(1))
            bends += trust[:, None, None] * (slopes.mT @ slopes)
            pulls += trust[:, None] * (misses_m[:, None] @ slopes)[:, 0]
        renderer.release()
        scale = 1 / (_DOUBT_M**2 * (bends[:, 0, 0].sum() + 1))
        system = np.block([[own.T @ (bend[:, None] * own) for bend in row] for row in bends.transpose(1, 2, 0)])
        amounts += np.linalg.solve(scale * system + prior, scale * (pulls.T @ own).ravel() - prior @ amounts)
        moved = _changed(look, shells, (field @ amounts.reshape(4, -1).T).astype(np.float32), loose)
        progress((done + 1) / _ROUNDS)
    return moved


def _field(points: np.ndarray, face: np.ndarray, glasses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's share in each of the `points`, and in each other. Skin and what lies on it move together."""
    x, y, z = points.T
    off_face = np.max([smoothstep(0.04, 0.06, np.abs(x)), smoothstep(0.05, 0.07, y), smoothstep(-0.11, -0.14, y)], 0)
    free = off_face * smoothstep(0.008, 0.03, KDTree(face).query(points)[0]) * ~glasses
    filmed = points[(free > 0.5) & (np.abs(x) < 0.25) & (y > -0.33) & (z > -0.13)]
    nodes = filmed[farthest_first(filmed, 0, _NODES)]
    field, kernel = (np.exp(-0.5 * cdist(each, nodes, "sqeuclidean") / _REACH_M**2) for each in (points, nodes))
    return field * free[:, None], kernel + 1e-3 * np.eye(len(nodes))


def _misses(look: Look, renderer: AvatarRenderer, frame: PosedFrame) -> tuple[np.ndarray, ...]:
    """For each shell vertex: the move across the picture onto its pixels, (N, 2); how its four changes move it,
    (N, 2, 4); the cosine at which it is seen; and how much the frame counts there."""
    assert look.shells
    shells, keyframe, zoom = look.shells, frame.keyframe, min(_PX_PER_M / frame.px_per_m(), 1)
    real = cv2.resize(keyframe.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    size = real.shape[1], real.shape[0]
    camera = keyframe.camera.cropped(0, 0, *size, zoom)
    (target := Target(size)).begin()
    renderer.draw(None, frame.head, camera)
    drawn = target.read().astype(np.float32)
    target.release()
    alpha, dis = drawn[..., 3] / 255, cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchSize(12)
    dis.setPatchStride(6)
    pair = _grey(drawn[..., :3] / (alpha[..., None] + 1e-3), alpha), _grey(real, cv2.resize(frame.mask, size))
    clear = np.ones_like(alpha) if keyframe.foreign is None else 1 - cv2.resize(keyframe.foreign.astype("f4"), size)
    trust = cv2.dilate(alpha, np.ones((5, 5))) * cv2.erode(clear, np.ones((7, 7)), borderValue=0) * keyframe.stands_for

    moves = look.figure.bone_moves(resting_body(frame.head, 0), frame.head)
    posed, normals = Skin(shells).posed(moves := np.r_[moves, moves[HAIR_SPRINGS.parents]])
    pixels = (camera.project(posed) - 0.5).astype(np.float32)[None]
    found = cv2.remap(np.dstack([dis.calc(*pair, np.empty(0, np.float32)), trust]), pixels, None, cv2.INTER_LINEAR)[0]
    turns = np.einsum("nk,nkij->nij", shells.weights, moves[shells.bones, :, :3])
    slopes = np.dstack([turns, np.c_[shells.vertices, np.ones(len(posed))] @ (moves[HEAD] - moves[CHEST]).T])
    slopes = slopes[:, :2] - (posed[:, :2] / posed[:, 2:])[..., None] * slopes[:, 2:]
    misses_m = found[:, :2] * (1, -1) * -posed[:, 2:] / camera.focal_px
    return misses_m, slopes, -(unit(normals) * unit(posed)).sum(1), found[:, 2]


def _grey(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The person on white, with dark hair's strands brought out."""
    return (255 + alpha * (14 * np.sqrt(colours.mean(2) + 4) - 255)).clip(0, 255).astype(np.uint8)


def _changed(look: Look, shells: Shells, changes: np.ndarray, loose: np.ndarray) -> Look:
    """`changes`, (N, 4), are for the shells' vertices and then the figure's. Only the `loose` ones change weights."""
    (own, body), weights = np.split(changes, [len(shells.vertices)]), shells.weights.copy()
    weights[:, :2] += (own[:, 3] * loose).clip(-weights[:, 0], weights[:, 1])[:, None] * (1, -1)
    return replace(
        look,
        shells=replace(shells, vertices=shells.vertices + own[:, :3], weights=weights),
        figure=replace(look.figure, vertices=look.figure.vertices + body[:, :3]),
        decoder={**look.decoder, "mesh_rest": look.decoder["mesh_rest"] + body[: len(look.uvs), :3]},
    )
