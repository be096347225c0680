"""The board as this machine shows it: which sheet is up, the slide under the ink, and the view of it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from ...scene.ink.slide_pictures import jpeg_of, jpeg_pixels, sheet_size_m
from ...scene.ink.stroke import (
    BOARD,
    BOARD_SIZE_M,
    MAX_BOARD_PAGES,
    Colour,
    is_sheet,
    on_page,
    page_number,
    sheet_order,
)
from ...scene.pose import RigidPose, from_vectors

MAX_PITCH_DEG, MAX_ZOOM = 80.0, 24.0
MAX_PICTURES_BYTES = 32 * 2**20  # half an ink file


@dataclass(frozen=True, slots=True, eq=False)
class Slide:
    sheet: str
    pixels: np.ndarray  # (height, width, 3) uint8 RGB
    keep: bool = True  # whether it may go in a file
    live: bool = False  # a screen, which changes under its ink


class Board:
    """A sheet is the anchor of one of its pages, or of a slide. Its frame has the origin at its middle."""

    def __init__(self, lock: AbstractContextManager[object], say: Callable[[str], object]) -> None:
        self.shown, self.sheet = False, BOARD
        self.paper: Colour = (255, 255, 255, 255)
        # In a headset's room. On a screen the board has its own part of the picture, and its own camera.
        self.pose = RigidPose(from_vectors(np.array([0, -0.9, 0])), np.array([0.9, 0.1, 0.1]))
        self.presented: Slide | None = None
        self.inked = Counter[str]()  # the strokes on each anchor
        self.in_use = False  # by this user, who is then not taken to where others draw
        self.on_picture: Callable[[], None] = lambda: None  # called, with the lock, when `pictures` changes
        self._lock, self._active = lock, BOARD  # where the room last worked
        self._say, self._refused = say, ""  # the last slide that did not fit
        self._pictures: dict[str, bytes] = {}
        self._brought: set[str] = set()  # those from a file, which nobody's presenting may replace
        self._unpacked: Slide | None = None  # the newest of them, until it is needed as a JPEG
        self._opened: tuple[bytes, Slide | None] = b"", None
        self.yaw_deg, self.pitch_deg, self.zoom, self.centre_m = 0.0, 0.0, 1.0, (0.0, 0.0)

    @property
    def sheets(self) -> list[str]:
        """Those that can be turned to: pages up to the last with ink, slides with ink, and the one presented."""
        with self._lock:
            used = {*filter(is_sheet, +self.inked), self.sheet, self.presented.sheet if self.presented else BOARD}
        pages = map(on_page, range(1, max(1, *map(page_number, used)) + 1))
        return sorted({*pages, *used}, key=sheet_order)

    @property
    def slide(self) -> Slide | None:
        """What lies under the ink of the sheet that is up, if it is not paper."""
        with self._lock:
            if self.presented and self.presented.sheet == self.sheet:
                return self.presented
            if page_number(self.sheet) or not (picture := self.pictures.get(self.sheet)):
                return None
            if picture is not self._opened[0]:
                self._opened = picture, None if (pixels := jpeg_pixels(picture)) is None else Slide(self.sheet, pixels)
            return self._opened[1]

    @property
    def size_m(self) -> np.ndarray:
        return sheet_size_m(*slide.pixels.shape[1::-1]) if (slide := self.slide) else BOARD_SIZE_M

    @property
    def pictures(self) -> dict[str, bytes]:
        """A JPEG of each slide that has been drawn on, by sheet."""
        with self._lock:
            self._pack()
            return self._pictures

    def add_pictures(self, pictures: Mapping[str, bytes]) -> None:
        with self._lock:
            self._pictures, self._brought = {**self._pictures, **pictures}, {*self._brought, *pictures}

    def drop_pictures(self, sheets: Collection[str]) -> None:
        """Forget these slides, and clear them out of the ink file. Their ink stays, and so do those from a file."""
        with self._lock:
            if dropped := (self.pictures.keys() & sheets) - self._brought:
                self._pictures = {sheet: each for sheet, each in self._pictures.items() if sheet not in dropped}
                self.on_picture()

    def shows(self, anchor: str) -> bool:
        """Whether ink on this anchor is in sight, as far as the board's sheets go."""
        return anchor == self.sheet or not is_sheet(anchor)

    def present(self, sheet: str, pixels: np.ndarray, keep: bool = True, live: bool = False) -> None:
        """Show a slide or a screen, from any thread. The pixels must not change afterwards."""
        with self._lock:
            earlier, self.presented = self.presented, Slide(sheet, pixels, keep, live)
            if not earlier or earlier.sheet != sheet:
                self.shown, self.sheet, self._active = True, sheet, sheet
                self._pack()
                self.reset_view()
            if self.inked[sheet] and not (live and sheet in self.pictures):
                self._keep(self.presented)

    def end_presenting(self) -> None:
        with self._lock:
            ended, self.presented = self.presented, None
            if ended and ended.sheet == self.sheet:
                self.turn_to(max([BOARD, *filter(page_number, +self.inked)], key=page_number))
                self.shown, self._active = self.shown and bool(self.inked[self.sheet]), self.sheet

    def turn(self, step: int) -> None:
        """Turn to the next sheet, or with -1 the one before. After the last comes a blank page."""
        with self._lock:
            sheets = self.sheets
            if (index := max(sheets.index(self.sheet) + step, 0)) < len(sheets):
                self.turn_to(sheets[index])
            else:
                self.add_page()

    def add_page(self) -> None:
        """Turn to a blank page after the last that has ink."""
        with self._lock:
            self.shown, last = True, max(map(page_number, [*+self.inked, ""]))
            self.turn_to(on_page(min(last + 1, MAX_BOARD_PAGES)))

    def turn_to(self, sheet: str) -> None:
        if sheet != self.sheet:
            self.sheet = sheet
            self.reset_view()

    def follow(self, anchor: str, live: bool) -> None:
        """Go to where a stroke has appeared, unless this user has turned away from the others or is at work.

        One that is not `live` may be old ink that a late joiner is being sent, and takes nobody from a presentation.
        """
        if self.presented and anchor == self.presented.sheet:
            if not live:
                self._keep(self.presented)
        elif not page_number(anchor) or (self.presented and not live):
            return
        if self.sheet == self._active and not self.in_use:
            self.turn_to(anchor)
        self.shown |= bool(page_number(anchor))  # whoever shares their screen has put it away, to avoid mirrors
        self._active = anchor

    def orbit(self, yaw_deg: float, pitch_deg: float) -> None:
        self.yaw_deg += yaw_deg
        self.pitch_deg = min(max(self.pitch_deg + pitch_deg, -MAX_PITCH_DEG), MAX_PITCH_DEG)

    def magnify(self, factor: float, about_m: np.ndarray) -> None:
        """Zoom, keeping the point `about_m`, (2,), where it is in the picture as far as the board's edges allow."""
        earlier, self.zoom = self.zoom, min(max(self.zoom * factor, 1), MAX_ZOOM)
        spare_m = self.size_m / 2 * (1 - 1 / self.zoom)
        x, y = (about_m + (self.centre_m - about_m) * earlier / self.zoom).clip(-spare_m, spare_m).tolist()
        self.centre_m = x, y

    def reset_view(self) -> None:
        self.yaw_deg, self.pitch_deg, self.zoom, self.centre_m = 0.0, 0.0, 1.0, (0.0, 0.0)

    def _keep(self, slide: Slide) -> None:
        if slide.keep and slide.sheet not in self._brought:
            self._unpacked = slide
            self.on_picture()

    def _pack(self) -> None:
        slide, self._unpacked = self._unpacked, None
        if slide:
            new, old = jpeg_of(slide.pixels), self._pictures.get(slide.sheet, b"")
            # A slide that is turned past comes blurred. That makes a smaller JPEG, and the sharp one stays.
            fits = sum(map(len, self._pictures.values())) + len(new) - len(old) <= MAX_PICTURES_BYTES
            if fits and (slide.live or len(new) > len(old)):
                self._pictures = {**self._pictures, slide.sheet: new}
            elif not fits and not old and slide.sheet != self._refused:
                self._refused = slide.sheet
                self._say(
                    f"The notes hold {MAX_PICTURES_BYTES >> 20} MB of slides. This ink is kept without the slide."
                )
