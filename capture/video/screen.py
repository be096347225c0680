"""Lists the screens and windows that can be shared, and grabs one. A window gives its own pixels, even if covered."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import cv2
import mss
import numpy as np

from ...scene.errors import VisavisError, refusing
from ..audio.programs import ProgramSound
from .desktops import Desktop, MacDesktop, WindowsDesktop
from .x11 import X11Desktop

_CANNOT = "the screen cannot be captured"
_ARROW = np.array([[0, 0], [0, 17], [4, 13], [7, 20], [10, 19], [7, 12], [12, 12]])  # on a screen of 1,080 rows


class Grabber(Protocol):
    def grab(self) -> np.ndarray:
        """The picture now, (height, width, 3) uint8 RGB. Raises VisavisError once its source is gone."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class ScreenSource:
    title: str  # a window's is its program's own text
    number: int  # of a screen, from 1, or the system's for a window
    window: bool = False
    sound: bool = False  # is to be shared too
    grabber: Grabber | None = None  # for a screen of another machine


def list_screens() -> list[ScreenSource]:
    """The screens, the main one first, and then other programs' windows."""
    with closing(_desktop()) as desktop:
        with refusing(_CANNOT, mss.ScreenShotError, with_cause=True), mss.MSS() as shooter:
            monitors = sorted(enumerate(shooter.monitors[1:], 1), key=lambda each: not each[1].get("is_primary"))
        screens = [ScreenSource(f"Screen {n} ({each['width']}x{each['height']})", n) for n, each in monitors]
        windows = [ScreenSource(title, number, True) for number, title in desktop.windows().items() if title]
        return screens + [each for each in windows if desktop.process(each.number) != os.getpid()]


def open_screen(source: ScreenSource) -> Grabber:
    """Start to capture. Use the result, and close it, on this thread."""
    return source.grabber or (_WindowGrabber if source.window else _ScreenGrabber)(_desktop(), source.number)


def sound_of(source: ScreenSource) -> ProgramSound:
    """A window's is that of its program, and a screen's that of every other program."""
    with closing(_desktop()) as desktop:
        if source.window and not (process := desktop.process(source.number)):
            raise VisavisError("the window does not say which program it belongs to\nShare the whole screen.")
    return ProgramSound(process if source.window else None, _processes)


def with_pointer(pixels: np.ndarray, place: tuple[float, float] | None) -> np.ndarray:
    """Draw an arrow into `pixels`, since no system's capture holds its own."""
    if place:
        corners = (_ARROW * max(len(pixels) / 1080, 1) * 1.25 + place).round().astype(np.int32)
        cv2.fillPoly(pixels, [corners], (0, 0, 0))
        cv2.polylines(pixels, [corners], True, (255, 255, 255), 1, cv2.LINE_AA)
    return pixels


def _processes() -> Iterator[int]:
    with closing(_desktop()) as desktop:
        yield from (desktop.process(number) for number, title in desktop.windows().items() if title)


def _desktop() -> Desktop:
    if sys.platform == "win32":
        return WindowsDesktop()
    if sys.platform == "darwin":
        return MacDesktop()
    # XWayland answers, but with a black screen. Before version 23 it does not name itself, and is display 0 or 1.
    wayland = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland"
    if not os.environ.get("DISPLAY") and not wayland:
        raise VisavisError(f"{_CANNOT}: there is no display")
    if os.environ.get("DISPLAY"):
        desktop = X11Desktop()
        if not desktop.has("XWAYLAND") and not (wayland and os.environ["DISPLAY"] in (":0", ":1")):
            return desktop
        desktop.close()
    advice = "Present a PDF or a picture instead, or log in again and choose an X11 (Xorg) session."
    raise VisavisError(f"{_CANNOT} on Wayland\n{advice}")


class _ScreenGrabber:
    def __init__(self, desktop: Desktop, number: int) -> None:
        with refusing(_CANNOT, mss.ScreenShotError, with_cause=True):
            self._shooter, self._desktop, self._number = mss.MSS(), desktop, number

    def grab(self) -> np.ndarray:
        with refusing("the shared screen has gone, or changed its size", mss.ScreenShotError, IndexError):
            shot = self._shooter.grab(monitor := self._shooter.monitors[self._number])
        pixels = cv2.cvtColor(np.frombuffer(shot.raw, np.uint8).reshape(shot.height, shot.width, 4), cv2.COLOR_BGRA2RGB)
        place, scale = self._desktop.pointer(0), shot.width / monitor["width"]
        return with_pointer(
            pixels, place and (scale * (place[0] - monitor["left"]), scale * (place[1] - monitor["top"]))
        )

    def close(self) -> None:
        self._shooter.close()
        self._desktop.close()


class _WindowGrabber:
    def __init__(self, desktop: Desktop, number: int) -> None:
        self._desktop, self._number = desktop, number
        self._last: np.ndarray = np.full((90, 160, 3), 32, np.uint8)

    def grab(self) -> np.ndarray:
        """A window that is minimised keeps its last picture."""
        if not self._desktop.exists(self._number):
            raise VisavisError("the shared window has closed")
        if (pixels := self._desktop.pixels(self._number)) is not None:
            self._last = with_pointer(cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGB), self._desktop.pointer(self._number))
        return self._last

    def close(self) -> None:
        self._desktop.close()
