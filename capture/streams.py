"""Video at a network address: an IP camera, a phone's webcam app, or a file on a server."""

import errno
import ssl
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from ..scene.errors import VisavisError
from .live import Feed, LiveSource
from .recorded import RecordedSource, timed
from .source import Source
from .video import Video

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


def _tls_options() -> dict[str, str]:
    """Left alone, PyAV 18 checks no certificate, and 19 looks for the trusted ones only where Red Hat has them."""
    found = [path for path in (ssl.get_default_verify_paths().cafile, *_CERTIFICATES) if path and Path(path).is_file()]
    return {"tls_verify": "1"} | ({"ca_file": found[0]} if found else {})


def open_stream(url: str, timeout_s: float = TIMEOUT_S) -> Source:
    """A live source, unless what is at `url` has a known length: then it is read like a file."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise VisavisError(f"not a valid stream address: {error}") from error
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"  # queries hold passwords too
    connect = partial(Video, parts.scheme + url[len(parts.scheme) :], name, _OPTIONS | _tls_options(), timeout_s)
    try:
        video = connect()
    except VisavisError as error:
        if parts.scheme.endswith("s") and getattr(error.__cause__, "errno", None) == errno.EIO:
            advice = "If its certificate is one of its own making, set SSL_CERT_FILE to a copy of it."
            raise VisavisError(f"{name}: no trusted connection\n{advice}") from error
        raise
    if video.duration_s and video.duration_s > 2 / video.fps:
        return RecordedSource(video, connect)

    def reconnect() -> Feed:
        yield from _feed(connect())

    return LiveSource(name, _feed(video), reconnect)


def _feed(video: Video) -> Feed:
    with closing(video):
        started_s = time.monotonic()
        for frame in timed(video.pictures(skip_damage=True), video.fps):
            if video.format in _SEGMENTED:  # these arrive seconds at a time, and all but the last frame would drop
                time.sleep(min(max(started_s + frame.time_s - time.monotonic(), 0), 1))
            yield frame.image
