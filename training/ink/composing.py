"""Composes lines from single characters, with the habits and the untidiness of many more writers than there are.

Each line of the stroke font's file is a character and its strokes, split by ";". A stroke is a curve through
points, with a corner before each "/". Capitals are 10 high, and y runs up. Joined-up forms follow a blank line.
"""

import random
import string
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.ink.planar import ALPHABET, LETTERS_AND_DIGITS, X_HEIGHT, Drawing, Stroke, seated, spaced
from ...models.ink.writer import rounded
from ...scene.ink.datasets import InkSet, load_set
from ...scene.storage.files import asset

_LATIN = {f"Latin/character{number:02}": letter for number, letter in enumerate(string.ascii_lowercase, 1)}
_MOST_ALIKE = 24  # of one character by one writer
_VOWELS = "aaaaeeeeeeiiiioooouuy"
_CONSONANTS = "bbccccddddfffggghhhhjkklllllmmmnnnnnnpppqrrrrrrssssssttttttttvvwwxyz"
_ENDINGS, _JOINS = "....,,,,!!??:;", "--''/_.@=+*&"


@dataclass(frozen=True, slots=True)
class WriterSamples:
    name: str
    glyphs: dict[str, list[Drawing]]
    own: bool = False  # the user brought it, so it matters as much as all the stock writers


def stroke_font(joined: bool = False) -> WriterSamples:
    """The built-in stroke font: the printed, or `joined`, forms of each character."""
    font: dict[str, list[Drawing]] = {}
    for line in asset("ink_writer_font.txt").read_text("ascii").split("\n\n")[joined].splitlines():
        strokes = [_stroke(text) for text in line[2:].split(";")]
        middle = max(stroke[:, 0].max() for stroke in strokes) / 2
        font.setdefault(line[0], []).append([stroke - [middle, 0] for stroke in strokes])
    return WriterSamples("font", font)


def _stroke(text: str) -> Stroke:
    curves = [np.empty((0, 2))]
    for piece in text.split("/"):
        points = np.array([point.split(",") for point in piece.split()], float) * [0.1, -0.1]
        curves.append(rounded(np.concatenate([curves[-1][-1:], points]), 3))
    return spaced(np.concatenate(curves), 0.03)


def samples_of(name: str, written: Iterable[tuple[str, Drawing]], own: bool = False) -> WriterSamples:
    """A writer's letters and digits, from ink of any size. Anything else is left out."""
    kept = [(character, ink) for character, ink in written if character in set(LETTERS_AND_DIGITS)]
    glyphs: dict[str, list[Drawing]] = {}
    text = [character for character, _ in kept]
    # Omniglot's letters were each drawn to fill a box, so they say nothing of proportions.
    placed = seated([ink for _, ink in kept], text, proportions=not name.startswith("Latin/")) if kept else []
    for character, glyph in zip(text, placed, strict=True):
        if len(alike := glyphs.setdefault(character, [])) < _MOST_ALIKE:
            alike.append([spaced(stroke, 0.04) for stroke in glyph])
    return WriterSamples(name, glyphs, own)


def by_writer(drawings: InkSet) -> dict[str, list[tuple[str, Drawing]]]:
    written: dict[str, list[tuple[str, Drawing]]] = {}
    for writer, label, drawing in zip(drawings.writers, drawings.labels, drawings.drawings, strict=True):
        if len(character := _LATIN.get(label, str(label))) == 1:
            written.setdefault(str(writer), []).append((character, drawing))
    return written


def writers_in(path: Path) -> list[WriterSamples]:
    return [samples_of(name, written) for name, written in by_writer(load_set(path)).items()]


def shares(writers: list[WriterSamples]) -> np.ndarray:
    """The chance of sampling each writer, which grows with the number of characters that they wrote."""
    counts = np.array([len(writer.glyphs.keys() & set(LETTERS_AND_DIGITS)) for writer in writers]) ** 2.0
    own = np.array([writer.own for writer in writers])
    counts /= np.where(own, counts[own].sum(), counts[~own].sum())
    return counts / counts.sum()


def warped(points: np.ndarray, random: np.random.Generator, strength: float) -> np.ndarray:
    """Each glyph of `points`, (glyphs, points, 2), bent by random smooth waves of its own."""
    count = len(points)
    waves = np.sin(points @ random.normal(0, 3.2, (count, 2, 3)) + random.uniform(0, 7, (count, 1, 3)))
    return points + waves @ random.normal(0, strength, (count, 3, 2))


class LineComposer:
    def __init__(self, writers: list[WriterSamples], seed: int) -> None:
        self.chance, self._random = random.Random(seed), np.random.default_rng(seed)
        self._writers, self._shares = writers, np.cumsum(shares(writers)).tolist()
        self._script = stroke_font(joined=True)
        self._anyone = {each: [one for one in (*writers, self._script) if each in one.glyphs] for each in ALPHABET}

    def line(self, text: str) -> tuple[Drawing, np.ndarray]:
        """The strokes of `text`, and for each of their points the index of its character."""
        chance = self.chance
        writer = chance.choices(self._writers, cum_weights=self._shares)[0]
        mixed, joined = chance.choice([0.1, 0.3, 0.7]), chance.random() < 0.2
        writer = self._script if joined and chance.random() < 0.55 else writer
        letters = [index for index, character in enumerate(text) if character != " "]
        glyphs = [self._glyph(writer if chance.random() > mixed else None, text[index]) for index in letters]
        counts = np.array([sum(map(len, glyph)) for glyph in glyphs])
        points = self._placed(self._varied(glyphs, counts), text, letters, joined)
        points = self._slanted(points[np.arange(counts.max()) < counts[:, None]])
        owners = np.repeat(letters, counts)
        ends = np.cumsum([len(stroke) for glyph in glyphs for stroke in glyph])
        return self._stroked(points, owners, ends.tolist(), text, joined)

    def _glyph(self, writer: WriterSamples | None, character: str) -> Drawing:
        if writer is None or character not in writer.glyphs:
            writer = self.chance.choice(self._anyone[character])
        return self.chance.choice(writer.glyphs[character])

    def _varied(self, glyphs: list[Drawing], counts: np.ndarray) -> np.ndarray:
        """The glyphs randomly distorted, as one array, (glyphs, points, 2), in which each repeats its last point."""
        normal, chance, count = self._random.normal, self.chance, len(glyphs)
        strokes = [stroke for glyph in glyphs for stroke in glyph]
        points = np.concatenate(strokes)
        points += np.repeat(normal(0, 0.022, (len(strokes), 2)), [len(stroke) for stroke in strokes], 0)
        index = (np.cumsum(counts) - counts)[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        mess = chance.uniform(0.2, 1.35)
        points = warped(points[index], self._random, 0.034 * mess)
        short, tail = X_HEIGHT * chance.lognormvariate(0, 0.12), chance.lognormvariate(0, 0.25)
        points[..., 1] = np.interp(points[..., 1], [-3, -1, -X_HEIGHT, 0, 2], [-3, -1, -min(short, 0.8), 0, 2 * tail])
        shapes = np.eye(2) + normal(0, mess, (count, 2, 2)) * [[0.13, 0.08], [0.11, 0.06]]
        points = points @ (shapes * np.exp(normal(0, 0.11 * mess, (count, 1, 1))))
        points[..., 0] *= chance.lognormvariate(0.06, 0.19)
        if chance.random() < 0.08:  # some let no letter hang
            points[..., 1] -= np.where(counts > 12, points[..., 1].max(1), 0)[:, None]
        points[..., 1] += normal(0, 0.075 * mess, (count, 1))
        return points

    def _placed(self, points: np.ndarray, text: str, letters: list[int], joined: bool) -> np.ndarray:
        chance, x = self.chance, points[..., 0]
        if chance.random() < 0.4:  # tails and crossbars reach past their neighbours
            core = np.where(np.abs(points[..., 1] + 0.3) < 0.35, x, x.mean(1, keepdims=True))
            reach = np.minimum(np.ptp(x, axis=1) / 5, 0.2)
            left, right = np.minimum(core.min(1), x.min(1) + reach), np.maximum(core.max(1), x.max(1) - reach)
        else:
            left, right = x.min(1), x.max(1)
        gap = chance.uniform(-0.02, 0.2) if joined else chance.triangular(0, 0.55, 0.12)
        gaps = gap + self._random.normal(0, chance.uniform(0.01, 0.04 + 0.15 * gap), len(letters))
        gaps += np.maximum(0.14 - gap - (right - left), 0)
        spaces = np.array([text[index - 1] == " " for index in letters])
        gaps += spaces * (0.24 + 0.5 * gap + chance.expovariate(3.5) * self._random.uniform(0.6, 1.4, len(letters)))
        x += (np.cumsum(gaps + right - left) - right)[:, None]
        return points

    def _slanted(self, points: np.ndarray) -> np.ndarray:
        chance, (x, y) = self.chance, points.T
        drift = chance.gauss(0, 0.07) * np.sin(x * chance.uniform(0.2, 0.9) + chance.uniform(0, 7))
        points = np.column_stack([x - chance.gauss(0.05, 0.2) * y, y + drift + chance.gauss(0, 0.025) * x])
        if chance.random() < 0.15:  # a mouse's pixels
            pixel = chance.uniform(0.01, 0.05)
            points = np.round(points / pixel) * pixel
        return points

    def _stroked(
        self, points: np.ndarray, owners: np.ndarray, ends: list[int], text: str, joined: bool
    ) -> tuple[Drawing, np.ndarray]:
        """Split `points` into strokes, and at random reverse, break, join or hook them, as people do."""
        chance, odd = self.chance, self.chance.choice([0, 0.06, 0.25])
        strokes: list[np.ndarray] = []
        rows, body = np.column_stack([points, owners]), -1
        for start, end in zip([0, *ends], ends, strict=False):
            stroke, owner = rows[start:end], owners[start]
            if end - start < 4:
                dot = stroke[:1] + self._random.normal(0, 0.02, (chance.choice([1, 1, 2, 4]), 3)) * [1, 1, 0]
                strokes.append(dot)
                continue
            if chance.random() < odd:
                stroke = stroke[::-1]
            if chance.random() < odd:
                hook = (chance.gauss(0, 0.06), chance.gauss(0, 0.06), 0)
                hooked = [stroke[:1] + hook, stroke] if chance.random() < 0.5 else [stroke, stroke[-1:] + hook]
                stroke = np.concatenate(hooked)
            last = strokes[body][-1] if body >= 0 else (np.inf, np.inf, -2)
            near = last[2] == owner and np.abs(last - stroke[0]).max() < 0.3 and chance.random() < 2 * odd
            linked = joined and last[2] == owner - 1 and text[owner - 1 : owner + 1].isalpha() and text[owner].islower()
            if near or (linked and chance.random() < 0.75):
                strokes[body] = np.concatenate([strokes[body], stroke])
            elif chance.random() < odd and end - start > 12:
                cut = chance.randrange(4, len(stroke) - 4)
                strokes += [stroke[:cut], stroke[cut + chance.randrange(2) :]]
                body = len(strokes) - 1
            else:
                body = body if last[2] == owner and text[owner] in "tf" else len(strokes)
                strokes.append(stroke)
        return [stroke[:, :2] for stroke in strokes], np.concatenate(strokes)[:, 2].astype(int)


def made_up_text(length: int, chance: random.Random) -> str:
    """Random words and punctuation: 1 to `length` characters, with no space at either end."""
    text, capitals = "", chance.random() < 0.15
    jumbled = chance.choice([LETTERS_AND_DIGITS, ALPHABET[1:]]) if chance.random() < 0.14 else ""
    while len(text) < length:
        text += "".join(chance.choices(jumbled, k=chance.randint(2, 9))) if jumbled else _phrase(chance)
        text += " "
    return (text.upper() if capitals else text)[:length].rstrip()


def _phrase(chance: random.Random) -> str:
    word, kind = _word(chance), chance.random()
    if kind < 0.17:
        return word + chance.choice(_ENDINGS)
    if kind < 0.23:
        return word + chance.choice(_JOINS) + _word(chance)
    if kind < 0.28:
        pair = chance.choice(["()", "()", '""', '""', "''", "[]", "{}", "<>"])
        return pair[0] + word + pair[1]
    if kind < 0.32:
        return chance.choice(string.punctuation) + chance.choice(["", word])
    return word


def _word(chance: random.Random) -> str:
    kind, length = chance.random(), chance.choice([2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10])
    if kind < 0.04:
        return chance.choice("IIaaA")
    if kind < 0.16:
        number = "".join(chance.choices(string.digits, k=chance.randint(1, 5)))
        return number + (chance.choice(".,:-/") + str(chance.randint(0, 99)) if kind < 0.07 else "")
    word, vowel = "", chance.random() < 0.3
    while len(word) < length:
        letter = chance.choice(string.ascii_lowercase if kind > 0.85 else _VOWELS if vowel else _CONSONANTS)
        word += letter * (2 if word and chance.random() < (0.2 if letter in "lseot" else 0.02) else 1)
        vowel = chance.random() < (0.17 if vowel else 0.66)
    case = chance.random()
    return word.capitalize() if case < 0.22 else word.upper() if case < 0.3 else word
