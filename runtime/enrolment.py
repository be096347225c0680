"""Enrolment's front door: the checks before any work, and the progress bar. Only this file loads `training`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..scene.errors import VisavisError
from .destinations import check_destinations, check_suffix
from .options import check_seconds
from .text import plain

if TYPE_CHECKING:
    from ..training.enroll import EnrolmentResult

Progress = Callable[[str, float], None]  # takes a stage's name and the share of the whole job that is done

QUALITIES = ("default", "best")
ESTIMATE_AFTER_S, LOG_EVERY_S = 5.0, 15.0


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
    if share < 0.02 or elapsed_s < ESTIMATE_AFTER_S:
        return "estimating time"
    minutes, seconds = divmod(round(elapsed_s * (1 - share) / share), 60)
    return f"{minutes}:{seconds:02} left"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line for each stage and every `LOG_EVERY_S`."""
    from rich import progress as bars
    from rich.console import Console
    from rich.text import Text

    class TimeLeft(bars.ProgressColumn):  # worked out at each repaint, so that it stays true through a long step
        def render(self, task: bars.Task) -> Text:
            return Text(time_left(task.elapsed or 0, task.completed))

    console, logged = Console(stderr=True), ("", 0.0)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, TimeLeft(), console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1, start=False)  # loading torch says nothing about the pace

        def update(stage: str, share: float) -> None:
            nonlocal logged
            bar.start_task(task)
            bar.update(task, description=plain(stage), completed=share)
            elapsed_s = bar.tasks[0].elapsed or 0
            if not console.is_terminal and (stage != logged[0] or elapsed_s - logged[1] > LOG_EVERY_S):
                logged = stage, elapsed_s
                print(f"{share:4.0%} {plain(stage)}, {time_left(elapsed_s, share)}", file=sys.stderr)

        yield update
