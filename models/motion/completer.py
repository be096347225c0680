"""Runs the network that makes a whole body from head and hands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.body.joints import HEAD, WRISTS
from ...scene.body.skeleton import Skeleton, in_parents
from ...scene.targets import BodyTargets
from .conventions import MotionGraph, body_size


@dataclass(frozen=True, slots=True, eq=False)
class Completion:
    rotations: np.ndarray  # (19, 3, 3), as in `BodyPose`
    contacts: np.ndarray  # (2,): how likely the left and the right foot are to be planted


class Completer:
    """Runs the completion network for one body at 30 frames a second. Hands and floor may be unknown."""

    def __init__(self, skeleton: Skeleton, folder: Path | None = None, model: str | None = None) -> None:
        self._graph = MotionGraph("completion", model, folder)
        self._skeleton, self._size = skeleton, body_size(skeleton)
        self._offsets = (skeleton.offsets / self._size).astype(np.float32)
        self._state = np.zeros(1, np.float32)
        self._sensors = np.zeros((3, 3, 3, 4))  # the last three frames' head and wrists, as [rotation | position]
        self._known = np.zeros((3, 3), np.float32)  # whether each had a floor, a left hand and a right
        self._started = False

    def step(self, targets: BodyTargets) -> Completion:
        return complete_together([self], [targets])[0]

    def _sense(self, targets: BodyTargets) -> np.ndarray:
        """Take in a frame, and give the last three in the network's units."""
        sensors, known, head = self._sensors, self._known, targets.head
        sensors[:-1], known[:-1] = sensors[1:], known[1:]
        sensors[-1, :, :, :3], sensors[-1, :, :, 3] = head.rotation, head.apply(-self._skeleton.eyes)
        for row, hand in enumerate(targets.hands, 1):
            if hand is not None:
                sensors[-1, row, :, :3], sensors[-1, row, :, 3] = hand.wrist.rotation, hand.wrist.position
        known[-1] = [each is not None for each in (targets.floor_y, *targets.hands)]
        if not self._started:
            sensors[:], known[:], self._started = sensors[-1], known[-1], True
        origin = sensors[-1, 0, :, 3].copy()
        if targets.floor_y is not None:
            origin[1] = targets.floor_y + self._skeleton.ankle_m
        near = sensors.astype(np.float32)
        near[..., 3] = (sensors[..., 3] - origin) / self._size
        return near


def complete_together(completers: Sequence[Completer], targets: Sequence[BodyTargets]) -> list[Completion]:
    """Step several completers in one batch, for little more than the cost of one, with the first one's weights."""
    if not completers:
        return []
    sensors = np.array([each._sense(seen) for each, seen in zip(completers, targets, strict=True)])
    known = np.array([each._known for each in completers])
    offsets, state = np.array([each._offsets for each in completers]), [each._state for each in completers]
    turned, contacts, states = completers[0]._graph.run(state, sensors=sensors, known=known, offsets=offsets)
    for each, state in zip(completers, states, strict=True):
        each._state = state
    turned, tracked = turned[:, 0].astype(np.float64), sensors[:, -1, :, :, :3]
    turned[:, HEAD] = tracked[:, 0]
    turned[:, WRISTS] = np.where(known[:, -1, 1:, None, None], tracked[:, 1:], turned[:, WRISTS])
    return [Completion(*pair) for pair in zip(in_parents(turned), contacts[:, 0], strict=True)]
