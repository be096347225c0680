"""As much of Open Sound Control as trackers use.

python-osc takes over a millisecond to build a VMC frame, and a bundle with a negative length hangs its parser.
"""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

MAX_DEPTH = 8
MAX_DATAGRAM_BYTES = 1400  # so that no network has to split one
_BUNDLE = b"#bundle\0"
_AT_ONCE = (1).to_bytes(8, "big")


def _text(text: str) -> bytes:
    data = text.encode("utf-8", "replace")
    return data + bytes(4 - len(data) % 4)


def blob_message(address: str, blob: bytes) -> bytes:
    return _text(address) + _text(",b") + len(blob).to_bytes(4, "big") + blob + bytes(-len(blob) % 4)


class Bundles:
    """OSC bundles of fixed messages, laid out once so that each frame only fills in the floats."""

    def __init__(self, messages: Iterable[tuple[str, tuple[str | int, ...], int]]) -> None:
        """Each message is an address, its fixed arguments, and how many floats follow them."""
        data, starts, slots = bytearray(), list[int](), list[int]()
        for address, fixed, floats in messages:
            tags = "".join("s" if isinstance(each, str) else "i" for each in fixed) + "f" * floats
            values = (_text(each) if isinstance(each, str) else struct.pack(">i", each) for each in fixed)
            message = b"".join([_text(address), _text(f",{tags}"), *values, bytes(4 * floats)])
            if not starts or len(data) + 4 + len(message) > starts[-1] + MAX_DATAGRAM_BYTES:
                starts.append(len(data))
                data += _BUNDLE + _AT_ONCE
            data += len(message).to_bytes(4, "big") + message
            slots += range(len(data) // 4 - floats, len(data) // 4)
        self._data, self._words, self._slots = data, np.frombuffer(data, ">f4"), np.array(slots)
        self._parts = list(map(slice, starts, [*starts[1:], None]))

    def filled(self, floats: np.ndarray) -> list[bytes]:
        self._words[self._slots] = floats
        data = bytes(self._data)
        return [data[part] for part in self._parts]


def messages(datagram: bytes, depth: int = 0) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each OSC message in a datagram as its address, type tags and raw arguments. It stops at damage."""
    if not datagram.startswith(_BUNDLE):
        address, rest = split_text(datagram)
        tags, arguments = split_text(rest)
        if address.startswith(b"/") and tags[:1] in (b",", b""):
            yield address, tags[1:], arguments
        return
    start = len(_BUNDLE + _AT_ONCE) + 4
    while depth < MAX_DEPTH and start < (end := start + int.from_bytes(datagram[start - 4 : start])) <= len(datagram):
        yield from messages(datagram[start:end], depth + 1)
        start = end + 4


def split_text(data: bytes) -> tuple[bytes, bytes]:
    """Split off a padded OSC string: the string, and the bytes after it."""
    end = data.find(0)
    return (data[:end], data[end + 4 - end % 4 :]) if end >= 0 else (b"", b"")
