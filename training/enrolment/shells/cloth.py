"""The top: a copy of the neck, trunk and sleeves with a picture of its own, filmed in front and quilted elsewhere."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy.sparse
from scipy.ndimage import distance_transform_edt, median_filter

from ....scene.avatar import Look, ShellLayer
from ....scene.mesh import face_normals, smoothstep, vertex_normals, welded
from ....scene.pose import between
from ...common.meshes import laplacian, smooth_field
from ...common.template import Garment, Part, Template
from ..frames.masks import blurred_within, tone_gap, tones, usual_colour
from ..frames.matting import CLOTH, HAIR, Cutout, likelihood, spread_out
from .quilting import patches, pattern_of, patterned, quilted
from .sheet import MARGIN_PX, Painted, Sheet, Sighting

_LIFT_M = 0.002  # off the neck, which moves a little with the jaw
_FINEST_PER_M, _BACK_SHARE = 1000, 0.55
_PATCH_M = (0.05, 0.05)
_CLOSINGS = (0.55, 3.2)  # how many of its half-widths below the picture an opening closes: over skin, and over a shirt
_BAND_M, _EDGE_M = 0.007, 0.009  # the second is a width along the outline, where cloth has the wall's light


@dataclass(frozen=True, eq=False)
class _Half:
    """The front or the back of the top."""

    sheet: Sheet
    chosen: np.ndarray  # a mask of the top's faces
    rows: np.ndarray  # each of the sheet's vertices, in the figure
    texels_per_m: float


@dataclass(frozen=True, eq=False)
class _Filmed:
    """What is known of a half's texels."""

    colours: np.ndarray
    known: np.ndarray  # from 0 to 1
    worn: np.ndarray  # known to be cloth
    inset: np.ndarray  # 0 at the picture's edge


class Top:
    def __init__(self, template: Template, look: Look, below_neckline_m: np.ndarray, sighting: Sighting) -> None:
        figure, self._look, self._sighting = look.figure, look, sighting
        on_body = (template.body_garment[template.body_faces] == Garment.TOP).all(1)
        self._is_top = np.r_[template.face_part == Part.TORSO, on_body]
        self._faces = welded(figure.vertices)[np.r_[look.faces, figure.faces][self._is_top]]
        bust, body = template.seams[1], (0, len(figure.vertices) - len(look.uvs))
        self._on_head = np.pad(template.head_share[bust], body)
        self._below_m = np.pad(below_neckline_m[bust], body, constant_values=1)

    def painted(self) -> tuple[list[Painted], np.ndarray]:
        """The front and the back, and `Shells.covered`."""
        cutout, in_front = self._sighting.cutout, self._look.figure.normals[self._faces, 2].mean(1) > -0.1
        texels_per_m = min(1.25 * cutout.px_per_m, _FINEST_PER_M)
        front, back = self._half(in_front, 1, texels_per_m), self._half(~in_front, -1, _BACK_SHARE * texels_per_m)
        filmed, pictured = self._filmed(front.sheet)
        self._below_m = np.maximum(self._below_m, self._below_collar_m(front, filmed))
        main = self._main_colour(cutout)
        field = self._broad_colours(front, filmed, main)
        filmed = _closed(filmed, pictured, front, main, np.median(cutout.colours[cutout.face > 0.5], axis=0))
        nothing = np.zeros(back.sheet.size[::-1], np.float32)
        unseen = _Filmed(np.dstack([nothing] * 3), nothing, nothing, nothing)
        inside = cutout.alpha * cutout.materials[..., CLOTH] * self._sighting.usable
        inside = smoothstep(0.85, 0.95, inside * _like(cutout.colours, main, cutout.px_per_m))
        inside = cv2.erode(inside, cutout.square(0.006))
        parts = [self._painted(half, known, main, field, inside) for half, known in ((front, filmed), (back, unseen))]

        covered, tops = np.zeros(len(self._is_top), np.uint8), np.flatnonzero(self._is_top)
        for half, part in zip((front, back), parts, strict=True):
            solid = half.sheet.about_vertices(1 - part.picture[..., 3]) < 0.002  # so also where texels are shared
            solid &= half.sheet.vertices[:, 1] < -0.17
            covered[tops[half.chosen]] = solid[half.sheet.faces].all(1)
        return parts, covered

    def _half(self, chosen: np.ndarray, towards: int, texels_per_m: float) -> _Half:
        """The `chosen` faces, flattened as seen from in front (1) or from behind (-1)."""
        figure, (rows, corners) = self._look.figure, np.unique(self._faces[chosen], return_inverse=True)
        lifts_m, faces = _LIFT_M * smoothstep(-0.39, -0.2, figure.vertices[:, 1:2]), corners.reshape(-1, 3)
        vertices = (figure.vertices + lifts_m * vertex_normals(figure.vertices, self._faces))[rows]
        flat = _flattened(vertices, faces, towards) * (towards, -1) * texels_per_m
        normals, texels = figure.normals[rows].astype(np.float32), flat - flat.min(0) + MARGIN_PX
        sheet = Sheet(vertices, normals, faces, texels, figure.bones[rows], figure.weights[rows])
        return _Half(sheet, chosen, rows, texels_per_m)

    def _filmed(self, front: Sheet) -> tuple[_Filmed, np.ndarray]:
        """The front view's colours at each texel, with where they hold; and which texels are in frame at all."""
        cutout, (places, facing, seen) = self._sighting.cutout, self._sighting.of(front)
        hair = cv2.dilate(cutout.materials[..., HAIR] * cutout.alpha, np.ones((5, 5)))
        stray = cv2.blur(cv2.dilate(hair, cutout.square(0.012)), (5, 5))  # hair's ends would be scribbles on the cloth
        hair = np.maximum(hair, stray * cutout.materials[..., CLOTH])
        alpha = cv2.blur(cv2.erode(cutout.alpha, near := cutout.square(_EDGE_M)), near.shape)
        bare = (alpha * (1 - cv2.blur(cutout.face, (5, 5)))) ** 2 * (1 - hair)
        seen *= cutout.read(bare, places).clip(0, 1) * smoothstep(0.1, 0.35, facing)
        worn = seen * smoothstep(0.6, 0.95, cutout.read(cutout.materials[..., CLOTH], places))
        inset = cutout.read(self._sighting.inset, places).clip(0, 1)
        filmed = _Filmed(cutout.read(cutout.colours, places), seen, worn, inset)
        return filmed, cutout.read(np.ones_like(hair), places) > 0.99

    def _below_collar_m(self, front: _Half, filmed: _Filmed) -> np.ndarray:
        """How far each vertex lies below a filmed collar, carried round the back. It would else end in a spike."""
        (x, y, z), worn = self._look.figure.vertices.T, front.sheet.chart.from_vertices(front.sheet.vertices)
        worn = worn[(filmed.worn > 0.5) & front.sheet.chart.used & (np.abs(np.abs(worn[..., 0]) - 0.06) < 0.025)]
        tips = []
        for own in (worn[worn[:, 0] < 0], worn[worn[:, 0] > 0]):
            high = own[own[:, 1] > np.quantile(own[:, 1], 0.995) - 0.002] if len(own) else [(0, -0.3, 0)]
            tips.append(np.mean(high, axis=0))
        # Under hair, or on one side only, it may be a lock.
        heights_m = np.minimum(np.array(tips)[:, 1], min(tip[1] for tip in tips) + 0.015)
        ahead_m = (z - np.interp(x, (-0.05, 0.05), np.array(tips)[:, 2])).clip(0)
        return np.interp(x, (-0.05, 0.05), heights_m) - y - 2 * ahead_m - 0.15 * (-0.08 - z).clip(0)

    def _main_colour(self, cutout: Cutout) -> np.ndarray:
        worn = cutout.alpha * cutout.clear * cutout.materials[..., CLOTH] ** 4
        if worn.sum() > (0.03 * cutout.px_per_m) ** 2:
            # A print of the same brightness must not be mixed in, so only what is like the commonest cloth counts.
            broad = cv2.blur(cutout.colours, cutout.square(0.015).shape)[::4, ::4].reshape(-1, 3)
            weights, looks = worn[::4, ::4].ravel(), tones(broad)
            commonest = broad[(weights * likelihood(looks * 0.4, looks * 0.4, weights)).argmax()]
            weights = weights * (0.01 + smoothstep(0.7, 0.4, tone_gap(broad, commonest)))
            return usual_colour(cutout.colours[::4, ::4].reshape(-1, 3), weights)
        figure, count = self._look.figure, len(self._look.uvs)
        return np.median(figure.colours[figure.vertices[:count, 1].argsort()[:100], :3], axis=0)

    def _broad_colours(self, front: _Half, filmed: _Filmed, main: np.ndarray) -> np.ndarray:
        """The cloth's smooth colour at each of the figure's vertices: as filmed, fading to the `main` colour."""
        count = len(self._look.figure.vertices)
        means, trust, energy = np.zeros((count, 3)), np.zeros(count), laplacian(self._faces, count)

        def spread(weights: np.ndarray, fade: float) -> np.ndarray:
            means[front.rows], trust[front.rows] = front.sheet.chart.to_vertices(filmed.colours, 8 * weights)
            return main + smooth_field(energy, trust + fade, (means - main) * (trust / (trust + fade))[:, None])

        # A collar's colour goes on round the neck. Lower down, only the main cloth's shade spreads.
        collar = smoothstep(0.022, 0.012, self._below_m) * (self._look.figure.vertices[:, 1] > -0.17)
        plain = spread(filmed.worn * _like(filmed.colours, main, front.texels_per_m), 0.05)
        return plain + collar[:, None] * (spread(filmed.worn, 0.002) - plain)

    def _painted(
        self, half: _Half, filmed: _Filmed, main: np.ndarray, field: np.ndarray, inside: np.ndarray
    ) -> Painted:
        """`inside` is where the front view shows only the main cloth, from which the quilt is cut."""
        cutout, chart, texels_per_m = self._sighting.cutout, half.sheet.chart, half.texels_per_m
        pieces = patches(cutout.colours, inside, cutout.px_per_m, texels_per_m, _PATCH_M, combed=False)
        peaks = np.abs(pieces).max((1, 2, 3))
        pieces = pieces[peaks <= 1.4 * np.quantile(peaks, 0.1)]  # a weave is in every piece, and a seam is not
        plain = filmed.worn * _like(filmed.colours, main, texels_per_m)
        pattern = pattern_of(filmed.colours, plain + 0.02 * filmed.worn, texels_per_m)[1]
        guess = patterned(chart.from_vertices(field[half.rows]), quilted(pattern, plain, chart.used, pieces))
        guess = _joined(guess, filmed, texels_per_m)
        # Bare skin is taken only low on the neck, since above that it moves with the jaw.
        firm = chart.from_vertices(smoothstep(0.7, 0.3, self._on_head[half.rows]))
        shown = filmed.known * np.maximum(firm, filmed.worn)
        alpha = shown + (1 - filmed.known) * smoothstep(-0.001, 0.002, chart.from_vertices(self._below_m[half.rows]))
        # It gives way to the guess before the picture ends, or that edge would be a line. Pale cloth passes for skin.
        low = smoothstep(0.01, 0.03, chart.from_vertices(self._below_m[half.rows]))
        shown *= 1 - np.maximum(filmed.worn, low * smoothstep(0.7, 0.45, tone_gap(filmed.colours, guess))) * (
            1 - filmed.inset
        )
        colours = guess + (shown / (alpha + 1e-6))[..., None] * (filmed.colours - guess)
        lit = smoothstep(0.5, 0.0, half.sheet.about_vertices(cv2.blur(filmed.known, (41, 41))))
        if (known := filmed.known > 0.5).any():  # light that began at the picture's edge would show as a band
            lit *= 1 - half.sheet.about_vertices(smoothstep(0.16, 0, distance_transform_edt(~known, 1 / texels_per_m)))
        lit *= smoothstep(-0.14, -0.2, half.sheet.vertices[:, 1])
        return Painted(ShellLayer.CLOTH, half.sheet, np.dstack([colours, alpha]), lit=lit)


def _joined(guess: np.ndarray, filmed: _Filmed, texels_per_m: float) -> np.ndarray:
    """`guess` with the shade of the cloth beside it, so that the edge of what was filmed does not show."""
    alike = filmed.worn * smoothstep(0.7, 0.45, tone_gap(filmed.colours, guess))
    if alike.max() < 0.5:
        return guess
    change = spread_out(filmed.colours - guess, alike, 0.008 * texels_per_m)
    reach = smoothstep(0.05, 0.0, distance_transform_edt(alike < 0.5, 1 / texels_per_m))
    return guess + reach[..., None] * change.clip(-0.2 * guess, 0.2 * guess)


def _like(colours: np.ndarray, main: np.ndarray, px_per_m: float) -> np.ndarray:
    """From 0 to 1: whether each pixel belongs to the cloth whose colour, seen from afar, is `main`."""
    return smoothstep(0.42, 0.22, tone_gap(cv2.blur(colours, (int(0.015 * px_per_m) | 1,) * 2), main))


def _flattened(vertices: np.ndarray, faces: np.ndarray, towards: int) -> np.ndarray:
    """Lay a surface flat with little stretch: each triangle is turned to face along Z, and the edges are reconciled."""
    along = np.array([0.0, 0, towards])
    turns = between(face_normals(vertices, faces) + 1e-9 * along, along)
    starts, ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    wanted = ((vertices[ends] - vertices[starts]).reshape(-1, 3, 3) @ turns.mT).reshape(-1, 3)[:, :2]
    numbers = np.tile(np.arange(len(starts)), 2)
    steps = scipy.sparse.csr_array((np.repeat([-1.0, 1], len(starts)), (numbers, np.r_[starts, ends])))
    anchor = np.full(len(vertices), 2e-3)
    return smooth_field(steps.T @ steps, anchor, vertices[:, :2] + steps.T @ wanted / anchor[:, None])


def _closed(filmed: _Filmed, pictured: np.ndarray, front: _Half, main: np.ndarray, skin: np.ndarray) -> _Filmed:
    """Close a neckline that runs out of the picture: bare skin in a curve, and a shirt and tie in a V."""
    colours, seen, chart, texels_per_m = filmed.colours, filmed.known, front.sheet.chart, front.texels_per_m
    across_m, band = chart.from_vertices(front.sheet.vertices[:, 0]), int(_BAND_M * texels_per_m)
    last = np.flatnonzero((pictured & (np.abs(across_m) < 0.01) & chart.used).any(1)).max(initial=0) - band - 1
    plain = _like(colours, main, texels_per_m / 5) * seen
    other = (seen - plain)[last] * (np.abs(across_m[last]) < 0.1) > 0.5
    if last < band or other.sum() < 0.02 * texels_per_m:
        return filmed
    (left, right), usual = np.flatnonzero(other)[[0, -1]], usual_colour(colours[last, other], seen[last, other], 0.65)
    # A neckline is in the middle, and open all the way up. A stripe, a print or a hand is not.
    middle = np.s_[:, (2 * left + right) // 3 : (left + 2 * right) // 3 + 1]
    crossed = plain[middle].mean(1) > 0.7 * seen[middle].mean(1) + 0.05
    if across_m[last, left] > -0.01 or across_m[last, right] < 0.01 or crossed.sum() > 0.002 * texels_per_m:
        return filmed
    unlike_skin = np.linalg.norm((tones(usual) - tones(skin))[1:]) > 0.3
    shirt, half = bool(unlike_skin and filmed.worn[last, other].mean() > 0.3), (right - left) / 2
    down = np.arange(len(seen) - last)[:, None] / (half * _CLOSINGS[shirt])
    off, opened = np.abs(np.arange(seen.shape[1]) - left - half) / half, np.zeros_like(seen)
    opened[last:] = smoothstep(1.5, -1.5, half * ((off + down if shirt else np.hypot(off, down)) - 1))
    opened *= 1 - seen
    # Where the chin hides the opening, it has the colour of what shows beside it.
    rows = np.s_[last - band : last + 1]
    kind = filmed.worn if shirt else seen * (1 - plain)
    shows = smoothstep(0.5, 0.95, kind[rows].mean(0) * (off < 1))[None] + 1e-3
    usual = usual_colour(colours[last, other], kind[last, other], 0.85 if shirt else 0.65)
    strip = usual + (shows[..., None] > 0.01) * (np.median(colours[rows], axis=0) - usual)
    strip = median_filter(strip, (1, band + 1, 1))  # a tie keeps its edges, and its pattern makes no streaks
    strip = blurred_within(strip, shows + 0.01 * (off < 1), (0.0008 if shirt else 0.005) * texels_per_m)
    # It starts with the shade of the last rows, or the picture's edge would show as a line.
    fade = smoothstep(0.03, 0.008, np.abs(np.arange(len(seen)) - last) / texels_per_m)[:, None, None]
    beside = seen**4 * (smoothstep(0.5, 0.25, tone_gap(colours, strip)) if shirt else 1)
    strip = strip + fade * spread_out((colours - strip).astype(np.float32), beside, 0.002 * texels_per_m)
    # A throat or a chin that runs out of the picture within a shirt closes in a curve too.
    if shirt and len(bare := np.flatnonzero((filmed.worn[last] < 0.5) & (off < 0.9))) > 2 * band:
        across, below = (np.arange(len(off)) - np.median(bare)) / len(bare), np.arange(len(seen))[:, None] - last
        throat = smoothstep(1.5, -1.5, below - 1.2 * len(bare) * (0.22 - across**2))[..., None]
        strip += throat * (np.median(colours[rows, bare], axis=(0, 1)) - strip)
    colours = colours + (opened / (opened + seen + 1e-6))[..., None] * (strip - colours)
    inset = np.maximum(filmed.inset, off < 1)  # what is carried on must not fade
    return replace(filmed, colours=colours.astype(np.float32), known=seen + opened, inset=inset)
