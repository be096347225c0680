"""One participant's connection to the host. It keeps the roster and the clock, and comes back after an outage."""

import asyncio
import socket
from collections.abc import Callable
from itertools import cycle, takewhile
from time import perf_counter
from typing import Protocol

from ...scene.errors import VisavisError
from ..ink.page import Page
from . import messages as m
from .addresses import is_loopback
from .background import Background
from .clock import RoomClock
from .ink_link import InkLink
from .invite import Invite
from .link import Routes
from .lobby import KEEP_SEAT_S
from .looks import Looks
from .notices import describe_change, describe_refusal
from .peer import Peer
from .transfer import answer
from .wire import OPENING_S, SILENCE_S, Wire, WrongHost, dial

PING_S = 1.0
REDIAL_S = 0.1
# TCP backs off, so fresh attempts notice a mended network soonest. The last is for a path that is merely slow.
PATIENCES_S = (0.5,) * 7 + (1.5,)


class Media(Protocol):
    """Carries face and voice: a mesh of links, or an SFU."""

    @property
    def loss(self) -> float:
        """The share of what is sent that seems to be lost."""

    def take(self, message: m.Signal | m.Voices) -> None: ...

    def send_face(self, packet: bytes, speaking: bool) -> None: ...

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None: ...

    async def run(self) -> None:
        """Make and mend links, until cancelled."""


class Client:
    """It lives on the background's thread. Others may read `peers`, which is replaced and never changed."""

    def __init__(
        self, invite: Invite, profile: m.Profile, look: bytes, background: Background, say: Callable[[str], None]
    ) -> None:
        self.profile, self.background, self.say = profile, background, say
        self.status, self.routes, self.clock = m.Status(), Routes(), RoomClock()
        self.looks = Looks(background, self.send, say)
        self.page = Page()
        self.page.say, self._ink = say, InkLink(self.page, self.send, background.soon)
        self.peers: dict[int, Peer] = {}  # from the left, round the table
        self.number, self.name, self.sfu = 0, profile.name, False
        self.connected_s: float | None = None  # local time; None while the host is out of reach
        self.ended = False  # by the host
        self.media: Media | None = None
        self.recording_advice: Callable[[], str] = str
        self._invite, self._secret, self._look = invite, invite.secret, look
        self._wire: Wire | None = None

    def now_s(self) -> float:
        return self.clock.room_s(perf_counter())

    def send(self, message: m.Message) -> None:
        if self._wire:
            self._wire.send(message)

    def set_status(self, status: m.Status) -> None:
        if status != self.status:
            self.status = status
            self.send(status)

    async def enter(self) -> None:
        """Return once admitted and on the room's clock."""
        try:
            wire = await self._greet()
            while not (self.clock.settled or self.ended):
                self._obey(await wire.receive(OPENING_S))
        except OSError as error:
            cause = "no answer" if isinstance(error, TimeoutError) else error.strerror or "the connection broke"
            cause = "no such machine" if isinstance(error, socket.gaierror) else cause
            advice = "The call may be over. A host behind a router needs --map-port; see docs/calls.md."
            raise VisavisError(f"{self._invite.place}: cannot reach the host: {cause}\n{advice}") from error
        self.background.start(self._stay(wire))
        self.background.start(self._ping())
        self.background.start(self._ink.run())

    async def leave(self) -> None:
        if not (self.ended or self.background.failure):
            await self._ink.finish()
        self.ended, wire = True, self._wire
        if wire:
            wire.send(m.Goodbye())
            await wire.close()

    async def _greet(self, patience_s: float = 5.0) -> Wire:
        try:
            wire = await dial(self._invite, patience_s)
        except WrongHost:
            cause = "the invite is for an earlier call, or someone else answers there"
            raise VisavisError(f"{self._invite.place}: {cause}\nAsk the host for a new invite.") from None
        wire.send(m.Hello(m.VERSION, self._secret, self.profile, self.status))
        self._wire, self.routes.loopback = wire, is_loopback(wire.local_address)
        self.looks.interrupt()
        self.send(m.Ping(perf_counter()))
        return wire

    async def _stay(self, wire: Wire) -> None:
        while not self.ended:
            try:
                self._obey(await wire.receive(SILENCE_S))
                await asyncio.sleep(0)  # a full inbox never waits, and would starve face and voice
            except (ConnectionError, m.Refused):
                wire.abort()
                if not self.ended:
                    wire = await self._return()

    async def _return(self) -> Wire:
        self._wire, self.connected_s, end_s = None, None, perf_counter() + KEEP_SEAT_S
        for patience_s in takewhile(lambda _: perf_counter() < end_s, cycle(PATIENCES_S)):
            await asyncio.sleep(REDIAL_S)
            try:
                return await self._greet(patience_s)
            except OSError:
                continue
        raise VisavisError(f"{self._invite.place}: the host has been out of reach for {KEEP_SEAT_S:.0f} s")

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(PING_S)
            self.send(m.Ping(perf_counter()))

    def _obey(self, data: bytes | str) -> None:
        try:
            message = m.decode(data, m.FromHost)
            if isinstance(message, m.Ink):
                self._ink.take(message)
        except m.Refused:
            raise VisavisError(f"{self._invite.place}: the host sent something that cannot be read") from None
        match message:
            case m.Refusal("ended"):
                if not self.ended:
                    self.say("The host has ended the call.")
                self.ended = True
            case m.Refusal():
                raise VisavisError(describe_refusal(message, returning=bool(self.number)))
            case m.Welcome():
                self.number, self._secret, self.sfu = message.number, message.token, message.sfu
                self.connected_s = perf_counter()
                self._ink.greet()
            case m.Servers(servers, local):
                self.routes.servers, self.routes.local = servers, local
            case m.Pong(sent_s, room_s):
                self.clock.exchange(sent_s, room_s, perf_counter())
                if not self.clock.settled:
                    self.send(m.Ping(perf_counter()))
            case m.Roster():
                self._seat(message)
            case m.Signal() | m.Voices() if self.media:
                self.media.take(message)
            case m.Pull():
                self.send(answer(message, self._look))
            case m.Piece():
                self.looks.take(message, self.peers)

    def _seat(self, roster: m.Roster) -> None:
        peers = dict(self.peers)
        for member in map(m.with_clean_name, roster.changed):
            if member.number == self.number:
                self.name = member.profile.name
                continue
            before = peers[member.number].member if member.number in peers else None
            for notice in describe_change(before, member, self.recording_advice()):
                self.say(notice)
            peers[member.number] = peers.get(member.number) or Peer(member)
            peers[member.number].member = member
            peers[member.number].recordable = self.number in member.status.recordable_by
        for number in peers.keys() - set(roster.seated):
            self.say(f"{peers[number].member.profile.name} has left.")
        own = roster.seated.index(self.number) if self.number in roster.seated else 0
        self.peers = {number: peers[number] for number in roster.seated[own:] + roster.seated[:own] if number in peers}
        self.looks.fetch(self.peers)
