"""What we send and draw for other programs. Other libraries read what we write."""

import csv
import json
import socket
from contextlib import closing
from dataclasses import replace
from time import perf_counter
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import pyvirtualcam
from pylivelinkface import FaceBlendShape, PyLiveLinkFace
from pythonosc.osc_packet import OscPacket
from scipy.spatial.transform import Rotation
from visavis.capture.mocap.receiver import turned
from visavis.capture.mocap.vmc import VRM1_BONES, VmcReader, plain_rig, read_rig
from visavis.runtime import (
    Call,
    Drive,
    Host,
    Hosting,
    Manner,
    Options,
    Playback,
    Stage,
    View,
    VisavisError,
    export,
    open_avatar,
    run,
)
from visavis.runtime.cli import main
from visavis.runtime.inputs.mocap import MocapSolver
from visavis.runtime.moment import at_rest
from visavis.runtime.outputs.mocap import LiveLinkWriter, MocapPose, MocapSubject, VmcWriter, VrchatWriter
from visavis.runtime.outputs.virtual_camera import examine_camera
from visavis.scene.body.hand import LEAST, MOST
from visavis.scene.body.skeleton import JOINTS, PARENTS, BodyPose, in_room
from visavis.scene.face.arkit import ARKIT_NAMES, marked
from visavis.scene.gltf.vrm import VRM0_PRESETS
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.storage.recording import Person, load_recording, recording_to

LEE = open_avatar()
PERSON, SKELETON = Person.of(LEE, (640, 480)), LEE.look.figure.skeleton
RANDOM = np.random.default_rng(0)
BODY = BodyPose(from_vectors(RANDOM.normal(0, 0.4, (19, 3))), RANDOM.uniform(0.8 * LEAST, 0.8 * MOST, (2, 5, 4)))
MOVING = replace(at_rest(1.5), head=SKELETON.head(BODY.rotations, np.array([0, -0.6, -2])), body=BODY)
GLANCE = {"eyeLookOutLeft": 0.5, "eyeLookInRight": 0.5, "eyeLookUpLeft": 0.2, "eyeLookUpRight": 0.2}


def pose(presence=MOVING, **weights):
    made = MocapPose(MocapSubject(PERSON), presence)
    made.weights = np.array([weights.get(name, 0) for name in ARKIT_NAMES], np.float32)
    return made


def decoded(datagrams):
    assert max(map(len, datagrams)) <= 1400
    return [(each.message.address, each.message.params) for data in datagrams for each in OscPacket(data).messages]


def made_vrm(path, version):
    """A skeleton alone. That of version 1 has a rest rotation on every node, and one above its hips."""
    turns = Rotation.random(20, rng=1).as_matrix() if version else np.tile(np.eye(3), (20, 1, 1))
    places = np.vstack([(SKELETON.rest + np.array([0, 1, 0])) * (1 if version else (-1, 1, -1)), np.zeros(3)])
    parents, nodes = [19, *PARENTS[1:], None], []
    for n, parent in enumerate(parents):
        above, start = (np.eye(3), 0) if parent is None else (turns[parent], places[parent])
        local = {
            "rotation": Rotation.from_matrix(above.T @ turns[n]).as_quat(),
            "translation": (places[n] - start) @ above,
        }
        nodes.append(
            {k: v.tolist() for k, v in local.items()} | {"children": [c for c, p in enumerate(parents) if p == n]}
        )
    bones = {name: {"node": n} for n, name in enumerate(JOINTS)}
    listed = [{"bone": name} | bone for name, bone in bones.items()]
    extension = (
        {"VRMC_vrm": {"humanoid": {"humanBones": bones}}} if version else {"VRM": {"humanoid": {"humanBones": listed}}}
    )
    path.write_text(json.dumps({"asset": {"version": "2.0"}, "nodes": nodes, "extensions": extension}))
    return path, Rotation.from_matrix(turns[19])


def round_trip(sending, receiving):
    reader = VmcReader(receiving)
    assert all(map(reader.take, VmcWriter(sending).datagrams(pose(jawOpen=0.4, eyeBlinkLeft=1, **GLANCE))[:2]))
    for datagram in VmcWriter(sending).datagrams(pose(jawOpen=0.4, eyeBlinkLeft=1, **GLANCE)):
        reader.take(datagram)
    return reader.newest(), reader.problem


def assert_same_pose(mocap):
    presence = MocapSolver(LEE).solve(mocap)
    assert presence.body.rotations == pytest.approx(BODY.rotations, abs=1e-4)
    assert presence.body.fingers == pytest.approx(BODY.fingers, abs=1e-3)
    assert presence.head.rotation == pytest.approx(MOVING.head.rotation, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("version", [0, 1])
def test_vmc_poses_a_receivers_model_and_comes_back_the_same(tmp_path, version):
    path, above_hips = made_vrm(tmp_path / "model.vrm", version)
    model = read_rig(path)
    bones = {said[0]: said[1:] for address, said in decoded(VmcWriter(model).datagrams(pose())) if "Bone" in address}
    frames = []  # as Unity would set its transforms, mirrored back into glTF's axes
    for name, parent in zip(JOINTS, PARENTS, strict=True):
        x, y, z, qx, qy, qz, qw = bones[name[0].upper() + name[1:]]
        local = RigidPose(Rotation.from_quat([qx, -qy, -qz, qw]).as_matrix(), np.array([-x, y, z]))
        frames.append((frames[parent] if frames else RigidPose(above_hips.as_matrix(), np.zeros(3))) @ local)
    joints = np.array([frame.position for frame in frames])
    assert joints - joints[0] == pytest.approx(SKELETON.posed(BODY.rotations)[1], abs=1e-4)
    assert 0.6 < joints[0, 1] < 1.1
    assert_same_pose(round_trip(model, model)[0])
    assert_same_pose(round_trip(None, model)[0])
    assert ("--vmc-model" in round_trip(model, None)[1]) == (version == 1)


@pytest.mark.slow
def test_vmc_comes_back_the_same_for_real_models(data):
    paths = sorted((data / "avatars").glob("*/*.vrm"))
    assert len(paths) == 3
    for model in map(read_rig, paths):
        assert_same_pose(mocap := round_trip(model, model)[0])
        assert mocap.weights[0] == 1 and mocap.weights[7] == 0


def test_vmc_names_what_the_specification_does(tmp_path):
    said = decoded(VmcWriter(None).datagrams(sent := pose(jawOpen=0.4, eyeBlinkLeft=1, **GLANCE)))
    assert said[0] == ("/VMC/Ext/OK", [1, 3, 0]) and said[-1] == ("/VMC/Ext/Blend/Apply", [])
    values = {params[0]: params[1] for address, params in said if address == "/VMC/Ext/Blend/Val"}
    assert [values[name] for name in ("A", "Blink_L", "Blink_R", "LookLeft")] == pytest.approx([0.8, 1, 0, 0.5])
    assert set(values) == set(VRM0_PRESETS.values()), "a model that also has ARKit's shapes would show each twice"
    bones = {params[0]: params[1:] for address, params in said if address == "/VMC/Ext/Bone/Pos"}
    assert len(bones) == len(VRM1_BONES) - 1 and {"LeftThumbIntermediate", "RightLittleDistal"} < bones.keys()
    assert bones["LeftLowerArm"][0] < 0 and bones["LeftEye"][4] < 0, "left is -X, and a turn to the left is about -Y"
    shared = marked("jawOpen eyeBlink* eyeLookOutLeft") > 0
    assert round_trip(None, None)[0].weights[shared] == pytest.approx(sent.weights[shared])
    full = replace(plain_rig(LEE.look.figure), expressions=tuple(ARKIT_NAMES))
    assert round_trip(full, None)[0].weights == pytest.approx(sent.weights)
    (path := tmp_path / "plain.glb").write_text('{"asset": {"version": "2.0"}}')
    with pytest.raises(VisavisError, match=r"plain\.glb: not a VRM"):
        read_rig(path)


def test_vrchat_gets_the_face_the_eyes_and_only_a_tracked_body():
    sent = {"jawOpen": 1, "eyeBlinkLeft": 1, "mouthSmileRight": 0.6, "tongueOut": 0.2, **GLANCE}
    said = dict(decoded(VrchatWriter().datagrams(pose(**sent))))
    (blob,) = said["/tracking/face/v1"]
    assert len(blob) == 102
    assert {n: value for n, value in enumerate(blob) if value} == {
        1: 128, 2: 51, 4: 128, 6: 51, 9: 255, 36: 255, 70: 153, 72: 153, 86: 51
    }  # fmt: skip
    assert said["/tracking/eye/EyesClosedAmount"] == [0.5]
    assert said["/tracking/eye/LeftRightPitchYaw"] == pytest.approx([-6, -17.5] * 2)
    x, y, z = said["/tracking/trackers/1/rotation"]
    unity = Rotation.from_euler("zxy", [z, x, y], degrees=True).as_matrix()
    assert unity * np.outer((-1, 1, 1), (-1, 1, 1)) == pytest.approx(in_room(BODY.rotations)[0], abs=1e-5)
    assert min(said[f"/tracking/trackers/{foot}/position"][1] for foot in (3, 4)) == pytest.approx(SKELETON.ankle_m)
    assert len(said) == 3 + 18 and len(decoded(VrchatWriter().datagrams(pose(at_rest(0))))) == 3


def test_pylivelinkface_reads_our_packets():
    presence = replace(at_rest(2), head=RigidPose(turned(-0.1, 0.3, 0.2), np.zeros(3)))
    (datagram,) = LiveLinkWriter().datagrams(pose(presence, mouthLeft=0.7, **GLANCE))
    found, face = PyLiveLinkFace.decode(datagram)
    names = "MouthLeft", "MouthRight", "EyeLookOutLeft", "HeadYaw", "HeadPitch", "HeadRoll", "LeftEyeYaw"
    assert found and face.name == "Visavis" and face.fps == 60
    assert [face.get_blendshape(FaceBlendShape[name]) for name in names] == pytest.approx(
        [0.7, 0, 0.5, 0.3, 0.1, 0.2, -0.305]
    )


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    path = tmp_path_factory.mktemp("links") / "talk.rec"
    with Drive(LEE, source="demo") as drive:
        run(drive, Options(headless=True, seconds=3, record=path))
    return path


@pytest.fixture
def receivers():
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
            each.settimeout(10)
        yield first, second


@pytest.mark.slow
def test_a_recording_goes_to_several_outputs_in_real_time(talk, receivers):
    ports, began_s = [each.getsockname()[1] for each in receivers], perf_counter()
    sends = ["--send", f"vmc:{ports[0]}", "--send", f"livelink://127.0.0.1:{ports[1]}"]
    assert main(["view", str(talk), "--headless", "--seconds", "0.6", *sends]) == 0
    assert perf_counter() - began_s > 0.55
    assert decoded([receivers[0].recv(2000)])[0][0] == "/VMC/Ext/OK"
    assert PyLiveLinkFace.decode(receivers[1].recv(2000))[0]


def test_an_output_may_not_feed_the_source(receivers):
    port = receivers[0].getsockname()[1]
    receivers[0].close()
    with Drive(LEE, source=f"vmc:{port}") as drive, pytest.raises(VisavisError, match="the source's own"):
        run(drive, Options(headless=True, send=f"vmc:{port}"))


@pytest.mark.slow
def test_a_recording_exports_as_a_take_that_plays_the_same(talk, tmp_path):
    export(talk, path := tmp_path / "talk.csv")
    with path.open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 180 and rows[61]["Timecode"] == "00:00:01:01.000" and len(rows[0]) == 63
    playback = Playback([talk])
    with Drive(LEE, source=path) as drive:
        pairs = [(*each.presences.values(), *playback.at(each.time_s).values()) for each in drive.moments()]
    again, first = (
        np.array([each.face for each in side]) @ LEE.landmarks["basis"][:32].reshape(32, -1)
        for side in zip(*pairs, strict=True)
    )
    assert np.corrcoef(again.ravel(), first.ravel())[0, 1] > 0.85
    assert max(np.abs(a.head.rotation - b.head.rotation).max() for a, b in pairs) < 0.002


@pytest.mark.slow
def test_a_recording_with_no_arkit_shapes_says_so(talk, tmp_path):
    ((person, packets),) = load_recording(talk).packets.items()
    with recording_to(path := tmp_path / "peer.rec") as recorder:
        recorder.write(replace(person, shapes=None), packets[0])
    with pytest.raises(VisavisError, match="does not hold this face's ARKit shapes"):
        export(path, tmp_path / "peer.csv")
    assert not (tmp_path / "peer.csv").exists()


@pytest.fixture
def filmed(monkeypatch):
    """What pyvirtualcam hands to a driver."""
    pictures = []

    def driver(*, width, height, **_):
        def send(flat):
            pictures.append(flat.reshape(height, width, 3))

        return SimpleNamespace(send=send, close=lambda: None, device=lambda: "Test camera")

    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {"test": driver})
    return pictures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("background", "corners"), [("ff8000", [(255, 128, 0)] * 2), ("wide.png", [(0, 0, 255), (255, 0, 0)])]
)
def test_the_virtual_camera_shows_the_avatar_on_its_background(filmed, tmp_path, monkeypatch, background, corners):
    monkeypatch.chdir(tmp_path)
    stripes = np.array([[(0, 255, 0), (255, 0, 0), (0, 0, 255), (0, 255, 0)]], np.uint8)  # BGR; the ends are cut off
    cv2.imwrite("wide.png", stripes.repeat(200, 0).repeat(200, 1))
    options = Options(headless=True, send="camera", size=(129, 64), seconds=0.4, view=View(background=background))
    with Drive(LEE, source="demo") as drive:
        run(drive, options)
    for picture in (filmed[0], filmed[-1]):
        assert picture.shape == (64, 128, 3) and picture[0, [0, -1]].tolist() == list(map(list, corners))
        assert 0 < picture[28, 64, 2] < picture[28, 64, 0]
    assert next(examine_camera()).level == "ok"


@pytest.mark.slow
def test_a_call_sends_only_ones_own_avatar(filmed, receivers):
    quiet, send = Manner(voice=False), ["camera", f"livelink:{receivers[0].getsockname()[1]}"]
    with Host(Hosting(address="127.0.0.1", port=0)) as host, Call(host, LEE, "demo", manner=quiet) as call:
        run(call, Options(headless=True, send=send, size=(64, 64), seconds=0.5, view=View(background="blue")))
    assert filmed[-1][0, 0].tolist() == [0, 0, 255] and filmed[-1][28, 32, 0] > 100
    assert PyLiveLinkFace.decode(receivers[0].recv(2000))[0]


def test_no_driver_is_explained(capsys):
    assert main(["view", "lee", "--headless", "--send", "camera:no such device"]) == 1
    cause, advice = capsys.readouterr().err.splitlines()
    assert cause.startswith("visavis: no virtual camera: ") and advice.startswith("Install")


def test_a_transparent_picture_composites_with_no_fringe():
    with closing(Stage.headless()) as stage:
        clear, *opaque = (
            stage.picture({PERSON: at_rest(0)}, View(background=name), (96, 96)).astype(float)
            for name in ("transparent", "white", "black")
        )
    alpha = clear[..., 3:] / 255
    assert alpha[0, 0] == 0 and alpha[48, 48] == 1 and ((alpha > 0) & (alpha < 1)).sum() > 50
    for behind, truth in zip((255, 0), opaque, strict=True):
        assert np.abs(clear[..., :3] * alpha + behind * (1 - alpha) - truth).max() <= 3
    first = (alpha[40, :, 0] > 0).argmax()
    assert clear[40, first - 2, 0] > 80, "skin colour lies under the clear pixels beside the face"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tolerance"), [("a.mkv", 0), ("a.mov", 2)])
def test_videos_keep_alpha(tmp_path, name, tolerance):
    for out in ("a.png", name):
        run(
            Playback(["lee"]),
            Options(headless=True, size=(63, 64), out=tmp_path / out, view=View(background="transparent")),
        )
    still = cv2.cvtColor(cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED), cv2.COLOR_BGRA2RGBA).astype(int)
    with av.open(tmp_path / name) as container:
        frame = next(container.decode(video=0)).to_ndarray(format="rgba", src_colorspace="ITU709")
    assert np.abs(frame - still).mean() <= tolerance and np.abs(frame - still)[..., 3].max() <= tolerance


@pytest.mark.parametrize(
    ("background", "out", "cause"),
    [
        ("transparent", "a.mp4", "cannot be transparent"),
        ("grean", "b.png", "neither a file"),
        ("a.png", "a.png", "also an input"),
    ],
)
def test_a_bad_background_is_refused(tmp_path, monkeypatch, background, out, cause):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("a.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(VisavisError, match=cause):
        run(Playback(["lee"]), Options(headless=True, out=out, view=View(background=background)))
