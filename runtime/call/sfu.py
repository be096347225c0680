"""The host's dealings with Janus, on every guest's behalf. Guests never reach its API or learn its secret."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiortc.sdp import SessionDescription

from ...scene.errors import VisavisError
from .background import Background
from .janus import Janus, JanusError, Json, read_endpoint, understood, write_sdp
from .messages import DOWN, SFU_SEATS, UP, Listen, Message, Signal, Voices
from .settings import Hosting

Tell = Callable[[int, Message], None]
ROUND_S = 0.15  # changes within it share one renegotiation
_PUBLISHED = (("audio", "0"), ("application", "1"))


@dataclass(slots=True, eq=False)
class _Guest:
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


class Sfu:
    def __init__(self, hosting: Hosting, background: Background) -> None:
        self._hosting, self._background = hosting, background
        self._guests: dict[int, _Guest] = {}
        self._feeds: dict[int, int] = {}  # the handle of each publisher whose link is up
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        try:
            await self._open()
        except JanusError as error:
            advice = "Check that it runs, and VISAVIS_JANUS_SECRET; docs/calls.md has its set-up."
            raise VisavisError(f"{self._hosting.sfu}: {error}\n{advice}") from error

    async def close(self) -> None:
        with suppress(JanusError), understood():
            await self._janus.message(self._control, {"request": "destroy", **self._room, "secret": self._secret})
        await self._janus.close()

    def ask(self, number: int, message: Signal | Listen, tell: Tell) -> None:
        if number not in self._guests:
            self._guests[number] = _Guest(number, tell)
            self._background.start(self._serve(self._guests[number]))
        if isinstance(message, Listen):
            self._guests[number].wanted = message.members
        else:
            self._guests[number].asked[message.peer] = message
            self._guests[number].stirred.set()

    def forget(self, number: int) -> None:
        if guest := self._guests.pop(number, None):
            guest.gone = True

    async def _open(self) -> None:
        self._janus, self._secret, pin = (
            Janus(self._hosting.janus_secret, self._take_event),
            *map(secrets.token_hex, (16, 16)),
        )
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
        except JanusError:
            await self._janus.close()
            raise

    async def _serve(self, guest: _Guest) -> None:
        """Bring Janus in line with what the guest wants, one request at a time. A guest whose link fails asks again."""
        while not guest.gone:
            with suppress(JanusError), understood():
                async with self._opening:
                    if guest.asked and not self._janus.open:
                        await self._open()
                if signal := guest.asked.pop(UP, None):
                    await self._publish(guest, signal)
                if guest.number in self._feeds and (signal := guest.asked.pop(DOWN, None)):
                    await self._subscribe(guest, signal)
                await (self._answer(guest) if guest.offer else self._update(guest))
            with suppress(TimeoutError):
                await asyncio.wait_for(guest.stirred.wait(), ROUND_S)
            guest.stirred.clear()
        for link in (UP, DOWN):
            await self._detach(guest, link)

    async def _publish(self, guest: _Guest, signal: Signal) -> None:
        await self._detach(guest, UP)
        handle = guest.handles[UP] = await self._janus.attach()
        body = {"request": "joinandconfigure", "ptype": "publisher", "id": guest.number, **self._room}
        reply = await self._janus.message(handle, body, type="offer", sdp=write_sdp(signal.endpoint, _PUBLISHED, True))
        if "jsep" in reply:
            endpoint = read_endpoint(SessionDescription.parse(reply["jsep"]["sdp"]))
            guest.tell(guest.number, Signal(UP, signal.attempt, endpoint))

    async def _subscribe(self, guest: _Guest, signal: Signal) -> None:
        """Start with the guest's own face: a subscription cannot be empty, and the echo shows that both links work."""
        await self._detach(guest, DOWN)
        guest.down, guest.answered, guest.offer, guest.heard, guest.wanted = signal, False, None, {}, ()
        handle = guest.handles[DOWN] = await self._janus.attach()
        streams = [{"feed": guest.number, "mid": "1"}]
        await self._janus.message(handle, {"request": "join", "ptype": "subscriber", "streams": streams, **self._room})

    async def _update(self, guest: _Guest) -> None:
        wanted = {feed: self._feeds[feed] for feed in guest.wanted if feed in self._feeds and feed != guest.number}
        if not guest.answered or wanted == guest.heard:
            return
        added = [{"feed": feed} for feed in wanted if guest.heard.get(feed) != wanted[feed]]
        dropped = [{"feed": feed} for feed in guest.heard if feed not in wanted and feed in self._feeds]
        for verb, streams in (("unsubscribe", dropped), ("subscribe", added)):
            if streams:
                await self._janus.message(guest.handles[DOWN], {"request": verb, "streams": streams})
        guest.heard = wanted

    async def _answer(self, guest: _Guest) -> None:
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

    async def _detach(self, guest: _Guest, link: int) -> None:
        if link == UP:
            self._feeds.pop(guest.number, None)
        else:
            guest.answered, guest.offer = False, None
        if handle := guest.handles.pop(link, None):
            with suppress(JanusError), understood():
                await self._janus.request("detach", handle_id=handle)

    def _take_event(self, handle: int, event: Json) -> None:
        for guest in self._guests.values():
            if guest.handles.get(DOWN) == handle and "jsep" in event:
                guest.offer = event
                guest.stirred.set()
            # One feed that is not live would make Janus refuse a whole subscription.
            elif guest.handles.get(UP) == handle and event["janus"] == "webrtcup":
                self._feeds[guest.number] = handle
            elif guest.handles.get(UP) == handle and event["janus"] == "hangup":
                self._feeds.pop(guest.number, None)
