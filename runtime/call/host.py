"""A room that guests can join. It needs no avatar, camera or screen."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from websockets.asyncio.server import serve

from ...scene.errors import VisavisError
from ..destinations import real_path
from .addresses import is_loopback, lan_address, listen
from .background import Background
from .invite import Invite
from .messages import MAX_PIECE_BYTES, Member
from .router import Router
from .server import Server
from .settings import Hosting
from .sfu import Sfu
from .wire import OPENING_S, SOCKET_OPTIONS, new_identity


class Host:
    """Listens from the moment it is made until `close`. Any thread may use it."""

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
            self._background = Background("host")
            opened.callback(self._background.close)
            fingerprint = self._background.wait(self._open(listener))
            opened.callback(lambda: self._background.wait(self._end()))
            self._publish(Invite(address, port, self._server.lobby.secret, fingerprint))
            self.close = opened.pop_all().close

    @property
    def own_invite(self) -> Invite:
        """For the host's own avatar. It passes a lock."""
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
        self._do(
            self._server.lobby.renew_secret, lambda: self._server.dismiss(number, "removed"), self._server.announce
        )
        self._publish(replace(self.invite, secret=self._server.lobby.secret))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _do(self, *actions: Callable[[], object]) -> None:
        async def act() -> None:
            for action in actions:
                action()

        self._background.wait(act())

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
