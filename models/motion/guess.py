"""The pose that inverse kinematics starts from: the completion network's where that knows enough, else a calm one."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...scene.mesh import smoothstep
from ...scene.motion import MODEL_FPS
from ...scene.resting import resting_body
from ...scene.rotations import blend
from ...scene.skeleton import COLLARS, JOINTS, WRISTS, Skeleton
from ...scene.targets import BodyTargets, HandTarget
from .completer import Completer, Completion

_TICK_S = 1 / MODEL_FPS
_MOST_TICKS = 4  # in one step; after a longer gap the network just goes on
_WALK_M_PER_S = (0.35, 0.7)  # leaning about at a desk is slower than the first
_WALK_MEMORY_S = 0.5


class Guess:
    """Runs the network at its own rate, whatever the caller's."""

    def __init__(self, skeleton: Skeleton, folder: Path | None) -> None:
        self._completer = Completer(skeleton, folder)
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
