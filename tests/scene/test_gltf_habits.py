"""What the common avatar makers write, and what the specifications say of it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from callbed.network import wait_for
from support.gltf import HAIR, accessor, doll, moved_by, old_vrm, texture, vrm_doll
from visavis.runtime import Call, Host, Hosting, Manner, View, VisavisError, open_avatar
from visavis.runtime.moment import at_rest
from visavis.scene.body.figure import BONE_COUNT
from visavis.scene.body.joints import HEAD, THIGHS, WRISTS
from visavis.scene.body.skeleton import PARENTS, USUAL_SKELETON
from visavis.scene.character import Finish, Paint, Shading
from visavis.scene.gltf import materials
from visavis.scene.gltf.expressions import meaning_of
from visavis.scene.storage.avatar_file import look_from_bytes, look_to_bytes
from visavis.scene.storage.recording import Person


def flat(*colour, **more):
    unlit = {"extensions": {"KHR_materials_unlit": {}}}
    return {"pbrMetallicRoughness": {"baseColorFactor": colour}, "alphaMode": "BLEND"} | unlit | more


@pytest.mark.parametrize(
    ("layers", "wanted"),
    [
        ([(0.01, flat(1, 0, 0, 0.2)), (0, flat(0, 1, 0, 1))], (51, 204, 0)),  # a wisp of hair, listed first
        ([(0, flat(0, 1, 0, 1)), (0, flat(1, 0, 0, 0.6))], (153, 102, 0)),  # a highlight exactly on an iris
        ([(0.01, flat(1, 0, 0, 1)), (0, flat(0, 1, 0, 0.6))], (255, 0, 0)),
        ([(0, flat(0, 1, 0, 1, emissiveFactor=[1, 0, 0]))], (0, 255, 0)),
    ],
)
def test_blended_layers_show_what_is_behind_them(read, stage, layers, wanted):
    document = doll() | {"nodes": [{"mesh": 0}], "skins": [], "materials": [material for _, material in layers]}
    corners = {z: accessor(document, [[-1, -1, z], [1, -1, z], [0, 1, z]]) for z, _ in layers}
    primitives = [{"attributes": {"POSITION": corners[z]}, "material": i} for i, (z, _) in enumerate(layers)]
    person = Person("", read(document | {"meshes": [{"primitives": primitives}]}).character, (64, 64))
    picture = stage.picture({person: at_rest(0)}, View(), (64, 64), False)
    assert picture[32, 32, :3] == pytest.approx(wanted, abs=2)


def test_glass_is_seen_through(read):
    glass = {"extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}}}
    character = read(doll() | {"materials": [glass]}).character
    assert character.finishes[0, Finish.BLENDED] and character.paints[0, 3] == pytest.approx(0.15)


def test_an_old_vrms_own_material_overrules_the_fallback(read):
    old = {
        "shader": "VRM/MToon",
        "floatProperties": {
            "_BlendMode": 1,
            "_Cutoff": 0.3,
            "_CullMode": 0,
            "_OutlineWidthMode": 1,
            "_OutlineWidth": 9,
        },
        "vectorProperties": {"_Color": [0, 0.5, 1, 1], "_MainTex": [0.1, 0.2, 2, 0.5]},
        "textureProperties": {"_MainTex": 0},
    }
    texture(document := old_vrm(materialProperties=[old]), np.full((2, 2, 3), 9))
    character = read(document).character
    (paint,), (finish,) = character.paints, character.finishes
    assert paint[:8] == pytest.approx([0, 0.5**2.2, 1, 1, 2, 0.5, 0.1, 0.3]) and paint[Paint.CUTOFF] == pytest.approx(
        0.3
    )
    assert (
        finish[Finish.TWO_SIDED]
        and finish[Finish.STYLE] == Shading.TOON
        and character.pictures[finish[0]][0, 0, 0] == 9
    )
    (finish,) = read(old_vrm(materialProperties=[{"shader": "VRM/UnlitTransparent"}])).character.finishes
    assert finish[Finish.BLENDED] and finish[Finish.STYLE] == Shading.UNLIT


def test_mtoon_ignores_vertex_colours_and_masks_its_outline(read):
    document, right = doll(), np.arange(63) >= 30
    document["meshes"][0]["primitives"][0]["attributes"] |= {
        "COLOR_0": accessor(document, np.zeros((63, 3))),
        "TEXCOORD_0": accessor(document, np.c_[right, right]),
    }
    assert not read(document).character.figure.colours[:, :3].any()
    toon = {"outlineWidthMode": "worldCoordinates", "outlineWidthFactor": 0.001}
    toon["outlineWidthMultiplyTexture"] = texture(document, [[[255, 0, 255], [0, 255, 0]]])
    figure = read(document | {"materials": [{"extensions": {"VRMC_materials_mtoon": toon}}]}).character.figure
    assert (figure.colours == 255).all() and np.linalg.norm(figure.normals, axis=1) == pytest.approx(
        1.0 * right, abs=0.02
    )


def test_large_textures_are_fitted_and_keep_the_colours_under_no_alpha(read, monkeypatch):
    document = doll()
    noise = np.random.default_rng(0).integers(95, 106, (64, 64, 4)) * (1, 1, 1, 0)
    document["materials"][0] |= {"emissiveFactor": [1, 1, 1], "emissiveTexture": texture(document, noise[:8, :8])}
    document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = texture(document, noise)
    assert (read(document).character.pictures[0] == noise).all()
    for limit, value, side in (("WANTED_BYTES", 4000, 64), ("MAX_PIXELS", 2000, 32)):
        monkeypatch.setattr(materials, limit, value)
        character = read(document).character
        large, small = character.pictures
        assert (
            len(character.picture_bytes) <= 4000 and large.shape == (side, side, 4) and (small == noise[:8, :8]).all()
        )
        assert large[..., :3].mean() == pytest.approx(100, abs=2)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("crossed", [False, True])
def test_a_nameless_rig_faces_ahead_however_its_limbs_are_ordered(read, mirrored, crossed):
    document = doll()
    for node in document["nodes"]:
        node.pop("name", None)
    document["nodes"][HEAD]["children"] = []
    for ankle in (THIGHS[0] + 2, THIGHS[1] + 2):
        document["nodes"][ankle]["children"] = [len(document["nodes"])]
        document["nodes"].append({"translation": [0, -0.05, 0.12]})
    # The longer of a pair is found first.
    document["nodes"][THIGHS[mirrored] + 2]["translation"][1] -= 0.001
    document["nodes"][WRISTS[mirrored != crossed]]["translation"][0] *= 1.003
    character = read(document).character
    assert character.figure.joints[[*WRISTS, *THIGHS], 0] == pytest.approx(
        USUAL_SKELETON.rest[[*WRISTS, *THIGHS], 0], abs=0.01
    )
    assert character.figure.vertices[-1, 2] > character.figure.joints[HEAD, 2] + 0.05


def test_rigifys_loose_bones_and_what_hangs_from_no_bone_are_placed(read):
    document = doll()
    names = ["spine", "spine.001", "spine.003", "spine.004", "spine.006"]
    names += [f"{bone}.{side}" for side in "LR" for bone in ("shoulder", "upper_arm", "forearm", "hand")]
    names += [f"{bone}.{side}" for side in "LR" for bone in ("thigh", "shin", "foot")]
    for joint, name in enumerate(names):
        document["nodes"][joint] = {"name": f"DEF-{name}", "translation": USUAL_SKELETON.rest[joint].tolist()}
    shin = USUAL_SKELETON.rest[THIGHS[0] + 1] - (0, 0.1, 0) + 0.01 * np.eye(3)
    document["meshes"].append({"primitives": [{"attributes": {"POSITION": accessor(document, shin)}}]})
    document["nodes"].append({"mesh": 1})
    figure = read(document).character.figure
    assert figure.skeleton.offsets == pytest.approx(USUAL_SKELETON.offsets, abs=2e-3)
    assert figure.bones[-3:, 0].tolist() == [THIGHS[0] + 1] * 3 and figure.bones[3 * WRISTS[1], 0] == WRISTS[1]


def test_a_half_body_turns_its_head_on_a_still_chest(read):
    document = doll()
    for joint, node in enumerate(document["nodes"][: len(PARENTS)]):
        node["name"] = "Head" if joint == HEAD else "Spine"
    for limb in THIGHS:
        document["nodes"][limb + 1]["translation"] = document["nodes"][limb + 2]["translation"] = [0, 0, 0]
    imported = read(document)
    bones = imported.character.figure.bones[::3, 0].tolist()
    assert "Only its head moves" in imported.notes[0] and bones == [2] * 4 + [HEAD] + [2] * 14 + [HEAD] * 2


def test_deleted_spring_bones_and_empty_primitives_are_passed_over(read):
    colliders = [{"node": -1, "colliders": [{"radius": 1}]}]
    groups = [{"bones": [-1, HAIR], "colliderGroups": [-1, 0, 7]}]
    document = old_vrm(secondaryAnimation={"colliderGroups": colliders, "boneGroups": groups})
    document["accessors"].append({"count": 0, "type": "SCALAR", "componentType": 5121})
    primitives = document["meshes"][0]["primitives"]
    primitives += [primitives[0] | {"indices": len(document["accessors"]) - 1}, {"attributes": {}}]
    character = read(document).character
    assert character.springs.hits.shape == (2, 0) and len(character.figure.faces) == 21


def test_character_creators_twin_morphs_are_not_added_together(read):
    assert meaning_of("A14_Eye_Blink_Left") == "eyeBlinkLeft"
    document = doll()
    document["meshes"][0]["primitives"][0]["targets"] = [{"POSITION": 4}] * 2
    document["meshes"][0]["extras"]["targetNames"] = ["A01_Brow_Inner_Up", "Brow_Raise_Inner_L"]
    assert moved_by(read(document).character, "browInnerUp")[1] == pytest.approx(0.005, abs=1e-4)


def test_a_peers_endless_chain_of_springs_is_refused(read):
    character = read(vrm_doll()).character
    springs, count = character.springs, 1000
    many = {name: getattr(springs, name).repeat(count, 0) for name in ("ends", "settings", "hits")}
    side_by_side = replace(character, springs=replace(springs, parents=np.full(count, HEAD), **many))
    assert len(look_from_bytes(look_to_bytes(side_by_side), "peer").springs.parents) == count
    chain = replace(character, springs=replace(springs, parents=BONE_COUNT - 1 + np.arange(count), **many))
    with pytest.raises(VisavisError, match="peer: the avatar is damaged"):
        look_from_bytes(look_to_bytes(chain), "peer")


@pytest.mark.parametrize(
    ("licence", "term", "allowed"),
    [("Other", "allow", True), ("Other", "disallow", False), ("CC_BY", "disallow", False)],
)
def test_vroid_hubs_terms_decide(read, licence, term, allowed):
    meta = {"licenseName": licence, "otherPermissionUrl": f"https://hub.vroid.com/license?redistribution={term}"}
    assert read(old_vrm(meta=meta)).shareable == allowed


@pytest.mark.slow
def test_a_call_carries_a_vrm_only_if_it_may_be_passed_on(tmp_path):
    for name, allowed in (("free", True), ("kept", False)):
        (tmp_path / f"{name}.vrm").write_text(json.dumps(vrm_doll(allowRedistribution=allowed)))
    manner = Manner(voice=False)
    with Host(Hosting(address="127.0.0.1", port=0)) as host, Call(host, source="demo", manner=manner) as own:
        own.enter()
        for room in (host, host.invite):
            with pytest.raises(VisavisError, match="does not allow redistribution"):
                Call(room, tmp_path / "kept.vrm", "demo", manner=manner)
        assert not own.members
        with Call(host.invite, tmp_path / "free.vrm", "demo", manner=manner) as guest:
            guest.enter()
            wait_for(lambda: any(seat.person and seat.captured_s for seat in own.room().others), "the guest's avatar")
            (seat,) = own.room().others
            assert look_to_bytes(seat.person.look) == look_to_bytes(open_avatar(tmp_path / "free.vrm").shown)
