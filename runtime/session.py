"""Runs a performance from start to finish, with or without a window."""

import sys
import threading
from contextlib import closing
from importlib import import_module
from typing import Any

from ..scene.errors import VisavisError
from .call.telling import as_call
from .handover import Handover
from .moment import Performance
from .options import Options
from .outputs import Outputs

STOP_POLL_S = 0.1
# Every OpenGL call gives up the interpreter, and would wait Python's usual 5 ms for a model's thread to return it.
SWITCH_S = 0.0002


def run(
    performance: Performance, options: Options | None = None, stop: threading.Event | None = None
) -> dict[str, Any]:
    """Show and write `performance` until it ends, the window closes or `stop` is set. Returns what `--stats` holds.

    A window needs the main thread.
    """
    options, stop = options or Options(), stop or threading.Event()
    outputs = Outputs(performance, options)
    if options.draws:
        load_graphics("..render.gl" if options.headless else "..render.window")
    if options.xr or not options.headless:
        sys.setswitchinterval(SWITCH_S)
    call = as_call(performance)
    with outputs.saving_ink():
        if call:
            call.enter(recording=options.out is not None or options.record is not None)
        if options.xr:
            from .xr.loop import show as show_in_headset

            show_in_headset(performance, options, outputs, stop)
        elif options.headless:
            _run_headless(performance, options, outputs, stop)
        else:
            from .viewer import show

            show(performance, options, outputs, stop)
    if call:
        call.check()
    return outputs.report()


def load_graphics(module: str) -> None:
    try:
        import_module(module, __package__)
    except (ImportError, AttributeError, OSError) as error:  # with no library to load, PyOpenGL raises any of these
        advice = "Install a graphics driver; on Debian: apt install libgl1 libegl1 libgl1-mesa-dri"
        raise VisavisError(f"OpenGL cannot be loaded: {error}\n{advice}") from error


def _run_headless(performance: Performance, options: Options, outputs: Outputs, stop: threading.Event) -> None:
    moments = performance.moments(options.seconds, outputs.stats)
    with outputs.writing(), closing(Handover(moments, performance.live, paced=bool(options.send))) as handover:
        while not stop.is_set() and (newest := handover.take(STOP_POLL_S)) is not None:
            outputs.take(newest, options.view)
