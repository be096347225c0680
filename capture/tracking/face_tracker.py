"""Finds and follows faces with MediaPipe's networks: in a video, and in a single picture for enrolment.

While a face is followed, the landmark network runs only on frames that `LandmarkCache` cannot estimate well.
The detectors run only while the face is lost.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from copy import copy
from itertools import product
from zipfile import ZipFile

import cv2
import numpy as np

from ...scene.face.landmarks import EYE_RIMS, IRISES, LIP_RIM, OUTER_LIPS
from ...scene.observation import LANDMARK_COUNT, Frame, Observation
from ...scene.smoothing import remaining_share
from .landmark_cache import InferenceScheduler, LandmarkCache
from .model_files import FACE_LANDMARKER, FAR_FACE_DETECTOR, PERSON_SEGMENTER, model_path
from .network import Network, edited, with_slopes_by_row
from .region import Detector, Region

# Correlation of two looks. In the test clips one person scores 0.88 or more, two people in one room 0.53.
SAME_LOOK = 0.88
SAME_PLACE = 0.5  # in `Region.distance`
LOOK_EVERY_S = 0.5
CENSUS_S = 0.5  # a face that is seen elsewhere so soon after the loss was there already
BYSTANDER_MEMORY_S = 1.0  # detectors miss a face now and then
PATIENCE_S = 5.0  # after this, a bystander is better than nobody
RECLAIM_S = 30.0  # for this long the first person can take over again from a stand-in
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
_GLANCE_PX = 768
_TILES = 6  # half-overlapping, along the longer side


def thumbnail_of(image: np.ndarray, region: Region) -> np.ndarray:
    """A 12 x 12 thumbnail of a head, as a unit vector. It tells apart people in one room; it identifies nobody."""
    colours = cv2.resize(region.crop(image, 48), (12, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
    colours -= colours.mean(axis=(0, 1))
    return colours.ravel() / (np.linalg.norm(colours) + 1e-6)


class Subject:
    """Remembers the first person seen and any bystanders, to choose whom to follow after the face is lost."""

    def __init__(self) -> None:
        self.place: Region | None = None  # of the face that was followed last
        self._looks: deque[np.ndarray] = deque(maxlen=64)
        self._seen_s = 0.0
        self.stand_in_since_s: float | None = None  # set while the followed face may be somebody else's
        self._bystanders: list[tuple[Region, float]] = []

    def resembles(self, look: np.ndarray) -> bool:
        return any(known @ look > SAME_LOOK for known in self._looks)

    def choose(self, time_s: float, faces: list[Region], looks: list[np.ndarray]) -> int | None:
        """Which of `faces` to follow, now that none is being followed; None to wait."""
        if self.place is None:
            return max(range(len(faces)), key=lambda i: faces[i].side, default=None)
        if alike := [i for i, look in enumerate(looks) if self.resembles(look)]:
            self.stand_in_since_s = None
            return max(alike, key=lambda i: max(known @ looks[i] for known in self._looks))
        away_s, distances = abs(time_s - self._seen_s), [self.place.distance(face) for face in faces]
        recent = [(place, seen_s) for place, seen_s in self._bystanders if abs(time_s - seen_s) < BYSTANDER_MEMORY_S]
        newcomers = []
        for i, face in enumerate(faces):
            others = [(place, seen_s) for place, seen_s in recent if place.distance(face) >= SAME_PLACE]
            was_there = len(others) < len(recent) or (away_s < CENSUS_S and distances[i] >= SAME_PLACE)
            if was_there and away_s < PATIENCE_S:
                recent = [*others, (face, time_s)]
            else:
                newcomers.append(i)
        self._bystanders = recent
        if newcomers and self.stand_in_since_s is None:
            self.stand_in_since_s = time_s
        return min(newcomers, key=distances.__getitem__, default=None)

    def follow(self, time_s: float, place: Region) -> None:
        """Note where the followed face is."""
        self.place, self._seen_s = place, time_s

    def learn(self, time_s: float, look: np.ndarray) -> None:
        """Record a thumbnail of the followed face. A substitute who stays long enough becomes the subject."""
        if self.stand_in_since_s is not None and not self.resembles(look):
            if abs(time_s - self.stand_in_since_s) < RECLAIM_S:
                return
            self._looks.clear()
        self.stand_in_since_s = None
        self._looks.append(look)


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
        """The landmarks of every face in a picture. It does not affect whom `track` follows."""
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
        """Landmarks estimated from the cache, or None if the network must run."""
        if not (self._following and self._cache) or self._scheduler.is_due(frame.time_s):
            return None
        landmarks, error = self._cache.recall(frame.image)
        return landmarks if self._scheduler.accepts(frame.time_s, error) else None

    def _measure(self, frame: Frame) -> np.ndarray | None:
        """Run the network for the person to follow, and update the cache."""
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
        """Return `landmarks`, or the first person's if a substitute is being followed and they are back."""
        self._looked_s, place = frame.time_s, Region.around(landmarks)
        self._subject.learn(frame.time_s, thumbnail_of(frame.image, place))
        if self._subject.stand_in_since_s is not None:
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


def upright(pixels: np.ndarray, tracker: FaceTracker) -> np.ndarray:
    """RGBA `pixels`, turned by quarters until the largest face is upright.

    The networks can take an upside-down face for an upright one, so they are asked at each turn, and vote.
    """
    zoom = min(1.0, _GLANCE_PX / max(pixels.shape[:2]))
    size = np.ceil(np.multiply(pixels.shape[1::-1], zoom)).astype(int).tolist()
    small, votes = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)[..., :3], np.array([0.5, 0, 0, 0])
    for quarters in range(4):
        if faces := tracker.faces(np.ascontiguousarray(np.rot90(small, quarters))):
            largest = max(map(Region.around, faces), key=lambda region: region.side)
            votes[(quarters + round(largest.turn_rad / (math.pi / 2))) % 4] += 1
    return np.ascontiguousarray(np.rot90(pixels.view(np.uint32), int(votes.argmax()))).view(np.uint8)


def faces_in(image: np.ndarray, tracker: FaceTracker) -> list[np.ndarray]:
    """The landmarks of each face in an upright RGB `image`, the largest first."""
    return sorted(tracker.faces(image) or _far_faces(image, tracker), key=lambda face: -Region.around(face).side)


def _far_faces(image: np.ndarray, tracker: FaceTracker) -> list[np.ndarray]:
    """Search overlapping tiles for faces, which in a photo of a whole person are too small for the detectors."""
    step, faces = max(max(image.shape[:2]) // _TILES, 100), list[np.ndarray]()
    for top, left in product(*(range(0, max(length - step, 1), step) for length in image.shape[:2])):
        for face in tracker.faces(image[top : top + 2 * step, left : left + 2 * step]):
            face[:, :2] += (left, top)
            if all(Region.around(other).distance(Region.around(face)) >= SAME_PLACE for other in faces):
                faces.append(face)
    return faces


class PersonMask:
    def __init__(self) -> None:
        self._network = Network(model_path(PERSON_SEGMENTER).read_bytes())

    def of(self, image: np.ndarray) -> np.ndarray:
        """The person mask of a uint8 RGB `image`: (height, width) float32, 0 on the background and 1 on a person.

        The network sees 256 x 256 pixels, so a square head-and-shoulders crop gives the finest edge.
        """
        (height, width), side = image.shape[:2], self._network.side
        sampling = cv2.INTER_AREA if max(height, width) > side else cv2.INTER_LINEAR
        (mask,) = self._network.run(cv2.resize(image, (side, side), interpolation=sampling))
        return cv2.resize(mask[0, :, :, 0], (width, height)).clip(0, 1)
