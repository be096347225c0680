"""A large room: one link up to the SFU and one down from it, with face and voice sealed against it."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import perf_counter

from aiortc import RTCDataChannel

from ...scene.packet import FACE_PACKET_BYTES
from .client import Client
from .datagrams import FACE, VOICE, Seal, read_face, write_face, write_voice
from .dialling import DEAD_S, WATCH_S, Dialler
from .link import Link
from .messages import DOWN, MESH_SEATS, UP, Listen, Signal, Voices
from .peer import Peer
from .playout import LOSSY, REPEAT_S, Loss

SILENT_FACE_S = 0.09  # every third frame of thirty
OUTAGE_S = 1.0
_WHOM = "the SFU, whose UDP ports must be open"


class Forwarded:
    def __init__(self, client: Client, listening: bool = True) -> None:
        """One who is not `listening` gets nobody's face or voice."""
        self._client, self._dialler, self._listening = client, Dialler(client), listening
        self._seal, self._sequence, self._loss = Seal(client.profile.key), 0, Loss()
        self._up: tuple[Link, Callable[[bytes], None]] | None = None
        self._voices: dict[int, int] = {}
        self._channels: dict[int, tuple[RTCDataChannel, Peer, Seal]] = {}
        self._sent_s = self._echoed_s = 0.0

    @property
    def loss(self) -> float:
        """Of this one's own faces, on their way to the SFU and back."""
        return self._loss.share

    def take(self, message: Signal | Voices) -> None:
        if isinstance(message, Voices):
            self._voices = message.members
        else:
            self._dialler.take(message)

    def send_face(self, packet: bytes, speaking: bool) -> None:
        thinned = not speaking and len(self._client.peers) >= MESH_SEATS
        if not (thinned and perf_counter() < self._sent_s + SILENT_FACE_S):
            self._sent_s = perf_counter()
            self._send(packet)
            if self.loss > LOSSY and not thinned:
                asyncio.get_running_loop().call_later(REPEAT_S, self._send, packet[:FACE_PACKET_BYTES])

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None:
        if self._up and speaking:
            sealed = self._seal.close(VOICE, write_voice(time_s, frame))
            self._client.background.start(self._up[0].send_voice(time_s, sealed))

    async def run(self) -> None:
        while True:
            while not self._client.connected_s:
                await asyncio.sleep(WATCH_S)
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
                await asyncio.shield(asyncio.gather(*(link.close() for link in (up, down) if link)))
            await asyncio.sleep(OUTAGE_S)

    async def _hold(self, up: Link, send: Callable[[bytes], None], down: Link) -> bool:
        """Return when a link fails: True if a new one down should do."""
        client, connected_s, listened = self._client, self._client.connected_s, tuple[int, ...]()
        # Janus sends a feed on the channel that bears its id, and opens a reliable one if it finds none.
        echo = down.channel(str(client.number), self._take_echo)
        down.on_voice, self._echoed_s = self._take_voice, perf_counter()
        while up.alive and down.alive:
            self._up = (up, send) if echo.readyState == "open" else None
            returned, connected_s = client.connected_s != connected_s, client.connected_s
            if (ready := self._open_channels(down)) != listened or returned:
                client.send(Listen(listened := ready))
            # After an outage, a new link is quicker than waiting for Janus's SCTP, which has backed off.
            if connected_s and perf_counter() > self._echoed_s + (OUTAGE_S if returned else DEAD_S):
                return returned
            await asyncio.sleep(2 * WATCH_S)
        return False

    def _send(self, packet: bytes) -> None:
        if self._up:
            self._sequence += 1
            self._up[1](self._seal.close(FACE, write_face(self._sequence, 0, packet)))

    def _open_channels(self, down: Link) -> tuple[int, ...]:
        """Keep a channel for everyone who is worth hearing, and return those that are open."""
        wanted = {number: peer for number, peer in self._client.peers.items() if self._listening and not peer.flooding}
        for number in self._channels.keys() - wanted.keys():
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
            (peer.take_face if kind == FACE else peer.take_voice)(seal.open(kind, data), self._client.now_s())
