"""Text for the user. Names come from other people, so they are shown as plain text."""

import sys
from dataclasses import dataclass


def plain(text: object) -> str:
    """`text` on one line, with control characters, which a terminal would obey, spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def plain_message(error: object) -> str:
    """An error's message in at most two plain lines: the cause, then any advice."""
    return "\n".join(plain(line) for line in str(error).rsplit("\n", 1))


def say(text: str) -> None:
    print(f"{plain(text)}\n", end="", file=sys.stderr)  # in one piece, since a call speaks from several threads


@dataclass(frozen=True, slots=True)
class Finding:
    level: str  # "ok"; "note", which needs nothing; "warn", which stops some commands; or "FAIL"
    text: str
    advice: str = ""
