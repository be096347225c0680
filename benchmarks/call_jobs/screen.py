"""A real 1920x1080 screen of 11-point text, shared from one process to others."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from callbed.network import Machine, wait_for
from callbed.programs import JANUS_URL, Program, host, janus, screen
from callbed.shared_screen import document

from .camera import Setup, measure, settle, spread

SIZE, SCROLL_PX_S = (1920, 1080), 400


class PaintedDesktop:
    """A virtual display, which is painted straight into its memory."""

    def __init__(self, machine: Machine) -> None:
        self.environment, text = screen(machine, SIZE), document(SIZE[0], 8 * SIZE[1])[..., ::-1]
        memory = np.memmap(machine.network.folder / "Xvfb_screen0", np.uint8, "r+")
        self.pixels = memory[-4 * SIZE[0] * SIZE[1] :].reshape(SIZE[1], SIZE[0], 4)
        self._text = np.dstack([text, np.zeros(text.shape[:2], np.uint8)])
        self.show(0)

    def show(self, top: float) -> None:
        self.pixels[:] = self._text[int(top) % (len(self._text) - SIZE[1]) :][: SIZE[1]]

    @contextmanager
    def scrolling(self) -> Iterator[None]:
        def scroll() -> None:
            while not done.wait(1 / 30):
                self.show(SCROLL_PX_S * time.monotonic())

        done = threading.Event()
        (thread := threading.Thread(target=scroll)).start()
        yield
        done.set()
        thread.join()
        self.show(0)


def share(setup: Setup) -> Iterator[str]:
    links = {"mesh": {}, "Janus": {}, "mesh, 1 Mbit/s, 5% loss, 30 ms round trip": {"delay_ms": 15, "kbit_s": 1000}}
    for name, link in links.items():
        with setup.network() as network:
            here, there = network.machine(), network.machine(**link)
            sfu, desktop = ("--sfu", JANUS_URL) if name == "Janus" and janus(here) else (), PaintedDesktop(here)
            sharer, guest = host(here, *setup.tracking(), *sfu, **desktop.environment), _watcher(setup, there, "guest")
            settle(sharer, guest)
            for machine in (here, there) if link else ():
                machine.drop("numgen random mod 100 < 5")
            yield name
            yield from (f"  {line}" for line in _measure(setup, desktop, there, sharer, guest))


def _measure(setup: Setup, desktop: PaintedDesktop, there: Machine, sharer: Program, guest: Program) -> Iterator[str]:
    def cost() -> tuple[float, float, str]:
        before, began_s = there.counted_bytes()[0], time.monotonic()
        sent, got = measure(setup.seconds, sharer, guest)
        kbit_s = (there.counted_bytes()[0] - before) / (time.monotonic() - began_s) / 125
        return kbit_s, sent["cpu"], f"face {spread(got['latency_ms'])}, voice {spread(got['voice_latency_ms'])}"

    def added(now: tuple[float, float, str]) -> str:
        return f"adds {now[0] - plain[0]:.0f} kbit/s and {now[1] - plain[1]:.0f}% of the sharer's core; {now[2]}"

    time.sleep(5)  # for the playout delay to settle on any loss
    plain = cost()
    yield f"without sharing: {plain[0]:.0f} kbit/s, {plain[1]:.0f}% of a core; {plain[2]}"
    began_s = time.monotonic()
    sharer.type("present screen")
    yield f"legible (35 dB) after {_seen_s(guest, lambda _, db: db >= 35) - began_s:.1f} s"
    time.sleep(3)
    yield f"still: {_sightings(guest)[-1][2]:.0f} dB, which is 361 if exact; {added(cost())}"
    delays_s = []
    for mark in range(1, 21):
        desktop.pixels[:16, :160], began_s = 8 * mark, time.monotonic()
        delays_s.append(_seen_s(guest, lambda level, _, mark=mark: level == 8 * mark) - began_s)
        time.sleep(0.23)
    yield f"a small change arrives in {1000 * np.median(delays_s):.0f} ms, at most {1000 * max(delays_s):.0f}"
    with desktop.scrolling():
        time.sleep(5)
        yield f"scrolling: {added(cost())}"
    late = _watcher(setup, there.network.machine(), "late")
    late.hears("joining")
    began_s = float(late.said.partition("joining ")[2].split()[0])
    first_s, sharp_s = (_seen_s(late, lambda _, db, least=least: db >= least) - began_s for least in (0, 35))
    yield f"a late joiner sees it {first_s:.1f} s after dialling, and at 35 dB after {sharp_s:.1f} s"


def _watcher(setup: Setup, machine: Machine, name: str) -> Program:
    return Program(
        machine, name, "callbed.watcher", machine.network.folder / "invite", setup.camera, OMP_NUM_THREADS="1"
    )


def _sightings(watcher: Program) -> list[tuple[float, ...]]:
    lines = watcher.said.rpartition("\n")[0].splitlines()
    return [tuple(map(float, line.split()[1:])) for line in lines if line.startswith("seen ")]


def _seen_s(watcher: Program, wanted: Callable[[float, float], bool]) -> float:
    """When the watcher first had a picture whose first pixel and PSNR are `wanted`."""

    def times_s() -> list[float]:
        return [time_s for time_s, level, db in _sightings(watcher) if wanted(level, db)]

    wait_for(times_s, "the picture", step_s=0.05)
    return times_s()[0]
