"""Zip files from strangers, .npz files among them."""

import bz2
import copy
import zlib
from collections.abc import Collection
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from .errors import VisavisError
from .files import failing_as

MAX_NPZ_BYTES = 2**31  # unpacked
# What `zipfile` raises for a damaged file, besides OSError.
DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)
_BOUNDED = (ZIP_STORED, ZIP_DEFLATED)  # `zipfile` unpacks the others whole, and a kilobyte can hold a gigabyte


def open_zip(file: Path | BinaryIO, methods: tuple[int, ...] = _BOUNDED) -> ZipFile:
    """No member of it unpacks to more than is asked for, or than it states. Raises one of `DAMAGE`, or OSError."""
    archive = ZipFile(file)
    if any(member.compress_type not in methods for member in archive.infolist()):
        archive.close()
        raise BadZipFile("it is packed in a way that is not read; zip it again with the usual one, Deflate")
    return archive


def load_npz(path: Path, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    with failing_as(path, "cannot read"), path.open("rb") as file:
        try:
            with open_zip(file, (*_BOUNDED, ZIP_BZIP2)) as archive:
                every = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
                members = {name: each for name, each in every.items() if only is None or name in only}
                if sum(member.file_size for member in members.values()) <= MAX_NPZ_BYTES:
                    return {name: _array(archive, member) for name, member in members.items()}
        except Exception as error:  # zipfile, its codecs and NumPy's header parser raise a dozen kinds
            pickled = "allow_pickle" in str(error)
            cause = "holds pickled objects, which could run code and are never loaded"
            raise VisavisError(f"{path}: {cause if pickled else 'not an .npz file, or damaged'}") from error
    raise VisavisError(f"{path}: unpacks to more than {MAX_NPZ_BYTES >> 30} GB")


def _array(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    if member.compress_type == ZIP_BZIP2:
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = ZIP_STORED, member.compress_size
        del raw.CRC  # it is of the unpacked bytes, which bzip2 checks itself
        data = bz2.BZ2Decompressor().decompress(archive.read(raw), member.file_size)
    else:
        with archive.open(member) as file:
            data = file.read(member.file_size)
    array = np.lib.format.read_array(BytesIO(data), allow_pickle=False)
    if array.dtype.kind == "U" and np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("a letter is not Unicode")  # Python would meet it with a SystemError
    return array
