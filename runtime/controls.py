"""The viewer's state, and all that a user can do to it. Nothing here needs a window."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ..scene.errors import VisavisError
from ..scene.ink.files import READABLE, load_ink
from ..scene.packet import pack, unpack
from ..scene.recording import Person
from .call.feed import CallFeed
from .driving import Drive
from .feeds import DriveFeed, Timeline
from .ink.assistant import Assistant
from .ink.exhibit import on_board
from .ink.page import MAX_PITCH_DEG
from .ink.pen import Pen
from .library import AVATAR_SUFFIXES, open_avatar
from .moment import Moment, Performance, Presences
from .options import MAX_ZOOM, MIN_ZOOM, Options
from .playback import SUFFIXES, Playback
from .stats import Stats
from .text import plain_message

if TYPE_CHECKING:
    from .call.call import Call

ASKING_S = 4.0


class Controls:
    def __init__(
        self, performance: Performance, options: Options, stats: Stats, wake: Callable[[], object] = lambda: None
    ) -> None:
        self.view, self.stats = options.view, stats
        self.held_faces: dict[Person, np.ndarray] = {}  # latents set with the sliders, which replace the tracked ones
        self.message = ""  # the viewer shows it for a while, then clears it
        self.wants_screenshot = False
        self.camera_shown = False  # the real picture, which a capture of the window would show to others
        self._asked_s = -math.inf
        self._options, self._wake = options, wake
        self._given, self._owned = performance, ExitStack()
        self.feed = self._feed_of(performance)
        self.page, self.pen = performance.page, Pen(performance.page)
        self.assistant = Assistant(self.pen, wake)
        if not self.call:
            self.page.say = lambda text: setattr(self, "message", plain_message(text))

    @property
    def ended(self) -> bool:
        return self.feed.ended and (self._options.single_pass or isinstance(self.feed, CallFeed))

    @property
    def watched_elsewhere(self) -> bool:
        """Whether frames are needed even while the window is still or minimised."""
        return bool(self.call or self._options.send)

    @property
    def call(self) -> "Call | None":
        return self.feed.performance if isinstance(self.feed, CallFeed) else None

    @property
    def drive(self) -> Drive | None:
        return self.feed.performance if isinstance(self.feed, DriveFeed) else self.call.drive if self.call else None

    def advance(self, now_s: float) -> list[Moment]:
        if (call := self.call) and call.notices:
            self.message = "\n".join(call.notices.popleft() for _ in range(len(call.notices)))
        self.pen.advance(now_s)
        self.assistant.advance()
        try:
            return self.feed.advance(now_s)
        except VisavisError as error:
            if self.feed.performance is self._given:
                raise
            self.message = plain_message(error)  # a dropped video that goes bad must not close the viewer
            return []

    def presences(self, now_s: float) -> Presences:
        return {
            person: unpack(pack(replace(presence, face=self.held_faces[person])))
            if person in self.held_faces
            else presence
            for person, presence in self.feed.presences(now_s).items()
        }

    def orbit(self, yaw_deg: float, pitch_deg: float) -> None:
        """Turn the camera; positive yaw moves it to the right on screen, mirrored or not."""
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

    def may_quit(self, q: bool, escape: bool, now_s: float) -> bool:
        """Whether these keys end the run. Esc never leaves a call, and a host who has guests is asked again."""
        if (q or escape) and (failure := self.pen.page.save_failure) and now_s > self._asked_s + ASKING_S:
            self._asked_s, self.message = now_s, plain_message(VisavisError(f"{failure}\nPress Q again to quit."))
            return False
        if not (call := self.call):
            return q or escape
        if q and call.host and call.members and now_s > self._asked_s + ASKING_S:
            self._asked_s, self.message = now_s, "Press Q again to end the call for everyone."
            return False
        return q

    def drop(self, path: Path) -> None:
        """Open a dropped file. If that fails, say why and leave everything as it was."""
        try:
            self._open(path)
        except VisavisError as error:
            self.message = plain_message(error)

    def close(self) -> None:
        self.pen.point(None)
        self.assistant.close()
        self._end_feed()

    def _end_feed(self) -> None:
        self.feed.close()
        self._owned.close()

    def _open(self, path: Path) -> None:
        if path.suffix.lower() in READABLE:
            strokes = on_board(load_ink(path).strokes)
            self.pen.do(edits := self.page.keyed(strokes))
            self.pen.selection, self.page.board.shown = set(edits), True
            return
        if any(name is not None for name in (self._options.out, self._options.record, self._options.stats)):
            raise VisavisError(f"{path.name}: files cannot be dropped while --out, --record or --stats is running")
        if isinstance(self.feed, CallFeed):
            raise VisavisError(f"{path.name}: files cannot be dropped during a call")
        current, suffix = self.feed.performance, path.suffix.lower()
        if isinstance(current, Drive) and suffix in AVATAR_SUFFIXES and not self.feed.ended:
            current.wear([avatar := open_avatar(path)])
            self.message = plain_message("\n".join(avatar.notes))
        elif suffix in SUFFIXES:
            if isinstance(current, Playback):
                current.add(path)
            else:
                current = Playback([path], self.page)
            self._switch(current)
            self.message = plain_message(current.notes.pop()) if current.notes else ""
        else:
            tracker, body = (current.tracker, current.body) if isinstance(current, Drive) else ("litert", True)
            self._switch(Drive(*current.avatars, source=path.absolute(), tracker=tracker, body=body))

    def _switch(self, performance: Drive | Playback) -> None:
        self._end_feed()
        if isinstance(self._given, Drive):
            self._given.close()  # or its camera would stay on
        if isinstance(performance, Drive):
            self._owned.enter_context(performance)
        self.held_faces.clear()
        self.feed = self._feed_of(performance)

    def _feed_of(self, performance: Performance) -> DriveFeed | Timeline | CallFeed:
        if isinstance(performance, Playback):
            return Timeline(performance, self._options)
        if isinstance(performance, Drive):
            return DriveFeed(performance, self._options, self.stats, self._wake)
        return CallFeed(cast("Call", performance), self._options)
