"""The reliable connection (a WebSocket over TLS 1.3, pinned by the invite), and the event loop that runs it."""

import asyncio
import datetime
import hashlib
import logging
import secrets
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection, broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode

from .invite import Invite
from .messages import MAX_MESSAGE_BYTES, Message, Refused

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
_log = logging.getLogger("visavis.call")
SILENCE_S = 4.0  # guests ping every second
OPENING_S = 8.0
MAX_BACKLOG_BYTES = 4 * 2**20
_PEM, _PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8

_UNHEARD = logging.Logger("visavis.wire")  # outside the hierarchy: the library's debug log holds every message
_UNHEARD.disabled = True
SOCKET_OPTIONS: dict[str, Any] = {"compression": None, "ping_interval": None, "close_timeout": 1, "logger": _UNHEARD}


class EventLoopThread:
    def __init__(self, name: str) -> None:
        self.failure: BaseException | None = None  # the first error of any task that was started here
        # Windows' default loop can stop reading a UDP socket for good once one datagram is refused, as ICE's often are.
        self._loop = asyncio.SelectorEventLoop()
        # The libraries' own tasks fail whenever a link closes under them.
        self._loop.set_exception_handler(lambda _, facts: _log.debug(facts["message"], exc_info=facts.get("exception")))
        self._tasks: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def wait(self, work: Work[T]) -> T:
        """Run `work` on the event loop from another thread, and return its result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def soon(self, action: Callable[..., object], *arguments: object) -> None:
        """Call a function on the event loop, from any thread. After `close` it does nothing."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._guarded, action, *arguments)

    def start(self, work: Work[Any]) -> asyncio.Task[Any]:
        """Start a task on the event loop. Call it from the loop's own thread."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def thread(self, name: str, work: Callable[[], None]) -> threading.Thread:
        """Do `work` on a further thread, whose failure counts as this one's."""
        thread = threading.Thread(target=self._guarded, args=(work,), name=name, daemon=True)
        thread.start()
        return thread

    def close(self) -> None:
        if not self._loop.is_closed():
            self.wait(self._cancel_all())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _guarded(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except Exception as error:
            self.failure = self.failure or error

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self.failure = self.failure or (None if task.cancelled() else task.exception())

    async def _cancel_all(self) -> None:
        # Ours first, since they tidy up with the help of the libraries' tasks.
        for tasks in (lambda: set(self._tasks), lambda: asyncio.all_tasks() - {asyncio.current_task()}):
            if running := tasks():
                for task in running:
                    task.cancel()
                await asyncio.wait(running, timeout=2)


class WrongHost(Exception):
    """The certificate is not the one that the invite names."""


class ReliableChannel:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.local_address: str = (connection.local_address or ("",))[0]
        self._remote = connection.remote_address or ("", 0)
        self.remote_address: str = self._remote[0]

    @property
    def rerouted(self) -> bool:
        """Whether this machine would now reach the other end from another address. Nothing is sent."""
        family = socket.AF_INET6 if ":" in self.remote_address else socket.AF_INET
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(self._remote)
            return bool(probe.getsockname()[0] != self.local_address)
        return False  # with no route there is nothing better to do than wait

    def send(self, message: Message) -> None:
        """Queue a message without waiting. A reader that falls too far behind is disconnected."""
        if self._connection.transport.is_closing():
            return
        broadcast([self._connection], msgspec.msgpack.encode(message))
        if self._connection.transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
            self.abort()

    async def receive(self, patience_s: float = SILENCE_S) -> bytes | str:
        try:
            async with asyncio.timeout(patience_s):
                return await self._connection.recv()
        except TimeoutError as error:
            raise ConnectionError from error
        except ConnectionClosed as error:
            if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG and not error.rcvd_then_sent:
                raise Refused("malformed") from None
            raise ConnectionError from error

    async def close(self) -> None:
        """Close the connection, after at most a second spent delivering what is queued."""
        try:
            await asyncio.wait_for(self._connection.close(), 1)
        except TimeoutError:
            self.abort()

    def abort(self) -> None:
        self._connection.transport.abort()


async def dial(invite: Invite, patience_s: float = 5.0) -> ReliableChannel:
    """Connect, and check who answered before anything is sent. Raises OSError or WrongHost."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # the fingerprint stands in for an authority
    try:
        # Given a socket, the library follows no redirect and uses no proxy.
        plain = await asyncio.to_thread(socket.create_connection, (invite.address, invite.port), patience_s)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = await connect(
            f"wss://{invite.place}",
            sock=plain,
            ssl=context,
            user_agent_header=None,
            open_timeout=OPENING_S,
            max_size=MAX_MESSAGE_BYTES,
            **SOCKET_OPTIONS,
        )
    except (WebSocketException, ValueError, EOFError, ssl.SSLError) as error:
        raise ConnectionError(0, "no Visavis host answers there") from error
    certificate = connection.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    if hashlib.sha256(certificate).digest() != invite.fingerprint:
        connection.transport.abort()
        raise WrongHost
    return ReliableChannel(connection)


def new_identity() -> bytes:
    """A fresh key and its certificate, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(8))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    certificate = (
        builder.not_valid_before(now).not_valid_after(now + datetime.timedelta(365)).sign(key, hashes.SHA256())
    )
    return key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption()) + certificate.public_bytes(_PEM)


def server_context(identity: bytes) -> tuple[ssl.SSLContext, bytes]:
    """The TLS context for a `new_identity`, and its certificate's fingerprint."""
    key, certificate = serialization.load_pem_private_key(identity, None), x509.load_pem_x509_certificate(identity)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols(["http/1.1"])
    # The ssl module reads keys only from files, so this one visits the disk under a password that never does.
    password = secrets.token_urlsafe(32).encode()
    locked = key.private_bytes(_PEM, _PKCS8, serialization.BestAvailableEncryption(password))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "identity")).write_bytes(locked + certificate.public_bytes(_PEM))
        context.load_cert_chain(path, password=password)
    return context, certificate.fingerprint(hashes.SHA256())
