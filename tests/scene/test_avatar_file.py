import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from visavis.models.face.decoder import FaceDecoder
from visavis.scene.errors import VisavisError
from visavis.scene.storage.avatar_file import (
    MAX_AVATAR_BYTES,
    avatar_from_bytes,
    load_avatar,
    look_from_bytes,
    look_to_bytes,
    save_avatar,
)
from visavis.scene.storage.files import asset

pytestmark = pytest.mark.slow

STORED = asset("lee.avatar").read_bytes()
HEADER, PAYLOAD = STORED[:12], zlib.decompress(STORED[12:])
ARRAYS = safetensors.numpy.load(PAYLOAD)


def packed(payload):
    return HEADER + zlib.compress(payload, 0)


def test_an_avatar_comes_back_as_it_was_saved(tmp_path):
    save_avatar(replace(load_avatar(asset("lee.avatar")), name="Zoë\x1b[2J 李\n"), tmp_path / "a.avatar")
    back = safetensors.numpy.load(zlib.decompress((tmp_path / "a.avatar").read_bytes()[12:]))
    assert all(np.array_equal(back[name], array) for name, array in ARRAYS.items() if name != "person.name")
    assert load_avatar(tmp_path / "a.avatar").name == "Zoë[2J 李"


def test_a_look_holds_nothing_of_how_its_owner_is_tracked():
    data = look_to_bytes(load_avatar(asset("lee.avatar")).look)
    groups = {name.split(".")[0] for name in safetensors.numpy.load(zlib.decompress(data[12:]))}
    assert groups - {"lens"} == {"look", "decoder", "figure", "shells"}  # a lens is for drawing the Source view
    assert np.array_equal(look_from_bytes(data, "peer").texture, load_avatar(asset("lee.avatar")).look.texture)


def test_a_broken_avatar_never_replaces_a_good_one(tmp_path):
    avatar, path = load_avatar(asset("lee.avatar")), tmp_path / "a.avatar"
    path.write_bytes(STORED)
    with pytest.raises(VisavisError, match="not a number"):
        save_avatar(replace(avatar, arkit=avatar.arkit * np.nan), path)
    assert path.read_bytes() == STORED


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not a Visavis avatar"),
        (lambda: b"\x89PNG" + bytes(100), "not a Visavis avatar"),
        (lambda: STORED[: len(STORED) // 2], "cut short"),
        (lambda: STORED[:-5000] + bytes(1000) + STORED[-4000:], "damaged|cut short"),
        (lambda: STORED[:8] + struct.pack("<I", 3) + STORED[12:], "newer Visavis"),
        (lambda: HEADER + zlib.compress(bytes(3 * MAX_AVATAR_BYTES), 1), "limit of 64 MB"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, make, cause):
    (tmp_path / "me.avatar").write_bytes(make())
    with pytest.raises(VisavisError, match=rf"me\.avatar: .*({cause})"):
        load_avatar(tmp_path / "me.avatar")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("look.faces", lambda a: a + 1),
        ("look.faces", lambda a: a - 1),
        ("look.faces", lambda a: a[:0]),
        ("look.tiles", lambda a: a + 256),
        ("look.uvs", lambda a: a[1:]),
        ("look.picture_bytes", lambda a: a[:100]),
        ("decoder.mesh_rest", lambda a: a * np.nan),
        ("decoder.mesh_rest", lambda a: a + 1e6),
        ("decoder.mesh_basis", lambda a: a[:, 3:]),
        ("decoder.tile_mix", lambda a: a[1:]),
        ("decoder.tile_basis", lambda a: a.astype(np.int16)),
        ("flow.coupling_condition", lambda a: a[:, 1:]),
    ],
)
def test_arrays_that_could_not_be_drawn_are_refused(name, change):
    data = packed(safetensors.numpy.save(ARRAYS | {name: np.ascontiguousarray(change(ARRAYS[name]))}))
    with pytest.raises(VisavisError, match="damaged"):
        avatar_from_bytes(data, "peer")


def test_fuzzed_files_are_refused_or_decode():
    rng, refused = np.random.default_rng(0), 0
    table_bytes = 8 + struct.unpack_from("<Q", PAYLOAD)[0]
    for attempt in range(60):
        payload = bytearray(PAYLOAD)
        for place in rng.integers(table_bytes if attempt % 3 else len(payload), size=rng.integers(1, 4)):
            payload[place] = rng.choice(list(b'0123456789FBIU,"\xff\x7f'))
        try:
            look = avatar_from_bytes(packed(payload), "fuzz").look
        except VisavisError:
            refused += 1
        else:
            assert FaceDecoder(look).decode(np.zeros(32), np.array([0, 0, 1])).vertices.shape == (len(look.uvs), 3)
    assert 20 < refused < 60
