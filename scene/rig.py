"""An animation on whatever skeleton its file has, in the file's own axes and units."""

from dataclasses import dataclass, replace

import numpy as np

AXES = "XYZ"


@dataclass(frozen=True, slots=True)
class Node:
    name: str | None  # None for the tip of a last bone, which has no channels
    parent: int  # an earlier node, or -1
    offset: tuple[float, float, float]  # in the parent's frame
    channels: tuple[str, ...] = ()  # such as "Xposition" and "Zrotation"; rotations are listed outermost first
    column: int = 0  # of its first channel

    def axes(self, kind: str) -> tuple[list[int], list[int]]:
        """The axes and the columns of its "position" or "rotation" channels."""
        found = [(AXES.index(name[0]), self.column + i) for i, name in enumerate(self.channels) if name[1:] == kind]
        return [axis for axis, _ in found], [column for _, column in found]


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    nodes: tuple[Node, ...]
    frame_s: float
    values: np.ndarray  # (T, channels): lengths, and angles in degrees
    adds_offsets: bool = False  # whether position channels add to a node's offset; most files' replace it

    @property
    def fps(self) -> float:
        whole = max(round(1 / self.frame_s), 1)
        return float(whole) if abs(whole * self.frame_s - 1) < 5e-4 else 1 / self.frame_s  # files round 1/120

    def frames(self, which: slice | np.ndarray | list[int]) -> "Clip":
        return replace(self, values=self.values[which])

    def unturned(self) -> "Clip":
        """The first frame with no rotation anywhere."""
        values = self.values[:1].copy()
        values[:, [column for node in self.nodes for column in node.axes("rotation")[1]]] = 0
        return replace(self, values=values)

    def rotations(self, index: int) -> np.ndarray:
        """A node's rotation in its parent's frame, (T, 3, 3)."""
        rotation = np.zeros((3, 3, len(self.values)))
        rotation[range(3), range(3)] = 1
        for axis, column in zip(*self.nodes[index].axes("rotation"), strict=True):
            radians = np.radians(self.values[:, column])
            cosine, sine = np.cos(radians), np.sin(radians)
            first, second = rotation[:, (axis + 1) % 3], rotation[:, (axis + 2) % 3]
            first[:], second[:] = cosine * first + sine * second, cosine * second - sine * first
        return np.ascontiguousarray(rotation.transpose(2, 0, 1))

    def shifts(self, index: int) -> np.ndarray:
        """A node's position in its parent's frame, (T, 3)."""
        node = self.nodes[index]
        shifts = np.tile(node.offset, (len(self.values), 1))
        axes, columns = node.axes("position")
        shifts[:, axes] = self.values[:, columns] + self.adds_offsets * shifts[:, axes]
        return shifts

    def set_rotations(self, index: int, rotations: np.ndarray) -> None:
        """Write (T, 3, 3) into a node's channels, as the angles nearest those that are there."""
        from scipy.spatial.transform import Rotation  # slow to load, and of no use to a reader

        axes, columns = self.nodes[index].axes("rotation")
        order = "".join(AXES[axis] for axis in dict.fromkeys([*axes, 0, 1, 2]))
        angles = Rotation.from_matrix(rotations, assume_valid=True).as_euler(order, True, suppress_warnings=True)
        before = np.zeros_like(angles)
        before[:, : len(axes)] = self.values[:, columns]
        changes = (np.stack([angles, angles * (1, -1, 1) + 180]) - before + 180) % 360 - 180
        nearest = changes[np.abs(changes).sum(-1).argmin(0), np.arange(len(angles))]
        self.values[:, columns] += nearest[:, : len(axes)]


class Posing:
    """A clip's nodes in the file's world. Each is worked out when first asked for, as rigs have many unused ones."""

    def __init__(self, clip: Clip) -> None:
        self._clip, count = clip, len(clip.values)
        self._turns = {-1: np.tile(np.eye(3), (count, 1, 1))}
        self._places = {-1: np.zeros((count, 3))}

    def turn(self, index: int) -> np.ndarray:
        """(T, 3, 3)"""
        if index not in self._turns:
            self._turns[index] = self.turn(self._clip.nodes[index].parent) @ self._clip.rotations(index)
        return self._turns[index]

    def place(self, index: int) -> np.ndarray:
        """(T, 3)"""
        if index not in self._places:
            parent = self._clip.nodes[index].parent
            self._places[index] = self.place(parent) + np.einsum(
                "tij,tj->ti", self.turn(parent), self._clip.shifts(index)
            )
        return self._places[index]
