"""The one loop, which takes a performance's frames to a display and to the outputs."""

import gc
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from time import perf_counter
from typing import Any

from ..scene.errors import VisavisError
from .controls import Controls
from .moment import Moment
from .outputs import Outputs

STOP_POLL_S = 0.1


class Display:
    """What paces the loop and shows its frames. This one shows nothing; a window and a headset build on it."""

    def __init__(self, session: Controls) -> None:
        self._session = session

    def wait(self) -> None:
        """Return when the next frame is wanted."""
        session = self._session
        session.woken.wait(min(session.performance.due_s - perf_counter(), STOP_POLL_S))
        session.woken.clear()

    def submit(self, now_s: float) -> None:
        """Draw what cannot wait for the outputs."""

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        """Draw the rest. `moments` are those that the outputs have just taken."""
        if moments:
            self._session.performance.shown(moments[-1].room, perf_counter())

    def close(self) -> None:
        """Free what it holds."""


def play(
    outputs: Outputs, stop: threading.Event | None = None, open_display: Callable[[Controls], Display] = Display
) -> dict[str, Any]:
    """Run the outputs' performance until it ends or `stop` is set. Returns what `--stats` holds."""
    performance, options, stop = outputs.performance, outputs.options, stop or threading.Event()
    with ExitStack() as opened:
        opened.enter_context(outputs.saving_ink())
        performance.enter(recording=options.out is not None or options.record is not None)
        opened.enter_context(outputs.writing())
        session = opened.enter_context(closing(Controls(outputs)))
        display = opened.enter_context(closing(open_display(session)))
        gc.freeze()  # a collection that visited all the libraries' objects would hold up a frame
        opened.callback(gc.unfreeze)
        while not (stop.is_set() or session.ended):
            step(session, display)
    performance.check()
    return outputs.report()


def step(session: Controls, display: Display) -> None:
    display.wait()
    moments = session.advance(now_s := perf_counter())
    display.submit(now_s)
    session.outputs.take(moments, session.view)
    display.show(moments, now_s)


def load_graphics(window: bool) -> None:
    """Import OpenGL, and the window system if there is to be a `window`, or say what is missing."""
    try:
        import_module("..render.window" if window else "..render.gl", __package__)
    except (ImportError, AttributeError, OSError) as error:  # with no library to load, PyOpenGL raises any of these
        advice = "Install a graphics driver; on Debian: apt install libgl1 libegl1 libgl1-mesa-dri"
        raise VisavisError(f"OpenGL cannot be loaded: {error}\n{advice}") from error
