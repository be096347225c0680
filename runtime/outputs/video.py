"""Encodes pictures and sound as .mp4, .mkv or .mov."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, ParamSpec

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from ...capture.audio.blocks import BLOCK, RATE, Blocks
from ...scene.errors import VisavisError
from ...scene.storage.files import failing_as, growing

# The container, the picture's codec and its options, and the sound's codec.
_KINDS: dict[str, tuple[str, str, dict[str, str], str]] = {
    ".mp4": ("mp4", "libx264", {"preset": "superfast", "crf": "17", "bf": "0"}, "aac"),
    ".mkv": ("matroska", "ffv1", {}, "flac"),
    ".mov": ("mov", "prores_ks", {"profile": "4444", "alpha_bits": "8"}, "pcm_s16le"),
}
# Each second goes to the file as it is made, so that a killed video plays. A finished .mp4 or .mov is an ordinary one.
_AS_IT_GROWS = (
    {"flush_packets": "1", "movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000"},
    {"flush_packets": "1", "cluster_time_limit": "1000"},
)
_Given = ParamSpec("_Given")


class VideoEncoder:
    def __init__(self, path: Path, kind: str, fps: float) -> None:
        self._kind, self._rate = kind, Fraction(min(max(fps, 0.1), 1000)).limit_denominator(1001)
        self._tick_s = Fraction(1, 1000 if kind == ".mkv" else 90_000)  # Matroska counts in milliseconds
        # FFmpeg takes a name with a colon for a protocol, and PyAV never closes a file whose header found no room.
        self._file = path.open("wb")
        self._container = av.open(self._file, "w", _KINDS[kind][0], container_options=_AS_IT_GROWS[kind == ".mkv"])
        self._stream: Any = None
        self._sound: Any = None
        self._ticks = -1

    def write(self, time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
        if picture is not None:
            if self._kind == ".mp4" and (odd := np.mod(picture.shape[:2], 2)).any():  # many players refuse odd sides
                picture = np.pad(picture, ((0, odd[0]), (0, odd[1]), (0, 0)), "edge")
            if self._stream is None:
                self._add_streams(picture, sound is not None)
            frame = self._frame(picture)
            frame.pts = self._ticks = max(round(time_s / self._tick_s), self._ticks + 1)
            frame.time_base = self._tick_s
            self._encode(frame)
        for number, samples in sound if sound and self._sound else ():
            block = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "s16", "mono")
            block.sample_rate, block.time_base, block.pts = RATE, Fraction(1, RATE), number * BLOCK
            self._container.mux(self._sound.encode(block))
        self._file.flush()

    @property
    def begun(self) -> bool:
        return self._ticks >= 0

    def finish(self) -> None:
        self._encode(None)
        if self._sound:
            self._container.mux(self._sound.encode(None))
        self._container.close()
        self._file.close()

    def close(self) -> None:
        with suppress(av.FFmpegError, OSError), closing(self._file):
            self._container.close()

    def _frame(self, picture: np.ndarray) -> av.VideoFrame:
        alpha = picture.shape[2] == 4
        if self._kind == ".mkv":
            swapped = cv2.cvtColor(picture, cv2.COLOR_RGBA2BGRA if alpha else cv2.COLOR_RGB2BGRA)
            return av.VideoFrame.from_numpy_buffer(np.asarray(swapped, np.uint8), "bgra")
        return av.VideoFrame.from_numpy_buffer(picture, "rgba" if alpha else "rgb24").reformat(
            format=self._stream.codec_context.pix_fmt, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )

    def _add_streams(self, picture: np.ndarray, sound: bool) -> None:
        (height, width, channels), (_, codec, options, sound_codec) = picture.shape, _KINDS[self._kind]
        self._stream = self._container.add_stream(codec, self._rate, options)
        stream, context = self._stream, self._stream.codec_context
        context.pix_fmt = {
            ".mp4": "yuv420p",
            ".mkv": "bgra" if channels == 4 else "bgr0",
            ".mov": "yuva444p10le" if channels == 4 else "yuv444p10le",
        }[self._kind]
        if self._kind != ".mkv":
            context.colorspace = context.color_primaries = context.color_trc = 1  # BT.709
            context.color_range = ColorRange.MPEG
        context.width, context.height = width, height
        stream.time_base = context.time_base = self._tick_s
        if sound:
            self._sound = self._container.add_stream(sound_codec, RATE, layout="mono")

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(1 / self._rate / packet.time_base)  # or the last frame would last no time
            self._container.mux(packet)


@contextmanager
def video_to(path: Path, kind: str, fps: float, on_earlier: Callable[[Path], object] | None) -> Iterator[Callable]:
    """Yield `VideoEncoder.write`, for a file of the suffix `kind`. A killed video plays up to the cut.

    `on_earlier` is for a video that cannot be made again: it outlasts a failure too, and an earlier file is renamed.
    """
    with growing(path, on_earlier) as file, failing_as(path, "cannot write"):
        video, finished = VideoEncoder(file, kind, fps), False
        try:
            with one_behind(video.write) as write:
                yield write
            video.finish()
            finished = True
        except av.FFmpegError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            video.close()
            if not (finished or (on_earlier and video.begun)):
                file.unlink()


@contextmanager
def one_behind(write: Callable[_Given, None]) -> Iterator[Callable[_Given, None]]:
    """Run `write` on another thread, so that one picture is encoded while the next is drawn."""
    with ThreadPoolExecutor(1, "encode") as thread:
        pending = thread.submit(lambda: None)

        def submit(*given: _Given.args, **named: _Given.kwargs) -> None:
            nonlocal pending
            pending.result()
            pending = thread.submit(write, *given, **named)

        yield submit
        pending.result()
