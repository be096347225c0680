"""A run in VR that also has a window: one eye's picture while the headset is worn, and else the usual viewer."""

import math

from ...render.gl.objects import Resource, Target, resized
from ...render.ui.window import Window

# isort: split
from collections.abc import Sequence
from time import perf_counter

import glfw
from imgui_bundle import imgui

from ..moment import Moment
from ..session.loop import Session
from ..xr.display import XrDisplay
from .viewer import Viewer, drop

PERIOD_S = 1 / 30
USUAL_SIZE = 960, 720


class Companion(Resource):
    def __init__(self, window: Window, size: tuple[int, int] | None) -> None:
        self._window, self._size, self._shown_s = window, size or USUAL_SIZE, -math.inf
        self._plain: Target | None = None  # a multisampled picture cannot be scaled as it is copied

    def due(self, now_s: float) -> bool:
        """Take in events, and say whether it is time for another picture."""
        glfw.poll_events()
        if self._shown_s == -math.inf and not glfw.get_window_attrib(self._window.handle, glfw.VISIBLE):
            self._window.show(self._size)
        if self._window.hidden or now_s - self._shown_s < PERIOD_S:
            return False
        self._shown_s = now_s
        return True

    def show(self, picture: Target) -> None:
        """Fill the desktop window with the middle of an eye's picture."""
        self._plain = resized(self._plain, picture.size)
        picture.copy_to(self._plain.framebuffer)
        size = self._window.size
        zoom = max(size[0] / picture.size[0], size[1] / picture.size[1])
        left, bottom = (round((side - whole * zoom) / 2) for whole, side in zip(picture.size, size, strict=True))
        self._plain.copy_to(0, left, bottom, zoom)
        glfw.swap_interval(0)
        self._window.present()
        glfw.swap_interval(1)


class XrWindow(XrDisplay):
    way_back = "Press F8 in the window to return to VR."

    def __init__(self, session: Session, window: Window) -> None:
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
            self._xr_frame.wearer.recentre()
        if session.call:
            session.call.audio.muted ^= key.space in pressed
        while window.dropped:
            drop(session, window.dropped.pop(0))
        if self._drew and self._xr_frame.pictures:
            self._companion.show(self._xr_frame.pictures[0])
