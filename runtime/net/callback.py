"""How a host whose address has changed finds its guests, who go on dialling the old one: it sends each a datagram.

A guest then dials where that came from, and the invite's fingerprint shows whether it is the host.
"""

import secrets
import socket
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from .addresses import is_loopback, is_own
from .messages import Callback

TRIES = 150  # half a minute's; a guest behind another router hears none


class CallbackListener:
    """A guest's port, and the key that the datagram must hold. Each serves for one connection to the host."""

    def __init__(self, address: str) -> None:
        self.callback: Callback | None = None
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        if not is_loopback(address):
            with suppress(OSError):  # as for IPv6
                self._socket.bind((address, 0))
                self.callback = Callback(self._socket.getsockname()[1], secrets.token_bytes(32))

    def caller(self) -> str | None:
        """The host's new address, if it has called."""
        with suppress(OSError):
            for _ in range(TRIES):
                data, (address, _) = self._socket.recvfrom(64)
                if self.callback and secrets.compare_digest(data, self.callback.key):
                    return str(address)
        return None

    def close(self) -> None:
        self._socket.close()


@dataclass(slots=True)
class _Caller:
    dialled: str  # the host's address that they know
    address: str
    callback: Callback
    tries: int = 0


class Callbacks:
    """The host's part. It writes only to the addresses that guests have connected from."""

    def __init__(self) -> None:
        self._guests: dict[int, _Caller] = {}

    def note(self, number: int, dialled: str, address: str, callback: Callback | None) -> None:
        self._guests.pop(number, None)
        if callback:
            self._guests[number] = _Caller(dialled.removeprefix("::ffff:"), address.removeprefix("::ffff:"), callback)

    def call(self, expected: Container[int]) -> None:
        """Call those of the `expected` guests who dialled an address that this machine has lost."""
        self._guests = {n: guest for n, guest in self._guests.items() if n in expected and guest.tries < TRIES}
        lost = {address for address in {guest.dialled for guest in self._guests.values()} if not is_own(address)}
        for guest in self._guests.values():
            if guest.dialled in lost:
                with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as out:  # there may be no network yet
                    out.setblocking(False)
                    out.sendto(guest.callback.key, (guest.address, guest.callback.port))
                    guest.tries += 1
