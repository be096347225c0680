"""`visavis ink sample`, `interpolate`, `similar`, `map` and `redraw`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...models.ink.planar import Drawing
from ...models.ink.sketch import Redrawer, Sketch, centred, forms
from ...scene.errors import VisavisError, naming
from ...scene.ink.datasets import Glyph, collect, files_in
from ...scene.ink.stroke import BLACK, PIXEL_M, Ink, Label, Plane, Stroke
from ...scene.storage.files import write_file
from ..ink.saving import save_ink
from ..paths import check_suffix, real_path
from ..text import plain
from .ink import check_out

_HALF_M, _PITCH, _PEN_M, _COLUMNS = 32 * PIXEL_M, 2.9, 2.5 * PIXEL_M, 10
_GIVEN = (150, 156, 168, 255)  # what the user gave, beside what was made
_MOST_GLYPHS = 100  # to interpolate or redraw

_Cell = tuple[Drawing, str, bool]  # a glyph from -1 to 1, its label, and whether the user gave it
PERPLEXITY, CHARACTERS, STROKES = 40, 400, 100
_SIDE_PX, _HEAD_PX, _SHOTS = 1100, 110, 5
# Okabe and Ito's colours, which people with poor colour vision can tell apart; as BGR.
_COLOURS = [(178, 114, 0), (0, 94, 213), (115, 158, 0), (167, 121, 204), (0, 0, 0), (0, 159, 230), (233, 180, 86)]
_OTHERS = (140, 140, 140)

_Marker = tuple[Drawing, tuple[int, int, int]]


class _Finder:
    """Finds glyphs by what the user typed: a path, or a name within --data."""

    def __init__(self, given: Namespace, names: Sequence[str]) -> None:
        self._data = given.data
        if given.out:
            paths = [Path(name) for name in (*names, given.data) if name and Path(name).exists()]
            check_out(given.out, *(file for path in paths for file in files_in(path)))
        self.everything = collect([given.data]) if given.data else []

    def all(self, names: Sequence[str]) -> list[Glyph]:
        return [glyph for name in names for glyph in self._named(name)]

    def one_of_each(self, names: Sequence[str]) -> list[Glyph]:
        """The glyphs that `names` name, with only one drawing of each character of an alphabet."""
        glyphs: list[Glyph] = []
        for name in names:
            glyphs += {each.character if each.alphabet else each.source: each for each in self._named(name)}.values()
            if len(glyphs) > _MOST_GLYPHS:
                raise VisavisError(f"{name}: brings the glyphs to {len(glyphs):,}; give at most {_MOST_GLYPHS}")
        return glyphs

    def _named(self, name: str) -> list[Glyph]:
        wanted = name.casefold()
        found = [each for each in self.everything if wanted in (each.group.casefold(), each.character.casefold())]
        if not found and self._data and not Path(name).exists():
            some = ", ".join(sorted({glyph.group for glyph in self.everything})[:60])
            raise VisavisError(f"{name}: not a file, nor a name in {self._data}\nIt has {some}")
        return found or collect([Path(name)])


def sample(given: Namespace) -> None:
    names = [given.like] if given.like else []
    like = next((glyph.strokes for glyph in _Finder(given, names).all(names)), None)
    made = Sketch(given.weights).sample(given.count, like, given.temperature, given.seed)
    _save([(glyph, "", False) for glyph in made], _COLUMNS, given.out)


def interpolate(given: Namespace) -> None:
    glyphs = _Finder(given, given.glyphs).one_of_each(given.glyphs)
    if len(glyphs) < 2:
        raise VisavisError(f"{given.glyphs[0]}: holds one glyph; give another to go to")
    cells: list[_Cell] = []
    for number, row in enumerate(Sketch(given.weights).interpolate([each.strokes for each in glyphs], given.steps)):
        cells += [_shown(glyphs[number]), *((glyph, "", False) for glyph in row), _shown(glyphs[number + 1])]
    _save(cells, given.steps + 2, given.out)


def similar(given: Namespace) -> None:
    finder = _Finder(given, [given.glyph, *given.among])
    wanted = finder.all([given.glyph])[0]
    among = [glyph for glyph in finder.all(given.among) or finder.everything if glyph.source != wanted.source]
    if not among:
        raise VisavisError(f"{given.glyph}: nothing to compare it with; name other files, or give --data DIR")
    found = forms(Sketch(given.weights).encode([glyph.strokes for glyph in (wanted, *among)]))
    similarity = found[1:] @ found[0]
    best = np.argsort(-similarity)[: given.count]
    for index in best:
        print(f"{similarity[index]:.2f}\t{plain(among[index].character)}\t{plain(among[index].source)}")
    if given.out:
        _save([_shown(wanted), *(_shown(among[index], False) for index in best)], _COLUMNS, given.out)


def map_glyphs(given: Namespace) -> None:
    check_suffix(given.out, ".png")
    finder = _Finder(given, given.glyphs)
    if not (glyphs := finder.all(given.glyphs) or finder.everything):
        raise VisavisError("nothing to map: name ink files, or give --data DIR")
    random = np.random.default_rng(given.seed)
    if not given.glyphs and glyphs[0].alphabet:
        five = set(random.permutation(sorted({glyph.group for glyph in glyphs}))[:5])
        glyphs = [glyph for glyph in glyphs if glyph.group in five]
    if len(glyphs) < 3:
        raise VisavisError(f"{glyphs[0].source}: a map needs three glyphs or more, and these are {len(glyphs)}")
    picture = map_png(Sketch(given.weights), glyphs, random)
    write_file(real_path(given.out), picture)


def redraw(given: Namespace) -> None:
    finder, sketch = _Finder(given, [*given.glyphs, given.alphabet]), Sketch(given.weights)
    glyphs, alphabet = finder.one_of_each(given.glyphs), finder.all([given.alphabet])
    with naming(given.alphabet):
        redrawer = Redrawer(sketch, [glyph.strokes for glyph in alphabet])
    cells: list[_Cell] = []
    for shown in map(_shown, glyphs):
        cells += [shown, (redrawer.redraw(shown[0]), shown[1], False)]
    _save(cells, _COLUMNS, given.out)


def _shown(glyph: Glyph, given: bool = True) -> _Cell:
    return centred(glyph.strokes)[0], glyph.character, given


def _save(cells: Sequence[_Cell], columns: int, out: Path) -> None:
    strokes: list[Stroke] = []
    labels = []
    for number, (glyph, text, given) in enumerate(cells):
        corner = _PITCH * np.array(divmod(number, columns)[::-1])
        lifted = Plane().lift([(stroke + corner + 1) * _HALF_M for stroke in glyph], width_m=_PEN_M)
        labels.append(Label(text or f"glyph {number + 1}", tuple(range(len(strokes), len(strokes) + len(lifted)))))
        strokes += [replace(stroke, colour=_GIVEN if given else BLACK) for stroke in lifted]
    save_ink(Ink(strokes, labels), out)


def map_png(sketch: Sketch, glyphs: Sequence[Glyph], random: np.random.Generator) -> bytes:
    """A PNG of two t-SNE maps, of whole characters and of single strokes, coloured by group."""
    chosen = _some(glyphs, random)
    groups = sorted({glyph.group for glyph in chosen})
    colours = dict(zip(groups, _COLOURS, strict=False))
    characters = [(glyph.strokes, colours.get(glyph.group, _OTHERS)) for glyph in chosen]
    every = [([stroke], colour) for strokes, colour in characters for stroke in strokes]
    strokes = [every[index] for index in random.permutation(len(every))[:STROKES]]
    panels = [_panel(sketch, characters, "characters"), _panel(sketch, strokes, "single strokes")]
    picture, left = np.hstack(panels), 30
    picture[_HEAD_PX:, _SIDE_PX] = 210
    for name, colour in [*colours.items(), *[("others", _OTHERS)] * (len(groups) > len(colours))]:
        left = _write(picture, plain(name)[:26], (left, 40), colour) + 36
    return cv2.imencode(".png", picture)[1].tobytes()


def _some(glyphs: Sequence[Glyph], random: np.random.Generator) -> list[Glyph]:
    """A random subset that fits the map. Each character keeps a few drawings, so that its cluster shows."""
    by_character = defaultdict(list)
    for index in random.permutation(len(glyphs)):
        by_character[glyphs[index].character].append(glyphs[index])
    shots = max(_SHOTS, CHARACTERS // len(by_character)) if len(glyphs) > CHARACTERS else CHARACTERS
    return [glyph for drawings in by_character.values() for glyph in drawings[:shots]][:CHARACTERS]


def _panel(sketch: Sketch, markers: Sequence[_Marker], title: str) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist
    from sklearn.manifold import TSNE  # these take a second to load

    perplexity = min(PERPLEXITY, len(markers) / 2.5)
    latents = forms(sketch.encode([drawing for drawing, _ in markers]))
    places = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(latents)
    # Markers move to the nearest free cells of a grid, so that none hides another.
    side = max(12, round(1.75 * len(markers) ** 0.5))
    cells = np.indices((side, side)).reshape(2, -1).T
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9) * (side - 1)
    taken, cell_px = cells[linear_sum_assignment(cdist(places, cells, "sqeuclidean"))[1]], _SIDE_PX / (side + 1)
    picture = np.full((_HEAD_PX + _SIDE_PX, _SIDE_PX, 3), 255, np.uint8)
    _write(picture, f"{len(markers)} {title}: t-SNE, perplexity {perplexity:.3g}", (30, 88), (60, 60, 60))
    for (drawing, colour), cell in zip(markers, taken, strict=True):
        for stroke in centred(drawing)[0]:
            points = (0.4 * np.vstack([stroke, stroke[-1:]]) + cell + 1) * cell_px + (0, _HEAD_PX)
            cv2.polylines(picture, [(16 * points).astype(np.int32)], False, colour, 1 + (side < 25), cv2.LINE_AA, 4)
    return picture


def _write(picture: np.ndarray, text: str, origin: tuple[int, int], colour: tuple[int, int, int]) -> int:
    """Draw text, and return the x at which it ends."""
    return cv2.putText(picture, text, origin, colour, cv2.FontFace("sans"), 22)[0][0]
