"""Sound in numbered 20 ms blocks: a file's sound track, buffers of recent blocks, and mixing."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:  # it takes a tenth of a second to load, and most users of this file need only the constants
    import av

RATE = 48_000
BLOCK = 960
BLOCK_S = BLOCK / RATE
LATE_S = 0.2  # sound that a stall has held for longer is dropped
SILENCE = np.zeros(BLOCK, np.int16)
ARRIVAL_S = 0.25  # a device's block has come by then, or never will
_KEPT = 1000  # blocks; a reader that falls further behind skips ahead
_SLIP = 2  # blocks by which a device's clock may stray before one is dropped or a gap is left

Blocks = list[tuple[int, np.ndarray]]


class Microphone(Protocol):
    def read(self) -> tuple[float, np.ndarray]:
        """Wait for the next (BLOCK,) int16 samples. The time is the first one's, by `time.perf_counter`."""

    def close(self) -> None: ...


class Speakers(Protocol):
    @property
    def latency_s(self) -> float:
        """The delay from `write` until the sound is heard."""

    def wait(self) -> float:
        """Wait until another block is wanted, and return when that was, by `time.perf_counter`."""

    def write(self, samples: np.ndarray) -> None:
        """Play (BLOCK, 2) int16 samples."""

    def close(self) -> None: ...


class Metronome:
    """Ticks in real time once a block. It stands in for speakers where there are none."""

    latency_s = 0.0
    _due_s = 0.0

    def wait(self) -> float:
        self._due_s += BLOCK_S
        if (early_s := self._due_s - time.perf_counter()) < -LATE_S:
            self._due_s -= early_s
        time.sleep(max(early_s, 0))
        return self._due_s

    def write(self, samples: np.ndarray) -> None:
        """Discard the samples."""

    def close(self) -> None:
        """There is nothing to close."""


class SoundTrack:
    """A video's sound, read in real time like a microphone. `began_s` gives the start of the picture's loop."""

    def __init__(self, path: Path, began_s: Callable[[], float]) -> None:
        self._path, self._began_s, self._pass_s = path, began_s, -1.0
        self._metronome, self._position = Metronome(), 0
        self._offset_s = 0.0  # from the metronome's ticks to the nearest block of this pass
        # One for every pass: a resampler's graph is a reference cycle of nearly 1 MB, which would pile up.
        self._resampler = new_resampler()
        self._blocks: Iterator[np.ndarray] = iter(())

    @staticmethod
    def exists(path: Path) -> bool:
        import av

        with suppress(av.FFmpegError), _open(path) as container:
            return bool(container.streams.audio)
        return False

    def read(self) -> tuple[float, np.ndarray]:
        time_s, began_s = self._metronome.wait() - BLOCK_S, self._began_s()
        if began_s != self._pass_s and began_s <= time_s + BLOCK_S / 2:
            self._blocks, self._pass_s, self._position = read_blocks(self._path, self._resampler), began_s, 0
            self._offset_s = round((time_s - began_s) / BLOCK_S) * BLOCK_S - (time_s - began_s)
        block = None
        while self._pass_s >= 0 and self._position * BLOCK_S <= time_s - self._pass_s + self._offset_s + BLOCK_S / 2:
            block, self._position = next(self._blocks, None), self._position + 1
        return time_s, np.zeros(BLOCK, np.int16) if block is None else block

    def close(self) -> None:
        self._blocks = iter(())


def new_resampler() -> "av.AudioResampler":
    import av

    return av.AudioResampler("s16", "mono", RATE)


def _open(path: Path) -> "av.container.InputContainer":
    import av

    return av.open(f"file:{path.absolute()}", "r", options={"protocol_whitelist": "file"})


def read_blocks(path: Path, resampler: "av.AudioResampler") -> Iterator[np.ndarray]:
    """A file's sound in blocks, from its first picture on. Damage ends it silently; the video reader reports it."""
    import av

    from ..video.decoding import default_stream

    with suppress(av.FFmpegError, ValueError), _open(path) as container:
        # A phone may add a spatial track that FFmpeg has no decoder for.
        if (sound := default_stream(each for each in container.streams.audio if each.codec_context)) is None:
            return
        streams = sound, default_stream(container.streams.video) or sound
        sound_s, picture_s = (float((each.start_time or 0) * (each.time_base or 0)) for each in streams)
        lead = round((sound_s - picture_s) / BLOCK_S)
        yield from (np.zeros(BLOCK, np.int16) for _ in range(lead))
        waiting = np.zeros(0, np.int16)
        for frame in container.decode(sound):
            waiting = np.concatenate([waiting, *(each.to_ndarray()[0] for each in resampler.resample(frame))])
            while len(waiting) >= BLOCK:
                block, waiting, lead = waiting[:BLOCK], waiting[BLOCK:], lead + 1
                if lead > 0:
                    yield block


class Sound(Protocol):
    late_s: float  # how long after its time a block may still change
    aloud: bool  # whether it is for the speakers, which a live one has reached already

    def block(self, number: int) -> np.ndarray | None:
        """The (BLOCK,) int16 samples from the time `number * BLOCK_S`, if there are any. It is thread-safe."""


class BlockBuffer:
    """A `Sound` that keeps the newest blocks that one thread adds."""

    aloud = False

    def __init__(self, late_s: float = ARRIVAL_S) -> None:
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


class MixedSound:
    def __init__(self, sounds: Sequence[Sound]) -> None:
        self._sounds, self.late_s = sounds, max(sound.late_s for sound in sounds)
        self.aloud = all(sound.aloud for sound in sounds)

    def block(self, number: int) -> np.ndarray | None:
        return summed([sound.block(number) for sound in self._sounds])


def summed(blocks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    there = [block for block in blocks if block is not None]
    return np.sum(there, axis=0).clip(-32768, 32767).astype(np.int16) if there else None


class Cursor:
    """A read position in a `Sound`, which gives each block once."""

    def __init__(self, first: int = 0) -> None:
        self._next = first

    def until(self, sound: Sound, time_s: float, wait_s: float = 0.0) -> Blocks:
        """The blocks that have ended by `time_s`. A missing one is silence, once it is `wait_s` late."""
        end, blocks = math.floor(time_s / BLOCK_S + 1e-6), Blocks()
        for number in range(max(self._next, end - _KEPT), end):
            if (samples := sound.block(number)) is None and (number + 1) * BLOCK_S > time_s - wait_s + 1e-6:
                break
            blocks.append((number, SILENCE if samples is None else samples))
            self._next = number + 1
        return blocks
