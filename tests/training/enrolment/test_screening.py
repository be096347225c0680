"""Frames with a hand, a cut or another person stay out of the keyframes, and good frames stay in."""

from itertools import islice

import cv2
import numpy as np
import pytest
from visavis.capture.sources import open_source
from visavis.capture.video.live import Source
from visavis.scene.errors import VisavisError
from visavis.scene.face.landmarks import CHEEKS
from visavis.scene.observation import Frame
from visavis.training.enrolment.frames.screening import Reason
from visavis.training.enrolment.frames.selection import Collector, watched

pytestmark = pytest.mark.slow

FPS = 25


@pytest.fixture
def clip(data):
    def clip(name, stop, step=1):
        with open_source(str(data / name)) as source:
            return [frame.image for frame in islice(source.frames(), 0, stop, step)]

    return clip


def collected(images, most=100, fps=FPS):
    collector = Collector(most)
    for index, image in enumerate(images):
        collector.add(Frame(index / fps, image))
    return collector


def indices(chosen, fps=FPS):
    return {round(keyframe.time_s * fps) for keyframe in chosen.keyframes}


def patched(image, centre, axes, colour):
    return cv2.ellipse(image.copy(), centre, axes, 0, 0, 360, colour, -1)


def test_a_mask_that_is_worn_for_most_of_the_video_stays_out(clip):
    images = clip("faces/grid_bbaf2n.mp4", 50)
    images[:35] = [patched(image, (158, 220), (42, 30), (130, 175, 215)) for image in images[:35]]
    chosen = collected(images).chosen("a")
    assert min(indices(chosen)) >= 35 and chosen.left_out[Reason.COVERED] == 35


SPOILERS = {
    "stranger": (Reason.STRANGER, lambda own, other: other),
    "light": (Reason.LIGHT, lambda own, other: (own * (0.6, 0.65, 0.8)).astype(np.uint8)),
    "mug": (Reason.COVERED, lambda own, other: patched(own, (158, 232), (28, 34), (40, 40, 60))),
    "skin": (Reason.COVERED, lambda own, other: patched(own, (158, 214), (34, 20), own[185, 130].tolist())),
}


@pytest.mark.parametrize("case", SPOILERS)
def test_a_spoilt_stretch_is_left_out_and_the_rest_is_kept(clip, case):
    reason, spoil = SPOILERS[case]
    images, others = clip("faces/grid_bbaf2n.mp4", 50), clip("faces/grid_lbax4n.mp4", 12)
    images[20:32] = map(spoil, images[20:32], others)
    chosen = collected(images).chosen("a")
    assert {*range(13), *range(39, 50)} <= indices(chosen) <= {*range(20), *range(32, 50)}
    assert chosen.left_out[reason] >= 10 and f"frames with {reason}." in chosen.notes[0]
    assert chosen.spoilt(25.5 / FPS) and not chosen.spoilt(5.5 / FPS)


def test_whoever_is_seen_longest_is_kept_through_a_cross_fade_with_few_keyframes(clip):
    first, second = clip("faces/grid_swiz3n.mp4", 30), clip("faces/grid_bbaf2n.mp4", 60)
    fade = [cv2.addWeighted(first[15 + i], 1 - (i + 1) / 16, second[i], (i + 1) / 16, 0) for i in range(15)]
    collector = collected([*first[:15], *fade, *second[15:]], most=50)
    chosen, few = collector.chosen("a"), collector.chosen("a", most=5)
    assert len(collector._kept) == 51 and min(indices(chosen)) >= 30 and Reason.CUT in chosen.left_out
    assert len(few.keyframes) == 5 and indices(few) < indices(chosen)
    assert sum(each.stands_for for each in few.keyframes) == 75 - sum(chosen.left_out.values()) >= 35


def test_wild_expressions_a_drifting_exposure_and_a_jump_within_one_scene_lose_nothing(clip):
    images = clip("faces/liveportrait_d6.mp4", 360, 4)
    images = [cv2.convertScaleAbs(image, alpha=0.9 + 0.13 * np.sin(i / 5)) for i, image in enumerate(images)]
    chosen = collected(images[:40] + images[60:], fps=7.5).chosen("a")
    assert len(chosen.keyframes) >= 69 and not any(each.foreign is not None for each in chosen.keyframes)


def test_a_blurred_frame_gives_way_to_its_sharp_twins(clip):
    images = clip("faces/liveportrait_d19.mp4", 1) * 16
    images[8] = cv2.blur(images[8], (11, 1))
    assert collected(images).chosen("a").left_out == {Reason.BLUR: 1}


def test_a_hand_over_the_face_drops_the_frame(clip):
    images = clip("bodies/mediapipe_gesture.mp4", 60)
    chosen = collected(images).chosen("a")
    assert set(range(15)) <= indices(chosen) <= set(range(33)) and chosen.left_out[Reason.HAND] >= 27
    with pytest.raises(VisavisError, match=r"a\.mp4: only 0 frames.*\nLeft out 12 frames with a hand"):
        collected(images[48:]).chosen("a.mp4")


def test_a_hand_or_a_neighbour_beside_the_head_is_masked(clip):
    def masked(keyframe):
        """Whether anything is masked to the left of the face, in it, and to its right."""
        x, y = (keyframe.pixels() / keyframe.image.shape[1::-1] * len(keyframe.foreign)).astype(int).T
        beside = keyframe.foreign[y.min() : y.max()]
        return [beside[:, : x.min()].any(), keyframe.foreign[y[CHEEKS], x[CHEEKS]].any(), beside[:, x.max() :].any()]

    waving = collected(clip("bodies/asl_no.mkv", 40), fps=30).chosen("a").keyframes
    assert len(waving) == 40 and waving[0].foreign is None and masked(waving[38]) == [True, False, False]
    pairs = zip(clip("faces/grid_bbaf2n.mp4", 12), clip("faces/grid_swiz3n.mp4", 12), strict=True)
    together = collected([np.hstack([left[:, :255], right[:, 110:]]) for left, right in pairs]).chosen("a").keyframes
    assert all(masked(keyframe) in ([True, False, False], [False, False, True]) for keyframe in together)


@pytest.mark.parametrize(("length", "tracked"), [(2400, 2400), (4800, 2400), (30000, 11111)])
def test_a_long_file_is_thinned_evenly(length, tracked):
    class Long(Source):
        name, live, fps, frame_count = "long", False, 30.0, length

        def frames(self):
            return (Frame(index / 30, np.empty(0)) for index in range(length))

        def close(self):
            pass

    times_s = [frame.time_s for frame in watched(Long(), None, lambda share: None)]
    assert len(times_s) == pytest.approx(tracked, abs=2) and np.diff(times_s).max() < 0.101
