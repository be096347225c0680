"""Continues a motion in the manner of its last two seconds."""

import math
from pathlib import Path

import numpy as np

from ...scene.body.motion import MODEL_FPS, Motion
from ...scene.body.skeleton import in_parents, in_room
from ..engine import load_graph
from .conventions import NOISE_SIZE, STRIDE, body_size, require_model_rate

CONTINUATION_GRAPH = "motion_continuation"
_SEED_FRAMES = 60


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
