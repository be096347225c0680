"""A screen of text, shared through a made-up bottleneck by the real sender and receiver, with no clock or socket."""

import heapq
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from visavis.runtime.net.screen import OVERHEAD_BYTES, ScreenReceiver, ScreenSender
from visavis.runtime.net.screen_codec import SharedPicture
from visavis.scene.text import interface_font

STEP_S = 0.004
TALK_S, TALK_BYTES = 0.02, 300  # voice and face, with their headers: 120 kbit/s
COLOURS = (0, 0, 0), (0, 0, 0), (160, 20, 20), (0, 60, 200)


def document(width: int, height: int, points: int = 11, seed: int = 0) -> np.ndarray:
    """Coloured lines of words from edge to edge, at 96 pixels an inch: far denser than most screens."""
    words = (Path(__file__).parents[2] / "LICENSE").read_text(encoding="utf-8").split()
    random, image = np.random.default_rng(seed), Image.new("RGB", (width, height), "white")
    font, drawing = ImageFont.truetype(interface_font(), points * 96 / 72), ImageDraw.Draw(image)
    for y in range(0, height, round(1.75 * points)):
        line = " ".join(random.choice(words, width // (3 * points)))
        drawing.text((20, y), line, COLOURS[random.integers(len(COLOURS))], font)
    return np.asarray(image)


class SharedScreen:
    """The sender's uplink is the bottleneck, with a buffer that never overflows. Loss comes after it, both ways."""

    def __init__(
        self, bit_s: float = 1e9, loss: float = 0, delay_s: float = 0.001, jitter_s: float = 0, seed: int = 0
    ) -> None:
        self.now_s, self.sender, self.sent_bytes = 100.0, ScreenSender(), 0
        self.seen: dict[ScreenReceiver, SharedPicture | None] = {}
        self.talk_waits_s: list[float] = []  # in the bottleneck's queue
        self.bit_s, self.loss, self._delay_s, self._jitter_s = bit_s, loss, delay_s, jitter_s
        self._random, self._order, self._free_s, self._talked_s = np.random.default_rng(seed), count(), 0.0, 0.0
        self._flying: list[tuple[float, int, Callable[..., None], tuple]] = []

    def join(self) -> ScreenReceiver:
        self.seen[receiver := ScreenReceiver()] = None
        return receiver

    def run(
        self, seconds: float, screen: Callable[[float], SharedPicture], until: Callable[[], bool] = lambda: False
    ) -> float:
        """Share `screen`, a function of the time since this call. Returns the time that passed."""
        began_s = self.now_s
        while self.now_s < began_s + seconds:
            self.now_s += STEP_S
            if self.sender.ready(self.now_s):
                self.sender.offer(screen(self.now_s - began_s), self.now_s)
            if self._step() and until():
                break
        return self.now_s - began_s

    def _step(self) -> bool:
        if self.now_s >= self._talked_s + TALK_S - STEP_S / 2:
            self._talked_s = self.now_s
            self.talk_waits_s.append(max(self._free_s - self.now_s, 0))
            self._queue(TALK_BYTES)
        for datagram in self.sender.datagrams(self.now_s):
            self.sent_bytes += len(datagram) + OVERHEAD_BYTES
            self._queue(len(datagram) + OVERHEAD_BYTES)
            for receiver in self.seen:
                self._fly(self._free_s, receiver.take, datagram)
        while self._flying and self._flying[0][0] <= self.now_s:
            arrived_s, _, take, arguments = heapq.heappop(self._flying)
            take(*arguments, arrived_s)
        news = False
        for number, receiver in enumerate(self.seen):
            if report := receiver.report(self.now_s):
                self._fly(self.now_s, self.sender.take_report, number, report)
            if picture := receiver.picture():
                self.seen[receiver], news = picture, True
        return news

    def _queue(self, size: int) -> None:
        self._free_s = max(self._free_s, self.now_s) + 8 * size / self.bit_s

    def _fly(self, leaves_s: float, take: Callable[..., None], *arguments: object) -> None:
        if self._random.random() >= self.loss:
            arrives_s = leaves_s + self._delay_s + self._jitter_s * self._random.random()
            heapq.heappush(self._flying, (arrives_s, next(self._order), take, arguments))
