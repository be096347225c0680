"""Exported avatars and recordings, as Khronos' validator, three.js and our own reader see them."""

import base64
import json
import os
import queue
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT
from visavis.runtime import Playback, Stage, View, open_avatar
from visavis.runtime.cli import main
from visavis.runtime.moment import at_rest
from visavis.scene.avatar import HAIR_SPRINGS, ShellLayer
from visavis.scene.body.figure import BONE_COUNT
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.storage.avatar_file import save_avatar
from visavis.scene.storage.recording import Person

pytestmark = pytest.mark.slow

WEB = ROOT / "tests/web"
needs_web = pytest.mark.skipif(
    not (shutil.which("node") and shutil.which("chromium") and (WEB / "node_modules").is_dir()),
    reason="needs Node.js and Chromium, which `scripts/test.py --with-servers` sets up",
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert not main(["drive", "--source", "demo", "--headless", "--seconds", "2", "--record", f"{folder}/take.rec"])
    for file, out in (("valid", "me.vrm"), ("valid", "me.glb"), (f"{folder}/take.rec", "take.glb")):
        assert not main(["export", file, "-o", f"{folder}/{out}"])
    return folder


def errors(*files):
    return json.loads(subprocess.run(["node", WEB / "validate.js", *files], capture_output=True, check=True).stdout)


@needs_web
def test_exports_pass_the_validator(exported, swinging):
    assert errors(swinging, *(exported / name for name in ("me.vrm", "me.glb", "take.glb"))) == []


@needs_web
def test_a_recording_of_a_vrm_and_ink_pass_the_validator(data, tmp_path):
    godette = str(data / "avatars/godette/Godette_vrm_v4.vrm")
    assert not main(
        ["drive", godette, "--source", "demo", "--headless", "--seconds", "0.2", "--record", f"{tmp_path}/a.rec"]
    )
    assert not main(["export", f"{tmp_path}/a.rec", "-o", f"{tmp_path}/a.glb"])
    assert not main(["export", str(data / "ink/samples/sketch1.tilt"), "-o", f"{tmp_path}/ink.glb"])
    assert errors(tmp_path / "a.glb", tmp_path / "ink.glb") == []


@pytest.mark.parametrize("name", ["me.vrm", "me.glb"])
def test_an_export_opens_again_and_looks_like_the_avatar(exported, name):
    back, stage = open_avatar(exported / name), Stage.headless()
    assert not back.notes and len(back.shown.expressions.moves) >= len(ARKIT_NAMES)
    own = open_avatar("valid").look
    rest = at_rest(0)
    eyes = [look.figure.skeleton.head(rest.whole_body().rotations, np.zeros(3)).position for look in (own, back.shown)]
    assert np.linalg.norm(np.subtract(*eyes)) < 0.025
    pictures = [
        stage.picture({Person("", look, (64, 64)): rest}, View(frame="whole"), (128, 128)) for look in (own, back.shown)
    ]
    stage.close()
    assert np.abs(np.subtract(*pictures, dtype=float)).mean() < 2


@pytest.fixture(scope="module")
def swinging(tmp_path_factory):
    """A VRM of an avatar whose left and right hair each follow a spring."""
    avatar, folder = open_avatar("valid"), tmp_path_factory.mktemp("swinging")
    shells = avatar.look.shells
    hair, bones = np.unique(shells.faces[shells.faces_of(ShellLayer.HAIR)]), shells.bones.copy()
    bones[hair] = BONE_COUNT + (shells.vertices[hair, :1] < 0)
    save_avatar(replace(avatar, look=replace(avatar.look, shells=replace(shells, bones=bones))), folder / "a.avatar")
    assert not main(["export", f"{folder}/a.avatar", "-o", f"{folder}/a.vrm"])
    return folder / "a.vrm"


def test_hanging_hair_keeps_its_springs_in_a_vrm(swinging, exported):
    assert not len(open_avatar(exported / "me.vrm").shown.springs.parents)
    back = open_avatar(swinging).shown
    assert np.array_equal(back.springs.parents, HAIR_SPRINGS.parents)
    assert np.allclose(back.springs.settings, HAIR_SPRINGS.settings)
    assert np.allclose(back.springs.ends, HAIR_SPRINGS.ends, atol=0.025)  # the reader guesses where the eyes are
    left, right = (back.figure.vertices[back.figure.bones[:, 0] == BONE_COUNT + side, 0] for side in (0, 1))
    assert min(len(left), len(right)) > 100 and left.mean() > 0.03 and right.mean() < -0.03


@needs_web
def test_exports_load_and_move_in_three_js(exported, tmp_path):
    reports = queue.Queue()

    class Page(SimpleHTTPRequestHandler):
        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            """It would only fill the test's output."""

    for name in ("index.html", "node_modules"):
        (exported / name).symlink_to(WEB / name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Page, directory=exported)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless",
            "--use-angle=swiftshader",
            "--enable-unsafe-swiftshader",
            "--no-first-run",
            "--disable-sync",
        ]
        # Every name fails to resolve, so the browser can reach nothing but this server.
        flags += [
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        flags += [f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]
        with subprocess.Popen(
            ["chromium", *flags, f"http://127.0.0.1:{server.server_port}/"], stderr=subprocess.DEVNULL
        ) as browser:
            try:
                report = reports.get(timeout=120)
            finally:
                browser.terminate()
                server.shutdown()
    assert (
        "error" not in report
        and {*ARKIT_NAMES, "aa", "blink"} <= set(report["expressions"])
        and 1.5 < report["eyes"] < 1.7
    )
    seen = {
        name: cv2.imdecode(np.frombuffer(base64.b64decode(png), np.uint8), cv2.IMREAD_COLOR)
        for name, png in report["pictures"].items()
    }
    rows, columns = np.nonzero(cv2.absdiff(seen["face"], seen["winking"])[:150].max(2) > 30)
    assert len(rows) > 20 and np.quantile(columns, 0.3) > 100 and abs(np.median(rows) - 100) < 8
    reach = [np.flatnonzero(seen[name].any((0, 2)))[[0, -1]] for name in ("standing", "posed")]
    assert reach[0][0] == reach[1][0] < 30 and reach[0][1] > 170 and reach[1][1] < 145
    playback = Playback([exported / "take.rec"])
    for time_s, turn in zip((0, 1.5), report["heads"], strict=True):
        (presence,) = playback.at(time_s).values()
        assert Rotation.from_quat(turn).as_matrix() == pytest.approx(presence.head.rotation, abs=0.01)
    assert seen["early"].any() and (seen["early"] != seen["late"]).any()


def test_our_own_vrm_goes_into_a_call(tmp_path):
    assert not main(["export", "lee", "-o", f"{tmp_path}/me.vrm"])
    options = (
        "--headless",
        "--source",
        "demo",
        "--no-voice",
        "--address",
        "127.0.0.1",
        "--port",
        "0",
        "--seconds",
        "0.2",
    )
    assert not main(["host", f"{tmp_path}/me.vrm", *options])
