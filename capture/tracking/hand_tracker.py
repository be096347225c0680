"""Runs MediaPipe's palm and hand networks, and follows one person's two hands from frame to frame."""

import cmath
import math
from copy import copy
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...scene.body.hand import POINTS
from ...scene.body.joints import ELBOW_POINTS, INDEX_KNUCKLES, LITTLE_KNUCKLES, WRIST_POINTS
from ...scene.observation import Frame, Hands, SeenBody, SeenHand
from .landmark_cache import InferenceScheduler
from .model_files import HAND_LANDMARKER, PALM_DETECTOR, model_path
from .network import Network, edited, with_wide_layers_in_int8
from .region import Detector, Region

_GRIDS = ((24, 2), (12, 6))
_PALM_MARGIN, _HAND_MARGIN = 2.6, 2.0
_FRAMED = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # the points that the network's crop is fitted to
_DEPTH_UNIT = 0.4
_OFF_CENTRE = 0.2
_SIZE = 64
_WINDOW, _LEVELS = (15, 15), 1
_FEWEST_FOUND = 7
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
_CHANGE_PX = 4.0  # the error that is added when the picture has changed by as much as its contrast
_SCHEDULER = InferenceScheduler(least_error=0.7, most_error=4.0, usual_runs_per_s=10, longest_s=0.19)
_LONGEST_LEAD_S = 0.06
_THUMB, _INDEX, _PINCH_M, _OPENING_M = 4, 8, 0.042, 0.01
_SIZES = (0.35, 4.0)  # of a hand's region; this and the lengths below are in sides of the face's region
_REACH, _FROM_WRIST = 4.0, 1.0  # how far a hand may be from the face, and from a wrist that the pose is sure of
_KEPT_SCORE, _WRIST_SCORE, _PALM_SCORE = 0.35, 0.4, 0.7  # the hand network's, by how the place was found
_FACELESS_SCORE = 0.85  # for a palm while the face's place is a guess, so that an ear cannot be told by its size
# The networks take an ear, or an eye and a cheek, for a hand, but for one too small to be in front of the head.
_ON_HEAD = ((0.45, 0.85), (0.75, 0.5))  # a hand that lies wholly so near the face's middle is at least so large
_SEARCHED = 7.0
_SAME_HAND = 0.1  # in sides of the hand's own region
_TAKEN_AT, _DROPPED_AT = 0.2, -0.3  # of the vote that a hand is on its side


@dataclass(frozen=True, slots=True)
class HandLandmarks:
    hand: SeenHand
    region: Region  # where the network would like to see it next
    rightness: float  # from -1, surely a left hand, to 1


class HandReader:
    """The palm detector and the hand network. Unless `exact`, int8 weights save a third for a little noise."""

    def __init__(self, exact: bool = False) -> None:
        graph = model_path(HAND_LANDMARKER).read_bytes()
        self._network = Network(graph if exact else edited(graph, with_wide_layers_in_int8))
        self._detector = Detector(model_path(PALM_DETECTOR).read_bytes(), _GRIDS, darkest=0.0)

    def find(self, image: np.ndarray, within: Region) -> list[Region]:
        """A region for each hand in the upright square `within`."""
        regions = []
        for centre, extent, wrist, _, knuckle, *_ in self._detector.find(image, within):
            up = (knuckle - wrist) / (np.hypot(*(knuckle - wrist)) + 1e-9)
            regions.append(Region.upright(centre + up * extent[1] / 2, _PALM_MARGIN * extent.max(), up))
        return regions

    def read(self, frame: Frame, region: Region, least_score: float) -> HandLandmarks | None:
        """The landmarks of the hand in `region`. The network runs again if the hand is far off centre."""
        size = self._network.side
        for _ in range(2):
            points, presence, right, metres = self._network.run(region.crop(frame.image, size))
            if presence.item() < least_score:
                return None
            pixels = region.to_picture(points.reshape(POINTS, 3), size) / (1, 1, _DEPTH_UNIT)
            shown, region = region, _around(pixels[:, :2])
            if region.side < 16:
                return None
            if shown.distance(region) < _OFF_CENTRE:
                break
        hand = SeenHand(frame.time_s, pixels, shown.to_room(metres.reshape(POINTS, 3)))
        return HandLandmarks(hand, region, 2 * right.item() - 1)


def _around(pixels: np.ndarray) -> Region:
    up = (pixels[5] + pixels[13]) / 4 + pixels[9] / 2 - pixels[0]
    axes = np.array([(-up[1], up[0]), up]) / (np.hypot(*up) + 1e-9)
    along = pixels[_FRAMED] @ axes.T
    low, high = along.min(0), along.max(0)
    middle = (low + high) / 2 + (0, 0.1 * (high - low)[1])
    return Region.upright(middle @ axes, _HAND_MARGIN * (high - low).max(), up)


class HandFlow:
    """Follows a hand by optical flow from the network's `reading` of `image`. 2D points are complex numbers here."""

    def __init__(self, image: np.ndarray, reading: HandLandmarks) -> None:
        self._reading, self._picture = reading, reading.region.grey(image, _SIZE)
        self._points = reading.region.to_crop(reading.hand.pixels.astype(np.float32), _SIZE)[:, :2].copy()
        self._contrast = cv2.meanStdDev(self._picture)[1].item() + 1

    def carried(self, frame: Frame, expected: Region) -> tuple[HandLandmarks, float]:
        """The reading moved rigidly onto the hand near `expected`, and its likely error in pixels of the crop."""
        moved, statuses, changes = cv2.calcOpticalFlowPyrLK(
            self._picture, expected.grey(frame.image, _SIZE), self._points, self._points.copy(),
            winSize=_WINDOW, maxLevel=_LEVELS, criteria=_STOP,
        )  # fmt: skip
        # Nothing is found on a part that is out of view or featureless.
        if (found := statuses.ravel() > 0).sum() < _FEWEST_FOUND:
            return self._reading, math.inf
        hand, region = self._reading.hand, self._reading.region
        across, down, corner = (1, 1j) @ expected.matrix(_SIZE)
        before, after = hand.pixels[:, :2] @ (1, 1j), moved[found] @ (across, down) + corner
        start, end = before[found].mean(), after.mean()
        turn = np.vdot(spread := before[found] - start, after - end) / (np.vdot(spread, spread) + 1e-9)
        points, centre = (before - start) * turn + end, (complex(region.x, region.y) - start) * turn + end
        # By the worst point, or one finger could move unnoticed.
        worst = np.abs(points[found] - after).max() / abs(2 * across)
        error = worst + _CHANGE_PX * changes[found].mean() / self._contrast
        pixels = np.stack([points.real, points.imag, hand.pixels[:, 2] * abs(turn)], 1)
        region = Region(centre.real, centre.imag, region.side * abs(turn), region.turn_rad + cmath.phase(turn))
        return replace(self._reading, hand=SeenHand(frame.time_s, pixels, hand.points), region=region), float(error)


@dataclass(frozen=True, slots=True)
class _HandTrack:
    reading: HandLandmarks
    velocity: np.ndarray  # (2,) in pixels a second
    vote: float
    flow: HandFlow | None  # from the network's last reading, unless that wants confirming


class HandTracker:
    """Follows two hands. Each is sought where it last was, then at the pose's wrist, then by the palm detector."""

    def __init__(self) -> None:
        self._reader = HandReader()
        self._tracks: list[_HandTrack | None] = [None, None]
        self._schedulers = [copy(_SCHEDULER), copy(_SCHEDULER)]

    @property
    def hands(self) -> Hands:
        left, right = (track.reading.hand if track else None for track in self._tracks)
        return left, right

    def track(self, frame: Frame, face: Region, body: SeenBody | None, search: bool, guessed: bool = False) -> None:
        self._tracks = [self._follow(frame, face, body, side) for side in (0, 1)]
        left, right = self._tracks
        if left and right and _same(left.reading, right.reading):
            self._tracks[left.vote > right.vote] = None
        for side, wrist in enumerate(WRIST_POINTS):
            fresh = body and body.time_s == frame.time_s
            # With its elbow out of view, the pose network often makes up a wrist.
            if not self._tracks[side] and body and fresh and body.seen[[wrist, ELBOW_POINTS[side]]].min() > 0.5:
                self._adopt(frame, _at_wrist(body, side, face), _WRIST_SCORE, face, body)
        if search and not all(self._tracks):
            whole, near = Region.whole(frame.image), Region(face.x, face.y + face.side, _SEARCHED * face.side)
            for region in self._reader.find(frame.image, near if near.side < whole.side else whole)[:3]:
                if not any(track and track.reading.region.distance(region) < 0.25 for track in self._tracks):
                    self._adopt(frame, region, _FACELESS_SCORE if guessed else _PALM_SCORE, face, body)

    def forget(self) -> None:
        self._tracks = [None, None]

    def _follow(self, frame: Frame, face: Region, body: SeenBody | None, side: int) -> _HandTrack | None:
        if not (track := self._tracks[side]):
            return None
        last, step_s = track.reading.region, frame.time_s - track.reading.hand.time_s
        x, y = last.centre + track.velocity * min(step_s, _LONGEST_LEAD_S)
        expected, scheduler = replace(last, x=x, y=y), self._schedulers[side]
        if track.flow and not scheduler.is_due(frame.time_s):
            carried, error = track.flow.carried(frame, expected)
            if scheduler.accepts(frame.time_s, error):
                return replace(track, reading=carried, velocity=_velocity(track.reading, carried))
        scheduler.note_run(frame.time_s)
        reading = self._reader.read(frame, expected, _KEPT_SCORE)
        if reading is None or not _plausible(reading, face):
            return None
        vote = track.vote + 0.25 * (_vote(reading, side, face, body) - track.vote)
        if vote <= _DROPPED_AT:
            return None
        flow = None if _lets_go(track.reading, reading) else HandFlow(frame.image, reading)
        return _HandTrack(reading, _velocity(track.reading, reading), vote, flow)

    def _adopt(self, frame: Frame, region: Region, least_score: float, face: Region, body: SeenBody | None) -> None:
        """Start to track the hand in `region`, if there is one that is this person's and not yet tracked."""
        reading = self._reader.read(frame, region, least_score)
        if reading is None or any(track and _same(track.reading, reading) for track in self._tracks):
            return
        votes = [_vote(reading, side, face, body) for side in (0, 1)]
        side, own = int(votes[1] > votes[0]), _plausible(reading, face)
        if body and body.seen[WRIST_POINTS[side]] > 0.9:
            apart_px = np.hypot(*(reading.hand.pixels[0, :2] - body.pixels[WRIST_POINTS[side]]))
            own = own and apart_px < _FROM_WRIST * max(face.side, reading.region.side)
        if own and votes[side] > _TAKEN_AT and not self._tracks[side]:
            self._tracks[side] = _HandTrack(reading, np.zeros(2), votes[side], HandFlow(frame.image, reading))


def _velocity(before: HandLandmarks, after: HandLandmarks) -> np.ndarray:
    return (after.region.centre - before.region.centre) / max(after.hand.time_s - before.hand.time_s, 1e-3)


def _lets_go(before: HandLandmarks, after: HandLandmarks) -> bool:
    """Whether a pinch opens. That may be a network error, which would break a stroke of ink if the flow kept it."""
    was_m, now_m = (np.linalg.norm(each.hand.points[_THUMB] - each.hand.points[_INDEX]) for each in (before, after))
    return bool(was_m < _PINCH_M and now_m > was_m + _OPENING_M)


def _plausible(reading: HandLandmarks, face: Region) -> bool:
    """Whether a hand is within this person's reach, and is not a part of their head mistaken for one."""
    size, apart = reading.region.side / face.side, np.hypot(*(reading.hand.pixels[:, :2] - face.centre).T) / face.side
    on_head = any(apart.max() < radius and size < least for radius, least in _ON_HEAD)
    return _SIZES[0] < size < _SIZES[1] and bool(apart[0] < _REACH * max(size, 1)) and not on_head


def _vote(reading: HandLandmarks, side: int, face: Region, body: SeenBody | None) -> float:
    """A score above zero if the hand is on `side`, by the network's handedness and the nearer wrist of the pose."""
    rightness = reading.rightness
    if body and body.seen[WRIST_POINTS].min() > 0.5:
        left, right = np.hypot(*(body.pixels[WRIST_POINTS] - reading.hand.pixels[0, :2]).T) / face.side
        rightness += 1.3 * float(np.clip(left - right, -1, 1))
    return rightness if side else -rightness


def _same(first: HandLandmarks, second: HandLandmarks) -> bool:
    apart = np.hypot(*(first.hand.pixels - second.hand.pixels)[:, :2].T).mean()
    return bool(apart < _SAME_HAND * first.region.side)


def _at_wrist(body: SeenBody, side: int, face: Region) -> Region:
    wrist, elbow = body.pixels[WRIST_POINTS[side]], body.pixels[ELBOW_POINTS[side]]
    palm = (body.pixels[INDEX_KNUCKLES[side]] + body.pixels[LITTLE_KNUCKLES[side]]) / 2 - wrist
    return Region.upright(wrist + palm, max(face.side, 3 * np.hypot(*palm)), palm + 0.1 * (wrist - elbow))
