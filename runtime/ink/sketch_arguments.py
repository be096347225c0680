"""The arguments of the `ink` commands that use CoSE and Sketch-RNN. Only the standard library is imported."""

import argparse
from collections.abc import Callable
from pathlib import Path

_GLYPHS = "an ink file or a folder; with --data, also an alphabet or a character, such as Greek/character03"


def add(commands: argparse._SubParsersAction) -> None:
    def command(name: str, module: str, summary: str, out: str = "the ink file or .png to write") -> Callable:
        parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        parser.set_defaults(run=f"ink.{module}:{name}_command")
        parser.add_argument("-o", "--out", type=Path, required=name != "similar", metavar="OUT", help=out)
        parser.add_argument("--weights", type=Path, metavar="FOLDER", help="use what `visavis train` wrote there")
        if module == "glyph_commands":
            parser.add_argument("--data", type=Path, metavar="DIR", help="Omniglot, or a folder of ink files")
        if name in ("complete", "sample", "map"):
            parser.add_argument("--seed", type=_from(0, 2**32 - 1), default=0, metavar="N", help="for another result")
        return parser.add_argument

    option = command("complete", "drawing_commands", "finish a drawing or a diagram")
    option("file", type=Path, metavar="FILE")
    option("--strokes", type=_from(1, 100), metavar="N", help="add N strokes (default: until it looks finished)")

    command("tidy", "drawing_commands", "take the wobble out of every stroke")("file", type=Path, metavar="FILE")

    option = command("trace", "drawing_commands", "turn a picture of a glyph or a sketch into strokes")
    option("picture", type=Path, metavar="PICTURE", help="a scan, a photograph or a screenshot")

    option = command("sample", "glyph_commands", "invent glyphs")
    option("--like", metavar="GLYPH", help=f"vary this glyph: {_GLYPHS}")
    option("--count", type=_from(1, 1000), default=40, metavar="N", help="(default: 40)")
    option("--temperature", type=_from(0.0, 2.0), default=0.3, metavar="T", help="higher is wilder (default: 0.3)")

    option = command("interpolate", "glyph_commands", "draw the glyphs that lie between others")
    option("glyphs", nargs="+", metavar="GLYPH", help=_GLYPHS)
    option("--steps", type=_from(2, 100), default=10, metavar="N", help="glyphs in each row (default: 10)")

    option = command("similar", "glyph_commands", "list the glyphs most like one", "also draw them there")
    option("glyph", metavar="GLYPH", help=_GLYPHS)
    option("among", nargs="*", metavar="AMONG", help="where to look (default: all of --data)")
    option("--count", type=_from(1, 1000), default=9, metavar="N", help="(default: 9)")

    option = command("map", "glyph_commands", "draw t-SNE maps of characters and of strokes", "the .png to write")
    option("glyphs", nargs="*", metavar="GLYPHS", help=f"{_GLYPHS} (default: five alphabets of --data)")

    option = command("redraw", "glyph_commands", "redraw characters with another alphabet's strokes")
    option("glyphs", nargs="+", metavar="GLYPHS", help=_GLYPHS)
    option("--with", dest="alphabet", required=True, metavar="ALPHABET", help="whose strokes to use, named likewise")


def _from(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := type(least)(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number
