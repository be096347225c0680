"""An avatar: the weights for the fixed face graphs and shader. It holds only arrays, never code."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from .body.figure import BONE_COUNT, Figure
from .body.joints import HEAD
from .camera import SourceLens
from .character import Character, Springs, decoded_pictures
from .style import UNCHANGED, Gains, LookStyle, Weakness

Arrays = Mapping[str, np.ndarray]

DETAIL_SIZE = 512  # the detail texture covers the same atlas as the base texture
TILE_SIZE = 32
TILES_PER_SIDE = DETAIL_SIZE // TILE_SIZE
HABITS = 12  # principal directions of the owner's landmark motion, which tell the owner from a stranger
COUPLINGS = 4  # layers of the flow
# Hanging hair follows a spring bone on each side of the head, left then right.
HAIR_SPRINGS = Springs(
    parents=np.full(2, HEAD),
    ends=np.array([[[0.06 * side, 0.03, -0.085], [0.1 * side, -0.15, -0.085]] for side in (1, -1)]),
    settings=np.tile([0.6, 0.25, 0, 0, 0, 0], (2, 1)),
    collider_bones=np.zeros(0, int),
    colliders=np.zeros((0, 7)),
    hits=np.zeros((2, 0), bool),
)


class ShellLayer(IntEnum):
    """The parts of `Shells`, in the order of drawing."""

    CLOTH = 0  # the top, which lies on the body
    FINS = 1  # strips that stand out of the hair, and show while they face the viewer: its soft outline
    HAIR = 2  # it fades where it is seen edge-on
    TOP_CARDS = 3  # as the next, where they show the top
    CARDS = 4  # reliefs with what the surfaces miss of each filmed view, which show only from near that view
    GLASSES = 5  # the frame and its arms, seen from either side

    @property
    def part(self) -> str:
        """Which of `PARTS` it is filmed with."""
        return {ShellLayer.CLOTH: "top", ShellLayer.TOP_CARDS: "top", ShellLayer.GLASSES: "face"}.get(self, "hair")


@dataclass(frozen=True, eq=False)
class Shells:
    """Clothes, hair and glasses: skinned surfaces with one translucent picture, drawn in a fixed order."""

    vertices: np.ndarray  # (N, 3) in the figure's bind pose
    normals: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3), layer by layer
    face_counts: np.ndarray  # of each `ShellLayer`
    uvs: np.ndarray  # (N, 2)
    traits: np.ndarray  # (N, 2) uint8: opacity, and how much it is lit as the body is, where no light was filmed
    bones: np.ndarray  # (N, 4): the figure's, then the `HAIR_SPRINGS`
    weights: np.ndarray  # (N, 4)
    covered: np.ndarray  # uint8: 1 for each face of the bust, then of the body, that is hidden and need not be drawn
    picture_bytes: np.ndarray  # uint8: a WebP file

    @cached_property
    def picture(self) -> np.ndarray:
        return decoded_pictures([self.picture_bytes])[0]

    @cached_property
    def swing(self) -> bool:
        return bool((self.bones >= BONE_COUNT).any())

    def faces_of(self, layer: ShellLayer) -> range:
        return range(int(self.face_counts[:layer].sum()), int(self.face_counts[: layer + 1].sum()))

    def without(self, *layers: ShellLayer) -> "Shells":
        kept = ~np.isin(np.arange(len(ShellLayer)), layers)
        return replace(self, faces=self.faces[kept.repeat(self.face_counts)], face_counts=self.face_counts * kept)

    def above(self, lowest_m: float) -> "Shells":
        """Without the faces that lie wholly below this height."""
        kept, layers = self.vertices[self.faces, 1].max(1) > lowest_m, np.repeat(list(ShellLayer), self.face_counts)
        return replace(self, faces=self.faces[kept], face_counts=np.bincount(layers[kept], minlength=len(ShellLayer)))

    def without_cards(self) -> "Shells":
        """What is there from every side."""
        return self.without(ShellLayer.TOP_CARDS, ShellLayer.CARDS).trimmed()

    def trimmed(self) -> "Shells":
        """With only the vertices that the faces use."""
        used, corners = np.unique(self.faces, return_inverse=True)
        names = "vertices", "normals", "uvs", "traits", "bones", "weights"
        return replace(self, faces=corners.reshape(-1, 3), **{name: getattr(self, name)[used] for name in names})

    def on(self, figure: Figure) -> Figure:
        """The shells as a mesh on `figure`'s skeleton."""
        arrays = {name: getattr(self, name) for name in ("vertices", "normals", "faces", "bones", "weights")}
        return replace(figure, colours=np.pad(self.traits, ((0, 0), (0, 2))), **arrays)


def encoded(picture: np.ndarray, rough: bool = False, lossless: bool = False) -> np.ndarray:
    """An RGBA picture as `Shells.picture_bytes`. Colours under a zero alpha are kept, since filtering mixes them in."""
    from PIL import Image

    settings = {"quality": 65, "alpha_quality": 30, "method": 4} if rough else {"quality": 90, "method": 1}
    settings |= {"lossless": True, "quality": 0, "method": 0} if lossless else {}
    Image.fromarray(picture).save(file := io.BytesIO(), "WEBP", exact=True, **settings)
    return np.frombuffer(file.getvalue(), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """The part of an avatar that drawing needs, and that peers are sent. It has nothing for tracking its owner."""

    faces: np.ndarray  # (F, 3) int32, counter-clockwise
    uvs: np.ndarray  # (V, 2), with v running down the texture's rows
    texture: np.ndarray  # (size, size, 3) uint8 RGB: the face at rest
    tiles: np.ndarray  # (T,) int32: which tiles of the detail texture the decoder fills, row by row
    decoder: Arrays  # the weights of the decoder graph
    figure: Figure
    shells: Shells | None = None  # a capture rig's avatar has none: its hair and clothes are in `texture`
    gains: Gains = UNCHANGED  # on all that is drawn, except in the Source view
    lens: SourceLens | None = None  # that its source was taken to have, unless that was the usual one


@dataclass(frozen=True, slots=True, eq=False)
class Avatar:
    name: str
    look: Look
    encoder: Arrays  # the weights of the landmark encoder's graph
    flow: Arrays  # the weights of the flow's graph
    landmarks: Arrays  # where the tracker's landmarks lie on this face, and how the latent moves them
    arkit: np.ndarray  # (52, LATENT_SIZE): the latent of each ARKit shape at full weight
    probes: Arrays = field(default_factory=dict)  # for the fit to its owner's pixels; a capture rig's has none
    appearance: Arrays = field(default_factory=dict)  # the weights that read an appearance code from those pixels
    # For a rigged avatar: the character that is drawn. The other fields are then a stock avatar's, for tracking.
    worn: Character | None = None
    shareable: bool = True  # whether its licence lets it be sent to others
    notes: tuple[str, ...] = ()  # what its user should know of it
    weaknesses: tuple[Weakness, ...] = ()
    style: LookStyle = field(default_factory=LookStyle)
    styled: Look | None = None  # `look`, which stays as filmed, in that style; `restyled` sets both

    @property
    def shown(self) -> Look | Character:
        return self.worn or self.styled or self.look


@dataclass(frozen=True, slots=True)
class Surface:
    """The face mesh and detail texture that the decoder gives for one latent and one view."""

    vertices: np.ndarray  # (V, 3) in the head's frame, whose origin is midway between the eyes
    detail: np.ndarray  # (DETAIL_SIZE, DETAIL_SIZE, 3) uint8; twice its difference from 128 is added to the texture
