"""Peers' bodies as they should be now, though their packets are late or missing. Time is always an argument."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...models.motion.predictor import Forecast, Predictor
from ...scene.mesh import smoothstep
from ...scene.motion import MODEL_FPS
from ...scene.presence import Presence
from ...scene.skeleton import HIPS, JOINTS, Skeleton
from .course import LEADS, Course, Stance, reach_m, sizes

MOST_PREDICTED = 8
STEP_S = 1 / MODEL_FPS
NUDGE_S = 0.004  # the most that a step is stretched to fall on a packet
BRIDGED_S = 0.35  # after a longer gap the predictor starts afresh
UNTRACKED_S = 0.3  # of packets with a face alone
RECENT_S = 0.15
# A part that has lately strayed less than this from its own mean is still: radians for joints, then the head's metres.
STILL = np.array([0.008] * len(JOINTS) + [0.003])
CATCH_UP_PER_S, CATCH_UP_M_S = 30.0, 5.0
PAUSE_S, CATCH_UP_GROWTH = 0.15, 30.0  # after a pause in the news, the rate starts from nothing


@dataclass(frozen=True, slots=True)
class Arrival:
    """One peer, at one frame of the display."""

    face: Presence  # as it is due, in time with the voice
    news: Sequence[Presence]  # the packets that have come since the last frame
    skeleton: Skeleton


class Bodies:
    def __init__(self, weights: Path | None = None, predicted: int = MOST_PREDICTED) -> None:
        """Past the first `predicted` peers with a body, the others' are drawn as they arrive."""
        self._weights, self._predicted = weights, predicted
        self._followed: dict[Hashable, _Follower] = {}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._weights)  # a call of faces alone never loads it

    def at(self, now_s: float, peers: Mapping[Hashable, Arrival]) -> dict[Hashable, Presence]:
        """Each peer's face on the head and body of `now_s`, which is when the picture will be seen."""
        for key in [key for key in self._followed if key not in peers]:
            self._forget(key)
        for key, peer in peers.items():
            if key not in self._followed and any(packet.body for packet in peer.news):
                self._followed[key] = _Follower()
        followed = {key: self._followed[key] for key in peers if key in self._followed}
        steps = {key: list(each.take(peers[key], now_s)) for key, each in followed.items()}
        forecasts = self._forecasts(dict(list(steps.items())[: self._predicted]))
        shown = {key: peer.face for key, peer in peers.items()}
        for key, follower in followed.items():
            if steps[key]:
                follower.plan(steps[key][-1], forecasts.get(key), now_s)
            shown[key] = follower.at(peers[key].face, now_s)
            if not shown[key].body:
                self._forget(key)
        return shown

    def _forecasts(self, steps: Mapping[Hashable, list[Presence]]) -> dict[Hashable, Forecast]:
        for key, own in steps.items():
            follower = self._followed[key]
            if own and not own[0].time_s - follower.predicted_s < 1.5 * STEP_S:
                self._predictor.join(key, follower.skeleton)
        forecasts = {}
        for row in zip_longest(*steps.values()):
            frames = {key: self._followed[key].frame(step) for key, step in zip(steps, row, strict=True) if step}
            forecasts |= self._predictor.step(frames, LEADS)
        return forecasts

    def _forget(self, key: Hashable) -> None:
        if self._followed.pop(key).predicted_s > -math.inf:
            self._predictor.leave(key)


class _Follower:
    """One body. What is shown is its course plus an offset, which takes up each change of course and fades."""

    skeleton: Skeleton

    def __init__(self) -> None:
        self.predicted_s = -math.inf
        self._packets: list[Presence] = []
        self._stepped_s = self._face_s = self._shown_s = -math.inf
        self._mean: Stance | None = None
        self._stir = np.zeros(len(STILL))
        self._course: Course | None = None  # as last shown; with None the body rests under the face's head
        self._planned: Course | None = None
        self._offset, self._rate = np.zeros(1), 0.0

    def take(self, peer: Arrival, now_s: float) -> Iterator[Presence]:
        """The new frames that its packets give, at the predictor's rate."""
        self.skeleton = peer.skeleton
        self._face_s = max([self._face_s, *(packet.time_s for packet in peer.news)])
        packets = {packet.time_s: packet for packet in (*self._packets, *peer.news) if packet.body}
        times_s = sorted(packets)
        if times_s[-1] > self._stepped_s + BRIDGED_S:
            self._stepped_s = next(time_s for time_s in times_s if time_s > times_s[-1] - BRIDGED_S / 2) - STEP_S
            self._mean = None
        while (due_s := self._stepped_s + STEP_S) <= times_s[-1] + NUDGE_S:
            nearest_s = min(times_s, key=lambda time_s: abs(time_s - due_s))
            self._stepped_s = step_s = min(max(nearest_s, due_s - NUDGE_S), due_s + NUDGE_S)
            before = packets[max((time_s for time_s in times_s if time_s <= step_s), default=times_s[0])]
            after = packets[min((time_s for time_s in times_s if time_s >= step_s), default=times_s[-1])]
            share = (step_s - before.time_s) / (after.time_s - before.time_s) if after is not before else 0
            step = before.toward(after, share) if share else before
            self._note_stir(Stance.of(step.head, step.whole_body()))
            yield replace(step, time_s=step_s)
        self._packets = [packets[time_s] for time_s in times_s[-4:]]
        if self._face_s > times_s[-1] + UNTRACKED_S:
            self._planned = None

    def frame(self, step: Presence) -> tuple[np.ndarray, np.ndarray]:
        self.predicted_s, body = step.time_s, step.whole_body()
        return body.rotations, self.skeleton.hung(body, step.head)[1][HIPS]

    def plan(self, newest: Presence, forecast: Forecast | None, now_s: float) -> None:
        self._planned = Course(newest, now_s)
        if forecast:  # of a still part, a forecast would only magnify the tracker's noise
            self._planned.steer(forecast, self.skeleton, smoothstep(1, 3, self._stir / STILL))

    def at(self, face: Presence, now_s: float) -> Presence:
        def on(course: Course | None) -> Stance:
            return course.at(now_s) if course else Stance.of(face.head, face.whole_body())

        stance, step_s = on(self._planned), min(max(now_s - self._shown_s, 0), 1)
        if self._shown_s == -math.inf:
            step_s, self._offset = 0, on(None).minus(stance)
        elif self._planned is not self._course:
            self._offset = on(self._course).plus(self._offset).minus(stance)
            if not (self._course and self._planned and self._planned.heard_s < self._course.heard_s + PAUSE_S):
                self._rate = 0.0
        self._course, self._shown_s, gap_m = self._planned, now_s, reach_m(self._offset)
        self._rate = min(self._rate + CATCH_UP_GROWTH * step_s, CATCH_UP_PER_S)
        self._offset = self._offset * math.exp(-min(self._rate, CATCH_UP_M_S / max(gap_m, 1e-9)) * step_s)
        return stance.plus(self._offset).under(face) if self._course or gap_m > 1e-3 else face

    def _note_stir(self, stance: Stance) -> None:
        strayed = stance.minus(self._mean or stance)
        self._mean = stance.plus(-math.exp(-STEP_S / RECENT_S) * strayed)
        self._stir = np.maximum(sizes(strayed), self._stir * math.exp(-STEP_S / RECENT_S))
