"""A driver's voice, from their file or a microphone, and the mouth that it makes."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...capture.sound import BLOCK, BLOCK_S, RATE, Microphone, SoundTrack, new_resampler, read_blocks
from ...capture.sound_devices import DeviceMicrophone
from ...models.face.lips import SHAPES, Lips
from ...scene.errors import VisavisError
from ...scene.mesh import smoothstep
from ..inputs import Pace
from .tracks import Cursor, Heard

if TYPE_CHECKING:
    from av import AudioResampler

TAKING_OVER_S = (0.1, 0.4)  # after the mouth was last seen
_AHEAD_S = 0.5  # of a file, so that its last picture has sound


class Voice:
    def __init__(self, pace: Pace, file: Path | None) -> None:
        """It starts with the sound of `file`, if that has any."""
        self._pace, self._file = pace, file if file and SoundTrack.exists(file) else None
        self._sound, self._may_keep = Heard(0.0) if self._file else None, True
        self._blocks: Iterator[np.ndarray] = iter(())
        self._pass_s, self._number = -math.inf, 0
        self._lips, self._cursor, self._seen_s = Lips(RATE, BLOCK), Cursor(), -math.inf
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def kept(self) -> Heard | None:
        """What a recording may hold."""
        return self._sound if self._may_keep else None

    @cached_property
    def _resampler(self) -> "AudioResampler":
        return new_resampler()

    def silence(self) -> None:
        self._file = self._sound = None

    def listen(
        self, microphone: str | None = None, keep: bool = False, on_notice: Callable[[str], object] = lambda _: None
    ) -> None:
        """Move the lips with a microphone. Only if `keep` does its sound go any further."""
        device = DeviceMicrophone(microphone)
        hear, self._may_keep = self.hearing(), keep
        self._thread = threading.Thread(target=self._listen, args=(device, hear, on_notice), name="voice", daemon=True)
        self._thread.start()

    def hearing(self) -> Callable[[float, np.ndarray], None]:
        """A function that takes each block from now on, with its time by `perf_counter`."""
        self._file, self._may_keep = None, False
        self._sound = heard = Heard()
        return lambda time_s, samples: heard.add(time_s - self._pace.origin_s, samples)

    def mouth(self, time_s: float, seen: bool) -> np.ndarray | None:
        """The ARKit weights to add to the face, if any. Call it for every frame."""
        if not (sound := self._sound):
            return None
        if self._file:
            self._read(self._file, sound, time_s + _AHEAD_S)
        for _, samples in self._cursor.until(sound, time_s, sound.late_s):
            self._lips.hear(samples)
        if seen:
            self._seen_s = time_s
            return None
        return float(smoothstep(*TAKING_OVER_S, min(time_s - self._seen_s, 1))) * self._lips.shares @ SHAPES

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(1)

    def _read(self, file: Path, sound: Heard, until_s: float) -> None:
        if self._pass_s != self._pace.pass_start_s:
            self._pass_s, self._blocks = self._pace.pass_start_s, read_blocks(file, self._resampler)
            self._number = round(self._pass_s / BLOCK_S)
        while self._number * BLOCK_S < until_s and (samples := next(self._blocks, None)) is not None:
            sound.put(self._number, samples)
            self._number += 1

    def _listen(
        self, microphone: Microphone, hear: Callable[[float, np.ndarray], None], on_notice: Callable[[str], object]
    ) -> None:
        with closing(microphone):
            try:
                while not self._closing.is_set():
                    hear(*microphone.read())
            except VisavisError as error:
                on_notice(f"{error}; the voice no longer moves the lips.")
