"""An avatar: the weights for the fixed face graphs and shader. It holds only arrays, never code."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .body.figure import Figure
from .character import Character

Arrays = Mapping[str, np.ndarray]

DETAIL_SIZE = 512  # the detail texture covers the same atlas as the base texture
TILE_SIZE = 32
TILES_PER_SIDE = DETAIL_SIZE // TILE_SIZE
HABITS = 12  # principal directions of the owner's landmark motion, which tell the owner from a stranger
COUPLINGS = 4  # layers of the flow


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """The part of an avatar that drawing needs, and that peers are sent. It has nothing for tracking its owner."""

    faces: np.ndarray  # (F, 3) int32, counter-clockwise
    uvs: np.ndarray  # (V, 2), with v running down the texture's rows
    texture: np.ndarray  # (size, size, 3) uint8 RGB: the face at rest
    tiles: np.ndarray  # (T,) int32: which tiles of the detail texture the decoder fills, row by row
    decoder: Arrays  # the weights of the decoder graph
    figure: Figure


@dataclass(frozen=True, slots=True, eq=False)
class Avatar:
    name: str
    look: Look
    encoder: Arrays  # the weights of the landmark encoder's graph
    flow: Arrays  # the weights of the flow's graph
    landmarks: Arrays  # where the tracker's landmarks lie on this face, and how the latent moves them
    arkit: np.ndarray  # (52, LATENT_SIZE): the latent of each ARKit shape at full weight
    probes: Arrays = field(default_factory=dict)  # for the fit to its owner's pixels; a capture rig's has none
    # For a rigged avatar: the character that is drawn. The other fields are then a stock avatar's, for tracking.
    worn: Character | None = None
    shareable: bool = True  # whether its licence lets it be sent to others
    notes: tuple[str, ...] = ()  # what its user should know of it

    @property
    def shown(self) -> Look | Character:
        return self.worn or self.look


@dataclass(frozen=True, slots=True)
class Surface:
    """The face mesh and detail texture that the decoder gives for one latent and one view."""

    vertices: np.ndarray  # (V, 3) in the head's frame, whose origin is midway between the eyes
    detail: np.ndarray  # (DETAIL_SIZE, DETAIL_SIZE, 3) uint8; twice its difference from 128 is added to the texture
