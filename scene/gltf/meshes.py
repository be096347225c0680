"""All of a document's triangles as one mesh, in its rest pose."""

from dataclasses import dataclass, field

import numpy as np

from ..character import MAX_FACES, MAX_VERTICES
from ..errors import VisavisError
from ..mesh import vertex_normals
from .document import Document, Json, Nodes

MAX_MORPHS = 4096
_SKINNING = "JOINTS", "WEIGHTS"
_TRIANGLES, _STRIP = 4, 5  # the mode after these is a fan


@dataclass(eq=False)
class Morph:
    name: str
    node: int
    mesh: int
    index: int
    pieces: list[tuple[int, np.ndarray, int]] = field(default_factory=list)  # first vertex, matrices and accessor


class Meshes:
    def __init__(self, document: Document, nodes: Nodes) -> None:
        self._document, self._nodes = document, nodes
        self._pieces: list[tuple[np.ndarray, ...]] = []  # the vertex arrays of each primitive
        self.morphs: list[Morph] = []
        self.has_lines, self._count, self._linear = False, 0, np.eye(3)
        faces, materials, face_count = [], [], 0
        for node in nodes.shown:
            if (number := document.json["nodes"][node].get("mesh")) is None:
                continue
            mesh, firsts = document.json["meshes"][number], {}
            morphs = self._morphs(node, number, mesh)
            for primitive in mesh["primitives"]:
                if primitive.get("mode", _TRIANGLES) < _TRIANGLES:
                    self.has_lines = True
                    continue
                if not self._drawn(primitive):
                    continue
                key = repr((primitive["attributes"], primitive.get("targets")))  # VRM's primitives share vertices
                if key not in firsts:
                    firsts[key] = self._count, self._add(node, mesh, primitive, morphs)
                first, (count, mirrored) = firsts[key]
                faces.append(first + self._faces(primitive, count)[:, :: -1 if mirrored else 1])
                materials.append(np.full(len(faces[-1]), primitive.get("material", -1)))
                if (face_count := face_count + len(faces[-1])) > MAX_FACES:
                    raise VisavisError(f"it has over {MAX_FACES:,} triangles, which is the limit")
        if not face_count:
            raise VisavisError("it holds no triangles")
        self.faces, self.materials = np.concatenate(faces), np.concatenate(materials)
        joined = map(np.concatenate, zip(*self._pieces, strict=True))
        self.vertices, normals, self.uvs, self.colours, self.nodes, self.weights = joined
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        self.normals = normals / np.maximum(lengths, 1e-20)
        if not lengths.all():
            self.normals = np.where(lengths > 0, self.normals, vertex_normals(self.vertices, self.faces))

    def move(self, matrix: np.ndarray) -> None:
        """Turn, scale and shift everything by `matrix`, (4, 4)."""
        linear = matrix[:3, :3].astype(np.float32)
        self.vertices, self._linear = self.vertices @ linear.T + matrix[:3, 3], linear @ self._linear
        self.normals = self.normals @ (linear / np.linalg.norm(linear, axis=0)).T

    def moves(self, morph: Morph) -> tuple[np.ndarray, np.ndarray]:
        """The vertices that `morph` moves, (n,), and how far, (n, 3)."""
        moved, moves = [np.zeros(0, int)], [np.zeros((0, 3))]
        for first, matrices, accessor in morph.pieces:
            steps = self._document.array(accessor)[: len(matrices)]
            rows = np.flatnonzero(steps.any(1))
            moved.append(first + rows)
            moves.append((matrices[rows] @ steps[rows, :, None].astype(np.float32))[..., 0])
        return np.concatenate(moved), np.concatenate(moves) @ self._linear.T

    def _drawn(self, primitive: Json) -> bool:
        """Whether there is a triangle to draw. Removing a hidden part can leave its primitive empty."""
        if "POSITION" not in (attributes := primitive["attributes"]):
            return False
        return self._document.json["accessors"][primitive.get("indices", attributes["POSITION"])]["count"] >= 3

    def _morphs(self, node: int, number: int, mesh: Json) -> list[Morph]:
        count = max((len(primitive.get("targets", ())) for primitive in mesh["primitives"]), default=0)
        extras = [each.get("extras") for each in (mesh, *mesh["primitives"][:1])]
        names: list = next((e["targetNames"] for e in extras if isinstance(e, dict) and "targetNames" in e), [])
        morphs = [Morph(str(names[i]) if i < len(names) else f"{number}.{i}", node, number, i) for i in range(count)]
        self.morphs += morphs
        if len(self.morphs) > MAX_MORPHS:
            raise VisavisError(f"it has over {MAX_MORPHS:,} morphs, which is the limit")
        return morphs

    def _add(self, node: int, mesh: Json, primitive: Json, morphs: list[Morph]) -> tuple[int, bool]:
        """Append a primitive's vertices. Returns how many it has, and whether its transform mirrors them."""
        document, attributes = self._document, primitive["attributes"]
        count = document.json["accessors"][attributes["POSITION"]]["count"]
        if self._count + count > MAX_VERTICES:
            raise VisavisError(f"it has over {MAX_VERTICES:,} vertices, which is the limit")

        def read(name: str, *otherwise: float) -> np.ndarray:
            values = np.tile(np.array(otherwise, np.float32), (count, 1))
            if name in attributes:
                given = document.array(attributes[name])
                values[:, : given.shape[1]] = given
            return values

        owner, vertices = document.json["nodes"][node], read("POSITION", 0, 0, 0)
        joints, matrices = np.array([node]), self._nodes.world[[node]]
        slots, weights = np.zeros((count, 4), int), np.tile(np.array([1, 0, 0, 0], np.float32), (count, 1))
        if "skin" in owner and "JOINTS_0" in attributes:
            joints, matrices = self._skin(document.json["skins"][owner["skin"]])
            slots, weights = (np.hstack([read(f"{name}_{n}", 0, 0, 0, 0) for n in (0, 1)]) for name in _SKINNING)
            slots, weights = strongest_four(slots.astype(int) * (weights > 0), weights)
        blended = np.einsum("vk,vkij->vij", weights, matrices[:, :3].astype(np.float32)[slots])
        turns, usual = blended[..., :3], owner.get("weights", mesh.get("weights", []))
        for morph, target in zip(morphs, primitive.get("targets", ()), strict=False):
            if "POSITION" in target:
                morph.pieces.append((self._count, turns, target["POSITION"]))
                if morph.index < len(usual) and usual[morph.index]:
                    vertices += usual[morph.index] * document.array(target["POSITION"])
        vertices = (turns @ vertices[..., None])[..., 0] + blended[..., 3]
        normals = (turns @ read("NORMAL", 0, 0, 0)[..., None])[..., 0]
        uvs, colours = read("TEXCOORD_0", 0, 0), read("COLOR_0", 1, 1, 1, 1)
        self._pieces.append((vertices, normals, uvs, colours, joints[slots], weights))
        self._count += count
        return count, bool(np.linalg.det(turns[0]) < 0)

    def _skin(self, skin: Json) -> tuple[np.ndarray, np.ndarray]:
        joints = np.array(skin["joints"], int)
        matrices = self._nodes.world[joints]
        if "inverseBindMatrices" in skin:
            matrices = matrices @ self._document.array(skin["inverseBindMatrices"])[: len(joints)].reshape(-1, 4, 4).mT
        return joints, matrices

    def _faces(self, primitive: Json, count: int) -> np.ndarray:
        given = "indices" in primitive
        corners = self._document.array(primitive["indices"])[:, 0].astype(np.int64) if given else np.arange(count)
        if not 0 <= corners.min() <= corners.max() < count:
            raise ValueError("a triangle's corner is out of range")
        mode, i = primitive.get("mode", _TRIANGLES), np.arange(len(corners) - 2)
        if mode == _TRIANGLES:
            return corners[: len(corners) // 3 * 3].reshape(-1, 3)
        return corners[np.c_[i, i + 1 + i % 2, i + 2 - i % 2] if mode == _STRIP else np.c_[i + 1, i + 2, 0 * i]]


def strongest_four(bones: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each vertex's bones and weights, (V, any), the four that weigh most, with weights that sum to 1."""
    best = np.argsort(-weights, axis=1, kind="stable")[:, :4]
    weights = np.take_along_axis(weights, best, axis=1).clip(0) + np.array([1e-9, 0, 0, 0], np.float32)
    return np.take_along_axis(bones, best, axis=1), weights / weights.sum(1, keepdims=True)
