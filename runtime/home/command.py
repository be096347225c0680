"""`visavis` alone: the home screen, and in the same window whatever is started from it."""

import sys
import threading
from argparse import Namespace
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import cv2

from ...scene.errors import VisavisError
from ..commands import stopping
from ..loop import load_graphics
from ..session import run
from ..text import plain_message

if TYPE_CHECKING:
    from .state import Home


def home(given: Namespace) -> int:
    cv2.setNumThreads(0)  # its pool would spin on the cores that tracking and drawing need
    with ExitStack() as opened:
        try:
            load_graphics(window=True)
            from ...render.window import Window

            window = opened.enter_context(Window.opened())
        except VisavisError as error:
            cause = plain_message(error).splitlines()[0]
            print(f"visavis: {cause}\nWith no screen, give a command.\n\n{given.usage}", end="", file=sys.stderr)
            return 1
        from .screen import Screen
        from .state import Home

        opened.enter_context(stopping(stop := threading.Event()))
        state = opened.enter_context(closing(Home(window.wake)))
        screen = opened.enter_context(closing(Screen(window, state)))
        while not (stop.is_set() or window.closing):
            screen.step()
            if state.ready:
                _perform(state, stop)
    return 0


def _perform(state: "Home", stop: threading.Event) -> None:
    if (performance := state.ready) is None:
        return
    state.messages = []
    try:
        run(performance, state.options, stop)
        if performance.call and performance.call.ended:
            state.say("The call has ended.")
    except VisavisError as error:
        state.say(error)
    state.release()
