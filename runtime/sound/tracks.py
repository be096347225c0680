"""Sound on a performance's clock, in numbered blocks."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...capture.sound import BLOCK, BLOCK_S

SILENCE = np.zeros(BLOCK, np.int16)
LATE_S = 0.25  # a device's block has come by then, or never will
_KEPT = 1000  # blocks; a reader that falls further behind skips ahead
_SLIP = 2  # blocks by which a device's clock may stray before one is dropped or a gap is left

Blocks = list[tuple[int, np.ndarray]]


class Sound(Protocol):
    late_s: float  # how long after its time a block may still change
    aloud: bool  # whether it is for the speakers, which a live one has reached already

    def block(self, number: int) -> np.ndarray | None:
        """The (BLOCK,) int16 samples from `number * BLOCK_S`. Any thread may ask."""


class Heard:
    """The newest blocks, as one thread adds them."""

    aloud = False

    def __init__(self, late_s: float = LATE_S) -> None:
        self.late_s, self._blocks, self._next = late_s, OrderedDict[int, np.ndarray](), -math.inf

    def add(self, time_s: float, samples: np.ndarray) -> None:
        if math.isfinite(time_s):  # a clock is not set until its first frame
            number = round(time_s / BLOCK_S)
            self.put(int(self._next) if abs(number - self._next) <= _SLIP else number, samples)

    def put(self, number: int, samples: np.ndarray) -> None:
        self._blocks[number], self._next = samples, number + 1
        if len(self._blocks) > _KEPT:
            self._blocks.popitem(last=False)

    def block(self, number: int) -> np.ndarray | None:
        return self._blocks.get(number)


class Mixed:
    def __init__(self, sounds: Sequence[Sound]) -> None:
        self._sounds, self.late_s = sounds, max(sound.late_s for sound in sounds)
        self.aloud = all(sound.aloud for sound in sounds)

    def block(self, number: int) -> np.ndarray | None:
        return summed([sound.block(number) for sound in self._sounds])


def summed(blocks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    there = [block for block in blocks if block is not None]
    return np.sum(there, axis=0).clip(-32768, 32767).astype(np.int16) if there else None


class Cursor:
    """Reads a sound once through."""

    def __init__(self) -> None:
        self._next = 0

    def until(self, sound: Sound, time_s: float, wait_s: float = 0.0) -> Blocks:
        """The blocks that have ended by `time_s`. A missing one is silence, once it is `wait_s` late."""
        end, blocks = math.floor(time_s / BLOCK_S + 1e-6), Blocks()
        for number in range(max(self._next, end - _KEPT), end):
            if (samples := sound.block(number)) is None and (number + 1) * BLOCK_S > time_s - wait_s + 1e-6:
                break
            blocks.append((number, SILENCE if samples is None else samples))
            self._next = number + 1
        return blocks
