"""Runs a command line, and turns whatever goes wrong into a message and a status."""

import argparse
import ctypes
import io
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from ...scene.errors import VisavisError
from ..text import plain, plain_message
from .arguments import parse

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def prepare_process() -> None:
    # Windows gives a redirected stream an old code page, which lacks most of the world's letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    if sys.platform == "win32":
        ctypes.windll.winmm.timeBeginPeriod(1)  # or a wait for a frame or a packet would end up to 16 ms late


def describe_failure(error: OSError) -> str:
    """A message for an OSError that no nearer code handled, such as a full disk behind standard output."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)


def main(arguments: Sequence[str] | None = None) -> int:
    return execute(parse(arguments))


def execute(given: argparse.Namespace) -> int:
    prepare_process()
    if given.command != "enroll":
        # The loop's matrices are small, and idle BLAS threads spin on the cores that drawing needs.
        for setting in _THREAD_SETTINGS:
            os.environ.setdefault(setting, "1")
    try:
        module, function = given.run.split(":")
        with _weights_of(given):
            status = getattr(import_module(f".{module}", __package__), function)(given) or 0
        print(end="", flush=True)
        return status
    except VisavisError as error:
        print(f"visavis: {plain_message(error)}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"visavis: {plain(describe_failure(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("visavis: interrupted", file=sys.stderr)
        return 130


def _weights_of(given: argparse.Namespace) -> AbstractContextManager[None]:
    if getattr(given, "weights", None) is None:
        return nullcontext()
    from ...models.engine import trained_weights

    return trained_weights(given.weights)
