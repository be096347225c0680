"""The container of avatars and looks: a signature, a version, and a zlib stream of safetensors, in a stated layout."""

import struct
import zlib
from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from .errors import VisavisError

FORMAT_VERSION = 1
MAX_AVATAR_BYTES = 64 * 2**20  # both as stored and as unpacked
_SIGNATURE = b"VISAVATR"
_HEADER = struct.Struct("<8sI")
_LARGEST_VALUE = 6e4

# Each array's type and shape. A word is a size that the file chooses, once, up to its limit; with a ? it may be 0.
Layout = Mapping[str, tuple[str, tuple[int | str, ...]]]
Stored = dict[str, np.ndarray]


def flattened(groups: Mapping[str, Mapping[str, np.ndarray]], layouts: Mapping[str, Layout]) -> Stored:
    return {
        f"{group}.{name}": np.ascontiguousarray(groups[group][name], kind)
        for group, layout in layouts.items()
        for name, (kind, _) in layout.items()
    }


def grouped(stored: Stored, layouts: Mapping[str, Layout], limits: Mapping[str, int], where: str) -> dict[str, Stored]:
    """The arrays by group and name, if each is of its type and shape, and finite."""
    sizes: dict[str, int] = {}

    def checked(key: str, kind: str, shape: tuple[int | str, ...]) -> np.ndarray:
        array = stored.get(key)
        if array is None or array.dtype != kind or array.ndim != len(shape):
            raise VisavisError(f"{where}: the avatar is damaged: {key} is missing or of the wrong type")
        for size, wanted in zip(array.shape, shape, strict=True):
            if isinstance(wanted, str):
                wanted = sizes.setdefault(wanted, min(max(size, not wanted.endswith("?")), limits[wanted]))
            if size != wanted:
                raise VisavisError(f"{where}: the avatar is damaged or too large: {key} has the shape {array.shape}")
        if array.dtype.kind == "f" and not np.abs(array).max(initial=0) <= _LARGEST_VALUE:
            raise VisavisError(f"{where}: the avatar is damaged: {key} holds a value that is huge or not a number")
        return array

    return {
        group: {name: checked(f"{group}.{name}", *entry) for name, entry in layout.items()}
        for group, layout in layouts.items()
    }


def to_bytes(stored: Stored) -> bytes:
    return _HEADER.pack(_SIGNATURE, FORMAT_VERSION) + zlib.compress(safetensors.numpy.save(stored), 3)


def from_bytes(data: bytes, where: str) -> Stored:
    if len(data) < _HEADER.size or not data.startswith(_SIGNATURE):
        raise VisavisError(f"{where}: not a Visavis avatar")
    if (version := _HEADER.unpack_from(data)[1]) > FORMAT_VERSION:
        raise VisavisError(
            f"{where}: made by a newer Visavis (avatar format {version}; this one reads {FORMAT_VERSION}). "
            "Upgrade Visavis to open it."
        )
    stream = zlib.decompressobj()
    try:
        payload = stream.decompress(memoryview(data)[_HEADER.size :], MAX_AVATAR_BYTES + 1)
        if max(len(data), len(payload)) > MAX_AVATAR_BYTES:
            raise VisavisError(f"{where}: larger than the limit of {MAX_AVATAR_BYTES // 2**20} MB for an avatar")
        if not stream.eof:
            raise VisavisError(f"{where}: the avatar is cut short")
        return safetensors.numpy.load(payload)
    except (zlib.error, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise VisavisError(f"{where}: the avatar is damaged: its data cannot be unpacked") from error
