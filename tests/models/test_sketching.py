"""CoSE and Sketch-RNN with the shipped weights, their commands, and their trainers."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from visavis.capture.video.photos import load_still
from visavis.models.ink.cose import Cose, chamfer
from visavis.models.ink.planar import bounds, distances, resampled, spaced
from visavis.models.ink.sketch import PIECES, ROWS, Redrawer, Sketch, centred, cloud_of, forms, rows_of
from visavis.models.ink.tracing import centre_lines, trace
from visavis.runtime.cli import main
from visavis.scene.errors import VisavisError
from visavis.scene.ink.datasets import collect, find_set, load_set
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.stroke import PIXEL_M, Ink, Plane


def line(*points):
    return resampled(np.array(points, float), 60)


def ring(x, y, radius):
    turn = np.linspace(0, 2 * np.pi, 50)
    return np.column_stack([x - radius * np.sin(turn), y - radius * np.cos(turn)])


def apart(first, second, step=1.0):
    return chamfer(*(np.concatenate([spaced(stroke, step) for stroke in each]) for each in (first, second)))


BOX = line((0, 0), (0, 60), (100, 60), (100, 0), (0, 0))
ARROW = [line((105, 30), (165, 30)), line((152, 20), (166, 30), (152, 40))]
FACE = [ring(0, 0, 100), ring(-35, -25, 12), ring(35, -25, 12)]
LETTERS = {
    "T": [line((0, 0), (60, 0)), line((30, 0), (30, 70))],
    "L": [line((0, 0), (0, 70), (50, 70))],
    "X": [line((0, 0), (60, 70)), line((60, 0), (0, 70))],
    "O": [ring(35, 35, 35)],
    "Z": [line((0, 0), (60, 0), (0, 70), (60, 70))],
}
points = st.tuples(st.integers(-50, 50), st.integers(-50, 50))
drawings = st.lists(st.lists(points, min_size=1, max_size=8).map(lambda p: np.array(p, float)), min_size=1, max_size=30)


@pytest.fixture(scope="module")
def cose():
    return Cose()


@pytest.fixture(scope="module")
def sketch():
    return Sketch()


@pytest.fixture
def letters(tmp_path):
    """Four shaky drawings of each letter."""
    random, path = np.random.default_rng(0), tmp_path / "letters.ndjson"
    lines = [
        {
            "word": word,
            "drawing": [(each[::3] + random.normal(20, 0.7, each[::3].shape)).T.tolist() for each in strokes],
        }
        for word, strokes in LETTERS.items()
        for _ in range(4)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def saved(path, drawing):
    save_ink(Ink(Plane().lift([stroke * PIXEL_M for stroke in drawing])), path)
    return path


def ink(*arguments):
    return main(["ink", *map(str, arguments)])


def test_an_arrow_gets_its_head_and_then_a_node(cose):
    assert apart(cose.suggest([BOX, ARROW[0]])[:1], ARROW[1:]) < 8
    node = cose.suggest([BOX, *ARROW])[0]
    assert 155 < node[:, 0].min() < 185 and np.ptp(node[:, 1]) > 40


def test_a_face_gets_a_mouth_and_is_then_finished(cose):
    added = cose.complete(FACE)
    assert 1 <= len(added) <= 3 and np.hypot(*np.concatenate(added).T).max() < 100
    assert any(stroke[:, 1].min() > 0 and np.ptp(stroke[:, 0]) > 60 for stroke in added)
    assert len(cose.complete(FACE, strokes=5)) == 5


def test_suggestions_follow_the_drawing_and_ignore_far_figures(cose):
    assert cose.suggest([]) == cose.suggest([np.ones((3, 2))]) == cose.complete([np.ones((1, 2))]) == []
    here = cose.suggest(FACE)
    assert np.allclose(
        np.array(cose.suggest([stroke / 500 + 7 for stroke in FACE])), np.array(here) / 500 + 7, atol=1e-4
    )
    assert np.allclose(cose.suggest([BOX + 5000 + 10 * n for n in range(100)] + FACE), here)


def test_tidying_removes_wobble_and_keeps_ends_and_detail(cose):
    true = ring(0, 0, 100)
    shaky = true + np.random.default_rng(0).normal(0, 3, true.shape)
    tidy = cose.tidy(shaky)
    assert np.allclose(tidy[[0, -1]], shaky[[0, -1]]) and distances(tidy)[-1] < 0.97 * distances(shaky)[-1]
    assert apart([tidy], [true]) < 4
    turn = np.linspace(0, 16 * np.pi, 600)
    coil = np.column_stack([8 * turn + 25 * np.cos(turn), 30 * np.sin(turn)])
    assert apart([cose.tidy(coil)], [coil]) < 3


@settings(max_examples=20)
@given(drawings)
def test_any_drawing_is_taken(cose, sketch, drawing):
    glyph = centred(drawing)[0]
    assert cloud_of(glyph).shape == (PIECES, 5) and rows_of(glyph)[ROWS - 1, 4] == 1
    made = [*cose.suggest(drawing), cose.tidy(drawing[0]), *sketch.decode(sketch.encode([drawing]))[0]]
    assert len(made) >= 2 and all(np.isfinite(stroke).all() for stroke in made)


def test_unseen_strokes_are_reconstructed_within_two_percent(cose, data):
    doodles = load_set(find_set(data / "ink", "quickdraw_raw_test")).drawings[::8]
    strokes = [stroke for drawing in doodles for stroke in drawing if np.ptp(stroke, axis=0).any()]
    codes, boxes = cose.encode(strokes)
    errors = chamfer(cose.decode(codes, boxes, 96), np.stack([resampled(stroke, 96) for stroke in strokes]))
    assert codes.shape[1] == 8 and (errors / boxes[:, 2]).mean() < 0.02


def test_the_form_ignores_order_and_direction_and_the_decoder_draws_it_back(sketch):
    glyphs = list(LETTERS.values())
    latents = sketch.encode(glyphs)
    likeness = forms(latents) @ forms(sketch.encode([[3 * each[::-1] for each in glyph[::-1]] for glyph in glyphs])).T
    assert likeness.diagonal().min() > 0.98 and likeness[~np.eye(5, dtype=bool)].max() < 0.8
    errors = [apart(made, centred(glyph)[0], 0.03) for made, glyph in zip(sketch.decode(latents), glyphs, strict=True)]
    assert np.mean(errors) < 0.1


def test_redrawing_uses_the_other_alphabets_strokes(sketch):
    straight = [[line((0, 0), (np.cos(turn), np.sin(turn)))] for turn in np.linspace(0, np.pi, 12)]
    made = Redrawer(sketch, straight).redraw(LETTERS["Z"])
    assert all(np.isclose(distances(stroke)[-1], np.hypot(*(stroke[-1] - stroke[0]))) for stroke in made)
    assert apart(made, LETTERS["Z"]) < 3


def pictured(drawing, scale, ground, pen, lit=False):
    cover = np.zeros((120 * scale, 330 * scale), np.uint8)
    cv2.polylines(cover, [(16 * scale * each).astype(np.int32) for each in drawing], False, 255, 2 * scale, 16, 4)
    picture = np.float32(ground) + cover[..., None] / np.float32(255) * np.subtract(pen, ground, dtype=np.float32)
    if lit:
        picture[..., :3] *= np.linspace(1, 0.5, cover.shape[1])[:, None]
        picture[..., :3] += np.random.default_rng(0).normal(0, 4, (*cover.shape, 1))
    return picture.clip(0, 255).astype(np.uint8)


ROW = [np.add(each, (20 + 100 * n, 25)) for n, name in enumerate("XOT") for each in LETTERS[name]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "ground", "pen", "lit"),
    [
        (1, (255, 255, 255, 255), (0, 0, 0, 255), False),
        (7, (240, 235, 225, 255), (40, 50, 130, 255), True),
        (2, (40, 70, 50, 255), (235, 235, 235, 255), True),
        (2, (255, 255, 255, 0), (255, 255, 255, 255), False),
    ],
    ids=["scan", "photograph", "blackboard", "transparent"],
)
def test_pictures_are_traced_stroke_for_stroke(sketch, scale, ground, pen, lit):
    traced = trace(sketch, pictured(ROW, scale, ground, pen, lit))
    assert len(traced.strokes) == len(ROW) and apart([each / scale for each in traced.strokes], ROW) < 0.7
    assert 1.5 < traced.width_px / scale < 3.6


@given(arrays(bool, st.tuples(st.integers(1, 14), st.integers(1, 14))))
def test_centre_lines_lie_on_the_ink(mask):
    branches, _ = centre_lines(mask)
    assert bool(branches) == mask.any()
    assert all(mask[int(y), int(x)] for branch in branches for x, y in branch.points)


@settings(max_examples=15)
@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(4))))
def test_any_picture_is_taken(picture):
    assert all(np.isfinite(stroke).all() for stroke in trace(None, picture).strokes)


def test_pictures_are_read_upright_and_at_any_depth(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (30, 10)).save(tmp_path / "turned.JPG", "JPEG", exif=exif)
    assert load_still(tmp_path / "turned.JPG").shape == (30, 10, 4)
    Image.fromarray(np.array([[1000, 30000, 60000]], np.uint16)).save(tmp_path / "deep.png")
    assert load_still(tmp_path / "deep.png")[0, :, 0].tolist() == [4, 117, 233]
    Image.new("1", (10000, 10000)).save(tmp_path / "huge.png")
    with pytest.raises(VisavisError, match="at most"):
        load_still(tmp_path / "huge.png")


def test_omniglots_own_files_are_read(tmp_path):
    path = tmp_path / "Greek" / "character03" / "0396_01.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"\xef\xbb\xbfSTART\r\n1.5,-2,0\r\n3,-4,16\r\nBREAK\r\n5,-6,90\r\nBREAK\r\n\r\n")
    (glyph,) = collect([tmp_path])
    assert (glyph.alphabet, glyph.character) == ("Greek", "Greek/character03")
    assert [stroke.tolist() for stroke in glyph.strokes] == [[[1.5, 2], [3, 4]], [[5, 6]]]


@given(st.lists(st.sampled_from(["START", "BREAK", "1,2,3", "1,2", "nan,0,0", "x", ",", "", "\0"])).map("\n".join))
def test_any_stroke_file_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "strokes.txt"
    path.write_text(text)
    try:
        assert all(stroke.tolist() == [[1, -2]] * len(stroke) for stroke in collect([path])[0].strokes)
    except VisavisError as error:
        assert str(path) in str(error)


def test_complete_tidy_and_trace_write_ink(tmp_path):
    source, out = saved(tmp_path / "chart.inkml", [BOX, *ARROW]), tmp_path / "out.inkml"
    assert ink("complete", source, "-o", out) == 0
    before, after = load_ink(source).strokes, load_ink(out).strokes
    assert len(after) > 3 and all(np.allclose(a.points, b.points) for a, b in zip(before, after, strict=False))
    assert ink("tidy", source, "-o", out) == 0
    assert apart([each / PIXEL_M for each in Plane().flatten(load_ink(out).strokes)], [BOX, *ARROW]) < 2
    Image.fromarray(pictured(ROW, 1, (255,) * 4, (0, 0, 0, 255))).save(tmp_path / "scan.png")
    assert ink("trace", tmp_path / "scan.png", "-o", out) == 0
    assert np.allclose(np.array(bounds(Plane().flatten(load_ink(out).strokes))) / PIXEL_M, bounds(ROW), atol=3)


@pytest.mark.slow
def test_the_glyph_commands_work_on_a_users_files(tmp_path, letters, capsys):
    one, out = saved(tmp_path / "one.svg", LETTERS["Z"]), tmp_path / "out.inkml"
    assert ink("similar", one, letters, "--count", 4) == 0
    assert [row.split("\t")[1] for row in capsys.readouterr().out.splitlines()] == ["Z"] * 4
    for arguments, count in [
        (("sample", "--count", 7), 7),
        (("sample", "--like", one), 40),
        (("interpolate", one, one, "--steps", 5), 7),
        (("redraw", one, "--with", letters), 2),
    ]:
        assert ink(*arguments, "-o", out) == 0
        assert len(collect([out])) == count
    assert ink("map", letters, "-o", tmp_path / "map.png") == 0
    assert all(
        (half[200:, 20:-20] < 128).mean() > 0.001 for half in np.hsplit(cv2.imread(str(tmp_path / "map.png")), 2)
    )


def test_bad_input_is_named(tmp_path, letters, capsys):
    empty, blank, out = tmp_path / "empty.svg", tmp_path / "blank.png", tmp_path / "out.png"
    empty.touch()
    Image.new("L", (50, 50), 200).save(blank)
    for arguments, cause in [
        (("complete", empty, "-o", out), "empty.svg: holds no pen strokes"),
        (("tidy", empty, "-o", empty), "empty.svg: is also an input"),
        (("trace", blank, "-o", out), "blank.png: no ink"),
        (("trace", letters, "-o", out), "letters.ndjson: not a picture"),
        (("sample", "--data", tmp_path, "-o", empty), "empty.svg: is also an input"),
        (("redraw", "Klingon", "--with", "T", "--data", tmp_path, "-o", out), "Klingon: not a file"),
        (("map", "-o", out), "nothing to map"),
    ]:
        assert ink(*arguments) == 1
        assert cause in capsys.readouterr().err and not out.exists()


@pytest.mark.slow
def test_the_commands_do_not_load_torch():
    modules = "visavis.runtime.cli.ink, visavis.runtime.cli.glyphs, visavis.models.ink.tracing"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; exit('torch' in sys.modules)"]).returncode == 0
    )


@pytest.mark.slow
def test_both_models_train_on_a_users_ink(tmp_path, letters):
    from visavis.training.ink.cose import train_cose
    from visavis.training.ink.sketch import train_sketch

    out, shares = tmp_path / "weights", []
    out.mkdir()
    for train in (train_cose, train_sketch):
        train(tmp_path, out, 0.5, lambda stage, share: shares.append(share))
        assert shares[-1] == pytest.approx(1)
    assert len(list(out.glob("*.onnx"))) == 8
    assert not np.allclose(Cose(out).suggest(FACE)[0], Cose().suggest(FACE)[0])
    assert len(Sketch(out).sample(2)) == 2
