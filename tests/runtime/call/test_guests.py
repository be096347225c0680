"""A real host and a real call, all on loopback, while guests of every kind come and go."""

import asyncio
import json
import re
import socket
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np
import pytest
from callbed.network import wait_for
from support import ROOT
from support.calls import AVATAR, SOUND, seat
from visavis.runtime import Call, Host, Hosting, Manner, Options, Playback, VisavisError, run
from visavis.runtime.call import client as client_module
from visavis.runtime.call.call import connect, introduce, packed_look
from visavis.runtime.call.client import Client
from visavis.runtime.net import messages as m
from visavis.runtime.net.connection import dial
from visavis.runtime.net.transfer.courier import Courier
from visavis.runtime.session.loop import Session
from visavis.runtime.session.outputs import Outputs
from visavis.scene.storage.avatar_file import look_to_bytes
from visavis.scene.storage.recording import load_recording

pytestmark = pytest.mark.slow


def is_whole(seat):
    return seat.person and seat.person.look.texture.shape == AVATAR.look.texture.shape


def test_a_guests_look_arrives_whole_and_everyone_sits_in_one_order(room):
    look = replace(AVATAR.look, texture=255 - AVATAR.look.texture)
    third = room.call(room.host.invite, "Third", avatar=replace(AVATAR, styled=look))
    wait_for(lambda: is_whole(seat(room.guest, "Third")) and seat(third, "Guest").person, "the looks")
    assert look_to_bytes(seat(room.guest, "Third").person.look) == look_to_bytes(look)
    seat(room.own, "Third")
    orders = [[each.name for each in call.room().others] for call in (room.own, room.guest, third)]
    assert orders == [["Guest", "Third"], ["Third", "Host"], ["Host", "Guest"]]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_first_look_is_drawn_until_the_whole_one_has_come(room, damaged):
    look = replace(AVATAR.look, texture=AVATAR.look.texture // (2 + damaged))
    profile, data = packed_look(replace(AVATAR, styled=look), Manner(name="Slow"))
    profile = msgspec.structs.replace(profile, first_digest=bytes(32)) if damaged else profile
    client = Client(room.host.invite, profile, data, room.background, lambda _: None)
    take, held = client._obey, []
    client._obey = lambda news: (
        held.append(news) if isinstance(news, m.Pull) and news.offset >= profile.first_bytes else take(news)
    )
    room.background.wait(connect(client))
    room.stack.callback(lambda: room.background.wait(client.leave()))
    seat(room.guest, "Slow")
    peer = room.guest._client.peers[client.number]
    wait_for(lambda: peer.look_share * len(data) > profile.first_bytes - 1 and (damaged or peer.shown), "the first")
    assert bool(seat(room.guest, "Slow").person) != damaged and not peer.look

    room.background.soon(lambda: setattr(client, "_obey", take) or [*map(take, held)])
    wait_for(lambda: is_whole(seat(room.guest, "Slow")), "the whole look")
    assert look_to_bytes(seat(room.guest, "Slow").person.look) == look_to_bytes(look)


def test_a_wrong_secret_learns_nothing(room):
    for version in (m.VERSION, m.VERSION + 1):
        hello = msgspec.structs.replace(SOUND, secret=b"guess", version=version)
        assert room.answers_to(hello, m.Pull(1, 0, 100)) == [m.Refusal("invite", m.VERSION)]


@pytest.mark.parametrize(("part", "message"), [("secret", "invite is wrong"), ("fingerprint", "earlier call")])
def test_a_wrong_or_stale_invite_is_refused(room, part, message):
    with pytest.raises(VisavisError, match=message):
        room.call(replace(room.host.invite, **{part: bytes(18)}), "Stranger", source=None)


def test_the_invite_of_a_call_that_is_over_says_so(room):
    with Host(Hosting(address="127.0.0.1", port=0)) as over:
        guest = room.call(over.invite, "Late", source=None)
    wait_for(lambda: guest.ended, "the end")
    with pytest.raises(VisavisError, match="call may be over"):
        room.call(over.invite, "Later", source=None)


def test_another_version_is_told_who_must_upgrade(room, monkeypatch):
    hello = m.Hello
    monkeypatch.setattr(
        client_module.m, "Hello", lambda version, *rest: monkeypatch.undo() or hello(version + 1, *rest)
    )
    with pytest.raises(VisavisError, match=f"host speaks call protocol {m.VERSION}"):
        room.call(room.host.invite, "Newer", source=None)


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([[1, 2, 3]], "malformed"),
        ([SOUND, {"type": "Status", "muted": "yes"}], "malformed"),
        ([SOUND, m.Piece(1, 5, b"never asked for")], "malformed"),
        ([SOUND, m.Listen((1,))], "malformed"),
        ([SOUND, *[m.Ping(0)] * 2000], "flood"),
        ([SOUND, *[m.Pull(1, 2**24, 2**15)] * 2000], "flood"),
    ],
)
def test_a_malformed_or_flooding_guest_is_told_and_dropped(room, messages, reason):
    assert room.answers_to(*messages)[-1] == m.Refusal(reason, m.VERSION)


def test_an_oversized_message_ends_its_senders_call(room):
    assert not any(isinstance(each, m.Pong) for each in room.answers_to(SOUND, bytes(100_000), m.Ping(0)))
    wait_for(lambda: len(room.host.members) == 2, "the guest to be dropped", 20)


def test_strangers_who_send_noise_or_nothing_bar_nobody(room):
    for noise in [b"", b"GET / HTTP/1.1\r\n\r\n", bytes(range(256))] * 5:
        room.stack.enter_context(socket.create_connection(("127.0.0.1", room.host.invite.port))).sendall(noise)
    wires = [room.background.wait(dial(room.host.invite)) for _ in range(70)]
    assert room.client().number
    for wire in wires:
        room.background.soon(wire.abort)


def test_bad_datagrams_are_dropped_and_a_flood_is_shut_out(room):
    odd = room.client()
    wait_for(lambda: len(odd.media._senders) == 2, "both links")

    async def send(packets):
        for index, packet in enumerate(packets):
            odd.media.send_face(packet, False)
            odd.media.send_voice(odd.now_s(), bytes(1000 * (index % 2)), False)
            await asyncio.sleep(0 if index % 20 else 0.001)

    def refused():
        room.own.room()
        return room.own.measures.report()["peers"][-1]["refused_packets"]

    room.background.wait(send([b"", b"short", bytes(20_000), b"\xff" * 47 + b"\x7f"]))
    wait_for(lambda: refused() >= 4, "refusals")
    assert not seat(room.own, "Odd").captured_s

    def flood():
        room.background.wait(send([b"short"] * 300))
        return any("Odd sends far too many" in line for line in room.said)

    wait_for(flood, "the flood to be stopped")
    assert seat(room.own, "Odd").note == "shut out"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"uvs": np.full_like(AVATAR.look.uvs, np.nan)}, "not a number"),
        ({"texture": np.zeros((4096, 4096, 3))}, "too large"),
        (
            {"decoder": {**AVATAR.look.decoder, "mesh_rest": 100 * AVATAR.look.decoder["mesh_rest"]}},
            "reaches more than",
        ),
        (
            {"faces": np.random.default_rng(0).integers(0, len(AVATAR.look.uvs), (100_000, 3)), "shells": None},
            "square metres",
        ),
    ],
)
def test_an_unsound_avatar_is_replaced_by_a_figure(room, change, complaint):
    room.client(look=look_to_bytes(replace(AVATAR.look, **change)))
    room.hears(complaint)
    assert (seat(room.own, "Odd").person, room.own.ended) == (None, False)


def test_a_name_of_control_characters_is_cleaned(room):
    client = Client(room.host.invite, SOUND.profile, b"look", room.background, lambda _: None)
    client.profile = msgspec.structs.replace(SOUND.profile, name="\x1b[2J\u202eBad\r\n\x00name\x07")
    room.background.wait(client.enter())
    room.hears("[2JBad name is in the call")
    room.background.wait(client.leave())
    assert all(line.isprintable() for line in room.said)


def test_a_removed_guest_cannot_return_and_a_locked_room_admits_nobody(room, tmp_path):
    old = room.host.invite
    third = room.call(old, "Third", source=None)
    number, first_moment = seat(room.own, "Third").number, third.moment

    def moment(each):
        third.moment = first_moment
        room.host.remove(number)
        return first_moment(each)

    third.moment = moment
    with pytest.raises(VisavisError, match="removed you"):
        run(third, Options(headless=True, out=tmp_path / "call.mp4", size=(64, 36)))
    assert (tmp_path / "call.mp4").stat().st_size, "what was filmed before the end is kept"
    with pytest.raises(VisavisError, match="replaced it"):
        room.call(old, "Third", source=None)
    room.host.locked = True
    with pytest.raises(VisavisError, match="locked"):
        room.call(room.host.invite, "Fourth", source=None)
    room.host.locked = False
    assert room.call(room.host.invite, "Fourth", source=None).members


@contextmanager
def recording(room, folder, fps=30):
    """Someone who joins, and records while the block runs."""
    with Call(room.host.invite, AVATAR, "demo", manner=Manner(name="Recorder", voice=False)) as recorder:
        recorder.fps, stop = fps, threading.Event()
        options = Options(headless=True, record=folder / "call.rec", stats=folder / "call.json")
        (thread := threading.Thread(target=run, args=(recorder, options, stop))).start()
        try:
            room.hears("Recorder is recording")
            wait_for((folder / "call.rec").exists, "the file")
            yield recorder
        finally:
            stop.set()
            thread.join()


def has_sent(recorder, faces, people):
    return sum(peer["faces"] >= faces for peer in recorder.measures.report()["peers"]) == people


def test_a_recording_is_announced_and_leaves_out_those_who_have_not_agreed(room, tmp_path):
    room.call(room.host.invite, "Private", stay_out=True)
    room.call(room.host.invite, "Undecided", notice_s=600)
    unattended = room.call(room.host.invite, "Unattended", (said := []).append, notice_s=None)
    unattended.consent.notice_s = 0.1
    with recording(room, tmp_path) as recorder:
        wait_for(lambda: has_sent(recorder, 40, 5), "everyone")
    assert {person.name for person in load_recording(tmp_path / "call.rec").packets} == {"Recorder", "Host", "Guest"}
    assert any("if you type stay-in" in line for line in said)
    assert not any(re.search(b"Private|Undecided|Unattended", path.read_bytes()) for path in tmp_path.iterdir())
    assert len(json.loads((tmp_path / "call.json").read_text())["peers"]) == 5


def test_stats_alone_do_not_name_a_guest_who_could_not_object(room):
    room.call(room.host.invite, "Unattended", source=None, notice_s=None)
    seat(room.own, "Unattended")
    assert "Unattended" not in str(room.own.report()) and "Guest" in str(room.own.report())


def test_a_recording_holds_what_came_however_little_was_drawn(room, tmp_path):
    with recording(room, tmp_path, fps=2) as recorder:
        wait_for(lambda: has_sent(recorder, 30, 2), "the links")
        peers, own = list(recorder._client.peers.values()), recorder.stats.frames
        wait_for(lambda: all(peer.recordable for peer in peers), "consent")
        before = [peer.faces for peer in peers]
        wait_for(lambda: all(peer.faces > count + 90 for peer, count in zip(peers, before, strict=True)), "faces")
        own = recorder.stats.frames - own
        time.sleep(0.5)
    counts = {person.name: len(packets) for person, packets in load_recording(tmp_path / "call.rec").packets.items()}
    assert min(counts["Host"], counts["Guest"]) > 90 and counts["Recorder"] > 0.9 * own
    assert 25 < Playback([tmp_path / "call.rec"]).fps < 31


@pytest.mark.parametrize("arrives", [True, False])
def test_someone_is_recorded_before_their_look_has_come(room, tmp_path, monkeypatch, arrives):
    look, checked = replace(AVATAR.look, texture=255 - AVATAR.look.texture), client_module.checked_look
    arrived = threading.Event()
    monkeypatch.setattr(
        client_module,
        "checked_look",
        lambda data, profile, first=False: (first or arrived.wait(60)) and checked(data, profile, first),
    )
    room.stack.callback(arrived.set)
    room.call(room.host.invite, "Slow", avatar=replace(AVATAR, styled=look), notice_s=0)
    with recording(room, tmp_path):
        # Searching the file holds the interpreter, which the look's transfer would take for congestion.
        wait_for(lambda: (tmp_path / "call.rec").read_bytes().count(b"HELD") > 30, "packets with no look", step_s=1)
        if arrives:
            arrived.set()
            wait_for(lambda: (tmp_path / "call.rec").read_bytes().count(b'"Slow"') == 2, "the look", step_s=1)
    ((person, packets),) = (
        each for each in load_recording(tmp_path / "call.rec").packets.items() if each[0].name == "Slow"
    )
    assert len(packets) > 30 and np.array_equal(person.look.texture, look.texture) == arrives
    assert person.look.texture.shape == look.texture.shape, "never the first look"


def test_playback_shows_a_guest_once_and_only_while_they_were_there(room, tmp_path):
    with recording(room, tmp_path) as recorder:
        for visit in (3, 4):
            time.sleep(1 if visit == 3 else 2.5)
            with room.call(room.host.invite, "Visitor", notice_s=0):
                wait_for(lambda: has_sent(recorder, 30, visit), "the visitor")  # noqa: B023
        time.sleep(1)
    playback = Playback([tmp_path / "call.rec"])
    counts = [sum(person.name.startswith("Visitor") for person in each.packets) for each in playback.moments()]
    assert [count for count, _ in groupby(counts)] == [0, 1, 0, 1, 0]
    assert len(playback.at(0, absent_too=True)) == 4


def test_escape_never_ends_a_call_and_a_host_is_asked_again(room):
    for call, asked in ((room.own, True), (room.guest, False)):
        with closing(Session(Outputs(call, Options()))) as controls:
            assert not any(controls.may_quit(False, True, now_s) for now_s in range(3))
            assert [controls.may_quit(True, False, now_s) for now_s in (10, 20, 21)] == [not asked, not asked, True]


def test_a_stray_q_does_not_take_a_guest_out_of_the_call(room):
    with closing(Session(Outputs(room.guest, Options()))) as controls:
        assert [controls.may_quit(True, False, now_s, typed=True) for now_s in (10, 20, 21)] == [False, False, True]
        assert "leaves the call" in controls.message


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("## Calls")[2]
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert capsys.readouterr().out.count("'") == 2 and (tmp_path / "call.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("honest", [True, False])
def test_a_look_that_the_host_has_is_not_uploaded_again_unless_its_digest_was_a_lie(room, monkeypatch, honest):
    look, asked = b"a look" * 500, []

    def join(name, sent):
        client = Client(room.host.invite, introduce(name, look), sent, room.background, lambda _: None)
        room.background.wait(connect(client))
        room.stack.callback(lambda: room.background.wait(client.leave()))
        wait_for(
            lambda: [each for each in room.host.members if each.number == client.number and each.stocked == 3000], name
        )
        return client.number

    answer = Courier.answer
    monkeypatch.setattr(Courier, "answer", lambda *call: (asked.append(call[1:]), answer(*call)))
    join("First", look if honest else look.upper())
    second = join("Second", look)
    uploaded = any(pull.owner == second and isinstance(data, bytes) for pull, data in asked)
    assert uploaded != honest
    assert all(data == look for pull, data in asked if pull.owner == second)
