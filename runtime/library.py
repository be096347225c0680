"""Finds avatars by path, or by name among the shipped ones."""

import os
from dataclasses import replace
from pathlib import Path

from ..scene.avatar import Avatar
from ..scene.errors import VisavisError
from ..scene.storage.avatar_file import load_avatar
from ..scene.storage.files import asset

DEFAULT_AVATAR = "lee"
RIGGED_SUFFIXES = (".vrm", ".glb", ".gltf")
AVATAR_SUFFIXES = (".avatar", *RIGGED_SUFFIXES)


def shipped_avatars() -> dict[str, Path]:
    """The avatars that come with Visavis, by name, with the default one first."""
    paths = sorted(asset(".").glob("*.avatar"), key=lambda path: (path.stem != DEFAULT_AVATAR, path.stem))
    return {path.stem: path for path in paths}


def find_file(name: str | Path) -> Path:
    """The file `name`, or else the shipped avatar of that name."""
    shipped = shipped_avatars()
    if str(name) in shipped and not Path(name).is_file():
        return shipped[str(name)]
    if not os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        hint = "" if Path(name).suffix else f"\nThe shipped avatars are: {', '.join(shipped)}."
        raise VisavisError(f"{name}: no such file{hint}")
    return Path(name)


def open_avatar(name: str | Path = DEFAULT_AVATAR) -> Avatar:
    """Load an avatar file, a VRM or glTF file, or a shipped avatar by its name."""
    path = find_file(name)
    return open_rig(path) if path.suffix.lower() in RIGGED_SUFFIXES else load_avatar(path)


def open_rig(path: str | Path, data: bytes | None = None) -> Avatar:
    """Load a VRM or glTF file, or its `data` if that is in memory."""
    from ..scene.gltf.reading import read_character

    read, enrolled = read_character(Path(path), data), load_avatar(shipped_avatars()[DEFAULT_AVATAR])
    return replace(enrolled, name=read.name, worn=read.character, shareable=read.shareable, notes=tuple(read.notes))
