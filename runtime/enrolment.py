"""Enrolment's front door: the checks before any work, and the progress bar. Only this file loads `training`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from ..scene.errors import VisavisError
from .destinations import check_destinations, check_suffix
from .options import check_seconds
from .text import plain

if TYPE_CHECKING:
    from ..training.enroll import EnrolmentResult

Progress = Callable[[str, float], None]  # takes a stage's name and the share of the whole job that is done

QUALITIES = ("default", "best")
LOG_EVERY_S = 15.0


def enroll(
    source: str | Path,
    out: str | Path,
    quality: str = "default",
    seconds: float | None = None,
    force: bool = False,
    progress: Progress = lambda stage, share: None,
) -> "EnrolmentResult":
    """Make the avatar `out` from a camera or a video, with a preview beside it. Only `force` replaces an avatar."""
    out = Path(out)
    check_seconds(seconds)
    if quality not in QUALITIES:
        raise VisavisError(f"quality {quality}: must be {' or '.join(QUALITIES)}")
    check_suffix(out, ".avatar")
    check_destinations([out, out.with_name(f"{out.name}.png")], [Path(source)])
    if out.exists() and not force:
        raise VisavisError(f"{out}: already exists\nChoose another name, or replace it with --force.")
    from ..training.enroll import enroll as train

    return train(str(source), out, quality=quality, seconds=seconds, progress=progress)


def time_left(elapsed_s: float, share: float) -> str:
    """An estimate from the whole job's pace so far, which is steadier than the last few steps'."""
    if share < 0.02:
        return "estimating time"
    minutes, seconds = divmod(round(elapsed_s * (1 - share) / share), 60)
    return f"{minutes}:{seconds:02} left"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line for each stage and every `LOG_EVERY_S`."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[left]}", markup=False),
    )
    started_s: float | None = None
    logged = ("", 0.0)
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1, left="")

        def update(stage: str, share: float) -> None:
            nonlocal started_s, logged
            now_s = monotonic()
            started_s = started_s or now_s
            left = time_left(now_s - started_s, share)
            bar.update(task, description=plain(stage), completed=share, left=left)
            if not console.is_terminal and (stage != logged[0] or now_s - logged[1] > LOG_EVERY_S):
                logged = stage, now_s
                print(f"{share:4.0%} {plain(stage)}, {left}", file=sys.stderr)

        yield update
