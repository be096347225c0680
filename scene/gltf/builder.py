"""Builds a glTF document and its one buffer."""

import base64
import json
import struct

import numpy as np

from .document import TYPES, WIDTHS, Json

VERTICES, INDICES = 34962, 34963
UNLIT = "KHR_materials_unlit"
_COMPONENTS = {np.dtype(kind): number for number, kind in TYPES.items()}
_KINDS = {width: kind for kind, width in WIDTHS.items()}

GENERATOR = "Visavis"


class Builder:
    def __init__(self) -> None:
        self.json: Json = {"asset": {"version": "2.0", "generator": GENERATOR}, "scene": 0, "scenes": [{}]}
        self._data = bytearray()

    def add(self, kind: str, item: Json) -> int:
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def show(self, node: int) -> None:
        self.json["scenes"][0].setdefault("nodes", []).append(node)

    def extended(self, name: str, extension: Json) -> Json:
        """The `extensions` property that holds it."""
        self.json["extensionsUsed"] = sorted({name, *self.json.get("extensionsUsed", ())})
        return {"extensions": {name: extension}}

    def view(self, data: bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": len(self._data), "byteLength": len(data)}
        self._data += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view | ({"target": target} if target else {}))

    def accessor(self, values: np.ndarray, target: int | None = None) -> int:
        """`values` are (count,) or (count, width). Floats of any size are stored in 32 bits."""
        values = (values.astype(np.float32) if values.dtype.kind == "f" else values).reshape(len(values), -1)
        return self.add("accessors", _described(values) | {"bufferView": self.view(values.tobytes(), target)})

    def sparse(self, count: int, rows: np.ndarray, values: np.ndarray) -> int:
        """`count` rows of zeros, but for `values`, (n, width), at `rows`, which rise."""
        rows, values = rows[values.any(1)].astype(np.uint32), values[values.any(1)].astype(np.float32)
        accessor = _described(np.pad(values, ((0, int(len(rows) < count)), (0, 0)))) | {"count": count}
        if len(rows):
            indices = {"bufferView": self.view(rows.tobytes()), "componentType": _COMPONENTS[rows.dtype]}
            stored = {"bufferView": self.view(values.tobytes())}
            accessor["sparse"] = {"count": len(rows), "indices": indices, "values": stored}
        return self.add("accessors", accessor)

    def gltf(self) -> bytes:
        return self._text(uri="data:application/octet-stream;base64," + base64.b64encode(self._data).decode())

    def glb(self) -> bytes:
        text = self._text()
        parts = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", bytes(self._data))]
        body = b"".join(struct.pack("<I", len(part)) + kind + part for kind, part in parts if part)
        return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body

    def _text(self, **buffer: str) -> bytes:
        buffers = {"buffers": [{"byteLength": len(self._data), **buffer}]} if self._data else {}
        return json.dumps(self.json | buffers).encode()


def _described(values: np.ndarray) -> Json:
    count, width = values.shape
    bounds = {"min": values.min(0).tolist(), "max": values.max(0).tolist()} if width in (1, 3) else {}
    return {"count": count, "componentType": _COMPONENTS[values.dtype], "type": _KINDS[width], **bounds}
