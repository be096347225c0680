"""Headset cameras: boards played by a loopback server and a pseudo-terminal, files, and matching by time."""

import os
import struct
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.devices import ava_recording, encoded
from visavis.capture.headset.cameras import PATIENCE_S, STALE_S, FrameMatcher, HeadsetCameras, matched
from visavis.capture.headset.datasets import open_recording
from visavis.capture.headset.pictures import MARKER, Crop, Splitter, decode_picture, open_board
from visavis.scene.errors import VisavisError
from visavis.scene.observation import Frame

BOUNDARY = b"123456789000000000000987654321"
needs_pty = pytest.mark.skipif(sys.platform != "linux", reason="plays the board on a Linux pseudo-terminal")


def framed(jpeg):
    return MARKER + struct.pack("<H", len(jpeg)) + jpeg


@contextmanager
def wifi_board(level):
    """Yields its address, and an event that is set while it works."""
    working, done = threading.Event(), threading.Event()
    working.set()

    class Stream(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.close_connection, jpeg = True, encoded(level)
            self.send_response(200 if working.is_set() else 503)
            self.send_header("Content-Type", f"multipart/x-mixed-replace;boundary={BOUNDARY.decode()}")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            part = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\nX-Timestamp: 1.000000\r\n\r\n" % len(jpeg)
            with suppress(OSError):
                while working.is_set() and not done.wait(1 / 60):
                    for chunk in (b"\r\n--" + BOUNDARY + b"\r\n", part, jpeg):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", working
        finally:
            done.set()
            server.shutdown()


@contextmanager
def serial_board(level):
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    working, done = threading.Event(), threading.Event()
    working.set()

    def send():
        while not done.wait(1 / 60):
            with suppress(BlockingIOError):
                os.write(ours, b"[I] log line\r\n" + framed(encoded(level)) * working.is_set())

    (sender := threading.Thread(target=send)).start()
    try:
        yield os.ttyname(theirs), working
    finally:
        done.set()
        sender.join()
        os.close(ours)
        os.close(theirs)


def levels(pictures):
    return [None if each is None else round(each.mean() / 10) * 10 for each in pictures]


def reaches(frames, wanted):
    return any(levels(pictures) == wanted for _, pictures in islice(frames, 2000))


@pytest.mark.slow
@needs_pty
def test_boards_that_fail_leave_the_other_and_rejoin():
    with (
        wifi_board(60) as (address, wifi),
        serial_board(180) as (port, wire),
        closing(HeadsetCameras.of([address, None, port])) as rig,
    ):
        frames = rig.frames()
        assert rig.live
        assert reaches(frames, [60, None, 180])
        for working, meanwhile in ((wifi, [None, None, 180]), (wire, [60, None, None])):
            working.clear()
            assert reaches(frames, meanwhile)
            working.set()
            assert reaches(frames, [60, None, 180])


@pytest.mark.slow
@needs_pty
def test_a_port_that_is_silent_taken_or_missing_is_named():
    with serial_board(0) as (port, working):
        with open_board(port), pytest.raises(VisavisError, match="another program"):
            open_board(port)
        working.clear()
    with serial_board(0) as (port, working):
        working.clear()
        with pytest.raises(VisavisError, match=f"{port}: gives no picture"):
            open_board(port, 0.2)
    with pytest.raises(VisavisError, match="No such file"):
        open_board(f"{port}-gone")


JUNK = st.lists(st.sampled_from([MARKER, MARKER[:2], b"\xff", b"\xd8", b"\0", b"\x05\0", b"log\n"])).map(b"".join)


@given(st.lists(st.tuples(JUNK, st.integers(0, 255), st.booleans()), max_size=6), st.integers(1, 900))
def test_whole_pictures_survive_junk_and_lost_bytes_however_they_arrive(parts, piece):
    whole = [encoded(level, size=(8, 8)) for _, level, _ in parts]
    stream = b"".join(junk + framed(j)[:99] * cut + framed(j) for (junk, _, cut), j in zip(parts, whole, strict=True))
    splitter = Splitter()
    found = [each for start in range(0, len(stream), piece) for each in splitter.feed(stream[start : start + piece])]
    assert [each for each in found if decode_picture(each, ("JPEG",)) is not None] == whole


@given(st.sampled_from(["JPEG", "PNG", "AVIF"]), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255))))
def test_a_damaged_picture_is_none_or_a_picture(kind, changes):
    data = bytearray(encoded(90, kind, (16, 16)))
    for place, value in changes:
        data[place % len(data)] = value
    picture = decode_picture(bytes(data), (kind,))
    assert picture is None or (picture.ndim, picture.dtype) == (2, np.uint8)


def test_a_huge_picture_is_not_decoded():
    assert decode_picture(encoded(0, "PNG", (5000, 8)), ("PNG",)) is None


def test_files_of_different_rates_and_lengths_are_matched_by_time():
    def recording(fps, seconds):
        return [Frame(i / fps, np.array(i / fps)) for i in range(round(fps * seconds))]

    frames = list(matched([recording(60, 2), (), recording(25, 1)], 60))
    assert len(frames) == 120
    assert all(later > earlier for (earlier, _), (later, _) in pairwise(frames))
    assert all(abs(eye - time_s) < 1 / 120 and absent is None for time_s, (eye, absent, _) in frames)
    assert all(-1 / 120 < time_s - mouth < 1 / 25 for time_s, (*_, mouth) in frames if time_s < 1)
    assert all(mouth is None for time_s, (*_, mouth) in frames if time_s > 1 + STALE_S)


def test_a_live_frame_waits_briefly_and_only_for_working_cameras():
    matcher, image = FrameMatcher(3), np.zeros(1)
    matcher.add(0, 0.0, image)
    matcher.add(1, 0.001, image)
    matcher.take(0.001)
    matcher.add(0, 0.016, image)
    assert matcher.due_s() == 0.016 + PATIENCE_S
    matcher.add(1, 0.02, image)
    assert matcher.due_s() <= 0.02
    matcher.take(0.02)
    matcher.add(0, 1.0, image)
    assert matcher.due_s() == 1.0
    assert [each is not None for each in matcher.take(1.0)] == [True, False, False]


def test_a_crop_turns_clockwise_and_then_flips():
    image = np.random.default_rng(0).integers(256, size=(40, 60), dtype=np.uint8)
    square = image[:, 10:50]
    assert (Crop().cut(image, 40) == square).all()
    assert (Crop(degrees=90).cut(image, 40) == np.rot90(square, -1)).all()
    assert (Crop(degrees=90, flip=True).cut(image, 40) == np.rot90(square, -1)[:, ::-1]).all()
    assert (Crop(0.25, 0.25, 0.25).cut(image, 10) == image[5:15, 10:20]).all()


@pytest.mark.parametrize(
    "frame_list",
    [b"seg_id frame_id\na 7\na 9\nb 30", b'\xef\xbb\xbfFrame_ID;seg_id\r\n"7";a\r\n\r\n9;a \r\n030;b\r\n;\r\n'],
)
def test_an_ava_256_recording_plays_past_a_dropped_frame(tmp_path, frame_list):
    with closing(HeadsetCameras(*open_recording(ava_recording(tmp_path, frame_list)))) as rig:
        assert [levels(pictures) for _, pictures in rig.frames()] == [[10, None, 110], [20, None, 110], [30, None, 130]]


def test_a_damaged_recording_is_named(tmp_path):
    with pytest.raises(VisavisError, match="not an ava-256 recording"):
        open_recording(tmp_path)
    for frame_list, cause in (
        (b"a,b\n", "no frame_id column"),
        (b"frame_id\nx\n", "line 2"),
        (b"frame_id\n1", "none of"),
    ):
        with pytest.raises(VisavisError, match=cause):
            open_recording(ava_recording(tmp_path, frame_list))


@given(st.binary(max_size=30), st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=4))
def test_a_fuzzed_recording_plays_or_is_refused(tmp_path_factory, tail, changes):
    folder = ava_recording(tmp_path_factory.getbasetemp() / "ava", b"frame_id\n7\n30\n" + tail * (not changes))
    data = bytearray((path := folder / "encoder/image/cam-right-mouth.zip").read_bytes())
    for place, value in changes:
        data[-1 - place % len(data)] = value
    path.write_bytes(data)
    with suppress(VisavisError), closing(HeadsetCameras(*open_recording(folder))) as rig:
        assert len(list(rig.frames())) >= 2
