"""A GLFW window with Dear ImGui on it, which sleeps until there is something to do."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, cast

from imgui_bundle import imgui  # first: it points the glfw package at the copy of GLFW that ImGui is linked to

from ...scene.text import interface_font

# isort: split
import glfw
from OpenGL import GL

from ...scene.errors import VisavisError
from ..gl.context import create_glfw_window
from ..room.tags import icon_font
from .theme import FONT_SIZE, SHAPED_LINES, apply_theme

USUAL_REFRESH_HZ = 60
SETTLE_S = 0.3  # ImGui needs a few frames to answer an event
RESIZE_S = 1.0
SMALLEST_SIZE = (160, 120)
_EVENTS = "cursor_enter", "scroll", "window_focus", "window_refresh", "window_content_scale", "framebuffer_size"


class Window:
    """The application's window. Sizes are in framebuffer pixels, except ImGui's, which on macOS are in points."""

    _open: ClassVar["Window | None"] = None

    def __init__(self) -> None:
        """Create the window, which stays hidden until `show`."""
        if egl := sys.modules.get("OpenGL.EGL"):
            egl.eglReleaseThread()  # with the windowless context still current, GLX would end the process
        self.handle = cast(Any, create_glfw_window(SMALLEST_SIZE))
        self._title = ""
        self.dropped: list[Path] = []
        self.may_close: Callable[[], bool] | None = None  # asked when the user closes the window
        self._trail: list[tuple[float, float, bool, float]] = []
        self._cursor, self._pressed = (0.0, 0.0), False
        self._stirred_s, self._due_s = perf_counter(), 0.0
        glfw.make_context_current(self.handle)
        glfw.swap_interval(1)
        self.pixels_per_point, self.scale = self._density()
        self.lent = self._given_back = False
        monitor = glfw.get_primary_monitor()
        refresh_hz = (glfw.get_video_mode(monitor).refresh_rate if monitor else 0) or USUAL_REFRESH_HZ
        self._period_s = 0.97 / refresh_hz  # a little short, so that vertical sync sets the pace where it works
        glfw.set_window_size_limits(self.handle, *SMALLEST_SIZE, glfw.DONT_CARE, glfw.DONT_CARE)

        # ImGui's own callbacks call these in turn.
        for event in _EVENTS:
            getattr(glfw, f"set_{event}_callback")(self.handle, self.stir)
        glfw.set_cursor_pos_callback(self.handle, self._on_cursor)
        glfw.set_mouse_button_callback(self.handle, self._on_button)
        glfw.set_drop_callback(self.handle, cast(Any, lambda _, names: self.dropped.extend(map(Path, names))))
        glfw.set_window_close_callback(self.handle, self._on_close)
        imgui.create_context()
        imgui.get_io().set_ini_filename(None)
        imgui.get_io().fonts.add_font_from_file_ttf(str(interface_font()), FONT_SIZE)
        icons = imgui.ImFontConfig()
        icons.merge_mode = True
        imgui.get_io().fonts.add_font_from_file_ttf(str(icon_font()), FONT_SIZE, icons)
        apply_theme(self.scale)
        self._address = ctypes.cast(self.handle, ctypes.c_void_p).value or 0
        imgui.backends.glfw_init_for_opengl(self._address, True)
        glfw.set_key_callback(self.handle, self._on_key)  # in place of ImGui's
        imgui.backends.opengl3_init("#version 330 core")

    @staticmethod
    @contextmanager
    def opened() -> Iterator["Window"]:
        """A new window; or the one that is already open, which is lent to the block and stays open after it."""
        if window := Window._open:
            window.lent = True
            try:
                yield window
            finally:
                window.lent = window._given_back = False
                window.stir()
            return
        Window._open = window = Window()
        try:
            yield window
        finally:
            Window._open = None
            window.close()

    def show(self, size: tuple[int, int]) -> None:
        """Appear in the middle of the screen, at `size` in ImGui's units or as near as fits."""
        if monitor := glfw.get_primary_monitor():
            left, top, width, height = glfw.get_monitor_workarea(monitor)
            size = min(size[0], width), min(size[1], height)
            if glfw.get_platform() != glfw.PLATFORM_WAYLAND:  # there the compositor places windows
                glfw.set_window_pos(self.handle, left + (width - size[0]) // 2, top + (height - size[1]) // 2)
        earlier, size = self.size, (max(size[0], SMALLEST_SIZE[0]), max(size[1], SMALLEST_SIZE[1]))
        changing, end_s = size != tuple(glfw.get_window_size(self.handle)), perf_counter() + RESIZE_S
        glfw.set_window_size(self.handle, *size)
        glfw.show_window(self.handle)
        # A window manager resizes in its own time, and the first picture would have the old size.
        while changing and self.size == earlier and perf_counter() < end_s:
            glfw.wait_events_timeout(0.02)
        self.stir()

    def entitle(self, text: str) -> None:
        """Put `text` before the application's name, in the title."""
        if text != self._title:
            self._title = text
            glfw.set_window_title(self.handle, f"{text} - Visavis" if text else "Visavis")

    def widen(self, width: int) -> None:
        now = glfw.get_window_size(self.handle)
        if now[0] < width:
            self.show((width, now[1]))

    @property
    def size(self) -> tuple[int, int]:
        width, height = glfw.get_framebuffer_size(self.handle)
        return width, height

    @property
    def closing(self) -> bool:
        return self._given_back or bool(glfw.window_should_close(self.handle))

    @property
    def hidden(self) -> bool:
        return not min(self.size) or bool(glfw.get_window_attrib(self.handle, glfw.ICONIFIED))

    @property
    def stirred(self) -> bool:
        """Whether there was an event so lately that the interface may still be changing."""
        return perf_counter() - self._stirred_s < SETTLE_S

    def stir(self, *_: object) -> None:
        self._stirred_s = perf_counter()

    def trail(self) -> list[tuple[float, float, bool, float]]:
        """The mouse's positions since the last call, in pixels, each with its left button's state and the time."""
        trail, self._trail = self._trail, []
        return trail

    def _on_cursor(self, _: object, x: float, y: float) -> None:
        self.stir()
        self._cursor = x, y
        self._trail.append((x * self.pixels_per_point, y * self.pixels_per_point, self._pressed, self._stirred_s))

    def _on_button(self, _: object, button: int, action: int, __: int) -> None:
        self._pressed = action == glfw.PRESS if button == glfw.MOUSE_BUTTON_LEFT else self._pressed
        self._on_cursor(None, *self._cursor)

    def _on_key(self, _: object, key: int, scancode: int, action: int, modifiers: int) -> None:
        """Keep a letter's key from ImGui while text is typed. It takes a frame over each, and would fall behind."""
        self.stir()
        letter = key < glfw.KEY_ESCAPE and not modifiers & (glfw.MOD_CONTROL | glfw.MOD_ALT | glfw.MOD_SUPER)
        if action == glfw.RELEASE or not (letter and imgui.get_io().want_text_input):
            imgui.backends.glfw_key_callback(self._address, key, scancode, action, modifiers)

    def _on_close(self, _: object) -> None:
        if self.may_close and not self.may_close():
            glfw.set_window_should_close(self.handle, False)
            self.stir()

    def request_close(self) -> None:
        if self.lent:
            self._given_back = True
        else:
            glfw.set_window_should_close(self.handle, True)

    @staticmethod
    def wake() -> None:
        """End a `wait`, from any thread."""
        glfw.post_empty_event()

    def wait(self, idle_s: float) -> None:
        """Process events until the display's next frame is due, after first sleeping up to `idle_s` for one."""
        try:
            if idle_s:
                glfw.wait_events_timeout(idle_s)
            while (left_s := self._due_s - perf_counter()) > 0:
                glfw.wait_events_timeout(left_s)
            glfw.poll_events()
        except UnicodeDecodeError as error:  # from the glfw package, which takes every dropped name for UTF-8
            raise VisavisError("The dropped file's name is not UTF-8; rename it.") from error
        self._due_s = max(self._due_s, perf_counter() - self._period_s / 2) + self._period_s
        self._follow_screen()

    def _density(self) -> tuple[float, float]:
        """Pixels per ImGui unit (above 1 on macOS and Wayland), and the rest of the screen's content scale."""
        pixels_per_point = self.size[0] / glfw.get_window_size(self.handle)[0]
        rest = glfw.get_window_content_scale(self.handle)[0] / pixels_per_point
        return pixels_per_point, round(rest, 2)  # a fractional scale rounds the window's sides

    def _follow_screen(self) -> None:
        """Rescale the interface if the window has moved to a screen of another density."""
        if self.hidden:
            return
        before, (self.pixels_per_point, self.scale) = self.scale, self._density()
        if self.scale != before:
            apply_theme(self.scale)
            if not glfw.get_window_attrib(self.handle, glfw.MAXIMIZED):
                width, height = (round(side * self.scale / before) for side in glfw.get_window_size(self.handle))
                glfw.set_window_size(self.handle, width, height)
            self.stir()

    @contextmanager
    def interface(self) -> Iterator[None]:
        """Draw the block's ImGui calls over what the window's framebuffer holds."""
        imgui.backends.opengl3_new_frame()
        imgui.backends.glfw_new_frame()
        imgui.new_frame()
        yield
        imgui.render()
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, 0)
        imgui.backends.opengl3_render_draw_data(imgui.get_draw_data())
        SHAPED_LINES.end_frame()

    def clear(self, colour: tuple[float, ...]) -> None:
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, 0)
        GL.glClearColor(*colour)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)

    def present(self) -> None:
        glfw.swap_buffers(self.handle)

    def close(self) -> None:
        SHAPED_LINES.end_frame()
        imgui.backends.opengl3_shutdown()
        imgui.backends.glfw_shutdown()
        imgui.destroy_context()
        glfw.destroy_window(self.handle)
