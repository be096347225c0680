"""Draws with the pen, and finds ink in a picture."""

import numpy as np
from visavis.runtime.ink.anchors import Pointer
from visavis.runtime.ink.pen import COLOURS
from visavis.scene.ink.stroke import Stroke

BLUE, SIZE = COLOURS["blue"], (240, 200)


def drag(pen, points, seconds=0.5, lift=True, **more):
    times_s = np.linspace(0, seconds, len(points))
    pen.point(*(Pointer(t, np.array(p, float), True, **more) for t, p in zip(times_s, points, strict=True)))
    if lift:
        pen.point(None)
    return pen.page.strokes.get(pen.last_key)


def bar(y=0.0, z=0.15, count=30):
    return np.linspace((-0.1, y, z), (0.1, y, z), count)


def inked(picture, colour=BLUE):
    return (np.abs(picture.astype(int) - colour[:3]) < 12).all(axis=2)


def dot(x=0.0, count=1):
    return Stroke(np.full((count, 3), float(x)), np.full(count, 0.01))


def on_board(pen, points, **more):
    """Drag over points in the board's frame."""
    return drag(pen, pen.page.board.pose.apply(np.array(points, float)), **more)


def write(pen, words, tool="text", place=(0, 0)):
    """Click on the board, and type."""
    pen.tool = tool
    on_board(pen, [(*place, 0)] * 2)
    pen.typing.type(words)
    pen.finish_typing()
