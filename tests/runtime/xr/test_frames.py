"""Whole frames of VR, from made-up readings: the hands' tools, the pictures, and a runtime's troubles."""

import ctypes
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest
from callbed.network import wait_for
from support.calls import Room, seat
from support.gltf import pyramid
from support.pdf import numbered, write_pdf
from support.screen import virtual_screen
from visavis.capture.xr.reading import XrHand
from visavis.models.face.decoder import FaceDecoder
from visavis.render.gl.context import make_headless_current
from visavis.runtime import Drive, Options, Playback, open_avatar
from visavis.runtime.drawing.seating import NEAREST_M
from visavis.runtime.ink.pen import COLOURS
from visavis.runtime.session.loop import Session
from visavis.runtime.session.outputs import Outputs
from visavis.runtime.xr.display import XrFrame
from visavis.runtime.xr.loader import load_openxr
from visavis.runtime.xr.tools import SIDE_M
from visavis.scene.avatar import ShellLayer
from visavis.scene.errors import VisavisError
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.pose import RigidPose, heading_rad
from xrbed.readings import hand_at, palm_up, reading_at


class Visit:
    def __init__(self, performance):
        make_headless_current()
        self.session = Session(Outputs(performance, Options(headless=True, xr=True)))
        self.xr_frame, self.pen, self.time_s = XrFrame(self.session), self.session.pen, 0.0
        self.frame()

    def frame(self, right=None, left=None, side_px=16, **more):
        self.time_s += 0.02
        self.reading = reading_at(self.time_s, hands=(left, right), **more)
        self.session.advance(self.time_s)
        targets = self.xr_frame.paint(self.reading, 2 * [(side_px,) * 2], time.perf_counter())
        return [target.read()[..., :3].astype(int) for target in targets]

    @property
    def head(self):
        return self.xr_frame.space.in_scene(self.reading.head)

    @property
    def strokes(self):
        return list(self.session.page.strokes.values())

    def draw(self, *points):
        for point in points:
            self.frame(hand_at(point, trigger=1))
        self.frame(hand_at(points[-1]))

    def press(self, name):
        self.frame(left=palm_up())
        menu, buttons = self.xr_frame.tools.menu
        left, top, right, bottom = next(button.box for button in buttons if button.name == name)
        tip = menu.apply(np.array([(left + right - 1) / 2 * SIDE_M, (1 - top - bottom) / 2 * SIDE_M, 0.1]))
        back = self.xr_frame.space.in_scene(RigidPose.identity()).inverse()
        aim = RigidPose(back.rotation @ menu.rotation, back.apply(tip))
        for trigger in (1, 0):
            self.frame(XrHand(hand_at(aim.position).target, aim, trigger), palm_up())

    def close(self):
        self.xr_frame.close()
        self.session.close()


@pytest.fixture
def visit():
    with closing(Visit(Playback(["lee"]))) as visit:
        yield visit


def skin(picture):
    return (picture[..., 0] > 150) & (picture[..., 0] > picture[..., 2] + 35)


@pytest.mark.slow
def test_the_menu_picks_a_colour_erases_undoes_and_leaves_without_drawing(visit):
    line = (0.1, 1.3, -0.4), (0.3, 1.3, -0.4)
    visit.frame(left=hand_at((-0.2, 1.2, -0.3), side=0))
    assert visit.xr_frame.tools.menu is None
    visit.press("red")
    visit.draw(*line)
    assert [stroke.colour for stroke in visit.strokes] == [COLOURS["red"]]
    visit.press("Eraser")
    visit.draw((0.2, 1.35, -0.4), (0.2, 1.3, -0.4))
    assert not visit.strokes
    visit.press("Undo")
    visit.press("Suggest")
    visit.press("Leave")
    assert len(visit.strokes) == 1 and visit.session.assistant.suggesting and not visit.session.quitting
    visit.press("Really leave")
    assert visit.session.quitting


@pytest.mark.slow
def test_in_a_call_the_wearer_reads_the_chat_raises_a_hand_admits_and_turns_a_model(tmp_path):
    (path := tmp_path / "pyramid.gltf").write_text(json.dumps(pyramid()))
    with ExitStack() as stack:
        room = Room(stack)
        visit = stack.enter_context(closing(Visit(room.own)))
        room.host.waiting_room = True
        room.call(room.host.invite, "Late", source=None)
        room.guest.chat.write("hello")
        room.guest.sharing.present(path)
        wait_for(lambda: room.own.chat.messages and room.own.room().exhibit, "the chat and the model")
        for name in ("Hand", "Admit", "Next", "Chat"):
            visit.press(name)
        assert "Guest: hello" in visit.xr_frame._messages(visit.head, 1e9)[0].content
        wait_for(lambda: seat(room.guest, "Host").hand_raised and seat(room.guest, "Late"), "the hand")
        wait_for(lambda: heading_rad(room.guest.room().exhibit.pose.rotation) > 0.5, "the turn")
        visit.press("Chat")
        visit.xr_frame._message_s = visit.xr_frame._hint_ends_s = -np.inf  # or their signs would hide it
        assert (visit.frame(side_px=400)[0] @ (1, -2, -2) > 120).sum() > 50, "the pyramid is red"


@pytest.mark.slow
def test_in_a_call_the_wearer_writes_in_the_chat_and_shares_slides_and_a_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        os.utime(write_pdf(tmp_path / f"deck{number}.pdf", numbered(3)), (4e9 - number,) * 2)
    with ExitStack() as stack:
        stack.enter_context(virtual_screen(tmp_path, (320, 200))).use(monkeypatch)
        room = Room(stack)
        visit = stack.enter_context(closing(Visit(room.own)))
        for name in ("Write", "n", "o", "Cancel", "Write", "o", "k", "k", "Delete", "Space", "Shift", "!"):
            visit.press(name)
        assert visit.xr_frame._messages(visit.head, 1e9)[0].content.endswith("To everyone: ok !|")
        for name in ("Send", "Share", "More"):
            visit.press(name)
        assert not visit.xr_frame._state.signs, "a video must not show the list"
        visit.press("8. deck6.pdf")
        wait_for(lambda: room.own.sharing.presenting, "the deck")
        visit.press("Next")
        wait_for(lambda: room.guest.sharing.caption == "Host is sharing deck6.pdf, page 2 of 3", "the second page")
        for name in ("Stop sharing", "Share", "1. Screen 1 (320x200)"):
            visit.press(name)
        wait_for(lambda: room.guest.sharing.caption == "Host is sharing Screen 1 (320x200)", "the screen")
        assert [chat.text for chat in room.guest.chat.messages] == ["ok !"]


@pytest.mark.slow
def test_the_menu_turns_pages_types_a_note_and_points_at_a_slide_from_afar(visit):
    board, back = visit.session.page.board, visit.xr_frame.space.in_scene(RigidPose.identity()).inverse()
    visit.press("New page")
    visit.press("Note")
    visit.draw(back.apply(board.pose.position))
    for name in ("Shift", "h", "i", "i", "Delete", "Space", "2", "Done"):
        visit.press(name.upper() if name == "h" else name)
    visit.press("Next page")
    assert [(each.anchor, each.text.words) for each in visit.strokes] == [
        ("board", "Hi 2")
    ] and board.sheet == "board:2"
    board.present("slide:a:0", np.zeros((9, 16, 3), np.uint8))
    visit.press("Laser")
    aim = back @ board.pose @ RigidPose(np.eye(3), np.array([0.2, 0.1, 1]))
    visit.frame(XrHand(hand_at(aim.position).target, aim, 1))
    (spot,) = visit.session.page.drafts.values()
    assert spot.anchor == "slide:a:0" and np.allclose(spot.points, (0.2, 0.1, 0))


@pytest.mark.slow
@pytest.mark.parametrize("lose", [lambda visit: visit.frame(), lambda visit: visit.xr_frame.rest()])
def test_a_stroke_is_kept_when_its_hand_or_the_headset_is_lost(visit, lose):
    for x in (0.1, 0.2):
        visit.frame(hand_at((x, 1.3, -0.4), trigger=1))
    lose(visit)
    (stroke,) = visit.strokes
    assert np.ptp(stroke.points, axis=0) == pytest.approx([0.1, 0, 0], abs=1e-3)


@pytest.mark.slow
def test_the_stick_or_the_menu_teleports_and_recentring_comes_home(visit):
    home, level = visit.head.position, (0.2, 1.2, -0.3)
    visit.frame(hand_at(level, stick=(0, 1)))
    visit.frame()
    assert np.allclose(visit.head.position, home), "a hand that is lost must not throw its owner"
    visit.frame(hand_at(level, stick=(0, 1)))
    spot = visit.xr_frame.tools.arc[-1]
    visit.frame(hand_at(level))
    assert spot[2] < home[2] - 2 and np.allclose(visit.head.position, (spot[0], home[1], spot[2]))
    for _ in range(2):
        visit.frame(hand_at(level, stick=(-1, 0)))
    assert np.degrees(heading_rad(visit.head.rotation)) == pytest.approx(-150)
    visit.frame(hand_at(level, recentre=True))
    visit.frame()
    assert np.allclose(visit.head.position, home)
    visit.press("Teleport")
    visit.draw(level)
    assert np.allclose(visit.head.position, (spot[0], home[1], spot[2])) and not visit.strokes


@pytest.mark.slow
def test_each_eye_has_the_face_decoded_for_its_own_view(visit, monkeypatch):
    views, decode = [], FaceDecoder.decode
    monkeypatch.setattr(FaceDecoder, "decode", lambda *given: views.append(given[2]) or decode(*given))
    visit.frame()
    assert np.allclose(np.diff(views, axis=0), [(0.063 / NEAREST_M, 0, 0)], atol=1e-3)


@pytest.mark.slow
def test_the_wearer_sees_their_hands_and_in_the_mirror_their_face_which_the_drive_sends():
    weights = np.where(np.array(ARKIT_NAMES) == "jawOpen", 1.0, np.nan)
    lee = open_avatar("lee")
    # The head is found by its area of skin, so it has neither hair nor glasses.
    top = lee.look.shells.without(*set(ShellLayer) - {ShellLayer.CLOTH})
    bare = replace(lee.look, shells=top, texture=np.full_like(lee.look.texture, (200, 150, 130)))
    with Drive(replace(lee, look=bare, styled=None), source="xr") as drive, closing(Visit(drive)) as visit:
        picture = visit.frame(side_px=200)[0]
        assert 40 < skin(picture)[85:115, 90:115].sum() < 200 and not skin(picture)[:80].any()
        visit.xr_frame.tools.mirror_shown = False
        assert not skin(visit.frame(side_px=200)[0]).any()
        for _ in range(25):  # a hand that is found takes a moment to get there
            visit.frame(hand := hand_at((0.2, 1.5, -0.4)))
        rows, columns = skin(visit.frame(hand, side_px=200)[0]).nonzero()
        assert np.hypot(columns.mean() - 158, rows.mean() - 125) < 20

        def opened():
            visit.frame(weights=weights)
            return np.abs(visit.xr_frame.wearer.presence.face).max() > 0.5

        wait_for(opened, "the jaw to open")
        assert all(each.body for each in visit.session.performance.newest.presences.values())
        visit.xr_frame.rest()
        assert drive.posture is None and drive.input.weights is None


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no OpenXR")
def test_each_trouble_is_told_once_and_only_a_lost_runtime_is_sought_again(monkeypatch):
    load_openxr()
    import xr
    from visavis.runtime.xr import session

    events, told, clock, made = [], [], [0.0], []

    class Scripted(session.XrSession):
        """Its events are real structures, obeyed by the real code."""

        def __init__(self):
            made.append(self)
            if len(made) < 3:
                raise session.NoHeadset("no headset\nConnect it.")
            self.state, self.running, self._present, self._handle = xr.SessionState.IDLE, False, True, None
            self.system, self.close = type("System", (), {"name": "Test", "instance": None}), lambda: None

        def begin_frame(self):
            return self.reading if self.worn else None, False

        def end_frame(self, pictures):
            assert not pictures

    def poll(_):
        if not events:
            raise xr.EventUnavailable
        buffer, event = xr.EventDataBuffer(), events.pop(0)
        ctypes.memmove(ctypes.byref(buffer), ctypes.byref(event), ctypes.sizeof(event))
        return buffer

    def after(*happenings, tracked=True):
        told.clear()
        events.extend(
            xr.EventDataSessionStateChanged(state=xr.SessionState[each]) if isinstance(each, str) else each
            for each in happenings
        )
        for _ in range(2):
            clock[0] += 3
            Scripted.reading = replace(reading_at(0), tracked=tracked)
            linked.begin_frame()
        return " ".join(told)

    for name, act in {"poll_event": poll, "begin_session": lambda *_: None, "end_session": lambda _: None}.items():
        monkeypatch.setattr(xr, name, act)
    monkeypatch.setattr(session, "XrSession", Scripted)
    monkeypatch.setattr(session, "perf_counter", lambda: clock[0])
    linked = session.XrConnection(told.append, needed=True, way_back="")
    assert after() == "Waiting for VR: no headset. Connect it."
    assert after("READY", "FOCUSED") == "In VR, on Test."
    assert after(tracked=False).count("lost tracking") == 1 and after() == "In VR, on Test."
    for off, on in (
        (
            [xr.EventDataUserPresenceChangedEXT(is_user_present=0)],
            [xr.EventDataUserPresenceChangedEXT(is_user_present=1)],
        ),
        (["STOPPING", "IDLE"], ["READY", "VISIBLE"]),
    ):
        assert after(*off).count("headset is off") == 1 and not linked.worn
        assert after(*on) == "In VR, on Test." and linked.worn
    assert "has stopped" in after("LOSS_PENDING") and len(made) == 4
    assert "closed VR" in after("EXITING") and not after() and len(made) == 4
    linked.retry()
    assert after("READY", "FOCUSED") == "In VR, on Test."


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no OpenXR")
@pytest.mark.parametrize(("command", "status"), [("view lee", 1), ("host --address 127.0.0.1 --no-voice", 0)])
def test_with_no_runtime_a_command_says_so_and_a_call_goes_on(tmp_path, command, status):
    arguments = [sys.executable, "-m", "visavis.runtime", *command.split(), "--xr", "--headless", "--seconds", "60"]
    environment = os.environ | {"XR_RUNTIME_JSON": str(tmp_path / "none.json")}
    with subprocess.Popen(arguments, env=environment, stdin=-1, stdout=-1, stderr=-1, text=True) as process:
        before = list(takewhile(lambda line: "no OpenXR runtime answers" not in line, process.stderr))
        after = process.stderr.readlines() if status else process.communicate("quit\n")[1].splitlines()
    assert process.returncode == status and len(after) == status
    assert not before if status else "You are in the call" in before[-1]


def test_macos_is_told_that_it_has_no_openxr(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(VisavisError, match="macOS has no OpenXR"):
        load_openxr()
