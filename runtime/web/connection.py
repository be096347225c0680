"""A seat's end of its page's connection. Voice and face go straight to the devices; orders wait for the seat."""

import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter
from typing import NamedTuple

from ...scene.errors import VisavisError
from ..net.timing import RateLimiter
from . import protocol as p
from .devices import PageCamera, PageClock, PageMicrophone, PageScreen
from .stream import PageSpeakers, StreamPacer

RECORDS_A_SECOND, RECORD_BURST = 1000, 10_000
# In records. An honest page spends about a third of the rate.
COSTS = {p.ORDER: 50, p.SCREEN: 30, p.AVATAR: 2000, p.SELFIE: 2000, p.FACE: 5, p.WHOLE_FACE: 20, p.VOICE: 5}
_MOST_BYTES = {p.SELFIE: p.MAX_SELFIE_BYTES, p.SCREEN: p.MAX_SCREEN_BYTES}
_POINTER, _CLOCK = struct.Struct("<IHH?"), struct.Struct("<I4s")


class Touch(NamedTuple):
    time_s: float
    x: float  # from 0 to 1 across the picture
    y: float
    pressed: bool


class Upload(NamedTuple):
    kind: bytes
    data: bytes


class PageConnection:
    """It outlasts a page that is reloaded. Among the `orders`, None says that the page has gone."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.orders: SimpleQueue[p.Order | Touch | Upload | PageScreen | None] = SimpleQueue()
        self.camera, self.microphone, self.pacer = PageCamera(), PageMicrophone(), StreamPacer()
        self.speakers = PageSpeakers(self.send, lambda now_s: self.pacer.backlog_s(now_s))
        self.screen: PageScreen | None = None
        self.failure: VisavisError | None = None
        self.wake: Callable[[], object] = lambda: None
        self._write, self._lock = write, threading.Lock()
        self._allowance = RateLimiter(RECORDS_A_SECOND, RECORD_BURST)
        self._start_afresh()

    def send(self, message: bytes) -> None:
        """Any thread may call it."""
        with self._lock, suppress(OSError):
            self._write(message)

    def listen(self, messages: Iterable[bytes]) -> None:
        """Take the page's messages. An empty one is the host's word that the page has gone."""
        try:
            for message in messages:
                if not message:
                    self._start_afresh()
                    self.orders.put(None)
                for kind, body in p.read_records(message):
                    self._take(kind, body)
                if not self.orders.empty():
                    self.wake()
        except VisavisError as error:
            self.failure = error
        finally:
            self.failure = self.failure or VisavisError("The host has ended the call.")
            self.orders.put(None)

    def _start_afresh(self) -> None:
        self.showing: p.Show | None = None
        self._clock, self.microphone.clock = PageClock(), PageClock()
        self._parts = bytearray()

    def _spend(self, cost: int) -> None:
        if not self._allowance.spend(perf_counter(), cost):
            raise VisavisError("The host has cut you off for sending too many messages.")

    def _take(self, kind: bytes, body: bytes) -> None:
        self._spend(COSTS.get(kind, 1))
        match kind:
            case p.CLOCK:
                sent_ms, seen = p.unpacked(_CLOCK, body)
                self._clock.note(sent_ms)
                self.pacer.seen(seen, perf_counter())
            case p.VOICE:
                self.microphone.take(body)
            case p.FACE | p.WHOLE_FACE:
                self.camera.take(body, kind == p.WHOLE_FACE, self._clock)
            case p.POINTER:
                stamp_ms, x, y, pressed = p.unpacked(_POINTER, body)
                self.orders.put(Touch(self._clock.local_s(stamp_ms), x / 2**16, y / 2**16, pressed))
            case p.ORDER:
                self._take_order(p.read_order(body))
            case p.PART | p.AVATAR | p.SELFIE | p.SCREEN:
                self._take_part(kind, body)
            case _:
                raise VisavisError(p.UNREADABLE)

    def _take_order(self, order: p.Order) -> None:
        if isinstance(order, p.Show):
            self.showing = order
        if order == p.Switch("sharing", True):
            self._spend(COSTS[p.AVATAR])  # each starts threads
            if self.screen:
                self.screen.close()
            self.screen = PageScreen()
            self.orders.put(self.screen)
        self.orders.put(order)

    def _take_part(self, kind: bytes, body: bytes) -> None:
        self._parts += body
        if len(self._parts) > (most := _MOST_BYTES.get(kind, p.MAX_UPLOAD_BYTES)):
            raise VisavisError(f"That is over the limit of {most >> 20} MB.")
        if kind != p.PART:
            data, self._parts = bytes(self._parts), bytearray()
            if kind != p.SCREEN:
                self.orders.put(Upload(kind, data))
            elif self.screen:
                self.screen.take(data)
                self.send(p.news("taken"))
