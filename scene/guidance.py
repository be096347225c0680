"""What enrolment tells the person in front of the camera."""

from dataclasses import dataclass

TURNS = ("Left", "Right", "Up", "Down")  # the person's own


@dataclass(frozen=True, slots=True)
class Guidance:
    prompt: str  # empty for a file, and once the last one is over
    aim: str  # the key in `covered` that the prompt is about, if there is one
    warning: str  # about the picture: light, blur or framing
    covered: dict[str, float]  # how much of each turn and expression has been seen, from 0 to 1
    turn: tuple[float, float] | None  # how far left and up the head is, as shares of what is asked; None with no face
