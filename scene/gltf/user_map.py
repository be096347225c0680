"""The user's own map of names: NAME.map.toml beside the avatar."""

import difflib
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..arkit import ARKIT_NAMES
from ..errors import VisavisError
from .bones import BONE_NAMES
from .morph_names import PRESETS

MAX_MAP_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class UserMap:
    expressions: dict[str, dict[str, float]] = field(default_factory=dict)  # the weights of morphs, by their names
    bones: dict[str, str] = field(default_factory=dict)


def map_path(avatar: Path) -> Path:
    return avatar.with_suffix(".map.toml")


def read_map(path: Path, morphs: set[str], nodes: list[str]) -> UserMap:
    if not path.is_file():
        return UserMap()
    try:
        if path.stat().st_size > MAX_MAP_BYTES:
            raise ValueError(f"larger than the limit of {MAX_MAP_BYTES // 1024} KB")
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check(tables, ("expressions", "bones"), "a table of this file")
        expressions = {
            key: {given: 1} if isinstance(given, str) else given for key, given in tables.get("expressions", {}).items()
        }
        _check(expressions, (*ARKIT_NAMES, *PRESETS), "an ARKit name or a VRM preset")
        _check((name for each in expressions.values() for name in each), morphs, "a morph of this avatar")
        _check(bones := dict(tables.get("bones", {})), BONE_NAMES, "one of VRM's bone names")
        _check(bones.values(), nodes, "a node of this avatar")
        return UserMap({key: {name: float(w) for name, w in each.items()} for key, each in expressions.items()}, bones)
    except UnicodeDecodeError as error:
        raise VisavisError(f"{path.name}: not UTF-8, which TOML must be; save it so") from error
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise VisavisError(f"{path.name}: {error}") from error


def _check(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(str(name), list(known), 1)
            raise ValueError(f"{name} is not {what}{f'; is {near[0]} meant?' if near else ''}")
