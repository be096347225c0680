"""A rigged avatar's mesh, materials and expressions, as plain arrays that can be sent, and its spring bones."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from .body.figure import BONE_COUNT, Figure
from .errors import VisavisError, refusing
from .pose import between

MAX_PICTURE_SIDE, MAX_PIXELS = 2048, 64_000_000
MAX_VERTICES, MAX_FACES, MAX_MATERIALS = 400_000, 600_000, 256
MAX_SPRINGS, MAX_COLLIDERS = 1024, 256
CHARACTER_LIMITS = {
    "skinned": MAX_VERTICES, "body_faces": MAX_FACES, "materials": MAX_MATERIALS, "bytes?": 2**26, "pictures?": 768,
    "expressions?": 128, "moved?": MAX_VERTICES, "springs?": MAX_SPRINGS, "colliders?": MAX_COLLIDERS,
}  # fmt: skip
PICTURE_FORMATS = ("PNG", "JPEG", "WEBP")
_USUAL_STEP_S, _LONGEST_STEP_S = 1 / 60, 0.25  # authors tune their springs at the first


class Paint:
    """The columns of `Character.paints`. Colours are linear. An expression can move the first eight."""

    BASE, UV_PLACE, SHADE, GLOW, OUTLINE = slice(0, 4), slice(4, 8), slice(8, 11), slice(11, 14), slice(14, 18)
    CUTOFF, SHIFT, TOONY, COLUMNS = 18, 19, 20, 21
    MAX_OUTLINE_M = 0.05


class Finish:
    """The columns of `Character.finishes`. A picture of -1 is none, and a wrap is an index into `WRAPS`."""

    PICTURES, WRAP, STYLE, BLENDED, TWO_SIDED, COLUMNS = slice(0, 3), slice(3, 5), 5, 6, 7, 8
    WRAPS = (10497, 33071, 33648)  # glTF's and OpenGL's numbers for repeat, clamp and mirror


class Shading(IntEnum):
    LIT = 0
    UNLIT = 1
    TOON = 2


@dataclass(frozen=True, eq=False)
class Expressions:
    drives: np.ndarray  # (53, E): each one's weight from the ARKit weights, and a constant
    binary: np.ndarray  # (E,)
    groups: np.ndarray  # (E, 3): whether it is a blink, a look or a mouth shape
    overrides: np.ndarray  # (E, 3): what it does to those groups: 0 nothing, 1 fades them, 2 blocks them
    moved: np.ndarray  # (V,) the vertices that any of them moves
    moves: np.ndarray  # (E, V, 3)
    repaints: np.ndarray  # (E, M, 8)


@dataclass(frozen=True, eq=False)
class Springs:
    """Spring bones, for hair and clothes. They are numbered after a figure's bones, each after its parent."""

    parents: np.ndarray  # (S,)
    ends: np.ndarray  # (S, 2, 3)
    settings: np.ndarray  # (S, 6): stiffness, drag, radius, gravity
    collider_bones: np.ndarray  # (C,)
    colliders: np.ndarray  # (C, 7): a capsule's two ends and its radius
    hits: np.ndarray  # (S, C)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each spring bone's position along its chain, (S,), counted from 1."""
        depths = np.zeros(BONE_COUNT + len(self.parents), int)
        for bone, parent in enumerate(self.parents, BONE_COUNT):
            depths[bone] = depths[parent] + 1
        return depths[BONE_COUNT:]


@dataclass(frozen=True, eq=False)
class Character:
    figure: Figure  # the whole mesh: linear RGBA, faces in the order of drawing, normals as long as outlines are wide
    uvs: np.ndarray  # (N, 2)
    face_counts: np.ndarray  # (M,) of each material
    paints: np.ndarray  # (M, Paint.COLUMNS)
    finishes: np.ndarray  # (M, Finish.COLUMNS): pictures for base, shade and glow, and the rest
    picture_bytes: np.ndarray  # uint8: picture files, end to end
    picture_ends: np.ndarray  # (P,)
    expressions: Expressions
    springs: Springs

    @cached_property
    def pictures(self) -> list[np.ndarray]:
        """The decoded textures, each (height, width, 4) uint8."""
        return decoded_pictures(np.split(self.picture_bytes, self.picture_ends)[:-1])


def decoded_pictures(files: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Picture files, as uint8 arrays, decoded within the limits on textures."""
    from PIL import Image

    with refusing("a texture is damaged", OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        opened = [Image.open(io.BytesIO(file.tobytes()), formats=PICTURE_FORMATS) for file in files]
        sizes = np.array([each.size for each in opened]).reshape(-1, 2)
        if sizes.max(initial=0) > MAX_PICTURE_SIDE or sizes.prod(1).sum() > MAX_PIXELS:
            limits = f"{MAX_PICTURE_SIDE} a side and {MAX_PIXELS // 10**6} million pixels"
            raise VisavisError(f"its textures are too large: the limits are {limits}")
        return [np.asarray(each.convert("RGBA")) for each in opened]


class SpringSimulation:
    def __init__(self, springs: Springs) -> None:
        self._springs, self._time_s, self._step_s = springs, math.inf, _USUAL_STEP_S
        self._tails = self._before = np.zeros((len(springs.parents), 3))
        self._generations = [np.flatnonzero(springs.depths == depth) for depth in np.unique(springs.depths)]

    def moves(self, figure_moves: np.ndarray, time_s: float) -> np.ndarray:
        """Advance to `time_s`, and append the spring bones' matrices to those from `Figure.bone_moves`."""
        springs, step_s, self._time_s = self._springs, time_s - self._time_s, time_s
        moves = np.concatenate([figure_moves, np.tile(np.eye(3, 4), (len(springs.parents), 1, 1))])
        capsules = _moved(moves[springs.collider_bones], springs.colliders[:, :6].reshape(-1, 2, 3))
        tails, fresh = self._tails.copy(), not 0 <= step_s < _LONGEST_STEP_S
        for chosen in self._generations:
            parents = moves[springs.parents[chosen]]
            heads, resting = _moved(parents, springs.ends[chosen]).swapaxes(0, 1)
            if fresh:
                tails[chosen] = resting
            elif step_s:
                tails[chosen] = self._swung(chosen, heads, resting - heads, capsules, step_s)
            turns = between(resting - heads, tails[chosen] - heads) @ parents[..., :3]
            moves[BONE_COUNT + chosen] = np.dstack([turns, heads[..., None] - turns @ springs.ends[chosen, 0, :, None]])
        if step_s:
            self._before, self._tails = tails if fresh else self._tails, tails
            self._step_s = _USUAL_STEP_S if fresh else step_s
        return moves

    def _swung(
        self, chosen: np.ndarray, heads: np.ndarray, bones: np.ndarray, capsules: np.ndarray, step_s: float
    ) -> np.ndarray:
        stiffness, drag, radius, gravity = np.split(self._springs.settings[chosen], [1, 2, 3], axis=1)
        steps, lengths = step_s / _USUAL_STEP_S, _length(bones)
        kept = (1 - drag.clip(0, 1)) ** steps
        coasting = (self._tails[chosen] - self._before[chosen]) * kept * min(step_s / self._step_s, 4)
        pull = (stiffness * bones / lengths + gravity) * step_s * min(steps, 2) ** 0.5
        reach = self._tails[chosen] + coasting + pull - heads
        tails = heads + reach * lengths / _length(reach)
        if self._springs.hits[chosen].any():
            start, along = capsules[:, 0], capsules[:, 1] - capsules[:, 0]
            off = tails[:, None] - start
            off -= along * ((off * along).sum(-1, keepdims=True) / _length(along) ** 2).clip(0, 1)
            inside = (self._springs.colliders[:, 6:] + radius[:, None] - _length(off)).clip(0)
            reach = tails - heads + (self._springs.hits[chosen, :, None] * inside * off / _length(off)).sum(1)
            tails = heads + reach * lengths / _length(reach)
        return tails


def _moved(moves: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ moves[..., :3].mT + moves[:, None, :, 3]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-9
