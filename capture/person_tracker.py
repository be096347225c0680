"""A face tracker, with the body and hands of the same person added to what it sees."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from ..scene.observation import Frame, Hands, Observation, SeenBody
from ..scene.occlusion import hidden_by_hands
from .body_tracker import BodyTracker
from .region import Region
from .trackers import Tracker

_Seen = tuple[SeenBody | None, Hands]
_STALE_S = 0.5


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
