"""Asks a home router, by UPnP, to forward ports to this machine. Nothing here runs unless the user asks."""

import ipaddress
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...scene.errors import VisavisError

LEASE_S = 3600  # so that a crash leaves nothing open for good
_ADVICE = "Turn UPnP on in the router, or see docs/calls.md for a host on a server."
_CARRIER_GRADE = ipaddress.ip_network("100.64.0.0/10")
_INNER = [_CARRIER_GRADE, *map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))]


@contextmanager
def _library_silenced() -> Iterator[None]:
    """With no route, the C library writes a line to standard error for each of its searches."""
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


class Router:
    """Its methods wait for the router. The library raises bare `Exception`s."""

    def __init__(self) -> None:
        import miniupnpc

        self._gateway = miniupnpc.UPnP()
        self._gateway.discoverdelay = 1000
        try:
            with _library_silenced():
                self._gateway.discover()
            self._gateway.selectigd()
            self.inner_address, self.outer_address = str(self._gateway.lanaddr), str(self._gateway.externalipaddress())
            outer = ipaddress.ip_address(self.outer_address)
        except Exception as error:
            raise VisavisError(f"--map-port: no router with a public address answered\n{_ADVICE}") from error
        if any(outer in network for network in _INNER):
            raise VisavisError(f"--map-port: the router is itself behind another, at {outer}\nUse a host on a server.")
        self._forwarded: dict[tuple[int, str], int] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._renew, name="router", daemon=True).start()

    def forward(self, port: int, protocol: str) -> int:
        """The router's port that now leads to `port` here. `protocol` is "TCP" or "UDP"."""
        with self._lock:
            for outer in (port, *range(20000 + port % 20000, 60000, 9973)):  # another machine may hold the first
                if not self._closed.is_set() and self._add(outer, port, protocol):
                    self._forwarded[port, protocol] = outer
                    return outer
        raise VisavisError(f"--map-port: the router refuses to forward port {port}\n{_ADVICE}")

    def release(self, port: int, protocol: str) -> None:
        with self._lock, suppress(Exception):
            self._gateway.deleteportmapping(self._forwarded.pop((port, protocol)), protocol)

    def close(self) -> None:
        self._closed.set()
        for port, protocol in list(self._forwarded):
            self.release(port, protocol)

    def _add(self, outer: int, port: int, protocol: str) -> bool:
        with suppress(Exception):
            return bool(self._gateway.addportmapping(outer, protocol, self.inner_address, port, "Visavis", "", LEASE_S))
        return False

    def _renew(self) -> None:
        while not self._closed.wait(LEASE_S / 3):
            with self._lock:
                for (port, protocol), outer in self._forwarded.items():
                    self._add(outer, port, protocol)
