"""The display of a window. It draws at the screen's rate while anything moves, and sleeps while nothing does."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

from imgui_bundle import imgui

from ...render.ui.theme import PANEL
from ...render.ui.window import Window
from ...scene.errors import VisavisError
from ...scene.ink.files import READABLE, load_ink
from ..drawing.framing import BESIDE_BOARD_PX, picture_size
from ..drawing.stage import Stage
from ..ink.layer import InkLayer
from ..ink.saving import on_board
from ..library import AVATAR_SUFFIXES, open_avatar
from ..moment import Moment, Room
from ..options import FRAMES, MAX_SIDE, SHOWS, Size, View
from ..outputs.pictures import save_screenshot
from ..session.drive import Drive
from ..session.loop import Display, Session
from ..session.playback import SUFFIXES, Playback
from ..text import reporting
from .bar import HEIGHT, PANE_WIDTH, CallBar
from .headset_panel import cancel_calibration
from .ink_input import InkInput
from .panel import WIDTH, Panel
from .widgets import draw_message, draw_name_tags, draw_timeline, navigate_by_keys

IDLE_S = 0.2  # Python sees a signal only between waits
WATCHED_S = 1 / 30  # while others depend on the frames, as in a call or with --send
MESSAGE_S = 6.0
TYPING_S = 1.0  # a space so soon after a letter was meant for some other window, and must not unmute
CALL_SIZE = 1280, 720 - HEIGHT


def drop(session: Session, path: Path) -> None:
    """Open a dropped file. If that fails, say why and leave everything as it was."""
    with reporting(session.say):
        _open(session, path)


def _open(session: Session, path: Path) -> None:
    if path.suffix.lower() in READABLE:
        strokes = on_board(load_ink(path).strokes)
        session.pen.do(edits := session.page.keyed(strokes))
        session.pen.selection, session.page.board.shown = set(edits), True
        return
    if session.call:
        return session.call.sharing.present(path)
    if session.options.files:
        raise VisavisError(f"{path.name}: files cannot be dropped while --out, --record or --stats is running")
    current, drive, suffix = session.performance, session.drive, path.suffix.lower()
    if drive and suffix in AVATAR_SUFFIXES and not drive.finished:
        drive.wear([avatar := open_avatar(path)])
        session.say("\n".join(avatar.notes))
    elif suffix in SUFFIXES:
        if isinstance(current, Playback):
            current.add(path)
        else:
            current = Playback([path], session.page)
        session.switch(current)
        session.say(current.notes.pop()) if current.notes else ""
    else:
        tracker, body = (drive.tracker, drive.body) if drive else ("litert", True)
        session.switch(Drive(*current.avatars, source=path.absolute(), tracker=tracker, body=body))


class Viewer(Display):
    def __init__(self, session: Session, window: Window) -> None:
        super().__init__(session)
        self._window, self._session, self._stats, session.on_wake = window, session, session.stats, window.wake
        navigate_by_keys(False)  # here they are shortcuts
        self._ink = InkLayer(session.page, session.pen, session.stats)
        self._stage = Stage(self._ink, session.stats)
        if session.call_files:
            session.call_files.lender = self._stage
        self._ink_input = InkInput(session, self._ink, self._stage.canvas, window)
        self._panel = Panel(session, self._ink_input, self._leave if window.lent else None)
        window.may_close = self._may_leave
        self._bar = CallBar(session, window.request_close) if session.call else None
        self._panel_shown, self._widened, self._opened = True, False, False
        self._drawn: object = None  # all that the canvas's picture depends on
        self._smooth, self._changed_s, self._busy = False, 0.0, True
        self._message, self._message_s, self._typed_s = "", 0.0, 0.0

    @property
    def _panel_width(self) -> int:
        return 0 if self._bar else round(WIDTH * self._window.scale)

    @property
    def _margins(self) -> tuple[int, int]:
        """What the controls take at the right and the bottom, in ImGui's units."""
        if not self._bar:
            return self._panel_width * self._panel_shown, 0
        scale = self._window.scale
        return round(PANE_WIDTH * scale) * bool(self._bar.pane), round(self._bar.height * scale)

    def wait(self) -> None:
        window, session = self._window, self._session
        with reporting(session.say):
            window.wait(0 if self._busy else WATCHED_S if session.call or session.options.send else IDLE_S)
        while window.dropped:
            drop(session, window.dropped.pop(0))
            window.stir()
        session.performance.attend(not window.hidden)

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        if self._opened or self._open(moments):
            self._update(moments, now_s)
        self._session.quitting |= self._window.closing

    def close(self) -> None:
        self._window.may_close = None
        if self._bar:
            self._bar.close()
            self._window.entitle("")
        self._panel.release()
        self._stage.close()

    def _may_leave(self) -> bool:
        return self._session.may_quit(True, False, perf_counter())

    def _leave(self) -> None:
        if self._may_leave():
            self._window.request_close()

    def _open(self, moments: Sequence[Moment]) -> bool:
        """Size and show the window at the first frame, which tells who is there and how large their source is."""
        session, self._opened = self._session, bool(moments)
        if moments:
            board = self._widened = session.page.board.shown or bool(self._bar)
            usual = picture_size(session.performance.fullest(moments[-1].room), session.view, board)
            usual = CALL_SIZE if self._bar else usual
            width, height = session.options.size or (round(side * self._window.scale) for side in usual)
            if not self._window.lent:
                self._window.show((width + self._panel_width, height + self._margins[1]))
        return self._opened

    def _update(self, moments: Sequence[Moment], now_s: float) -> None:
        window, session = self._window, self._session
        self._time_message(now_s)
        if call := session.call:  # it shows in the task bar, when the window is covered
            window.entitle(call.sharing.caption * call.sharing.presenting)
        self._ink_input.take(moments, now_s)
        if session.page.board.shown and not (self._widened or session.options.size):
            self._widened = True
            window.widen(round(BESIDE_BOARD_PX * window.scale) + self._panel_width)
        was_busy, inking = self._busy, self._ink_input.changed()  # so that the place where motion ends is drawn too
        self._busy = not window.hidden and (window.stirred or session.performance.moving(now_s) or inking)
        self._changed_s = now_s if inking else self._changed_s
        fresh = bool(moments and session.drive)  # its inset has changed
        if not window.hidden and (self._busy or was_busy or fresh or not self._smooth):
            self._draw(now_s)
            self._stats.add("frame", perf_counter() - now_s)

    def _draw(self, now_s: float) -> None:
        window, session = self._window, self._session
        right_px, bottom_px = (round(margin * window.pixels_per_point) for margin in self._margins)
        size = min(max(window.size[0] - right_px, 1), MAX_SIDE), min(max(window.size[1] - bottom_px, 1), MAX_SIDE)
        room = session.room_at(now_s)
        self._ink_input.screen_pen.presences = room.presences
        self._draw_stage(room, session.view, size, now_s)
        with self._stats.timing("interface"):
            window.clear(PANEL)
            self._stage.canvas.target.copy_to(0, bottom=bottom_px)
            with window.interface():
                self._interface(room, *(round(side / window.pixels_per_point) for side in size))
        self._panel.frames.append((now_s, perf_counter() - now_s))
        with self._stats.timing("present"):
            window.present()
        self._stats.drawn_frames += bool(room.first or self._ink.board)
        session.performance.shown(room, perf_counter())
        if session.wants_screenshot:
            self._screenshot(room, size)

    def _draw_stage(self, room: Room, view: View, size: Size, now_s: float) -> None:
        """Draw only what has changed. Where multisampling is too slow for motion, use it once the picture is still."""
        state = view, size, room.taken_s, [(who, now.time_s, now.face.tobytes()) for who, now in room.presences.items()]
        if state != self._drawn:
            self._smooth, self._changed_s = self._stage.canvas.affords_smoothing, now_s
        elif not self._smooth and now_s - self._changed_s > IDLE_S:
            self._smooth = True
        else:
            self._stage.draw(room, view, size, self._stage.canvas.affords_smoothing, moved=False)
            self._smooth &= not self._stage.rough
            return
        self._stage.draw(room, view, size, self._smooth)
        self._drawn = state

    def _interface(self, room: Room, width: int, height: int) -> None:
        session = self._session
        taken = imgui.get_io().want_text_input or (self._bar and self._bar.takes_keys)
        if any(letter != ord(" ") for letter in imgui.get_io().input_queue_characters):
            self._typed_s = perf_counter()
        if not (taken or self._ink_input.keys()):
            self._keys()
        self._ink_input.mouse()
        self._panel.ink.draw_toolbar()
        if session.view.tiled if room.own else len(room.others) > 1:
            draw_name_tags(self._stage.viewports, self._window.pixels_per_point)
        if self._bar:
            self._bar.draw(room, width, height, partial(self._panel.draw_in_call, width))
        elif self._panel_shown:
            self._panel.draw(width, room)
        if timeline := session.performance.timeline:
            draw_timeline(timeline, width, height)
        if self._message:
            draw_message(self._message, width, height if self._bar else None)

    def _keys(self) -> None:
        session, key = self._session, imgui.Key

        def pressed(which: imgui.Key) -> bool:
            return imgui.is_key_pressed(which, repeat=False)

        for number, name in zip((key._1, key._2, key._3), SHOWS, strict=True):
            if pressed(number):
                session.view = replace(session.view, show=name)
        session.view = replace(session.view, mirror=session.view.mirror ^ pressed(key.m))
        if pressed(key.f):
            session.view = replace(session.view, frame=FRAMES[(FRAMES.index(session.view.frame) + 1) % len(FRAMES)])
        session.wants_screenshot |= pressed(key.s)
        self._panel_shown ^= pressed(key.tab)
        if self._bar and pressed(key.tab):
            self._bar.toggle("more")
        if pressed(key.r):
            session.reset_view()
        if pressed(key.c):
            session.recalibrate()
        escaping = pressed(key.escape) and not cancel_calibration(session.drive)
        chatting = self._bar and self._bar.pane == "chat"  # a Q that was meant for its field must not leave the call
        if session.may_quit(pressed(key.q) and not chatting, escaping, perf_counter(), typed=True):
            self._window.request_close()
        if session.call and pressed(key.space):
            session.call.audio.muted = not session.call.audio.muted or perf_counter() < self._typed_s + TYPING_S
        if timeline := session.performance.timeline:
            timeline.playing ^= pressed(key.space)
            if frames := imgui.is_key_pressed(key.right_arrow) - imgui.is_key_pressed(key.left_arrow):
                timeline.step(frames)

    def _screenshot(self, room: Room, size: Size) -> None:
        self._session.wants_screenshot = False
        with reporting(self._session.say):
            with closing(Stage(InkLayer(self._session.page))) if room.own else nullcontext(self._stage) as stage:
                path = save_screenshot(stage.picture(room.as_recorded(), self._session.view, size), Path())
            self._session.say(f"Saved {path}")

    def _time_message(self, now_s: float) -> None:
        if self._session.message or (self._message and now_s - self._message_s > MESSAGE_S):
            self._message, self._message_s, self._session.message = self._session.message, now_s, ""
            self._window.stir()
