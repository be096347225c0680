import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.tracking.face_tracker import LIPS, RIGHT_EYE, LandmarkSmoother

# A face 150 pixels across, on which the network's noise is about 0.12 pixels.
FACE = np.random.default_rng(0).uniform(200, 350, (478, 3)).astype(np.float32)
UPPER_LID = RIGHT_EYE[9:16]


def smoothed(track, fps=30):
    smoother = LandmarkSmoother()
    return np.array([smoother.update(index / fps, landmarks) for index, landmarks in enumerate(track)])


def still(frames):
    return FACE + np.random.default_rng(1).normal(0, 0.1, (frames, 478, 3)).astype(np.float32)


def test_a_face_at_rest_holds_still():
    track = still(60)
    assert np.diff(smoothed(track), axis=0).std() < 0.2 * np.diff(track, axis=0).std()


@pytest.mark.parametrize("fps", [12, 30, 60])
@pytest.mark.parametrize("part", [UPPER_LID, LIPS, slice(None)])
def test_a_movement_of_one_frame_arrives_whole_in_that_frame(part, fps):
    track = still(20)
    track[10, part, 1] += 3
    assert np.abs(smoothed(track, fps) - track)[10:12, part].max() < 0.01


def test_a_blink_does_not_shake_the_rest_of_the_face():
    blinking = still(20)
    blinking[10, UPPER_LID, 1] += 6
    assert np.abs(smoothed(blinking) - smoothed(still(20)))[:, LIPS].max() < 0.01


@given(st.floats(0.001, 50), st.sampled_from([12, 30, 60, 120]))
def test_at_any_speed_the_lag_stays_under_a_pixel(step_px, fps):
    track = FACE + np.arange(40, dtype=np.float32)[:, None, None] * np.float32([step_px, 0, 0])
    result = smoothed(track, fps)
    assert result.dtype == np.float32
    assert np.abs(result - track).max() < 1


def test_a_lost_face_or_a_restarted_clock_leaves_no_trace():
    smoother = LandmarkSmoother()
    smoother.update(0.0, FACE)
    assert smoother.update(0.03, None) is None
    assert np.array_equal(smoother.update(0.06, FACE + 0.1), FACE + 0.1)
    assert np.array_equal(smoother.update(0.0, FACE), FACE)
