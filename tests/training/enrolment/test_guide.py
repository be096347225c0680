"""The parts of guided enrolment and of its report."""

import importlib.util
import io
from contextlib import closing
from dataclasses import replace
from html.parser import HTMLParser
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.sources import Source, open_source
from visavis.capture.tracking.face_tracker import PersonMask
from visavis.capture.video.photos import load_still
from visavis.runtime.ui.enroller import News, read_frames, read_news, write_frame, write_news
from visavis.scene.observation import Frame
from visavis.scene.progress import Guidance
from visavis.scene.style import Weakness
from visavis.training.common.template import load_template, weights_of
from visavis.training.enrolment.enroll import Filming
from visavis.training.enrolment.frames import coach as faults
from visavis.training.enrolment.frames.coach import ABSENCE_S, STEPS, Coach
from visavis.training.enrolment.frames.selection import Collector
from visavis.training.enrolment.frames.whole_person import weaknesses_of
from visavis.training.enrolment.held_out import Comparison, HoldOutPicker, Score, score_face
from visavis.training.enrolment.report import Findings, write_report

TEMPLATE = load_template()
NEUTRAL, MOVES = TEMPLATE.at_landmarks(TEMPLATE.vertices), TEMPLATE.at_landmarks(TEMPLATE.expression)
FPS = 15
# For each aim: the head's turn left and up, in degrees, and the expression.
ACTS = {
    "Left": (45, 0, {}), "Right": (-45, 0, {}), "Up": (0, 16, {}), "Down": (0, -16, {}),
    "Glances": (0, 0, {"eyeLookOutLeft": 1, "eyeLookInRight": 1}), "Shut eyes": (0, 0, {"eyeBlink": 1}),
    "Speech": (0, 0, {"jawOpen": 0.3}), "Smile": (0, 0, {"mouthSmile": 1, "jawOpen": 0.2}),
    "Open mouth": (0, 0, {"jawOpen": 0.9}), "Raised brows": (0, 0, {"browInnerUp": 1, "browOuterUp": 1}),
    "Pursed lips": (0, 0, {"mouthPucker": 1}),
}  # fmt: skip


def portrait(path):
    picture = load_still(path)[..., :3]
    return cv2.resize(picture, None, fx=(zoom := 720 / len(picture)), fy=zoom, interpolation=cv2.INTER_AREA)


def sight_of(picture):
    return Collector(4).add(Frame(0.0, np.ascontiguousarray(picture, np.uint8)))


@pytest.fixture(scope="module")
def picture(data):
    return portrait(data / "portraits/london_006_neutral.jpg")


@pytest.fixture(scope="module")
def sight(picture):
    return sight_of(picture)


def session(sight, skipping=(), part=None):
    """Someone who does as asked, seen by a camera 10 degrees too low. Returns the coach, and each prompt's length."""
    coach, lasted_s, aim = Coach(prompting=True, part=part), {}, STEPS[part == "face"].aim
    for frame in range(120 * FPS):
        lasted_s[aim] = since_s = lasted_s.get(aim, 0) + 1 / FPS
        left_deg, up_deg, shapes = ACTS.get(aim, (0, 0, {})) if aim not in skipping else (0, 0, {})
        wave = np.sin(np.pi * since_s * (3 if aim == "Speech" else 0.5))
        swing = wave if aim == "Glances" else wave**2
        x, y = -np.sin(np.radians([swing * left_deg, swing * up_deg + 10]))
        aligned = NEUTRAL + swing * np.tensordot(weights_of(**shapes), MOVES, 1)
        guidance = coach.watch(frame / FPS, replace(sight, aligned=aligned, view=np.array([x, y, 1])))
        if not guidance.prompt:
            return coach, lasted_s
        aim = guidance.aim


@pytest.mark.slow
def test_someone_who_does_as_asked_is_done_early_and_with_nothing_to_film_again(sight):
    coach, lasted_s = session(sight)
    assert list(lasted_s) == [step.aim for step in STEPS] and min(lasted_s.values()) > 1.7
    assert sum(lasted_s.values()) < 40 and set(coach.covered().values()) == {1} and not coach.advice()


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", [step for step in STEPS if step.aim in ACTS and step.aim != "Speech"], ids=lambda step: step.aim
)
def test_a_prompt_waits_for_its_own_thing_and_what_was_not_done_is_named(sight, step):
    coach, lasted_s = session(sight, [step.aim])
    assert lasted_s[step.aim] == pytest.approx(step.patience_s, abs=0.15) and coach.advice() == [step.missed]


@pytest.mark.slow
def test_someone_who_does_nothing_is_let_go_within_a_minute(sight):
    assert 45 < sum(session(sight, ACTS)[1].values()) < 60


def test_the_prompts_wait_while_no_face_is_seen_but_not_for_ever(data):
    coach = Coach(prompting=True)
    *_, waiting = (coach.watch(time_s, None) for time_s in np.arange(0, ABSENCE_S, 0.5))
    assert (waiting.prompt, waiting.warning) == (STEPS[0].prompt, "No face is in view")
    assert not coach.watch(ABSENCE_S + 1, None).prompt


@pytest.mark.slow
def test_filming_that_is_cut_short_takes_its_prompt_back(picture):
    class Webcam(Source):
        name, live, fps = "camera", True, FPS

        def frames(self):
            return (Frame(index / FPS, np.ascontiguousarray(picture)) for index in range(FPS))

        def close(self):
            pass

    told = []
    with closing(Filming(Webcam(), 4, 1.5 / FPS, lambda share: None, told.append)) as filming:
        filming.wait()
    assert [guidance.prompt for guidance in told] == [STEPS[0].prompt] * 2 + [""]


@pytest.mark.slow
def test_well_lit_portraits_of_every_skin_get_no_warning(data):
    paths = sorted((data / "portraits").glob("*neutral.jpg"))
    assert len(paths) == 10 and not any(faults.faults_in(sight_of(portrait(path)), 1 / 30) for path in paths)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        (faults.DARK, lambda picture: picture * 0.2),
        (faults.BRIGHT, lambda picture: (picture * 2.0).clip(0, 255)),
        (faults.SIDE_LIT, lambda picture: picture * np.linspace(-1, 2, picture.shape[1]).clip(0.2, 1)[:, None] ** 2),
        (faults.SOFT, lambda picture: cv2.GaussianBlur(picture, (0, 0), 4)),
        (faults.SMALL, lambda picture: cv2.resize(picture, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)),
        (faults.CUT_OFF, lambda picture: picture[:, : picture.shape[1] * 3 // 5]),
    ],
)
def test_a_bad_picture_is_named_while_it_lasts(picture, sight, fault, spoil):
    seen, bad = Coach(prompting=False), sight_of(spoil(picture))
    warnings = [seen.watch(frame / FPS, bad if frame < 2 * FPS else sight).warning for frame in range(4 * FPS)]
    assert (warnings[1], warnings[FPS], warnings[-1]) == ("", fault.warning, "") and fault.advice in seen.advice()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weakness", "spoil"),
    [
        (Weakness.CUT_HAIR, lambda picture: picture[130:]),
        (Weakness.UNSEEN_TOP, lambda picture: picture[:560]),
        (
            Weakness.WALL_LIKE_HAIR,
            lambda picture: picture + (1 - PersonMask().of(picture)[..., None]) * (45.0 - picture),
        ),
    ],
)
def test_what_hair_and_top_need_is_asked_for_and_its_lack_is_named(picture, sight, weakness, spoil):
    coach, bad = Coach(prompting=True), sight_of(spoil(picture))
    *_, guidance = (coach.watch(frame / FPS, bad) for frame in range(FPS))
    assert guidance.warning and guidance.covered["In view"] == 0 and weakness.advice in coach.advice()
    assert weaknesses_of([sight.keyframe]) == {Weakness.UNSEEN_SIDES}
    assert weaknesses_of([bad.keyframe]) == {Weakness.UNSEEN_SIDES, weakness}


@pytest.mark.slow
def test_a_raised_hand_is_asked_down(data):
    coach, collector = Coach(prompting=True), Collector(4)
    with open_source(str(data / "bodies/mediapipe_gesture.mp4")) as source:
        warnings = {
            coach.watch(frame.time_s, collector.add(frame)).warning for frame in islice(source.frames(), 0, 60, 3)
        }
    assert faults.CROWDED.warning in warnings


@pytest.mark.slow
@pytest.mark.parametrize(("part", "most_s"), [("hair", 16), ("top", 6)])
def test_one_part_is_filmed_with_only_its_own_prompts(sight, part, most_s):
    coach, lasted_s = session(sight, part=part)
    assert sum(lasted_s.values()) < most_s and ("Left" in lasted_s) == (part == "hair") and not coach.advice()


def test_the_verdict_names_the_weak_part_even_if_the_face_is_good():
    grey = np.zeros((8, 8, 3), np.uint8)
    good = Findings([Comparison(grey, grey, Score(36, 33, 0.9), hair=0.9)], [], lacks=set())
    assert "very close" in good.verdict and "Nothing is weak" in good.verdict
    weak = replace(good, comparisons=[replace(good.comparisons[0], hair=0.5)], lacks={Weakness.UNSEEN_TOP})
    assert "Weak in the hair and sides" in weak.verdict and "Weak in the shoulders and top" in weak.verdict
    assert replace(weak, part="top").weaknesses == (Weakness.UNSEEN_TOP,) and len(weak.all_advice) == 2


@pytest.mark.parametrize("count", [19, 20, 75, 600, 3000])
def test_held_out_frames_are_few_and_not_learnt_and_the_avatar_keeps_all_that_is_rare(sight, count):
    candidates, frames, small = HoldOutPicker(), [], replace(sight.keyframe, image=sight.keyframe.image[:8, :8])
    for index in range(count):
        rare = 32 <= index % 256 < 40
        traits = np.array([0.001 * np.sin(index), 0.01 * index * rare, 0, 0])
        frames.append(replace(small, time_s=float(index), traits=traits))
        candidates.add(frames[-1])
    learnt, held = candidates.split(frames, spoilt=lambda time_s: 60 < time_s < 200)
    learnt_s, held_s = {f.time_s for f in learnt}, [f.time_s for stretch in held for f in stretch.frames]
    assert bool(held) == (count >= 20) and len(held_s) <= count / 20
    assert sorted([*learnt_s, *held_s]) == list(range(count))
    assert not any(60 < time_s < 200 or frames[int(time_s)].traits[1] for time_s in held_s)


def test_turned_frames_are_all_learnt_and_none_is_scored(sight):
    candidates, small = HoldOutPicker(), replace(sight.keyframe, image=sight.keyframe.image[:8, :8])
    frames = [replace(small, time_s=float(n), traits=np.array([0.04 * (n % 96 > 64), 0])) for n in range(600)]
    for frame in frames:
        candidates.add(frame)
    held = candidates.split(frames, spoilt=lambda time_s: False)[1]
    assert held and not any(stretch.frames[0].view.any() for stretch in held)


@pytest.mark.slow
def test_scores_agree_with_the_benchmark_s_yardstick(data, picture, sight):
    spec = importlib.util.spec_from_file_location("yardstick", data.parent / "tools/score_face.py")
    spec.loader.exec_module(yardstick := importlib.util.module_from_spec(spec))
    render = cv2.GaussianBlur(picture, (0, 0), 1.5)
    theirs = yardstick.score([picture] * 2, [render] * 2, np.array([sight.landmarks[:, :2] - 0.5] * 2))
    ours = score_face(picture, render, sight.landmarks)
    assert (ours.psnr_db, ours.eyes_mouth_db) == pytest.approx((theirs["psnr"], theirs["psnr_eyes_mouth"]), abs=0.1)
    assert ours.ssim == pytest.approx(theirs["ssim"], abs=0.002)


def test_the_report_keeps_text_as_text_and_needs_nothing_outside_it(tmp_path):
    grey, name = np.full((20, 30, 3), 99, np.uint8), '<script src="//a">&amp; Zoë'
    findings = Findings([Comparison(grey, grey, Score(30, 28, 0.9)), Comparison(grey, grey)], [name], [name], {name: 1})
    write_report(tmp_path / "a.html", name + "\udcff", findings, grey, grey)
    parser, page = HTMLParser(), SimpleNamespace(tags=[], text=[])
    parser.handle_starttag, parser.handle_data = lambda *tag: page.tags.append(tag), page.text.append
    parser.feed((tmp_path / "a.html").read_text("utf-8"))
    links = [value for _, fields in page.tags for key, value in fields if key in ("src", "href")]
    assert len(links) == 4 and all(link.startswith("data:image/jpeg;") for link in links)
    assert "".join(page.text).count(name) == 5 and "face 30.0 dB, eyes and mouth 28.0 dB" in findings.verdict


@given(st.integers(0, 120))
def test_a_pipe_that_is_cut_anywhere_gives_only_whole_messages(length):
    news = [News(guidance=Guidance("Smile", "Smile", "", {"Smile": 0.5}, (0.1, 0.2))), News(draft=b"12")]
    image, up, down = np.arange(36, dtype=np.uint8).reshape(3, 4, 3), io.BytesIO(), io.BytesIO()
    for each in news:
        write_news(up, each)
        write_frame(down, Frame(1.5, image))
    got = list(read_news(io.BytesIO(up.getvalue()[:length])))
    frames = list(filter(None, read_frames(io.BytesIO(down.getvalue()[:length]))))
    assert got == news[: len(got)] and (len(got) == 2) == (length >= up.tell())
    assert len(frames) == length // 56 and all(np.array_equal(frame.image, image) for frame in frames)


@pytest.mark.slow
def test_someone_who_was_asked_to_sit_back_is_not_asked_closer_again(picture):
    coach, near = Coach(prompting=True), sight_of(picture[:560])
    far = sight_of(cv2.resize(picture, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA))
    warnings = [coach.watch(frame / FPS, near if frame < FPS else far).warning for frame in range(4 * FPS)]
    assert "Sit back" in warnings[FPS] and faults.SMALL.warning not in warnings and not warnings[-1]
