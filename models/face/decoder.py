"""From a latent and a view to a mesh and a texture."""

import cv2
import numpy as np

from ...scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE, Look, Surface
from ..engine import load_graph


class FaceDecoder:
    def __init__(self, look: Look) -> None:
        self._graph = load_graph("face_decoder", look.decoder)
        self._detail = np.full((DETAIL_SIZE, DETAIL_SIZE, 3), 128, np.uint8)
        self._grid = self._detail.reshape(TILES_PER_SIDE, TILE_SIZE, TILES_PER_SIDE, TILE_SIZE * 3)
        self._rows, self._columns = np.divmod(look.tiles, TILES_PER_SIDE)

    def decode(self, latent: np.ndarray, view: np.ndarray, turn: np.ndarray | None = None) -> Surface:
        """The surface for `view`, from `scene.bust.view_direction`. The next call overwrites its `detail`.

        `turn` is the view of the person's own camera, if that is another.
        """
        given = {"latent": latent, "toward": view, "turn": view if turn is None else turn}
        vertices, tiles = self._graph.run(**{name: np.array([each], np.float32) for name, each in given.items()})
        # One pass rounds and saturates; numpy would take three.
        levels = cv2.addWeighted(tiles, 1, tiles, 0, 128, dtype=cv2.CV_8U)
        self._grid[self._rows, :, self._columns] = levels.reshape(-1, TILE_SIZE, TILE_SIZE * 3)
        return Surface(vertices, self._detail)
