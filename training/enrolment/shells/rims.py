"""Traces the rims, bridge and end pieces of glasses in a picture of the plane in front of the eyes."""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter

from ....scene.mesh import smoothstep

TEXEL_M = 0.0005  # a texel
_LEFT_M, _TOP_M, FRONT_SIZE = -0.08, 0.035, (321, 171)  # of the front's picture
_CHEEKS, _TONE_WEIGHTS = np.s_[110:140:2, 90:230:2], (1.6, 0.5, 0.5)
_HALF_WIDTHS = np.array([1, 2, 3, 5, 7])  # of a line, in texels
_LENS_DROP, _LENS_REACH = 0.08, np.array([0.38, 0.27])  # of a usual lens, as shares of the distance between the eyes
_ANGLES, _OFF_M = np.linspace(0, 2 * np.pi, 72, endpoint=False), np.arange(-0.01, 0.012, TEXEL_M)
_WAVES = np.array([_ANGLES * 0 + 1, np.cos(_ANGLES), np.sin(_ANGLES), np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)])
_OUTLINES = np.array(list(itertools.product(range(-8, 11, 2), *[range(-6, 7, 2)] * 3, (-2, 0, 2)))) @ _WAVES  # in steps


@dataclass(frozen=True, eq=False)
class FrameLine:
    """A rim, the bridge or an end piece, in the front's picture."""

    texels: np.ndarray  # (n, 2)
    half_widths: np.ndarray  # (n,) in texels
    contrasts: np.ndarray  # (n,)


def in_metres(texels: np.ndarray) -> np.ndarray:
    return texels * (TEXEL_M, -TEXEL_M) + (_LEFT_M, _TOP_M)


def in_texels(places_m: np.ndarray) -> np.ndarray:
    return (places_m - (_LEFT_M, _TOP_M)) / (TEXEL_M, -TEXEL_M)


def sampled(picture: np.ndarray, texels: np.ndarray) -> np.ndarray:
    """`picture` at `texels`, which are (n, 2) or (rows, columns, 2)."""
    places = texels.reshape(len(texels), -1, 2).astype(np.float32)
    read = cv2.remap(picture.astype(np.float32), places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return read.reshape(*texels.shape[:-1], *picture.shape[2:])


def frame_lines(looks: np.ndarray, trust: np.ndarray, eyes_m: np.ndarray) -> list[FrameLine]:
    """The left rim and the right, the bridge, and the two end pieces, in a picture of `tones`."""
    ways, apart_m = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)], np.ptp(eyes_m[:, 0])
    usual_m = apart_m * (np.abs(ways / _LENS_REACH) ** 2.8).sum(1) ** (-1 / 2.8)
    rays_m = apart_m * np.array([0.5, -_LENS_DROP]) + ways[:, None] * (usual_m[:, None] + _OFF_M)[..., None]
    strips = [in_texels(eyes_m.mean(0) + rays_m * (side, 1)) for side in (1, -1)]
    votes = [np.sqrt(_ridges(looks, strip).max(0).clip(max=0.14)) * sampled(trust, strip) for strip in strips]
    # Each lens is the other's mirror image. The best plain outline for both keeps the tracing off lids and hair.
    both, usual = maximum_filter1d(np.array(votes), 3, axis=2).sum(0), np.abs(_OFF_M).argmin()
    gathered = np.take_along_axis(both.T, np.rint(usual + _OUTLINES).astype(int).clip(0, len(_OFF_M) - 1), 0)
    plain = _OUTLINES[(gathered - 0.0008 * _OUTLINES**2).sum(1).argmax()]
    near = 0.3 * both - 0.006 * (np.arange(len(_OFF_M)) - usual - plain[:, None]) ** 2
    rims = [_traced(looks, strip, own + near, closed=True) for strip, own in zip(strips, votes, strict=True)]
    widest = np.minimum(rims[0].half_widths, rims[1].half_widths) + 1
    rims = [replace(rim, half_widths=np.minimum(rim.half_widths, widest)) for rim in rims]
    across_m = np.array([side * in_metres(rim.texels)[:, 0] for rim, side in zip(rims, (1, -1), strict=True)])
    inner, outer = across_m.min(1), across_m.max(1)

    def level(start_m: float, end_m: float, heights_m: tuple[float, float]) -> FrameLine:
        across_m, up_m = np.linspace(start_m, end_m, 12), np.arange(*heights_m, TEXEL_M)
        strip = in_texels(np.dstack(np.meshgrid(across_m, up_m, indexing="ij")))
        middling = 1000 * (up_m - up_m.mean()) ** 2
        return _traced(looks, strip, np.sqrt(_ridges(looks, strip).max(0)) - middling, closed=False)

    top_m = float(np.mean([in_metres(rim.texels)[:, 1].max() for rim in rims]))
    bridge = level(-inner[1] - 0.001, inner[0] + 0.001, (top_m - 0.02, top_m + 0.004))
    ends = [
        level(side * (at - 0.001), side * (at + 0.007), (top_m - 0.017, top_m + 0.003))
        for at, side in zip(outer, (1, -1), strict=True)
    ]
    return [*rims, bridge, *ends]


def _ridges(looks: np.ndarray, strip: np.ndarray) -> np.ndarray:
    """For each of `_HALF_WIDTHS`, how much each place of a `strip`, (along, across, 2), differs from both its sides."""
    seen, found = gaussian_filter1d(sampled(looks, strip) * _TONE_WEIGHTS, 0.6, axis=0, mode="nearest"), []
    skin = np.median(looks[_CHEEKS], axis=(0, 1)) * _TONE_WEIGHTS
    for half in _HALF_WIDTHS:
        smooth, reach = gaussian_filter1d(seen, 0.45 * half, axis=1, mode="nearest"), half + 2
        padded = np.pad(smooth, ((0, 0), (reach, reach), (0, 0)), "edge")
        before, after = smooth - padded[:, : -2 * reach], smooth - padded[:, 2 * reach :]
        ridge = np.linalg.norm(np.minimum(np.abs(before), np.abs(after)) * (before * after > 0), axis=2) / half**0.5
        # A lid between brow and lashes is a ridge too, but a broad one in the skin's own colour.
        found.append(ridge * (smoothstep(0.3, 0.8, np.linalg.norm(smooth - skin, axis=2)) if half > 2 else 1))
    return np.array(found)


def _traced(looks: np.ndarray, strip: np.ndarray, votes: np.ndarray, closed: bool) -> FrameLine:
    """The smooth path along a `strip` that gathers the most `votes`, by dynamic programming."""
    count, places = len(votes), np.arange(votes.shape[1])
    costs, totals, choices = 0.012 * np.subtract.outer(places, places) ** 2, 0 * votes[0], []
    for row in np.tile(votes, (3, 1)) if closed else votes:  # of three laps, the middle one all but closes
        choices.append((reached := totals - costs).argmax(1))
        totals = reached.max(1) + row
    path = [totals.argmax()]
    for choice in choices[:0:-1]:
        path.append(choice[path[-1]])
    steps, mode = np.array(path[::-1][count * closed :][:count]), "wrap" if closed else "nearest"
    ridges = _ridges(looks, strip)[:, np.arange(count), steps]
    halves = median_filter((ridges**4 + 1e-12).T @ _HALF_WIDTHS / (ridges**4 + 1e-12).sum(0), 13, mode=mode)
    texels = strip[:, 0] + gaussian_filter1d(steps.astype(float), 1.2, mode=mode)[:, None] * (strip[:, 1] - strip[:, 0])
    order = np.r_[:count, [0] * closed].astype(int)
    return FrameLine(texels[order], halves[order] + 1, ridges.max(0)[order])
