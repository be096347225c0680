"""A recording's sound, which is Opus, a frame for each block."""

import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import opuslib_next as opus

from ...capture.sound import BLOCK, BLOCK_S, RATE
from ...scene.recording import Recorder
from .tracks import Blocks

BIT_RATE = 48_000
_RUN_UP = 4  # frames that a decoder needs to hear after a jump
_KEPT = 50


class SoundWriter:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._opus = recorder, opus.Encoder(RATE, 1, opus.APPLICATION_AUDIO)
        self._opus.bitrate, self._opus.complexity = BIT_RATE, 5

    def write(self, blocks: Blocks) -> None:
        for number, samples in blocks:
            self._recorder.write_sound(number * BLOCK_S, bytes(self._opus.encode(samples.tobytes(), BLOCK)))


class RecordedSound:
    late_s, aloud = 0.0, True

    def __init__(self, frames: Mapping[int, bytes], start_s: float) -> None:
        """`frames` go by their time in milliseconds, and the first block is at `start_s`."""
        self._frames = {round((time_ms / 1000 - start_s) / BLOCK_S + 1e-6): frame for time_ms, frame in frames.items()}
        self._opus, self._next, self._lock = [opus.Decoder(RATE, 1)], 0, threading.Lock()
        weakref.finalize(self, self._opus.clear)  # a decoder that outlives its module prints a traceback
        self._decoded: dict[int, np.ndarray | None] = {}  # the speakers and a file read the same blocks, a little apart

    def block(self, number: int) -> np.ndarray | None:
        with self._lock:
            if number not in self._decoded:
                for each in range(self._next if 0 <= number - self._next <= _RUN_UP else number - _RUN_UP, number + 1):
                    self._decoded[each] = self._decode(self._frames.get(each))
                self._next = number + 1
            samples = self._decoded[number]
            while len(self._decoded) > _KEPT:
                del self._decoded[next(iter(self._decoded))]
            return samples

    def _decode(self, frame: bytes | None) -> np.ndarray | None:
        with suppress(opus.OpusError):
            if frame and len(samples := self._opus[0].decode(frame, BLOCK)) == 2 * BLOCK:
                return np.frombuffer(samples, np.int16)
        return None
