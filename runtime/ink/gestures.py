"""What each tool does between a press and its release, and undo and redo of one user's own actions."""

from collections import deque
from dataclasses import replace

import numpy as np

from ...scene.ink.journal import Edits
from ...scene.ink.lettering import box_holds
from ...scene.ink.shaping import shaped
from ...scene.ink.snapping import snapped
from ...scene.ink.stroke import Colour, Stroke, is_sheet
from ...scene.pose import RigidPose
from .anchors import ON_BOARD_M, UNIT_M, Anchors, Ground, Pointer
from .page import Page

STEPS = 500
Step = tuple[Edits, Edits]  # before and after
MOST_SAMPLES = 1000  # a longer line goes on as a new stroke
LASER_S = 0.9
MOST_SWEEP_STEPS = 24


class History:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.done, self.undone = deque[Step](maxlen=STEPS), deque[Step]()

    def do(self, edits: Edits, joined: bool = False) -> None:
        """Edit the page. A `joined` edit is undone together with the one before it."""
        if edits:
            with self._page.lock:
                before = {key: self._page.strokes.get(key) for key in edits}
                self._page.edit(edits)
            earlier, later = self.done.pop() if joined and self.done else ({}, {})
            self.done.append(({**before, **earlier}, {**later, **edits}))
            self.undone.clear()

    def undo(self) -> None:
        self._reverse(self.done, self.undone)

    def redo(self) -> None:
        self._reverse(self.undone, self.done)

    def _reverse(self, source: deque[Step], target: deque[Step]) -> None:
        with self._page.lock:
            while source:
                before, after = map(self._page.respelled, source[-1])
                if keys := [key for key, stroke in after.items() if self._page.strokes.get(key) is stroke]:
                    self._page.edit(edits := {key: before[key] for key in keys})
                    if (changed := before[keys[0]] or after[keys[0]]) and is_sheet(changed.anchor):
                        self._page.board.turn_to(changed.anchor)  # or it would happen out of sight
                    target.append(({key: after[key] for key in keys}, edits))
                source.pop()  # only now, since a full page refuses the edit
                if keys:
                    return


class Trace:
    """A pointer's path over one anchor."""

    def __init__(self, places: Anchors, pointer: Pointer, anchor: str, ground: Ground | None) -> None:
        self.samples: list[tuple[float, ...]] = []
        self.anchor, self.unit_m = anchor, UNIT_M
        self._places, self._ground = places, ground
        self._pose = places.poses(pointer).get(anchor, places.page.board.pose)
        view = self._pose.rotation.T @ pointer.view
        self.view = view * (np.sign(np.linalg.det(view)), 1, 1)  # a head in a mirror is inside out

    def add(self, pointer: Pointer) -> None:
        self._pose = self._places.poses(pointer).get(self.anchor, self._pose)
        origin, direction = pointer.within(self._pose)
        if (place := self._ground.meet(origin, direction) if self._ground else origin) is None:
            return
        if not self.samples:
            self.unit_m = UNIT_M * float(pointer.scale_at(float(np.linalg.norm(place - origin))))
        sample = (*place, np.nan if pointer.pressure is None else pointer.pressure, pointer.time_s)
        if not self.samples or np.linalg.norm(place - self.samples[-1][:3]) > self.unit_m / 2:
            self.samples.append(sample)

    def stroke(self, colour: Colour, width_m: float, even: bool) -> Stroke | None:
        if not self.samples:
            return None
        rows = shaped(np.array(self.samples), width_m * self.unit_m / UNIT_M, self.unit_m, even)
        return Stroke(rows[:, :3], rows[:, 3], colour, rows[:, 4], self.view, self.anchor)


class Stroking:
    def __init__(self, page: Page, history: History, trace: Trace, colour: Colour, width_m: float, snap: bool) -> None:
        """With `snap`, it becomes an exact shape when it ends, if it is a sketch of one."""
        self.key = page.new_key()
        self._page, self._history, self._trace, self._joined = page, history, trace, False
        self._style, self._snap = (colour, width_m, snap or colour[3] < 255), snap

    def drag(self, pointer: Pointer) -> None:
        self._trace.add(pointer)
        if len(self._trace.samples) >= MOST_SAMPLES:
            self.finish()
            self.key, self._joined, self._trace.samples = self._page.new_key(), True, self._trace.samples[-8:]

    def draft(self, now_s: float) -> Stroke | None:
        return self._trace.stroke(*self._style)

    def finish(self) -> None:
        if stroke := self._trace.stroke(*self._style):
            self._history.do({self.key: snapped(stroke) if self._snap else stroke}, self._joined)


class Laser:
    """A trail that thins away behind the pointer, and is never kept."""

    def __init__(self, page: Page, trace: Trace, colour: Colour, width_m: float) -> None:
        self.key, self._trace, self._colour, self._width_m = page.new_key(), trace, colour, width_m
        self._held = True

    def drag(self, pointer: Pointer) -> None:
        self._trace.add(pointer)

    def draft(self, now_s: float) -> Stroke | None:
        samples = self._trace.samples
        if self._held and samples and samples[-1][4] < now_s:
            samples[-1] = (*samples[-1][:4], now_s)
        samples[:] = [sample for sample in samples if sample[4] > now_s - LASER_S]
        if not (stroke := self._trace.stroke(self._colour, self._width_m, even=True)) or stroke.times_s is None:
            return None
        ages_s = now_s - (samples[0][4] + stroke.times_s if len(stroke.points) > 1 else samples[-1][4])
        return replace(stroke, widths_m=stroke.widths_m * np.clip(1 - ages_s / LASER_S, 0, 1), times_s=None)

    def finish(self) -> None:
        self._held = False


class Erasing:
    """Erases what it touches. A sticky note goes only if the gesture starts on it, and on none of its ink."""

    def __init__(self, page: Page, places: Anchors, history: History, pointer: Pointer) -> None:
        self._page, self._places, self._history, self._last, self._joined = page, places, history, pointer, False
        first = sorted(places.touched(pointer))
        self._note = first[-1] if first and all(map(self._is_note, first)) else None

    def drag(self, pointer: Pointer) -> None:
        keys = {key for step in _swept(self._last, pointer) for key in self._places.touched(step)}
        keys = {key for key in keys if key == self._note or not self._is_note(key)}
        self._history.do(dict.fromkeys(keys), self._joined)
        self._last, self._joined = pointer, self._joined or bool(keys)

    def finish(self) -> None:
        """Do nothing: each stroke was erased as soon as it was touched."""

    def _is_note(self, key: str) -> bool:
        return bool((stroke := self._page.strokes.get(key)) and stroke.text and stroke.text.note)


class Moving:
    """Shows strokes as they move, and makes one edit of it at the end."""

    def __init__(self, page: Page, history: History, keys: set[str], trace: Trace | None = None) -> None:
        self._page, self._history, self._trace = page, history, trace
        held = {key: stroke for key in keys if (stroke := page.strokes.get(key))}
        for key, note in [each for each in held.items() if each[1].text and each[1].text.note]:
            held |= {above: each for above, each in page.snapshot().items() if above > key and _lies_on(each, note)}
        self._shown = self._before = held

    def drag(self, pointer: Pointer) -> None:
        if trace := self._trace:
            trace.add(pointer)
            if len(trace.samples) > 1:
                self.move(RigidPose(np.eye(3), np.subtract(trace.samples[-1], trace.samples[0])[:3]))

    def move(self, pose: RigidPose) -> None:
        with self._page.lock:
            self._shown = {key: self._before[key].moved(pose) for key in self._held()}
            self._page.show(self._shown)

    def finish(self) -> None:
        with self._page.lock:
            moved = {key: self._shown[key] for key in self._held() if self._shown[key] is not self._before[key]}
            self._page.show({key: self._before[key] for key in moved})
            self._history.do(moved)

    def _held(self) -> list[str]:
        """The strokes being moved, less those that someone else has erased or moved meanwhile."""
        return [key for key, stroke in self._shown.items() if self._page.strokes.get(key) is stroke]


class Boxing:
    """Selects the strokes that lie mostly in a dragged box."""

    def __init__(self, page: Page, trace: Trace, selection: set[str]) -> None:
        self.outline: Stroke | None = None
        self._page, self._trace, self._selection = page, trace, selection

    def drag(self, pointer: Pointer) -> None:
        trace = self._trace
        trace.add(pointer)
        if len(trace.samples) > 1:
            self._ends = np.array([trace.samples[0][:3], trace.samples[-1][:3]]) @ trace.view
            corners = self._ends[[[0, 0, 0], [1, 0, 0], [1, 1, 1], [0, 1, 1], [0, 0, 0]], [0, 1, 2]] @ trace.view.T
            self.outline = Stroke(corners, np.full(5, 1.5 * trace.unit_m), anchor=trace.anchor)

    def finish(self) -> None:
        if self.outline:
            low, high = np.sort(self._ends[:, :2], axis=0)
            for key, stroke in self._page.snapshot().items():
                flat = stroke.points @ self._trace.view[:, :2]
                if stroke.anchor == self._trace.anchor and ((low <= flat) & (flat <= high)).all(axis=1).mean() >= 0.5:
                    self._selection.add(key)


Gesture = Stroking | Laser | Erasing | Moving | Boxing  # each has `drag` and `finish`


def _lies_on(stroke: Stroke, note: Stroke) -> bool:
    flush = stroke.anchor == note.anchor and abs((stroke.points[0] - note.points[0]) @ note.view[:, 2]) < ON_BOARD_M
    return bool(flush and box_holds(note, stroke.points))


def _swept(last: Pointer, pointer: Pointer) -> list[Pointer]:
    """Pointers in small steps from `last` to `pointer`, so that a quick sweep misses no stroke."""
    gap = np.linalg.norm(pointer.position - last.position)
    if pointer.direction is not None and last.direction is not None:
        gap += np.linalg.norm(pointer.direction - last.direction) / pointer.scale_at(1.0)
    shares = np.linspace(1, 0, min(int(gap / pointer.reach_m) + 1, MOST_SWEEP_STEPS), endpoint=False)
    steps = [replace(pointer, position=last.position + share * (pointer.position - last.position)) for share in shares]
    if pointer.direction is None or last.direction is None:
        return steps
    aims = last.direction + shares[:, None] * (pointer.direction - last.direction)
    return [replace(step, direction=aim / (np.linalg.norm(aim) or 1)) for step, aim in zip(steps, aims, strict=True)]
