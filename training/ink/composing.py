"""Composes printed and joined-up lines from single characters, with the habits of many more writers than there are.

Each line of the stroke font's file is a character and its strokes, split by ";". A stroke is a curve through
points, with a corner before each "/". Capitals are 10 high, and y runs up. Joined-up forms follow a blank line.
"""

import itertools
import math
import random
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.ink import planar
from ...models.ink.planar import ALPHABET, LETTERS_AND_DIGITS, X_HEIGHT, Drawing, Stroke, parts_of, seated, spaced
from ...models.ink.writer import LIFTED, path_lengths, pen_path, rounded
from ...scene.ink.datasets import InkSet, load_set
from ...scene.storage.files import asset

_LATIN = {f"Latin/character{number:02}": letter for number, letter in enumerate(string.ascii_lowercase, 1)}
_MOST_ALIKE = 24  # of one character by one writer
_FOREIGN = "àáâãäåæçèéééêëìíîïñòóôõöøùúûüßäöü"
_BODY, _LEAD_IN, _LEAD_OUT, _LATE = range(4)
_GLYPH_DEVIATIONS = np.array([[0.14], [0.11], [0.08], [0.07], [0.13], [0.06]])
_Form = tuple[np.ndarray, bool]  # rows of x, y, whether a stroke starts, and the part; and whether the pen can run on
_Path = tuple[np.ndarray, np.ndarray, np.ndarray]  # complex points, the glyph of each, and whether a stroke starts
_SWEEP = np.linspace(0.25, 1, 4)
_ALONG = np.arange(1, 8) / 8
_BEZIER = np.array([math.comb(3, n) * _ALONG**n * (1 - _ALONG) ** (3 - n) for n in range(4)])
_ENDINGS, _JOINS = "....,,,,!!??:;", "--''/_.@=+*&"


@dataclass(frozen=True, slots=True)
class WriterSamples:
    name: str
    glyphs: dict[str, list[Drawing]]
    own: bool = False  # the user brought it, so it matters as much as all the stock writers


def stroke_font(joined: bool = False) -> WriterSamples:
    """The built-in stroke font: the printed, or `joined`, forms of each character."""
    font: dict[str, list[Drawing]] = {}
    for line in asset("ink_writer_font.txt").read_text("utf-8").split("\n\n")[joined].splitlines():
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
    """A writer's letters and digits, upright, from ink of any size. Anything else is left out."""
    kept = [(character, ink) for character, ink in written if character in set(LETTERS_AND_DIGITS)]
    glyphs: dict[str, list[Drawing]] = {}
    text = [character for character, _ in kept]
    # Omniglot's letters were each drawn to fill a box, so they say nothing of proportions.
    slant = planar.slant_of(planar.steps_of([stroke for _, ink in kept for stroke in ink])) if kept else 0
    placed = [planar.centred([stroke @ [[1, 0], [slant, 1]] for stroke in ink]) for _, ink in kept]
    if kept and not name.startswith("font/"):
        placed = seated(placed, text, proportions=not name.startswith("Latin/"))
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
    counts /= [4 if writer.name.startswith("font/") else 1 for writer in writers]  # there are many, and none is a pen
    own = np.array([writer.own for writer in writers])
    counts /= np.where(own, counts[own].sum(), counts[~own].sum())
    return counts / counts.sum()


def warped(points: np.ndarray, random: np.random.Generator, strength: float) -> np.ndarray:
    """Each glyph of `points`, (glyphs, points, 2), bent by random smooth waves of its own."""
    count = len(points)
    waves = np.sin(points @ random.normal(0, 3.2, (count, 2, 3)) + random.uniform(0, 7, (count, 1, 3)))
    return points + waves @ random.normal(0, strength, (count, 3, 2))


def _form(character: str, glyph: Drawing) -> _Form:
    path = pen_path(glyph)
    x, y, state = path[: path_lengths(path)].T
    starts = np.concatenate([[True], state[:-1] == LIFTED])
    strokes, parts = np.cumsum(starts) - 1, np.full(len(x), _BODY)
    if not character.isalpha():
        return np.column_stack([x, y, starts, parts]), False
    leaving = planar.leaving_stroke(character, np.split(np.column_stack([x, y]), np.flatnonzero(starts)[1:]))
    parts[strokes != leaving if character in "fijt" else strokes > leaving] = _LATE
    body = np.flatnonzero(parts == _BODY)
    if character.islower() and len(body) > 8:  # a join takes the place of the low, rising strokes into it and out
        rising = (np.diff(x[body]) > 0) & (np.diff(y[body]) < 0) & ~starts[body[1:]]
        if y[body[0]] > -0.36:
            parts[body[: np.argmin(rising & (y[body[1:]] > -0.3))]] = _LEAD_IN
        if y[body[-1]] > -0.3:
            parts[body[len(body) - np.argmin(rising[::-1]) :]] = _LEAD_OUT
    joins_on = character.islower() or (x[body[-1]] > x.mean() and y[body[-1]] > -0.65)
    return np.column_stack([x, y, starts, parts])[np.argsort(parts == _LATE, kind="stable")], joins_on


def _inserted(path: _Path, places: np.ndarray | list[int], points: np.ndarray, glyph: np.ndarray) -> _Path:
    return np.insert(path[0], places, points), np.insert(path[1], places, glyph), np.insert(path[2], places, False)


class LineComposer:
    """Writes each line in a new hand, made of the writers' letters. A `tidy` one keeps upright and to its lines."""

    def __init__(self, writers: list[WriterSamples], seed: int, tidy: bool = False) -> None:
        self.chance, self._random, self._tidy = random.Random(seed), np.random.default_rng(seed), tidy
        self._plain, self._script = stroke_font(), stroke_font(joined=True)
        self._writers, self._shares = writers, np.cumsum(shares(writers)).tolist()
        self._forms: dict[tuple[str, int, int], _Form] = {}

    def line(self, text: str) -> tuple[Drawing, np.ndarray]:
        """The strokes of `text`, and for each of their points the index of its character."""
        chance, letters = self.chance, np.array([index for index, each in enumerate(text) if each != " "])
        joining = chance.choice([0, 0, 0, chance.random(), chance.random(), 0.85, 0.95, 1])
        forms, free = zip(*self._hand([text[index] for index in letters], joining), strict=True)
        able = [text[i].islower() and text[i - 1].isalpha() and free[n] for n, i in enumerate(letters[1:])]
        joined = np.array([False, *able, False]) & (self._random.random(len(forms) + 1) < joining)
        rows = np.concatenate(forms)
        glyph, part = np.repeat(np.arange(len(forms)), [len(form) for form in forms]), rows[:, 3]
        spare = self._random.random(len(joined)) < chance.choice([0, 0.7])
        kept = ~((part == _LEAD_IN) & joined[glyph]) & ~((part == _LEAD_OUT) & (joined[1:] | spare[1:])[glyph])
        rows, glyph = rows[kept], glyph[kept]
        starts, late = (rows[:, 2] > 0) | (np.diff(glyph, prepend=-1) > 0), rows[:, 3] == _LATE
        points = self._varied(rows[:, :2], glyph, starts, late)
        points += self._shifts(points, glyph, late, np.diff(letters, prepend=0) > 1, joined[:-1])[glyph]
        points, glyph, starts = self._joined((points, glyph, starts), late, np.flatnonzero(joined))
        if not self._tidy and chance.random() < 0.1 + 0.5 * joining:
            small, edges = [text[i].islower() for i in letters], np.diff(letters, prepend=-2, append=len(text) + 1) > 1
            points, glyph, starts = self._flourished((points, glyph, starts), edges[:-1] & small, edges[1:] & small)
        points = self._hurried(points, starts, joining)
        if self._tidy:
            return np.split(np.column_stack([points.real, points.imag]), np.flatnonzero(starts)[1:]), letters[glyph]
        return self._stroked(self._slanted(points), letters[glyph], starts)

    def _hand(self, text: list[str], joining: float) -> list[_Form]:
        """A form for each character. One writer gives most, and a character keeps its form."""
        chance, forms, capitals = self.chance, {}, "".join(text).isupper() and len(text) > 1
        writer, mixed = self._anyone(joining), chance.choice([0, 0.2, 0.6])
        for character in dict.fromkeys(text):
            base, accent = parts_of(character)
            sources = [writer] * (chance.random() > mixed) + [self._anyone(joining), self._anyone(joining), self._plain]
            # Most who join their letters still print their capitals.
            shunned = self._script if base.isupper() and (capitals or chance.random() < 0.4) else None
            source = next(each for each in sources if base in each.glyphs and each is not shunned)
            key = (character, id(source), chance.randrange(len(source.glyphs[base])))
            if key not in self._forms:
                glyph = source.glyphs[base][key[2]]
                glyph = planar.accented(base, glyph, self._plain.glyphs[accent][0]) if accent else glyph
                self._forms[key] = _form(character, glyph)
            forms[character] = self._forms[key]
        return [forms[character] for character in text]

    def _anyone(self, joining: float) -> WriterSamples:
        if (draw := self.chance.random()) < 0.15 + 0.45 * joining:
            return self._script if draw < 0.02 + 0.52 * joining else self._plain
        return self.chance.choices(self._writers, cum_weights=self._shares)[0]

    def _varied(self, points: np.ndarray, glyph: np.ndarray, starts: np.ndarray, late: np.ndarray) -> np.ndarray:
        """The glyphs, each randomly distorted, as complex points."""
        normal, chance, count = self._random.normal, self.chance, glyph[-1] + 1
        mess = chance.uniform(0.1, 0.7) if self._tidy else chance.uniform(0.3, 1.35)
        slips = normal(0, 0.025 * mess, (3, starts.sum()))[:, np.cumsum(starts) - 1]
        # Dots and bars are added in haste: they land wide of the mark, and bars run long.
        slips[0] += late * (4 * slips[0] + 0.04 * mess + points[:, 0] * np.clip(25 * slips[2] + 0.3 * mess, -0.4, 2))
        points = points + slips[:2].T * np.where(late[:, None], [1, 2.5], 1)
        # The warp is by place and the wander by time, which parts a stroke from its own retracing.
        points = warped((points + 3 * glyph[:, None])[None], self._random, 0.03 * mess)[0] - 3 * glyph[:, None]
        times, wander = np.arange(len(points)) / 5, normal(0, 0.022 * mess, (2, len(points) // 5 + 2))
        x, y = points.T + [np.interp(times, np.arange(len(each)), each) for each in wander]
        spread = 0.3 if self._tidy else 1
        short = min(X_HEIGHT * chance.lognormvariate(-0.08 * spread, 0.2 * spread), 0.8)
        y = np.interp(y, [-3, -1, -X_HEIGHT, 0, 2], [-3, -1, -short, 0, 2 * chance.lognormvariate(0, 0.3 * spread)])
        wide, lean, tilt, tall, size, rise = normal(0, mess, (6, count)) * _GLYPH_DEVIATIONS
        size[0] += 0 if self._tidy else chance.choice([0, 0, 0.1, 0.25])  # many start large
        wide = np.exp(wide + size + chance.gauss(0, 0.2 * spread)) * (short / X_HEIGHT) ** 0.5
        return x * (wide + 1j * tilt)[glyph] + y * (lean + 1j * np.exp(tall + size))[glyph] + 1j * rise[glyph]

    def _shifts(
        self, points: np.ndarray, glyph: np.ndarray, late: np.ndarray, spaces: np.ndarray, joined: np.ndarray
    ) -> np.ndarray:
        """How far along the line each glyph goes."""
        chance, x, firsts = self.chance, points.real, np.flatnonzero(np.diff(glyph, prepend=-1))
        left, right = np.minimum.reduceat(x, firsts), np.maximum.reduceat(x, firsts)
        if joined.any() or chance.random() < 0.5:  # tails, loops and bars reach past their neighbours
            core, reach = (np.abs(points.imag + 0.25) < 0.33) & ~late, np.minimum((right - left) / 2.5, 0.25)
            left = np.minimum(np.minimum.reduceat(np.where(core, x, 9), firsts), left + reach)
            right = np.maximum(np.maximum.reduceat(np.where(core, x, -9), firsts), right - reach)
        gap = chance.triangular(0.02, 0.36, 0.12) if joined.any() or self._tidy else chance.triangular(0, 0.5, 0.08)
        gap += chance.expovariate(2.5) * (not joined.any() and chance.random() < 0.12)
        gaps = gap + self._random.normal(0, chance.uniform(0.01, 0.03 + 0.25 * gap), len(firsts))
        gaps = np.maximum(gaps, np.where(joined, 0.05, -0.03)) + np.maximum(0.14 - gap - (right - left), 0)
        gaps += spaces * (0.26 + 0.6 * gap + chance.expovariate(3) * self._random.uniform(0.6, 1.4, len(firsts)))
        return np.cumsum(gaps + right - left) - right

    def _joined(self, path: _Path, late: np.ndarray, joins: np.ndarray) -> _Path:
        """Run a curve into each of the glyphs `joins` from the one before. Dots and bars are left until last."""
        order = np.argsort(late, kind="stable")
        points, glyph, starts = (each[order] for each in path)
        if not len(at := np.searchsorted(glyph[: len(late) - late.sum()], joins)):
            return points, glyph, starts
        start, end = points[at - 1], points[at]
        onward = np.maximum(at - 3, 0), np.minimum(at + 2, len(points) - 1)
        ways = np.array([start - points[onward[0]], points[onward[1]] - end, end - start])
        (out, into, chord), length = ways / (np.abs(ways) + 1e-6), np.abs(end - start)
        # Where a letter ends going back, or starts going back or down, the pen turns on the spot and retraces.
        out = np.where((out.real < -0.3) & (start.imag < 0.12), chord - 0.7 * out, out + 0.25)
        into = np.where((into.real < -0.1) | (into.imag > 0.4), (0.5 * chord - into) / 1.3, into)
        out *= np.minimum(0.4 * length, np.where(out.imag > 0.3, 0.14, 0.25)) * self.chance.uniform(0.4, 1.2)
        into *= np.minimum(0.4 * length, 0.3) * self.chance.uniform(0.4, 1.2)
        curves = np.column_stack([start, start + out, end - into, end]) @ _BEZIER
        starts[at] = False
        places, owners = np.repeat(at, curves.shape[1]), joins[:, None] - (np.arange(curves.shape[1]) < 3)
        return _inserted((points, glyph, starts), places, curves.ravel(), owners.ravel())

    def _flourished(self, path: _Path, opening: np.ndarray, closing: np.ndarray) -> _Path:
        """Sweep from the baseline into some of the glyphs `opening` words, and out of some `closing` them."""
        chance, (points, glyph, starts) = self.chance, path
        strokes = [pair for pair in itertools.pairwise([*np.flatnonzero(starts), len(points)]) if pair[1] - pair[0] > 7]
        for first, end in reversed(strokes):
            if closing[glyph[end - 1]] and abs(points[end - 1].imag) < 0.3 and chance.random() < 0.6:
                sweep = chance.uniform(0.1, 0.55) * _SWEEP - 1j * chance.uniform(-0.05, 0.4) * _SWEEP**2
                path = _inserted(path, [end] * 4, points[end - 1] + sweep, glyph[end - 1])
            if opening[glyph[first]] and glyph[first - 1] != glyph[first] and chance.random() < 0.5:
                drop = chance.gauss(-0.05, 0.1) - points[first].imag
                sweep = 1j * drop * _SWEEP**0.8 - chance.uniform(0.2, 0.6) * _SWEEP**1.5
                path = _inserted(path, [first] * 4, points[first] + sweep[::-1], glyph[first])
                path[2][[first, first + 4]] = True, False
        return path

    def _hurried(self, points: np.ndarray, starts: np.ndarray, joining: float) -> np.ndarray:
        """A quick pen rounds corners, and its sideways swing leads or lags, which loops cusps or opens them."""
        chance, index = self.chance, np.arange(len(points))
        before, after = index - ~starts, index + ~np.append(starts[1:], True)
        within = (before != index) & (after != index)
        for _ in range(chance.choice([0, 0, 1, 1, 2] if self._tidy else [0, 1, 1, 2, 3, 5 if joining else 2])):
            points = points + within * (points[before] + points[after] - 2 * points) / 4
        swing = chance.gauss(0.03 * joining, 0.06 if self._tidy else 0.08 + 0.06 * joining)
        return points - swing * (points[after] - points[before]).imag

    def _slanted(self, points: np.ndarray) -> np.ndarray:
        chance, x, y = self.chance, points.real, points.imag
        waves = [np.sin(x * chance.uniform(0.2, 1.2) + chance.uniform(0, 7)) for _ in range(3)]
        y = y * np.exp(chance.gauss(0, 0.13) * waves[0])
        lean = chance.gauss(0.15, 0.28) + chance.gauss(0, 0.1) * waves[1]
        points = np.column_stack([x - lean * y, y + chance.gauss(0, 0.07) * waves[2] + chance.gauss(-0.02, 0.07) * x])
        if chance.random() < 0.15:  # a mouse's pixels
            pixel = chance.uniform(0.01, 0.05)
            points = np.round(points / pixel) * pixel
        return points

    def _stroked(self, points: np.ndarray, owners: np.ndarray, starts: np.ndarray) -> tuple[Drawing, np.ndarray]:
        """Split `points` into strokes, and at random reverse, break, drag, drop or hook them, as people do."""
        chance, odd = self.chance, self.chance.choice([0, 0.06, 0.25])
        draws, near = self._random.random(len(points)), np.abs(np.diff(points, axis=0, prepend=0)).max(1) < 0.6
        dragged = near & (np.diff(owners, prepend=-1) == 0) & (draws < 1.5 * odd) & ~np.append(starts[1:], True)
        cuts = np.flatnonzero((starts & ~dragged) | (draws > 1 - odd / 25))[1:]
        strokes, counts = [], np.bincount(owners)
        for stroke in np.split(np.column_stack([points, owners]), cuts):
            if len(stroke) == 1:
                if counts[int(stroke[0, 2])] > 6 and chance.random() < 0.4 * odd + 0.03:
                    continue
                stroke = stroke + self._random.normal(0, 0.035, (chance.choice([1, 1, 2, 2, 4]), 3)) * [1, 1, 0]
            elif stroke[0, 2] == stroke[-1, 2] and chance.random() < 0.6 * odd:
                stroke = stroke[::-1]
            if chance.random() < 1.5 * odd:
                hook = (chance.gauss(0, 0.06), chance.gauss(0, 0.07), 0)
                hooked = [stroke[:1] + hook, stroke] if chance.random() < 0.5 else [stroke, stroke[-1:] + hook]
                stroke = np.concatenate(hooked)
            strokes.append(stroke)
        return [stroke[:, :2] for stroke in strokes], np.concatenate(strokes)[:, 2].astype(int)


def made_up_text(length: int, chance: random.Random, words: Sequence[str]) -> str:
    """Random words, numbers and marks: 1 to `length` characters, with no space at either end."""
    text, capitals = "", chance.random() < 0.09
    jumbled = chance.choice([LETTERS_AND_DIGITS, ALPHABET[1:95], ALPHABET[1:]]) if chance.random() < 0.07 else ""
    while len(text) < length:
        text += "".join(chance.choices(jumbled, k=chance.randint(2, 9))) if jumbled else _phrase(chance, words)
        text += " "
    return "".join(each.upper() if capitals and each.isascii() else each for each in text[:length]).rstrip()


def _phrase(chance: random.Random, words: Sequence[str]) -> str:
    word, kind = _word(chance, words), chance.random()
    if kind < 0.1:
        return word + chance.choice(_ENDINGS)
    if kind < 0.15:
        return word + chance.choice(_JOINS) + _word(chance, words)
    if kind < 0.18:
        pair = chance.choice(["()", "()", '""', '""', "''", "[]", "{}", "<>"])
        return pair[0] + word + pair[1]
    if kind < 0.2:
        return chance.choice(string.punctuation + "€€££°«»") + chance.choice(["", word])
    return word


def _word(chance: random.Random, words: Sequence[str]) -> str:
    kind = chance.random()
    if kind < 0.09:
        number = "".join(chance.choices(string.digits, k=chance.randint(1, 5)))
        return number + (chance.choice(".,:-/") + str(chance.randint(0, 99)) if kind < 0.025 else "")
    # Some letters of a word are changed, so that the network reads what is written, and names too.
    word, odd = chance.choice(words), chance.choice([0, 0, 0, 0.2, 0.5])
    others = _FOREIGN if kind > 0.92 else string.ascii_lowercase
    word = "".join(chance.choice(others) if chance.random() < odd else each for each in word)
    case = chance.random() if word.isascii() else 1
    return word.title() if case < 0.2 else word.upper() if case < 0.24 else word
