"""One participant's connection to the host. It keeps the roster and the clock, and comes back after an outage."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, takewhile
from time import perf_counter, time
from typing import Protocol

from msgspec import structs

from ...scene.avatar import Look
from ...scene.character import Character
from ...scene.errors import VisavisError
from ..ink.page import Page
from ..net import messages as m
from ..net.addresses import is_loopback
from ..net.callback import CallbackListener
from ..net.chat import ChatLog
from ..net.connection import OPENING_S, SILENCE_S, EventLoopThread, ReliableChannel, WrongHost, dial
from ..net.invite import Invite, RoomLink
from ..net.link import Routes
from ..net.lobby import RETURN_S
from ..net.messages import Piece, describe_change, describe_refusal
from ..net.peer import Peer
from ..net.timing import RoomClock
from ..net.transfer.courier import Courier, Wanted
from ..net.transfer.download import Download
from .first_look import checked_look
from .ink_link import DRAFT_S, InkLink

PING_S, WATCH_S = 1.0, 0.2
STALE_S = 20.0  # an outage this long is near to closing the links, which ICE does at 30 s
FETCH_S, AT_ONCE = 0.05, 8
KEPT_LOOKS = 8  # of those who have left, since they may come back
REDIAL_S, PROXY_REDIAL_S = 0.1, 0.5  # a proxy answers each attempt, and may ban those who make too many
# TCP backs off, so fresh attempts notice a mended network soonest. The last is for a path that is merely slow.
PATIENCES_S = (0.5,) * 7 + (1.5,)


class Looks:
    def __init__(self, client: "Client") -> None:
        self.own: tuple[bytes, Look | Character] | None = None  # with its digest
        self.paused = False  # to leave the link to a shared picture
        self._client, self._wanted, self._urgent = client, list[Wanted](), False
        self._downloads: dict[int, Download] = {}
        self._departed: dict[bytes, Look | Character] = {}

    def keep(self, leaver: Peer) -> None:
        self._downloads.pop(leaver.member.number, None)
        if leaver.look:
            kept = [*self._departed.items(), (leaver.member.profile.look_digest, leaver.look)]
            self._departed = dict(kept[-KEPT_LOOKS:])

    def take(self, piece: Piece, peers: Mapping[int, Peer]) -> None:
        if not (download := self._downloads.get(piece.owner)):
            return
        peer, had = peers[piece.owner], len(download.data)
        first_bytes, start = peer.member.profile.first_bytes, self._client.background.start
        download.take(piece, perf_counter())
        peer.look_share = len(download.data) / download.size
        if download.complete:
            start(self._unpack(peer, bytes(self._downloads.pop(piece.owner).data[first_bytes:])))
        elif had < first_bytes <= len(download.data):
            start(self._unpack_first(peer, bytes(download.data[:first_bytes])))
        self._pull()

    def fetch(self, peers: Mapping[int, Peer]) -> None:
        """Choose what to download, and request more of it. Call it often, and whenever the roster changes."""
        known = self._departed | {peer.member.profile.look_digest: peer.look for peer in peers.values() if peer.look}
        known |= [self.own] if self.own else []
        firsts, wholes = list[Wanted](), list[Wanted]()
        for number, peer in peers.items():
            if not peer.look and (look := known.get(peer.member.profile.look_digest)):
                peer.look, peer.look_share = look, 1.0
                self._downloads.pop(number, None)
            elif peer.look_share < 1:
                profile, stocked = peer.member.profile, peer.member.stocked
                download = self._downloads[number] = self._downloads.get(number) or Download(profile.look_bytes)
                if len(download.data) < min(stocked, profile.first_bytes):
                    firsts.append((download, number, min(stocked, profile.first_bytes)))
                elif len(download.data) < stocked:  # so one whose owner sends slowly holds up nobody else's
                    wholes.append((download, number, stocked))
        # A lone first look runs on into its whole one, which keeps the window full while the last losses are mended.
        if len(firsts) == 1:
            firsts = [(download, number, peers[number].member.stocked) for download, number, _ in firsts]
        self._wanted, self._urgent = (firsts or wholes)[:AT_ONCE], bool(firsts)
        self._pull()

    def _pull(self) -> None:
        if self._wanted and self._client.connected_s and not self.paused:
            self._client.courier.pull(self._wanted, perf_counter(), self._urgent)

    async def _unpack_first(self, peer: Peer, data: bytes) -> None:
        with suppress(VisavisError):  # the whole one may yet be sound
            look = await asyncio.to_thread(checked_look, data, peer.member.profile, True)
            peer.first_look = None if peer.look or peer.look_refused else look

    async def _unpack(self, peer: Peer, data: bytes) -> None:
        try:
            peer.look = await asyncio.to_thread(checked_look, data, peer.member.profile)
        except VisavisError as error:
            peer.look_refused = True
            self._client.say(f"{error}; a plain figure takes its place.")
        peer.first_look = None


class Media(Protocol):
    """Carries face and voice: a mesh of links, or an SFU."""

    @property
    def loss(self) -> float:
        """The share of what is sent that seems to be lost."""

    def take(self, message: m.Signal | m.Voices | m.Datagram) -> None: ...

    def send_face(self, packet: bytes, speaking: bool) -> None: ...

    def send_voice(self, time_s: float, frame: bytes, speaking: bool) -> None: ...

    async def send_screen(self, datagram: bytes) -> None: ...

    async def run(self) -> None:
        """Make and mend links, until cancelled."""


class Client:
    """A participant's connection to the host. Other threads may read `peers`, which is replaced, never changed."""

    def __init__(
        self, invite: Invite, profile: m.Profile, look: bytes, background: EventLoopThread, say: Callable[[str], None]
    ) -> None:
        self.profile, self.background, self.say = profile, background, say
        self.status, self.routes, self.clock = m.Status(), Routes(), RoomClock()
        self.looks, self.courier = Looks(self), Courier(self.send, self._obey)
        self.page = Page()
        self.page.say, self._ink = say, InkLink(self.page, self.send, background.soon)
        self.chat = ChatLog(partial(background.soon, self.send))
        self.on_chat: Callable[[m.Chat], object] = lambda _: None
        self.peers: dict[int, Peer] = {}  # from the left, round the table
        self.number, self.name, self.sfu = 0, profile.name, False  # no number in the waiting room
        self.route, self.hosting = 0, False  # as in `Member`
        self.known_status = m.Status()  # as the others have it
        self.on_screen: Callable[[Peer, bytes, bool], None] = lambda *_: None  # True if it came through the host
        self.on_sharing: Callable[[m.Feedback | m.Spin | m.Pull | m.Piece], object] = lambda _: None
        self.on_mute: Callable[[], object] = lambda: None
        self.connected_s: float | None = None  # local time; None while the host is out of reach
        self.ended = False  # by the host
        self.media: Media | None = None
        self.recording_advice: Callable[[], str] = str
        self.records: Callable[[], bool] = bool  # whether this machine is recording the call
        self._invite, self._secret, self._look = invite, invite.secret, look
        self._channel: ReliableChannel | None = None
        self._listener: CallbackListener | None = None
        self._moved_to: str | None = None  # the host's new address, until it has been tried
        self._run, self._stale, self._waited = 0, False, False

    @property
    def token(self) -> bytes:
        return self._secret if self.number else b""

    def now_s(self) -> float:
        return self.clock.room_s(perf_counter())

    def send(self, message: m.Message) -> None:
        if self._channel:
            self._channel.send(message)

    def offer(self, datagram: m.Datagram) -> None:
        if self.connected_s and len(datagram.data) <= m.MAX_DATAGRAM_BYTES:
            self.courier.deliver(datagram, perf_counter())

    def set_status(self, status: m.Status) -> None:
        if status != self.status:
            self.status = status
            self.send(status)

    def withhold(self) -> None:
        """Settle whose name, slides and ink this machine may write now. Any thread may call it."""
        with self.page.lock:
            peers, records = self.peers, self.records()
            for peer in peers.values():
                peer.withheld = peer.member.status.stays_out or (records and not peer.recordable)
            gone = self.page.withheld - peers.keys()  # to leave is not to agree
            self.page.withhold(gone | {number for number, peer in peers.items() if peer.withheld} if records else set())

    async def enter(self) -> None:
        """Connect, and return once the host has admitted us or asked us to wait, and our clock is the room's."""
        try:
            channel = await self._greet()
            while not (self.clock.settled or self.ended):
                self._read(await channel.receive(OPENING_S))
        except OSError as error:
            cause = "no answer" if isinstance(error, TimeoutError) else error.strerror or "the connection broke"
            cause = "no such machine" if isinstance(error, socket.gaierror) else cause
            advice = "The call may be over. A host behind a router needs --map-port or --tunnel; see docs/calls.md."
            raise VisavisError(f"{self._invite.place}: cannot reach the host: {cause}\n{advice}") from error
        self.background.start(self._stay(channel))
        self.background.start(self._watch())
        self.background.every(PING_S, self._ping)
        self.background.every(FETCH_S, lambda: self.looks.fetch(self.peers))
        self.background.every(DRAFT_S, lambda: self._ink.tick(perf_counter()))

    async def leave(self) -> None:
        if not (self.ended or self.background.failure):
            await self._ink.finish()
        self.ended, channel = True, self._channel
        self.courier.close()
        if self._listener:
            self._listener.close()
        if channel:
            channel.send(m.Goodbye())
            await channel.close()

    async def _greet(self, patience_s: float = 5.0) -> ReliableChannel:
        moved_to, self._moved_to = self._moved_to, None
        invite = replace(self._invite, address=moved_to or self._invite.address)
        try:
            channel = await dial(invite, patience_s)
        except WrongHost:
            if moved_to:
                raise ConnectionError from None
            cause = "the invite is for an earlier call, or someone else answers there"
            raise VisavisError(f"{self._invite.place}: {cause}\nAsk the host for a new invite.") from None
        if self._listener:
            self._listener.close()
        self._invite, self._listener, self._moved_to = invite, CallbackListener(channel.local_address), None
        self._stale |= self.routes.ends[0] not in ("", channel.local_address)  # behind a proxy, the host cannot tell
        channel.send(m.Hello(m.VERSION, self._secret, self.profile, self.status, self._stale, self._listener.callback))
        self._channel, self.routes.loopback = channel, is_loopback(channel.remote_address)
        self.routes.ends = channel.local_address, channel.remote_address
        self.courier.close()
        self.courier = Courier(channel.offer, self._obey)
        self.send(m.Ping(perf_counter()))
        return channel

    async def _stay(self, channel: ReliableChannel) -> None:
        while not self.ended:
            try:
                self._read(await channel.receive(SILENCE_S))
                await asyncio.sleep(0)  # a full inbox never waits, and would starve face and voice
            except (ConnectionError, m.Refused):
                channel.abort()
                if not self.ended:
                    channel = await self._return()

    async def _return(self) -> ReliableChannel:
        self._channel, self.connected_s, lost_s = None, None, perf_counter()
        for patience_s in takewhile(lambda _: perf_counter() < lost_s + RETURN_S, cycle(PATIENCES_S)):
            await asyncio.sleep(PROXY_REDIAL_S if self._stale and isinstance(self._invite, RoomLink) else REDIAL_S)
            self._stale |= perf_counter() > lost_s + STALE_S
            try:
                return await self._greet(patience_s)
            except OSError:
                continue
        raise VisavisError(f"{self._invite.place}: the host has been out of reach for {RETURN_S / 60:.0f} minutes")

    def _ping(self) -> None:
        self.send(m.Ping(perf_counter(), self.clock.trip_s))

    async def _watch(self) -> None:
        """Dial again as soon as this machine wakes, or it or the host moves, and not once the old connection ends."""
        while True:
            before_s = time()  # unlike `perf_counter`, it goes on while the machine sleeps
            await asyncio.sleep(WATCH_S)
            self._stale |= (slept := time() > before_s + SILENCE_S)
            if moved_to := self._listener and self._listener.caller():
                self._moved_to, self._stale = moved_to, True
            if self._channel and (slept or moved_to or self._channel.rerouted):
                self._channel.abort()

    def _read(self, data: bytes | str) -> None:
        try:
            message = m.decode(data, m.FromHost)
            if isinstance(message, m.Ink):
                self._ink.take(message)
        except m.Refused:
            raise VisavisError(f"{self._invite.place}: the host sent something that cannot be read") from None
        if isinstance(message, m.Relayed) and self._channel:
            self._channel.account(message)
        self._obey(message)

    def _obey(self, message: object) -> None:
        match message:
            case m.Refusal("ended"):
                if not self.ended:
                    self.say("The host has ended the call.")
                self.ended = True
            case m.Refusal():
                raise VisavisError(describe_refusal(message, returning=bool(self.number)))
            case m.Welcome():
                self._take_welcome(message)
            case m.Waiting():
                if not self._waited:
                    self.say("Waiting for the host to let you in.")
                self._waited = True
            case m.Mute():
                self.on_mute()
            case m.Servers(servers, local, forwarder, direct, forwarder_at):
                if direct and not self.routes.direct:
                    self.say("The host links guests directly, so the others can see your IP address.")
                routes = self.routes
                routes.servers, routes.local, routes.forwarder, routes.direct = servers, local, forwarder, direct
                routes.ends = routes.ends[0], forwarder_at or routes.ends[1]
            case m.Pong(sent_s, room_s):
                jumps = self.clock.jumps
                self.clock.exchange(sent_s, room_s, perf_counter())
                self.courier.trip_s = self.clock.trip_s
                for peer in self.peers.values() if self.clock.jumps != jumps else ():
                    peer.restart()
                if not self.clock.settled:
                    self._ping()
            case m.Roster():
                self._seat(message)
            case m.Signal() | m.Voices() | m.Datagram() if self.media:
                self.media.take(message)
            case m.Chat() if chat := self.chat.take(message):
                self.on_chat(chat)
            case m.Feedback() | m.Spin():
                self.on_sharing(message)
            case m.Lane() if not (self.routes.loopback or self.ended):
                self.courier.open(message, self.routes.ends[1], hosting=False)
            case m.Pull() | m.Piece() if message.model:
                self.on_sharing(message)
            case m.Pull():
                self.courier.answer(message, self._look)
            case m.Piece():
                self.looks.take(message, self.peers)

    def _take_welcome(self, welcome: m.Welcome) -> None:
        if self._waited and not self.number:
            self.say("The host has let you in.")
        if self.number and welcome.run != self._run:
            self._ink.restart()
            for peer in self.peers.values():  # until the roster shows that they are back too
                peer.member = structs.replace(peer.member, away=True, stocked=0, model_stocked=0)
        self.number, self._secret, self.sfu, self.route = welcome.number, welcome.token, welcome.sfu, welcome.route
        self.connected_s, self._run, self._stale = perf_counter(), welcome.run, False
        self.page.author = self.number
        self._ink.greet()
        self.chat.resend()

    def _seat(self, roster: m.Roster) -> None:
        peers = dict(self.peers)
        for member in map(m.with_clean_name, roster.changed):
            if member.status.stays_out:
                self.chat.withdraw(member.number)
            if member.number == self.number:
                self.name, self.known_status, self.hosting = member.profile.name, member.status, member.hosting
                continue
            if member.number in peers and peers[member.number].member.profile.key != member.profile.key:
                self.looks.keep(peers.pop(member.number))  # the host's seat, taken again by a new process
            self._ink.authors[member.ink_author] = member.number
            before = peers[member.number].member if member.number in peers else None
            for notice in describe_change(before, member, self.recording_advice()):
                self.say(notice)
            peers[member.number] = peers.get(member.number) or Peer(member)
            peers[member.number].member = member
            peers[member.number].recordable = self.number in member.status.recordable_by
        for number in peers.keys() - set(roster.seated):
            self.say(f"{peers[number].member.profile.name} has left.")
            self.looks.keep(peers[number])
        own = roster.seated.index(self.number) if self.number in roster.seated else 0
        self.peers = {number: peers[number] for number in roster.seated[own:] + roster.seated[:own] if number in peers}
        self.withhold()
        self.looks.fetch(self.peers)
