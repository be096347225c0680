"""The loop of `--xr`. The runtime paces it while the headset is worn; at other times it is a desktop's."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from time import perf_counter
from typing import TYPE_CHECKING

from ...capture.xr.reading import Reading
from ...render.context import make_headless_current
from ...render.gl import Target
from ..collecting import short_collections
from ..commands import say
from ..controls import Controls
from ..moment import Moment, Performance
from ..options import Options, Size
from ..outputs import Outputs
from ..room import Room
from .library import load_openxr
from .painter import Painter

if TYPE_CHECKING:
    from .desktop import Desktop

IDLE_S = 1 / 60


def show(performance: Performance, options: Options, outputs: Outputs, stop: threading.Event) -> None:
    with ExitStack() as opened:
        opened.enter_context(short_collections())
        window = desktop = None
        if options.headless:
            make_headless_current()
        else:
            from ...render.window import Window
            from .desktop import WAY_BACK, Desktop

            window = opened.enter_context(Window.opened())
        opened.enter_context(outputs.writing())
        controls = Controls(performance, options, outputs.stats, window.wake if window else lambda: None)
        opened.callback(controls.close)
        if window:
            desktop = opened.enter_context(closing(Desktop(window, controls, outputs, options.size)))
        loop = opened.enter_context(closing(Loop(controls, options, outputs, stop, WAY_BACK if window else "")))
        while not (stop.is_set() or controls.ended or (window and window.closing)):
            loop.step(desktop)


class Loop:
    def __init__(
        self, controls: Controls, options: Options, outputs: Outputs, stop: threading.Event, way_back: str
    ) -> None:
        self._controls, self._options, self._outputs, self._stop = controls, options, outputs, stop
        load_openxr()
        from .link import Link

        self._painter = Painter(controls, stop.set)
        self._link = Link(self._tell, controls.call is None, way_back)  # a call is worth having without VR
        self._moments: list[Moment] | None = None  # of this step, once it has been painted

    def step(self, desktop: "Desktop | None") -> None:
        controls, link, painter, outputs = self._controls, self._link, self._painter, self._outputs
        self._moments = None
        link.step(self._paint)
        painted = self._moments is not None
        if link.worn and not painted:
            painter.tools.let_go()
        elif not link.worn and painter.rig:  # only once, as the pen is the mouse's from then on
            painter.rest()
        outputs.eye = painter.picture if painter.pictures else None
        if desktop and not link.worn:
            desktop.step(link.retry)
            return
        if not (link.session and link.session.running):
            self._stop.wait(IDLE_S)
        outputs.take(controls.advance(perf_counter()) if self._moments is None else self._moments, controls.view)
        if painted:
            self._count()
        if desktop:
            desktop.accompany(painter.pictures[0] if painted else None, painter.wearer.recentre)

    def close(self) -> None:
        self._painter.close()
        self._link.close()

    def _paint(self, reading: Reading, sizes: Sequence[Size]) -> list[Target]:
        session, painter = self._link.session, self._painter
        assert session
        if session.moved:
            session.moved = False
            painter.wearer.recentre()
        self._moments = self._controls.advance(perf_counter())
        pictures = painter.paint(reading, sizes)
        if painter.tools.clicked is not None:
            session.sensors.controllers.buzz(painter.tools.clicked)
        return pictures

    def _count(self) -> None:
        """`Outputs` does this for what it draws with no window."""
        options, stats, scene = self._options, self._outputs.stats, self._painter.scene
        stats.drawn_frames += not (options.headless and options.out)
        if (call := self._controls.call) and not options.headless and isinstance(scene, Room):
            call.consent.attended = True
            call.measures.shown([scene], perf_counter())

    def _tell(self, message: str) -> None:
        if call := self._controls.call:
            call.say(message)
        else:
            self._controls.message = message
            say(message)
