"""Writes the files of formats/ that are missing. Raise VERSION with the format's, and keep the earlier files."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from support.avatar import small_avatar
from support.gltf import vrm_doll
from visavis.runtime.moment import at_rest
from visavis.runtime.net.connection import new_identity
from visavis.runtime.net.lobby import Reservation
from visavis.runtime.net.room_file import SavedRoom, save_room
from visavis.scene.gltf.reading import read_character
from visavis.scene.ink.files import save_ink
from visavis.scene.ink.slide_pictures import jpeg_of
from visavis.scene.ink.stroke import BOARD, Ink, Label, Stroke, Text, on_head, on_page, on_slide
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import LATENT_SIZE, Presence, pack
from visavis.scene.storage.avatar_file import save_avatar
from visavis.scene.storage.recording import Person, recording_to

VERSION, ROOM_VERSION = 2, 1
_SQUARE = np.array([[0, 0, 0], [0.25, 0, 0], [0.25, 0.25, 0], [0, 0.25, 0]])
_LINE = Stroke(_SQUARE, np.arange(1, 5) / 256, (200, 30, 40, 255), np.arange(4) / 8, anchor=BOARD)
_SHAPE = Stroke(_SQUARE, np.zeros(4), (0, 0, 255, 128), anchor=on_head("Zoë 李"), rings=(4,))


def write_recording(path):
    with tempfile.TemporaryDirectory() as folder:
        (doll := Path(folder, "doll.gltf")).write_text(json.dumps(vrm_doll()))
        rigged = Person("Doll", read_character(doll).character, (64, 48), on_floor=True)
    enrolled = Person.of(small_avatar(), (640, 480))
    with recording_to(path) as recorder:
        for frame in range(3):
            head = RigidPose(from_vectors(np.array([0, 0.25 * frame, 0])), np.array([0.1, 0.2, -0.6]))
            presence = Presence(frame / 25, np.eye(LATENT_SIZE, dtype=np.float32)[0] * frame, head)
            recorder.write(enrolled, pack(presence))
            recorder.write(rigged, pack(replace(presence, body=at_rest(0).whole_body())))
        recorder.write_ink(0.04, {"0" * 16: _LINE, "1" * 16: _SHAPE})
        recorder.write_ink(0.08, {"1" * 16: None})
        recorder.write_slide(0.04, on_slide("ab", 7), jpeg_of(np.full((9, 16, 3), 128, np.uint8)))
        recorder.write_slide(0.08, "", b"")
        recorder.write_sound(0.02, b"\xf8\xff\xfe")  # Opus's frame of silence


def write_ink(path):
    note = Stroke(_SQUARE[::-1], np.zeros(4), anchor=on_page(2), rings=(4,), text=Text("Zoë 李", 0.125, note=True))
    strokes = [_LINE, _SHAPE, note, replace(_LINE, anchor=(slide := on_slide("ab", 7)))]
    labels = [Label("é", (0,)), Label("■", (1,), typed=True)]
    save_ink(Ink(strokes, labels, {slide: jpeg_of(np.full((9, 16, 3), 128, np.uint8))}), path)


def write_room(path):
    """Its keys are made for this file, and guard nothing."""
    seats = (Reservation(bytes(32), 2, 1e10, "Zoë 李"),)
    save_room(path, SavedRoom(bytes(range(18)), new_identity(), 7461, seats, 1, locked=True), {"0" * 16: _LINE})


WRITERS = {
    ".avatar": lambda path: save_avatar(small_avatar(), path),
    ".rec": write_recording,
    ".ink": write_ink,
    ".room": write_room,
}

if __name__ == "__main__":
    for suffix, write in WRITERS.items():
        version = ROOM_VERSION if write is write_room else VERSION
        if not (path := Path(__file__).parent / f"formats/v{version}{suffix}").exists():
            write(path)
