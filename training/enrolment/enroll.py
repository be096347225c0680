"""Enrolment: from a camera, a video, photos or a capture rig to an avatar, its preview and its report."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ...capture.sources import Source, open_source
from ...capture.video.photos import HeldPhoto
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.progress import Guidance, Progress, Report, Stages
from ...scene.restyling import restyled
from ...scene.storage.avatar_file import save_avatar
from ...scene.storage.files import free_path, write_file
from ...scene.style import LookStyle
from .colour_cast import evening_gains
from .effort import EFFORTS, Effort
from .frames.coach import LONGEST_S, Coach
from .frames.keyframe import Keyframe
from .frames.photos import photo_keyframes
from .frames.selection import Collector, watched
from .frames.whole_person import weaknesses_of
from .held_out import HoldOutPicker, PreviewRenderer, Score, compare_held_out, compare_learnt
from .parts import with_part
from .report import Findings, write_report

_POLL_S = 0.25  # on Windows, Ctrl-C cannot end a wait
_SWITCH_S = 0.0003  # tracking gives up the interpreter dozens of times a frame, and would wait 5 ms for it each time
_FIRST_DRAFT_S, _RETRY_S = 2.5, 1.0  # of filming
_PHOTO_ADVICE = "What the photos do not show is guessed: a 20-second video gives a better avatar."
_Guide = Callable[[Guidance], object]
_Build = Callable[[list[Keyframe], Effort, Stages], Avatar]


class Filming:
    """Tracks a source on its own thread, then closes it: a live one until the prompts are over, a file to its end."""

    def __init__(
        self,
        source: Source,
        most: int,
        seconds: float | None,
        report: Report,
        on_guidance: _Guide,
        part: str | None = None,
    ) -> None:
        self.collector, self.hold_out = Collector(most, source.live), HoldOutPicker()
        self.coach = Coach(source.live, part)
        self._source, self._collecting, self._stopping = source, threading.Lock(), False
        self._thread, self._usual_switch_s = ThreadPoolExecutor(1, "filming"), sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_S)
        self._began_s, self._job = perf_counter(), self._thread.submit(self._watch, seconds, report, on_guidance)

    @property
    def over(self) -> bool:
        return self._job.done()

    def wait(self, until_s: float = np.inf) -> None:
        """Wait until filming is over, or until `until_s` from its start. Raises any error that it met."""
        while not self.over and (left_s := self._began_s + until_s - perf_counter()) > 0:
            wait([self._job], min(left_s, _POLL_S))
        if self.over:
            self._job.result()

    def so_far(self, most: int) -> list[Keyframe]:
        """Up to `most` varied keyframes of those so far, or none while there are too few."""
        with self._collecting, suppress(VisavisError):
            return self.collector.chosen(self._source.name, most).keyframes
        return []

    def close(self) -> None:
        self._stopping = True
        sys.setswitchinterval(self._usual_switch_s)
        if self._source.live:  # it may be giving no frames
            self._source.close()
        self._thread.shutdown()

    def _watch(self, seconds: float | None, report: Report, on_guidance: _Guide) -> None:
        live, guidance = self._source.live, None
        with self._source:
            for frame in watched(self._source, seconds, lambda share: report(max(share, live * self.coach.share))):
                with self._collecting:
                    sample = self.collector.add(frame)
                self.hold_out.add(sample.keyframe if sample else None)
                on_guidance(guidance := self.coach.watch(frame.time_s, sample))
                if self._stopping or (live and not guidance.prompt):
                    return
        if guidance and guidance.prompt:  # it was cut short, and the user would go on following that prompt
            on_guidance(replace(guidance, prompt="", aim=""))


@dataclass(frozen=True, slots=True)
class EnrolmentResult:
    avatar_path: Path
    preview_path: Path
    report_path: Path
    score: Score | None  # on frames that the avatar did not learn from
    verdict: str  # the same in words, and which parts are weak
    notes: list[str]  # what was left out, and what to film again


def enroll(
    source: str | Path | Sequence[Path],
    out: Path,
    quality: str = "default",
    seconds: float | None = None,
    height_m: float | None = None,
    progress: Progress = lambda stage, share: None,
    on_guidance: _Guide = lambda guidance: None,
    on_draft: Callable[[Avatar], object] | None = None,
    opener: Callable[[str], Source] = open_source,
    part: str | None = None,
    kept: Avatar | None = None,
) -> EnrolmentResult:
    """Enrol from a camera's or video's name, a rig's folder, or photos. `out` is replaced only at the end.

    While a source is read, `progress` and `on_guidance` are called from another thread. Drafts need an `on_draft`.
    With a `part`, only that is taken from the source, and the rest from `kept`.
    """
    was_free, effort = not os.path.lexists(out), EFFORTS[quality]
    if kept and part:
        height_m = height_m or float(np.ptp(kept.look.figure.vertices[:, 1]))
        effort = effort if part == "face" else replace(effort, steps=0, paintings=1)

    def whole(avatar: Avatar) -> Avatar:
        return with_part(kept, avatar, part) if kept and part else avatar

    def build(keyframes: list[Keyframe], effort: Effort, stages: Stages) -> Avatar:
        return _built(out.stem, keyframes, effort, stages, height_m)

    def from_film(source: Source) -> tuple[Avatar, Findings]:
        length_s = min(seconds or np.inf, LONGEST_S if source.live else (source.frame_count or 600) / source.fps)
        costs = effort.costs(length_s * source.fps) | ({"Tracking": 1000 * length_s} if source.live else {})
        stages = Stages(costs, progress)
        filming = Filming(source, effort.keyframes, seconds, stages.begin("Tracking"), on_guidance, part)
        with closing(filming):
            from .build import build_avatar  # noqa: F401 (torch takes seconds to load, and filming goes on meanwhile)

            if on_draft:
                _draft(build, filming, lambda draft: on_draft(whole(draft)), source.live)
            filming.wait()
        chosen = filming.collector.chosen(source.name)
        keyframes, held = filming.hold_out.split(chosen.keyframes, chosen.spoilt)
        avatar = build(keyframes, effort, stages)
        comparisons = compare_held_out(avatar, held) + compare_learnt(avatar, keyframes)
        coach, lacks = filming.coach, weaknesses_of(keyframes)
        return avatar, Findings(comparisons, chosen.notes, coach.advice(), coach.covered(), lacks, part)

    # The matrices are small. Spinning workers gain little on an idle machine, and cost twentyfold on a busy one.
    with threadpool_limits(1):
        if isinstance(source, str):
            with opener(source) as opened:
                avatar, findings = from_film(opened)
        elif isinstance(source, Path):
            from .multiview.enroll import enrol_rig

            with threadpool_limits(1):  # as in `build`
                avatar, findings = enrol_rig(out.stem, source, effort, progress, height_m)
        else:
            effort = EFFORTS["first" if quality == "default" else "default"]
            stages = Stages(effort.costs(len(source)), progress)
            chosen = photo_keyframes(list(source), stages.begin("Tracking"))
            avatar = build(chosen.keyframes, effort, stages)
            comparisons, lacks = compare_learnt(avatar, chosen.keyframes), weaknesses_of(chosen.keyframes)
            findings = Findings(comparisons, chosen.notes, [_PHOTO_ADVICE] * (part in (None, "face")), {}, lacks, part)
        avatar = whole(replace(avatar, weaknesses=findings.weaknesses))
        with closing(PreviewRenderer(avatar)) as renderer:
            sheet, turntable = renderer.sheet(), renderer.turntable()
    out = free_path(out) if was_free else out  # another run may have taken the name meanwhile
    preview, report = (out.with_name(out.name + suffix) for suffix in (".png", ".html"))
    save_avatar(avatar, out)
    write_file(preview, cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1].tobytes())
    write_report(report, out.stem, findings, sheet, turntable)
    progress("Done", 1.0)
    notes = findings.notes + findings.all_advice
    return EnrolmentResult(out, preview, report, findings.score, findings.verdict, notes)


def photo_avatar(photo: HeldPhoto) -> Avatar:
    """Enrol from one photo, and write nothing."""
    stages = Stages(EFFORTS["first"].costs(1), lambda stage, share: None)
    return _built(photo.name, photo_keyframes([photo], stages.begin("Tracking")).keyframes, EFFORTS["first"], stages)


def _built(name: str, frames: list[Keyframe], effort: Effort, stages: Stages, height_m: float | None = None) -> Avatar:
    from .build import build_avatar

    with threadpool_limits(1):  # for the libraries that have only now been loaded
        avatar = build_avatar(name, frames, effort, stages, height_m)
    return restyled(avatar, LookStyle(evening=evening_gains(frames)))


def _draft(build: _Build, filming: Filming, on_draft: Callable[[Avatar], object], live: bool) -> None:
    """Build a rough avatar as soon as possible. A `live` user gets more while filming, and a last one at its end."""
    effort, made, over = EFFORTS["draft"], 0, False

    def check(stage: str, share: float) -> None:
        if made and filming.over and not over:  # this draft lacks the last frames
            raise CancelledError

    for due_s in count(_FIRST_DRAFT_S, _RETRY_S):
        filming.wait(due_s)
        over = filming.over
        if keyframes := filming.so_far(effort.keyframes * (2 if made else 1)):
            with suppress(CancelledError):
                on_draft(build(keyframes, effort, Stages(effort.costs(len(keyframes)), check)))
                made += 1
        if over or (made and not live):
            return
