"""A call's two sound threads: microphone to packets, and everyone's voices to the speakers."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
from pywebrtc_audio import AudioProcessor

from ...capture.audio import blocks
from ...capture.audio.devices import DeviceMicrophone, DeviceSpeakers
from ...scene.errors import VisavisError
from ..drawing.seating import across
from ..net.invite import Manner
from ..net.voice import LOOKAHEAD_S, SPEECH_HOLD_S, SPEECH_LEVEL, VoiceEncoder, level
from .client import Client
from .stats import CallStats

WIDTH = 0.75  # of the way to either speaker; a voice in one ear alone is tiring


def mix(voices: Sequence[np.ndarray | None]) -> np.ndarray:
    """Mix the seats' voices into one (BLOCK, 2) int16 block, each panned to its place at constant power."""
    total = np.zeros((blocks.BLOCK, 2), np.float32)
    for index, samples in enumerate(voices):
        if samples is not None:
            angle = (1 + WIDTH * across(index, len(voices))) * math.pi / 4
            total += samples[:, None] * np.array([math.cos(angle), math.sin(angle)], np.float32)
    return total.clip(-32768, 32767).astype(np.int16)


class EchoCanceller:
    """WebRTC's own processing: it takes what the speakers played, and steady noise, out of the microphone's sound."""

    def __init__(self) -> None:
        self._processor = AudioProcessor(sample_rate=blocks.RATE, echo_cancellation=True, noise_suppression=True)
        self._played: deque[np.ndarray] = deque(maxlen=4)  # short, so that the reference stays ahead of its echo

    def played(self, samples: np.ndarray) -> None:
        self._played.append(samples)

    def clean(self, samples: np.ndarray) -> np.ndarray:
        far = self._played.popleft().mean(axis=1).astype(np.int16) if self._played else np.zeros(blocks.BLOCK, np.int16)
        return self._processor.process(np.ascontiguousarray(samples), far)


class Audio:
    """Runs a call's microphone and speakers. Either may be replaced at any time, and one that fails is dropped."""

    def __init__(self, client: Client, measures: CallStats) -> None:
        self.microphone: blocks.Microphone | None = None
        self.speakers: blocks.Speakers = blocks.Metronome()
        self.muted = False
        self.level = 0.0  # of what the others hear, where 1 is full scale
        self.lips: Callable[[float, np.ndarray], None] = lambda *_: None  # takes each block that the others may hear
        self.shared: Callable[[], np.ndarray | None] = lambda: None  # a shared screen's next block, muted or not
        self.origin_s = math.inf  # of the recording's clock, by `perf_counter`
        self._own, self._others = blocks.BlockBuffer(), blocks.BlockBuffer()
        self.recordable = blocks.MixedSound([self._own, self._others])
        self._client, self._measures, self._spoke_s, self._shared_s = client, measures, -math.inf, -math.inf
        self._echo, self._closing = EchoCanceller(), threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def speaking(self) -> bool:
        return not self.muted and perf_counter() < self._spoke_s + SPEECH_HOLD_S

    def open(self, manner: Manner, file: Path | None, began_s: Callable[[], float]) -> Iterator[str]:
        """A device that was asked for must open. Without the usual one the call goes on, and a notice is yielded.

        A `file` as the source never turns the real microphone on: its own sound track serves, or else nothing does.
        """
        devices = list[tuple[str, type, str | None, str]]()
        devices.append(("speakers", DeviceSpeakers, manner.speakers, "the call goes on silently"))
        if manner.microphone or not file:
            devices.append(("microphone", DeviceMicrophone, manner.microphone, "the others cannot hear you"))
        elif blocks.SoundTrack.exists(file):
            self.microphone = blocks.SoundTrack(file, began_s)
        for role, device, wanted, otherwise in devices:
            try:
                setattr(self, role, device(wanted))
            except VisavisError as error:
                if wanted:
                    raise
                yield f"{str(error).splitlines()[0]}; {otherwise}.".capitalize()

    def start(self) -> None:
        thread = self._client.background.thread
        self._threads = [thread("microphone", self._send), thread("speakers", self._play)]

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join(1)
        if not self._threads:
            self.speakers.close()
            if self.microphone:
                self.microphone.close()

    def _send(self) -> None:
        client, encoder, metronome = self._client, VoiceEncoder(), blocks.Metronome()
        while not self._closing.is_set():
            if not (microphone := self.microphone):
                self._transmit(encoder, metronome.wait() - blocks.BLOCK_S, blocks.SILENCE)
                continue
            try:
                while microphone is self.microphone and not self._closing.is_set():
                    time_s, samples = microphone.read()
                    samples = self._echo.clean(samples) if isinstance(microphone, DeviceMicrophone) else samples
                    samples = blocks.SILENCE if self.muted else samples
                    self.level = level(samples)
                    self._spoke_s = time_s if self.level > SPEECH_LEVEL else self._spoke_s
                    self.lips(time_s, samples)
                    self._transmit(encoder, time_s, samples)
            except VisavisError as error:
                client.say(f"{error}; the others cannot hear you.")
                self.microphone = None if self.microphone is microphone else self.microphone
            finally:
                microphone.close()

    def _transmit(self, encoder: VoiceEncoder, time_s: float, voice: np.ndarray) -> None:
        client, shared = self._client, self.shared()
        samples = voice if shared is None else (voice.astype(int) + shared).clip(-32768, 32767).astype(np.int16)
        self._shared_s = self._shared_s if shared is None else time_s
        playing = time_s < self._shared_s + SPEECH_HOLD_S
        self._own.add(time_s - self.origin_s, samples)
        if (playing or samples is not blocks.SILENCE) and client.media:
            frame = encoder.encode(samples, client.media.loss, playing)
            time_s = client.clock.room_s(time_s - LOOKAHEAD_S)
            client.background.soon(client.media.send_voice, time_s, frame, self.speaking or playing)

    def _play(self) -> None:
        while not self._closing.is_set():
            speakers = self.speakers
            try:
                while speakers is self.speakers and not self._closing.is_set():
                    local_s, peers = speakers.wait(), self._client.peers.values()
                    lag_s = speakers.latency_s - self._measures.drawing_s
                    voices = {peer: peer.sound(self._client.clock.room_s(local_s), lag_s) for peer in peers}
                    samples = mix(list(voices.values()))
                    allowed = [voice for peer, voice in voices.items() if peer.recordable]
                    if (kept := blocks.summed(allowed)) is not None:
                        self._others.add(local_s + lag_s - self.origin_s, kept)
                    self._measures.played(peers, self._client.now_s() + speakers.latency_s)
                    self._echo.played(samples)
                    speakers.write(samples)
            except VisavisError as error:
                self._client.say(f"{error}; the call goes on silently.")
                self.speakers = blocks.Metronome() if self.speakers is speakers else self.speakers
            finally:
                speakers.close()
