"""The GPU's way of decoding and skinning against the CPU's, and a batch against its members one by one."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from callbed.crowd import gesturing
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from visavis.models.face.baking import baked
from visavis.render.avatars.avatar import glint_of
from visavis.render.avatars.lod import COARSEST, TEXELS_PER_M, faces_at, level_for, reduced
from visavis.render.gl.canvas import Outline
from visavis.render.gl.objects import Mesh, Texture
from visavis.runtime import Stage, View, VisavisError, open_avatar
from visavis.runtime.call.first_look import first_look
from visavis.runtime.drawing import batch
from visavis.runtime.moment import at_rest
from visavis.scene.body.figure import bone_moves
from visavis.scene.mesh import welded
from visavis.scene.pose import RigidPose, facing, from_vectors, to_vectors
from visavis.scene.presence import APPEARANCE_SIZE, PACKET_SIZES, stacked_poses, unpack
from visavis.scene.storage.avatar_file import look_from_bytes, look_to_bytes
from visavis.scene.storage.recording import Person

LEE, VALID = open_avatar("lee"), open_avatar("valid")


def acting(seed):
    random, rest = np.random.default_rng(seed), at_rest(0.3 * seed)
    head = RigidPose(from_vectors(random.normal(0, 0.15, 3)), rest.head.position)
    face = (random.random(52) ** 6 @ LEE.arkit).astype(np.float32)
    return gesturing(replace(rest, face=face, head=head, appearance=random.normal(size=APPEARANCE_SIZE).astype("f4")))


def person(look):
    return Person("someone", look, (640, 640))


def picture(monkeypatch, on_gpu, scene, view, size):
    monkeypatch.setattr(batch, "is_software", lambda: not on_gpu)
    with closing(Stage.headless()) as stage:
        return stage.picture(scene, view, size).astype(int)


def with_odd_sizes(look):
    """Fewer modes and regions than the shipped looks have, and led by the viewer as a capture rig's is."""
    decoder, (tiles, modes, _) = dict(look.decoder), look.decoder["tile_basis"].shape
    mix = decoder["tile_mix"].reshape(-1, tiles, modes)[1 + sum(decoder["region_centres"].shape[1:]) :, :, :5]
    mix = np.r_[mix[:-APPEARANCE_SIZE], 0.1 * mix[1 : APPEARANCE_SIZE + 1]]  # and a code that changes the texture
    decoder |= {name: array[1:] for name, array in decoder.items() if name.startswith("region_")}
    decoder |= {"tile_mix": mix.reshape(-1, tiles * 5), "tile_basis": decoder["tile_basis"][:, :5]}
    return replace(look, decoder=decoder | {"viewer_share": np.ones(1, np.float32)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("view", "size"),
    [
        (View(yaw_deg=40, frame="head"), (720, 360)),
        (View(frame="upper", mirror=True), (880, 440)),
        (View(), (400, 200)),
    ],
)
def test_the_gpu_draws_what_the_cpu_does(monkeypatch, view, size):
    scene = {person(look): acting(seed) for seed, look in enumerate((LEE.look, with_odd_sizes(VALID.look)))}
    cpu, gpu = (picture(monkeypatch, on_gpu, scene, view, size) for on_gpu in (False, True))
    assert cpu.std() > 20
    assert np.abs(cpu - gpu).mean() < 0.1 and (np.abs(cpu - gpu) > 6).mean() < 2e-4


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_appearance_code_reaches_the_picture(monkeypatch, on_gpu):
    who, coded = person(with_odd_sizes(VALID.look)), acting(1)
    shown, plain = (
        picture(monkeypatch, on_gpu, {who: each}, View(frame="head"), (96, 96))
        for each in (coded, replace(coded, appearance=0 * coded.appearance))
    )
    assert np.abs(shown - plain).max() > 10


def test_the_gpu_morphs_and_skins_a_character_as_the_cpu_does(monkeypatch):
    character = baked(LEE.look, LEE.arkit[[8, 9, 24, 43, 44]])
    drives = np.r_[np.zeros((52, 5)), [[1, 0, 0.7, 0, 0.5]]]
    moved = replace(character, expressions=replace(character.expressions, drives=drives))
    cpu, gpu, unmoved = (
        picture(monkeypatch, on_gpu, {person(look): acting(1)}, View(yaw_deg=20, frame="head"), (200, 200))
        for on_gpu, look in ((False, moved), (True, moved), (True, character))
    )
    assert np.abs(cpu - gpu).mean() < 0.02 < 0.2 < np.abs(gpu - unmoved).mean()


def test_a_baked_look_wears_the_light_that_the_shader_gives_its_clothes(monkeypatch):
    monkeypatch.setattr(batch, "level_for", lambda *_: 0)
    looks, view = (LEE.look, baked(LEE.look, LEE.arkit[:1])), View(frame="whole")
    ours, theirs = (picture(monkeypatch, False, {person(look): at_rest(0)}, view, (80, 160))[50:] for look in looks)
    assert np.abs((ours - theirs)[(ours != ours[0, 0]).any(axis=2)].mean(axis=0)).max() < 2


def test_on_a_gpu_no_picture_or_mesh_is_sent_after_the_first_frame(monkeypatch):
    monkeypatch.setattr(batch, "is_software", lambda: False)
    people, sent = [person(LEE.look), person(VALID.look)], []
    with closing(Stage.headless()) as stage:
        first = stage.picture(dict.fromkeys(people, acting(1)), size=(128, 64))
        for kind in (Texture, Mesh):
            monkeypatch.setattr(kind, "write", lambda *given: sent.append(given))
        second = stage.picture(dict.fromkeys(people, replace(acting(1), face=acting(2).face)), size=(128, 64))
    assert not sent and not np.array_equal(first, second)


def test_a_small_face_looks_as_it_would_in_full(monkeypatch):
    scene, size = {person(LEE.look): acting(2)}, (120, 120)
    small = picture(monkeypatch, False, scene, View(), size)
    monkeypatch.setattr(batch, "level_for", lambda *_: 0)
    misses = small - picture(monkeypatch, False, scene, View(), size)
    assert 0 < np.sqrt((misses[35:85, 45:75] ** 2).mean()) < 5


@pytest.mark.slow
@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("make", [lambda: LEE.look, lambda: baked(VALID.look, VALID.arkit)])
def test_a_first_look_is_small_and_looks_and_moves_like_the_whole_one(monkeypatch, on_gpu, make):
    whole = make()
    data = look_to_bytes(first_look(whole), rough=True)
    assert len(data) < (120_000 if whole is LEE.look else len(look_to_bytes(whole)) / 4)
    (still, moved), (first_still, first_moved) = (
        [picture(monkeypatch, on_gpu, {person(look): acting(seed)}, View(frame="head"), (128, 128)) for seed in (1, 2)]
        for look in (whole, look_from_bytes(data, "first", rough=True))
    )
    assert max(abs(still - first_still).mean(), abs(moved - first_moved).mean()) < abs(still - moved).mean() / 3


def test_the_coarsest_look_has_a_third_of_the_triangles_and_no_new_hole():
    def measured(look):
        faces = welded(look.figure.vertices)[faces_at(look, 0)]  # without what a top covers
        edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2))
        return len(faces), (np.unique(edges, axis=0, return_counts=True)[1] == 1).sum()

    (faces, open_edges), (fewer, still_open) = measured(LEE.look), measured(reduced(LEE.look, COARSEST))
    assert fewer < faces / 3 and still_open <= open_edges


def test_the_coarsest_top_is_as_light_above_its_hem_as_the_finest(monkeypatch):
    def at(level):
        monkeypatch.setattr(batch, "level_for", lambda *_: level)
        return picture(monkeypatch, False, {person(VALID.look): at_rest(0)}, View(frame="whole"), (160, 240))[..., 0]

    fine, coarse = at(0), at(COARSEST)
    hem = np.flatnonzero(fine[:, 80] > 150).max()
    assert (fine - coarse)[hem - 8 : hem - 1, 68:92].max() < 25


@pytest.mark.parametrize(("rise", "edges"), [(1, 1), (-1, 0)])
def test_a_ridge_is_outlined_and_a_valley_is_not(rise, edges):
    vertices = np.array([[0.0, 0, rise], [0, 1, rise], [-1, 0, 0], [1, 0, 0]])
    from_aside = np.c_[vertices @ (0.2, 0, 1), vertices[:, 1]]
    assert len(Outline(np.array([[0, 1, 2], [1, 0, 3]]), vertices).edges(from_aside)) == edges


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_look_with_no_area_is_drawn_as_nothing(monkeypatch, on_gpu):
    figure = replace(LEE.look.figure, faces=0 * LEE.look.figure.faces)
    shells = LEE.look.shells and replace(LEE.look.shells, faces=0 * LEE.look.shells.faces)
    scene = {person(replace(LEE.look, faces=0 * LEE.look.faces, figure=figure, shells=shells)): acting(0)}
    assert not np.ptp(picture(monkeypatch, on_gpu, scene, View(), (32, 32)), axis=(0, 1)).any()


def test_someone_at_the_edge_of_a_level_stays_in_theirs():
    edge = TEXELS_PER_M / 2
    assert [level_for(edge * share, None) for share in (9, 1.02, 0.98, 0.01)] == [0, 0, 1, COARSEST]
    assert [level_for(edge * share, last) for share, last in ((0.98, 0), (1.02, 1), (0.8, 0), (1.2, 1))] == [0, 1, 1, 0]


def test_only_a_view_that_was_never_filmed_gets_a_catchlight():
    least, usual, most = LEE.look.decoder["view_range"]
    filmed = [glint_of(LEE.look, np.r_[across, np.sqrt(1 - across @ across)])[2] for across in (least, usual, most)]
    assert filmed == [0, 0, 0] and glint_of(LEE.look, np.array([0, 0.8, 0.6]))[2] > 0.5


@pytest.mark.slow
@given(
    st.lists(st.sampled_from(PACKET_SIZES).flatmap(lambda n: st.binary(min_size=n, max_size=n)), min_size=1, max_size=4)
)
def test_a_batch_poses_each_body_as_it_would_be_alone(packets):
    presences = [unpack(packet) for packet in packets]
    figures = [(LEE, VALID)[row % 2].look.figure for row in range(len(packets))]
    heads, bodies = stacked_poses(presences)
    for moves, figure, each in zip(bone_moves(figures, bodies, heads), figures, presences, strict=True):
        assert np.allclose(moves, figure.bone_moves(each.whole_body(), each.head), atol=1e-6)


@given(st.tuples(*3 * [st.floats(-4, 4)]))
def test_rotations_agree_with_scipys(vector):
    vector, theirs = np.array(vector), Rotation.from_rotvec(vector).as_matrix()
    assert np.allclose(from_vectors(vector), theirs) and np.allclose(from_vectors(to_vectors(theirs)), theirs)
    assert np.linalg.norm(to_vectors(theirs)) <= np.pi + 1e-9
    assert np.allclose(facing(vector)[:, 2] * np.linalg.norm(vector), vector) and abs(facing(vector)[1, 0]) < 1e-9


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux draws through EGL")
def test_drawing_from_a_second_thread_is_refused():
    with closing(Stage.headless()) as stage, ThreadPoolExecutor(1) as thread:
        error = thread.submit(stage.picture, {}).exception()
    assert isinstance(error, VisavisError) and "another thread" in str(error)


@pytest.mark.parametrize("avatar", [LEE, VALID], ids=["lee", "valid"])
def test_the_body_does_not_come_through_the_coarsest_top(monkeypatch, avatar):
    colours = avatar.look.figure.colours.copy()
    colours[avatar.look.figure.vertices[:, 1] < -0.2] = 0, 255, 0, 0
    shells = replace(avatar.look.shells, covered=0 * avatar.look.shells.covered)
    scene = {
        person(replace(avatar.look, figure=replace(avatar.look.figure, colours=colours), shells=shells)): at_rest(0)
    }

    def green(level):
        monkeypatch.setattr(batch, "level_for", lambda *_: level)
        drawn = picture(monkeypatch, False, scene, View(), (200, 200))
        return np.count_nonzero(drawn[..., 1] > drawn[..., 0] + drawn[..., 2] + 60)

    assert green(COARSEST) <= green(0) + 3
