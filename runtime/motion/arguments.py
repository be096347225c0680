"""The `visavis motion` commands' arguments. Only the standard library is imported."""

import argparse
from pathlib import Path

LONGEST_LEAD_MS, LONGEST_CONTINUATION_S = 1000, 600


def add(commands: "argparse._SubParsersAction") -> None:
    parser = commands.add_parser("motion", help="predict, continue or complete the motion in a BVH file")
    tasks = parser.add_subparsers(dest="task", required=True, metavar="TASK")

    def task(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        own = tasks.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        own.add_argument("file", type=Path, metavar="IN.bvh", help="a humanoid on any skeleton, which OUT keeps")
        own.add_argument("-o", "--out", type=Path, required=True, metavar="OUT.bvh")
        own.add_argument("--weights", type=Path, metavar="FOLDER", help="from `visavis train` (default: the shipped)")
        own.set_defaults(run=f"motion.commands:{function}")
        return own

    predict = task("predict", "predict", "predict each frame from the frames up to MS before it")
    predict.add_argument(
        "--lead", type=float, default=100, metavar="MS", help=f"up to {LONGEST_LEAD_MS} (default: 100)"
    )
    carry_on = task("continue", "carry_on", "write the file's frames, and then how the motion might go on")
    carry_on.add_argument(
        "--seconds", type=float, default=5, metavar="N", help=f"up to {LONGEST_CONTINUATION_S} (default: 5)"
    )
    task("complete", "complete", "make the whole body from the file's head and hands alone")
