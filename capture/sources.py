"""Opens whatever the user names as a source: a camera, a video file, or a stream at a network address."""

import errno
import os
import re
import ssl
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from ..scene.errors import VisavisError, refusing
from ..scene.observation import Frame
from .video.decoding import VideoDecoder
from .video.live import CameraDevice, Feed, LiveSource, Source, list_cameras, open_camera

SCHEMES = ("http", "https", "rtsp", "rtsps")
TIMEOUT_S = 5.0
_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp,crypto",  # a server cannot name a local file
    "rtsp_flags": "prefer_tcp",  # over UDP, a lost packet smears the face until the next key frame
    "analyzeduration": "500000",  # microseconds; by default FFmpeg watches for five seconds first
    "fpsprobesize": "0",
}
_SEGMENTED = ("hls", "dash")
_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem")
_BUILT_IN = Path("/etc/pki/tls/cert.pem")  # FFmpeg opens a playlist's segments without our options
__all__ = ["CameraDevice", "Source", "is_stored", "list_cameras", "open_source"]

_NOT_FOOTAGE = {
    ".rec": "a recording",
    ".bvh": "a motion",
    **dict.fromkeys((".avatar", ".vrm", ".glb", ".gltf"), "an avatar"),
    **dict.fromkeys((".ink", ".inkml", ".svg", ".tilt", ".ndjson"), "ink"),
}
_CAMERA, _ADDRESS = re.compile(r"camera|[0-9]{1,4}"), re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def open_file(path: Path) -> VideoDecoder:
    with refusing(f"{path}: cannot read", OSError, ValueError, with_cause=True):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise VisavisError(f"{path}: not a file")
    if not status.st_size:
        raise VisavisError(f"{path}: the file is empty")
    # The prefix keeps a colon in the name from choosing a protocol, and the list binds whatever a playlist names.
    return VideoDecoder(f"file:{path.absolute()}", str(path), {"protocol_whitelist": "file", "pattern_type": "none"})


def timed(pictures: Iterable[tuple[float | None, np.ndarray]], fps: float) -> Iterator[Frame]:
    """Frames timed from 0 with the stamps' gaps. A missing, repeated or backward stamp counts as one period."""
    time_s, last_stamp = 0.0, None
    for index, (stamp, image) in enumerate(pictures):
        if index:
            gap_s = 0.0 if stamp is None or last_stamp is None else stamp - last_stamp
            time_s += gap_s if gap_s > 1e-6 else 1 / fps
        last_stamp = stamp
        yield Frame(time_s, image)


class RecordedSource(Source):
    live = False

    def __init__(self, video: VideoDecoder, reopen: Callable[[], VideoDecoder]) -> None:
        self.name, self.fps, self.frame_count = video.name, video.fps, video.frame_count
        self._video, self._reopen = video, reopen
        self._unread, self._closed = True, False

    def frames(self) -> Iterator[Frame]:
        if self._closed:
            return
        video = self._video if self._unread else self._reopen()
        self._video, self._unread = video, False
        with closing(video):
            for frame in timed(video.pictures(), self.fps):
                yield frame
                if self._closed:
                    return

    def close(self) -> None:
        self._closed = True
        self._video.close()


def _tls_options() -> dict[str, str]:
    """FFmpeg options to verify certificates. By itself, PyAV's finds only those at `_BUILT_IN`."""
    found = [path for path in (ssl.get_default_verify_paths().cafile, *_CERTIFICATES) if path and Path(path).is_file()]
    return {"tls_verify": "1"} | ({"ca_file": found[0]} if found else {})


def open_stream(url: str, timeout_s: float = TIMEOUT_S) -> Source:
    """Open a network address as a live source, or like a file if it has a known length."""
    with refusing("not a valid stream address", ValueError, with_cause=True):
        parts = urlsplit(url)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"  # queries hold passwords too
    connect = partial(VideoDecoder, parts.scheme + url[len(parts.scheme) :], name, _OPTIONS | _tls_options(), timeout_s)
    try:
        video = connect()
    except VisavisError as error:
        if parts.scheme.endswith("s") and getattr(error.__cause__, "errno", None) == errno.EIO:
            advice = "If its certificate is one of its own making, set SSL_CERT_FILE to a copy of it."
            raise VisavisError(f"{name}: no trusted connection\n{advice}") from error
        if parts.scheme == "https" and parts.path.endswith(".m3u8") and isinstance(error.__cause__, ValueError):
            advice = f"On Linux, only the certificates in {_BUILT_IN} are trusted for segments."
            raise VisavisError(f"{name}: its segments are damaged, or their server is not trusted\n{advice}") from error
        raise
    if video.duration_s and video.duration_s > 2 / video.fps:
        return RecordedSource(video, connect)

    def reconnect() -> Feed:
        yield from _feed(connect())

    return LiveSource(name, _feed(video), reconnect)


def _feed(video: VideoDecoder) -> Feed:
    with closing(video):
        started_s = time.monotonic()
        for frame in timed(video.pictures(skip_damage=True), video.fps):
            if video.format in _SEGMENTED:  # these arrive seconds at a time, and all but the last frame would drop
                time.sleep(min(max(started_s + frame.time_s - time.monotonic(), 0), 1))
            yield frame.image


def is_stored(spec: str) -> bool:
    """Whether `spec` stands for a file or folder, which may be missing, and not for a camera or an address."""
    return not (_CAMERA.fullmatch(spec) or _ADDRESS.match(spec) or _device(spec) is not None)


def open_source(spec: str) -> Source:
    """Open "camera", a camera's index or device, an http or rtsp address, or a video file.

    A file that is called "camera" or "0" is reached as "./0".
    """
    if _CAMERA.fullmatch(spec):
        return open_camera(None if spec == "camera" else int(spec))
    if (index := _device(spec)) is not None:
        return open_camera(index)
    if address := _ADDRESS.match(spec):
        if address[1].lower() not in SCHEMES:
            raise VisavisError(f"{address[0]}: not a kind of stream that can be read; use {', '.join(SCHEMES)}")
        return open_stream(spec)
    if kind := _NOT_FOOTAGE.get(Path(spec).suffix.lower()):
        raise VisavisError(f"{spec}: this is {kind}, and not a video\nTo see it, use: visavis view FILE")
    reopen = partial(open_file, Path(spec))
    return RecordedSource(reopen(), reopen)


def _device(spec: str) -> int | None:
    # The real path, because /dev/v4l/by-id holds links that survive a reboot.
    device = spec.startswith("/dev/") and re.fullmatch(r"/dev/video([0-9]+)", os.path.realpath(spec))
    return int(device[1]) if device else None
