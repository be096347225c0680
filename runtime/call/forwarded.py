"""A large room: one link up to the SFU and one down from it, with face and voice sealed against it."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import perf_counter

from aiortc import RTCDataChannel

from .client import Client
from .datagrams import FACE, VOICE, Seal, write_face, write_voice
from .dialling import DEAD_S, WATCH_S, Dialler
from .link import Link
from .messages import DOWN, MESH_SEATS, UP, Listen, Signal, Voices
from .peer import Peer

SILENT_FACE_S = 0.09  # every third frame of thirty
OUTAGE_S = 1.0


class Forwarded:
    def __init__(self, client: Client, listening: bool = True) -> None:
        """One who is not `listening` gets nobody's face or voice."""
        self._client, self._dialler, self._listening = client, Dialler(client), listening
        self._seal, self._sequence = Seal(client.profile.key), 0
        self._up: tuple[Link, Callable[[bytes], None]] | None = None
        self._voices: dict[int, int] = {}
        self._channels: dict[int, tuple[RTCDataChannel, Peer, Seal]] = {}
        self._sent_s = self._echoed_s = 0.0

    def take(self, message: Signal | Voices) -> None:
        if isinstance(message, Voices):
            self._voices = message.members
        else:
            self._dialler.take(message)

    def send_face(self, packet: bytes, speaking: bool) -> None:
        thinned = not speaking and len(self._client.peers) >= MESH_SEATS
        if self._up and not (thinned and perf_counter() < self._sent_s + SILENT_FACE_S):
            self._sent_s, self._sequence = perf_counter(), self._sequence + 1
            self._up[1](self._seal.close(FACE, write_face(self._sequence, 0, packet)))

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None:
        if self._up and speaking:
            sealed = self._seal.close(VOICE, write_voice(time_s, frame))
            self._client.background.start(self._up[0].send_voice(time_s, sealed))

    async def run(self) -> None:
        while True:
            while not self._client.connected_s:
                await asyncio.sleep(WATCH_S)
            up, down = Link(self._client.routes, leading=True), Link(self._client.routes, leading=False)
            try:
                await self._hold(up, down)
            finally:
                self._up, self._channels = None, {}
                await asyncio.shield(asyncio.gather(up.close(), down.close()))

    async def _hold(self, up: Link, down: Link) -> None:
        client, whom = self._client, "the SFU, whose UDP ports must be open"
        connected_s, listened = client.connected_s, tuple[int, ...]()
        if not (await self._dialler.connect(up, UP, whom) and await self._dialler.connect(down, DOWN, whom)):
            await asyncio.sleep(OUTAGE_S)
            return
        # Janus sends a feed on the channel that bears its id, and opens a reliable one if it finds none.
        echo = down.channel(str(client.number), self._take_echo)
        down.on_voice, self._echoed_s = self._take_voice, perf_counter()
        channel = up.channel("presence", lambda _: None)
        while up.alive and down.alive:
            if echo.readyState == "open":
                self._up = self._up or (up, partial(up.send, channel))
            if (ready := self._open_channels(down)) != listened or client.connected_s != connected_s:
                client.send(Listen(listened := ready))
            # After an outage, new links are quicker than waiting for Janus's SCTP to back off and recover.
            returned, connected_s = client.connected_s != connected_s, client.connected_s
            if connected_s and perf_counter() > self._echoed_s + (OUTAGE_S if returned else DEAD_S):
                return
            await asyncio.sleep(4 * WATCH_S)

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

    def _take_echo(self, _: bytes) -> None:
        self._echoed_s = perf_counter()

    def _take_voice(self, source: int, data: bytes) -> None:
        self._take(self._voices.get(source, 0), VOICE, data)

    def _take(self, number: int, kind: bytes, data: bytes) -> None:
        if number in self._channels:
            _, peer, seal = self._channels[number]
            (peer.take_face if kind == FACE else peer.take_voice)(seal.open(kind, data), self._client.now_s())
