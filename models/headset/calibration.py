"""The guided calibration of a headset: prompts for a few known poses, and fits a correction to each camera."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .reader import EYE, GAZE_PER_DEG, READERS, SHUT, CameraCorrection, HeadsetReader

_EYES, _MOUTH = (0, 1), (2,)
_WATCHED_S, _LEAST_PICTURES = 0.8, 3
_LEAST_GLANCE, _LEAST_SHUT, _LEAST_MOUTH_MM = 5 * GAZE_PER_DEG, 0.25 * SHUT, 1.0
_GLANCES = GAZE_PER_DEG * np.array([[22, 15], [35, 28]])  # what people find comfortable: sideways, and up or down
_HOLD = 0.3  # how firmly a correction is held to none


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    cameras: tuple[int, ...]
    seconds: float = 2.0


REST = Prompt("Look straight ahead, with your face relaxed and your lips together", (*_EYES, *_MOUTH), 3.0)
GLANCES = tuple(Prompt(f"Look far {way}, without turning your head", _EYES) for way in ("left", "up", "right", "down"))
MOUTHS = (Prompt("Open your mouth wide", _MOUTH), Prompt("Smile evenly", _MOUTH))
SHUT_EYES = Prompt("Shut your eyes and count to four", _EYES, 2.5)  # last, since nobody can read on


class GuidedCalibration:
    """Collects pictures for each prompt. Nothing changes until the caller applies a `fitting` at the end."""

    def __init__(self, cameras: Sequence[int]) -> None:
        self.prompts = [each for each in (REST, *GLANCES, *MOUTHS, SHUT_EYES) if set(each.cameras) & set(cameras)]
        self.prompt: Prompt | None = self.prompts[0]
        self.share = 0.0  # of the present prompt's time
        self._since_s: float | None = None
        self._seen: dict[tuple[Prompt, int], list[np.ndarray]] = defaultdict(list)

    def watch(self, time_s: float, pictures: Sequence[np.ndarray | None]) -> None:
        if self.prompt is None:
            return
        self._since_s = time_s if self._since_s is None else self._since_s
        left_s = self._since_s + self.prompt.seconds - time_s
        self.share = min(1 - left_s / self.prompt.seconds, 1)
        if left_s <= 0:
            later = self.prompts[self.prompts.index(self.prompt) + 1 :]
            self.prompt, self._since_s, self.share = next(iter(later), None), time_s, 0.0
        elif left_s < _WATCHED_S:
            for camera in self.prompt.cameras:
                if (picture := pictures[camera]) is not None:
                    self._seen[self.prompt, camera].append(picture)

    def fitting(self, camera: int, reader: HeadsetReader, mouth_mirror: np.ndarray) -> CameraCorrection | str:
        """The correction for one camera, or a message that says why none could be fitted."""
        seen = [self._seen[prompt, camera] for prompt in self.prompts if camera in prompt.cameras]
        if min(map(len, seen), default=0) < _LEAST_PICTURES:
            return "gave too few pictures"
        # The median leaves out blinks and noise.
        still, *poses = (np.median(pictures, 0).round().astype(np.uint8) for pictures in seen)
        rest = reader.glimpse(camera, still)
        read = np.array([reader.compare(camera, pose, rest).values for pose in poses])
        wanted = _eye_poses(read, camera) if READERS[camera] is EYE else _mouth_poses(read, mouth_mirror)
        if isinstance(wanted, str):
            return wanted
        correction, count = np.eye(read.shape[1], dtype=np.float32), wanted.shape[1]
        read = read[:, :count]
        correction[:count, :count] += np.linalg.solve(read.T @ read + _HOLD * np.eye(count), read.T @ (wanted - read))
        return CameraCorrection(still, correction)


def _eye_poses(read: np.ndarray, camera: int) -> np.ndarray | str:
    """The target values of an eye's first four readings for GLANCES and SHUT_EYES, or a message if they failed."""
    outward = np.array([1 - 2 * camera, 1])
    swings = (read[:2, 1:3] - read[2:4, 1:3]) * outward / 2
    sizes = np.linalg.norm(swings, axis=1)
    if sizes.min() < _LEAST_GLANCE:
        return "did not show the eye looking around; crop closer to it"
    if np.linalg.det(swings) < 0:
        return "is mirrored; change Flip"
    if read[4, 0] < _LEAST_SHUT:
        return "did not show the eye shut"
    wanted, reach = read[:, :4].copy(), np.diag(sizes.clip(*_GLANCES)) * outward
    wanted[:4, 1:3], wanted[4] = np.r_[reach, -reach], (SHUT, 0, 0, 1)
    wanted[:3, 3] = wanted[[0, 2], 0] = 0
    return wanted


def _mouth_poses(read: np.ndarray, mirror: np.ndarray) -> np.ndarray | str:
    """The target mouth readings, made symmetric since a camera at one side skews them; or a failure message."""
    if np.linalg.norm(read[0]) < _LEAST_MOUTH_MM:
        return "did not show the mouth opening; crop from the nose to the chin"
    return (read + read @ mirror) / 2
