"""Ink files of every format: the samples, round trips, odd files and hostile ones."""

import json
from contextlib import closing
from xml.etree import ElementTree

import cv2
import numpy as np
import pygltflib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.ink_files import BOTH, ELL, HABITS, HIDING, INKML, LINE, RED, SEEDS, SHOWN, SKETCH, SVG, drawing, tilt
from visavis.capture.video.slides import Slides
from visavis.runtime.cli import main
from visavis.scene.errors import VisavisError
from visavis.scene.ink.files import READABLE, WRITABLE, load_ink, save_ink
from visavis.scene.ink.gltf import tube
from visavis.scene.ink.inkml import decode_trace
from visavis.scene.ink.picture import ink_picture
from visavis.scene.ink.stroke import BOARD, PIXEL_M, Ink, Label, Plane, Stroke, bounds
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.text import font_for, own_font


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ink")


def read(folder, suffix, content):
    (path := folder / f"given{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_ink(path)


def pixels(ink):
    return [line / PIXEL_M for line in Plane.of(ink.strokes).flatten(ink.strokes)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strokes", "aspect"),
    [
        ("office_ink1.inkml", 13, 2.3),
        ("office_ink2.inkml", 7, 10),
        ("omniglot_paths.svg", 272, 4),
        ("quickdraw_raw.ndjson", 60, 1.33),
        ("quickdraw_simplified.ndjson", 60, 1.33),
        ("perfect_freehand_outline.svg", None, 1.95),
        ("sketch1.tilt", 5, 0.7),
    ],
)
def test_each_sample_opens_in_its_shape_and_looks_the_same_as_svg(data, folder, name, strokes, aspect):
    ink = load_ink(data / "ink/samples" / name)
    assert len(ink.strokes) == (strokes or len(ink.strokes))
    picture = ink_picture(ink.strokes, (500, 400))
    rows, columns = np.nonzero(picture.min(axis=2) < 200)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(aspect, rel=0.15)
    save_ink(ink, folder / "again.svg")
    assert cv2.absdiff(ink_picture(load_ink(folder / "again.svg").strokes, (500, 400)), picture).mean() < 0.5


@pytest.mark.parametrize("suffix", [".ink", ".inkml", ".SVG"])
def test_a_round_trip_keeps_the_layout_widths_colour_and_words(folder, suffix):
    save_ink(drawing(), path := folder / f"trip{suffix}")
    ink = load_ink(path)
    shift = pixels(ink)[0][0] - ELL[0][0] if suffix == ".SVG" else 0  # an SVG's origin is its page's corner
    for line, stroke, original, before in zip(pixels(ink), ink.strokes, ELL, drawing().strokes, strict=True):
        assert np.allclose(line - shift, original, atol=0.01) and stroke.colour == RED
        assert np.allclose(stroke.widths_m, before.widths_m, rtol=1e-3)
    assert [(label.text[:-1], label.strokes) for label in ink.labels] == [("</title><script>&é", (0, 1))]


@given(st.floats(-3.1, 3.1), st.floats(-0.9, 0.9), st.floats(-0.8, 0.8))
def test_the_plane_is_upright_and_unmirrored_from_wherever_it_was_written(yaw, pitch, aside):
    turn = from_vectors(np.array([0, yaw, 0])) @ from_vectors(np.array([pitch, 0, 0]))
    view = turn @ from_vectors(np.array([0.2, aside, 0]))
    strokes = [Stroke(RigidPose(turn, np.ones(3)).apply(s.points), s.widths_m, view=view) for s in drawing().strokes]
    plane = Plane.of(strokes)
    lines = plane.flatten(strokes)
    assert np.allclose(np.concatenate(lines) - lines[0][0], (np.concatenate(ELL) - ELL[0][0]) * PIXEL_M, atol=1e-6)
    assert np.allclose(plane.lift(lines)[0].points, strokes[0].points, atol=1e-6)


def test_ink_of_several_anchors_is_set_side_by_side():
    first = drawing().strokes[0]
    picture = ink_picture([first, Stroke(first.points, first.widths_m, (0, 0, 255, 255), anchor=BOARD)], (200, 100))
    assert (picture[:, :100] == RED[:3]).all(axis=2).any() and (picture[:, 100:] == (0, 0, 255)).all(axis=2).any()


def test_differences_as_the_inkml_standard_works_them():
    text = "1125 18432,'23'43,\"7\"-8,3-5,7 -3,6 2,6 8,3 6 T,2 4*T,3 6,3-6 F F"
    assert decode_trace(text, 4)[[2, 3, 7, 10]].tolist() == [
        [1178, 18510, 0, 0], [1211, 18540, 0, 0], [1404, 18676, 1, 0], [1584, 18823, 0, 0],
    ]  # fmt: skip


def test_inkml_contexts_brushes_views_and_truth(folder):
    ink = read(folder, ".inkml", INKML.format("""
        <definitions><brush xml:id="b"><brushProperty name="color" value="#0000FF"/>
            <brushProperty name="transparency" value="155"/><brushProperty name="width" value="3" units="mm"/></brush>
          <context xml:id="c" brushRef="#b"><traceFormat><channel name="T"/><channel name="X" units="cm"/>
            <channel name="Y" units="cm" orientation="-ve"/></traceFormat></context>
          <trace xml:id="unused">9 9</trace></definitions>
        <trace id="0">96 0, 0 96,</trace><trace type="penUp">1 1</trace><trace/>
        <traceGroup contextRef="#c"><annotation type="truth">hi</annotation><trace>100 1 2, 350 3 4</trace>
          <traceView traceDataRef="0"/><traceView traceDataRef="other.inkml#x"/></traceGroup>"""))  # fmt: skip
    plain, styled = ink.strokes
    assert np.allclose(plain.points, [[0.0254, 0, 0], [0, -0.0254, 0]]) and ink.labels == [Label("hi", (0, 1))]
    assert np.allclose(styled.points[:, :2], [[0.01, 0.02], [0.03, 0.04]]) and styled.times_s.tolist() == [0, 0.25]
    assert styled.colour == (0, 0, 255, 100) and np.allclose(styled.widths_m, 0.003)


@pytest.mark.parametrize(("rule", "middle"), [("nonzero", 0), ("evenodd", 255)])
def test_svg_fills_follow_their_rule(folder, rule, middle):
    star = f'<rect width="100" height="100" fill="white"/><path fill-rule="{rule}" d="M50 0 79 90 2 35H98L21 90z"/>'
    assert ink_picture(read(folder, ".svg", SVG.format(star)).strokes, (99, 99))[52, 49, 0] == middle


def test_svg_styles_uses_and_hidden_parts(folder):
    ink = read(folder, ".svg", SVG.format("""
        <symbol id="s" overflow="visible"><circle class="a" r="5"/></symbol>
        <use href="#s" x="20" y="30" transform="scale(2)"/>
        <mask><rect width="9" height="9"/></mask><rect width="9" height="9" display="none"/>
        <image href="missing.png"/><use href="xs"/><style>.a {fill: none; stroke: url(#g)}</style>
        <linearGradient id="g"><stop stop-color="lime"/></linearGradient>"""))  # fmt: skip
    (line,), (stroke,) = pixels(ink), ink.strokes
    assert np.allclose(np.hypot(*(line - (40, 60)).T), 10, atol=0.01)
    assert stroke.colour == (0, 255, 0, 255) and np.allclose(stroke.widths_m, 2 * PIXEL_M)


@pytest.mark.parametrize("habit", HABITS)
def test_svg_as_editors_style_it(folder, habit):
    (stroke,) = (ink := read(folder, ".svg", SVG.format(HABITS[habit]))).strokes
    assert np.allclose(pixels(ink), [[(10, 10), (50, 10)]])
    assert stroke.colour == (255, 0, 0, 255) and np.allclose(stroke.widths_m, 2 * PIXEL_M)


def test_illustrators_entities_and_an_icons_size_in_ems(folder):
    ink = read(folder, ".svg", f"""
        <!DOCTYPE svg [<!ENTITY ns_svg "http://www.w3.org/2000/svg"><!ENTITY st0 "stroke:#F00;">]>
        <svg xmlns="&ns_svg;" viewBox="0 0 64 64" width="2em" height="2em">
        {LINE.format('style="&st0;"')}</svg>""")  # fmt: skip
    assert np.allclose(pixels(ink), [[(5, 5), (25, 5)]]) and ink.strokes[0].colour == (255, 0, 0, 255)


@pytest.mark.parametrize(
    "text",
    [
        '<text><title>tip</title><tspan x="5" y="20">H<tspan>H</tspan> H</tspan><tspan x="5" y="40">H</tspan></text>',
        '<text x="5" y="4" dy="1em">H<tspan>H</tspan> H<tspan x="5" dy="1.25em">H</tspan></text>',
        '<flowRoot><flowRegion><rect x="5" y="4" width="90" height="90"/></flowRegion>'
        "<flowPara>H<flowSpan>H</flowSpan> H</flowPara><flowPara>H</flowPara></flowRoot>",
    ],
)
def test_svg_text_keeps_its_words_and_lines(folder, text):
    ink = read(folder, ".svg", SVG.format(text))
    plain = read(folder, ".svg", SVG.format('<text x="5" y="20">HH H</text><text x="5" y="40">H</text>'))
    assert [label.text for label in ink.labels] == ["HH H", "H"]
    assert np.allclose(np.concatenate(pixels(ink)), np.concatenate(pixels(plain)))


def test_a_long_line_of_text_keeps_its_letters_holes(folder):
    ink = read(folder, ".svg", f"<svg><text>{'o ' * 1200}</text></svg>")
    assert [len(stroke.rings) for stroke in ink.strokes] == [2] * 1200


@pytest.mark.parametrize(("declared", "saved"), [("UTF-8", "utf-16"), ("utf-16", "utf-8"), ("ISO-8859-1", "latin-1")])
def test_xml_is_read_in_the_encoding_that_it_was_saved_in(folder, declared, saved):
    body = INKML.format('<annotation type="truth">é</annotation><trace>1 1</trace>')
    ink = read(folder, ".inkml", f'<?xml version="1.0" encoding="{declared}"?>\r\n{body}'.encode(saved))
    assert ink.labels == [Label("é", (0,))]


def test_an_inkml_group_may_have_the_number_of_a_trace(folder):
    group = '<traceGroup xml:id="0"><annotation type="truth">a</annotation><traceView traceDataRef="0"/></traceGroup>'
    assert read(folder, ".inkml", INKML.format(f'<trace id="0">1 1</trace>{group}')).labels == [Label("a", (0,))]


def test_text_stays_text(folder):
    ink = read(
        folder, ".svg", SVG.format('<text x="5" y="50" font-size="20">a &lt;b&gt; <tspan>&amp; c</tspan></text>')
    )
    save_ink(ink, folder / "text.svg")
    root = ElementTree.parse(folder / "text.svg").getroot()
    (text,) = root.findall(".//{*}text")
    assert text.text == "a <b> & c" and not root.findall(".//{*}path")
    assert [float(text.get(name)) for name in ("x", "y", "font-size")] == pytest.approx([5, 50, 20], abs=0.1)


@pytest.mark.parametrize("way", HIDING)
def test_what_an_svg_hides_is_left_out(folder, way):
    ink, plain = (read(folder, ".svg", SVG.format(body)) for body in (HIDING[way], SHOWN))
    strokes = ink.strokes[: -1 if way == "a box on top" else None]
    assert [label.text for label in ink.labels] == ["ok"] and len(strokes) == 2
    assert np.allclose(bounds(strokes), bounds(plain.strokes), atol=0.01 * PIXEL_M)


def test_what_is_partly_hidden_is_cut_and_loses_its_label(folder):
    body = '<text x="80" y="20" aria-label="a pin">Hi secret</text><path d="M50 50H150" stroke="red"/>'
    ink = read(folder, ".svg", SVG.format(body + '<path d="M0 0V100" stroke="red"/><circle cx="100" cy="80" r="9"/>'))
    assert not ink.labels and max(line[:, 0].max() for line in pixels(ink)) == pytest.approx(100, abs=0.01)
    assert [np.ptp(line, axis=0).round().tolist() for line in pixels(ink)[-3:]] == [[50, 0], [0, 100], [9, 18]]
    with pytest.raises(VisavisError, match="clip-path: inset"):
        read(folder, ".svg", SVG.format(f'<g style="clip-path: inset(50%)">{BOTH}</g>'))


def test_strokes_inside_a_round_clip_stay_as_they_are(data, folder):
    lines = "".join(f'<path d="{d}" fill="none" stroke="red"/>' for d in ("M30 50H70H40V60z", "M50 50h0", "M40 40H60"))
    lines += (data / "failing/sentence_b.svg").read_text().partition(">")[2].removesuffix("\n").removesuffix("</svg>")
    clipped = f'<svg><clipPath id="c"><circle r="2000"/></clipPath><g clip-path="url(#c)">{lines}</g></svg>'
    plain, inside = (np.concatenate(pixels(read(folder, ".svg", each))) for each in (f"<svg>{lines}</svg>", clipped))
    assert np.array_equal(plain, inside)


def test_files_that_were_once_misread(data):
    def labels(name):
        ink = load_ink(data / "failing" / name)
        return {each.text: bounds(ink.strokes[n] for n in each.strokes)[:, :2] / PIXEL_M for each in ink.labels}

    assert [*labels("clipped.svg")] == ["public"] and [*labels("stray_byte.inkml")] == ["a \ufffd b"]
    boxes = labels("foreign_object.svg")
    assert np.allclose([boxes["Mermaid label"][0], boxes["on a path"][0]], [(21, -36), (21, -93)], atol=1)


def test_text_in_any_script_has_its_own_letters(folder):
    def shape(text):
        return np.concatenate(pixels(read(folder, ".svg", f"<svg><text>{text}</text></svg>"))).tobytes()

    if font_for("ש") is own_font():
        pytest.skip("needs fonts: apt install fonts-noto-core")
    assert len({shape(text) for text in ("של", "ום", "مر", "حب", "??")}) == 5


def test_a_sketch_is_right_handed_and_in_metres(folder):
    (stroke,) = read(folder, ".tilt", tilt(SKETCH)).strokes
    assert np.allclose(stroke.points, [[0.1, 0.2, -0.3], [0.4, 0.5, -0.6]]) and np.allclose(stroke.widths_m, 0.1)
    assert stroke.colour == (255, 0, 0, 255) and stroke.times_s.tolist() == [0, 0.25]


@pytest.mark.parametrize("suffix", [".inkml", ".svg", ".ndjson"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(folder, suffix, encoding):
    saved = (SEEDS[suffix].decode().replace("\n", "\r\n") + "\r\n\r\n").encode(encoding)
    assert np.array_equal(
        bounds(read(folder, suffix, saved).strokes), bounds(read(folder, suffix, SEEDS[suffix]).strokes)
    )


@pytest.mark.slow
@pytest.mark.parametrize("strokes", [slice(0), slice(1, 2), slice(3)], ids=["empty", "dot", "all"])
def test_every_format_is_written_of_nothing_a_dot_and_repeated_points(folder, strokes):
    ink = Ink(drawing().strokes[strokes])
    for suffix in WRITABLE:
        save_ink(ink, path := folder / f"odd{suffix}")
        if suffix in READABLE:
            assert len(load_ink(path).strokes) == len(ink.strokes)
        elif suffix == ".png":
            assert (cv2.imread(str(path)) == RED[2::-1]).all(axis=2).any() == bool(ink.strokes)
        elif suffix == ".pdf":
            with closing(Slides(path)) as pages:
                assert len(pages) == 1 and (pages.page(0) == RED[:3]).all(axis=2).any() == bool(ink.strokes)
        else:
            model = pygltflib.GLTF2().load(str(path))
            assert len(model.meshes) == bool(ink.strokes)
            for accessor in model.accessors[:1]:
                assert np.allclose([accessor.min, accessor.max], bounds(ink.strokes), atol=2 * PIXEL_M)
    assert not any(read(folder, suffix, b"\n").strokes for suffix in READABLE)


def test_a_tube_is_closed_and_faces_outward():
    turns = np.linspace(0, 9, 200)
    points = np.stack([np.cos(turns), np.sin(turns), turns / 4], axis=1)
    vertices, faces = tube(Stroke(points, np.full(200, 0.1)))
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(0.9 * np.pi * 0.05**2 * length, rel=0.03)


LAUGHS = '<!DOCTYPE r [<!ENTITY a "aaaa">' + "".join(
    f'<!ENTITY {chr(98 + n)} "{f"&{chr(97 + n)};" * 10}">' for n in range(9)
)
USES = "".join(f'<g id="g{n + 1}">' + f'<use href="#g{n}"/>' * 10 + "</g>" for n in range(9))
VIEWS = "".join(
    f'<traceGroup id="g{n + 1}">' + f'<traceView traceDataRef="g{n}"/>' * 10 + "</traceGroup>" for n in range(9)
)
TANGLE = " ".join(f"{np.cos(n * 3.1415):.5f},{np.sin(n * 3.1415):.5f}" for n in range(20_000))
BAD = {
    "entities": (".svg", lambda: LAUGHS + "]>" + SVG.format("&j;")),
    "declares XML": (".inkml", lambda: '<!DOCTYPE i [<!ENTITY e SYSTEM "given.svg">]>' + INKML.format("&e;")),
    "that are long": (".svg", lambda: f'<!DOCTYPE r [<!ENTITY a "{"a" * 200}">]>' + SVG.format("&a;" * 100_000)),
    "style rules": (".svg", lambda: SVG.format(f"<style>g{{transform:{'scale(1)' * 9000}}}</style>" + "<g/>" * 9000)),
    "style is nested": (".svg", lambda: SVG.format(f'<g style="fill:{"a(" * 5000}"/>')),
    "nested": (".svg", lambda: SVG.format("<g>" * 5000 + "</g>" * 5000)),
    "multiply": (".svg", lambda: SVG.format('<path id="g0" d="M0 0h1"/>' + USES)),
    "<use>": (".svg", lambda: SVG.format('<g id="a"><use href="#a"/></g>')),
    "too long": (".svg", lambda: SVG.format(f'<polyline points="{"1" * 100_000}"/>')),
    "tangled": (".svg", lambda: SVG.format(f'<polygon points="{TANGLE}"/>')),
    "without bound": (".inkml", lambda: INKML.format('<trace id="g0">1 1</trace>' + VIEWS)),
    "circle": (".inkml", lambda: INKML.format('<context id="c" contextRef="#c"/>')),
    "not a point": (".inkml", lambda: INKML.format("<trace>1 1, x y</trace>")),
    "out of range": (".inkml", lambda: INKML.format("<trace>1e999 1</trace>")),
    "1,000,000 points": (".inkml", lambda: INKML.format(f"<trace>{'1 1,' * 1_000_001}</trace>")),
    "root": (".svg", lambda: "<html/>"),
    "line 2": (".ndjson", lambda: '{"drawing": []}\r\n{"drawing": [[[1, 2], [3]]]}'),
    "line 1": (".ndjson", lambda: '{"x": ' + "[" * 100_000),
    "unpacks": (".tilt", lambda: tilt(bytes(65 * 2**20))),
    "cut short": (".tilt", lambda: tilt(SKETCH[:-4])),
    "64 MB": (".ndjson", lambda: bytes(64 * 2**20 + 1)),
    "newer": (".ink", lambda: b"VISAVINK\3\0\0\0"),
    "read as": (".txt", lambda: "a"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(folder, cause):
    suffix, content = BAD[cause]
    with pytest.raises(VisavisError, match=f"given{suffix}: .*{cause}"):
        read(folder, suffix, content())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [*SEEDS, "sketch", ".ink"])
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.text("0159-.e \"'#%x[],", max_size=3)), max_size=3))
def test_a_mangled_file_gives_sound_strokes_or_a_message(folder, suffix, changes):
    if suffix == ".ink":
        save_ink(drawing(), folder / "seed.ink")
    content = bytearray((folder / "seed.ink").read_bytes() if suffix == ".ink" else SEEDS.get(suffix, SKETCH))
    for share, length, text in changes:
        content[(at := int(share * len(content))) : at + length] = text.encode()
    try:
        ink = read(folder, ".tilt", tilt(bytes(content))) if suffix == "sketch" else read(folder, suffix, content)
    except VisavisError as error:
        assert str(error).count("\n") < 2
    else:
        assert all(stroke.sound for stroke in ink.strokes)


def test_export_converts_and_never_overwrites_its_input(folder, capsys):
    save_ink(drawing(), source := folder / "mine.svg")
    assert main(["export", str(source), "-o", str(folder / "mine.gltf")]) == 0
    assert json.loads((folder / "mine.gltf").read_text())["asset"]["version"] == "2.0"
    before = source.read_bytes()
    assert [main(["export", str(source), "-o", str(folder / name)]) for name in ("mine.svg", "a.tilt")] == [1, 1]
    assert source.read_bytes() == before and "also an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cover",
    [
        '<path d="M2 40H98V70H2Z"/>',
        '<rect x="2" y="40" width="96" height="30" rx="5"/>',
        '<line x1="2" y1="55" x2="98" y2="55" stroke="black" stroke-width="30"/>',
    ],
)
def test_text_under_any_opaque_shape_is_left_out(folder, cover):
    body = f'<text x="9" y="20" font-size="12">ok</text><text x="9" y="60" font-size="12">secret</text>{cover}'
    ink = read(folder, ".svg", SVG.format(body))
    assert [label.text for label in ink.labels] == ["ok"] and len(ink.strokes) == 3
