"""The one error that users are meant to read, and keeping native libraries' own complaints from them."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import cache
from pathlib import Path
from typing import IO

_STDERR_LOCK = threading.RLock()


class VisavisError(Exception):
    """Bad input or a missing facility. The message names the thing and the cause, in one or two lines."""


@contextmanager
def naming(where: object) -> Iterator[None]:
    """Start the message of any `VisavisError` from the block with `where`, such as a file's path."""
    try:
        yield
    except VisavisError as error:
        raise VisavisError(f"{where}: {error}") from error


@contextmanager
def refusing(message: str, *kinds: type[BaseException], with_cause: bool = False) -> Iterator[None]:
    """Turn an error of these `kinds` into a `VisavisError`. `with_cause` adds its own words to the `message`."""
    try:
        yield
    except kinds as error:
        cause = getattr(error, "strerror", None) or error
        raise VisavisError(f"{message}: {cause}" if with_cause else message) from error


@contextmanager
def native_logs_hidden(unless: str = "") -> Iterator[None]:
    """Drop what native code writes to standard error, `unless` that variable is set. Python is still heard."""
    if unless in os.environ or sys.__stderr__ is None:
        yield
        return
    spare = _spare_stderr(sys.__stderr__.encoding)
    with (
        _STDERR_LOCK,
        os.fdopen(os.dup(2), "wb") as real,
        redirect_stderr(spare) if sys.stderr is sys.__stderr__ else nullcontext(),
        Path(os.devnull).open("wb") as nowhere,
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)


@cache  # it is never closed, since another thread may be in the middle of printing to it
def _spare_stderr(encoding: str) -> IO[str]:
    return os.fdopen(os.dup(2), "w", buffering=1, encoding=encoding, errors="backslashreplace")
