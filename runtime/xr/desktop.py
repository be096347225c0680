"""The window of a run in VR: one eye's picture while the headset is worn, and else the usual viewer."""

from collections.abc import Callable
from time import perf_counter

from imgui_bundle import imgui

from ...render.gl import Target
from ...render.window import Window
from ...render.xr.companion import Companion
from ..controls import Controls
from ..options import Size
from ..outputs import Outputs
from ..viewer import Viewer

WAY_BACK = "Press F8 in the window to return to VR."


class Desktop:
    def __init__(self, window: Window, controls: Controls, outputs: Outputs, size: Size | None) -> None:
        self._window, self._controls = window, controls
        self._viewer, self._companion = Viewer(window, controls, outputs, size), Companion(window, size)

    def step(self, retry: Callable[[], None]) -> None:
        self._viewer.step()
        if imgui.is_key_pressed(imgui.Key.f8, repeat=False):
            retry()

    def accompany(self, picture: Target | None, recentre: Callable[[], None]) -> None:
        window, call, key = self._window, self._controls.call, imgui.Key
        if not self._companion.due(perf_counter()):
            return
        with window.interface():  # it draws nothing, but takes the clicks that would else wait for the viewer
            pressed = {which for which in (key.q, key.escape, key.r, key.space) if imgui.is_key_pressed(which, False)}
        if self._controls.may_quit(key.q in pressed, key.escape in pressed, perf_counter()):
            window.request_close()
        if key.r in pressed:
            recentre()
        if call:
            call.audio.muted ^= key.space in pressed
        while window.dropped:
            self._controls.drop(window.dropped.pop(0))
        if picture:
            self._companion.show(picture)

    def close(self) -> None:
        self._companion.release()
        self._viewer.close()
