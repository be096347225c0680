"""A hand's style. Its slant, proportions and spacing are measured, which leaves the network the letters' forms."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

import numpy as np

from .layout import SHORT, baseline, capital_height, ink_of, letters_of
from .planar import ALPHABET, X_HEIGHT, Drawing, Stroke, bounds, centred, numbered, parts_of, slant_of, steps_of
from .reader import Line, ReadCharacter

_TALL, _HANGING = "bdhklABCDEFHIKLMNOPRSTUVWX0123456789", "gjpqy"
_TAIL = 0.42
_WIDTH_PER_CLIMB = 0.39  # of the letters that the network learned


@dataclass(frozen=True, slots=True)
class Posture:
    """How a hand differs from the upright one of usual proportions in which the network writes."""

    slant: float = 0.0
    width: float = 1.0
    short: float = X_HEIGHT
    tall: float = 1.0
    tail: float = _TAIL
    gap: float = 0.16  # between letters, before the width is applied
    space: float = 0.66

    def applied(self, stroke: Stroke, undo: bool = False) -> Stroke:
        """`stroke` in this posture; or with `undo`, an upright one without these proportions."""
        usual, own = [-11, -1, -X_HEIGHT, 0, 10 * _TAIL], [-10 - self.tall, -self.tall, -self.short, 0, 10 * self.tail]
        if undo:
            return np.column_stack([stroke[:, 0] / self.width, np.interp(stroke[:, 1], own, usual)])
        y = np.interp(stroke[:, 1], usual, own)
        return np.column_stack([stroke[:, 0] * self.width - self.slant * y, y])


@dataclass(frozen=True, slots=True)
class Style:
    """A person's handwriting."""

    code: np.ndarray  # what the forms of all its characters have in common
    characters: np.ndarray  # the numbers of those that were seen, with repeats
    forms: np.ndarray  # the latent of each
    joins: np.ndarray  # (2, alphabet): the chance that the pen runs on from each character, and into it
    posture: Posture

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"{name}_{number}": np.asarray(part) for number, part in enumerate(astuple(self))}

    @staticmethod
    def stored(arrays: Mapping[str, np.ndarray], name: str) -> "Style":
        code, characters, forms, joins, posture = (arrays[f"{name}_{number}"] for number in range(5))
        return Style(code, characters, forms, joins, Posture(*posture.tolist()))

    def joined(self, line: str, random: np.random.Generator) -> np.ndarray:
        """Choose whether each character of a line, but the spaces, is run into from the one before."""
        bases = [base if "a" <= (base := parts_of(each)[0]) <= "z" else " " for each in line]
        leaving, entering = self.joins[0, numbered([" ", *bases[:-1]])], self.joins[1, numbered(bases)]
        odds = leaving * entering / (self.joins[0, numbered("aeinu")].mean() + 0.01)
        return (odds > random.uniform(0.15, 0.85, len(line)))[[each != " " for each in line]]


def joins_of(lines: Sequence[Line]) -> np.ndarray:
    """`Style.joins` for a sample. A letter that it shows seldom is given the hand's usual chance."""
    pairs = [pair for line in lines for word in line for pair in pairwise(word)]
    pairs = [(first, second) for first, second in pairs if first.text.islower() and second.text.islower()]
    joined, joins = np.array([second.joined for _, second in pairs], float), np.zeros((2, len(ALPHABET)))
    if (usual := joined.sum() / (len(joined) + 0.5)) > 0.1:
        for side, chances in enumerate(joins):
            numbers = numbered([pair[side].text for pair in pairs])
            made, seen = (np.bincount(numbers, weights, len(ALPHABET)) for weights in (joined, None))
            chances[1:] = ((made + 1.5 * usual) / (seen + 1.5))[1:]
    return joins


def measured(lines: Sequence[Line]) -> tuple[Posture, list[ReadCharacter]]:
    """A sample's posture, and its letters and digits as the network would write them. Each line must have one."""
    lines = [_mapped(line, np.array([[1, -baseline(line)[0]], [0, 1]]) / capital_height(line)) for line in lines]
    steps = steps_of([part for line in lines for each in letters_of(line) for part in each.ink])
    slant = float(np.clip(slant_of(steps) if len(steps) else 0, -0.6, 1.2))
    lines = [_mapped(line, np.array([[1, 0], [slant, 1]])) for line in lines]
    letters = [each for line in lines for each in letters_of(line)]

    def height(kind: str, usual: float) -> float:
        heights = [np.ptp(bounds(each.ink), axis=0)[1] for each in letters if each.text in kind and each.sure]
        return float(np.median([usual, *heights, *heights]))

    short = float(np.clip(height(SHORT, X_HEIGHT), 0.3, 0.8))
    tall = float(np.clip(height(_TALL, short / X_HEIGHT) / short, 1.25, 3.2)) * short
    tail = float(np.clip(height(_HANGING, short + 0.42 * tall) / short - 1, 0.4, 2.5)) * short
    posture = Posture(slant, 1.0, short, tall, tail)
    inks = [_seated(each, posture) for each in letters]
    climb = np.abs(steps_of([part for ink in inks for part in ink])[:, 1]).sum()
    widths = sum(np.ptp(bounds(ink), axis=0)[0] for ink in inks)
    width = float(np.clip((widths / _WIDTH_PER_CLIMB + 1) / (climb + 1), 0.4, 2.5))

    def apart(pairs: list[tuple[Drawing, Drawing]], usual: float) -> float:
        gaps = [(bounds(second)[0][0] - bounds(first)[1][0]) / width for first, second in pairs if first and second]
        return float(np.median([usual, *gaps, *gaps]))

    words = [word for line in lines for word in line]
    within = [(a.ink, b.ink) for word in words for a, b in pairwise(word) if not b.joined]
    gap = float(np.clip(apart(within, 0.12) + 0.04, 0.1, 1.0))
    space = apart([(ink_of(a), ink_of(b)) for line in lines for a, b in pairwise(line)], 0.66)
    posture = replace(posture, width=width, gap=gap, space=float(np.clip(space, 0.45 + 1.5 * gap, 0.9 + 2 * gap)))
    return posture, [replace(c, ink=[part / (width, 1) for part in ink]) for c, ink in zip(letters, inks, strict=True)]


def _mapped(line: Line, matrix: np.ndarray) -> Line:
    return [[replace(each, ink=[part @ matrix for part in each.ink]) for each in word] for word in line]


def _seated(letter: ReadCharacter, posture: Posture) -> Drawing:
    """A letter on the baseline by its own extent, in the usual proportions."""
    body = [max(letter.ink, key=lambda part: np.ptp(part[:, 1]))] if letter.text in "ij" else letter.ink
    (_, top), (_, bottom) = bounds(body)
    level, scale = bottom, 1.0
    if letter.text in _HANGING or (letter.text == "z" and bottom - top > 1.5 * posture.short):
        level = top + posture.short
    elif letter.text == "f":
        level = min(top + posture.tall, bottom)
    else:
        wanted = posture.short if letter.text in SHORT + "iz" else posture.tall * (0.92 if letter.text == "t" else 1)
        scale = np.clip(wanted / (bottom - top + 1e-9), 0.6, 1.6)
    return [posture.applied((part - (0, level)) * scale, undo=True) for part in centred(letter.ink)]
