"""The parts of the loop that need no clock, file or OpenGL."""

import threading
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.runtime import Moment, View, VisavisError
from visavis.runtime.drawing.framing import LEASH_M, Framing, tiles
from visavis.runtime.moment import EASE_S, HOLD_S, RestEasing, TrackingStatus, at_rest
from visavis.runtime.session.drive import LEAD, CaptureThread, Interpolator
from visavis.runtime.text import plain, plain_message, time_left
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import Presence, pack
from visavis.scene.storage.recording import Person

PLACES = st.tuples(st.floats(-3, 3), st.floats(-2, 2), st.floats(-8, -0.2)).map(np.array)


def smiling(time_s, amount=2.0, place=(0.1, 0.0, -0.6)):
    head = RigidPose(from_vectors(np.array([0, 0.5, 0])), np.array(place))
    return Presence(time_s, np.full(32, amount, np.float32), head)


def test_a_lost_face_holds_then_eases_to_rest_where_it_was():
    easing = RestEasing()
    easing.step(0, smiling(0))
    shown = [easing.step(time_s, None) for time_s in np.arange(1, 40) / 30]
    amounts = np.array([presence.face[0] for presence in shown])
    assert amounts[int(HOLD_S * 30) - 1] == 2 and amounts[int((HOLD_S + EASE_S) * 30) + 1] == 0
    assert np.diff(amounts).min() > -0.2 and np.diff(amounts).max() <= 0
    assert np.allclose(shown[-1].head.matrix(), at_rest(0, smiling(0).head.position).head.matrix())
    assert shown[-1].time_s == 39 / 30


def test_a_face_is_followed_exactly_at_first_after_a_blip_and_by_its_third_frame_back():
    easing = RestEasing()
    assert not easing.step(0, None).face.any()
    assert pack(easing.step(1, smiling(1))) == pack(smiling(1))
    easing.step(1.03, None)
    assert pack(easing.step(1.06, smiling(1.06, 3))) == pack(smiling(1.06, 3))
    easing.step(5, None)
    back = [easing.step(time_s, smiling(time_s)) for time_s in (5.03, 5.06, 5.1)]
    assert 0 < back[0].face[0] < back[1].face[0] < 2
    assert pack(back[2]) == pack(smiling(5.1))


def test_a_glide_fills_the_frames_between_two_moments_and_then_stops():
    glide, me = Interpolator(), Person("me", None, (64, 64))
    glide.aim(Moment.of(0, {me: pack(smiling(0, 0))}, TrackingStatus.FACE), now_s=10)
    glide.aim(Moment.of(0.04, {me: pack(smiling(0.04, 4))}, TrackingStatus.FACE), now_s=10.04)
    assert [glide.at(now_s)[me].face[0] for now_s in (10.04, 10.05, 10.07, 11)] == pytest.approx([0, 1, 3, 4])
    assert glide.moving(10.07) and not glide.moving(10.09)


@given(PLACES, PLACES)
def test_the_head_stays_framed_wherever_it_sits_or_jumps(first, second):
    framing = Framing()
    camera = framing.camera(at_rest(0, first), (640, 480), View(), (400, 400))
    assert np.allclose(camera.project(first), (200, 155), atol=0.01)  # a millimetre a pixel
    assert np.allclose(camera.pose.rotation[:, 2], -first / np.linalg.norm(first))
    camera = framing.camera(at_rest(0.03, second), (640, 480), View(), (400, 400))
    assert np.linalg.norm(camera.project(second) - (200, 155)) < 1100 * LEASH_M


def test_a_lean_shows_before_the_framing_follows():
    framing = Framing()
    framing.camera(smiling(0, place=(0, 0, -0.6)), (640, 480), View(), (400, 400))
    leaning = [smiling(time_s, place=(0.05, 0, -0.6)) for time_s in (0.1, 10)]
    soon, late = (framing.camera(p, (640, 480), View(), (400, 400)).project(p.head.position)[0] for p in leaning)
    assert soon > 240 and late == pytest.approx(200, abs=0.1)


@given(st.integers(1, 32), st.integers(16, 2000), st.integers(16, 2000))
def test_tiles_fit_and_do_not_overlap(people, width, height):
    cover = np.zeros((height, width), np.uint8)
    for left, top, across, down in tiles(people, (width, height)):
        cover[top : top + down, left : left + across] += 1
    assert cover.max() == 1 and np.count_nonzero(cover) == people * across * down


def moments(times, error=None):
    yield from (replace(Moment.of(time_s, {}, TrackingStatus.FACE), image=np.zeros(1)) for time_s in times)
    if error:
        raise error


def test_a_file_hands_over_every_moment_and_then_its_error():
    handover, taken = CaptureThread(moments(range(50), VisavisError("cut")), live=False), []
    with pytest.raises(VisavisError, match="cut"):
        while (batch := handover.take()) is not None:
            assert len(batch) <= LEAD
            taken += [moment.time_s for moment in batch]
    assert taken == list(range(50))


def test_a_live_source_never_waits_and_keeps_only_its_newest_picture():
    wakes = threading.Semaphore(0)
    handover = CaptureThread(moments(range(50)), live=True, wake=wakes.release)
    assert all(wakes.acquire(timeout=10) for _ in range(50))
    assert [moment.image is not None for moment in handover.take()] == [False] * 49 + [True]


def test_closing_ends_a_thread_that_waits_for_the_clock():
    before = set(threading.enumerate())
    handover = CaptureThread(moments(count(0, 3600)), live=False, paced=True, wake=(woken := threading.Event()).set)
    assert woken.wait(10) and [moment.time_s for moment in handover.take()] == [0]
    handover.close()
    assert set(threading.enumerate()) <= before


@given(st.text(st.characters()))
def test_any_name_becomes_plain_text(name):
    assert plain(name).isprintable()
    assert plain_message(f"{name}: cause\nadvice").count("\n") == 1
    assert plain("Zoë [b]%s") == "Zoë [b]%s"


def test_time_left():
    assert time_left(30, 0.25) == "1:30 left"
    assert "left" not in time_left(1, 0)
