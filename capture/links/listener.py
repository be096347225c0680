"""Takes one sender's datagrams from a UDP port, in bounded time."""

import ipaddress
import math
import select
import socket
from contextlib import suppress
from time import perf_counter

from ...scene.errors import VisavisError
from .mocap import Reader

LOOPBACK = "127.0.0.1"
READING_S = 0.004  # at one go; the system drops what a flood leaves over
OWNING_S = 1.0  # another sender is heard only once the last has been silent for this long
_BUFFER_BYTES = 2**19


def resolved(host: str | None, port: int) -> tuple[socket.AddressFamily, tuple]:
    """IPv4 if the name has both, since trackers seldom listen on the other."""
    try:
        found = socket.getaddrinfo(host or LOOPBACK, port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise VisavisError(f"{host}: no such address") from error
    family, *_, address = min(found, key=lambda each: each[0])
    return family, address


class Listener:
    """`host` is an address of this machine, to listen on; or else the sender's, who alone is heard."""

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
        """Whether something has come."""
        try:
            return bool(select.select([self._socket], [], [], max(timeout_s, 0))[0])
        except (OSError, ValueError):  # another thread has closed it
            return False

    def read(self, reader: Reader) -> bool:
        """Hand over what has come. False if none of it was news."""
        news, end_s = False, perf_counter() + READING_S
        while True:
            with suppress(OSError):  # Windows reports here that a greeting was refused
                news |= self._take(reader)
            if perf_counter() > end_s or not self.wait(reader.linger_s):
                return news

    def close(self) -> None:
        self._socket.close()

    def _take(self, reader: Reader) -> bool:
        datagram, (host, *_) = self._socket.recvfrom(2**16)
        welcome = (
            host == self.sender[0] if self.sender else host == self._owner or perf_counter() > self._heard_s + OWNING_S
        )
        if not (welcome and reader.take(datagram)):
            self.junk += 1
            return False
        self._owner, self._heard_s = host, perf_counter()
        return True


def _facing(family: socket.AddressFamily, address: tuple) -> tuple:
    """This machine's address on the way to another. Nothing is sent."""
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
        return tuple(probe.getsockname())
