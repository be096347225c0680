"""Loads pyopenxr, and keeps the OpenXR loader's and runtime's own complaints off the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from importlib import import_module
from pathlib import Path

from ...scene.errors import VisavisError


def load_openxr() -> None:
    """Load the OpenXR loader, or say why not. Call this before importing any module that imports `xr`."""
    if sys.platform == "darwin":
        raise VisavisError("--xr: macOS has no OpenXR runtime\nUse Windows or Linux, or leave out --xr.")
    try:
        platforms = import_module("OpenGL.platform")
        chosen = platforms.PLATFORM
        import_module("xr")
        vars(platforms)["PLATFORM"] = chosen  # pyopenxr puts GLX in its place, even where the context is EGL's
    except (ImportError, AttributeError, OSError, NotImplementedError) as error:
        advice = "Run `pip install pyopenxr`; on Debian also `apt install libgl1 libegl1`."
        raise VisavisError(f"--xr: OpenXR cannot be loaded: {error or 'not on this processor'}\n{advice}") from error


@contextmanager
def hushed() -> Iterator[None]:
    """Drop what native code writes to standard error, unless XR_LOADER_DEBUG is set. Python is still heard."""
    if "XR_LOADER_DEBUG" in os.environ or sys.__stderr__ is None:
        yield
        return
    with (
        os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.__stderr__.encoding, errors="backslashreplace") as real,
        redirect_stderr(real) if sys.stderr is sys.__stderr__ else nullcontext(),
        Path(os.devnull).open("wb") as nowhere,
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
