"""The display of `--xr`. The OpenXR runtime paces the loop while the headset is worn."""

from collections.abc import Sequence
from time import perf_counter, sleep

from ...capture.xr.reading import Reading
from ..controls import Controls
from ..loop import Display
from ..moment import Moment
from ..text import say
from .library import load_openxr
from .painter import Painter

IDLE_S = 1 / 60


class XrDisplay(Display):
    way_back = ""  # how the user can return to VR once the runtime has closed it

    def __init__(self, session: Controls) -> None:
        super().__init__(session)
        load_openxr()
        from .link import Link

        self._painter, self._painted = Painter(session), False
        self._link = Link(self._tell, session.call is None, self.way_back)  # a call is worth having without VR
        self._reading: Reading | None = None

    def wait(self) -> None:
        self._reading = self._link.begin_frame()
        if not self._link.worn:
            self._wait_unworn()

    def submit(self, now_s: float) -> None:
        link, painter, self._painted = self._link, self._painter, self._reading is not None
        if self._reading and (session := link.session):
            if session.moved:
                session.moved = False
                painter.wearer.recentre()
            link.end_frame(painter.paint(self._reading, session.sizes, now_s), painter.tools.clicked)
        elif link.worn:
            painter.tools.let_go()
        if not link.worn and painter.rig:  # only once, as the pen is the mouse's from then on
            painter.rest()
        self._session.outputs.eye = painter.picture if painter.pictures else None

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        session, options = self._session, self._session.options
        if not self._painted:
            return super().show(moments, now_s)
        session.stats.drawn_frames += not (options.headless and options.out)  # or the outputs have counted it
        session.performance.attend(True)
        session.performance.shown(self._painter.room, perf_counter())

    def close(self) -> None:
        self._painter.close()
        self._link.close()

    def _wait_unworn(self) -> None:
        self._session.performance.attend(False)
        if not (self._link.session and self._link.session.running):
            sleep(IDLE_S)

    def _tell(self, message: str) -> None:
        self._session.message = message
        say(message)
