"""Targets for every format of ink."""

import numpy as np
from support.ink_files import HABITS, HIDING, INKML, SEEDS, SKETCH, SVG, drawing
from visavis.scene.ink.datasets import collect
from visavis.scene.ink.files import load_ink
from visavis.scene.ink.gltf import glb_bytes
from visavis.scene.ink.inkml import inkml_bytes
from visavis.scene.ink.journal import pack_stroke
from visavis.scene.ink.pdf import pdf_bytes
from visavis.scene.ink.picture import ink_picture
from visavis.scene.ink.slide_pictures import jpeg_of
from visavis.scene.ink.stroke import Stroke, Text
from visavis.scene.ink.svg_export import svg_bytes
from visavis.training.ink.transcripts import transcripts_in

from .cases import Target
from .containers import as_chunk, as_json, as_msgpack, as_npz, as_zip, joined

KEYS = [f"{number:016x}" for number in range(3)]
_SQUARE = np.array([[0, 0, 0], [0.1, 0, 0], [0.1, 0.1, 0], [0, 0.1, 0]])
_STROKES = [Stroke(_SQUARE, np.full(4, 0.01), times_s=np.arange(4.0)), Stroke(_SQUARE, np.zeros(4), rings=(4,))]
EDITS = dict(zip(KEYS, [*map(pack_stroke, _STROKES), None], strict=True))
_CONTEXTS = """<definitions><brush xml:id="b"><brushProperty name="color" value="#0000FF"/></brush>
<context xml:id="c" brushRef="#b"><inkSource><traceFormat><channel name="T" units="s"/><channel name="X" units="cm"/>
<channel name="Y" orientation="-ve"/><channel name="F" max="255"/></traceFormat><channelProperties>
<channelProperty channel="X" name="resolution" value="100" units="1/cm"/></channelProperties></inkSource></context>
</definitions><trace id="0">96 0, 0 96,</trace><traceGroup contextRef="#c"><annotation type="truth">hi</annotation>
<trace>100 1 2 9, 350 3 4 9</trace><traceView traceDataRef="0"/></traceGroup>"""
_SHAPES = """<symbol id="s" viewBox="0 0 9 9"><circle r="5"/></symbol><use href="#s" x="20" width="9" height="9"/>
<rect x="1" width="9" height="9" rx="2" fill="url(#g)" transform="rotate(3 1 1) skewX(9)"/><ellipse rx="3" ry="2"/>
<polyline points="1 2 3 4 9 1" stroke="red" stroke-dasharray="2 1"/><line x2="9" stroke="#123" stroke-width="1mm"/>
<svg x="5" width="50%" height="9" viewBox="0 0 1 1"><path d="m1 1q2 2 3 1t4 4s1 1 2 2v3h2z" fill-rule="evenodd"/></svg>
<path id="p" d="M5 50Q50 9 95 50"/><text><textPath href="#p" startOffset="9%">ab</textPath></text>
<linearGradient id="g"><stop stop-color="lime"/></linearGradient>"""


def use_ink(path):
    ink = load_ink(path)
    if ink.strokes:
        ink_picture(ink.strokes, (32, 32))
        (svg_bytes, inkml_bytes, glb_bytes, pdf_bytes)[path.stat().st_size % 4](ink)


def journals():
    labels = as_chunk(b"TEXT", as_msgpack([("a", KEYS[:1], False), ("b", KEYS[1:2], True)]))
    note = Stroke(_SQUARE[::-1], np.zeros(4), anchor="slide:a:1", rings=(4,), text=Text("a é", 0.2, note=True))
    picture = as_chunk(b"PICT", as_msgpack([note.anchor, jpeg_of(np.zeros((8, 8, 3), np.uint8))]))
    return [
        joined([b"VISAVINK\1\0\0\0", labels, as_chunk(b"EDIT", as_msgpack(EDITS))]),
        joined([b"VISAVINK\2\0\0\0", picture, as_chunk(b"EDIT", as_msgpack({KEYS[0]: pack_stroke(note)}))]),
    ]


def inkml_files():
    return [SEEDS[".inkml"], INKML.format(_CONTEXTS).encode(), inkml_bytes(drawing())]


def svg_files():
    bodies = _SHAPES, *HABITS.values(), *HIDING.values()
    return [SEEDS[".svg"], svg_bytes(drawing()), *(SVG.format(each).encode() for each in bodies)]


def quickdraw_files():
    drawn = as_json({"word": "a", "drawing": [[[1, 2], [3.5, 4], [0, 9]], [[5], [5]]]})
    return [SEEDS[".ndjson"], joined([drawn, b"\n", drawn])]


def sketches():
    place = [[0.0, 1.0, 2.0], [0.0, 0.6, 0.0, 0.8], 1.0]
    facts = as_json({"ThumbnailCameraTransformInRoomSpace": place, "SceneTransformInRoomSpace": place})
    return [as_zip({"data.sketch": SKETCH, "metadata.json": facts}, b"tilT\x10\0\1\0" + bytes(8))]


def sets():
    cuts = {"stroke_offsets": [0, 2, 4], "sample_offsets": [0, 1, 2]}
    names = {"labels": [0, 0], "label_names": ["a"], "writers": [0, -1], "writer_names": ["b"], "alphabet": ["c", "d"]}
    return [as_npz(points=_SQUARE[:, :2], **cuts, **names)]


def deepwriting_files():
    points = [{"x": 1.0, "y": 2.0, "ev": event} for event in (0, 1, 2, 0, 2)]
    words = [{"chars": [{"char": "a", "ranges": [[0, 1, 2]]}]}]
    sample = {"word_ascii": "a", "word_stroke": points, "is_char_segmentation_valid": True, "wholeword_segments": words}
    return [as_json({"sample0": sample})]


def use_iam(path):
    path.with_name("a01-000.txt").write_text("CSR:\n\nA line\n")
    transcripts_in(path.parent)


_IAM = b'<WhiteboardCaptureSession><Stroke><Point x="1" y="2"/><Point x="3" y="4"/></Stroke></WhiteboardCaptureSession>'
_OMNIGLOT = b"START\n1.5,-2,0\n3,4,9\nBREAK\n5,6,20\nBREAK\n"
TARGETS = {
    "ink": Target("case.ink", journals, use_ink),
    "inkml": Target("case.inkml", inkml_files, use_ink),
    "svg": Target("case.svg", svg_files, use_ink),
    "quickdraw": Target("case.ndjson", quickdraw_files, use_ink),
    "tilt": Target("case.tilt", sketches, use_ink),
    "ink-set": Target("case.npz", sets, lambda path: collect([path])),
    "omniglot": Target("character01/case.txt", lambda: [_OMNIGLOT], lambda path: collect([path])),
    "deepwriting": Target("case.json", deepwriting_files, lambda path: transcripts_in(path.parent)),
    "iam": Target("a01-000-01.xml", lambda: [_IAM], use_iam),
}
