"""Predicts peers' bodies to the present, though their packets are late or missing. Time is always an argument."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...models.motion.conventions import LONGEST_LEAD
from ...models.motion.predictor import MEMORY_S, Forecast, Predictor, evidence, trust
from ...scene.body.joints import CHEST, HEAD, HIPS, NECK, SPINE, THIGHS
from ...scene.body.skeleton import JOINTS, MODEL_FPS, BodyPose, Skeleton, in_room, resting_body, seated
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, from_vectors, to_vectors
from ...scene.presence import Presence, stacked_poses
from ..moment import usual_place

LEADS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 25, LONGEST_LEAD])  # frames
SLOWING_S = 0.6  # from this lead on, a body slows to a stop within the forecast
REST_AFTER_S, REST_S = 1.0, 1.2
_TURNS = 3 * len(JOINTS)
CHANGE_SIZE = _TURNS + 43
# How far a radian at each joint moves the furthest part that hangs from it; then a metre of the head's place.
LEVERS_M = np.array([0.7, 0.6, 0.6, 0.2, 0.2, *2 * [0.7, 0.55, 0.3, 0.15], *2 * [0.85, 0.45, 0.15], 1])
_NO_CHANGES = np.zeros((len(LEADS), len(LEVERS_M), 3))
RECENT_S = 0.15
# A part that has lately strayed less than this from its own mean is still: radians for joints, then the head's metres.
STILL = np.array([0.008] * len(JOINTS) + [0.003])
CHECKED_LEAD = 4
COAST_FRAMES = 1.2
# The trunk, head, arms and legs, and the head's place, each earn their trust as a whole.
_GROUPS = np.repeat(range(5), [4, 1, 8, 6, 1])
_POOLING = np.equal.outer(_GROUPS, _GROUPS) / np.bincount(_GROUPS)[_GROUPS]
_CHECKED, _NO_MOVE = LEADS.searchsorted(CHECKED_LEAD), np.zeros((len(STILL), 3))
_COASTING = -COAST_FRAMES * np.expm1(-LEADS / COAST_FRAMES)[:, None, None]
MOST_PREDICTED = 8
STEP_S = 1 / MODEL_FPS
NUDGE_S = 0.004  # the most that a step is stretched to fall on a packet
BRIDGED_S = 0.35  # after a longer gap the predictor starts afresh
UNTRACKED_S = 0.3  # of packets with a face alone
CATCH_UP_PER_S = 42.0  # any faster, and a noisy body shakes more than its packets do
# After a pause in the news that rate grows from nothing, and until it has settled the body's speed is within limits.
PAUSE_S, CATCH_UP_GROWTH, SETTLED_PER_S, SLOWEST_M_S, FASTEST_M_S = 0.15, 30.0, 22.0, 0.3, 5.0


@dataclass(frozen=True, slots=True, eq=False)
class WholePose:
    """A head and the body that hangs from it, or a stack of them."""

    rotations: np.ndarray  # (..., 19, 3, 3) as in `BodyPose`, but the head's is in the room
    numbers: np.ndarray  # (..., 43): the head's position, then the fingers

    @staticmethod
    def of(heads: RigidPose, bodies: BodyPose) -> "WholePose":
        rotations = bodies.rotations.copy()
        rotations[:, HEAD] = heads.rotation
        return WholePose(rotations, np.hstack([heads.position, bodies.fingers.reshape(len(rotations), -1)]))

    @staticmethod
    def stacked(poses: Sequence["WholePose"]) -> "WholePose":
        return WholePose(np.array([each.rotations for each in poses]), np.array([each.numbers for each in poses]))

    def unstacked(self) -> list["WholePose"]:
        return list(map(WholePose, self.rotations, self.numbers))

    def rows(self, rows: Sequence[int]) -> "WholePose":
        return WholePose(self.rotations.take(rows, axis=0), self.numbers.take(rows, axis=0))

    def plus(self, change: np.ndarray) -> "WholePose":
        return WholePose(from_vectors(parts(change)[..., :-1, :]) @ self.rotations, self.numbers + change[..., _TURNS:])

    def minus(self, other: "WholePose") -> np.ndarray:
        turns = to_vectors(self.rotations @ other.rotations.mT)
        return np.concatenate([turns.reshape(*turns.shape[:-2], -1), self.numbers - other.numbers], axis=-1)

    def poses(self) -> tuple[RigidPose, BodyPose]:
        """Split into heads and bodies: the inverse of `of`."""
        rotations, heads = self.rotations.copy(), RigidPose(self.rotations[:, HEAD], self.numbers[:, :3])
        necks = rotations[:, HIPS] @ rotations[:, SPINE] @ rotations[:, CHEST] @ rotations[:, NECK]
        rotations[:, HEAD] = necks.mT @ heads.rotation
        return heads, BodyPose(rotations, self.numbers[:, 3:].reshape(-1, 2, 5, 4))


def parts(change: np.ndarray) -> np.ndarray:
    """View a flat change of pose as (..., 20, 3): each joint's rotation vector, then the head's shift."""
    return change[..., : _TURNS + 3].reshape(*change.shape[:-1], -1, 3)


def reach_m(changes: np.ndarray) -> np.ndarray:
    """About how far each change moves any part of the body."""
    return np.linalg.norm(parts(changes) * LEVERS_M[:, None], axis=(-2, -1))


@dataclass(frozen=True, slots=True, eq=False)
class Trajectory:
    """A body from its newest packet on: as forecast, then slowing, and at last at rest."""

    start: WholePose
    start_s: float
    changes: np.ndarray  # the `parts` at each of `LEADS`; fingers are held
    heard_s: float


def poses_at(time_s: float, trajectories: Sequence[Trajectory | None], faces: Sequence[Presence]) -> WholePose:
    """Each body's pose along its trajectory at `time_s`. With None, it rests under its face's head."""
    loose = [face for trajectory, face in zip(trajectories, faces, strict=True) if not trajectory]
    resting = iter(WholePose.of(*stacked_poses(loose)).unstacked() if loose else ())
    whole = [trajectory or Trajectory(next(resting), time_s, _NO_CHANGES, time_s) for trajectory in trajectories]
    leads_s, spare_s = time_s - np.array([each.start_s for each in whole]), LONGEST_LEAD / MODEL_FPS - SLOWING_S
    leads_s = np.minimum(leads_s, SLOWING_S) - spare_s * np.expm1(-np.maximum(leads_s - SLOWING_S, 0) / spare_s)
    places = np.interp(leads_s * MODEL_FPS, LEADS, np.arange(len(LEADS)))
    knots = np.minimum(places.astype(int), len(LEADS) - 2)
    ends = np.array([each.changes[knot : knot + 2] for each, knot in zip(whole, knots.tolist(), strict=True)])
    changes = np.zeros((len(whole), CHANGE_SIZE))
    parts(changes)[:] = ends[:, 0] + (places - knots)[:, None, None] * (ends[:, 1] - ends[:, 0])
    starts = WholePose.stacked([each.start for each in whole])
    poses, silences_s = starts.plus(changes), time_s - np.array([each.heard_s for each in whole])
    if silences_s.max() <= REST_AFTER_S:
        return poses
    heads = usual_place(poses.numbers[:, :3])
    bodies = resting_body(heads, np.full(len(whole), time_s))
    sits = in_room(starts.rotations)[:, THIGHS, 1, 1].max(1) < 0.6
    bodies.rotations[sits] = seated(bodies).rotations[sits]
    rests = smoothstep(REST_AFTER_S, REST_AFTER_S + REST_S, silences_s)
    return poses.plus(rests[:, None] * WholePose.of(heads, bodies).minus(poses))


class ForecastGate:
    """One peer's recent motion, which decides how far the predictor's forecast for them is trusted."""

    def __init__(self) -> None:
        self.mean: WholePose | None = None
        self.past: deque[tuple[WholePose, np.ndarray]] = deque(maxlen=CHECKED_LEAD)  # each with its forecast move
        self.stir, self.evidence = np.zeros(len(STILL)), np.zeros((2, len(STILL)))

    def interrupt(self) -> None:
        """Forget the recent poses, because the next frame does not follow on from the last."""
        self.mean = None
        self.past.clear()

    def earlier(self, now: WholePose) -> list[WholePose]:
        """Three past poses: the running mean, the one whose forecast is now checked, and the one before last."""
        past = self.past
        return [self.mean or now, past[0][0] if past else now, past[-2][0] if len(past) > 1 else now]


def gated(gates: Sequence[ForecastGate], poses: WholePose, foreseen: Mapping[int, np.ndarray]) -> np.ndarray:
    """Each peer's coming changes, (peers, leads, 20, 3): coasting, blended with its forecast as far as is trusted."""
    singles, fading = poses.unstacked(), math.exp(-1 / (RECENT_S * MODEL_FPS))
    earlier = WholePose.stacked([then for j, now in zip(gates, singles, strict=True) for then in j.earlier(now)])
    since = poses.rows(np.arange(len(singles)).repeat(3).tolist()).minus(earlier)
    strayed, happened, lately = since[::3], parts(since[1::3]), parts(since[2::3])
    stirs = np.maximum(np.linalg.norm(parts(strayed), axis=2), fading * np.array([j.stir for j in gates]))
    guessed = np.array([j.past[0][1] if len(j.past) == CHECKED_LEAD else _NO_MOVE for j in gates])
    weighed = np.array([j.evidence for j in gates]).swapaxes(0, 1) * math.exp(-1 / (MEMORY_S * MODEL_FPS))
    weighed += evidence(LEVERS_M[:, None] * guessed, LEVERS_M[:, None] * happened) @ _POOLING / MODEL_FPS
    changes, trusts, means = _COASTING * lately[:, None] / 2, trust(weighed), poses.plus(-fading * strayed)
    for row, (gate, mean) in enumerate(zip(gates, means.unstacked(), strict=True)):
        gate.mean, gate.stir, gate.evidence = mean, stirs[row], weighed[:, row]
        gate.past.append((singles[row], foreseen[row][_CHECKED] if row in foreseen else _NO_MOVE))
        if row in foreseen:
            changes[row] += trusts[row, :, None] * (foreseen[row] - changes[row])
    # Of a still part, either would only magnify the tracker's noise.
    return changes * smoothstep(1, 3, stirs / STILL)[:, None, :, None]


def foreseen_changes(forecasts: Sequence[Forecast], skeletons: Sequence[Skeleton]) -> np.ndarray:
    """Turn forecasts into changes of pose from now to each of `LEADS`, laid out as by `parts`."""
    skeleton = Skeleton.stacked(skeletons)
    rotations = np.stack([each.rotations for each in forecasts], axis=1)
    turned, joints = skeleton.posed(rotations, np.stack([each.hips for each in forecasts], axis=1))
    rotations[:, :, HEAD] = turned[:, :, HEAD]
    eyes = RigidPose(turned[:, :, HEAD], joints[:, :, HEAD]).apply(skeleton.eyes)
    turns = to_vectors(rotations @ rotations[0].mT.copy())
    return np.concatenate([turns, (eyes - eyes[0])[:, :, None]], axis=2).swapaxes(0, 1)


@dataclass(frozen=True, slots=True)
class Arrival:
    """What is known of one peer when a display frame is made."""

    face: Presence  # as it is due, in time with the voice
    news: Sequence[Presence]  # the packets that have come since the last frame
    skeleton: Skeleton


@dataclass(frozen=True, slots=True)
class _PredictorFrame:
    """One frame at the predictor's rate, which is a `share` of the way between two packets."""

    time_s: float
    before: Presence
    after: Presence
    share: float


class Bodies:
    def __init__(self, weights: Path | None = None, predicted: int = MOST_PREDICTED, model: str | None = None) -> None:
        """Only the first `predicted` peers with a body use the predictor; the others' bodies coast."""
        self._weights, self._predicted, self._model = weights, predicted, model
        self._followed: dict[int, _Follower] = {}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._weights, self._model)  # a call of faces alone never loads it

    def at(self, now_s: float, peers: Mapping[int, Arrival]) -> dict[int, Presence]:
        """Each peer's presence by number, with head and body predicted for `now_s`, when it will be on screen."""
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
        if followed:
            shown |= zip(
                followed, _shown(list(followed.values()), [shown[key] for key in followed], now_s), strict=True
            )
        for key in followed:
            if not shown[key].body:
                self._forget(key)
        return shown

    def _step(self, steps: Mapping[int, _PredictorFrame], predicted: Sequence[int], now_s: float) -> None:
        followers = [self._followed[key] for key in steps]
        poses = WholePose.of(*stacked_poses([step.before for step in steps.values()]))
        if any(shares := [step.share for step in steps.values()]):
            after = WholePose.of(*stacked_poses([step.after for step in steps.values()]))
            poses = poses.plus(np.array(shares)[:, None] * after.minus(poses))
        rows = {key: row for row, key in enumerate(steps) if key in predicted}
        foreseen = self._foreseen({key: steps[key] for key in rows}, poses.rows([*rows.values()])) if rows else []
        changes = gated([each.gate for each in followers], poses, dict(zip(rows.values(), foreseen, strict=True)))
        for follower, step, start, own in zip(followers, steps.values(), poses.unstacked(), changes, strict=True):
            follower.planned = Trajectory(start, step.time_s, own, now_s)

    def _foreseen(self, steps: Mapping[int, _PredictorFrame], poses: WholePose) -> list[np.ndarray]:
        (heads, bodies), skeletons = poses.poses(), [self._followed[key].skeleton for key in steps]
        for key, step in steps.items():
            follower = self._followed[key]
            if step.time_s > follower.predicted_s + 1.5 * STEP_S:
                self._predictor.join(key, follower.skeleton)
            follower.predicted_s = step.time_s
        hips = Skeleton.stacked(skeletons).hung(bodies, heads)[1][:, HIPS]
        forecasts = self._predictor.step(dict(zip(steps, zip(bodies.rotations, hips, strict=True), strict=True)), LEADS)
        return list(foreseen_changes(list(forecasts.values()), skeletons))

    def _forget(self, key: int) -> None:
        if self._followed.pop(key).predicted_s > -math.inf:
            self._predictor.leave(key)


class _Follower:
    """Smooths one body: shows its trajectory plus an offset, which absorbs each replanning and then fades."""

    skeleton: Skeleton

    def __init__(self) -> None:
        self.gate, self.offset = ForecastGate(), np.zeros(CHANGE_SIZE)
        self.trajectory: Trajectory | None = None  # as last shown; with None the body rests under the face's head
        self.planned: Trajectory | None = None
        self.predicted_s = self.shown_s = self._stepped_s = self._face_s = -math.inf
        self._packets: list[Presence] = []
        self._rate = self._waited_s = 0.0

    def take(self, peer: Arrival) -> Iterator[_PredictorFrame]:
        """Resample the peer's new packets into frames at the predictor's rate."""
        self.skeleton = peer.skeleton
        if not peer.news:
            return
        self._face_s = max([self._face_s, *(packet.time_s for packet in peer.news)])
        packets = {packet.time_s: packet for packet in (*self._packets, *peer.news) if packet.body}
        times_s = sorted(packets)
        if times_s[-1] > self._stepped_s + BRIDGED_S:
            self._stepped_s = next(time_s for time_s in times_s if time_s > times_s[-1] - BRIDGED_S / 2) - STEP_S
            self.gate.interrupt()
        while (due_s := self._stepped_s + STEP_S) <= times_s[-1] + NUDGE_S:
            nearest_s = min(times_s, key=lambda time_s: abs(time_s - due_s))
            self._stepped_s = step_s = min(max(nearest_s, due_s - NUDGE_S), due_s + NUDGE_S)
            before = packets[max((time_s for time_s in times_s if time_s <= step_s), default=times_s[0])]
            after = packets[min((time_s for time_s in times_s if time_s >= step_s), default=times_s[-1])]
            share = (step_s - before.time_s) / (after.time_s - before.time_s) if after is not before else 0
            yield _PredictorFrame(step_s, before, after, share)
        self._packets = [packets[time_s] for time_s in times_s[-4:]]
        if self._face_s > times_s[-1] + UNTRACKED_S:
            self.planned = None

    def fade(self, gap_m: float, now_s: float) -> float:
        """Switch to the planned trajectory. Returns the factor by which an offset of size `gap_m` shrinks."""
        step_s = 0.0 if self.shown_s == -math.inf else min(max(now_s - self.shown_s, 0), 1)
        if self.planned is not self.trajectory:
            waited_s = self.planned.heard_s - self.trajectory.heard_s if self.trajectory and self.planned else math.inf
            if waited_s > max(PAUSE_S, 2.5 * self._waited_s):  # a slow sender's usual wait is no pause
                self._rate = 0.0
            self._waited_s = waited_s if waited_s < BRIDGED_S else 0.0
        self.trajectory, self.shown_s = self.planned, now_s
        self._rate = min(self._rate + CATCH_UP_GROWTH * step_s, SETTLED_PER_S)
        slowest, fastest = SLOWEST_M_S / max(gap_m, 1e-9), FASTEST_M_S / max(gap_m, 1e-9)
        rate = min(max(self._rate, slowest), fastest, SETTLED_PER_S) if self._rate < SETTLED_PER_S else CATCH_UP_PER_S
        return math.exp(-rate * step_s)


def _shown(followers: Sequence[_Follower], faces: Sequence[Presence], now_s: float) -> list[Presence]:
    """The presences to draw: each face on its body, or alone once an untracked body has come to rest."""
    poses = poses_at(now_s, [each.planned for each in followers], faces)
    offsets = np.array([each.offset for each in followers])
    if turning := [row for row, each in enumerate(followers) if each.planned is not each.trajectory]:
        before = poses_at(now_s, [followers[row].trajectory for row in turning], [faces[row] for row in turning])
        offsets[turning] = before.plus(offsets[turning]).minus(poses.rows(turning))
    gaps_m = reach_m(offsets).tolist()
    offsets *= [[each.fade(gap_m, now_s)] for each, gap_m in zip(followers, gaps_m, strict=True)]
    for each, offset in zip(followers, offsets, strict=True):
        each.offset = offset
    heads, bodies = poses.plus(offsets).poses()
    return [
        replace(face, head=head, body=body) if each.trajectory or gap_m > 1e-3 else face
        for each, face, head, body, gap_m in zip(
            followers, faces, heads.unstacked(), bodies.unstacked(), gaps_m, strict=True
        )
    ]
