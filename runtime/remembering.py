"""Settings files: JSON in the platform's usual place, written whole, and never over one that is damaged."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from ..scene.errors import VisavisError
from ..scene.files import PRIVATE, failing_as, written_whole
from .destinations import real_path

MAX_BYTES = 2**24

Kind = TypeVar("Kind")


def config_folder() -> Path:
    return platformdirs.user_config_path("visavis", appauthor=False)


def data_folder() -> Path:
    return platformdirs.user_data_path("visavis", appauthor=False)


def read_settings(path: Path, kind: type[Kind]) -> Kind:
    """`kind` is a msgspec type with a default for everything. Its `__post_init__` may raise ValueError."""
    return _read(path, kind)[1]


def change_settings(path: Path, kind: type, change: Callable[[dict[str, Any]], object]) -> None:
    """`change` edits the JSON as it is now, so what another run, another version or the user put there stays."""
    stored = _read(path, kind)[0]
    change(stored)
    make_folder(path)
    with written_whole(real_path(path), PRIVATE) as scratch:
        scratch.write_text(json.dumps(msgspec.to_builtins(stored), indent=1) + "\n")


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
