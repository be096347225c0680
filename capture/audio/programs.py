"""What other programs are playing, for a shared screen.

Each is recorded apart. A recording of the speakers would hold the call itself, and so send everyone's voice back.
"""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from time import perf_counter

import numpy as np
import psutil

from ...scene.errors import VisavisError, refusing
from .blocks import BLOCK, BLOCK_S, RATE, summed

LIST_S = 0.5
BLOCK_BYTES, CUSHION, MOST_WAITING = 2 * BLOCK, 3, 12  # the last two in blocks
_CANNOT = "other programs' sound cannot be recorded"
# Or PipeWire would turn to the microphone when the program stops playing.
_STAY = "--property=node.dont-reconnect=true", "--property=node.dont-fallback=true"


class _PulseTap:
    """One stream of PulseAudio's or PipeWire's."""

    def __init__(self, stream: int) -> None:
        form = "--raw", "--format=s16le", f"--rate={RATE}", "--channels=1", "--latency-msec=20"
        self._output, writing = os.pipe()
        os.set_blocking(self._output, False)
        with os.fdopen(writing, "wb") as pipe:
            command, none = ["parec", f"--monitor-stream={stream}", *form, *_STAY], subprocess.DEVNULL
            self._child = subprocess.Popen(command, stdin=none, stdout=pipe, stderr=none)

    @staticmethod
    def listed(_: Iterable[int]) -> dict[int, int]:
        """The process behind each stream. The server's own streams may carry the microphone or the call."""
        errors = OSError, subprocess.SubprocessError
        with refusing(f"{_CANNOT}\nIt needs PulseAudio or PipeWire; on Debian: apt install pulseaudio-utils", *errors):
            command, english = ["pactl", "list", "sink-inputs"], os.environ | {"LC_ALL": "C"}
            listing = subprocess.run(command, env=english, capture_output=True, check=True, timeout=5).stdout
        return {
            int(stream.split()[0]): int(process[1])
            for stream in re.split(rb"(?m)^Sink Input #", listing)[1:]
            if (process := re.search(rb'(?m)^\t\tapplication\.process\.id = "([0-9]+)"', stream))
            and b"\t\tnode.link-group = " not in stream
        }

    def read(self) -> bytes:
        """Any new int16 samples. Raises OSError once there will be no more."""
        with suppress(BlockingIOError):
            if not (data := os.read(self._output, 2**16)):
                raise BrokenPipeError
            return data
        return b""

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        os.close(self._output)


class _WindowsTap:
    """One process and those that it has started, by WASAPI's process loopback."""

    def __init__(self, process: int) -> None:
        self._loopback = import_module("proctap._native").ProcessLoopback(process)
        form = self._loopback.get_format()
        # The library falls back on recording the speakers.
        if not self._loopback.is_process_specific() or (form["sample_rate"], form["bits_per_sample"]) != (RATE, 32):
            raise VisavisError(f"{_CANNOT} on this version of Windows")
        self._channels = form["channels"]
        self._loopback.start()

    @staticmethod
    def listed(processes: Iterable[int]) -> dict[int, int]:
        """Those whose taps would neither hold this program's sound nor overlap."""
        apart = set(processes) - _lineage(os.getpid())
        return {process: process for process in apart if _lineage(process) & apart == {process}}

    def read(self) -> bytes:
        samples = np.frombuffer(b"".join(iter(self._loopback.read, None)), np.float32).reshape(-1, self._channels)
        return (32767 * samples.mean(axis=1).clip(-1, 1)).astype(np.int16).tobytes()

    def close(self) -> None:
        with suppress(RuntimeError):
            self._loopback.stop()


class ProgramSound:
    """One thread calls `record`, and another `block`."""

    def __init__(self, process: int | None, with_windows: Callable[[], Iterable[int]]) -> None:
        """The sound of a `process` and those that it has started, or with None, of all but this one."""
        if sys.platform == "darwin":
            raise VisavisError(f"{_CANNOT} on macOS")
        self._kind = _WindowsTap if sys.platform == "win32" else _PulseTap
        self._process, self._with_windows = process, with_windows
        self._taps: dict[int, _PulseTap | _WindowsTap] = {}
        self._waiting: dict[int, bytearray] = {}
        self._lock = threading.Lock()

    def record(self, ended: threading.Event) -> None:
        """Follow the programs as they start and stop playing, until `ended`."""
        listed_s = -LIST_S
        try:
            while not ended.wait(BLOCK_S / 2):
                if perf_counter() > listed_s + LIST_S:
                    self._follow()
                    listed_s = perf_counter()
                for key in list(self._taps):
                    self._read(key)
        finally:
            for key in list(self._taps):
                self._drop(key)

    def block(self) -> np.ndarray | None:
        """The next (BLOCK,) int16 samples, or None if nothing is playing."""
        parts = []
        with self._lock:
            for waiting in self._waiting.values():
                if len(waiting) >= BLOCK_BYTES:
                    parts.append(np.frombuffer(waiting[:BLOCK_BYTES], np.int16))
                    del waiting[:BLOCK_BYTES]
                else:  # it has run dry: wait a little, or every late delivery would click
                    waiting[:0] = bytes(CUSHION * BLOCK_BYTES)
        return summed([part for part in parts if part.any()])

    def _follow(self) -> None:
        listed = self._kind.listed([self._process] if self._process else self._with_windows())
        others = {key: process for key, process in listed.items() if process != os.getpid()}
        wanted = {key for key, process in others.items() if not self._process or self._process in _lineage(process)}
        for key in self._taps.keys() - wanted:
            self._drop(key)
        for key in wanted - self._taps.keys():
            with refusing(_CANNOT, OSError, RuntimeError, ImportError, with_cause=True):
                self._taps[key] = self._kind(key)

    def _read(self, key: int) -> None:
        try:
            data = self._taps[key].read()
        except (OSError, RuntimeError):  # as when its stream moves to other speakers; `_follow` opens it again
            return self._drop(key)
        with self._lock:
            (waiting := self._waiting.setdefault(key, bytearray())).extend(data)
            if (count := len(waiting) // BLOCK_BYTES) > MOST_WAITING:
                del waiting[: (count - CUSHION) * BLOCK_BYTES]

    def _drop(self, key: int) -> None:
        self._taps.pop(key).close()
        with self._lock:
            self._waiting.pop(key, None)


def _lineage(process: int) -> set[int]:
    """A process and those that started it; nothing if it has ended."""
    with suppress(psutil.Error):
        return {process, *(each.pid for each in psutil.Process(process).parents())}
    return set()
