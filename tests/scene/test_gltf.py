"""VRM and glTF avatars: a small one made here, and those that users really have."""

import base64
import copy
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.gltf import TIP, doll, moved_by, vrm_doll
from visavis.models.face.arkit import ArkitMap
from visavis.runtime import Drive, View, VisavisError, open_avatar
from visavis.runtime.moment import at_rest
from visavis.scene.body.figure import BONE_COUNT, Skin
from visavis.scene.body.joints import ANKLES, HEAD, WRISTS
from visavis.scene.body.skeleton import JOINTS, USUAL_SKELETON
from visavis.scene.character import SpringSimulation
from visavis.scene.face.arkit import ARKIT_NAMES, expression_weights, folded, marked, unfolded
from visavis.scene.gltf import meshopt
from visavis.scene.gltf.document import Document
from visavis.scene.gltf.expressions import meaning_of
from visavis.scene.gltf.reading import read_character
from visavis.scene.pose import RigidPose
from visavis.scene.storage.avatar_file import look_from_bytes, look_to_bytes
from visavis.scene.storage.recording import Person

WITH_BODIES = [
    "cool_loops/cool_loops.vrm", "godette/Godette_vrm_v4.vrm", "rpm_brunette/brunette-t.glb",
    "valid/Black_M_1_Casual.plain.glb", "valid/White_F_1_Casual.glb",
]  # fmt: skip


@pytest.mark.parametrize(
    ("scale", "turn"), [(1, [0, 0, 0, 1]), (100, [0, 1, 0, 0]), (0.01, [0.7071068, 0, 0, 0.7071068])]
)
def test_any_unit_and_facing_gives_the_same_person(read, scale, turn):
    document = doll(scale)
    document["nodes"][0]["rotation"] = turn
    character = read(document).character
    assert character.figure.skeleton.offsets == pytest.approx(USUAL_SKELETON.offsets, abs=2e-3)
    centre, far_m = moved_by(character, "eyeBlinkLeft")
    assert centre[0] > 0.02 and far_m == pytest.approx(0.005, abs=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_gltf_as_windows_saves_it_is_the_same(read, encoding):
    assert look_to_bytes(read(doll(), encoding).character) == look_to_bytes(read(doll()).character)


def test_sides_named_as_the_viewer_sees_them_are_mended(read):
    document = doll()
    document["meshes"][0]["extras"]["targetNames"].reverse()
    assert moved_by(read(document).character, "eyeBlinkLeft")[0][0] > 0.02


@pytest.mark.parametrize(
    ("name", "meaning"),
    {
        "eyeBlink_L": "eyeBlinkLeft", "blendShape1.EyeBlinkRight": "eyeBlinkRight", "Eye_Blink_R": "eyeBlinkRight",
        "Blink.L": "eyeBlinkLeft",
        "Face.M_F00_000_00_Fcl_MTH_A": "aa", "vrc.v_aa": "aa", "あ": "aa", "jawLeft": "jawLeft",
        "h_expressions.LeyeClose_h": "eyeBlinkLeft", "HideEars": None,
    }.items(),
)  # fmt: skip
def test_common_morph_names(name, meaning):
    assert meaning_of(name) == meaning


def test_what_is_not_mapped_is_named_and_the_users_map_fills_it_in(tmp_path):
    document, path = doll(), tmp_path / "me.gltf"
    document["meshes"][0]["extras"]["targetNames"] = ["Zwinkern", "Mund"]
    path.write_text(json.dumps(document))
    (note,) = read_character(path).notes
    assert all(word in note for word in ("blinking", "me.map.toml", "Zwinkern", "Mund"))
    (tmp_path / "me.map.toml").write_bytes(b"\xef\xbb\xbf[expressions]\r\neyeBlinkLeft = { Zwinkern = 0.5 }\r\n")
    assert moved_by(read_character(path).character, "eyeBlinkLeft")[1] == pytest.approx(0.0025, abs=1e-4)
    (tmp_path / "me.map.toml").write_text('[expressions]\neyeBlinkLeft = "Zwinker"')
    with pytest.raises(VisavisError, match="Zwinker is not a morph of this avatar; is Zwinkern meant"):
        read_character(path)


def test_a_mesh_with_no_skeleton_moves_as_a_head(read):
    document = doll()
    document["nodes"], document["skins"] = [{"mesh": 0}], []
    imported = read(document)
    assert "missing bones" in imported.notes[0] and (imported.character.figure.bones[:, 0] == HEAD).all()


@pytest.mark.parametrize(
    "uri",
    [
        "../secret.bin",
        "%2e%2e/secret.bin",
        "..\\secret.bin",
        "/secret.bin",
        "http://a.invalid/b",
        "//a/b",
        "C:/b",
        "link.bin",
    ],
)
def test_a_file_that_points_outside_its_folder_is_refused(tmp_path, uri):
    (folder := tmp_path / "avatar").mkdir()
    (tmp_path / "secret.bin").write_bytes(base64.b64decode(doll()["buffers"][0]["uri"].partition(",")[2]))
    (folder / "link.bin").symlink_to(tmp_path / "secret.bin")
    (folder / "a.gltf").write_text(json.dumps(doll() | {"buffers": [{"uri": uri}]}))
    with pytest.raises(VisavisError, match="outside its own folder"):
        read_character(folder / "a.gltf")
    (tmp_path / "a.gltf").write_text(json.dumps(doll() | {"buffers": [{"uri": "secret.bin"}]}))
    assert len(read_character(tmp_path / "a.gltf").character.figure.faces) == 21


def test_a_feature_that_cannot_be_read_is_named(read):
    with pytest.raises(VisavisError, match="needs KHR_draco_mesh_compression"):
        read(doll() | {"extensionsRequired": ["KHR_draco_mesh_compression"]})
    assert "KHR_materials_sheen" in read(doll() | {"extensionsUsed": ["KHR_materials_sheen"]}).notes[-1]


def test_a_huge_or_looping_file_is_refused(read):
    huge, loop = doll(), doll()
    huge["accessors"][0] = {"count": 10**9, "type": "VEC3", "componentType": 5126}
    loop["nodes"][TIP]["children"] = [0]
    for document, cause in ((huge, "400,000 vertices"), (loop, "loop")):
        with pytest.raises(VisavisError, match=cause):
            read(document)


def test_a_vrm_is_shared_only_if_its_licence_says_so(read):
    assert read(vrm_doll(allowRedistribution=True)).shareable and not read(vrm_doll()).shareable
    for licence, allowed in (("CC_BY", True), ("Redistribution_Prohibited", False), ("Other", False)):
        bones = [{"bone": name, "node": i} for i, name in enumerate(JOINTS)]
        old = {"VRM": {"meta": {"licenseName": licence}, "humanoid": {"humanBones": bones}}}
        assert read(doll() | {"extensions": old}).shareable == allowed


def test_a_binary_expression_is_all_or_nothing_and_blocks_the_blink(read):
    document = vrm_doll()
    del document["meshes"][0]["extras"]
    expressions = read(document).character.expressions
    for smile, wanted in ((0.6, [1, 0]), (0.8, [0, 1])):
        assert (
            expression_weights(expressions, folded(marked("eyeBlinkLeft") + smile * marked("mouthSmile*"))).tolist()
            == wanted
        )


def test_a_spring_lags_keeps_out_of_its_collider_and_settles(read):
    character = read(vrm_doll()).character
    figure, swinging, tips = character.figure, SpringSimulation(character.springs), []
    for frame in range(120):
        head = RigidPose(np.eye(3), np.array([0, 0, -0.02 * min(frame, 10)]))
        tips.append(
            swinging.moves(figure.bone_moves(figure.bind, head), frame / 60)[BONE_COUNT]
            @ (*character.springs.ends[0, 1], 1)
            - head.position
        )
    assert np.linalg.norm(tips[2] - tips[0]) > 0.003 and np.linalg.norm(tips[-1] - tips[0]) < 1e-3
    assert np.linalg.norm(tips - figure.joints[HEAD], axis=1).min() > 0.09


def places(node, path=()):
    yield path
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield from places(child, (*path, key))


@pytest.mark.slow
@settings(max_examples=250)
@given(
    st.sampled_from(list(places(vrm_doll()))[1:]),
    st.sampled_from([None, -1, 0, 3, 10**9, 1e300, float("nan"), "", "x", [], [0], {}, True]),
)
def test_any_changed_value_gives_a_character_or_a_message(read, place, value):
    document = node = copy.deepcopy(vrm_doll())
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = value
    try:
        character = read(document).character
    except VisavisError as error:
        assert "doll.gltf" in str(error)
    else:
        moves = SpringSimulation(character.springs).moves(
            character.figure.bone_moves(character.figure.bind, RigidPose.identity()), 0
        )
        assert np.isfinite(Skin(character.figure).posed(moves)[0]).all()


@given(
    st.binary(max_size=200),
    st.integers(0, 40),
    st.sampled_from([(0xA0, "ATTRIBUTES"), (0xE1, "TRIANGLES"), (0xD1, "INDICES")]),
)
def test_any_meshopt_stream_decodes_or_is_damaged(data, count, kind):
    try:
        assert len(meshopt.decode(bytes([kind[0]]) + data, 3 * count, 4, kind[1], "NONE")) <= 12 * count
    except Document.DAMAGE:
        return


def test_folding_keeps_each_shape_that_has_a_number_of_its_own():
    back = unfolded(folded(np.eye(52)))
    exact = {name for name, row in zip(ARKIT_NAMES, back - np.eye(52), strict=True) if not row.any()}
    assert len(exact) == 32 and (np.diag(back) >= 0.5).all() and {"eyeBlinkLeft", "jawOpen", "tongueOut"} <= exact


def test_an_enrolled_face_gives_another_rig_plain_weights():
    mapping, weights = ArkitMap(open_avatar()), marked("eyeBlinkLeft") + 0.5 * marked("jawOpen")
    assert mapping.weights(mapping.latent(weights)) == pytest.approx(weights, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_BODIES)
def test_a_real_avatar_stands_upright_and_survives_sending(data, stage, name):
    avatar = open_avatar(data / "avatars" / name)
    skeleton = avatar.shown.figure.skeleton
    assert avatar.shareable and skeleton.rest[WRISTS[0], 0] > 0.3 and skeleton.rest[ANKLES, 1].max() < -0.3
    assert moved_by(avatar.shown, "jawOpen")[1] > 0.003
    if "cool" not in name:  # it can only blink both eyes
        assert moved_by(avatar.shown, "eyeBlinkLeft")[0][0] > 0.01
    looks = avatar.shown, look_from_bytes(look_to_bytes(avatar.shown), "peer")
    own, sent = (
        stage.picture({Person("", look, (64, 64)): at_rest(0)}, View(frame="whole"), (96, 96), False) for look in looks
    )
    assert (own == sent).all() and (own != own[0, 0]).any(2).mean() > 0.04


def test_an_expression_can_move_a_texture(data, stage):
    person = Person("", open_avatar(next((data / "avatars/vrm1_minimal").glob("*.vrm"))).shown, (64, 64))
    faces = (replace(at_rest(0), face=folded(share * marked("eyeBlink*"))) for share in (0, 1))
    still, blinking = (stage.picture({person: face}, View(frame="whole"), (128, 128)) for face in faces)
    assert (still != blinking).any(2).mean() > 0.005


def test_a_file_cut_short_says_so(data, tmp_path):
    whole = (data / "avatars" / WITH_BODIES[1]).read_bytes()
    for length in (10, 20 + struct.unpack_from("<I", whole, 12)[0], len(whole) - 1):
        (tmp_path / "cut.VRM").write_bytes(whole[:length])
        with pytest.raises(VisavisError, match=r"cut\.VRM: .*(cut short|damaged)"):
            open_avatar(tmp_path / "cut.VRM")


@pytest.mark.slow
def test_the_demos_face_blinks_and_speaks_on_a_rig(tmp_path):
    (tmp_path / "doll.gltf").write_text(json.dumps(doll()))
    with Drive(tmp_path / "doll.gltf", source="demo") as drive:
        weights = np.array(
            [unfolded(presence.face) for moment in drive.moments(8) for presence in moment.presences.values()]
        )
    for name, least in (("eyeBlinkLeft", 0.8), ("jawOpen", 0.2)):
        column = weights[:, ARKIT_NAMES.index(name)]
        assert column.max() > least and np.quantile(column, 0.2) < 0.1
