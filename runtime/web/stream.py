"""The room's picture and sound on their way to a page, at a rate that its link can carry."""

import math
import threading
from collections import deque
from collections.abc import Callable
from fractions import Fraction
from time import perf_counter
from typing import cast

import av
import cv2
import numpy as np
import opuslib_next as opus

from ...capture.audio.blocks import BLOCK, BLOCK_S, RATE, Metronome
from ..call.sender import FACES_A_SECOND
from ..options import Size
from .protocol import KEY_PICTURE, PICTURE, SOUND, Codec, stamp_of

AREA_PX, READING_AREA_PX, ASPECTS = 960 * 540, 1600 * 900, (0.45, 2.4)
LEAST_BIT_RATE, MOST_BIT_RATE, SOUND_BIT_RATE = 40_000, 460_000, 32_000  # with headers, under 600 kbit/s in all
SMOOTH_BIT_RATE = 110_000  # below this, every other frame is left out
JUDGE_S, CLEAR_S, QUEUED_S = 0.5, 0.04, 0.08
PICTURES_WAIT_S, SOUND_WAITS_S = 0.25, 1.0  # behind a backlog this long, nothing more is sent
BUFFER_S = 0.25  # of the bit rate, which one picture may take
RESTART_RATIOS = 0.85, 1.4
_X264 = {"preset": "superfast", "tune": "zerolatency", "profile": "baseline", "sc_threshold": "0", "qmin": "18"}
_VPX = {"deadline": "realtime", "cpu-used": "-12", "lag-in-frames": "0", "static-thresh": "200", "qmin": "8"}
_ENCODERS = {"h264": ("libx264", _X264 | {"colorspace": "smpte170m"}), "vp8": ("libvpx", _VPX)}


def stream_size(aspect: float, reading: bool = False) -> Size:
    """A size of this shape. It is larger for `reading` a slide or a screen, whose stillness saves bits."""
    area_px = READING_AREA_PX if reading else AREA_PX
    height = math.sqrt(area_px / min(max(aspect, ASPECTS[0]), ASPECTS[1]))
    return 4 * round(area_px / height / 4), 4 * round(height / 4)


class StreamPacer:
    """Sets the bit rate by how long pictures take to be acknowledged.

    A lost packet stalls TCP for a moment, whereas a narrow link delays every picture. So a backlog only holds new
    pictures back, and the rate falls when even the quickest of the recent ones has queued.
    """

    def __init__(self) -> None:
        self.bit_rate, self._drawn_s, self._frames = float(MOST_BIT_RATE), 0.0, 1.0
        self._unseen: deque[tuple[bytes, float, int]] = deque()  # each picture's stamp, time of sending and bytes
        self._quickest_s: deque[float] = deque([math.inf], maxlen=120)  # round trips, for each `JUDGE_S`
        self._judged_s, self._arrived_bytes, self._lock = 0.0, 0, threading.Lock()

    def restart(self) -> None:
        """Await none of the earlier pictures, which a page that has gone, or whose decoder has failed, never shows."""
        with self._lock:
            self._unseen.clear()

    def budget(self, now_s: float) -> float | None:
        """The encoder's bit rate for a picture drawn now, or None to draw none. Fewer pictures get more bits each."""
        frames = (now_s - self._drawn_s) * FACES_A_SECOND
        if self.backlog_s(now_s) > PICTURES_WAIT_S or (self.bit_rate < SMOOTH_BIT_RATE and frames < 1.5):
            return None
        self._drawn_s, self._frames = now_s, 0.8 * self._frames + 0.2 * min(frames, 3)
        return min(self.bit_rate * max(self._frames, 1), MOST_BIT_RATE)

    def sent(self, stamp: bytes, size: int, now_s: float) -> None:
        with self._lock:
            self._unseen.append((stamp, now_s, size))

    def seen(self, stamp: bytes, now_s: float) -> None:
        with self._lock:
            while any(each[0] == stamp for each in self._unseen):
                _, sent_s, size = self._unseen.popleft()
                self._quickest_s[-1] = min(self._quickest_s[-1], now_s - sent_s)
                self._arrived_bytes += size
            if self._arrived_bytes and now_s > self._judged_s + JUDGE_S:
                queued_s = self._quickest_s[-1] - min(self._quickest_s)
                if queued_s > QUEUED_S:
                    carried = 8 * self._arrived_bytes / (now_s - self._judged_s)
                    self.bit_rate = max(0.8 * min(carried, self.bit_rate), self.bit_rate / 2, LEAST_BIT_RATE)
                elif queued_s < CLEAR_S:
                    self.bit_rate = min(1.08 * self.bit_rate, MOST_BIT_RATE)
                self._judged_s, self._arrived_bytes = now_s, 0
                self._quickest_s.append(math.inf)

    def backlog_s(self, now_s: float) -> float:
        """How long the oldest picture that is under way has been overdue."""
        with self._lock:
            return now_s - self._unseen[0][1] - min(*self._quickest_s, 0.5) if self._unseen else 0.0


class StreamEncoder:
    """The connection loses nothing, so only a new start has a key frame.

    FFmpeg changes x264's rate as it runs, but not libvpx's, which is started again for a large change.
    """

    def __init__(self, codec: Codec, size: Size) -> None:
        self.size, self._codec, self._count = size, codec, 0
        self._open(MOST_BIT_RATE)

    def encode(self, picture: np.ndarray, stamp: bytes, bit_rate: float) -> bytes:
        """The page's message for an RGB `picture`."""
        if self._codec == "h264":
            self._context.bit_rate = round(bit_rate)
        elif not RESTART_RATIOS[0] < bit_rate / (self._context.bit_rate or 1) < RESTART_RATIOS[1]:
            self._open(round(bit_rate))
        planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        frame.pts, self._count = self._count, self._count + 1
        packets = self._context.encode(frame)
        kind = KEY_PICTURE if any(each.is_keyframe for each in packets) else PICTURE
        return b"".join([kind, stamp, *map(bytes, packets)])

    def _open(self, bit_rate: int) -> None:
        name, options = _ENCODERS[self._codec]
        self._context = context = cast(av.VideoCodecContext, av.CodecContext.create(name, "w"))
        (context.width, context.height), context.pix_fmt, context.thread_count = self.size, "yuv420p", 1
        context.framerate, context.time_base = Fraction(FACES_A_SECOND), 1 / Fraction(FACES_A_SECOND)
        rates = {"b": bit_rate, "minrate": bit_rate, "maxrate": bit_rate, "bufsize": BUFFER_S * bit_rate, "g": 2**30}
        context.options = {**options, **{key: str(round(value)) for key, value in rates.items()}}
        context.open()


class PageSpeakers(Metronome):
    """Sends the mixed voices, and nothing in a silence. Sound and pictures carry stamps of one clock.

    Two blocks go together, since TCP's acknowledgements of single ones would take a tenth of the page's uplink.
    """

    _first: np.ndarray | None = None

    def __init__(self, send: Callable[[bytes], None], backlog_s: Callable[[float], float]) -> None:
        self._send, self._backlog_s, self._opus = send, backlog_s, opus.Encoder(RATE, 2, opus.APPLICATION_AUDIO)
        self._opus.complexity, self._opus.bitrate, self._opus.vbr = 3, SOUND_BIT_RATE, 0

    def write(self, samples: np.ndarray) -> None:
        first, self._first = self._first, samples if self._first is None and samples.any() else None
        if first is not None and self._backlog_s(perf_counter()) < SOUND_WAITS_S:
            frame = self._opus.encode(first.tobytes() + samples.tobytes(), 2 * BLOCK)
            self._send(SOUND + stamp_of(self._due_s - BLOCK_S) + frame)
