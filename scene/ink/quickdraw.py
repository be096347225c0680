"""Reads Quick, Draw! ndjson, raw or simplified. Several drawings are laid out in a grid, each with its label."""

import json
import math
from io import BytesIO, TextIOWrapper

import msgspec
import numpy as np

from ..errors import VisavisError
from .stroke import MAX_STROKES, PIXEL_M, Ink, Label, Stroke

CELL_PX, GAP_PX = 255, 45
WIDTH_PER_SIZE = 1 / 80


class _QuickDrawing(msgspec.Struct):
    drawing: list[list[list[float]]]  # for each stroke: x, y and perhaps milliseconds
    word: str = ""


def read_quickdraw(data: bytes) -> Ink:
    drawings, count = [], 0
    for number, text in enumerate(TextIOWrapper(BytesIO(data), json.detect_encoding(data)), 1):
        if text.strip():
            drawings.append(_drawing(text, number))
            if (count := count + len(drawings[-1][1])) > MAX_STROKES:
                raise VisavisError(f"it has more than {MAX_STROKES:,} strokes\nKeep its first lines, with `head`.")
    drawings = [drawing for drawing in drawings if drawing[1]]
    strokes, labels, columns = list[Stroke](), [], math.ceil(math.sqrt(len(drawings)))
    for index, (word, lines) in enumerate(drawings):
        every = np.concatenate([line[:, :2] for line in lines])
        size_px, scale, shift = float(np.ptp(every, axis=0).max()) or CELL_PX, 1.0, np.zeros(2)
        if len(drawings) > 1:
            scale, cell = CELL_PX / size_px, np.array(divmod(index, columns)[::-1]) * (CELL_PX + GAP_PX)
            shift = cell + CELL_PX / 2 - scale * (every.min(axis=0) + every.max(axis=0)) / 2
        labels += [Label(word, tuple(range(len(strokes), len(strokes) + len(lines))))] * bool(word)
        for line in lines:
            points = (line[:, :2] * scale + shift) @ np.array([[PIXEL_M, 0, 0], [0, -PIXEL_M, 0]])
            times_s = (line[:, 2] - line[0, 2]) / 1e3 if line.shape[1] > 2 else None
            widths_m = np.full(len(line), size_px * scale * WIDTH_PER_SIZE * PIXEL_M)
            strokes.append(Stroke(points, widths_m, times_s=times_s))
    return Ink(strokes, labels)


def _drawing(line: str, number: int) -> tuple[str, list[np.ndarray]]:
    try:
        given = msgspec.json.decode(line, type=_QuickDrawing)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise VisavisError(f"line {number} is not a Quick, Draw! drawing: {error}") from None
    strokes = [stroke for stroke in given.drawing if any(stroke)]
    if any(len(stroke) not in (2, 3) or len(set(map(len, stroke))) > 1 for stroke in strokes):
        raise VisavisError(f"line {number}: a stroke must be two or three lists of one length")
    return given.word, [np.array(stroke).T for stroke in strokes]
