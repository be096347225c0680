"""A shared picture as a series of updates: the cells that have scrolled, and the pixels of those that have changed.

Text is sent losslessly, which takes fewer bytes than H.264 needs to make it legible.
A change too large for one update is sent small and lossy at once, and sharpened by the following ones.
"""

import io
import math
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import cv2
import msgspec
import numpy as np
from msgspec import Meta
from PIL import Image

from ...scene.errors import VisavisError, refusing

MAX_SIDE, MAX_PIXELS = 4096, 2560 * 1440
MAX_PATCHES = 256
CELL, BAND = 16, 4  # in pixels, and in cells
ROUGH_PIXELS, ROUGH_TEXT_PIXELS, ROUGH_COLOURS = 400_000, 600_000, 8
PHOTO_BYTES_PER_PIXEL, PHOTO_DB = 0.25, 36.0  # dense text takes half as many
SCROLL_STRIPS, SCROLL_VOTES = 8, 12
_ROW_WEIGHTS = np.random.default_rng(0).integers(2**62, size=CELL * 3 * BAND // 8, dtype=np.uint64) | np.uint64(1)

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]


@dataclass(frozen=True, slots=True, eq=False)
class SharedPicture:
    pixels: np.ndarray  # (height, width, 3) uint8 RGB
    page: int = 0  # it travels with the pixels, so that ink is never shown on the wrong slide


class ScreenPatch(msgspec.Struct, frozen=True, array_like=True):
    cells: bytes  # a bit for each cell of the picture, under zlib
    pixels: bytes = b""  # WebP of the rows and columns that hold those cells, at their size or smaller
    scroll: Annotated[int, Meta(ge=-MAX_SIDE, le=MAX_SIDE)] = 0  # with no pixels: copy from this far below


class ScreenUpdate(msgspec.Struct, frozen=True, array_like=True):
    size: tuple[Side, Side]
    page: Annotated[int, Meta(ge=0, lt=2**31)]
    key: bool  # it holds the whole picture, for those who have none
    patches: Annotated[list[ScreenPatch], Meta(max_length=MAX_PATCHES)]


class ScreenEncoder:
    def __init__(self) -> None:
        self._size, self._page = (0, 0), 0
        self._sent = np.zeros((0, 0, 3), np.uint8)  # padded to whole cells
        self._rough = np.zeros((0, 0), bool)  # for each row of pixels and column of cells
        self._too_many = math.inf  # so many changed cells did not fit the last update, as a video's never do
        self._sharpened = 0  # the row of cells to go on from, or newcomers would keep it at the top

    def encode(self, picture: SharedPicture, budget: int, key: bool = False) -> Iterator[tuple[bytes, bool]]:
        """The updates, of about `budget` bytes each, that bring receivers nearer to `picture`, and which are keys."""
        size, pixels = _padded(picture.pixels)
        if size != self._size:
            self._size, self._page, self._sent, key = size, picture.page, pixels, True
            self._rough = np.zeros((len(pixels), pixels.shape[1] // CELL), bool)
        if key:
            everything = np.ones(_grid(size), bool)
            patches, rough = _changes(self._sent, everything, budget)
            self._rough |= rough
            yield self._update(patches, key=True), True
        changed, patches = _differing(pixels, self._sent), []
        if changed.any() and (scroll := _scroll(self._sent, pixels, changed)):
            moved = changed & ~_differing(pixels, np.roll(self._sent, -scroll, 0))
            self._rough = np.where(moved.repeat(CELL, 0), np.roll(self._rough, -scroll, 0), self._rough)
            changed, patches = changed & ~moved, [ScreenPatch(_bits(moved), scroll=scroll)] * bool(moved.any())
        hopeless, self._too_many = changed.sum() > 0.9 * self._too_many, math.inf
        if changed.any():
            fresh, rough = ([_rough(pixels, changed, budget)], True) if hopeless else _changes(pixels, changed, budget)
            self._rough[changed.repeat(CELL, 0)], patches = rough, patches + fresh
            if rough:
                self._sharpened, self._too_many = 0, int(changed.sum())
        turned, self._sent, self._page = picture.page != self._page, pixels, picture.page
        if patches or turned:
            yield self._update(patches), False
        if sharpened := self._sharpen(~changed, budget - _bytes(patches)):
            yield self._update(sharpened), False

    def _sharpen(self, still: np.ndarray, budget: int) -> list[ScreenPatch]:
        """Exact patches for rough cells. There is always one, or a playing video would keep the rest blurred."""
        patches = list[ScreenPatch]()
        rough = still & self._rough.reshape(len(still), CELL, -1).any(axis=1)
        above = np.arange(len(still))[:, None] < self._sharpened
        for cells in chain(_bands(rough & ~above), _bands(rough & above)):
            patches.append(_exact(self._sent, cells))
            self._rough[cells.repeat(CELL, 0)], self._sharpened = False, int(np.nonzero(cells)[0][-1]) + 1
            if _bytes(patches) > budget:
                break
        return patches

    def _update(self, patches: list[ScreenPatch], key: bool = False) -> bytes:
        return msgspec.msgpack.encode(ScreenUpdate(self._size, self._page, key, patches))


class ScreenDecoder:
    def __init__(self) -> None:
        self._size, self._page, self._pixels = (0, 0), 0, np.zeros((0, 0, 3), np.uint8)

    def apply(self, data: bytes) -> None:
        """Take the next update. The first must be a key. Raises VisavisError, after which the picture is undefined."""
        errors = msgspec.MsgspecError, zlib.error, OSError, ValueError, EOFError, RecursionError
        with refusing("the shared picture is damaged", *errors):
            update = msgspec.msgpack.decode(data, type=ScreenUpdate)
            if math.prod(update.size) > MAX_PIXELS:
                raise VisavisError(f"a shared picture has at most {MAX_PIXELS:,} pixels")
            rows, columns = grid = _grid(update.size)
            if update.size != self._size:
                if not update.key:
                    raise ValueError
                self._size, self._pixels = update.size, np.zeros((rows * CELL, columns * CELL, 3), np.uint8)
            elif update.key:
                return  # it is for a newcomer, and rougher than what is here
            self._page, work = update.page, 0
            for patch in update.patches:
                cells = _cells(patch.cells, grid)
                work += int(cells.any(axis=0).sum() * cells.any(axis=1).sum()) if patch.pixels else cells.size
                if not cells.any() or work > 2 * cells.size:
                    raise ValueError
                self._paint(patch, cells)

    def picture(self) -> SharedPicture:
        return SharedPicture(self._pixels[: self._size[1], : self._size[0]].copy(), self._page)

    def _paint(self, patch: ScreenPatch, cells: np.ndarray) -> None:
        if not patch.pixels:
            _by_cell(self._pixels)[cells] = _by_cell(np.roll(self._pixels, -patch.scroll, 0))[cells]
            return
        within = cells[np.ix_(cells.any(axis=1), cells.any(axis=0))]
        size = within.shape[1] * CELL, within.shape[0] * CELL
        pixels = _from_webp(patch.pixels, size)
        if pixels.shape[1::-1] != size:
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
        _by_cell(self._pixels)[cells] = _by_cell(pixels)[within]


def _grid(size: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(size[1] / CELL), math.ceil(size[0] / CELL)


def _padded(pixels: np.ndarray) -> tuple[tuple[int, int], np.ndarray]:
    """The size at which a picture is sent, and a copy at that size, padded to whole cells."""
    height, width = pixels.shape[:2]
    shrink = max(math.sqrt(width * height / MAX_PIXELS), max(width, height) / MAX_SIDE)
    if shrink > 1:
        shrink = math.ceil(shrink) if shrink > 1.4 else shrink  # a whole factor is far quicker, and undoes HiDPI
        width, height = max(int(width / shrink), 1), max(int(height / shrink), 1)
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return (width, height), cv2.copyMakeBorder(pixels, 0, -height % CELL, 0, -width % CELL, cv2.BORDER_REPLICATE)


def _by_cell(pixels: np.ndarray) -> np.ndarray:
    """A view, (rows, columns, CELL, CELL * 3)."""
    return pixels.reshape(len(pixels) // CELL, CELL, -1, CELL * 3).swapaxes(1, 2)


def _words(pixels: np.ndarray) -> np.ndarray:
    return pixels.reshape(len(pixels), -1).view(np.uint64)


def _differing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    rows = (_words(first) != _words(second)).reshape(len(first) // CELL, CELL, -1).any(axis=1)
    return rows.reshape(len(rows), -1, CELL * 3 // 8).any(axis=2)


def _scroll(before: np.ndarray, after: np.ndarray, changed: np.ndarray) -> int:
    """How far up most of the picture has moved, by matching rows of narrow strips. Zero if it has not."""
    votes, columns = Counter[int](), np.flatnonzero(changed.any(axis=0))
    for column in columns[:: max(len(columns) // SCROLL_STRIPS, BAND)]:
        strips = (_words(np.ascontiguousarray(each[:, column * CELL :][:, : BAND * CELL])) for each in (before, after))
        old, new = (strip @ _ROW_WEIGHTS[: strip.shape[1]] for strip in strips)
        _, was, now = np.intersect1d(old, new, return_indices=True)
        votes.update((was - now)[was != now].tolist())
    return next((scroll for scroll, count in votes.most_common(1) if count >= SCROLL_VOTES), 0)


def _changes(pixels: np.ndarray, cells: np.ndarray, budget: int) -> tuple[list[ScreenPatch], bool]:
    """Patches for `cells` within the budget, and whether they had to be rough."""
    patches = list[ScreenPatch]()
    for band in _bands(cells):
        patches.append(_exact(pixels, band))
        if _bytes(patches) > 1.5 * budget:
            return [_rough(pixels, cells, budget, once=True)], True
    return patches, False


def _bands(cells: np.ndarray) -> Iterator[np.ndarray]:
    """`cells` in parts of a few rows each, from the top."""
    rows = np.flatnonzero(cells.any(axis=1))
    for start in range(0, len(rows), BAND):
        yield cells & np.isin(np.arange(len(cells)), rows[start : start + BAND])[:, None]


def _exact(pixels: np.ndarray, cells: np.ndarray) -> ScreenPatch:
    """Lossless, but for a photograph, which is sent with a loss too small to see."""
    part = _gathered(pixels, cells)
    data = _webp(part, lossless=True, quality=75)
    if len(data) > PHOTO_BYTES_PER_PIXEL * part.size / 3 and len(lossy := _webp(part, quality=92)) < len(data) / 2:
        data = lossy if cv2.PSNR(part, _from_webp(lossy, part.shape[1::-1])) >= PHOTO_DB else data
    return ScreenPatch(_bits(cells), data)


def _rough(pixels: np.ndarray, cells: np.ndarray, budget: int, once: bool = False) -> ScreenPatch:
    """Text that changes only `once`, as a slide does, may overrun the budget so as to be readable."""
    part = _gathered(pixels, cells)
    steps = cv2.absdiff(part[::8, 1:], part[::8, :-1])
    text = int((steps > 0).sum()) < min(2 * int((steps > 16).sum()), steps.size // 2)  # a photo's steps are small
    shrink = math.ceil(math.sqrt(part.size / 3 / (ROUGH_TEXT_PIXELS if text else ROUGH_PIXELS)))
    budget *= 3 if text and once else 1
    while True:
        small = cv2.resize(part, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        if text:  # in a few colours, it takes a quarter of the lossy codec's bytes
            small = np.asarray(Image.fromarray(small).quantize(ROUGH_COLOURS, Image.Quantize.FASTOCTREE).convert("RGB"))
        data = _webp(small, quality=40, lossless=text)
        if len(data) <= budget or shrink == CELL:
            return ScreenPatch(_bits(cells), data)
        shrink = min(math.ceil(shrink * (len(data) / budget) ** 0.4), CELL)


def _gathered(pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A picture of just the rows and columns that hold `cells`. Its other cells are flat, which costs nothing."""
    which = np.ix_(cells.any(axis=1), cells.any(axis=0))
    part, unused = _by_cell(pixels)[which], ~cells[which]
    part[unused] = np.tile(part[unused][:, :1, :3], CELL)
    return part.swapaxes(1, 2).reshape(len(part) * CELL, -1, 3)


def _webp(pixels: np.ndarray, quality: int, lossless: bool = False) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", lossless=lossless, quality=quality, method=1)
    return file.getvalue()


def _from_webp(data: bytes, most: tuple[int, ...]) -> np.ndarray:
    """Decode a plain WebP. Its size is read here, since the library allocates a canvas before it can be asked."""
    if data[12:16] == b"VP8L":
        fields = int.from_bytes(data[21:25], "little")
        size = fields % 2**14 + 1, (fields >> 14) % 2**14 + 1
    else:
        fields = int.from_bytes(data[26:30], "little")
        size = fields % 2**14, (fields >> 16) % 2**14
    if data[12:16] not in (b"VP8 ", b"VP8L") or size[0] > most[0] or size[1] > most[1]:
        raise ValueError
    with Image.open(io.BytesIO(data), formats=["WEBP"]) as image:
        return np.asarray(image.convert("RGB"))


def _bits(cells: np.ndarray) -> bytes:
    return zlib.compress(np.packbits(cells).tobytes())


def _cells(bits: bytes, grid: tuple[int, int]) -> np.ndarray:
    packed = zlib.decompressobj().decompress(bits, math.ceil(math.prod(grid) / 8))
    return np.unpackbits(np.frombuffer(packed, np.uint8))[: math.prod(grid)].reshape(grid).astype(bool)


def _bytes(patches: list[ScreenPatch]) -> int:
    return sum(len(patch.cells) + len(patch.pixels) for patch in patches)
