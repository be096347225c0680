"""A room that guests can join: it admits them, passes on their signals, and stores their looks."""

import asyncio
import hmac
import secrets
import socket
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Self, cast

from msgspec import structs
from websockets.asyncio.server import ServerConnection, serve

from ...scene.errors import VisavisError
from ..paths import real_path
from . import messages as m
from .addresses import Router, ice_servers, is_loopback, lan_address, listen
from .chat import ChatRoom, chat_allowance
from .connection import OPENING_S, SOCKET_OPTIONS, EventLoopThread, ReliableChannel, new_identity
from .ink_log import InkRoom
from .invite import SECRET_BYTES, Hosting, Invite
from .messages import MAX_NAME_LENGTH, MAX_PIECE_BYTES, Hello, Member, Refused, Roster, clean_name
from .sfu import Sfu
from .timing import CongestionWindow, Download, RateLimiter, answer

KEEP_SEAT_S = 30.0
MAX_STRANGERS = 64  # connected, but yet to show an invite
MESSAGES_A_SECOND, MESSAGE_BURST = 20, 200
PULL_COST = 0.002
NEWS_S = 0.1
SERVERS_S = 3600.0  # TURN logins expire, so new ones go out


@dataclass(slots=True, eq=False)
class Place:
    member: Member
    look: Download
    token: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    window: CongestionWindow = field(default_factory=CongestionWindow)
    chatting: RateLimiter = field(default_factory=chat_allowance)
    away_since_s: float = 0.0


class Lobby:
    def __init__(self, seats: int) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)
        self.own_secret = secrets.token_bytes(SECRET_BYTES)  # admits the host's own avatar, and is in no invite
        self.locked = False
        self.places: dict[int, Place] = {}
        self._seats, self._numbers = seats, count(1)
        self._told: dict[int, Member] = {}

    def knows(self, secret: bytes) -> bool:
        known = [self.secret, self.own_secret, *(place.token for place in self.places.values())]
        return any(hmac.compare_digest(secret, each) for each in known)

    def admit(self, hello: Hello) -> Place:
        """Give a guest a new place in the room, or the one that was kept while they were disconnected."""
        for place in self.places.values():
            if hmac.compare_digest(hello.secret, place.token):
                place.member = structs.replace(place.member, status=hello.status, away=False)
                place.look.interrupt()
                return place
        if not self.knows(hello.secret):
            raise Refused("invite")
        hosting = hello.secret == self.own_secret
        if self.locked and not hosting:
            raise Refused("locked")
        if len(self.places) >= self._seats:
            raise Refused("full")
        profile = structs.replace(hello.profile, name=self._unique(clean_name(hello.profile.name)))
        member = Member(next(self._numbers), profile, hello.status, hosting=hosting)
        place = self.places[member.number] = Place(member, Download(profile.look_bytes))
        return place

    def lose(self, place: Place, now_s: float) -> None:
        place.member, place.away_since_s = structs.replace(place.member, away=True), now_s

    def expired(self, now_s: float) -> list[Place]:
        return [each for each in self.places.values() if each.member.away and now_s > each.away_since_s + KEEP_SEAT_S]

    def renew_secret(self) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)

    def roster(self) -> Roster:
        return Roster(tuple(self.places), tuple(place.member for place in self.places.values()))

    def news(self) -> Roster | None:
        """The changes to the roster since the last call."""
        members = {number: place.member for number, place in self.places.items()}
        if members == self._told:
            return None
        changed = tuple(member for number, member in members.items() if self._told.get(number) != member)
        self._told = members
        return Roster(tuple(members), changed)

    def _unique(self, name: str) -> str:
        taken = {place.member.profile.name for place in self.places.values()}
        numbered = (f"{name[: MAX_NAME_LENGTH - 6].rstrip()} ({number})" for number in count(2))
        return name if name not in taken else next(each for each in numbered if each not in taken)


class Server:
    def __init__(self, hosting: Hosting, sfu: Sfu | None) -> None:
        self.lobby = Lobby(m.SFU_SEATS if sfu else m.MESH_SEATS)
        self._hosting, self._sfu, self._began_s = hosting, sfu, perf_counter()
        self._channels: dict[int, ReliableChannel] = {}
        self._strangers: list[ReliableChannel] = []
        self._ink, self._chat = InkRoom(self.tell), ChatRoom()

    async def attend(self, connection: ServerConnection) -> None:
        channel, place = ReliableChannel(connection), None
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
            for place in self.lobby.expired(perf_counter()):
                self.dismiss(place.member.number, "expired")
            self.announce()
            if perf_counter() > servers_s + SERVERS_S:
                servers_s = perf_counter()
                for number in self._channels:
                    self.tell(number, ice_servers(self._hosting, number))

    def announce(self) -> None:
        if news := self.lobby.news():
            self._tell_all(news)

    def tell(self, number: int, message: m.Message) -> None:
        if channel := self._channels.get(number):
            channel.send(message)

    def dismiss(self, number: int, reason: m.Reason) -> None:
        self.tell(number, m.Refusal(reason, m.VERSION))
        self._channels.pop(number, None)
        self.lobby.places.pop(number, None)
        self._ink.forget(number)
        if self._sfu:
            self._sfu.forget(number)

    async def remove(self, number: int) -> None:
        self.lobby.renew_secret()
        self.dismiss(number, "removed")
        self.announce()

    def _tell_all(self, message: m.Message) -> None:
        for channel in self._channels.values():
            channel.send(message)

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
        place = self.lobby.admit(cast(m.Hello, m.decode(data, m.Hello)))
        number = place.member.number
        if earlier := self._channels.pop(number, None):
            earlier.abort()
        self.announce()  # before any signal of theirs reaches the others
        self._channels[number] = channel
        channel.send(m.Welcome(number, place.token, sfu=bool(self._sfu)))
        channel.send(ice_servers(self._hosting, number))
        channel.send(self.lobby.roster())
        self._stock(place)
        self._ink.greet(number, perf_counter())
        for chat in self._chat.history.values():
            channel.send(chat)
        return place

    async def _converse(self, channel: ReliableChannel, place: Place) -> None:
        allowance, number = RateLimiter(MESSAGES_A_SECOND, MESSAGE_BURST), place.member.number
        pulled = Counter[int]()
        while True:
            message = m.decode(await channel.receive(), m.FromGuest)
            if self._channels.get(number) is not channel:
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
                place.member = structs.replace(place.member, status=message)
            case m.Signal(peer=m.UP | m.DOWN) | m.Listen() if self._sfu:
                self._sfu.ask(number, message, self.tell)
            case m.Signal(peer) if not self._sfu:
                self.tell(peer, structs.replace(message, peer=number))
            case m.Pull(owner):
                if owner in self.lobby.places:
                    self.tell(number, answer(message, self.lobby.places[owner].look.data))
            case m.Piece() if place.look.take(message, place.window, perf_counter()):
                self._stock(place)
            case m.InkPiece() | m.InkAck() | m.Draft():
                self._ink.take(number, message, perf_counter())
            case m.Chat():
                if chat := self._chat.take(message, place.member, place.chatting, perf_counter()):
                    self._tell_all(chat)
            case m.Goodbye():
                raise m.Refused("ended")
            case _:
                raise m.Refused("malformed")

    def _stock(self, place: Place) -> None:
        look, number = place.look, place.member.number
        # In steps, since every change goes to the whole room.
        stocked = look.size if look.complete else len(look.data) - len(look.data) % max(look.size // 16, 1)
        place.member = structs.replace(place.member, stocked=stocked)
        for pull in look.pulls(number, look.size, place.window, perf_counter()):
            self.tell(number, pull)


class Host:
    """A call's server. It listens from when it is made until `close`. Any thread may use it."""

    def __init__(self, hosting: Hosting | None = None) -> None:
        self.hosting = hosting = hosting or Hosting()
        with ExitStack() as opened:
            listener = opened.enter_context(listen(hosting))
            address, port = hosting.address or lan_address(), listener.getsockname()[1]
            self._own_place = address if is_loopback(address) else "127.0.0.1", port
            self.router = Router() if hosting.map_port else None
            if self.router:
                opened.callback(self.router.close)
                address, port = hosting.address or self.router.outer_address, self.router.forward(port, "TCP")
            self._background = EventLoopThread("host")
            opened.callback(self._background.close)
            fingerprint = self._background.wait(self._open(listener))
            opened.callback(lambda: self._background.wait(self._end()))
            self._publish(Invite(address, port, self._server.lobby.secret, fingerprint))
            self.close = opened.pop_all().close

    @property
    def own_invite(self) -> Invite:
        """The invite for the host's own avatar, which is admitted even to a locked room."""
        address, port = self._own_place
        return replace(self.invite, address=address, port=port, secret=self._server.lobby.own_secret)

    @property
    def members(self) -> list[Member]:
        if self._background.failure:
            raise self._background.failure
        return [place.member for place in self._server.lobby.places.copy().values()]

    @property
    def locked(self) -> bool:
        """A locked room admits nobody new. Those who are in it can still reconnect."""
        return self._server.lobby.locked

    @locked.setter
    def locked(self, locked: bool) -> None:
        self._server.lobby.locked = locked

    def remove(self, number: int) -> None:
        """Remove a guest. `invite` is replaced, since they know the old one."""
        if not any(member.number == number and not member.hosting for member in self.members):
            raise VisavisError(f"there is no guest {number}")
        self._background.wait(self._server.remove(number))
        self._publish(replace(self.invite, secret=self._server.lobby.secret))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _publish(self, invite: Invite) -> None:
        self.invite = invite
        if self.hosting.invite_file is not None:
            invite.save(real_path(Path(self.hosting.invite_file)))

    async def _open(self, listener: socket.socket) -> bytes:
        self._sfu = Sfu(self.hosting, self._background) if self.hosting.sfu else None
        if self._sfu:
            await self._sfu.open()
        self._server, (context, fingerprint) = Server(self.hosting, self._sfu), new_identity()
        self._listening = await serve(
            self._server.attend,
            sock=listener,
            ssl=context,
            server_header=None,
            open_timeout=OPENING_S,
            max_size=MAX_PIECE_BYTES + 1024,
            **SOCKET_OPTIONS,
        )
        self._background.start(self._server.keep_house())
        return fingerprint

    async def _end(self) -> None:
        for number in list(self._server.lobby.places):
            self._server.dismiss(number, "ended")
        self._listening.close()
        closing = [self._listening.wait_closed(), *([self._sfu.close()] if self._sfu else [])]
        await asyncio.wait(map(asyncio.ensure_future, closing), timeout=1.5)
