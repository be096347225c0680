import json
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.runtime import Playback, VisavisError, open_avatar
from visavis.runtime.moment import at_rest
from visavis.scene.presence import pack, unpack
from visavis.scene.storage import recording
from visavis.scene.storage.avatar_file import look_to_bytes
from visavis.scene.storage.recording import Person, load_recording, recording_to

PACKETS = [pack(replace(at_rest(index / 25), face=np.full(32, index / 10, np.float32))) for index in range(20)]
HEAD_BYTES, FACE_CHUNK_BYTES = 18, 66


def chunk(kind, number, body, length=None):
    """Written from docs/formats.md, not with the product's code."""
    head = struct.pack("<4sHII", kind, number, len(body) if length is None else length, zlib.crc32(body))
    return head + struct.pack("<I", zlib.crc32(head)) + body


def facts(name="Ada", size=(640, 480)):
    return json.dumps({"name": name, "source_size": size}).encode()


@pytest.fixture(scope="module")
def person():
    """Someone with the default avatar's decoder cut down to one tile, so that each load is quick."""
    look = open_avatar().look
    basis, mix = look.decoder["tile_basis"][:1], look.decoder["tile_mix"]
    small = {"tile_basis": basis, "tile_mix": mix[:, : basis.shape[1]], "mesh_basis": 0 * look.decoder["mesh_basis"]}
    look = replace(look, texture=look.texture[:4, :4], tiles=look.tiles[:1], decoder={**look.decoder, **small})
    look = replace(look, shells=None)
    return Person("Ada", look, (640, 480))


@pytest.fixture(scope="module")
def opening(person):
    return b"VISAVREC\2\0\0\0" + chunk(b"LOOK", 0, look_to_bytes(person.look)) + chunk(b"PERS", 0, facts())


@pytest.fixture(scope="module")
def whole(opening):
    return opening + b"".join(chunk(b"FACE", 0, packet) for packet in PACKETS) + chunk(b"DONE", 0, b"")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "take.rec"

    def load(data):
        path.write_bytes(data)
        return load_recording(path)

    return load


def packets_of(loaded):
    (rows,) = loaded.packets.values()
    return list(rows)


def record(path, person, packets=PACKETS):
    with recording_to(path) as recorder:
        for packet in packets:
            recorder.write(person, packet)


def test_the_file_is_as_documented_and_reads_back(tmp_path, person, whole):
    record(tmp_path / "a.rec", person)
    assert (tmp_path / "a.rec").read_bytes() == whole
    loaded = load_recording(tmp_path / "a.rec")
    (who,) = loaded.packets
    assert (who.name, who.source_size, loaded.complete) == ("Ada", (640, 480), True)
    assert packets_of(loaded) == PACKETS
    assert np.array_equal(who.look.faces, person.look.faces)


def test_someone_whose_look_never_came_wears_nobodys_hair_or_glasses(load):
    loaded = load(b"VISAVREC\2\0\0\0" + chunk(b"WAIT", 0, facts()) + chunk(b"HELD", 0, PACKETS[0]))
    ((name, look),) = ((person.name, person.look) for person in loaded.packets)
    assert name == "Ada" and not look.shells and not np.ptp(look.figure.colours, axis=0).any()


def test_several_people_and_unknown_streams(tmp_path, person, opening, load):
    with recording_to(tmp_path / "two.rec") as recorder:
        late = replace(person, name="Bo")
        for index, packet in enumerate(PACKETS):
            for who in (person, late)[: 1 + (index >= 15)]:
                recorder.write(who, packet)
    counts = {who.name: len(rows) for who, rows in load_recording(tmp_path / "two.rec").packets.items()}
    assert counts == {"Ada": 20, "Bo": 5}
    assert packets_of(load(opening + chunk(b"OPUS", 7, b"voice") + chunk(b"FACE", 0, PACKETS[0]))) == PACKETS[:1]


@pytest.mark.slow
@given(kept=st.integers(FACE_CHUNK_BYTES, 20 * FACE_CHUNK_BYTES), zeros=st.sampled_from([0, 4096]))
def test_a_cut_recording_plays_up_to_the_cut(opening, whole, load, kept, zeros):
    loaded = load(whole[: len(opening) + kept] + bytes(zeros))
    assert packets_of(loaded) == PACKETS[: kept // FACE_CHUNK_BYTES]
    assert not loaded.complete


@given(share=st.floats(0, 1), bit=st.integers(0, 7), in_packets=st.booleans())
def test_any_flipped_bit_is_reported(opening, whole, load, share, bit, in_packets):
    start, end = (len(opening), len(whole) - HEAD_BYTES) if in_packets else (0, len(opening))
    damaged = bytearray(whole)
    damaged[start + round(share**3 * (end - start - 1))] ^= 1 << bit
    with pytest.raises(VisavisError, match=r"take\.rec: (damaged|not a Visavis|a recording of format)"):
        load(damaged)


CHUNKS = st.builds(
    chunk,
    st.sampled_from([b"FACE", b"FACE", b"FACE", b"PERS", b"LOOK", b"DONE", b"????"]),
    st.sampled_from([0, 0, 0, 1, 65535]),
    st.binary(min_size=48, max_size=48) | st.binary(max_size=60),
)


@pytest.mark.slow
@given(st.lists(CHUNKS | st.binary(max_size=30), max_size=6))
def test_arbitrary_chunks_play_or_are_refused(tmp_path_factory, opening, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzz.rec"
    path.write_bytes(opening + chunk(b"FACE", 0, PACKETS[0]) + b"".join(pieces))
    try:
        moments = list(Playback([path]).moments())
    except VisavisError as error:
        assert "fuzz.rec" in str(error)
    else:
        assert all(np.isfinite(seen.head.matrix()).all() for moment in moments for seen in moment.presences.values())
        assert moments


@pytest.mark.parametrize(
    "body",
    [b"\xff", b"[" * 10**5, b"null", facts(size=(0, 1)), facts(size=(1e3, 2)), facts(name=3), facts("x" * 201)],
    ids=range(7),
)
def test_a_bad_person_is_refused(person, load, body):
    with pytest.raises(VisavisError, match="name or source size"):
        load(b"VISAVREC\1\0\0\0" + chunk(b"LOOK", 0, look_to_bytes(person.look)) + chunk(b"PERS", 0, body))


def test_messages_name_the_cause(opening, whole, load):
    for data, cause in (
        (b"", "not a Visavis recording"),
        (b"VISAVREC\3\0\0\0" + whole[12:], "newer Visavis"),
        (opening[:1000], "ends before its first frame"),
        (opening + chunk(b"FACE", 0, b"x" * 48, length=2**32 - 1), "damaged near byte"),
        (opening + chunk(b"FACE", 0, PACKETS[5]) + chunk(b"FACE", 0, PACKETS[4]), "runs backwards"),
    ):
        with pytest.raises(VisavisError, match=cause):
            load(data)


def test_a_failure_keeps_the_earlier_file_and_the_new_packets(tmp_path, person):
    path = tmp_path / "a.rec"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), recording_to(path):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(KeyboardInterrupt), recording_to(path) as recorder:
        recorder.write(person, PACKETS[0])
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier"
    assert packets_of(load_recording(next(tmp_path.glob("a.partial-*.rec")))) == PACKETS[:1]
    record(path, person)
    assert packets_of(load_recording(path)) == PACKETS
    record(path, person, PACKETS[:2])
    assert (tmp_path / "a.earlier.rec").read_bytes() == b"earlier"
    assert packets_of(load_recording(tmp_path / "a.earlier-2.rec")) == PACKETS


def test_the_writer_stops_at_the_readers_limit(tmp_path, person, monkeypatch):
    monkeypatch.setattr(recording, "MAX_PACKETS", 5)
    with pytest.raises(VisavisError, match="at most 5 packets"):
        record(tmp_path / "a.rec", person)
    assert packets_of(load_recording(tmp_path / "a.rec")) == PACKETS[:5]


def test_playback_gives_the_packets_and_interpolates_between_them(tmp_path, person):
    record(tmp_path / "long.rec", person)
    record(tmp_path / "short.rec", person, PACKETS[10:13])
    playback = Playback([tmp_path / "short.rec", tmp_path / "long.rec"])
    moments = list(playback.moments())
    assert [list(moment.packets.values())[1] for moment in moments] == PACKETS
    assert (playback.fps, playback.duration_s) == pytest.approx((25, 0.8))
    short, long = playback.at(0.22).values()
    assert np.allclose(long.face, (unpack(PACKETS[5]).face + unpack(PACKETS[6]).face) / 2)
    assert np.array_equal(short.face, unpack(PACKETS[12]).face)
