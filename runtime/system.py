"""What a command must set up in its process, mostly for Windows. It imports only the standard library."""

import io
import os
import sys


def prepare_process() -> None:
    # Windows gives a redirected stream an old code page, which lacks most of the world's letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.winmm.timeBeginPeriod(1)  # or a wait for a frame or a packet would end up to 16 ms late


def describe_failure(error: OSError) -> str:
    """For a failure that no nearer code has named, such as a full disk or a closed pipe behind standard output."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
