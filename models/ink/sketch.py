"""Sketch-RNN: glyphs to latents and back. A glyph comes in any units, and goes out from -1 to 1."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...scene.mesh import unit
from ..engine import load_graph
from .glyphs import FORM, LATENT, LAYERS, ROWS, WIDTH, centred, cloud_of, cloud_of_pixels, rows_of
from .planar import Drawing, Stroke, distances, from_stroke5
from .sampling import choose, sample_mixture

_BATCH, _TRIES = 128, 24
_INK_COST = 0.025  # or a scribble would win, since it has a little of every shape
_CORNER = 0.35  # the cosine of the turn past which a bend stays sharp


class Sketch:
    """`folder` holds weights from `visavis train sketch`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._encoder, self._decoder, self._picture, self._prior = (
            load_graph(f"ink_sketch_{name}", folder=folder) for name in ("encoder", "decoder", "picture", "prior")
        )

    def encode(self, drawings: Sequence[Drawing]) -> np.ndarray:
        """(drawings, LATENT). Neither a drawing's position nor its size matters."""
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
        random, count = np.random.default_rng(seed), len(latents)
        rows = np.zeros((count, ROWS + 1, 5), np.float32)
        state = np.zeros((2, LAYERS, count, WIDTH), np.float32)
        for step in range(ROWS):
            offsets, pens, state = self._decoder.run(
                latents=latents.astype(np.float32),
                rows=rows[:, step, None],
                positions=rows[..., :2].sum(1, keepdims=True),
                state=state,
                fresh=np.array(step == 0, np.float32),
            )
            if not step:
                pens[..., 2] = -np.inf  # a glyph has at least a dot
            rows[:, step + 1, :2] = sample_mixture(offsets[:, 0], random, temperature)
            rows[np.arange(count), step + 1, 2 + choose(pens[:, 0], random, temperature)] = 1
            if rows[..., 4].any(1).all():
                break
        return [from_stroke5(each[1:]) for each in rows]

    def draw(self, latents: np.ndarray, temperature: float = 0.3, seed: int = 0) -> list[Drawing]:
        """Decodes each latent many times, and keeps the glyph that encodes back nearest to it, with its bends round."""
        glyphs = []
        for number, latent in enumerate(latents):
            tries = self.decode(latent[None].repeat(_TRIES, 0), temperature, seed + number)
            ink = np.array([sum(distances(stroke)[-1] + 1 for stroke in glyph) for glyph in tries])
            best = (forms(self.encode(tries)) @ forms(latent) - _INK_COST * ink).argmax()
            glyphs.append(list(map(_rounded, tries[best])))
        return glyphs

    def sample(self, count: int, like: Drawing | None = None, temperature: float = 0.3, seed: int = 0) -> list[Drawing]:
        """New glyphs, or other hands' versions of the glyph `like`."""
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
    """The part of each latent that ignores stroke order and direction, at unit length: products are similarities."""
    return unit(latents[..., :FORM])


def _rounded(stroke: Stroke) -> Stroke:
    """A curve through the points that simplification left, for a pen does not draw polygons."""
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
