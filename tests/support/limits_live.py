"""For each of docs/limits.md's rows about datagrams and calls: the constant, and how to offer that much."""

import asyncio
import struct
from contextlib import closing, suppress
from itertools import repeat
from types import SimpleNamespace
from unittest.mock import Mock, patch

import msgspec
import numpy as np
from fuzz.live import PHONE_FRAME
from fuzz.people import packets
from visavis.capture.mocap import phones
from visavis.capture.mocap import receiver as osc
from visavis.capture.mocap.phones import IFacialMocapReader
from visavis.runtime import Host, Hosting, VisavisError
from visavis.runtime.net import lobby, server
from visavis.runtime.net import messages as m
from visavis.runtime.net.chat import ChatLog
from visavis.runtime.net.connection import EventLoopThread, ReliableChannel, dial
from visavis.runtime.net.ink_log import (
    DRAFT_COST_BYTES,
    UPDATE_COST,
    InkRoom,
    LogReceiver,
    Update,
    checked_stroke,
    framed,
)
from visavis.runtime.net.messages import decode
from visavis.runtime.net.peer import Peer, write_face
from visavis.runtime.net.transfer.courier import Courier
from visavis.runtime.net.voice import read_voice, write_voice
from visavis.scene.ink.journal import pack_stroke
from visavis.scene.ink.stroke import Stroke

from support.calls import CANDIDATE, ENDPOINT, PROFILE
from support.limits_files import Limit
from support.pen import dot


def taken(whether):
    if not whether:
        raise VisavisError("dropped")


def bundled(depth):
    data = osc.blob_message("/a", b"")
    for _ in range(depth):
        data = b"#bundle\0" + bytes(8) + struct.pack(">i", len(data)) + data
    taken(list(osc.messages(data)))


def sent(message):
    m.decode(msgspec.msgpack.encode(message), m.FromGuest)


def seated(people, sfu=None):
    lobby = server.Server(Hosting(), sfu).lobby
    for _ in range(people):
        lobby.admit(m.Hello(m.VERSION, lobby.secret, PROFILE, m.Status()))


def waiting(people):
    (lobby := server.Server(Hosting(), None).lobby).waiting_room = True
    for _ in range(people):
        lobby.admit(m.Hello(m.VERSION, lobby.secret, PROFILE, m.Status()))


def steadily(rate, seconds):
    """Times at which to send. In this long, one more a second than is allowed uses up the burst."""
    return (np.arange(round(rate * seconds)) / rate).tolist()


def talk(times_s, message=None, room=None):
    room, times, now_s = room or server.Server(Hosting(), None), iter(times_s), 0.0

    async def receive():
        nonlocal now_s
        if (now_s := next(times, None)) is None:
            raise EOFError
        return msgspec.msgpack.encode(message or m.Ping(0))

    place = room.lobby.admit(m.Hello(m.VERSION, room.lobby.secret, PROFILE, m.Status()))
    room._channels[place.member.number] = wire = Mock(receive=receive, send=id, account=id)
    with patch.object(server, "perf_counter", lambda: now_s), suppress(EOFError):
        asyncio.run(room._converse(wire, place))


def write(times_s):
    log = ChatLog(lambda chat: setattr(log, "unsent", ()))
    for now_s in times_s:
        with patch("visavis.runtime.net.chat.perf_counter", return_value=now_s):
            log.write("a")


def erasures(number, counter=0):
    after = ((7, counter - 1),) if counter else ()
    return msgspec.msgpack.encode(Update(7, counter, after, {f"{key:016x}": None for key in range(number)}))


def edit(costs, times_s):
    room, offset, counter = InkRoom(lambda *_: None), 0, 0
    room.greet(1, 0)
    for cost, now_s in zip(costs, times_s, strict=False):
        room.take(1, m.InkPiece(offset, data := framed(erasures(cost - UPDATE_COST, counter))), now_s)
        offset, counter = offset + len(data), counter + cost - UPDATE_COST


def edit_on(rate):
    with patch("visavis.runtime.net.ink_log.EDIT_BURST", 300):
        edit(repeat(200), steadily(rate / 200, 1))


def draft(bytes_a_second):
    room = InkRoom(lambda _, told: isinstance(told, m.Draft) and passed.append(told))
    passed, times_s = [], steadily(bytes_a_second / DRAFT_COST_BYTES, 100)
    for number in (1, 2):
        room.greet(number, 0)
    for now_s in times_s:
        room.take(1, m.Draft("0" * 16), now_s)
    taken(len(passed) == len(times_s))


def flood(times_s):
    peer = Peer(m.Member(1, PROFILE))
    for now_s in times_s:
        peer.take_voice(b"", now_s)
    taken(not peer.flooding)


def stamped(age_s):
    peer = Peer(m.Member(1, PROFILE))
    peer.take_face(write_face(0, 0, packets()[0]), 0.999 * age_s)
    taken(peer.faces)


def relay(rate):
    """Two seconds of it, after a burst that leaves nothing in hand."""
    room, got = server.Server(Hosting(), None), []
    for _ in range(2):
        room.lobby.admit(m.Hello(m.VERSION, room.lobby.secret, PROFILE, m.Status()))
    room._channels[2] = wire = Mock(offer=got.append)
    room._couriers[wire] = Courier(wire.offer, id)
    times_s = [0.0] * (lobby.COPIES_A_SECOND - 1) + steadily(rate, 2)
    talk(times_s, m.Datagram("face", b"", (2,)), room)
    taken(len(got) == len(times_s))


def strangers(number, silent_s=0.0):
    """The first of them then shows an invite."""
    with Host(Hosting(address="127.0.0.1", port=0)) as host, closing(EventLoopThread("test")) as background:

        async def visit():
            first, *others = [await dial(host.invite) for _ in range(number)]
            await asyncio.sleep(silent_s)
            first.send(m.Hello(m.VERSION, host.invite.secret, PROFILE, m.Status()))
            try:
                await first.receive(30)
            except ConnectionError:
                taken(False)
            finally:
                for wire in (first, *others):
                    wire.abort()

        background.wait(visit())


def unread(size):
    """The connection's buffer is stood in for, since the system's own takes an unknown amount first."""
    transport = SimpleNamespace(
        is_closing=lambda: False, get_write_buffer_size=lambda: size, abort=lambda: taken(False)
    )
    with patch("visavis.runtime.net.connection.broadcast"):
        ReliableChannel(SimpleNamespace(transport=transport, local_address=None, remote_address=None)).send(m.Ping(0))


LIMITS = {
    "The nesting of OSC bundles": Limit("capture.mocap.receiver:MAX_DEPTH", bundled),
    "A Live Link device's or subject's name": Limit(
        "capture.mocap.phones:_LONGEST_TEXT",
        lambda n: taken(phones.LiveLinkReader().take(phones.packet("a" * n, "a", 0, np.zeros(61)))),
    ),
    "An iFacialMocap frame": Limit(
        "capture.mocap.phones:_LONGEST_FRAME", lambda n: taken(IFacialMocapReader().take(PHONE_FRAME.ljust(n)))
    ),
    "People in a mesh": Limit("runtime.net.messages:MESH_SEATS", seated),
    "People on Janus": Limit("runtime.net.messages:SFU_SEATS", lambda n: seated(n, sfu=True)),
    "People in the waiting room": Limit("runtime.net.lobby:MAX_WAITING", waiting),
    "A name in a call": Limit("runtime.net.messages:MAX_NAME_LENGTH", lambda n: taken(len(m.clean_name("a" * n)) == n)),
    "A chat message": Limit("runtime.net.messages:MAX_CHAT_LENGTH", lambda n: ChatLog(id).write("a" * n)),
    "Chat messages a second": Limit("runtime.net.chat:CHATS_A_SECOND", lambda n: write(steadily(n, 20))),
    "Chat messages at once": Limit("runtime.net.chat:CHAT_BURST", lambda n: write([0.0] * n)),
    "A look in a call": Limit(
        "runtime.net.messages:MAX_LOOK_BYTES",
        lambda n: sent(m.Hello(1, b"", msgspec.structs.replace(PROFILE, look_bytes=n), m.Status())),
    ),
    "A first look": Limit(
        "runtime.net.messages:MAX_FIRST_LOOK_BYTES",
        lambda n: sent(m.Hello(1, b"", msgspec.structs.replace(PROFILE, first_bytes=n), m.Status())),
    ),
    "A piece of a look or of ink": Limit(
        "runtime.net.messages:MAX_PIECE_BYTES", lambda n: sent(m.Piece(1, 0, bytes(n)))
    ),
    "A link's candidates": Limit(
        "runtime.net.messages:MAX_CANDIDATES",
        lambda n: sent(m.Signal(2, 1, msgspec.structs.replace(ENDPOINT, candidates=(CANDIDATE,) * n))),
    ),
    "A datagram over TCP": Limit(
        "runtime.net.messages:MAX_DATAGRAM_BYTES", lambda n: sent(m.Datagram("screen", bytes(n), (1,)))
    ),
    "Messages a second": Limit("runtime.net.server:MESSAGES_A_SECOND", lambda n: talk(steadily(n, 210))),
    "Messages at once": Limit("runtime.net.server:MESSAGE_BURST", lambda n: talk([0.0] * n)),
    "An ink update": Limit(
        "runtime.net.ink_log:MAX_UPDATE_BYTES", lambda n: LogReceiver().take(m.InkPiece(0, n.to_bytes(4, "little")))
    ),
    "Edits in an update": Limit("runtime.net.ink_log:MAX_EDITS", lambda n: decode(erasures(n), Update)),
    "Edits a second; each update counts ten more": Limit("runtime.net.ink_log:EDITS_A_SECOND", edit_on, step=200),
    "Edits at once": Limit("runtime.net.ink_log:EDIT_BURST", lambda n: edit([100, n - 100], [0, 0]), lowered=200),
    "A stroke's points": Limit(
        "runtime.net.ink_log:MAX_STROKE_POINTS", lambda n: checked_stroke(pack_stroke(dot(0, n)))
    ),
    "A stroke's width": Limit(
        "runtime.net.ink_log:WIDEST_M", lambda n: checked_stroke(pack_stroke(Stroke(np.zeros((1, 3)), np.full(1, n))))
    ),
    "A stroke's reach": Limit("runtime.net.ink_log:REACH_M", lambda n: checked_stroke(pack_stroke(dot(n)))),
    "The room's list of ink updates": Limit(
        "runtime.net.ink_log:MAX_LOG_BYTES",
        lambda n: LogReceiver().take(m.InkPiece(0, framed(bytes(n - 4)))),
        lowered=1000,
    ),
    "Drafts a second; each counts 1,500 more": Limit(
        "runtime.net.ink_log:DRAFT_BYTES_A_SECOND", draft, step=DRAFT_COST_BYTES
    ),
    "Datagrams a second from a peer": Limit(
        "runtime.net.peer:DATAGRAMS_A_SECOND", lambda n: flood(steadily(n, 80)), step=40
    ),
    "Datagrams at once": Limit("runtime.net.peer:DATAGRAM_BURST", lambda n: flood([0.0] * n)),
    "A datagram's age": Limit("runtime.net.peer:OLDEST_S", stamped),
    "A datagram's lead": Limit("runtime.net.peer:NEWEST_S", lambda n: stamped(-n)),
    "A frame of voice": Limit(
        "runtime.net.voice:MAX_OPUS_BYTES", lambda n: taken(read_voice(write_voice(0, bytes(n)), 0))
    ),
    "Copies of them a second for one guest; a room has twice that": Limit(
        "runtime.net.lobby:COPIES_A_SECOND", relay, "dropped", lowered=100, step=5
    ),
    "Connections that have yet to show an invite": Limit("runtime.net.server:MAX_STRANGERS", strangers, lowered=3),
    "Time to show it": Limit("runtime.net.server:OPENING_S", lambda n: strangers(1, n), "dropped", lowered=1),
    "What a guest leaves unread": Limit("runtime.net.connection:MAX_BACKLOG_BYTES", unread),
}
