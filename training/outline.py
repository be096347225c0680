"""Swells the scalp, neck and shoulders to the person's outline, which landmarks say nothing about."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..scene.bust import pose_bust
from ..scene.camera import Camera
from ..scene.mesh import smoothstep, vertex_normals
from ..scene.pose import RigidPose
from .laplacian import adjacency, membrane, smooth_field
from .rasterise import in_picture
from .template.value import Part, Template, is_ear, scalp_share

_ROUNDS = 3
_REACH_M = np.arange(-0.05, 0.06, 0.001)
_LOPSIDED_M, _LARGEST_M = 0.025, 0.05
_INSET_M = 0.002  # the mask is soft, and runs a little wide


def fit_outline(template: Template, rest: np.ndarray, views: list[tuple[np.ndarray, Camera, RigidPose]]) -> np.ndarray:
    """`rest`, (V, 3), moved so that its silhouette follows each view's person mask."""
    height = template.vertices[:, 1]
    from_face = KDTree(template.at_landmarks(template.vertices)).query(template.vertices)[0]
    inner = ~template.vertices_of(Part.SKIN, Part.TORSO)
    held = np.where(inner, 1, smoothstep(0.016, 0.008, from_face) * (1 - scalp_share(template.vertices)))
    held *= smoothstep(0.075, 0.045, height) ** 2  # the top of the forehead leads into the hair
    stretch = membrane(adjacency(template.faces, len(rest)))
    energy = 0.05 * stretch @ stretch + 0.03 * stretch
    moves = np.zeros_like(rest)
    for _ in range(_ROUNDS):
        wanted, trust = np.zeros_like(rest), np.zeros(len(rest))
        for mask, camera, head in views:
            chosen, steps = _steps_to_outline(template, rest + moves, mask, camera, head)
            wanted[chosen] += moves[chosen] + steps
            trust[chosen] += 1
        wanted *= ((held < 0.5) / np.maximum(trust, 1))[:, None]
        trust = (
            np.where(is_ear(template.vertices), 0.1, 1) * (trust / len(views)) ** 0.5 * (held < 0.5) + 30 * held + 1e-4
        )
        # A hand or a neighbour beside the head is in the mask too, but on one side only, or further off than hair.
        reach = np.linalg.norm(wanted, axis=1) + 1e-9
        wanted *= np.minimum(1, np.minimum(reach[template.other_side] + _LOPSIDED_M, _LARGEST_M) / reach)[:, None]
        moves = smooth_field(energy, trust, wanted)
    return (rest + moves).astype(np.float32)


def _steps_to_outline(
    template: Template, vertices: np.ndarray, mask: np.ndarray, camera: Camera, head: RigidPose
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices on the silhouette whose way to the mask's edge is clear, and that way, in the head's frame."""
    posed = pose_bust(vertices, template.head_share, template.neck, head)
    normals = vertex_normals(posed, template.faces)
    toward = -posed / np.linalg.norm(posed, axis=1, keepdims=True)
    facing = (normals * toward).sum(1)
    chosen = np.flatnonzero((np.abs(facing) < 0.35) & (template.vertices[:, 1] > -0.33))
    outward = normals[chosen] - facing[chosen, None] * toward[chosen]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    pixels = (camera.project(posed[chosen, None] + outward[:, None] * _REACH_M[:, None]) - 0.5).astype(np.float32)

    def along(image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, pixels, None, cv2.INTER_LINEAR, borderValue=-1e6)

    own = along(np.ascontiguousarray(in_picture(template.faces, posed, posed, camera)[..., 3]))
    person, here = along(mask), np.searchsorted(_REACH_M, 0)
    own_edge = here + (own[:, here:] < 0.5).argmax(1)
    # Walk out from a vertex inside the mask, or in from one outside it, to the first change.
    outer, inner = here + (person[:, here:] < 0.5).argmax(1), here - (person[:, here::-1] >= 0.5).argmax(1)
    edge, rows = np.where(person[:, here] >= 0.5, outer, inner), np.arange(len(chosen))
    in_frame = (person[rows, edge] >= 0) & (person[:, here] >= 0)
    found = (person[rows, edge] < 0.5) != (person[:, here] < 0.5)
    steps = _REACH_M[edge] - _REACH_M[own_edge] - _INSET_M
    # A mask that misses dark hair or a thin ear must not dent the skull.
    steps = np.maximum(steps, np.where(template.head_share[chosen] > 0.5, -0.008, -0.05))
    good = in_frame & found & (own[rows, own_edge] < 0.5) & (own_edge - here <= 4)
    rotation = np.where(template.head_share[chosen, None, None] > 0.5, head.rotation, np.eye(3))
    return chosen[good], np.einsum("p,pi,pij->pj", steps, outward, rotation)[good]
