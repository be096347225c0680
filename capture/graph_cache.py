"""Keeps edited graphs in the user's cache, since each edit would add a tenth of a second to every start."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from ..scene.errors import VisavisError
from ..scene.files import written_whole
from . import graph_edits

_CHECK_BYTES = 4


def edited(graph: bytes, edit: Callable[..., bytes], *settings: Any) -> bytes:
    """`edit(graph, *settings)`, for one of `graph_edits`. A cache that is damaged or read-only only costs time."""
    recipe = hashlib.sha256(graph + Path(graph_edits.__file__).read_bytes() + repr(settings).encode()).hexdigest()
    path = platformdirs.user_cache_path("visavis", appauthor=False) / "graphs" / f"{edit.__name__}-{recipe[:16]}"
    with suppress(OSError):
        kept = path.read_bytes()
        if (result := kept[_CHECK_BYTES:]) and kept[:_CHECK_BYTES] == _check(result):
            return result
    result = edit(graph, *settings)
    with suppress(OSError, VisavisError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(path) as scratch:
            scratch.write_bytes(_check(result) + result)
    return result


def _check(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK_BYTES)
