"""Reads motion capture: the CMU set, BVH files or AMASS files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.motion import MODEL_FPS, Motion
from ...scene.refit import grounded, resampled
from ...scene.retarget import load_motion
from ...scene.rotations import from_vectors
from ...scene.skeleton import CHEST, JOINTS, USUAL_SKELETON, Skeleton
from ...scene.zips import load_npz

_LEAST_FRAMES = 45
_CMU_ARRAYS = ("rot_delta", "root_delta", "offsets", "clip_bounds", "clip_name", "clip_source_hz", "clip_description")
_AMASS_ARRAYS = ("poses", "trans", "betas", "mocap_frame_rate", "mocap_framerate")
# The SMPL joint that stands for each of ours. Our chest takes both the second spine joint and the third.
_SMPL_JOINTS, _SMPL_THIRD_SPINE, _SMPL_BODY = [0, 3, 6, 12, 15, 13, 16, 18, 20, 14, 17, 19, 21, 1, 4, 7, 2, 5, 8], 9, 22
_FROM_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_LEAST_FPS, _MOST_FPS = 5, 1000


@dataclass(frozen=True, slots=True)
class Clip:
    name: str
    motion: Motion  # at MODEL_FPS
    source_hz: float  # under MODEL_FPS, the frames were interpolated, and so hint at the next ones
    description: str = ""


def training_clips(folder: Path, report: Callable[[float], object] = lambda share: None) -> Iterator[Clip]:
    """As `read_clips`, but a folder that is split into train/ and test/ gives only the first."""
    return read_clips(folder / "train" if (folder / "train").is_dir() else folder, report)


def read_clips(folder: Path, report: Callable[[float], object] = lambda share: None) -> Iterator[Clip]:
    """Every take of 1.5 s or more in `folder` and below it. `report` takes the share of the files that is read."""
    visible = (path for path in folder.rglob("*") if not path.name.startswith(".") and path.is_file())
    paths, found = sorted(path for path in visible if path.suffix.lower() in (".bvh", ".npz")), False
    for done, path in enumerate(paths):
        report(done / len(paths))
        for clip in _archived(path) if path.suffix.lower() == ".npz" else [_at_model_rate(path, load_motion(path))]:
            if len(clip.motion.hips) >= _LEAST_FRAMES:
                found = True
                yield clip
    if not found:
        raise VisavisError(f"{folder}: holds no BVH, AMASS or CMU take of {_LEAST_FRAMES / MODEL_FPS:g} s or more")


def _archived(path: Path) -> list[Clip]:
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


def _cmu(arrays: Mapping[str, np.ndarray]) -> Iterator[Clip]:
    vectors, hips = (arrays[key].cumsum(-1) / 1000 for key in ("rot_delta", "root_delta"))
    rotations = from_vectors(vectors.reshape(len(JOINTS), 3, hips.shape[-1]).transpose(2, 0, 1)).astype(np.float32)
    skeleton = Skeleton(arrays["offsets"].astype(np.float64).reshape(len(JOINTS), 3))
    labels = (arrays[f"clip_{key}"].tolist() for key in ("name", "source_hz", "description"))
    for (start, end), name, source_hz, description in zip(pairwise(arrays["clip_bounds"]), *labels, strict=True):
        yield Clip(name, Motion(skeleton, MODEL_FPS, rotations[start:end], hips.T[start:end]), source_hz, description)


def _amass(arrays: Mapping[str, np.ndarray]) -> Motion:
    """On the usual skeleton, since a person's own takes the SMPL model, which has a licence of its own."""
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
    rotations[:, CHEST] = rotations[:, CHEST] @ smpl[:, _SMPL_THIRD_SPINE]
    return grounded(Motion(USUAL_SKELETON, fps, rotations, path @ _FROM_Z_UP.T))


def _at_model_rate(path: Path, motion: Motion) -> Clip:
    return Clip(path.stem, resampled(motion, MODEL_FPS), motion.fps)
