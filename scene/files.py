"""Writing files whole or not at all, and finding the shipped ones."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from .errors import VisavisError


def asset(name: str) -> Path:
    """The path of a file that ships in `assets/`."""
    return Path(str(files("visavis.assets") / name))


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` only if the block succeeds."""
    scratch = path.with_name(f".visavis-{secrets.token_hex(4)}{path.suffix}")
    try:
        scratch.touch(exist_ok=False)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise VisavisError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()
