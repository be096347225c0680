"""Chooses among the readings that the recogniser allows, by a beam search that knows English words.

A word's chance is its chance in the list plus its chance as a run of letters. So the list can favour a word by only so
much. The reader also sets this choice aside where the ink is clear, so names and numbers stay as written.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from .planar import ALPHABET, BLANK, parts_of

_EDGE, _ORDER = 26, 4  # what stands for a word's start or end; and the letters in a run that is counted
_UNLISTED, _ANYTHING = 0.05, 0.03  # the shares of words that are not in the list, and of letters that follow no rule
_PER_CHARACTER = 2.8  # gives back what a usual character costs, so that short readings are not favoured
_NOTHING = 12.0  # the log odds against ink that says nothing
_CODES = 0.005  # the share of words whose letters all follow no rule
_SOFTENING = 0.85  # the recogniser is surer of real ink than it should be, having met only composed ink
_BEAM, _BEAM_REACH, _LEAST_CHANCE, _CANDIDATES = 24, 1e-5, 3e-4, 8
_BASES = {each: base for each in ALPHABET if "a" <= (base := parts_of(each.lower())[0]) <= "z"}
_KINDS = dict.fromkeys(ALPHABET, "?") | dict.fromkeys(".,-'", ".") | dict.fromkeys("0123456789", "0") | {" ": " "}
_KINDS |= {each: "A" if each.isupper() else "a" for each in _BASES}
# The log chance of a kind of character after another: small letter, capital, digit, common mark, other mark, space.
_AFTER = {
    kind: dict(zip("aA0.? ", row, strict=True))
    for kind, row in {
        "a": (0, -6, -7, -3.5, -3.5, -1),
        "A": (-0.5, -1, -5.5, -3.5, -6, -1),
        "0": (-4, -3, -2.5, -3, -5.5, -1),
        ".": (-1.5, -2.5, -3.5, -5, -7, -1),
        "?": (0, -2.5, -3.5, -4, -5, -1),
        " ": (0, -1.5, -5, -6, -7, 0),
    }.items()
}
Readings = dict[str, tuple[float, tuple[int, ...]]]  # each text's log chance, and the frame of each of its characters


def spelling_tables(words: Mapping[str, float]) -> dict[str, np.ndarray]:
    """What `Spelling` is made from, given each word's chance."""
    chances: dict[str, float] = defaultdict(float)
    small = set[str]()
    for word, chance in words.items():
        chances[plain := "".join(_BASES.get(each, "") for each in word)] += chance
        small |= {plain} if word.islower() else set()
    listed = sorted(chances.keys() - {""})
    edge = chr(ord("a") + _EDGE)
    letters = np.frombuffer((edge * _ORDER).join(["", *listed, ""]).encode(), np.uint8) - ord("a")
    runs = np.lib.stride_tricks.sliding_window_view(letters, _ORDER)
    counts, following = np.zeros((_EDGE + 1,) * _ORDER), np.full(_EDGE + 1, 1 / (_EDGE + 1))
    np.add.at(counts, tuple(runs[(runs[:, -2:] != _EDGE).any(1)].T), 1)
    for seen in (counts.sum(tuple(range(forgotten))) for forgotten in reversed(range(_ORDER))):
        following = (seen + 30 * following) / (seen.sum(-1, keepdims=True) + 30)
    tables = {
        "following": following * (1 - _ANYTHING) + _ANYTHING / (_EDGE + 1),
        "chances": [*map(chances.get, listed)],
    }
    costs = {name: np.clip(np.round(-8 * np.log(table)), 0, 255).astype(np.uint8) for name, table in tables.items()}
    return {
        "words": np.frombuffer("\n".join(w if w in small else w.title() for w in listed).encode(), np.uint8),
        **costs,
    }


class Spelling:
    def __init__(self, tables: Mapping[str, np.ndarray]) -> None:
        self.words, self.chances = tables["words"].tobytes().decode().split(), np.exp(tables["chances"] / -8)
        self._small = tables["words"].tobytes().decode().lower().split()
        self._totals = np.cumsum([0, *self.chances]) * (1 - _UNLISTED) / self.chances.sum()
        self._following = tables["following"]
        self._begun, self._step = lru_cache(50_000)(self._begin), lru_cache(100_000)(self._next)

    def _begin(self, letters: str) -> tuple[float, float]:
        """The chance that a word starts with `letters`, and the unlisted words' part of that. "{" ends a word."""
        if not letters:
            return 1.0, _UNLISTED
        run = [ord(each) - ord("a") for each in letters[-_ORDER:].rjust(_ORDER, "{")]
        unlisted = max(self._begun(letters[:-1])[1] * math.exp(self._following[tuple(run)] / -8), 1e-250)
        stem = letters.removesuffix("{")
        first, end = (bisect_left(self._small, each) for each in (stem, stem + ("{" if stem == letters else " ")))
        return float(self._totals[end] - self._totals[first]) + unlisted + _CODES / 27.0 ** len(letters), unlisted

    def _next(self, state: tuple[str, str], character: str) -> tuple[float, tuple[str, str]]:
        """A character's score, and the state after it: the word so far, and the kinds of its first and last two."""
        (letters, kinds), kind, base = state, _KINDS[character], _BASES.get(character, "")
        score = (
            _AFTER[kinds[2]][kind] + {"AAa": -4, "AAA": 1}.get(kinds[1:] + kind, 0) - 2.5 * (not character.isascii())
        )
        if base or letters:
            score += math.log(self._begun(letters + (base or "{"))[0] / self._begun(letters)[0])
        score += 5 * (kinds[2] == "." and not letters and base in ("s", "t"))  # as after an apostrophe
        if letters and not base and self.words[bisect_left(self._small, letters) % len(self.words)] == letters.title():
            score += 1.5 if kinds[0] == "A" else -2.5  # it is listed only as a name
        kinds = (kinds[0] if letters else kind) + kinds[2] + kind
        return score + _PER_CHARACTER * (kind != " "), ((letters + base)[-40:] * bool(base), kinds)

    def readings(self, chances: np.ndarray) -> Readings:
        """The likeliest texts for the recogniser's (frames, classes) `chances`, by CTC prefix search."""
        # Each text has: its chance with a blank last, and with a character last; its state; its frames; its best step.
        beam: dict[str, list] = {"": [1.0, 0.0, ("", "   "), (), 0.0]}
        chances = chances**_SOFTENING
        likeliest = np.argsort(-chances[:, : len(ALPHABET)], 1)[:, :_CANDIDATES].tolist()
        for frame, (row, numbers) in enumerate(zip(chances, likeliest, strict=True)):
            seen = {ALPHABET[number]: float(row[number]) for number in numbers if row[number] > _LEAST_CHANCE}
            if not seen and not any(entry[1] for entry in beam.values()):
                continue
            blank, after = float(row[BLANK]) + 1e-9, {}
            for text, (ended, going, *rest) in beam.items():
                after[text] = [(ended + going) * blank, going * seen.get(text[-1:], 0), *rest]
            for character, chance in seen.items():
                for text, (ended, going, state, frames, _) in beam.items():
                    if (ended + going) * chance < _BEAM_REACH:  # the beam is in order
                        break
                    score, following = self._step(state, character)
                    longer = text if character == " " and text[-1:] in " " else text + character
                    entry = after.setdefault(longer, [0.0, 0.0, following, (), 0.0])
                    entry[1] += (ended + going * (text[-1:] != character)) * chance * math.exp(score)
                    if chance > entry[4] and longer != text:
                        entry[3:] = (*frames, frame), chance
            kept = sorted(after.items(), key=lambda pair: -pair[1][0] - pair[1][1])[:_BEAM]
            best = sum(kept[0][1][:2])
            beam = {text: [a / best, b / best, *rest] for text, (a, b, *rest) in kept if a + b > best * _BEAM_REACH}
        scores = np.array([math.log(a + b) + self._step(state, " ")[0] for a, b, state, *_ in beam.values()])
        scores -= [_NOTHING * (not text) for text in beam]
        scores -= np.logaddexp.reduce(scores)
        found: Readings = {}
        for (text, entry), score in zip(beam.items(), scores.tolist(), strict=True):
            other = found.get(text := text.rstrip(), [-np.inf])[0]
            found[text] = float(np.logaddexp(score, other)), entry[3][: len(text)]
        return found
