"""Pose landmarks from MediaPipe's network. The face says where to look, so the detector is needed only without one."""

import itertools

import cv2
import numpy as np

from ...scene.body.skeleton import ELBOW_POINTS, NOSE, POSE_POINTS, SHOULDER_POINTS
from ...scene.mesh import smoothstep
from ...scene.observation import Frame, SeenBody
from .detector import Detector
from .model_files import PERSON_DETECTOR, POSE_LANDMARKER, model_path
from .network import Network, edited, likelihood, pruned
from .region import Region
from .subject import SAME_PLACE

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
        """The followed body, if the detector agrees that it is one, or else `anyone`. For when no face shows."""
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
        """About the region that the followed `body`'s face would have."""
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
        seen = likelihood(rows[:POSE_POINTS, 3:].min(axis=1)) * inside
        # On a face alone it can imagine raised arms.
        seen[ELBOW_POINTS] = np.minimum(seen[ELBOW_POINTS], 2 * seen[SHOULDER_POINTS])
        return SeenBody(frame.time_s, pixels, shown.to_room(metres.reshape(-1, 3)[:POSE_POINTS]), seen)


def _wears(body: SeenBody | None, face: Region) -> bool:
    return body is not None and bool(np.hypot(*(body.pixels[NOSE] - face.centre)) < _SAME_HEAD * face.side)


def _around(hips: np.ndarray, top: np.ndarray) -> Region:
    return Region.upright(hips, 2 * _MARGIN * np.hypot(*(top - hips)), top - hips)


def _refined(points: np.ndarray, heat: np.ndarray, size: int) -> np.ndarray:
    """`points`, (n, 2), moved to the middle of the peak near each in its own map, (side, side, n), if it has one."""
    side = len(heat)
    columns, rows = np.floor(points.T * (side / size)).astype(int)[..., None] + _PEAK
    rows, columns = rows[:, :, None], columns[:, None]
    inside = (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side)
    peaks = likelihood(heat[rows % side, columns % side, np.arange(len(points))[:, None, None]]) * inside
    middles = np.stack([(peaks * each).sum((1, 2)) for each in (columns, rows)], 1)
    middles /= peaks.sum((1, 2))[:, None] + 1e-9
    return np.where(((peaks.max((1, 2)) >= 0.5) & inside[:, 3, 3])[:, None], middles * (size / side), points)
