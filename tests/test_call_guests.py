"""A real host and a real call, all on loopback, while guests of every kind come and go."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from callbed.network import wait_for
from visavis.runtime import Call, Host, Hosting, Manner, Options, Playback, VisavisError, open_avatar, run
from visavis.runtime.call import client as client_module
from visavis.runtime.call import messages as m
from visavis.runtime.call.background import Background
from visavis.runtime.call.client import Client
from visavis.runtime.call.joining import connect, introduce
from visavis.runtime.call.wire import dial
from visavis.scene.avatar_file import look_to_bytes

AVATAR = open_avatar()
SOUND = m.Hello(m.VERSION, b"", introduce("Raw", b"look"), m.Status())


class Room:
    """A host who takes part, and a well-behaved guest."""

    def __init__(self, stack):
        self.stack, self.said = stack, []
        self.host = stack.enter_context(Host(Hosting(address="127.0.0.1", port=0)))
        self.own, self.guest = self.call(self.host, "Host", self.said.append), self.call(self.host.invite, "Guest")
        self.background = Background("test")
        stack.callback(self.background.close)

    def call(self, invite, name, on_notice=lambda _: None, avatar=AVATAR, source="demo", **manner):
        call = Call(invite, avatar, source, manner=Manner(name=name, voice=False, **manner), on_notice=on_notice)
        self.stack.enter_context(call).enter()
        return call

    def client(self, name="Odd", look=b"not an avatar"):
        client = Client(self.host.invite, introduce(name, look), look, self.background, lambda _: None)
        self.background.wait(connect(client))
        self.stack.callback(lambda: self.background.wait(client.leave()))
        return client

    def answers_to(self, *messages):
        """All that the host sends before it hangs up."""

        async def talk():
            wire, heard = await dial(self.host.invite), []
            for message in messages:
                if isinstance(message, m.Hello):
                    message = msgspec.structs.replace(message, secret=message.secret or self.host.invite.secret)
                wire.send(message)
            with suppress(ConnectionError):
                while True:
                    heard.append(m.decode(await wire.receive(30), m.FromHost))
            return heard

        return self.background.wait(talk())

    def hears(self, text):
        wait_for(lambda: any(text in line for line in self.said), text)

    def goes_on(self):
        for call, name in ((self.own, "Guest"), (self.guest, "Host")):
            seat(call, name)
            wait_for(
                lambda call=call, name=name: (each := seat(call, name)).person and each.captured_s, f"{name}'s face"
            )
            assert not call.ended


def seat(call, name):
    wait_for(lambda: any(member.profile.name == name for member in call.members), name)
    return next(each for each in call.room().others if each.name == name)


@pytest.fixture(scope="module")
def shared():
    with ExitStack() as stack:
        yield Room(stack)


@pytest.fixture
def room(shared):
    """Whatever a test does, the first two must still see each other move afterwards."""
    with ExitStack() as shared.stack:
        shared.said.clear()
        yield shared
        shared.goes_on()
    wait_for(lambda: len(shared.own.members) == 1, "the others to leave")


def test_a_guests_look_arrives_whole_and_everyone_sits_in_one_order(room):
    look = replace(AVATAR.look, texture=255 - AVATAR.look.texture)
    third = room.call(room.host.invite, "Third", avatar=replace(AVATAR, look=look))
    wait_for(lambda: seat(room.guest, "Third").person and seat(third, "Guest").person, "the looks")
    assert look_to_bytes(seat(room.guest, "Third").person.look) == look_to_bytes(look)
    seat(room.own, "Third")
    orders = [[each.name for each in call.room().others] for call in (room.own, room.guest, third)]
    assert orders == [["Guest", "Third"], ["Third", "Host"], ["Host", "Guest"]]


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
        ({"faces": np.random.default_rng(0).integers(0, len(AVATAR.look.uvs), (100_000, 3))}, "square metres"),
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


def test_a_recording_is_announced_and_leaves_out_those_who_have_not_agreed(room, tmp_path):
    room.call(room.host.invite, "Private", stay_out=True)
    room.call(room.host.invite, "Undecided", notice_s=600)
    recorder = room.stack.enter_context(
        Call(room.host.invite, AVATAR, "demo", manner=Manner(name="Recorder", voice=False))
    )
    stop, path = threading.Event(), tmp_path / "call.rec"

    def all_in_view():
        peers = recorder.measures.report()["peers"]
        return len(peers) == 4 and all(peer["avatar_after_s"] and peer["faces"] > 30 for peer in peers)

    thread = threading.Thread(target=run, args=(recorder, Options(headless=True, record=path), stop))
    thread.start()
    try:
        room.hears("Recorder is recording")
        wait_for(all_in_view, "everyone")
        time.sleep(0.3)
    finally:
        stop.set()
        thread.join()
    assert {person.name for person in Playback([path]).at(0)} == {"Recorder", "Host", "Guest"}
    assert b"Private" not in path.read_bytes()


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs/calls.md").read_text(encoding="utf-8")
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert capsys.readouterr().out.count("'") == 2 and (tmp_path / "call.png").exists()
