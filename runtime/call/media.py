"""Carries face and voice: a link to each of the others in a small room, or one up to an SFU and one down.

While a link is being made, and wherever none can be, they go through the host's own connection instead.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from time import perf_counter
from weakref import WeakKeyDictionary

from aiortc import RTCDataChannel

from ...scene.presence import face_and_body
from ..net.connection import SILENCE_S
from ..net.link import CONNECT_S, SCREEN_PAYLOAD_TYPE, Link, Seal
from ..net.messages import DOWN, MESH_SEATS, UP, Datagram, Kind, Listen, Signal, Voices, advise_on_link
from ..net.peer import DATAGRAM_BURST, DATAGRAMS_A_SECOND, FACE, SCREEN, VOICE, Peer, read_face, write_face
from ..net.timing import LOSSY, REPEAT_S, Loss, RateLimiter
from ..net.voice import write_voice
from .client import Client

# Longer than the host takes to miss someone, so that an outage is waited out on the link that exists.
DEAD_S = SILENCE_S + 3
WATCH_S = 0.05
RETRY_S = 1.0
SILENT_FACE_S = 0.09  # every third frame of thirty
OUTAGE_S = 1.0
DEAF_S = 0.4  # even a resting face comes ten times a second
_WHOM = "the SFU, whose ports must be open"


class Dialler:
    def __init__(self, client: Client) -> None:
        self._client, self._attempts = client, count(1)
        self._answers: dict[tuple[int, int], asyncio.Future[Signal]] = {}
        self._told: set[str] = set()

    def take(self, signal: Signal) -> None:
        answer = self._answers.get((signal.peer, signal.attempt))
        if answer and not answer.done():
            answer.set_result(signal)

    async def connect(self, link: Link, peer: int, whom: str, offer: Signal | None = None) -> bool:
        """Link to a peer by answering `offer`, or by making one. If that fails, tell the user why, once."""
        key = peer, offer.attempt if offer else next(self._attempts)
        try:
            own = await link.describe()
            self._client.send(Signal(*key, own))
            if not offer:
                self._answers[key] = asyncio.get_running_loop().create_future()
                offer = await asyncio.wait_for(self._answers[key], CONNECT_S / 2)
        except TimeoutError:
            return False
        finally:
            self._answers.pop(key, None)
        try:
            await link.connect(offer.endpoint)
        except Exception:  # whatever a peer makes the libraries raise must cost only this link
            advice = advise_on_link(self._client.routes.servers, own.candidates, link.forwarder)
            if advice not in self._told:
                self._told.add(advice)
                self._client.say(
                    f"There is no UDP path to {whom}, so the call goes over TCP. For less delay: {advice}."
                )
            return False
        return True


async def watch(link: Link, excused: Callable[[], bool]) -> None:
    """Return when `link` has closed, or has been silent for too long with no outage to explain it."""
    excused_s = perf_counter()
    while link.alive and perf_counter() < max(link.heard_s, excused_s) + DEAD_S:
        await asyncio.sleep(5 * WATCH_S)
        excused_s = perf_counter() if excused() else excused_s


class Fallback:
    """Sends through the host to the peers whom this end does not hear by UDP, and to those who say that of it."""

    def __init__(self, client: Client, deaf_to: Callable[[Peer], bool]) -> None:
        self._client, self._deaf_to = client, deaf_to
        self._asked_s = WeakKeyDictionary[Peer, float]()

    def send(self, kind: Kind, data: bytes) -> list[int]:
        """Returns to whom."""
        now_s, groups = perf_counter(), defaultdict[bool, list[int]](list)
        for number, peer in self._client.peers.items():
            deaf = self._deaf_to(peer)
            if (deaf or now_s < self._asked_s.get(peer, 0)) and not (peer.member.away or peer.flooding):
                groups[deaf].append(number)
        for deaf, numbers in groups.items():
            self._client.offer(Datagram(kind, data, tuple(numbers), deaf))
        return groups[True] + groups[False]

    def send_face(self, packet: bytes) -> None:
        self.send("face", write_face(0, 0, packet))  # TCP loses none, so they need no numbers

    def take(self, datagram: Datagram) -> None:
        if not (peer := self._client.peers.get(datagram.peers[0])) or peer.flooding:
            return
        peer.relayed += 1
        if datagram.deaf:
            self._asked_s[peer] = perf_counter() + DEAF_S
        if datagram.kind == "screen":
            self._client.on_screen(peer, datagram.data, True)
        else:
            (peer.take_face if datagram.kind == "face" else peer.take_voice)(datagram.data, self._client.now_s())


class MeshMedia:
    def __init__(self, client: Client) -> None:
        self._client, self._dialler = client, Dialler(client)
        self._offers: dict[int, Signal] = {}
        self._senders: dict[Peer, tuple[Link, Callable[[bytes], None]]] = {}
        self._fallback = Fallback(client, self._deaf_to)

    @property
    def loss(self) -> float:
        return max((peer.far_loss for peer in self._client.peers.values()), default=0)

    def take(self, message: Signal | Voices | Datagram) -> None:
        if isinstance(message, Datagram):
            self._fallback.take(message)
        elif isinstance(message, Signal) and message.peer in self._client.peers:
            if message.peer > self._client.number:
                self._offers[message.peer] = message
            else:
                self._dialler.take(message)

    def send_face(self, packet: bytes, speaking: bool) -> None:
        self._fallback.send_face(packet)
        for peer, (_, send) in self._senders.items():
            send(packet)
            if peer.far_loss > LOSSY:
                asyncio.get_running_loop().call_later(REPEAT_S, send, face_and_body(packet)[0])

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None:
        datagram = write_voice(time_s, frame)
        self._fallback.send("voice", datagram)
        for link, _ in self._senders.values():
            self._client.background.start(link.send_rtp(time_s, datagram))

    async def send_screen(self, datagram: bytes) -> None:
        served = self._fallback.send("screen", datagram)
        for peer, (link, _) in list(self._senders.items()):
            if peer.member.number not in served:  # a second copy would halve a narrow link
                await link.send_rtp(self._client.now_s(), datagram, SCREEN_PAYLOAD_TYPE)

    async def run(self) -> None:
        client, tasks = self._client, dict[Peer, asyncio.Task[None]]()
        while True:
            for peer in tasks.keys() - client.peers.values():
                tasks.pop(peer).cancel()
            for number in self._offers.keys() - client.peers.keys():
                del self._offers[number]
            for peer in client.peers.values() - tasks.keys():
                tasks[peer] = client.background.start(self._keep(peer))
            await asyncio.sleep(WATCH_S)

    def _deaf_to(self, peer: Peer) -> bool:
        return peer not in self._senders or perf_counter() > self._senders[peer][0].heard_s + DEAF_S

    async def _keep(self, peer: Peer) -> None:
        """Hold a link to `peer` for as long as they are in the call and do not flood it."""
        client, number = self._client, peer.member.number
        while not peer.flooding:
            offer = self._offers.pop(number, None)
            if not offer and (number > client.number or peer.member.away or not client.connected_s):
                await asyncio.sleep(WATCH_S)
                continue
            holding, moved = client.background.start(self._hold(peer, offer)), False
            routes = client.route, peer.member.route
            try:
                await asyncio.wait([holding], timeout=RETRY_S)  # which also bounds the rate of a peer's offers
                while not (holding.done() or peer.flooding or number in self._offers or moved):
                    await asyncio.wait([holding], timeout=WATCH_S)
                    moved = not (offer or peer.member.away) and routes != (client.route, peer.member.route)
            finally:
                holding.cancel()
            await asyncio.wait([holding], timeout=RETRY_S)
            await asyncio.sleep(0 if offer or routes != (client.route, peer.member.route) else RETRY_S)
        client.say(f"{peer.member.profile.name} sends far too many packets, and is shut out.")

    async def _hold(self, peer: Peer, offer: Signal | None) -> None:
        client, sequence = self._client, count()
        limit = RateLimiter(2 * DATAGRAMS_A_SECOND, 2 * DATAGRAM_BURST)  # acknowledgements count too
        exposed = client.routes.direct or client.routes.local or client.hosting or peer.member.hosting
        link = Link(client.routes, leading=offer is None, limit=limit, hidden=not exposed)
        channel = link.channel("presence", lambda data: peer.take_face(data, client.now_s()), agreed=True)
        link.on_voice = lambda _, data: peer.take_voice(data, client.now_s())
        link.on_screen = lambda data: client.on_screen(peer, data, False)

        def send(packet: bytes) -> None:
            link.send(channel, write_face(next(sequence), peer.loss.share, packet))

        try:
            if await self._dialler.connect(link, peer.member.number, peer.member.profile.name, offer):
                self._senders[peer] = link, send
                await watch(link, lambda: peer.member.away or not client.connected_s)
        finally:
            self._senders.pop(peer, None)
            peer.flooding |= link.flooded
            await asyncio.shield(link.close())


class SfuMedia:
    def __init__(self, client: Client, listening: bool = True) -> None:
        """With `listening` false, it only publishes, and subscribes to nobody's face or voice."""
        self._client, self._dialler, self._listening = client, Dialler(client), listening
        self._seal, self._sequence, self._loss = Seal(client.profile.key), 0, Loss()
        self._up: tuple[Link, Callable[[bytes], None]] | None = None
        self._voices: dict[int, int] = {}
        self._channels: dict[int, tuple[RTCDataChannel, Peer, Seal]] = {}
        self._sent_s = self._echoed_s = -math.inf
        # Later than in a mesh, since the whole of a large room would turn to the host.
        self._fallback = Fallback(client, lambda _: listening and perf_counter() > self._echoed_s + OUTAGE_S)

    @property
    def loss(self) -> float:
        """The share of our own face packets that are lost on the way to the SFU and back."""
        return self._loss.share

    def take(self, message: Signal | Voices | Datagram) -> None:
        if isinstance(message, Datagram):
            self._fallback.take(message)
        elif isinstance(message, Voices):
            self._voices = message.members
        else:
            self._dialler.take(message)

    def send_face(self, packet: bytes, speaking: bool) -> None:
        thinned = not speaking and len(self._client.peers) >= MESH_SEATS
        if not (thinned and perf_counter() < self._sent_s + SILENT_FACE_S):
            self._sent_s = perf_counter()
            self._send(packet)
            self._fallback.send_face(packet)
            if self.loss > LOSSY and not thinned:
                asyncio.get_running_loop().call_later(REPEAT_S, self._send, face_and_body(packet)[0])

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None:
        if not speaking:
            return
        datagram = write_voice(time_s, frame)
        self._fallback.send("voice", datagram)
        if self._up:
            sealed = self._seal.close(VOICE, datagram)
            self._client.background.start(self._up[0].send_rtp(time_s, sealed))

    async def send_screen(self, datagram: bytes) -> None:
        self._fallback.send("screen", datagram)
        if self._up:  # as voice, which Janus relays without reading
            await self._up[0].send_rtp(self._client.now_s(), self._seal.close(SCREEN, datagram))

    async def run(self) -> None:
        client = self._client
        while True:
            while not client.connected_s:
                await asyncio.sleep(WATCH_S)
            route, linking = client.route, client.background.start(self._link())
            while route == client.route and not linking.done():
                await asyncio.wait([linking], timeout=WATCH_S)
            linking.cancel()
            await asyncio.wait([linking], timeout=RETRY_S)
            await asyncio.sleep(OUTAGE_S * (route == client.route))

    async def _link(self) -> None:
        """Link up and down, and return when that fails."""
        up, down = Link(self._client.routes, leading=True), None
        try:
            mendable = await self._dialler.connect(up, UP, _WHOM)
            send = partial(up.send, up.channel("presence", lambda _: None))
            while mendable:
                down = Link(self._client.routes, leading=False)
                mendable = await self._dialler.connect(down, DOWN, _WHOM) and await self._hold(up, send, down)
                self._up, self._channels = None, {}
                await down.close()
        finally:
            self._up, self._channels = None, {}
            await asyncio.shield(asyncio.gather(*(link.close() for link in (up, down) if link)))

    async def _hold(self, up: Link, send: Callable[[bytes], None], down: Link) -> bool:
        """Wait until an SFU link fails. True if renewing the downlink alone should mend it."""
        client, connected_s, listened = self._client, self._client.connected_s, tuple[int, ...]()
        # Janus sends a feed on the channel that bears its id, and opens a reliable one if it finds none.
        echo = down.channel(str(client.number), self._take_echo)
        down.on_voice, began_s = self._take_voice, perf_counter()
        while up.alive and down.alive:
            self._up = (up, send) if echo.readyState == "open" else None
            returned, connected_s = client.connected_s != connected_s, client.connected_s
            if (ready := self._open_channels(down)) != listened or returned:
                client.send(Listen(listened := ready))
            # After an outage, a new link is quicker than waiting for Janus's SCTP, which has backed off.
            if connected_s and perf_counter() > max(self._echoed_s, began_s) + (OUTAGE_S if returned else DEAD_S):
                return returned
            await asyncio.sleep(WATCH_S / 2 if not listened else 2 * WATCH_S)
        return False

    def _send(self, packet: bytes) -> None:
        if self._up:
            self._sequence += 1
            self._up[1](self._seal.close(FACE, write_face(self._sequence, 0, packet)))

    def _open_channels(self, down: Link) -> tuple[int, ...]:
        """Keep a channel for everyone who is worth hearing, and return those that are open."""
        wanted = {number: peer for number, peer in self._client.peers.items() if self._listening and not peer.flooding}
        for number in [number for number, (_, peer, _) in self._channels.items() if wanted.get(number) is not peer]:
            channel, peer, _ = self._channels.pop(number)
            channel.close()
            if peer.flooding:
                self._client.say(f"{peer.member.profile.name} sends far too many packets, and is shut out.")
        for number in wanted.keys() - self._channels.keys():
            channel = down.channel(str(number), partial(self._take, number, FACE))
            self._channels[number] = channel, wanted[number], Seal(wanted[number].member.profile.key)
        return tuple(number for number, (channel, *_) in self._channels.items() if channel.readyState == "open")

    def _take_echo(self, data: bytes) -> None:
        if face := read_face(self._seal.open(FACE, data), 0):
            self._echoed_s = perf_counter()
            self._loss.add(face.sequence)

    def _take_voice(self, source: int, data: bytes) -> None:
        self._take(self._voices.get(source, 0), VOICE, data)

    def _take(self, number: int, kind: bytes, data: bytes) -> None:
        if number in self._channels:
            _, peer, seal = self._channels[number]
            if not (opened := seal.open(kind, data)) and kind == VOICE and (screen := seal.open(SCREEN, data)):
                self._client.on_screen(peer, screen, False)
            else:
                (peer.take_face if kind == FACE else peer.take_voice)(opened, self._client.now_s())
