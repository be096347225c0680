"""The voice that moves the lips, and the inputs with no picture: "none", a sound file, and "xr"."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ...capture.audio import blocks
from ...capture.audio.devices import DeviceMicrophone
from ...capture.xr.expressions import merged
from ...capture.xr.reading import XrReading
from ...models.face.arkit import gaze_weights
from ...models.face.lips import SHAPES, Lips
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.mesh import smoothstep
from ..moment import TrackingStatus
from ..stats import Stats
from .base import Input, InputSample, SourceClock
from .mocap import WeightsSolver, has_mouth

if TYPE_CHECKING:
    from av import AudioResampler

TAKING_OVER_S = (0.1, 0.4)  # after the mouth was last seen
_AHEAD_S = 0.5  # of a file, so that its last picture has sound


class Voice:
    def __init__(self, pace: SourceClock, file: Path | None) -> None:
        """The voice starts as the sound track of `file`, if it has one."""
        self._pace, self._file = pace, file if file and blocks.SoundTrack.exists(file) else None
        self._sound, self._may_keep = blocks.BlockBuffer(0.0) if self._file else None, True
        self._blocks: Iterator[np.ndarray] = iter(())
        self._pass_s, self._number = -math.inf, 0
        self._lips, self._cursor, self._seen_s = Lips(blocks.RATE, blocks.BLOCK), blocks.Cursor(), -math.inf
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def kept(self) -> blocks.BlockBuffer | None:
        """The sound that a recording may hold."""
        return self._sound if self._may_keep else None

    @cached_property
    def _resampler(self) -> "AudioResampler":
        return blocks.new_resampler()

    def silence(self) -> None:
        self._file = self._sound = None

    def listen(
        self, microphone: str | None = None, keep: bool = False, on_notice: Callable[[str], object] = lambda _: None
    ) -> None:
        """Move the lips from a microphone. Its sound reaches recordings only if `keep`."""
        device = DeviceMicrophone(microphone)
        hear, self._may_keep = self.hearing(), keep
        self._thread = threading.Thread(target=self._listen, args=(device, hear, on_notice), name="voice", daemon=True)
        self._thread.start()

    def hearing(self) -> Callable[[float, np.ndarray], None]:
        """Switch to sound from elsewhere. Returns the function that takes each block and its `perf_counter` time."""
        self._file, self._may_keep = None, False
        self._sound = heard = blocks.BlockBuffer()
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

    def _read(self, file: Path, sound: blocks.BlockBuffer, until_s: float) -> None:
        if self._pass_s != self._pace.pass_start_s:
            self._pass_s, self._blocks = self._pace.pass_start_s, blocks.read_blocks(file, self._resampler)
            self._number = round(self._pass_s / blocks.BLOCK_S)
        while self._number * blocks.BLOCK_S < until_s and (samples := next(self._blocks, None)) is not None:
            sound.put(self._number, samples)
            self._number += 1

    def _listen(
        self,
        microphone: blocks.Microphone,
        hear: Callable[[float, np.ndarray], None],
        on_notice: Callable[[str], object],
    ) -> None:
        with closing(microphone):
            try:
                while not self._closing.is_set():
                    hear(*microphone.read())
            except VisavisError as error:
                on_notice(f"{error}; the voice no longer moves the lips.")


class _Faceless(Input):
    fps, faceless, gives_weights = 30.0, True, True

    def solver(self, avatar: Avatar) -> WeightsSolver:
        return WeightsSolver(avatar)


class NoInput(_Faceless):
    name, live, needs_voice = "no camera", True, True

    def __init__(self, pace: SourceClock) -> None:
        self.files: list[Path] = []
        self._pace, self._closing = pace, threading.Event()

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        began_s = due_s = perf_counter()
        while not self._closing.wait(due_s - perf_counter()):
            self._pace.admit(time_s := start_s + perf_counter() - began_s, self.live, self.fps)
            yield self.sample(time_s)
            due_s = max(due_s + 1 / self.fps, perf_counter())

    def sample(self, time_s: float) -> InputSample:
        return InputSample(time_s, TrackingStatus.NO_FACE)

    def close(self) -> None:
        self._closing.set()


class SoundInput(_Faceless):
    live = False

    def __init__(self, path: Path, pace: SourceClock) -> None:
        self.name, self.files, self.sound_file, self._pace = str(path), [path], path, pace
        self._resampler = blocks.new_resampler()
        if next(blocks.read_blocks(path, blocks.new_resampler()), None) is None:
            raise VisavisError(f"{path}: {'holds no sound that can be read' if path.exists() else 'no such file'}")

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        frame = 0
        for number, _ in enumerate(blocks.read_blocks(self.files[0], self._resampler), 1):
            if frame / self.fps < number * blocks.BLOCK_S:
                if self._pace.admit(time_s := start_s + frame / self.fps, self.live, self.fps):
                    yield InputSample(time_s, TrackingStatus.NO_FACE)
                frame += 1


def weights_of(reading: XrReading) -> np.ndarray | None:
    """ARKit weights from a headset's face and gaze. Per-eye weights take priority over the combined gaze pose."""
    parts = [reading.weights]
    if reading.gaze is not None:
        x, y, z = reading.gaze
        parts.append(gaze_weights(math.atan2(x, z), math.atan2(y, math.hypot(x, z))))
    return merged(parts)


class XrFaceInput(NoInput):
    """A headset's own face tracking. It keeps its own clock, so a call goes on while there is no headset."""

    name, fps, needs_voice = "headset", 60.0, False
    weights: np.ndarray | None = None  # the frame loop sets them

    def sample(self, time_s: float) -> InputSample:
        weights = self.weights
        return InputSample(
            time_s, TrackingStatus.NO_FACE if weights is None else TrackingStatus.FACE, weights, has_mouth(weights)
        )
