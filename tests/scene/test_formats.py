"""Files of each format version, which every later version must open. Never make them again to get these to pass."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from pytest import approx
from support import ROOT
from visavis.models.face.decoder import FaceDecoder
from visavis.runtime import Drive, Host, Hosting, Playback, Stage, View, open_avatar
from visavis.runtime.net.room_file import load_room
from visavis.scene.character import Character
from visavis.scene.ink.files import load_ink
from visavis.scene.ink.stroke import Label
from visavis.scene.presence import unpack
from visavis.scene.storage.recording import load_recording
from visavis.scene.style import LookStyle, Weakness

FOLDER = ROOT / "tests/formats"
CORNERS = 0.1 * np.r_[np.eye(3), -np.eye(3)]
SQUARE = [[0, 0, 0], [0.25, 0, 0], [0.25, 0.25, 0], [0, 0.25, 0]]


def check_look(look):
    """An octahedron, whose first corner the first latent moves by 1/64 m."""
    decoder, ahead = FaceDecoder(look), np.array([0, 0, 1.0])
    assert decoder.decode(np.zeros(32), ahead).vertices == approx(CORNERS, abs=1e-4)
    assert decoder.decode(np.eye(32)[0], ahead).vertices[0] == approx([0.1 + 1 / 64, 0, 0], abs=1e-4)
    assert look.faces[:2].tolist() == [[0, 1, 2], [1, 3, 2]] and (look.texture == (200, 120, 40)).all()


def check_line(line):
    assert (line.points.tolist(), line.colour, line.anchor, line.rings) == (SQUARE, (200, 30, 40, 255), "board", ())
    assert ((256 * line.widths_m).tolist(), (8 * line.times_s).tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])


@pytest.mark.newest
@pytest.mark.parametrize("version", [1, 2])
def test_an_avatar_is_read_driven_and_drawn(version):
    avatar = open_avatar(path := FOLDER / f"v{version}.avatar")
    assert avatar.name == "Zoë 李"
    check_look(avatar.look)
    assert (
        avatar.style == (LookStyle(), LookStyle(even=False, evening=(1.25, 1, 0.75)))[version - 1] and not avatar.styled
    )
    assert avatar.weaknesses == (Weakness.UNSEEN_SIDES,) * (version > 1)
    with Drive(avatar, source=None) as drive:
        assert [len(moment.packets) for moment in drive.moments(0.05)] == [1, 1]
    with closing(Stage.headless()) as stage:
        picture = stage.picture(Playback([path]).at(0), View(), (64, 64))
    assert (np.abs(picture[..., :3] - np.array([200, 120, 40])).max(2) < 30).mean() > 0.05
    assert (np.abs(picture[..., :3] - np.array([20, 200, 60])).max(2) < 10).any() == (version > 1)  # its hair


@pytest.mark.newest
@pytest.mark.parametrize("version", [1, 2])
def test_a_recording_keeps_its_people_motion_ink_and_sound(version):
    recording = load_recording(FOLDER / f"v{version}.rec")
    (enrolled, faces), (rigged, bodies) = recording.packets.items()
    facts = [(each.name, each.source_size, each.on_floor) for each in (enrolled, rigged)]
    assert facts == [("Zoë 李", (640, 480), False), ("Doll", (64, 48), True)] and recording.complete
    check_look(enrolled.look)
    assert enrolled.shapes["arkit"].shape == (52, 32)
    assert isinstance(rigged.look, Character) and rigged.look.paints[0, :4].tolist() == [1, 0, 0, 1]
    assert (len(rigged.look.figure.faces), len(rigged.look.springs.parents)) == (21, 1)
    for packets in (faces, bodies):
        last = unpack(packets[-1])
        assert packets.times_s().tolist() == [0, 0.04, 0.08] and last.face == approx(2 * np.eye(32)[0], abs=0.02)
        assert last.head.position == approx([0.1, 0.2, -0.6], abs=1e-3)
        assert last.head.rotation[0] == approx([np.cos(0.5), 0, np.sin(0.5)], abs=1e-3)
    assert unpack(faces[0]).body is None and unpack(bodies[0]).body.rotations[6, 0, 0] == approx(0.21, abs=0.01)
    (drawn_s, drawn), erased = recording.ink
    check_line(drawn["0" * 16])
    assert (drawn_s, erased, recording.sound) == (0.04, (0.08, {"1" * 16: None}), {20: b"\xf8\xff\xfe"})


def test_a_recording_shows_each_slide_for_as_long_as_it_was_presented():
    playback, shown = Playback([FOLDER / "v2.rec"]), []
    for time_s in (0, 0.05, 0.08, 0.04):
        playback.wind_ink(time_s)
        shown.append((slide := playback.page.board.presented) and (slide.sheet, slide.pixels.shape, slide.pixels.max()))
    assert shown == [None, ("slide:ab:7", (9, 16, 3), 128)] * 2


@pytest.mark.newest
def test_a_room_file_keeps_its_invite_its_seats_and_its_board(tmp_path):
    saved, ink = load_room(FOLDER / "v1.room")
    assert (saved.port, [(each.number, each.name) for each in saved.reservations]) == (7461, [(2, "Zoë 李")])
    check_line(ink["0" * 16])
    shutil.copy(FOLDER / "v1.room", tmp_path)
    with Host(Hosting(address="127.0.0.1", port=0, room=tmp_path / "v1.room")) as host:
        assert host.locked and host.invite.secret == bytes(range(18))
        assert host.invite.fingerprint.hex() == "06d0fd95e1460c5eb78ec265cfcf51674c353a09073c7574323d6093b1816623"


@pytest.mark.newest
def test_an_ink_file_keeps_its_strokes_and_labels():
    ink = load_ink(FOLDER / "v1.ink")
    line, shape = ink.strokes
    check_line(line)
    assert (shape.rings, shape.anchor, shape.colour, shape.times_s) == ((4,), "head:Zoë 李", (0, 0, 255, 128), None)
    assert ink.labels == [Label("é", (0,)), Label("■", (1,), typed=True)]
