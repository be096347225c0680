"""Keeps a session for as long as there can be one, and says what becomes of it."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter

import xr

from ...capture.xr.reading import Reading
from ...render.gl import Target
from ...scene.errors import VisavisError
from .library import hushed
from .session import Session, State
from .system import NoHeadset

RETRY_S = 2.0
LOST_S = 0.5  # tracking that drops out for less is not worth a word


class Link:
    """`tell` takes each message. If `needed`, a first attempt that finds no runtime raises."""

    def __init__(self, tell: Callable[[str], None], needed: bool, way_back: str) -> None:
        self.session: Session | None = None
        self._tell, self._needed, self._way_back = tell, needed, way_back
        self._due_s, self._told = 0.0, ""
        self._was_worn, self._tracked_s = False, math.inf

    @property
    def worn(self) -> bool:
        return self.session is not None and self.session.worn

    def begin_frame(self) -> Reading | None:
        """Follow the runtime, and wait for its frame. A reading means that it wants pictures, through `end_frame`."""
        if self.session is None and perf_counter() >= self._due_s:
            self._open()
        if (session := self.session) is None:
            return None
        try:
            session.poll()
            reading, wanted = session.begin_frame() if session.running else (None, False)
            if session.running and not wanted:
                session.end_frame(())
        except xr.XrException as error:
            self._lose(error)
            return None
        if session.state == State.EXITING:  # asking again would start a runtime that the user has just closed
            self._drop(f"The OpenXR runtime has closed VR. All else carries on. {self._way_back}".strip(), math.inf)
        elif session.worn:
            self._was_worn, now_s = True, perf_counter()
            self._tracked_s = now_s if reading and reading.tracked else min(self._tracked_s, now_s)
            lost = "The headset has lost tracking. Check the light, and that nothing covers its sensors."
            self._report(lost if now_s - self._tracked_s > LOST_S else f"In VR, on {session.system.name}.")
        elif self._was_worn:
            self._tracked_s = math.inf
            self._report("The headset is off. All else carries on, and VR resumes when you put it on.")
        return reading if wanted else None

    def end_frame(self, pictures: Sequence[Target], buzzing: int | None) -> None:
        """`buzzing` is the hand, if any, whose controller is to give a click."""
        assert self.session
        try:
            if buzzing is not None:
                self.session.sensors.controllers.buzz(buzzing)
            self.session.end_frame(pictures)
        except xr.XrException as error:
            self._lose(error)

    def retry(self) -> None:
        """Ask for VR again after the runtime has closed it."""
        if math.isinf(self._due_s):
            self._due_s, self._told = 0.0, ""

    def close(self) -> None:
        if self.session:
            with hushed():
                self.session.close()
        self.session, self._was_worn, self._tracked_s = None, False, math.inf

    def _open(self) -> None:
        needed, self._needed = self._needed, False
        try:
            with hushed():
                self.session = Session()
        except VisavisError as error:
            if needed and not isinstance(error, NoHeadset):
                raise VisavisError(f"--xr: {error}") from error
            if not self._told:
                self._report("Waiting for VR: {}. {}".format(*str(error).split("\n")))
            self._due_s = perf_counter() + RETRY_S

    def _lose(self, error: Exception) -> None:
        self._drop(f"The OpenXR runtime has stopped ({type(error).__name__}). VR resumes when it is back.", RETRY_S)

    def _drop(self, message: str, retry_s: float) -> None:
        self.close()
        self._due_s = perf_counter() + retry_s
        self._report(message)

    def _report(self, message: str) -> None:
        if message != self._told:
            self._told = message
            self._tell(message)
