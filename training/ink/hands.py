"""Each writer's characters, gathered to be composed into lines."""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.ink.letters import LETTERS_AND_DIGITS, seated
from ...models.ink.planar import Drawing, spaced
from ...scene.ink.sets import InkSet, load_set
from .stroke_font import stroke_font

_LATIN = {f"Latin/character{number:02}": letter for number, letter in enumerate(string.ascii_lowercase, 1)}
_MOST_ALIKE = 24  # of one character by one writer


@dataclass(frozen=True, slots=True)
class Hand:
    name: str
    glyphs: dict[str, list[Drawing]]
    own: bool = False  # the user brought it, so it matters as much as all the stock hands


def hand_of(name: str, written: Iterable[tuple[str, Drawing]], own: bool = False) -> Hand:
    """A writer's letters and digits, from ink of any size. Anything else is left out."""
    kept = [(character, ink) for character, ink in written if character in set(LETTERS_AND_DIGITS)]
    glyphs: dict[str, list[Drawing]] = {}
    text = [character for character, _ in kept]
    # Omniglot's letters were each drawn to fill a box, so they say nothing of proportions.
    placed = seated([ink for _, ink in kept], text, proportions=not name.startswith("Latin/")) if kept else []
    for character, glyph in zip(text, placed, strict=True):
        if len(alike := glyphs.setdefault(character, [])) < _MOST_ALIKE:
            alike.append([spaced(stroke, 0.04) for stroke in glyph])
    return Hand(name, glyphs, own)


def by_writer(drawings: InkSet) -> dict[str, list[tuple[str, Drawing]]]:
    written: dict[str, list[tuple[str, Drawing]]] = {}
    for writer, label, drawing in zip(drawings.writers, drawings.labels, drawings.drawings, strict=True):
        if len(character := _LATIN.get(label, str(label))) == 1:
            written.setdefault(str(writer), []).append((character, drawing))
    return written


def hands_in(path: Path) -> list[Hand]:
    return [hand_of(name, written) for name, written in by_writer(load_set(path)).items()]


def font_hand(joined: bool = False) -> Hand:
    return Hand("font", stroke_font(joined))


def shares(hands: list[Hand]) -> np.ndarray:
    """How often to learn from each hand: the more characters it has, the more often."""
    counts = np.array([len(hand.glyphs.keys() & set(LETTERS_AND_DIGITS)) for hand in hands]) ** 2.0
    own = np.array([hand.own for hand in hands])
    counts /= np.where(own, counts[own].sum(), counts[~own].sum())
    return counts / counts.sum()


def warped(points: np.ndarray, random: np.random.Generator, strength: float) -> np.ndarray:
    """Each row of (glyphs, points, 2) bent by smooth waves of its own."""
    count = len(points)
    waves = np.sin(points @ random.normal(0, 3.2, (count, 2, 3)) + random.uniform(0, 7, (count, 1, 3)))
    return points + waves @ random.normal(0, strength, (count, 3, 2))
