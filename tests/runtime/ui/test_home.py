"""The home screen: its state alone, and then the window on a virtual screen, worked with xdotool."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.commands import NO_DISPLAY, eventually, frames_of, started, write_clip
from support.devices import PortAudio
from support.gltf import vrm_doll
from support.screen import virtual_screen
from visavis.capture.video.live import CameraDevice
from visavis.runtime import Call, Host, Hosting, Manner, open_avatar, shipped_avatars
from visavis.runtime.paths import config_folder
from visavis.runtime.ui.home import Home
from visavis.runtime.ui.home_choices import DEMO, Settings, SettingsStore, own_folder, recalled
from visavis.training.enrolment.frames.coach import STEPS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there can a test move the user's folders")

SIZE = (640, 680)  # the screen's, which the window shrinks to
LEFT = SIZE[0] - 380
MAKE_MINE, OPEN_FILE, LEE, VALID = ((LEFT + 62 + 85 * column, 220) for column in range(4))
NAME, HOST, PASTE, JOIN, ALONE = (
    (LEFT + 99, 335),
    (LEFT + 40, 392),
    (LEFT + 252, 435),
    (LEFT + 322, 435),
    (LEFT + 99, 472),
)
START_FILMING, CANCEL = (LEFT + 40, 315), (LEFT + 99, SIZE[1] - 35)
STOP_FILMING = (LEFT + 99, SIZE[1] - 73)
BACK, LEAVE, COPY_INVITE = (SIZE[0] - 140, 25), (SIZE[0] - 35, SIZE[1] - 35), (SIZE[0] // 2, SIZE[1] - 110)
SHOW_CAMERA, MY_LOOK, QR_CODE = (40, 562), (SIZE[0] - 70, 168), (SIZE[0] // 2, SIZE[1] - 148)
BLUE = (33, 120, 199)

# In every process, this takes the place of the package that lists cameras, and plays a video as the camera.
CAMERA = """
import os, time, types, cv2
enumerate_cameras = lambda _: [types.SimpleNamespace(index=0, name="Stand-in", path="/nowhere")]
real = cv2.VideoCapture
class Capture:
    def __init__(self, *_):
        self.video = real(os.environ["FOOTAGE"])
        self.set, self.release = lambda *_: None, self.video.release
    def read(self):
        time.sleep(1 / 10)
        if not self.video.grab():
            self.video.set(cv2.CAP_PROP_POS_FRAMES, 0)
        return self.video.read()
cv2.VideoCapture = Capture
"""
NO_CAMERA = "enumerate_cameras = lambda _: []"


@pytest.fixture(autouse=True)
def a_new_user(in_a_folder_of_its_own, tmp_path):
    os.environ |= {"XDG_CONFIG_HOME": str(tmp_path / "config"), "XDG_DATA_HOME": str(tmp_path / "data")}
    config_folder().mkdir(parents=True)


def settings_file():
    return config_folder() / "settings.json"


def stored():
    return json.loads(settings_file().read_bytes())


@contextmanager
def opened(**values):
    if values:
        settings_file().write_text(json.dumps(values))
    with closing(Home(cameras=list)) as home:
        until(home, lambda: home.preview and home.preview.newest)
        yield home


def until(home, check, patience_s=60):
    def step():
        home.avatar_list.advance()
        home.advance(time.perf_counter())
        return check()

    return eventually(step, patience_s)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_from_notepad_are_read_and_unknown_keys_survive(encoding):
    settings_file().write_bytes('{\r\n "name": "Ζωή",\r\n "future": {"a": [1]}\r\n}\r\n\r\n'.encode(encoding))
    memory = SettingsStore(pytest.fail)
    assert memory.settings.name == "Ζωή"
    SettingsStore(pytest.fail).change(video="a.mp4")  # another window
    memory.change(avatar="valid")
    assert stored() == {"name": "Ζωή", "future": {"a": [1]}, "video": "a.mp4", "avatar": "valid"}


@pytest.mark.parametrize(
    "content", [b"", b'{"name": "A', b"[]", b'{"name": 3}', b'{"source": "x"}', b"\xff\xfe\0", b"[" * 99999], ids=len
)
@pytest.mark.parametrize("while_open", [False, True])
def test_damaged_settings_are_reported_once_and_left_alone(content, while_open):
    settings_file().write_bytes(b"{}" if while_open else content)
    memory = SettingsStore((said := []).append)
    settings_file().write_bytes(content)
    for name in "AB":
        memory.change(name=name)
    assert memory.settings.name == "B" and settings_file().read_bytes() == content
    assert len(said) == 1 and f"{settings_file()}: damaged" in said[0]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(Settings.__struct_fields__), st.text() | st.booleans() | st.lists(st.text())))
def test_any_settings_give_a_source(values):
    settings_file().write_text(json.dumps(values))
    assert recalled(SettingsStore(lambda _: None).settings, [])[0].source


def test_the_camera_is_found_again_by_its_model_and_device():
    first, twin, own = CameraDevice(0, "Built in", "a"), CameraDevice(1, "USB", "b"), CameraDevice(2, "USB", "c")
    remembered = Settings(camera="USB", camera_device="c")

    def found(*cameras, wanted=remembered):
        choice, message = recalled(wanted, cameras)
        return choice.source, "has gone" in message

    assert found(first, twin, own) == ("2", False) and found(first, twin) == ("1", False)
    assert found(first) == ("0", True) and found() == ("demo", True)
    assert found(first, own, wanted=Settings()) == ("0", False)
    assert found(first, wanted=Settings(source="video", video="gone.mp4")) == ("demo", True)


@pytest.mark.slow
def test_what_has_gone_falls_back_with_a_message_and_is_not_forgotten():
    values = {"avatar": "/gone/me.vrm", "opened_avatars": ["/gone/me.vrm"], "camera": "USB"}
    with opened(**values) as home:
        assert home.avatar_list.avatar.name == "lee" and home.source == DEMO
        assert home.avatar_list.paths == list(shipped_avatars().values())
        assert "USB has gone" in home.messages[0] and "me.vrm: no such file" in home.messages[1]
    assert stored() == values


@pytest.mark.slow
def test_a_bad_drop_changes_nothing_and_a_good_one_is_worn_and_listed(data):
    Path("Mine.VRM").write_text(json.dumps(vrm_doll(allowRedistribution=False)))
    with opened(source="demo") as home:
        for name in ("junk.vrm", "junk.mp4"):
            Path(name).write_text("junk")
            home.drop(Path(name))
            until(home, lambda: home.preview and home.messages)
            assert name in home.messages[0] and stored() == {"source": "demo"}
        home.drop(Path("Mine.VRM"))
        until(home, lambda: home.preview.avatars[0].worn)
        home.memory.change(address="127.0.0.1")
        home.host()
        until(home, lambda: home.free)
        assert "licence" in home.messages[0] and not home.ready
    with opened() as home:
        assert home.avatar_list.chosen == home.avatar_list.paths[-1] == Path("Mine.VRM").absolute()
        home.avatar_list.forget(home.avatar_list.chosen)
        until(home, lambda: home.avatar_list.avatar.name == "lee")
        assert len(home.avatar_list.paths) == 2 and Path("Mine.VRM").exists()


@pytest.mark.slow
def test_a_join_that_fails_says_why_and_the_preview_returns():
    with Host(Hosting(address="127.0.0.1", port=0)) as host, opened(source="demo") as home:
        home.join("visavis://127.0.0.1:1/short")
        assert "damaged" in home.messages[0] and home.preview
        host.locked = True
        for way in (host.invite, host.link):
            home.join(f"Read https://a.example/#top and come along: <{way}>!")
            until(home, lambda: home.preview)
            assert "locked" in home.messages[0]


@pytest.mark.slow
def test_enrolment_adds_an_avatar_and_never_replaces_one(data):
    clip = write_clip("me.mkv", frames_of(data / "faces/grid_bbaf2n.mp4")[:48:4])
    own_folder().mkdir(parents=True)
    taken = [own_folder() / f"Zoë {number}.avatar" for number in (1, 2)]
    shutil.copy(shipped_avatars()["lee"], taken[0])
    with opened(name="../Zoë", source="video", video=str(Path(clip).absolute())) as home:
        home.enrol()
        until(home, lambda: home.enrolling and home.enrolling.share)
        assert not home.enrolling.presences(time.perf_counter())
        shutil.copy(taken[0], taken[1])  # meanwhile, from another window
        until(home, lambda: home.enrolling.presences(time.perf_counter()), 200)
        assert not home.enrolling.outcome
        until(home, lambda: "avatar" in stored(), 400)
        assert stored()["avatar"] == str(own_folder() / "Zoë 2-2.avatar") and home.enrolling.drafts == 2
    assert all(path.read_bytes() == shipped_avatars()["lee"].read_bytes() for path in taken)
    assert len(list(own_folder().iterdir())) == 5 and open_avatar(stored()["avatar"]).name.startswith("Zoë")


@pytest.mark.slow
def test_with_no_screen_it_says_so_and_lists_the_commands():
    with started() as process:
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and message.startswith("visavis: cannot open a window") and "enroll" in message


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    if not shutil.which("xclip"):
        pytest.skip("needs xclip")
    with virtual_screen(tmp_path_factory.mktemp("screen"), SIZE) as screen:
        yield screen


def at_home(screen):
    """Whether the button that hosts is there, and enabled."""
    return np.abs(screen.whole()[HOST[::-1]] - BLUE).max() < 30


@contextmanager
def window(screen, cameras=NO_CAMERA, **env):
    Path("stand_ins").mkdir(exist_ok=True)
    Path("stand_ins/cv2_enumerate_cameras.py").write_text(cameras)
    env |= {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    env |= {"PYTHONPATH": str(Path("stand_ins").absolute())}
    eventually(lambda: not screen.whole().any())
    with started(env=screen.env | env) as process:
        eventually(lambda: process.poll() is not None or at_home(screen))
        assert process.poll() is None, process.stderr.read()
        yield process
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=60)[1]
        assert process.returncode == 0 and "Traceback" not in message, message


@contextmanager
def on_clipboard(screen, text):
    command = ["xclip", "-quiet", "-selection", "clipboard"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=screen.env) as owner:
        owner.stdin.write(text.encode())
        owner.stdin.close()
        try:
            eventually(lambda: clipboard(screen) == text)
            yield
        finally:
            owner.kill()


def clipboard(screen):
    return subprocess.run(
        ["xclip", "-o", "-selection", "clipboard"], env=screen.env, capture_output=True
    ).stdout.decode()


def has_message(screen):
    return screen.whole()[18:22, 30 : LEFT - 30].max() < 60


def in_the_viewer(screen):
    """Whether the button that leaves it is there."""
    return screen.whole()[BACK[1], BACK[0] + 110].sum() > 130


def test_the_microphone_is_heard_only_while_it_is_tested(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", card := PortAudio())
    with closing(Home(cameras=list)) as home:
        assert not card.opened
        home.test_microphone(True)
        test = home.microphone_test
        eventually(lambda: test.level > 0.02)
        home.release()
        assert not test.on and card.opened == [0]
        card.unplugged = True
        home.test_microphone(True)
        eventually(lambda: any("would not hear you" in each for each in home.messages))


@pytest.mark.slow
def test_a_room_that_its_host_leaves_stays_open_until_it_is_empty_and_keeps_its_invite():
    def hosted():
        until(home, lambda: home.free)
        home.host()
        until(home, lambda: home.ready)
        return home.room.invite

    settings_file().write_text('{"address": "127.0.0.1", "source": "demo", "keep_room": true}')
    with closing(Home(cameras=list)) as home:
        with Call(invite := hosted(), source=None, manner=Manner(voice=False)) as guest:
            guest.enter()
            home.room.stays_open = True
            home.release()
            until(home, lambda: not guest.members)
            assert hosted() == invite and not guest.ended
            until(home, lambda: [member.number for member in guest.members] == [1])
            home.room.stays_open = True
            home.release()
        until(home, lambda: not home.room)
        assert hosted() == invite


def in_a_call(screen):
    """Whether the red button that leaves it is there."""
    return (screen.whole()[-55:-10, -60:-10] == (245, 97, 89)).all(axis=2).any()


@pytest.mark.slow
def test_choosing_hosting_joining_and_coming_home(screen):
    def name_field():
        return screen.whole()[325:345, LEFT + 66 : LEFT + 120]

    settings_file().write_text('{"address": "127.0.0.1", "source": "demo"}')
    with window(screen):
        screen.click(*VALID)
        eventually(lambda: stored().get("avatar") == "valid" and at_home(screen))
        with on_clipboard(screen, "ليلى 王"):
            empty = name_field()
            screen.click(*NAME)
            # ImGui takes a shortcut only from the second frame after the click.
            eventually(lambda: screen.do("key ctrl+a ctrl+v sleep 0.3") or (name_field() != empty).any())
        screen.click(*HOST)
        eventually(lambda: in_a_call(screen))
        invite = eventually(lambda: screen.click(*COPY_INVITE) or clipboard(screen))
        screen.click(*QR_CODE)
        eventually(lambda: cv2.QRCodeDetectorAruco().detectAndDecode(screen.whole().astype("u1"))[0] == invite)
        with Call(invite, source=None, manner=Manner(voice=False)) as guest:
            eventually(lambda: [(seat.name, bool(seat.person)) for seat in guest.room().others] == [("ليلى 王", True)])
            menu = np.s_[LEAVE[1] - 65 : LEAVE[1] - 45, LEAVE[0] - 90 : LEAVE[0] - 30]
            without_menu = screen.whole()[menu]
            screen.click(*LEAVE)
            # A click before the menu has appeared would land beside it, and close it.
            eventually(lambda: (screen.whole()[menu] - without_menu).max() > 100)
            eventually(lambda: screen.click(LEAVE[0] - 60, LEAVE[1] - 55) or guest.ended)
            eventually(lambda: at_home(screen))

        with Host(Hosting(address="127.0.0.1", port=0)) as host, on_clipboard(screen, f"{host.invite}\r\n"):
            screen.click(*PASTE)
            screen.click(*JOIN)
            eventually(lambda: host.members and in_a_call(screen))
        eventually(lambda: at_home(screen) and has_message(screen))

        screen.click(*ALONE)
        eventually(lambda: in_the_viewer(screen))
        screen.do("key q")
        eventually(lambda: at_home(screen))
    assert stored() == {"address": "127.0.0.1", "source": "demo", "avatar": "valid", "name": "ليلى 王"}


@pytest.mark.slow
def test_a_camera_is_shown_and_filmed_and_cancelling_leaves_nothing(screen, data):
    def shows_the_blue_backdrop(top, bottom):
        part = screen.whole()[top:bottom, 20:50]
        return (part[..., 2] > part[..., 0] + 60).mean() > 0.1

    def ask_for_the_camera():
        eventually(lambda: at_home(screen) and (screen.whole()[590:650, 50:110].min(axis=2) > 200).any())  # landmarks
        assert not shows_the_blue_backdrop(590, 650)
        screen.click(*SHOW_CAMERA)
        eventually(lambda: shows_the_blue_backdrop(590, 650))

    with window(screen, CAMERA, FOOTAGE=str(data / "faces/grid_bbaf2n.mp4")) as process:
        ask_for_the_camera()
        screen.click(*MAKE_MINE)
        eventually(lambda: np.abs(screen.whole()[START_FILMING[::-1]] - BLUE).max() < 30)
        screen.click(*START_FILMING)
        eventually(lambda: not shows_the_blue_backdrop(590, 650))
        eventually(lambda: shows_the_blue_backdrop(275, 300), 180)
        (enroller,) = psutil.Process(process.pid).children()
        assert not any("libtorch" in each.path for each in psutil.Process(process.pid).memory_maps())
        screen.click(*CANCEL)
        ask_for_the_camera()
        assert not enroller.is_running() and not list(own_folder().iterdir())


@pytest.mark.slow
def test_the_enroll_command_guides_in_a_window_and_builds_in_another_process(screen, data):
    def shows_an_avatar():
        return process.poll() is not None or screen.whole()[300:380, 150:230].std((0, 1)).max() > 25

    def rows_of_done():
        return np.flatnonzero(np.abs(screen.whole()[:, SIZE[0] - 45] - BLUE).max(1) < 10)

    Path("cv2_enumerate_cameras.py").write_text(CAMERA)
    quick = "from visavis.training.enrolment.effort import EFFORTS as e; e['default'] = e['first']"
    Path("sitecustomize.py").write_text(quick)
    env = screen.env | {"PYTHONPATH": str(Path.cwd()), "FOOTAGE": str(data / "faces/grid_bbaf2n.mp4")}
    eventually(lambda: not screen.whole().any())
    with started("enroll", "camera", "-o", "me.avatar", env=env) as process:
        assert process.stderr.readline() == "A first avatar is in the window.\n"
        assert not Path("me.avatar").exists()
        eventually(shows_an_avatar)
        screen.click(*STOP_FILMING)
        assert not any("libtorch" in each.path for each in psutil.Process(process.pid).memory_maps())
        eventually(lambda: len(rows_of_done()) > 25, 400)
        screen.click(LEFT + 40, int(np.median(rows_of_done())))
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "a side of the head is guessed" in message, message
    assert sorted(map(str, Path().glob("*.avatar*"))) == ["me.avatar", "me.avatar.html", "me.avatar.png"]


@pytest.mark.slow
def test_with_no_screen_a_camera_gets_its_prompts_as_text(data):
    Path("cv2_enumerate_cameras.py").write_text(CAMERA)
    env = NO_DISPLAY | {"PYTHONPATH": str(Path.cwd()), "FOOTAGE": str(data / "people/glasses.mp4")}
    with started("enroll", "camera", "-o", "me.avatar", env=env) as process:
        said = [line[4:].strip() for line in islice((line for line in process.stderr if line[0] in ">!"), 3)]
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert said == [STEPS[0].prompt, "Sit back until both shoulders show", STEPS[1].prompt]
    assert process.returncode == 130 and not list(Path().glob("*.avatar*"))


@pytest.mark.slow
def test_my_look_is_worked_from_the_keyboard_and_a_shipped_avatar_is_copied(screen):
    def press(keys, shows=False):
        for key in keys.split():
            before = screen.whole()
            screen.do(f"key {key}")
            eventually(lambda: (screen.whole() != before)[:, : LEFT if shows else None].any())  # noqa: B023

    settings_file().write_text('{"source": "demo"}')
    with window(screen):
        screen.click(*MY_LOOK)
        eventually(lambda: not at_home(screen))
        screen.do("mousemove 9 9")
        screen.settled()
        press("Tab")
        press("Right", shows=True)
        press("Tab Tab Tab Tab")
        press("Right Right", shows=True)
        screen.do("keydown shift")
        press("Tab " * 7)  # back past the top of the page, to Save
        screen.do("keyup shift key space")
        eventually(lambda: "avatar" in stored())
    assert Path(stored()["avatar"]).parent == own_folder() and open_avatar(stored()["avatar"]).style.brightness == 0.2
    assert open_avatar("lee").style.brightness == 0


@pytest.mark.slow
def test_the_file_dialog_opens_an_avatar(screen):
    shutil.copy(shipped_avatars()["valid"], path := Path("мой %s.avatar").absolute())
    Path("zenity").write_text(f"#!/bin/sh\necho '{path}'\n")
    Path("zenity").chmod(0o755)
    with window(screen, PATH=f"{Path.cwd()}:{os.environ['PATH']}"):
        screen.click(*OPEN_FILE)
        eventually(lambda: settings_file().exists() and stored().get("avatar") == str(path))


@pytest.mark.slow
def test_a_photo_is_enrolled_and_shown_and_the_camera_stays(data):
    with opened(source="demo") as home:
        home.drop(next((data / "portraits").glob("*.jpg")))
        until(home, lambda: home.messages or (home.enrolling and home.enrolling.outcome), 300)
        assert not home.messages and home.enrolling.photo.ndim == 3
        until(home, lambda: home.enrolling.presences(time.perf_counter()))
        home.release()
        until(home, lambda: home.preview and home.preview.avatars[0].name != "lee")
        assert home.source == DEMO and stored()["source"] == "demo" and Path(stored()["avatar"]).parent == own_folder()


def test_the_virtual_camera_is_switched_on_only_where_there_is_one(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvirtualcam", None)
    with opened(source="voice", virtual_camera=True) as home:
        assert "no virtual camera" in home.messages[0] and not home.options.send
        camera = SimpleNamespace(device="stand-in", close=lambda: None)
        monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=lambda *_, **__: camera))
        home.switch_virtual_camera(True)
        assert home.options.send == ("camera",)


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "sent"), [("camera", "no camera"), ("demo", "demo input")])
def test_a_call_shows_the_demo_only_if_it_was_chosen(chosen, sent):
    with opened(source=chosen, address="127.0.0.1") as home:
        assert home.source == DEMO
        home.host()
        assert until(home, lambda: home.ready).drive.name == sent
