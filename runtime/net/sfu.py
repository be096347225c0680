"""The host's session with Janus's VideoRoom, on every guest's behalf. Guests never reach its API or its secret."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any

from aiortc.sdp import SessionDescription, candidate_to_sdp
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Subprotocol

from ...scene.errors import VisavisError, refusing
from .connection import SOCKET_OPTIONS, EventLoopThread
from .invite import Hosting
from .link import OPUS_PAYLOAD_TYPE, SCTP_PORT, usable_candidates
from .messages import DOWN, MAX_CANDIDATES, MESH_SEATS, SFU_SEATS, UP, Endpoint, Listen, Message, Signal, Voices

Json = dict[str, Any]
ANSWER_S = 5.0
KEEP_ALIVE_S = 20.0  # Janus ends a session after 60 s of silence
Tell = Callable[[int, Message], None]
ROUND_S = 0.15  # changes within it share one renegotiation
_PUBLISHED = (("audio", "0"), ("application", "1"))


def understood() -> AbstractContextManager[None]:
    """Turn any error in reading a Janus reply into a clear one: it may come from another version or program."""
    errors = LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, RecursionError
    return refusing("its answer is not one that Janus gives", *errors)


class Janus:
    def __init__(self, secret: str | None, on_event: Callable[[int, Json], None]) -> None:
        """`on_event` is called with a plugin handle and each event for it, solicited or not."""
        self.open = False
        self._common: Json = {"apisecret": secret} if secret else {}
        self._on_event = on_event
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self._socket: ClientConnection

    async def connect(self, url: str, background: EventLoopThread) -> None:
        with refusing("no Janus WebSocket answers there", OSError, WebSocketException, ValueError):
            self._socket = await connect(
                url, subprotocols=[Subprotocol("janus-protocol")], proxy=None, open_timeout=ANSWER_S, **SOCKET_OPTIONS
            )
        self.open = True
        background.start(self._read())
        self._common["session_id"] = (await self.request("create"))["data"]["id"]
        background.start(self._keep_alive())

    async def attach(self) -> int:
        return int((await self.request("attach", plugin="janus.plugin.videoroom"))["data"]["id"])

    async def message(self, handle: int, body: Json, **jsep: str) -> Json:
        reply = await self.request("message", handle_id=handle, body=body, **({"jsep": jsep} if jsep else {}))
        if error := reply.get("plugindata", {}).get("data", {}).get("error"):
            raise VisavisError(error)
        return reply

    async def request(self, verb: str, **fields: object) -> Json:
        transaction = secrets.token_hex(8)
        waiting = self._waiting[transaction] = asyncio.get_running_loop().create_future()
        try:
            await self._socket.send(json.dumps({"janus": verb, "transaction": transaction, **self._common, **fields}))
            reply = await asyncio.wait_for(waiting, ANSWER_S)
        except (WebSocketException, TimeoutError) as error:
            raise VisavisError("Janus does not answer") from error
        finally:
            del self._waiting[transaction]
        if reply["janus"] == "error":
            raise VisavisError(reply["error"]["reason"])
        return reply

    async def close(self) -> None:
        if self.open:
            await self._socket.close()

    async def _read(self) -> None:
        with suppress(WebSocketException, VisavisError), understood():
            async for text in self._socket:
                event = json.loads(text)
                waiting = self._waiting.get(event.get("transaction"))
                if waiting and not waiting.done() and event["janus"] != "ack":
                    waiting.set_result(event)
                if "sender" in event:
                    self._on_event(event["sender"], event)
        self.open = False

    async def _keep_alive(self) -> None:
        with suppress(WebSocketException):
            while True:
                await asyncio.sleep(KEEP_ALIVE_S)
                await self._socket.send(json.dumps({"janus": "keepalive", "transaction": "alive", **self._common}))


def write_sdp(endpoint: Endpoint, media: Sequence[tuple[str, str]], publishing: bool) -> str:
    """A publisher's offer or a subscriber's answer, with a section for each (kind, mid) of `media`."""
    lines = ["v=0", "o=- 1 1 IN IP4 0.0.0.0", "s=-", "t=0 0", f"a=group:BUNDLE {' '.join(mid for _, mid in media)}"]
    for index, (kind, mid) in enumerate(media):
        audio = [f"m=audio 9 UDP/TLS/RTP/SAVPF {OPUS_PAYLOAD_TYPE}", "c=IN IP4 0.0.0.0", "a=rtcp-mux"]
        audio += [f"a=rtpmap:{OPUS_PAYLOAD_TYPE} opus/48000/2", "a=sendonly" if publishing else "a=recvonly"]
        audio += [f"a=ssrc:{endpoint.source} cname:visavis"] * publishing
        data = ["m=application 9 UDP/DTLS/SCTP webrtc-datachannel", "c=IN IP4 0.0.0.0", f"a=sctp-port:{SCTP_PORT}"]
        lines += [*(audio if kind == "audio" else data), f"a=mid:{mid}"]
        lines += [f"a=ice-ufrag:{endpoint.username}", f"a=ice-pwd:{endpoint.password}"]
        lines += [f"a=fingerprint:sha-256 {endpoint.fingerprint}", f"a=setup:{'actpass' if publishing else 'active'}"]
        if not index:
            candidates = usable_candidates(endpoint.candidates, loopback=False)  # written anew, so no line can be added
            lines += [*(f"a=candidate:{candidate_to_sdp(each)}" for each in candidates), "a=end-of-candidates"]
    return "\r\n".join(lines) + "\r\n"


def read_endpoint(description: SessionDescription) -> Endpoint:
    media: Any = description.media[0]
    candidates = tuple(map(candidate_to_sdp, media.ice_candidates[:MAX_CANDIDATES]))
    fingerprint = media.dtls.fingerprints[0].value.upper()
    return Endpoint(media.ice.usernameFragment, media.ice.password, fingerprint, candidates)


@dataclass(slots=True, eq=False)
class _SfuGuest:
    number: int  # also the id of their feed
    tell: Tell
    asked: dict[int, Signal] = field(default_factory=dict)  # the newest offer for each link, until it is dealt with
    handles: dict[int, int] = field(default_factory=dict)  # for each link
    down: Signal | None = None
    answered: bool = False
    offer: Json | None = None  # from Janus
    wanted: tuple[int, ...] = ()
    heard: dict[int, int] = field(default_factory=dict)  # the handle that published each feed that they get
    gone: bool = False
    stirred: asyncio.Event = field(default_factory=asyncio.Event)


async def _insisting(link: Callable[[_SfuGuest, Signal], Awaitable[None]], guest: _SfuGuest, signal: Signal) -> None:
    """Try again if Janus refuses, as it does while a feed's id is taken. The guest would wait 5 s to ask again."""
    for _ in range(2):
        with suppress(VisavisError):
            return await link(guest, signal)
        await asyncio.sleep(ROUND_S)
    await link(guest, signal)


class Sfu:
    def __init__(self, hosting: Hosting, background: EventLoopThread) -> None:
        self._hosting, self._background = hosting, background
        self._guests: dict[int, _SfuGuest] = {}
        self._feeds: dict[int, int] = {}  # the handle of each publisher whose link is up
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        try:
            await self._open()
        except VisavisError as error:
            advice = "Check that it runs, and VISAVIS_JANUS_SECRET; docs/calls.md has its set-up."
            raise VisavisError(f"{self._hosting.sfu}: {error}\n{advice}") from error

    async def close(self) -> None:
        with suppress(VisavisError), understood():
            await self._janus.message(self._control, {"request": "destroy", **self._room, "secret": self._secret})
        await self._janus.close()

    def ask(self, number: int, message: Signal | Listen, tell: Tell) -> None:
        if number not in self._guests:
            self._guests[number] = _SfuGuest(number, tell)
            self._background.start(self._serve(self._guests[number]))
        if isinstance(message, Listen):
            self._guests[number].wanted = message.members
            self._hurry(self._guests[number])
        else:
            self._guests[number].asked[message.peer] = message
            self._guests[number].stirred.set()

    def forget(self, number: int) -> None:
        if guest := self._guests.pop(number, None):
            guest.gone = True

    def _hurry(self, *guests: _SfuGuest) -> None:
        """Serve these at once, unless the room is so large that changes must be gathered."""
        for guest in guests if len(self._guests) <= MESH_SEATS else ():
            guest.stirred.set()

    async def _open(self) -> None:
        self._janus = Janus(self._hosting.janus_secret, self._take_event)
        self._secret, pin = secrets.token_hex(16), secrets.token_hex(16)
        self._feeds.clear()
        settings = {"publishers": SFU_SEATS, "is_private": True, "audiocodec": "opus", "audiolevel_ext": False}
        try:
            with understood():
                await self._janus.connect(str(self._hosting.sfu), self._background)
                self._control = await self._janus.attach()
                reply = await self._janus.message(
                    self._control, {"request": "create", "secret": self._secret, "pin": pin, **settings}
                )
                self._room = {"room": reply["plugindata"]["data"]["room"], "pin": pin}
        except VisavisError:
            await self._janus.close()
            raise

    async def _serve(self, guest: _SfuGuest) -> None:
        """Bring Janus in line with what the guest wants, one request at a time. A guest whose link fails asks again."""
        while not guest.gone:
            with suppress(VisavisError), understood():
                async with self._opening:
                    if guest.asked and not self._janus.open:
                        await self._open()
                if signal := guest.asked.pop(UP, None):
                    await _insisting(self._publish, guest, signal)
                if guest.number in self._feeds and (signal := guest.asked.pop(DOWN, None)):
                    await _insisting(self._subscribe, guest, signal)
                await (self._answer(guest) if guest.offer else self._update(guest))
            with suppress(TimeoutError):
                await asyncio.wait_for(guest.stirred.wait(), ROUND_S)
            guest.stirred.clear()
        for link in (UP, DOWN):
            await self._detach(guest, link)

    async def _publish(self, guest: _SfuGuest, signal: Signal) -> None:
        await self._detach(guest, UP)
        handle = guest.handles[UP] = await self._janus.attach()
        body = {"request": "joinandconfigure", "ptype": "publisher", "id": guest.number, **self._room}
        reply = await self._janus.message(handle, body, type="offer", sdp=write_sdp(signal.endpoint, _PUBLISHED, True))
        if "jsep" in reply:
            endpoint = read_endpoint(SessionDescription.parse(reply["jsep"]["sdp"]))
            guest.tell(guest.number, Signal(UP, signal.attempt, endpoint))

    async def _subscribe(self, guest: _SfuGuest, signal: Signal) -> None:
        """Subscribe a guest, first to their own feed: none may be empty, and the echo proves both links."""
        await self._detach(guest, DOWN)
        guest.down, guest.answered, guest.offer, guest.heard, guest.wanted = signal, False, None, {}, ()
        handle = guest.handles[DOWN] = await self._janus.attach()
        streams = [{"feed": guest.number, "mid": "1"}]
        await self._janus.message(handle, {"request": "join", "ptype": "subscriber", "streams": streams, **self._room})

    async def _update(self, guest: _SfuGuest) -> None:
        wanted = {feed: self._feeds[feed] for feed in guest.wanted if feed in self._feeds and feed != guest.number}
        if not guest.answered or wanted == guest.heard:
            return
        added = [{"feed": feed} for feed in wanted if guest.heard.get(feed) != wanted[feed]]
        dropped = [{"feed": feed} for feed in guest.heard if feed not in wanted and feed in self._feeds]
        for verb, streams in (("unsubscribe", dropped), ("subscribe", added)):
            if streams:
                await self._janus.message(guest.handles[DOWN], {"request": verb, "streams": streams})
        guest.heard = wanted

    async def _answer(self, guest: _SfuGuest) -> None:
        event, guest.offer = guest.offer, None
        if not (event and guest.down):
            return
        offer = SessionDescription.parse(event["jsep"]["sdp"])
        feeds = {stream["mid"]: stream.get("feed_id") for stream in event["plugindata"]["data"]["streams"]}
        sources = {media.ssrc[0].ssrc: feeds.get(media.rtp.muxId) for media in offer.media if media.ssrc}
        guest.tell(guest.number, Voices({source: feed for source, feed in sources.items() if feed}))
        sdp = write_sdp(guest.down.endpoint, [(media.kind, media.rtp.muxId) for media in offer.media], False)
        await self._janus.message(guest.handles[DOWN], {"request": "start"}, type="answer", sdp=sdp)
        if not guest.answered:
            guest.answered = True
            guest.tell(guest.number, Signal(DOWN, guest.down.attempt, read_endpoint(offer)))

    async def _detach(self, guest: _SfuGuest, link: int) -> None:
        if link == UP:
            self._feeds.pop(guest.number, None)
        else:
            guest.answered, guest.offer = False, None
        if handle := guest.handles.pop(link, None):
            with suppress(VisavisError), understood():
                await self._janus.request("detach", handle_id=handle)

    def _take_event(self, handle: int, event: Json) -> None:
        for guest in self._guests.values():
            if guest.handles.get(DOWN) == handle and "jsep" in event:
                guest.offer = event
                guest.stirred.set()
            # One feed that is not live would make Janus refuse a whole subscription.
            elif guest.handles.get(UP) == handle and event["janus"] == "webrtcup":
                self._feeds[guest.number] = handle
                self._hurry(*self._guests.values())
            elif guest.handles.get(UP) == handle and event["janus"] == "hangup":
                self._feeds.pop(guest.number, None)
