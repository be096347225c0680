"""Name tags as pictures, so that a window and a video file show the same ones."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...scene.text import fitted, text_picture, text_width

_PLATE, _SPEAKING = (20, 23, 28), (32, 122, 72)
_TEXT, _FAINT, _RED = (236, 240, 246), (168, 175, 188), (244, 88, 80)
_BARS = {1: _RED, 2: (250, 184, 82), 3: (120, 222, 150)}
_OPACITY = 0.88
_FINE = 3  # drawn this much larger, then shrunk, for smooth edges


@dataclass(frozen=True, slots=True)
class Tag:
    name: str
    note: str = ""
    quality: int | None = None
    speaking: bool = False
    muted: bool = False
    recording: bool = False


def tag_picture(tag: Tag, height_px: int, widest_px: int) -> np.ndarray:
    """A name tag as premultiplied RGBA. Text that does not fit is cut short."""
    height, unit = height_px * _FINE, height_px * _FINE / 24
    size, middle = round(13.5 * unit), height // 2
    marks = round(unit * 17) * (tag.recording + tag.muted + (tag.quality is not None))
    room = widest_px * _FINE - marks - round(20 * unit)
    note = fitted(f"  {tag.note}", size, room * 3 // 4) if tag.note else ""
    name = fitted(tag.name, size, room - text_width(note, size))
    width = -(-(text_width(name, size) + text_width(note, size) + marks + round(20 * unit)) // _FINE) * _FINE
    picture = np.full((height, width, 3), _SPEAKING if tag.speaking else _PLATE, np.uint8)
    x = round(10 * unit)
    for text, colour in ((name, _TEXT), (note, _FAINT)):
        cover = text_picture(text, size, height, round(16.6 * unit))[..., None] / np.float32(255)
        behind = picture[:, x : x + cover.shape[1]]
        behind[:] = behind + cover * (np.array(colour, np.float32) - behind)
        x += cover.shape[1]

    def point(right: float, down: float) -> tuple[int, int]:
        return round(x + right * unit), round(middle + down * unit)

    if tag.recording:
        cv2.circle(picture, point(11, 0), round(4.5 * unit), _RED, -1)
        x += round(17 * unit)
    if tag.muted:
        cv2.line(picture, point(11, -4), point(11, 0), _FAINT, round(4.5 * unit))
        cv2.ellipse(picture, point(11, 0), (round(4.5 * unit),) * 2, 0, 0, 180, _FAINT, round(unit))
        cv2.line(picture, point(11, 5), point(11, 7), _FAINT, round(unit))
        cv2.line(picture, point(6, -6), point(16, 6), _RED, round(1.6 * unit))
        x += round(17 * unit)
    for bar in range(3 * (tag.quality is not None)):
        colour = _BARS[tag.quality] if tag.quality and bar < tag.quality else (84, 90, 102)
        cv2.rectangle(picture, point(6 + 4 * bar, 1 - 3 * bar), point(8.4 + 4 * bar, 5), colour, -1)
    shape = np.zeros((height, width), np.uint8)
    cv2.line(shape, (middle, middle), (width - middle, middle), 255, height - 2)
    alpha = shape[..., None] * np.float32(_OPACITY / 255)
    layered = np.concatenate([picture * alpha, 255 * alpha], axis=2)
    return cv2.resize(layered, (width // _FINE, height_px), interpolation=cv2.INTER_AREA).round().astype(np.uint8)
