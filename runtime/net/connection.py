"""The reliable connection (a WebSocket over TLS 1.3, pinned by the invite), and the event loop that runs it."""

import asyncio
import datetime
import hashlib
import ipaddress
import logging
import secrets
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection, broadcast
from websockets.exceptions import ConnectionClosed, InvalidProxy, ProxyError, WebSocketException
from websockets.frames import CloseCode

from .invite import Invite, RoomLink
from .messages import MAX_MESSAGE_BYTES, Datagram, Message, Receipt, Refused
from .timing import RECEIPT_S, Backlog

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
_log = logging.getLogger("visavis.call")
SILENCE_S = 4.0  # guests ping every second
OPENING_S, QUICK_DIAL_S = 8.0, 0.3
MAX_BACKLOG_BYTES = 4 * 2**20
PATIENCE_S = {"screen": 0.05, "face": 0.1, "voice": 0.2}  # so that a thin path gives them up in this order
NESTED_PATH = "/call"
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

    def every(self, period_s: float, action: Callable[[], object]) -> None:
        """Call a function again and again, until `close`. Call it from the loop's own thread."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(period_s)
                action()

        self.start(repeat())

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


class InnerTls:
    """TLS inside a WebSocket, whose own may end at a proxy. The messages in it are framed by their lengths."""

    def __init__(self, context: ssl.SSLContext, longest: int) -> None:
        self._incoming, self._outgoing, self._plain = ssl.MemoryBIO(), ssl.MemoryBIO(), bytearray()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, context.protocol == ssl.PROTOCOL_TLS_SERVER)
        self._longest = longest

    def encrypt(self, message: bytes) -> bytes:
        self.tls.write(len(message).to_bytes(4) + message)
        return self._outgoing.read()

    def feed(self, records: bytes) -> bytes:
        """Take what has arrived, and return any answer that the handshake needs. Raises SSLError."""
        self._incoming.write(records)
        with suppress(ssl.SSLWantReadError):
            while data := self.tls.read(2**14):
                self._plain += data
            raise ssl.SSLEOFError
        return self._outgoing.read()

    def message(self) -> bytes | None:
        """The next message, if all of it has come."""
        if (size := int.from_bytes(self._plain[:4])) > self._longest:
            raise Refused("malformed")
        if len(self._plain) < 4 + size:
            return None
        message, self._plain = bytes(self._plain[4 : 4 + size]), self._plain[4 + size :]
        return message


class ReliableChannel:
    def __init__(self, connection: Connection, inner: InnerTls | None = None) -> None:
        self._connection, self.inner = connection, inner
        self._backlog, self._received, self._receipt_due = Backlog(), 0, False
        self.local_address: str = (connection.local_address or ("",))[0]
        self._remote = connection.remote_address or ("", 0)
        self.remote_address: str = self._remote[0]

    @property
    def rerouted(self) -> bool:
        """Whether this machine would now reach the other end from another address. Nothing is sent."""
        family = socket.AF_INET6 if ":" in self._remote[0] else socket.AF_INET
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(self._remote)
            return bool(probe.getsockname()[0] != self.local_address)
        return False  # with no route there is nothing better to do than wait

    def send(self, message: Message) -> None:
        """Queue a message without waiting. A reader that falls too far behind is disconnected."""
        data = msgspec.msgpack.encode(message)
        try:
            self._write(self.inner.encrypt(data) if self.inner else data)
        except ssl.SSLError:  # its handshake never ended
            self.abort()

    def offer(self, message: Message) -> None:
        """Send a message, unless it is a datagram that would wait so long as to be stale."""
        if not isinstance(message, Datagram) or self._backlog.admits(PATIENCE_S[message.kind], perf_counter()):
            self.send(message)

    def account(self, message: Datagram | Receipt) -> None:
        """Note one of these that has arrived."""
        if isinstance(message, Receipt):
            return self._backlog.confirm(message.count, perf_counter())
        self._received += 1
        if not self._receipt_due:
            self._receipt_due = True
            asyncio.get_running_loop().call_later(RECEIPT_S, self._send_receipt)

    async def certificate(self) -> bytes:
        """The host's, once it has proved that it has the key."""
        if not self.inner:
            return bytes(self._connection.transport.get_extra_info("ssl_object").getpeercert(binary_form=True))
        self._write(self.inner.feed(b""))
        while not self.inner.tls.version():
            await self._feed(self.inner)
        return self.inner.tls.getpeercert(binary_form=True) or b""

    async def receive(self, patience_s: float = SILENCE_S) -> bytes | str:
        try:
            async with asyncio.timeout(patience_s):
                if not self.inner:
                    return await self._connection.recv()
                while (message := self.inner.message()) is None:
                    await self._feed(self.inner)
                return message
        except (TimeoutError, ssl.SSLError) as error:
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

    async def _feed(self, inner: InnerTls) -> None:
        if isinstance(records := await self._connection.recv(), str):
            raise ConnectionError
        self._write(inner.feed(records))

    def _write(self, data: bytes) -> None:
        if data and not self._connection.transport.is_closing():
            broadcast([self._connection], data)
            if self._connection.transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
                self.abort()

    def _send_receipt(self) -> None:
        self._receipt_due = False
        self.send(Receipt(self._received))


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # a guest contacts only the host that the invite names


async def dial(invite: Invite, patience_s: float = 5.0) -> ReliableChannel:
    """Connect, and check who answered before anything is sent. Raises OSError or WrongHost."""
    nested = isinstance(invite, RoomLink)
    inner = InnerTls(_client_context(ssl.TLSVersion.TLSv1_3), MAX_MESSAGE_BYTES) if nested else None
    way: dict[str, Any] = {"proxy": _web_proxy(invite.address) if inner else None}
    try:
        if not way["proxy"]:
            way["sock"] = await asyncio.to_thread(_connected, (invite.address, invite.port), patience_s)
            way["sock"].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = await _Connect(
            f"wss://{invite.place}{NESTED_PATH if inner else '/'}",
            ssl=_client_context(ssl.TLSVersion.TLSv1_2 if inner else ssl.TLSVersion.TLSv1_3),
            user_agent_header=None,
            open_timeout=OPENING_S,
            max_size=MAX_MESSAGE_BYTES + 1024,
            **way | SOCKET_OPTIONS,
        )
        with ExitStack() as failing:
            failing.callback(connection.transport.abort)
            channel = ReliableChannel(connection, inner)
            if hashlib.sha256(await asyncio.wait_for(channel.certificate(), OPENING_S)).digest() != invite.fingerprint:
                raise WrongHost
            failing.pop_all()
    except (ProxyError, InvalidProxy, ImportError) as error:  # SOCKS needs a package that is not installed
        raise ConnectionError(0, "this machine's web proxy (HTTPS_PROXY) does not lead there") from error
    except (WebSocketException, ValueError, EOFError, ssl.SSLError) as error:
        raise ConnectionError(0, "no Visavis host answers there") from error
    channel.remote_address = "" if way["proxy"] else channel.remote_address
    return channel


def _connected(place: tuple[str, int], patience_s: float) -> socket.socket:
    """TCP takes a second to miss its first packet, so a patient dialler first makes a quick attempt."""
    if patience_s > 1:
        with suppress(TimeoutError):
            return socket.create_connection(place, QUICK_DIAL_S)
    return socket.create_connection(place, patience_s)


def _client_context(oldest: ssl.TLSVersion) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = oldest
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # the fingerprint stands in for an authority
    return context


def _web_proxy(address: str) -> str | None:
    """The system's proxy for HTTPS, unless the address is on a private network."""
    with suppress(ValueError):
        if ipaddress.ip_address(address).is_private:
            return None
    proxy = None if address == "localhost" or proxy_bypass(address) else getproxies().get("https")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def new_identity() -> bytes:
    """A fresh key and its certificate, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(8))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    signed = builder.not_valid_before(now).not_valid_after(now + datetime.timedelta(365)).sign(key, hashes.SHA256())
    return key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption()) + signed.public_bytes(_PEM)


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
