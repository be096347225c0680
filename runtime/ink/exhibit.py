"""Ink that comes from files: laid out on the board, or played back with a recording."""

import math
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...scene.ink.packing import Edits
from ...scene.ink.plane import facing_front
from ...scene.ink.stroke import BOARD, Stroke, bounds, paper_for
from ...scene.pose import RigidPose
from .page import BOARD_SIZE_M, Page

FILLED = 0.9
LONGEST_STROKE_S = 20.0
LEGIBLE_M = 0.05  # a letter on the board


def on_board(strokes: Sequence[Stroke], index: int = 0, count: int = 1, most_scale: float = math.inf) -> list[Stroke]:
    """Strokes from their front, as large as fits the `index`th of `count` cells. A board's own stay where they are."""
    if count == 1 and all(stroke.anchor == BOARD for stroke in strokes):
        return list(strokes)
    columns, strokes = math.ceil(math.sqrt(count)), facing_front(strokes)
    cell_m, box = BOARD_SIZE_M / (columns, math.ceil(count / columns)), bounds(strokes)
    scale = min(FILLED / max((np.ptp(box, axis=0) / (*cell_m, cell_m[0])).max(), 1e-9), most_scale)
    middle = ((np.array(divmod(index, columns)[::-1]) + 0.5) * cell_m - BOARD_SIZE_M / 2) * (1, -1)
    pose = RigidPose(np.eye(3), np.append(middle, 0) - scale * box.mean(axis=0))
    return [replace(stroke.moved(pose, scale), anchor=BOARD) for stroke in strokes]


def legible_scale(strokes: Sequence[Stroke]) -> float:
    """How much larger writing of a page's size must be to be read on the board."""
    sizes = [size for stroke in strokes if (size := np.ptp(stroke.points, axis=0).max())]
    return max(LEGIBLE_M / float(np.percentile(sizes, 70)), 1) if sizes else 1


class Exhibit:
    """Files side by side on the board."""

    def __init__(self, page: Page) -> None:
        self._page, self._files = page, list[dict[str, Stroke]]()

    def add(self, strokes: Sequence[Stroke]) -> int:
        # The same keys in every run, so that the copy which an `--ink` file holds takes their place.
        mark = zlib.crc32(b"".join(stroke.points.tobytes() for stroke in strokes))
        while any(f"{0:08x}{mark:08x}" in file for file in self._files):
            mark = (mark + 1) % 2**32
        self._files.append({f"{order:08x}{mark:08x}": stroke for order, stroke in enumerate(strokes)})
        self._page.own.update(self._files[-1])
        for index, file in enumerate(self._files):
            self._page.show(dict(zip(file, on_board([*file.values()], index, len(self._files)), strict=True)))
        self._page.board.shown, self._page.board.paper = True, paper_for(self._page.strokes.values())
        return len(strokes)


class Replay:
    """A recording holds each stroke once it is finished. Its points' times let it grow again as it was drawn."""

    def __init__(self, page: Page) -> None:
        self._page, self._done = page, 0
        self._edits: list[tuple[float, Edits]] = []
        self._drawn: list[tuple[float, str, Stroke]] = []  # when each stroke that was drawn by hand ended
        self._growing: list[str] = []

    def add(self, edits: Sequence[tuple[float, Edits]]) -> None:
        self.wind(-math.inf)
        # The recording's own keys may be those of the `--ink` file's strokes, which winding back would then erase.
        keys = {key: self._page.new_key() for key in sorted({key for _, edit in edits for key in edit})}
        edits = [(time_s, {keys[key]: stroke for key, stroke in edit.items()}) for time_s, edit in edits]
        self._edits, self._drawn = sorted([*self._edits, *edits], key=lambda each: each[0]), []
        known = set[str]()
        for time_s, edit in self._edits:
            for key, stroke in edit.items():
                self._page.board.shown |= bool(stroke and stroke.anchor == BOARD)
                if stroke and stroke.times_s is not None and key not in known and len(edit) < 4 and time_s > 0:
                    self._drawn.append((time_s, key, stroke))
                known.add(key)

    def wind(self, time_s: float) -> None:
        due = bisect_right(self._edits, time_s, key=lambda each: each[0])
        changes: dict[str, Stroke | None] = {}
        if due < self._done:
            changes, self._done = {key: None for _, edit in self._edits[: self._done] for key in edit}, 0
        for _, edit in self._edits[self._done : due]:
            changes |= edit
        self._done = due
        self._page.lent.update(changes)
        self._page.show(changes)
        first, end = (
            bisect_right(self._drawn, t, key=lambda each: each[0]) for t in (time_s, time_s + LONGEST_STROKE_S)
        )
        growing = {}
        for end_s, key, stroke in self._drawn[first:end]:
            if stroke.times_s is not None and (begun := end_s - stroke.times_s[-1] + stroke.times_s <= time_s).any():
                growing[key] = stroke.part(begun) if not stroke.rings else stroke
        self._page.draft({**dict.fromkeys(self._growing), **growing})
        self._growing = list(growing)
