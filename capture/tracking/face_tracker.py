"""Face landmarks from MediaPipe's networks, run straight on LiteRT, and their smoothing.

While a face is followed, the landmark network runs only on frames that its earlier answers do not explain.
The detectors run only while the face is lost.
"""

import itertools
import math
from collections.abc import Sequence
from copy import copy
from zipfile import ZipFile

import numpy as np

from ...scene.face.landmarks import EYE_RIMS, IRISES, LIP_RIM, OUTER_LIPS
from ...scene.observation import LANDMARK_COUNT, Frame, Observation
from ...scene.smoothing import remaining_share
from .landmark_cache import InferenceScheduler, LandmarkCache
from .model_files import FACE_LANDMARKER, FAR_FACE_DETECTOR, model_path
from .network import Network, edited, with_slopes_by_row
from .region import Detector, Region
from .subject import LOOK_EVERY_S, SAME_PLACE, Subject, thumbnail_of

LEFT_EYE, RIGHT_EYE = np.c_[EYE_RIMS, IRISES]
LIPS = np.r_[OUTER_LIPS, LIP_RIM]
NOISE = 0.005  # the gap at which the rate has doubled, as a share of the landmarks' RMS distance from their centre
NOISE_PX = 0.2  # what the camera's pixels add to that; it matters for a far face

# Parts that move by themselves. A landmark's gap is pooled with its part's, which tells movement from noise sooner.
_PART = np.zeros(LANDMARK_COUNT, np.intp)
_PART[RIGHT_EYE], _PART[LEFT_EYE], _PART[LIPS] = 1, 2, 3
_PART_SIZE = np.bincount(_PART)
_IN_PICTURE, _MEAN = np.array([1, 1, 0], np.float32), np.full(LANDMARK_COUNT, 1 / LANDMARK_COUNT, np.float32)

# The network is accurate only on a face that sits where it expects; past this `Region.distance` it runs again.
_OFF_CENTRE = 0.1
_MOST_RERUNS = 3
_FAR_SCORE = 0.65  # with less, the full-range detector takes lettering for a face
NEAR_GRIDS, FAR_GRIDS = ((16, 2), (8, 6)), ((48, 1),)  # the two detectors' anchors
_MOST_FACES = 6
_SMALLEST_SIDE_PX = 16
_THIRDS = (0, -1, 1)
_SCHEDULER = InferenceScheduler(least_error=0.18, most_error=0.8, usual_runs_per_s=5, longest_s=0.45)


class LandmarkSmoother:
    def __init__(self) -> None:
        self._held: np.ndarray | None = None
        self._time_s = 0.0

    def update(self, time_s: float, landmarks: np.ndarray | None) -> np.ndarray | None:
        """The smoothed (478, 3) landmarks at `time_s`. After None, or a step back in time, it starts afresh."""
        step_s, self._time_s = time_s - self._time_s, time_s
        if landmarks is None or self._held is None or step_s <= 0:
            self._held = landmarks
            return landmarks
        gap = landmarks - self._held
        apart = landmarks - _MEAN @ landmarks
        noise_squared = NOISE**2 * float(_MEAN @ (apart * apart) @ _IN_PICTURE) + NOISE_PX**2
        own = (gap * gap) @ _IN_PICTURE / noise_squared
        pooled = (own + (np.bincount(_PART, own) / _PART_SIZE)[_PART]) / 2
        self._held = landmarks - gap * remaining_share(step_s, pooled)[:, None].astype(np.float32)
        return self._held


class FaceTracker:
    """Follows one person through the frames of one source, which must come in order.

    With `every_frame` the network runs on each of them, at three times the cost.
    """

    def __init__(self, smooth: bool = True, every_frame: bool = False) -> None:
        self._every_frame = every_frame
        with ZipFile(model_path(FACE_LANDMARKER)) as bundle:
            self._mesh = Network(edited(bundle.read("face_landmarks_detector.tflite"), with_slopes_by_row))
            self._near = Detector(bundle.read("face_detector.tflite"), NEAR_GRIDS)
        self._far = Detector(model_path(FAR_FACE_DETECTOR).read_bytes(), FAR_GRIDS)
        self._smoother = LandmarkSmoother() if smooth else None
        self._subject = Subject()
        self._following, self._size = False, (0, 0)
        self._cache: LandmarkCache | None = None
        self._scheduler, self._looked_s = copy(_SCHEDULER), -math.inf
        self._thirds = itertools.cycle(_THIRDS)

    def track(self, frame: Frame) -> Observation:
        height, width = frame.image.shape[:2]
        if (width, height) != self._size:
            self._resize(width, height)
        landmarks = self._recall(frame)
        if landmarks is None:
            landmarks = self._measure(frame)
        self._following = landmarks is not None
        if landmarks is not None:
            self._subject.follow(frame.time_s, Region.around(landmarks))
            if self._cache:
                self._cache.follow(landmarks)
        if self._smoother:
            landmarks = self._smoother.update(frame.time_s, landmarks)
        return Observation.of(frame, landmarks)

    def faces(self, image: np.ndarray) -> list[np.ndarray]:
        """The landmarks of each face in any picture. It has no bearing on whom `track` follows."""
        return self._search(image, _THIRDS)

    def close(self) -> None:
        """Forget the person who was followed."""
        self._subject, self._following, self._looked_s = Subject(), False, -math.inf
        self._cache = None

    def _resize(self, width: int, height: int) -> None:
        if place := self._subject.place:
            across, down = width / self._size[0], height / self._size[1]
            self._subject.place = Region(place.x * across, place.y * down, place.side * down, place.turn_rad)
        self._size, self._following = (width, height), False

    def _recall(self, frame: Frame) -> np.ndarray | None:
        """The landmarks by the network's earlier answers, or None if it must run."""
        if not (self._following and self._cache) or self._scheduler.is_due(frame.time_s):
            return None
        landmarks, error = self._cache.recall(frame.image)
        return landmarks if self._scheduler.accepts(frame.time_s, error) else None

    def _measure(self, frame: Frame) -> np.ndarray | None:
        """The network's landmarks of the person to follow."""
        self._scheduler.note_run(frame.time_s)
        place = self._subject.place
        landmarks = followed = self._fit(frame.image, place) if place and self._following else None
        if landmarks is None:
            landmarks = self._acquire(frame)
        if landmarks is not None and abs(frame.time_s - self._looked_s) >= LOOK_EVERY_S:
            landmarks = self._check_who(frame, landmarks)
        if landmarks is None or self._every_frame:
            self._cache = None
        elif self._cache and landmarks is followed:
            self._cache.learn(frame.image, landmarks)
        else:
            self._cache = LandmarkCache(frame.image, landmarks)
        return landmarks

    def _acquire(self, frame: Frame) -> np.ndarray | None:
        faces = self._search(frame.image, [next(self._thirds)])
        places = [Region.around(face) for face in faces]
        chosen = self._subject.choose(frame.time_s, places, [thumbnail_of(frame.image, place) for place in places])
        return None if chosen is None else faces[chosen]

    def _check_who(self, frame: Frame, landmarks: np.ndarray) -> np.ndarray:
        """`landmarks`, unless they are a stand-in's and the first person is back: then that person's."""
        self._looked_s, place = frame.time_s, Region.around(landmarks)
        self._subject.learn(frame.time_s, thumbnail_of(frame.image, place))
        if self._subject.has_stand_in:
            for face in self._search(frame.image, [next(self._thirds)], besides=place):
                if self._subject.resembles(thumbnail_of(frame.image, Region.around(face))):
                    return face
        return landmarks

    def _search(self, image: np.ndarray, thirds: Sequence[int], besides: Region | None = None) -> list[np.ndarray]:
        """The landmarks of the faces in view."""
        whole = Region.whole(image)
        boxes = self._near.find(image, whole) + self._far.find(image, whole, _FAR_SCORE)
        # The smallest faces show only in a closer look, which covers a wide picture in three.
        for third in thirds:
            if (closer := Region.closer(image, third)).side < whole.side:
                boxes += self._far.find(image, closer, _FAR_SCORE)
        taken = [besides] if besides else []
        faces: list[np.ndarray] = []
        for box in map(Region.of_face, boxes):
            if len(faces) < _MOST_FACES and all(place.distance(box) >= SAME_PLACE for place in taken):
                # A detector's box is not the region that later frames use, and the landmarks depend on it.
                face = self._fit(image, box, off_centre=0.02)
                if face is not None:
                    taken.append(Region.around(face))
                    faces.append(face)
        return faces

    def _fit(self, image: np.ndarray, region: Region, off_centre: float = _OFF_CENTRE) -> np.ndarray | None:
        """The landmarks of the face in `region`, or None if there is none."""
        for _ in range(1 + _MOST_RERUNS):
            points, presence_logit, _ = self._mesh.run(region.crop(image, self._mesh.side))
            if presence_logit.item() <= 0 or region.side < _SMALLEST_SIDE_PX:
                return None
            landmarks = region.to_picture(points.reshape(LANDMARK_COUNT, 3), self._mesh.side)
            shown, region = region, Region.around(landmarks)
            if shown.distance(region) < off_centre:
                break
        return landmarks
