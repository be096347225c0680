"""Phones and other trackers as inputs ("livelink", "ifacialmocap", "vmc" and CSV takes), and their solver."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ...capture.mocap.phones import GREETING, RATE, IFacialMocapReader, LiveLinkReader, mocap_of, read_take
from ...capture.mocap.receiver import DatagramReader, Listener, MocapSample
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG, LOOKS, ArkitMap, gaze_weights
from ...models.face.weights import WeightsEncoder
from ...scene.avatar import Avatar
from ...scene.errors import naming
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ..moment import USUAL_PLACE_M, TrackingStatus, at_rest
from ..options import Address
from ..stats import Stats
from .base import Input, InputSample, SourceClock

STANDING_PLACE_M = np.array([0.0, 0.0, -2.5])  # far enough that a step aside hardly turns the view
_MOST_NEUTRAL = 0.6
MOST_FPS, IDLE_FPS = 125, 30
SILENT_S, GREET_S, PATIENCE_S = 0.12, 1.0, 3.0
_NAMES = {"livelink": "Live Link Face", "ifacialmocap": "iFacialMocap", "vmc": "VMC"}


def has_mouth(weights: np.ndarray | None) -> bool:
    return weights is not None and not np.isnan(weights[ARKIT_NAMES.index("jawOpen")])


class WeightsSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._encoder, self._map = WeightsEncoder(avatar), ArkitMap(avatar)

    def solve(self, weights: np.ndarray, /) -> Presence:
        return replace(at_rest(0), face=self._map.latent(self._encoder.completed(weights)))

    def recalibrate(self) -> None:
        """Do nothing: the sender calibrates itself."""


class MocapSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face, self._skeleton = WeightsSolver(avatar), avatar.shown.figure.skeleton
        self._neutral, self._ahead = np.zeros(len(ARKIT_NAMES), np.float32), np.eye(3)
        self._head_shift, self._learning = np.zeros(3), False
        self._body_shift: np.ndarray | None = None

    def solve(self, mocap: MocapSample, /) -> Presence:
        if self._learning:
            self._learn(mocap)
        weights = (mocap.weights - self._neutral) / (1 - self._neutral)
        if mocap.gaze is not None:
            looking = gaze_weights(*np.radians(mocap.gaze * (GAZE_YAW_DEG, GAZE_PITCH_DEG)))
            weights[LOOKS] = looking[LOOKS]
        return Presence(0, self._face.solve(weights).face, self._head(mocap), mocap.body)

    def recalibrate(self) -> None:
        """Take the next face as the neutral one, looking straight ahead."""
        self._learning = True

    def _learn(self, mocap: MocapSample) -> None:
        self._neutral, self._learning = np.nan_to_num(mocap.weights).clip(0, _MOST_NEUTRAL), False
        self._body_shift = None
        if mocap.body is None:
            self._ahead = mocap.turn.T
            self._head_shift = np.zeros(3) if mocap.position is None else USUAL_PLACE_M - mocap.position

    def _head(self, mocap: MocapSample) -> RigidPose:
        turn, eyes = self._ahead @ mocap.turn, self._skeleton.eyes
        if mocap.position is None:
            return RigidPose(turn, USUAL_PLACE_M + turn @ eyes - eyes)  # it turns about the neck
        if mocap.body is None:
            return RigidPose(turn, mocap.position + self._head_shift)
        head = self._skeleton.head(mocap.body.rotations, mocap.position)
        if self._body_shift is None:
            self._body_shift = STANDING_PLACE_M - head.position
        return RigidPose(head.rotation, head.position + self._body_shift)


class _MocapInput(Input):
    gives_weights = True

    def solver(self, avatar: Avatar) -> MocapSolver:
        return MocapSolver(avatar)


class LinkInput(_MocapInput):
    live, fps = True, float(RATE)

    def __init__(self, endpoint: Address, pace: SourceClock, vmc_model: Path | None = None) -> None:
        self.name = _NAMES[endpoint.kind]
        self.files = [vmc_model] if vmc_model and endpoint.kind == "vmc" else []
        self._endpoint, self._pace, self._closing = endpoint, pace, threading.Event()
        self._reader, self._told = self._new_reader(), {""}
        with naming(self.name):
            self.listener = Listener(endpoint.host, endpoint.port)

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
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
                sight, weights = (TrackingStatus.FACE, mocap.weights) if mocap else (TrackingStatus.NO_FACE, None)
                sample, notice = InputSample(time_s, sight, mocap, has_mouth(weights)), reader.problem
            else:
                if isinstance(reader, IFacialMocapReader) and shown_s > max(heard_s, greeted_s) + GREET_S:
                    listener.greet(GREETING)  # again and again, since the app forgets us when the phone locks
                    greeted_s = shown_s
                waited = heard_s < began_s < shown_s - PATIENCE_S and len(self._told) == 1
                sample, notice = InputSample(time_s), self._nothing_came() if waited else ""
            yield sample if notice in self._told else replace(sample, notice=f"{self.name}: {notice}")
            self._told.add(notice)

    def close(self) -> None:
        self._closing.set()
        self.listener.close()

    def _new_reader(self) -> DatagramReader:
        if self._endpoint.kind != "vmc":
            return LiveLinkReader() if self._endpoint.kind == "livelink" else IFacialMocapReader()
        from ...capture.mocap.vmc import VmcReader, read_rig

        return VmcReader(*map(read_rig, self.files))

    def _listen(self, end_s: float) -> bool:
        """Wait for a message until `end_s`, and return whether one came. Junk makes it sleep, to bound the CPU used."""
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

    def __init__(self, path: Path, pace: SourceClock) -> None:
        self.name, self.files, self._pace, self._take = str(path), [path], pace, read_take(path)
        steps_s = np.diff(np.unique(self._take.times_s))
        self.fps: float = min(max(round(1 / float(np.median(steps_s))), 1), MOST_FPS) if steps_s.size else RATE

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        return (each for each in self._frames(start_s) if self._pace.admit(each.time_s, self.live, self.fps))

    def _frames(self, start_s: float) -> Iterator[InputSample]:
        take, last_s = self._take, start_s
        for time_s, weights, head_rad in zip(
            (start_s + take.times_s).tolist(), take.weights, take.head_rad, strict=True
        ):
            if time_s - last_s > SILENT_S:
                missed = range(1, round((time_s - last_s) * self.fps))
                yield from (InputSample(last_s + frame / self.fps, TrackingStatus.NO_FACE) for frame in missed)
            yield InputSample(last_s := time_s, TrackingStatus.FACE, mocap_of(weights, head_rad))
