"""Plays a recording's sound in step with the moments that are shown."""

import threading
from contextlib import closing, suppress
from time import perf_counter

import numpy as np

from ...capture.sound import BLOCK_S
from ...capture.sound_devices import DeviceSpeakers
from ...scene.errors import VisavisError
from .tracks import SILENCE, Sound

PAUSED_S = 0.2  # with no new moment for this long, the timeline has stopped
_SLIP = 4  # blocks by which the sound may stray from the picture before it jumps


class Player:
    """Speakers that were asked for must open. Without the usual ones, it is silent."""

    def __init__(self, wanted: str | None) -> None:
        self._shown: tuple[Sound, float, float] | None = None
        self._closing, self._thread = (
            threading.Event(),
            threading.Thread(target=self._play, name="speakers", daemon=True),
        )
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
