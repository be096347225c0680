"""Leads a person through enrolment, and says what a video lacked. Time is an argument."""

from typing import NamedTuple

from ..scene.guidance import Guidance
from .coverage import Coverage
from .faults import Faults
from .keyframe import Sight

LEAST_SHARE = 0.6  # of its patience, to read a prompt and do it, even if that was seen before
LINGER_S = 0.6  # to finish the movement
ABSENCE_S = 20.0
_ENOUGH = 0.6  # of an aim, for it not to be worth filming again


class Step(NamedTuple):
    aim: str  # in `Coverage.covered`
    patience_s: float
    prompt: str  # whole in itself: nobody can read while turned away
    missed: str


_SIDES = "The head hardly turned, so its sides are guessed: turn to both sides."
_NOD = "The head hardly nodded, so the chin and the crown are guessed: tip it up and down."
STEPS = (
    Step("Relaxed", 3, "Look at the camera, relaxed", "The face never rested: start with your lips closed."),
    Step("Left", 5, "Turn slowly to your left, and back", _SIDES),
    Step("Right", 5, "Turn slowly to your right, and back", _SIDES),
    Step("Up", 4, "Lift your chin", _NOD),
    Step("Down", 4, "Lower your chin", _NOD),
    Step("Glances", 5, "Face ahead, and glance left and right", "The eyes hardly moved: glance left and right."),
    Step("Shut eyes", 4, "Shut your eyes for a second", "The eyes never shut, so the lids are guessed: close them."),
    Step(
        "Speech", 6, 'Say: "Maybe five or six of us will watch the show"', "There was little speech: talk for longer."
    ),
    Step("Smile", 4, "Smile widely, with teeth", "There was no wide smile, so the teeth are guessed: show them."),
    Step("Open mouth", 4, "Open your mouth wide", "The mouth hardly opened, so its inside is guessed: open it wide."),
    Step("Raised brows", 4, "Raise your eyebrows", "The eyebrows hardly moved: raise them."),
    Step("Pursed lips", 4, "Purse your lips, as for a kiss", 'The lips were never pursed: say "oo".'),
    Step("", 4, "Puff your cheeks, then put out your tongue", ""),  # landmarks show neither
)
LONGEST_S = sum(step.patience_s for step in STEPS)


class Coach:
    """A prompt ends once the thing has been done, or its patience has run out. Time with no face does not count."""

    def __init__(self, prompting: bool) -> None:
        self._steps = list(STEPS) if prompting else []
        self._coverage, self._faults = Coverage(), Faults()
        self._time_s = self._seen_s = self._asked_for_s = self._done_for_s = 0.0

    def watch(self, time_s: float, sight: Sight | None) -> Guidance:
        step_s, self._time_s = time_s - self._time_s, time_s
        self._faults.add(time_s, sight)
        if sight:
            self._seen_s = time_s
            self._coverage.add(sight)
        covered = self._coverage.covered()
        if time_s - self._seen_s > ABSENCE_S:
            self._steps.clear()
        elif sight and self._steps:
            self._advance(min(step_s, LINGER_S), covered)
        prompt, aim = (self._steps[0].prompt, self._steps[0].aim) if self._steps else ("", "")
        return Guidance(prompt, aim, self._faults.warning, covered, self._coverage.turn() if sight else None)

    @property
    def share(self) -> float:
        """Of the prompts, how much is over."""
        return 1 - (sum(step.patience_s for step in self._steps) - self._asked_for_s) / LONGEST_S

    def covered(self) -> dict[str, float]:
        return self._coverage.covered()

    def advice(self) -> list[str]:
        """What to film differently next time."""
        covered = self.covered()
        missed = dict.fromkeys(step.missed for step in STEPS if step.aim and covered[step.aim] < _ENOUGH)
        return [*self._faults.advice(), *missed]

    def _advance(self, step_s: float, covered: dict[str, float]) -> None:
        step = self._steps[0]
        self._asked_for_s += step_s
        self._done_for_s += step_s * (covered.get(step.aim) == 1)
        if self._asked_for_s >= step.patience_s * (LEAST_SHARE if self._done_for_s >= LINGER_S else 1):
            del self._steps[0]
            self._asked_for_s = self._done_for_s = 0.0
