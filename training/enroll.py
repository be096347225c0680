"""Enrolment: from a video or a camera to an avatar."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..capture.sources import Source, open_source
from ..scene.avatar_file import save_avatar
from ..scene.progress import Progress, Stages
from .build import EFFORTS, build_avatar
from .keyframes import collect_keyframes
from .preview import advice, write_preview
from .template.value import load_template

LIVE_SECONDS = 20.0


@dataclass(frozen=True, slots=True)
class EnrolmentResult:
    avatar_path: Path
    preview_path: Path
    notes: list[str]  # what to film next time for a better avatar


def enroll(
    source: str,
    out: Path,
    quality: str = "default",
    seconds: float | None = None,
    progress: Progress = lambda *_: None,
    height_m: float | None = None,
    opener: Callable[[str], Source] = open_source,
) -> EnrolmentResult:
    """Enrol from `source` and write `out`, replacing it only at the very end, with a preview picture beside it."""
    template, effort = load_template(), EFFORTS[quality]
    # The matrices are small. Spinning workers gain little on an idle machine, and cost twentyfold on a busy one.
    with threadpool_limits(1):
        with opener(source) as opened:
            limit_s = seconds or (LIVE_SECONDS if opened.live else None)
            frames = min(opened.frame_count or 600, (limit_s or np.inf) * opened.fps)
            stages, neutral = Stages(effort.costs(frames), progress), template.at_landmarks(template.vertices)
            keyframes = collect_keyframes(opened, neutral, effort.keyframes, limit_s, stages.begin("Tracking"))
        avatar, space = build_avatar(out.stem, keyframes, effort, stages, height_m)
    preview = out.with_name(out.name + ".png")
    save_avatar(avatar, out)
    write_preview(avatar, preview)
    progress("Done", 1.0)
    return EnrolmentResult(out, preview, advice(space, keyframes))
