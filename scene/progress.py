"""What a long job tells its user: its progress and, in enrolment, what to do next."""

from collections.abc import Callable
from dataclasses import dataclass

Progress = Callable[[str, float], None]  # takes a stage's name and the share of the whole job that is done
Report = Callable[[float], object]  # takes the share of one stage that is done
TURNS = ("Left", "Right", "Up", "Down")  # the person's own


class Stages:
    def __init__(self, costs: dict[str, float], progress: Progress) -> None:
        """`costs` has each stage's expected time, in order and in any unit."""
        self._costs, self._progress = costs, progress

    def begin(self, name: str) -> Callable[[float], None]:
        """Announce a stage, and return a function to call with the share of that stage that is done."""
        costs = list(self._costs.values())
        before = sum(costs[: list(self._costs).index(name)])

        def report(share: float) -> None:
            self._progress(name, (before + self._costs[name] * min(share, 1)) / sum(costs))

        report(0)
        return report


@dataclass(frozen=True, slots=True)
class Guidance:
    prompt: str  # empty for a file, and once the last one is over
    aim: str  # the key in `covered` that the prompt is about, if there is one
    warning: str  # about the picture: light, blur or framing
    covered: dict[str, float]  # how much of each turn and expression has been seen, from 0 to 1
    turn: tuple[float, float] | None  # how far left and up the head is, as shares of what is asked; None with no face
