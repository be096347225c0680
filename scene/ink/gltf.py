"""Writes glTF 2.0: each stroke is a closed, unlit tube, and there is one mesh for each colour."""

import base64
import json
import struct
from typing import Any

import numpy as np

from .plane import gathered
from .shapes import triangles
from .stroke import Colour, Ink, Stroke

SIDES = 8
LAYER_M = 1e-6  # later fills and tubes stand this much prouder, so that flat ink keeps its order
_RING = np.exp(2j * np.pi * np.arange(SIDES) / SIDES)
_CAP = np.array([[1, 0], [0.7, 0.7]])  # for each ring of a round end: how far out, and how wide
_UNLIT = "KHR_materials_unlit"


def gltf_bytes(ink: Ink) -> bytes:
    document, data = _document(ink)
    for buffer in document.get("buffers", ()):
        buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    return json.dumps(document).encode()


def glb_bytes(ink: Ink) -> bytes:
    document, data = _document(ink)
    text = json.dumps(document).encode()
    parts = [(b"JSON", text + b" " * (-len(text) % 4)), *([(b"BIN\0", data)] if data else [])]
    body = b"".join(struct.pack("<I", len(part)) + kind + part for kind, part in parts)
    return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


def tube(stroke: Stroke) -> tuple[np.ndarray, np.ndarray]:
    """Its vertices, (v, 3), and outward triangles, (t, 3)."""
    stroke = stroke.part(np.r_[True, np.diff(stroke.points, axis=0).any(axis=1)])
    points, radii = stroke.points, np.maximum(stroke.widths_m, 1e-6) / 2
    steps = _unit(np.diff(points, axis=0), stroke.view[:, 0]) if len(points) > 1 else stroke.view.T[:1]
    along = _unit(np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]]), steps[0])[: len(points)]
    rings = np.r_[0, 0, : len(points), -1, -1]
    out, wide = np.vstack([_CAP * (-1, 1), np.tile((0, 1), (len(points), 1)), _CAP[::-1]]).T * radii[rings]
    along, side, sides = along[rings], stroke.view[:, 2], []
    for tangent in along:  # each ring starts where the last did, so that the tube does not twist
        side = side - tangent * (side @ tangent)
        side = side if side @ side > 1e-6 else np.cross(tangent, np.eye(3)[np.abs(tangent).argmin()])
        sides.append(side := side / (side @ side) ** 0.5)
    axes = np.array(sides) - 1j * np.cross(along, sides)
    centres = points[rings] + along * out[:, None]
    vertices = centres[:, None] + wide[:, None, None] * (axes[:, None] * _RING[:, None]).real
    here = np.arange((len(rings) - 1) * SIDES).reshape(-1, SIDES)
    beside = np.roll(here, -1, axis=1)
    faces = np.stack([here, beside, beside + SIDES, here, beside + SIDES, here + SIDES], axis=-1)
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def _unit(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 1e-12, vectors / np.maximum(lengths, 1e-12), otherwise)


def _document(ink: Ink) -> tuple[dict[str, Any], bytes]:
    parts: dict[Colour, list[tuple[np.ndarray, np.ndarray]]] = {}
    strokes = gathered(ink.strokes)
    layered, height_m = any(stroke.rings for stroke in strokes), 0.0
    for index, stroke in enumerate(strokes):
        vertices, faces = (stroke.points, triangles(stroke)) if stroke.rings else tube(stroke)
        if layered and index and stroke.colour != strokes[index - 1].colour:
            height_m = max(height_m + LAYER_M, float(strokes[index - 1].widths_m.max()) / 2)
        if len(faces):
            parts.setdefault(stroke.colour, []).append((vertices + height_m * stroke.view[:, 2], faces))
    document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "Visavis"}, "scene": 0, "scenes": [{}]}
    data = bytearray()

    def add(kind: str, item: dict[str, Any]) -> int:
        document.setdefault(kind, []).append(item)
        return len(document[kind]) - 1

    def accessor(values: np.ndarray, target: int, **facts: Any) -> int:
        view = add("bufferViews", {"buffer": 0, "byteOffset": len(data), "byteLength": values.nbytes, "target": target})
        data.extend(values.tobytes())
        return add("accessors", {"bufferView": view, "count": len(values), **facts})

    for colour, meshes in parts.items():
        starts = np.cumsum([0, *(len(vertices) for vertices, _ in meshes)])
        points = np.concatenate([vertices for vertices, _ in meshes]).astype("<f4")
        indices = np.concatenate([faces + start for (_, faces), start in zip(meshes, starts, strict=False)], axis=None)
        box = {"min": points.min(axis=0).tolist(), "max": points.max(axis=0).tolist()}
        primitive = {
            "attributes": {"POSITION": accessor(points, 34962, componentType=5126, type="VEC3", **box)},
            "indices": accessor(indices.astype("<u4"), 34963, componentType=5125, type="SCALAR"),
            "material": add("materials", _material(colour)),
        }
        node = add("nodes", {"mesh": add("meshes", {"primitives": [primitive]})})
        document["scenes"][0].setdefault("nodes", []).append(node)
    return document | ({"buffers": [{"byteLength": len(data)}], "extensionsUsed": [_UNLIT]} if data else {}), bytes(
        data
    )


def _material(colour: Colour) -> dict[str, Any]:
    shares = np.array(colour[:3]) / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92).clip(0, 1)
    return {
        "pbrMetallicRoughness": {"baseColorFactor": [*linear.tolist(), colour[3] / 255], "metallicFactor": 0},
        "alphaMode": "OPAQUE" if colour[3] == 255 else "BLEND",
        "doubleSided": True,
        "extensions": {_UNLIT: {}},
    }
