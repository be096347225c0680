import io
import json
import string
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import multivariate_normal
from visavis.models.engine import load_graph
from visavis.models.ink.handwriting import Handwriting
from visavis.models.ink.handwriting_networks import Recogniser
from visavis.models.ink.mixture import MixtureHead, mixture_loss
from visavis.models.ink.planar import ALPHABET, BLANK, TYPOGRAPHIC, bounds, numbered, sample_mixture, simplified, spaced
from visavis.models.ink.sketch import from_stroke5, to_stroke5
from visavis.models.ink.spelling import Spelling, spelling_tables
from visavis.runtime.cli import main
from visavis.runtime.ink.handwriting import writing_in
from visavis.scene.errors import VisavisError
from visavis.scene.ink.datasets import load_set
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.stroke import Ink, Label, Plane
from visavis.scene.storage.files import asset
from visavis.training.common.onnx_export import load_weights
from visavis.training.ink.composing import LineComposer, made_up_text, stroke_font
from visavis.training.ink.handwriting import train_handwriting
from visavis.training.ink.transcripts import transcripts_in

PANGRAM = "The quick brown fox jumps over the lazy dog"
QUICK = settings(max_examples=30, deadline=None, derandomize=True)
STROKES = st.lists(arrays(float, st.tuples(st.integers(1, 6), st.just(2)), elements=st.floats(-99, 99)), max_size=6)


@pytest.fixture(scope="module")
def hand():
    return Handwriting()


def printed(text, slant=0.0, width=1.0):
    """Ink that the writing network had no part in."""
    font, strokes, x = stroke_font().glyphs, [], 0.0
    for character in text:
        if character != " ":
            low, high = bounds(font[character][0])
            strokes += [np.add(stroke, [x - low[0], 0]) for stroke in font[character][0]]
        x += 0.6 if character == " " else high[0] - low[0] + 0.22
    return [stroke @ [[width, 0], [-slant, 1]] for stroke in strokes]


def applied(drawing, edit):
    return [s + edit.moved.get(i, 0) for i, s in enumerate(drawing) if i not in edit.removed] + edit.added


def ink_command(*arguments):
    return main(["ink", *map(str, arguments)])


@pytest.mark.parametrize("correlated", [False, True])
def test_the_mixtures_loss_and_samples_agree_with_scipy(correlated):
    torch.manual_seed(1)
    mixture = MixtureHead(4, 3, correlated=correlated)(torch.randn(4) / 2).detach()
    weights, means, deviations = (
        part.numpy() for part in (mixture[:, 0].exp(), mixture[:, 1:3], mixture[:, 3:5].exp())
    )
    turns = mixture[:, 5].numpy() if correlated else np.zeros(3)
    spreads = [np.outer(each, each) * [[1, turn], [turn, 1]] for each, turn in zip(deviations, turns, strict=True)]
    density = weights @ [multivariate_normal(*pair).pdf([0.3, -1]) for pair in zip(means, spreads, strict=True)]
    assert mixture_loss(mixture, torch.tensor([0.3, -1])).item() == pytest.approx(-np.log(density), abs=1e-4)
    draws = sample_mixture(np.tile(mixture.numpy(), (50_000, 1, 1)), np.random.default_rng(0))
    second_moment = np.einsum("k,kij->ij", weights, spreads + means[:, None] * means[..., None])
    assert draws.T @ draws / len(draws) == pytest.approx(second_moment, abs=0.02 * second_moment.max())


@QUICK
@given(STROKES.filter(len))
def test_strokes_survive_stroke5_and_keep_their_ends_when_simplified(strokes):
    for before, after in zip(strokes, from_stroke5(to_stroke5(strokes, 40)), strict=True):
        assert after == pytest.approx(before, abs=1e-3)
        assert simplified(before, 2)[[0, -1]] == pytest.approx(before[[0, -1]], abs=1e-3)


def test_the_exported_recogniser_is_the_torch_one():
    network, pictures = Recogniser().eval(), torch.rand(1, 32, 104, 8) ** 8
    load_weights(network, asset("ink_reader.onnx"))
    for ours, theirs in zip(load_graph("ink_reader").run(pictures=pictures.numpy()), network(pictures), strict=True):
        assert np.abs(ours - theirs.detach().numpy()).max() < 1e-2


@pytest.mark.parametrize(
    "text", [PANGRAM, "Meet at 9:30, room 204!", 'She said "yes" (twice).', "one\ntwo more\n\nend"]
)
def test_it_reads_back_what_it_writes(hand, text):
    assert hand.read(hand.write(text, columns=60)) == text


@pytest.mark.slow
def test_all_of_latin_1_is_written_and_marks_read_back(hand):
    latin_1 = "".join(map(chr, [*range(33, 127), *range(160, 256)]))
    assert (
        len(hand.glyphs(latin_1 + TYPOGRAPHIC + "€")) == 94 + 94 + 10
    )  # nothing shows for a hard space or a soft hyphen
    texts = [f"ten{mark}men" for mark in string.punctuation]
    assert sum(hand.read(hand.write(text)) == text for text in texts) >= 30


@pytest.mark.parametrize("joined", [False, True])
def test_accents_are_written_and_read(hand, joined):
    written = hand.write("Zoë\u2019s cafe\u0301 für 20 €", hand.joined_style if joined else None)
    assert hand.read(written) == "Zoë's café für 20 €"


def test_a_joined_sample_is_read_and_gives_joined_writing_of_other_letters(hand):
    sample = hand.write("hello there some more", hand.joined_style)
    assert hand.read(sample) == "hello there some more" and len(sample) < 8
    joined, apart = (hand.write("running away", style) for style in (sample, printed("hello there some more")))
    assert len(joined) <= 5 and len(apart) >= 11
    assert hand.read(joined) == hand.read(apart) == "running away"
    assert hand.read(applied(sample, hand.replace(sample, "some", "many"))) == "hello there many more"


def test_clear_names_and_numbers_are_not_made_into_words(hand):
    assert hand.read(printed("Hause tabel Bwzrt 4B7")) == "Hause tabel Bwzrt 4B7"


def test_confidence_falls_with_the_ink_and_each_word_names_its_strokes(hand, tmp_path, capsys):
    clear, random = printed("plain words"), np.random.default_rng(0)
    first, second = hand.words(clear)
    assert (first.text, second.text) == ("plain", "words") and min(first.confidence, second.confidence) > 0.9
    assert first.strokes == list(range(len(printed("plain"))))
    assert hand.words([stroke + random.normal(0, 0.22, 2) for stroke in clear])[0].confidence < 0.5
    save_ink(Ink(Plane().lift([stroke / 100 for stroke in clear])), tmp_path / "in.inkml")
    assert ink_command("read", tmp_path / "in.inkml", "--confidence") == 0
    assert [row.split("\t")[1] for row in capsys.readouterr().out.splitlines()] == ["plain", "words"]


@pytest.mark.slow
def test_real_words_are_read_and_real_drawings_are_not(data, hand):
    words, drawn = (load_set(data / f"ink/{n}.npz") for n in ("words/unipen_words_dev", "drawings/quickdraw_raw_test"))
    pairs = list(zip(words.drawings, words.labels, strict=True))[7::150]
    assert np.mean([hand.read(ink).replace(" ", "").lower() == text.lower() for ink, text in pairs]) > 0.6
    assert np.mean([not hand.read(ink) for ink in drawn.drawings[::25]]) > 0.6


@QUICK
@given(st.integers(0, 10_000), st.booleans())
def test_composed_lines_give_every_character_some_ink(seed, tidy):
    composer = LineComposer([stroke_font()], seed, tidy)
    strokes, owners = composer.line(text := made_up_text(20, composer.chance, ["fit", "exist", "jiggle", "a"]))
    assert set(owners) == {index for index, each in enumerate(text) if each != " "}
    assert len(points := np.concatenate(strokes)) == len(owners) and np.isfinite(points).all()


def test_lines_wrap_and_a_seed_fixes_the_glyphs(hand):
    first, again, other = (hand.write(PANGRAM, columns=20, seed=seed) for seed in (1, 1, 2))
    assert hand.read(first) == "The quick brown fox\njumps over the lazy\ndog"
    assert np.array_equal(np.concatenate(first), np.concatenate(again))
    assert not np.array_equal(np.concatenate(first), np.concatenate(other))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Łódź", "'Ł' .*L WITH STROKE"), ("z\u0301", "'ź'"), ("a\x1b", r"U\+001B"), ("a" * 2001, "2,000")],
)
def test_what_cannot_be_written_is_named(hand, text, cause):
    with pytest.raises(VisavisError, match=cause):
        hand.write(text)


@pytest.mark.parametrize(
    "change",
    [
        lambda strokes: [stroke * 1e-4 + 7 for stroke in strokes],
        lambda strokes: [np.round(spaced(stroke, 0.005) * 30) for stroke in strokes],
        lambda strokes: [simplified(stroke, 0.03) for stroke in strokes],
        lambda strokes: sorted(strokes, key=lambda stroke: -np.ptp(stroke[:, 1])),
        lambda strokes: [stroke @ [[0.99, 0.12], [-0.12, 0.99]] for stroke in strokes],
        lambda strokes: [*strokes, np.array([[0, 0.55], [7, 0.6]])],
    ],
    ids=["tiny", "mouse", "sparse", "late dots and bars", "sloping", "underlined"],
)
def test_reading_does_not_depend_on_how_the_ink_was_taken(hand, change):
    page = printed("fit the first line") + [np.add(stroke, [0, 2.2]) for stroke in printed("into 42 boxes")]
    assert hand.read(change(page)) == "fit the first line\ninto 42 boxes"


def test_the_word_list_settles_a_doubt_but_does_not_overrule_clear_ink():
    spelling = Spelling(spelling_tables({"the": 0.5, "then": 0.2, "them": 0.2, "there": 0.1}))

    def word(sureness):
        chances = np.zeros((6, BLANK + 1))
        chances[[0, 2, 2, 4], numbered("tuhe")], chances[1::2, BLANK] = (1, sureness, 1 - sureness, 1), 1
        readings = spelling.readings(chances)
        assert sum(np.exp(score) for score, _ in readings.values()) == pytest.approx(1)
        return (best := max(readings, key=readings.get)), readings[best][1]

    assert (word(0.7), word(0.99999)) == (("the", (0, 2, 4)), ("tue", (0, 2, 4)))


def test_a_title_and_smaller_writing_are_separate_lines(hand):
    page = [stroke * 3 for stroke in printed("Plans")] + [
        np.add(stroke, [0, 2.6]) for stroke in printed("buy more paper")
    ]
    assert hand.read(page) == "Plans\nbuy more paper"


@pytest.mark.slow
@QUICK
@given(STROKES)
def test_any_scribble_is_read_and_edited_or_refused(hand, strokes):
    assert set(hand.read(strokes)) <= set(ALPHABET + "\n")
    try:
        edit = hand.restyle(strokes, None, text=hand.read(strokes))
    except VisavisError:
        return
    assert len(edit.added) == len(edit.like) and np.isfinite(np.concatenate(applied(strokes, edit))).all()


def test_too_many_strokes_are_refused(hand):
    with pytest.raises(VisavisError, match="10,000"):
        hand.read([np.zeros((1, 2))] * 10_001)


def test_the_style_carries_over_to_letters_that_the_sample_lacks(hand):
    def lean_and_width(sample):
        glyphs = hand.glyphs("HNEK", sample)
        stem = max(glyphs[0], key=lambda stroke: np.ptp(stroke[:, 1]))
        return -np.polyfit(stem[:, 1], stem[:, 0], 1)[0], np.ptp(np.concatenate(glyphs[0])[:, 0])

    upright, leaning, wide = (lean_and_width(printed("write like this", *how)) for how in ((0, 1), (0.35, 1), (0, 1.4)))
    assert leaning[0] - upright[0] > 0.2 and wide[1] > 1.15 * upright[1]


def test_beautify_levels_a_line_where_it_stood(hand):
    page = [stroke @ [[50, 5], [-5, 50]] + [300, 900] for stroke in printed("some uneven words")]
    after = applied(page, hand.beautify(page))
    assert hand.read(after) == "some uneven words"
    assert np.ptp([stroke[:, 1].max() for stroke in after]) < 15
    assert np.abs(np.mean(bounds(after), 0) - np.mean(bounds(page), 0)).max() < 80


def misfit(before, after):
    """How far a stroke is from a moved, turned, stretched or slanted copy of the other."""
    rows = np.column_stack([before, np.ones(len(before))])
    return np.abs(rows @ np.linalg.lstsq(rows, after)[0] - after).max()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sentence_a.svg", "sentence_b.svg"])
def test_a_misread_word_keeps_its_own_strokes(data, hand, name):
    page, truth = writing_in(load_ink(data / "failing" / name).strokes), "Ship the new login by Friday 14 Ask Maria"
    height = np.median([np.ptp(stroke[:, 1]) for stroke in page])
    neat, restyled = hand.beautify(page), hand.restyle(page, None)
    assert {word.text for word in hand.words(page) if set(word.strokes) & set(neat.removed)} <= set(truth.split())
    assert hand.read(applied(page, neat)) == hand.read(page)
    assert not restyled.removed and not restyled.added and len(restyled.moved) == len(page)
    for edit in (neat, restyled):
        assert all(misfit(page[index], page[index] + step) < 0.1 * height for index, step in edit.moved.items())
    edit = hand.restyle(page, None, text=truth)
    assert edit.removed and {0, 1, 2, 3} <= edit.moved.keys()
    assert set(hand.read(edit.added).split()) <= set(truth.split())


def test_an_underlined_line_stays_and_no_line_grows(hand):
    page = [
        stroke @ [[1, 0.05], [-0.05, 1]]
        for stroke in [*printed("underlined", width=0.8), np.array([[0, 0.3], [6, 0.3]])]
    ]
    assert np.abs(np.concatenate([*hand.beautify(page).moved.values()])).max() < 0.05
    page.pop()
    after = applied(page, hand.restyle(page, printed("a wide hand", width=1.5), text="underlined"))
    assert bounds(after)[1][0] <= bounds(page)[1][0] + 1e-9


def test_drawings_are_not_taken_for_writing(hand):
    turns = np.linspace(0, 6.3, 40)
    circle, box = (
        np.column_stack([np.cos(turns), np.sin(turns)]) / 2,
        np.array([[0.0, 0], [3, 0], [3, 3], [0, 3], [0, 0]]),
    )
    drawing = [*(np.add(circle, [1.3 * n, 4]) for n in range(4)), np.add(box, [0, 8]), np.add(circle, [1.5, 9.5])]
    words = [stroke @ [[1, 0.05], [-0.05, 1]] for stroke in printed("some words")]
    for edit in (hand.beautify(words + drawing), hand.restyle(words + drawing, None)):
        assert sorted([*edit.moved, *edit.removed]) == list(range(len(words)))
    with pytest.raises(VisavisError, match="no line of writing"):
        hand.beautify(drawing)


@pytest.mark.slow
def test_beautify_refuses_real_drawings_whose_parts_read_as_letters(data, hand):
    drawn = load_set(data / "ink/drawings/quickdraw_raw_train.npz")
    chosen = np.flatnonzero(np.isin(drawn.labels, ["mug", "cup", "coffee cup", "cow", "sun", "cookie", "trumpet"]))
    assert len(chosen) > 100
    for index in chosen:
        with pytest.raises(VisavisError, match=r"no line of writing|no letters"):
            hand.beautify([stroke.astype(float) for stroke in drawn.drawings[index]])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("RED", "dark green", "a dark green door, bored and dark green"),
        ("door", "gate", "a red gate, bored and red"),
        ("bored and", "", "a red door, red"),
    ],
)
def test_whole_words_are_replaced(hand, old, new, expected):
    page = printed("a red door, bored and red")
    assert hand.read(applied(page, hand.replace(page, old, new))) == expected


def test_an_edit_of_a_file_keeps_the_other_strokes_and_the_pen(tmp_path, capsys):
    strokes = Plane().lift([stroke / 100 for stroke in printed("the old house")], width_m=0.0007)
    strokes = [replace(stroke, colour=(200, 0, 0, 255)) for stroke in strokes]
    strokes[0] = replace(strokes[0], colour=(0, 0, 200, 255))
    before, after, first = tmp_path / "in.inkml", tmp_path / "out.inkml", len(printed("the"))
    save_ink(Ink(strokes), before)
    assert ink_command("edit", before, "--replace", "old", "brand new", "-o", after) == ink_command("read", after) == 0
    assert capsys.readouterr().out == "the brand new house\n"
    edited = load_ink(after).strokes
    for old, new in zip(strokes[:first], edited, strict=False):
        assert new.colour == old.colour and new.points == pytest.approx(old.points, abs=2e-5)
    assert {stroke.colour for stroke in edited[1:]} == {(200, 0, 0, 255)}
    assert np.concatenate([stroke.widths_m for stroke in edited]) == pytest.approx(0.0007, rel=0.05)


@pytest.mark.slow
def test_the_commands_work_together(tmp_path, capsys, monkeypatch):
    sample, note, restyled, neat = (tmp_path / name for name in ("me.inkml", "note.SVG", "other.inkml", "neat.svg"))
    save_ink(Ink(Plane().lift([stroke / 100 for stroke in printed("my own hand", 0.25)])), sample)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("good morning\r\nall of you\r\n".encode("utf-8-sig"))))
    assert ink_command("write", "-", "-o", note) == 0
    assert ink_command("edit", note, "--style", sample, "-o", restyled) == 0
    assert ink_command("beautify", restyled, "-o", neat) == ink_command("read", neat) == 0
    assert capsys.readouterr().out == "good morning\nall of you\n"

    (empty := tmp_path / "empty.inkml").touch()
    assert ink_command("read", empty) == 0
    for arguments, cause in (
        (["write", " ", "-o", neat], "empty"),
        (["write", "a", "--style", empty, "-o", neat], "empty.inkml: no letters"),
        (["edit", note, "-o", neat], "nothing to change"),
        (["edit", note, "--replace", "bad", "x", "-o", neat], "'bad' is not in the ink, which reads 'good morning"),
        (["beautify", note, "-o", note], "is also an input"),
    ):
        assert ink_command(*arguments) == 1 and cause in capsys.readouterr().err


def iam_files(text):
    points = ("".join(f'<Point x="{x:.0f}" y="{y:.0f}" time="1"/>' for x, y in s * 300) for s in printed(text))
    strokes = "".join(f'<Stroke colour="black">{each}</Stroke>' for each in points)
    line = f"<WhiteboardCaptureSession><StrokeSet>{strokes}</StrokeSet></WhiteboardCaptureSession>"
    form = f"OCR:\r\n\r\nthe prompt\r\n\r\nCSR:\r\n\r\nfirst line\r\n{text} \r\n"
    return {"a01-000u-02.xml": line.encode(), "a01-000u.txt": form.encode()}


def deepwriting_files(text):
    points, characters = [], []
    for count, character in enumerate(text):
        start = len(points)
        for stroke in printed(text[: count + 1])[len(printed(text[:count])) :]:
            events = [0, *[1] * (len(stroke) - 2), 2]
            points += [{"x": str(x), "y": y, "ev": ev, "ts": 0} for (x, y), ev in zip(stroke, events, strict=True)]
        characters.append({"char": character, "ranges": [list(range(start, len(points)))]})
    sample = {"word_ascii": text, "word_stroke": points, "user_id": 7, "is_char_segmentation_valid": True}
    return {"form.json": json.dumps({"sample0": sample | {"wholeword_segments": [{"chars": characters}]}}).encode()}


def filled(folder: Path, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def test_iam_and_deepwriting_are_read(tmp_path, hand):
    found = transcripts_in(filled(tmp_path, iam_files("a second one") | deepwriting_files("hat")))
    assert [(each.writer, each.text) for each in found] == [
        ("a01-000u", "a second one"),
        *(("7", text) for text in ("hat", "h", "a", "t")),
    ]
    assert [hand.read(each.strokes) for each in found[:2]] == ["a second one", "hat"]
    assert [len(each.strokes) for each in found[2:]] == [1, 1, 2]


@QUICK
@given(st.sampled_from([iam_files("l"), deepwriting_files("l")]), st.floats(0, 1), st.binary(max_size=3))
def test_damaged_corpora_are_read_or_refused(tmp_path_factory, files, share, noise):
    name, data = next(iter(files.items()))
    at = int(share * len(data))
    try:
        found = transcripts_in(
            filled(tmp_path_factory.mktemp("corpus"), files | {name: data[:at] + noise + data[at + 2 :]})
        )
    except VisavisError as error:
        assert name in str(error)
    else:
        assert all(np.isfinite(np.concatenate(each.strokes)).all() for each in found)


def test_sets_of_words_and_lines_are_read_but_not_those_kept_for_testing(tmp_path):
    strokes = printed("two words")
    arrays = {"points": np.concatenate(strokes), "stroke_offsets": np.cumsum([0, *map(len, strokes)])}
    arrays |= {"sample_offsets": [0, len(strokes)], "labels": [0], "label_names": ["two words"]}
    for name in ("my_lines", "my_lines_test", "drawings"):
        np.savez(tmp_path / name, **arrays, writers=[0], writer_names=["me"])
    assert [(t.writer, t.text, len(t.strokes)) for t in transcripts_in(tmp_path)] == [("me", "two words", len(strokes))]


def test_weights_of_the_earlier_design_are_refused(tmp_path):
    (tmp_path / "ink_reader.onnx").touch()
    np.savez(tmp_path / "ink_reader.npz", odds=np.zeros((27, 27, 27)))
    with pytest.raises(VisavisError, match="train them again"):
        Handwriting(tmp_path)


def test_pickles_and_unlabelled_ink_are_refused(tmp_path):
    with pytest.raises(VisavisError, match="truth annotations"):
        train_handwriting(tmp_path, tmp_path, 1, print)
    np.savez(pickled := tmp_path / "deepwriting_training.npz", strokes=np.array([[], [1]], object))
    for attempt in (lambda: train_handwriting(tmp_path, tmp_path, 1, print), lambda: load_set(pickled)):
        with pytest.raises(VisavisError, match="pickled"):
            attempt()


@pytest.mark.slow
def test_training_on_ones_own_ink_makes_it_the_default_and_forgets_nothing(tmp_path, hand):
    (data := tmp_path / "data").mkdir(), (out := tmp_path / "out").mkdir()
    strokes = Plane().lift([stroke / 100 for stroke in printed(PANGRAM, width=1.5)])
    save_ink(Ink(strokes, [Label(PANGRAM, tuple(range(len(strokes))))]), data / "mine.inkml")
    train_handwriting(data, out, 1.0, lambda stage, share: None)
    trained = Handwriting(out)
    assert trained.read(printed("ZEBRA 2468")) == "ZEBRA 2468"
    ours, shipped = (bounds(each.write("abundance"))[1][0] for each in (trained, hand))
    assert ours > 1.1 * shipped
    assert (out / "ink_reader.onnx").read_bytes() != asset("ink_reader.onnx").read_bytes()
