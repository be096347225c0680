"""Runs an avatar's decoder, which gives the mesh and the detail texture for a latent and a view."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from ...scene.avatar import TILES_PER_SIDE, Look, Surface
from ...scene.presence import NO_APPEARANCE
from ...scene.storage.avatar_file import MIXER
from ..engine import load_graph

_INPUTS = "latent", "toward", "turn", "appearance"


class FaceDecoder:
    """The whole decoder on the CPU. A look whose tiles have been shrunk gives a smaller detail texture."""

    def __init__(self, look: Look) -> None:
        self._graph = load_graph("face_decoder", look.decoder)
        side = math.isqrt(look.decoder["tile_basis"].shape[2] // 3)
        self._detail = np.full((TILES_PER_SIDE * side, TILES_PER_SIDE * side, 3), 128, np.uint8)
        self._grid = self._detail.reshape(TILES_PER_SIDE, side, TILES_PER_SIDE, side * 3)
        self._rows, self._columns = np.divmod(look.tiles, TILES_PER_SIDE)

    def decode(
        self,
        latent: np.ndarray,
        view: np.ndarray,
        turn: np.ndarray | None = None,
        appearance: np.ndarray = NO_APPEARANCE,
    ) -> Surface:
        """The surface for `view`, from `view_direction`. The next call overwrites its `detail`.

        `turn` is the view of the person's own camera, if that is another.
        """
        given = zip(_INPUTS, (latent, view, view if turn is None else turn, appearance), strict=True)
        vertices, tiles = self._graph.run(**{name: np.array([each], np.float32) for name, each in given})
        # One pass rounds and saturates; numpy would take three.
        levels = cv2.addWeighted(tiles, 1, tiles, 0, 128, dtype=cv2.CV_8U)
        self._grid[self._rows, :, self._columns] = levels.reshape(-1, *self._grid.shape[1::2])
        return Surface(vertices, self._detail)


class FaceMixer:
    """Runs the decoder's small first stage for many looks in one batch. OpenGL does the rest."""

    def __init__(self, looks: Sequence[Look]) -> None:
        alike = defaultdict(list)
        for row, look in enumerate(looks):
            alike[tuple(look.decoder[name].shape for name in MIXER)].append(row)
        self._batches = []
        for rows in alike.values():
            weights = {name: np.array([looks[row].decoder[name] for row in rows]) for name in MIXER}
            self._batches.append((rows, load_graph("face_mix", weights, cpu_only=True)))

    def mix(self, *stacks: np.ndarray) -> dict[int, tuple[np.ndarray, ...]]:
        """Each look's mesh code and texture features, by row. The `stacks` are of `FaceDecoder.decode`'s arguments."""
        given, mixed = dict(zip(_INPUTS, stacks, strict=True)), dict[int, tuple[np.ndarray, ...]]()
        for rows, graph in self._batches:
            outputs = graph.run(**{name: each[rows, None].astype(np.float32) for name, each in given.items()})
            mixed |= dict(zip(rows, zip(*outputs, strict=True), strict=True))
        return mixed
