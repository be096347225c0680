"""All that crosses the reliable connection, as MessagePack whose decoding enforces every limit, and its notices."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ...scene.ink.journal import Key as StrokeKey
from ...scene.ink.journal import Packed

VERSION = 2
MESH_SEATS, SFU_SEATS = 8, 128
MAX_LOOK_BYTES = 16 * 2**20
MAX_PIECE_BYTES, BLOCK_BYTES = 32 * 2**10, 900  # a piece is a run of blocks, and a sealed datagram holds one
MAX_FIRST_LOOK_BYTES = 4000 * BLOCK_BYTES
MAX_MESSAGE_BYTES = 256 * 2**10  # a full room's roster is the longest
MAX_DATAGRAM_BYTES = 1000
MAX_NAME_LENGTH = 40
MAX_CANDIDATES = 16
MAX_CHAT_LENGTH = 2000
UP, DOWN = -1, -2  # in place of a member's number: the two links to an SFU

Number = Annotated[int, Meta(ge=1, lt=2**31)]
Numbers = Annotated[tuple[Number, ...], Meta(max_length=SFU_SEATS)]
Offset = Annotated[int, Meta(ge=0, le=MAX_LOOK_BYTES)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Side = Annotated[int, Meta(ge=1, lt=2**16)]
Line = Annotated[str, Meta(max_length=512)]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Credential = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9+/]{4,256}\Z")]
Reason = Literal["invite", "version", "locked", "full", "removed", "denied", "expired", "ended", "malformed", "flood"]
Kind = Literal["face", "voice", "screen"]
Reaction = Literal["", "yes", "clap", "heart", "laugh", "wow"]
REACTIONS: tuple[Reaction, ...] = get_args(Reaction)[1:]

_REFUSALS = {
    "invite": "the invite is wrong, or the host has replaced it\nAsk the host for a new invite.",
    "locked": "the host has locked the room",
    "full": f"the room is full\nFor more than {MESH_SEATS} people, the host needs --sfu.",
    "removed": "the host has removed you from the call",
    "denied": "the host has not let you in",
    "expired": "your place in the call is gone: you were away too long, or were removed",
    "malformed": "the host could not read what this Visavis sent",
    "flood": "the host has cut you off for sending too many messages",
}


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Message(Value, frozen=True, tag=True):
    pass


class Profile(Value, frozen=True):
    """The facts about a participant that stay the same for the whole call."""

    name: Line
    look_bytes: Annotated[int, Meta(ge=1, le=MAX_LOOK_BYTES)]
    look_digest: Key  # SHA-256
    key: Key  # seals their face and voice against an SFU
    # A small look may come first, in whole blocks. It counts in `look_bytes`, but not in `look_digest`.
    first_bytes: Annotated[int, Meta(ge=0, le=MAX_FIRST_LOOK_BYTES, multiple_of=BLOCK_BYTES)] = 0
    first_digest: Key = bytes(32)

    def describes(self, look: bytes | bytearray) -> bool:
        first, whole = (hashlib.sha256(part).digest() for part in (look[: self.first_bytes], look[self.first_bytes :]))
        return whole == self.look_digest and (first == self.first_digest or not self.first_bytes)


class Share(Value, frozen=True):
    """What a participant presents. Of several, the one with the highest `turn` is shown, and the others end."""

    turn: Number
    key: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]  # names its ink; for a model, it starts its SHA-256
    kind: Literal["screen", "slides", "model"]
    title: Line
    size: Annotated[int, Meta(ge=1, le=MAX_LOOK_BYTES)] = 1  # in pages, or a model's bytes


class Status(Message, frozen=True):
    muted: bool = False
    recording: bool = False
    recordable_by: Numbers = ()  # the members who may record this one
    source_size: tuple[Side, Side] = (640, 480)
    stays_out: bool = False  # of every file, so not even their name is kept
    camera_off: bool = False
    hand_raised: bool = False
    reaction: Reaction = ""
    share: Share | None = None


class Member(Value, frozen=True):
    number: Number
    profile: Profile
    status: Status = Status()
    stocked: Offset = 0  # how much of their look the host has
    away: bool = False  # the host has lost them, and keeps their seat for a while
    hosting: bool = False
    model_stocked: Offset = 0  # as `stocked`, of the model that they present
    route: int = 0  # it changes when their links must be made afresh: they have slept, or have a new address
    ink_author: int = 0  # of their ink updates, once they have sent one


class IceServer(Value, frozen=True):
    url: Line
    username: Line | None = None
    password: Line | None = None


class Endpoint(Value, frozen=True):
    """One end of a WebRTC link: what an SDP description would say of its transport."""

    username: Credential
    password: Credential
    fingerprint: Annotated[str, Meta(pattern=r"\A[0-9A-F]{2}(:[0-9A-F]{2}){31}\Z")]
    candidates: Annotated[tuple[Line, ...], Meta(max_length=MAX_CANDIDATES)]
    source: Annotated[int, Meta(ge=0, lt=2**32)] = 0  # the SSRC of its voice


class Knock(Value, frozen=True):
    """The part of a `Hello` that every protocol version shares, so that a mismatch can be reported."""

    version: int
    secret: bytes


class Callback(Value, frozen=True):
    """The UDP port at which a guest hears of the host's new address, and what the host must send there."""

    port: Annotated[int, Meta(ge=1024, lt=2**16)]
    key: Key


class Hello(Message, frozen=True):
    version: int
    secret: bytes  # the invite's, or the token from an earlier `Welcome`
    profile: Profile
    status: Status
    stale: bool = False  # they have been gone for so long that their links have closed, or the host has moved
    callback: Callback | None = None


class Welcome(Message, frozen=True):
    number: Number
    token: Key
    sfu: bool
    route: int = 0
    run: int = 0  # it changes when the host restarts


class Waiting(Message, frozen=True):
    """In place of a `Welcome`, which follows once the host lets this guest in."""


class Mute(Message, frozen=True):
    pass


class Refusal(Message, frozen=True):
    reason: Reason
    version: int


class Servers(Message, frozen=True):
    servers: Annotated[tuple[IceServer, ...], Meta(max_length=2)]
    local: bool = False  # the whole call is on one machine
    forwarder: Annotated[int, Meta(ge=0, lt=2**16)] = 0  # the host's UDP port that guests reach each other through
    direct: bool = False  # guests link to each other with neither that nor a relay, and so see each other's addresses
    forwarder_at: Annotated[str, Meta(pattern=r"\A[0-9.]{0,15}\Z")] = ""  # if not at the address that was dialled


class Lane(Message, frozen=True):
    """How this connection's pulls and pieces may go by UDP, through the forwarder."""

    port: Annotated[int, Meta(ge=1, lt=2**16)]
    name: Credential
    secret: Key


class Roster(Message, frozen=True):
    seated: Numbers  # everyone, in order round the table
    changed: Annotated[tuple[Member, ...], Meta(max_length=SFU_SEATS)]


class Ping(Message, frozen=True):
    sent_s: Seconds
    trip_s: Seconds = 0.0  # the shortest of the recent ones, if there are any


class Pong(Message, frozen=True):
    sent_s: Seconds
    room_s: Seconds


class Signal(Message, frozen=True):
    """Offers or answers a link. `peer` is the addressee on the way to the host, and the sender on the way from it."""

    peer: Annotated[int, Meta(ge=DOWN, lt=2**31)]
    attempt: Number
    endpoint: Endpoint


class Listen(Message, frozen=True):
    members: Numbers


class Voices(Message, frozen=True):
    """Whose voice each of the SFU's RTP sources carries."""

    members: Annotated[dict[int, Number], Meta(max_length=SFU_SEATS)]


class Pull(Message, frozen=True):
    owner: Number
    offset: Offset
    size: Annotated[int, Meta(ge=1, le=MAX_PIECE_BYTES)]
    model: int = 0  # the `turn` of the owner's model, or 0 for their look
    by_udp: bool = False  # the answer is to come that way
    asked_s: Seconds = 0.0  # its pieces repeat it, so that the answer to a second request can be timed too


class Piece(Message, frozen=True):
    owner: Number
    offset: Offset
    data: Annotated[bytes, Meta(max_length=MAX_PIECE_BYTES)]
    model: int = 0
    asked_s: Seconds = 0.0


class Feedback(Message, frozen=True):
    """A viewer's report on a shared picture's stream. `peer` is as in `Signal`."""

    peer: Number
    turn: Number
    report: Annotated[bytes, Meta(max_length=256)]


class Spin(Message, frozen=True):
    """How far the model that is presented has been turned."""

    turn: Number
    yaw_deg: Annotated[float, Meta(ge=0, le=360)]


class InkPiece(Message, frozen=True):
    """The bytes at `offset` in a guest's own log of ink updates, or in the room's."""

    offset: Annotated[int, Meta(ge=0, lt=2**31)]
    data: Annotated[bytes, Meta(min_length=1, max_length=MAX_PIECE_BYTES)]


class InkAck(Message, frozen=True):
    offset: Annotated[int, Meta(ge=0, lt=2**31)]
    held: int = -1  # on admission, the size of the room's log


class Draft(Message, frozen=True):
    """A stroke that is still being drawn, from its `start`th point on. With no stroke, it is over."""

    key: StrokeKey
    start: Annotated[int, Meta(ge=0, le=2**12)] = 0
    stroke: Packed | None = None
    owner: int = 0  # the host fills it in


class Chat(Message, frozen=True):
    key: Annotated[bytes, Meta(min_length=8, max_length=8)]  # chosen by its author, so that it can be sent again
    text: Annotated[str, Meta(min_length=1, max_length=MAX_CHAT_LENGTH)]
    off_record: bool = False  # its author stays out of every file
    # The host fills these in.
    author: int = 0
    name: Line = ""
    time_s: Seconds = 0.0  # since 1970


class Datagram(Message, frozen=True):
    """Face, voice or a shared picture, by way of the host. `peers` is the addressees, and then the one sender."""

    kind: Kind
    data: Annotated[bytes, Meta(max_length=MAX_DATAGRAM_BYTES)]
    peers: Annotated[Numbers, Meta(min_length=1)]
    deaf: bool = False  # the sender gets nothing by UDP, and must be answered this way


class Receipt(Message, frozen=True):
    """How many `Datagram`s have come on this connection."""

    count: Annotated[int, Meta(ge=1)]


class Goodbye(Message, frozen=True):
    pass


Ink = InkPiece | InkAck | Draft
Relayed = Datagram | Receipt
_BothWays = Signal | Pull | Piece | Ink | Chat | Feedback | Spin | Relayed
FromGuest = Hello | Status | Ping | Listen | Goodbye | _BothWays
FromHost = Welcome | Waiting | Mute | Refusal | Servers | Lane | Roster | Pong | Voices | _BothWays


class Refused(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def decode(data: bytes | str, kind: object) -> Any:
    try:
        if isinstance(data, bytes):
            return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        pass
    raise Refused("malformed")


def clean_name(name: str) -> str:
    """`name` with nothing that a terminal would obey or that could reorder the text around it."""
    printable = "".join(letter for letter in " ".join(name.split()) if letter.isprintable())
    return " ".join(printable[:MAX_NAME_LENGTH].split()) or "Guest"


def with_clean_name(member: Member) -> Member:
    return replace(member, profile=replace(member.profile, name=clean_name(member.profile.name)))


def describe_refusal(refusal: Refusal, returning: bool) -> str:
    if refusal.reason == "version":
        older = "Upgrade Visavis." if refusal.version > VERSION else "The host must upgrade Visavis."
        return f"the host speaks call protocol {refusal.version}, and this Visavis speaks {VERSION}\n{older}"
    return _REFUSALS["expired" if returning and refusal.reason == "invite" else refusal.reason]


def describe_change(before: Member | None, after: Member, recording_advice: str) -> Iterator[str]:
    name = after.profile.name
    if before is None:
        yield f"{name} is in the call."
    if after.status.recording != bool(before and before.status.recording):
        begun = f"is recording the call. {recording_advice}".strip()
        yield f"{name} {begun if after.status.recording else 'has stopped recording.'}"
    earlier = before and before.status.share
    if (share := after.status.share) and not (earlier and earlier.turn == share.turn):
        yield f"{name} is sharing {clean_name(share.title)}."
    if after.status.hand_raised and not (before and before.status.hand_raised):
        yield f"{name} has raised a hand."


def advise_on_link(servers: Sequence[IceServer], candidates: Sequence[str], forwarder: int = 0) -> str:
    """What to set when a link fails. `candidates` are this machine's."""
    turn = next((server.url for server in servers if server.url.startswith("turn")), None)
    if forwarder:
        return f"the host must open UDP port {forwarder}, or name a relay with --turn turn:HOST"
    if not turn:
        return "the host must name a relay, with --turn turn:HOST" + ("" if servers else " (--stun stun:HOST may do)")
    if not any(" typ relay" in line for line in candidates):
        return f"{turn} gave no relay: the host must check that it runs, and VISAVIS_TURN_SECRET"
    return "the relay's UDP ports must be open; where all UDP is blocked, add ?transport=tcp to --turn"
