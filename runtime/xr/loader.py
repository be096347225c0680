"""Loads pyopenxr."""

import sys
from functools import partial
from importlib import import_module

from ...scene.errors import VisavisError, native_logs_hidden

hushed = partial(native_logs_hidden, unless="XR_LOADER_DEBUG")  # the loader and the runtime complain of everything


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
