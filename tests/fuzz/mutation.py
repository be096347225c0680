"""An input is a tree of values, so a change to it still has the right lengths, checksums and compression."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

LARGEST_BYTES = 2**19
_WHOLES = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 4, 16, 127, 128, 255, 256, 2**15, 2**16, 10**6, 2**31 - 1, 2**32 - 1]
_REALS = [0.0, -0.0, 0.5, -1.5, 1e-30, 1e-6, 999.0, 5.9e4, -5.9e4, 1e9, 1e20, 3e38, 1e308, np.inf, -np.inf, np.nan]
_TEXTS = ["", " ", "\n", "\r", "\0", "\x1b[2J", "é", "李", "\ufeff", "٣", "²", "%", "../", "-", "#", '"', ",", ";", "&"]
_NUMBER = re.compile(rb"-?[0-9]*\.?[0-9]+")
_TOKEN = re.compile(rb"[\w.-]+|.", re.DOTALL)
_PHRASE = re.compile(rb' [\w:-]+="[^"]*"|<[^<>]*>[^<]*|[^\n]*\n')


@dataclass(frozen=True)
class Packed:
    """A container, such as a zip file or a checked chunk, with what it holds."""

    pack: Callable[[Any], bytes]
    content: Any


def flattened(tree: Any) -> Any:
    """`tree` with every container packed."""
    if isinstance(tree, Packed):
        return tree.pack(flattened(tree.content))
    if isinstance(tree, dict):
        return {key: flattened(value) for key, value in tree.items()}
    return [flattened(each) for each in tree] if isinstance(tree, list | tuple) else tree


def mutated(tree: Any, rng: random.Random) -> Any:
    """A copy with one change, which shares all else with `tree`."""
    if isinstance(tree, Packed):
        damage = rng.random() < 0.08
        return _bytes(flattened(tree), rng) if damage else replace(tree, content=mutated(tree.content, rng))
    if rng.random() < 0.03:
        return rng.choice([None, True, [], {}, [tree], "x", b"x", *_WHOLES[:6], 0.5])
    if isinstance(tree, dict | list | tuple):
        return _collection(tree, rng)
    if isinstance(tree, np.ndarray):
        return _array(tree, rng)
    if isinstance(tree, bytes):
        return _bytes(tree, rng)
    if isinstance(tree, str):
        return _bytes(tree.encode(errors="replace"), rng).decode(errors="replace")
    if isinstance(tree, bool):
        return not tree
    near = [tree + 1, tree - 1, -tree, tree * 2, rng.randrange(24)] if tree is not None else []
    return rng.choice(near * 4 + _WHOLES + _REALS * (1 if isinstance(tree, float) else rng.random() < 0.2))


def _collection(tree: dict | list | tuple, rng: random.Random) -> dict | list:
    copy: Any = dict(tree) if isinstance(tree, dict) else list(tree)
    if not (keys := list(copy) if isinstance(copy, dict) else list(range(len(copy)))):
        return [0]
    key, other, luck = rng.choice(keys), rng.choice(keys), rng.random()
    if luck < 0.05:
        del copy[key]
    elif luck < 0.08:
        copy[key] = copy[other]
    elif luck < 0.12 and isinstance(copy, list):
        copy[other:other] = [copy[key]] * rng.choice([1, 1, 1, 2, 40])
    elif luck < 0.11 and isinstance(key, str):
        copy[_bytes(key.encode(), rng).decode(errors="replace")] = copy.pop(key)
    else:
        (key,) = rng.choices(keys, [_size(copy[each]) ** 0.7 for each in keys])
        copy[key] = mutated(copy[key], rng)
    return copy


def _size(tree: Any, depth: int = 4) -> int:
    """Roughly how many values there are to change."""
    if isinstance(tree, Packed):
        return _size(tree.content, depth)
    if isinstance(tree, dict | list | tuple) and depth:
        children = list(tree.values() if isinstance(tree, dict) else tree)[:20]
        return 1 + sum(_size(each, depth - 1) for each in children)
    return 1


def _array(array: np.ndarray, rng: random.Random) -> np.ndarray:
    luck = rng.random()
    if luck < 0.1 or not array.size or not array.ndim or array.dtype.kind not in "fiu":
        shape = [max(size + rng.choice([0, 0, -1, 1, -size]), 0) for size in array.shape]
        return np.resize(array, rng.choice([shape, shape, shape[1:], [*shape, 1]]))
    with np.errstate(all="ignore"):
        if luck < 0.15:
            return array.astype(rng.choice(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "?"]))
        value = np.array(rng.choice(_REALS if array.dtype.kind == "f" else _WHOLES)).astype(array.dtype)
        copy, first = array.copy(), rng.randrange(array.size)
        part = rng.choice([slice(first, first + 1), slice(first, first + 3), slice(None)])
        copy.flat[part] = rng.choice([value, value, copy.flat[part] * value, array.flat[rng.randrange(array.size)]])
    return copy


def _bytes(data: bytes, rng: random.Random) -> bytes:
    start = rng.randint(0, len(data))
    end, luck = start + rng.choice([0, 1, 1, 2, 4, 16]), rng.random()
    if data[:200].isascii() and b"\0" not in data[:200] and luck < 0.85:
        pattern = rng.choice([_NUMBER, _NUMBER, _TOKEN, _PHRASE])
        if found := list(pattern.finditer(data, max(start - 2000, 0), start + 2000)):
            one, other = rng.choice(found), rng.choice(found)[0]
            number = str(rng.choice([*_WHOLES, *_REALS, "1e999", "9" * 400, "9" * 5000])).encode()
            new = number if pattern is _NUMBER else rng.choice([b"", other, one[0] + other, _repeated(one[0], rng)])
            return (data[: one.start()] + new + data[one.end() :])[:LARGEST_BYTES]
    if luck < 0.05 or luck > 0.97:
        return data[:start]
    with np.errstate(all="ignore"):
        word = np.array(rng.choice(_WHOLES)).astype(rng.choice(["u1", "<u2", "<u4", ">u4"])).tobytes()
        real = np.array(rng.choice(_REALS)).astype(rng.choice(["<f4", ">f4"])).tobytes()
    if luck < 0.6:
        new = rng.choice([word, real, rng.randbytes(1)])
        start -= start % len(new) * (rng.random() < 0.7)
        return data[:start] + new + data[start + len(new) :]
    new = rng.choice([b"", rng.choice(_TEXTS).encode(), rng.randbytes(end - start), _repeated(data[start:end], rng)])
    return (data[:start] + new + data[end:])[:LARGEST_BYTES]


def _repeated(data: bytes, rng: random.Random) -> bytes:
    """Long runs show up deep recursion, and time that grows with the square of the input."""
    return (data * rng.choices([2, 3, 40, 1200, 30_000], [8, 4, 4, 2, 1])[0])[: LARGEST_BYTES // 8]
