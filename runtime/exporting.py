"""Converts a file. Each pair of suffixes has one function in `_CONVERSIONS`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ..scene.errors import VisavisError
from ..scene.ink.files import READABLE, WRITABLE, load_ink
from .commands import say
from .destinations import check_destinations, real_path
from .export_rigs import export_avatar, export_recording, frames_of, last_ink
from .ink.saving import save_ink
from .library import find_file
from .loop import load_graphics, play
from .options import Options
from .outputs import Outputs
from .playback import Playback

MOTION_FPS = 30


def export(file: str | Path, out: str | Path) -> None:
    file, out = find_file(file), Path(out)
    writers = {to: convert for froms, tos, convert in _CONVERSIONS if file.suffix.lower() in froms for to in tos}
    if not writers:
        raise VisavisError(f"{file}: only these can be exported: {', '.join(('.avatar', '.rec', *READABLE))}")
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
    if not (ink := last_ink(file)).strokes:
        raise VisavisError(f"{file}: the recording holds no ink\nFor its pictures, use: visavis view FILE --out OUT")
    save_ink(ink, out)


def _recorded_motion(file: Path, out: Path) -> None:
    """The first person's, who in a call is the recorder."""
    from ..scene.plain_rig import save_motion
    from .motion.track import motion_of

    playback = Playback([file])
    person = next(iter(playback.at(0)))
    presences = (frame[person] for frame in frames_of(playback, MOTION_FPS))
    save_motion(out, motion_of(presences, person.look.figure.skeleton, MOTION_FPS))


def _recorded_face(file: Path, out: Path) -> None:
    """The first person's."""
    from ..capture.links.livelink import RATE
    from ..capture.links.take import write_take
    from .links.livelink import values_of
    from .links.pose import Pose, Subject

    playback = Playback([file])
    subject = Subject(next(iter(playback.at(0))))
    write_take(out, (values_of(Pose(subject, frame[subject.person])) for frame in frames_of(playback, RATE)))


def _recorded_video(file: Path, out: Path) -> None:
    load_graphics(window=False)
    play(Outputs(Playback([file]), Options(headless=True, out=out)))


_CONVERSIONS: list[tuple[tuple[str, ...], tuple[str, ...], Callable[[Path, Path], None]]] = [
    (READABLE, WRITABLE, _ink),
    ((".rec",), WRITABLE, _recorded_ink),
    ((".rec",), (".bvh",), _recorded_motion),
    ((".rec",), (".csv",), _recorded_face),
    ((".rec",), (".mp4", ".mkv", ".mov"), _recorded_video),
    ((".rec",), (".glb", ".gltf"), export_recording),
    ((".avatar",), (".glb", ".gltf", ".vrm"), export_avatar),
]
