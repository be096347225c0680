"""The host's one TCP port. It takes TLS, or plain HTTP from a reverse proxy, and serves calls and a `Site`.

A `Tunnel` gives it a public address.
"""

import asyncio
import re
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Any, Protocol

from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from ...scene.errors import VisavisError
from .addresses import is_loopback
from .connection import NESTED_PATH, OPENING_S, SOCKET_OPTIONS, InnerTls, ReliableChannel
from .messages import MAX_PIECE_BYTES

Attend = Callable[[ReliableChannel], Awaitable[None]]
LONGEST_MESSAGE = MAX_PIECE_BYTES + 1024
STALL_S = 30.0  # for each piece of a download
TUNNEL_S = 45.0
_TLS_HANDSHAKE = b"\x16"
_TUNNEL_URL = re.compile(r"\| +(https://[a-z0-9-]+\.trycloudflare\.com) ")  # in a box, unlike the other addresses
_TUNNEL_READY = re.compile(r"\b[Rr]egistered\b")
_GET_CLOUDFLARED = (
    "Get it by `brew install cloudflared`, `winget install Cloudflare.cloudflared`, "
    "or from github.com/cloudflare/cloudflared/releases."
)
# Runs a program until its own input closes, so that no tunnel outlives a host that has crashed.
_MINDER = """
import os, subprocess, sys, threading
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), child.kill()), daemon=True).start()
child.wait()
"""


class Site(Protocol):
    """Serves whatever is not a desktop guest's call. Its methods run on the host's event loop, and must not block."""

    async def get(self, request: Request) -> Response | None:
        """The answer to a GET, or None to accept it as a WebSocket."""

    async def attend(self, connection: ServerConnection) -> None:
        """Serve a WebSocket, which is closed afterwards."""


class Door:
    def __init__(self, context: ssl.SSLContext, attend: Attend, site: Callable[[], Site | None], proxied: bool) -> None:
        """Unless the host is `proxied`, only this machine may speak plain HTTP."""
        self._context, self._attend, self._site, self._proxied = context, attend, site, proxied
        self._greetings: set[asyncio.Task[None]] = set()

    async def open(self, listener: socket.socket) -> None:
        visit: Any = partial(_Visit, on_socket=self._take)
        self._listening = await serve(
            self._serve,
            sock=listener,
            create_connection=visit,
            process_request=self._answer,
            server_header=None,
            open_timeout=None,  # it would cut a long download short; `_greet` has the limit
            max_size=LONGEST_MESSAGE,
            **SOCKET_OPTIONS,
        )

    async def close(self) -> None:
        for task in self._greetings:
            task.cancel()
        self._listening.close()
        await self._listening.wait_closed()

    def _take(self, visit: "_Visit", plain: socket.socket) -> None:
        self._greetings.add(task := asyncio.create_task(self._greet(visit, plain)))
        task.add_done_callback(self._greetings.discard)

    async def _greet(self, visit: "_Visit", plain: socket.socket) -> None:
        """Start TLS if the first byte asks for it, and hang up unless a request soon follows."""
        close = plain.close
        try:
            async with asyncio.timeout(OPENING_S):
                # asyncio leaves Nagle's algorithm on for a socket that it did not make, which would stall every answer.
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                tls: dict[str, Any] = {}
                if await _first_byte(plain) == _TLS_HANDSHAKE:
                    tls = {"ssl": self._context, "ssl_shutdown_timeout": STALL_S}
                close = (await visit.loop.connect_accepted_socket(lambda: visit, plain, **tls))[0].abort
                await asyncio.wait([visit.request_rcvd, visit.connection_lost_waiter], return_when="FIRST_COMPLETED")
        except OSError:
            pass
        finally:
            if visit.request is None:
                close()

    async def _answer(self, visit: ServerConnection, request: Request) -> Response | None:
        address = (visit.remote_address or ("",))[0].removeprefix("::ffff:")
        if not (self._proxied or _has_tls(visit) or is_loopback(address)):
            return visit.respond(HTTPStatus.BAD_REQUEST, "This address begins with https.\n")
        if _is_call(visit):
            return None
        site = self._site()
        if response := await site.get(request) if site else visit.respond(HTTPStatus.NOT_FOUND, "Not found\n"):
            await _deliver(visit, response)
        return response

    async def _serve(self, visit: ServerConnection) -> None:
        if _is_call(visit):
            nested = visit.request and visit.request.path == NESTED_PATH
            await self._attend(ReliableChannel(visit, InnerTls(self._context, LONGEST_MESSAGE) if nested else None))
        elif site := self._site():
            await site.attend(visit)


class Tunnel:
    """The user's `cloudflared`, which leads a new public address to a port here. It is ready once it is made."""

    def __init__(self, place: str, on_lost: Callable[[], object]) -> None:
        if not (program := shutil.which("cloudflared")):
            raise VisavisError(f"a tunnel needs the program cloudflared, which is not installed\n{_GET_CLOUDFLARED}")
        self.url, self._on_lost, self._said = "", on_lost, ""
        self._settled, self._open = threading.Event(), False
        command = sys.executable, "-I", "-c", _MINDER, program, "tunnel", "--no-autoupdate", "--url", f"http://{place}"
        pipe, merged = subprocess.PIPE, subprocess.STDOUT
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=merged, start_new_session=True)
        threading.Thread(target=self._read, name="tunnel", daemon=True).start()
        if not (self._settled.wait(TUNNEL_S) and self._open):
            self.close()
            raise VisavisError(f"cloudflared made no tunnel\nIts last words: {self._said or 'none'}")

    def close(self) -> None:
        self._open = False
        if self._child.stdin:
            self._child.stdin.close()
        self._child.wait()

    def _read(self) -> None:
        for data in self._child.stdout or ():
            line = data.decode(errors="replace")
            self._said = "".join(filter(str.isprintable, line))[-200:] or self._said
            if not self.url and (found := _TUNNEL_URL.search(line)):
                self.url = found[1]
            elif self.url and not self._settled.is_set() and _TUNNEL_READY.search(line):
                self._open = True
                self._settled.set()
        self._settled.set()
        if self._open:
            self._on_lost()


class _Visit(ServerConnection):
    """A connection that first gives its socket away unread, and is then made again, with or without TLS."""

    def __init__(self, *arguments: Any, on_socket: Callable[["_Visit", socket.socket], None], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._on_socket: Callable[[_Visit, socket.socket], None] | None = on_socket

    def connection_made(self, transport: Any) -> None:
        on_socket, self._on_socket = self._on_socket, None
        if not on_socket:
            return super().connection_made(transport)
        with suppress(OSError):  # there are too many open files
            on_socket(self, transport.get_extra_info("socket").dup())
        transport.set_protocol(asyncio.Protocol())
        transport.abort()


async def _first_byte(plain: socket.socket) -> bytes:
    """Wait for it, and leave it to be read."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(plain, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(plain)
    return plain.recv(1, socket.MSG_PEEK)


def _has_tls(visit: ServerConnection) -> bool:
    return visit.transport.get_extra_info("ssl_object") is not None


def _is_call(visit: ServerConnection) -> bool:
    path = visit.request.path if visit.request and "Upgrade" in visit.request.headers else ""
    return path == NESTED_PATH or (path == "/" and _has_tls(visit))


async def _deliver(visit: ServerConnection, response: Response) -> None:
    """Send a response as fast as it is taken, and hang up. The library would copy it whole, and wait one second."""
    headers, body = response.headers.copy(), memoryview(response.body)
    for name, value in (("Content-Length", str(len(body))), ("Connection", "close")):
        if name not in headers:
            headers[name] = value
    try:
        visit.transport.write(replace(response, headers=headers, body=b"").serialize())
        for start in range(0, len(body), MAX_PIECE_BYTES):
            if visit.transport.is_closing():
                return
            visit.transport.write(body[start : start + MAX_PIECE_BYTES])
            await asyncio.wait_for(visit.drain(), STALL_S)
        visit.transport.close()
        await asyncio.wait([visit.connection_lost_waiter], timeout=STALL_S)
    finally:
        if not visit.connection_lost_waiter.done():
            visit.transport.abort()
