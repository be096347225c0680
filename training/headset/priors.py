"""Trains P and its flow on what the readers say of simulated sessions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...models.engine import load_graph
from ...models.face.headset_reader import observed
from ...models.face.headset_views import FEATURES, READERS
from ..flow_prior import Batches
from .sensor import photographed
from .sessions import FRAMES, Sessions

CODE_NOISE_MM = 0.03
_BATCH, _FAILING = 256, 0.12


def read_sessions(
    sessions: Sessions,
    chosen: Sequence[int],
    rng: np.random.Generator,
    weights_folder: Path | None,
    harshest: float = 1.1,
) -> list[np.ndarray]:
    """For each camera, a row for each frame, as `headset_reader.observed` takes them."""
    said = []
    for camera, reader in enumerate(READERS):
        graph, rows = load_graph(f"headset_{reader.name}", folder=weights_folder), []
        for session in chosen:
            drawn, placed = sessions.pictures[camera][session], sessions.placements[camera, session]
            pictures = photographed(drawn, placed, reader.side_px, rng, rng.uniform(0.2, harshest))[0].astype(
                np.float32
            )
            rest = graph.run(pictures=pictures[:1], rest=np.zeros((1, FEATURES), np.float32))[-1]
            values, log_spread, *_, features = graph.run(pictures=pictures, rest=rest.repeat(FRAMES, 0))
            rows.append(np.c_[values, log_spread, features])
        said.append(np.concatenate(rows))
    return said


def batches_of(said: list[np.ndarray], codes: np.ndarray) -> Batches:
    """Draws frames in which any camera may be missing."""

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows, present = rng.integers(len(codes), size=_BATCH), rng.random((_BATCH, len(READERS))) > _FAILING
        present &= (rng.random((_BATCH, 1)) > _FAILING) | (rng.random(present.shape) < 0.5)
        return observed([each[rows] for each in said], present), codes[rows]

    return batches
