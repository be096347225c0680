"""The sources "livelink", "ifacialmocap" and "vmc", and Live Link Face's CSV files."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ...capture.links.ifacialmocap import GREETING, IFacialMocapReader
from ...capture.links.listener import Listener
from ...capture.links.livelink import RATE, LiveLinkReader, mocap_of
from ...capture.links.mocap import Reader
from ...capture.links.take import read_take
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ..inputs import Input, Pace, Sighting
from ..moment import Sight
from ..stats import Stats
from .arguments import Endpoint
from .solver import MocapSolver, has_mouth

MOST_FPS, IDLE_FPS = 125, 30
SILENT_S, GREET_S, PATIENCE_S = 0.12, 1.0, 3.0
_NAMES = {"livelink": "Live Link Face", "ifacialmocap": "iFacialMocap", "vmc": "VMC"}


class _MocapInput(Input):
    gives_weights = True

    def solver(self, avatar: Avatar) -> MocapSolver:
        return MocapSolver(avatar)


class LinkInput(_MocapInput):
    live, fps = True, float(RATE)

    def __init__(self, endpoint: Endpoint, pace: Pace, vmc_model: Path | None = None) -> None:
        self.name = _NAMES[endpoint.kind]
        self.files = [vmc_model] if vmc_model and endpoint.kind == "vmc" else []
        self._endpoint, self._pace, self._closing = endpoint, pace, threading.Event()
        self._reader, self._told = self._new_reader(), {""}
        try:
            self.listener = Listener(endpoint.host, endpoint.port)
        except VisavisError as error:
            raise VisavisError(f"{self.name}: {error}") from error

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        listener, reader = self.listener, self._reader
        began_s = shown_s = perf_counter()
        heard_s = greeted_s = -math.inf
        while not self._closing.wait(shown_s + 1 / MOST_FPS - perf_counter()):
            news = self._listen(max(heard_s + SILENT_S, shown_s + 1 / IDLE_FPS))
            shown_s = perf_counter()
            heard_s, time_s = shown_s if news else heard_s, start_s + shown_s - began_s
            self._pace.admit(time_s, self.live, self.fps)
            if news:
                with stats.timing("track"):
                    mocap = reader.newest()
                sight, weights = (Sight.FACE, mocap.weights) if mocap else (Sight.NO_FACE, None)
                sighting, notice = Sighting(time_s, sight, mocap, has_mouth(weights)), reader.problem
            else:
                if isinstance(reader, IFacialMocapReader) and shown_s > max(heard_s, greeted_s) + GREET_S:
                    listener.greet(GREETING)  # again and again, since the app forgets us when the phone locks
                    greeted_s = shown_s
                waited = heard_s < began_s < shown_s - PATIENCE_S and len(self._told) == 1
                sighting, notice = Sighting(time_s), self._nothing_came() if waited else ""
            yield sighting if notice in self._told else replace(sighting, notice=f"{self.name}: {notice}")
            self._told.add(notice)

    def close(self) -> None:
        self._closing.set()
        self.listener.close()

    def _new_reader(self) -> Reader:
        if self._endpoint.kind != "vmc":
            return LiveLinkReader() if self._endpoint.kind == "livelink" else IFacialMocapReader()
        from ...capture.links.vmc import VmcReader
        from ...capture.links.vmc_rig import read_rig

        return VmcReader(*map(read_rig, self.files))

    def _listen(self, end_s: float) -> bool:
        """Whether news came before `end_s`. It rests after junk, so that a flood cannot take a whole core."""
        while self.listener.wait(end_s - perf_counter()):
            if self.listener.read(self._reader):
                return True
            if self._closing.wait(1 / MOST_FPS) or perf_counter() > end_s:
                break
        return False

    def _nothing_came(self) -> str:
        (host, port), endpoint = self.listener.address, self._endpoint
        if self.listener.junk:
            return f"what comes to {host} port {port} is of another protocol or sender."
        if endpoint.host is None:
            advice = f"Only this machine is heard. For a phone, give its address: --source {endpoint.kind}:192.168.1.20"
        else:
            advice = "Check the app's target, that both are on one network, and the firewall."
        return f"nothing has come to {host} port {port}. {advice}"


class TakeInput(_MocapInput):
    live = False

    def __init__(self, path: Path, pace: Pace) -> None:
        self.name, self.files, self._pace, self._take = str(path), [path], pace, read_take(path)
        steps_s = np.diff(np.unique(self._take.times_s))
        self.fps: float = min(max(round(1 / float(np.median(steps_s))), 1), MOST_FPS) if steps_s.size else RATE

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        return (each for each in self._frames(start_s) if self._pace.admit(each.time_s, self.live, self.fps))

    def _frames(self, start_s: float) -> Iterator[Sighting]:
        take, last_s = self._take, start_s
        for time_s, weights, head_rad in zip(
            (start_s + take.times_s).tolist(), take.weights, take.head_rad, strict=True
        ):
            if time_s - last_s > SILENT_S:
                missed = range(1, round((time_s - last_s) * self.fps))
                yield from (Sighting(last_s + frame / self.fps, Sight.NO_FACE) for frame in missed)
            yield Sighting(last_s := time_s, Sight.FACE, mocap_of(weights, head_rad))
