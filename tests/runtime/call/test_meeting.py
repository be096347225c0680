"""What people do in a meeting, through the API and the terminal's commands, on loopback."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from callbed.network import wait_for
from support.avatar import small_avatar
from support.calls import SOUND, seat
from support.gltf import pyramid
from support.pdf import numbered, write_pdf
from support.pen import dot
from visavis.runtime import Host, Hosting, Options, VisavisError, load_ink, run
from visavis.runtime.call import client, sharing
from visavis.runtime.call.presentation import model_key
from visavis.runtime.cli.calls import Console, _tell
from visavis.runtime.ink.saving import Saver
from visavis.runtime.net import lobby
from visavis.runtime.net import messages as m
from visavis.runtime.session import call_files
from visavis.runtime.session.loop import Session
from visavis.runtime.session.outputs import Outputs
from visavis.runtime.ui.viewer import drop
from visavis.scene.gltf.model import MODEL_SIZE_M
from visavis.scene.ink.stroke import BOARD, on_head
from visavis.scene.pose import heading_rad
from visavis.scene.storage.recording import load_recording

pytestmark = pytest.mark.slow


def typed(call, *lines):
    """What the terminal answers."""
    console = Console(call.host, call, threading.Event(), (said := []).append)
    for line in lines:
        console.obey(line)
    return "\n".join(said)


def texts(call):
    return [(chat.name, chat.text) for chat in call.chat.messages]


def while_running(call, script, **options):
    """Run the call's loop on this thread, which has the OpenGL context, until `script` has ended on another."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as other:
        (done := other.submit(script)).add_done_callback(lambda _: stop.set())
        run(call, Options(headless=True, **options), stop)
    done.result()


def test_chat_reaches_everyone_and_late_joiners_and_a_flood_is_contained(room):
    typed(room.guest, "say مرحبا \x1b[2J\u202e<b>")
    room.hears("Guest writes: مرحبا [2J<b>")
    assert "at most 2,000" in typed(room.guest, "say " + "a" * 2001)
    flood = [m.Chat(n.to_bytes(8), "spam") for n in range(2000)]
    assert room.answers_to(SOUND, *flood)[-1] == m.Refusal("flood", m.VERSION)
    room.own.chat.write("still here")
    late = room.call(room.host.invite, "Late", source=None)
    wait_for(lambda: ("Host", "still here") in texts(late) and texts(late) == texts(room.guest), "the history")
    assert texts(late)[0] == ("Guest", "مرحبا [2J<b>") and len(texts(late)) < 30


def test_a_hand_a_reaction_and_the_camera_show_at_the_other_end(room):
    filming = room.guest.drive
    assert "one of: yes" in typed(room.guest, "hand", "camera-off", "react shrug", "react clap")
    wait_for(lambda: (now := seat(room.own, "Guest")).reaction == "clap" and now.camera_off, "the reaction")
    room.hears("Guest has raised a hand")
    wait_for(lambda: not seat(room.own, "Guest").presence.face.any(), "the face to rest")
    assert room.guest.drive is not filming and "hand raised" in typed(room.own, "who")
    typed(room.guest, "hand-down", "camera-on")
    wait_for(lambda: (now := seat(room.own, "Guest")).presence.face.any() and not now.hand_raised, "the face to move")


def test_the_terminal_gets_advice_on_a_line_of_its_own(room, capfd):
    Console(None, room.guest, threading.Event(), _tell).obey("present gone\x1b.pdf")
    assert capfd.readouterr().err == 'gone\\x1b.pdf: no such file\nPresent one of those, or "screen".\n'


def test_a_camera_that_cannot_open_stays_off(room):
    third = room.call(room.host.invite, "Third", (said := []).append, source="gone.mp4", camera=False)
    third.camera_on = True
    wait_for(lambda: any("camera stays off. gone.mp4" in line for line in said), "the notice")
    assert not third.ended and seat(room.own, "Third").camera_off


def test_recording_starts_and_stops_in_mid_call_and_asks_for_consent(room):
    undecided = room.call(room.host.invite, "Undecided", source=None, notice_s=600)
    recorder = room.call(room.host.invite, "Recorder", source=None)

    def script():
        wait_for(lambda: recorder.newest and recorder.newest.time_s > 1, "the call to have begun")
        typed(recorder, "record")
        room.hears("Recorder is recording")
        wait_for(lambda: sum(each.recordable for each in recorder.newest.room.others) == 2, "consent")
        wait_for(lambda: recorder.stats.drawn_frames > 2, "pictures")
        assert undecided.consent.left_s(0) and "Undecided" not in str(recorder.newest.room.as_recorded())
        typed(recorder, "record-stop")
        room.hears("Recorder has stopped recording")

    while_running(recorder, script)
    with av.open(recorder.kept[0]) as video:
        frames = list(video.decode(video=0))
    assert len(frames) > 2 and frames[0].time < 0.1 and frames[0].width == 1280


def test_calls_that_begin_in_one_second_keep_their_files_apart_and_private(room, monkeypatch):
    monkeypatch.setattr(call_files, "strftime", lambda *_: "one second")
    calls = [room.call(room.host.invite, name, source=None) for name in ("One", "Two")]
    calls[0].chat.write("for the notes")
    wait_for(lambda: all(("One", "for the notes") in texts(call) for call in calls), "the message")
    for files in [call_files.CallFiles(call, Options(), lambda: None) for call in calls]:
        files.close()
    first, second = (call.kept[0].parent for call in calls)
    assert first != second and not first.stat().st_mode & 0o077


def test_the_host_mutes_a_guest_who_can_unmute(room):
    room.guest.audio.muted = False
    assert "Only the host" in typed(room.guest, "mute 1") and "no guest 1" in typed(room.own, "mute 1")
    typed(room.own, "mute 2")
    wait_for(lambda: room.guest.audio.muted, "the muting")
    assert not room.own.audio.muted and "not muted" in typed(room.guest, "unmute")


def test_whoever_waits_gets_nothing_and_gives_nothing_until_they_are_let_in(room):
    room.stack.callback(setattr, room.host, "waiting_room", False)
    room.host.waiting_room = True
    room.own.chat.write("before")
    wanted, unwanted = (room.call(room.host.invite, name, source=None) for name in ("Wanted", "Unwanted"))
    unwanted.chat.write("from outside")
    room.hears("Unwanted is waiting")
    assert "Waiting for the host" in wanted.room().note and not (wanted.members or wanted.chat.messages)
    first, second, invite = *(member.number for member in room.host.waiting), room.host.invite
    assert "turned away" in typed(room.own, f"admit {first}", f"remove {second}") and room.host.invite == invite
    wait_for(lambda: unwanted.ended and seat(wanted, "Host").captured_s and ("Host", "before") in texts(wanted), "both")
    with pytest.raises(VisavisError, match="not let you in"):
        unwanted.check()
    assert "from outside" not in str(texts(room.own)) and not unwanted.chat.messages


def test_a_guest_who_was_gone_for_long_comes_back_to_their_own_seat_and_track(room, monkeypatch, tmp_path):
    monkeypatch.setattr(lobby, "KEEP_SEAT_S", 0)
    third, last = (room.call(room.host.invite, name, notice_s=0) for name in ("Third", "Last"))
    order, dial, awake = [member.number for member in room.host.members], client.dial, threading.Event()

    async def dial_when_awake(*given):
        await asyncio.to_thread(awake.wait, 60)
        return await dial(*given)

    def is_recorded():
        seats = last.newest.room.others if last.newest else ()
        return any(each.name == "Third" and each.recordable and each.captured_s for each in seats)

    def script():
        wait_for(is_recorded, "consent")
        room.host.locked = True
        monkeypatch.setattr(client, "dial", dial_when_awake)
        third._background.soon(third._client._channel.abort)
        wait_for(lambda: len(last.newest.room.others) == 2, "the seat to be vacated")
        third.chat.write("written while away")
        awake.set()
        wait_for(is_recorded, "the return")

    room.stack.callback(setattr, room.host, "locked", False)
    while_running(last, script, record=tmp_path / "call.rec")
    assert [member.number for member in room.host.members] == order
    wait_for(lambda: ("Third", "written while away") in texts(room.guest), "the message")
    names = [person.name for person in load_recording(tmp_path / "call.rec").packets]
    assert sorted(names) == ["Guest", "Host", "Last", "Third"]


def test_a_room_file_carries_a_call_over_a_restart_and_its_board_to_next_week(room, tmp_path):
    hosting = Hosting(address="127.0.0.1", port=0, room=tmp_path / "team.room")

    def draw(call, anchor=BOARD):
        call.page.edit({(key := call.page.new_key()): replace(dot(0), anchor=anchor)})
        return key

    first = room.stack.enter_context(Host(hosting))
    with room.call(first, "Chair", source=None):
        stays, private = room.call(first.invite, "Stays"), room.call(first.invite, "Private", stay_out=True)
        keys = draw(stays), draw(private), draw(stays, on_head("Private"))
        wait_for(lambda: len(stays.page.strokes) == len(private.page.strokes) == 3, "the ink")
        wait_for(lambda: stays._client.now_s() > 1, "a clock that a restart turns back")
    first.close(end=False)
    assert b"Private" not in hosting.room.read_bytes() and not hosting.room.stat().st_mode & 0o077
    meanwhile = draw(stays)
    with Host(hosting) as second:
        chair = room.call(second, "Chair", source=None)
        assert second.invite == first.invite
        wait_for(lambda: chair.page.strokes.keys() == {*keys, meanwhile}, "all the ink")
        for call, name in ((stays, "Chair"), (chair, "Private"), (private, "Stays")):
            wait_for(lambda call=call, name=name: seat(call, name).captured_s and call._client.connected_s, name)
        assert [member.profile.name for member in second.members] == ["Chair", "Stays", "Private"]
    wait_for(lambda: stays.ended, "the end")
    with Host(hosting):
        next_week = room.call(first.invite, "Stays", source=None)
        wait_for(lambda: next_week.page.strokes.keys() == {keys[0], meanwhile}, "the board")


@pytest.mark.parametrize("content", [b"my notes", b"VISAVROM\1\0\0\0", b"VISAVROM\7\0\0\0"])
def test_a_file_that_is_no_room_is_refused_and_left_alone(tmp_path, content):
    (path := tmp_path / "team.room").write_bytes(content)
    with pytest.raises(VisavisError, match=r"not a Visavis room|damaged|newer"):
        Host(Hosting(address="127.0.0.1", port=0, room=path))
    assert path.read_bytes() == content


def slide_at(call):
    """The page that is on the board, by the red of its left half, and whether it may be kept."""
    slide = call.page.board.presented
    return slide and (int(slide.pixels[50, 50, 0]), slide.keep)


def test_slides_turn_for_everyone_keep_their_ink_and_survive_bad_files(room, tmp_path):
    deck, bad = write_pdf(tmp_path / "a deck.pdf", numbered(200)), tmp_path / "bad.pdf"
    bad.write_text("%PDF-1.4 and no more")
    room.stack.callback(room.own.sharing.stop)
    assert "no such file" in typed(room.own, "present gone.pdf", f"present {deck}")
    wait_for(lambda: slide_at(room.guest) == (0, True), "the first page")
    assert "Only whoever presents" in typed(room.guest, "page 2")
    assert "the last is 200" in typed(room.own, "page 201", "page 150", "next", f"present {bad}")
    room.hears("Cannot share")
    late = room.call(room.host.invite, "Late", source=None)
    wait_for(lambda: slide_at(room.guest) == slide_at(late) == (150, True), "the page")
    assert late.sharing.caption == "Host is sharing a deck.pdf, page 151 of 200"
    inked = late.page.board.sheet
    with closing(Session(Outputs(late, Options(headless=True)))) as window:
        drop(window, Path(__file__))
        assert "not a picture, a PDF or a glTF model" in window.message
        drop(window, write_pdf(tmp_path / "other.pdf", numbered(1)))
    room.hears("Late has taken over")
    late.close()
    wait_for(lambda: not (room.guest.page.board.presented or room.own.sharing.presenting), "the end")
    room.own.sharing.present(deck)
    wait_for(lambda: room.own.sharing.presenting, "the deck")
    room.own.sharing.turn_to(151)
    wait_for(lambda: room.guest.page.board.sheet == inked, "the same page's ink")


def test_avatars_wait_while_a_slide_is_arriving_and_then_come(room, tmp_path, monkeypatch):
    arriving = threading.Event()
    arriving.set()
    monkeypatch.setattr(sharing, "LONGEST_PAUSE_S", 600)
    room.call(room.host.invite, "Speaker", source=None, present=write_pdf(tmp_path / "a.pdf", numbered(1)))
    late = room.call(room.host.invite, "Late", source=None)
    wait_for(lambda: slide_at(late), "the slide")
    late.sharing.viewing.receiver.busy = lambda _: arriving.is_set()
    wait_for(lambda: late._client.looks.paused, "the pause")
    room.call(room.host.invite, "Other", source=None, avatar=small_avatar())
    wait_for(lambda: any(each.profile.name == "Other" and each.stocked for each in late.members), "the host's copy")
    wait_for(lambda: seat(late, "Other").note != "connecting", "the link")
    assert seat(late, "Other").note == "avatar 0%"
    arriving.clear()
    wait_for(lambda: seat(late, "Other").person, "the avatar")


@pytest.mark.parametrize("manner", [{"stay_out": True}, {"notice_s": 600}, {"notice_s": 0}])
def test_slides_are_recorded_only_with_their_presenter(room, tmp_path, manner):
    room.call(room.host.invite, "Speaker", source=None, present=write_pdf(tmp_path / "a.pdf", numbered(1)), **manner)
    recorder, agreed = room.call(room.host.invite, "Recorder", source=None), manner == {"notice_s": 0}
    wait_for(lambda: slide_at(recorder) == (0, "stay_out" not in manner), "the slide")

    def script():
        wait_for(lambda: recorder.newest and slide_at(recorder) == (0, agreed), "the recording")
        wait_for(lambda seen=recorder.newest: recorder.newest.time_s > seen.time_s + 0.3, "more frames")

    while_running(recorder, script, record=tmp_path / "call.rec")
    assert bool(load_recording(tmp_path / "call.rec").slides) == agreed


def test_a_presenter_is_told_so_and_stops_sharing_on_leaving(room, tmp_path):
    deck = write_pdf(tmp_path / "deck.pdf", numbered(1))
    presenter = room.call(room.host.invite, "Presenter", (said := []).append, source=None, present=deck)
    wait_for(lambda: "You are sharing deck.pdf." in said, "the notice")
    with closing(Session(Outputs(presenter, Options(headless=True)))) as window:
        window.quitting = True
    assert not presenter.sharing.presenting and typed(presenter, "present-stop") == "You are not sharing."


def test_staying_out_takes_back_the_chat_and_the_slides_from_before(room, tmp_path):
    def kept_chat(call):
        return [text for _, _, text in call_files.noted(call.chat.messages) if text in ("mine", "theirs")]

    shy = room.call(room.host.invite, "Shy", source=None, present=write_pdf(tmp_path / "shy.pdf", numbered(7)))
    wait_for(lambda: slide_at(room.guest) == (0, True), "the slide")
    page, sheet = room.guest.page, room.guest.page.board.sheet
    with closing(Saver(page, tmp_path / "guest.ink")):
        page.edit({(key := page.new_key()): replace(dot(0), anchor=sheet)})
        room.stack.callback(page.edit, {key: None})
        shy.chat.write("mine")
        room.own.chat.write("theirs")
        wait_for(lambda: len(kept_chat(room.guest)) == 2 and load_ink(tmp_path / "guest.ink").pictures, "both kept")
        shy.consent.stay_out = True
        wait_for(lambda: kept_chat(room.guest) == ["theirs"] and not page.board.pictures, "both taken back")
    assert not load_ink(tmp_path / "guest.ink").pictures and key in page.strokes
    shy.close()
    late = room.call(room.host.invite, "Late", source=None)
    wait_for(lambda: {("Shy", "mine"), ("Host", "theirs")} <= set(texts(late)), "the history")
    assert kept_chat(late) == ["theirs"]


def test_a_model_reaches_everyone_as_checked_arrays_and_anyone_turns_it(room, tmp_path, stage):
    def yaw_deg(call):
        exhibit = call.room().exhibit
        return exhibit and round(np.degrees(heading_rad(exhibit.pose.rotation)))

    (path := tmp_path / "pyramid.gltf").write_text(json.dumps(pyramid()))
    room.stack.callback(room.own.sharing.stop)
    room.own.sharing.present(path)
    wait_for(lambda: yaw_deg(room.guest) == 0, "the model")
    typed(room.guest, "next", "next")
    late = room.call(room.host.invite, "Late", source=None)
    wait_for(lambda: yaw_deg(room.own) == yaw_deg(late) == 60, "the turn")
    assert np.ptp(late.room().exhibit.character.figure.vertices, axis=0).max() == pytest.approx(MODEL_SIZE_M)
    assert (stage.picture(late.room(), size=(320, 180))[:, 100:] @ (1, -1, -1) > 100).sum() > 50, "the pyramid is red"
    assert late.room().exhibit.recordable and late.page.model.anchor == room.own.page.model.anchor
    odd = room.client(look=b"look")
    odd.on_sharing = lambda pull: isinstance(pull, m.Pull) and odd.send(m.Piece(odd.number, 0, b"junk", pull.model))
    room.background.soon(odd.set_status, m.Status(share=m.Share(10**6, model_key(b"junk"), "model", "\x1b[2J", 4)))
    room.hears("What Odd shares cannot be shown")
    assert not (room.own.room().exhibit or room.own.ended) and "".join(room.said).replace("\n", "").isprintable()
