"""Solves a whole body pose from whatever sensors know of it. Every source of bodies goes through this."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scene.body.hand import RELAXED
from ...scene.body.joints import CHEST, COLLARS, HEAD, HIPS, SHOULDERS, THIGHS, WRISTS
from ...scene.body.skeleton import JOINTS, MODEL_FPS, BodyPose, Motion, Skeleton, in_parents, in_room, resting_body
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, about_up, blend
from ...scene.smoothing import Inertializer, RotationInertializer
from ...scene.targets import BodyTargets, HandTarget
from .completer import Completer, Completion
from .ik import SOCKETS, TRUNK, Foot, Limb, Trunk, length, unit

_TICK_S = 1 / MODEL_FPS
_MOST_TICKS = 4  # in one step; after a longer gap the network just goes on
_WALK_M_PER_S = (0.35, 0.7)  # leaning about at a desk is slower than the first
_WALK_MEMORY_S = 0.5

# A hand that is found gets there quickly, and one that is lost sinks.
_FOUND_M_PER_S, _LOST_M_PER_S = 2.5, 0.8
_LIMB_RAD_PER_S, _TRUNK_RAD_PER_S = 6.0, 0.6
_HEEL_LIFT_M = 0.08
_USED_LEG = 0.998
Seen = Mapping[int, np.ndarray]  # the positions of the joints that a sensor saw


class CompletionPrior:
    """The completion network's pose, run at its own rate and blended to rest for limbs with no evidence."""

    def __init__(self, skeleton: Skeleton, folder: Path | None, model: str | None) -> None:
        self._completer = Completer(skeleton, folder, model)
        self._last: BodyTargets | None = None
        self._completions: list[Completion] = []  # the last two
        self._tick_s = 0.0
        self._velocity = np.zeros(2)

    def step(self, step_s: float, targets: BodyTargets) -> Completion:
        last, self._last = self._last or targets, targets
        learnt = self._complete(step_s, last, targets)
        if step_s > 0:
            speed = (targets.head.position - last.head.position)[::2] / step_s
            self._velocity += (speed - self._velocity) * -math.expm1(-step_s / _WALK_MEMORY_S)
        # The network learnt from people on their feet. With nothing to go by, it fidgets as they did.
        walking = float(smoothstep(*_WALK_M_PER_S, math.hypot(*self._velocity)))
        legs = walking if targets.floor_y is None else 1.0
        shares = np.full(len(JOINTS), legs)
        for collar, wrist, hand in zip(COLLARS, WRISTS, targets.hands, strict=True):
            shares[collar + 1 : wrist + 1] = walking if hand is None else 1
        if shares.min() == 1:
            return learnt
        calm = resting_body(targets.head, targets.time_s).rotations
        return Completion(blend(calm, learnt.rotations, shares), 1 + legs * (learnt.contacts - 1))

    def _complete(self, step_s: float, last: BodyTargets, targets: BodyTargets) -> Completion:
        now_s = targets.time_s
        if not self._completions or not -_TICK_S < now_s - self._tick_s < _MOST_TICKS * _TICK_S:
            self._tick_s = now_s - _TICK_S
        while self._tick_s + _TICK_S < now_s + _TICK_S / 10:
            self._tick_s += _TICK_S
            early_s = now_s - self._tick_s
            then = targets if early_s < 1e-3 or step_s <= 0 else _between(targets, last, min(early_s / step_s, 1))
            self._completions = [*self._completions[-1:], self._completer.step(then)]
        older, newer = self._completions[0], self._completions[-1]
        share = (now_s - self._tick_s + step_s) / _TICK_S
        return newer if share > 0.99 else Completion(blend(older.rotations, newer.rotations, share), newer.contacts)


def _between(start: BodyTargets, end: BodyTargets, share: float) -> BodyTargets:
    left, right = (
        HandTarget(first.wrist.toward(second.wrist, share)) if first and second else first
        for first, second in zip(start.hands, end.hands, strict=True)
    )
    return replace(start, head=start.head.toward(end.head, share), hands=(left, right))


class BodySolver:
    """Solves one body at any frame rate. Targets are met with no smoothing; those that come or go are blended.

    `folder` holds a completion network that `visavis train` wrote. Place the result with `Skeleton.hung`.
    """

    def __init__(self, skeleton: Skeleton, folder: Path | None = None, model: str | None = None) -> None:
        self._skeleton, self._guess = skeleton, CompletionPrior(skeleton, folder, model)
        self._trunk, self._trunk_bridge = Trunk(skeleton), RotationInertializer()
        self._arms = [_Arm(skeleton, socket) for socket in SHOULDERS]
        self._legs = [_Leg(skeleton, socket) for socket in THIGHS]
        self._time_s: float | None = None

    def step(self, targets: BodyTargets) -> BodyPose:
        step_s = 0.0 if self._time_s is None else max(targets.time_s - self._time_s, 0.0)
        self._time_s = targets.time_s
        guess = self._guess.step(step_s, targets)
        pivot = targets.head.apply(-self._skeleton.eyes)
        seen = dict(targets.joints)
        seen.update((wrist, hand.wrist.position) for wrist, hand in zip(WRISTS, targets.hands, strict=True) if hand)
        turned = self._facing(in_room(guess.rotations), seen)

        trunk = self._trunk.fitted(
            turned[TRUNK],
            {socket: seen[socket] - pivot for socket in SOCKETS if socket in seen},
            {arm: seen[arm.end] - pivot for arm in self._arms if arm.end in seen},
        )
        unknown = tuple(each is None for each in (*targets.hands, targets.floor_y, *map(seen.get, SOCKETS)))
        trunk = self._trunk_bridge.step(step_s, unknown, trunk, _TRUNK_RAD_PER_S)
        carried = trunk[TRUNK.index(CHEST)] @ turned[CHEST].T
        turned[TRUNK], turned[HEAD] = trunk, targets.head.rotation
        sockets = self._trunk.sockets(trunk) + pivot

        fingers = []
        for arm, shoulder, hand in zip(self._arms, sockets[:2], targets.hands, strict=True):
            turned[arm.socket : arm.end + 1] = carried @ turned[arm.socket : arm.end + 1]
            fingers.append(arm.pose(step_s, turned, shoulder, seen, hand))
        lowest_y = None if targets.floor_y is None else targets.floor_y + self._skeleton.ankle_m
        for leg, other, hip, contact in zip(self._legs, self._legs[::-1], sockets[2:], guess.contacts, strict=True):
            leg.pose(step_s, turned, hip, seen, contact, lowest_y, not other.foot.stepping)
        return BodyPose(in_parents(turned), np.array(fingers))

    def _facing(self, turned: np.ndarray, seen: Seen) -> np.ndarray:
        """`turned`, rotated about +Y to face as the seen hips or shoulders do. The trunk's fit is only local."""
        for (left, right), joint in ((THIGHS, HIPS), (SHOULDERS, CHEST)):
            if left in seen and right in seen:
                (x, _, z), (own_x, _, own_z) = seen[left] - seen[right], turned[joint, :, 0]
                return about_up(math.atan2(own_z, own_x) - math.atan2(z, x)) @ turned
        return turned


class _SteeredLimb(Limb):
    def __init__(self, skeleton: Skeleton, socket: int) -> None:
        super().__init__(skeleton, socket)
        self._bulge = Inertializer()

    def goal(self, turned: np.ndarray, start: np.ndarray, seen: Seen) -> tuple[np.ndarray, int]:
        """The target for the limb's end, and the furthest of its joints that was seen, or 0."""
        if self.end in seen:
            return seen[self.end], self.end
        lower = turned[self.middle] @ self.lower
        if self.middle in seen:
            return start + unit(seen[self.middle] - start) * length(self.upper) + lower, self.middle
        return start + turned[self.socket] @ self.upper + lower, 0

    def steer(self, step_s: float, turned: np.ndarray, span: np.ndarray, middle: np.ndarray | None, lost: bool) -> None:
        """Bend the limb to put its end at `span`, with its middle joint towards `middle`. Both are from the socket."""
        bulge = self._bulge.step(step_s, (middle is None, lost), self.bulge(turned, span, middle), _LIMB_RAD_PER_S / 2)
        turned[self.socket], turned[self.middle] = self.bent(span, bulge)


class _Arm(_SteeredLimb):
    def __init__(self, skeleton: Skeleton, socket: int) -> None:
        super().__init__(skeleton, socket)
        self._span, self._wrist, self._fingers = Inertializer(), RotationInertializer(), Inertializer()

    def pose(
        self, step_s: float, turned: np.ndarray, shoulder: np.ndarray, seen: Seen, hand: HandTarget | None
    ) -> np.ndarray:
        """Write the arm's rotations into `turned`, and give its fingers."""
        wrist = turned[self.middle].T @ turned[self.end]
        goal, known = self.goal(turned, shoulder, seen)
        speed = _FOUND_M_PER_S if known == self.end else _LOST_M_PER_S
        span = self._span.step(step_s, known, goal - shoulder, speed)
        self.steer(step_s, turned, span, seen[self.middle] - shoulder if self.middle in seen else None, hand is None)
        forearm = turned[self.middle]
        wrist = wrist if hand is None else forearm.T @ hand.wrist.rotation
        turned[self.end] = forearm @ self._wrist.step(step_s, hand is None, wrist, _LIMB_RAD_PER_S)
        fingers = None if hand is None else hand.fingers
        return self._fingers.step(step_s, fingers is None, RELAXED if fingers is None else fingers, _LIMB_RAD_PER_S)


class _Leg(_SteeredLimb):
    def __init__(self, skeleton: Skeleton, socket: int) -> None:
        super().__init__(skeleton, socket)
        self.foot = Foot()

    def pose(
        self,
        step_s: float,
        turned: np.ndarray,
        hip: np.ndarray,
        seen: Seen,
        contact: float,
        lowest_y: float | None,
        may_step: bool,
    ) -> None:
        """Write the leg's rotations into `turned`."""
        goal, known = self.goal(turned, hip, seen)
        free = goal, turned[self.end]
        ankle, turned[self.end] = self.foot.step(step_s, free, known, 0 if known else contact, lowest_y, may_step)
        span = ankle - hip
        # A leg that is too short lifts its heel, where it would otherwise drag the foot.
        drop_m = math.sqrt(max((_USED_LEG * self.reach_m) ** 2 - span[0] ** 2 - span[2] ** 2, 0))
        span[1] += 0 if known else min(max(-span[1] - drop_m, 0), _HEEL_LIFT_M)
        self.steer(step_s, turned, span, seen[self.middle] - hip if self.middle in seen else None, False)


def headset_targets(motion: Motion) -> Iterator[BodyTargets]:
    """Each frame's head and wrists, and the floor, as a headset would see them."""
    skeleton = motion.skeleton
    for frame, (turned, joints) in enumerate(zip(*skeleton.posed(motion.rotations, motion.hips), strict=True)):
        head = RigidPose(turned[HEAD], joints[HEAD] + turned[HEAD] @ skeleton.eyes)
        left, right = (HandTarget(RigidPose(turned[wrist], joints[wrist])) for wrist in WRISTS)
        yield BodyTargets(frame / motion.fps, head, (left, right), floor_y=0.0)


def complete_motion(motion: Motion, folder: Path | None = None, model: str | None = None) -> Motion:
    """Reconstruct `motion` from only its head and wrists, as a headset would see them. Its fingers are kept."""
    skeleton, solver = motion.skeleton, BodySolver(motion.skeleton, folder, model)
    rotations = np.array([solver.step(targets).rotations for targets in headset_targets(motion)])
    heads = skeleton.posed(motion.rotations, motion.hips)[1][:, HEAD]
    return replace(motion, rotations=rotations, hips=heads - skeleton.posed(rotations)[1][:, HEAD])
