"""Where files go: checks on output paths before any work, and settings files in the platform's usual place."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from ..scene.errors import VisavisError
from ..scene.storage.files import PRIVATE, failing_as, scratch_beside, write_file

# Windows takes these for a device, or for a hidden stream of another file; or it drops the name's end.
_RESERVED = re.compile(
    r'(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?|.*[<>:"|?*].*|.*[. ]', re.IGNORECASE
)
MAX_BYTES = 2**24

Kind = TypeVar("Kind")


def check_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise VisavisError(f"{path}: the name must end in {' or '.join(suffixes)}")


def check_destinations(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output under any name."""
    taken = [(path, "is also an input; it would be overwritten") for path in inputs]
    for path in outputs:
        if sys.platform == "win32" and _RESERVED.fullmatch(path.name):
            raise VisavisError(f"{path}: cannot write: Windows does not allow this name")
        with failing_as(path, "cannot write"):
            for other, clash in taken:
                if _same_file(path, other):
                    raise VisavisError(f"{path}: {clash}")
            if path.exists() and not path.is_file():
                raise VisavisError(f"{path}: cannot write: it is a {'folder' if path.is_dir() else 'device or pipe'}")
            if path.exists() and not os.access(path, os.W_OK):
                raise VisavisError(f"{path}: cannot write: it is read-only")
            with scratch_beside(real_path(path)):  # on Windows `tempfile` tries a forbidden folder for hours
                pass
        taken.append((path, "is named for two outputs"))


def real_path(path: Path) -> Path:
    """The file that a symbolic link names, so that replacing the file does not replace the link."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114 (long names)


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return _spelling(first) == _spelling(second)


def _spelling(path: Path) -> str:
    """A path in a form to compare. The usual drives of Windows and macOS ignore case."""
    return os.path.realpath(path).casefold() if sys.platform in ("win32", "darwin") else os.path.realpath(path)


def config_folder() -> Path:
    return platformdirs.user_config_path("visavis", appauthor=False)


def data_folder() -> Path:
    return platformdirs.user_data_path("visavis", appauthor=False)


def read_settings(path: Path, kind: type[Kind]) -> Kind:
    """Read a JSON settings file as `kind`, a msgspec type that has a default for every field."""
    return _read(path, kind)[1]


def change_settings(path: Path, kind: type, change: Callable[[dict[str, Any]], object]) -> None:
    """Let `change` edit the file's present JSON and save it, keeping keys that this version does not know."""
    stored = _read(path, kind)[0]
    change(stored)
    make_folder(path)
    write_file(real_path(path), (json.dumps(msgspec.to_builtins(stored), indent=1) + "\n").encode(), PRIVATE)


def make_folder(for_file: Path) -> None:
    with failing_as(for_file, "cannot write"):
        for_file.parent.mkdir(parents=True, exist_ok=True)


def _read(path: Path, kind: type[Kind]) -> tuple[dict[str, Any], Kind]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MB")
        stored = json.loads(content)
        return stored, msgspec.convert(stored, kind)
    except (FileNotFoundError, NotADirectoryError):
        return {}, msgspec.convert({}, kind)
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise VisavisError(f"{path}: damaged: {error}\nMend it, or delete it to start again.") from error
