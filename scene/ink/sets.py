"""Reads sets of drawings from .npz files.

`points` (P, 2) holds every pen-down point, y down. `stroke_offsets` cuts it into strokes, and `sample_offsets` cuts
those into drawings. `labels` index `label_names`, and `writers` index `writer_names`, or are -1 where unknown.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import VisavisError
from ..zips import load_npz


@dataclass(frozen=True, slots=True)
class InkSet:
    drawings: list[list[np.ndarray]]  # strokes of (n, 2) float32, in the file's own units
    labels: np.ndarray  # (drawings,) names
    writers: np.ndarray  # (drawings,) names, empty where unknown
    extras: Mapping[str, np.ndarray]  # the file's other arrays


def find_set(data: Path, name: str) -> Path:
    """The file NAME.npz, at any depth under `data`."""
    if not (found := sorted(data.rglob(f"{name}.npz"))):
        raise VisavisError(f"{data}: holds no {name}.npz")
    return found[0]


def load_set(path: Path) -> InkSet:
    arrays = load_npz(path)
    try:
        with np.errstate(over="ignore"):
            points = arrays.pop("points").astype(np.float32)
        if points.shape[1:] != (2,) or not (np.abs(points) < 1e9).all():
            raise ValueError("the points are not finite pairs")
        drawings = _cut(_cut(points, arrays.pop("stroke_offsets")), arrays.pop("sample_offsets"))
        labels = arrays.pop("label_names")[arrays.pop("labels")]
        writers = np.append(arrays.pop("writer_names"), "")[arrays.pop("writers")]
        if not labels.shape == writers.shape == (len(drawings),):
            raise ValueError("it needs one label and one writer for each drawing")
    except KeyError as error:
        raise VisavisError(f"{path}: not a set of drawings: it has no array {error}") from error
    except (ValueError, IndexError, TypeError) as error:
        raise VisavisError(f"{path}: not a set of drawings: {error}") from error
    return InkSet(drawings, labels.astype(str), writers.astype(str), arrays)


def _cut(items: np.ndarray | list, offsets: np.ndarray) -> list:
    if offsets[0] != 0 or offsets[-1] != len(items) or (np.diff(offsets) <= 0).any():
        raise ValueError("its offsets do not rise from the first item to the last")
    return [items[start:end] for start, end in itertools.pairwise(offsets.tolist())]
