"""`run`: chooses the display that the options ask for, and plays a performance on it."""

import sys
import threading
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from ...render.gl.context import make_headless_current
from ..options import Options
from ..session.loop import load_graphics, play
from ..session.outputs import Outputs
from ..session.performance import Performance

if TYPE_CHECKING:
    from ...render.ui.window import Window

# Every OpenGL call gives up the interpreter, and would wait Python's usual 5 ms for a model's thread to return it.
SWITCH_S = 0.0002


def run(
    performance: Performance, options: Options | None = None, stop: threading.Event | None = None
) -> dict[str, Any]:
    """Show and write `performance` until it ends, the window closes or `stop` is set. Returns what `--stats` holds.

    A window needs the main thread.
    """
    outputs = Outputs(performance, options := options or Options())
    if options.draws and options.headless:
        load_graphics(window=False)
    if not options.watched:
        return play(outputs, stop)
    sys.setswitchinterval(SWITCH_S)
    if options.headless:
        from ..xr.display import XrDisplay

        make_headless_current()
        return play(outputs, stop, XrDisplay)
    with open_window() as window:
        if options.xr:
            from .xr_window import XrWindow

            return play(outputs, stop, partial(XrWindow, window=window))
        from .viewer import Viewer

        return play(outputs, stop, partial(Viewer, window=window))


def open_window() -> AbstractContextManager["Window"]:
    load_graphics(window=True)
    from ...render.ui.window import Window

    return Window.opened()
