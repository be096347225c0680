"""Reading files within a limit, writing them whole or not at all, and the cache of what is slow to make."""

import functools
import os
import secrets
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.resources import files
from itertools import chain, count
from pathlib import Path

import platformdirs

from ..errors import VisavisError, refusing

PRIVATE, USUAL = 0o600, 0o666  # permissions
_SCRATCH = ".visavis-"
# A lock would tell sooner that a writer is gone, but on an SMB share it would shut out the writer's own library.
_ABANDONED_S = 7 * 24 * 3600
_BUSY_WAITS_S = (0.02, 0.1, 0.3, 1.0) if sys.platform == "win32" else ()


def asset(name: str) -> Path:
    """The path of a file that ships in `assets/`."""
    return Path(str(files("visavis.assets") / name))


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("visavis", appauthor=False) / name


def read_cached(path: Path) -> bytes | None:
    """What `write_cached` stored there, or None if it is missing or fails its checksum."""
    with suppress(OSError):
        stored = path.read_bytes()
        if (content := stored[4:]) and stored[:4] == zlib.crc32(content).to_bytes(4):
            return content
    return None


def write_cached(path: Path, content: bytes) -> None:
    with failing_as(path, "cannot write"):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, zlib.crc32(content).to_bytes(4) + content)


def read_file(path: Path, most_bytes: int, noun: str) -> bytes:
    """The whole file, unless it is too large. `noun` is its kind in that message, such as "a BVH file"."""
    with failing_as(path, "cannot read"), path.open("rb") as file:
        size = path.stat().st_size or most_bytes  # a pipe has none
        if size > most_bytes or len(data := file.read(size + 1)) > most_bytes:
            raise VisavisError(f"{path}: larger than the limit; {noun} may be at most {most_bytes >> 20} MB")
    return data


def write_file(path: Path, data: bytes, mode: int = USUAL) -> None:
    with written_whole(path, mode) as scratch:
        scratch.write_bytes(data)


def free_path(path: Path) -> Path:
    """`path`; or if that is taken, the first of name-2, name-3 and so on that is not."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in chain([path], numbered) if not os.path.lexists(each))


def failing_as(path: Path, what: str) -> AbstractContextManager[None]:
    return refusing(f"{path}: {what}", OSError, with_cause=True)


@contextmanager
def written_whole(path: Path, mode: int = USUAL) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` only if the block succeeds.

    Its permissions are no wider than `mode`, nor than those of the file that it replaces.
    """
    with failing_as(path, "cannot write"), scratch_beside(path, mode) as scratch:
        yield scratch
        move_into_place(scratch, path)


@contextmanager
def growing(path: Path, on_earlier: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """Yield an empty file for a format that stays readable when cut short. It is kept if the block fails.

    It is `path`, or if that is taken, NAME.partial-* until the block succeeds. With `on_earlier`, the file that was
    at `path` is then renamed NAME.earlier*, and passed to it; without, that file is replaced.
    """
    with failing_as(path, "cannot write"):
        file = path.with_stem(f"{path.stem[:40]}.partial-{secrets.token_hex(3)}") if path.exists() else path
        file.touch(mode_to_replace(path), exist_ok=False)
    yield file
    with failing_as(path, "cannot write"):
        if not file.exists():  # the block had nothing to keep
            return
        if on_earlier and file != path and path.exists() and path.stat().st_size:
            on_earlier(path.rename(free_path(path.with_stem(f"{path.stem[:40]}.earlier"))))
        move_into_place(file, path)


@contextmanager
def scratch_beside(path: Path, mode: int = USUAL) -> Iterator[Path]:
    """Yield an empty, hidden file beside `path`, and delete it afterwards. Raises OSError."""
    _sweep(path.absolute().parent)
    scratch = path.with_name(f"{_SCRATCH}{secrets.token_hex(4)}{path.suffix}")
    scratch.touch(mode_to_replace(path, mode), exist_ok=False)
    try:
        yield scratch
    finally:
        with suppress(OSError):
            scratch.unlink()


def mode_to_replace(path: Path, mode: int = USUAL) -> int:
    """The permissions for a file that replaces `path`: `mode`, but no wider than the old file's. Raises OSError."""
    with suppress(FileNotFoundError):
        mode &= path.stat().st_mode | PRIVATE
    return mode


def move_into_place(written: Path, path: Path) -> None:
    """Rename a closed file, so that after a power cut `path` is whole: the old or the new. Raises OSError."""
    with written.open("r+b") as file:
        os.fsync(file.fileno())
    # Windows renames no file that is open, and its virus scanners open each new one for a moment.
    for wait_s in _BUSY_WAITS_S:
        with suppress(PermissionError):
            written.replace(path)
            return
        time.sleep(wait_s)
    written.replace(path)
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@functools.cache  # once a run, or writing many files into one folder would take quadratic time
def _sweep(folder: Path) -> None:
    """Delete the scratch files that killed runs left."""
    for scratch in folder.glob(_SCRATCH + "[0-9a-f]" * 8 + "*"):
        with suppress(OSError):
            if time.time() > scratch.stat().st_mtime + _ABANDONED_S:
                scratch.unlink()
