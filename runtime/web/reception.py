"""The host's side of browser guests: it serves the page, checks each link, and passes messages to and from seats."""

import asyncio
import hmac
import os
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from time import perf_counter
from typing import IO, cast

import msgspec
from websockets.asyncio.connection import broadcast
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from ...scene.errors import VisavisError
from ..library import shipped_avatars
from ..net.connection import MAX_BACKLOG_BYTES, OPENING_S
from ..net.host import Host
from ..net.invite import Invite, read_keys
from ..net.server import MAX_STRANGERS
from ..pipes import read_piped, write_piped
from ..text import plain_message
from . import protocol as p
from .files import TRACKER, served_files

BEAT_S, SILENCE_S = 1.0, 10.0
AWAY_S = 20.0  # for so long a seat waits for its page. Then its process ends, and the room keeps its place.
CHOOSING_S = 60.0  # in a full host, whoever has been choosing a look for longer gives way
STALE = "This link is wrong, or the host has replaced it.\nAsk the host for a new one."
FULL = "The host has no room for another guest in a browser.\nTry again later, or join with the Visavis program."
# Each seat has about one core, so threads of its own would only take turns.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class SeatProcess:
    """The host's handle on `seat.py`. Use it on the host's event loop."""

    def __init__(self, invite: Invite) -> None:
        self.ticket: bytes | None = None  # None until the guest joins, and empty until the room has seated them
        self.began_s = self.attended_s = perf_counter()
        self.page: ServerConnection | None = None
        self.ended, self._loop = asyncio.Event(), asyncio.get_running_loop()
        command = sys.executable, "-P", "-m", f"{__package__}.seat"
        # In a session of its own, so that the host's Ctrl-C does not reach it.
        self._process = subprocess.Popen(
            command, stdin=-1, stdout=-1, env=os.environ | _ONE_THREAD, start_new_session=True
        )
        self._input, self._writer = cast(IO[bytes], self._process.stdin), ThreadPoolExecutor(1, "to a seat")
        self.write(msgspec.msgpack.encode(invite))
        threading.Thread(target=self._read, name="from a seat", daemon=True).start()

    def write(self, message: bytes) -> "asyncio.Future[None]":
        return self._loop.run_in_executor(self._writer, self._write, message)

    def hand_to(self, page: ServerConnection | None) -> None:
        if self.page:
            self.write(b"")
        self.page, self.attended_s = page, perf_counter()

    def tell(self, message: bytes) -> None:
        if message.startswith(p.TICKET):
            self.ticket = message.removeprefix(p.TICKET)
            message = p.news("seated", ticket=self.ticket.hex())
        if self.page:
            broadcast([self.page], message)
            if self.page.transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
                self.page.transport.abort()

    def end(self) -> None:
        self._process.kill()
        self.ended.set()

    def _write(self, message: bytes) -> None:
        with suppress(OSError, ValueError):  # it has ended
            write_piped(self._input, message)

    def _read(self) -> None:
        with suppress(RuntimeError, OSError), self._process:  # the loop, or the pipe, has closed
            for message in read_piped(cast(IO[bytes], self._process.stdout)):
                self._loop.call_soon_threadsafe(self.tell, message)
            self._loop.call_soon_threadsafe(self.ended.set)


class Reception:
    """A `Site` that lets browsers into the room of `host`. It is idle until one knocks, and ends with the host."""

    def __init__(self, host: Host) -> None:
        self._host, self._files = host, served_files()
        wanted = host.hosting.browser_guests
        self._most = max(os.cpu_count() or 1, 2) if wanted is None else wanted
        self._cookie = f"visavis={secrets.token_hex(16)}"  # lets a guest have the tracker, which is 7 MB
        self._seats: dict[SeatProcess, asyncio.Task[None]] = {}
        self._strangers: list[ServerConnection] = []
        self._told = ""

    async def get(self, request: Request) -> Response | None:
        if request.path == "/seat":
            return None
        cookies = [each.strip() for line in request.headers.get_all("Cookie") for each in line.split(";")]
        invited = any(each.isascii() and hmac.compare_digest(each, self._cookie) for each in cookies)
        file = self._files.get(request.path.partition("?")[0])
        try:
            if file and (invited or not request.path.startswith(TRACKER)):
                return await asyncio.to_thread(file.answer, request)
        except VisavisError as error:
            if not self._told:
                self._told = f"Guests in a browser can move only their lips. {plain_message(error)}"
                self._host.on_notice(self._told)
        return Response(HTTPStatus.NOT_FOUND, "Not Found", Headers({"Cache-Control": "no-store"}))

    async def attend(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed, TimeoutError):
            try:
                seat = self._seat_for(await self._knock(connection))
            except VisavisError as error:
                return await connection.send(p.news("ended", text=str(error)))
            seat.tell(p.news("ended", text="This call has moved to another tab."))
            seat.hand_to(connection)
            seat.tell(p.news("welcome", looks=list(shipped_avatars()), cookie=self._cookie, seated=bool(seat.ticket)))
            try:
                while message := await asyncio.wait_for(connection.recv(decode=False), SILENCE_S):
                    if seat.page is not connection:
                        return
                    await seat.write(message)
            finally:
                if seat.page is connection:
                    seat.hand_to(None)
                    if not seat.ticket:
                        seat.end()

    async def _knock(self, connection: ServerConnection) -> list[bytes]:
        """The secrets that a page shows: its ticket from earlier, if it has one, and its link's."""
        self._strangers.append(connection)
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers[-MAX_STRANGERS - 1].transport.abort()
        try:
            knock = await asyncio.wait_for(connection.recv(decode=False), OPENING_S)
            keys, _, ticket = knock.decode().partition(" ")
            return [bytes.fromhex(ticket), read_keys(keys)[0]]
        except ValueError:
            raise VisavisError(STALE) from None
        finally:
            self._strangers.remove(connection)

    def _seat_for(self, shown: list[bytes]) -> SeatProcess:
        if not (invite := next(filter(None, map(self._host.local_invite, shown)), None)):
            raise VisavisError(STALE)
        seats = [each for each in self._seats if not each.ended.is_set()]
        if own := next((each for each in seats if each.ticket == invite.secret), None):
            return own
        if len(seats) >= self._most:
            idle = (each for each in seats if each.ticket is None and perf_counter() > each.began_s + CHOOSING_S)
            if not (evicted := next(idle, None)):
                raise VisavisError(FULL)
            evicted.tell(p.news("ended", text=FULL))
            evicted.end()
        seat = SeatProcess(invite)
        self._seats[seat] = asyncio.create_task(self._keep(seat))
        return seat

    async def _keep(self, seat: SeatProcess) -> None:
        try:
            while not seat.ended.is_set() and (seat.page or perf_counter() < seat.attended_s + AWAY_S):
                seat.tell(p.BEAT)
                with suppress(TimeoutError):
                    await asyncio.wait_for(seat.ended.wait(), BEAT_S)
        finally:
            seat.end()
            del self._seats[seat]
            self._host.set_aside(seat.ticket or b"")
        if seat.page:
            await seat.page.close()
