"""Keeps a few short stretches of a video from the avatar, and scores it on them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from ..models.face.solver import FaceSolver
from ..scene.avatar import Avatar
from ..scene.camera import Camera
from ..scene.observation import Observation
from ..scene.packet import pack, unpack
from .keyframe import Keyframe
from .keyframes import FEWEST_FRAMES, most_varied
from .preview import Portrayer
from .scoring import Comparison, score_face

LARGEST_SHARE = 0.05
_LONGEST, _MOST_HELD = 6, 5  # frames in a stretch, and stretches
_MOST_CANDIDATES, _FIRST_SPACING = 16, 8
_COVERED_M = 0.002
_LEAD_IN = 8  # frames for the solver to settle in
_SCORED = 2  # from the middle of each stretch, where the frames that were learnt from are farthest
_LEARNT_SHOWN = 3
_HEAD_SIDE = 1.9  # of a picture of the head, in heights of the face


@dataclass(frozen=True, slots=True)
class Stretch:
    lead_in: list[Observation]
    frames: list[Keyframe] = field(default_factory=list)

    def holds(self, keyframe: Keyframe) -> bool:
        return self.frames[0].time_s <= keyframe.time_s <= self.frames[-1].time_s

    def middle(self, count: int) -> "Stretch":
        first = max(len(self.frames) - count, 0) // 2
        passed = [frame.observation for frame in self.frames[:first] if frame.observation]
        return Stretch(self.lead_in + passed, self.frames[first : first + count])


class Candidates:
    """Evenly spaced stretches of one source. The spacing doubles as it goes on, so that their number is bounded."""

    def __init__(self) -> None:
        self._stretches: list[Stretch] = []
        self._recent: deque[Observation] = deque(maxlen=_LEAD_IN)
        self._faces, self._spacing, self._filling = 0, _FIRST_SPACING, False

    def add(self, frame: Keyframe | None) -> None:
        """Take the next frame, or None if it shows no face."""
        if frame is None or frame.observation is None:
            self._recent.clear()
            self._filling = False
            return
        self._faces += 1
        if self._faces % self._spacing == 0:
            self._stretches.append(Stretch(list(self._recent)))
            self._filling = True
        if self._filling:
            self._stretches[-1].frames.append(_close_up(frame))
            self._filling = len(self._stretches[-1].frames) < _LONGEST
        if len(self._stretches) == _MOST_CANDIDATES and not self._filling:
            self._stretches, self._spacing = self._stretches[1::2], 2 * self._spacing
        self._recent.append(frame.observation)

    def split(self, keyframes: list[Keyframe], spoilt: Callable[[float], bool]) -> tuple[list[Keyframe], list[Stretch]]:
        """The keyframes to learn from, and the stretches that none of them lies in."""
        allowed = int(LARGEST_SHARE * self._faces)
        if not allowed:
            return keyframes, []
        stretches = [each.middle(allowed) for each in self._stretches]
        stretches = [each for each in stretches if not any(spoilt(frame.time_s) for frame in each.frames)]
        # The avatar would miss a stretch that shows something of its own, such as the only wink.
        novelties = [_novelty_m(stretch, keyframes) for stretch in stretches]
        limit_m = max(_COVERED_M, min(novelties, default=0))
        covered = {each.frames[0].time_s: each for each, m in zip(stretches, novelties, strict=True) if m <= limit_m}
        count = min(_MOST_HELD, max(allowed // _LONGEST, 1))
        held: list[Stretch] = []
        for first in most_varied([stretch.frames[0] for stretch in covered.values()], count):
            stretch = covered[first.time_s]
            rest = [keyframe for keyframe in keyframes if not stretch.holds(keyframe)]
            if len(rest) >= FEWEST_FRAMES:
                keyframes = rest
                held.append(stretch)
        return keyframes, sorted(held, key=lambda stretch: stretch.frames[0].time_s)


def _novelty_m(stretch: Stretch, keyframes: list[Keyframe]) -> float:
    """How far its most unusual frame is from the nearest keyframe outside it, in the trait that differs most."""
    others = np.array([keyframe.traits for keyframe in keyframes if not stretch.holds(keyframe)])
    return max(float(np.abs(others - frame.traits).max(1).min()) for frame in stretch.frames)


def compare_held_out(avatar: Avatar, stretches: list[Stretch]) -> list[Comparison]:
    pairs = _driven(avatar, [stretch.middle(_SCORED) for stretch in stretches])
    return [Comparison(frame.image, drawn, score_face(frame.image, drawn, frame.pixels())) for frame, drawn in pairs]


def compare_learnt(avatar: Avatar, keyframes: list[Keyframe]) -> list[Comparison]:
    """A few of the avatar's own keyframes, which get no score."""
    stretches = [Stretch([], [_close_up(frame)]) for frame in most_varied(keyframes, _LEARNT_SHOWN)]
    return [Comparison(frame.image, drawn) for frame, drawn in _driven(avatar, stretches)]


def _driven(avatar: Avatar, stretches: list[Stretch]) -> Iterator[tuple[Keyframe, np.ndarray]]:
    """Each frame, with the avatar as a peer would draw it from that frame's packet."""
    with closing(Portrayer(avatar)) as portrayer:
        for stretch in stretches:
            solver = FaceSolver(avatar)
            for observation in stretch.lead_in:
                solver.solve(observation)
            for frame in stretch.frames:
                if frame.observation:
                    presence = unpack(pack(solver.solve(frame.observation)))
                    # Driving assumes a lens, where a photo may have stated its own.
                    wider = Camera.of_source(*frame.observation.size).focal_px / frame.source_camera.focal_px
                    camera = replace(frame.camera, focal_px=frame.camera.focal_px * wider)
                    yield frame, portrayer.picture(presence.face, presence.head, camera)


def _close_up(frame: Keyframe) -> Keyframe:
    pixels, size = frame.pixels(), np.array(frame.image.shape[1::-1])
    side = np.minimum(_HEAD_SIDE * np.ptp(pixels, axis=0).max(), size).astype(int)
    left, top = (pixels.mean(0) - side * (0.5, 0.55)).clip(0, size - side).astype(int).tolist()
    image = frame.image[top : top + side[1], left : left + side[0]].copy()
    return replace(frame, image=image, camera=frame.camera.cropped(left, top, *side.tolist()))
