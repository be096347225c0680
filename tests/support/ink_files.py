"""Small ink files of every format."""

import io
import struct
import zipfile

import numpy as np
from visavis.scene.ink.stroke import PIXEL_M, Ink, Label, Plane, Stroke

ELL = [np.array([[10.0, 10], [10, 90], [60, 90]]), np.array([[80.0, 90]]), np.array([[90.0, 20], [90, 20], [99, 25]])]
RED = (200, 30, 40, 255)
INKML = '<ink xmlns="http://www.w3.org/2003/InkML">{}</ink>'
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="100" height="100">{}</svg>'


def drawing():
    lines = Plane().lift([line * PIXEL_M for line in ELL])
    strokes = [Stroke(each.points, np.linspace(2, 5, len(each.points)) * PIXEL_M, RED) for each in lines]
    return Ink(strokes, [Label("</title><script>&é\x01", (0, 1))])


def tilt(sketch, packing=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", packing) as archive:
        archive.writestr("data.sketch", sketch)
    return b"tilT\x10\0\1\0" + bytes(8) + file.getvalue()


SKETCH = (
    struct.pack("<5I", 0xC576A5CD, 5, 0, 0, 1)
    + struct.pack("<I5f2IIfI", 0, 1, 0, 0, 1, 0.5, 3, 3, 0, 2.0, 2)
    + struct.pack("<8fI8fI", 1, 2, 3, 0, 0, 0, 1, 1, 500, 4, 5, 6, 0, 0, 0, 1, 1, 750)
)
SEEDS = {
    ".inkml": INKML.format('<brush xml:id="b"><brushProperty name="width" value="2" units="mm"/></brush>'
                           "<trace brushRef='#b'>1 2,'3'4,\"1\"-1,* *</trace>").encode(),
    ".svg": SVG.format('<g id="g" transform="scale(2)" opacity=".5"><path d="M1 1C2 5 4 4 9 1A3 3 0 0 1 4 9z" '
                       'stroke="red"/></g><use href="#g" x="4"/><text x="1" font-size="9">a'
                       '<tspan x="1" dy="1em" style="fill:rgb(9 0 0)">b</tspan></text>'
                       '<style>g path{opacity:1}</style>').encode(),
    ".ndjson": b'{"word":"a","drawing":[[[1,2],[3,4],[0,9]]]}\n{"drawing":[[[5],[5]]]}',
    ".tilt": tilt(SKETCH, zipfile.ZIP_STORED),
}  # fmt: skip
LINE = '<path d="M10 10H50" fill="none" {}/>'
HABITS = {
    "a namespace of the editor's": '<x:rect xmlns:x="urn:x" width="5" height="5"/><metadata><text>no</text></metadata>'
    + LINE.format('stroke="red" stroke-width="2"'),
    "inherit": '<g stroke="red" stroke-width="2">' + LINE.format('stroke="inherit" opacity="inherit"') + "</g>",
    "nested selectors": "<style>/* a {b} */ #d g > .b {stroke: red !important} .b {stroke: blue; stroke-width: 2px}"
    + "#e .b, .b:hover {stroke-width: 9}</style><g id='d'><g>" + LINE.format('class="a b"') + "</g></g>",
    "a dark theme": "<style>path {stroke: red; stroke-width: 2}"
    + "@media (prefers-color-scheme: dark) {g {fill: white} path {stroke: white}}</style>" + LINE.format(""),
    "new colours": LINE.format('style="stroke: light-dark(rgb(255 0 0), #fff); stroke-width: var(--w, 2)"'),
    "ems": '<g font-size="50%">' + LINE.format('stroke="hsl(0 100% 50%)" stroke-width=".25em"') + "</g>",
    "a hairline": '<path d="M1 1H5" transform="scale(10)" stroke="red" stroke-width="2" '
    + 'vector-effect="non-scaling-stroke"/>',
    "a switch": "<switch><foreignObject/>" + LINE.format('stroke="red" stroke-width="2"') * 2 + "</switch>",
    "many classes": "<style>" + "".join(f".st{n}{{stroke:red;stroke-width:{n}}}" for n in range(900)) + "</style>"
    + LINE.format('class="st2"'),
}  # fmt: skip
SHOWN, SECRET = '<text x="5" y="20">ok</text>', '<text x="5" y="80">pin</text><path d="M5 70H40" stroke="red"/>'
TOP, ALL = '<rect width="100" height="50"/>', '<rect width="100" height="100" fill="white"/>'
BOTH, HTML = (
    SHOWN + SECRET,
    '<foreignObject x="5" y="4" width="90" height="30"><div xmlns="http://www.w3.org/1999/xhtml">',
)
HIDING = {
    "a clip": f'<clipPath id="c" fill="none">{TOP}</clipPath><g clip-path="url(#c)">{BOTH}</g>',
    "a round clip, by style": '<style>.a{clip-path:url("#c")}</style><clipPath id="c"><circle cx="9" cy="9" r="40"/>'
    f'</clipPath><g class="a">{BOTH}</g>',
    "a clip that moves": f'<defs><clipPath id="c"><use href="#r"/></clipPath><rect id="r" width="50" height="25"/>'
    f'<g id="b" transform="scale(.5) translate(0 -80)">{BOTH}</g></defs>'
    '<g transform="scale(2)"><clipPath id="d" transform="translate(0 -40)"><use href="#r"/></clipPath>'
    '<use href="#b" y="40" clip-path="url(#d)"/></g>',
    "by shares": '<clipPath id="c" clipPathUnits="objectBoundingBox"><rect x="-1" y="-1" width="3" height="1.5"/>'
    f'</clipPath><g clip-path="url(#c)">{BOTH}</g>',
    "an empty clip": f'<clipPath id="c"/>{SHOWN}<g clip-path="url(#c)">{SECRET}</g>',
    "mask": f'<mask id="m">{ALL}<rect y="50" width="100" height="50"/></mask><g mask="url(#m)" fill="blue">{BOTH}</g>',
    "a mask by opacity": f'<mask id="m" style="mask-type:alpha">{TOP}</mask><g mask="url(#m)">{BOTH}</g>',
    "a viewport": f'<svg height="50%">{BOTH}</svg>',
    "a placed viewport": f'<svg x="2" y="3" width="90" height="40"><g transform="translate(-2 -3)">{BOTH}</g></svg>',
    "a symbol": f'<symbol id="s" viewBox="0 0 200 100"><g transform="scale(2)">{BOTH}</g></symbol>'
    '<use href="#s" width="100" height="50"/>',
    "the page": f'{SHOWN}<g transform="translate(0 50)">{SECRET}</g>',
    "a box on top": f'{BOTH}<rect y="60" width="60" height="30" fill="#00f"/>',
    "page colour": f'<rect width="100" height="100" fill="navy"/>{SHOWN}<text x="5" y="80" fill="navy">pin</text>',
    "no opacity": f'{SHOWN}<g opacity="0.004">{SECRET}</g>',
    "a rule for screens": f'<style>@media screen {{.a {{display: none}}}}</style>{SHOWN}<g class="a">{SECRET}</g>',
    "no size": f'{SHOWN}<text x="5" y="80" font-size="0">pin</text>',
    "spans": '<text x="5" y="20">ok<tspan visibility="hidden">p</tspan><tspan opacity="0">i</tspan>'
    '<tspan fill="transparent">n</tspan><tspan fill-opacity="0">s</tspan><tspan font-size="0">!</tspan></text>',
    "HTML": f'{HTML}ok<b hidden="">p</b><i style="display:none">i</i><script>n</script><p>pin</p>'
    "</div></foreignObject>",
}  # fmt: skip
