"""A run in VR that also has a window: one eye's picture while the headset is worn, and else the usual viewer."""

from collections.abc import Sequence
from time import perf_counter

from imgui_bundle import imgui

from ..render.window import Window
from ..render.xr.companion import Companion
from .controls import Controls
from .moment import Moment
from .viewer import Viewer
from .xr.loop import XrDisplay


class XrWindow(XrDisplay):
    way_back = "Press F8 in the window to return to VR."

    def __init__(self, session: Controls, window: Window) -> None:
        super().__init__(session)
        self._window, self._viewer = window, Viewer(session, window)
        self._companion = Companion(window, session.options.size)

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        if self._link.worn:
            super().show(moments, now_s)
            if self._companion.due(perf_counter()):
                self._accompany(now_s)
            return
        self._viewer.show(moments, now_s)
        if imgui.is_key_pressed(imgui.Key.f8, repeat=False):
            self._link.retry()

    def close(self) -> None:
        self._companion.release()
        self._viewer.close()
        super().close()

    def _wait_unworn(self) -> None:
        self._viewer.wait()

    def _accompany(self, now_s: float) -> None:
        window, session, key = self._window, self._session, imgui.Key
        with window.interface():  # it draws nothing, but takes the clicks that would else wait for the viewer
            pressed = {which for which in (key.q, key.escape, key.r, key.space) if imgui.is_key_pressed(which, False)}
        session.quitting |= window.closing or session.may_quit(key.q in pressed, key.escape in pressed, now_s)
        if key.r in pressed:
            self._painter.wearer.recentre()
        if session.call:
            session.call.audio.muted ^= key.space in pressed
        while window.dropped:
            session.drop(window.dropped.pop(0))
        if self._painted and self._painter.pictures:
            self._companion.show(self._painter.pictures[0])
