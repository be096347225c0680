"""The pen and its tools, saving, and drawing, all with no window."""

import json
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from callbed.network import wait_for
from hypothesis import given
from hypothesis import strategies as st
from support.pen import BLUE, SIZE, bar, drag, inked
from visavis.runtime import Drive, Options, Playback, Stage, View, VisavisError, export, run
from visavis.runtime.cli import main
from visavis.runtime.ink.anchors import Pointer
from visavis.runtime.ink.assistant import Assistant, Worker
from visavis.runtime.ink.layer import InkLayer
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.pen import COLOURS, Pen
from visavis.runtime.ink.saving import Saver
from visavis.runtime.session.outputs import Outputs
from visavis.runtime.ui.ink_input import Pinch
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.journal import pack_stroke
from visavis.scene.ink.shaping import segment_gaps, shaped
from visavis.scene.ink.stroke import BOARD, Ink, Label, Stroke, bounds
from visavis.scene.observation import Observation, SeenHand
from visavis.scene.pose import RigidPose, from_vectors


@pytest.fixture
def pen():
    return Pen(Page())


@pytest.fixture(scope="module")
def lee():
    return Playback(["lee"]).at(0)


def easel(pen):
    return closing(Stage(InkLayer(pen.page, pen), headless=True))


def test_a_stroke_is_smoothed_tapered_and_wider_when_slow_or_pressed(pen):
    shaky = bar(count=150) + np.random.default_rng(0).normal(0, 0.0005, (150, 3))
    stroke = drag(pen, shaky)
    assert stroke.points[1:-1, 1].std() < 0.6 * shaky[:, 1].std() and np.allclose(
        stroke.points[[0, -1]], shaky[[0, -1]], atol=1e-3
    )
    assert stroke.widths_m[[0, -1]].max() < 0.5 * stroke.widths_m.max()
    assert drag(pen, bar(), 3).widths_m.max() > 1.5 * drag(pen, bar(), 0.05).widths_m.max()
    assert drag(pen, bar(), pressure=1).widths_m.max() > 2 * drag(pen, bar(), pressure=0.2).widths_m.max()


@given(st.lists(st.tuples(*[st.integers(-30, 30)] * 2, st.sampled_from([0, 0.01])), min_size=1, max_size=30))
def test_any_samples_give_a_sound_stroke_near_them(steps):
    x, y, time_s = np.cumsum(steps, axis=0).T
    samples = np.column_stack([x / 1000, y / 1000, 0 * x, np.nan + x, time_s])
    rows = shaped(samples, 0.004, 0.001)
    ends = np.vstack([samples[1:, :3], samples[-1:, :3]])
    assert Stroke(rows[:, :3], rows[:, 3]).sound and rows[:, 3].min() > 0
    assert segment_gaps(rows[:, None, :3], samples[:, :3], ends).min(axis=1).max() < 0.008


def test_real_pointer_traces_and_their_degenerate_cases(data, pen):
    traces = json.loads((data / "ink/samples/perfect_freehand_inputs.json").read_text())
    for trace in filter(None, traces.values()):
        points = np.array([(p["x"], p["y"], 0) if isinstance(p, dict) else (*p[:2], 0) for p in trace]) / 1000
        pen.page.show(dict.fromkeys(pen.page.strokes))
        drag(pen, points, len(points) / 100)
        assert np.allclose(bounds(pen.page.strokes.values()), [points.min(0), points.max(0)], atol=0.012)


def test_a_quick_eraser_misses_nothing_and_is_undone_in_one_step(pen):
    strokes = [drag(pen, bar(y)) for y in (0, 0.05, 0.1, 0.3)]
    pen.tool = "eraser"
    drag(pen, [(0, -0.05, 0.15), (0, 0.02, 0.15), (0, 0.2, 0.15)])
    assert [*pen.page.strokes.values()] == strokes[3:]
    pen.undo()
    assert [*pen.page.snapshot().values()] == strokes
    pen.redo()
    assert [*pen.page.strokes.values()] == strokes[3:]


def test_undo_takes_back_only_ones_own_and_leaves_what_another_has_changed(pen):
    other = Pen(pen.page)
    first, _, theirs = drag(pen, bar()), drag(pen, bar(0.1)), drag(other, bar(0.2))
    other.selection = {pen.last_key}
    other.choose(COLOURS["red"])
    pen.undo()
    pen.undo()
    assert [each.colour for each in pen.page.snapshot().values()] == [COLOURS["red"], BLUE]
    pen.redo()
    assert {first, theirs} < set(pen.page.strokes.values())


def test_a_box_selects_a_drag_moves_and_a_grip_turns(pen):
    low, high = drag(pen, bar()), drag(pen, bar(0.2))
    pen.tool = "select"
    drag(pen, [(-0.2, -0.05, 0.15), (0.2, 0.05, 0.15)])
    drag(pen, [(0, 0, 0.15), (0, -0.1, 0.2), (0, -0.3, 0.25)])
    (moved,) = pen.selected().values()
    assert np.allclose(moved.points, low.points + np.array([0, -0.3, 0.1])) and high in pen.page.strokes.values()
    pen.undo()
    pen.selection.clear()
    for radians in (0, 1, np.pi / 2):
        pen.grab(RigidPose(from_vectors(np.array([0, radians, 0])), np.array([0, 0, 0.15])))
    pen.grab(None)
    turned = next(iter(pen.page.snapshot().values()))
    assert np.allclose(turned.points[[0, -1]], [[0, 0, 0.25], [0, 0, 0.05]]) and len(pen.history.done) == 3


def test_the_laser_fades_and_leaves_nothing(pen):
    pen.tool = "laser"
    drag(pen, bar(), lift=False)
    pen.point(Pointer(0.5, np.zeros(3), False))
    (fresh,) = pen.page.drafts.values()
    pen.advance(1.2)
    (old,) = pen.page.drafts.values()
    assert old.widths_m.max() < fresh.widths_m.max() / 2 and old.points[0, 0] > 0
    pen.advance(1.5)
    assert not (pen.page.drafts or pen.page.strokes or pen.history.done)


def test_a_tip_or_a_ray_on_the_board_writes_flat_on_it(pen):
    board = pen.page.board
    board.shown = True
    for stroke in (
        drag(pen, board.pose.apply(bar(z=0.01))),
        drag(pen, board.pose.apply(bar(z=1)), direction=-board.pose.rotation[:, 2]),
    ):
        assert stroke.anchor == BOARD and np.allclose(stroke.points[[0, -1]], bar(z=0, count=2))


def test_ink_on_an_avatar_lies_on_the_face_and_follows_the_head(pen, lee):
    ((person, presence),) = lee.items()
    pen.surface, pen.people = "avatar", {person: (RigidPose.identity(), presence.face)}
    stroke = drag(pen, bar(0.04, 1) * (0.4, 1, 1), direction=np.array([0, 0, -1.0]))
    assert abs(stroke.points[:, 2]).max() < 0.04 and np.ptp(stroke.points[:, 2]) > 0.003
    turned = RigidPose(presence.head.rotation @ from_vectors(np.array([0, 0.6, 0])), presence.head.position)
    with easel(pen) as stage:
        ahead, aside = (
            inked(stage.picture({person: replace(presence, head=h)}, size=SIZE)) for h in (presence.head, turned)
        )
        assert np.nonzero(aside)[1].mean() > np.nonzero(ahead)[1].mean() + 2
        assert not inked(stage.picture(lee, View(yaw_deg=180), SIZE)).any()


def test_a_stroke_shows_in_the_next_picture_from_every_side_and_reads_the_same_in_a_mirror(pen, lee):
    with easel(pen) as stage:
        assert not inked(stage.picture(lee, size=SIZE)).any()
        drag(pen, bar(0.15, 0) + np.array([0.08, 0, 0]), lift=False)
        drawing = inked(stage.picture(lee, size=SIZE))
        pen.point(None)
        assert drawing.sum() > 50 and np.array_equal(inked(stage.picture(lee, size=SIZE)), drawing)
        assert (inked(stage.picture(lee, View(mirror=True), SIZE)) ^ drawing).sum() < 10
        assert all(
            inked(stage.picture(lee, View(False, *angles), SIZE)).any() for angles in ((90, 0), (180, 0), (0, 80))
        )


def test_touching_up_the_kept_picture_gives_what_drawing_it_afresh_does(pen):
    random, keys = np.random.default_rng(1), []
    with easel(pen) as stage:
        pen.page.board.yaw_deg = 30
        for step in range(30):
            points = (random.uniform(-0.3, 0.3, 3) + random.normal(0, 0.04, (8, 3)).cumsum(0)) * (1, 1, 0)
            colour = (*random.integers(0, 255, 3).tolist(), 255 if step % 4 else 100)
            keys += pen.page.keyed([None])
            key = keys[random.integers(len(keys))] if step % 3 == 2 else keys[-1]
            pen.page.edit({key: None if step % 6 == 5 else Stroke(points, np.full(8, 0.03), colour, anchor=BOARD)})
            kept = stage.picture({}, size=SIZE)
    with easel(pen) as stage:
        assert cv2.absdiff(stage.picture({}, size=SIZE), kept).max() <= 2 and kept.std() > 30


def test_nearer_ink_hides_farther_ink_whichever_came_first(pen):
    red = COLOURS["red"]
    crossing = [(bar(z=0.1), BLUE), (bar(z=-0.1)[:, [1, 0, 2]], red)]
    pen.do(pen.page.keyed(Stroke(line, np.full(30, 0.05), colour, anchor=BOARD) for line, colour in crossing))
    with easel(pen) as stage:
        for pen.page.board.yaw_deg, colour in ((0, BLUE), (180, red)):
            assert inked(stage.picture({}, size=SIZE), colour)[100, 120]


@pytest.mark.slow
def test_view_shows_a_file_alone_or_beside_an_avatar(tmp_path):
    (tmp_path / "a.svg").write_text('<svg><path fill="#268cff" fill-rule="evenodd" d="M0 0H9V9H0zM1 1H4V4H1z"/></svg>')
    for files, left in (([], 0), (["lee"], 91)):
        run(Playback([*files, tmp_path / "a.svg"]), Options(headless=True, size=SIZE, out=tmp_path / "a.png"))
        shape = inked(cv2.imread(str(tmp_path / "a.png"))[..., ::-1])
        x, y, width, height = cv2.boundingRect(shape.astype(np.uint8))
        assert abs(width - height) < 2 and abs(x + width / 2 - (left + SIZE[0]) / 2) < 2
        assert not shape[y + height // 4, x + width // 4] and shape[y + 3 * height // 4, x + 3 * width // 4]


@pytest.mark.slow
def test_a_recording_plays_its_ink_as_it_was_drawn(tmp_path):
    with Drive(source=None) as drive:
        pen, outputs = Pen(drive.page), Outputs(drive, Options(headless=True, record=tmp_path / "a.rec"))
        with outputs.writing():
            for index, moment in enumerate(drive.moments(2)):
                drag(pen, bar(index / 1000) + np.sin(np.arange(30))[:, None] / 99) if index in (30, 50) else None
                pen.undo() if index == 55 else None
                outputs.take([moment], View())
    playback, counts = Playback([tmp_path / "a.rec"]), []
    for time_s in (0.2, 0.8, 1.1, 1.75, 1.99, 0.2):
        playback.wind_ink(time_s)
        counts.append((len(playback.page.strokes), len(playback.page.drafts)))
    assert counts == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 0), (0, 0)]
    run(Playback([tmp_path / "a.rec"]), Options(headless=True, seconds=1.1, size=SIZE, out=tmp_path / "a.png"))
    assert inked(cv2.imread(str(tmp_path / "a.png"))[..., ::-1]).any()
    export(tmp_path / "a.rec", tmp_path / "a.svg")
    assert len(load_ink(tmp_path / "a.svg").strokes) == 1


DRAWING = """
import itertools, pathlib, sys, numpy
from visavis.runtime.ink.page import Page
from visavis.runtime.ink import saving
from visavis.scene.ink import stroke
saving.SLACK_BYTES, saving.REWRITE_DELAY_S = -(2**30), 0  # so that the kill may come while the file is written whole
page = Page()
saver = saving.Saver(page, pathlib.Path(sys.argv[1]))
for count in itertools.count(1):
    page.edit(page.keyed([stroke.Stroke(numpy.ones((40, 3)), numpy.ones(40))]))
    print(count, flush=True)
"""


def test_a_kill_loses_no_finished_stroke_and_one_file_has_one_writer(tmp_path, pen):
    with subprocess.Popen([sys.executable, "-c", DRAWING, path := tmp_path / "a.ink"], stdout=subprocess.PIPE) as child:
        told = [child.stdout.readline() for _ in range(40)]
        with pytest.raises(VisavisError, match="another Visavis"):
            Saver(Page(), path)
        child.kill()
        told += child.stdout.readlines()
    with path.open("ab") as file:
        file.write(b"EDIT\0")
    with closing(Saver(pen.page, path)):
        assert (count := len(pen.page.strokes)) >= len(told)
        drag(pen, bar())
        assert len(load_ink(path).strokes) == count + 1


def test_by_default_a_file_is_made_with_the_first_stroke_and_named(pen):
    said = []
    pen.page.say = said.append
    with closing(Saver(pen.page, None)) as saver:
        assert not saver.path.exists()
        drag(pen, bar())
        drag(pen, bar(0.1))
        size = saver.path.stat().st_size
        pen.undo()
    assert len(load_ink(saver.path).strokes) == 1 and saver.path.stat().st_size < size
    assert len(said) == 1 and str(saver.path) in said[0]


def test_ink_never_overwrites_an_input_or_a_foreign_file(tmp_path):
    save_ink(Ink([Stroke(bar(), np.ones(30))]), path := tmp_path / "a.ink")
    with pytest.raises(VisavisError, match="also an input"):
        run(Playback([path]), Options(headless=True, ink=path))
    path.write_text("something else")
    with pytest.raises(VisavisError, match="not a Visavis ink file"):
        run(Playback(["lee"]), Options(headless=True, ink=path))
    assert path.read_text() == "something else"


def test_stats_never_take_the_place_of_a_file_that_was_meant_to_be_viewed(tmp_path):
    (path := tmp_path / "drawing.svg").write_text("<svg/>")
    with pytest.raises(VisavisError, match=r"must end in \.json"):
        run(Playback([]), Options(headless=True, stats=path))
    assert path.read_text() == "<svg/>"


@pytest.mark.slow
def test_playing_a_recording_shows_ones_private_ink_and_takes_none_from_the_ink_file(tmp_path):
    with Drive(source=None) as drive:
        drive.page.off_record = lambda: True
        outputs = Outputs(drive, Options(headless=True, record=tmp_path / "a.rec", ink=tmp_path / "a.ink"))
        with outputs.saving_ink(), outputs.writing():
            for index, moment in enumerate(drive.moments(0.2)):
                drag(Pen(drive.page), bar()) if index == 3 else None
                outputs.take([moment], View())
    playback = Playback([tmp_path / "a.rec"])
    playback.wind_ink(1)
    assert [playback.page.may_keep(key) for key in playback.page.strokes] == [True]
    with closing(Saver(playback.page, tmp_path / "a.ink")):
        playback.wind_ink(0)
        drag(Pen(playback.page), bar(0.1))
        playback.wind_ink(1)
    assert (len(playback.page.strokes), len(load_ink(tmp_path / "a.ink").strokes)) == (3, 2)


def test_a_stroke_that_no_file_could_hold_is_refused_and_spoils_no_other(tmp_path, pen):
    pen.page.say = (said := []).append
    with closing(Saver(pen.page, tmp_path / "a.ink")):
        drag(pen, bar())
        for stroke in (Stroke(bar() * np.nan, np.ones(30)), Stroke(bar(), np.ones(30), view=2 * np.eye(3))):
            pen.do(pen.page.keyed([stroke]))
    assert len(load_ink(tmp_path / "a.ink").strokes) == 1 and "out of range" in said[-1]


def test_an_undo_that_a_full_page_refuses_can_be_tried_again(pen):
    stroke = drag(pen, bar())
    pen.do({pen.last_key: None})
    pen.page.show(filler := pen.page.keyed([Stroke(np.zeros((500_000, 3)), np.zeros(500_000))]))
    pen.undo()
    pen.page.show(dict.fromkeys(filler))
    pen.undo()
    assert list(pen.page.strokes.values()) == [stroke]


def test_rewritten_words_may_be_kept_only_where_the_first_may(pen, assistant):
    assistant.write("hand")
    assistant.finished()
    words = pen.page.snapshot()
    pen.page.show({**dict.fromkeys(words), **{f"{key}-": stroke for key, stroke in words.items()}})
    pen.selection = set(before := set(pen.page.strokes))
    assistant.restyle("hand")
    assistant.finished()
    assert pen.page.strokes.keys() - before and not any(map(pen.page.may_keep, pen.page.strokes))


def test_with_nothing_selected_the_models_change_only_ones_own_ink(pen, assistant):
    assistant.write("my own words")
    assistant.finished()
    mine = pen.page.snapshot()
    theirs = {f"f{key[1:]}": replace(s, points=s.points - (0, 0.05, 0)) for key, s in mine.items()}
    pen.page.merge(theirs)
    pen.selection.clear()
    for act in (assistant.beautify, assistant.tidy, assistant.restyle, lambda: assistant.change_word("own", "new")):
        before = pen.page.snapshot()
        act()
        assistant.finished()
        assert pen.page.strokes != before and theirs.items() <= pen.page.strokes.items()


def test_a_pinch_needs_an_open_hand_first_and_holds_through_a_slip():
    pinch, states = Pinch(), []
    for index, gap_m in enumerate([0.01, 0.01, 0.08, 0.08, 0.03, 0.02, 0.035, 0.06, 0.02, 0.06, 0.06, 0.02]):
        points = np.zeros((21, 3))
        points[8, 0] = gap_m
        hand = SeenHand(index / 30, np.full((21, 3), 25.0), points)
        pinch.take(Observation(index / 30, (100, 100), None, hands=(hand, None)))
        states.append(int(pinch.pressed))
    assert states == [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 1] and pinch.place[0] > 0.8 and pinch.place[1] < 0.2
    assert pinch.take(Observation(1, (100, 100), None)) and not pinch.pressed


def test_a_slow_model_holds_nothing_up_and_only_the_newest_request_is_served():
    worker, going, started, done = Worker(print, lambda: None), threading.Event(), threading.Event(), []
    worker.ask("a", lambda: (started.set(), going.wait(), lambda: done.append(0))[2])
    started.wait()
    for number in (1, 2):
        worker.ask("a", lambda number=number: lambda: done.append(number))
    worker.deliver()
    assert not done and worker.busy
    going.set()
    wait_for(lambda: worker.deliver() or not worker.busy, "the worker")
    assert done == [0, 2]


@pytest.fixture
def assistant(pen):
    pen.page.say = (said := []).append
    with closing(helper := Assistant(pen)):

        def finished():
            wait_for(lambda: helper.advance() or not helper.busy, "the model")
            return said

        helper.finished = finished
        yield helper


def test_a_ghost_is_offered_in_the_strokes_plane_and_can_be_accepted(pen, assistant):
    turns, assistant.suggesting = np.linspace(0, 6.3, 40), True
    circle = drag(
        pen,
        np.stack([0 * turns + 0.2, np.sin(turns) / 9, np.cos(turns) / 9], 1),
        view=from_vectors(np.array([0, 1.3, 0])),
    )
    assert not assistant.finished() and pen.ghosts and len(pen.page.strokes) == 1
    ghost = pen.ghosts[0]
    assistant.accept()
    kept = pen.page.strokes[pen.last_key]
    assert np.array_equal(kept.points, ghost.points) and np.allclose(kept.points[:, 0], 0.2) and kept.colour == BLUE
    pen.undo()
    pen.selection = set(pen.page.strokes)
    assistant.tidy()
    assistant.finished()
    (tidy,) = pen.page.strokes.values()
    assert tidy is not circle and np.allclose(bounds([tidy]), bounds([circle]), atol=0.02)


def test_typed_text_is_written_read_changed_and_undone(pen, assistant):
    pen.page.board.shown = True
    assistant.write("hand made")
    assert not assistant.finished() and {each.anchor for each in pen.selected().values()} == {BOARD}
    for act, text in ((lambda: assistant.change_word("made", "bread"), "hand bread"), (pen.undo, "hand made")):
        act()
        assistant.finished()
        pen.selection.clear()
        assistant.read()
        assistant.finished()
        assert assistant.text.lower() == text
    assistant.write("☃")
    assert "☃" in assistant.finished()[-1]


def test_viewing_a_file_again_with_the_same_ink_file_adds_only_what_is_drawn(tmp_path):
    save_ink(Ink([Stroke(bar(y), np.full(30, 0.01)) for y in (0, 0.1)]), shown := tmp_path / "shown.svg")
    for drawn in (1, 2, 3):
        page = Playback([shown, shown]).page
        with closing(Saver(page, tmp_path / "notes.ink")):
            page.edit(page.keyed([Stroke(bar(), np.full(30, 0.01))]))
        assert len(page.strokes) == len(load_ink(tmp_path / "notes.ink").strokes) == 4 + drawn


@pytest.mark.parametrize(("depth_m", "anchor"), [(0, BOARD), (0.15, "")])
def test_an_ink_files_flat_ink_goes_to_the_board_at_its_own_size_and_drawn_ink_stays(tmp_path, depth_m, anchor):
    line = np.array([[0, 0, depth_m], [0.2, -0.1, depth_m]])
    save_ink(Ink([Stroke(line, np.full(2, 0.01))]), path := tmp_path / "a.ink")
    for _ in range(2):
        with closing(Saver(page := Page(), path)):
            (stroke,) = page.strokes.values()
        assert stroke.anchor == anchor and page.board.shown == (anchor == BOARD)
        assert np.allclose(stroke.points, line if depth_m else line - line.mean(0), atol=1e-6)


def test_erased_writing_soon_leaves_the_file_and_comes_back_with_undo(tmp_path, pen):
    strokes = [Stroke(bar(y), np.full(30, 0.01)) for y in (0, 0.1, 0.2)]
    save_ink(Ink(strokes, [Label("pin 4711", (0, 1)), Label("kept", (2,))]), path := tmp_path / "a.ink")
    rows = pack_stroke(strokes[0]).rows
    with closing(Saver(pen.page, path)):
        assert rows in path.read_bytes()
        pen.do({min(pen.page.strokes): None})
        wait_for(lambda: rows not in path.read_bytes(), "the rewrite")
        assert b"4711" not in path.read_bytes() and load_ink(path).labels == [Label("kept", (1,))]
        pen.undo()
    assert len(load_ink(path).labels) == 2


@pytest.mark.parametrize("chosen", [True, False])
def test_no_command_replaces_a_file_in_which_ink_is_being_saved(tmp_path, pen, capsys, chosen):
    save_ink(Ink([Stroke(bar(), np.ones(30))] * 2), other := tmp_path / "other.svg")
    with closing(Saver(pen.page, tmp_path / "a.ink" if chosen else None)) as saver:
        drag(pen, bar())
        for command in (["export", str(other)], ["ink", "write", "hi"], ["ink", "tidy", str(other)]):
            assert main([*command, "-o", str(saver.path)]) == 1 and "another Visavis" in capsys.readouterr().err
        assert len(load_ink(saver.path).strokes) == 1
    drawn = saver.path.read_bytes()
    for _ in range(2):  # what was drawn is kept, and what a command made is replaced
        assert main(["export", str(other), "-o", str(saver.path)]) == 0
    (earlier,) = set(saver.path.parent.glob(f"{saver.path.stem}*.ink")) - {saver.path}
    assert earlier.read_bytes() == drawn and str(earlier) in capsys.readouterr().err
    assert len(load_ink(saver.path).strokes) == 2


def test_ink_that_its_file_cannot_take_is_kept_in_a_spare_one(tmp_path, pen):
    (folder := tmp_path / "stick").mkdir()
    saver = Saver(pen.page, folder / "a.ink")
    drag(pen, bar())
    folder.rename(away := tmp_path / "away")
    drag(pen, bar(0.1))
    spare = Path(pen.page.save_failure.partition("All of it is in ")[2])
    assert len(load_ink(spare).strokes) == 2
    away.rename(folder)
    wait_for(lambda: not pen.page.save_failure, "another try")
    assert len(load_ink(saver.path).strokes) == 2 and not spare.exists()
    folder.rename(away)
    drag(pen, bar(0.2))
    with pytest.raises(VisavisError, match=spare.name):
        saver.close()
    assert len(load_ink(spare).strokes) == 3


def test_a_written_note_is_large_enough_to_read_on_the_board(tmp_path):
    path = tmp_path / "a.ink"
    assert main(["ink", "write", "Meet at nine", "-o", str(path)]) == 0
    with closing(Saver(page := Page(), path)):
        assert 0.05 < np.ptp(bounds(page.strokes.values())[:, 1]) < 0.12
