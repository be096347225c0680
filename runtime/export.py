"""Converts a file. Each pair of suffixes has one function in `_CONVERSIONS`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ..scene.errors import VisavisError
from ..scene.ink.files import READABLE, WRITABLE, load_ink, save_ink
from ..scene.ink.stroke import Ink
from .commands import say
from .destinations import check_destinations, real_path

MOTION_FPS = 30


def export(file: str | Path, out: str | Path) -> None:
    file, out = Path(file), Path(out)
    writers = {to: convert for froms, tos, convert in _CONVERSIONS if file.suffix.lower() in froms for to in tos}
    if not writers:
        raise VisavisError(f"{file}: only these can be exported: {', '.join((*READABLE, '.rec'))}")
    if out.suffix.lower() not in writers:
        raise VisavisError(f"{out}: a {file.suffix.lower()} file is exported as {', '.join(writers)}")
    check_destinations([out], [file])
    writers[out.suffix.lower()](file, real_path(out))


def command(given: Namespace) -> int:
    export(given.file, given.out)
    say(f"Wrote {given.out}.")
    return 0


def _ink(file: Path, out: Path) -> None:
    save_ink(load_ink(file), out)


def _recorded_ink(file: Path, out: Path) -> None:
    """As it was at the end."""
    from ..scene.recording import load_recording

    last = {key: stroke for _, edits in load_recording(file).ink for key, stroke in edits.items()}
    if not (strokes := [stroke for key in sorted(last) if (stroke := last[key])]):
        raise VisavisError(f"{file}: the recording holds no ink\nFor its pictures, use: visavis view FILE --out OUT")
    save_ink(Ink(strokes), out)


def _recorded_motion(file: Path, out: Path) -> None:
    """The first person's, who in a call is the recorder."""
    from ..scene.plain_rig import save_motion
    from .motion.track import motion_of
    from .playback import Playback

    playback = Playback([file])
    person, frames = next(iter(playback.at(0))), range(max(round(playback.duration_s * MOTION_FPS), 1))
    presences = (playback.at(frame / MOTION_FPS)[person] for frame in frames)
    save_motion(out, motion_of(presences, person.look.figure.skeleton, MOTION_FPS))


_CONVERSIONS: list[tuple[tuple[str, ...], tuple[str, ...], Callable[[Path, Path], None]]] = [
    (READABLE, WRITABLE, _ink),
    ((".rec",), WRITABLE, _recorded_ink),
    ((".rec",), (".bvh",), _recorded_motion),
]
