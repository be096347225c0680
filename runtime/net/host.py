"""A room that guests can join, as its host runs it."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Self

from ...scene.errors import VisavisError, refusing
from ...scene.ink.journal import Edits
from ..paths import real_path
from ..text import attempt
from . import messages as m
from .addresses import Router, is_alone, is_loopback, is_own, lan_address, listen
from .connection import EventLoopThread, new_identity, server_context
from .door import Door, Site, Tunnel
from .forwarder import Forwarder
from .invite import Hosting, Invite, RoomLink, public_place
from .messages import Member
from .room_file import SavedRoom, load_room, save_room
from .server import Server
from .sfu import Sfu

SAVE_S, SAVE_INK_S, FOLLOW_S = 0.2, 2.0, 0.2


class Host:
    """A call's server. It listens from when it is made until `close`. Any thread may use it."""

    def __init__(self, hosting: Hosting | None = None) -> None:
        self.hosting = hosting = hosting or Hosting()
        self.on_notice: Callable[[str], object] = lambda _: None
        self.site: Site | None = None  # what serves browsers, on the same port as the call
        self.stays_open = False  # the host's own avatar is leaving, and the others go on
        self._file = None if hosting.room is None else real_path(Path(hosting.room))
        saved, ink = load_room(self._file) if self._file else (None, {})
        self._ending, self._identity = True, saved.identity if saved else new_identity()
        self._closing, self._public_url = asyncio.Event(), hosting.public_url
        self._saving: asyncio.Task[None] | None = None
        with ExitStack() as opened:
            last = opened.enter_context(ExitStack())  # a tunnel must still carry the news that the call has ended
            wanted = replace(hosting, port=hosting.port or saved.port) if saved else hosting
            listener = opened.enter_context(listen(wanted))
            address, port = hosting.address or lan_address(), listener.getsockname()[1]
            self._own_place = address if is_loopback(address) else "127.0.0.1", port
            self.router = Router() if hosting.map_port else None
            if self.router:
                opened.callback(self.router.close)
                address, port = hosting.address or self.router.outer_address, self.router.forward(port, "TCP")
            self._forwarder, self._forwarder_port = None, 0
            if not is_alone(hosting):  # it carries looks too
                self._forwarder = opened.enter_context(closing(Forwarder(self._own_place[1])))
                if not (inner := self._forwarder.port):
                    raise VisavisError("no UDP port can be opened for the guests")
                self._forwarder_port = self.router.forward(inner, "UDP") if self.router else inner
            self._background = EventLoopThread("host")
            opened.callback(self._background.close)
            fingerprint = self._background.wait(self._open(listener, saved, ink))
            opened.callback(lambda: self._background.wait(self._end()))
            if self._file:
                self._background.wait(self._start_saving(self._file))
            self.invite = Invite(address, port, self._lobby.secret, fingerprint)
            if hosting.tunnel:
                self._public_url = last.enter_context(closing(Tunnel(self.own_invite.place, self._lose_tunnel))).url
            self._publish(self.invite)
            if not is_loopback(hosting.address or ""):
                self._background.soon(lambda: self._background.start(self._follow_address()))
            self._opened = opened.pop_all()

    @property
    def own_invite(self) -> Invite:
        """The invite for the host's own avatar, which is admitted even to a locked room."""
        address, port = self._own_place
        return replace(self.invite, address=address, port=port, secret=self._lobby.own_secret)

    def local_invite(self, secret: bytes) -> Invite | None:
        """The invite for a guest whom this machine seats, if the room knows their secret. Call it from a `Site`."""
        return replace(self.own_invite, secret=secret) if self._lobby.knows(secret) else None

    def set_aside(self, token: bytes) -> None:
        """Take a guest off the roster, and keep their seat for whoever shows its `token`. Call it from a `Site`."""
        self._server.set_aside(token)

    @property
    def link(self) -> RoomLink:
        """The invite as an HTTPS address, which browsers open too. It names the proxy, if there is one."""
        invite = self.invite
        address, port = public_place(self._public_url) if self._public_url else (invite.address, invite.port)
        return RoomLink(address, port, invite.secret, invite.fingerprint)

    @property
    def members(self) -> list[Member]:
        if self._background.failure:
            raise self._background.failure
        return [place.member for _, place in sorted(self._lobby.places.copy().items())]

    @property
    def waiting(self) -> list[Member]:
        """Those in the waiting room, who get nothing of the call until `admit`."""
        return [place.member for place in self._lobby.waiting.copy().values()]

    @property
    def locked(self) -> bool:
        """A locked room admits nobody new. Those who are in it can still reconnect."""
        return self._lobby.locked

    @locked.setter
    def locked(self, locked: bool) -> None:
        self._lobby.locked = locked

    @property
    def waiting_room(self) -> bool:
        return self._lobby.waiting_room

    @waiting_room.setter
    def waiting_room(self, on: bool) -> None:
        self._lobby.waiting_room = on

    def admit(self, number: int) -> None:
        _check_among(self.waiting, number)
        with refusing("the room is full", m.Refused):
            self._background.wait(self._server.let_in(number))

    def mute(self, number: int) -> None:
        """Mute a guest. Only they can unmute."""
        _check_among(self.members, number)
        self._background.soon(self._server.tell, number, m.Mute())

    def remove(self, number: int) -> None:
        """Turn away someone who waits, or remove a guest. That replaces `invite`, since they know the old one."""
        _check_among(self.members + self.waiting, number)
        self._background.wait(self._server.remove(number))
        self._publish(replace(self.invite, secret=self._lobby.secret))

    def close(self, end: bool = True) -> None:
        """Stop serving. Unless that is to `end` the call, the guests wait for a new host with the same room file."""
        self._ending = end
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _publish(self, invite: Invite) -> None:
        self.invite = invite
        if self.hosting.tunnel:  # no UDP passes through one
            self._server.forwarder_at = self.router.outer_address if self.router else lan_address()
        for each, name in ((invite, self.hosting.invite_file), (self.link, self.hosting.link_file)):
            if name is not None:
                each.save(real_path(Path(name)))

    def _lose_tunnel(self) -> None:
        self._public_url = None
        self.on_notice("The tunnel has closed, so only this network can reach the room. Host again for a new link.")
        attempt(self.on_notice, self._publish, self.invite)

    async def _open(self, listener: socket.socket, saved: SavedRoom | None, ink: Edits) -> bytes:
        with refusing(f"{self._file}: damaged", ValueError, TypeError, ssl.SSLError):
            context, fingerprint = server_context(self._identity)
        self._sfu = Sfu(self.hosting, self._background) if self.hosting.sfu else None
        if self._sfu:
            await self._sfu.open()
        self._server = Server(self.hosting, self._sfu, ink)
        self._lobby = lobby = self._server.lobby
        self._server.on_waiting = self._tell_waiting
        if self._forwarder:
            self._server.forwarder, self._server.forwarder_port = self._forwarder, self._forwarder_port
        if saved:
            lobby.secret = saved.secret
            lobby.restore(saved.reservations, saved.host_number, perf_counter())
            if lobby.reserved:  # it is the same meeting, and not next week's
                lobby.locked, lobby.waiting_room = saved.locked, saved.waiting_room
        lobby.waiting_room |= self.hosting.waiting_room
        self._door = Door(context, self._server.attend, lambda: self.site, self.hosting.proxied)
        await self._door.open(listener)
        self._background.start(self._server.keep_house())
        return fingerprint

    async def _follow_address(self) -> None:
        """When this machine's address changes, call the guests, and bring the router and the invite up to date."""
        known = lan_address()
        while True:
            await asyncio.sleep(FOLLOW_S)
            self._server.call_back()
            if is_own(known) or is_loopback(now := lan_address()):
                continue
            earlier, known = known, now
            if self.router:
                await asyncio.to_thread(self.router.move, now)
            self._server.relink(self._lobby.host_number)
            if self.invite.address == earlier:
                self.on_notice("This machine's address has changed. Send the new link to whoever does not come back.")
                attempt(self.on_notice, self._publish, replace(self.invite, address=now))

    def _tell_waiting(self, member: Member) -> None:
        self.on_notice(f"{logged_name(member)} is waiting to be let in, as guest {member.number}.")

    def _state(self) -> SavedRoom:
        lobby, port = self._lobby, self._own_place[1]
        seats = lobby.reservations(), lobby.host_number
        return SavedRoom(lobby.secret, self._identity, port, *seats, lobby.locked, lobby.waiting_room)

    async def _start_saving(self, path: Path) -> None:
        save_room(path, self._state(), self._server.ink.kept)
        self._saving = self._background.start(self._keep_saving(path))

    async def _keep_saving(self, path: Path) -> None:
        """Save each change, and the last when `_closing` is set. A failure is told once, and stops no call."""
        ink = self._server.ink
        saved, saved_s, failed, last = (self._state(), ink.version), 0.0, False, False
        while not last:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), SAVE_S)
            last, now = self._closing.is_set(), (self._state(), ink.version)
            if now[0] != saved[0] or (now != saved and (last or perf_counter() > saved_s + SAVE_INK_S)):
                try:
                    await asyncio.to_thread(save_room, path, now[0], dict(ink.kept))
                    saved, saved_s, failed = now, perf_counter(), False
                except VisavisError as error:
                    if not failed:
                        self.on_notice(f"The room is not being saved. {error}")
                    failed = True

    async def _end(self) -> None:
        lobby = self._lobby
        for number in [*lobby.places, *lobby.waiting, *lobby.reserved] if self._ending else ():
            self._server.dismiss(number, "ended")
        ends = [self._door.close(), *([self._sfu.close()] if self._sfu else [])]
        await asyncio.wait(map(asyncio.ensure_future, ends), timeout=1.5)
        if self._saving:
            self._closing.set()
            await self._saving


def logged_name(member: Member) -> str:
    """A guest's name for a terminal, whose output may be kept; anonymous if they stay out of recordings."""
    return "A guest who stays out" if member.status.stays_out else member.profile.name


def _check_among(members: list[Member], number: int) -> None:
    if not any(member.number == number and not member.hosting for member in members):
        raise VisavisError(f"there is no guest {number}")
