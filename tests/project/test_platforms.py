"""What the code does for Windows and macOS, as far as it can be tried on another system."""

import ctypes
import io
import re
import subprocess
import sys
import threading
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT
from visavis.capture.video.live import CameraDevice, open_camera
from visavis.runtime.cli import main, prepare_process
from visavis.runtime.paths import check_destinations
from visavis.scene.errors import VisavisError
from visavis.scene.storage import files

SOURCES = {path: path.read_text("utf-8") for top in ROOT.glob("*/__init__.py") for path in top.parent.rglob("*.py")}


def test_only_opengl_3_3_is_used_which_macos_has():
    versions = ("1_0", "1_1", "1_2", "1_3", "1_4", "1_5", "2_0", "2_1", "3_0", "3_1", "3_2", "3_3")
    known = {name for version in versions for name in vars(import_module(f"OpenGL.GL.VERSION.GL_{version}"))}
    used = {name for text in SOURCES.values() for name in re.findall(r"\bGL\.((?:gl|GL_)\w+)", text)}
    assert len(used) > 50 and used - known == set()
    assert {version for text in SOURCES.values() for version in re.findall(r"#version (\d+)", text)} == {"330"}


def test_no_path_goes_to_opencv_which_misreads_most_letters_on_windows():
    assert [path.name for path, text in SOURCES.items() if re.search(r"cv2\.(imread|imwrite)\(", text)] == []


@pytest.mark.parametrize("name", ["con.png", "NUL", "Com1 .rec", "take:1.mp4", "what?.svg", "notes."])
def test_a_name_that_windows_takes_for_something_else_is_refused_there(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    check_destinations([tmp_path / "console.png", tmp_path / "com10.rec", tmp_path / "李 é.mp4"], [])
    with pytest.raises(VisavisError, match="Windows does not allow"):
        check_destinations([tmp_path / name], [])


def test_two_outputs_that_differ_only_in_case_are_one_on_macos(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(VisavisError, match="two outputs"):
        check_destinations([tmp_path / "a.json", tmp_path / "A.JSON"], [])


def test_a_file_that_a_virus_scanner_holds_is_replaced_once_it_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "in use")] * 2, Path.replace

    def busy(path, target):
        if refusals:
            raise refusals.pop()
        replace(path, target)

    monkeypatch.setattr(files, "_BUSY_WAITS_S", (0, 0))
    monkeypatch.setattr(Path, "replace", busy)
    with files.written_whole(tmp_path / "a.txt") as scratch:
        scratch.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


def test_redirected_output_is_utf_8_on_windows_and_timers_are_fine(monkeypatch):
    periods, stream = [], io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(winmm=SimpleNamespace(timeBeginPeriod=periods.append)), False)
    with monkeypatch.context() as patch:
        for name, value in {"platform": "win32", "stdout": stream, "stderr": None}.items():
            patch.setattr(sys, name, value)
        prepare_process()
    stream.write("李")
    assert (stream.buffer.getvalue(), periods) == ("李".encode(), [1])


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_output_that_finds_no_room_ends_with_one_line(tmp_path):
    assert main(["ink", "write", "hi", "-o", str(tmp_path / "a.inkml")]) == 0
    command = [sys.executable, "-m", "visavis.runtime", "ink", "read", tmp_path / "a.inkml"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "visavis: No space left on device\n")


@pytest.mark.parametrize("granted", [True, False])
def test_a_camera_waits_for_the_users_answer_to_macos(granted, monkeypatch):
    answered = threading.Event()

    def ask(kind, take):
        threading.Timer(0.05, lambda: (answered.set(), take(granted))).start()

    def pictures(camera):
        yield from [np.zeros((2, 2, 3), np.uint8)] * answered.is_set()

    device = SimpleNamespace(requestAccessForMediaType_completionHandler_=ask)
    monkeypatch.setitem(sys.modules, "AVFoundation", SimpleNamespace(AVCaptureDevice=device, AVMediaTypeVideo="vide"))
    monkeypatch.setattr(sys, "platform", "darwin")
    with nullcontext() if granted else pytest.raises(VisavisError, match="Privacy & Security"):
        open_camera(None, lambda: [CameraDevice(0, "FaceTime", "")], pictures).close()
