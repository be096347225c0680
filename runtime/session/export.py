"""Converts a file. Each pair of suffixes has one function in `_CONVERSIONS`."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ...capture.mocap.phones import RATE, write_take
from ...models.face.arkit import from_arkit
from ...models.face.baking import baked
from ...scene.body.retarget import save_motion
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.face.arkit import ARKIT_NAMES, expression_weights, marked
from ...scene.gltf.document import Builder
from ...scene.gltf.writing import CharacterWriter
from ...scene.ink.files import READABLE, WRITABLE, load_ink
from ...scene.ink.gltf import add_ink
from ...scene.ink.stroke import Ink
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import load_avatar
from ...scene.storage.files import write_file
from ...scene.storage.recording import load_recording
from ..ink.saving import save_ink
from ..library import find_file
from ..moment import Presences
from ..options import Options
from ..outputs.mocap import MocapPose, MocapSubject, values_of
from ..paths import check_destinations, real_path
from .loop import load_graphics, play
from .outputs import Outputs
from .playback import Playback, motion_of

MAX_FRAMES = 1_000_000
APART_M, EYES_M = 1.0, 1.6  # the ink's frame is at the height of the eyes
MOTION_FPS = 30


def export_avatar(file: Path, out: Path) -> None:
    avatar, builder = load_avatar(file), Builder()
    latents = np.array([from_arkit(avatar, weights) for weights in np.eye(len(ARKIT_NAMES))])
    character = baked(avatar.styled or avatar.look, latents, shut=from_arkit(avatar, 0.8 * marked("eyeBlink*")))
    written = CharacterWriter(builder, character, avatar.name, ARKIT_NAMES)
    if out.suffix.lower() == ".vrm":
        written.as_vrm()
    _save(builder, out)


def export_recording(file: Path, out: Path) -> None:
    """Write a recording's people side by side as glTF. An enrolled face gets one morph for each latent value."""
    playback, builder = Playback([file]), Builder()
    frames = list(frames_of(playback, playback.fps))
    for index, person in enumerate(frames[0]):
        presences, look = [frame[person] for frame in frames], person.look
        if isinstance(look, Character):
            weights = np.array([expression_weights(look.expressions, presence.face) for presence in presences])
        else:
            look, weights = baked(look, np.eye(LATENT_SIZE), signed=True), np.array([each.face for each in presences])
        place = None if person.on_floor else np.array([APART_M * (index - (len(frames[0]) - 1) / 2), 0, 0])
        written = CharacterWriter(builder, look, person.name, [f"z{n}" for n in range(weights.shape[1])])
        written.animate(presences, weights, place, [playback.there(person, each.time_s) for each in presences])
    first = len(builder.json["nodes"])
    add_ink(builder, last_ink(file))
    for node in builder.json["nodes"][first:]:
        node["translation"] = [0, EYES_M, 0]
    _save(builder, out)


def frames_of(playback: Playback, fps: float) -> Iterator[Presences]:
    """Everyone's presences at `fps`. The count is limited, since two packets in a small file can lie weeks apart."""
    if (count := max(round(playback.duration_s * fps), 1)) > MAX_FRAMES:
        raise VisavisError(f"{playback.name}: it makes {count:,} frames, and at most {MAX_FRAMES:,} are exported")
    return (playback.at(frame / fps, absent_too=True) for frame in range(count))


def last_ink(recording: Path) -> Ink:
    last = {key: stroke for _, edits in load_recording(recording).ink for key, stroke in edits.items()}
    return Ink([stroke for key in sorted(last) if (stroke := last[key])])


def _save(builder: Builder, out: Path) -> None:
    write_file(out, builder.gltf() if out.suffix.lower() == ".gltf" else builder.glb())


def export(file: str | Path, out: str | Path) -> None:
    file, out = find_file(file), Path(out)
    writers = {to: convert for froms, tos, convert in _CONVERSIONS if file.suffix.lower() in froms for to in tos}
    if not writers:
        raise VisavisError(f"{file}: only these can be exported: {', '.join(('.avatar', '.rec', *READABLE))}")
    if out.suffix.lower() not in writers:
        raise VisavisError(f"{out}: a {file.suffix.lower()} file is exported as {', '.join(writers)}")
    check_destinations([out], [file])
    writers[out.suffix.lower()](file, real_path(out))


def _recorded_ink(file: Path, out: Path) -> None:
    if not (ink := last_ink(file)).strokes:
        raise VisavisError(f"{file}: the recording holds no ink\nFor its pictures, use: visavis view FILE --out OUT")
    save_ink(ink, out)


def _recorded_motion(file: Path, out: Path) -> None:
    """The body motion of a recording's first person, who in a call is the one who recorded it."""
    playback = Playback([file])
    person = next(iter(playback.at(0)))
    presences = (frame[person] for frame in frames_of(playback, MOTION_FPS))
    save_motion(out, motion_of(presences, person.look.figure.skeleton, MOTION_FPS))


def _recorded_face(file: Path, out: Path) -> None:
    """The face of a recording's first person, frame by frame."""
    playback = Playback([file])
    subject = MocapSubject(next(iter(playback.at(0))))
    write_take(out, (values_of(MocapPose(subject, frame[subject.person])) for frame in frames_of(playback, RATE)))


def _recorded_video(file: Path, out: Path) -> None:
    load_graphics(window=False)
    play(Outputs(Playback([file]), Options(headless=True, out=out)))


_CONVERSIONS: list[tuple[tuple[str, ...], tuple[str, ...], Callable[[Path, Path], None]]] = [
    (READABLE, WRITABLE, lambda file, out: save_ink(load_ink(file), out)),
    ((".rec",), WRITABLE, _recorded_ink),
    ((".rec",), (".bvh",), _recorded_motion),
    ((".rec",), (".csv",), _recorded_face),
    ((".rec",), (".mp4", ".mkv", ".mov"), _recorded_video),
    ((".rec",), (".glb", ".gltf"), export_recording),
    ((".avatar",), (".glb", ".gltf", ".vrm"), export_avatar),
]
