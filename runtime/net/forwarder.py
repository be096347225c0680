"""Passes datagrams between the guests of a mesh, so that they see only the host's address.

It runs as a process of its own, since the host's interpreter is busy with tracking and drawing. It cannot read what it
passes on. The two ends of a link find each other by the name in their ICE checks, "THEIRS:OURS".
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any

MOST_LINKS = 1024  # the oldest is then forgotten, and is made again if it was in use
BUFFER_BYTES = 2**21  # or as much as the system allows
_BINDING_REQUEST, _COOKIE, _USERNAME = b"\0\1", b"\x21\x12\xa4\x42", b"\0\6"


class Forwarder:
    def __init__(self, port: int) -> None:
        """Listen on this UDP port, or on any if it is taken."""
        pipe = subprocess.PIPE
        self._child = subprocess.Popen([sys.executable, "-I", __file__, str(port)], 0, None, pipe, pipe)
        self.port = int(self._child.stdout.readline() or 0) if self._child.stdout else 0

    def allow(self, username: str) -> None:
        """Serve the link that a guest has offered under this ICE username."""
        if self._child.stdin:
            with suppress(OSError):
                self._child.stdin.write(f"{username}\n".encode())

    def close(self) -> None:
        with suppress(OSError), self._child:
            self._child.kill()


class Switchboard:
    def __init__(self) -> None:
        self.allowed: deque[bytes] = deque(maxlen=2 * MOST_LINKS)
        self._ends: dict[tuple[bytes, bytes], tuple[Any, bytes]] = {}  # each one's address, and its first check
        self._partners: dict[Any, Any] = {}

    def route(self, data: bytes, source: Any) -> list[tuple[bytes, Any]]:
        """What to send, and where. An end keeps its first address, so nobody can turn a link on a stranger."""
        theirs, _, ours = _username(data).partition(b":")
        if ours and (ours, theirs) not in self._ends and (ours in self.allowed or theirs in self.allowed):
            self._ends[ours, theirs] = source, data
            if len(self._ends) > 2 * MOST_LINKS:
                self._partners.pop(self._ends.pop(next(iter(self._ends)))[0], None)
            if ours != theirs and (other := self._ends.get((theirs, ours))):
                self._partners |= {source: other[0], other[0]: source}
                return [(data, other[0]), (other[1], source)]  # or ICE would take half a second to ask again
        return [(data, self._partners[source])] if source in self._partners else []


def check_for(theirs: str, ours: str) -> bytes:
    """As much of an ICE check as the switchboard reads."""
    name = f"{theirs}:{ours}".encode()
    return _BINDING_REQUEST + bytes(2) + _COOKIE + bytes(12) + _USERNAME + len(name).to_bytes(2) + name


def _username(data: bytes) -> bytes:
    """That of an ICE check, in which aioice puts it first; else nothing."""
    if data[:2] == _BINDING_REQUEST and data[4:8] == _COOKIE and data[20:22] == _USERNAME:
        return data[24 : 24 + int.from_bytes(data[22:24])]
    return b""


def _serve(port: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the host ends it
    board, both = Switchboard(), socket.has_dualstack_ipv6()
    door = socket.socket(socket.AF_INET6 if both else socket.AF_INET, socket.SOCK_DGRAM)
    if both:
        door.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    with suppress(OSError):
        door.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    try:
        door.bind(("", port))
    except OSError:
        door.bind(("", 0))
    print(door.getsockname()[1], flush=True)

    def obey() -> None:
        for line in sys.stdin.buffer:
            board.allowed.append(line.strip())
        os._exit(0)  # the host has gone

    threading.Thread(target=obey).start()
    while True:
        with suppress(OSError):  # Windows reports here that an earlier datagram was refused
            for data, address in board.route(*door.recvfrom(2048)):
                door.sendto(data, address)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
