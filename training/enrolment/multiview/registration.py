"""Carries the template over to a capture's mesh: registers the two, then sews on our eyeballs, mouth and body."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, dijkstra, shortest_path
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ....models.face.fit import TRUST, align
from ....scene.camera import Camera
from ....scene.errors import VisavisError
from ....scene.face.arkit import ARKIT_NAMES
from ....scene.face.landmarks import CHEEKS, EYE_RIMS, IRISES, LIP_RIM, LOWER_LIDS, OVAL, UPPER_LIDS
from ....scene.mesh import smoothstep, unit, vertex_normals
from ....scene.pose import RigidPose
from ...baking.bust import EYE_RADIUS_M
from ...common.meshes import SurfacePoints, adjacency, nearest_places
from ...common.rasterise import in_picture
from ...common.rig_formats import Topology
from ...common.template import EYES, Part, Template
from ..geometry.shapes import with_inner_parts

OPENINGS = (*EYE_RIMS, LIP_RIM)  # the landmarks round each
_NEAR_M = 0.008
_CAP_STRETCH = 2.5
_SIDE_REACH_M = (0.03, 0.015)
_STIFFNESSES = (1.0, 0.5, 0.2, 0.08, 0.03, 0.01)
_SURE_SIDE = 0.3
_LID_M = 0.0004
_COVERED_M = 0.03
_SIDE_M = 0.01  # keeps an upper rim from being sewn to a lower one


def rim_edges(faces: np.ndarray) -> np.ndarray:
    """The boundary edges, (E, 2): those that only one triangle has, in that triangle's direction."""
    edges = np.stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()], 1)
    _, index, counts = np.unique(np.sort(edges, 1), axis=0, return_index=True, return_counts=True)
    return edges[index[counts == 1]]


def caps(vertices: np.ndarray, faces: np.ndarray, corner_uvs: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Which triangles, (F,) bool, span an eye or the mouth from rim to rim.

    Shut lips hide them in space, but the texture leaves each opening room, so there they are the longest by far.
    """
    found, on_rim = np.zeros(len(faces), bool), np.isin(faces, rim_edges(faces))
    lengths = np.linalg.norm(corner_uvs - np.roll(corner_uvs, -1, axis=1), axis=2)
    for opening in OPENINGS:
        near = np.flatnonzero((KDTree(landmarks[opening]).query(vertices)[0] < _NEAR_M)[faces].any(1))
        if len(near) and not on_rim[near].any():
            found[near] |= _cap(faces[near], lengths[near])
    return found


def _cap(faces: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The triangles that span one opening: grown from the longest edge, across every edge longer than the skin's."""
    edges = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], -1), -1)
    inside, usual = np.zeros(len(faces), bool), np.median(lengths.max(1))
    frontier = [np.unravel_index(lengths.argmax(), lengths.shape)] if lengths.max() > _CAP_STRETCH * usual else []
    while frontier:
        for face in np.flatnonzero((edges == edges[frontier.pop()]).all(2).any(1) & ~inside):
            inside[face] = True
            # A triangle of the cap has one edge on the rim, which is its shortest.
            frontier += [(face, edge) for edge in np.argsort(lengths[face])[1:] if lengths[face, edge] > usual]
    return inside


def sides(vertices: np.ndarray, faces: np.ndarray, rims: list[np.ndarray]) -> np.ndarray:
    """Which lip or lid each vertex is on, (V,): 1 on the upper, -1 on the lower, and 0 at corners and far away."""
    edges = np.concatenate(rims[: len(OPENINGS)])
    # Triangles run counter-clockwise, so a rim with the skin above it runs to the subject's left.
    steps = vertices[edges[:, 1]] - vertices[edges[:, 0]]
    along = np.bincount(edges.ravel(), steps[:, 0].repeat(2), len(vertices))
    length = np.bincount(edges.ravel(), np.linalg.norm(steps, axis=1).repeat(2), len(vertices))
    graph = adjacency(faces, len(vertices)).tocoo()
    graph.data = np.linalg.norm(vertices[graph.row] - vertices[graph.col], axis=1) + 1e-9
    distances, _, source = dijkstra(graph.tocsr(), indices=np.unique(edges), min_only=True, return_predecessors=True)
    return (along / (length + 1e-9))[source.clip(0)] * smoothstep(*_SIDE_REACH_M, distances)


class HeadSurface:
    """The outer skin of a head, in our head frame, with holes for the eyes, the mouth and the neck."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray, where: str) -> None:
        edges, holes = rim_edges(faces), []
        if len(edges):
            hole, starts = connected_components(adjacency(edges, len(vertices)))[1][edges[:, 0]], vertices[edges[:, 0]]
            holes = [hole[np.linalg.norm(starts - landmarks[each].mean(0), axis=1).argmin()] for each in OPENINGS]
            holes.append(hole[starts[:, 1].argmin()])
        if len(set(holes)) <= len(OPENINGS):
            raise VisavisError(f"{where}: the mesh must end at the neck, and have nothing inside the eyes or mouth")
        self.rims = [edges[hole == each] for each in holes]  # the edges round each of OPENINGS, and then the neck's
        self.vertices, self.faces, self.sides = vertices, faces, sides(vertices, faces, self.rims)

    def nearest(self, points: np.ndarray, their_sides: np.ndarray) -> SurfacePoints:
        """The closest points of the surface to `points`, but never on the opposite lip or lid."""
        triangles, mix = np.zeros(len(points), int), np.zeros((len(points), 3))
        for sign in (-1, 0, 1):
            asked = np.sign(their_sides) * (np.abs(their_sides) > _SURE_SIDE) == sign
            allowed = np.flatnonzero(sign * self.sides[self.faces].mean(1) > -_SURE_SIDE / 3)
            places = nearest_places(self.vertices, self.faces[allowed], points[asked])
            triangles[asked], mix[asked] = allowed[places.triangles], places.mix
        return SurfacePoints(triangles, self.faces[triangles], mix)


class Registration:
    def __init__(
        self, template: Template, topology: Topology, mesh: np.ndarray, marks: np.ndarray, camera: Camera, where: str
    ) -> None:
        """Fit the template to the capture's `mesh`, guided by the landmarks `marks` in `camera`'s picture of it."""
        self.to_ours, scale, wanted = _placed(template.landmarks, topology, mesh, marks, camera, where)
        mesh, eye = self.to_ours.apply(mesh), self.to_ours.apply(camera.pose.position)
        self.open_faces = ~caps(mesh, topology.faces, topology.uvs[topology.face_uvs], wanted)
        self.theirs = HeadSurface(mesh, topology.faces[self.open_faces], wanted, where)
        outside = template.faces[np.isin(template.face_part, (Part.SKIN, Part.TORSO))]
        self.ours = HeadSurface(template.vertices, outside, template.landmarks, where)
        self.ours.vertices = _wrapped(template, self.ours, self.theirs, scale, eye, unit(wanted - eye))


def _placed(
    neutral: np.ndarray, topology: Topology, mesh: np.ndarray, landmarks: np.ndarray, camera: Camera, where: str
) -> tuple[RigidPose, float, np.ndarray]:
    """The transform to our head frame, the face's size against the template's, and its landmarks' rough positions."""
    aligned, head = align(landmarks, camera, neutral)
    columns, rows = landmarks[CHEEKS, :2].astype(int).clip(0, camera.width - 1).T
    hits = in_picture(topology.faces, mesh, camera.pose.inverse().apply(mesh), camera)[rows, columns]
    scale = float(np.median(hits[:, 2] / head.apply(neutral)[CHEEKS, 2]))
    if not hits[:, 3].all() or not 0.5 < scale < 1.5:
        raise VisavisError(f"{where}: the mesh does not lie on the face in the pictures; check the cameras and poses")
    return (camera.pose @ RigidPose(head.rotation, scale * head.position)).inverse(), scale, scale * aligned


def _wrapped(
    template: Template, ours: HeadSurface, theirs: HeadSurface, scale: float, eye: np.ndarray, rays: np.ndarray
) -> np.ndarray:
    """Non-rigid ICP: the template's vertices on the capture's surface, with its landmarks on the `rays` from `eye`."""
    start, outside = scale * template.vertices.astype(np.float64), np.unique(ours.faces)
    stretch = template.laplacian
    trust = 2 * TRUST**2
    trust[IRISES], trust[OVAL] = 0, 0.02  # the outline slides over the skin
    pull, normals = template.anchors.T @ scipy.sparse.diags_array(trust), vertex_normals(theirs.vertices, theirs.faces)
    fade = 1e-6 + 0.05 * smoothstep(-0.25, -0.35, template.vertices[:, 1])
    vertices = start
    for stiffness in _STIFFNESSES:
        places = theirs.nearest(vertices[outside], ours.sides[outside])
        agree = (places.read(normals) * vertex_normals(vertices, ours.faces)[outside]).sum(1)
        held, near = np.zeros(len(start)), start.copy()
        held[outside] = 0.1 * smoothstep(0.2, 0.7, agree) * ~np.isin(places.corners, theirs.rims[-1]).any(1)
        near[outside] = places.read(theirs.vertices)
        on_rays = eye + rays * ((template.at_landmarks(vertices) - eye) * rays).sum(1, keepdims=True)
        system = stiffness * (stretch + 0.3 * stretch @ stretch) + pull @ template.anchors
        wanted = pull @ (on_rays - template.at_landmarks(start)) + held[:, None] * (near - start)
        vertices = start + splu(scipy.sparse.csc_array(system + scipy.sparse.diags_array(held + fade))).solve(wanted)
    vertices = template.vertices + with_inner_parts(template, vertices - template.vertices)
    for ball in map(template.vertices_of, EYES):
        vertices[ball, 2] += _room_before(vertices[ball], theirs.vertices[normals[:, 2] > 0.3])
    return vertices


def _room_before(ball: np.ndarray, skin: np.ndarray) -> float:
    """How far forward an eyeball can go before it comes through the lids."""
    centre = ball[ball[:, 2].argmax()] - (0, 0, EYE_RADIUS_M)
    aside = np.linalg.norm((skin - centre)[:, :2], axis=1)
    over = (aside < 0.8 * EYE_RADIUS_M) & (skin[:, 2] > centre[2])
    room = skin[over, 2] - centre[2] - np.sqrt(EYE_RADIUS_M**2 - aside[over] ** 2)
    return float(np.quantile(room, 0.03)) - _LID_M if over.any() else 0.0


def graft(template: Template, topology: Topology, match: Registration) -> tuple[Template, np.ndarray]:
    """A template on the capture's topology, and its resting vertices, of which the capture's own come first.

    Its `vertices` are the matching places on `template`, so that whatever is known by position still holds.
    """
    theirs, count = match.theirs, len(match.theirs.vertices)
    kept = _kept_faces(template, match)
    sewn = np.intersect1d(template.faces[kept], template.faces[~kept])
    added, index = np.setdiff1d(template.faces[kept], sewn), np.zeros(len(template.vertices), int)
    index[added], index[sewn] = count + np.arange(len(added)), _on_rims(match, sewn)
    faces, corner_uvs, source = _sew(index[template.faces[kept]], template.uvs[template.face_uvs[kept]], match)

    skin_uvs = template.uvs[template.face_uvs[template.face_part == Part.SKIN]]
    own_uvs = skin_uvs.min((0, 1)) + topology.uvs[topology.face_uvs[match.open_faces]] * np.ptp(skin_uvs, (0, 1))
    uvs, face_uvs = np.unique(np.r_[own_uvs, corner_uvs].astype(np.float32).reshape(-1, 2), axis=0, return_inverse=True)
    places, below = match.ours.nearest(theirs.vertices, theirs.sides), len(template.vertices)

    def carried(values: np.ndarray) -> np.ndarray:
        """From the template's vertices, (..., V, channels), to the new ones. The body's come after either."""
        return np.concatenate([places.read(values), values[..., added, :], values[..., below:, :]], axis=-2)

    anchors = theirs.nearest(template.at_landmarks(match.ours.vertices), template.anchors @ match.ours.sides)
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
    rest = np.r_[theirs.vertices, match.ours.vertices[added]].astype(np.float32)
    for side, blink in enumerate(map(ARKIT_NAMES.index, ("eyeBlinkLeft", "eyeBlinkRight"))):
        further = _blink_to_shut(grafted, rest, blink, side) / _blink_to_shut(template, template.vertices, blink, side)
        grafted.expression[blink] *= np.clip(further, 0.3, 2)
    return grafted, rest


def _kept_faces(template: Template, match: Registration) -> np.ndarray:
    """A mask, (F,), of the template's triangles that the capture's mesh does not replace."""
    distances, nearest = KDTree(match.theirs.vertices).query(match.ours.vertices)
    covered = (distances < _COVERED_M) & ~np.isin(nearest, match.theirs.rims[-1])
    covered[template.body_faces[template.body_faces < len(covered)]] = False
    return (template.face_part != Part.SKIN) & ~((template.face_part == Part.TORSO) & covered[template.faces].any(1))


def _on_rims(match: Registration, ours: np.ndarray) -> np.ndarray:
    """For each of the template's vertices `ours`, the nearest vertex on the capture's matching boundary."""
    own, other = (np.c_[skin.vertices, _SIDE_M * skin.sides] for skin in (match.ours, match.theirs))
    found = np.zeros(len(ours), int)
    for opening, rim in zip(
        [ours, *match.ours.rims[:-1]], [match.theirs.rims[-1], *match.theirs.rims[:-1]], strict=True
    ):
        chosen = np.isin(ours, opening)
        found[chosen] = rim[KDTree(other[rim[:, 0]]).query(own[ours[chosen]])[1], 0]
    return found


def _sew(faces: np.ndarray, corner_uvs: np.ndarray, match: Registration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where a triangle's edge skips vertices of a rim, fan it out to meet each, so that no crack shows.

    Returns the faces, their corners' UVs, and which of `faces` each came from.
    """
    count = len(match.theirs.vertices)
    rims, on_rim = adjacency(np.concatenate(match.theirs.rims), count), (faces < count).sum(1)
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
