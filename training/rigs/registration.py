"""Lays the template over a captured head, to learn what each of the capture's vertices is."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from ...models.face.sighting import TRUST, align
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.landmarks import CHEEKS, IRISES, OVAL
from ...scene.mesh import smoothstep, vertex_normals
from ...scene.pose import RigidPose
from ..laplacian import adjacency, membrane
from ..rasterise import in_picture
from ..shapes import with_inner_parts
from ..surface import Places, nearest_places
from ..template.parts import EYE_RADIUS_M
from ..template.value import EYES, Part, Template
from .formats import Topology
from .openings import caps, opening_rims, sides

_STIFFNESSES = (1.0, 0.5, 0.2, 0.08, 0.03, 0.01)
_SURE_SIDE = 0.3
_LID_M = 0.0004


@dataclass(frozen=True, slots=True, eq=False)
class Skin:
    """The outside of a head, with its eyes and mouth open."""

    vertices: np.ndarray  # (V, 3), in our head frame
    faces: np.ndarray
    rims: list[np.ndarray]  # from `opening_rims`
    sides: np.ndarray  # (V,), from `sides`

    @staticmethod
    def of(vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray, where: str) -> "Skin":
        if (rims := opening_rims(vertices, faces, landmarks)) is None:
            raise VisavisError(f"{where}: the mesh must end at the neck, and have nothing inside the eyes or mouth")
        return Skin(vertices, faces, rims, sides(vertices, faces, rims))

    def nearest(self, points: np.ndarray, their_sides: np.ndarray) -> Places:
        """The nearest places to `points`, but never on the other lip or lid."""
        triangles, mix = np.zeros(len(points), int), np.zeros((len(points), 3))
        for sign in (-1, 0, 1):
            asked = np.sign(their_sides) * (np.abs(their_sides) > _SURE_SIDE) == sign
            allowed = np.flatnonzero(sign * self.sides[self.faces].mean(1) > -_SURE_SIDE / 3)
            places = nearest_places(self.vertices, self.faces[allowed], points[asked])
            triangles[asked], mix[asked] = allowed[places.triangles], places.mix
        return Places(triangles, self.faces[triangles], mix)


@dataclass(frozen=True, slots=True, eq=False)
class Registration:
    to_ours: RigidPose  # from the capture's head frame
    open_faces: np.ndarray  # (F,) bool: the capture's triangles, less those that span the eyes and mouth
    theirs: Skin
    ours: Skin  # the template, in the capture's shape


def register(
    template: Template, topology: Topology, mesh: np.ndarray, landmarks: np.ndarray, camera: Camera, where: str
) -> Registration:
    """From the capture's `mesh`, and the `landmarks` that the tracker found in `camera`'s picture of it."""
    neutral = template.at_landmarks(template.vertices)
    to_ours, scale, wanted = _placed(neutral, topology, mesh, landmarks, camera, where)
    mesh, eye = to_ours.apply(mesh), to_ours.apply(camera.pose.position)
    open_faces = ~caps(mesh, topology.faces, topology.uvs[topology.face_uvs], wanted)
    theirs = Skin.of(mesh, topology.faces[open_faces], wanted, where)
    outside = template.faces[np.isin(template.face_part, (Part.SKIN, Part.TORSO))]
    ours = Skin.of(template.vertices, outside, neutral, where)
    fitted = _wrapped(
        template, ours, theirs, scale, eye, (wanted - eye) / np.linalg.norm(wanted - eye, axis=1)[:, None]
    )
    return Registration(to_ours, open_faces, theirs, Skin(fitted, outside, ours.rims, ours.sides))


def _placed(
    neutral: np.ndarray, topology: Topology, mesh: np.ndarray, landmarks: np.ndarray, camera: Camera, where: str
) -> tuple[RigidPose, float, np.ndarray]:
    """The way to our head frame, the face's size against the template's, and roughly where its landmarks are."""
    aligned, head = align(landmarks, camera, neutral)
    columns, rows = landmarks[CHEEKS, :2].astype(int).clip(0, camera.width - 1).T
    hits = in_picture(topology.faces, mesh, camera.pose.inverse().apply(mesh), camera)[rows, columns]
    scale = float(np.median(hits[:, 2] / head.apply(neutral)[CHEEKS, 2]))
    if not hits[:, 3].all() or not 0.5 < scale < 1.5:
        raise VisavisError(f"{where}: the mesh does not lie on the face in the pictures; check the cameras and poses")
    return (camera.pose @ RigidPose(head.rotation, scale * head.position)).inverse(), scale, scale * aligned


def _wrapped(
    template: Template, ours: Skin, theirs: Skin, scale: float, eye: np.ndarray, rays: np.ndarray
) -> np.ndarray:
    """The template's vertices on their surface, with its landmarks on the `rays` from `eye`."""
    start, outside = scale * template.vertices.astype(np.float64), np.unique(ours.faces)
    stretch = membrane(adjacency(template.faces, len(start)))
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
