"""The window of `visavis enroll`."""

import threading
from collections.abc import Callable
from contextlib import closing
from time import perf_counter

from ...render.window import Window
from ..commands import say
from ..enrolment import Request
from ..parts import SIZE
from ..stage import Stage
from ..viewer import IDLE_S
from .enrolling import Enrolling
from .page import Page
from .pipe import Outcome


def guide(
    window: Window, request: Request, as_camera: bool, stop: threading.Event, on_end: Callable[[Outcome], object]
) -> bool:
    """Whether an avatar was made. The window stays for the user to try it, unless `request` sets a length."""
    shown = told = False
    with (
        closing(Enrolling(request, window.wake, as_camera)) as enrolling,
        closing(Stage()) as stage,
        closing(Page(window, stage)) as page,
    ):
        window.show((round(SIZE[0] * window.scale), round(SIZE[1] * window.scale)))
        while not (stop.is_set() or window.closing or (told and request.seconds)):
            window.wait(IDLE_S)
            window.trail()  # no pen is in hand
            enrolling.advance(now_s := perf_counter())
            if enrolling.drafts and not shown:
                shown = True
                say("A first avatar is in the window.")
            if enrolling.outcome and not told:
                told = True
                on_end(enrolling.outcome)
            if page.show(enrolling, now_s):
                break
    if enrolling.outcome and not told:
        on_end(enrolling.outcome)
    return enrolling.outcome is not None
