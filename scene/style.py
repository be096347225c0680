"""An owner's choices for how their avatar is shown, and what enrolment found weak in it."""

from dataclasses import dataclass
from enum import Enum

from .errors import VisavisError

Gains = tuple[float, float, float]  # on the levels of red, green and blue
UNCHANGED = (1.0, 1.0, 1.0)
TOPS = ("own", "sweater")
TOP_COLOURS = {
    "black": (34, 35, 39),
    "grey": (128, 130, 134),
    "white": (226, 224, 218),
    "navy": (40, 56, 98),
    "blue": (96, 142, 196),
    "green": (52, 104, 78),
    "red": (150, 42, 52),
    "mustard": (196, 150, 56),
}
PARTS = {"face": "face", "hair": "hair and sides", "top": "shoulders and top"}  # each can be filmed again alone
MOST_EVENING = 2.0


@dataclass(frozen=True, slots=True)
class LookStyle:
    """It is kept beside the look as filmed, so no change to it loses anything."""

    brightness: float = 0.0  # from -1 to 1, in stops
    warmth: float = 0.0  # from -1 to 1
    even: bool = True  # whether `evening` is applied
    top: str = "own"
    colour: tuple[int, int, int] | None = None  # of the top; None for the filmed one
    evening: Gains = UNCHANGED  # undoes the colour cast of the room in which it was filmed

    def __post_init__(self) -> None:
        for name in ("brightness", "warmth"):
            if not -1 <= (value := getattr(self, name)) <= 1:
                raise VisavisError(f"{name} {value:g}: must be from -1 to 1")
        if self.top not in TOPS:
            raise VisavisError(f"top {self.top}: must be {' or '.join(TOPS)}")
        if self.colour is not None and not (len(self.colour) == 3 and all(0 <= each <= 255 for each in self.colour)):
            raise VisavisError(f"colour {self.colour}: must be three levels from 0 to 255")
        if not all(1 / MOST_EVENING <= gain <= MOST_EVENING for gain in self.evening):
            raise VisavisError("the colour of the light is out of range")

    @property
    def changes_top(self) -> bool:
        return self.top != "own" or self.colour is not None

    def row(self) -> tuple[float, ...]:
        """The numbers that a file stores."""
        return self.brightness, self.warmth, self.even, TOPS.index(self.top), *(self.colour or (-1,) * 3), *self.evening

    @staticmethod
    def of_row(row: list[float]) -> "LookStyle":
        brightness, warmth, even, top, r, g, b, red, green, blue = (round(value, 4) for value in row)
        colour = None if r < 0 else (int(r), int(g), int(b))
        return LookStyle(brightness, warmth, bool(even), TOPS[bool(top)], colour, (red, green, blue))


class Weakness(Enum):
    """A part, what is wrong with it, and what to do. Files store each one's place in this list."""

    ROUGH_FACE = "face", "the face is rough", "film it for 20 s, in even light from the front"
    STRAINED_FACE = "face", "the resting face is guessed", "start relaxed, with your lips closed"
    CUT_HAIR = "hair", "the picture cut off the hair", "sit back until all of it shows"
    WALL_LIKE_HAIR = "hair", "the background is too like the hair", "sit before a plain wall of another shade"
    UNSEEN_SIDES = "hair", "a side of the head is guessed", "turn to each side until your ear shows"
    UNSEEN_TOP = "top", "the shoulders and top are guessed", "sit back until both shoulders show, with hands down"
    UNLIKE_HAIR = "hair", "the hair differs from the pictures", "film it lying still, before a plain wall"

    def __init__(self, part: str, fault: str, remedy: str) -> None:
        self.part, self.fault, self.advice = part, fault, f"{fault.capitalize()}: {remedy}."
