"""Adds the body and hands to a face tracker's observation, and schedules their networks by the source's clock."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from ...scene.body.skeleton import ELBOW_POINTS, WRIST_POINTS
from ...scene.face.occlusion import hidden_by_hands
from ...scene.observation import Frame, Hands, Observation, SeenBody
from ..trackers import Tracker
from .hand_tracker import HandTracker
from .pose_tracker import PoseTracker
from .region import Region
from .subject import PATIENCE_S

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
        """The newest that is known of each, which may be from an earlier frame."""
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
        """Whether something of the size of half a hand has changed, away from the head."""
        if self._calm is None:
            return True
        changed = cv2.absdiff(thumbnail, self._calm).max(axis=2) > _CHANGE
        cell = np.divide(self._shape[1::-1], _THUMBNAIL)
        corners = (face.centre + face.side * np.array([[-0.5, -0.7], [0.5, 0.45]])) / cell
        (left, top), (right, bottom) = corners.clip(min=0).astype(int)
        changed[top : bottom + 1, left : right + 1] = False
        return bool(changed.sum() * cell.prod() > _STIRRED * face.side**2)


class PersonTracker:
    """If `live`, the face never waits: the body is tracked on another thread, which skips frames while it is busy.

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
