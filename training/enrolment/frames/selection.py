"""Watches a source once and keeps a bounded, varied set of its frames, so that memory does not grow with its length."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from ....capture.sources import Source
from ....capture.tracking.face_tracker import FaceTracker
from ....models.face.eye_reader import EyeReader
from ....scene.camera import Camera, SourceLens
from ....scene.errors import VisavisError
from ....scene.observation import Frame
from ....scene.progress import Report
from ...common.meshes import farthest_first
from .keyframe import TRAITS, FaceSample, FaceWarper, Keyframe, KeyframeSet, likely_lens
from .masks import Occluders
from .screening import Cuts, Reason, screen

FEWEST_FRAMES = 10
_SILENCE_LIMIT = 100  # a live source says about ten times a second that it has nothing
_MOST_TRACKED, _LONGEST_STEP_S = 2400, 0.09  # a longer file is thinned, but to no fewer than ten frames a second
_NEAREST_GUESS_M = 0.7
_SHARPER = 1.25  # of two twins, one that is this much sharper stays


class Collector:
    """Tracks a source's frames and keeps up to `most`. When it is full, it drops one of the two that are most alike."""

    def __init__(self, most: int, live: bool = False) -> None:
        self._most, self._warper, self._live = most, FaceWarper(), live
        self._lens: SourceLens | None = None  # a live camera has the usual one, however near its owner leans
        self._tracker, self._eyes = FaceTracker(every_frame=True), EyeReader()
        self._occluders, self._cuts = Occluders(self._tracker), Cuts()
        self._kept: list[FaceSample] = []
        self._traits = np.zeros((most + 1, TRAITS + 1), np.float32)
        self._apart = np.full((most + 1, most + 1), np.inf, np.float32)
        self._free, self._frames = 0, 0
        self._last: FaceSample | None = None
        self._hands_s: list[float] = []  # when frames were turned away for a hand over the face

    def add(self, frame: Frame) -> FaceSample | None:
        """Track the source's next frame, and keep it if it is worth it. Returns its face, if it showed one."""
        self._frames += 1
        seen, last, self._last = self._tracker.track(frame), self._last, None
        if seen.landmarks is None:
            return None
        self._lens = self._lens or (None if self._live else likely_lens(seen.size, seen.landmarks, _NEAREST_GUESS_M))
        camera = Camera.of_source(*seen.size, self._lens)
        sample = FaceSample.of(frame, seen, self._eyes.landmarks(seen), camera, self._warper)
        if last:
            moved_px = np.hypot(*(sample.landmarks - last.landmarks).T[:2]).mean()
            sample = replace(sample, blur_m=moved_px / sample.px_per_m)
        self._last = sample
        self._occluders.watch(frame, sample)
        sample = replace(sample, crowded=self._occluders.foreign(sample) is not None)
        if self._occluders.hand_covers_face(sample):
            self._hands_s.append(frame.time_s)
        else:
            self._cuts.watch(sample)
            self._keep(sample)
        return sample

    def chosen(self, name: str, most: int | None = None) -> KeyframeSet:
        """The good keyframes so far, or the `most` that differ most. `name` is the source's, for messages."""
        kept = sorted((s for slot, s in enumerate(self._kept) if slot != self._free), key=lambda sample: sample.time_s)
        if not kept and not self._hands_s:
            raise VisavisError(f"{name}: no face was found in its {self._frames} frames")
        reasons = screen(kept, self._cuts.spans_s, self._occluders, self._warper)
        counts = Counter({Reason.HAND: len(self._hands_s)})
        for sample, reason in reasons.items():
            counts[reason] += round(sample.keyframe.stands_for)
        left_out = {str(reason): count for reason, count in counts.most_common() if count}
        notes = [f"Left out {count} frame{'s' * (count > 1)} with {reason}." for reason, count in left_out.items()]
        good = [replace(s.keyframe, foreign=self._occluders.foreign(s)) for s in kept if s not in reasons]
        if len(good) < FEWEST_FRAMES:
            need = f"{name}: only {len(good)} frames show a face clearly; enrolment needs {FEWEST_FRAMES}"
            raise VisavisError("\n".join([need, *notes[:1]]))
        bad_s = [*self._hands_s, *(sample.time_s for sample, reason in reasons.items() if reason != Reason.BLUR)]
        spoilt_s = _gaps_with([keyframe.time_s for keyframe in good], bad_s)
        return KeyframeSet(most_varied(good, most or len(good)), self._frames, left_out, notes, spoilt_s)

    def _keep(self, sample: FaceSample) -> None:
        kept, slot = self._kept, self._free
        kept[slot : slot + 1] = [sample]
        # Frames of different shots are not twins, or one person's would come to stand for another's.
        self._traits[slot] = np.r_[sample.keyframe.traits, len(self._cuts.spans_s)]
        gaps = self._traits[: len(kept)] - self._traits[slot]
        distances = (gaps[:, :-1] ** 2).sum(1) + (gaps[:, -1] != 0)
        distances[slot] = np.inf
        self._apart[slot, : len(kept)] = self._apart[: len(kept), slot] = distances
        self._free = len(kept)
        if self._free > self._most:
            pair = map(int, np.unravel_index(self._apart.argmin(), self._apart.shape))
            goes, stays = sorted(pair, key=lambda index: kept[index].keyframe.stands_for)
            if kept[goes].warped.sharpness > _SHARPER * kept[stays].warped.sharpness:
                goes, stays = stays, goes
            kept[stays].keyframe.stands_for += kept[goes].keyframe.stands_for
            self._free = goes


def _gaps_with(good_s: list[float], bad_s: list[float]) -> list[tuple[float, float]]:
    """The gaps between the rising times `good_s` in which any of `bad_s` lies."""
    gaps = list(pairwise([-np.inf, *good_s, np.inf]))
    return [gaps[index] for index in np.unique(np.searchsorted(good_s, bad_s))]


def most_varied(keyframes: list[Keyframe], most: int) -> list[Keyframe]:
    """Up to `most` keyframes by farthest-point sampling. Each then also stands for the dropped ones nearest to it."""
    if most >= len(keyframes):
        return keyframes
    traits, counts = [keyframe.traits for keyframe in keyframes], [keyframe.stands_for for keyframe in keyframes]
    apart = cdist(traits, traits) + 1e-9 - np.eye(len(traits))
    picked = sorted(farthest_first(np.array(traits), int((apart @ counts).argmin()), most))
    shares = np.bincount(apart[picked].argmin(0), counts)
    return [replace(keyframes[index], stands_for=float(share)) for index, share in zip(picked, shares, strict=True)]


def watched(source: Source, seconds: float | None, progress: Report) -> Iterator[Frame]:
    """The frames to track from the first `seconds` of `source`. A long file is thinned."""
    count = min(source.frame_count or np.inf, (seconds or np.inf) * source.fps)
    step_s = 0 if source.live or count <= _MOST_TRACKED else min(count / source.fps / _MOST_TRACKED, _LONGEST_STEP_S)
    read, silence, due_s = 0, 0, 0.0
    for frame in source.frames() if source.live else _read_ahead(source.frames()):
        if frame is None:
            if (silence := silence + 1) > _SILENCE_LIMIT:
                raise VisavisError(f"{source.name}: stopped giving pictures during enrolment")
            continue
        if seconds is not None and frame.time_s >= seconds:
            return
        read, silence = read + 1, 0
        progress(max(read / (source.frame_count or np.inf), frame.time_s / (seconds or np.inf)))
        if frame.time_s >= due_s:
            due_s = max(due_s + step_s, frame.time_s)
            yield frame


def _read_ahead(frames: Iterator[Frame | None]) -> Iterator[Frame]:
    """A file's frames, each decoded while the one before it is in use."""
    with ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = decoder.submit(next, frames, None)
            yield frame
