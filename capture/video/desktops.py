"""Other programs' windows on Windows and macOS: their titles, their own pixels, and the pointer."""

import ctypes
import struct
from ctypes import wintypes
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ...scene.errors import VisavisError

_OWN_CLIENT_AREA = 3  # PW_CLIENTONLY | PW_RENDERFULLCONTENT, without which a browser's window is black
_CLOAKED = 14  # DWMWA_CLOAKED: on another desktop, or a suspended app's


class Desktop(Protocol):
    def windows(self) -> dict[int, str]:
        """The title of each window that is showing, by its number."""

    def exists(self, window: int) -> bool: ...

    def pixels(self, window: int) -> np.ndarray | None:
        """(height, width, 4) uint8 BGRA, or None while the window has none."""

    def pointer(self, window: int) -> tuple[float, float] | None:
        """Where the mouse is in the window's pixels, or None unless it points at it. For 0, on the desktop."""

    def process(self, window: int) -> int:
        """That of its program, or 0 if it is not known."""

    def close(self) -> None:
        """Let go of whatever it holds between pictures."""


class WindowsDesktop(Desktop):
    def __init__(self) -> None:
        load = getattr(ctypes, "WinDLL")  # noqa: B009 - only Windows has it
        self._user, self._gdi, self._dwm = load("user32"), load("gdi32"), load("dwmapi")
        handles: tuple[Any, ...] = self._user.GetTopWindow, self._user.GetWindow, self._user.GetDC
        handles += self._user.WindowFromPoint, self._user.GetAncestor
        for function in (*handles, self._gdi.CreateCompatibleDC, self._gdi.CreateCompatibleBitmap):
            function.restype = ctypes.c_void_p

    def windows(self) -> dict[int, str]:
        titles, window = dict[int, str](), self._user.GetTopWindow(None)
        while window and window not in titles:  # a window that is raised meanwhile could make a loop
            handle, title, cloaked = ctypes.c_void_p(window), ctypes.create_unicode_buffer(256), ctypes.c_int()
            self._dwm.DwmGetWindowAttribute(handle, _CLOAKED, ctypes.byref(cloaked), 4)
            if self._user.IsWindowVisible(handle) and not (cloaked.value or self._user.IsIconic(handle)):
                self._user.GetWindowTextW(handle, title, len(title))
            titles[window], window = title.value, self._user.GetWindow(handle, 2)  # GW_HWNDNEXT
        return titles

    def exists(self, window: int) -> bool:
        return bool(self._user.IsWindow(ctypes.c_void_p(window)))

    def pixels(self, window: int) -> np.ndarray | None:
        user, gdi, handle, box = self._user, self._gdi, ctypes.c_void_p(window), (ctypes.c_int32 * 4)()
        user.GetClientRect(handle, box)
        if user.IsIconic(handle) or min(width := box[2], height := box[3]) < 1:
            return None
        screen = ctypes.c_void_p(user.GetDC(None))
        memory = ctypes.c_void_p(gdi.CreateCompatibleDC(screen))
        bitmap = ctypes.c_void_p(gdi.CreateCompatibleBitmap(screen, width, height))
        gdi.SelectObject(memory, bitmap)
        drawn, pixels = user.PrintWindow(handle, memory, _OWN_CLIENT_AREA), np.zeros((height, width, 4), np.uint8)
        gdi.DeleteDC(memory)  # a bitmap may not be read while it is selected
        header = ctypes.create_string_buffer(struct.pack("<IiiHH", 40, width, -height, 1, 32), 64)
        rows = gdi.GetDIBits(screen, bitmap, 0, height, ctypes.c_void_p(pixels.ctypes.data), header, 0)
        gdi.DeleteObject(bitmap)
        user.ReleaseDC(None, screen)
        return pixels if drawn and rows == height else None

    def pointer(self, window: int) -> tuple[float, float] | None:
        user, point = self._user, wintypes.POINT()
        if not user.GetCursorPos(ctypes.byref(point)):
            return None
        if window:
            if user.GetAncestor(ctypes.c_void_p(user.WindowFromPoint(point)), 2) != window:  # GA_ROOT
                return None
            user.ScreenToClient(ctypes.c_void_p(window), ctypes.byref(point))
        return point.x, point.y

    def process(self, window: int) -> int:
        self._user.GetWindowThreadProcessId(ctypes.c_void_p(window), ctypes.byref(number := ctypes.c_uint32()))
        return number.value


class MacDesktop(Desktop):
    def __init__(self) -> None:
        self._quartz: Any = import_module("Quartz")
        self._width = 0  # of the last picture, in pixels, which a Retina screen has more of than points
        self._pool = import_module("objc").autorelease_pool  # a thread of Python's never drains its own
        # Without the permission macOS gives the wallpaper, and no error.
        if not (self._quartz.CGPreflightScreenCaptureAccess() or self._quartz.CGRequestScreenCaptureAccess()):
            raise VisavisError(
                "macOS does not let Visavis capture the screen\nAllow your terminal in System Settings > "
                "Privacy & Security > Screen Recording, and then start it again."
            )

    def windows(self) -> dict[int, str]:
        names = "kCGWindowOwnerName", "kCGWindowName"
        return {
            int(each["kCGWindowNumber"]): ": ".join(str(each[name]) for name in names if each.get(name))
            for each in self._listed()
        }

    def exists(self, window: int) -> bool:
        with self._pool():
            return bool(self._quartz.CGWindowListCreateDescriptionFromArray([window]))

    def pixels(self, window: int) -> np.ndarray | None:
        quartz = self._quartz
        alone, bare = quartz.kCGWindowListOptionIncludingWindow, quartz.kCGWindowImageBoundsIgnoreFraming
        with self._pool():
            image = quartz.CGWindowListCreateImage(quartz.CGRectNull, alone, window, bare)
            if image is None or quartz.CGImageGetBitsPerPixel(image) != 32:
                return None
            width, height = quartz.CGImageGetWidth(image), quartz.CGImageGetHeight(image)
            data = bytes(quartz.CGDataProviderCopyData(quartz.CGImageGetDataProvider(image)))
            rows = np.frombuffer(data, np.uint8, height * quartz.CGImageGetBytesPerRow(image))
        self._width = width
        return rows.reshape(height, -1, 4)[:, :width] if min(width, height) > 1 else None

    def pointer(self, window: int) -> tuple[float, float] | None:
        with self._pool():
            x, y = self._quartz.CGEventGetLocation(self._quartz.CGEventCreate(None))
            for each in self._listed() if window else ():
                left, top, width, height = (each["kCGWindowBounds"][name] for name in ("X", "Y", "Width", "Height"))
                if 0 <= x - left < width and 0 <= y - top < height:
                    scale = self._width / width
                    return (scale * (x - left), scale * (y - top)) if each["kCGWindowNumber"] == window else None
        return None if window else (x, y)

    def process(self, window: int) -> int:
        return next((int(each["kCGWindowOwnerPID"]) for each in self._listed() if each["kCGWindowNumber"] == window), 0)

    def _listed(self) -> list[Any]:
        """From front to back, without menus and the Dock."""
        listed = self._quartz.CGWindowListCopyWindowInfo(self._quartz.kCGWindowListOptionOnScreenOnly, 0) or ()
        return [each for each in listed if each["kCGWindowLayer"] == 0]
