"""A capture of all that a machine sends, with a browser's TLS opened by its key log."""

import ctypes
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from visavis.runtime.web.protocol import read_records
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from .network import Machine

_EVERY_PROTOCOL, _IP4, _IP6, _SO_RCVBUFFORCE = 3, 0x0800, 0x86DD, 33
_SYN, _DNS_PORT, _ENCRYPTED = 2, 53, 23


class Tap:
    """Give the browser its `flag`. The machine gets a route to anywhere, which ends in itself, so each try shows."""

    def __init__(self, machine: Machine) -> None:
        machine.shell("ip route add local default dev lo; ip -6 route add local default dev lo || true")
        self._keys = machine.network.folder / f"keys-{machine.pid}"
        self.flag = f"--ssl-key-log-file={self._keys}"
        with ThreadPoolExecutor(1) as thread:  # which alone enters the namespace
            self._socket = thread.submit(_listen, machine).result()
        self.places: set[tuple[str, int]] = set()  # of its TCP and UDP packets, but for DNS
        self.names: set[str] = set()  # that it has looked up
        self.sizes: dict[str, list[int]] = defaultdict(list)  # of a page's records by kind, and of its other requests
        self.bytes = Counter[str]()  # every one that went to those places, by what it is

    def finish(self) -> None:
        segments, starts = defaultdict(dict), {}
        for address, kind, packet, whole in self._packets():
            port = int.from_bytes(packet[2:4])
            if port == _DNS_PORT and kind == socket.IPPROTO_UDP:
                self.names.add(".".join(_labels(packet[20:])))
                continue
            self.places.add((address, port))
            body = packet[4 * (packet[12] >> 4) :] if kind == socket.IPPROTO_TCP else b""
            self.bytes["IP and TCP, with resends"] += whole
            if kind == socket.IPPROTO_TCP and packet[13] & _SYN:
                starts[packet[:4]] = int.from_bytes(packet[4:8]) + 1
            elif body and packet[:4] in starts:
                offset = (int.from_bytes(packet[4:8]) - starts[packet[:4]]) % 2**32
                segments[packet[:4]][offset] = max(body, segments[packet[:4]].get(offset, b""), key=len)
        for parts in segments.values():
            stream = bytearray()
            for offset, body in sorted(parts.items()):
                if offset > len(stream):
                    raise RuntimeError("the capture has a gap")
                stream[offset : offset + len(body)] = body
            self._move(len(stream), "IP and TCP, with resends", "TLS and WebSocket")
            for kind, size in _contents(b"".join(_opened(bytes(stream), self._keys))):
                self.sizes[kind].append(size)
                self._move(size, "TLS and WebSocket", kind)

    def _move(self, size: int, outer: str, inner: str) -> None:
        self.bytes.update({outer: -size, inner: size})

    def _packets(self) -> Iterator[tuple[str, int, bytes, int]]:
        """The address, the protocol, the bytes from its header on, and the whole size."""
        with self._socket, suppress(BlockingIOError):
            while True:
                packet, (_, family, way, *_) = self._socket.recvfrom(2**17)
                if family == _IP4:
                    found = socket.inet_ntoa(packet[16:20]), packet[9], packet[4 * (packet[0] & 15) :]
                elif family == _IP6:
                    found = socket.inet_ntop(socket.AF_INET6, packet[24:40]), packet[6], packet[40:]
                else:
                    continue
                if way == socket.PACKET_OUTGOING and found[1] in (socket.IPPROTO_TCP, socket.IPPROTO_UDP):
                    yield *found, len(packet)


def _listen(machine: Machine) -> socket.socket:
    with Path(f"/proc/{machine.pid}/ns/net").open() as namespace:
        if ctypes.CDLL(None).setns(namespace.fileno(), 0):
            raise OSError("cannot enter the machine's namespace")
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, socket.htons(_EVERY_PROTOCOL))
    tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**28)  # it holds everything until `finish`
    return tap


def _labels(name: bytes) -> Iterator[str]:
    while name[0]:
        yield name[1 : 1 + name[0]].decode()
        name = name[1 + name[0] :]


def _expanded(secret: bytes, label: bytes, size: int) -> bytes:
    digest = hashes.SHA256() if len(secret) == 32 else hashes.SHA384()
    return HKDFExpand(digest, size, size.to_bytes(2) + bytes([6 + len(label)]) + b"tls13 " + label + b"\0").derive(
        secret
    )


def _opened(stream: bytes, key_log: Path) -> Iterator[bytes]:
    """The application's data in a client's side of TLS 1.3. It raises at a record that no logged key opens."""
    lines = (line.split() for line in key_log.read_text().splitlines())
    secrets = [bytes.fromhex(each[2]) for each in lines if each[0][:6] == "CLIENT" and each[1] == stream[11:43].hex()]
    counts = Counter[bytes]()
    while len(stream) >= 5 and len(stream) >= (end := 5 + int.from_bytes(stream[3:5])):
        head, sealed, stream = stream[:5], stream[5:end], stream[end:]
        if head[0] != _ENCRYPTED:
            continue
        for secret, (cipher, size) in product(secrets, ((AESGCM, 16), (AESGCM, 32), (ChaCha20Poly1305, 32))):
            nonce = (int.from_bytes(_expanded(secret, b"iv", 12)) ^ counts[secret]).to_bytes(12)
            with suppress(InvalidTag):
                plain = cipher(_expanded(secret, b"key", size)).decrypt(nonce, sealed, head).rstrip(b"\0")
                break
        else:
            raise RuntimeError("a record cannot be opened")
        counts[secret] += 1
        yield plain[:-1] * (plain[-1] == _ENCRYPTED)


def _contents(plain: bytes) -> Iterator[tuple[str, int]]:
    """The kind and size of each record on a page's WebSocket. All else is "requests"."""
    if not plain.startswith(b"GET /seat "):
        yield "requests", len(plain)
        return
    server, end = ServerProtocol(), plain.index(b"\r\n\r\n") + 4
    server.receive_data(plain[:end])
    server.send_response(server.accept(*server.events_received()))
    server.receive_data(plain[end:])
    yield "requests", end
    for frame in server.events_received():
        if isinstance(frame, Frame) and frame.opcode == Opcode.BINARY:
            yield from ((kind.decode(), len(body)) for kind, body in read_records(bytes(frame.data)))
        else:
            yield "requests", len(frame.data)
