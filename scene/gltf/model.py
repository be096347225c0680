"""A glTF model to stand on a table: a `Character` that is never posed, and so has the same checks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..character import Character
from ..errors import VisavisError
from .reading import read_character

MODEL_SUFFIXES = (".glb", ".gltf", ".vrm")
MODEL_SIZE_M = 0.6  # of its longest side


def read_model(path: Path) -> Character:
    """The model at `MODEL_SIZE_M`, with the origin below its middle."""
    if not (imported := read_character(path)).shareable:
        raise VisavisError(f"{path}: its licence does not allow redistribution, and a call sends it to the others")
    figure = imported.character.figure
    drawn = figure.vertices[np.unique(figure.faces)]
    low, high = drawn.min(axis=0), drawn.max(axis=0)
    base = (low + high) / 2 * (1, 0, 1) + low * (0, 1, 0)
    vertices = (figure.vertices.clip(low, high) - base) * MODEL_SIZE_M / max(float((high - low).max()), 1e-9)
    return replace(imported.character, figure=replace(figure, vertices=vertices.astype(np.float32)))
