"""One open video, from a file or the network: FFmpeg's frames as upright RGB pictures."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from ...scene.errors import VisavisError
from . import hdr

MAX_SIDE_PX = 8192
MAX_PIXELS = 8192 * 4320
_LIMIT = "the limit is 8K (8192x4320)"
USUAL_FPS = 30.0
# Pixels this nearly square are left alone: such tags mostly come from rounding in a resize, and resampling would
# blur the picture and give it another size than the one that other programs read.
_NEARLY_SQUARE = 0.07
_PAL_HEIGHT = 576  # its 16:15 pixels are real
_MOST_STRETCH = 4
_THREADED_FROM_PIXELS = 2560 * 1440  # below this, decoder threads cost more CPU than they save time
# Containers whose header states the length. For others FFmpeg guesses it, so a short read proves nothing.
_STATED_LENGTH = {"mov", "matroska", "flv"}
_LENGTH_SLACK_S = 0.25
_TS_PACKET_BYTES = (188, 192, 204)
_DOLBY_VISION = ("dvh1", "dvhe")  # other profiles state a transfer function, and play without their metadata
_Stream = TypeVar("_Stream", bound=av.stream.Stream)


def default_stream(streams: Iterable[_Stream]) -> _Stream | None:
    """The stream that a player would take: the first flagged as default, or else the first. Never cover art."""
    flags = av.stream.Disposition
    playable = (stream for stream in streams if not stream.disposition & flags.attached_pic)
    return max(playable, key=lambda stream: bool(stream.disposition & flags.default), default=None)


class VideoDecoder:
    """One open video. `location` is an FFmpeg URL, and `name` is what messages call it."""

    def __init__(self, location: str, name: str, options: dict[str, str], timeout_s: float | None = None) -> None:
        self.name = name
        # FFmpeg decodes a few frames while it opens a video. The factor leaves room for its padding of rows.
        options = {**options, "max_pixels": str(2 * MAX_PIXELS)}
        started_s = time.monotonic()
        try:
            self._container = av.open(location, "r", options=options, timeout=timeout_s)
        except av.FFmpegError as error:
            late = timeout_s and time.monotonic() - started_s >= timeout_s  # RTSP reports a time-out as bad data
            raise VisavisError(f"{name}: {_cause(TimeoutError() if late else error)}") from error
        self.format = self._container.format.name.split(",")[0]
        try:
            self._stream = self._video_stream()
        except VisavisError:
            self.close()
            raise
        self._reformatter = VideoReformatter()
        rate = float(self._stream.average_rate or self._stream.guessed_rate or 0)
        self.fps = rate if 0.01 <= rate <= 1000 else USUAL_FPS
        self.duration_s = max(self._container.duration or 0, 0) / av.time_base or None
        self.frame_count = self._stream.frames or round((self.duration_s or 0) * self.fps) or None

    def pictures(self, skip_damage: bool = False) -> Iterator[tuple[float | None, np.ndarray]]:
        """Yield each frame's time stamp, if any, and picture. Damage raises after the frames before it."""
        count = 0
        try:
            for frame in self._decoded(skip_damage):
                if frame.is_corrupt and self.format == "mpegts" and not skip_damage:  # its packets state no length
                    raise EOFError
                yield frame.time, self._picture(frame)
                count += 1
        except (av.FFmpegError, EOFError) as error:
            cause = "cut short or damaged" if isinstance(error, EOFError | av.InvalidDataError) else _cause(error)
            raise VisavisError(f"{self.name}: {cause}, after {count} frames") from error
        if not count:
            raise VisavisError(f"{self.name}: holds no frame that can be decoded")

    def close(self) -> None:
        self._container.close()

    def _video_stream(self) -> av.VideoStream:
        stream = default_stream(self._container.streams.video)
        if stream is None or self.format == "tty":  # FFmpeg would draw a text file
            raise VisavisError(f"{self.name}: holds no video")
        decoder = stream.codec_context
        if decoder is None:
            raise VisavisError(f"{self.name}: its video codec is unknown")
        is_dolby = self.format == "mov" and decoder.name == "hevc" and decoder.codec_tag in _DOLBY_VISION
        if is_dolby and decoder.color_trc not in (hdr.PQ, hdr.HLG):
            raise VisavisError(f"{self.name}: Dolby Vision profile 5 cannot be read\nExport it as HDR10 or SDR.")
        self._check_size(decoder.width, decoder.height)
        if decoder.format is None and self.format.startswith(("image2", "jpeg", "png")):
            raise VisavisError(f"{self.name}: the picture is damaged, or too large; {_LIMIT}")
        decoder.options = {"max_pixels": str(2 * MAX_PIXELS)}
        decoder.thread_type = "AUTO"
        decoder.thread_count = 4 if decoder.width * decoder.height >= _THREADED_FROM_PIXELS else 1
        return stream

    def _check_size(self, width: int, height: int) -> None:
        if max(width, height) > MAX_SIDE_PX or width * height > MAX_PIXELS:
            raise VisavisError(f"{self.name}: {width}x{height} is too large; {_LIMIT}")

    def _decoded(self, skip_damage: bool) -> Iterator[av.VideoFrame]:
        reached_s = 0.0
        try:
            # Every stream is read, because the stated length is the longest one's.
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    reached_s = max(reached_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index == self._stream.index and packet.size:
                    yield from self._decode(packet, skip_damage)
        except (av.FFmpegError, EOFError):
            yield from self._held_back()
            raise
        yield from self._held_back()
        if self.format in _STATED_LENGTH and reached_s + _LENGTH_SLACK_S + 2 / self.fps < (self.duration_s or 0):
            raise EOFError
        size = self._container.size or 0
        if self.format == "mpegts" and not skip_damage and size > 0 and all(size % each for each in _TS_PACKET_BYTES):
            raise EOFError

    def _decode(self, packet: av.Packet, skip_damage: bool) -> list[av.VideoFrame]:
        if packet.is_corrupt and not skip_damage:
            raise EOFError
        try:
            return self._stream.decode(packet)
        except av.InvalidDataError:
            if skip_damage:
                return []
            raise

    def _held_back(self) -> list[av.VideoFrame]:
        """The frames that the decoder keeps for reordering."""
        frames = self._stream.decode(None)
        for frame in frames:
            frame.time_base = self._stream.time_base
        return frames

    def _picture(self, frame: av.VideoFrame) -> np.ndarray:
        aspect, width = float(self._stream.sample_aspect_ratio or 1), frame.width
        tolerance = 0.01 if frame.height == _PAL_HEIGHT else _NEARLY_SQUARE
        if abs(aspect - 1) > tolerance and 1 / _MOST_STRETCH <= aspect <= _MOST_STRETCH:
            width = max(round(width * aspect), 1)
        self._check_size(width, frame.height)
        is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG)
        # Bicubic, as in OpenCV, so that both read the same colours.
        image = self._reformatter.reformat(
            frame, width, frame.height, "rgb48le" if is_hdr else "rgb24", interpolation="BICUBIC", threads=1
        ).to_ndarray()
        if is_hdr:
            image = hdr.to_srgb(image, frame.color_trc)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        return np.ascontiguousarray(image if matrix is None else _upright(image, np.frombuffer(bytes(matrix), "i4")))


def _upright(image: np.ndarray, display_matrix: np.ndarray) -> np.ndarray:
    """Turn and flip `image` by the matrix, which shows the pixel (x, y) at (a x + c y, b x + d y)."""
    a, b, _, c, d = display_matrix[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = cv2.transpose(image), c, b
    if a < 0 or d < 0:
        image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
    return image


def _cause(error: av.FFmpegError | TimeoutError) -> str:
    if isinstance(error, av.ExitError | TimeoutError):
        return "no answer in time"
    if isinstance(error, av.InvalidDataError | EOFError | av.ArgumentError):
        return "not a video, or cut short or damaged"
    return f"cannot read: {error.strerror}"
