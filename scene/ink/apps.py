"""Reads the files of two drawing apps: Quick, Draw! ndjson, and Open Brush or Tilt Brush sketches."""

import json
import math
import struct
import zipfile
from io import BytesIO, TextIOWrapper

import msgspec
import numpy as np

from ..errors import VisavisError
from ..pose import from_quaternions
from ..storage.containers import DAMAGE, open_zip, read_member
from .stroke import MAX_STROKES, PIXEL_M, Ink, Label, Stroke, check_size

CELL_PX, GAP_PX = 255, 45
WIDTH_PER_SIZE = 1 / 80
MAX_UNPACKED_BYTES = 64 * 2**20
_SENTINEL = 0xC576A5CD
_UNIT_M = 0.1
_MIRROR = np.array([1, 1, -1])  # Unity is left-handed

_Transform = tuple[tuple[float, float, float], tuple[float, float, float, float], float]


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


class _Facts(msgspec.Struct):
    camera: _Transform | None = msgspec.field(name="ThumbnailCameraTransformInRoomSpace", default=None)
    scene: _Transform | None = msgspec.field(name="SceneTransformInRoomSpace", default=None)


def read_tilt(data: bytes) -> Ink:
    try:
        with open_zip(BytesIO(data)) as archive:
            sketch, view = read_member(archive, "data.sketch", MAX_UNPACKED_BYTES), _view(archive)
        return Ink(_strokes(BytesIO(sketch), view))
    except (*DAMAGE, KeyError) as error:
        raise VisavisError(f"not an Open Brush sketch: {error}") from None
    except struct.error:
        raise VisavisError("its strokes are cut short") from None


def _view(archive: zipfile.ZipFile) -> np.ndarray:
    """The rotation of the thumbnail's camera, which is the best sign of a sketch's front."""
    try:
        text = read_member(archive, "metadata.json", MAX_UNPACKED_BYTES).decode("utf-8-sig")
        facts = msgspec.json.decode(text, type=_Facts)
        scene, camera = (from_quaternions(each[1]) if each else np.eye(3) for each in (facts.scene, facts.camera))
    except (KeyError, ValueError, msgspec.MsgspecError):
        return np.eye(3)
    return scene.T @ camera * np.outer(_MIRROR, _MIRROR)


def _strokes(file: BytesIO, view: np.ndarray) -> list[Stroke]:
    def take(layout: str) -> tuple:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    sentinel, _, _, more = take("<4I")
    if sentinel != _SENTINEL:
        raise VisavisError("not an Open Brush sketch: data.sketch has another format")
    file.read(more)
    strokes, (count,), total = [], take("<I"), 0
    check_size(strokes=count)
    for _ in range(count):
        *colour, size, stroke_mask, point_mask = take("<4x5f2I")
        for bit in (bit for bit in range(stroke_mask.bit_length()) if stroke_mask >> bit & 1):
            value = take("<f" if bit == 1 else "<I")[0]
            size *= value if bit == 1 else 1  # the scale of the canvas when it was drawn
            file.read(value if bit >= 16 else 0)
        (length,), columns = take("<I"), 7 + point_mask.bit_count()
        check_size(points=(total := total + length))
        rows = np.frombuffer(take(f"{4 * length * columns}s")[0], "<f4").reshape(length, columns)
        if length:
            pressures = rows[:, 7].clip(0, 1) if point_mask & 1 else np.ones(length)
            times_ms = rows[:, 7 + (point_mask & 1)].view("<u4").astype(float) if point_mask & 2 else None
            red, green, blue, alpha = (np.nan_to_num(colour).clip(0, 1) * 255).round().astype(int).tolist()
            times_s = None if times_ms is None else (times_ms - times_ms[0]) / 1e3
            points, widths_m = rows[:, :3] * _MIRROR * _UNIT_M, size * _UNIT_M * (0.2 + 0.8 * pressures)
            strokes.append(Stroke(points, widths_m, (red, green, blue, alpha), times_s, view))
    return strokes
