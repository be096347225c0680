"""Messages and progress for the user. Names come from other people, so they are shown as plain text."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..scene.errors import VisavisError
from ..scene.progress import Progress

ESTIMATE_AFTER_S, LOG_EVERY_S = 5.0, 15.0


def plain(text: object) -> str:
    """`text` on one line, with control characters, which a terminal would obey, spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def plain_message(error: object) -> str:
    """An error's message in at most two plain lines: the cause, then any advice."""
    return "\n".join(plain(line) for line in str(error).rsplit("\n", 1))


@contextmanager
def reporting(tell: Callable[[str], object], lead: str = "") -> Iterator[None]:
    """If the block raises a `VisavisError`, `tell` the user its message after `lead`, and carry on."""
    try:
        yield
    except VisavisError as error:
        tell(lead + plain_message(error))


def attempt(tell: Callable[[str], object], action: Callable[..., object], *arguments: object) -> None:
    """Do what a control asks for. If that is refused, `tell` the user why."""
    with reporting(tell):
        action(*arguments)


def say(text: str) -> None:
    print(f"{plain(text)}\n", end="", file=sys.stderr)  # in one piece, since a call speaks from several threads


def say_kept(earlier: Path) -> None:
    say(f"The file that had that name is now {earlier}.")


@dataclass(frozen=True, slots=True)
class Finding:
    level: str  # "ok"; "note", which needs nothing; "warn", which stops some commands; or "FAIL"
    text: str
    advice: str = ""


def time_left(elapsed_s: float, share: float) -> str:
    """Estimate the time left from the whole job's pace so far, which is steadier than the last few steps'."""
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
