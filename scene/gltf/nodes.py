"""A document's tree of nodes, at rest."""

import numpy as np

from ..errors import VisavisError
from ..rotations import from_quaternion
from .document import Document, Json

MAX_NODES, MAX_DEPTH = 4096, 128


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
        """`tops` and all that hangs from them, parents first."""
        found = set(tops)
        for node in self.order:
            if self.parents[node] in found:
                found.add(node)
        return [node for node in self.order if node in found]

    def place(self, node: int, point: np.ndarray) -> np.ndarray:
        """Where a `point` of a node's own frame is."""
        return self.world[node, :3] @ np.append(point, 1)

    def inherited(self, own: dict[int, int], otherwise: int) -> np.ndarray:
        """For each node, the value of the nearest one above it, or itself, that has its `own`."""
        values = np.full(len(self.names) + 1, otherwise)
        for node in self.order:
            values[node] = own.get(node, values[self.parents[node]])
        return values[:-1]


def _matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = from_quaternion(np.array(node.get("rotation", (0, 0, 0, 1)), float)) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
