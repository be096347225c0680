"""A real 1920x1080 screen of 11-point text, shared from one process to others."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
from callbed.network import Machine, Network, wait_for
from callbed.programs import JANUS_URL, Program, host, janus, join, screen
from callbed.shared_screen import document
from PIL import Image
from visavis.scene.ink.files import save_ink
from visavis.scene.ink.stroke import BOARD, Ink, Stroke

from .camera import Setup, measure, settle, spread
from .proxy import walled_room

SIZE, SCROLL_PX_S = (1920, 1080), 400
LOSS = "numgen random mod 100 < 5"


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


class Bed:
    """A room with a sharer on a good link. Watchers' links are `narrow`: 1 Mbit/s, 5% loss each way, 30 ms a trip."""

    def __init__(self, setup: Setup, network: Network, route: str, narrow: bool, *options: object) -> None:
        self._setup, self._network, self._narrow = setup, network, narrow
        server = network.machine()
        here = network.machine() if route in ("forwarder", "proxy") else server
        self.desktop, options = PaintedDesktop(here), (*options, *setup.tracking())
        if here is not server:  # between two guests
            walled_room(server) if route == "proxy" else host(server, "--headless")
            self.sharer = join(here, "sharer", *options, **self.desktop.environment)
        else:
            sfu = ("--sfu", JANUS_URL) if route == "Janus" and janus(server) else ()
            self.sharer = host(server, *options, *sfu, **self.desktop.environment)
        self.sharer.hears("You are in the call")
        if narrow:
            server.drop(f"ip saddr != {here.address} {LOSS}")

    def machine(self) -> Machine:
        if not self._narrow:
            return self._network.machine()
        (machine := self._network.machine(delay_ms=15, kbit_s=1000)).drop(LOSS)
        return machine

    def watcher(self, machine: Machine, name: str, *slide: Path) -> Program:
        arguments = self._network.folder / "invite", self._setup.camera, *slide
        return Program(machine, name, "callbed.watcher", *arguments, OMP_NUM_THREADS="1")


def share(setup: Setup) -> Iterator[str]:
    for narrow, route in product((False, True), setup.routes):
        with setup.network() as network:
            bed = Bed(setup, network, route, narrow)
            settle(bed.sharer, guest := bed.watcher(there := bed.machine(), "guest"))
            yield route + ", 1 Mbit/s, 5% loss" * narrow
            yield from (f"  {line}" for line in _measure(setup, bed.desktop, there, bed.sharer, guest))


def late(setup: Setup) -> Iterator[str]:
    """Each joiner is on a narrow link, and must also fetch the sharer's avatar."""
    Image.fromarray(document(*SIZE, points=40)).save(slide := setup.folder / "slide.png")
    save_ink(Ink([Stroke(np.eye(3) / 9, np.full(3, 0.004), anchor=BOARD)]), ink := setup.folder / "board.ink")
    for route in setup.routes:
        with setup.network() as network:
            bed = Bed(setup, network, route, True, setup.other_avatar(), "--ink", shutil.copy(ink, network.folder))
            bed.sharer.type("say hello")
            there = bed.machine()
            for name, what, count in (("a full slide of 40-point text", slide, 7), ("the screen", "screen", 3)):
                bed.sharer.ask(f"present {what}", "You are sharing")
                time.sleep(5)
                runs = [_join(bed.watcher(there, "late", *[slide] * (what == slide))) for _ in range(count)]
                first, sharp, rest = (f"{np.median(each):.1f} s (at most {max(each):.1f})" for each in np.array(runs).T)
                yield f"{route}, {name}: seen after {first}, at 35 dB after {sharp}; board and chat after {rest}"


def _join(watcher: Program) -> list[float]:
    """Times from its dialling."""

    def said_s(word: str) -> float:
        watcher.hears(word)
        return float(watcher.said.partition(word)[2].split()[0])

    began_s = said_s("joining ")
    times_s = [*(_seen_s(watcher, lambda _, db, least=least: db >= least) for least in (0, 35)), said_s("complete ")]
    watcher.finish()
    time.sleep(1)
    return [each - began_s for each in times_s]


def _measure(setup: Setup, desktop: PaintedDesktop, there: Machine, sharer: Program, guest: Program) -> Iterator[str]:
    def cost() -> tuple[float, float, float, str]:
        before, began_s = there.counted_bytes()[0], time.monotonic()
        sent, got = measure(setup.seconds, sharer, guest)
        kbit_s = (there.counted_bytes()[0] - before) / (time.monotonic() - began_s) / 125
        delays = f"face {spread(got['latency_ms'])}, voice {spread(got['voice_latency_ms'])}"
        return kbit_s, sent["cpu"], got["shared_bytes"] / 125, f"playout {got['playout_ms']:.0f} ms, {delays}"

    def added(now: tuple[float, float, float, str]) -> str:
        rate = f"its packets take {now[2]:.1f} kbit/s, and all traffic rises by {now[0] - plain[0]:.0f}"
        return f"{rate}; adds {now[1] - plain[1]:.0f}% of the sharer's core; {now[3]}"

    time.sleep(5)  # for the playout delay to settle on any loss
    plain = cost()
    yield f"without sharing: {plain[0]:.0f} kbit/s, {plain[1]:.0f}% of a core; {plain[3]}"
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


def _sightings(watcher: Program) -> list[tuple[float, ...]]:
    lines = watcher.said.rpartition("\n")[0].splitlines()
    return [tuple(map(float, line.split()[1:])) for line in lines if line.startswith("seen ")]


def _seen_s(watcher: Program, wanted: Callable[[float, float], bool]) -> float:
    """When the watcher first had a picture whose first pixel and PSNR are `wanted`."""

    def times_s() -> list[float]:
        return [time_s for time_s, level, db in _sightings(watcher) if wanted(level, db)]

    wait_for(times_s, "the picture", step_s=0.05)
    return times_s()[0]
