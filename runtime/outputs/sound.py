"""A performance's sound: into a recording as Opus and back, into a video, and to the speakers."""

import threading
import weakref
from collections.abc import Mapping
from contextlib import closing, suppress
from time import perf_counter

import numpy as np
import opuslib_next as opus

from ...capture.audio.blocks import BLOCK, BLOCK_S, RATE, SILENCE, Blocks, Cursor, Sound
from ...capture.audio.devices import DeviceSpeakers
from ...scene.errors import VisavisError
from ...scene.storage.recording import Recorder
from ..moment import Moment
from ..options import Options

BIT_RATE = 48_000
_RUN_UP = 4  # frames that a decoder needs to hear after a jump
_KEPT = 50
PAUSED_S = 0.2  # with no new moment for this long, the timeline has stopped
_SLIP = 4  # blocks by which the sound may stray from the picture before it jumps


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
        """`frames` are keyed by their time in milliseconds, and the first block is at `start_s`."""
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


class Player:
    """Plays a recording's sound. Speakers that were named must open; if the default ones fail, it stays silent."""

    def __init__(self, wanted: str | None) -> None:
        self._shown: tuple[Sound, float, float] | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._play, name="speakers", daemon=True)
        try:
            self._speakers = DeviceSpeakers(wanted)
        except VisavisError:
            if wanted:
                raise
        else:
            self._thread.start()

    def follow(self, sound: Sound, time_s: float) -> None:
        self._shown = sound, time_s, perf_counter()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(1)

    def _play(self) -> None:
        number = 0
        with closing(self._speakers) as speakers, suppress(VisavisError):  # unplugged; the picture goes on
            while not self._closing.is_set():
                samples = None
                if (shown := self._shown) and (age_s := perf_counter() - shown[2]) < PAUSED_S:
                    due = round((shown[1] + age_s + speakers.latency_s) / BLOCK_S)
                    number = number + 1 if abs(number + 1 - due) <= _SLIP else due
                    samples = shown[0].block(number)
                speakers.write(np.repeat((SILENCE if samples is None else samples)[:, None], 2, axis=1))


class SoundOutputs:
    def __init__(self, options: Options, recorder: Recorder | None, first: int = 0) -> None:
        """The sound starts at the block `first`, which a video counts from."""
        self._options, self._writer = options, recorder and SoundWriter(recorder)
        self._cursor, self._waiting, self._first = Cursor(first), Blocks(), first
        self._sound: Sound | None = None
        self._player: Player | None = None

    def play(self, moment: Moment) -> None:
        """Play a moment's sound, if it comes from a recording and the user is watching."""
        options = self._options
        if moment.sound and moment.sound.aloud and options.voice and options.watched:
            self._player = self._player or Player(options.speakers)
            self._player.follow(moment.sound, moment.time_s)

    def keep(self, moment: Moment) -> None:
        if moment.sound and self._options.voice and (self._writer or self._options.out):
            self._sound = moment.sound
            self.keep_until(moment.time_s - moment.sound.late_s)

    def keep_until(self, time_s: float) -> None:
        blocks = self._cursor.until(self._sound, time_s) if self._sound else []
        if self._writer:
            self._writer.write(blocks)
        if self._options.out:
            self._waiting += [(number - self._first, samples) for number, samples in blocks]

    def for_video(self) -> Blocks | None:
        """The blocks of sound since the last call, for `--out`. None if the performance has no sound."""
        blocks, self._waiting = self._waiting, []
        return blocks if self._sound else None

    def close(self) -> None:
        if self._player:
            self._player.close()
