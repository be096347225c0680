"""A template on a capture's own topology, with our eyeballs, mouth and body sewn to its rims."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree

from ....scene.face.arkit import ARKIT_NAMES
from ....scene.face.landmarks import IRISES, LOWER_LIDS, UPPER_LIDS
from ...common.meshes import adjacency
from ...common.rig_formats import Topology
from ...common.template import Part, Template
from .registration import Registration

_COVERED_M = 0.03
_SIDE_M = 0.01  # keeps an upper rim from being sewn to a lower one


def graft(template: Template, topology: Topology, laid: Registration) -> tuple[Template, np.ndarray]:
    """The new template and its resting vertices, of which the first are the capture's, in their own order.

    Its `vertices` are the matching places on `template`, so that whatever is known by position still holds.
    """
    theirs, count = laid.theirs, len(laid.theirs.vertices)
    kept = _kept_faces(template, laid)
    sewn = np.intersect1d(template.faces[kept], template.faces[~kept])
    added, index = np.setdiff1d(template.faces[kept], sewn), np.zeros(len(template.vertices), int)
    index[added], index[sewn] = count + np.arange(len(added)), _on_rims(laid, sewn)
    faces, corner_uvs, source = _sew(index[template.faces[kept]], template.uvs[template.face_uvs[kept]], laid)

    skin_uvs = template.uvs[template.face_uvs[template.face_part == Part.SKIN]]
    own_uvs = skin_uvs.min((0, 1)) + topology.uvs[topology.face_uvs[laid.open_faces]] * np.ptp(skin_uvs, (0, 1))
    uvs, face_uvs = np.unique(np.r_[own_uvs, corner_uvs].astype(np.float32).reshape(-1, 2), axis=0, return_inverse=True)
    places, below = laid.ours.nearest(theirs.vertices, theirs.sides), len(template.vertices)

    def carried(values: np.ndarray) -> np.ndarray:
        """From the template's vertices, (..., V, channels), to the new ones. The body's come after either."""
        return np.concatenate([places.read(values), values[..., added, :], values[..., below:, :]], axis=-2)

    anchors = theirs.nearest(template.at_landmarks(laid.ours.vertices), template.anchors @ laid.ours.sides)
    anchors.corners[IRISES] = index[template.anchor_vertices[IRISES]]
    anchors.mix[IRISES] = template.anchor_weights[IRISES]
    by_bone = np.zeros((len(template.body_bones), int(template.body_bones.max()) + 1), np.float32)
    np.add.at(by_bone, (np.arange(len(by_bone))[:, None], template.body_bones), template.body_weights)
    by_bone = carried(by_bone)
    bones = np.argsort(-by_bone, axis=1)[:, : template.body_bones.shape[1]]
    weights = np.take_along_axis(by_bone, bones, 1)
    grafted = replace(
        template,
        vertices=carried(template.vertices),
        faces=np.r_[theirs.faces, faces].astype(np.int32),
        face_part=np.r_[np.full(len(theirs.faces), Part.SKIN, np.uint8), template.face_part[kept][source]],
        uvs=uvs,
        face_uvs=face_uvs.reshape(-1, 3).astype(np.int32),
        identity=carried(template.identity),
        expression=carried(template.expression),
        head_share=carried(template.head_share[:, None])[:, 0],
        anchor_vertices=anchors.corners,
        anchor_weights=anchors.mix.astype(np.float32),
        body_vertices=carried(template.body_vertices),
        body_faces=np.r_[index, count + len(added) + np.arange(len(template.body_bones) - below)][template.body_faces],
        body_garment=np.r_[template.body_garment[np.r_[places.corners[:, 0], added]], template.body_garment[below:]],
        body_bones=bones.astype(template.body_bones.dtype),
        body_weights=weights / weights.sum(1, keepdims=True),
        body_shapes=carried(template.body_shapes),
    )
    rest = np.r_[theirs.vertices, laid.ours.vertices[added]].astype(np.float32)
    for side, blink in enumerate(map(ARKIT_NAMES.index, ("eyeBlinkLeft", "eyeBlinkRight"))):
        further = _blink_to_shut(grafted, rest, blink, side) / _blink_to_shut(template, template.vertices, blink, side)
        grafted.expression[blink] *= np.clip(further, 0.3, 2)
    return grafted, rest


def _kept_faces(template: Template, laid: Registration) -> np.ndarray:
    """The template's triangles, (F,) bool, that the capture has nothing in place of."""
    distances, nearest = KDTree(laid.theirs.vertices).query(laid.ours.vertices)
    covered = (distances < _COVERED_M) & ~np.isin(nearest, laid.theirs.rims[-1])
    covered[template.body_faces[template.body_faces < len(covered)]] = False
    return (template.face_part != Part.SKIN) & ~((template.face_part == Part.TORSO) & covered[template.faces].any(1))


def _on_rims(laid: Registration, ours: np.ndarray) -> np.ndarray:
    """The vertex on the capture's matching rim for each of `ours`."""
    own, other = (np.c_[skin.vertices, _SIDE_M * skin.sides] for skin in (laid.ours, laid.theirs))
    found = np.zeros(len(ours), int)
    for opening, rim in zip([ours, *laid.ours.rims[:-1]], [laid.theirs.rims[-1], *laid.theirs.rims[:-1]], strict=True):
        chosen = np.isin(ours, opening)
        found[chosen] = rim[KDTree(other[rim[:, 0]]).query(own[ours[chosen]])[1], 0]
    return found


def _sew(faces: np.ndarray, corner_uvs: np.ndarray, laid: Registration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where a triangle's edge skips vertices of a rim, fan it out to meet each, so that no crack shows.

    Returns the faces, their corners' UVs, and which of `faces` each came from.
    """
    count = len(laid.theirs.vertices)
    rims, on_rim = adjacency(np.concatenate(laid.theirs.rims), count), (faces < count).sum(1)
    whole = np.flatnonzero(on_rim < 2)
    made = list(zip(faces[whole], corner_uvs[whole], whole, strict=True))
    for face in np.flatnonzero(on_rim == 2):
        order = np.roll(np.arange(3), -faces[face].argmax())
        (apex, first, last), (apex_uv, first_uv, last_uv) = faces[face, order], corner_uvs[face, order]
        toward_last, path = shortest_path(rims, indices=last, return_predecessors=True)[1], [first]
        while toward_last[path[-1]] >= 0:
            path.append(toward_last[path[-1]])
        for (a, a_uv), (b, b_uv) in pairwise(zip(path, np.linspace(first_uv, last_uv, len(path)), strict=True)):
            made.append((np.array([apex, a, b]), np.array([apex_uv, a_uv, b_uv]), face))
    sewn, uvs, source = map(np.array, zip(*made, strict=True))
    return sewn, uvs, source


def _blink_to_shut(template: Template, rest: np.ndarray, blink: int, side: int) -> float:
    """The weight of a blink that brings one eye's lids together."""
    marks = template.at_landmarks(rest), template.at_landmarks(template.expression[blink])
    gap, closing = ((each[UPPER_LIDS[side], 1] - each[LOWER_LIDS[side], 1]).mean() for each in marks)
    return float(gap / max(-closing, 1e-4))
