"""The commands as a user runs them. The other runtime tests borrow this file's helpers."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import psutil
import pytest
from support.commands import NO_DISPLAY, SMALL, VISAVIS, eventually, frames_of, refusal, started
from visavis.runtime import Playback, shipped_avatars
from visavis.runtime.cli import main

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")


def has_packets(pattern):
    return any(b"FACE\0\0\x30\0\0\0" in path.read_bytes()[-200:] for path in Path().glob(pattern))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("enroll", "required"),
        ("demo --size 0x0", "each side"),
        ("demo --size 99999x16", "each side"),
        ("demo --size big", "big is not a size"),
        ("demo --seconds nan", "seconds nan"),
        ("demo --seconds -1", "seconds -1"),
        ("demo --view inf", "view inf"),
        ("demo --view left", "left is neither"),
        ("demo --out a.gif", "a.gif: the name must end in .png"),
        ("demo --record a.mp4", "a.mp4: the name must end in .rec"),
        ("demo --stats me.avatar", "me.avatar: the name must end in .json"),
        ("demo --out nowhere/a.mp4", "a.mp4: cannot write"),
        ("demo --stats .", "it is a folder"),
        ("demo --out a.mp4 --stats ./a.mp4", "named for two outputs"),
        ("view nobody", "shipped avatars are: lee"),
        ("view junk.rec", "junk.rec: not a Visavis recording"),
        ("view junk.mp4", "junk.mp4: not an avatar, recording"),
        ("view newer.avatar", "newer Visavis"),
        ("drive junk.rec --source junk.mp4", "junk.rec: not a Visavis avatar"),
        ("drive --source junk.mp4", "junk.mp4: "),
        ("drive --source missing.mp4", "missing.mp4: cannot read"),
        ("enroll junk.mp4 -o me.avatar", "--force"),
        ("enroll junk.mp4 -o junk.mp4", "must end in .avatar"),
        ("enroll junk.mp4 -o nowhere/me.avatar", "cannot write"),
        ("enroll me.avatar -o me.avatar --force", "is also an input"),
        ("enroll junk.mp4 -o new.avatar --seconds inf", "seconds inf"),
    ],
)
def test_bad_input_ends_in_a_short_message_and_touches_no_file(capfd, line, cause):
    for name in ("junk.rec", "junk.mp4", "me.avatar"):
        Path(name).write_text("not what its name says")
    Path("newer.avatar").write_bytes(b"VISAVATR\x63\0\0\0")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal(capfd, *line.split(), *["--headless"] * line.startswith(("d", "v")))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_no_input_is_overwritten_under_any_name(capfd, data):
    shutil.copyfile(data / "faces/pyfeat_webcam.mp4", "in.mp4")
    Path("soft.mp4").symlink_to("in.mp4")
    os.link("in.mp4", "hard.mp4")
    for name in ("in.mp4", "soft.mp4", "hard.mp4"):
        assert "is also an input" in refusal(capfd, "drive", "--source", "in.mp4", "--headless", "--out", name)
    assert main(["view", "lee", "--headless", "--record", "a.rec"]) == 0
    assert "is also an input" in refusal(capfd, "view", "a.rec", "--headless", "--record", "a.rec")


def test_missing_opengl_is_explained(capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "visavis.render.gl.objects", None)
    assert "apt install" in refusal(capfd, "demo", "--headless", "--out", "a.png")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize(("option", "name"), [("--out", "a.mp4"), ("--out", "a.mkv"), ("--record", "a.rec")])
def test_a_full_disk_is_explained_and_keeps_the_earlier_file(option, name):
    Path(name).write_text("earlier")
    limited = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", *VISAVIS]
    env = NO_DISPLAY | {"MESA_SHADER_CACHE_DISABLE": "true", "PYTHONDONTWRITEBYTECODE": "1"}
    with started("demo", *SMALL, "--seconds", 3, option, name, command=limited, env=env) as process:
        message = process.communicate(timeout=120)[1]
    message = re.sub(r"\.partial-\w+", "", message)  # a recording grows beside the earlier one
    assert process.returncode == 1 and re.fullmatch(f"visavis: {name}: cannot write: .*\n", message)
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_names_stay_plain_text(capfd):
    message = refusal(capfd, "view", "[red]%s\x1b[2J\n\n\a.rec")
    assert "[red]%s\\x1b[2J" in message and message.replace("\n", "").isprintable()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_it_says_what_to_do():
    with started("demo", "--record", "a.rec") as process:
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and len(message.splitlines()) == 2 and "--headless" in message
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_every_file(number):
    Path("a.rec").write_text("earlier")
    with started("demo", *SMALL, "--seconds", 9999, "--out", "a.mp4", "--record", "a.rec", "--stats", "a.json") as run:
        eventually(lambda: has_packets("a.partial-*.rec"))
        run.send_signal(number)
        assert run.wait(60) == 0
    playback = Playback(["a.rec"])
    assert json.loads(Path("a.json").read_text())["frames"] == len(frames_of("a.mp4")) == len([*playback.moments()]) > 0
    assert not playback.notes and len(list(Path().iterdir())) == 4
    assert Path("a.earlier.rec").read_text() == "earlier"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov"])
def test_a_killed_video_plays_up_to_the_cut(name):
    with started("demo", *SMALL, "--seconds", 9999, "--out", name, "--record", "a.rec"):
        eventually(lambda: has_packets("a.rec") and Playback(["a.rec"]).duration_s > 4)
    with av.open(name) as video:
        times_s = [frame.time for packet in video.demux(video=0) if not packet.is_corrupt for frame in packet.decode()]
    assert Playback(["a.rec"]).duration_s - 1.5 < times_s[-1] < len(times_s) / 25


@pytest.mark.slow
def test_a_live_video_keeps_the_earlier_one(capfd):
    Path("a.mp4").write_text("earlier")
    assert main(["drive", "--source", "none", "--no-voice", *SMALL, "--seconds", "0.2", "--out", "a.mp4"]) == 0
    assert frames_of("a.mp4") and Path("a.earlier.mp4").read_text() == "earlier"
    assert "a.earlier.mp4" in capfd.readouterr().err


@pytest.mark.parametrize(("name", "kind"), [("v1.rec", "a recording"), ("v1.avatar", "an avatar"), ("v1.ink", "ink")])
def test_a_file_of_ours_that_is_no_source_is_called_what_it_is(capfd, name, kind):
    Path(name).write_text("sound")
    assert f"this is {kind}, and not a video" in refusal(capfd, "drive", "--headless", "--source", name)


@pytest.mark.slow
def test_a_recording_survives_a_crash_and_an_earlier_video_does_too(capfd):
    Path("a.mp4").write_text("earlier")
    with started("demo", *SMALL, "--seconds", 9999, "--out", "a.mp4", "--record", "a.rec"):
        eventually(lambda: has_packets("a.rec"))
    assert Path("a.mp4").read_text() == "earlier"
    assert main(["view", "a.rec", *SMALL, "--out", "a.png"]) == 0
    assert "a.rec: cut short" in capfd.readouterr().err


WATCHED = """
import sys
seen = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and seen.append(event))
from visavis.runtime.cli import main
try:
    status = main()
except SystemExit as stop:
    status = stop.code
print("RESULT", status, *seen, *{name.split(".")[0] for name in sys.modules}, file=sys.stderr)
"""


def watched(*arguments, env=NO_DISPLAY):
    """The top-level modules that a command loads; it must succeed and open no connection, in Python or natively."""
    with started(*arguments, env=env, command=[sys.executable, "-c", WATCHED]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # it may have ended meanwhile
                assert not psutil.Process(process.pid).net_connections("inet")
            time.sleep(0.02)
        status, *names = process.stderr.read().split("RESULT")[1].split()
    assert status == "0" and not [name for name in names if name.startswith("socket.")]
    return set(names)


def test_help_loads_no_large_library():
    assert not watched("--help") & {"numpy", "cv2", "OpenGL", "rich", "torch"}


@pytest.mark.slow
def test_no_window_call_or_export_starts_by_loading_scipy():
    modules = ", ".join(
        f"visavis.runtime.{name}" for name in ("ui.viewer", "session.drive", "call.call", "session.export")
    )
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'scipy' not in sys.modules"], check=True)


@pytest.mark.slow
def test_the_demo_needs_no_tracker_torch_or_connection():
    modules = watched("demo", *SMALL, "--seconds", 1, "--out", "a.mp4", env=NO_DISPLAY | {"VISAVIS_MODELS": "nowhere"})
    assert "onnxruntime" in modules and not modules & {"torch", "ai_edge_litert", "mediapipe", "truststore"}
    frames = frames_of("a.mp4")
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 20


@pytest.mark.slow
def test_drive_and_view_load_no_torch_and_with_no_out_no_opengl(data):
    source = data / "faces/pyfeat_webcam.mp4"
    assert not watched("drive", "--source", source, "--headless", "--record", "a.rec") & {
        "torch",
        "OpenGL",
        "mediapipe",
    }
    assert "torch" not in watched("view", "a.rec", "lee", *SMALL, "--seconds", 0.2, "--out", "a.png")


@pytest.mark.slow
@pytest.mark.newest
def test_doctor_covers_every_topic_and_says_how_to_mend():
    env = NO_DISPLAY | {"VISAVIS_MODELS": "nowhere"}
    done = subprocess.run([*VISAVIS, "doctor"], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and not done.stderr, done
    topics = set(re.findall(r"^(?:ok|note|warn) +(\w+)", done.stdout, re.MULTILINE))
    assert topics == {
        "Cameras",
        "Meetings",
        "OpenGL",
        "Window",
        "Models",
        "Avatars",
        "Engines",
        "Audio",
        "OpenXR",
        "TensorRT",
    }
    assert "unset VISAVIS_MODELS" in done.stdout and "docs/start.md" in done.stdout


def test_enroll_reports_progress_and_replaces_only_by_force(capfd, monkeypatch):
    def train(source, out, quality, seconds, height_m, progress, *others):
        progress("[bold]Fitting", 0.5)
        out.write_text(f"{source} {quality} {seconds} {height_m}")
        return SimpleNamespace(avatar_path=out, report_path=f"{out}.html", verdict="Good.", notes=["Turn your head."])

    monkeypatch.setattr("visavis.training.enrolment.enroll.enroll", train)
    Path("me.avatar").write_text("earlier")
    assert (
        main(
            ["enroll", "in.mp4", "-o", "me.avatar", "--force", "--quality", "best", "--seconds", "5", "--height", "1.6"]
        )
        == 0
    )
    assert Path("me.avatar").read_text() == "in.mp4 best 5.0 1.6"
    assert re.search(
        r"50% \[bold\]Fitting, estimating time\nTurn your head.\nGood.\nWrote me.avatar", capfd.readouterr().err
    )


@pytest.mark.slow
def test_ctrl_c_during_enrolment_keeps_the_earlier_avatar(data):
    shutil.copyfile(shipped_avatars()["lee"], "me.avatar")
    with started("enroll", data / "faces/liveportrait_d19.mp4", "-o", "me.avatar", "--force") as process:
        assert "%" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Traceback" not in message and "interrupted" in message
    assert [path.read_bytes() for path in Path().iterdir()] == [shipped_avatars()["lee"].read_bytes()]
