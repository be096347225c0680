"""Writes what is drawn: the last frame as .png, or every frame as .mp4 or lossless .mkv."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from time import strftime
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from ..scene.errors import VisavisError
from ..scene.files import written_whole

WritePicture = Callable[[float, np.ndarray], None]  # takes a time in seconds and an RGB picture


@contextmanager
def pictures_to(path: Path, kind: str, fps: float) -> Iterator[WritePicture]:
    """Yield a function that takes each picture. `path` appears, as the suffix `kind` says, if the block succeeds."""
    with written_whole(path) as scratch:
        if kind == ".png":
            last: dict[str, np.ndarray] = {}
            yield lambda _, picture: last.update(picture=picture)
            scratch.write_bytes(_png(last["picture"]))
            return
        video = _Video(scratch, kind == ".mkv", fps)
        try:
            with _one_behind(video.write) as write:
                yield write
            video.finish()
        except av.FFmpegError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            video.close()


@contextmanager
def _one_behind(write: WritePicture) -> Iterator[WritePicture]:
    """Run `write` on another thread, so that one picture is encoded while the next is drawn."""
    with ThreadPoolExecutor(1, "encode") as thread:
        pending = thread.submit(lambda: None)

        def submit(time_s: float, picture: np.ndarray) -> None:
            nonlocal pending
            pending.result()
            pending = thread.submit(write, time_s, picture)

        yield submit
        pending.result()


def save_screenshot(picture: np.ndarray, folder: Path) -> Path:
    """Write `picture` in `folder`, under a name that no file has."""
    stem = strftime("visavis-%Y%m%d-%H%M%S")
    names = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.png" for number in count(1))
    while True:
        path = next(names)
        try:
            with suppress(FileExistsError), path.open("xb") as file:
                file.write(_png(picture))
                return path
        except OSError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error


def _png(picture: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


class _Video:
    def __init__(self, path: Path, lossless: bool, fps: float) -> None:
        self._lossless = lossless
        self._rate = Fraction(min(max(fps, 0.1), 1000)).limit_denominator(1001)
        self._tick_s = Fraction(1, 1000 if lossless else 90_000)  # Matroska counts in milliseconds
        # An absolute path, because FFmpeg takes a name with a colon for a protocol.
        self._container = av.open(str(path.absolute()), "w", format="matroska" if lossless else "mp4")
        self._stream: Any = None
        self._ticks = -1

    def write(self, time_s: float, picture: np.ndarray) -> None:
        if self._stream is None:
            self._stream = self._add_stream(picture.shape[1], picture.shape[0])
        if self._lossless:
            frame = av.VideoFrame.from_numpy_buffer(
                np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2BGRA), np.uint8), "bgra"
            )
        else:
            frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24").reformat(
                format=self._stream.pix_fmt, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
        frame.pts = self._ticks = max(round(time_s / self._tick_s), self._ticks + 1)
        frame.time_base = self._tick_s
        self._encode(frame)

    def finish(self) -> None:
        self._encode(None)
        self._container.close()

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    def _add_stream(self, width: int, height: int) -> Any:
        stream: Any
        if self._lossless:
            stream = self._container.add_stream("ffv1", self._rate)
            stream.pix_fmt = "bgr0"
        else:
            stream = self._container.add_stream("libx264", self._rate, {"preset": "superfast", "crf": "17", "bf": "0"})
            # 4:2:0 plays everywhere, but cannot hold an odd size.
            stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
            codec = stream.codec_context
            codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
            codec.color_range = ColorRange.MPEG
        stream.width, stream.height = width, height
        stream.time_base = stream.codec_context.time_base = self._tick_s
        return stream

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(1 / self._rate / packet.time_base)  # or the last frame would last no time
            self._container.mux(packet)
