"""What people do in a meeting, through the API and the terminal's commands, on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import av
import pytest
from callbed.network import wait_for
from support.calls import SOUND, Room, seat
from visavis.runtime import Options, run
from visavis.runtime.cli.calls import Console
from visavis.runtime.net import messages as m

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared():
    with ExitStack() as stack:
        yield Room(stack)


@pytest.fixture
def room(shared):
    with ExitStack() as shared.stack:
        shared.said.clear()
        yield shared
    wait_for(lambda: len(shared.own.members) == 1, "the others to leave")


def typed(call, *lines):
    """What the terminal answers."""
    console = Console(call.host, call, threading.Event(), (said := []).append)
    for line in lines:
        console.obey(line)
    return "\n".join(said)


def texts(call):
    return [(chat.name, chat.text) for chat in call.chat.messages]


def while_running(call, script):
    """Run the call's loop on this thread, which has the OpenGL context, until `script` has ended on another."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as other:
        (done := other.submit(script)).add_done_callback(lambda _: stop.set())
        run(call, Options(headless=True), stop)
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
