"""Draws training sequences, each at its own speed, mirrored or not, and on a body of its own."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import body_size
from ...models.motion.networks.poses import COUNT, MIRROR, TWINS, Kinematics, mixing
from ...scene.motion import Motion
from ...scene.rotations import between, from_vectors
from ...scene.skeleton import ANKLES, ELBOWS, HEAD, KNEES, PARENTS, USUAL_SKELETON, WRISTS, in_room
from ..loop import training_device
from .clips import Clip

_LIMB_ENDS = np.array([*ELBOWS, *WRISTS, *KNEES, *ANKLES])
# A few are very slow, which teaches that any pose can be held.
_SPEEDS = np.array([0.1, 0.4, *np.geomspace(0.72, 1.3, 22), *8 * [1.0]])
_LOBES = 3
_SMOOTH_HZ = 20
# How far a joint's markers may sit askew, in radians.
_ASKEW = np.where(np.isin(range(COUNT), (HEAD, *WRISTS, *ANKLES)), 0.1, 0.04)[:, None]


@dataclass(frozen=True, slots=True)
class Batch:
    poses: Tensor  # (3, B, T, 58), on bodies of the usual size
    offsets: Tensor  # (B, 19, 3)
    real: Tensor  # (B, T): false past the clip's end
    smooth: Tensor  # (B,): interpolated from so low a rate that the next frames are too easy


class Corpus:
    """All the clips, end to end."""

    def __init__(self, clips: Iterable[Clip]) -> None:
        kinematics, poses, offsets, rates = Kinematics(), [], [], []
        for clip in clips:
            poses.append(poses_of(clip.motion, kinematics).transpose(0, 1).flatten(1))
            offsets.append(clip.motion.skeleton.offsets / body_size(clip.motion.skeleton))
            rates.append(clip.source_hz)
        self._poses, self._offsets = torch.cat(poses), np.array(offsets)
        self._smooth = np.array(rates) < _SMOOTH_HZ
        self._lengths = np.array([len(each) for each in poses])
        self._starts = self._lengths.cumsum() - self._lengths

    @torch.autocast("cpu", enabled=False)
    def draw(self, random: np.random.Generator, count: int, frames: int, spare: int = 0) -> Batch:
        """The last `spare` of the `frames` may lie past a clip's end."""
        # Long takes repeat themselves, so they count for less than their length.
        odds = self._lengths**0.75 * np.where(self._smooth, 0.7, 1)
        clips, speeds = random.choice(len(odds), count, p=odds / odds.sum()), random.integers(len(_SPEEDS), size=count)
        length, filters = self._lengths[clips, None], _speed_filters(frames)
        room = np.maximum(length - (frames - spare) * _SPEEDS[speeds, None], 0)
        first = (random.uniform(-0.1, 1.1, (count, 1)).clip(0, 1) * room).astype(int)
        rows = self._starts[clips, None] + (first - _LOBES + np.arange(filters.shape[2])).clip(0, length - 1)
        poses = filters[speeds] @ self._poses.index_select(0, torch.from_numpy(rows.ravel())).unflatten(0, rows.shape)
        mirrored = random.random(count) < 0.5
        offsets, matrices = _other_bodies(random, self._offsets[clips], mirrored)
        poses = (
            (poses.view(count, 3 * frames, -1) @ matrices).unflatten(1, (frames, 3)).permute(2, 0, 1, 3).contiguous()
        )
        poses[0] *= torch.tensor(np.where(mirrored, -1, 1))[:, None, None]
        real = first + np.arange(frames) * _SPEEDS[speeds, None] <= length - 1
        device = training_device()
        return Batch(*(torch.as_tensor(each).to(device) for each in (poses, offsets, real, self._smooth[clips])))


def poses_of(motion: Motion, kinematics: Kinematics) -> Tensor:
    """(3, T, 58), at the usual size. Heights are from a standing ankle's."""
    hips = (motion.hips - (0, motion.skeleton.ankle_m, 0)) / body_size(motion.skeleton)
    return kinematics.poses(*(torch.tensor(each, dtype=torch.float32) for each in (in_room(motion.rotations), hips)))


@functools.cache
def _speed_filters(frames: int) -> Tensor:
    """(speeds, frames, source frames). Lanczos filters keep the fine detail that short leads are predicted from."""
    times = _SPEEDS[:, None] * np.arange(frames) + _LOBES
    gaps = times[..., None] - np.arange(int(times.max()) + _LOBES + 1)
    taps = np.sinc(gaps) * np.sinc(gaps / _LOBES) * (np.abs(gaps) < _LOBES)
    taps /= taps.sum(-1, keepdims=True)
    # Lanczos alone makes a steady glide ripple; this takes out its first moment.
    slope = np.where(np.abs(gaps) < 1, gaps - (gaps * (np.abs(gaps) < 1)).sum(-1, keepdims=True) / 2, 0)
    return torch.tensor(taps - 2 * slope * (taps * gaps).sum(-1, keepdims=True), dtype=torch.float32)


def _other_bodies(random: np.random.Generator, own: np.ndarray, mirrored: np.ndarray) -> tuple[Tensor, Tensor]:
    """Skeletons, (B, 19, 3), between the clips' `own` and the usual one, and what takes poses to them, (B, 58, 58)."""
    count = len(own)
    own = np.where(mirrored[:, None, None], own[:, TWINS] * MIRROR, own)
    strength = random.uniform(-0.3, 1.3, (count, 1, 1)).clip(0)
    change = random.normal(0, 0.08, own.shape[:2])[..., None] * own + random.normal(0, 0.01, own.shape)
    toward_usual = random.uniform(-1, 1.3, (count, 1, 1)).clip(0) * (USUAL_SKELETON.offsets - own)
    offsets = own + toward_usual + strength * (change + change[:, TWINS] * MIRROR) * 0.7
    offsets[:, 0] = 0
    turns = from_vectors(random.normal(size=own.shape) * _ASKEW * strength)
    limbs = np.take(PARENTS, _LIMB_ENDS)
    turns[:, limbs] = turns[:, limbs] @ between(offsets[:, _LIMB_ENDS], own[:, _LIMB_ENDS])
    turns[mirrored] *= MIRROR[:, None]
    matrices = mixing(np.where(mirrored[:, None], TWINS, np.arange(COUNT)), turns)
    # The hips' path grows with their height over the ankles, so that the feet stay on the floor.
    legs = [each[:, ANKLES[0] - 2 : ANKLES[0] + 1, 1].sum(1) for each in (offsets, own)]
    matrices[:, -1, -1] = legs[0] / legs[1]
    return torch.tensor(offsets, dtype=torch.float32), torch.from_numpy(matrices)
