"""Exports avatars, and recordings of them, as rigged glTF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..models.face.arkit import from_arkit
from ..models.face.baking import baked
from ..scene.arkit import ARKIT_NAMES
from ..scene.avatar_file import load_avatar
from ..scene.character.face import expression_weights, marked
from ..scene.character.value import Character
from ..scene.errors import VisavisError
from ..scene.files import written_whole
from ..scene.gltf.builder import Builder
from ..scene.gltf.writing import Written
from ..scene.ink.gltf import add_ink
from ..scene.ink.stroke import Ink
from ..scene.presence import LATENT_SIZE
from ..scene.recording import load_recording
from .moment import Presences
from .playback import Playback

MAX_FRAMES = 1_000_000
APART_M, EYES_M = 1.0, 1.6  # the ink's frame is at the height of the eyes


def export_avatar(file: Path, out: Path) -> None:
    avatar, builder = load_avatar(file), Builder()
    latents = np.array([from_arkit(avatar, weights) for weights in np.eye(len(ARKIT_NAMES))])
    written = Written(
        builder,
        baked(avatar.look, latents, shut=from_arkit(avatar, 0.8 * marked("eyeBlink*"))),
        avatar.name,
        ARKIT_NAMES,
    )
    if out.suffix.lower() == ".vrm":
        written.as_vrm()
    _save(builder, out)


def export_recording(file: Path, out: Path) -> None:
    """Its people side by side. A recording has no ARKit map, so an enrolled face's morphs are its latent's."""
    playback, builder = Playback([file]), Builder()
    frames = list(frames_of(playback, playback.fps))
    for index, person in enumerate(frames[0]):
        presences, look = [frame[person] for frame in frames], person.look
        if isinstance(look, Character):
            weights = np.array([expression_weights(look.expressions, presence.face) for presence in presences])
        else:
            look, weights = baked(look, np.eye(LATENT_SIZE), signed=True), np.array([each.face for each in presences])
        place = None if person.on_floor else np.array([APART_M * (index - (len(frames[0]) - 1) / 2), 0, 0])
        written = Written(builder, look, person.name, [f"z{n}" for n in range(weights.shape[1])])
        written.animate(presences, weights, place, [playback.there(person, each.time_s) for each in presences])
    first = len(builder.json["nodes"])
    add_ink(builder, last_ink(file))
    for node in builder.json["nodes"][first:]:
        node["translation"] = [0, EYES_M, 0]
    _save(builder, out)


def frames_of(playback: Playback, fps: float) -> Iterator[Presences]:
    """Two packets can lie weeks apart, so a small file may ask for any number of frames."""
    if (count := max(round(playback.duration_s * fps), 1)) > MAX_FRAMES:
        raise VisavisError(f"{playback.name}: it makes {count:,} frames, and at most {MAX_FRAMES:,} are exported")
    return (playback.at(frame / fps, absent_too=True) for frame in range(count))


def last_ink(recording: Path) -> Ink:
    last = {key: stroke for _, edits in load_recording(recording).ink for key, stroke in edits.items()}
    return Ink([stroke for key in sorted(last) if (stroke := last[key])])


def _save(builder: Builder, out: Path) -> None:
    with written_whole(out) as scratch:
        scratch.write_bytes(builder.gltf() if out.suffix.lower() == ".gltf" else builder.glb())
