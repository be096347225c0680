"""The size, spacing and baseline of a line that has been read, in the ink's own units."""

import itertools

import numpy as np

from .letters import LETTERS_AND_DIGITS, size_of
from .planar import bounds
from .reader import Character, Line

SITTING = set(LETTERS_AND_DIGITS) - set("fgjpqyJQ")


def letters_of(line: Line) -> list[Character]:
    """Its letters and digits. The other measures need at least one."""
    return [each for word in line for each in word if each.ink and each.text in LETTERS_AND_DIGITS]


def capital_height(line: Line) -> float:
    letters = letters_of(line)
    return size_of([each.ink for each in letters], [each.text for each in letters])


def letter_gaps(line: Line) -> list[float]:
    """Between neighbours in a word, in heights of a capital."""
    pairs = [pair for word in line for pair in itertools.pairwise(letters_of([word]))]
    size = capital_height(line) if pairs else 1
    return [(bounds(second.ink)[0][0] - bounds(first.ink)[1][0]) / size for first, second in pairs]


def baseline(line: Line) -> tuple[float, float]:
    """Its slope, and its y at x = 0."""
    letters, size = letters_of(line), capital_height(line)
    sitting = [each for each in letters if each.text in SITTING]
    x, y = np.array([bounds(each.ink)[1] for each in sitting or letters], float).T
    slope = (x - x.mean()) @ (y - y.mean()) / (np.square(x - x.mean()).sum() + 4 * size**2)
    return float(slope), float(np.median(y - slope * x)) - (0 if sitting else 0.4 * size)
