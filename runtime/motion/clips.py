"""The motion models on an animation, at its own rate and on its own skeleton."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...models.motion.continuer import continue_motion
from ...models.motion.solver import complete_motion
from ...scene.bvh import MAX_NUMBERS
from ...scene.errors import VisavisError
from ...scene.motion import MODEL_FPS, Motion
from ...scene.refit import at_frames
from ...scene.retarget import Retargeting
from ...scene.rig import Clip
from ...scene.skeleton import HEAD, WRISTS
from .forecasts import forecasts

CONTEXT_S = 6.0
CALIBRATIONS_S = (0.5, 4.0)  # and then at the start of each block
BLOCK_S = 60.0
CUT_M, CUT_M_S = 0.1, 15.0  # a head or hand that goes so far and so fast marks a cut, as after a T-pose
SOLVED_FPS = 60  # at this rate, a hand between two solved frames is within a millimetre or so
LOWEST_HEAD = 0.55  # of its standing height: any lower, and the file's floor is not at zero


def predict_clip(clip: Clip, lead_s: float, weights: Path | None = None) -> Clip:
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
        ahead = _by_takes(motion, partial(forecasts, lead=lead, weights=weights))
        values[start + lead : end + lead] = retargeting.clip(ahead, known).values[start - first :]
    return replace(clip, values=values)


def continue_clip(clip: Clip, seconds: float, weights: Path | None = None) -> Clip:
    """`clip`, and then `seconds` more."""
    more = max(round(seconds * clip.fps), 1)
    if clip.values.size + more * clip.values.shape[1] > MAX_NUMBERS:
        raise VisavisError(f"{seconds:g} s more would take the file past its limit of {MAX_NUMBERS:,} numbers")
    retargeting, step = Retargeting(clip), clip.fps / MODEL_FPS
    past = retargeting.motion(clip.frames(slice(-math.ceil(CONTEXT_S * clip.fps), None)), fingers=False)
    *_, take = _takes(past)
    past = replace(at_frames(past, np.arange(take.stop - 1, take.start - 1e-6, -step)[::-1]), fps=MODEL_FPS)
    new = continue_motion(past, more / clip.fps + 1 / MODEL_FPS, weights)
    joined = replace(
        new, rotations=np.r_[past.rotations[-1:], new.rotations], hips=np.r_[past.hips[-1:], new.hips], fingers=None
    )
    new = at_frames(joined, np.arange(1, more + 1) / step)
    return replace(clip, values=np.r_[clip.values, retargeting.clip(new, clip.frames([-1] * more)).values])


def complete_clip(clip: Clip, weights: Path | None = None) -> Clip:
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
    return retargeting.clip(_by_takes(motion, partial(_completed, weights=weights)), base)


def _completed(motion: Motion, weights: Path | None) -> Motion:
    count, step = len(motion.hips), math.ceil(motion.fps / SOLVED_FPS)
    frames = np.arange(0, count + step - 1, step).clip(max=count - 1)
    solved = complete_motion(replace(at_frames(motion, frames), fps=motion.fps / step), weights)
    return at_frames(solved, np.interp(range(count), frames, range(len(frames))))


def _by_takes(motion: Motion, work: Callable[[Motion], Motion]) -> Motion:
    done = [work(at_frames(motion, np.array(take))) for take in _takes(motion)]
    return replace(
        motion, rotations=np.concatenate([m.rotations for m in done]), hips=np.concatenate([m.hips for m in done])
    )


def _takes(motion: Motion) -> Iterator[range]:
    """The stretches between cuts."""
    joints = motion.skeleton.posed(motion.rotations, motion.hips)[1][:, (HEAD, *WRISTS)]
    cuts = np.linalg.norm(np.diff(joints, axis=0), axis=-1).max(1) > max(CUT_M, CUT_M_S / motion.fps)
    return (range(*ends) for ends in pairwise([0, *np.flatnonzero(cuts) + 1, len(joints)]))
