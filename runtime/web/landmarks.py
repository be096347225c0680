"""A face's 478 landmarks in 90 bytes a frame. `page/face.js` is the encoder.

Both ends hold the same estimate. Each frame corrects it along a few modes of motion, and then at the landmarks that
are still furthest off. A mode moves x, y and depth alike, so it serves however the head is turned.
"""

from functools import cache

import numpy as np

from ...scene.errors import VisavisError
from ...scene.observation import LANDMARK_COUNT
from ...scene.storage.files import asset
from .protocol import UNREADABLE

MODES, MENDED = 25, 3
WHOLE_STEP_PX, REACH_PX = 1 / 8, 4096.0
LEAST_SPREAD_PX = 4.0
_STEPS_PX = np.sinh(np.arange(256, dtype=np.uint8).view(np.int8).astype(float) / 16) / 2  # by byte: finer near zero
_UPDATE = np.dtype([("modes", "u1", (MODES, 3)), ("which", "<u2", MENDED), ("steps", "u1", (MENDED, 3))])


@cache
def motion_modes() -> np.ndarray:
    """Orthonormal (MODES, 478) float32: four that span rigid motion, and the demo input's main others."""
    with np.load(asset("demo_input.npz")) as stored:
        frames = stored["landmarks"].astype(float)
    rigid = np.linalg.qr(np.c_[np.ones(LANDMARK_COUNT), frames.mean(0)])[0]
    moves = np.diff(frames, axis=0).transpose(1, 0, 2).reshape(LANDMARK_COUNT, -1)
    moves -= rigid @ (rigid.T @ moves)
    others = np.linalg.eigh(moves @ moves.T)[1][:, rigid.shape[1] - MODES :]
    return np.ascontiguousarray(np.c_[rigid, others].T, "<f4")


class LandmarkDecoder:
    def __init__(self) -> None:
        self._held: np.ndarray | None = None

    def whole(self, data: bytes) -> np.ndarray | None:
        """Start afresh from every coordinate. Like `update`, it returns (478, 3) pixels, or None for no likely face."""
        if len(data) != LANDMARK_COUNT * 6:
            raise VisavisError(UNREADABLE)
        return self._hold(np.frombuffer(data, "<i2").reshape(-1, 3) * WHOLE_STEP_PX)

    def update(self, data: bytes) -> np.ndarray | None:
        if len(data) != _UPDATE.itemsize or self._held is None:
            raise VisavisError(UNREADABLE)
        (update,) = np.frombuffer(data, _UPDATE)
        held = self._held + motion_modes().T @ _STEPS_PX[update["modes"]]
        np.add.at(held, update["which"] % LANDMARK_COUNT, _STEPS_PX[update["steps"]])
        return self._hold(held)

    def _hold(self, held: np.ndarray) -> np.ndarray | None:
        self._held = held
        likely = abs(held).max() < REACH_PX and held[:, :2].std(0).min() > LEAST_SPREAD_PX
        return held.astype(np.float32) if likely else None
