"""Changes an avatar's style, for `visavis look`, the API and the "My look" page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.restyling import restyled
from ...scene.storage.avatar_file import save_avatar
from ...scene.style import TOP_COLOURS, LookStyle
from ..drawing.framing import css_colour
from ..library import find_file, open_avatar, shipped_avatars
from ..paths import check_destinations, check_suffix, real_path


def set_look(file: str | Path, out: str | Path | None = None, reset: bool = False, **changes: Any) -> Avatar:
    """Change these fields of an avatar's `LookStyle`, in its file or in a new one. `reset` first undoes the rest."""
    avatar, source = enrolled(file), find_file(file)
    if isinstance(changes.get("colour"), str):
        changes["colour"] = colour_named(changes["colour"])
    style = replace(LookStyle(evening=avatar.style.evening) if reset else avatar.style, **changes)
    if style.changes_top and not avatar.look.shells:
        raise VisavisError(f"{file}: its top is painted on, and cannot be changed\nEnrol again to get one that can.")
    path = Path(out or source)
    check_suffix(path, ".avatar")
    check_destinations([path], [])
    if path.exists() and not path.samefile(source):
        raise VisavisError(f"{path}: already exists\nChoose another name.")
    if path.exists() and any(map(path.samefile, shipped_avatars().values())):
        raise VisavisError(f"{file}: a shipped avatar stays as it is\nName a copy with -o.")
    save_avatar(avatar := restyled(avatar, style), real_path(path))
    return avatar


def enrolled(file: str | Path) -> Avatar:
    if (avatar := open_avatar(file)).worn:
        raise VisavisError(f"{file}: only an enrolled avatar's look can be changed")
    return avatar


def colour_named(name: str) -> tuple[int, ...] | None:
    """One of `TOP_COLOURS`, a CSS colour, or None for "own"."""
    if (colour := TOP_COLOURS.get(name) or css_colour(name)) or name == "own":
        return colour
    raise VisavisError(f"colour {name}: must be own, {', '.join(TOP_COLOURS)}, or a CSS colour such as 203040")


def described(avatar: Avatar) -> list[str]:
    """The avatar's style and weak parts, in words."""
    style = avatar.style
    colour = bytes(style.colour).hex() if style.colour else "own"
    cast = "evened out" if style.even else "as filmed"
    line = f"Brightness {style.brightness:g}, warmth {style.warmth:g}, light {cast}, top {style.top}, colour {colour}."
    return [line, *(f"{each.advice} (--part {each.part})" for each in avatar.weaknesses)]
