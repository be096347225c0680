"""Leads a person through enrolment: tracks the turns and expressions shown, and warns of faults in the picture."""

import math
from collections import deque
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from ....capture.tracking.face_tracker import PersonMask
from ....models.face.calibration import openings
from ....scene.face.landmarks import BROWS, EYE_CORNERS, IRISES, OUTER_LIPS
from ....scene.progress import TURNS, Guidance
from ....scene.style import Weakness
from .keyframe import FaceSample
from .whole_person import PARTED_MM, weaknesses_in

_TURN_DEG, _NOD_DEG = 40.0, 12.0
_FACING_DEG = 18.0  # farther round, a turn passes for an expression
_MEMORY = 900  # frames
_LIP_CORNERS = OUTER_LIPS[[10, 0]]
_OPEN_MM, _USUAL_WIDTH_MM, _JITTER_MM = 10.0, 53.0, 0.5
_SETTLE_S, _LOOK_EVERY_S, _FRAMED_S = 0.5, 0.4, 1.0
_RAISED, _CLEARED = 0.6, 0.3  # apart, so that a warning does not flicker
_LASTING_SHARE = 0.4
LEAST_SHARE = 0.6  # of its patience, to read a prompt and do it, even if that was seen before
LINGER_S = 0.6  # to finish the movement
ABSENCE_S = 20.0
_ENOUGH = 0.6  # of an aim, for it not to be worth filming again


class _FaceMeasures(NamedTuple):
    left_deg: float
    up_deg: float
    gaze_mm: float
    lids_mm: float  # of the eye that is more open
    lips_mm: float
    width_mm: float  # of the mouth, unless it is so open as to be narrow for that reason
    grin_mm: float  # its width while the lips are apart
    brows_mm: float

    @staticmethod
    def of(sample: FaceSample) -> "_FaceMeasures":
        points = 1000 * sample.aligned
        eyes, gaps = points[EYE_CORNERS].mean((0, 1)), openings(points)
        gaze, brows = points[IRISES[:, 0], 0].mean() - eyes[0], points[BROWS, 1].mean() - eyes[1]
        width, (left, up) = np.ptp(points[_LIP_CORNERS, 0]), -np.degrees(np.arcsin(sample.view[:2]))
        grin, width = width * (gaps[2] > PARTED_MM), width if gaps[2] < _OPEN_MM else _USUAL_WIDTH_MM
        return _FaceMeasures(left, up, gaze, gaps[:2].max(), gaps[2], width, grin, brows)


class Coverage:
    """Which turns and expressions were shown. Most are measured from the person's median, as faces and cameras vary."""

    def __init__(self) -> None:
        self._recent: deque[_FaceMeasures] = deque(maxlen=3)  # their median passes over one wild frame
        self._history = np.zeros((_MEMORY, len(_FaceMeasures._fields)))
        self._low, self._high = np.full((2, len(_FaceMeasures._fields)), np.nan)
        self._count, self._spoken_mm, self._relaxed = 0, 0.0, 0

    def add(self, sample: FaceSample) -> None:
        now = _FaceMeasures.of(sample)
        before = self._recent[-1] if self._recent else now
        self._recent.append(now)
        self._history[self._count % _MEMORY], self._count = now, self._count + 1
        steady = np.median(self._recent, axis=0)
        if abs(now.left_deg) > _FACING_DEG:
            steady[2:] = np.nan
        else:
            self._spoken_mm += max(abs(now.lips_mm - before.lips_mm) - _JITTER_MM, 0)
            self._relaxed += bool(now.lips_mm < PARTED_MM and now.width_mm < _USUAL_WIDTH_MM + 8)
        self._low, self._high = np.fmin(self._low, steady), np.fmax(self._high, steady)

    def turn(self) -> tuple[float, float]:
        """How far left and up the head is turned now, as shares of the turn that the prompts ask for."""
        now = self._recent[-1]
        return float(now.left_deg / _TURN_DEG), float((now.up_deg - self._usual().up_deg) / _NOD_DEG)

    def covered(self) -> dict[str, float]:
        usual, low, high = self._usual(), _FaceMeasures(*self._low), _FaceMeasures(*self._high)
        width_mm = min(usual.width_mm, _USUAL_WIDTH_MM)  # some smile all through a video
        shares = {
            "Relaxed": self._relaxed / 20,
            "Left": high.left_deg / _TURN_DEG,
            "Right": -low.left_deg / _TURN_DEG,
            "Up": (high.up_deg - usual.up_deg) / _NOD_DEG,
            "Down": (usual.up_deg - low.up_deg) / _NOD_DEG,
            "Glances": (high.gaze_mm - low.gaze_mm) / 7,
            "Shut eyes": (1 - low.lids_mm / max(usual.lids_mm, 1)) / 0.7,
            "Speech": self._spoken_mm / 150,
            "Smile": (high.grin_mm - width_mm) / 8,
            "Open mouth": high.lips_mm / 20,
            "Raised brows": (high.brows_mm - usual.brows_mm) / 3,
            "Pursed lips": (width_mm - low.width_mm) / 5,
        }
        return dict(zip(shares, np.nan_to_num(list(shares.values())).clip(0, 1).tolist(), strict=True))

    def _usual(self) -> _FaceMeasures:
        return _FaceMeasures(*np.median(self._history[: max(self._count, 1)], axis=0))


class Fault(NamedTuple):
    warning: str  # for now
    advice: str  # for next time


NO_FACE = Fault("No face is in view", "")
CUT_OFF = Fault("Your head is cut off: move to the middle", "The head left the picture: keep all of it in view.")
DARK = Fault("Too dark: put a light in front of you", "The face was dark: face a window or a lamp.")
BRIGHT = Fault("Too bright: move out of the direct light", "The face was washed out: use softer light.")
SIDE_LIT = Fault("One side is in shadow: face the light", "One side of the face was in shadow: face the light.")
SMALL = Fault("Come closer", "The face was small in the picture: sit closer for a sharper avatar.")
FAST = Fault("Blurred: move more slowly", "The head moved fast, which blurs it: move more slowly.")
SOFT = Fault("Blurred: clean the lens, or add light", "The picture was blurred: check the focus, and add light.")
CROWDED = Fault("Hands down, and nobody else in view", "Hands or other people were in view: keep them out of it.")
_AROUND_FACE = {
    Weakness.CUT_HAIR: Fault("Your hair is cut off: sit back, or tilt the camera", Weakness.CUT_HAIR.advice),
    Weakness.UNSEEN_TOP: Fault("Sit back until both shoulders show", Weakness.UNSEEN_TOP.advice),
    Weakness.WALL_LIKE_HAIR: Fault("Your hair blends in: find a wall of another shade", Weakness.WALL_LIKE_HAIR.advice),
}
_FAULTS = (NO_FACE, CUT_OFF, DARK, BRIGHT, CROWDED, *_AROUND_FACE.values(), SIDE_LIT, SMALL, FAST, SOFT)  # worst first
_TOO_NEAR = [_FAULTS.index(_AROUND_FACE[each]) for each in (Weakness.CUT_HAIR, Weakness.UNSEEN_TOP)]


def faults_in(sample: FaceSample, step_s: float) -> set[Fault]:
    """What is wrong with a frame's light, framing or sharpness. `step_s` is the time since the frame before."""
    grey, seen = cv2.cvtColor(sample.warped.colours, cv2.COLOR_RGB2GRAY), sample.warped.seen
    pixels, levels = sample.landmarks[:, :2], grey[seen]
    if (pixels < 0).any() or (pixels > sample.observation.size).any() or not len(levels):
        return {CUT_OFF}
    paired = seen & seen[:, ::-1] & (np.arange(len(seen)) < len(seen) / 2)
    halves = [int(side[paired].sum()) for side in (grey, grey[:, ::-1])]
    small = np.linalg.norm(np.subtract(*sample.landmarks[EYE_CORNERS[:, 0]])) < 80
    found = {
        DARK: np.quantile(levels, 0.98) < 60,  # well-lit skin of any colour has highlights above this
        BRIGHT: (sample.warped.colours[seen].max(1) > 250).mean() > 0.25,
        SIDE_LIT: abs(sample.view[0]) < 0.3 and max(halves) > 1.8 * min(halves),
        SMALL: small,
        CROWDED: sample.crowded,
        FAST: sample.blur_m > 0.25 * step_s,
        SOFT: sample.warped.sharpness < 0.21 and not small,
    }
    return {fault for fault, applies in found.items() if applies}


class Step(NamedTuple):
    aim: str  # in `Coverage.covered`
    patience_s: float
    prompt: str  # whole in itself: nobody can read while turned away
    missed: str
    parts: tuple[str, ...] = ("face",)  # that need it


_SIDES, _HEAD = Weakness.UNSEEN_SIDES.advice, ("face", "hair")
_NOD = "The head hardly nodded, so the chin and the crown are guessed: tip it up and down."
_SENTENCE = "Maybe five or six of us will watch the show"
STEPS = (
    Step("In view", 5, "Show all your hair and both shoulders, hands down", "", ("hair", "top")),
    Step("Relaxed", 3, "Look at the camera, relaxed", Weakness.STRAINED_FACE.advice, (*_HEAD, "top")),
    Step("Left", 5, "Turn slowly left until your ear shows, and back", _SIDES, _HEAD),
    Step("Right", 5, "Turn slowly right until your ear shows, and back", _SIDES, _HEAD),
    Step("Up", 3.5, "Lift your chin", _NOD),
    Step("Down", 3.5, "Lower your chin", _NOD, _HEAD),
    Step("Glances", 4, "Face ahead, and glance left and right", "The eyes hardly moved: glance left and right."),
    Step("Shut eyes", 4, "Shut your eyes for a second", "The eyes never shut, so the lids are guessed: close them."),
    Step("Speech", 6, f'Say: "{_SENTENCE}"', "There was little speech: talk for longer."),
    Step("Smile", 4, "Smile widely, with teeth", "There was no wide smile, so the teeth are guessed: show them."),
    Step("Open mouth", 4, "Open your mouth wide", "The mouth hardly opened, so its inside is guessed: open it wide."),
    Step("Raised brows", 4, "Raise your eyebrows", "The eyebrows hardly moved: raise them."),
    Step("Pursed lips", 4, "Purse your lips, as for a kiss", 'The lips were never pursed: say "oo".'),
    Step("", 3, "Puff your cheeks, then put out your tongue", ""),  # landmarks show neither
)
LONGEST_S = sum(step.patience_s for step in STEPS)


class Coach:
    """Shows the prompts in turn. Each ends when it is done or times out; time with no face in view does not count."""

    def __init__(self, prompting: bool, part: str | None = None) -> None:
        """With a `part`, it asks only for what that needs."""
        self._asked = [step for step in STEPS if part in (None, *step.parts)]
        self._steps, self._segmenter = self._asked * prompting, PersonMask() if prompting and part != "face" else None
        self._around: set[Fault] = set()
        self._looked_s, self._framed_s = -math.inf, 0.0
        self.coverage, self._faces = Coverage(), 0
        self._lately, self._counts = np.zeros((2, len(_FAULTS)))  # each fault's recent share of frames, and its total
        self._raised, self._sat_back = np.zeros(len(_FAULTS), bool), False
        self._time_s = self._seen_s = self._asked_for_s = self._done_for_s = 0.0

    def watch(self, time_s: float, sample: FaceSample | None) -> Guidance:
        step_s, self._time_s = time_s - self._time_s, time_s
        if sample and self._segmenter and time_s - self._looked_s >= _LOOK_EVERY_S:
            lacks = weaknesses_in(sample.keyframe, sample.head, self._segmenter)
            self._looked_s, self._around = time_s, {_AROUND_FACE[each] for each in lacks}
        found = faults_in(sample, step_s) | self._around if sample else {NO_FACE}
        self._sat_back |= bool(self._raised[_TOO_NEAR].any())
        found -= {SMALL} if self._sat_back else set()  # or the two warnings would take turns
        if self._segmenter and not found & {NO_FACE, CUT_OFF, CROWDED, *_AROUND_FACE.values()}:
            self._framed_s += step_s
        now = np.array([fault in found for fault in _FAULTS], float)
        self._lately -= (now - self._lately) * math.expm1(-step_s / _SETTLE_S)
        self._raised = self._lately > np.where(self._raised, _CLEARED, _RAISED)
        warning = _FAULTS[self._raised.argmax()].warning if self._raised.any() else ""
        if sample:
            self._seen_s, self._counts, self._faces = time_s, self._counts + now, self._faces + 1
            self.coverage.add(sample)
        covered = self.covered()
        if time_s - self._seen_s > ABSENCE_S:
            self._steps.clear()
        elif sample and self._steps:
            self._advance(min(step_s, LINGER_S), covered)
        prompt, aim = (self._steps[0].prompt, self._steps[0].aim) if self._steps else ("", "")
        return Guidance(prompt, aim, warning, covered, self.coverage.turn() if sample else None)

    def covered(self) -> dict[str, float]:
        """As `Guidance.covered`. It always has the turns, and otherwise only what is asked for."""
        aims = {*TURNS, *(step.aim for step in self._asked)}
        framed = {"In view": min(self._framed_s / _FRAMED_S, 1.0)} if self._segmenter else {}
        return {aim: share for aim, share in (framed | self.coverage.covered()).items() if aim in aims}

    @property
    def share(self) -> float:
        """The share of the prompts' time that is over, from 0 to 1."""
        left_s, whole_s = (sum(step.patience_s for step in steps) for steps in (self._steps, self._asked))
        return 1 - (left_s - self._asked_for_s) / whole_s

    def advice(self) -> list[str]:
        """What to film differently next time: the faults that lasted, and the prompts that were missed."""
        covered = self.coverage.covered()
        missed = dict.fromkeys(step.missed for step in self._asked if step.missed and covered[step.aim] < _ENOUGH)
        lasting = compress(_FAULTS, self._counts > _LASTING_SHARE * self._faces)
        return [*(fault.advice for fault in lasting), *missed]

    def _advance(self, step_s: float, covered: dict[str, float]) -> None:
        step = self._steps[0]
        self._asked_for_s += step_s
        self._done_for_s += step_s * (covered.get(step.aim) == 1)
        if self._asked_for_s >= step.patience_s * (LEAST_SHARE if self._done_for_s >= LINGER_S else 1):
            del self._steps[0]
            self._asked_for_s = self._done_for_s = 0.0
