"""Continues a motion, in the manner of its last two seconds."""

import math
from pathlib import Path

import numpy as np

from ...scene.body.skeleton import MODEL_FPS, Motion, in_parents, in_room
from .conventions import NOISE_SIZE, PRIMING, STRIDE, MotionGraph, body_size, require_model_rate

_SEED_FRAMES = 60


def continue_motion(motion: Motion, seconds: float, folder: Path | None = None, model: str | None = None) -> Motion:
    """Generate `seconds` of frames to follow `motion`, the same on every call. The fingers keep their pose."""
    require_model_rate(motion)
    graph, size = MotionGraph("continuation", model, folder), body_size(motion.skeleton)
    last = len(motion.hips) - 1
    seed = np.arange(min(max(last + 1 - _SEED_FRAMES, 0), last - STRIDE), last + 1).clip(0)
    seed_turned = in_room(motion.rotations[seed]).astype(np.float32)
    seed_hips = (motion.hips[seed] - motion.hips[-1]) / size
    seeds = {"seed_turned": seed_turned, "seed_hips": seed_hips.astype(np.float32)}
    count = max(round(seconds * MODEL_FPS), 1)
    turned, hips, state = list(seed_turned), list(seed_hips), np.zeros(1, np.float32)
    random, priming = np.random.default_rng(0), min((len(seed) - 1) // STRIDE - 1, PRIMING)
    for now in len(seed) - 1 + STRIDE * np.arange(-priming, math.ceil(count / STRIDE)):
        # Far from the origin, float32 would lose a frame's step.
        origin = hips[now] * (1, 0, 1)
        inputs = seeds | {"turned": np.array([turned[now - STRIDE], turned[now]])}
        inputs["hips"] = np.array([hips[now - STRIDE] - origin, hips[now] - origin], np.float32)
        inputs["chance"] = random.standard_normal((1, NOISE_SIZE), np.float32)
        next_turned, next_hips, *after = graph.graph.run(**inputs) if graph.unnamed else graph.run([state], **inputs)
        state = after[0][0] if after else state
        if now == len(turned) - 1:
            turned.extend(next_turned)
            hips.extend(next_hips + origin)
    new = slice(len(seed), len(seed) + count)
    fingers = None if motion.fingers is None else motion.fingers[[-1] * count]
    rotations = in_parents(np.array(turned[new], np.float64))
    return Motion(motion.skeleton, MODEL_FPS, rotations, np.array(hips[new]) * size + motion.hips[-1], fingers)
