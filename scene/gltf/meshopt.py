"""Decodes EXT_meshopt_compression. The library's Python binding has no wheels, and users may have no compiler."""

from collections.abc import Iterator

import numpy as np

_GROUP, _TAIL = 16, 32


def decode(data: bytes, count: int, stride: int, mode: str, filter_name: str) -> bytes:
    """Decompress one buffer view. Raises ValueError, IndexError or StopIteration if `data` is damaged."""
    if data[0] not in {"ATTRIBUTES": (0xA0,), "TRIANGLES": (0xE1,), "INDICES": (0xD1,)}[mode]:
        raise ValueError("a meshopt stream of an unknown version")
    if mode != "ATTRIBUTES":
        indices = _triangles(data, count // 3) if mode == "TRIANGLES" else _sequence(data, count)
        return np.array(indices, np.int64).astype(f"<u{stride}").tobytes()
    rows = _attributes(data, count, stride)
    if filter_name == "OCTAHEDRAL":
        return _unit_vectors(rows.view(f"<i{stride // 4}")).tobytes()
    if filter_name == "EXPONENTIAL":
        words = rows.view("<i4")
        return np.ldexp((words << 8 >> 8).astype("<f4"), words >> 24).tobytes()
    return rows.tobytes()  # the quaternion filter is for animations, which are never read


def _attributes(data: bytes, count: int, stride: int) -> np.ndarray:
    raw = np.frombuffer(data + bytes(_TAIL), np.uint8)
    # Where a group ends depends on how many of its values are escapes, so only finding the groups is serial.
    escapes = {bits: _fields(raw, bits) == 2**bits - 1 for bits in (2, 4)}
    before = {bits: memoryview(np.r_[0, found.sum(1).cumsum()].astype(np.int32)) for bits, found in escapes.items()}
    block, padded = min(8192 // stride // _GROUP * _GROUP, 256), -(-count // _GROUP) * _GROUP
    groups: dict[int, list[int]] = {2: [], 4: [], 8: []}
    at = 1
    for first in range(0, count, block):
        header_bytes = -(-min(block, padded - first) // (4 * _GROUP))
        for lane in range(stride):
            header, goal = int.from_bytes(data[at : at + header_bytes], "little"), lane * padded + first
            at += header_bytes
            while header:
                if bits := (0, 2, 4, 8)[header & 3]:
                    groups[bits] += at, goal
                    at += 2 * bits + (before[bits][at + 2 * bits] - before[bits][at] if bits < 8 else 0)
                header, goal = header >> 2, goal + _GROUP
    if at != len(data) - max(stride, _TAIL):
        raise ValueError("a meshopt stream of the wrong length")
    steps = np.zeros(stride * padded, np.uint8)
    for bits, found in groups.items():
        starts, goals = np.array(found, np.intp).reshape(-1, 2).T[..., None]
        values = _fields(raw[starts + np.arange(2 * bits)], bits).reshape(-1, _GROUP)
        if bits < 8:
            escaped = values == 2**bits - 1
            values[escaped] = raw[(starts + 2 * bits - 1 + escaped.cumsum(1))[escaped]]
        steps[goals + np.arange(_GROUP)] = values
    steps = ((steps >> 1) ^ (steps & 1) * np.uint8(255)).reshape(stride, padded)[:, :count]
    return np.ascontiguousarray(steps.cumsum(1, dtype=np.uint8).T + raw[len(data) - stride : len(data)])


def _fields(packed: np.ndarray, bits: int) -> np.ndarray:
    return packed[..., None] >> np.arange(8 - bits, -1, -bits, dtype=np.uint8) & np.uint8(2**bits - 1)


def _number(stream: Iterator[int]) -> int:
    value = 0
    for shift in range(0, 35, 7):
        value |= ((byte := next(stream)) & 127) << shift
        if byte < 128:
            break
    return value


def _signed(value: int) -> int:
    return value >> 1 ^ -(value & 1)


def _sequence(data: bytes, count: int) -> list[int]:
    stream, last, indices = iter(data[1:]), [0, 0], []
    for _ in range(count):
        value = _number(stream)
        last[value & 1] += _signed(value >> 1)
        indices.append(last[value & 1])
    return indices


def _triangles(data: bytes, count: int) -> list[int]:
    stream, table = iter(data[1 + count :]), data[-16:]
    edges, recent, fresh, last = [(0, 0)] * 16, [0] * 16, 0, 0
    indices: list[int] = []
    for code in data[1 : 1 + count]:
        edge, corner = code >> 4, code & 15
        if edge < 15:
            a, b = edges[-1 - edge]
            if corner == 0:
                c, fresh = fresh, fresh + 1
            elif corner < 13:
                c = recent[-1 - corner]
            else:
                c = last = last + (_signed(_number(stream)) if corner == 15 else 2 * corner - 27)
            if not 0 < corner < 13:
                recent.append(c)
        else:
            others = table[corner] if corner < 14 else next(stream)
            fresh *= corner < 14 or others > 0
            kinds, corners = (15 * (corner == 15), others >> 4, others & 15), []
            for kind in kinds:
                if kind == 15:
                    last += _signed(_number(stream))
                corners.append(last if kind == 15 else recent[-kind] if kind else fresh)
                fresh += kind == 0
            recent += [index for index, kind in zip(corners, kinds, strict=True) if kind in (0, 15)]
            a, b, c = corners
            edges.append((b, a))
        edges += (c, b), (a, c)
        indices += a, b, c
    return indices


def _unit_vectors(rows: np.ndarray) -> np.ndarray:
    flat = rows[:, :2] / np.maximum(rows[:, 2:3], 1)
    depth = 1 - np.abs(flat).sum(1, keepdims=True)
    vectors = np.c_[flat + np.where(flat >= 0, 1, -1) * np.minimum(depth, 0), depth]
    vectors *= np.iinfo(rows.dtype).max / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.c_[np.rint(vectors), rows[:, 3]].astype(rows.dtype)
