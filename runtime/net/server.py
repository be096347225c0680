"""A room's server: it admits guests, passes on their signals and chat, and stores their looks."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable
from time import perf_counter
from typing import cast

from msgspec import structs

from ...scene.ink.journal import Edits
from . import messages as m
from .addresses import ice_servers
from .callback import Callbacks
from .chat import ChatRoom
from .connection import OPENING_S, ReliableChannel
from .ink_log import InkRoom
from .invite import Hosting
from .lobby import KEEP_SEAT_S, Lobby, Place
from .messages import Member
from .sfu import Sfu
from .timing import Download, RateLimiter, answer

MAX_STRANGERS = 64  # connected, but yet to show an invite
MESSAGES_A_SECOND, MESSAGE_BURST = 20, 200
# In messages. These come in streams, and have limits of their own.
COSTS: dict[type, float] = dict.fromkeys((m.Pull, m.Piece, m.InkPiece, m.InkAck, m.Draft), 0.002) | {m.Feedback: 0.1}
COSTS |= dict.fromkeys((m.Datagram, m.Receipt), 0.005)
COPIES_A_SECOND = 4000  # of datagrams that are passed on for one guest, and twice that for the room
NEWS_S = 0.1
SERVERS_S = 3600.0  # TURN logins expire, so new ones go out


class Server:
    def __init__(self, hosting: Hosting, sfu: Sfu | None, ink: Edits | None = None) -> None:
        self.lobby = Lobby(m.SFU_SEATS if sfu else m.MESH_SEATS)
        self._hosting, self._sfu, self._began_s = hosting, sfu, perf_counter()
        self._channels: dict[int, ReliableChannel] = {}
        self._strangers: list[ReliableChannel] = []
        self.ink, self._chat, self._run = InkRoom(self.tell, ink), ChatRoom(), secrets.randbits(31) + 1
        self.ink.on_author = self._name_author
        self.forwarder_port, self.forwarder_at = 0, ""  # as guests dial it, and its address for those in a tunnel
        self._relaying = RateLimiter(2 * COPIES_A_SECOND, COPIES_A_SECOND)
        self.on_link: Callable[[str], object] = lambda username: None  # before its end is passed to the other
        self._spin: m.Spin | None = None
        self._callbacks = Callbacks()
        self.on_waiting: Callable[[Member], object] = lambda _: None

    async def attend(self, channel: ReliableChannel) -> None:
        place = None
        try:
            place = await self._greet(channel)
            await self._converse(channel, place)
        except m.Refused as refusal:
            if place and self._channels.get(place.member.number) is channel:
                self.dismiss(place.member.number, refusal.reason)
            else:
                channel.send(m.Refusal(refusal.reason, m.VERSION))
            await channel.close()
        except ConnectionError:
            channel.abort()
        finally:
            if place and self._channels.get(place.member.number) is channel:
                del self._channels[place.member.number]
                self.lobby.lose(place, perf_counter())

    async def keep_house(self) -> None:
        servers_s = perf_counter()
        while True:
            await asyncio.sleep(NEWS_S)
            for number in self.lobby.vacate(perf_counter()):
                if self._sfu:
                    self._sfu.forget(number)
            for number in self.lobby.expired():
                self.dismiss(number, "expired")
            self.announce()
            if perf_counter() > servers_s + SERVERS_S:
                servers_s = perf_counter()
                for number in self.lobby.places:
                    self._tell_servers(number)

    def announce(self) -> None:
        if news := self.lobby.news():
            self._tell_all(news)

    def tell(self, number: int, message: m.Message) -> None:
        if channel := self._channels.get(number):
            channel.send(message)

    def call_back(self) -> None:
        lobby = self.lobby
        self._callbacks.call({*lobby.places, *lobby.waiting, *lobby.reserved})

    def relink(self, number: int) -> None:
        """Have a member dial again, and make their links afresh."""
        if (place := self.lobby.places.get(number)) and (channel := self._channels.get(number)):
            place.address = ""
            channel.abort()

    def set_aside(self, token: bytes) -> None:
        """Take a member off the roster at once, and keep their seat for whoever shows its `token`."""
        for number, place in self.lobby.places.items():
            if place.token == token:
                self._channels.pop(number, None)
                self.lobby.lose(place, -KEEP_SEAT_S)
                self.ink.forget(number)

    def dismiss(self, number: int, reason: m.Reason) -> None:
        self.tell(number, m.Refusal(reason, m.VERSION))
        self._channels.pop(number, None)
        self.lobby.forget(number)
        self.ink.forget(number)
        if self._sfu:
            self._sfu.forget(number)

    async def remove(self, number: int) -> None:
        if not (waiting := number in self.lobby.waiting):
            self.lobby.renew_secret()
        self.dismiss(number, "denied" if waiting else "removed")
        self.announce()

    async def let_in(self, number: int) -> None:
        if place := self.lobby.waiting.get(number):
            self.lobby.seat(place)
            self._welcome(place, self._channels.pop(number))

    def _name_author(self, number: int, author: int) -> None:
        place = self.lobby.places[number]
        place.member = structs.replace(place.member, ink_author=author)
        self.announce()

    def _tell_all(self, message: m.Message) -> None:
        for number in self.lobby.places:
            self.tell(number, message)

    def _tell_servers(self, number: int) -> None:
        if channel := self._channels.get(number):
            address = self.forwarder_at if channel.inner else ""
            channel.send(ice_servers(self._hosting, number, self.forwarder_port, address))

    def _relay(self, datagram: m.Datagram, number: int, allowance: RateLimiter) -> None:
        """Pass a datagram on. Past the limits it is dropped, as a network would drop it."""
        peers, now_s = set(datagram.peers) & self.lobby.places.keys() - {number}, perf_counter()
        if number in self.lobby.places and all(each.spend(now_s, len(peers)) for each in (allowance, self._relaying)):
            datagram = structs.replace(datagram, peers=(number,))
            for peer in peers & self._channels.keys():
                self._channels[peer].offer(datagram)

    async def _greet(self, channel: ReliableChannel) -> Place:
        self._strangers.append(channel)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers[-MAX_STRANGERS - 1].abort()  # the oldest, so that idle strangers cannot bar the door
        try:
            data = await channel.receive(OPENING_S)
        finally:
            self._strangers.remove(channel)
        knock = cast(m.Knock, m.decode(data, m.Knock))
        if not self.lobby.knows(knock.secret):
            raise m.Refused("invite")
        if knock.version != m.VERSION:
            raise m.Refused("version")
        place = self.lobby.admit(hello := cast(m.Hello, m.decode(data, m.Hello)), channel.remote_address)
        number = place.member.number
        callback = None if channel.inner and self._hosting.proxied else hello.callback  # the address is the proxy's
        self._callbacks.note(number, channel.local_address, channel.remote_address, callback)
        if earlier := self._channels.pop(number, None):
            earlier.abort()
        if number in self.lobby.waiting:
            self._channels[number] = channel
            channel.send(m.Waiting())
            self.on_waiting(place.member)
        else:
            self._welcome(place, channel)
        return place

    def _welcome(self, place: Place, channel: ReliableChannel) -> None:
        number = place.member.number
        self.announce()  # before any signal of theirs reaches the others
        self._channels[number] = channel
        channel.send(m.Welcome(number, place.token, bool(self._sfu), place.member.route, self._run))
        self._tell_servers(number)
        channel.send(self.lobby.roster())
        self._stock(place)
        self.ink.greet(number, perf_counter())
        for earlier in (*self._chat.history.values(), *filter(None, [self._spin])):
            channel.send(earlier)

    async def _converse(self, channel: ReliableChannel, place: Place) -> None:
        allowance, number = RateLimiter(MESSAGES_A_SECOND, MESSAGE_BURST), place.member.number
        pulled, copies = Counter[tuple[int, int]](), RateLimiter(COPIES_A_SECOND, COPIES_A_SECOND)
        while True:
            message = m.decode(await channel.receive(), m.FromGuest)
            if self._channels.get(number) is not channel:
                return
            if not allowance.spend(perf_counter(), COSTS.get(type(message), 1)):
                raise m.Refused("flood")
            if isinstance(message, m.Pull) and self._store(message):
                pulled[message.owner, message.model] += message.size
                if pulled[message.owner, message.model] > m.MAX_LOOK_BYTES:  # nobody needs a look twice
                    raise m.Refused("flood")
            if isinstance(message, m.Relayed):
                channel.account(message)
                if isinstance(message, m.Datagram):
                    self._relay(message, number, copies)
            else:
                self._obey(message, place)
            await asyncio.sleep(0)  # a full inbox never waits, and would starve the other guests

    def _obey(self, message: object, place: Place) -> None:
        number = place.member.number
        match message:
            case m.Ping(sent_s):
                self.tell(number, m.Pong(sent_s, perf_counter() - self._began_s))
            case m.Status():
                if message.stays_out:
                    self._chat.withdraw(number)
                place.member = structs.replace(place.member, status=message)
                self._stock(place)
            case m.Goodbye():
                self.announce()  # their last status
                raise m.Refused("ended")
            case _ if number in self.lobby.waiting:
                pass
            case m.Signal(peer=m.UP | m.DOWN) | m.Listen() if self._sfu:
                self._sfu.ask(number, message, self.tell)
            case m.Signal(peer) | m.Feedback(peer) if isinstance(message, m.Feedback) or not self._sfu:
                if peer in self.lobby.places:
                    if isinstance(message, m.Signal):
                        self.on_link(message.endpoint.username)
                    self.tell(peer, structs.replace(message, peer=number))
            case m.Pull():
                if store := self._store(message):
                    self.tell(number, answer(message, store.data))
            case m.Piece() if (store := place.stores.get(message.model)) and store.take(
                message, place.window, perf_counter()
            ):
                self._stock(place)
            case m.Piece() if message.model:
                pass  # of a model that they no longer present
            case m.Spin():
                self._spin = message
                self._tell_all(message)
            case m.InkPiece() | m.InkAck() | m.Draft():
                self.ink.take(number, message, perf_counter())
            case m.Chat():
                if chat := self._chat.take(message, place.member, place.chatting, perf_counter()):
                    self._tell_all(chat)
            case _:
                raise m.Refused("malformed")

    def _store(self, pull: m.Pull) -> Download | None:
        owner = self.lobby.places.get(pull.owner)
        return owner.stores.get(pull.model) if owner else None

    def _stock(self, place: Place) -> None:
        """Fetch more of a guest's look, and of any model that they present."""
        number, share = place.member.number, place.member.status.share
        if number not in self.lobby.places:
            return
        if not (share and share.kind == "model"):
            place.model = None
        elif not (place.model and place.model.model == share.turn):
            place.model = Download(share.size, share.turn)
        place.member = structs.replace(place.member, stocked=_stocked(place.look), model_stocked=_stocked(place.model))
        store = place.model if place.model and place.look.complete else place.look  # they share one window
        for pull in store.pulls(number, store.size, place.window, perf_counter()):
            self.tell(number, pull)


def _stocked(store: Download | None) -> int:
    """How much has come, in steps, since every change goes to the whole room."""
    if not store:
        return 0
    return store.size if store.complete else len(store.data) - len(store.data) % max(store.size // 16, 1)
