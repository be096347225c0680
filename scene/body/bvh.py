"""Reads and writes BVH: an animation on the file's own skeleton, in its own axes and units."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..errors import VisavisError, naming
from ..storage.files import read_file, written_whole

AXES = "XYZ"
MAX_BYTES = 256 << 20
MAX_NUMBERS = 40_000_000
MAX_NODES = 2000
MAX_DEPTH = 100
LEAST_FPS, MOST_FPS = 1, 2000
_LARGEST = 1e9
_CHANNELS = {name.lower(): name for name in (a + kind for a in AXES for kind in ("position", "rotation", "scale"))}
_WORD = re.compile(r'[\s;"]*+([{}]|[^\s;"{}:]{1,100}:?|:|)')
_NAME = re.compile(r"[^\n{]{0,500}")
_SPACES = str.maketrans(',;"\xa0\x1a\0', "      ")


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
        """A clip of the first frame alone, with every rotation set to zero."""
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


class WorldPoses:
    """Forward kinematics of a clip in the file's world, computed lazily, as rigs have many unused nodes."""

    def __init__(self, clip: Clip) -> None:
        self._clip, count = clip, len(clip.values)
        self._turns = {-1: np.tile(np.eye(3), (count, 1, 1))}
        self._places = {-1: np.zeros((count, 3))}

    def turn(self, index: int) -> np.ndarray:
        """A node's rotation in the world in each frame, (T, 3, 3)."""
        if index not in self._turns:
            self._turns[index] = self.turn(self._clip.nodes[index].parent) @ self._clip.rotations(index)
        return self._turns[index]

    def place(self, index: int) -> np.ndarray:
        """A node's position in the world in each frame, (T, 3)."""
        if index not in self._places:
            parent = self._clip.nodes[index].parent
            step = np.einsum("tij,tj->ti", self.turn(parent), self._clip.shifts(index))
            self._places[index] = self.place(parent) + step
        return self._places[index]


def load_bvh(path: Path) -> Clip:
    data = read_file(path, MAX_BYTES, "a BVH file")
    encoding = json.detect_encoding(data)  # names in an older encoding are carried through as bytes
    with naming(path):
        return parse_bvh(data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace"))


def parse_bvh(text: str) -> Clip:
    words = _Words(text.replace("\r\n", "\n").replace("\r", "\n"))
    if words.next().upper() != "HIERARCHY":
        words.fail("not a BVH file: it does not begin with HIERARCHY")
    nodes: list[Node] = []
    while words.expect("ROOT", *["MOTION"] * bool(nodes)) == "ROOT":
        _read_node(words, nodes, words.name(), -1, 1)
    words.expect("Frames")
    count, width = words.number(), nodes[-1].column + len(nodes[-1].channels)
    if count < 1 or count % 1 or not width:
        words.fail("the file has no frames" if width else "no joint has any channel")
    if count * width > MAX_NUMBERS:
        words.fail(f"{count:.0f} frames of {width} channels are more than the limit of {MAX_NUMBERS:,} numbers")
    words.expect("Frame")
    words.expect("Time")
    frame_s = words.number() or (count == 1) / 30  # a lone pose needs no rate
    if not 1 / MOST_FPS <= frame_s <= 1 / LEAST_FPS:
        words.fail(f"Frame Time is {frame_s:g} s, and must be from {1 / MOST_FPS:g} to {1 / LEAST_FPS:g}")
    clip = Clip(tuple(nodes), frame_s, _read_frames(words, int(count), width))
    # Exporters differ on whether a position channel includes the offset. In the first frame a bone is near its length.
    first, inner = clip.frames([0]), [i for i, node in enumerate(nodes) if node.parent >= 0 and any(node.offset)]
    shifted = [i for i in inner if nodes[i].axes("position")[0]]
    votes = [np.abs(first.shifts(i)).sum() < 0.1 * np.abs(nodes[i].offset).sum() for i in shifted]
    return replace(clip, adds_offsets=2 * sum(votes) > len(votes))


def save_bvh(path: Path, clip: Clip) -> None:
    lines, opened = ["HIERARCHY"], [-1]
    for index, node in enumerate([*clip.nodes, None]):
        while opened[-1] != (node.parent if node else -1):
            opened.pop()
            lines.append("\t" * (len(opened) - 1) + "}")
        if node:
            head = "End Site" if node.name is None else f"{'ROOT' if node.parent < 0 else 'JOINT'} {node.name}"
            own = [head, "{", "\tOFFSET " + " ".join(map(_digits, node.offset))]
            own += [" ".join([f"\tCHANNELS {len(node.channels)}", *node.channels])] * (node.name is not None)
            lines += ["\t" * (len(opened) - 1) + line for line in own]
            opened.append(index)
    lines += ["MOTION", f"Frames: {len(clip.values)}", f"Frame Time: {_digits(clip.frame_s)}", ""]
    with (
        written_whole(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file,
    ):
        file.write("\n".join(lines))
        row = " ".join(["%.6f"] * clip.values.shape[1]) + "\n"
        file.writelines(row % tuple(values.tolist()) for values in clip.values)


def _digits(number: float) -> str:
    return np.format_float_positional(number, 10, min_digits=6)


class _Words:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, min(self.at, len(self.text.rstrip()))) + 1

    def fail(self, cause: str) -> NoReturn:
        raise VisavisError(f"line {self.line}: {cause}")

    def next(self) -> str:
        word = self._take(_WORD)[1]
        return self._take(_WORD)[1] if word == ":" else word

    def name(self) -> str:
        return self._take(_NAME)[0].strip().strip(';"')

    def expect(self, *allowed: str) -> str:
        word = self.next()
        for known in allowed:
            if word.rstrip(":").lower() == known.lower():
                return known
        self.unexpected(word, " or ".join(allowed))

    def number(self) -> float:
        word = self.next()
        number = _number(word.rstrip(",").replace(",", "."))
        return self.unexpected(word, "a number") if math.isnan(number) else number

    def unexpected(self, word: str, wanted: str) -> NoReturn:
        if not self.text[self.at :].strip():
            self.fail(f"the file is cut short where {wanted} should be")
        self.fail(f"expected {wanted}, not {word[:40]!r}")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        found = pattern.match(self.text, self.at)
        assert found  # both patterns match nothing, too
        self.at = found.end()
        return found


def _number(word: str) -> float:
    """The number in `word`; NaN if it is not one, or is too large for the maths."""
    try:
        number = float(word)
    except ValueError:
        return math.nan
    return number if abs(number) <= _LARGEST else math.nan


def _read_node(words: _Words, nodes: list[Node], name: str | None, parent: int, depth: int) -> None:
    if depth > MAX_DEPTH or len(nodes) >= MAX_NODES:
        words.fail(f"a skeleton may have at most {MAX_NODES} joints and end sites, nested {MAX_DEPTH} deep")
    index, column = len(nodes), nodes[-1].column + len(nodes[-1].channels) if nodes else 0
    words.expect("{")
    words.expect("OFFSET")
    nodes.append(Node(name, parent, (words.number(), words.number(), words.number()), (), column))
    inside = ["}"] if name is None else ["JOINT", "End", "}"]
    word = words.expect(*["CHANNELS"] * (name is not None), *inside)
    if word == "CHANNELS":
        channels: list[str] = []
        for _ in range(int(words.expect(*"0123456789"))):
            if not (channel := _CHANNELS.get((word := words.next()).lower())) or channel in channels:
                words.unexpected(word, "another channel")
            channels.append(channel)
        nodes[index] = replace(nodes[index], channels=tuple(channels))
        word = words.expect(*inside)
    while word != "}":
        child = words.name()
        _read_node(words, nodes, child if word == "JOINT" else None, index, depth + 1)
        word = words.expect(*inside)


def _read_frames(words: _Words, count: int, width: int) -> np.ndarray:
    text = words.text[words.at :]
    text = (text if "." in text else text.replace(",", ".")).translate(_SPACES)
    if text.count("\n") > 4 * count + 1000:
        words.fail(f"far more lines follow than the {count} frames that the file declares")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), words.line) if line and not line.isspace()]
    try:
        values = np.loadtxt([line for _, line in lines] or ["0"], comments=None, ndmin=2)
        if len(lines) >= count and values.shape[1] == width and (np.abs(values) <= _LARGEST).all():
            return values
    except ValueError:
        pass
    for frame, (number, line) in enumerate(lines, 1):
        row = line.split(maxsplit=width)
        if len(row) < width and frame == len(lines):
            raise VisavisError(f"line {number}: the file is cut short in frame {frame} of {count}")
        if len(row) != width:
            has = len(row) if len(row) < width else f"over {width}"
            raise VisavisError(f"line {number}: frame {frame} has {has} numbers, and the skeleton has {width} channels")
        for word in row:
            if math.isnan(_number(word)) or "_" in word or not word.isascii():  # NumPy is stricter than `float`
                raise VisavisError(f"line {number}: expected a number, not {word[:40]!r}")
    last = lines[-1][0] if lines else words.line
    raise VisavisError(f"line {last}: the file is cut short after {len(lines)} of {count} frames")
