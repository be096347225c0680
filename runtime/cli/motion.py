"""The `visavis motion` commands."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from ...models.motion.continuer import continue_motion
from ...models.motion.predictor import MEMORY_S, evidence, predict_motion, trust
from ...models.motion.solver import complete_motion
from ...scene.body.bvh import MAX_NUMBERS, Clip, load_bvh, save_bvh
from ...scene.body.joints import CHEST, COLLARS, HEAD, HIPS, THIGHS, WRISTS
from ...scene.body.retarget import Retargeting, retargeting_of
from ...scene.body.skeleton import MODEL_FPS, Motion, at_frames, in_parents
from ...scene.errors import VisavisError
from ...scene.pose import blend
from ..paths import check_destinations, check_suffix, real_path
from ..text import plain
from .arguments import LONGEST_CONTINUATION_S, LONGEST_LEAD_MS

RATE_ERROR = 0.035  # the models may see a take this much too fast or slow
# The trunk, arms and legs, each with the joint that it hangs from.
_PARTS = (slice(COLLARS[0]), HIPS), (slice(COLLARS[0], THIGHS[0]), CHEST), (slice(THIGHS[0], None), HIPS)
CONTEXT_S = 6.0
CALIBRATIONS_S = (0.5, 4.0)  # and then at the start of each block
BLOCK_S = 60.0
CUT_M, CUT_M_S = 0.1, 15.0  # a head or hand that goes so far and so fast marks a cut, as after a T-pose
SOLVED_FPS = 60  # at this rate, a hand between two solved frames is within a millimetre or so
LOWEST_HEAD = 0.55  # of its standing height: any lower, and the file's floor is not at zero


def forecasts(motion: Motion, lead: int, weights: Path | None = None, model: str | None = None) -> Motion:
    """Frame t of the result is what frame t + `lead` is expected to be."""
    # The models step at their own rate, so several runs of them, out of phase, take turns to end on a frame.
    ratio, frames = Fraction(motion.fps / MODEL_FPS), len(motion.hips)
    step = next(near for limit in count(1) if abs((near := ratio.limit_denominator(limit)) / ratio - 1) < RATE_ERROR)
    phases, steps = step.numerator, step.denominator
    rotations, hips = np.empty_like(motion.rotations), np.empty_like(motion.hips)
    for first in range(min(phases, frames)):
        run = at_frames(motion, first + np.arange(-steps, (frames - 1 - first) // phases * steps + 1) * phases / steps)
        ahead = predict_motion(replace(run, fps=MODEL_FPS), lead / step / MODEL_FPS, weights, model)
        rotations[first::phases], hips[first::phases] = ahead.rotations[steps::steps], ahead.hips[steps::steps]
    return _tempered(replace(motion, rotations=rotations, hips=hips), motion, lead)


def _tempered(ahead: Motion, known: Motion, lead: int) -> Motion:
    """Blend the forecast `ahead` back towards `known`, for each body part whose forecasts have been poor."""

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


def predict_clip(clip: Clip, lead_s: float, weights: Path | None = None, model: str | None = None) -> Clip:
    """Each frame as predicted from the frames up to `lead_s` before it. Until there are any, the first is held."""
    count, lead = len(clip.values), math.ceil(lead_s * clip.fps - 1e-6)
    if not lead:
        return clip
    values = np.repeat(clip.values[:1], count, axis=0)
    starts = (round(time_s * clip.fps) for time_s in (0, *CALIBRATIONS_S, *np.arange(0, count / clip.fps, BLOCK_S)))
    for start, end in pairwise([*sorted({start for start in starts if start < count - lead}), count - lead]):
        # Even which way is up is judged from the past alone.
        retargeting, first = Retargeting(clip.frames(slice(start + 1))), max(start - round(CONTEXT_S * clip.fps), 0)
        known = clip.frames(slice(first, end))
        motion = retargeting.motion(known, fingers=False)
        ahead = _by_takes(motion, partial(forecasts, lead=lead, weights=weights, model=model))
        values[start + lead : end + lead] = retargeting.clip(ahead, known).values[start - first :]
    return replace(clip, values=values)


def continue_clip(clip: Clip, seconds: float, weights: Path | None = None, model: str | None = None) -> Clip:
    """`clip`, followed by `seconds` of motion that the continuation model invents."""
    more = max(round(seconds * clip.fps), 1)
    if clip.values.size + more * clip.values.shape[1] > MAX_NUMBERS:
        raise VisavisError(f"{seconds:g} s more would take the file past its limit of {MAX_NUMBERS:,} numbers")
    retargeting, step = Retargeting(clip), clip.fps / MODEL_FPS
    past = retargeting.motion(clip.frames(slice(-math.ceil(CONTEXT_S * clip.fps), None)), fingers=False)
    *_, take = _takes(past)
    past = replace(at_frames(past, np.arange(take.stop - 1, take.start - 1e-6, -step)[::-1]), fps=MODEL_FPS)
    new = continue_motion(past, more / clip.fps + 1 / MODEL_FPS, weights, model)
    joined = replace(
        new, rotations=np.r_[past.rotations[-1:], new.rotations], hips=np.r_[past.hips[-1:], new.hips], fingers=None
    )
    new = at_frames(joined, np.arange(1, more + 1) / step)
    return replace(clip, values=np.r_[clip.values, retargeting.clip(new, clip.frames([-1] * more)).values])


def complete_clip(clip: Clip, weights: Path | None = None, model: str | None = None) -> Clip:
    """The whole body from `clip`'s head and hands. Its face and finger joints are kept."""
    retargeting = Retargeting(clip)
    retargeting.floor_y = 0.0  # the feet would tell it better, and are not to be used
    motion = retargeting.motion(clip, fingers=False)
    skeleton = motion.skeleton
    standing_m = skeleton.hips_height_m + skeleton.rest[HEAD, 1]
    head_m = float(np.percentile(skeleton.posed(motion.rotations, motion.hips)[1][:, HEAD, 1], 70))
    if not LOWEST_HEAD * standing_m < head_m < standing_m:
        retargeting.floor_y = head_m - standing_m
    motion = replace(motion, hips=motion.hips - (0, retargeting.floor_y, 0))
    base = retargeting.neutral_but_for_face_and_fingers(clip)
    return retargeting.clip(_by_takes(motion, partial(_completed, weights=weights, model=model)), base)


def _completed(motion: Motion, weights: Path | None, model: str | None) -> Motion:
    count, step = len(motion.hips), math.ceil(motion.fps / SOLVED_FPS)
    frames = np.arange(0, count + step - 1, step).clip(max=count - 1)
    solved = complete_motion(replace(at_frames(motion, frames), fps=motion.fps / step), weights, model)
    return at_frames(solved, np.interp(range(count), frames, range(len(frames))))


def _by_takes(motion: Motion, work: Callable[[Motion], Motion]) -> Motion:
    done = [work(at_frames(motion, np.array(take))) for take in _takes(motion)]
    return replace(
        motion, rotations=np.concatenate([m.rotations for m in done]), hips=np.concatenate([m.hips for m in done])
    )


def _takes(motion: Motion) -> Iterator[range]:
    """Split a motion at its cuts, where the head or a hand jumps, and yield each range of frames."""
    joints = motion.skeleton.posed(motion.rotations, motion.hips)[1][:, (HEAD, *WRISTS)]
    cuts = np.linalg.norm(np.diff(joints, axis=0), axis=-1).max(1) > max(CUT_M, CUT_M_S / motion.fps)
    return (range(*ends) for ends in pairwise([0, *np.flatnonzero(cuts) + 1, len(joints)]))


def predict(given: Namespace) -> None:
    if not 0 <= given.lead <= LONGEST_LEAD_MS:
        raise VisavisError(f"--lead must be from 0 to {LONGEST_LEAD_MS} ms, not {given.lead:g}")
    _convert(given, lambda clip: predict_clip(clip, given.lead / 1000, given.weights, given.model))


def carry_on(given: Namespace) -> None:
    if not 0 < given.seconds <= LONGEST_CONTINUATION_S:
        raise VisavisError(f"--seconds must be above 0 and at most {LONGEST_CONTINUATION_S}, not {given.seconds:g}")
    _convert(given, lambda clip: continue_clip(clip, given.seconds, given.weights, given.model))


def complete(given: Namespace) -> None:
    _convert(given, lambda clip: complete_clip(clip, given.weights, given.model))


def _convert(given: Namespace, work: Callable[[Clip], Clip]) -> None:
    check_suffix(given.out, ".bvh")
    check_destinations([given.out], [given.file])
    clip = load_bvh(given.file)
    retargeting_of(clip, given.file)  # so that a skeleton's fault is told with the file's name
    clip = work(clip)
    save_bvh(real_path(given.out), clip)
    print(f"Wrote {plain(given.out)}: {len(clip.values)} frames at {clip.fps:.5g} a second")
