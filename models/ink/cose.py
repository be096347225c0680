"""CoSE: suggests the next stroke of a drawing, finishes a drawing, and tidies a stroke through its code."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..engine import load_graph
from .planar import Drawing, Stroke, distances, resampled, sample_mixture, spaced

POINTS, CODE = 32, 8
OUTLINE = 8  # points of each decoded stroke that the relational model sees beside its code
MOST_CONTEXT = 20  # strokes that the relational model looks at
_LEAST_SHARE = 0.01  # of the drawing's size: a dot counts as this large
CANDIDATES, DRAWN_POINTS = 48, 48
MOST_ADDED = 24
_SPREAD = 0.3  # of the mixtures' own deviations
_ALIKE, _BASE = 0.3, 0.5  # two strokes are alike within _ALIKE * (_BASE + the smaller's size)
_CLEAR = 0.1  # of its own size: a stroke nearer than this to the ink goes over it
_TIDY_ERROR, _MOST_HALVINGS = 0.025, 5


def split(strokes: Sequence[Stroke]) -> tuple[np.ndarray, np.ndarray]:
    """Split strokes into normalised shapes, (strokes, POINTS, 2), and boxes, (strokes, 3): centre and longer side."""
    return split_curves(np.stack([resampled(stroke, POINTS) for stroke in strokes]))


def split_curves(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split resampled curves, (..., points, 2), into normalised shapes and boxes, as `split` does."""
    low, high = curves.min(-2), curves.max(-2)
    centres, sizes = (low + high) / 2, (high - low).max(-1, keepdims=True)
    shapes = (curves - centres[..., None, :]) / np.where(sizes > 0, sizes, 1)[..., None]
    return shapes.astype(np.float32), np.concatenate([centres, sizes], -1)


def joined(shapes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Put normalised shapes back into their boxes: the inverse of `split_curves`."""
    return shapes * boxes[..., None, 2:] + boxes[..., None, :2]


def frame_of(boxes: np.ndarray) -> np.ndarray:
    """The square box that holds all of a drawing's stroke boxes: (..., strokes, 3) -> (..., 1, 3)."""
    low = (boxes[..., :2] - boxes[..., 2:] / 2).min(-2, keepdims=True)
    high = (boxes[..., :2] + boxes[..., 2:] / 2).max(-2, keepdims=True)
    size = (high - low).max(-1, keepdims=True)
    return np.concatenate([(low + high) / 2, np.where(size > 0, size, 1)], -1)


def to_places(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Normalise boxes to the drawing's `frame`, so that the networks see no position or scale."""
    centres, sizes = (boxes[..., :2] - frame[..., :2]) / frame[..., 2:], boxes[..., 2:] / frame[..., 2:]
    return np.concatenate([centres, np.log(np.maximum(sizes, _LEAST_SHARE)) / 4], -1).astype(np.float32)


def from_places(places: np.ndarray, frame: np.ndarray) -> np.ndarray:
    centres = places[..., :2] * frame[..., 2:] + frame[..., :2]
    return np.concatenate([centres, np.exp(4 * places[..., 2:]) * frame[..., 2:]], -1)


def chamfer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The symmetric Chamfer distance between point sets: (..., n, 2), (..., m, 2) -> (...)."""
    across, down = (first[..., :, None, axis] - second[..., None, :, axis] for axis in (0, 1))
    squares = across * across + down * down
    return (np.sqrt(squares.min(-1)).mean(-1) + np.sqrt(squares.min(-2)).mean(-1)) / 2


class Cose:
    """The CoSE stroke model, in the caller's units. `folder` holds weights from `visavis train cose`."""

    def __init__(self, folder: Path | None = None) -> None:
        graphs = (load_graph(f"ink_cose_{name}", folder=folder) for name in ("encoder", "decoder", "place", "code"))
        self._encoder, self._decoder, self._place, self._code = graphs

    def encode(self, strokes: Sequence[Stroke]) -> tuple[np.ndarray, np.ndarray]:
        """Each stroke's code, (strokes, 8), and box, (strokes, 3): centre and longer side."""
        shapes, boxes = split(strokes)
        return self._encoder.run(shapes=shapes)[0], boxes

    def decode(self, codes: np.ndarray, boxes: np.ndarray, points: int = DRAWN_POINTS) -> np.ndarray:
        """The curves, (strokes, points, 2), for stroke codes and their boxes."""
        return joined(self._shapes(codes, points), boxes)

    def tidy(self, stroke: Stroke, halvings: int = _MOST_HALVINGS) -> Stroke:
        """Smooth a stroke by encoding and decoding it, and keep its ends. An intricate one is done in pieces."""
        stroke = np.asarray(stroke, float)
        codes, boxes = self.encode([stroke])
        if not (size := boxes[0, 2]):
            return stroke[:1]
        curve, true = self.decode(codes, boxes)[0], resampled(stroke, DRAWN_POINTS)
        # Each end is pulled back to where it was, so that strokes which met still meet.
        pull = np.clip(1 - 5 * np.linspace(0, 1, DRAWN_POINTS), 0, 1)[:, None] ** 2
        curve += pull * (true[0] - curve[0]) + pull[::-1] * (true[-1] - curve[-1])
        if not halvings or np.hypot(*(curve - true).T).mean() < _TIDY_ERROR * size:
            return curve
        even = spaced(stroke, distances(stroke)[-1] / 512)
        first, second = (self.tidy(half, halvings - 1) for half in (even[:257], even[256:]))
        return np.concatenate([first, second[1:]])

    def suggest(self, drawing: Sequence[Stroke], count: int = 3, seed: int = 0) -> Drawing:
        """Up to `count` alternatives for the next stroke, likeliest first. `drawing` ends with its newest stroke."""
        context = _context(drawing)
        return self._next(context, count, np.random.default_rng(seed))[0] if context else []

    def complete(self, drawing: Sequence[Stroke], strokes: int | None = None, seed: int = 0) -> Drawing:
        """The strokes that finish `drawing`: none if it looks finished, or as many as `strokes` asks for."""
        context, random = _context(drawing), np.random.default_rng(seed)
        added: Drawing = []
        unfinished = 1.0
        while context and len(added) < (MOST_ADDED if strokes is None else strokes):
            (best,), done = self._next(_context(context + added) or context, 1, random)
            # Whoever asks thinks it unfinished, so the model must be surer at first.
            unfinished *= 1 - (done if added else done**3)
            # Stop about where half of people would have stopped, but only where some would: not at half an arrow.
            if strokes is None and unfinished < 0.55 and done > 0.2:
                break
            added.append(best)
        return added

    def _next(self, figure: Drawing, count: int, random: np.random.Generator) -> tuple[Drawing, float]:
        shapes, boxes = split(figure)
        (codes,) = self._encoder.run(shapes=shapes)
        frame, newest = frame_of(boxes), np.arange(len(codes)) == len(codes) - 1
        context = {
            "strokes": np.column_stack([codes, self._shapes(codes, OUTLINE).reshape(len(codes), -1), newest])[None],
            "places": to_places(boxes, frame)[None],
            "absent": np.zeros((1, len(codes)), np.float32),
        }
        tokens, where, done = self._place.run(**context)
        places = typical(where.repeat(CANDIDATES, 0), random)
        each = {name: value.repeat(CANDIDATES, 0) for name, value in (context | {"tokens": tokens}).items()}
        (what,) = self._code.run(**each, target=places)
        curves = self.decode(typical(what, random), from_places(places.astype(float), frame))
        framed, drawn = ((each - frame[:, :2]) / frame[:, 2:] for each in (curves, joined(shapes, boxes)))
        return list(curves[representatives(framed, drawn, count)]), float(1 + np.tanh(done[0] / 2)) / 2

    def _shapes(self, codes: np.ndarray, points: int) -> np.ndarray:
        return self._decoder.run(codes=codes.astype(np.float32), times=np.linspace(0, 1, points, dtype=np.float32))[0]


def representatives(curves: np.ndarray, drawn: np.ndarray, count: int) -> list[int]:
    """Choose `count` of the sampled `curves` that best cover the others and do not overlap what is `drawn`.

    Both are (strokes, points, 2), in a drawing one unit across. Each next choice adds most to what those before it
    cover, so no two are alike.
    """
    from scipy.spatial import KDTree  # slow to load, and tidying does without

    coarse = curves[:, np.linspace(0, curves.shape[1] - 1, 10).round().astype(int)].astype(np.float32)
    sizes = np.ptp(coarse, axis=1).max(-1)
    clear = KDTree(drawn.reshape(-1, 2)).query(coarse)[0].mean(-1) / (_CLEAR * sizes + 1e-9)
    # Small strokes all lie near one another, and would always win if nearness were not measured by size.
    likeness = np.exp(-chamfer(coarse[:, None], coarse[None]) / (_ALIKE * (_BASE + np.minimum.outer(sizes, sizes))))
    likeness *= np.minimum(clear, 1)[:, None] ** 2
    chosen, covered = [], np.zeros(len(curves))
    for _ in range(min(count, len(curves))):
        gains = np.maximum(likeness - covered, 0).sum(1)
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen


def typical(mixture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sample a mixture with its components narrowed: any component may be chosen, but the draw is near its mean."""
    narrowed, size = mixture.copy(), (mixture.shape[-1] - 1) // 2
    narrowed[..., 1 + size : 1 + 2 * size] += np.log(_SPREAD)
    return sample_mixture(narrowed, random)


def _context(drawing: Sequence[Stroke]) -> Drawing:
    """The newest stroke and those that form one figure with it, in their order. A board may hold many figures.

    A lone dot is none, since it gives no scale.
    """
    if not len(drawing):
        return []
    points, starts = np.concatenate(drawing), np.cumsum([0, *map(len, drawing[:-1])])
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    sizes, gaps = (high - low).max(1), np.full(len(drawing), np.inf)
    chosen = [len(drawing) - 1]
    while len(chosen) < MOST_CONTEXT:
        apart = np.maximum(low - high[chosen[-1]], low[chosen[-1]] - high)
        gaps = np.minimum(gaps, np.maximum(apart[:, 0], apart[:, 1]).clip(0))
        reach = 2 * np.maximum(sizes, (high[chosen].max(0) - low[chosen].min(0)).max())
        # The stroke before the newest belongs with it from further off, as the first eye does with the second.
        reach[-2:] *= 5
        free = np.where(gaps <= reach, gaps, np.inf)
        free[chosen] = np.inf
        if np.isinf(free.min()):
            break
        chosen.append(len(free) - 1 - int(free[::-1].argmin()))
    lone = (high[chosen].max(0) == low[chosen].min(0)).all()
    return [] if lone else [np.asarray(drawing[index], float) for index in sorted(chosen)]
