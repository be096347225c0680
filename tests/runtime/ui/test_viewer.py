"""The viewer in a real window on a virtual screen, worked with xdotool."""

import json
import os
import re
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.commands import covered, eventually, frames_of, started, write_clip
from support.pen import inked
from support.screen import HEIGHT, PANEL, WIDTH, apart, virtual_screen
from visavis.runtime import Drive, Options, Playback, run, shipped_avatars
from visavis.runtime.ink.pen import COLOURS
from visavis.runtime.session.loop import Session
from visavis.runtime.session.outputs import Outputs
from visavis.runtime.ui.viewer import drop
from visavis.scene.ink.files import load_ink

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_a_folder_of_its_own")]

LATENT_HEADER_Y, ROW = 310, 28


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    """It is exactly as large as the window."""
    with virtual_screen(tmp_path_factory.mktemp("screen"), (WIDTH + PANEL, HEIGHT)) as screen:
        yield screen


def end(process, screen):
    screen.do("key q")
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "Traceback" not in message, message


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    path = tmp_path_factory.mktemp("take") / "take.rec"
    with Drive(source=None) as demo:
        run(demo, Options(headless=True, seconds=6, record=path))
    return path


@pytest.mark.newest
def test_mouse_keys_and_screenshots(screen):
    with screen.showing("view", "lee") as process:
        front = screen.settled()
        assert 0.15 < covered(front).mean() < 0.7
        screen.do("mousedown 1 sleep 0.1 mousemove 80 200 sleep 0.1 mousemove 30 210 sleep 0.1 mouseup 1")
        turned = screen.settled(unlike=front)
        screen.do("key m")
        assert apart(screen.settled(unlike=turned)[:, ::-1], turned) < 0.5
        screen.do("key m key r click --repeat 4 4")
        eventually(lambda: covered(screen.picture())[:180].mean() > 1.6 * covered(front)[:180].mean())
        screen.do("key r key 2")
        eventually(
            lambda: (screen.picture() - front)[covered(front), 2].mean() > 10 > apart(screen.picture()[:40], front[:40])
        )
        screen.do("key 1 key s")
        eventually(lambda: list(Path().iterdir()))
        screen.do("key s")
        eventually(lambda: len(list(Path().iterdir())) == 2)
        end(process, screen)
    for path in Path().iterdir():  # and no imgui.ini
        assert np.array_equal(cv2.imread(str(path))[: HEIGHT - 50, :, ::-1], front)


@pytest.mark.parametrize("header", [0, 1], ids=["latent", "arkit"])
def test_a_slider_moves_the_face_and_an_idle_viewer_draws_nothing(screen, header):
    with screen.showing("view", "lee") as process:
        rest = screen.settled()
        top = LATENT_HEADER_Y + ROW * header
        screen.click(WIDTH + 140, top)
        screen.click(WIDTH + PANEL - 30, top + ROW)
        moved = screen.settled(unlike=rest)
        assert np.array_equal(moved[:40], rest[:40])
        # The frame-time plot would move with any further frame.
        eventually(lambda: np.array_equal(screen.whole(), time.sleep(0.6) or screen.whole()))
        end(process, screen)


def test_the_timeline_pauses_and_scrubs(screen, take):
    with screen.showing("view", take) as process:
        first = screen.picture()
        eventually(lambda: apart(screen.picture(), first) > 0.5)
        screen.click(40, HEIGHT - 20)
        paused = screen.settled()
        screen.click(WIDTH - 30, HEIGHT - 20)
        late = screen.settled(unlike=paused)
        screen.do("key space")
        eventually(lambda: apart(screen.picture(), late) > 0.5)
        end(process, screen)


def test_a_window_writes_every_frame_of_a_file_and_ends_with_it(screen, data):
    source = write_clip("%s%n##.mkv", frames_of(data / "faces/grid_bbaf2n.mp4")[:20])
    options = "--view", "source", "--out", "a.mkv", "--stats", "a.json"
    with started("drive", "--source", source, *options, env=screen.env) as process:
        assert process.wait(120) == 0, process.stderr.read()
    assert np.shape(frames_of("a.mkv")) == (20, 288, 360, 3)
    assert json.loads(Path("a.json").read_text())["stages_ms"].keys() >= {"track", "solve", "draw", "interface"}


def test_ctrl_c_closes_the_demo_and_its_recording(screen):
    with screen.showing("demo", "--seconds", 9999, "--record", "a.rec") as process:
        eventually(lambda: (screen.whole()[20:160, WIDTH:, 2] > 200).sum() > 100)  # the landmarks in the inset
        screen.do("key c")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not Playback(["a.rec"]).notes


MIXED = """
from visavis.runtime import *
from visavis.runtime.cli import main
stage, playback = Stage.headless(), Playback(["lee"])
before = stage.picture(playback.at(0))
assert main(["doctor"]) == 0 and run(playback, Options(seconds=0.2))["drawn_frames"]
assert (stage.picture(playback.at(0)) == before).all()
"""


def test_windows_and_windowless_drawing_mix_in_one_process(screen):
    with started(env=screen.env, command=[sys.executable, "-c", MIXED]) as process:
        assert process.wait(120) == 0, process.stderr.read()


# xdotool cannot start a drag, so on each signal this calls what the viewer gave GLFW to call.
DROPPING = """
import os, pathlib, signal, sys
import imgui_bundle, glfw
from visavis.runtime.cli import main
register, names = glfw.set_drop_callback, os.environ["DROPS"].split(os.pathsep)
def listen(window, dropped):
    register(window, dropped)
    signal.signal(signal.SIGUSR1, lambda *_: dropped(window, [names.pop(0)]))
glfw.set_drop_callback = listen
sys.exit(main())
"""


def test_a_bad_drop_shows_a_message_and_a_good_one_opens(screen, take, monkeypatch):
    Path("%n\x1b.rec").write_text("junk")
    monkeypatch.setitem(screen.env, "DROPS", os.pathsep.join(["%n\x1b.rec", str(take)]))
    with screen.showing("view", "lee", command=[sys.executable, "-c", DROPPING]) as process:
        alone = screen.settled()
        process.send_signal(signal.SIGUSR1)
        eventually(lambda: screen.picture()[50:70].mean() < alone[50:70].mean() - 10)
        process.send_signal(signal.SIGUSR1)
        eventually(lambda: apart(screen.picture()[150:], alone[150:]) > 5)
        end(process, screen)


def test_what_each_kind_of_dropped_file_does(data, take):
    with closing(Session(Outputs(Playback([take]), Options()))) as session:

        def names():
            session.advance(time.perf_counter())
            return [person.name for person in session.room_at(time.perf_counter()).presences]

        (name,) = names()
        drop(session, shipped_avatars()["lee"])
        assert names() == [name, name]
        drop(session, Path("missing.mp4"))
        assert "missing.mp4" in session.message and names() == [name, name]
        drop(session, data / "faces/pyfeat_webcam.mp4")
        assert eventually(names) == [name]
        before = session.performance.avatars
        drop(session, shipped_avatars()["lee"])
        assert len(before) == 1 and session.performance.avatars != before
        drop(session, Path(write_clip("wall.mkv", [np.zeros((64, 64, 3), np.uint8)] * 2)))
        eventually(lambda: names() is not None and "no face" in session.message)
        assert not session.ended
        drop(session, take)
        assert session.performance.timeline and names() == [name]


def test_the_timeline_loops_when_watched_and_ends_when_written(take):
    playback = Playback([take])
    for options, ends in ((Options(), False), (Options(out="a.mp4"), True)):
        playback.start(options, lambda: None)
        times_s = []
        for now_s in np.arange(0, 6.5, 0.1):
            times_s += [moment.time_s for moment in playback.advance(now_s)]
        once = [moment.time_s for moment in playback.moments()]
        assert times_s[: len(once)] == once and playback.finished == ends == (times_s == once)


@pytest.mark.newest
def test_the_mouse_draws_erases_and_undoes_and_the_ink_is_there_next_time(screen):
    def blue():
        return inked(screen.picture())

    with screen.showing("view", "lee", "--ink", "a.ink") as process:
        front = screen.settled()
        screen.do("key p")
        eventually(lambda: (screen.whole()[170:200, WIDTH:] == COLOURS["blue"][:3]).all(axis=2).any())
        screen.do("mousemove 20 320 mousedown 1 mousemove 90 330 mousemove 220 320")
        eventually(lambda: blue()[315:335, 200].any())  # while the button is still down
        screen.do("mouseup 1 key e")
        eventually(lambda: Path("a.ink").exists() and load_ink("a.ink").strokes)
        eventually(lambda: screen.do("mousemove 120 300 mousedown 1 mousemove 120 345 mouseup 1") or not blue().any())
        screen.do("key ctrl+z")
        eventually(lambda: blue().any())
        assert apart(screen.picture()[150:280], front[150:280]) < 1  # and the view has not turned
        process.kill()
    with screen.showing("view", "lee", "--ink", "a.ink") as process:
        # So quick a stroke is thin, and tapers, so it may cover no pixel of a column whole.
        eventually(lambda: (screen.picture()[315:335, 50:190, 2] > 170).any(axis=0).all())
        screen.do("key b")
        eventually(lambda: (screen.picture()[200, 110:220] == 255).all())
        end(process, screen)


def test_typing_on_the_board_sets_off_no_shortcut_and_the_toolbar_adds_a_page(screen):
    def saved():
        strokes = load_ink("a.ink").strokes if Path("a.ink").exists() else ()
        return [(stroke.anchor, stroke.text and re.sub("q+", "q", stroke.text.words)) for stroke in strokes]

    with screen.showing("view", "--ink", "a.ink") as process:
        screen.do("key Tab")
        eventually(lambda: (screen.whole()[200, WIDTH + 100] == 255).all())
        screen.do("key j")
        screen.settled()
        screen.click(150, 170)
        eventually(lambda: screen.whole()[140, 150, 0] < 200)
        # The field takes the keyboard a frame after the note shows, so Q is pressed until a letter shows.
        eventually(lambda: screen.do("key q") or screen.whole()[155:185, 130:170].max(axis=2).min() < 100)
        screen.do("type uip")
        screen.do("key Return")
        eventually(lambda: saved() == [("board", "quip")])
        screen.click(WIDTH + PANEL - 60, 20)
        eventually(lambda: (screen.whole()[140, 150] == 255).all())
        drawing = "key p mousemove 100 200 sleep 0.3 mousedown 1 mousemove 200 220 mouseup 1 sleep 0.2"
        eventually(lambda: screen.do(drawing) or saved()[:2] == [("board", "quip"), ("board:2", None)])
        end(process, screen)


def test_the_windows_x_asks_before_it_loses_ink(screen):
    (folder := Path("stick")).mkdir()
    with screen.showing("view", "lee", "--ink", folder / "a.ink") as process:
        front = screen.settled()
        folder.rmdir()
        screen.do("key p mousedown 1 sleep 0.1 mousemove 80 200 sleep 0.1 mousemove 30 210 sleep 0.1 mouseup 1")
        told = screen.settled(unlike=front)
        screen.close_window()
        screen.settled(unlike=told)
        assert process.poll() is None
        screen.close_window()
        assert "unsaved-" in process.communicate(timeout=60)[1]
