"""Live video: the `Source` interface, a source that reads on a thread and reconnects, and the cameras."""

import queue
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from .decoding import USUAL_FPS

# One connection's RGB pictures, as they come. It ends, or raises VisavisError, when the connection does.
Feed = Generator[np.ndarray, None, None]

IDLE_S = 0.1
# Longer than IDLE_S, so that a slow camera's pause between two frames is not taken for an outage.
STALL_S = 0.25
RETRY_S = 0.25
CLOSE_WAIT_S = 1.0
ASKED_SIZE, ASKED_FPS = (1280, 720), 30  # a driver gives the nearest that it has
PERMISSION_S = 60.0
_BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)


class Source(AbstractContextManager):
    name: str  # for messages; it holds no password
    live: bool
    fps: float  # a file's average; for a live source, a running measurement
    frame_count: int | None = None  # an estimate

    @abstractmethod
    def frames(self) -> Iterator[Frame | None]:
        """Frames whose times rise strictly from 0.

        A file yields every frame, from the start on each call. A live source yields only its newest, and None about
        every 0.1 s while it has nothing.
        """

    @abstractmethod
    def close(self) -> None:
        """Let go of the file, device or connection. `frames` then ends."""

    def __exit__(self, *_: object) -> None:
        self.close()


class LiveSource(Source):
    """An endless source, read on a thread. The first frame is read at once, so that a wrong device raises here."""

    live = True

    def __init__(self, name: str, feed: Feed, reconnect: Callable[[], Feed]) -> None:
        image = next(feed, None)
        if image is None:
            raise VisavisError(f"{name}: gives no picture")
        self.name, self.fps = name, USUAL_FPS
        self._started_s, self._time_s = time.perf_counter(), 0.0
        self._newest: Frame | None = Frame(0.0, image)
        self._failure: Exception | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=(feed, reconnect), name="source", daemon=True)
        self._reader.start()

    def frames(self) -> Iterator[Frame | None]:
        wait_s = STALL_S
        while not self._closed.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None, wait_s)
                frame, self._newest = self._newest, None
            if self._failure:
                raise self._failure
            wait_s = IDLE_S if frame is None else STALL_S
            yield frame

    def close(self) -> None:
        self._closed.set()
        # A read that hangs cannot be interrupted. The thread then lets go by itself, at that read's time-out.
        self._reader.join(CLOSE_WAIT_S)

    def _read(self, feed: Feed, reconnect: Callable[[], Feed]) -> None:
        try:
            while True:
                with suppress(VisavisError), closing(feed):
                    for image in feed:
                        if self._closed.is_set():
                            return
                        self._publish(image)
                if self._closed.wait(RETRY_S):
                    return
                feed = reconnect()
        except Exception as error:  # a fault, not an outage: the consumer must not wait for ever
            self._failure = error

    def _publish(self, image: np.ndarray) -> None:
        gap_s = max(time.perf_counter() - self._started_s - self._time_s, 1e-6)
        self._time_s += gap_s
        if gap_s < 1:
            self.fps = 1 / (0.9 / self.fps + 0.1 * gap_s)
        with self._changed:
            self._newest = Frame(self._time_s, image)
            self._changed.notify()


@dataclass(frozen=True, slots=True)
class CameraDevice:
    index: int = field(compare=False)  # on Windows and macOS it shifts when another camera goes
    name: str  # the model
    path: str  # the system's own handle, which holds while the camera stays plugged in


def list_cameras() -> list[CameraDevice]:
    """The cameras that the system knows of, by index. None is switched on."""
    from cv2_enumerate_cameras import enumerate_cameras  # on macOS this loads AVFoundation, which is slow

    found = [CameraDevice(camera.index, camera.name, camera.path or "") for camera in enumerate_cameras(_BACKEND)]
    return sorted(found, key=lambda camera: camera.index)


def camera_feed(camera: CameraDevice) -> Feed:
    """The pictures of `camera` until it fails; none if it cannot be opened."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(camera.index, _BACKEND)
    cv2.utils.logging.setLogLevel(level)
    try:
        size = [(cv2.CAP_PROP_FRAME_WIDTH, ASKED_SIZE[0]), (cv2.CAP_PROP_FRAME_HEIGHT, ASKED_SIZE[1])]
        # Uncompressed, USB 2 carries only 10 frames a second at this size.
        mode = [*size, (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))]
        rate = [(cv2.CAP_PROP_FPS, ASKED_FPS)]
        # DirectShow forgets the format at any later setting. V4L2 lowers the rate to what the format before allows.
        for setting, value in rate + mode if _BACKEND == cv2.CAP_DSHOW else mode + rate:
            capture.set(setting, value)
        while (image := capture.read()[1]) is not None:
            yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    finally:
        capture.release()


Lister = Callable[[], list[CameraDevice]]
Opener = Callable[[CameraDevice], Feed]


def open_camera(index: int | None, lister: Lister = list_cameras, opener: Opener = camera_feed) -> Source:
    """The camera at `index`, or with None the first that gives a picture."""
    present = lister()
    wanted = [camera for camera in present if index in (None, camera.index)]
    label = "camera" if index is None else f"camera {index}"
    if not present:
        raise VisavisError(f"{label}: no camera found\nPlug one in, or give a video file or a stream's address.")
    if not wanted:
        raise VisavisError(f"{label}: not found\nThere is {', '.join(f'{c.index} ({c.name})' for c in present)}.")
    if sys.platform == "darwin":
        _await_permission(label)

    def reconnect(model: str, others: set[CameraDevice]) -> Feed:
        """Look for a camera of the same model at any index, but not among the `others` that were there beside it."""
        others &= set(now := lister())  # ours may come back under the path of one that has gone
        for camera in [camera for camera in now if camera.name == model and camera not in others]:
            with closing(opener(camera)) as pictures:
                if (first := next(pictures, None)) is not None:
                    others |= set(now) - {camera}
                    yield first
                    yield from pictures
                    return

    for camera in wanted:
        with suppress(VisavisError):
            again = partial(reconnect, camera.name, set(present) - {camera})
            return LiveSource(f"camera {camera.index} ({camera.name})", opener(camera), again)
    raise VisavisError(f"{label}: gives no picture\nAnother program may be using it, or this one may lack permission.")


def _await_permission(label: str) -> None:
    """Ask macOS for the camera and wait for the answer. OpenCV asks too, but fails without waiting."""
    import AVFoundation  # it comes with cv2-enumerate-cameras

    answers = queue.SimpleQueue[bool]()
    # If the user has answered before, the system says so at once and shows nothing.
    ask = AVFoundation.AVCaptureDevice.requestAccessForMediaType_completionHandler_
    ask(AVFoundation.AVMediaTypeVideo, lambda granted: answers.put(granted))
    with suppress(queue.Empty):
        if answers.get(timeout=PERMISSION_S):
            return
    advice = "Allow your terminal under System Settings, Privacy & Security, Camera."
    raise VisavisError(f"{label}: macOS does not let this program use it\n{advice}")
