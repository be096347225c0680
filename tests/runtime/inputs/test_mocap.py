"""Phones, VMC senders and Live Link Face's files as sources. Other libraries write what we read."""

import gzip
import socket
import struct
import threading
from contextlib import closing, suppress
from itertools import islice
from time import perf_counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pylivelinkface import FaceBlendShape, PyLiveLinkFace
from pythonosc.osc_message_builder import build_msg
from visavis.capture.mocap import phones as takes
from visavis.capture.mocap.phones import COLUMNS, GREETING, IFacialMocapReader, LiveLinkReader, packet, read_take
from visavis.capture.mocap.receiver import Listener, angles_of, turned
from visavis.capture.mocap.vmc import VmcReader
from visavis.models.face.arkit import ArkitMap
from visavis.runtime import Drive, Options, VisavisError, open_avatar
from visavis.runtime.inputs import mocap as inputs
from visavis.runtime.moment import TrackingStatus
from visavis.runtime.options import SOURCES, Address
from visavis.scene.face.arkit import ARKIT_NAMES

LEE = open_avatar()
PHONE = b"eyeBlink_R-90|jawOpen-40|mouthLeft-30|browInnerUp--5|hapihapi-1|=head#10,20,0,0.1,0,-0.5|rightEye#0,0,0|"
LIVE_LINK = packet("id", "名前", 1.0, np.linspace(0, 1, 61))
AHEAD = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def osc(address, *arguments):
    return build_msg(f"/VMC/Ext/{address}", list(arguments)).dgram


def bundle(*parts):
    return b"#bundle\0" + bytes(8) + b"".join(struct.pack(">i", len(part)) + part for part in parts)


VMC = bundle(
    osc("Bone/Pos", "LeftUpperArm", 0.0, 0.0, 0.0, 0.0, 0.0, 0.6, 0.8), osc("Blend/Val", "A", 1.0), osc("Blend/Apply")
)


def named(weights):
    return {name: round(float(value), 2) for name, value in zip(ARKIT_NAMES, weights, strict=True) if value > 0}


def read(reader, *datagrams):
    for datagram in datagrams:
        reader.take(datagram)
    return reader.newest()


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def phone():
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        yield sender


def replayed(kind, datagrams, phone):
    """The presence for each datagram, sent over UDP among junk."""
    port = free_port()
    with Drive(LEE, source=f"{kind}:{port}") as drive:
        assert drive.input.listener.address == ("127.0.0.1", port)
        faces = (moment for moment in drive.moments(20) if moment.sight is TrackingStatus.FACE)
        for datagram in datagrams:
            for each in (b"", datagram[::-1], datagram, b"\x06junk"):
                phone.sendto(each, ("127.0.0.1", port))
            yield from next(faces).presences.values()


def test_recorded_live_link_packets_drive_an_avatar(data, phone):
    stored, packets = gzip.decompress((data / "performances/llv_packets/dao.gesichter").read_bytes())[5:], []
    while stored:
        end = 4 + int.from_bytes(stored[:4])
        packets, stored = [*packets, stored[4:end]], stored[end:]
    sent = np.array([np.frombuffer(each[-244:], ">f4") for each in packets[::3]])
    shown, arkit = list(replayed("livelink", packets[::3], phone)), ArkitMap(LEE, exact=True)
    jaws = [arkit.weights(each.face)[ARKIT_NAMES.index("jawOpen")] for each in shown]
    assert np.corrcoef(jaws, sent[:, 17])[0, 1] > 0.95
    assert angles_of(np.array([each.head.rotation for each in shown])) == pytest.approx(
        sent[:, [53, 52, 54]] * (-1, 1, 1), abs=1e-3
    )


def test_recorded_ifacialmocap_packets_drive_an_avatar(data, phone):
    frames = [path.read_bytes() for path in sorted((data / "performances/ifacialmocap").glob("ifacialmocap_*.txt"))]
    clean, junky = replayed("ifacialmocap", frames, phone)
    assert np.degrees(angles_of(clean.head.rotation)) == pytest.approx([-21.49, 6.04, 6.6], abs=0.02)
    assert np.degrees(angles_of(junky.head.rotation))[0] == pytest.approx(25.41, abs=0.02)
    assert min(np.abs(clean.face).max(), np.abs(junky.face).max()) > 0.2
    assert junky.head.position[2] < -0.5


def test_pylivelinkface_is_understood():
    face = PyLiveLinkFace(name="phone")
    for shape, value in {
        "EyeBlinkLeft": 0.9,
        "JawLeft": 0.3,
        "MouthRight": 0.2,
        "HeadYaw": 0.5,
        "HeadPitch": 0.2,
    }.items():
        face.set_blendshape(FaceBlendShape[shape], value, no_filter=True)
    mocap = read(reader := LiveLinkReader(), whole := face.encode())
    assert named(mocap.weights) == {"eyeBlinkLeft": 0.9, "jawLeft": 0.3, "mouthRight": 0.2}
    assert (mocap.turn[:2, 2] > 0.19).all(), "it looks to its left, and up"
    assert not reader.take(whole[:-1]) and reader.newest()
    assert reader.take(whole[: -17 - 244]) and reader.newest() is None


@pytest.mark.parametrize("frame", [PHONE, PHONE.replace(b"_R-", b"_R&").replace(b"n-", b"n&").replace(b"p--", b"p&-")])
def test_ifacialmocap_is_a_mirror(frame):
    mocap = read(IFacialMocapReader(), frame)
    assert named(mocap.weights) == {"eyeBlinkLeft": 0.9, "jawOpen": 0.4, "mouthRight": 0.3}
    assert mocap.turn == pytest.approx(turned(*np.radians([10, -20, 0])))
    assert mocap.position.tolist() == [-0.1, 0, -0.5]
    assert read(IFacialMocapReader(), frame, b"trackingStatus-0|" + frame) is None


def test_vmc_holds_expressions_until_apply_and_knows_both_versions_names():
    reader, wink = VmcReader(), osc("Blend/Val", "Blink_L", 1.0)
    assert read(reader, wink) is None
    assert named(read(reader, osc("Blend/Apply")).weights) == {"eyeBlinkLeft": 1}
    old, new = (
        read(VmcReader(), *(osc("Blend/Val", name, 0.5) for name in names), osc("Blend/Apply")).weights
        for names in (("Joy", "A", "Blink_R"), ("happy", "aa", "blinkRight"))
    )
    assert named(old) == named(new) and {"mouthSmileLeft", "jawOpen", "eyeBlinkRight"} <= named(old).keys()
    assert named(read(reader, osc("Blend/Val", "JawOpen", 0.0), osc("Blend/Apply")).weights) == {"eyeBlinkLeft": 1}
    assert named(read(reader, osc("Blend/Val", "JawOpen", 0.7), osc("Blend/Apply")).weights) == {"jawOpen": 0.7}
    assert read(reader, osc("OK", 1, 3, 0, 0)) is None


def test_a_vmc_sender_of_the_head_alone_leaves_the_body_at_rest():
    right = (0.0, 0.0, 0.0, 0.0, np.sin(0.05).item(), 0.0, np.cos(0.05).item())  # in Unity's axes
    bones = {
        "Neck": right,
        "Head": right,
        "UpperChest": right,
        "LeftEye": right,
        "RightEye": right,
        "LeftUpperArm": AHEAD,
    }
    mocap = read(VmcReader(), *(osc("Bone/Pos", name, *pose) for name, pose in bones.items()))
    assert mocap.body is None
    assert angles_of(mocap.turn) == pytest.approx([0, -0.3, 0], abs=1e-6)
    assert mocap.gaze == pytest.approx([-0.575, 0], abs=0.01)


def test_a_thumb_is_the_same_by_either_versions_names():
    bent = (0.0, 0.0, 0.0, 0.0, -0.2, 0.1, 0.97)
    old, new = (
        read(VmcReader(), VMC, osc("Bone/Pos", first, *AHEAD), osc("Bone/Pos", second, *bent)).body.fingers
        for first, second in (
            ("LeftThumbProximal", "LeftThumbIntermediate"),
            ("leftThumbMetacarpal", "leftThumbProximal"),
        )
    )
    assert old == pytest.approx(new) and abs(old[0, 0, 2]) > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "valid"), [(LiveLinkReader, LIVE_LINK), (IFacialMocapReader, PHONE), (VmcReader, VMC)]
)
@given(st.data())
def test_damaged_datagrams_give_a_valid_pose_or_none(kind, valid, data):
    pieces = st.binary(max_size=6) | st.sampled_from(
        [b"\xff\xff\xff\xfc", b"\x7f\xc0\0\0", b"\x7f\x7f\xff\xff", bytes(16)]
    )
    damaged = bytearray(valid)
    for place, piece in data.draw(st.lists(st.tuples(st.integers(0, len(valid)), pieces), max_size=4)):
        damaged[place : place + len(piece)] = piece
    if mocap := read(kind(), bytes(damaged[: data.draw(st.none() | st.integers(0, len(valid)))])):
        assert not ((mocap.weights < 0) | (mocap.weights > 1)).any()
        assert mocap.turn @ mocap.turn.T == pytest.approx(np.eye(3), abs=1e-6)
        assert mocap.position is None or np.isfinite(mocap.position).all()


def test_bundles_may_nest_but_not_without_end():
    deep = VMC
    for _ in range(2000):
        deep = bundle(deep)
    assert VmcReader().take(bundle(bundle(VMC))) and not VmcReader().take(deep)


def test_a_silent_sender_eases_to_rest_and_the_neutral_face_can_be_set(phone):
    with Drive(LEE, source=f"ifacialmocap:{(port := free_port())}") as drive:
        moments = drive.moments(20)
        phone.sendto(PHONE, ("127.0.0.1", port))
        seen = next(moment for moment in moments if moment.sight is TrackingStatus.FACE)
        assert next(iter(seen.presences.values())).face.any()
        later = next(moment for moment in moments if moment.time_s > seen.time_s + 0.9)
        assert later.sight is TrackingStatus.NO_PICTURE and not next(iter(later.presences.values())).face.any()
        drive.recalibrate()
        for _ in range(3):
            phone.sendto(PHONE.replace(b"-90", b"-20"), ("127.0.0.1", port))
            (presence,) = next(moment for moment in moments if moment.sight is TrackingStatus.FACE).presences.values()
        assert not presence.face.any() and presence.head.rotation == pytest.approx(np.eye(3), abs=1e-3)


@pytest.mark.parametrize(("junk", "words"), [(0, "Only this machine is heard"), (1, "another protocol")])
def test_the_user_is_told_once_when_nothing_arrives(monkeypatch, phone, junk, words):
    monkeypatch.setattr(inputs, "PATIENCE_S", 0.0)
    with Drive(LEE, source=f"livelink:{(port := free_port())}") as drive:
        drive.on_notice = (said := []).append
        for _ in range(junk):
            phone.sendto(PHONE, ("127.0.0.1", port))
        list(islice(drive.moments(), 5))
    assert len(said) == 1 and words in said[0] and str(port) in said[0]


def test_a_named_phone_is_greeted_and_it_alone_is_heard(phone):
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as named_phone:
        named_phone.bind(("127.0.0.2", port := free_port()))
        named_phone.settimeout(10)
        with Drive(LEE, source=f"ifacialmocap://127.0.0.2:{port}") as drive:
            moments = drive.moments(20)
            phone.sendto(PHONE, ("127.0.0.1", port))
            assert next(moments).sight is TrackingStatus.NO_PICTURE
            assert named_phone.recvfrom(100) == (GREETING, ("127.0.0.1", port))
            named_phone.sendto(PHONE, ("127.0.0.1", port))
            assert any(moment.sight is TrackingStatus.FACE for moment in moments)
        return
    pytest.skip("needs a second loopback address")


def test_a_flood_neither_stalls_nor_speeds_the_loop(phone):
    port, stop = free_port(), threading.Event()

    def flood():
        while not stop.is_set():
            phone.sendto(LIVE_LINK, ("127.0.0.1", port))

    with Drive(LEE, source=f"livelink:{port}") as drive:
        (thread := threading.Thread(target=flood)).start()
        began_s, moments = perf_counter(), list(islice(drive.moments(), 20))
        stop.set()
        thread.join()
    assert perf_counter() - began_s > 19 / inputs.MOST_FPS and moments[-1].sight is TrackingStatus.FACE


def test_addresses():
    texts = "VMC", "vmc:5", "vmc://:5", "livelink:pc.local", "livelink://[::1]:7/", "./vmc", "vmc.mp4"
    assert [Address.named(text, SOURCES) for text in texts] == [
        Address("vmc", None, 39539), Address("vmc", None, 5), Address("vmc", None, 5),
        Address("livelink", "pc.local", 11111), Address("livelink", "::1", 7), None, None,
    ]  # fmt: skip
    for text, cause in (("vmc:0", "a port"), ("vmc:a b", "not an address"), ("zoom", "one of camera")):
        with pytest.raises(VisavisError, match=cause):
            Options(send=text)
    with closing(Listener(None, port := free_port())), pytest.raises(VisavisError, match=f"VMC: cannot listen.*{port}"):
        Drive(LEE, source=f"vmc:{port}")


HEADER = ["Timecode", "BlendShapeCount", *COLUMNS]
VALUES = np.random.default_rng(0).uniform(-0.1, 1.05, (3, 61)).round(6)
CLOCKS = "23:59:59:30.000", "23:59:59:58.500", "00:00:00:30.000"
ROWS = [HEADER, *([clock, "61", *map(str, values)] for clock, values in zip(CLOCKS, VALUES.tolist(), strict=True))]


def table(rows=ROWS, between=",", cell=str, end="\n"):
    return "".join(between.join(map(cell, row)) + end for row in rows)


def comma(cell):
    return cell.replace(".", ",")


SAVED = {
    "clean": table().encode(),
    "Excel in German": ("sep=;\r\n" + table(between=";", cell=comma, end="\r\n")).encode("utf-8-sig"),
    "Unicode text": table(between="\t", cell=comma, end="\r\n").encode("utf-16"),
    "quoted": table(cell=lambda cell: f'"{comma(cell)}"', end="\r").encode(),
    "reordered": table([row[::-1] for row in ROWS], ", ", str.upper).encode(),
    "titled": table([["Prise numéro 3"], [], *ROWS[:2], [""] * 63, HEADER, *ROWS[2:], []]).encode("cp1252"),
    "a row with no face": table([*ROWS[:3], ["00:00:00:10.000", "0"], ROWS[3]]).encode(),
    "drop-frame timecode": table().replace("59:30", "59;30").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_take_is_the_same_however_it_was_saved(tmp_path, form):
    (path := tmp_path / "take.csv").write_bytes(SAVED[form])
    take = read_take(path)
    assert take.times_s == pytest.approx([0, 0.475, 1])
    assert take.weights == pytest.approx(VALUES[:, :52].clip(0, 1))
    assert take.head_rad == pytest.approx(VALUES[:, 52:55])


def test_a_timecode_of_thirty_is_not_read_as_sixty(tmp_path):
    (path := tmp_path / "take.csv").write_text(table().replace(":30.", ":15.").replace(":58.5", ":29.0"))
    assert read_take(path).times_s == pytest.approx([0, 14 / 30, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no Timecode column"),
        (table(ROWS[:1]), "no frame"),
        (table().replace("JawOpen", "Jaw"), "no JawOpen column"),
        (table().replace("BlendShapeCount", "JawOpen"), "more than one JawOpen"),
        (table()[:-200], "line 4 has"),
        (table(cell=comma), "line 2 has 125 cells"),
        (table().replace(ROWS[2][2], "nan"), "line 3: EyeBlinkLeft is nan"),
        (table().replace(ROWS[2][2], "123456"), "out of range\nA spreadsheet"),
        (table().replace(ROWS[2][2], "1.234.567"), "line 3: EyeBlinkLeft is '1.234.567'"),
        (table().replace(CLOCKS[1], "59:59.5"), "line 3: '59:59.5' is not a timecode"),
        (table([HEADER, ROWS[2], ROWS[1]]), "line 3: the timecode runs backwards"),
        (table() + " " * 2**14, "larger than the limit"),
    ],
    ids=lambda text: text[-24:].strip(),
)
def test_a_bad_take_names_the_file_and_the_cause(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(takes, "MAX_BYTES", 2**14)
    (tmp_path / "take.csv").write_text(text)
    with pytest.raises(VisavisError, match=rf"take\.csv: .*{cause}"):
        read_take(tmp_path / "take.csv")


@given(st.lists(st.tuples(st.integers(0, 2600), st.sampled_from([*',;:"\n\r\0-e.9', "", "\xff"])), max_size=5))
def test_a_damaged_take_is_read_or_refused(tmp_path_factory, changes):
    text = list(table())
    for place, piece in changes:
        text[place % len(text)] = piece
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_bytes("".join(text).encode("latin-1"))
    with suppress(VisavisError):
        take = read_take(path)
        assert np.isfinite(take.weights).all() and (np.diff(take.times_s) >= 0).all()


def test_a_take_drives_an_avatar_which_rests_in_its_gaps(tmp_path):
    rows = [[f"01:00:0{second}:{frame:02}", *ROWS[1][1:]] for second, frame in ((0, 56), (0, 58), (3, 0), (3, 2))]
    (path := tmp_path / "TAKE.CSV").write_text(table([HEADER, *rows]))
    with Drive(LEE, source=path) as drive:
        moments = list(drive.moments())
    moving = [bool(next(iter(moment.presences.values())).face.any()) for moment in moments]
    assert len(moments) == 64 and moving[0] and not moving[50] and moving[-1]
