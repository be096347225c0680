"""Whom to follow when several faces are in view. Pure logic: time and pictures are arguments."""

from collections import deque

import cv2
import numpy as np

from .region import Region

# Correlation of two looks. In the test clips one person scores 0.88 or more, two people in one room 0.53.
SAME_LOOK = 0.88
SAME_PLACE = 0.5  # in `Region.distance`
LOOK_EVERY_S = 0.5
CENSUS_S = 0.5  # a face that is seen elsewhere so soon after the loss was there already
BYSTANDER_MEMORY_S = 1.0  # detectors miss a face now and then
PATIENCE_S = 5.0  # after this, a bystander is better than nobody
RECLAIM_S = 30.0  # for this long the first person can take over again from a stand-in


def thumbnail_of(image: np.ndarray, region: Region) -> np.ndarray:
    """A 12 x 12 thumbnail of a head, as a unit vector. It tells apart people in one room; it identifies nobody."""
    colours = cv2.resize(region.crop(image, 48), (12, 12), interpolation=cv2.INTER_AREA).astype(np.float32)
    colours -= colours.mean(axis=(0, 1))
    return colours.ravel() / (np.linalg.norm(colours) + 1e-6)


class Subject:
    """The first person seen: how they look, where they were, and who else was there."""

    def __init__(self) -> None:
        self.place: Region | None = None  # of the face that was followed last
        self._looks: deque[np.ndarray] = deque(maxlen=64)
        self._seen_s = 0.0
        self._stand_in_since_s: float | None = None
        self._bystanders: list[tuple[Region, float]] = []

    @property
    def has_stand_in(self) -> bool:
        """Whether the face being followed may be somebody else's."""
        return self._stand_in_since_s is not None

    def resembles(self, look: np.ndarray) -> bool:
        return any(known @ look > SAME_LOOK for known in self._looks)

    def choose(self, time_s: float, faces: list[Region], looks: list[np.ndarray]) -> int | None:
        """Which of `faces` to follow, now that none is being followed; None to wait."""
        if self.place is None:
            return max(range(len(faces)), key=lambda i: faces[i].side, default=None)
        if alike := [i for i, look in enumerate(looks) if self.resembles(look)]:
            self._stand_in_since_s = None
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
        if newcomers and self._stand_in_since_s is None:
            self._stand_in_since_s = time_s
        return min(newcomers, key=distances.__getitem__, default=None)

    def follow(self, time_s: float, place: Region) -> None:
        """Note where the followed face is."""
        self.place, self._seen_s = place, time_s

    def learn(self, time_s: float, look: np.ndarray) -> None:
        """Note how the followed face looks. A stand-in who stays for long enough becomes the subject."""
        if self._stand_in_since_s is not None and not self.resembles(look):
            if abs(time_s - self._stand_in_since_s) < RECLAIM_S:
                return
            self._looks.clear()
        self._stand_in_since_s = None
        self._looks.append(look)
