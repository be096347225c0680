"""A virtual screen, worked with xdotool."""

import shutil
import struct
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from visavis.capture.video.screen import list_screens
from visavis.capture.video.x11 import X11Desktop

from support.commands import NO_DISPLAY, VISAVIS, eventually, started

WIDTH, HEIGHT, PANEL = 240, 400, 280
_CLOSE = """
import ctypes as c, struct, sys
x, window = c.CDLL("libX11.so.6"), int(sys.argv[1])
x.XOpenDisplay.restype = c.c_void_p
display = c.c_void_p(x.XOpenDisplay(None))
kind, what = (x.XInternAtom(display, name, 0) for name in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
x.XSendEvent(display, window, 0, 0, struct.pack("iLiPLLil", 33, 0, 0, 0, window, kind, 32, what).ljust(192, b"\\0"))
x.XCloseDisplay(display)
"""


@contextmanager
def virtual_screen(folder, size):
    """Xvfb keeps its pixels in a file."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-nocursor", "-fbdir", folder, "-screen", "0"]
    with subprocess.Popen([*command, f"{size[0]}x{size[1]}x24"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Screen(f":{server.stdout.readline().strip()}", folder / "Xvfb_screen0", size)
        finally:
            server.terminate()


@contextmanager
def window(title, colour, box, process=0):
    """A window of one colour, with a title of four letters: CreateWindow, ChangeProperty and MapWindow."""
    with closing(X11Desktop()) as client:
        number = client._pixmap
        assert client._tell(1, 0, struct.pack("IIhhHHHHIII", number, client._root, *box, 0, 1, 0, 2, colour))
        assert client._tell(18, 0, struct.pack("5I4s", number, 39, 31, 8, len(title), title.encode()))
        assert client._tell(18, 0, struct.pack("6I", number, client._atom("_NET_WM_PID"), 6, 32, 1, process))
        assert client._tell(8, 0, struct.pack("I", number))
        yield next(each for each in list_screens() if each.title == title)


class Screen:
    def __init__(self, display, pixels, size):
        self.env, self._pixels, self._size = NO_DISPLAY | {"DISPLAY": display}, pixels, size

    def use(self, monkeypatch):
        """Make it the one that this process captures."""
        monkeypatch.setenv("DISPLAY", self.env["DISPLAY"])
        monkeypatch.setenv("XDG_SESSION_TYPE", "x11")
        monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)

    def do(self, line):
        subprocess.run(["xdotool", *line.split()], env=self.env, check=True)

    def click(self, x, y):
        self.do(f"mousemove {x} {y} sleep 0.1 click 1")

    def close_window(self):
        """Do what a window manager does for a click on the X."""
        found = subprocess.check_output(["xdotool", "search", "--onlyvisible", "--name", "Visavis"], env=self.env)
        subprocess.run([sys.executable, "-c", _CLOSE, found.split()[0]], env=self.env, check=True)

    def whole(self):
        pixels = np.fromfile(self._pixels, np.uint8)[-4 * self._size[0] * self._size[1] :]
        return pixels.reshape(self._size[1], -1, 4)[..., 2::-1].astype(int)

    def picture(self):
        return self.whole()[: HEIGHT - 50, :WIDTH]

    def settled(self, unlike=None):
        """The picture, once it differs from `unlike` and has stopped changing."""

        def still():
            before = self.picture()
            time.sleep(0.35)
            return (unlike is None or apart(before, unlike) > 0.02) and np.array_equal(before, self.picture())

        eventually(still)
        return self.picture()

    @contextmanager
    def showing(self, *arguments, command=VISAVIS):
        eventually(lambda: not self.whole().any())
        with started(*arguments, "--size", f"{WIDTH}x{HEIGHT}", env=self.env, command=command) as process:
            eventually(lambda: process.poll() is not None or self.whole()[:, WIDTH:].max() > 200)
            assert process.poll() is None, process.stderr.read()
            self.do("mousemove 120 200")
            yield process


def apart(first, second):
    return np.abs(first - second).mean()
