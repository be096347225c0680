"""Reads motion capture (CMU, BVH or AMASS), and draws training sequences at varied speeds, sides and body sizes."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import body_size
from ...models.motion.networks.poses import COUNT, MIRROR, TWINS, Kinematics, mixing
from ...scene.body import skeleton as bones
from ...scene.body.bvh import load_bvh
from ...scene.body.joints import ANKLES
from ...scene.body.retarget import retargeting_of
from ...scene.body.skeleton import JOINTS, MODEL_FPS, USUAL_SKELETON, Motion, Skeleton, grounded, in_room, resampled
from ...scene.errors import VisavisError
from ...scene.pose import between, from_vectors
from ...scene.progress import Report
from ...scene.storage.containers import load_npz
from ..common.loop import training_device

_LEAST_FRAMES = 45
_CMU_ARRAYS = ("rot_delta", "root_delta", "offsets", "clip_bounds", "clip_name", "clip_source_hz", "clip_description")
_AMASS_ARRAYS = ("poses", "trans", "betas", "mocap_frame_rate", "mocap_framerate")
# The SMPL joint that stands for each of ours. Our chest takes both the second spine joint and the third.
_SMPL_JOINTS, _SMPL_THIRD_SPINE, _SMPL_BODY = [0, 3, 6, 12, 15, 13, 16, 18, 20, 14, 17, 19, 21, 1, 4, 7, 2, 5, 8], 9, 22
_FROM_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_LEAST_FPS, _MOST_FPS = 5, 1000
_LIMB_ENDS = np.array([*bones.ELBOWS, *bones.WRISTS, *bones.KNEES, *ANKLES])
# A few are very slow, which teaches that any pose can be held.
_SPEEDS = np.array([0.1, 0.4, *np.geomspace(0.72, 1.3, 22), *8 * [1.0]])
_LOBES = 3
_SMOOTH_HZ = 20
# How far a joint's markers may sit askew, in radians.
_ASKEW = np.where(np.isin(range(COUNT), (bones.HEAD, *bones.WRISTS, *ANKLES)), 0.1, 0.04)[:, None]


@dataclass(frozen=True, slots=True)
class TrainingClip:
    name: str
    motion: Motion  # at MODEL_FPS
    source_hz: float  # under MODEL_FPS, the frames were interpolated, and so hint at the next ones
    description: str = ""


def read_clips(folder: Path, report: Report = lambda share: None) -> Iterator[TrainingClip]:
    """Every take of 1.5 s or more in `folder` and below it. `report` takes the share of the files that is read."""
    visible = (path for path in folder.rglob("*") if not path.name.startswith(".") and path.is_file())
    paths, found = sorted(path for path in visible if path.suffix.lower() in (".bvh", ".npz")), False
    for done, path in enumerate(paths):
        report(done / len(paths))
        for clip in _archived(path) if path.suffix.lower() == ".npz" else [_at_model_rate(path, _as_adult(path))]:
            if len(clip.motion.hips) >= _LEAST_FRAMES:
                found = True
                yield clip
    if not found:
        raise VisavisError(f"{folder}: holds no BVH, AMASS or CMU take of {_LEAST_FRAMES / MODEL_FPS:g} s or more")


def _archived(path: Path) -> list[TrainingClip]:
    arrays = load_npz(path, _CMU_ARRAYS + _AMASS_ARRAYS)  # AMASS's others may be pickled
    try:
        with np.errstate(over="raise", invalid="raise"):
            if "rot_delta" in arrays:
                return list(_cmu(arrays))
            # AMASS keeps each person's shape in a file of its own, beside the takes.
            return [] if "betas" in arrays and "poses" not in arrays else [_at_model_rate(path, _amass(arrays))]
    except KeyError as error:
        raise VisavisError(f"{path}: not an AMASS take: it has no {error.args[0]}") from error
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise VisavisError(f"{path}: cannot be read as motion: {error}") from error


def _cmu(arrays: Mapping[str, np.ndarray]) -> Iterator[TrainingClip]:
    vectors, hips = (arrays[key].cumsum(-1) / 1000 for key in ("rot_delta", "root_delta"))
    rotations = from_vectors(vectors.reshape(len(JOINTS), 3, hips.shape[-1]).transpose(2, 0, 1)).astype(np.float32)
    skeleton = Skeleton(arrays["offsets"].astype(np.float64).reshape(len(JOINTS), 3))
    labels = (arrays[f"clip_{key}"].tolist() for key in ("name", "source_hz", "description"))
    for (start, end), name, source_hz, description in zip(pairwise(arrays["clip_bounds"]), *labels, strict=True):
        motion = Motion(skeleton, MODEL_FPS, rotations[start:end], hips.T[start:end])
        yield TrainingClip(name, motion, source_hz, description)


def _amass(arrays: Mapping[str, np.ndarray]) -> Motion:
    """An AMASS take on our usual skeleton: its own would need the SMPL model, which has a licence of its own."""
    poses, path = arrays["poses"], arrays["trans"]
    fps = float(arrays["mocap_frame_rate" if "mocap_frame_rate" in arrays else "mocap_framerate"].item())
    if poses.ndim != 2 or poses.shape[1] < 3 * _SMPL_BODY or path.shape != (len(poses), 3) or not len(poses):
        raise ValueError(f"poses of shape {poses.shape} and trans of shape {path.shape} are not SMPL's")
    if not (np.isfinite(poses).all() and np.isfinite(path).all()):
        raise ValueError("it holds numbers that are not finite")
    if not _LEAST_FPS <= fps <= _MOST_FPS:
        raise ValueError(f"its frame rate, {fps:g}, is not between {_LEAST_FPS} and {_MOST_FPS}")
    smpl = from_vectors(poses[:, : 3 * _SMPL_BODY].reshape(-1, _SMPL_BODY, 3))
    rotations = smpl[:, _SMPL_JOINTS]
    rotations[:, 0] = _FROM_Z_UP @ rotations[:, 0]
    rotations[:, bones.CHEST] = rotations[:, bones.CHEST] @ smpl[:, _SMPL_THIRD_SPINE]
    return grounded(Motion(USUAL_SKELETON, fps, rotations, path @ _FROM_Z_UP.T))


def _as_adult(path: Path) -> Motion:
    clip = load_bvh(path)
    return retargeting_of(clip, path).motion(clip)


def _at_model_rate(path: Path, motion: Motion) -> TrainingClip:
    return TrainingClip(path.stem, resampled(motion, MODEL_FPS), motion.fps)


@dataclass(frozen=True, slots=True)
class MotionBatch:
    poses: Tensor  # (3, B, T, 58), on bodies of the usual size
    offsets: Tensor  # (B, 19, 3)
    real: Tensor  # (B, T): false past the clip's end
    smooth: Tensor  # (B,): interpolated from so low a rate that the next frames are too easy


class Corpus:
    """All the training clips in one tensor, from which batches are drawn."""

    def __init__(self, clips: Iterable[TrainingClip]) -> None:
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
    def draw(self, random: np.random.Generator, count: int, frames: int, spare: int = 0) -> MotionBatch:
        """`count` sequences at random speeds, sides and sizes. The last `spare` frames may lie past a clip's end."""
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
        poses = poses.view(count, 3 * frames, -1) @ matrices
        poses = poses.unflatten(1, (frames, 3)).permute(2, 0, 1, 3).contiguous()
        poses[0] *= torch.tensor(np.where(mirrored, -1, 1))[:, None, None]
        real = first + np.arange(frames) * _SPEEDS[speeds, None] <= length - 1
        device = training_device()
        return MotionBatch(*(torch.as_tensor(each).to(device) for each in (poses, offsets, real, self._smooth[clips])))


def poses_of(motion: Motion, kinematics: Kinematics) -> Tensor:
    """A motion as the networks' poses, (3, T, 58), scaled to the usual body. Height 0 is a standing ankle's."""
    hips = (motion.hips - (0, motion.skeleton.ankle_m, 0)) / body_size(motion.skeleton)
    return kinematics.poses(*(torch.tensor(each, dtype=torch.float32) for each in (in_room(motion.rotations), hips)))


@functools.cache
def _speed_filters(frames: int) -> Tensor:
    """Resampling matrices, (speeds, frames, source frames). Lanczos keeps the detail that short forecasts need."""
    times = _SPEEDS[:, None] * np.arange(frames) + _LOBES
    gaps = times[..., None] - np.arange(int(times.max()) + _LOBES + 1)
    taps = np.sinc(gaps) * np.sinc(gaps / _LOBES) * (np.abs(gaps) < _LOBES)
    taps /= taps.sum(-1, keepdims=True)
    # Lanczos alone makes a steady glide ripple; this takes out its first moment.
    slope = np.where(np.abs(gaps) < 1, gaps - (gaps * (np.abs(gaps) < 1)).sum(-1, keepdims=True) / 2, 0)
    return torch.tensor(taps - 2 * slope * (taps * gaps).sum(-1, keepdims=True), dtype=torch.float32)


def _other_bodies(random: np.random.Generator, own: np.ndarray, mirrored: np.ndarray) -> tuple[Tensor, Tensor]:
    """Random skeletons, (B, 19, 3), near the clips' `own`, and matrices that retarget poses to them, (B, 58, 58)."""
    count = len(own)
    own = np.where(mirrored[:, None, None], own[:, TWINS] * MIRROR, own)
    strength = random.uniform(-0.3, 1.3, (count, 1, 1)).clip(0)
    change = random.normal(0, 0.08, own.shape[:2])[..., None] * own + random.normal(0, 0.01, own.shape)
    toward_usual = random.uniform(-1, 1.3, (count, 1, 1)).clip(0) * (USUAL_SKELETON.offsets - own)
    offsets = own + toward_usual + strength * (change + change[:, TWINS] * MIRROR) * 0.7
    offsets[:, 0] = 0
    turns = from_vectors(random.normal(size=own.shape) * _ASKEW * strength)
    limbs = np.take(bones.PARENTS, _LIMB_ENDS)
    turns[:, limbs] = turns[:, limbs] @ between(offsets[:, _LIMB_ENDS], own[:, _LIMB_ENDS])
    turns[mirrored] *= MIRROR[:, None]
    matrices = mixing(np.where(mirrored[:, None], TWINS, np.arange(COUNT)), turns)
    # The hips' path grows with their height over the ankles, so that the feet stay on the floor.
    legs = [each[:, ANKLES[0] - 2 : ANKLES[0] + 1, 1].sum(1) for each in (offsets, own)]
    matrices[:, -1, -1] = legs[0] / legs[1]
    return torch.tensor(offsets, dtype=torch.float32), torch.from_numpy(matrices)
