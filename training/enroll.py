"""Enrolment: from a camera, a video, photos or a capture rig to an avatar, its preview and its report."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ..capture.sources import Source, open_source
from ..scene.avatar import Avatar
from ..scene.avatar_file import save_avatar
from ..scene.files import free_path, written_whole
from ..scene.guidance import Guidance
from ..scene.progress import Progress, Stages
from .coach import LONGEST_S
from .effort import EFFORTS, Effort
from .filming import Filming
from .held_out import compare_held_out, compare_learnt
from .keyframe import Keyframe
from .photos import photo_keyframes
from .preview import Portrayer
from .report import Findings, write_report
from .scoring import Score
from .template.value import load_template

_FIRST_DRAFT_S, _RETRY_S = 2.5, 1.0  # of filming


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
        from .rigs.enrolment import enrol_rig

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
