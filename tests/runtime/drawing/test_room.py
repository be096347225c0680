"""Seating, gaze, and the room's picture."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.render.room.tags import Tag, tag_picture
from visavis.runtime import Stage, View, open_avatar
from visavis.runtime.drawing.gallery import Spotlight, arranged
from visavis.runtime.drawing.seating import SCREEN_EDGE_RAD, Gazes, across, layout, turn_from_viewer
from visavis.runtime.moment import Room, Seat, at_rest
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.pose import RigidPose, about_up
from visavis.scene.storage.recording import Person

SIZE, TABLE = (480, 270), View(layout="table")
PERSON = Person("lee", open_avatar().look, (640, 480))
OPEN_MOUTH = open_avatar().arkit[ARKIT_NAMES.index("jawOpen")]


def room_of(*seats, time_s=0.0):
    return Room(time_s, seats, Seat(0, "Me", None, at_rest(0)))


def seat(number, yaw_rad=0.0, **facts):
    rest = at_rest(0)
    presence = replace(rest, head=RigidPose(about_up(yaw_rad), rest.head.position))
    return replace(Seat(number, f"Guest {number}", PERSON, presence), **facts)


@pytest.fixture
def stage():
    stage = Stage.headless()
    yield stage
    stage.close()


@given(st.integers(3, 12).flatmap(lambda n: st.tuples(st.just(n), st.permutations(range(n)))))
def test_whoever_turns_to_someone_is_seen_to_by_them_and_by_a_third(case):
    people, (looker, target, third, *_) = case

    def place(of, seen_by):
        return (of - seen_by) % people - 1

    yaw_rad = -across(place(target, looker), people - 1) * SCREEN_EDGE_RAD
    assert turn_from_viewer(yaw_rad, place(looker, target), people - 1) == pytest.approx(0, abs=1e-9)
    # One who faces the viewer and turns to their own left looks towards the picture's right.
    turn_rad = turn_from_viewer(yaw_rad, place(looker, third), people - 1)
    assert np.sign(turn_rad) == np.sign(place(target, third) - place(looker, third))
    assert abs(turn_rad) > 0.8 * min(math.pi / people, 0.7)


@given(st.integers(1, 127), st.sampled_from([(960, 540), (400, 800)]))
def test_every_seat_is_in_the_picture_and_apart_from_the_rest(count, size):
    seats = layout(count)
    eyes = np.array([chair.position for chair in seats.chairs])
    pixels = seats.camera(View(), size).project(eyes)
    assert ((pixels > 0) & (pixels < size)).all()
    assert (np.diff(pixels[np.array(seats.rows) == 0, 0]) > 0).all()
    assert (np.linalg.norm(eyes[:, None] - eyes, axis=2) + np.eye(count)).min() > 0.55


def test_a_clear_turn_is_drawn_as_facing_the_viewer_or_the_neighbour(stage):
    x, y = layout(2).camera(View(), SIZE).project(layout(2).chairs[0].position).astype(int)

    def face_from_hair_px(yaw_rad, time_s):
        picture = stage.picture(room_of(seat(1, yaw_rad), seat(2), time_s=time_s), TABLE, SIZE).astype(int)
        red, green, _ = picture[y - 14, x - 46 : x + 46].T
        head, brow = np.flatnonzero(red > green + 15), np.flatnonzero((red > green + 20) & (red > 150))
        return brow.max() - head.max() + brow.min() - head.min()

    assert abs(face_from_hair_px(0, 0)) < 5
    assert abs(face_from_hair_px(-SCREEN_EDGE_RAD / 2, 10)) < 5 < face_from_hair_px(SCREEN_EDGE_RAD * 0.75, 20)


@pytest.mark.parametrize("camera_deg", [0, -18, 9])
@pytest.mark.parametrize("index", [0, 2])
def test_whoever_faces_their_screen_faces_the_viewer_and_only_a_clear_turn_shows(camera_deg, index):
    at_table, in_gallery, times_s = Gazes(), Gazes(), iter(np.arange(0, 99, 0.25))

    def shown_deg(turn_deg, seconds):
        seats = [seat(n, math.radians(camera_deg + turn_deg) * (n == index)) for n in range(3)]
        for _, time_s in zip(range(4 * seconds), times_s, strict=False):
            (presences, frames), angles = at_table.swivelled(seats, time_s), in_gallery.camera_angles(seats, time_s)
        x, _, z = (frames[index] @ presences[index].head).inverse().apply(layout(3).viewer)
        return abs(math.degrees(math.atan2(x, z))), abs(camera_deg + turn_deg - angles[index, 0])

    assert max(shown_deg(0, 25)) < 2 and max(shown_deg(4, 2)) < 2
    assert min(shown_deg(18 if index == 0 else -18, 2)) > 13


@given(st.integers(0, 24), st.booleans(), st.integers(200, 3000), st.integers(200, 2000))
def test_tiles_stay_in_the_picture_and_only_the_self_view_lies_over_another(count, speaker, width, height):
    others, own = [seat(n + 1) for n in range(count)], seat(0)
    places = arranged(others, own, others[-1] if speaker and others else None, (0, 0, width, height))
    assert sorted(each.number for each, _ in places) == list(range(count + 1)) and places[-1][0] is own
    covered = np.zeros((height, width), np.uint8)
    for _, (left, top, wide, high) in places[: 1 if count == 1 else None]:
        assert left >= 0 and top >= 0 and 0 < wide <= width - left and 0 < high <= height - top
        covered[top : top + high, left : left + wide] += 1
    assert covered.max() == 1


def test_a_speaker_gets_a_tile_in_a_crowd_and_the_floor_after_more_than_a_cough():
    spotlight = Spotlight()

    def chosen(time_s, speaking=0, hand=0):
        seats = [seat(n, speaking=n == speaking, hand_raised=n == hand) for n in range(1, 20)]
        shown, speaker = spotlight.choose(seats, 3, time_s)
        return [each.number for each in shown], speaker.number

    assert chosen(0) == ([1, 2, 3], 1)
    assert chosen(0.5, speaking=9) == chosen(0.7) == ([1, 2, 9], 1)
    assert chosen(2, speaking=9, hand=12) == chosen(3) == ([1, 12, 9], 9)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "share"), [(1, 0.45), (2, 0.3), (3, 0.22)])
def test_by_default_a_face_is_as_large_as_in_a_video_call(stage, count, share):
    picture = stage.picture(
        room_of(*(seat(n, person=None if n > 1 else PERSON) for n in range(1, count + 1))), size=SIZE
    )
    skin = picture[..., 0].astype(int) > picture[..., 1] + 20
    assert skin.any(axis=1).sum() > share * SIZE[1]


@pytest.mark.slow
def test_the_self_view_is_the_picture_that_the_others_get(stage):
    turned = seat(1, 0.3)
    mine, theirs = (
        stage.picture(room, size=(480, 180)).astype(int)
        for room in (Room(0, (seat(2), seat(3)), turned), Room(0, (turned, seat(3)), seat(2)))
    )
    assert np.abs(mine[:, 320:476] - theirs[:, 4:160]).mean() < 1


def test_one_who_stays_out_leaves_no_trace_in_a_recorded_picture(stage):
    private = [seat(1, 0.3, speaking=True, name="One"), seat(1, -0.3, muted=True, name="Other", person=None)]
    first, second = (stage.picture(room_of(each).as_recorded(), size=SIZE) for each in private)
    assert np.array_equal(first, second)
    assert not np.array_equal(
        first, stage.picture(room_of(replace(private[0], recordable=True)).as_recorded(), size=SIZE)
    )


@pytest.mark.parametrize(
    "view", [View(), TABLE, View(source=True), View(show="texture"), View(source=True, mirror=True)]
)
@pytest.mark.slow
def test_every_view_says_that_the_call_is_recorded(stage, view):
    plain, recorded = (stage.picture(room_of(seat(1, recording=each)), view, SIZE)[:, :60] for each in (False, True))
    assert (plain != recorded).any(axis=2).sum() > 400


@pytest.mark.parametrize(
    "fact",
    [
        {"badges": ("hand",)},
        {"speaking": True},
        {"muted": True},
        {"recording": True},
        {"quality": 1},
        {"note": "avatar 40%"},
    ],
)
def test_a_tag_shows_each_fact(fact):
    assert not np.array_equal(
        tag_picture(Tag("A", quality=3), 20, 200), tag_picture(replace(Tag("A", quality=3), **fact), 20, 200)
    )


@given(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=40))
def test_any_name_fits_its_tag(name):
    assert tag_picture(Tag(name, quality=3, muted=True), 20, 160).shape[1] <= 165


@pytest.mark.slow
def test_in_a_crowd_the_speaker_moves_every_frame_and_the_silent_take_turns(stage):
    def picture(time_s, turned=None):
        seats = (seat(n, 0.5 * (n == turned), speaking=n == 4, person=None) for n in range(10))
        return stage.picture(room_of(*seats, time_s=time_s), TABLE, SIZE)

    for _ in range(10):  # each frame draws one card at least
        still = picture(0)
    assert np.array_equal(picture(0, turned=2), still)
    assert not np.array_equal(picture(0, turned=4), still)
    assert not np.array_equal([picture(5, turned=2) for _ in range(10)][-1], still)


@pytest.mark.slow
def test_each_of_eight_faces_moves_in_every_frame(stage):
    def picture(moved=None):
        seats = [seat(n) for n in range(8)]
        if moved is not None:
            seats[moved] = replace(seats[moved], presence=replace(seats[moved].presence, face=OPEN_MOUTH))
        return stage.picture(room_of(*seats), TABLE, SIZE, smooth=False)

    still, heads = picture(), layout(8).camera(View(), SIZE).project(np.array([c.position for c in layout(8).chairs]))
    for moved, head in enumerate(heads):
        assert math.dist(np.argwhere(picture(moved) != still)[:, 1::-1].mean(axis=0), head) < 12


@pytest.mark.parametrize(
    "view", [View(yaw_deg=120, zoom=0.25), View(zoom=8), View(source=True), View(show="wireframe")]
)
@pytest.mark.parametrize(("count", "style"), [(0, "table"), (9, "table"), (0, "speaker"), (9, "gallery")])
@pytest.mark.slow
def test_every_view_of_a_room_can_be_drawn(stage, view, count, style):
    view = replace(view, layout=style)
    seats = (seat(n, person=None if n else PERSON) for n in range(count))
    assert stage.picture(room_of(*seats), view, (64, 48), smooth=False).shape == (48, 64, 3)


@pytest.mark.slow
@pytest.mark.parametrize("others", [1, 2])
def test_in_a_hurry_only_the_viewer_s_own_tile_waits_for_every_other_picture(stage, others):
    def picture(own_rad, others_rad):
        seats = tuple(seat(1 + n, others_rad) for n in range(others))
        return stage.picture(Room(0, seats, seat(0, own_rad)), View(mirror=True), SIZE, smooth=False)

    stage.avatars.detail = 0.25
    first, held, drawn, moved = picture(0, 0), picture(0.3, 0), picture(0.3, 0), picture(0.3, 0.3)
    assert (first == held).all() and (held != drawn).any() and (drawn != moved).any()
