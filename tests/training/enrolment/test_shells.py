"""Hair and clothes, on a template that is painted by rule so that the right answer is known, and on real photos."""

import functools
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.avatar import small_arrays, small_avatar
from visavis.models.face.baking import baked
from visavis.render.avatars.avatar import AvatarProgram
from visavis.render.avatars.lod import COARSEST, reduced
from visavis.render.avatars.shells import ShellRenderer
from visavis.render.gl.objects import FLAT_FRAGMENT, SOLID_VERTEX, Mesh, Program, Target
from visavis.render.gl.tables import FrameData
from visavis.runtime import enroll, open_avatar
from visavis.runtime.call.call import introduce
from visavis.runtime.call.first_look import checked_look
from visavis.scene.avatar import HAIR_SPRINGS, ShellLayer
from visavis.scene.body.figure import Skin
from visavis.scene.body.skeleton import resting_body
from visavis.scene.camera import Camera
from visavis.scene.character import SpringSimulation
from visavis.scene.errors import VisavisError
from visavis.scene.face.landmarks import OVAL
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import Presence
from visavis.scene.restyling import restyled
from visavis.scene.storage.avatar_file import avatar_from_bytes, look_to_bytes
from visavis.scene.storage.containers import to_bytes
from visavis.scene.style import LookStyle
from visavis.training.common.rasterise import in_picture
from visavis.training.common.template import Garment, load_template
from visavis.training.enrolment.appearance.atlas import PosedFrame
from visavis.training.enrolment.appearance.grain import head_places, strands
from visavis.training.enrolment.frames.fusion import fused
from visavis.training.enrolment.frames.keyframe import Keyframe, hull_mask
from visavis.training.enrolment.frames.matting import CLOTH, HAIR, SKIN, Cutout, foreground, label_materials, matte
from visavis.training.enrolment.geometry.beard import beard_moves
from visavis.training.enrolment.geometry.head import fit_outline
from visavis.training.enrolment.geometry.head_sides import measure_sides
from visavis.training.enrolment.geometry.mesh_decoder import MeshDecoder
from visavis.training.enrolment.held_out import PreviewRenderer
from visavis.training.enrolment.shells.fitting import with_shells
from visavis.training.enrolment.shells.quilting import patches, quilted
from visavis.training.enrolment.shells.settling import settled

TEMPLATE = load_template()
CAMERA, HEAD, PX_PER_M = Camera.of_source(400, 400), RigidPose(np.eye(3), np.array([0, 0.08, -0.8])), 600
LIGHT, BROWN, BLUE, GREEN = (225, 175, 150), (70, 40, 20), (40, 80, 170), (0, 255, 0)


def pixel(x, y, z=-0.085):
    return tuple(CAMERA.project(HEAD.apply(np.array([x, y, z]))).astype(int))


@functools.cache
def front_view(end_m=None, hood=False, bald=False, hand=False):
    """Brown hair, 2 cm thick on top, which may fall to `end_m`; and a blue top."""
    bare = in_picture(TEMPLATE.faces, HEAD.apply(TEMPLATE.vertices), TEMPLATE.vertices, CAMERA)
    y, body, image = bare[..., 1], bare[..., 3] > 0, np.zeros((400, 400, 3), np.float32)
    if hood:
        cv2.rectangle(image, pixel(-0.11, -0.105), pixel(0.11, -0.2), BROWN, -1)
    if end_m:
        cv2.rectangle(image, pixel(-0.105, 0.03), pixel(0.105, end_m), BROWN, -1)
    dome = cv2.dilate((body & (y > 0.04)).view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (23, 23))) > 0
    image[dome & (not bald)] = BROWN
    image[body & ((y < 0.07) | bald)], image[body & (y < -0.17)] = LIGHT, BLUE
    alpha, clear = image.any(2).astype(np.float32), np.ones((400, 400), np.float32)
    if hand:
        cv2.circle(image, pixel(0.1, -0.28), 15, GREEN, -1), cv2.circle(clear, pixel(0.1, -0.28), 20, 0, -1)
    face = hull_mask(alpha.shape, CAMERA.project(HEAD.apply(TEMPLATE.landmarks[OVAL]))).astype(np.float32)
    colours = foreground(image, alpha, PX_PER_M)
    return Cutout(
        colours, alpha, label_materials(colours, alpha * clear, face, bare, PX_PER_M), clear, face, CAMERA, HEAD
    )


@functools.cache
def look_of(cutout):
    look = MeshDecoder(TEMPLATE, TEMPLATE.vertices, np.zeros((1, *TEMPLATE.vertices.shape)), np.zeros((3, 2))).look()
    look = replace(look, texture=np.full((1, 1, 3), LIGHT, np.uint8))
    sides = measure_sides(TEMPLATE, TEMPLATE.vertices, cutout)
    return with_shells(TEMPLATE, look, -0.17 - TEMPLATE.vertices[:, 1], sides, [cutout])


def drawn(look, camera, on_gpu=False, headless=False, behind_face=False):
    """The shells alone, as premultiplied RGBA."""
    program, frame_data, target = AvatarProgram(on_gpu), FrameData() if on_gpu else None, Target((400, 400))
    renderer = ShellRenderer(look.shells, look.figure, program.shells, frame_data)
    renderer.pose(look.figure.bone_moves(resting_body(HEAD, 0), HEAD))
    target.begin()
    if behind_face:
        Program(SOLID_VERTEX, FLAT_FRAGMENT).use(clip=camera.clip_matrix())
        Mesh(TEMPLATE.faces, HEAD.apply(TEMPLATE.vertices)).draw_depth()
    program.aim(camera)
    renderer.draw_top()
    if not headless:
        renderer.draw_over_top()
    return target.read().astype(int)


def from_side(yaw_deg):
    return Camera.orbiting((400, 400), HEAD @ RigidPose(np.eye(3), np.array([0, -0.1, -0.085])), yaw_deg, 0, 1, 0.6)


@pytest.mark.slow
def test_hair_skin_and_cloth_are_told_apart():
    materials = front_view(-0.14).materials.argmax(2)
    expected = {(0, 0.11): HAIR, (0.095, -0.08): HAIR, (0, -0.03): SKIN, (0, -0.15): SKIN, (0.15, -0.25): CLOTH}
    assert {place: materials[pixel(*place)[::-1]] for place in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("end_m", [-0.09, -0.14])
def test_long_hair_has_its_filmed_outline_and_hangs_as_far_down_the_back(end_m):
    cutout = front_view(end_m)
    assert [side.end_m for side in measure_sides(TEMPLATE, TEMPLATE.vertices, cutout)] == pytest.approx(
        [end_m] * 2, abs=0.012
    )
    front, hair = drawn(look_of(cutout), CAMERA)[..., 3] > 128, cutout.alpha * cutout.materials[..., HAIR] > 0.5
    assert front[hair].mean() > 0.9 and front[cv2.dilate(cutout.alpha, np.ones((9, 9))) == 0][: 400 * 150].mean() < 0.01
    assert not drawn(look_of(cutout), CAMERA, behind_face=True)[cv2.erode(cutout.face, np.ones((9, 9))) > 0, 3].any()
    behind = drawn(look_of(cutout), camera := from_side(180))
    for height_m, colour in {0.06: BROWN, end_m + 0.02: BROWN, -0.3: BLUE}.items():
        x, y = camera.project(HEAD.apply(np.array([0, height_m, -0.17]))).astype(int)
        assert behind[y, x] == pytest.approx((*colour, 255), abs=25)


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize(
    ("colour", "material", "end_m", "tied"),
    [
        (BROWN, HAIR, -0.14, True),
        (BROWN, HAIR, -0.07, False),
        (BROWN, CLOTH, -0.14, False),
        (LIGHT, SKIN, -0.14, False),
    ],
)
def test_hair_behind_the_neck_in_a_turned_view_is_a_ponytail_but_a_bun_hood_or_hand_is_not(
    colour, material, end_m, tied
):
    front, head = front_view(), RigidPose(from_vectors(np.array([0, 0.75, 0])), HEAD.position)
    tail = np.zeros((400, 400), np.uint8)
    cv2.line(tail, *CAMERA.project(head.apply(np.array([[0, -0.05, -0.21], [0, end_m, -0.21]]))).astype(int), 1, 30)
    colours, materials = np.full_like(front.colours, colour), np.full_like(front.materials, np.eye(3)[material])
    colours[tail == 0] = LIGHT
    turned = replace(front, colours=colours, alpha=tail.astype(np.float32), materials=materials, head=head)
    look, sides = look_of(front), measure_sides(TEMPLATE, TEMPLATE.vertices, front)
    look = with_shells(TEMPLATE, look, -0.17 - TEMPLATE.vertices[:, 1], sides, [front, turned])
    x, y = from_side(180).project(HEAD.apply(np.array([0, -0.2, -0.2]))).astype(int)
    assert drawn(look, from_side(180))[y, x, :3] == pytest.approx(BROWN if tied else BLUE, abs=35)


def test_short_hair_runs_back_over_the_ears_and_down_the_nape():
    steps = np.linspace(-0.02, 0.02, 60, dtype=np.float32)[:, None, None]
    for place, along, across in (
        ((0.075, 0.04, -0.08), (0, 0.7, 0.7), (0, 0.7, -0.7)),
        ((0, -0.06, -0.14), (0, 1, 0), (1, 0, 0)),
    ):
        points = place + steps * along + steps.swapaxes(0, 1) * across
        hairs = strands(head_places(points.astype(np.float32)), 0.04)[0]
        assert np.diff(hairs, axis=0).std() < 0.5 * np.diff(hairs, axis=1).std()


def test_a_hood_in_the_colour_of_the_hair_is_no_long_hair_and_the_ears_are_found():
    for side in measure_sides(TEMPLATE, TEMPLATE.vertices, front_view(hood=True)):
        assert side.end_m == 0 and side.ear_m[0] == pytest.approx(0.089, abs=0.005)


@pytest.mark.slow
def test_the_skull_and_face_stay_under_thick_hair_and_a_bald_head_gets_none():
    cutout = front_view()
    moves = fit_outline(TEMPLATE, TEMPLATE.vertices, [cutout], measure_sides(TEMPLATE, TEMPLATE.vertices, cutout))
    moves -= TEMPLATE.vertices
    assert np.abs(moves[TEMPLATE.vertices[:, 1] > 0]).max() < 0.007
    assert np.abs(TEMPLATE.at_landmarks(moves)[TEMPLATE.landmarks[:, 1] < 0.02]).max() < 0.0015
    assert look_of(front_view(bald=True)).shells.face_counts[[ShellLayer.FINS, ShellLayer.HAIR]].tolist() == [0, 0]


@pytest.mark.slow
def test_none_of_the_body_is_drawn_under_the_top_where_it_would_show_through():
    covered = look_of(front_view()).shells.covered[len(TEMPLATE.faces) :]
    assert covered.tolist() == (TEMPLATE.body_garment[TEMPLATE.body_faces] == Garment.TOP).all(1).tolist()


@pytest.mark.slow
def test_a_passing_hand_is_not_painted_on_the_top_nor_sent_under_a_zero_alpha():
    picture = look_of(front_view(hand=True)).shells.picture.astype(int)
    assert (picture[..., 1] - picture[..., [0, 2]].max(2)).max() < 40


@pytest.mark.slow
def test_what_no_surface_can_hold_shows_from_near_its_own_view_only():
    cutout, place = front_view(), pixel(0.095, -0.05)
    colours, alpha = (
        cv2.circle(cutout.colours.copy(), place, 5, GREEN, -1),
        cv2.circle(cutout.alpha.copy(), place, 5, 1, -1),
    )
    look = look_of(replace(cutout, colours=colours, alpha=alpha))  # an earring
    assert drawn(look, CAMERA)[place[::-1]] == pytest.approx((*GREEN, 255), abs=25)
    for yaw_deg, shows in {10: True, 45: False, 180: False}.items():
        picture = drawn(look, from_side(yaw_deg))
        assert ((picture[..., 1] - picture[..., 0]).max() > 150) == shows


@pytest.mark.slow
def test_a_gpu_draws_the_shells_as_the_cpu_does_and_a_wearer_sees_no_hair():
    look, camera = look_of(front_view(-0.14)), from_side(35)
    assert np.abs(drawn(look, camera) - drawn(look, camera, on_gpu=True)).mean() < 0.05
    assert drawn(look, camera)[:150].any() and not drawn(look, camera, headless=True)[:150].any()


@pytest.mark.parametrize("wall", [(250, 250, 250), (20, 160, 230), (0, 0, 0)])
def test_a_soft_edge_keeps_its_alpha_and_none_of_the_wall(wall):
    truth = np.tile(np.interp(np.arange(80), (37, 43), (1, 0)), (40, 1))[..., None]
    image = (truth * (150, 110, 60) + (1 - truth) * wall).astype(np.uint8)
    masks = np.dstack([np.tile(np.arange(80) < 42, (40, 1))] * 2).astype(np.float32)
    alpha = matte(image, masks, np.zeros((40, 80), np.float32), 800)
    assert np.abs(alpha - truth[..., 0]).max() < 0.25
    colours = foreground(image.astype(np.float32), alpha, 800)[alpha > 0.1]
    assert np.abs(colours / colours.sum(1, keepdims=True) - np.array([150, 110, 60]) / 320).max() < 0.05


def test_a_busy_wall_leaves_no_scraps_and_a_plain_one_keeps_a_wisp():
    leaves = cv2.resize(np.random.default_rng(0).integers(0, 2, (30, 30), np.uint8), (120, 120), interpolation=0)
    masks, outside = np.dstack([np.tile(np.arange(120) < 60, (120, 1))] * 2).astype(np.float32), []
    for wall in (20 + 180 * leaves, np.full_like(leaves, 200)):
        wall[:, :60] = wall[60:62, :68] = 20
        outside.append(matte(np.dstack([wall] * 3), masks, np.zeros((120, 120), np.float32), 800)[:, 64:])
    assert outside[0].max() < 0.05 and outside[1][60, 1] > 0.7


def test_a_quilt_keeps_what_was_seen_and_carries_its_stripes_on():
    stripes = np.tile((120 + 50 * np.sin(np.arange(120) * 0.8))[None, :, None], (120, 1, 3)).astype(np.float32)
    pieces = patches(stripes, np.ones((120, 120), np.float32), 600, 600, (0.05, 0.05), combed=False)
    known, pattern = np.zeros((120, 120), np.float32), np.log(stripes / 120)
    known[:30] = 1
    quilt = quilted(pattern, known, known >= 0, pieces)
    assert quilt[:30] == pytest.approx(pattern[:30], abs=1e-3)
    assert np.diff(quilt[60:], axis=1).std() > max(3 * np.diff(quilt[60:], axis=0).std(), 0.1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("faces", 3),
        ("faces", -1),
        ("face_counts", 2),
        ("bones", 200),
        ("weights", 1),
        ("covered", 1),
        ("picture_bytes", 0),
    ],
)
def test_shells_that_could_not_be_drawn_are_refused(name, value):
    arrays = small_arrays() | {f"shells.{name}": np.full_like(small_arrays()[f"shells.{name}"], value)}
    with pytest.raises(VisavisError, match="damaged"):
        avatar_from_bytes(to_bytes(arrays), "a")


def test_a_peers_hair_may_not_fill_the_room():
    look = small_avatar().look
    data = look_to_bytes(replace(look, shells=replace(look.shells, vertices=np.eye(3) * 3.5)))
    with pytest.raises(VisavisError, match="square metres"):
        checked_look(data, introduce("Ada", data))


@pytest.mark.slow
def test_three_photos_give_dark_hair_and_a_white_top_from_every_side_also_when_small_or_exported(data, tmp_path):
    photos = [data / "portraits/london_030_neutral.jpg", *sorted(data.glob("turns/london_030_*3quarter.jpg"))]
    avatar = open_avatar(enroll(photos, tmp_path / "a.avatar").avatar_path)
    assert len(look_to_bytes(avatar.look)) < 5e6
    for look in (avatar.look, reduced(avatar.look, COARSEST)):
        with closing(PreviewRenderer(replace(avatar, look=look), as_filmed=True)) as renderer:
            for camera in map(from_side, (0, 90, 180)):
                picture = renderer.picture(Presence(0, np.zeros(32), HEAD), camera)
                assert picture[57:67, 190:210].mean() < 90 and picture[350:390, 190:210].mean() > 170
    character = baked(avatar.look, np.eye(32)[:1])
    cloth, fins, hair = avatar.look.shells.face_counts[[ShellLayer.CLOTH, ShellLayer.FINS, ShellLayer.HAIR]]
    assert character.face_counts[2:].tolist() == [cloth, fins + hair]
    assert character.pictures[1].shape == avatar.look.shells.picture.shape


@pytest.mark.slow
@pytest.mark.parametrize(("top_m", "carried_on"), [(-0.17, True), (-0.2, False)])
def test_a_shirt_front_goes_on_below_the_picture_but_a_print_does_not(top_m, carried_on):
    cutout, rows = front_view(), pixel(0, -0.24, -0.02)[1]
    colours = cv2.rectangle(cutout.colours.copy(), pixel(-0.04, top_m, -0.04), pixel(0.04, -0.3), (250, 250, 250), -1)
    arrays = {name: getattr(cutout, name)[:rows] for name in ("alpha", "materials", "clear", "face")}
    cropped = replace(cutout, colours=colours[:rows], camera=CAMERA.cropped(0, 0, 400, rows), **arrays)
    below = drawn(look_of(cropped), CAMERA)[rows + 20, 200]
    assert (below[0] > 180) == carried_on and below[3] == 255


@functools.cache
def suited(top_m=-0.13):
    """A blue top with a collar up to `top_m`, and a white shirt front with a blue tie."""
    cutout = front_view()
    worn = (np.arange(400) >= pixel(0, top_m, -0.06)[1])[:, None, None] & (cutout.face < 0.5)[..., None]
    colours = np.where(worn, np.float32(BLUE), cutout.colours)
    cv2.rectangle(colours, pixel(-0.045, -0.14, -0.03), pixel(0.045, -0.3, -0.02), (250, 250, 250), -1)
    cv2.rectangle(colours, pixel(-0.015, -0.19, -0.03), pixel(0.015, -0.27, -0.02), BLUE, -1)
    materials = np.where(worn, np.float32([0, 0, 1]), cutout.materials)
    look = look_of(replace(cutout, colours=colours, materials=materials))
    return replace(small_avatar(), look=replace(look, texture=np.full((64, 64, 3), LIGHT, np.uint8)))


@pytest.mark.slow
def test_a_high_collar_goes_round_the_back_of_the_neck():
    x, y = (camera := from_side(180)).project(HEAD.apply(np.array([0.02, -0.145, -0.15]))).astype(int)
    assert drawn(suited(-0.12).look, camera)[y, x, 3] > 250 and drawn(look_of(front_view()), camera)[y, x, 3] < 5


@pytest.mark.slow
def test_a_new_colour_leaves_a_tie_of_the_old_one_and_a_sweater_leaves_no_collar():
    red = drawn(restyled(suited(), LookStyle(colour=(200, 0, 0))).shown, CAMERA)
    assert red[pixel(0, -0.23, -0.02)[::-1]] == pytest.approx((*BLUE, 255), abs=25)
    assert red[pixel(0.1, -0.23, -0.02)[::-1]] == pytest.approx((200, 0, 0, 255), abs=25)
    sweater = drawn(restyled(suited(), LookStyle(top="sweater", colour=(200, 0, 0))).shown, CAMERA)
    assert sweater[pixel(0, -0.11)[1] :, :, 2].max() < 30 and sweater[pixel(0, -0.15, -0.04)[::-1]][3] == 0


@pytest.mark.slow
@pytest.mark.parametrize("end_m", [None, -0.14])
def test_long_hair_lags_a_quick_turn_by_a_little_and_settles_and_short_hair_does_not(end_m):
    look, hair = look_of(front_view(end_m)), SpringSimulation(HAIR_SPRINGS)
    skin, lags_m = Skin(look.shells), []
    for frame in range(60):
        head = HEAD @ RigidPose(from_vectors(np.array([0, 0.6 * min(frame / 8, 1), 0])), np.zeros(3))
        moves = look.figure.bone_moves(resting_body(head, 0), head)
        swung, stiff = hair.moves(moves, frame / 30), np.r_[moves, moves[HAIR_SPRINGS.parents]]
        lags_m.append(np.abs(skin.posed(swung)[0] - skin.posed(stiff)[0]).max())
    assert look.shells.swing == bool(end_m) and lags_m[-1] < 2e-4
    assert 0.003 < max(lags_m) < 0.015 if end_m else max(lags_m) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("rough", "top", "hangs"), [(0.4, BLUE, True), (0, BLUE, False), (0.4, BROWN, False)])
def test_a_beard_hangs_from_the_chin_but_a_shadow_or_a_top_like_it_does_not(rough, top, hangs):
    cutout, chin = front_view(), TEMPLATE.landmarks[152]
    dark = np.zeros((400, 400), np.uint8)
    cv2.rectangle(dark, pixel(-0.04, chin[1] + 0.03, chin[2]), pixel(0.04, chin[1] - 0.05, chin[2]), 1, -1)
    dark |= (cutout.materials[..., CLOTH] > 0.5) & (top == BROWN)
    dark[pixel(0, chin[1], chin[2])[1] :] |= top == BROWN
    strands = np.exp(rough * np.random.default_rng(0).normal(size=(400, 400, 1)))
    colours = np.where(dark[..., None], strands * BROWN, cutout.colours).astype(np.float32)
    moves = beard_moves(TEMPLATE, TEMPLATE.vertices, replace(cutout, colours=colours))
    assert moves.any() == hangs and np.abs(TEMPLATE.at_landmarks(moves)).max() < 0.008
    if hangs:
        assert (TEMPLATE.vertices + moves)[moves.any(1), 1].min() == pytest.approx(chin[1] - 0.05, abs=0.01)


@pytest.mark.slow
def test_fusing_takes_out_noise_and_takes_in_no_passer_by():
    rng, clean = np.random.default_rng(0), front_view(-0.14).colours
    clean = clean * np.exp(0.6 * cv2.GaussianBlur(rng.normal(size=(400, 400)), (0, 0), 2))[..., None] * 0.7
    images = [(np.roll(clean, step, 1) + rng.normal(0, 6, clean.shape)).clip(0, 255) for step in range(-5, 6)]
    images[4][200:260, 100:160] = GREEN
    keyframes = [Keyframe(0, image.astype(np.uint8), CAMERA, None, CAMERA, None) for image in images]
    before, after = (np.abs(fused(keyframes, [HEAD] * 11, 5, most).image - clean)[20:-20, 20:-20] for most in (0, 10))
    assert after.mean() < 0.6 * before.mean() and after[180:240, 80:140].mean() < 0.6 * before.mean()


@pytest.mark.slow
def test_settling_moves_hair_to_where_most_frames_show_it_and_leaves_the_face():
    cutout = front_view(-0.14)
    look = look_of(cutout)
    spread = np.c_[np.diag([1.06, 1]), (-12, 0)]  # about the middle: each side hangs 6 mm further out
    image, mask = (cv2.warpAffine(each, spread, (400, 400)) for each in (cutout.colours, cutout.alpha))
    frames = [PosedFrame(Keyframe(0, image.astype(np.uint8), CAMERA, None, CAMERA, None), mask, None, HEAD)]
    after, row = settled(look, TEMPLATE.landmarks, frames, lambda share: None), pixel(0, -0.08)[1]
    widths = [np.ptp(np.flatnonzero(drawn(each, CAMERA)[row, :, 3] > 128)) for each in (look, after)]
    wanted = np.ptp(np.flatnonzero(mask[row] > 0.5))
    assert wanted - widths[0] >= 6 and abs(wanted - widths[1]) <= 3
    x, y, _ = (rest := look.decoder["mesh_rest"]).T
    assert not (after.decoder["mesh_rest"] - rest)[(np.abs(x) < 0.04) & (np.abs(y + 0.03) < 0.07)].any()
    assert after.shells.weights.min() >= 0 and after.shells.weights.sum(1) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_a_quiff_that_is_seen_from_below_makes_no_tower():
    cutout, raised = front_view(), RigidPose(from_vectors(np.array([-0.5, 0, 0])), HEAD.position)
    quiff = cv2.rectangle(np.zeros((400, 400), np.uint8), pixel(-0.07, 0.2), pixel(0.07, 0.06), 1, -1) > 0
    materials = np.where(quiff[..., None], np.float32([1, 0, 0]), cutout.materials)
    cutout = replace(cutout, alpha=np.maximum(cutout.alpha, quiff), materials=materials, head=raised)
    shells = look_of(cutout).shells.without_cards()
    assert shells.vertices[:, 1].max() < TEMPLATE.vertices[:, 1].max() + 0.05 and shells.weights.min() >= 0
    _, y, z = shells.vertices.T
    assert y[z > -0.05].max() > y[z < -0.12].max() + 0.015  # but it stands up, at the front
