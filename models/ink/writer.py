"""Makes glyphs with the writing network, all of a batch at once, each joined one from where the last left off."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ..engine import load_graph
from .planar import Drawing, Stroke, accented, distances, leaving_stroke, numbered, parts_of, sample_mixture, spaced
from .reader import Line
from .style import Style, joins_of, measured

DOWN, LIFTED, ENDED = range(3)
PEN_STATES = 3
STEP = 0.125  # between points on a straight stretch, in heights of a capital
MOST_POINTS, MEMORY = 56, 224
_OUTLINE_POINTS = 40
OUTLINE_SIZE = 5 * _OUTLINE_POINTS + 1
_FINE, _PER_RADIAN, _DOT, _TICK = 0.02, 0.075, 0.13, [[0.01, -0.02], [-0.01, 0.02]]
CONTEXT_SIZE, _NEATENING = 5, 0.3
_VARIETY, _MOST_EXAMPLES, _MOST_LINES = 0.1, 300, 30


def pen_path(glyph: Drawing) -> np.ndarray:
    """A glyph as (MOST_POINTS, 3) rows of x, y and pen state, padded with the last. Points are closer in bends."""
    strokes = [_steadied(stroke) for stroke in glyph[: MOST_POINTS // 4]]
    efforts = [_effort(stroke) for stroke in strokes]
    step = max(STEP, sum(effort[-1] for effort in efforts) / (MOST_POINTS - 2 * len(strokes)))
    parts = []
    for stroke, effort in zip(strokes, efforts, strict=True):
        wanted = np.linspace(0, effort[-1], int(np.ceil(effort[-1] / step)) + 1)
        x, y = (np.interp(wanted, effort, axis) for axis in stroke.T)
        parts.append(np.column_stack([x, y, np.where(wanted == wanted[-1], LIFTED, DOWN)]))
    rows = np.concatenate(parts)[:MOST_POINTS]
    rows[-1, 2] = ENDED
    return rows[np.minimum(np.arange(MOST_POINTS), len(rows) - 1)].astype(np.float32)


def path_lengths(paths: np.ndarray) -> np.ndarray:
    return np.minimum((paths[..., 2] != ENDED).sum(-1) + 1, paths.shape[-2])


def outlines(paths: np.ndarray, overrun: np.ndarray | float = 0.0) -> np.ndarray:
    """The encoder's view of (glyphs, MOST_POINTS, 3) paths: each stretched to one length, (glyphs, OUTLINE_SIZE).

    `overrun` lengthens or shortens each at its two ends by so many points, as a letter cut from a word may be.
    """
    lengths, shares = path_lengths(paths)[:, None], np.linspace(0, 1 - 1e-6, _OUTLINE_POINTS)
    along = shares * (lengths - 1) + np.broadcast_to(overrun, (len(paths), 2)) @ [shares - 1, shares]
    glyph, index = np.arange(len(paths))[:, None], along.astype(int).clip(0, np.maximum(lengths - 2, 0))
    before = paths[glyph, index]
    steps = paths[glyph, index + 1, :2] - before[..., :2]
    places = before[..., :2] + steps * (along - index)[..., None]
    places -= places.mean(1, keepdims=True) * [1, 0] - [0, 0.35]
    points = np.concatenate([4 * places, np.tanh(steps / STEP), 2 * (before[..., 2:] == LIFTED)], -1)
    return np.column_stack([points.reshape(len(paths), -1), lengths / 12 - 2]).astype(np.float32)


def path_strokes(path: np.ndarray) -> Drawing:
    """The smooth strokes through a path's points. A dot is a short tick, which every program draws."""
    rows = path[: path_lengths(path)]
    strokes = np.split(rows[:, :2], np.flatnonzero(rows[:-1, 2] == LIFTED) + 1)
    return [rounded(stroke) if len(stroke) > 1 else np.add(stroke, _TICK) for stroke in strokes]


def rounded(points: Stroke | Sequence[Sequence[float]], halvings: int = 2) -> Stroke:
    """A curve through the points, by four-point subdivision."""
    curve = np.asarray(points, float)
    for _ in range(halvings if len(curve) > 2 else 0):
        padded = np.concatenate([2 * curve[:1] - curve[1:2], curve, 2 * curve[-1:] - curve[-2:-1]])
        finer = np.empty((2 * len(curve) - 1, 2))
        finer[::2], finer[1::2] = curve, (9 * (curve[:-1] + curve[1:]) - padded[:-3] - padded[3:]) / 16
        curve = finer
    return curve


def _steadied(stroke: Stroke) -> Stroke:
    if np.ptp(stroke, axis=0).max() < _DOT:
        return stroke.mean(0, keepdims=True)
    fine = spaced(stroke, max(_FINE, distances(stroke)[-1] / 1000))
    return cv2.GaussianBlur(fine, (1, 7), 1.3, borderType=cv2.BORDER_REPLICATE)


def _effort(stroke: Stroke) -> np.ndarray:
    if len(stroke) < 3:
        return distances(stroke)
    steps = np.diff(stroke[:, 0] + 1j * stroke[:, 1])
    turns = np.convolve(np.abs(np.angle(steps[1:] * steps[:-1].conj())), [0.5, 0.5])
    return distances(stroke) + _PER_RADIAN * np.concatenate([[0], np.cumsum(turns)])


def contexts(joined: np.ndarray, running_on: np.ndarray, places: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """What the network is told of each glyph's joins: whether there are any, and how the pen arrives."""
    arrival = np.column_stack([4 * places[:, 1] + 1, headings / (np.hypot(*headings.T)[:, None] + 1e-6)])
    return np.column_stack([joined, running_on, arrival * joined[:, None]]).astype(np.float32)


class Writer:
    def __init__(self, folder: Path | None = None) -> None:
        parts = ("encoder", "prior", "pen")
        self._encoder, self._prior, self._pen = (load_graph(f"ink_writer_{part}", folder=folder) for part in parts)

    def style_of(self, lines: Sequence[Line]) -> Style:
        """Estimate a style from lines in any units, each with a letter or a digit."""
        posture, letters = measured(lines := lines[:_MOST_LINES])
        clear = [each for each in letters if each.sure and (each.text not in "ij" or len(each.ink) > 1)]
        letters = sorted(clear or letters, key=lambda each: -each.clarity)[:_MOST_EXAMPLES]
        numbers, paths = numbered([each.text for each in letters]), np.stack([pen_path(each.ink) for each in letters])
        forms, votes, *_ = self._encoder.run(outlines=outlines(paths), characters=numbers.astype(np.float32))
        return Style(votes.mean(0), numbers, forms, joins_of(lines), posture)

    def latents(
        self, text: Sequence[str], style: Style, random: np.random.Generator, boldness: float = 0
    ) -> np.ndarray:
        """Choose each character's content, form and style: a form that the style has shown, or else its likeliest.

        With `boldness`, up to 1, forms are drawn more freely, and those shown are more often set aside.
        """
        numbers, codes = numbered([parts_of(each)[0] for each in text]), np.tile(style.code, (len(text), 1))
        mixture, content = self._prior.run(characters=numbers.astype(np.float32), styles=codes)
        mixture[..., 0] *= _VARIETY / max(boldness, 1e-3)
        forms = sample_mixture(mixture, random, _VARIETY)
        for index, number in enumerate(numbers):
            if len(shown := np.flatnonzero(style.characters == number)[:4]) and random.random() >= boldness:
                # A form is drawn a little towards the nearest usual one. No hand writes a letter twice alike.
                own, usual = style.forms[random.choice(shown)], mixture[index, :, 1 : 1 + forms.shape[1]]
                nearest = usual[np.square(usual - own).sum(1).argmin()]
                forms[index] = own + _NEATENING * (nearest - own) + random.normal(0, 0.04, len(own))
        return np.column_stack([content, forms, codes])

    def glyphs(self, text: Sequence[str], latents: np.ndarray, joined: np.ndarray, style: Style) -> list[Drawing]:
        """A glyph for each character, about x = 0. One that is `joined` starts level with the end of the one before."""
        running_on, chosen = np.append(joined[1:], False), list(range(len(text)))
        arrivals, glyphs = np.tile([[[0, -0.2], [0.1, -0.26]]], (len(text), 1, 1)), [Drawing()] * len(text)
        # A letter's end hardly depends on its start, so a second pass can start each where the first one's ended.
        for _ in range(1 + joined.any()):
            told = contexts(joined, running_on, arrivals[:, 1], arrivals[:, 1] - arrivals[:, 0])
            for index, path in zip(chosen, self._drawn(np.column_stack([latents, told])[chosen]), strict=True):
                glyphs[index] = glyph = path_strokes(path)
                if running_on[index]:
                    end = glyph[leaving_stroke(parts_of(text[index])[0], glyph)]
                    arrivals[index + 1] = end[[-min(4, len(end)), -1]]
            chosen = np.flatnonzero(joined).tolist()
        if marked := [(index, *parts_of(each)) for index, each in enumerate(text) if parts_of(each)[1]]:
            plans = self.latents([accent for *_, accent in marked], style, np.random.default_rng(0))
            paths = self._drawn(np.pad(plans, ((0, 0), (0, CONTEXT_SIZE))))
            for (index, base, _), path in zip(marked, paths, strict=True):
                glyphs[index] = accented(base, glyphs[index], path_strokes(path))
        return glyphs

    def _drawn(self, latents: np.ndarray) -> np.ndarray:
        """Decode latents to pen paths."""
        paths, latents = np.full((len(latents), MOST_POINTS, 3), ENDED, np.float32), latents.astype(np.float32)
        going, memory = np.arange(len(latents)), np.zeros((2, len(latents), MEMORY), np.float32)
        seen = np.tile(np.array([0, 0, 1, 0], np.float32), (len(latents), 1))
        for count in range(MOST_POINTS):
            offsets, logits, memory = self._pen.run(latents=latents[going], seen=seen[:, None], memory=memory)
            step = STEP * offsets[np.arange(len(going)), 0, offsets[:, 0, :, 0].argmax(1), 1:3]
            paths[going, count] = rows = np.column_stack([seen[:, :2] + step, logits[:, 0].argmax(1)])
            seen[:, :2], seen[:, 2], seen[:, 3] = rows[:, :2], rows[:, 2] == LIFTED, count + 1
            if not (more := rows[:, 2] != ENDED).any():
                break
            going, seen, memory = going[more], seen[more], np.ascontiguousarray(memory[:, more])
        return paths
