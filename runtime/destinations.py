"""Checks on output paths, made before any work so that none is wasted and no file is lost."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ..scene.errors import VisavisError
from ..scene.files import scratch_beside

# Windows takes these for a device, or for a hidden stream of another file; or it drops the name's end.
_RESERVED = re.compile(
    r'(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?|.*[<>:"|?*].*|.*[. ]', re.IGNORECASE
)


def check_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise VisavisError(f"{path}: the name must end in {' or '.join(suffixes)}")


def check_destinations(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output under any name."""
    taken = [(path, "is also an input; it would be overwritten") for path in inputs]
    for path in outputs:
        if sys.platform == "win32" and _RESERVED.fullmatch(path.name):
            raise VisavisError(f"{path}: cannot write: Windows does not allow this name")
        try:
            for other, clash in taken:
                if _same_file(path, other):
                    raise VisavisError(f"{path}: {clash}")
            if path.exists() and not path.is_file():
                raise VisavisError(f"{path}: cannot write: it is a {'folder' if path.is_dir() else 'device or pipe'}")
            if path.exists() and not os.access(path, os.W_OK):
                raise VisavisError(f"{path}: cannot write: it is read-only")
            with scratch_beside(real_path(path)):  # on Windows `tempfile` tries a forbidden folder for hours
                pass
        except OSError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        taken.append((path, "is named for two outputs"))


def real_path(path: Path) -> Path:
    """Where writing must happen for a link to stay a link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return _spelling(first) == _spelling(second)


def _spelling(path: Path) -> str:
    """The usual drives of Windows and macOS ignore case."""
    return os.path.realpath(path).casefold() if sys.platform in ("win32", "darwin") else os.path.realpath(path)
