"""The host's side of the reliable connections: it admits guests, passes on their signals, and stocks their looks."""

import asyncio
from collections import Counter
from time import perf_counter
from typing import cast

from msgspec.structs import replace
from websockets.asyncio.server import ServerConnection

from . import messages as m
from .addresses import ice_servers
from .clock import Allowance
from .ink_room import InkRoom
from .lobby import Lobby, Place
from .settings import Hosting
from .sfu import Sfu
from .transfer import answer
from .wire import OPENING_S, Wire

MAX_STRANGERS = 64  # connected, but yet to show an invite
MESSAGES_A_SECOND, MESSAGE_BURST = 20, 200
PULL_COST = 0.002
NEWS_S = 0.1
SERVERS_S = 3600.0  # TURN logins expire, so new ones go out


class Server:
    def __init__(self, hosting: Hosting, sfu: Sfu | None) -> None:
        self.lobby = Lobby(m.SFU_SEATS if sfu else m.MESH_SEATS)
        self._hosting, self._sfu, self._began_s = hosting, sfu, perf_counter()
        self._wires: dict[int, Wire] = {}
        self._strangers: list[Wire] = []
        self._ink = InkRoom(self.tell)

    async def attend(self, connection: ServerConnection) -> None:
        wire, place = Wire(connection), None
        try:
            place = await self._greet(wire)
            await self._converse(wire, place)
        except m.Refused as refusal:
            if place and self._wires.get(place.member.number) is wire:
                self.dismiss(place.member.number, refusal.reason)
            else:
                wire.send(m.Refusal(refusal.reason, m.VERSION))
            await wire.close()
        except ConnectionError:
            wire.abort()
        finally:
            if place and self._wires.get(place.member.number) is wire:
                del self._wires[place.member.number]
                self.lobby.lose(place, perf_counter())

    async def keep_house(self) -> None:
        servers_s = perf_counter()
        while True:
            await asyncio.sleep(NEWS_S)
            for place in self.lobby.expired(perf_counter()):
                self.dismiss(place.member.number, "expired")
            self.announce()
            if perf_counter() > servers_s + SERVERS_S:
                servers_s = perf_counter()
                for number in self._wires:
                    self.tell(number, ice_servers(self._hosting, number))

    def announce(self) -> None:
        if news := self.lobby.news():
            for wire in self._wires.values():
                wire.send(news)

    def tell(self, number: int, message: m.Message) -> None:
        if wire := self._wires.get(number):
            wire.send(message)

    def dismiss(self, number: int, reason: m.Reason) -> None:
        self.tell(number, m.Refusal(reason, m.VERSION))
        self._wires.pop(number, None)
        self.lobby.places.pop(number, None)
        self._ink.forget(number)
        if self._sfu:
            self._sfu.forget(number)

    async def _greet(self, wire: Wire) -> Place:
        self._strangers.append(wire)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers[-MAX_STRANGERS - 1].abort()  # the oldest, so that idle strangers cannot bar the door
        try:
            data = await wire.receive(OPENING_S)
        finally:
            self._strangers.remove(wire)
        knock = cast(m.Knock, m.decode(data, m.Knock))
        if not self.lobby.knows(knock.secret):
            raise m.Refused("invite")
        if knock.version != m.VERSION:
            raise m.Refused("version")
        place = self.lobby.admit(cast(m.Hello, m.decode(data, m.Hello)))
        number = place.member.number
        if earlier := self._wires.pop(number, None):
            earlier.abort()
        self.announce()  # before any signal of theirs reaches the others
        self._wires[number] = wire
        wire.send(m.Welcome(number, place.token, sfu=bool(self._sfu)))
        wire.send(ice_servers(self._hosting, number))
        wire.send(self.lobby.roster())
        self._stock(place)
        self._ink.greet(number, perf_counter())
        return place

    async def _converse(self, wire: Wire, place: Place) -> None:
        allowance, number = Allowance(MESSAGES_A_SECOND, MESSAGE_BURST), place.member.number
        pulled = Counter[int]()
        while True:
            message = m.decode(await wire.receive(), m.FromGuest)
            if self._wires.get(number) is not wire:
                return
            if not allowance.spend(perf_counter(), PULL_COST if isinstance(message, m.Pull | m.Piece | m.Ink) else 1):
                raise m.Refused("flood")
            if isinstance(message, m.Pull) and message.owner in self.lobby.places:
                pulled[message.owner] += message.size
                if pulled[message.owner] > m.MAX_LOOK_BYTES:  # nobody needs a look twice
                    raise m.Refused("flood")
            self._obey(message, place)
            await asyncio.sleep(0)  # a full inbox never waits, and would starve the other guests

    def _obey(self, message: object, place: Place) -> None:
        number = place.member.number
        match message:
            case m.Ping(sent_s):
                self.tell(number, m.Pong(sent_s, perf_counter() - self._began_s))
            case m.Status():
                place.member = replace(place.member, status=message)
            case m.Signal(peer=m.UP | m.DOWN) | m.Listen() if self._sfu:
                self._sfu.ask(number, message, self.tell)
            case m.Signal(peer) if not self._sfu:
                self.tell(peer, replace(message, peer=number))
            case m.Pull(owner):
                if owner in self.lobby.places:
                    self.tell(number, answer(message, self.lobby.places[owner].look.data))
            case m.Piece() if place.look.take(message, place.window, perf_counter()):
                self._stock(place)
            case m.InkPiece() | m.InkAck() | m.Draft():
                self._ink.take(number, message, perf_counter())
            case m.Goodbye():
                raise m.Refused("ended")
            case _:
                raise m.Refused("malformed")

    def _stock(self, place: Place) -> None:
        look, number = place.look, place.member.number
        # In steps, since every change goes to the whole room.
        stocked = look.size if look.complete else len(look.data) - len(look.data) % max(look.size // 16, 1)
        place.member = replace(place.member, stocked=stocked)
        for pull in look.pulls(number, look.size, place.window, perf_counter()):
            self.tell(number, pull)
