"""Receives trackers' datagrams: the UDP listener, the sample that they give, and as much of OSC as they use.

python-osc takes over a millisecond to build a VMC frame, and a bundle with a negative length hangs its parser.
"""

import ipaddress
import math
import select
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import numpy as np

from ...scene.body.skeleton import BodyPose
from ...scene.errors import VisavisError, refusing

LOOPBACK = "127.0.0.1"
READING_S = 0.004  # at one go; the system drops what a flood leaves over
OWNING_S = 1.0  # another sender is heard only once the last has been silent for this long
_BUFFER_BYTES = 2**19
MAX_DEPTH = 8
MAX_DATAGRAM_BYTES = 1400  # so that no network has to split one
_BUNDLE = b"#bundle\0"
_AT_ONCE = (1).to_bytes(8, "big")


@dataclass(frozen=True, slots=True, eq=False)
class MocapSample:
    weights: np.ndarray  # (52,) ARKit's, from 0 to 1, with NaN for each that the sender does not give
    turn: np.ndarray  # (3, 3): the head's rotation in the room
    position: np.ndarray | None = None  # of the hips on the sender's floor if there is a body, else of the head
    body: BodyPose | None = None
    gaze: np.ndarray | None = None  # (2,): left and up, from -1 to 1, if the weights do not hold it


class DatagramReader(Protocol):
    """The decoder of one protocol's datagrams. It has no socket or clock."""

    linger_s: float  # how long the rest of a frame may trail its first datagram
    problem: str  # what the user should be told of the sender

    def take(self, datagram: bytes) -> bool:
        """Decode a datagram. Returns False for junk, which changes nothing."""

    def newest(self) -> MocapSample | None:
        """The latest sample, or None while the sender sees no face."""


def turned(x_rad: float, y_rad: float, z_rad: float) -> np.ndarray:
    """The rotation for Euler angles about Z, then X, then Y, which is the order of phones and Unity."""
    (sx, cx), (sy, cy), (sz, cz) = ((math.sin(angle), math.cos(angle)) for angle in (x_rad, y_rad, z_rad))
    roll = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return np.array([[cy, sy * sx, sy * cx], [0, cx, -sx], [-sy, cy * sx, cy * cx]]) @ roll


def angles_of(rotations: np.ndarray) -> np.ndarray:
    """The Euler angles, (..., 3), of rotations, (..., 3, 3): the inverse of `turned`."""
    sines = np.stack([-rotations[..., 1, 2], rotations[..., 0, 2], rotations[..., 1, 0]], -1)
    level = np.hypot(rotations[..., 1, 0], rotations[..., 1, 1])
    return np.arctan2(sines, np.stack([level, rotations[..., 2, 2], rotations[..., 1, 1]], -1))


def resolved(host: str | None, port: int) -> tuple[socket.AddressFamily, tuple]:
    """Resolve a host to a family and an address. IPv4 is preferred, since trackers seldom listen on IPv6."""
    with refusing(f"{host}: no such address", OSError, UnicodeError):
        found = socket.getaddrinfo(host or LOOPBACK, port, type=socket.SOCK_DGRAM)
    family, *_, address = min(found, key=lambda each: each[0])
    return family, address


class Listener:
    """A UDP socket. `host` is a local address to listen on, or else the address of the only sender to accept."""

    def __init__(self, host: str | None, port: int) -> None:
        family, address = resolved(host, port)
        self.junk = 0
        self._owner, self._heard_s = "", -math.inf
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        try:
            own = address if ipaddress.ip_address(address[0]).is_unspecified else _facing(family, address)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
            self._socket.bind((own[0], port, *own[2:]))
        except OSError as error:
            self._socket.close()
            raise VisavisError(f"cannot listen for {address[0]} on UDP port {port}: {error.strerror}") from error
        self._socket.setblocking(False)
        self.address, self.sender = (own[0], port), None if own[0] == address[0] else address

    def greet(self, greeting: bytes) -> None:
        with suppress(OSError):  # the network may come back
            if self.sender:
                self._socket.sendto(greeting, self.sender)

    def wait(self, timeout_s: float) -> bool:
        """Wait for a datagram, and return whether one has come."""
        try:
            return bool(select.select([self._socket], [], [], max(timeout_s, 0))[0])
        except (OSError, ValueError):  # another thread has closed it
            return False

    def read(self, reader: DatagramReader) -> bool:
        """Pass the waiting datagrams to `reader`. Returns whether it accepted any."""
        news, end_s = False, perf_counter() + READING_S
        while True:
            with suppress(OSError):  # Windows reports here that a greeting was refused
                news |= self._take(reader)
            if perf_counter() > end_s or not self.wait(reader.linger_s):
                return news

    def close(self) -> None:
        self._socket.close()

    def _take(self, reader: DatagramReader) -> bool:
        datagram, (host, *_) = self._socket.recvfrom(2**16)
        free = host == self._owner or perf_counter() > self._heard_s + OWNING_S
        welcome = host == self.sender[0] if self.sender else free
        if not (welcome and reader.take(datagram)):
            self.junk += 1
            return False
        self._owner, self._heard_s = host, perf_counter()
        return True


def _facing(family: socket.AddressFamily, address: tuple) -> tuple:
    """The local address from which this machine would reach `address`. Nothing is sent."""
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
        return tuple(probe.getsockname())


def _text(text: str) -> bytes:
    data = text.encode("utf-8", "replace")
    return data + bytes(4 - len(data) % 4)


def blob_message(address: str, blob: bytes) -> bytes:
    return _text(address) + _text(",b") + len(blob).to_bytes(4, "big") + blob + bytes(-len(blob) % 4)


class Bundles:
    """OSC bundles of fixed messages, laid out once so that each frame only fills in the floats."""

    def __init__(self, messages: Iterable[tuple[str, tuple[str | int, ...], int]]) -> None:
        """Each message is an address, its fixed arguments, and how many floats follow them."""
        data, starts, slots = bytearray(), list[int](), list[int]()
        for address, fixed, floats in messages:
            tags = "".join("s" if isinstance(each, str) else "i" for each in fixed) + "f" * floats
            values = (_text(each) if isinstance(each, str) else struct.pack(">i", each) for each in fixed)
            message = b"".join([_text(address), _text(f",{tags}"), *values, bytes(4 * floats)])
            if not starts or len(data) + 4 + len(message) > starts[-1] + MAX_DATAGRAM_BYTES:
                starts.append(len(data))
                data += _BUNDLE + _AT_ONCE
            data += len(message).to_bytes(4, "big") + message
            slots += range(len(data) // 4 - floats, len(data) // 4)
        self._data, self._words, self._slots = data, np.frombuffer(data, ">f4"), np.array(slots)
        self._parts = list(map(slice, starts, [*starts[1:], None]))

    def filled(self, floats: np.ndarray) -> list[bytes]:
        self._words[self._slots] = floats
        data = bytes(self._data)
        return [data[part] for part in self._parts]


def messages(datagram: bytes, depth: int = 0) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each OSC message in a datagram as its address, type tags and raw arguments. It stops at damage."""
    if not datagram.startswith(_BUNDLE):
        address, rest = split_text(datagram)
        tags, arguments = split_text(rest)
        if address.startswith(b"/") and tags[:1] in (b",", b""):
            yield address, tags[1:], arguments
        return
    start = len(_BUNDLE + _AT_ONCE) + 4
    while depth < MAX_DEPTH and start < (end := start + int.from_bytes(datagram[start - 4 : start])) <= len(datagram):
        yield from messages(datagram[start:end], depth + 1)
        start = end + 4


def split_text(data: bytes) -> tuple[bytes, bytes]:
    """Split off a padded OSC string: the string, and the bytes after it."""
    end = data.find(0)
    return (data[:end], data[end + 4 - end % 4 :]) if end >= 0 else (b"", b"")
