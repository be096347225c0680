"""The board: its pages and slides, typed text, sticky notes, shapes, and the notes of a meeting."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import cv2
import numpy as np
import pypdfium2 as pdfium
import pytest
from callbed.network import wait_for
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT
from support.pen import BLUE, bar, drag, inked, on_board, write
from visavis.runtime import Playback, Stage, VisavisError, export
from visavis.runtime.cli import main
from visavis.runtime.drawing.compositor import Viewport
from visavis.runtime.ink import board as board_module
from visavis.runtime.ink.assistant import Assistant
from visavis.runtime.ink.layer import InkLayer
from visavis.runtime.ink.page import Model, Page
from visavis.runtime.ink.pen import COLOURS, Pen
from visavis.runtime.ink.saving import Saver
from visavis.runtime.session.call_files import save_notes
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.journal import pack_edits, unpack_edits
from visavis.scene.ink.lettering import spelled_out, text_lines
from visavis.scene.ink.pdf import pdf_bytes
from visavis.scene.ink.slide_pictures import jpeg_of, jpeg_pixels
from visavis.scene.ink.snapping import snapped
from visavis.scene.ink.stroke import BOARD, Ink, Plane, Stroke, Text, bounds, on_head, on_model, on_slide
from visavis.scene.pose import RigidPose, from_vectors

SIZE, GREEN, NOTE_BLUE = (360, 240), (0, 160, 0), (167, 206, 249)
FIRST, SECOND = on_slide("ab", 0), on_slide("ab", 1)


@pytest.fixture
def pen():
    (page := Page()).board.shown = True
    return Pen(page)


def slide(colour=GREEN):
    return np.full((90, 160, 3), colour, np.uint8)


def picture_of(page, pen=None):
    with closing(Stage(InkLayer(page, pen), headless=True)) as stage:
        return stage.picture({}, size=SIZE)


def others_stroke(page, anchor, live=True):
    edits = {f"{len(page.strokes):016x}": Stroke(bar(z=0), np.full(30, 0.01), anchor=anchor)}
    page.draft(edits if live else {})
    page.merge(edits)


def test_each_page_shows_and_takes_only_its_own_ink_and_undo_turns_to_it(pen):
    board, pen.width_m = pen.page.board, 0.02
    with closing(Stage(InkLayer(pen.page, pen), headless=True)) as stage:
        first = on_board(pen, bar(0.2, 0))
        high = inked(stage.picture({}, size=SIZE))
        for _ in range(2):
            board.turn(1)
        assert board.sheets == [BOARD, "board:2"] and not inked(stage.picture({}, size=SIZE)).any()
        on_board(pen, bar(-0.2, 0))
        pen.selection = set(pen.page.strokes)
        pen.erase_selection()
        pen.tool = "eraser"
        on_board(pen, bar(0.2, 0))
        assert list(pen.page.strokes.values()) == [first]
        board.turn(-1)
        assert high.any() and np.array_equal(inked(stage.picture({}, size=SIZE)), high)
        pen.undo()
        assert board.sheet == "board:2" and not (low := inked(stage.picture({}, size=SIZE)))[:120].any() and low.any()


def test_the_board_follows_the_others_unless_one_has_turned_away_or_is_at_work(pen):
    page, board = pen.page, pen.page.board
    others_stroke(page, "board:3")
    assert board.sheet == "board:3"
    board.turn(-1)
    others_stroke(page, "board:3")
    assert board.sheet == "board:2"
    on_board(pen, bar(z=0), lift=False)
    pen.advance(1)
    others_stroke(page, BOARD)
    assert board.sheet == "board:2"
    board.present(FIRST, slide())
    pen.point(None)
    pen.advance(9)
    for anchor, live in ((BOARD, False), (SECOND, True), ("board:100", True), ("board:1", True)):
        others_stroke(page, anchor, live)
    assert board.sheet == FIRST and board.sheets == [BOARD, "board:2", "board:3", FIRST, SECOND]
    board.shown = False
    others_stroke(page, FIRST)
    assert not board.shown
    board.shown = True
    board.end_presenting()
    assert board.shown and board.sheet == "board:3"


def test_ink_stays_with_its_slide_whose_picture_is_kept_only_while_it_has_ink(pen, tmp_path):
    board, pen.width_m = pen.page.board, 0.02
    with closing(Saver(pen.page, path := tmp_path / "a.ink")):
        board.present(FIRST, slide((0, 90, 0)))
        on_board(pen, bar(z=0))
        sharp = slide()
        sharp[:9, ::4] = 0
        for pixels in (sharp, slide((0, 90, 0))):
            board.present(FIRST, pixels)
            board.present(SECOND, slide((200, 0, 0)))
        assert not inked(picture := picture_of(pen.page, pen)).any() and inked(picture, (200, 0, 0)).mean() > 0.7
        board.turn(-1)
        assert inked(picture := picture_of(pen.page, pen)).any() and inked(picture, GREEN).mean() > 0.6
        wait_for(lambda: load_ink(path).pictures == {FIRST: jpeg_of(sharp)}, "the sharp picture")
        pen.undo()
        wait_for(lambda: b"JFIF" not in path.read_bytes(), "the picture to go")
        pen.redo()
    export(path, tmp_path / "copy.ink")
    assert np.array_equal(picture_of(Playback([tmp_path / "copy.ink"]).page), picture)


def test_a_screen_is_kept_as_it_was_when_drawn_on(pen):
    pen.page.board.present(FIRST, slide(), live=True)
    on_board(pen, bar(z=0))
    pen.page.board.present(FIRST, np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8), live=True)
    assert inked(jpeg_pixels(pen.page.board.pictures[FIRST]), GREEN).all()


def test_the_slide_of_someone_who_stays_out_is_seen_but_is_in_no_file(pen):
    pen.page.board.present(FIRST, slide(), keep=False)
    on_board(pen, bar(z=0))
    assert inked(picture_of(pen.page, pen), GREEN).any() and not inked(picture_of(pen.page), GREEN).any()
    assert not pen.page.board.pictures


def test_slides_pictures_cannot_outgrow_the_file(pen, monkeypatch):
    monkeypatch.setattr(board_module, "MAX_PICTURES_BYTES", 3 * len(jpeg_of(slide())) // 2)
    pen.page.say = (said := []).append
    for sheet in (FIRST, SECOND):
        pen.page.board.present(sheet, slide())
        on_board(pen, bar(z=0))
    assert list(pen.page.board.pictures) == [FIRST] and len(pen.page.strokes) == 2
    assert len(said) == 1 and "without the slide" in said[0]


def test_ink_on_a_model_lies_on_it_and_turns_with_it(pen):
    wall = np.array([[(-0.2, -0.2, 0.05), (0.2, -0.2, 0.05), (0, 0.3, 0.05)]])
    pen.page.board.shown, pen.width_m = False, 0.02
    pen.page.model = model = Model(on_model("ab"), RigidPose(np.eye(3), np.array([0, 0, -0.1])), wall)
    stroke = drag(pen, bar(z=1), direction=np.array([0, 0, -1.0]))
    assert stroke.anchor == model.anchor and np.allclose(stroke.points[:, 2], 0.05, atol=0.005)
    assert drag(pen, bar(1, 1), direction=np.array([0, 0, -1.0])).anchor == ""
    pen.undo()
    layer, lee = InkLayer(pen.page, pen), Playback(["lee"]).at(0)
    layer.draw_over = lambda *given: (
        InkLayer.draw_over(layer, *given) or layer.draw(Viewport(layer.air.tile, layer.air.camera, anchors=("",)))
    )
    with closing(Stage(layer, headless=True)) as stage:
        for turn_rad, lying in ((0, True), (np.pi / 2, False)):
            pose = RigidPose(from_vectors(np.array([0, 0, turn_rad])), np.array([0, 0, 0.4]))
            pen.page.model = replace(model, pose=pose)
            _, _, width, height = cv2.boundingRect(inked(stage.picture(lee, size=SIZE)).astype(np.uint8))
            assert height and (width > height) == lying


def test_text_is_typed_retyped_moved_erased_and_undone_as_one_thing(pen):
    write(pen, "Zoë\x1b <b>", place=(-0.3, 0.1))
    ((key, first),) = pen.page.strokes.items()
    assert first.text.words == "Zoë <b>" and first.colour == BLUE
    write(pen, "word " * 30, place=(-0.27, 0.1))
    second = pen.page.strokes[key]
    assert len(text_lines(second)) > 1 and bounds([second])[1, 0] < 0.6 and (second.points[0] == first.points[0]).all()
    assert text_lines(second)[0].em == pytest.approx(second.text.em, rel=1e-3)
    pen.tool = "select"
    on_board(pen, [(0, 0.09, 0), (0, -0.11, 0)])
    assert np.allclose(pen.page.strokes[key].points, second.points - (0, 0.2, 0))
    write(pen, " ", place=(0, -0.11))
    write(pen, "")
    assert not pen.page.strokes
    for _ in range(3):
        pen.undo()
    assert pen.page.strokes == {key: first}


def test_a_note_carries_the_ink_on_it_and_outlives_the_erasing_of_that_ink(pen):
    write(pen, "", "note")
    pen.tool = "pen"
    tick, beside = on_board(pen, bar(z=0) / 4), on_board(pen, bar(0.05, 0) * 2)
    pen.tool = "select"
    on_board(pen, [(0, -0.05, 0), (0.3, -0.25, 0)])
    _, moved, unmoved = pen.page.snapshot().values()
    assert np.allclose(moved.points, tick.points + np.array([0.3, -0.2, 0])) and unmoved is beside
    assert inked(picture_of(pen.page), NOTE_BLUE)[178 - 15, 267]
    pen.tool = "eraser"
    for left in (2, 1):
        on_board(pen, [(0.3, -0.2, 0), (0.3, -0.25, 0)])
        assert len(pen.page.strokes) == left


def test_a_highlighter_shows_on_a_note_on_the_board_and_in_a_pdf(pen, tmp_path):
    write(pen, "", "note")
    pictures = []
    for name in ("before.pdf", "after.pdf"):
        save_ink(Ink([*pen.page.snapshot().values()]), tmp_path / name)
        pictures.append([picture_of(pen.page), pages_of(tmp_path / name)[0][1]])
        pen.tool, pen.colour = "highlighter", COLOURS["red"]
        on_board(pen, bar(z=0) / 4)
    for before, after in zip(*pictures, strict=True):
        assert (after[..., 0].astype(int) - before[..., 0] > 15)[inked(before, NOTE_BLUE)].sum() > 30


def test_retyped_words_leave_the_file_and_nobody_replaces_a_slide_that_was_brought(pen, tmp_path):
    pictures = {FIRST: jpeg_of(slide())}
    save_ink(Ink([Stroke(bar(z=0), np.ones(30), anchor=FIRST)], pictures=pictures), path := tmp_path / "a.ink")
    with closing(Saver(pen.page, path)):
        for words in ("pin 4711", "gone"):
            write(pen, words, "note")
        wait_for(lambda: b"4711" not in path.read_bytes(), "the rewrite")
        pen.page.board.present(FIRST, slide((9, 9, 9)), live=True)
        others_stroke(pen.page, FIRST)
        pen.page.merge(dict.fromkeys(pen.page.strokes))
    assert load_ink(path).pictures == pictures
    assert [stroke.text and stroke.text.words for stroke in load_ink(path).strokes] == [None, "gone"]


def test_what_someone_who_stays_out_types_over_a_public_note_is_private(pen):
    write(pen, "public", "note")
    pen.page.off_record = lambda: True
    write(pen, "secret", "note")
    assert [(key[-1], each.text.words) for key, each in pen.page.strokes.items()] == [("-", "secret")]


@pytest.mark.slow
@given(st.text(max_size=40), st.sampled_from([1, 12]), st.sampled_from(["text", "note"]))
def test_any_words_are_stored_as_typed_and_stay_in_their_box(words, times, tool):
    (page := Page()).board.shown = True
    write(Pen(page), f"a{words}" * times, tool)
    (stroke,) = page.strokes.values()
    assert unpack_edits(pack_edits(page.strokes)).popitem()[1].text == stroke.text
    (low, high), slack = bounds([stroke]), 3 * text_lines(stroke)[0].em * np.ptp(stroke.points[:, 0])
    letters = bounds(spelled_out(Ink([stroke])).strokes)
    assert (letters[0] >= low - slack).all() and (letters[1] <= high + slack).all()


@pytest.mark.parametrize("text", [Text("a" * 501, 0.1), Text("a\x1b", 0.1), Text("a", np.nan), Text("a", 0)])
def test_unsound_text_is_refused(text):
    with pytest.raises(VisavisError, match="out of range"):
        unpack_edits(pack_edits({"0" * 16: Stroke(np.eye(4, 3), np.zeros(4), rings=(4,), text=text)}))


def test_a_damaged_or_huge_picture_in_an_ink_file_is_refused(tmp_path):
    for picture, cause in ((b"junk", "damaged"), (jpeg_of(np.zeros((1, 4097, 3), np.uint8)), "4,096")):
        save_ink(Ink([Stroke(bar(), np.ones(30), anchor=FIRST)], pictures={FIRST: picture}), tmp_path / "a.ink")
        with pytest.raises(VisavisError, match=cause):
            load_ink(tmp_path / "a.ink")


def outline(*corners):
    return np.vstack([np.linspace(a, b, 12) for a, b in pairwise(corners)])


_TURNS = np.linspace(0, 6.5, 50)
SKETCHES = {
    "line": (outline((0, 0), (9, 0.4)), 2),
    "arrow": (outline((0, 0), (9, 0.3), (7.5, 1.3), (9, 0.3), (7.6, -0.8)), 5),
    "box": (outline((0, 0), (9, 0.3), (9.2, 5), (0.2, 5.2), (-0.2, 0.6)), 5),
    "diamond": (outline((0, 3), (4, 0), (8, 3.2), (4.2, 6), (0, 3)), 5),
    "triangle": (outline((0, 0), (8, 0.3), (4, 6), (0.3, 0.2)), 4),
    "ellipse": (np.column_stack([5 * np.cos(_TURNS), 3 * np.sin(_TURNS)]), 73),
    "zigzag": (outline((0, 0), (2, 4), (4, 0), (6, 4), (8, 0)), None),
}


@pytest.mark.parametrize("name", SKETCHES)
def test_a_rough_shape_snaps_in_any_plane_and_a_scribble_does_not(name):
    (line, corners), random = SKETCHES[name], np.random.default_rng(0)
    for _ in range(5):
        plane = Plane(RigidPose(from_vectors(np.array([0, random.uniform(-3, 3), 0])), random.normal(size=3)))
        (rough,) = plane.lift([(line + random.normal(0, 0.05, line.shape)) / 40], width_m=0.003)
        exact = snapped(rough)
        assert len(exact.points) == corners if corners else exact is rough
        assert np.allclose(bounds([exact]), bounds([rough]), atol=0.025)
        steps = np.abs(np.diff(plane.flatten([exact])[0], axis=0)).min(axis=1)
        assert (steps.max() < 1e-9) == (name in ("line", "box"))


def test_most_real_sketches_of_shapes_snap_to_the_right_one_and_no_scribble_does(data):
    stored, right = dict(np.load(data / "ink/drawings/quickdraw_raw_test.npz")), []
    starts, samples = stored["stroke_offsets"], stored["sample_offsets"]
    corners = {"line": 2, "triangle": 4, "square": 5, "circle": 73, "zigzag": None, "star": None}
    for name, first, end in zip(stored["label_names"][stored["labels"]], samples, samples[1:], strict=False):
        if name in corners and end == first + 1:
            (rough,) = Plane().lift([stored["points"][starts[first] : starts[end], :2]], width_m=0)
            right.append((None if (exact := snapped(rough)) is rough else len(exact.points)) == corners[name])
            assert right[-1] or corners[name]
    assert len(right) > 20 and np.mean(right) > 0.85


@pytest.mark.slow
def test_strokes_are_suggested_for_the_shape_tool_and_for_the_pen_only_when_asked(pen):
    box = np.column_stack([SKETCHES["box"][0] / 40, np.zeros(48)])
    with closing(assistant := Assistant(pen)):
        for pen.tool, assistant.suggesting, offered in (("pen", 0, False), ("shape", 0, True), ("pen", 1, True)):
            assert (len(on_board(pen, box).points) == 5) == (pen.tool == "shape")
            wait_for(lambda: assistant.advance() or not assistant.busy, "the model")
            assert bool(pen.ghosts) == offered


@pytest.mark.slow
def test_every_export_keeps_the_pages_and_their_text(pen, tmp_path):
    with closing(Saver(pen.page, path := tmp_path / "a.ink")):
        write(pen, "<b>&é", "note")
        pen.page.board.add_page()
        pen.colour = COLOURS["red"]
        write(pen, "你好")
    for suffix in (".svg", ".inkml", ".png", ".glb", ".pdf"):
        assert main(["export", str(path), "-o", str(path.with_suffix(suffix))]) == 0
    texts = ElementTree.parse(path.with_suffix(".svg")).iterfind(".//{*}text")
    assert [each.text for each in texts] == ["<b>&é", "你好"]
    assert [label.text for label in load_ink(path.with_suffix(".inkml")).labels] == ["<b>&é", "你好"]
    picture = cv2.imread(str(path.with_suffix(".png")))[..., ::-1]
    assert np.nonzero(inked(picture, NOTE_BLUE))[1].max() < np.nonzero(inked(picture, COLOURS["red"]))[1].min()
    assert path.with_suffix(".glb").read_bytes().count(b"baseColorFactor") == 3
    assert [text for text, _ in pages_of(path.with_suffix(".pdf"))] == ["<b>&é", "你好"]


def pages_of(path):
    with pdfium.PdfDocument(path) as document:
        return [
            (page.get_textpage().get_text_range(), page.render(rev_byteorder=True).to_numpy().copy())
            for page in document
        ]


@pytest.mark.slow
def test_the_notes_hold_the_boards_the_slides_with_ink_and_the_chat_and_nothing_private(pen, tmp_path):
    page, path, pen.width_m = pen.page, tmp_path / "notes.pdf", 0.02
    assert not save_notes(page, [], path) and not path.exists()
    write(pen, "Plan (B)\\")
    private = replace(next(iter(page.strokes.values())), text=Text("secret", 0.1))
    page.merge({"f" * 16 + "-": private, "e" * 16: replace(private, anchor=on_head("Shy"))})
    page.board.present(FIRST, slide((200, 0, 0)))
    page.board.present(SECOND, slide())
    pen.tool = "pen"
    on_board(pen, bar(0.2, 0) + np.array([0.4, 0, 0]))
    chat = [("10:01", "Ada", "https://example.org/a?b=(c)"), ("10:02", "بشير", "مرحبا بالعالم"), ("", "", "x " * 999)]
    assert save_notes(page, chat * 3, path, "Monday")
    (words, board), (_, annotated), (talk, _), _ = pages_of(path)
    assert words == "Plan (B)\\" and inked(board).any()
    assert inked(annotated, GREEN).mean() > 0.95 and inked(annotated)[:150, 550:].sum() == inked(annotated).sum() > 0
    assert all(part in talk for part in ("Monday", *chat[0], *chat[1]))


def test_the_pdfs_table_points_at_each_object():
    data = pdf_bytes(Ink([Stroke(bar(), np.ones(30) / 99)]), [("1", "a", "b")])
    rows = data[int(data.split()[-2]) :].split(b"trailer")[0].splitlines()[3:]
    assert len(rows) > 5 and all(data[int(row[:10]) :].startswith(b"%d 0 obj" % n) for n, row in enumerate(rows, 1))


def test_a_version_2_file_keeps_its_pages_notes_and_slides():
    ink = load_ink(ROOT / "tests/formats/v2.ink")
    assert [each.anchor for each in ink.strokes] == [BOARD, "head:Zoë 李", "board:2", "slide:ab:7"]
    assert ink.strokes[2].text == Text("Zoë 李", 0.125, note=True) and len(ink.labels) == 2
    assert np.array_equal(jpeg_pixels(ink.pictures["slide:ab:7"]), np.full((9, 16, 3), 128))


def test_a_released_file_opens_whole_and_is_saved_as_version_2(data, pen, tmp_path):
    (path := tmp_path / "a.ink").write_bytes((released := data / "released/v1.ink").read_bytes())
    with closing(Saver(pen.page, path)):
        write(pen, "new", "note", (0.5, 0.3))
    before, after = load_ink(released), load_ink(path)
    assert path.read_bytes()[8] == 2 and (len(after.strokes), after.labels) == (len(before.strokes) + 1, before.labels)
