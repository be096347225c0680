"""Peers' bodies as they should be now, though their packets are late or missing. Time is always an argument."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...models.motion.predictor import Forecast, Predictor
from ...scene.motion import MODEL_FPS
from ...scene.presence import Presence
from ...scene.skeleton import HIPS, Skeleton
from .course import LEADS, Course, Stance, reach_m
from .judgement import Judgement

MOST_PREDICTED = 8
STEP_S = 1 / MODEL_FPS
NUDGE_S = 0.004  # the most that a step is stretched to fall on a packet
BRIDGED_S = 0.35  # after a longer gap the predictor starts afresh
UNTRACKED_S = 0.3  # of packets with a face alone
CATCH_UP_PER_S = 35.0
# After a pause in the news that rate grows from nothing, and meanwhile the body catches up at a speed within limits.
PAUSE_S, CATCH_UP_GROWTH, SLOWEST_M_S, FASTEST_M_S = 0.15, 30.0, 0.3, 5.0


@dataclass(frozen=True, slots=True)
class Arrival:
    """One peer, at one frame of the display."""

    face: Presence  # as it is due, in time with the voice
    news: Sequence[Presence]  # the packets that have come since the last frame
    skeleton: Skeleton


class Bodies:
    def __init__(self, weights: Path | None = None, predicted: int = MOST_PREDICTED) -> None:
        """Past the first `predicted` peers with a body, the others' only coast."""
        self._weights, self._predicted = weights, predicted
        self._followed: dict[int, _Follower] = {}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._weights)  # a call of faces alone never loads it

    def at(self, now_s: float, peers: Mapping[int, Arrival]) -> dict[int, Presence]:
        """By number, each peer's face on the head and body of `now_s`, which is when the picture will be seen."""
        for key in [key for key in self._followed if key not in peers]:
            self._forget(key)
        for key, peer in peers.items():
            if key not in self._followed and any(packet.body for packet in peer.news):
                self._followed[key] = _Follower()
        followed = {key: self._followed[key] for key in peers if key in self._followed}
        steps = {key: list(each.take(peers[key])) for key, each in followed.items()}
        predicted = list(followed)[: self._predicted]
        for row in zip_longest(*steps.values()):
            self._step({key: step for key, step in zip(steps, row, strict=True) if step}, predicted, now_s)
        shown = {key: peer.face for key, peer in peers.items()}
        for key, follower in followed.items():
            shown[key] = follower.at(peers[key].face, now_s)
            if not shown[key].body:
                self._forget(key)
        return shown

    def _step(self, steps: Mapping[int, Presence], predicted: Sequence[int], now_s: float) -> None:
        frames: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
        for key in steps.keys() & predicted:
            follower, step, body = self._followed[key], steps[key], steps[key].whole_body()
            if step.time_s > follower.predicted_s + 1.5 * STEP_S:
                self._predictor.join(key, follower.skeleton)
            follower.predicted_s = step.time_s
            frames[key] = body.rotations, follower.skeleton.hung(body, step.head)[1][HIPS]
        forecasts = self._predictor.step(frames, LEADS) if frames else {}
        for key, step in steps.items():
            self._followed[key].plan(step, forecasts.get(key), now_s)

    def _forget(self, key: int) -> None:
        if self._followed.pop(key).predicted_s > -math.inf:
            self._predictor.leave(key)


class _Follower:
    """One body. What is shown is its course plus an offset, which takes up each change of course and fades."""

    skeleton: Skeleton

    def __init__(self) -> None:
        self.predicted_s = -math.inf
        self._packets: list[Presence] = []
        self._stepped_s = self._face_s = self._shown_s = -math.inf
        self._judgement = Judgement()
        self._course: Course | None = None  # as last shown; with None the body rests under the face's head
        self._planned: Course | None = None
        self._offset, self._rate, self._waited_s = np.zeros(1), 0.0, 0.0

    def take(self, peer: Arrival) -> Iterator[Presence]:
        """The new frames that its packets give, at the predictor's rate."""
        self.skeleton = peer.skeleton
        self._face_s = max([self._face_s, *(packet.time_s for packet in peer.news)])
        packets = {packet.time_s: packet for packet in (*self._packets, *peer.news) if packet.body}
        times_s = sorted(packets)
        if times_s[-1] > self._stepped_s + BRIDGED_S:
            self._stepped_s = next(time_s for time_s in times_s if time_s > times_s[-1] - BRIDGED_S / 2) - STEP_S
            self._judgement.interrupt()
        while (due_s := self._stepped_s + STEP_S) <= times_s[-1] + NUDGE_S:
            nearest_s = min(times_s, key=lambda time_s: abs(time_s - due_s))
            self._stepped_s = step_s = min(max(nearest_s, due_s - NUDGE_S), due_s + NUDGE_S)
            before = packets[max((time_s for time_s in times_s if time_s <= step_s), default=times_s[0])]
            after = packets[min((time_s for time_s in times_s if time_s >= step_s), default=times_s[-1])]
            share = (step_s - before.time_s) / (after.time_s - before.time_s) if after is not before else 0
            step = before.toward(after, share) if share else before
            yield replace(step, time_s=step_s)
        self._packets = [packets[time_s] for time_s in times_s[-4:]]
        if self._face_s > times_s[-1] + UNTRACKED_S:
            self._planned = None

    def plan(self, step: Presence, forecast: Forecast | None, now_s: float) -> None:
        stance = Stance.of(step.head, step.whole_body())
        self._planned = Course(stance, step.time_s, self._judgement.step(stance, forecast, self.skeleton), now_s)

    def at(self, face: Presence, now_s: float) -> Presence:
        def on(course: Course | None) -> Stance:
            return course.at(now_s) if course else Stance.of(face.head, face.whole_body())

        stance, step_s = on(self._planned), min(max(now_s - self._shown_s, 0), 1)
        if self._shown_s == -math.inf:
            step_s, self._offset = 0, on(None).minus(stance)
        elif self._planned is not self._course:
            self._offset = on(self._course).plus(self._offset).minus(stance)
            waited_s = self._planned.heard_s - self._course.heard_s if self._course and self._planned else math.inf
            if waited_s > max(PAUSE_S, 2.5 * self._waited_s):  # a slow sender's usual wait is no pause
                self._rate = 0.0
            self._waited_s = waited_s if waited_s < BRIDGED_S else 0.0
        self._course, self._shown_s, gap_m = self._planned, now_s, reach_m(self._offset)
        self._rate = min(self._rate + CATCH_UP_GROWTH * step_s, CATCH_UP_PER_S)
        slowest, fastest = (speed / max(gap_m, 1e-9) for speed in (SLOWEST_M_S, FASTEST_M_S))
        rate = min(max(self._rate, slowest), fastest, CATCH_UP_PER_S) if self._rate < CATCH_UP_PER_S else self._rate
        self._offset = self._offset * math.exp(-rate * step_s)
        return stance.plus(self._offset).under(face) if self._course or gap_m > 1e-3 else face
