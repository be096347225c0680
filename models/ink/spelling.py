"""Settles doubtful characters by how often letters follow one another. It knows runs of three, and no word."""

import re
from collections import Counter

import numpy as np

from .letters import ALPHABET

_EDGE = 26  # stands for anything but a letter
_CLASSES = np.array([ord(each.lower()) - ord("a") if each.isalpha() else _EDGE for each in ALPHABET[1:]])
_WEIGHT, _CANDIDATES, _BEAM = 0.8, 6, 8
_UNSPELLED = 2.0  # the log odds against a word that is not spelled like English at all
_ANYTHING = 0.1  # the share of letters that follow no rule, as in names and codes


def letter_odds(text: str) -> np.ndarray:
    """(27, 27, 27): the log odds of each letter, or a word's end, after two others, against an even chance."""
    counts = np.zeros((_EDGE + 1,) * 3)
    for word, count in Counter(re.findall("[a-z]+", text.lower())).items():
        classes = [_EDGE, _EDGE, *(ord(letter) - ord("a") for letter in word), _EDGE]
        # The root keeps the text's own subject from swaying the counts.
        np.add.at(counts, (classes[:-2], classes[1:-1], classes[2:]), count**0.5)
    chances = np.full(_EDGE + 1, 1 / (_EDGE + 1))
    for seen in (counts.sum((0, 1)), counts.sum(0), counts):
        chances = (seen + 20 * chances) / (seen.sum(-1, keepdims=True) + 20)
    return np.log((1 - _ANYTHING) * chances * (_EDGE + 1) + _ANYTHING).astype(np.float16)


def spelled(votes: np.ndarray, odds: np.ndarray) -> list[int]:
    """The likeliest word, given the chances of each character but the space at each place, (places, 94)."""
    scores, paths = np.zeros(1), np.zeros((1, 0), int)
    before = last = np.full(1, _EDGE)
    for place, chances in enumerate(votes, 1):
        labels = np.argsort(-chances)[:_CANDIDATES]
        classes = _CLASSES[labels]
        fit = (
            odds[before[:, None], last[:, None], classes] + (place == len(votes)) * odds[last[:, None], classes, _EDGE]
        )
        totals = scores[:, None] + np.log(chances[labels] + 1e-9) + _WEIGHT * fit * (classes != _EDGE)
        kept, chosen = np.unravel_index(np.argsort(-totals, axis=None)[:_BEAM], totals.shape)
        scores, paths = totals[kept, chosen], np.column_stack([paths[kept], labels[chosen]])
        before, last = np.where(classes[chosen] == _EDGE, _EDGE, last[kept]), classes[chosen]
    if scores[0] < np.log(votes.max(1) + 1e-9).sum() - _UNSPELLED:
        return votes.argmax(1).tolist()
    return paths[0].tolist()
