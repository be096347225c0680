"""The `export` command's arguments."""

import argparse


def add(commands: "argparse._SubParsersAction") -> None:
    summary = "convert an avatar, a recording or ink; OUT's suffix picks the format"
    parser = commands.add_parser("export", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.add_argument("file", metavar="FILE", help="an avatar, a .rec, or ink (.ink, .inkml, .svg, .ndjson, .tilt)")
    formats = "avatar: .glb, .vrm; recording: .glb, .bvh, .csv, .mp4, .mkv, .mov; ink: .ink, .inkml, .svg, .png, .glb"
    parser.add_argument("-o", "--out", required=True, metavar="OUT", help=formats)
    parser.set_defaults(run="exporting:command")
