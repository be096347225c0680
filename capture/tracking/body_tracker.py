"""Runs MediaPipe's pose network, and adds the body and hands to a face tracker's observation."""

import itertools
import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from ...scene.body.joints import ELBOW_POINTS, NOSE, POSE_POINTS, SHOULDER_POINTS, WRIST_POINTS
from ...scene.face.crops import hidden_by_hands
from ...scene.mesh import smoothstep
from ...scene.observation import Frame, Hands, Observation, SeenBody
from ..trackers import Tracker
from .face_tracker import PATIENCE_S, SAME_PLACE
from .hand_tracker import HandTracker
from .model_files import PERSON_DETECTOR, POSE_LANDMARKER, model_path
from .network import Network, edited, pruned, sigmoid
from .region import Detector, Region

_GRIDS = ((28, 2), (14, 2), (7, 6))
_OUTPUTS = (0, 1, 3, 4)  # all but the person's mask, which takes over half of the network's time
_MARGIN, _PERSON_SCORE = 1.25, 0.6
# From the middle of a face, in sides of its region: the hips, and the size of the body's region.
_HIPS_BELOW, _BODY_SIDE = 2.6, 8.0
_SAME_HEAD = 0.45  # how far the pose's nose may be from the face's middle, in the same unit
# A region that trembled would make the landmarks tremble, so it stays put until it is this far off.
_STEADY, _OFF_CENTRE = 0.04, 0.2
_EDGE = 0.06
_PEAK = np.arange(-3, 4)

# Seconds between runs, a little under whole frames: with arms in view, with none but something stirring, and at rest.
_POSE_EVERY_S = (0.06, 0.26, 0.99)
_PALMS_EVERY_S = (0.26, 0.16, 0.99)
_UNCHECKED_S, _CHECK_EVERY_S = 2.0, 0.5  # with no face in view, the pose network could follow an empty chair
_ARMS = ELBOW_POINTS + WRIST_POINTS
_NEW_ARM = 0.55  # how sure it may be: enough to quicken the pace and to look for a hand
_FAST_PER_S = 2.0  # sides of the face's region
_THUMBNAIL = (64, 48)
_CHANGE = 24  # of 255
_STIRRED = 0.06  # the area that has changed, as a share of the face's region
_Seen = tuple[SeenBody | None, Hands]
_STALE_S = 0.5


class PoseTracker:
    def __init__(self) -> None:
        self._network = Network(edited(model_path(POSE_LANDMARKER).read_bytes(), pruned, _OUTPUTS))
        self._detector = Detector(model_path(PERSON_DETECTOR).read_bytes(), _GRIDS)
        self._region: Region | None = None
        self._thirds = itertools.cycle((0, -1, 1))

    def track(self, frame: Frame, face: Region | None) -> SeenBody | None:
        """The body that `face` belongs to or, while there is no face, the body that was being followed."""
        body = self._fit(frame, self._region) if self._region else None
        if face and not _wears(body, face):
            body = self._fit(frame, Region(face.x, face.y + _HIPS_BELOW * face.side, _BODY_SIDE * face.side))
        if body is None or (face and not _wears(body, face)):
            body = self._region = None
        return body

    def search(self, frame: Frame, anyone: bool) -> SeenBody | None:
        """With no face in view: the followed body if the detector confirms it, or else any body if `anyone`."""
        followed, self._region = self._region, None
        if followed and any(followed.distance(place) < SAME_PLACE for place in self._people(frame, followed)):
            return self._fit(frame, followed)
        if not anyone:
            return None
        closer = Region.closer(frame.image, next(self._thirds))
        places = self._people(frame, Region.whole(frame.image)) or self._people(frame, closer)
        return self._fit(frame, places[0]) if places else None

    def forget(self) -> None:
        self._region = None

    def face_of(self, body: SeenBody | None) -> Region | None:
        """An estimate of the face's region from the followed `body`."""
        if body is None or self._region is None:
            return None
        x, y = body.pixels[NOSE]
        return Region(x, y, self._region.side / _BODY_SIDE)

    def _people(self, frame: Frame, within: Region) -> list[Region]:
        people = self._detector.find(frame.image, Region(within.x, within.y, within.side), _PERSON_SCORE)
        return [_around(*person[2:4]) for person in people]

    def _fit(self, frame: Frame, region: Region) -> SeenBody | None:
        size = self._network.side
        for _ in range(2):
            crop = region.crop(frame.image, size, cv2.BORDER_CONSTANT)
            rows, presence, heat, metres = self._network.run(crop)
            if presence.item() < 0.5:
                return None
            rows = rows.reshape(-1, 5)
            rows[:, :2] = _refined(rows[:, :2], heat[0], size)
            pixels = region.to_picture(rows[:, :3], size)[:, :2].astype(float)
            shown, region = region, _around(*pixels[POSE_POINTS : POSE_POINTS + 2])
            if region.side < 16:
                return None
            if shown.distance(region) < _OFF_CENTRE:
                break
        steady = shown.distance(region) < _STEADY and abs(shown.turn_rad - region.turn_rad) < 2 * _STEADY
        self._region, pixels = shown if steady else region, pixels[:POSE_POINTS]
        # Joints that are just out of view tend to be placed just in view.
        height, width = frame.image.shape[:2]
        inside = smoothstep(0, _EDGE * height, np.minimum(pixels, (width, height) - pixels).min(axis=1))
        seen = sigmoid(rows[:POSE_POINTS, 3:].min(axis=1)) * inside
        # On a face alone it can imagine raised arms.
        seen[ELBOW_POINTS] = np.minimum(seen[ELBOW_POINTS], 2 * seen[SHOULDER_POINTS])
        return SeenBody(frame.time_s, pixels, shown.to_room(metres.reshape(-1, 3)[:POSE_POINTS]), seen)


def _wears(body: SeenBody | None, face: Region) -> bool:
    return body is not None and bool(np.hypot(*(body.pixels[NOSE] - face.centre)) < _SAME_HEAD * face.side)


def _around(hips: np.ndarray, top: np.ndarray) -> Region:
    return Region.upright(hips, 2 * _MARGIN * np.hypot(*(top - hips)), top - hips)


def _refined(points: np.ndarray, heat: np.ndarray, size: int) -> np.ndarray:
    """Move `points`, (n, 2), to the centroid of the nearby peak in each one's heatmap, (side, side, n)."""
    side = len(heat)
    columns, rows = np.floor(points.T * (side / size)).astype(int)[..., None] + _PEAK
    rows, columns = rows[:, :, None], columns[:, None]
    inside = (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side)
    peaks = sigmoid(heat[rows % side, columns % side, np.arange(len(points))[:, None, None]]) * inside
    middles = np.stack([(peaks * each).sum((1, 2)) for each in (columns, rows)], 1)
    middles /= peaks.sum((1, 2))[:, None] + 1e-9
    return np.where(((peaks.max((1, 2)) >= 0.5) & inside[:, 3, 3])[:, None], middles * (size / side), points)


class BodyTracker:
    """Follows the body and hands that belong to a face, through the frames of one source."""

    def __init__(self) -> None:
        self._pose, self._hands = PoseTracker(), HandTracker()
        self._body: SeenBody | None = None
        self._before: SeenBody | None = None
        self._face: Region | None = None
        self._face_s = self._pose_s = self._palms_s = self._checked_s = -math.inf
        self._calm: np.ndarray | None = None  # a thumbnail from when palms were last looked for
        self._shape: tuple[int, ...] = ()

    def track(self, frame: Frame, face: Region | None) -> tuple[SeenBody | None, Hands]:
        """The latest body and hands, which may be from an earlier frame if their networks did not run."""
        now_s = frame.time_s
        if frame.image.shape != self._shape or now_s < self._pose_s:
            self._restart(frame)
        if face:
            self._face, self._face_s = face, now_s
        thumbnail = cv2.resize(frame.image, _THUMBNAIL)
        busy = not face or any(self._hands.hands) or (self._body and self._body.seen[_ARMS].max() > 0.5)
        pace = 0 if busy else 1 if face and self._stirred(thumbnail, face) else 2
        if now_s - self._face_s > _UNCHECKED_S and now_s - self._checked_s >= _CHECK_EVERY_S:
            self._body = self._pose.search(frame, anyone=now_s - self._face_s > PATIENCE_S)
            self._pose_s = self._checked_s = now_s
        elif now_s - self._pose_s >= _POSE_EVERY_S[pace] or self._blurred(face):
            self._before, self._body, self._pose_s = self._body, self._pose.track(frame, face), now_s
            if self._body and self._before:  # at a cut it can imagine arms, so a new one takes two readings
                most = np.where(self._before.seen[_ARMS] > 0.5, 1, _NEW_ARM)
                self._body.seen[_ARMS] = np.minimum(self._body.seen[_ARMS], most)
        guessed = face is None
        hidden = self._face if now_s - self._face_s < _UNCHECKED_S else None  # perhaps by a hand
        if face := face or self._pose.face_of(self._body) or hidden:
            # Palms wait for a frame in which the pose did not run, if one is coming.
            late_s = now_s - self._palms_s - _PALMS_EVERY_S[pace]
            search = late_s >= (_POSE_EVERY_S[0] if self._pose_s == now_s else 0)
            if search:
                self._palms_s, self._calm = now_s, thumbnail
            self._hands.track(frame, face, self._body, search, guessed)
        else:
            self._hands.forget()
        return self._body, self._hands.hands

    def _blurred(self, face: Region | None) -> bool:
        """Whether a hand is moving too fast for its own network, so that only the pose can follow it."""
        body, before = self._body, self._before
        if not (face and body and before):
            return False
        moved_px = np.hypot(*(body.pixels - before.pixels)[WRIST_POINTS].T)
        fast = moved_px > _FAST_PER_S * face.side * (body.time_s - before.time_s)
        seen = body.seen[_ARMS].reshape(2, 2).min(0) > 0.5
        return bool((fast & seen & [hand is None for hand in self._hands.hands]).any())

    def _restart(self, frame: Frame) -> None:
        self._shape, self._body = frame.image.shape, None
        self._face_s = self._pose_s = self._palms_s = self._checked_s = -math.inf
        self._pose.forget()
        self._hands.forget()

    def _stirred(self, thumbnail: np.ndarray, face: Region) -> bool:
        """Whether an area of about half a hand, away from the head, has changed since the last palm search."""
        if self._calm is None:
            return True
        changed = cv2.absdiff(thumbnail, self._calm).max(axis=2) > _CHANGE
        cell = np.divide(self._shape[1::-1], _THUMBNAIL)
        corners = (face.centre + face.side * np.array([[-0.5, -0.7], [0.5, 0.45]])) / cell
        (left, top), (right, bottom) = corners.clip(min=0).astype(int)
        changed[top : bottom + 1, left : right + 1] = False
        return bool(changed.sum() * cell.prod() > _STIRRED * face.side**2)


class PersonTracker:
    """Tracks face, body and hands. If `live`, the body runs on another thread and skips frames while busy.

    Otherwise each frame is finished before the next, so the result does not depend on the machine's speed.
    """

    def __init__(self, face: Tracker, live: bool) -> None:
        self._face, self._body = face, BodyTracker()
        self._worker = ThreadPoolExecutor(1, "body") if live else None
        self._running: Future[_Seen] | None = None
        self._newest: _Seen = None, (None, None)
        self._newest_s = self._running_s = 0.0

    def track(self, frame: Frame) -> Observation:
        observation = self._face.track(frame)
        face = None if observation.landmarks is None else Region.around(observation.landmarks)
        if self._worker is None:
            self._newest, self._newest_s = self._body.track(frame, face), frame.time_s
        elif self._running is None or self._running.done():
            if self._running:
                self._newest, self._newest_s = self._running.result(), self._running_s
            self._running, self._running_s = self._worker.submit(self._body.track, frame, face), frame.time_s
        if frame.time_s - self._newest_s > _STALE_S:
            return observation
        (body, hands), hidden = self._newest, observation.hidden
        if observation.landmarks is not None:
            hidden = hidden_by_hands(hidden, observation.landmarks, [hand.pixels for hand in hands if hand])
        return replace(observation, body=body, hands=hands, hidden=hidden)

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown()
        self._face.close()
