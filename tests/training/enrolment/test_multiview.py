import io
import shutil
import struct
from contextlib import closing
from dataclasses import replace
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from studio_likeness import FaceRegion
from visavis.models.face.arkit import from_arkit
from visavis.models.face.decoder import FaceDecoder
from visavis.scene.errors import VisavisError
from visavis.scene.face.landmarks import LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP
from visavis.scene.mesh import welded
from visavis.scene.pose import fit_similarity
from visavis.scene.storage.avatar_file import load_avatar, look_to_bytes
from visavis.training.common.meshes import nearest_places
from visavis.training.common.rig_formats import (
    LAYOUTS,
    MOST_VERTICES,
    MULTIFACE,
    parse_calibration,
    parse_krt,
    parse_ply,
    parse_topology,
)
from visavis.training.common.template import weights_of
from visavis.training.enrolment.enroll import enroll
from visavis.training.enrolment.multiview.capture import Capture, Views
from visavis.training.enrolment.multiview.registration import rim_edges
from visavis.training.studio import LIGHTS, Studio, Take
from visavis.training.studio.rig_capture import RIG_HEAD, write_capture
from visavis.training.studio.takes import head_pose

AHEAD = np.array([0, 0, 1.0])
TAKE = Take(np.array([weights_of(), weights_of(jawOpen=0.5, mouthLeft=0.6)]), (head_pose(0), head_pose(9, -4, 3)))
CAMERAS_DEG = ((3, 2, 0), (-50, 10, 180), (150, 20, 90))
TRIANGLE = "v 0 0 0\nv 9 9 9\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 3/2 4/3\n"


@pytest.fixture(scope="module")
def studio(data):
    studio = Studio(data / "studio", "Black_M_1")
    yield studio
    studio.release()


@pytest.fixture(scope="module", params=LAYOUTS)
def written(request, studio, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig") / "ein Köpfchen"
    write_capture(studio, TAKE, LIGHTS["office"], LAYOUTS[request.param], folder, CAMERAS_DEG)
    return folder


@pytest.fixture
def copied(written, tmp_path):
    return shutil.copytree(written, tmp_path / "capture")


def views_of(folder):
    with closing(Capture(folder)) as capture:
        views = Views(capture)
        return [
            [views.view(moment, camera) for camera in views.directions]
            for moment in sorted(views.fronts, key=lambda m: m[1])
        ]


def gaps_mm(avatar, **amounts):
    """Between the lips, and between the lids of each eye."""
    latent = from_arkit(avatar, weights_of(**amounts))
    y = (avatar.landmarks["rest"] + np.tensordot(latent, avatar.landmarks["basis"][: len(latent)], 1))[:, 1]
    return 1000 * np.r_[(y[UPPER_LIP] - y[LOWER_LIP]).mean(), (y[UPPER_LIDS] - y[LOWER_LIDS]).mean(1)]


def test_nearest_places_beat_any_other_point_of_the_mesh():
    random = np.random.default_rng(0)
    vertices, faces, points = random.normal(size=(18, 3)), np.arange(18).reshape(6, 3), random.normal(size=(200, 3))
    places = nearest_places(vertices, faces, points)
    others = np.einsum("sc,fck->sfk", random.dirichlet([0.5] * 3, 20000), vertices[faces]).reshape(-1, 3)
    found, sampled = np.linalg.norm(places.read(vertices) - points, axis=1), KDTree(others).query(points)[0]
    assert places.mix.min() >= 0 and places.mix.sum(1) == pytest.approx(1)
    assert (found <= sampled + 1e-9).all()


@pytest.mark.parametrize(
    ("form", "kind", "body"),
    [
        ("ascii", "float", b"1 2 3 255\r\n4 5 6 0\r\n"),
        ("binary_little_endian", "float", struct.pack("<3fB3fB", 1, 2, 3, 255, 4, 5, 6, 0)),
        ("binary_big_endian", "double", struct.pack(">3dB3dB", 1, 2, 3, 255, 4, 5, 6, 0)),
    ],
)
def test_every_kind_of_ply_gives_metres(form, kind, body):
    lines = [
        "ply",
        f"format {form} 1.0",
        "comment x",
        "element vertex 2",
        *(f"property {kind} {axis}" for axis in "xyz"),
    ]
    lines += ["property uchar red", "element face 0", "property list uchar int vertex_indices", "end_header", ""]
    head = "\r\n".join(lines).encode()
    assert parse_ply(head + body, "a.ply") == pytest.approx(np.arange(1, 7).reshape(2, 3) / 1000)
    with pytest.raises(VisavisError, match=r"a\.ply: not a whole PLY"):
        parse_ply(head + body[:9], "a.ply")


def test_a_topology_drops_unused_vertices_and_flips_rows():
    topology = parse_topology(TRIANGLE, "a.obj")
    assert (topology.listed, topology.used.tolist(), topology.faces.tolist()) == (4, [0, 2, 3], [[0, 1, 2]])
    assert topology.uvs.tolist() == [[0, 1], [1, 1], [0, 0]]
    assert len(parse_topology(TRIANGLE + "f 1/1/1 2/1/1 3/2/1 4/3/1", "a.obj").faces) == 3
    for bad in ("f 1 2 3", "f 1/1 2/1 5/1", "f 0/1 2/1 3/1", "vt 2 0", "v 0 0 0\n" * MOST_VERTICES):
        with pytest.raises(VisavisError, match=r"a\.obj"):
            parse_topology(TRIANGLE + bad, "a.obj")


def test_real_cameras_stand_a_metre_from_where_they_all_look(data):
    lenses = parse_krt((data / "multiface/KRT").read_text(), "KRT")
    poses = [lens.from_room.inverse() for lens in lenses.values()]
    across = [np.eye(3) - np.outer(pose.rotation[:, 2], pose.rotation[:, 2]) for pose in poses]
    middle = np.linalg.solve(sum(across), sum(a @ pose.position for a, pose in zip(across, poses, strict=True)))
    assert len(lenses) == 38
    assert all(0.8 < lens.from_room.apply(middle)[2] < 1.4 for lens in lenses.values())
    (lens,) = parse_calibration((data / "multiface/camera_calibration.json").read_text(), "json").values()
    assert lens.intrinsics[:2, 2] == pytest.approx((1413.07, 1783.6), abs=0.01)
    assert lens.from_room.position == pytest.approx((-0.8547, 0.5764, 0.9884), abs=1e-4)


def test_multiface_colour_is_brightened_and_balanced():
    assert MULTIFACE.display[[0, 64, 255]].tolist() == [[0, 0, 0], [124, 107, 134], [255, 234, 255]]


@pytest.mark.slow
def test_each_view_shows_what_its_camera_would(studio, written):
    views = views_of(written)[1]
    assert len(views) == len(CAMERAS_DEG)
    for view in views:
        camera = replace(view.camera, pose=TAKE.heads[1] @ RIG_HEAD @ view.camera.pose)
        truth = studio.render(TAKE.weights[1], TAKE.heads[1], camera, LIGHTS["office"])
        head = np.s_[200:480, 270:450]  # the backdrop turns with the camera
        assert view.filmed[head].all() and not view.filmed.all()
        assert cv2.PSNR(view.image[head], truth[head]) > 36


@pytest.mark.slow
def test_a_partial_download_saved_on_windows_reads_the_same(written, copied):
    for path in [
        each for each in copied.rglob("*") if each.suffix in (".txt", ".csv", ".json", ".obj") or each.name == "KRT"
    ]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for path in list(copied.rglob("cam*.zip")):
        with ZipFile(io.BytesIO(path.read_bytes())) as archive:
            archive.extractall(path.parent)
        path.unlink()
    for path in list(copied.rglob("*400003")):
        shutil.rmtree(path)
    next(copied.rglob("*400002/000103.*")).unlink()
    (_, _), (front, side) = views_of(copied)
    assert side is None
    assert (front.image == views_of(written)[1][0].image).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patterns", "content", "cause"),
    [
        (("KRT", "camera_calibration.json"), b"{}", "not a (KRT file|calibration)"),
        (("frame_list.*",), None, "frame_list.*cannot read"),
        (("*.obj",), None, "has no face_topology.obj"),
        (("*.obj",), TRIANGLE.encode(), "but the topology has 4"),
        (("*_transform.txt", "head_pose.zip"), None, "no frame has a head pose"),
        (("*.png", "cam*.zip"), b"half", "damaged|not a whole zip"),
    ],
)
def test_a_broken_capture_names_the_cause(copied, patterns, content, cause):
    for path in [path for pattern in patterns for path in copied.rglob(pattern)]:
        path.write_bytes(content) if content else path.unlink()
    with pytest.raises(VisavisError, match=cause):
        views_of(copied)


@pytest.mark.slow
def test_a_capture_enrols_in_its_own_shape(data, studio, written, tmp_path):
    avatar = load_avatar(enroll(written, tmp_path / "a.avatar", "first").avatar_path)
    with closing(Capture(written)) as capture:
        tracked = capture.mesh(min(capture.moments, key=lambda moment: moment[1]))
    rest = avatar.look.decoder["mesh_rest"]
    own = rest[np.unique(welded(rest))][: len(tracked)]
    pose, scale = fit_similarity(tracked.astype(float), own.astype(float), np.ones(len(own)))
    assert scale == pytest.approx(1, abs=1e-4) and np.abs(pose.apply(tracked) - own).max() < 1e-4
    vertices = FaceDecoder(avatar.look).decode(from_arkit(avatar, weights_of(jawOpen=0.4)), AHEAD).vertices
    truth = studio.head.vertices(weights_of(jawOpen=0.4))
    region = FaceRegion(studio.head)
    assert region.aligned(vertices, avatar.look.faces, avatar.landmarks["rest"], truth)[2].mean() < 0.001
    assert len(look_to_bytes(avatar.look)) < 8e6


@pytest.mark.slow
def test_the_real_frame_enrols_and_can_speak_and_blink(data, tmp_path):
    places = {"KRT": "KRT", "021924.bin": "tracked_mesh/E/021924.bin", "face_topology.obj": "tracked_mesh/E/021924.obj"}
    places |= {
        "021924.png": "images/E/400002/021924.png",
        "021924_avgtex.png": "unwrapped_uv_1024/E/average/021924.png",
    }
    for name, place in places.items():
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / "multiface" / name, tmp_path / place)
    (tmp_path / "frame_list.txt").write_text("E 021924\n")
    result = enroll(tmp_path, tmp_path / "a.avatar", "first")
    avatar = load_avatar(result.avatar_path)
    assert any("average textures" in note for note in result.notes)
    assert gaps_mm(avatar, jawOpen=0.6)[0] > gaps_mm(avatar)[0] + 8
    assert gaps_mm(avatar)[1:].min() > 3 and gaps_mm(avatar, eyeBlink=1)[1:].max() < 1
    rest = avatar.look.decoder["mesh_rest"]
    y = rest[rim_edges(welded(rest)[avatar.look.faces]), 1]
    assert not ((y < -0.11) & (y > -0.3)).any(), "the neck is sewn to the body with no crack"
