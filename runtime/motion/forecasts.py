"""Forecasts for every frame of a take, at any frame rate. Each uses only its own frame and those before it."""

from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path

import numpy as np

from ...models.motion.predictor import predict_motion
from ...models.motion.trust import MEMORY_S, evidence, trust
from ...scene.motion import MODEL_FPS, Motion
from ...scene.refit import at_frames
from ...scene.rotations import blend
from ...scene.skeleton import CHEST, COLLARS, HIPS, THIGHS, in_parents

RATE_ERROR = 0.035  # the models may see a take this much too fast or slow
# The trunk, arms and legs, each with the joint that it hangs from.
_PARTS = (slice(COLLARS[0]), HIPS), (slice(COLLARS[0], THIGHS[0]), CHEST), (slice(THIGHS[0], None), HIPS)


def forecasts(motion: Motion, lead: int, weights: Path | None = None) -> Motion:
    """Frame t of the result is what frame t + `lead` is expected to be."""
    # The models step at their own rate, so several runs of them, out of phase, take turns to end on a frame.
    ratio, frames = Fraction(motion.fps / MODEL_FPS), len(motion.hips)
    step = next(near for limit in count(1) if abs((near := ratio.limit_denominator(limit)) / ratio - 1) < RATE_ERROR)
    phases, steps = step.numerator, step.denominator
    rotations, hips = np.empty_like(motion.rotations), np.empty_like(motion.hips)
    for first in range(min(phases, frames)):
        run = at_frames(motion, first + np.arange(-steps, (frames - 1 - first) // phases * steps + 1) * phases / steps)
        ahead = predict_motion(replace(run, fps=MODEL_FPS), lead / step / MODEL_FPS, weights)
        rotations[first::phases], hips[first::phases] = ahead.rotations[steps::steps], ahead.hips[steps::steps]
    return _tempered(replace(motion, rotations=rotations, hips=hips), motion, lead)


def _tempered(ahead: Motion, known: Motion, lead: int) -> Motion:
    """`ahead`, with each part drawn back to `known` as far as it is not trusted."""

    def trusted(now: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        sums, memory = np.zeros((2, len(now))), round(MEMORY_S * known.fps)
        sums[:, lead:] = evidence((forecast - now)[:-lead], now[lead:] - now[:-lead]).mean(-1).cumsum(1) / known.fps
        sums[:, memory:] -= sums[:, :-memory].copy()
        return trust(sums)[:, None]

    (turned, joints), (turned_ahead, joints_ahead) = (known.skeleton.posed(each.rotations) for each in (known, ahead))
    for part, root in _PARTS:
        share = trusted(*(each[:, part] - each[:, [root]] for each in (joints, joints_ahead)))
        turned[:, part] = blend(turned[:, part], turned_ahead[:, part], share)
    hips = known.hips + trusted(known.hips[:, None], ahead.hips[:, None]) * (ahead.hips - known.hips)
    return replace(known, rotations=in_parents(turned), hips=hips)
