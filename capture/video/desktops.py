"""Other programs' windows on Windows and macOS: their titles, and their own pixels."""

import ctypes
import struct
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

    def close(self) -> None: ...


class WindowsDesktop:
    def __init__(self) -> None:
        load = getattr(ctypes, "WinDLL")  # noqa: B009 - only Windows has it
        self._user, self._gdi, self._dwm = load("user32"), load("gdi32"), load("dwmapi")
        handles = self._user.GetTopWindow, self._user.GetWindow, self._user.GetDC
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

    def close(self) -> None:
        """It holds nothing between pictures."""


class MacDesktop:
    def __init__(self) -> None:
        self._quartz: Any = import_module("Quartz")
        self._pool = import_module("objc").autorelease_pool  # a thread of Python's never drains its own
        # Without the permission macOS gives the wallpaper, and no error.
        if not (self._quartz.CGPreflightScreenCaptureAccess() or self._quartz.CGRequestScreenCaptureAccess()):
            raise VisavisError(
                "macOS does not let Visavis capture the screen\nAllow your terminal in System Settings > "
                "Privacy & Security > Screen Recording, and then start it again."
            )

    def windows(self) -> dict[int, str]:
        listed = self._quartz.CGWindowListCopyWindowInfo(self._quartz.kCGWindowListOptionOnScreenOnly, 0) or ()
        names = "kCGWindowOwnerName", "kCGWindowName"
        return {
            int(each["kCGWindowNumber"]): ": ".join(str(each[name]) for name in names if each.get(name))
            for each in listed
            if each["kCGWindowLayer"] == 0  # not a menu or the Dock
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
        return rows.reshape(height, -1, 4)[:, :width] if min(width, height) > 1 else None

    def close(self) -> None:
        """It holds nothing between pictures."""
