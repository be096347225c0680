"""A webcam, a video or the demo's stored landmarks as an input, and the solver of face and body for them."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ...models.face.solver import FaceSolver
from ...models.motion.carried_head import CarriedHead
from ...models.motion.lifting import Lifter
from ...models.motion.solver import BodySolver
from ...scene.avatar import Avatar
from ...scene.body.figure import Figure
from ...scene.body.joints import ELBOW_POINTS, HIP_POINTS, SHOULDER_POINTS
from ...scene.body.skeleton import Skeleton
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.storage.files import asset
from ...scene.targets import BodyTargets
from ..stats import Stats
from .base import Input, InputSample, PresenceSolver, SourceClock

_LINGER_S, _FADE_S = 0.8, 0.4  # the arms have sunk by the end of the first
_AT_ONCE_S = 0.02
_BELOW_SHOULDERS = ELBOW_POINTS + HIP_POINTS
_SURE = 0.8
_SHRUG_M, _USUAL_S = 0.04, 2.0


class WebcamSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face, self._figure, self._lens = FaceSolver(avatar), avatar.look.figure, avatar.look.lens
        self._shrug = _Shrug(self._figure.skeleton)
        self._body: _TrackedBody | None = None
        self._started, self._active_s = False, -math.inf

    def solve(self, observation: Observation) -> Presence | None:
        observation = replace(observation, lens=self._lens)
        face = None if observation.landmarks is None else self._face.solve(observation)
        limbs = any(observation.hands) or (observation.body and observation.body.seen[_BELOW_SHOULDERS].max() > _SURE)
        if limbs or (face and self._shrug.shows(observation, face.head)):
            self._active_s = observation.time_s
            self._body = self._body or _TrackedBody(self._figure, from_rest=self._started)
        self._started = True
        share = float(smoothstep(_LINGER_S + _FADE_S, _LINGER_S, abs(observation.time_s - self._active_s)))
        presence = self._body.step(observation, face) if self._body and share else None
        if presence is None:
            self._body = None
            return face
        return presence if share == 1 else (face or replace(presence, body=None)).toward(presence, share)

    def recalibrate(self) -> None:
        self._face.recalibrate()


class _Shrug:
    def __init__(self, skeleton: Skeleton) -> None:
        self._eyes, self._usual_m, self._seen_s, self._shows = skeleton.eyes, 0.0, -math.inf, False

    def shows(self, observation: Observation, head: RigidPose) -> bool:
        """Whether the shoulders are well above where they have lately been, measured from the neck."""
        body = observation.body
        if body is None or body.seen[SHOULDER_POINTS].min() < _SURE:
            return False
        if step_s := abs(body.time_s - self._seen_s):
            _, neck_y, neck_z = head.apply(-self._eyes)
            height_m = observation.camera.rays(body.pixels[SHOULDER_POINTS])[:, 1].mean() * -neck_z - neck_y
            self._usual_m -= (height_m - self._usual_m) * math.expm1(-step_s / _USUAL_S)
            self._seen_s, self._shows = body.time_s, height_m - self._usual_m > _SHRUG_M
        return self._shows


class _TrackedBody:
    """The body's solver state for one unbroken period of tracking."""

    def __init__(self, figure: Figure, from_rest: bool) -> None:
        self._head, self._lifter, self._solver = CarriedHead(), Lifter(figure), BodySolver(figure.skeleton)
        self._from_rest = from_rest

    def step(self, observation: Observation, face: Presence | None) -> Presence | None:
        presence = self._head.step(observation, face)
        if presence is None:
            return None
        if self._from_rest:
            self._solver.step(BodyTargets(observation.time_s - _AT_ONCE_S, presence.head))
            self._from_rest = False
        return replace(presence, body=self._solver.step(self._lifter.step(observation, presence.head)))


class TrackedInput(Input):
    def __init__(self, source: str, tracker: str, body: bool, pace: SourceClock) -> None:
        from ...capture.sources import open_source
        from ...capture.trackers import open_tracker
        from ...capture.tracking.body_tracker import PersonTracker  # the demo needs none of these

        with ExitStack() as opened:
            self._source = opened.enter_context(open_source(source))
            self._tracker = open_tracker(tracker)
            opened.callback(lambda: self._tracker.close())
            if body:
                self._tracker = PersonTracker(self._tracker, live=self._source.live or pace.real_time)
            self._opened = opened.pop_all()
        self.name, self.live, self.fps = self._source.name, self._source.live, self._source.fps
        self._pace = pace
        self.files = [] if self.live else [Path(source)]
        self.sound_file = None if self.live else Path(source)

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        frames, time_s, arrived_s = self._source.frames(), start_s, perf_counter()
        while True:
            try:
                with stats.timing("capture"):
                    frame = next(frames)
            except StopIteration:
                return
            if frame is None:
                yield InputSample(time_s + perf_counter() - arrived_s)
                continue
            time_s, arrived_s = start_s + frame.time_s, perf_counter()
            if not self._pace.admit(time_s, self.live, self.fps):
                continue
            with stats.timing("track"):
                observation = self._tracker.track(replace(frame, time_s=time_s))
            yield InputSample.of(observation, frame.image)

    def solver(self, avatar: Avatar) -> PresenceSolver:
        return WebcamSolver(avatar)

    def close(self) -> None:
        self._opened.close()


class DemoInput(Input):
    name, live, is_demo = "demo input", False, True

    def __init__(self, pace: SourceClock) -> None:
        self._pace, self.files = pace, [asset("demo_input.npz")]
        with np.load(self.files[0]) as stored:
            self._times_s = stored["time_s"].astype(float) - float(stored["time_s"][0])
            self._landmarks = stored["landmarks"].astype(np.float32)
            self._eyes = stored["eyes"]
            self._size = int(stored["size"][0]), int(stored["size"][1])
        self.fps = round((len(self._times_s) - 1) / float(self._times_s[-1]), 3)

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        for time_s, *seen in zip((start_s + self._times_s).tolist(), self._landmarks, self._eyes, strict=True):
            if self._pace.admit(time_s, self.live, self.fps):
                yield InputSample.of(Observation(time_s, self._size, *seen))

    def solver(self, avatar: Avatar) -> PresenceSolver:
        return WebcamSolver(avatar)
