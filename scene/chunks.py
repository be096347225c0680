"""Files that grow by checked chunks, and can be read up to the cut if a crash ends them."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from .errors import VisavisError

MAX_CHUNK_BYTES = 64 * 2**20
_HEAD = struct.Struct("<4sHII")  # kind, a number, the body's length, the body's CRC-32
_WORD = struct.Struct("<I")


def chunk(kind: bytes, number: int, body: bytes) -> bytes:
    # The head has a checksum of its own, or a damaged length would pass for a cut.
    head = _HEAD.pack(kind, number, len(body), zlib.crc32(body))
    return head + _WORD.pack(zlib.crc32(head)) + body


@dataclass(frozen=True, slots=True)
class Format:
    magic: bytes
    version: int
    noun: str

    @property
    def head(self) -> bytes:
        return self.magic + _WORD.pack(self.version)

    def chunks(self, file: BinaryIO, whose: str = "") -> Iterator[tuple[bytes, int, bytes]]:
        """Each chunk's kind, number and body. `whose` starts the message of an error."""
        if file.read(len(self.magic)) != self.magic:
            raise VisavisError(f"{whose}not a Visavis {self.noun}")
        version = int.from_bytes(file.read(_WORD.size), "little")
        if version > self.version:
            raise VisavisError(f"{whose}it has format {version}, from a newer Visavis; this one reads {self.version}")
        if version != self.version:
            raise VisavisError(f"{whose}damaged: it has no format version")
        while len(head := file.read(_HEAD.size + _WORD.size)) == _HEAD.size + _WORD.size:
            kind, number, length, checksum = _HEAD.unpack_from(head)
            sound = head[_HEAD.size :] == _WORD.pack(zlib.crc32(head[: _HEAD.size])) and length <= MAX_CHUNK_BYTES
            body = file.read(length) if sound else b""
            if sound and len(body) < length:
                return
            if not sound or zlib.crc32(body) != checksum:
                place = file.tell()
                # After a power cut, a file can end in zeros where its last blocks were never written.
                if (head + body)[-1] or any(block.strip(b"\0") for block in iter(lambda: file.read(1 << 20), b"")):
                    raise VisavisError(f"{whose}damaged near byte {place:,}")
                return
            yield kind, number, body
