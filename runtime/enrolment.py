"""Enrolment's front door: the checks before any work, and before torch is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..scene.errors import VisavisError
from ..scene.progress import Progress
from .destinations import check_destinations, check_suffix
from .options import QUALITIES, check_seconds

if TYPE_CHECKING:
    from ..capture.sources import Source
    from ..training.enroll import EnrolmentResult

HEIGHTS_M = (1.0, 2.3)


def enroll(
    source: str | Path,
    out: str | Path,
    quality: str = "default",
    seconds: float | None = None,
    force: bool = False,
    progress: Progress = lambda stage, share: None,
    height_m: float | None = None,
    opener: "Callable[[str], Source] | None" = None,
) -> "EnrolmentResult":
    """Make the avatar `out` from a camera or a video, with a preview beside it. Only `force` replaces an avatar."""
    out = Path(out)
    check_seconds(seconds)
    if quality not in QUALITIES:
        raise VisavisError(f"quality {quality}: must be {' or '.join(QUALITIES)}")
    if height_m is not None and not HEIGHTS_M[0] <= height_m <= HEIGHTS_M[1]:
        raise VisavisError(f"height {height_m:g}: must be in metres, from {HEIGHTS_M[0]} to {HEIGHTS_M[1]}")
    check_suffix(out, ".avatar")
    check_destinations([out, out.with_name(f"{out.name}.png")], [Path(source)])
    if out.exists() and not force:
        raise VisavisError(f"{out}: already exists\nChoose another name, or replace it with --force.")
    from ..capture.sources import open_source
    from ..training.enroll import enroll as train

    return train(str(source), out, quality, seconds, progress, height_m, opener or open_source)
