"""Writes glTF 2.0: each stroke is a closed, unlit tube, and there is one mesh for each colour."""

import math

import numpy as np

from ..gltf.document import INDICES, UNLIT, VERTICES, Builder, Json
from ..mesh import unit
from .lettering import spelled_out
from .shapes import triangles
from .stroke import Colour, Ink, Stroke, gathered

SIDES = 8
LAYER_M = 1e-6  # later fills and tubes stand this much prouder, so that flat ink keeps its order
_RING = np.exp(2j * np.pi * np.arange(SIDES) / SIDES)
_CAP = np.array([[1, 0], [0.7, 0.7]])  # for each ring of a round end: how far out, and how wide


def gltf_bytes(ink: Ink) -> bytes:
    add_ink(builder := Builder(), ink)
    return builder.gltf()


def glb_bytes(ink: Ink) -> bytes:
    add_ink(builder := Builder(), ink)
    return builder.glb()


def tube(stroke: Stroke) -> tuple[np.ndarray, np.ndarray]:
    """A stroke as a closed tube: its vertices, (v, 3), and outward-facing triangles, (t, 3)."""
    stroke = stroke.part(np.r_[True, np.diff(stroke.points, axis=0).any(axis=1)])
    points, radii = stroke.points, np.maximum(stroke.widths_m, 1e-6) / 2
    steps = _unit_or(np.diff(points, axis=0), stroke.view[:, 0]) if len(points) > 1 else stroke.view.T[:1]
    along = _unit_or(np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]]), steps[0])[: len(points)]
    rings = np.r_[0, 0, : len(points), -1, -1]
    out, wide = np.vstack([_CAP * (-1, 1), np.tile((0, 1), (len(points), 1)), _CAP[::-1]]).T * radii[rings]
    along = along[rings]
    sides = _untwisted(along, stroke.view[:, 2])
    axes = sides - 1j * np.cross(along, sides)
    centres = points[rings] + along * out[:, None]
    vertices = centres[:, None] + wide[:, None, None] * (axes[:, None] * _RING[:, None]).real
    here = np.arange((len(rings) - 1) * SIDES).reshape(-1, SIDES)
    beside = np.roll(here, -1, axis=1)
    faces = np.stack([here, beside, beside + SIDES, here, beside + SIDES, here + SIDES], axis=-1)
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def _untwisted(tangents: np.ndarray, side: np.ndarray) -> np.ndarray:
    """A normal for each tangent, by parallel transport from `side`. Plain floats are many times faster here."""
    (x, y, z), sides = side.tolist(), []
    for a, b, c in tangents.tolist():
        lean = x * a + y * b + z * c
        x, y, z = x - lean * a, y - lean * b, z - lean * c
        if math.hypot(x, y, z) < 1e-3:
            x, y, z = (0.0, c, -b) if abs(a) < 0.5 else (-b, a, 0.0)
        length = math.hypot(x, y, z)
        x, y, z = x / length, y / length, z / length
        sides.append((x, y, z))
    return np.array(sides)


def _unit_or(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.abs(vectors).max(1, keepdims=True) > 1e-12, unit(vectors), otherwise)


def add_ink(builder: Builder, ink: Ink) -> None:
    parts: dict[Colour, list[tuple[np.ndarray, np.ndarray]]] = {}
    strokes = gathered(spelled_out(ink).strokes)
    layered, height_m = any(stroke.rings for stroke in strokes), 0.0
    for index, stroke in enumerate(strokes):
        vertices, faces = (stroke.points, triangles(stroke)) if stroke.rings else tube(stroke)
        if layered and index and stroke.colour != strokes[index - 1].colour:
            height_m = max(height_m + LAYER_M, float(strokes[index - 1].widths_m.max()) / 2)
        if len(faces):
            raised = (vertices + height_m * stroke.view[:, 2]).astype(np.float32)
            parts.setdefault(stroke.colour, []).append((raised, faces.astype(np.uint32)))
    for colour, meshes in parts.items():
        starts = np.cumsum([0, *(len(vertices) for vertices, _ in meshes)], dtype=np.uint32)
        indices = np.concatenate([faces + start for (_, faces), start in zip(meshes, starts, strict=False)], axis=None)
        primitive = {
            "attributes": {"POSITION": builder.accessor(np.concatenate([points for points, _ in meshes]), VERTICES)},
            "indices": builder.accessor(indices, INDICES),
            "material": builder.add("materials", _material(colour) | builder.extended(UNLIT, {})),
        }
        builder.show(builder.add("nodes", {"name": "Ink", "mesh": builder.add("meshes", {"primitives": [primitive]})}))


def _material(colour: Colour) -> Json:
    shares = np.array(colour[:3]) / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92).clip(0, 1)
    return {
        "pbrMetallicRoughness": {"baseColorFactor": [*linear.tolist(), colour[3] / 255], "metallicFactor": 0},
        "alphaMode": "OPAQUE" if colour[3] == 255 else "BLEND",
        "doubleSided": True,
    }
