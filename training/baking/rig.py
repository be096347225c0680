"""Joins the tailored body to the bust, and gives both our bones in place of anny's."""

import numpy as np

from ...scene.body.figure import BONE_COUNT, CAPS, FINGER_BONES, LOWER_SLEEVES, MID_SLEEVES, UPPER_SLEEVES
from ...scene.body.skeleton import ANKLES, CHEST, COLLARS, HEAD, HIPS, KNEES, NECK, SHOULDERS, SPINE, THIGHS, WRISTS
from ..common.meshes import adjacency
from ..common.template import Garment
from .body import AnnyBody
from .bust import BOTTOM_Y_M, lower_arms
from .tailor import flat_chested, tailor

_SHAPES = 10
# The bones that share each of anny's, by the start of its name. A pair is (left, right).
_TRUNK = {
    "root": [HIPS], "pelvis": [HIPS], "spine05": [HIPS], "spine04": [HIPS, SPINE], "spine03": [SPINE],
    "spine02": [SPINE, CHEST], "spine01": [CHEST], "neck": [NECK], "head": [NECK], "eye": [NECK],
}  # fmt: skip
_LIMBS = {
    "clavicle": [COLLARS], "shoulder": [COLLARS], "upperarm01": [UPPER_SLEEVES],
    "upperarm02": [SHOULDERS], "lowerarm01": [MID_SLEEVES], "lowerarm02": [LOWER_SLEEVES], "wrist": [WRISTS],
    "metacarpal": [WRISTS], "upperleg": [THIGHS], "lowerleg": [KNEES], "foot": [ANKLES], "toe": [ANKLES],
} | {f"finger{f + 1}-{j + 1}": [FINGER_BONES[:, f, j]] for f in range(5) for j in range(3)}  # fmt: skip


def rig(body: AnnyBody, bust: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The template's `body_*` arrays. Their vertices begin with the bust's."""
    bust_sources = bust["body_vertex"].clip(0)  # eyes and teeth are not the body's, and follow only the head
    count, bust_count = len(body.vertices), len(bust_sources)
    mean = np.r_[body.vertices, body.joints]
    bound = lower_arms(body, mean)
    shapes = np.array([lower_arms(body, mean + shape) - bound for shape in _main_shapes(body)])
    below = bound[body.faces, 1].max(1) <= BOTTOM_Y_M
    seam = np.intersect1d(body.faces[below], bust_sources)
    eased = flat_chested(body, bound[:count])
    pieces = tailor(body, eased, bound[count:], below, seam)

    sources = np.concatenate([bust_sources, *(piece.sources for piece in pieces)])
    starts = bust_count + np.cumsum([0, *(len(piece.sources) for piece in pieces)])
    faces = np.concatenate([piece.faces + start for piece, start in zip(pieces, starts, strict=False)])
    first = np.zeros(count, np.int64)
    first[bust_sources] = np.arange(bust_count)
    faces = np.where(np.isin(sources[faces], seam), first[sources[faces]], faces)
    kept, index = np.unique(np.r_[np.arange(bust_count), faces.ravel()], return_inverse=True)
    garments = np.repeat([Garment.TOP, *(piece.garment for piece in pieces)], np.diff(np.r_[0, starts]))

    weights = _cloth_weights(body)[sources[kept]]
    weights[:bust_count] *= 1 - bust["head_share"][:, None]
    weights[:bust_count, HEAD] = bust["head_share"]
    bones = np.argsort(-weights, axis=1)[:, :4]
    weights = np.take_along_axis(weights, bones, axis=1)
    picks = _joint_picks(body, bound)
    joints = picks @ bound
    joints[HEAD], joint_shapes = bust["neck"], picks @ shapes
    eased_bust = bust["vertices"] + (eased - bound[:count])[bust_sources]
    return {
        "body_vertices": np.concatenate([eased_bust, *(piece.vertices for piece in pieces)])[kept],
        "body_faces": index[bust_count:].reshape(-1, 3).astype(np.int32),
        "body_garment": garments[kept].astype(np.uint8),
        "body_bones": bones.astype(np.uint8),
        "body_weights": weights / weights.sum(1, keepdims=True),
        "body_joints": joints,
        "body_shapes": np.concatenate([shapes[:, sources[kept]], joint_shapes], axis=1),
    }


def _main_shapes(body: AnnyBody) -> np.ndarray:
    """The ways in which adults differ most, each one standard deviation."""
    people = (body.people - body.people.mean(0)).reshape(len(body.people), -1)
    directions = np.linalg.eigh(people @ people.T)[1][:, ::-1][:, :_SHAPES]
    return (directions.T @ people).reshape(_SHAPES, -1, 3) / np.sqrt(len(people))


def _cloth_weights(body: AnnyBody) -> np.ndarray:
    """Each of the body's vertices' weights, (V, BONE_COUNT). Cloth bends more gently than skin."""
    weights, edges = body.skin @ _bone_map(body.joint_names), adjacency(body.faces, len(body.vertices))
    mean, clothed = edges / edges.sum(1)[:, None], 1 - body.moved_by("wrist.L") - body.moved_by("wrist.R")
    for _ in range(4):
        weights += 0.7 * clothed[:, None] * (mean @ weights - weights)
    for cap, arm in zip(CAPS, zip(UPPER_SLEEVES, SHOULDERS, strict=True), strict=True):
        on_trunk, on_arm = weights[:, [SPINE, CHEST, *COLLARS]].sum(1), weights[:, arm].sum(1)
        between = 2 * on_trunk * on_arm
        weights *= 1 - between[:, None]
        weights[:, cap] = between
    return weights


def _bone_map(names: list[str]) -> np.ndarray:
    shares = np.zeros((len(names), BONE_COUNT))
    for row, name in zip(shares, names, strict=True):
        sided = {start: [pair[int(name.endswith(".R"))] for pair in pairs] for start, pairs in _LIMBS.items()}
        (bones,) = (bones for start, bones in (_TRUNK | sided).items() if name.startswith(start))
        np.add.at(row, bones, 1 / len(bones))
    return shares


def _joint_picks(body: AnnyBody, bound: np.ndarray) -> np.ndarray:
    """The matrix from the body's vertices and joints to a figure's joints, followed by the ten fingertips."""
    count = len(body.vertices)
    names = [["root"], ["spine03"], ["spine02", "spine01"], ["neck01"] * 11 + ["spine01"], ["neck02", "neck03"]]
    for limb in (("clavicle", "upperarm01", "lowerarm01", "wrist"), ("upperleg01", "lowerleg01", "foot")):
        names += [[f"{name}.{side}"] for side in "LR" for name in limb]
    names += [[f"finger{finger}-{joint}.{side}"] for side in "LR" for finger in "12345" for joint in "123"]
    rows = [[count + body.joint_names.index(name) for name in mixed] for mixed in names]
    for name in (f"finger{finger}-3.{side}" for side in "LR" for finger in "12345"):
        reach = np.linalg.norm(bound[:count] - bound[count + body.joint_names.index(name)], axis=1)
        rows.append(np.argsort(-reach * (body.moved_by(name) > 0.5))[:8].tolist())
    return np.array([np.bincount(row, minlength=len(bound)) / len(row) for row in rows])
