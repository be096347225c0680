"""Microphones and speakers, through PortAudio."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np

from ...scene.errors import VisavisError
from .blocks import BLOCK, BLOCK_S, RATE

Direction = Literal["input", "output"]
_WORDS = {"input": "microphone", "output": "speakers"}


def _portaudio() -> Any:
    try:
        import sounddevice
    except Exception as error:  # OSError with no library, PortAudioError with no sound server
        raise VisavisError(f"sound: {error}\nOn Debian: apt install libportaudio2") from error
    return sounddevice


def _wasapi() -> dict[str, Any] | None:
    """Windows' WASAPI host API. Of the others, DirectSound and WDM-KS cannot block, and MME cuts names short."""
    apis = _portaudio().query_hostapis() if sys.platform == "win32" else ()
    return next((api for api in apis if "WASAPI" in api["name"]), None)


def sound_devices(direction: Direction) -> dict[int, str]:
    devices, wasapi = _portaudio().query_devices(), _wasapi()
    usable = [devices[index] for index in wasapi["devices"]] if wasapi else devices
    return {each["index"]: each["name"] for each in usable if each[f"max_{direction}_channels"]}


class BlockClock:
    """Smooths the times at which a device delivers or takes blocks, which jitter with the scheduler."""

    def __init__(self) -> None:
        self._time_s = 0.0

    def step(self, seen_s: float) -> float:
        error_s = seen_s - (self._time_s + BLOCK_S)
        self._time_s += BLOCK_S + (error_s if abs(error_s) > 5 * BLOCK_S else 0.02 * error_s)
        return self._time_s


class _Device:
    """An open PortAudio stream. Every method but `close` raises VisavisError once the device has gone."""

    def __init__(self, direction: Direction, wanted: str | None) -> None:
        audio, devices, self._word = _portaudio(), sound_devices(direction), _WORDS[direction]
        found = [n for n, name in devices.items() if wanted in (str(n), name)]
        if wanted and not wanted.isdigit():
            found += [n for n, name in devices.items() if wanted.lower() in name.lower()]
        if not (found if wanted else devices):
            choice = ", ".join(f"{number} ({name})" for number, name in devices.items()) or "none"
            missing = f"{self._word} {wanted}: no such device\nThere are: {choice}."
            raise VisavisError(missing if wanted else f"no {self._word}")
        self._errors, self._clock = (audio.PortAudioError, ValueError), BlockClock()
        wasapi = _wasapi()
        default = wasapi[f"default_{direction}_device"] if wasapi else None
        # Or WASAPI would refuse any rate and number of channels but the device's own.
        extra = audio.WasapiSettings(auto_convert=True) if wasapi else None
        if hasattr(ctypes, "windll"):
            ctypes.windll.ole32.CoInitializeEx(None, 0)  # PortAudio starts COM only on the thread that loads it
        with self._reporting():
            facts = audio.query_devices(found[0] if wanted else default, direction)
            self.name = facts["name"]
            self._channels = min(facts["max_output_channels"], 2) if direction == "output" else 1
            stream = audio.InputStream if direction == "input" else audio.OutputStream
            # "low" can be less than one block, which a blocking stream cannot keep filled.
            settings = {"latency": 2 * BLOCK_S, "extra_settings": extra}
            self._stream = stream(RATE, BLOCK, facts["index"], self._channels, "int16", **settings)
            self._stream.start()
        self.latency_s = float(self._stream.latency)

    def close(self) -> None:
        with suppress(*self._errors):
            self._stream.abort()
            self._stream.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise VisavisError(f"{self._word}: {error.args[0]}") from error


class DeviceMicrophone(_Device):
    def __init__(self, wanted: str | None = None) -> None:
        super().__init__("input", wanted)

    def read(self) -> tuple[float, np.ndarray]:
        with self._reporting():
            samples = self._stream.read(BLOCK)[0]
            waiting_s = self._stream.read_available / RATE
        return self._clock.step(time.perf_counter() - waiting_s - max(self.latency_s, BLOCK_S)), samples[:, 0]


class DeviceSpeakers(_Device):
    def __init__(self, wanted: str | None = None) -> None:
        super().__init__("output", wanted)

    def wait(self) -> float:
        """Return the next block's time at once, since `write` blocks until the device has room."""
        return self._clock.step(time.perf_counter())

    def write(self, samples: np.ndarray) -> None:
        with self._reporting():
            self._stream.write(samples if self._channels == 2 else samples.mean(axis=1, keepdims=True).astype(np.int16))
