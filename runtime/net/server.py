"""A room's server: it admits guests, passes on their signals and chat, and stores their looks."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter

from msgspec import structs

from ...scene.ink.journal import Edits
from . import messages as m
from .addresses import ice_servers, needs_forwarder
from .callback import Callbacks
from .chat import ChatRoom
from .connection import OPENING_S, ReliableChannel
from .forwarder import Forwarder
from .ink_log import InkRoom
from .invite import Hosting
from .lobby import COPIES_A_SECOND, KEEP_SEAT_S, Lobby, Place
from .messages import Member
from .sfu import Sfu
from .timing import RateLimiter
from .transfer.courier import Carried, Courier
from .transfer.download import Download

MAX_STRANGERS = 64  # connected, but yet to show an invite
MESSAGES_A_SECOND, MESSAGE_BURST = 20, 200
# In messages. These come in streams, and have limits of their own.
COSTS: dict[type, float] = dict.fromkeys((m.Pull, m.Piece, m.InkPiece, m.InkAck, m.Draft), 0.002) | {m.Feedback: 0.1}
COSTS |= dict.fromkeys((m.Datagram, m.Receipt), 0.005)
MOST_PULLED_BYTES = 3 * m.MAX_LOOK_BYTES // 2  # of one look on one connection; by UDP, twice that again
NEWS_S = 0.1
SERVERS_S = 3600.0  # TURN logins expire, so new ones go out

Pulled = Counter[tuple[int, int]]  # bytes, by owner and model


class Server:
    def __init__(self, hosting: Hosting, sfu: Sfu | None, ink: Edits | None = None) -> None:
        self.lobby = Lobby(m.SFU_SEATS if sfu else m.MESH_SEATS)
        self._hosting, self._sfu, self._began_s = hosting, sfu, perf_counter()
        self._channels: dict[int, ReliableChannel] = {}
        self._couriers: dict[ReliableChannel, Courier] = {}
        self._strangers: list[ReliableChannel] = []
        self.ink, self._chat, self._run = InkRoom(self.tell, ink), ChatRoom(), secrets.randbits(31) + 1
        self.ink.on_author = self._name_author
        self.forwarder_port, self.forwarder_at = 0, ""  # as guests dial it, and its address for those in a tunnel
        self._relaying = RateLimiter(2 * COPIES_A_SECOND, COPIES_A_SECOND)
        self.forwarder: Forwarder | None = None
        self._spin: m.Spin | None = None
        self._callbacks = Callbacks()
        self.on_waiting: Callable[[Member], object] = lambda _: None

    async def attend(self, channel: ReliableChannel) -> None:
        place = None
        try:
            place = await self._greet(channel)
            await self._converse(channel, place)
        except m.Refused as refusal:
            if place and self._serves(place, channel):
                self.dismiss(place.member.number, refusal.reason)
            else:
                channel.send(m.Refusal(refusal.reason, m.VERSION))
            await channel.close()
        except ConnectionError:
            channel.abort()
        finally:
            if courier := self._couriers.pop(channel, None):
                courier.close()
            if place and self._serves(place, channel):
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
            for place in self.lobby.places.values():
                self._stock(place)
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

    def _serves(self, place: Place, channel: ReliableChannel) -> bool:
        """Whether the guest is still on this connection, and has been neither dismissed nor reconnected."""
        return self._channels.get(place.member.number) is channel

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
            port = self.forwarder_port if needs_forwarder(self._hosting) else 0
            channel.send(ice_servers(self._hosting, number, port, address))

    def _open_lane(self, place: Place, channel: ReliableChannel) -> None:
        take = partial(self._take_datagram, place, channel, Counter())
        courier = self._couriers[channel] = Courier(channel.offer, take)
        if self.forwarder:
            lane = m.Lane(self.forwarder.port, secrets.token_hex(12), secrets.token_bytes(32))
            self.forwarder.allow(lane.name)
            courier.open(lane, "127.0.0.1", hosting=True)
            channel.send(structs.replace(lane, port=self.forwarder_port))

    def _take_datagram(self, place: Place, channel: ReliableChannel, pulled: Pulled, message: Carried) -> None:
        if self._serves(place, channel) and self._pulled(message, pulled) <= 2 * MOST_PULLED_BYTES:
            with suppress(m.Refused):
                self._obey(message, place)

    def _pulled(self, message: object, pulled: Pulled) -> int:
        """Count a pull, and return how much of that look or model has now been asked for."""
        if not (isinstance(message, m.Pull) and self._store(message)):
            return 0
        pulled[message.owner, message.model] += message.size
        return pulled[message.owner, message.model]

    def _relay(self, datagram: m.Datagram, place: Place) -> None:
        """Pass a datagram on. Past the limits it is dropped, as a network would drop it."""
        peers, now_s = set(datagram.peers) & self.lobby.places.keys() - {place.member.number}, perf_counter()
        if all(each.spend(now_s, len(peers)) for each in (place.relaying, self._relaying)):
            datagram = structs.replace(datagram, peers=(place.member.number,))
            for channel in filter(None, map(self._channels.get, peers)):
                self._couriers[channel].deliver(datagram, now_s)

    async def _greet(self, channel: ReliableChannel) -> Place:
        self._strangers.append(channel)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers[-MAX_STRANGERS - 1].abort()  # the oldest, so that idle strangers cannot bar the door
        try:
            data = await channel.receive(OPENING_S)
        finally:
            self._strangers.remove(channel)
        knock = m.decode(data, m.Knock)
        if not self.lobby.knows(knock.secret):
            raise m.Refused("invite")
        if knock.version != m.VERSION:
            raise m.Refused("version")
        place = self.lobby.admit(hello := m.decode(data, m.Hello), channel.remote_address)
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
        self._open_lane(place, channel)
        self._share_look(place)
        channel.send(self.lobby.roster())
        self._stock(place)
        self.ink.greet(number, perf_counter())
        for earlier in (*self._chat.history.values(), *filter(None, [self._spin])):
            channel.send(earlier)

    async def _converse(self, channel: ReliableChannel, place: Place) -> None:
        allowance, pulled = RateLimiter(MESSAGES_A_SECOND, MESSAGE_BURST), Pulled()
        while True:
            message = m.decode(await channel.receive(), m.FromGuest)
            if not self._serves(place, channel):
                return
            if not allowance.spend(perf_counter(), COSTS.get(type(message), 1)):
                raise m.Refused("flood")
            if self._pulled(message, pulled) > MOST_PULLED_BYTES:  # nobody needs a look twice
                raise m.Refused("flood")
            if isinstance(message, m.Relayed):
                channel.account(message)
            self._obey(message, place)
            await asyncio.sleep(0)  # a full inbox never waits, and would starve the other guests

    def _obey(self, message: object, place: Place) -> None:
        number = place.member.number
        match message:
            case m.Ping(sent_s, trip_s):
                if courier := self._couriers.get(self._channels[number]):
                    courier.trip_s = trip_s
                self.tell(number, m.Pong(sent_s, perf_counter() - self._began_s))
            case m.Status():
                if message.stays_out:
                    self._chat.withdraw(number)
                place.member = structs.replace(place.member, status=message)
                self._stock(place)
            case m.Goodbye():
                self.announce()  # their last status
                raise m.Refused("ended")
            case _ if number in self.lobby.waiting or isinstance(message, m.Receipt):
                pass
            case m.Datagram():
                self._relay(message, place)
            case m.Signal(peer=m.UP | m.DOWN) | m.Listen() if self._sfu:
                self._sfu.ask(number, message, self.tell)
            case m.Signal(peer) | m.Feedback(peer) if isinstance(message, m.Feedback) or not self._sfu:
                if peer in self.lobby.places:
                    if isinstance(message, m.Signal) and self.forwarder and needs_forwarder(self._hosting):
                        self.forwarder.allow(message.endpoint.username)  # before the other end learns of it
                    self.tell(peer, structs.replace(message, peer=number))
            case m.Pull():
                if store := self._store(message):
                    self._couriers[self._channels[number]].answer(message, store.data)
            case m.Piece() if (store := place.stores.get(message.model)) and store.take(message, perf_counter()):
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

    def _share_look(self, place: Place) -> None:
        """Spare a guest the upload of a look that is here already. It is checked, since anyone can claim a digest."""
        profile = place.member.profile
        places = self.lobby.places.values()
        same = (each.look for each in places if each.member.profile.look_digest == profile.look_digest)
        look = next((each for each in same if each.complete and each.size == profile.look_bytes), None)
        if look and not place.look.complete and profile.describes(look.data):
            place.look = look

    def _stock(self, place: Place) -> None:
        """Fetch more of a guest's look, and of any model that they present."""
        number, share = place.member.number, place.member.status.share
        if number not in self.lobby.places or number not in self._channels:
            return
        if not (share and share.kind == "model"):
            place.model = None
        elif not (place.model and place.model.model == share.turn):
            place.model = Download(share.size, share.turn)
        stocked = _stocked(place.look, first_bytes := place.member.profile.first_bytes)
        place.member = structs.replace(place.member, stocked=stocked, model_stocked=_stocked(place.model))
        wanted = [(store, number, store.size) for store in place.stores.values() if not store.complete]
        self._couriers[self._channels[number]].pull(wanted, perf_counter(), urgent=stocked < first_bytes)


def _stocked(store: Download | None, first_bytes: int = 0) -> int:
    """How much has come, in steps, since every change goes to the whole room."""
    if not store:
        return 0
    have = len(store.data)
    start, end, steps = (0, first_bytes, 4) if have < first_bytes else (first_bytes, store.size, 16)
    return have if store.complete else have - (have - start) % max((end - start) // steps, 1)
