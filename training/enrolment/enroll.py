"""Enrolment: from a camera, a video, photos or a capture rig to an avatar, its preview and its report."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ...capture.sources import Source, open_source
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.progress import Guidance, Progress, Stages
from ...scene.storage.avatar_file import save_avatar
from ...scene.storage.files import free_path, written_whole
from ..common.template import load_template
from .effort import EFFORTS, Effort
from .frames.coach import LONGEST_S, Coach
from .frames.keyframe import Keyframe
from .frames.photos import photo_keyframes
from .frames.selection import Collector, watched
from .held_out import Candidates, Portrayer, Score, compare_held_out, compare_learnt
from .report import Findings, write_report

_POLL_S = 0.25  # on Windows, Ctrl-C cannot end a wait
_SWITCH_S = 0.0003  # tracking gives up the interpreter dozens of times a frame, and would wait 5 ms for it each time

_FIRST_DRAFT_S, _RETRY_S = 2.5, 1.0  # of filming


class Filming:
    """A live source is filmed until the prompts are over, and a file to its end. It is closed then."""

    def __init__(
        self,
        source: Source,
        neutral: np.ndarray,
        most: int,
        seconds: float | None,
        progress: Callable[[float], None],
        on_guidance: Callable[[Guidance], object],
    ) -> None:
        self.collector, self.coach, self.candidates = Collector(neutral, most), Coach(source.live), Candidates()
        self._source, self._collecting, self._stopping = source, threading.Lock(), False
        self._thread, self._usual_switch_s = ThreadPoolExecutor(1, "filming"), sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_S)
        self._began_s, self._job = perf_counter(), self._thread.submit(self._watch, seconds, progress, on_guidance)

    @property
    def over(self) -> bool:
        return self._job.done()

    def wait(self, until_s: float = np.inf) -> None:
        """Until it is over, or `until_s` from its start. If it has failed, this raises the cause."""
        while not self.over and (left_s := self._began_s + until_s - perf_counter()) > 0:
            wait([self._job], min(left_s, _POLL_S))
        if self.over:
            self._job.result()

    def so_far(self, most: int) -> list[Keyframe]:
        """The most varied frames yet; none while there are too few."""
        with self._collecting, suppress(VisavisError):
            return self.collector.chosen(self._source.name, most).keyframes
        return []

    def close(self) -> None:
        self._stopping = True
        sys.setswitchinterval(self._usual_switch_s)
        if self._source.live:  # it may be giving no frames
            self._source.close()
        self._thread.shutdown()

    def _watch(
        self, seconds: float | None, progress: Callable[[float], None], on_guidance: Callable[[Guidance], object]
    ) -> None:
        live, guidance = self._source.live, None

        def report(share: float) -> None:
            progress(max(share, self.coach.share) if live else share)

        with self._source:
            for frame in watched(self._source, seconds, report):
                with self._collecting:
                    sight = self.collector.add(frame)
                self.candidates.add(sight.keyframe if sight else None)
                on_guidance(guidance := self.coach.watch(frame.time_s, sight))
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
    verdict: str  # the same, in words
    notes: list[str]  # what was left out, and what to film again


@dataclass(frozen=True, slots=True)
class Watchers:
    """Who is told how it goes. While a source is being read, the first two are called from another thread."""

    progress: Progress = lambda stage, share: None
    on_guidance: Callable[[Guidance], object] = lambda _: None
    on_draft: Callable[[Avatar], object] | None = None  # drafts are built only for someone


class _Outdated(Exception):
    """Filming is over, and the draft in hand lacks the end of it."""


def enroll(
    source: str | Path | Sequence[Path],
    out: Path,
    quality: str = "default",
    seconds: float | None = None,
    height_m: float | None = None,
    watchers: Watchers | None = None,
    opener: Callable[[str], Source] = open_source,
) -> EnrolmentResult:
    """`source` is a camera's or video's name, a rig's folder, or photos. `out` is replaced only at the end."""
    was_free, job = not os.path.lexists(out), _Job(out.stem, height_m, watchers or Watchers())
    # The matrices are small. Spinning workers gain little on an idle machine, and cost twentyfold on a busy one.
    with threadpool_limits(1):
        if isinstance(source, str):
            with opener(source) as opened:
                avatar, findings = job.from_film(opened, EFFORTS[quality], seconds)
        elif isinstance(source, Path):
            avatar, findings = job.from_rig(source, EFFORTS[quality])
        else:
            avatar, findings = job.from_photos(list(source), EFFORTS["first" if quality == "default" else "default"])
        result = _save(avatar, findings, free_path(out) if was_free else out)  # another may have taken it meanwhile
    job.watchers.progress("Done", 1.0)
    return result


class _Job:
    def __init__(self, name: str, height_m: float | None, watchers: Watchers) -> None:
        self._name, self._height_m, self.watchers, template = name, height_m, watchers, load_template()
        self._neutral = template.at_landmarks(template.vertices)

    def from_photos(self, paths: list[Path], effort: Effort) -> tuple[Avatar, Findings]:
        stages = Stages(effort.costs(len(paths)), self.watchers.progress)
        chosen = photo_keyframes(paths, self._neutral, stages.begin("Tracking"))
        avatar = self._build(chosen.keyframes, effort, stages)
        advice = "What the photos do not show is guessed: a 20-second video gives a better avatar."
        return avatar, Findings(compare_learnt(avatar, chosen.keyframes), chosen.notes, [advice])

    def from_rig(self, folder: Path, effort: Effort) -> tuple[Avatar, Findings]:
        from .multiview.enroll import enrol_rig

        with threadpool_limits(1):  # for the libraries that have only now been loaded
            avatar, comparisons, notes = enrol_rig(self._name, folder, effort, self.watchers.progress, self._height_m)
        return avatar, Findings(comparisons, notes)

    def from_film(self, source: Source, effort: Effort, seconds: float | None) -> tuple[Avatar, Findings]:
        length_s = min(seconds or np.inf, LONGEST_S if source.live else (source.frame_count or 600) / source.fps)
        costs = effort.costs(length_s * source.fps) | ({"Tracking": 1000 * length_s} if source.live else {})
        stages = Stages(costs, self.watchers.progress)
        report = stages.begin("Tracking")
        filming = Filming(source, self._neutral, effort.keyframes, seconds, report, self.watchers.on_guidance)
        with closing(filming):
            from . import build  # noqa: F401 (torch takes seconds to load, and filming goes on meanwhile)

            if self.watchers.on_draft:
                self._draft(filming, self.watchers.on_draft, source.live)
            filming.wait()
        chosen = filming.collector.chosen(source.name)
        keyframes, held = filming.candidates.split(chosen.keyframes, chosen.spoilt)
        avatar = self._build(keyframes, effort, stages)
        comparisons = compare_held_out(avatar, held) + compare_learnt(avatar, keyframes)
        return avatar, Findings(comparisons, chosen.notes, filming.coach.advice(), filming.coach.covered())

    def _draft(self, filming: Filming, on_draft: Callable[[Avatar], object], live: bool) -> None:
        """A first avatar as soon as can be. A `live` user gets more while filming, and a last one of it all."""
        effort, made, over = EFFORTS["first"], 0, False

        def check(stage: str, share: float) -> None:
            if made and filming.over and not over:
                raise _Outdated

        for due_s in count(_FIRST_DRAFT_S, _RETRY_S):
            filming.wait(due_s)
            over = filming.over
            if keyframes := filming.so_far(effort.keyframes * (2 if made else 1)):
                with suppress(_Outdated):
                    on_draft(self._build(keyframes, effort, Stages(effort.costs(len(keyframes)), check)))
                    made += 1
            if over or (made and not live):
                return

    def _build(self, keyframes: list[Keyframe], effort: Effort, stages: Stages) -> Avatar:
        from .build import build_avatar

        with threadpool_limits(1):  # for the libraries that have only now been loaded
            return build_avatar(self._name, keyframes, effort, stages, self._height_m)[0]


def _save(avatar: Avatar, findings: Findings, out: Path) -> EnrolmentResult:
    preview, report = (out.with_name(out.name + suffix) for suffix in (".png", ".html"))
    with closing(Portrayer(avatar)) as portrayer:
        sheet, turntable = portrayer.sheet(), portrayer.turntable()
    save_avatar(avatar, out)
    with written_whole(preview) as scratch:
        scratch.write_bytes(cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1].tobytes())
    write_report(report, out.stem, findings, sheet, turntable)
    return EnrolmentResult(out, preview, report, findings.score, findings.verdict, findings.notes + findings.advice)
