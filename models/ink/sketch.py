"""Sketch-RNN: glyphs to latents and back. A glyph comes in any units, and goes out from -1 to 1."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.mesh import unit
from ..engine import load_graph
from .cose import POINTS, chamfer, joined, split, split_curves
from .planar import Drawing, Stroke, bounds, choose, distances, resampled, sample_mixture, simplified

FORM, DUCTUS = 64, 32  # the latent's two parts: what is drawn, and how
LATENT = FORM + DUCTUS
ROWS, PIECES = 40, 128
LAYERS, WIDTH = 2, 176  # of the decoder's state
_TOLERANCE = 2 / 32  # 2 px on an Omniglot glyph, which is about 64 px across
_DOT = 0.08  # as much ink as a line this long
_PARTS = "encoder", "decoder", "picture", "prior"
_BATCH, _TRIES = 128, 24
_INK_COST = 0.025  # or a scribble would win, since it has a little of every shape
_CORNER = 0.35  # the cosine of the turn past which a bend stays sharp
_SHORTLIST, _MOST_STRETCH, _MOST_STROKES = 24, 1.6, 4000
_CLOSE_ENOUGH, _MOST_CUTS = 0.032, 2


def centred(drawing: Sequence[Stroke]) -> tuple[Drawing, np.ndarray, float]:
    """Scale a drawing to span -1 to 1 on its longer side. Also returns its old centre and half size."""
    low, high = bounds(drawing)
    centre, half = (low + high) / 2, float((high - low).max()) / 2 or 1.0
    return [(stroke - centre) / half for stroke in drawing], centre, half


def rows_of(glyph: Drawing) -> np.ndarray:
    """A glyph in stroke-5 format, (ROWS, 5). One that is too intricate loses detail and its shortest strokes."""
    strokes, tolerance = _longest(glyph, ROWS // 3), _TOLERANCE
    while sum(map(len, fewer := [simplified(stroke, tolerance) for stroke in strokes])) >= ROWS:
        tolerance *= 1.4
    return to_stroke5(fewer, ROWS)


def cloud_of(glyph: Drawing) -> np.ndarray:
    """A glyph as an unordered set of short segments, (PIECES, 5): both ends of each, and its length."""
    strokes = _longest(glyph, PIECES // 2)
    along = [distances(stroke) for stroke in strokes]
    ink = np.maximum([each[-1] for each in along], _DOT)
    counts = 1 + np.diff(np.round(np.cumsum(ink) / ink.sum() * (PIECES - len(ink))), prepend=0).astype(int)
    pieces = []
    for stroke, each, amount, count in zip(strokes, along, ink, counts, strict=True):
        x, y = (np.interp(np.arange(count + 1) * each[-1] / count, each, axis) for axis in stroke.T)
        pieces.append(np.column_stack([x[:-1], y[:-1], x[1:], y[1:], np.full(count, amount / count)]))
    return np.concatenate(pieces).astype(np.float32)


def cloud_of_pixels(pixels: np.ndarray) -> np.ndarray:
    """A set of segments like `cloud_of`'s, of zero length, from the (x, y) pixels of a thinned picture."""
    (points,), _, half = centred([pixels.astype(float)])
    chosen = points[np.linspace(0, len(points) - 1, PIECES).round().astype(int)]
    return np.column_stack([chosen, chosen, np.full(PIECES, 1.1 * len(points) / half / PIECES)]).astype(np.float32)


def _longest(strokes: Drawing, count: int) -> Drawing:
    if len(strokes) <= count:
        return strokes
    return [strokes[index] for index in np.sort(np.argsort([-distances(each)[-1] for each in strokes])[:count])]


class Sketch:
    """The Sketch-RNN glyph model. `folder` holds weights from `visavis train sketch`."""

    def __init__(self, folder: Path | None = None) -> None:
        graphs = (load_graph(f"ink_sketch_{part}", folder=folder) for part in _PARTS)
        self._encoder, self._decoder, self._picture, self._prior = graphs

    def encode(self, drawings: Sequence[Drawing]) -> np.ndarray:
        """The latents, (drawings, LATENT). Neither a drawing's position nor its size matters."""
        latents = np.empty((len(drawings), LATENT), np.float32)
        for start in range(0, len(drawings), _BATCH):
            glyphs = [centred(drawing)[0] for drawing in drawings[start : start + _BATCH]]
            clouds, rows = np.stack(list(map(cloud_of, glyphs))), np.stack(list(map(rows_of, glyphs)))
            (latents[start : start + _BATCH],) = self._encoder.run(clouds=clouds, rows=rows)
        return latents

    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """The latent, (LATENT,), of a picture, from the (x, y) of its thinned ink."""
        return self._picture.run(clouds=cloud_of_pixels(pixels)[None])[0][0]

    def decode(self, latents: np.ndarray, temperature: float = 0.0, seed: int = 0) -> list[Drawing]:
        random, count, latents = np.random.default_rng(seed), len(latents), latents.astype(np.float32)
        rows = np.zeros((count, ROWS + 1, 5), np.float32)
        state = np.zeros((2, LAYERS, count, WIDTH), np.float32)
        for step in range(ROWS):
            last = {"rows": rows[:, step, None], "positions": rows[..., :2].sum(1, keepdims=True)}
            fresh = np.array(step == 0, np.float32)
            offsets, pens, state = self._decoder.run(latents=latents, **last, state=state, fresh=fresh)
            if not step:
                pens[..., 2] = -np.inf  # a glyph has at least a dot
            rows[:, step + 1, :2] = sample_mixture(offsets[:, 0], random, temperature)
            rows[np.arange(count), step + 1, 2 + choose(pens[:, 0], random, temperature)] = 1
            if rows[..., 4].any(1).all():
                break
        return [from_stroke5(each[1:]) for each in rows]

    def draw(self, latents: np.ndarray, temperature: float = 0.3, seed: int = 0) -> list[Drawing]:
        """Decode each latent many times, keep the glyph that encodes back nearest to it, and round its bends."""
        glyphs = []
        for number, latent in enumerate(latents):
            tries = self.decode(latent[None].repeat(_TRIES, 0), temperature, seed + number)
            ink = np.array([sum(distances(stroke)[-1] + 1 for stroke in glyph) for glyph in tries])
            best = (forms(self.encode(tries)) @ forms(latent) - _INK_COST * ink).argmax()
            glyphs.append(list(map(_rounded, tries[best])))
        return glyphs

    def sample(self, count: int, like: Drawing | None = None, temperature: float = 0.3, seed: int = 0) -> list[Drawing]:
        """Sample new glyphs from the prior, or variations of the glyph `like`."""
        noise = np.random.default_rng(seed).standard_normal((count, LATENT), np.float32)
        latents = self._prior.run(noise=noise)[0] if like is None else self.encode([like]) + 0.2 * noise
        return self.draw(latents, temperature, seed)

    def interpolate(self, glyphs: Sequence[Drawing], steps: int = 10) -> list[list[Drawing]]:
        """From each glyph to the next, `steps` glyphs along the arc between their latents."""
        rows, share = [], np.linspace(0, 1, steps)[:, None]
        for first, second in itertools.pairwise(self.encode(glyphs)):
            length = (1 - share) * np.linalg.norm(first) + share * np.linalg.norm(second)
            rows.append(self.draw(length * unit((1 - share) * first + share * second)))
        return rows


def forms(latents: np.ndarray) -> np.ndarray:
    """The normalised part of each latent that ignores stroke order and direction. Dot products are similarities."""
    return unit(latents[..., :FORM])


def _rounded(stroke: Stroke) -> Stroke:
    """A smooth curve through the points of a simplified stroke, which keeps sharp corners."""
    steps = np.diff(stroke, axis=0)
    if len(steps) < 2:
        return stroke
    ways, lengths = unit(steps), np.hypot(*steps.T)[:, None]
    gentle = (ways[:-1] * ways[1:]).sum(1, keepdims=True) > _CORNER
    # The handles of cubic Bezier pieces; the shorter neighbour bounds them, so that long lines stay straight.
    handles = gentle * unit(steps[:-1] + steps[1:]) * np.minimum(lengths[:-1], lengths[1:]) / 3
    handles = np.pad(handles, ((1, 1), (0, 0)))
    t = np.linspace(0, 1, 7)[1:, None]
    blend = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    controls = np.stack([stroke[:-1], (stroke + handles)[:-1], (stroke - handles)[1:], stroke[1:]], 1)
    return np.vstack([stroke[:1], *blend @ controls])


class Redrawer:
    """Redraws glyphs with the strokes of `alphabet`, which are moved, scaled and stretched, but never rotated."""

    def __init__(self, sketch: Sketch, alphabet: Sequence[Drawing]) -> None:
        strokes = [stroke for glyph in alphabet for stroke in glyph if np.ptp(stroke, axis=0).any()]
        if not strokes:
            raise VisavisError("it has no strokes to draw with")
        self._sketch, self._strokes = sketch, strokes[:: len(strokes) // _MOST_STROKES + 1]
        self._forms = forms(sketch.encode([[stroke] for stroke in self._strokes]))
        self._shapes, self._boxes = split(self._strokes)

    def redraw(self, glyph: Drawing) -> Drawing:
        return [piece for stroke in glyph for piece in self._nearest(stroke, _MOST_CUTS)]

    def _nearest(self, stroke: Stroke, cuts: int) -> Drawing:
        curve = resampled(stroke, POINTS)
        shape, box = split_curves(curve)
        if not box[2]:
            return [stroke[:1]]
        near = np.argsort(-self._forms @ forms(self._sketch.encode([[stroke]]))[0])[:_SHORTLIST]
        stretch = (np.ptp(shape, axis=0) + 0.05) / (np.ptp(self._shapes[near], axis=1) + 0.05)
        stretch = stretch.clip(1 / _MOST_STRETCH, _MOST_STRETCH)
        errors = chamfer(self._shapes[near] * stretch[:, None], shape)
        best = int(errors.argmin())
        if cuts and errors[best] > _CLOSE_ENOUGH:
            # The alphabet has nothing like it, so it takes two strokes, which meet where it bends most.
            bends = np.hypot(*(curve[:-8] - 2 * curve[4:-4] + curve[8:]).T) * np.hanning(POINTS - 4)[2:-2] ** 0.5
            cut = 4 + int(bends.argmax())
            return self._nearest(curve[: cut + 1], cuts - 1) + self._nearest(curve[cut:], cuts - 1)
        source = self._boxes[near[best]]
        return [joined((self._strokes[near[best]] - source[:2]) / source[2] * stretch[best], box)]


def to_stroke5(strokes: Sequence[Stroke], length: int) -> np.ndarray:
    """Rows of (dx, dy, pen stays down, pen lifts, drawing has ended), cut or padded to (length, 5).

    The first offset is from the origin.
    """
    points = np.concatenate(strokes)
    lifts = np.zeros(len(points))
    lifts[np.cumsum([len(stroke) for stroke in strokes]) - 1] = 1
    kept = min(len(points), length)
    rows = np.zeros((length, 5), np.float32)
    rows[:kept, :4] = np.column_stack([np.diff(points, axis=0, prepend=0), 1 - lifts, lifts])[:kept]
    rows[kept:, 4] = 1
    return rows


def from_stroke5(rows: np.ndarray) -> Drawing:
    """The strokes of stroke-5 rows, up to the first row that marks the end."""
    rows = rows[np.cumsum(rows[:, 4] > 0.5) == 0]
    strokes = np.split(np.cumsum(rows[:, :2], 0), np.flatnonzero(rows[:, 3] > 0.5) + 1)
    return [stroke for stroke in strokes if len(stroke)]
