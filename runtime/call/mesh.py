"""A small room: one link to each of the others. Whoever came later makes the offer."""

import asyncio
from collections.abc import Callable
from itertools import count

from ...scene.packet import FACE_PACKET_BYTES
from .client import Client
from .clock import Allowance
from .datagrams import write_face, write_voice
from .dialling import WATCH_S, Dialler, watch
from .link import Link
from .messages import Signal, Voices
from .peer import DATAGRAM_BURST, DATAGRAMS_A_SECOND, Peer
from .playout import LOSSY, REPEAT_S

RETRY_S = 1.0


class Mesh:
    def __init__(self, client: Client) -> None:
        self._client, self._dialler = client, Dialler(client)
        self._offers: dict[int, Signal] = {}
        self._senders: dict[Peer, tuple[Link, Callable[[bytes], None]]] = {}

    @property
    def loss(self) -> float:
        return max((peer.far_loss for peer in self._client.peers.values()), default=0)

    def take(self, message: Signal | Voices) -> None:
        if isinstance(message, Signal) and message.peer in self._client.peers:
            if message.peer > self._client.number:
                self._offers[message.peer] = message
            else:
                self._dialler.take(message)

    def send_face(self, packet: bytes, speaking: bool) -> None:
        for peer, (_, send) in self._senders.items():
            send(packet)
            if peer.far_loss > LOSSY:
                asyncio.get_running_loop().call_later(REPEAT_S, send, packet[:FACE_PACKET_BYTES])

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None:
        for link, _ in self._senders.values():
            self._client.background.start(link.send_voice(time_s, write_voice(time_s, frame)))

    async def run(self) -> None:
        client, tasks = self._client, dict[int, asyncio.Task[None]]()
        while True:
            for number in tasks.keys() - client.peers.keys():
                tasks.pop(number).cancel()
                self._offers.pop(number, None)
            for number in client.peers.keys() - tasks.keys():
                tasks[number] = client.background.start(self._keep(client.peers[number]))
            await asyncio.sleep(WATCH_S)

    async def _keep(self, peer: Peer) -> None:
        """Hold a link to `peer` for as long as they are in the call and do not flood it."""
        client, number = self._client, peer.member.number
        while not peer.flooding:
            offer = self._offers.pop(number, None)
            if not offer and (number > client.number or peer.member.away or not client.connected_s):
                await asyncio.sleep(WATCH_S)
                continue
            holding = client.background.start(self._hold(peer, offer))
            try:
                await asyncio.wait([holding], timeout=RETRY_S)  # which also bounds the rate of a peer's offers
                while not (holding.done() or peer.flooding or number in self._offers):
                    await asyncio.wait([holding], timeout=2 * WATCH_S)
            finally:
                holding.cancel()
            await asyncio.wait([holding], timeout=RETRY_S)
            await asyncio.sleep(0 if offer else RETRY_S)
        client.say(f"{peer.member.profile.name} sends far too many packets, and is shut out.")

    async def _hold(self, peer: Peer, offer: Signal | None) -> None:
        client, sequence = self._client, count()
        limit = Allowance(2 * DATAGRAMS_A_SECOND, 2 * DATAGRAM_BURST)  # acknowledgements count too
        link = Link(client.routes, leading=offer is None, limit=limit)
        channel = link.channel("presence", lambda data: peer.take_face(data, client.now_s()), agreed=True)
        link.on_voice = lambda _, data: peer.take_voice(data, client.now_s())

        def send(packet: bytes) -> None:
            link.send(channel, write_face(next(sequence), peer.loss.share, packet))

        try:
            if await self._dialler.connect(link, peer.member.number, peer.member.profile.name, offer):
                self._senders[peer] = link, send
                await watch(
                    link, lambda: client.now_s() - peer.heard_s, lambda: peer.member.away or not client.connected_s
                )
        finally:
            self._senders.pop(peer, None)
            peer.flooding |= link.flooded
            await asyncio.shield(link.close())
