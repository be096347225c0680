"""The containers of stored files: compressed arrays, checksummed chunks, and zip files read within limits."""

import bz2
import copy
import lzma
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import safetensors.numpy

from ..errors import VisavisError, refusing
from .files import failing_as, written_whole

MAX_AVATAR_BYTES = 64 * 2**20  # both as stored and as unpacked
_LARGEST_VALUE = 6e4

# Each array's type and shape. A word is a size that the file chooses, once, up to its limit; with a ? it may be 0.
Layout = Mapping[str, tuple[str, tuple[int | str, ...]]]
Stored = dict[str, np.ndarray]
MAX_CHUNK_BYTES = 64 * 2**20
_HEAD = struct.Struct("<4sHII")  # kind, a number, the body's length, the body's CRC-32
_WORD = struct.Struct("<I")
MAX_NPZ_BYTES = 2**31  # unpacked
# What `zipfile` raises for a damaged file, besides OSError.
DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)
_BOUNDED = (ZIP_STORED, ZIP_DEFLATED)  # `zipfile` unpacks the others whole, and a kilobyte can hold a gigabyte


def chunk(kind: bytes, number: int, body: bytes) -> bytes:
    # The head has a checksum of its own, or a damaged length would pass for a cut.
    head = _HEAD.pack(kind, number, len(body), zlib.crc32(body))
    return head + _WORD.pack(zlib.crc32(head)) + body


@dataclass(frozen=True, slots=True)
class Format:
    magic: bytes
    version: int
    noun: str

    @property
    def head(self) -> bytes:
        return self.magic + _WORD.pack(self.version)

    def check_head(self, head: bytes, whose: str) -> None:
        """Refuse a file of another kind, or of a later version. `whose` starts the message."""
        if not head.startswith(self.magic):
            raise VisavisError(f"{whose}not a Visavis {self.noun}")
        if (version := int.from_bytes(head[len(self.magic) :], "little")) > self.version:
            cause = f"made by a newer Visavis ({self.noun} format {version}; this one reads {self.version})"
            raise VisavisError(f"{whose}{cause}. Upgrade Visavis to open it.")
        if not version:
            raise VisavisError(f"{whose}damaged: it has no format version")

    def chunks(self, file: BinaryIO, whose: str = "") -> Iterator[tuple[bytes, int, bytes]]:
        """Each chunk's kind, number and body. `whose` starts the message of an error.

        A last chunk that was cut short or zeroed is left out in silence, as after a crash.
        """
        self.check_head(file.read(len(self.head)), whose)
        while len(head := file.read(_HEAD.size + _WORD.size)) == _HEAD.size + _WORD.size:
            kind, number, length, checksum = _HEAD.unpack_from(head)
            sound = head[_HEAD.size :] == _WORD.pack(zlib.crc32(head[: _HEAD.size])) and length <= MAX_CHUNK_BYTES
            body = file.read(length) if sound else b""
            if sound and len(body) < length:
                return
            if not sound or zlib.crc32(body) != checksum:
                place = file.tell()
                # After a power cut, a file can end in zeros where its last blocks were never written.
                if (head + body)[-1] or any(block.strip(b"\0") for block in iter(lambda: file.read(1 << 20), b"")):
                    raise VisavisError(f"{whose}damaged near byte {place:,}")
                return
            yield kind, number, body


_ARRAYS = Format(b"VISAVATR", 2, "avatar")


def flattened(groups: Mapping[str, Mapping[str, np.ndarray]], layouts: Mapping[str, Layout]) -> Stored:
    entries = ((group, name, kind) for group, layout in layouts.items() for name, (kind, _) in layout.items())
    return {f"{group}.{name}": np.ascontiguousarray(groups[group][name], kind) for group, name, kind in entries}


def grouped(stored: Stored, layouts: Mapping[str, Layout], limits: Mapping[str, int], where: str) -> dict[str, Stored]:
    """Check stored arrays against their layouts (type, shape, finite values), and return them by group and name."""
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


def to_bytes(stored: Stored, rough: bool = False) -> bytes:
    """A `rough` look is packed with xz, which is slower, and a quarter smaller for rounded numbers."""
    payload, xz = safetensors.numpy.save(stored), {"id": lzma.FILTER_LZMA2, "dict_size": 2**20, "lc": 2, "lp": 2}
    return _ARRAYS.head + (lzma.compress(payload, filters=[xz]) if rough else zlib.compress(payload, 3))


def from_bytes(data: bytes, where: str, rough: bool = False) -> Stored:
    _ARRAYS.check_head(data[: len(_ARRAYS.head)], f"{where}: ")
    stream = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=2**22) if rough else zlib.decompressobj()
    damage = zlib.error, lzma.LZMAError, safetensors.SafetensorError, KeyError, ValueError
    with refusing(f"{where}: the avatar is damaged: its data cannot be unpacked", *damage):
        payload = stream.decompress(memoryview(data)[len(_ARRAYS.head) :], MAX_AVATAR_BYTES + 1)
        if max(len(data), len(payload)) > MAX_AVATAR_BYTES:
            raise VisavisError(f"{where}: larger than the limit of {MAX_AVATAR_BYTES // 2**20} MB for an avatar")
        if not stream.eof:
            raise VisavisError(f"{where}: the avatar is cut short")
        return safetensors.numpy.load(payload)


def open_zip(file: Path | BinaryIO, methods: tuple[int, ...] = _BOUNDED) -> ZipFile:
    """Open a zip file, and refuse compression that cannot be read within a limit. Raises `DAMAGE` or OSError."""
    archive = ZipFile(file)
    if any(member.compress_type not in methods for member in archive.infolist()):
        archive.close()
        raise BadZipFile("it is packed in a way that is not read; zip it again with the usual one, Deflate")
    return archive


def read_member(archive: ZipFile, name: str, most_bytes: int) -> bytes:
    """Unpack one file of a zip from `open_zip`, unless it is too large."""
    if (size := archive.getinfo(name).file_size) > most_bytes:
        raise VisavisError(f"its {name} unpacks to more than {most_bytes >> 20} MB, which is the limit")
    with archive.open(name) as file:
        return file.read(size)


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


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays that `save_arrays` wrote, in float32."""
    arrays = load_npz(path)
    if any(array.dtype.kind not in "biuf" for array in arrays.values()):
        raise VisavisError(f"{path}: damaged; it holds something other than numbers")
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def save_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    save_npz({name: array.astype(np.float16) for name, array in arrays.items()}, path)


def save_npz(arrays: Mapping[str, np.ndarray], path: Path, compressed: bool = False) -> None:
    with written_whole(path) as scratch:
        (np.savez_compressed if compressed else np.savez)(scratch, allow_pickle=False, **arrays)


def _array(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    if member.compress_type == ZIP_BZIP2:
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = ZIP_STORED, member.compress_size
        del raw.CRC  # it is of the unpacked bytes, which bzip2 checks itself
        data = bz2.BZ2Decompressor().decompress(archive.read(raw), member.file_size)
    else:
        data = read_member(archive, member.filename, MAX_NPZ_BYTES)
    array = np.lib.format.read_array(BytesIO(data), allow_pickle=False)
    if array.dtype.kind == "U" and np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("a letter is not Unicode")  # Python would meet it with a SystemError
    return array
