"""Targets for what arrives live: phones, trackers, serial boards and calls. None opens a socket."""

import asyncio
import io
import json
import socket
import struct
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
import numpy as np
from PIL import Image
from support.calls import ENDPOINT, PROFILE
from visavis.capture.headset.pictures import MARKER, Splitter, decode_picture
from visavis.capture.mocap import phones
from visavis.capture.mocap.phones import IFacialMocapReader
from visavis.capture.mocap.receiver import Bundles
from visavis.capture.mocap.vmc import VmcReader
from visavis.runtime.call.client import Client
from visavis.runtime.net import messages as m
from visavis.runtime.net import sfu
from visavis.runtime.net.connection import ReliableChannel
from visavis.runtime.net.ink_log import Update, framed
from visavis.runtime.net.invite import Hosting, Invite
from visavis.runtime.net.lobby import Reservation
from visavis.runtime.net.peer import Peer, write_face
from visavis.runtime.net.room_file import SavedRoom, load_room
from visavis.runtime.net.server import Server
from visavis.runtime.net.sfu import write_sdp
from visavis.runtime.net.transfer.courier import Courier
from visavis.runtime.net.transfer.download import Download
from visavis.runtime.net.voice import write_voice
from visavis.scene.presence import pack, unpack

from .cases import Target
from .containers import as_chunk, as_json, as_msgpack, in_turn, joined, turns_in
from .ink import EDITS, KEYS
from .mutation import Packed
from .people import packets

_AUDIO = [("audio", "0")]
_SECRET, _MODEL = bytes(18), m.Share(3, "a" * 32, "model", "a.glb", 4)
PHONE_FRAME = b"jawOpen-40|eyeBlink_L&7.5|trackingStatus-1|=head#1.5,-2,3,0.01,0.02,-0.4|rightEye#1,2,3|leftEye#1,2,3|"


def use_tracker(kind, path):
    reader = kind()
    for datagram in turns_in(path.read_bytes()):
        reader.take(datagram)
        if mocap := reader.newest():
            body = (mocap.body.rotations, mocap.body.fingers) if mocap.body else ()
            values = (mocap.turn, mocap.position, mocap.gaze, *body)
            assert all(np.isfinite(each).all() for each in values if each is not None)
            assert not ((mocap.weights < 0) | (mocap.weights > 1)).any()


def vmc_frames():
    names = ("Hips", "Head", "LeftUpperArm", "LeftLowerArm", "LeftEye", "LeftIndexProximal", "LeftThumbMetacarpal")
    told = [("/VMC/Ext/Root/Pos", ("root",), 7), *(("/VMC/Ext/Bone/Pos", (name,), 7) for name in names)]
    told += [("/VMC/Ext/Blend/Val", (name,), 1) for name in ("A", "jawOpen")]
    told += [("/VMC/Ext/OK", (1, 3, 0, 1), 0), ("/VMC/Ext/Blend/Apply", (), 0)]
    return [in_turn(Bundles(told).filled(np.linspace(0, 1, 58)))]


def board_streams():
    Image.new("L", (16, 16), 90).save(file := io.BytesIO(), "JPEG")
    framed_picture = Packed(lambda data: MARKER + struct.pack("<H", len(data)) + data, file.getvalue())
    return [in_turn([joined([b"[I] log\n", framed_picture, framed_picture]), framed_picture])]


def use_board(path):
    splitter = Splitter()
    for data in turns_in(path.read_bytes()):
        for picture in splitter.feed(data)[-1:]:
            decode_picture(picture, ("JPEG",))


def use_packet(path):
    presence = unpack(path.read_bytes())
    assert np.isfinite(presence.whole_body().rotations).all()
    pack(presence)


def datagrams():
    faces = [write_face(number, 0.1, packet) for number, packet in enumerate(packets())]
    return [in_turn([*faces, *(write_voice(number / 50, b"\x78" + bytes(range(40))) for number in range(4))])]


def use_datagrams(path):
    peer = Peer(m.Member(1, PROFILE))
    for step, data in enumerate(turns_in(path.read_bytes())):
        (peer.take_face if data[:1] == b"f" else peer.take_voice)(data, step / 50)
        (presence, _), _ = peer.face(step / 50), peer.sound(step / 50, 0)
        assert presence is None or np.isfinite(presence.head.matrix()).all()


def lane_messages():
    said = [m.Pull(1, 0, 2000, 0, True, 1.0), m.Piece(1, 900, bytes(900), 0, 1.0), m.Piece(1, 0, bytes(900), 0, 1.0)]
    return [in_turn([*map(as_msgpack, [*said, m.Piece(1, 1800, b"end", 0, 1.0)])])]


def use_lane(path):
    """Each turn arrives as it is, and then sealed, as from a peer who has the key."""
    download, lane = Download(1803), m.Lane(9, "name", bytes(32))

    def take(message):
        download.take(message, 2.0) if isinstance(message, m.Piece) else courier.answer(message, bytes(1803))

    async def listen():
        with socket.socket(type=socket.SOCK_DGRAM) as sink, closing(courier):
            sink.bind(("127.0.0.1", 0))
            courier.open(msgspec.structs.replace(lane, port=sink.getsockname()[1]), "127.0.0.1", hosting=True)
            seal = courier.lane._seal(courier.lane._ours, courier.lane._nonce)
            for data in turns_in(path.read_bytes()):
                courier.pull([(download, 1, 1803)], 1.0)
                courier.lane.receive(data)
                courier.lane.receive(b"V" + seal.close(b"V", data))

    courier = Courier(lambda message: None, take)
    asyncio.run(listen())
    assert len(download.data) in (0, 900, 1800, 1803)


def ink_messages():
    updates = [Update(7, 0, (), EDITS), Update(7, 3, ((7, 2),), {KEYS[0]: None})]
    piece = as_msgpack(m.InkPiece(0, b"x"))
    piece.content["data"] = joined([Packed(framed, as_msgpack(each)) for each in updates])
    drafts = [m.Draft("0" * 15 + "9", start, EDITS[KEYS[0]]) for start in (0, 2)]
    return [piece, *map(as_msgpack, [*drafts, m.InkAck(9)])]


def conversations():
    said = [m.Hello(m.VERSION, _SECRET, PROFILE, m.Status()), m.Ping(1.5), m.Status(True, True, (1, 2))]
    said += [m.Piece(1, 0, b"look"), m.Pull(1, 0, 4), m.Signal(1, 1, ENDPOINT), m.Chat(bytes(8), "www.a.b c")]
    said += [
        m.Status(share=_MODEL),
        m.Piece(1, 0, b"mesh", 3),
        m.Pull(1, 0, 4, 3),
        m.Spin(3, 90),
        m.Datagram("voice", b"sound", (1, 2)),
        m.Receipt(1),
        m.Feedback(1, 3, b"a"),
    ]
    return [in_turn([*map(as_msgpack, said), *ink_messages()])]


def use_host(path):
    said = iter(turns_in(path.read_bytes()))

    async def receive():
        return next(said, "")  # text is refused, which ends the conversation

    transport = SimpleNamespace(is_closing=lambda: True, abort=lambda: None)
    connection = SimpleNamespace(
        transport=transport, local_address=None, remote_address=None, recv=receive, close=partial(asyncio.sleep, 0)
    )
    server = Server(Hosting(), None)
    server.lobby.secret = _SECRET
    asyncio.run(server.attend(ReliableChannel(connection)))


def use_guest(path):
    background = SimpleNamespace(soon=lambda *work: None, start=lambda unpacking: unpacking.close())
    client = Client(Invite("a.test", 1, _SECRET, bytes(32)), PROFILE, b"look", background, lambda notice: None)
    client.media = SimpleNamespace(take=lambda signal: write_sdp(getattr(signal, "endpoint", ENDPOINT), _AUDIO, True))
    for data in turns_in(path.read_bytes()):
        client._read(data)
    assert np.isfinite(client.now_s()) and all(each.member.profile.name.isprintable() for each in client.peers.values())


def from_hosts():
    roster = m.Roster(
        (1, 2), (m.Member(1, PROFILE), m.Member(2, PROFILE, m.Status(recording=True, share=_MODEL), 4, hosting=True))
    )
    said = [m.Welcome(1, bytes(32), False), m.Servers((m.IceServer("stun:a.test"),)), roster, m.Pong(1, 2)]
    said += [
        m.Piece(2, 0, b"look"),
        m.Pull(1, 0, 4),
        m.Signal(2, 1, ENDPOINT),
        m.Receipt(1),
        m.Roster((1,), ()),
        m.Chat(bytes(8), "a", name="b"),
    ]
    return [in_turn([*map(as_msgpack, said), *ink_messages()])]


def rooms():
    saved = SavedRoom(_SECRET, b"key", 7460, (Reservation(bytes(32), 2, 1e10),), 1, locked=True)
    return [
        joined(
            [
                b"VISAVROM\1\0\0\0",
                as_chunk(b"INKS", as_msgpack({KEYS[0]: EDITS[KEYS[0]]})),
                as_chunk(b"ROOM", as_msgpack(saved)),
            ]
        )
    ]


def use_room(path):
    saved, ink = load_room(path)
    lobby = Server(Hosting(), None, ink).lobby
    if saved:
        lobby.restore(saved.reservations, saved.host_number, 0)
    m.decode(msgspec.msgpack.encode(lobby.roster()), m.FromHost)


def from_janus():
    def reply(**fields):
        return {"janus": "success", "transaction": "last", **fields}

    jsep, streams = {"sdp": write_sdp(ENDPOINT, _AUDIO, True)}, {"data": {"streams": [{"mid": "0", "feed_id": 1}]}}
    replies = [reply(data={"id": 7}), reply(data={"id": 8}), reply(plugindata={"data": {"room": 9}})]
    replies += [reply(data={"id": 10}), reply(janus="webrtcup", sender=10, jsep=jsep), reply(data={"id": 11})]
    return [in_turn([as_json(each) for each in (*replies, reply(sender=11, jsep=jsep, plugindata=streams), reply())])]


class _ScriptedJanus:
    """Answers each request with the next reply."""

    def __init__(self, replies):
        self.left, self._due = replies, asyncio.Queue()

    async def send(self, text):
        transaction = json.loads(text)["transaction"].encode()
        self._due.put_nowait(self.left.pop(0).replace(b"last", transaction) if self.left else b"{}")

    async def close(self):
        self.left = []

    async def __aiter__(self):
        while True:
            yield await self._due.get()


def use_janus(path):
    async def connect(*address, **options):
        return socket

    async def serve():
        tasks = []
        room = sfu.Sfu(Hosting(), SimpleNamespace(start=lambda work: tasks.append(asyncio.create_task(work))))
        try:
            await room.open()
            for link in (m.UP, m.DOWN):
                room.ask(1, m.Signal(link, 1, ENDPOINT), lambda number, message: msgspec.msgpack.encode(message))
            for _ in range(100):
                await asyncio.sleep(0)
            await room.close()
        finally:
            for task in tasks:
                task.result() if task.done() else task.cancel()

    socket = _ScriptedJanus(turns_in(path.read_bytes()))
    with patch.multiple(sfu, connect=connect, ANSWER_S=0.2), patch.object(sfu, "ROUND_S", 0):
        asyncio.run(serve())


def invites():
    return [str(Invite(place, 7460, _SECRET, bytes(32))).encode() for place in ("192.0.2.1", "2001:db8::7", "a.test")]


TARGETS = {
    "live-link": Target(
        "case.bin",
        lambda: [phones.packet("phone", "me", 1.0, np.full(phones.VALUE_COUNT, 0.25))],
        partial(use_tracker, phones.LiveLinkReader),
    ),
    "ifacialmocap": Target("case.bin", lambda: [PHONE_FRAME], partial(use_tracker, IFacialMocapReader)),
    "vmc": Target("case.bin", vmc_frames, partial(use_tracker, VmcReader)),
    "serial-board": Target("case.bin", board_streams, use_board),
    "packet": Target("case.bin", packets, use_packet),
    "call-datagrams": Target("case.bin", datagrams, use_datagrams),
    "call-lane": Target("case.bin", lane_messages, use_lane),
    "call-host": Target("case.bin", conversations, use_host),
    "call-guest": Target("case.bin", from_hosts, use_guest),
    "room": Target("case.room", rooms, use_room),
    "janus": Target("case.bin", from_janus, use_janus),
    "invite": Target("case.txt", invites, Invite.read),
}
