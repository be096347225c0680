"""One WebRTC link: ICE, DTLS, lossy data channels and RTP. All use of aiortc's private names is in this file.

RTCPeerConnection is passed over because its receiver holds audio for a fixed 80 ms, hides time stamps and conceals
no loss, and because a peer then has no SDP to send us.
"""

import asyncio
import ipaddress
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from time import perf_counter
from typing import Any

import aioice.stun
import aiortc
from aiortc.rtp import RtpPacket
from aiortc.sdp import candidate_from_sdp, candidate_to_sdp
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ...scene.errors import VisavisError
from .addresses import Router
from .messages import MAX_CANDIDATES, Endpoint, IceServer
from .timing import RateLimiter

OPUS_PAYLOAD_TYPE, SCREEN_PAYLOAD_TYPE, SCTP_PORT = 111, 112, 5000
CONNECT_S = 10.0
RETRY_S = 0.5  # aiortc's SCTP would wait 3 s to repeat a handshake, or to notice that an outage is over

logging.getLogger("aiortc").addHandler(logging.NullHandler())  # or a peer's bad packet would print a traceback
aioice.stun.RETRY_RTO = 0.15  # or two lost checks would cost 1.5 s; it doubles each time
MAX_SEALED_BYTES = 1150  # with RTP's header, it fits any path
_COUNTER_BYTES = 6


@dataclass(slots=True)
class Routes:
    """The ways that this machine may be reached."""

    servers: Sequence[IceServer] = ()
    loopback: bool = False  # the host is on this machine
    local: bool = False  # and so is everyone, so no other address need be opened
    router: Router | None = None
    ends: tuple[str, str] = "", ""  # this machine's address and the forwarder's
    forwarder: int = 0  # as in `Servers`
    direct: bool = False


class Link:
    def __init__(self, routes: Routes, leading: bool, limit: RateLimiter | None = None, hidden: bool = False) -> None:
        """Exactly one end must be `leading`. The link fails if the peer's datagrams exceed `limit`.

        A `hidden` link tells the peer no address of this machine: it goes through the host's forwarder, or the relay.
        """
        self.forwarder, self._hidden = routes.forwarder if hidden else 0, hidden
        self.on_voice: Callable[[int, bytes], None] = lambda source, payload: None
        self.on_screen: Callable[[bytes], None] = lambda payload: None
        self.flooded, self.heard_s = False, 0.0  # by `perf_counter`
        self._routes, self._limit, self._mapped_ports = routes, limit, list[int]()
        # Always a list: given None, aiortc turns to a public STUN server.
        servers = [aiortc.RTCIceServer(server.url, server.username, server.password) for server in routes.servers]
        self._gatherer = aiortc.RTCIceGatherer([] if self.forwarder else servers)
        self._ice: Any = aiortc.RTCIceTransport(self._gatherer)
        self._ice._connection.ice_controlling = leading
        self._dtls: Any = aiortc.RTCDtlsTransport(self._ice, [aiortc.RTCCertificate.generateCertificate()])
        self._dtls._set_role("server" if leading else "client")
        self._dtls._handle_rtp_data = self._take_rtp  # type: ignore[method-assign]
        self._receive, self._ice._recv = self._ice._recv, self._receive_within_limit
        self._send, self._ice._send = self._ice._send, self._send_surely
        self._sctp = aiortc.RTCSctpTransport(self._dtls, SCTP_PORT)
        self._sctp._rto = RETRY_S
        self._rtp = RtpPacket(OPUS_PAYLOAD_TYPE, sequence_number=secrets.randbits(15), ssrc=secrets.randbits(32))

    @property
    def alive(self) -> bool:
        return self._sctp.state == "connected"

    async def describe(self) -> Endpoint:
        connection = self._ice._connection
        gather = connection.get_component_candidates

        def gather_with_loopback(component: int, addresses: list[str]) -> Any:  # aioice leaves 127.0.0.1 out
            if self._hidden:  # with no socket of its own, a link has only the relay's
                return gather(component, [self._routes.ends[0]] * bool(self.forwarder), timeout=3)
            addresses = [] if self._routes.local else addresses[:8]
            return gather(component, addresses + ["127.0.0.1"] * self._routes.loopback, timeout=3)

        connection.get_component_candidates = gather_with_loopback
        await self._gatherer.gather()
        candidates = self._gatherer.getLocalCandidates()
        if self._hidden:
            candidates = [replace(c, relatedAddress=None, relatedPort=None) for c in candidates if c.type == "relay"]
        candidates = [*await self._mapped(candidates), *candidates[::-1]][:MAX_CANDIDATES]
        ice, prints = self._gatherer.getLocalParameters(), self._dtls.getLocalParameters().fingerprints
        fingerprint = next(each.value for each in prints if each.algorithm == "sha-256")
        lines = tuple(map(candidate_to_sdp, candidates))
        return Endpoint(str(ice.usernameFragment), str(ice.password), fingerprint, lines, self._rtp.ssrc)

    async def connect(self, remote: Endpoint) -> None:
        """Complete ICE, DTLS and SCTP with `remote`. Raises ConnectionError or TimeoutError."""
        candidates = [*usable_candidates(remote.candidates, self._routes.loopback)]
        if self.forwarder:  # and no other, or a peer could name an address of its own, and see who writes to it
            candidates = [aiortc.RTCIceCandidate(1, "host", self._routes.ends[1], self.forwarder, 1, "udp", "relay")]
        for candidate in [*candidates, None]:
            await self._ice.addRemoteCandidate(candidate)
        async with asyncio.timeout(CONNECT_S):
            await self._ice.start(aiortc.RTCIceParameters(remote.username, remote.password))
            if self._ice.state == "completed":
                fingerprint = aiortc.RTCDtlsFingerprint("sha-256", remote.fingerprint)
                await self._dtls.start(aiortc.RTCDtlsParameters([fingerprint]))
            if self._dtls.state == "connected":
                await self._sctp.start(None, SCTP_PORT)
            while self._dtls.state == "connected" and self._sctp.state == "connecting":
                await asyncio.sleep(0.01)
        if not self.alive:
            raise ConnectionError

    def channel(self, label: str, take: Callable[[bytes], None], agreed: bool = False) -> aiortc.RTCDataChannel:
        """An unordered channel with no retransmission. Both ends open an `agreed` one, with no handshake."""
        settings = aiortc.RTCDataChannelParameters(
            label, maxRetransmits=0, ordered=False, negotiated=agreed, id=0 if agreed else None
        )
        channel = aiortc.RTCDataChannel(self._sctp, settings)
        channel.on("message", lambda data: take(data if isinstance(data, bytes) else b""))
        return channel

    def send(self, channel: aiortc.RTCDataChannel, data: bytes) -> None:
        """Send `data` at once or drop it: a pose that waited in a queue would be stale."""
        if self._sctp._outbound_queue:
            self._sctp._rto = RETRY_S
        elif channel.readyState == "open":
            channel.send(data)

    async def send_rtp(self, time_s: float, payload: bytes, payload_type: int = OPUS_PAYLOAD_TYPE) -> None:
        rtp = self._rtp
        rtp.sequence_number, rtp.timestamp = (rtp.sequence_number + 1) % 2**16, round(time_s * 48000) % 2**32
        rtp.payload, rtp.payload_type = payload, payload_type
        with suppress(ConnectionError):
            await self._dtls._send_rtp(rtp.serialize())

    async def close(self) -> None:
        for layer in (self._sctp, self._dtls, self._ice):
            with suppress(Exception):  # each layer must let go, whatever state a peer has left the one above in
                await layer.stop()
        while self._routes.router and self._mapped_ports:
            await asyncio.to_thread(self._routes.router.release, self._mapped_ports.pop(), "UDP")

    async def _mapped(self, candidates: list[aiortc.RTCIceCandidate]) -> list[aiortc.RTCIceCandidate]:
        router = self._routes.router
        for inner in candidates:
            if router and inner.type == "host" and inner.ip == router.inner_address:
                self._mapped_ports.append(inner.port)
                with suppress(VisavisError):  # the other candidates may still do
                    port = await asyncio.to_thread(router.forward, inner.port, "UDP")
                    outer = replace(inner, ip=router.outer_address, port=port, type="srflx", foundation="mapped")
                    outer.priority = inner.priority * 3 // 4
                    outer.relatedAddress, outer.relatedPort = inner.ip, inner.port
                    return [outer]
        return []

    async def _send_surely(self, data: bytes) -> None:
        """Send the handshakes twice, since DTLS takes a second to miss a datagram. It drops the copies."""
        await self._send(data)
        if self._dtls.state == "connecting" or self._sctp.state == "connecting":
            await self._send(data)

    async def _receive_within_limit(self) -> bytes:
        while True:
            data: bytes = await self._receive()
            if self._limit and not self._limit.spend(perf_counter()):
                self.flooded = True
                raise ConnectionError
            if data:  # anyone on the path can forge an empty datagram, which aiortc cannot take
                self.heard_s = perf_counter()
                return data

    async def _take_rtp(self, data: bytes, arrival_time_ms: int) -> None:
        try:
            packet = RtpPacket.parse(data)
        except ValueError:
            return
        if packet.payload_type == SCREEN_PAYLOAD_TYPE:
            self.on_screen(packet.payload)
        else:
            self.on_voice(packet.ssrc, packet.payload)


def usable_candidates(lines: Sequence[str], loopback: bool) -> Iterator[aiortc.RTCIceCandidate]:
    """The ICE candidates that give a numeric unicast address. A host name would start a DNS query."""
    for line in lines:
        try:
            candidate = candidate_from_sdp(line)
            address = ipaddress.ip_address(candidate.ip)
        except (ValueError, AssertionError, IndexError):
            continue
        address = getattr(address, "ipv4_mapped", None) or address
        special = address.is_multicast or address.is_unspecified or address.is_link_local or "%" in candidate.ip
        plain = candidate.protocol.lower() == "udp" and candidate.component == 1 and 1024 <= candidate.port < 2**16
        named = candidate.foundation.isalnum() and candidate.type in ("host", "srflx", "relay")
        if plain and named and 0 < candidate.priority < 2**32 and not special and (loopback or not address.is_loopback):
            yield replace(candidate, relatedAddress=None, relatedPort=None, tcpType=None)


class Seal:
    """Encrypts one sender's datagrams against an SFU, where WebRTC's encryption ends. Only the sender may `close`."""

    def __init__(self, key: bytes) -> None:
        self._cipher, self._counter = ChaCha20Poly1305(key), count()

    def close(self, kind: bytes, data: bytes) -> bytes:
        counter = next(self._counter).to_bytes(_COUNTER_BYTES, "little")
        return counter + self._cipher.encrypt(counter.ljust(12, b"\0"), data, kind)

    def open(self, kind: bytes, data: bytes) -> bytes:
        """Decrypt `data`. If it is forged or damaged the result is empty, which no reader accepts."""
        if len(data) > MAX_SEALED_BYTES:
            return b""
        try:
            return self._cipher.decrypt(data[:_COUNTER_BYTES].ljust(12, b"\0"), data[_COUNTER_BYTES:], kind)
        except InvalidTag:
            return b""
