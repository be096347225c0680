"""Cameras, through imitation devices, and streams, from a real server on loopback."""

import itertools
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from visavis.capture import sources
from visavis.capture.sources import open_stream
from visavis.capture.video import live
from visavis.capture.video import live as cameras
from visavis.capture.video.live import CameraDevice, open_camera
from visavis.scene.errors import VisavisError

pytestmark = pytest.mark.newest
PATIENCE = 300  # yields, each of a quarter of a second at most


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr(live, "RETRY_S", 0.02)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def shades(source):
    """The red of each frame's first pixel, or None."""
    for frame in itertools.islice(source.frames(), PATIENCE):
        yield frame and int(frame.image[0, 0, 0])


def outage(seen):
    """Read on until nothing has come three times running."""
    assert any(len(list(itertools.islice(run, 3))) == 3 for shade, run in itertools.groupby(seen) if shade is None)


class Desk:
    """Cameras that each show one shade; one whose shade is None gives no picture."""

    def __init__(self, *cameras):
        self.cameras, self.running = {}, set()
        for camera in cameras:
            self.plug(*camera)

    def plug(self, port, model, shade):
        self.cameras = {**self.cameras, port: (model, shade)}

    def unplug(self, port):
        self.cameras = {other: camera for other, camera in self.cameras.items() if other != port}

    def listed(self):
        # Indices close up when a camera goes, as on Windows and macOS.
        return [CameraDevice(i, model, port) for i, (port, (model, _)) in enumerate(sorted(self.cameras.items()))]

    def feed(self, device):
        self.running.add(device.path)
        try:
            while (shade := self.cameras.get(device.path, ("", None))[1]) is not None:
                yield np.full((2, 2, 3), shade, np.uint8)
                time.sleep(0.01)
        finally:
            self.running.remove(device.path)

    def open(self, index=None):
        return open_camera(index, self.listed, self.feed)


def test_camera_means_the_first_that_works_and_closing_lets_go_of_it():
    desk = Desk(("a", "Infrared", None), ("b", "Webcam", 1), ("c", "Other", 2))
    with desk.open() as source:
        assert (source.name, source.live, source.frame_count) == ("camera 1 (Webcam)", True, None)
        assert next(shades(source)) == 1
    assert not desk.running
    assert list(source.frames()) == []


@pytest.mark.parametrize(
    ("cameras", "index", "message"),
    [
        ([], None, "camera: no camera found"),
        ([("a", "Webcam", 1)], 3, r"camera 3: not found\nThere is 0 \(Webcam\)"),
        ([("a", "Busy", None), ("b", "Webcam", 1)], 0, "camera 0: gives no picture"),
    ],
)
def test_a_camera_that_cannot_be_had_says_why(cameras, index, message):
    with pytest.raises(VisavisError, match=message):
        Desk(*cameras).open(index)


@pytest.mark.parametrize("neighbour", ["Webcam", "Other"])
def test_a_camera_is_found_again_at_another_index_and_its_neighbour_is_never_used(neighbour):
    desk = Desk(("a", "Webcam", 1), ("b", neighbour, 2))
    with desk.open(0) as source:
        seen = shades(source)
        for old, new, shade in (("a", "c", 3), ("c", "a", 4)):
            desk.unplug(old)
            outage(seen)
            desk.plug(new, "Webcam", shade)
            assert next(filter(None, seen)) == shade


@pytest.mark.parametrize(("spec", "index"), [("camera", None), ("2", 2), ("/dev/video12", 12)])
def test_how_cameras_are_named(monkeypatch, spec, index):
    monkeypatch.setattr(sources, "open_camera", lambda asked: ("opened", asked))
    assert sources.open_source(spec) == ("opened", index)


def test_a_slow_reader_gets_only_the_newest_frame_and_a_fault_reaches_it():
    sent = threading.Event()

    def feed():
        yield from (np.full((2, 2, 3), shade, np.uint8) for shade in range(100))
        sent.set()
        failed.wait(30)
        raise ZeroDivisionError

    failed = threading.Event()
    with live.LiveSource("burst", feed(), feed) as source:
        assert sent.wait(30)
        seen = shades(source)
        assert [next(seen), next(seen)] == [99, None]
        failed.set()
        with pytest.raises(ZeroDivisionError):
            list(seen)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/clip.avi":
            self.send_response(200)
            self.send_header("Content-Length", str(len(server.clip)))
            self.end_headers()
            self.wfile.write(server.clip)
        elif not self.path.startswith("/video") or server.red is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            while (red := server.red) is not None:
                jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), (0, 0, red), np.uint8))[1].tobytes()
                server.sent += 1
                jpeg = b"\xff\xd8 lost on the way" if server.sent == 5 else jpeg
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(0.01)

    def log_message(self, *_):
        """Keep stderr for the code under test."""


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.red, server.sent, server.address = 200, 0, f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # clients hang up in mid-stream
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.red = None
        server.shutdown()


def test_a_stream_survives_a_bad_frame_and_an_outage_on_one_rising_clock(server):
    with sources.open_source(f"http://me:secret@{server.address}/video?key=secret") as source:
        assert (source.name, source.live) == (f"http://{server.address}/video", True)
        frames = itertools.islice(source.frames(), PATIENCE)
        before = list(itertools.islice(filter(None, frames), 12))
        server.red = None
        outage(frame and 1 for frame in frames)
        server.red = 90
        after = next(filter(None, frames))
    assert before[0].image[9, 9] == pytest.approx((200, 0, 0), abs=4)
    assert after.image[9, 9] == pytest.approx((90, 0, 0), abs=4)
    assert (np.diff([frame.time_s for frame in [*before, after]]) > 0).all()


def test_a_file_on_a_server_drops_no_frame(server, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48))
    for shade in range(40):
        writer.write(np.full((48, 64, 3), shade, np.uint8))
    writer.release()
    server.clip = (tmp_path / "clip.avi").read_bytes()
    with sources.open_source(f"http://{server.address}/clip.avi") as source:
        assert (source.live, len(list(source.frames()))) == (False, 40)


def test_a_wrong_address_is_reported_without_its_password(server):
    with pytest.raises(VisavisError, match=f"^http://{server.address}/nothing: .*404") as caught:
        sources.open_source(f"http://me:secret@{server.address}/nothing")
    assert "secret" not in str(caught.value)
    with pytest.raises(VisavisError, match="use http, https, rtsp"):
        sources.open_source(f"ftp://{server.address}/video")


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_server_that_never_answers_times_out(scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(VisavisError, match="no answer in time"):
        open_stream(f"{scheme}://127.0.0.1:{mute.getsockname()[1]}/video", timeout_s=0.2)


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
@pytest.mark.parametrize("trusted", [True, False])
def test_an_address_and_its_password_go_only_to_a_server_that_is_trusted(tls, monkeypatch, scheme, trusted):
    (context, certificate), heard = tls, []
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    def answer():
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            heard.append(connection.recv(4096))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=answer, daemon=True)).start()
        with pytest.raises(VisavisError, match=None if trusted else "no trusted connection"):
            open_stream(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/video?key=secret")
        thread.join(5)
    assert (b"secret" in b"".join(heard)) == trusted


@pytest.mark.newest
def test_a_playlists_segments_are_not_asked_of_a_server_that_is_not_trusted(tls, monkeypatch):
    """The playlist's server is trusted, as 127.0.0.1. Its certificate does not cover the segment's name."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tls[1]))
    asked = []

    class Playlist(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            segment = f"https://localhost:{self.server.server_port}/a.ts"
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n#EXTM3U\n#EXT-X-TARGETDURATION:1\n")
            self.wfile.write(f"#EXTINF:1,\n{segment}\n#EXT-X-ENDLIST\n".encode())
            self.connection.unwrap()

    with ThreadingHTTPServer(("127.0.0.1", 0), Playlist) as server:
        server.socket, server.handle_error = tls[0].wrap_socket(server.socket, server_side=True), lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(VisavisError, match="their server is not trusted"):
            open_stream(f"https://127.0.0.1:{server.server_port}/a.m3u8")
        server.shutdown()
    assert asked == ["/a.m3u8"]


@pytest.mark.parametrize("backend", [cv2.CAP_DSHOW, cv2.CAP_V4L2])
def test_a_camera_ends_up_compressed_and_at_full_rate(monkeypatch, backend):
    """A USB 2 webcam, with the rules of OpenCV's cap_dshow.cpp and cap_v4l.cpp."""
    state, mjpg = {cv2.CAP_PROP_FPS: 30}, cv2.VideoWriter.fourcc(*"MJPG")

    def change(setting, value):
        if backend == cv2.CAP_DSHOW:
            state[cv2.CAP_PROP_FOURCC] = None
        state[setting] = value
        if backend == cv2.CAP_V4L2 and cv2.CAP_PROP_FRAME_HEIGHT in state and state.get(cv2.CAP_PROP_FOURCC) != mjpg:
            state[cv2.CAP_PROP_FPS] = 10

    capture = SimpleNamespace(set=change, read=lambda: (False, None), release=lambda: None)
    monkeypatch.setattr(cameras, "_BACKEND", backend)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)
    list(cameras.camera_feed(CameraDevice(0, "Webcam", "")))
    settings = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FOURCC, cv2.CAP_PROP_FPS
    assert [state[each] for each in settings] == [1280, 720, mjpg, 30]
