"""The `export` command's arguments."""

import argparse


def add(commands: "argparse._SubParsersAction") -> None:
    summary = "convert an ink file or a recording; OUT's suffix picks the format"
    parser = commands.add_parser("export", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.add_argument("file", metavar="FILE", help="ink (.ink, .inkml, .svg, .ndjson, .tilt) or a .rec")
    formats = ".ink, .inkml, .svg, .png, .gltf or .glb for ink; .bvh for a recording's motion"
    parser.add_argument("-o", "--out", required=True, metavar="OUT", help=formats)
    parser.set_defaults(run="export:command")
