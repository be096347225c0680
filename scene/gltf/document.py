"""Reads and builds the glTF container: its JSON, its tree of nodes, and the arrays and pictures that it points to."""

import base64
import json
import os
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from ..errors import VisavisError, refusing
from ..pose import from_quaternions
from . import meshopt

MAX_FILE_BYTES, MAX_JSON_BYTES = 256 * 2**20, 64 * 2**20
MAX_NODES, MAX_DEPTH = 4096, 128
MAX_VALUES = 150_000_000  # numbers read from all accessors together
MESHOPT = "EXT_meshopt_compression"
TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_WRONG_JSON = LookupError, TypeError, AttributeError
Json = dict[str, Any]
VERTICES, INDICES = 34962, 34963
UNLIT = "KHR_materials_unlit"
_COMPONENTS = {np.dtype(kind): number for number, kind in TYPES.items()}
_KINDS = {width: kind for kind, width in WIDTHS.items()}
GENERATOR = "Visavis"


class Document:
    """An open glTF, GLB or VRM file. If it is damaged, any method may raise one of `DAMAGE`."""

    DAMAGE = (*_WRONG_JSON, ValueError, ArithmeticError, StopIteration, RecursionError, struct.error)

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """Given its `data`, the `path` is only a name, and no file is read."""
        self.on_disk = data is None
        self._path, self._bytes_left, self._values_left = path, MAX_FILE_BYTES, MAX_VALUES
        text, self._embedded = self._read(path) if data is None else data, b""
        if text[:4] == b"glTF":
            version, length, text_length = struct.unpack_from("<III", text, 4)
            if version != 2:
                raise VisavisError(f"glTF {version} cannot be read, only 2")
            if length > len(text):
                raise VisavisError("the file is cut short")
            text, self._embedded = text[20 : 20 + text_length], text[28 + text_length : length]
        if len(text) > MAX_JSON_BYTES:
            raise VisavisError(f"its JSON is over the limit of {MAX_JSON_BYTES // 2**20} MB; save it as GLB")
        with refusing("not a glTF, GLB or VRM file", *self.DAMAGE):
            self.json: Json = json.loads(text)
            version = self.json["asset"]["version"]
        if not version.startswith("2."):
            raise VisavisError(f"glTF {version} cannot be read, only 2")
        for item in (*self.all("buffers"), *self.all("images")):
            if not item.get("uri", "data:").startswith("data:"):
                self._beside(item["uri"])
        self._buffers: dict[int, bytes] = {}
        self._views: dict[int, bytes] = {}

    def all(self, kind: str) -> list[Json]:
        return self.json.get(kind, [])

    def array(self, index: int) -> np.ndarray:
        """An accessor's values, (count, width). Normalised integers come as floats."""
        accessor = self.json["accessors"][index]
        shape, kind = (accessor["count"], WIDTHS[accessor["type"]]), accessor["componentType"]
        self._spend(shape[0] * shape[1])
        values = self._rows(accessor, shape, kind) if "bufferView" in accessor else np.zeros(shape, TYPES[kind])
        if sparse := accessor.get("sparse"):
            places = self._rows(sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"])
            values = values.copy()
            values[places[:, 0]] = self._rows(sparse["values"], (sparse["count"], shape[1]), kind)
        if accessor.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1)
        return values

    def picture(self, index: int) -> bytes:
        image = self.json["images"][index]
        return self._at(image["uri"]) if "uri" in image else self._view(image["bufferView"])

    def _rows(self, place: Json, shape: tuple[int, int], component: int) -> np.ndarray:
        kind, view = np.dtype(TYPES[component]), place["bufferView"]
        stride = self.json["bufferViews"][view].get("byteStride") or kind.itemsize * shape[1]
        if stride < 0 or place.get("byteOffset", 0) < 0:
            raise ValueError("a negative offset")
        return np.ndarray(shape, kind, self._view(view), place.get("byteOffset", 0), (stride, kind.itemsize))

    def _view(self, index: int) -> bytes:
        if index not in self._views:
            view = self.json["bufferViews"][index]
            packed = view.get("extensions", {}).get(MESHOPT)
            place = packed or view
            if place["buffer"] not in self._buffers:
                uri = self.json["buffers"][place["buffer"]].get("uri")
                self._buffers[place["buffer"]] = self._embedded if uri is None else self._at(uri)
            start = place.get("byteOffset", 0)
            data = self._buffers[place["buffer"]][start : start + place["byteLength"]]
            self._spend(max(len(data), packed["count"] * packed["byteStride"] if packed else 0) // 4)
            if packed:
                data = meshopt.decode(data, packed["count"], packed["byteStride"], packed["mode"], packed.get("filter"))
            self._views[index] = data
        return self._views[index]

    def _spend(self, values: int) -> None:
        self._values_left -= abs(values)
        if self._values_left < 0:
            raise VisavisError(f"its meshes hold over {MAX_VALUES // 10**6} million numbers, which is the limit")

    def _at(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self._read(self._beside(uri))

    def _beside(self, uri: str) -> Path:
        folder, name = Path(os.path.realpath(self._path.parent)), unquote(uri).replace("\\", "/")
        # A network path is refused by its text, since even resolving one opens a connection on Windows.
        if self.on_disk and not (urlsplit(name).scheme or name.startswith("/")):
            path = Path(os.path.realpath(folder / name))
            if path.is_relative_to(folder):
                return path
        raise VisavisError(f"refused, since it points outside its own folder, to {uri[:100]}")

    def _read(self, path: Path) -> bytes:
        which = "" if path == self._path else f" {path.name}"
        with refusing(f"cannot read{which}", OSError, with_cause=True):
            if not path.is_file():
                raise VisavisError(f"cannot read{which}: no such file")
            self._bytes_left -= path.stat().st_size
            if self._bytes_left < 0:
                raise VisavisError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
            return path.read_bytes()


class Nodes:
    def __init__(self, document: Document) -> None:
        nodes = document.all("nodes")
        if len(nodes) > MAX_NODES:
            raise VisavisError(f"it has over {MAX_NODES:,} nodes, which is the limit")
        self.names = [str(node.get("name", "")) for node in nodes]
        self.children: list[list[int]] = [[range(len(nodes))[n] for n in node.get("children", [])] for node in nodes]
        self.parents, self.world = np.full(len(nodes), -1), np.tile(np.eye(4), (len(nodes), 1, 1))
        for parent, children in enumerate(self.children):
            self.parents[children] = parent
        if sum(map(len, self.children)) != (self.parents >= 0).sum():
            raise ValueError("a node has two parents")
        self.order = np.flatnonzero(self.parents < 0).tolist()  # parents before their children
        depths = np.zeros(len(nodes), int)
        for node in self.order:
            above = self.parents[node]
            self.world[node] = (self.world[above] if above >= 0 else np.eye(4)) @ _matrix(nodes[node])
            depths[self.children[node]] = depths[node] + 1
            self.order += self.children[node]
        if len(self.order) < len(nodes) or depths.max(initial=0) > MAX_DEPTH:
            raise VisavisError(f"its nodes form a loop, or nest deeper than the limit of {MAX_DEPTH}")
        scenes = document.all("scenes")
        roots = scenes[document.json.get("scene", 0)].get("nodes", []) if scenes else self.order
        self.shown = self.below(roots)

    @property
    def places(self) -> np.ndarray:
        return self.world[:, :3, 3]

    def below(self, tops: list[int]) -> list[int]:
        """The nodes `tops` and all their descendants, parents first."""
        found = set(tops)
        for node in self.order:
            if self.parents[node] in found:
                found.add(node)
        return [node for node in self.order if node in found]

    def place(self, node: int, point: np.ndarray) -> np.ndarray:
        """The world position of a `point` in a node's own frame."""
        return self.world[node, :3] @ np.append(point, 1)

    def inherited(self, own: dict[int, int], otherwise: int) -> np.ndarray:
        """For each node, its value in `own`, or else that of its nearest ancestor there, or else `otherwise`."""
        values = np.full(len(self.names) + 1, otherwise)
        for node in self.order:
            values[node] = own.get(node, values[self.parents[node]])
        return values[:-1]


def _matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = from_quaternions(node.get("rotation", (0, 0, 0, 1))) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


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
        """Declare an extension as used, and return the `extensions` property that holds it."""
        self.json["extensionsUsed"] = sorted({name, *self.json.get("extensionsUsed", ())})
        return {"extensions": {name: extension}}

    def view(self, data: bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": len(self._data), "byteLength": len(data)}
        self._data += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view | ({"target": target} if target else {}))

    def accessor(self, values: np.ndarray, target: int | None = None) -> int:
        """Add an accessor for `values`, (count,) or (count, width). Floats are stored in 32 bits."""
        values = (values.astype(np.float32) if values.dtype.kind == "f" else values).reshape(len(values), -1)
        return self.add("accessors", _described(values) | {"bufferView": self.view(values.tobytes(), target)})

    def sparse(self, count: int, rows: np.ndarray, values: np.ndarray) -> int:
        """Add a sparse accessor of `count` rows, all zero but for `values`, (n, width), at the ascending `rows`."""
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
