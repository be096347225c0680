"""The one loop, which takes a performance's frames to a display and the outputs, and the state of a run."""

import gc
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ...scene.errors import VisavisError
from ...scene.presence import NO_APPEARANCE, pack, unpack
from ...scene.storage.recording import Person
from ..ink.assistant import Assistant
from ..ink.board import MAX_PITCH_DEG
from ..ink.pen import Pen
from ..moment import Moment, Room
from ..options import MAX_ZOOM, MIN_ZOOM
from ..text import plain_message
from .call_files import CallFiles
from .outputs import Outputs
from .performance import Performance

if TYPE_CHECKING:
    from .drive import Drive

ASKING_S = 4.0  # within which Q is pressed again, to confirm
STOP_POLL_S = 0.1


class Session:
    def __init__(self, outputs: Outputs) -> None:
        self.outputs, self.options, self.stats = outputs, outputs.options, outputs.stats
        self.view = self.options.view
        self.performance = outputs.performance  # until a dropped file takes its place
        self.held_faces: dict[Person, np.ndarray] = {}  # latents set with the sliders, which replace the tracked ones
        self.message = ""  # a display shows it for a while, then clears it
        self.wants_screenshot = self.quitting = False
        self.camera_shown = False  # the real picture, which a capture of the window would show to others
        self.woken = threading.Event()
        self.on_wake: Callable[[], object] = self.woken.set
        self._asked_s, self._dropped = -math.inf, ExitStack()
        self.page, self.pen = self.performance.page, Pen(self.performance.page)
        self.assistant = Assistant(self.pen, self.wake)  # it loads the ink models when they are first asked for
        graphics = partial(load_graphics, window=not self.options.headless)
        self.call_files = CallFiles(self.call, self.options, graphics) if self.call else None
        if not self.call:
            self.page.say = self.say
        self.performance.start(self.options, self.wake)

    @property
    def ended(self) -> bool:
        return self.quitting or (self._over and not self._holding_ink)

    @property
    def _over(self) -> bool:
        return self.performance.finished and (self.options.single_pass or bool(self.call))

    @property
    def _holding_ink(self) -> bool:
        """Whether the window must stay open, because its ink is in no file."""
        return self.page.unsaved and self.options.watched

    @property
    def call(self) -> Any:
        return self.performance.call

    @property
    def drive(self) -> "Drive | None":
        return self.performance.drive

    def say(self, message: object) -> None:
        self.message = plain_message(message)

    def advance(self, now_s: float) -> list[Moment]:
        if notices := self.performance.notices:
            self.message = "\n".join(notices.popleft() for _ in range(len(notices)))
        elif self._over and self._holding_ink and now_s > self._asked_s + ASKING_S:
            self.message = "It has ended, but the ink is not saved. Make room on the disk, or press Q twice to lose it."
        self.pen.advance(now_s)
        self.assistant.advance()
        try:
            return self.performance.advance(now_s)
        except VisavisError as error:
            if self.performance is self.outputs.performance:
                raise
            self.message = plain_message(error)  # a dropped video that goes bad must not close the viewer
            return []

    def room_at(self, now_s: float) -> Room:
        room = self.performance.room_at(now_s)
        if not self.held_faces:
            return room
        now = dict(room.presences)
        faces = {who: face for who, face in self.held_faces.items() if who in now}
        held = {who: unpack(pack(replace(now[who], face=faces[who], appearance=NO_APPEARANCE))) for who in faces}
        return Room.of(now | held)

    def orbit(self, yaw_deg: float, pitch_deg: float) -> None:
        """Turn the camera; positive yaw moves it to the right on screen, mirrored or not."""
        if self.call and self.page.model:  # it turns for everyone
            self.call.sharing.spin(-yaw_deg)
            yaw_deg = 0
        yaw_deg = (self.view.yaw_deg + (-yaw_deg if self.view.mirror else yaw_deg) + 180) % 360 - 180
        pitch_deg = min(max(self.view.pitch_deg + pitch_deg, -MAX_PITCH_DEG), MAX_PITCH_DEG)
        self.view = replace(self.view, source=False, yaw_deg=yaw_deg, pitch_deg=pitch_deg)

    def zoom(self, factor: float) -> None:
        self.view = replace(self.view, source=False, zoom=min(max(self.view.zoom * factor, MIN_ZOOM), MAX_ZOOM))

    def reset_view(self) -> None:
        self.view = replace(self.view, source=False, yaw_deg=0.0, pitch_deg=0.0, zoom=1.0)
        self.page.board.reset_view()

    def recalibrate(self) -> None:
        if self.drive:
            self.drive.recalibrate()
            self.message = "Recalibrating: look ahead with a relaxed face."

    def may_quit(self, q: bool, escape: bool, now_s: float, typed: bool = False) -> bool:
        """Whether these keys end the run. Esc never leaves a call, and Q asks again before it would cost anything.

        A Q that is `typed`, unlike a click that closes the window, may have been meant for the chat or another window.
        """
        if not (q or (escape and not self.call)):
            return False
        self.pen.point(None)
        self.pen.finish_typing()  # it too may find the disk full
        hosting = self.call and self.call.host and self.call.members and not self._over
        costs = [*filter(None, [self.page.save_failure]), *["This ends the call for everyone."] * bool(hosting)]
        if typed and self.call and not (hosting or self._over):
            costs.append("This leaves the call.")
        if not costs or now_s <= self._asked_s + ASKING_S:
            return True
        self._asked_s = now_s
        self.message = "\n".join([*map(plain_message, costs), "Press Q, or close again, to quit."])
        return False

    def close(self) -> None:
        self.pen.point(None)
        self.pen.finish_typing()
        self.assistant.close()
        if self.call_files:
            if self.quitting:  # whoever has left is not heard, and shows nothing, while the notes are written
                self.call.audio.muted = True
                self.call.sharing.stop()
            self.call_files.close()
        self._stop()

    def wake(self) -> None:
        self.on_wake()

    def _stop(self) -> None:
        self.performance.stop()
        self._dropped.close()

    def switch(self, performance: Performance) -> None:
        """Go on with another performance, such as a dropped file's."""
        self._stop()
        self.outputs.performance.close()  # or its camera would stay on
        self.performance, performance.stats = self._dropped.enter_context(performance), self.stats
        self.held_faces.clear()
        performance.start(self.options, self.wake)


class Display:
    """What paces the loop and shows its frames. This one shows nothing; a window and a headset build on it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def wait(self) -> None:
        """Return when the next frame is wanted."""
        session = self._session
        session.woken.wait(min(session.performance.due_s - perf_counter(), STOP_POLL_S))
        session.woken.clear()

    def submit(self, now_s: float) -> None:
        """Draw what cannot wait for the outputs."""

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        """Draw the rest. `moments` are those that the outputs have just taken."""
        if moments:
            self._session.performance.shown(moments[-1].room, perf_counter())

    def close(self) -> None:
        """Free what it holds."""


def play(
    outputs: Outputs, stop: threading.Event | None = None, open_display: Callable[[Session], Display] = Display
) -> dict[str, Any]:
    """Run the outputs' performance until it ends or `stop` is set. Returns what `--stats` holds."""
    performance, options, stop = outputs.performance, outputs.options, stop or threading.Event()
    with ExitStack() as opened:
        opened.enter_context(outputs.saving_ink())
        performance.enter(options.records, options.watched)
        opened.enter_context(outputs.writing())
        session = opened.enter_context(closing(Session(outputs)))
        display = opened.enter_context(closing(open_display(session)))
        gc.freeze()  # a collection that visited all the libraries' objects would hold up a frame
        opened.callback(gc.unfreeze)
        while not (stop.is_set() or session.ended):
            step(session, display)
    performance.check()
    return outputs.report()


def step(session: Session, display: Display) -> None:
    display.wait()
    moments = session.advance(now_s := perf_counter())
    display.submit(now_s)
    session.outputs.take(moments, session.view)
    display.show(moments, now_s)
    if session.call_files:
        session.call_files.take(moments, session.view)


def load_graphics(window: bool) -> None:
    """Import OpenGL, and the window system if there is to be a `window`, or say what is missing."""
    try:
        import_module("...render.ui.window" if window else "...render.gl.objects", __package__)
    except (ImportError, AttributeError, OSError) as error:  # with no library to load, PyOpenGL raises any of these
        advice = "Install a graphics driver; on Debian: apt install libgl1 libegl1 libgl1-mesa-dri"
        raise VisavisError(f"OpenGL cannot be loaded: {error}\n{advice}") from error
