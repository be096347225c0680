"""Chooses the route of a connection's transfers: the WebSocket while it is prompt, and else UDP where that passes.

TCP takes every loss for congestion, and crawls at a few per cent. On UDP the window follows delay instead.
The lane is ready long before a link is, so a newcomer's first faces, voice and slide take it too.
"""

import asyncio
import hmac
import math
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

import msgspec

from ..forwarder import BUFFER_BYTES, check_for
from ..link import Seal
from ..messages import BLOCK_BYTES, MESH_SEATS, Datagram, Feedback, Lane, Piece, Pull, Refused, decode
from ..timing import SMALLEST_WINDOW, CongestionWindow, RateLimiter
from .download import Download, answer

CHECK_S, EAGER_S, KEEP_OPEN_S = 0.1, 10.0, 15.0  # a router forgets an idle flow after about half a minute
PROMPT_S, LIVE_S, DEAF_S = 0.05, 0.4, 2.5
PROBES_A_SECOND, PROBE_BURST = 1, 30
BLOCKS_A_SECOND, FEEDBACK_BLOCKS = 4000, 20  # that one end takes, or is asked for, in datagrams; a report's cost
# A thin path spaces pieces out. A busy machine, whose delays look like a queue too, takes them in bunches.
BUNCHED_S, BUNCHED_SHARE = 0.01, 0.3
NONCE_BYTES = 16
_SEALED = b"V"  # no ICE check starts so

Carried = Pull | Piece | Datagram | Feedback
Wanted = tuple[Download, int, int]  # with its owner, and how many of its bytes the other end has


class LaneEnd:
    """One end of a sealed UDP path between a guest and the host, which the forwarder joins as it does a link's ends.

    Each end's key depends on a nonce that it sends only by UDP, so nobody can have pieces sent to a forged address.
    """

    def __init__(self, lane: Lane, address: str, hosting: bool, take: Callable[[Carried], object]) -> None:
        """Raises OSError."""
        family, kind, _, _, place = socket.getaddrinfo(
            address, lane.port, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
        )[0]
        self._socket = socket.socket(family, kind)
        with suppress(OSError):  # it then carries nothing, like any blocked path
            self._socket.setblocking(False)
            self._socket.connect(place)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        self._ours, self._theirs = (f"{lane.name}host", lane.name)[:: 1 if hosting else -1]
        self._secret, self._take, self._nonce = lane.secret, take, secrets.token_bytes(NONCE_BYTES)
        self._incoming = self._seal(self._ours, self._nonce)
        self._outgoing: Seal | None = None
        self.heard_s = -math.inf
        self._limit = RateLimiter(BLOCKS_A_SECOND, BLOCKS_A_SECOND / 8)
        self._loop, self._eager_s = asyncio.get_running_loop(), perf_counter() + EAGER_S
        self._loop.add_reader(self._socket, self._read)
        self._check()

    @property
    def ready(self) -> bool:
        return bool(self._outgoing)

    def send(self, message: Carried | None) -> None:
        """None only shows that this end has the other's nonce."""
        if self._outgoing:
            self._write(_SEALED + self._outgoing.close(_SEALED, msgspec.msgpack.encode(message)))

    def receive(self, data: bytes) -> None:
        """Take a datagram. One that is forged, malformed or one of too many is dropped."""
        if data[:-NONCE_BYTES] == check_for(self._ours, self._theirs):
            self._outgoing = self._outgoing or self._seal(self._theirs, data[-NONCE_BYTES:])
            self.send(None)
        elif opened := self._incoming.open(data[:1], data[1:]):
            self._eager_s, self.heard_s = 0.0, perf_counter()
            with suppress(Refused):
                message = decode(opened, Carried | None)
                cost = FEEDBACK_BLOCKS if isinstance(message, Feedback) else 1
                cost = math.ceil(message.size / BLOCK_BYTES) if isinstance(message, Pull) else cost
                if isinstance(message, Carried) and self._limit.spend(self.heard_s, cost):
                    self._take(message)

    def close(self) -> None:
        self._timer.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def _seal(self, receiver: str, nonce: bytes) -> Seal:
        return Seal(hmac.digest(self._secret, nonce + receiver.encode(), "sha256"))

    def _check(self) -> None:
        self._write(check_for(self._theirs, self._ours) + self._nonce)
        self._timer = self._loop.call_later(CHECK_S if perf_counter() < self._eager_s else KEEP_OPEN_S, self._check)

    def _read(self) -> None:
        with suppress(OSError):
            for _ in range(16):  # and then face and voice have their turn
                self.receive(self._socket.recv(2048))

    def _write(self, data: bytes) -> None:
        with suppress(OSError):
            self._socket.send(data)


class Courier:
    """One end of one connection's transfers. They share a window."""

    def __init__(self, send: Callable[[Carried], object], take: Callable[[Carried], object]) -> None:
        """`send` writes to the WebSocket, and `take` gets what comes by UDP."""
        self.window, self._send, self._take = CongestionWindow(), send, take
        self.lane: LaneEnd | None = None
        self._bunched, self._piece_s = 0.0, 0.0
        self.trip_s = 0.0  # as in `Ping`
        self._probes, self._awaited_s = RateLimiter(PROBES_A_SECOND, PROBE_BURST), math.inf

    def open(self, lane: Lane, address: str, hosting: bool) -> None:
        self.close()
        with suppress(OSError):
            self.lane = LaneEnd(lane, address, hosting, lambda message: self.take_datagram(message, perf_counter()))

    def close(self) -> None:
        if self.lane:
            self.lane.close()
        self.lane = None

    def pull(self, wanted: Sequence[Wanted], now_s: float, urgent: bool = False) -> None:
        """Request more, the first listed first. Call it after each piece, and ten times a second or more.

        What is `urgent` may delay face and voice on a very thin path.
        """
        if now_s > self._awaited_s + DEAF_S:
            self.window, self._awaited_s = CongestionWindow(), math.inf
        self.window.ping_s = self.trip_s or math.inf
        thin = self.window.lossy and self._bunched < BUNCHED_SHARE
        self.window.least = 2 * BLOCK_BYTES if thin and not urgent else SMALLEST_WINDOW
        for download, owner, available in wanted:
            others = sum(each.under_way for each, _, _ in wanted if each is not download)
            for pull in download.pulls(owner, available, self.window, now_s, others):
                if self.lane and pull.by_udp:
                    self._awaited_s = min(self._awaited_s, now_s)
                    self.lane.send(pull)
                else:
                    self._send(pull)
            late = not self.window.lossy and download.overdue(now_s - PROMPT_S)
            if self.lane and self.lane.ready and late and self._probes.spend(now_s):
                self.lane.send(Pull(owner, late[0], BLOCK_BYTES, download.model, True, now_s))

    def deliver(self, message: Datagram | Feedback, now_s: float) -> None:
        """Send it by UDP if that was heard just now, and else by TCP. An end that hears nothing stops the other too."""
        fits = isinstance(message, Feedback) or len(message.peers) < MESH_SEATS
        live = fits and self.lane and self.lane.ready and now_s < self.lane.heard_s + LIVE_S
        (self.lane.send if self.lane and live else self._send)(message)

    def answer(self, pull: Pull, data: bytes | bytearray) -> None:
        for piece in answer(pull, data):
            (self.lane.send if self.lane and pull.by_udp else self._send)(piece)

    def take_datagram(self, message: Carried, now_s: float) -> None:
        if isinstance(message, Piece):  # which proves the path both ways, at full size
            self.window = self.window if self.window.lossy else CongestionWindow(lossy=True)
            self._bunched += ((now_s < self._piece_s + BUNCHED_S) - self._bunched) / 16
            self._awaited_s, self._piece_s = math.inf, now_s
        if not isinstance(message, Pull) or message.by_udp:
            self._take(message)
