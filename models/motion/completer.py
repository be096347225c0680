"""Runs the networks that make up motion: a whole body from head and hands, and a motion's continuation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.body.joints import HEAD, WRISTS
from ...scene.body.skeleton import MODEL_FPS, Motion, Skeleton, in_parents, in_room
from ...scene.targets import BodyTargets
from ..engine import load_graph
from .conventions import NOISE_SIZE, STRIDE, body_size, require_model_rate, stacked

COMPLETION_GRAPH = "motion_completion"
CONTINUATION_GRAPH = "motion_continuation"
_SEED_FRAMES = 60


@dataclass(frozen=True, slots=True, eq=False)
class Completion:
    rotations: np.ndarray  # (19, 3, 3), as in `BodyPose`
    contacts: np.ndarray  # (2,): how likely the left and the right foot are to be planted


class Completer:
    """Runs the completion network for one body at 30 frames a second. Hands and floor may be unknown."""

    def __init__(self, skeleton: Skeleton, folder: Path | None = None) -> None:
        self._graph = load_graph(COMPLETION_GRAPH, folder=folder)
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
    offsets, state = np.array([each._offsets for each in completers]), stacked([each._state for each in completers])
    turned, contacts, states = completers[0]._graph.run(sensors=sensors, known=known, offsets=offsets, state=state)
    for each, state in zip(completers, states, strict=True):
        each._state = state
    turned, tracked = turned[:, 0].astype(np.float64), sensors[:, -1, :, :, :3]
    turned[:, HEAD] = tracked[:, 0]
    turned[:, WRISTS] = np.where(known[:, -1, 1:, None, None], tracked[:, 1:], turned[:, WRISTS])
    return [Completion(*pair) for pair in zip(in_parents(turned), contacts[:, 0], strict=True)]


def continue_motion(motion: Motion, seconds: float, folder: Path | None = None) -> Motion:
    """Generate `seconds` of frames to follow `motion`, the same on every call. The fingers keep their pose."""
    require_model_rate(motion)
    graph, size = load_graph(CONTINUATION_GRAPH, folder=folder), body_size(motion.skeleton)
    last = len(motion.hips) - 1
    seed = np.arange(min(max(last + 1 - _SEED_FRAMES, 0), last - STRIDE), last + 1).clip(0)
    seed_turned = in_room(motion.rotations[seed]).astype(np.float32)
    seed_hips = (motion.hips[seed] - motion.hips[-1]) / size
    seeds = {"seed_turned": seed_turned, "seed_hips": seed_hips.astype(np.float32)}
    count = max(round(seconds * MODEL_FPS), 1)
    turned, hips = list(seed_turned), list(seed_hips)
    for chance in np.random.default_rng(0).standard_normal((math.ceil(count / STRIDE), 1, NOISE_SIZE), np.float32):
        # Far from the origin, float32 would lose a frame's step.
        origin = hips[-1] * (1, 0, 1)
        last_turned = np.array([turned[-1 - STRIDE], turned[-1]])
        last_hips = np.array([hips[-1 - STRIDE] - origin, hips[-1] - origin], np.float32)
        next_turned, next_hips = graph.run(**seeds, turned=last_turned, hips=last_hips, chance=chance)
        turned.extend(next_turned)
        hips.extend(next_hips + origin)
    new = slice(len(seed), len(seed) + count)
    fingers = None if motion.fingers is None else motion.fingers[[-1] * count]
    rotations = in_parents(np.array(turned[new], np.float64))
    return Motion(motion.skeleton, MODEL_FPS, rotations, np.array(hips[new]) * size + motion.hips[-1], fingers)
