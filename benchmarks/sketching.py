"""Prints the figures of docs/sketching.md."""

import argparse
from pathlib import Path

import sketching_cose
import sketching_glyphs
import torch

MODELS = {"cose": sketching_cose.measure, "sketch": sketching_glyphs.measure}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("data", type=Path, help="the folder of ink sets")
    parser.add_argument("--baselines", type=Path, metavar="FOLDER", help="train the baselines too, and keep them there")
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help="what `visavis train` wrote")
    parser.add_argument("--validation", action="store_true", help="measure on the part of training that is kept back")
    given = parser.parse_args()
    torch.set_num_threads(1)
    MODELS[given.model](given)
