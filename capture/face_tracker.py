"""Face landmarks from MediaPipe's networks, run straight on LiteRT.

While a face is followed, a frame costs one run of the landmark network on the region where the face last was.
The detectors run only while it is lost.
"""

import itertools
import math
from zipfile import ZipFile

import numpy as np

from ..scene.observation import LANDMARK_COUNT, Frame, Observation
from .face_detector import FAR_GRIDS, NEAR_GRIDS, FaceDetector
from .model_files import FACE_LANDMARKER, FAR_FACE_DETECTOR, model_path
from .network import Network
from .region import Region
from .smoothing import LandmarkSmoother
from .subject import LOOK_EVERY_S, SAME_PLACE, Subject, look_of

# The network is accurate only on a face that sits where it expects; past this `Region.distance` it runs again.
_OFF_CENTRE = 0.1
_MOST_RERUNS = 3
_FAR_SCORE = 0.65  # with less, the full-range detector takes lettering for a face
_MOST_FACES = 6
_SMALLEST_SIDE_PX = 16


class FaceTracker:
    """Follows one person through the frames of one source, which must come in order."""

    def __init__(self, smooth: bool = True) -> None:
        with ZipFile(model_path(FACE_LANDMARKER)) as bundle:
            self._mesh = Network(bundle.read("face_landmarks_detector.tflite"))
            self._near = FaceDetector(bundle.read("face_detector.tflite"), NEAR_GRIDS)
        self._far = FaceDetector(model_path(FAR_FACE_DETECTOR).read_bytes(), FAR_GRIDS)
        self._smoother = LandmarkSmoother() if smooth else None
        self._subject = Subject()
        self._following = False
        self._size = (0, 0)
        self._looked_s = -math.inf
        self._thirds = itertools.cycle((0, -1, 1))

    def track(self, frame: Frame) -> Observation:
        height, width = frame.image.shape[:2]
        if (width, height) != self._size:
            self._resize(width, height)
        place = self._subject.place
        landmarks = self._fit(frame.image, place) if place and self._following else None
        if landmarks is None:
            landmarks = self._acquire(frame)
        self._following = landmarks is not None
        if landmarks is not None:
            if abs(frame.time_s - self._looked_s) >= LOOK_EVERY_S:
                landmarks = self._check_who(frame, landmarks)
            self._subject.follow(frame.time_s, Region.around(landmarks))
        if self._smoother:
            landmarks = self._smoother.update(frame.time_s, landmarks)
        return Observation.of(frame, landmarks)

    def close(self) -> None:
        """Forget the person who was followed."""
        self._subject, self._following, self._looked_s = Subject(), False, -math.inf

    def _resize(self, width: int, height: int) -> None:
        if place := self._subject.place:
            across, down = width / self._size[0], height / self._size[1]
            self._subject.place = Region(place.x * across, place.y * down, place.side * down, place.turn_rad)
        self._size, self._following = (width, height), False

    def _acquire(self, frame: Frame) -> np.ndarray | None:
        faces = self._faces(frame.image)
        places = [Region.around(face) for face in faces]
        chosen = self._subject.choose(frame.time_s, places, [look_of(frame.image, place) for place in places])
        return None if chosen is None else faces[chosen]

    def _check_who(self, frame: Frame, landmarks: np.ndarray) -> np.ndarray:
        """`landmarks`, unless they are a stand-in's and the first person is back: then that person's."""
        self._looked_s, place = frame.time_s, Region.around(landmarks)
        self._subject.learn(frame.time_s, look_of(frame.image, place))
        if self._subject.has_stand_in:
            for face in self._faces(frame.image, besides=place):
                if self._subject.resembles(look_of(frame.image, Region.around(face))):
                    return face
        return landmarks

    def _faces(self, image: np.ndarray, besides: Region | None = None) -> list[np.ndarray]:
        """The landmarks of the faces in view."""
        whole = Region.whole(image)
        boxes = self._near.find(image, whole) + self._far.find(image, whole, _FAR_SCORE)
        # The smallest faces show only in a closer look, which covers a wide picture in three frames.
        if (closer := Region.closer(image, next(self._thirds))).side < whole.side:
            boxes += self._far.find(image, closer, _FAR_SCORE)
        taken = [besides] if besides else []
        faces: list[np.ndarray] = []
        for box in boxes:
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
