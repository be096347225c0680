"""A full disk, a read-only one, a kill and an odd name lose nothing that was saved."""

import json
import os
import re
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support import ROOT
from support.avatar import small_avatar
from support.commands import unshared
from support.pen import dot
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.saving import Saver
from visavis.runtime.moment import at_rest
from visavis.scene.errors import VisavisError
from visavis.scene.ink.files import load_ink
from visavis.scene.presence import pack
from visavis.scene.storage import files
from visavis.scene.storage.recording import Person, load_recording, recording_to

resource = pytest.importorskip("resource")


@pytest.fixture(scope="module")
def left(tmp_path_factory):
    """By kind of file and by mishap: how each try ended, which version the file then held, and what lay beside it."""
    folder, start = tmp_path_factory.mktemp("mishaps"), unshared("--mount")
    for version in (1, 2):
        (folder / str(version)).write_bytes(bytes([version]) * 20_000)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        command = [*start, sys.executable, "-m", "support.mishaps", folder, f"http://127.0.0.1:{server.server_port}"]
        env = os.environ | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, env=env)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def tries(left, mishap):
    """A recording that fails keeps what it has, and one that ends keeps the earlier one, under names that say so."""
    for kind, results in left.items():
        for result in results[mishap]:
            assert [name for name in result["others"] if not re.search(r"\.(partial-|earlier)", name)] == [], kind
            yield kind, result["ending"], result["version"]


@pytest.mark.slow
def test_names_with_spaces_and_any_letters_are_written_and_read(left):
    assert list(tries(left, "odd name")) == [(kind, "done", 2) for kind in left]


@pytest.mark.slow
@pytest.mark.parametrize(("mishap", "cause"), [("full", "No space left"), ("read-only", "ead-only")])
def test_a_disk_that_takes_no_more_is_named_and_keeps_the_earlier_file(left, mishap, cause):
    for kind, ending, version in tries(left, mishap):
        assert (ending, version) == ("done", 2) or (cause in ending and kind[:2] in ending and version == 1), kind
    assert all(results[mishap][0]["version"] == 1 for results in left.values())


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_earlier_file_or_the_new_one(left):
    found = list(tries(left, "killed"))
    assert [each for each in found if each[2] not in (1, 2)] == []
    assert all(found.count((kind, "killed", 1)) >= 5 for kind in left)


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_recording_that_runs_out_of_room_plays_up_to_there(tmp_path):
    person, path = Person("Ada", small_avatar().look, (64, 64)), tmp_path / "a.rec"
    with pytest.raises(VisavisError, match=r"a\.rec: cannot write"), room_for(9000), recording_to(path) as recorder:
        for frame in range(1000):
            recorder.write(person, pack(at_rest(frame / 30)))
    (packets,) = load_recording(path).packets.values()
    assert len(packets) == recorder.count > 10


def test_ink_that_found_no_room_is_saved_once_there_is_some(tmp_path):
    page, path = Page(), tmp_path / "a.ink"
    page.say = (said := []).append
    with closing(Saver(page, path)):
        with room_for(2500):
            for _ in range(4):
                page.edit(page.keyed([dot(count=60)]))
        assert len(load_ink(path).strokes) == 2 and "not being saved" in said[-1]
        page.edit(page.keyed([dot()]))
        assert len(load_ink(path).strokes) == 5 and "is saved" in said[-1]


def test_a_file_that_is_still_being_written_is_not_swept_away(tmp_path):
    with files.written_whole(tmp_path / "slow.mp4") as scratch:
        scratch.write_text("hours of video")
        os.utime(scratch, (time.time() - 3 * 24 * 3600,) * 2)  # its laptop slept through a weekend
        files._sweep.__wrapped__(tmp_path)
    assert (tmp_path / "slow.mp4").read_text() == "hours of video"


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "me.avatar").touch(0o600)
    with files.written_whole(path) as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_private_recording_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "a.rec").touch(0o600)
    with recording_to(path) as recorder:
        recorder.write(Person("Ada", small_avatar().look, (64, 64)), pack(at_rest(0)))
    assert path.stat().st_size and stat.S_IMODE(path.stat().st_mode) == 0o600
