"""What to make of peers' forecasts, given how their bodies have lately moved."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from ...models.motion.predictor import Forecast
from ...models.motion.trust import MEMORY_S, evidence, trust
from ...scene.mesh import smoothstep
from ...scene.motion import MODEL_FPS
from ...scene.pose import RigidPose
from ...scene.rotations import to_vectors
from ...scene.skeleton import HEAD, JOINTS, Skeleton
from .course import LEADS, LEVERS_M, Stance, parts

RECENT_S = 0.15
# A part that has lately strayed less than this from its own mean is still: radians for joints, then the head's metres.
STILL = np.array([0.008] * len(JOINTS) + [0.003])
CHECKED_LEAD = 4
COAST_FRAMES = 1.2
# The trunk, head, arms and legs, and the head's place, each earn their trust as a whole.
_GROUPS = np.repeat(range(5), [4, 1, 8, 6, 1])
_POOLING = np.equal.outer(_GROUPS, _GROUPS) / np.bincount(_GROUPS)[_GROUPS]
_CHECKED, _NO_MOVE = LEADS.searchsorted(CHECKED_LEAD), np.zeros((len(STILL), 3))
_COASTING = -COAST_FRAMES * np.expm1(-LEADS / COAST_FRAMES)[:, None, None]


class Judgement:
    """One peer's recent past."""

    def __init__(self) -> None:
        self.mean: Stance | None = None
        self.past: deque[tuple[Stance, np.ndarray]] = deque(maxlen=CHECKED_LEAD)  # each with the move that was foreseen
        self.stir, self.evidence = np.zeros(len(STILL)), np.zeros((2, len(STILL)))

    def interrupt(self) -> None:
        """The next frame does not follow the last."""
        self.mean = None
        self.past.clear()

    def earlier(self, now: Stance) -> list[Stance]:
        """The mean, the frame whose forecast is now due, and the one before last."""
        past = self.past
        return [self.mean or now, past[0][0] if past else now, past[-2][0] if len(past) > 1 else now]


def judged(judgements: Sequence[Judgement], stances: Stance, foreseen: Mapping[int, np.ndarray]) -> np.ndarray:
    """For each peer's next frame, and by row any `foreseen_changes`: the changes to follow, (peers, leads, 20, 3)."""
    singles, fading = stances.unstacked(), math.exp(-1 / (RECENT_S * MODEL_FPS))
    earlier = Stance.stacked([then for j, now in zip(judgements, singles, strict=True) for then in j.earlier(now)])
    since = stances.rows(np.arange(len(singles)).repeat(3).tolist()).minus(earlier)
    strayed, happened, lately = since[::3], parts(since[1::3]), parts(since[2::3])
    stirs = np.maximum(np.linalg.norm(parts(strayed), axis=2), fading * np.array([j.stir for j in judgements]))
    guessed = np.array([j.past[0][1] if len(j.past) == CHECKED_LEAD else _NO_MOVE for j in judgements])
    weighed = np.array([j.evidence for j in judgements]).swapaxes(0, 1) * math.exp(-1 / (MEMORY_S * MODEL_FPS))
    weighed += evidence(LEVERS_M[:, None] * guessed, LEVERS_M[:, None] * happened) @ _POOLING / MODEL_FPS
    changes, trusts, means = _COASTING * lately[:, None] / 2, trust(weighed), stances.plus(-fading * strayed)
    for row, (judgement, mean) in enumerate(zip(judgements, means.unstacked(), strict=True)):
        judgement.mean, judgement.stir, judgement.evidence = mean, stirs[row], weighed[:, row]
        judgement.past.append((singles[row], foreseen[row][_CHECKED] if row in foreseen else _NO_MOVE))
        if row in foreseen:
            changes[row] += trusts[row, :, None] * (foreseen[row] - changes[row])
    # Of a still part, either would only magnify the tracker's noise.
    return changes * smoothstep(1, 3, stirs / STILL)[:, None, :, None]


def foreseen_changes(forecasts: Sequence[Forecast], skeletons: Sequence[Skeleton]) -> np.ndarray:
    """Each forecast as the `parts` of a change at each of `LEADS`."""
    skeleton = Skeleton.stacked(skeletons)
    rotations = np.stack([each.rotations for each in forecasts], axis=1)
    turned, joints = skeleton.posed(rotations, np.stack([each.hips for each in forecasts], axis=1))
    rotations[:, :, HEAD] = turned[:, :, HEAD]
    eyes = RigidPose(turned[:, :, HEAD], joints[:, :, HEAD]).apply(skeleton.eyes)
    turns = to_vectors(rotations @ rotations[0].mT.copy())
    return np.concatenate([turns, (eyes - eyes[0])[:, :, None]], axis=2).swapaxes(0, 1)
