"""Keeps Python's garbage collector from holding up a frame."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def short_collections() -> Iterator[None]:
    """Within the block it passes over all that exists already, which is mostly the libraries' own objects."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
