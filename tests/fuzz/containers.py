"""The containers that formats are built of."""

import io
import json
import zipfile
from functools import partial

import msgspec
import numpy as np
from visavis.scene.storage.containers import chunk, to_bytes

from .mutation import Packed

_METHODS = (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_BETWEEN = b"\n--next--\n"


def _zipped(parts: list, head: bytes) -> bytes:
    method, members = parts
    with zipfile.ZipFile(file := io.BytesIO(), "w", _METHODS[method % len(_METHODS)]) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return head + file.getvalue()


def _npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


joined = partial(Packed, b"".join)
in_turn = partial(Packed, _BETWEEN.join)  # several datagrams or messages
as_json = partial(Packed, lambda value: json.dumps(value).encode())
as_arrays = partial(Packed, to_bytes)


def as_msgpack(value: object) -> Packed:
    return Packed(msgspec.msgpack.encode, msgspec.msgpack.decode(msgspec.msgpack.encode(value)))


def as_zip(members: dict, head: bytes = b"") -> Packed:
    return Packed(partial(_zipped, head=head), [0, members])


def as_npz(**arrays: object) -> Packed:
    return as_zip({f"{name}.npy": Packed(_npy, np.asarray(array)) for name, array in arrays.items()})


def as_chunk(kind: bytes, body: object, number: int = 0) -> Packed:
    return Packed(lambda parts: chunk(kind, *parts), [number, body])


def turns_in(data: bytes) -> list[bytes]:
    return data.split(_BETWEEN)
