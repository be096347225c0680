"""Writes PDF: a page for each sheet of ink, over its slide, and then a chat.

Letters are drawn as outlines, since they are shaped here in whatever fonts the machine has. An invisible copy of each
line lies over them, so that text can be searched and copied.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import uharfbuzz as hb

from ..text import reads_leftward, shaped, visual_order, wrapped_lines
from .lettering import box_axes, box_width_m, letter_colour, note_paper, paint_level, text_lines
from .shapes import glyph_shapes
from .slide_pictures import jpeg_size, sheet_size_m
from .stroke import BOARD_SIZE_M, Colour, Ink, Stroke, bounds, facing_front, is_sheet, paper_for, sheet_order

POINTS_PER_M, MARGIN = 660, 1.1
CHAT_PAGE, CHAT_MARGIN, CHAT_EM, CHAT_LINE = (595, 842), 56, 11, 15  # in points
WIDTH_STEP = 0.1  # in points
GREY, DARK = (110, 116, 128, 255), (20, 22, 26, 255)
ChatLine = tuple[str, str, str]  # the time, the name and the message


class PdfWriter:
    def __init__(self) -> None:
        self._objects: list[bytes] = [b""] * 3  # the catalogue, the list of pages, and the resources that all share
        self._pages: list[int] = []
        self._drawn: dict[tuple[hb.Font, int] | bytes, int] = {}  # glyphs and pictures, with their objects
        self._opacities: set[int] = set()
        self._codes: dict[str, int] = {}

    def add_ink(self, ink: Ink) -> None:
        """A page for each anchor. Ink that is not on a sheet is seen from its front, and fitted to the page."""
        ordered = sorted(ink.strokes, key=lambda stroke: sheet_order(stroke.anchor))
        for anchor, group in groupby(ordered, key=lambda stroke: stroke.anchor):
            strokes, picture = list(group), ink.pictures.get(anchor)
            size_m = sheet_size_m(*jpeg_size(picture)) if picture else BOARD_SIZE_M
            strokes = strokes if is_sheet(anchor) else facing_front(strokes)
            low, high = bounds(strokes)[:, :2]
            if is_sheet(anchor):  # ink may stray over the edge
                low, high = np.minimum(low, -size_m / 2), np.maximum(high, size_m / 2)
            scale = POINTS_PER_M * (size_m / np.maximum(high - low, 1e-6)).min() / (1 if is_sheet(anchor) else MARGIN)
            size = size_m * POINTS_PER_M
            origin = size / 2 - scale * (low + high) / 2
            content = [f"{_colour(paper_for(strokes))} 0 0 {_numbers(size)} re f 1 J 1 j"]
            if picture:
                place = _numbers([scale * size_m[0], 0, 0, scale * size_m[1], *(origin - scale * size_m / 2)])
                content.append(f"q {place} cm /X{self._picture(picture)} Do Q")
            notes, levels = list[Stroke](), {}
            for stroke in strokes:
                levels[stroke] = paint_level(stroke, notes)
                notes += [stroke] * bool(stroke.text and stroke.text.note)
            for stroke in sorted(strokes, key=levels.__getitem__):
                content += self._stroke(stroke, scale, origin)
            self._add_page(size, content)

    def add_chat(self, title: str, chat: Sequence[ChatLine]) -> None:
        width, height = CHAT_PAGE
        room, rows = width - 2 * CHAT_MARGIN, [(title, DARK, 1.5)] * bool(chat)
        for time, name, text in chat:
            rows += [("", DARK, 0.5), (f"{name}  {time}", GREY, 0.85)]
            rows += [(line, DARK, 1) for line in wrapped_lines(text, CHAT_EM, room)]
        content, y = list[str](), float(height - CHAT_MARGIN)
        for line, colour, size in rows:
            if (y := y - size * CHAT_LINE) < CHAT_MARGIN:
                self._add_page(CHAT_PAGE, content)
                content, y = [], height - CHAT_MARGIN - size * CHAT_LINE
            x = CHAT_MARGIN + (room - size * CHAT_EM * shaped(line)[1]) * (size == 1 and reads_leftward(line))
            content.append(self._line(line, colour, [size * CHAT_EM, 0, 0, size * CHAT_EM, x, y]))
        if content:
            self._add_page(CHAT_PAGE, content)

    def finished(self) -> bytes:
        if not self._pages:
            self._add_page(BOARD_SIZE_M * POINTS_PER_M, [])
        forms = " ".join(f"/X{number} {number} 0 R" for number in self._drawn.values())
        states = " ".join(f"/A{level} << /CA {level / 255:.3f} /ca {level / 255:.3f} >>" for level in self._opacities)
        kids = " ".join(f"{number} 0 R" for number in self._pages)
        self._objects[:3] = (
            b"<< /Type /Catalog /Pages 2 0 R >>",
            f"<< /Type /Pages /Count {len(self._pages)} /Kids [{kids}] >>".encode(),
            f"<< /XObject << {forms} >> /ExtGState << {states} >> /Font << /F {self._font()} 0 R >> >>".encode(),
        )
        data, table = bytearray(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"), b"0000000000 65535 f \n"
        for number, body in enumerate(self._objects, 1):
            table += b"%010d 00000 n \n" % len(data)
            data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
        count = len(self._objects) + 1
        ending = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (count, len(data))
        return bytes(data + b"xref\n0 %d\n" % count + table + ending)

    def _stroke(self, stroke: Stroke, scale: float, origin: np.ndarray) -> Iterator[str]:
        points = stroke.points[:, :2] * scale + origin
        if stroke.text:
            yield from (each for paper in note_paper(stroke) for each in self._stroke(paper, scale, origin))
            right, down = axes = box_axes(stroke)[:, :2] * scale
            for line in text_lines(stroke) * bool(box_width_m(stroke)):
                place = [*right * line.em, *-down * line.em, *(points[0] + line.start @ axes)]
                yield self._line(line.words, letter_colour(stroke), place)
            return
        self._opacities.add(stroke.colour[3])
        yield f"/A{stroke.colour[3]} gs {_colour(stroke.colour)}"
        if stroke.rings:
            yield f"{' '.join(map(_path, np.split(points, stroke.rings[:-1])))} f*"
            return
        # PDF's lines have one width, so a stroke is cut where that changes, unless its joints would show through.
        widths = stroke.widths_m if stroke.colour[3] == 255 else np.full(len(points), stroke.widths_m.mean())
        steps, points = (widths * scale / WIDTH_STEP).round().clip(1), np.vstack([points, points[-1:]])
        starts = np.flatnonzero(np.diff(steps, prepend=-1))
        for start, end in zip(starts, [*starts[1:], len(steps)], strict=True):
            yield f"{steps[start] * WIDTH_STEP:.1f} w {_path(points[start : end + 1])} S"

    def _line(self, words: str, colour: Colour, place: Iterable[float]) -> str:
        """A line of text. `place` is the matrix from ems on its baseline to the page."""
        glyphs, width = shaped(words)
        if not width:
            return ""
        drawn = (f"q 1 0 0 1 {x:.3f} {y:.3f} cm /X{self._glyph(font, number)} Do Q" for font, number, x, y in glyphs)
        letters = visual_order(words)  # which is what readers expect
        codes = "".join(f"{self._codes.setdefault(letter, len(self._codes) + 1) % 2**16:04x}" for letter in letters)
        unseen = f"BT /F 1 Tf 3 Tr {200 * width / len(letters):.2f} Tz <{codes}> Tj ET"
        self._opacities.add(colour[3])
        return f"q /A{colour[3]} gs {_colour(colour)} {_numbers(place)} cm {' '.join(drawn)} {unseen} Q"

    def _glyph(self, font: hb.Font, number: int) -> int:
        if (font, number) not in self._drawn:
            rings = " ".join(_path(ring * (1000, -1000)) for shape in glyph_shapes(font, number) for ring in shape)
            facts = "/Subtype /Form /BBox [-4000 -4000 9000 4000] /Matrix [.001 0 0 .001 0 0] /Resources << >>"
            self._drawn[font, number] = self._add_stream(rings and f"{rings} f*", facts)
        return self._drawn[font, number]

    def _picture(self, jpeg: bytes) -> int:
        if jpeg not in self._drawn:
            facts = b"/Subtype /Image /Width %d /Height %d /ColorSpace /DeviceRGB /BitsPerComponent 8" % jpeg_size(jpeg)
            self._drawn[jpeg] = self._add(_stream(jpeg, facts + b" /Filter /DCTDecode"))
        return self._drawn[jpeg]

    def _font(self) -> int:
        """A font that is never seen, whose letters are half an em wide, and the map from its codes to Unicode."""
        pairs = [f"<{code:04x}> <{each.encode('utf-16-be', 'replace').hex()}>" for each, code in self._codes.items()]
        runs = (pairs[start : start + 100] for start in range(0, min(len(pairs), 2**16 - 100), 100))
        unicode_map = self._add_stream(
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /Text def /CMapType 2 def\n"
            "1 begincodespacerange <0000> <ffff> endcodespacerange\n"
            + "".join(f"{len(run)} beginbfchar {' '.join(run)} endbfchar\n" for run in runs)
            + "endcmap CMapName currentdict /CMap defineresource pop end end"
        )
        descriptor = self._add(
            b"<< /Type /FontDescriptor /FontName /Arial /Flags 32 /FontBBox [0 -200 500 800] /ItalicAngle 0"
            b" /Ascent 800 /Descent -200 /CapHeight 700 /StemV 80 >>"
        )
        inner = self._add(
            b"<< /Type /Font /Subtype /CIDFontType2 /BaseFont /Arial /DW 500 /FontDescriptor %d 0 R"
            b" /CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> >>" % descriptor
        )
        return self._add(
            b"<< /Type /Font /Subtype /Type0 /BaseFont /Arial /Encoding /Identity-H /DescendantFonts [%d 0 R]"
            b" /ToUnicode %d 0 R >>" % (inner, unicode_map)
        )

    def _add_page(self, size: Iterable[float], content: Sequence[str]) -> None:
        facts = f"/MediaBox [0 0 {_numbers(size)}] /Contents {self._add_stream(' '.join(content))} 0 R"
        self._pages.append(self._add(f"<< /Type /Page /Parent 2 0 R /Resources 3 0 R {facts} >>".encode()))

    def _add_stream(self, text: str, facts: str = "") -> int:
        return self._add(_stream(zlib.compress(text.encode()), f"{facts} /Filter /FlateDecode".encode()))

    def _add(self, body: bytes) -> int:
        self._objects.append(body)
        return len(self._objects)


def pdf_bytes(ink: Ink, chat: Sequence[ChatLine] = (), title: str = "Chat") -> bytes:
    writer = PdfWriter()
    writer.add_ink(ink)
    writer.add_chat(title, chat)
    return writer.finished()


def _stream(data: bytes, facts: bytes) -> bytes:
    return b"<< %s /Length %d >>\nstream\n%s\nendstream" % (facts, len(data), data)


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.2f}" for value in values)


def _colour(colour: Colour) -> str:
    levels = " ".join(f"{level / 255:.3f}" for level in colour[:3])
    return f"{levels} rg {levels} RG"


def _path(points: np.ndarray) -> str:
    first, *rest = map(_numbers, points.tolist())
    return f"{first} m {' l '.join(rest)} l"
