"""A session with Janus's VideoRoom plugin over its WebSocket API, and the SDP that it speaks."""

import asyncio
import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from aiortc.sdp import SessionDescription, candidate_to_sdp
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Subprotocol

from .background import Background
from .link import OPUS_PAYLOAD_TYPE, SCTP_PORT, usable_candidates
from .messages import MAX_CANDIDATES, Endpoint
from .wire import SOCKET_OPTIONS

Json = dict[str, Any]
ANSWER_S = 5.0
KEEP_ALIVE_S = 20.0  # Janus ends a session after 60 s of silence


class JanusError(Exception):
    pass


@contextmanager
def understood() -> Iterator[None]:
    """For code that reads a reply, which may be from another version of Janus, or from something else."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        AssertionError,
        RecursionError,
    ) as error:
        raise JanusError("its answer is not one that Janus gives") from error


class Janus:
    def __init__(self, secret: str | None, on_event: Callable[[int, Json], None]) -> None:
        """`on_event` takes a handle and any news of it, whether or not a request led to that."""
        self.open = False
        self._common: Json = {"apisecret": secret} if secret else {}
        self._on_event = on_event
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self._socket: ClientConnection

    async def connect(self, url: str, background: Background) -> None:
        try:
            self._socket = await connect(
                url, subprotocols=[Subprotocol("janus-protocol")], proxy=None, open_timeout=ANSWER_S, **SOCKET_OPTIONS
            )
        except (OSError, WebSocketException, ValueError) as error:
            raise JanusError("no Janus WebSocket answers there") from error
        self.open = True
        background.start(self._read())
        self._common["session_id"] = (await self.request("create"))["data"]["id"]
        background.start(self._keep_alive())

    async def attach(self) -> int:
        return int((await self.request("attach", plugin="janus.plugin.videoroom"))["data"]["id"])

    async def message(self, handle: int, body: Json, **jsep: str) -> Json:
        reply = await self.request("message", handle_id=handle, body=body, **({"jsep": jsep} if jsep else {}))
        if error := reply.get("plugindata", {}).get("data", {}).get("error"):
            raise JanusError(error)
        return reply

    async def request(self, verb: str, **fields: object) -> Json:
        transaction = secrets.token_hex(8)
        waiting = self._waiting[transaction] = asyncio.get_running_loop().create_future()
        try:
            await self._socket.send(json.dumps({"janus": verb, "transaction": transaction, **self._common, **fields}))
            reply = await asyncio.wait_for(waiting, ANSWER_S)
        except (WebSocketException, TimeoutError) as error:
            raise JanusError("Janus does not answer") from error
        finally:
            del self._waiting[transaction]
        if reply["janus"] == "error":
            raise JanusError(reply["error"]["reason"])
        return reply

    async def close(self) -> None:
        if self.open:
            await self._socket.close()

    async def _read(self) -> None:
        with suppress(WebSocketException, JanusError), understood():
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
    return Endpoint(
        media.ice.usernameFragment, media.ice.password, media.dtls.fingerprints[0].value.upper(), candidates
    )
