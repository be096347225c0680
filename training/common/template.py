"""The baked template (a bust on a rigged body): its parts, its zones of hair and ears, and its expressions."""

import functools
from dataclasses import dataclass, fields
from enum import IntEnum

import cv2
import numpy as np
import scipy.sparse
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from ...scene.face.arkit import ARKIT_NAMES
from ...scene.mesh import smoothstep, split_seams
from ...scene.storage.containers import load_npz
from ...scene.storage.files import asset
from .meshes import laplacian, smooth_field

SIDES = ("Left", "Right")
SHAPE_INDEX = {name: index for index, name in enumerate(ARKIT_NAMES)}
MOUTH_CLOSE, JAW_OPEN = SHAPE_INDEX["mouthClose"], SHAPE_INDEX["jawOpen"]
_MIRRORED = [name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in ARKIT_NAMES]
OTHER_SIDE = np.array([SHAPE_INDEX[name] for name in _MIRRORED])
_EYES = np.array([name.startswith("eye") for name in ARKIT_NAMES])
AXIS_Z_M = -0.085  # of the upright line through the skull and the neck
# At the base of the skull. With the joint in mid neck, a nod swings the trunk twice as far as filmed people's moves.
HEAD_JOINT_M = np.array([0, -0.055, -0.08], np.float32)
# Depth and height, from the forehead by the temple, down the sideburn, over the ear and on to the nape.
_HAIRLINE_M = np.array([
    [0.06, 0.07], [0.0, 0.072], [-0.014, 0.064], [-0.022, 0.046], [-0.026, 0.028], [-0.039, 0.012], [-0.046, -0.011],
    [-0.054, -0.011], [-0.06, 0.0], [-0.075, 0.006], [-0.09, -0.002], [-0.098, -0.028], [-0.107, -0.055],
    [-0.12, -0.07], [-0.14, -0.077], [-0.3, -0.077],
])  # fmt: skip


class Part(IntEnum):
    SKIN = 0
    TORSO = 1
    SOCKETS = 2
    MOUTH = 3
    TONGUE = 4
    UPPER_TEETH = 5
    LOWER_TEETH = 6
    LEFT_EYE = 7
    RIGHT_EYE = 8


class Garment(IntEnum):
    TOP = 0
    TROUSERS = 1
    HANDS = 2
    SHOES = 3


EYES = (Part.LEFT_EYE, Part.RIGHT_EYE)
TEETH = (Part.UPPER_TEETH, Part.LOWER_TEETH)
OUTSIDE = (Part.SKIN, Part.TORSO)
MOUTH_PARTS = (Part.MOUTH, Part.TONGUE, *TEETH)


@dataclass(frozen=True, eq=False)
class Template:
    """The bust and the clothed body under it, in the head's frame."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    face_part: np.ndarray  # (F,)
    uvs: np.ndarray  # (U, 2)
    face_uvs: np.ndarray  # (F, 3)
    identity: np.ndarray  # (I, V, 3), each one standard deviation among adults
    expression: np.ndarray  # (52, V, 3)
    head_share: np.ndarray  # (V,)
    anchor_vertices: np.ndarray  # (478, 3): the triangle that each landmark lies on
    anchor_weights: np.ndarray  # (478, 3)
    anchor_depth_bias: np.ndarray  # (478,) how much nearer the tracker puts each landmark than it is
    expression_means: np.ndarray  # (C, 52): a Gaussian mixture over recorded ARKit weights
    expression_spreads: np.ndarray  # (C, rank, 52)
    body_vertices: np.ndarray  # (N, 3), of which the first V are the bust's
    body_faces: np.ndarray  # below the bust
    body_garment: np.ndarray  # (N,)
    body_bones: np.ndarray  # (N, 4)
    body_weights: np.ndarray  # (N, 4)
    body_joints: np.ndarray  # a figure's, then the ten fingertips
    body_shapes: np.ndarray  # (S, N + joints, 3), each one standard deviation among adults

    def vertices_of(self, *parts: Part) -> np.ndarray:
        """A mask, (V,), of the vertices that these parts' triangles use."""
        return np.bincount(self.faces[np.isin(self.face_part, parts)].ravel(), minlength=len(self.vertices)) > 0

    @functools.cached_property
    def anchors(self) -> scipy.sparse.csr_array:
        """The (478, V) matrix from vertices to landmarks."""
        rows = np.arange(len(self.anchor_vertices)).repeat(3)
        entries = (self.anchor_weights.ravel(), (rows, self.anchor_vertices.ravel()))
        return scipy.sparse.csr_array(entries, (len(self.anchor_vertices), len(self.vertices)))

    @functools.cached_property
    def landmarks(self) -> np.ndarray:
        """The tracker's landmarks on the resting template, (478, 3)."""
        return self.at_landmarks(self.vertices)

    @functools.cached_property
    def seams(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mesh cut along the atlas's seams: its faces, and the vertex and the UV behind each of its indices."""
        return split_seams(self.faces, self.face_uvs)

    @functools.cached_property
    def laplacian(self) -> scipy.sparse.csr_array:
        return laplacian(self.faces, len(self.vertices))

    @functools.cached_property
    def other_side(self) -> np.ndarray:
        """The index, (V,), of each vertex's mirror image."""
        return KDTree(self.vertices).query(self.vertices * (-1, 1, 1))[1]

    def at_landmarks(self, shapes: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex values, (..., V, 3), at the tracker's landmarks: (..., 478, 3)."""
        return (shapes[..., self.anchor_vertices, :] * self.anchor_weights[..., None]).sum(-2)


@functools.cache
def load_template() -> Template:
    arrays = load_npz(asset("template.npz"), [field.name for field in fields(Template)])
    return Template(**{name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in arrays.items()})


def weights_of(**amounts: float) -> np.ndarray:
    """ARKit weights, (52,), by name. A name without its Left or Right sets both."""
    weights = np.zeros(len(ARKIT_NAMES), np.float32)
    for name, amount in amounts.items():
        weights[[SHAPE_INDEX[name]] if name in SHAPE_INDEX else [SHAPE_INDEX[name + side] for side in SIDES]] = amount
    return weights


GAZE_SHAPES = weights_of(eyeLookIn=1, eyeLookOut=1, eyeLookUp=1, eyeLookDown=1) > 0


def sample_expressions(template: Template, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random ARKit weights, (count, 52): draws from recorded performances, plus single shapes, blinks and glances."""
    cluster = rng.integers(len(template.expression_means), size=count)
    spreads = template.expression_spreads[cluster]
    weights = template.expression_means[cluster] + np.einsum("nr,nrw->nw", rng.normal(size=spreads.shape[:2]), spreads)
    weights = np.where(rng.random((count, 1)) < 0.5, weights, weights[:, OTHER_SIDE])
    weights *= rng.random((count, 1)) * (rng.random((count, 1)) < 0.8)
    # The performer's eyes and mouth moved together; other people's need not.
    weights[:, _EYES] = weights[rng.permutation(count)][:, _EYES]

    def sometimes(chance: float) -> np.ndarray:
        return rng.random(count) < chance

    rows, single, amount = np.arange(count), rng.integers(len(ARKIT_NAMES), size=count), rng.random(count)
    weights[rows, single] += amount * sometimes(0.6)
    weights[rows, OTHER_SIDE[single]] += amount * sometimes(0.25)
    blink, both = rng.random(count) ** 0.5, sometimes(0.12)
    sideways, upward = rng.normal(0, 0.35, (2, count)) * sometimes(0.6)
    for side, outward in (("Left", sideways), ("Right", -sideways)):
        weights[:, SHAPE_INDEX[f"eyeBlink{side}"]] += blink * (both | sometimes(0.05))
        for direction, glance in (("Out", outward), ("In", -outward), ("Up", upward), ("Down", -upward)):
            weights[:, SHAPE_INDEX[f"eyeLook{direction}{side}"]] += glance.clip(0)
    weights = weights.clip(0, 1)
    weights[:, MOUTH_CLOSE] = np.minimum(weights[:, MOUTH_CLOSE], weights[:, JAW_OPEN])
    weights[:, SHAPE_INDEX["tongueOut"]] = sometimes(0.01)
    return weights.astype(np.float32)


@functools.cache
def _hairline_map() -> np.ndarray:
    """The signed distance to the usual hairline, in a side view with a pixel to a millimetre from -0.3 m."""
    y, z = np.mgrid[-0.3:0.2:0.001, -0.3:0.1:0.001]
    inside = y > np.interp(z, *_HAIRLINE_M[::-1].T)
    return (distance_transform_edt(inside, 0.001) - distance_transform_edt(~inside, 0.001)).astype(np.float32)


def into_hair_m(points: np.ndarray) -> np.ndarray:
    """How far `points`, (n, 3) or (rows, columns, 3), lie inside the usual hairline; negative outside it."""
    z, y = (np.atleast_2d(1000 * points[..., axis] + 300).astype(np.float32) for axis in (2, 1))
    return cv2.remap(_hairline_map(), z, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).reshape(points.shape[:-1])


def from_ear(points: np.ndarray) -> np.ndarray:
    """The elliptical distance of `points`, (..., 3), from an ear: 0 in its middle and 1 at its rim."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.hypot((y + 0.025) / 0.03, (z + 0.074 + 0.15 * (y + 0.025)) / 0.018) + 9 * (np.abs(x) < 0.05)


@functools.lru_cache(2)
def ear_heights_m(template: Template) -> np.ndarray:
    """How far each vertex, (V,), stands out sideways from a head that has no ears."""
    near, across = (from_ear(template.vertices) < 1.3) & template.vertices_of(Part.SKIN), template.vertices[:, :1]
    flat = smooth_field(template.laplacian, 1e3 * ~near, across)
    return (np.abs(across) - np.abs(flat))[:, 0] * near


def ear_share(template: Template) -> np.ndarray:
    """How much each vertex, (V,), belongs to an ear, from 0 to 1."""
    hollow = smoothstep(0.85, 0.65, from_ear(template.vertices)) * template.vertices_of(Part.SKIN)
    return np.maximum(smoothstep(0.002, 0.005, ear_heights_m(template)), hollow)
