"""Synthetic flowcharts, composed from boxes, circles, diamonds and arrows that people drew for Detexify."""

import numpy as np

from ...models.ink.cose import POINTS, chamfer
from ...models.ink.planar import Drawing, bounds, resampled
from ...scene.ink.datasets import InkSet

_TURN = np.linspace(0, 2 * np.pi, POINTS)
_IDEAL = {
    "box": np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2,
    "circle": np.stack([np.cos(_TURN), np.sin(_TURN)], 1) / 2,
    "diamond": np.array([[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) / 2,
}
_NODES = {"square": "box", "bigcirc": "circle", "circ": "circle", "diamond": "diamond", "lozenge": "diamond"}
_ARROWS = {"rightarrow": 1, "longrightarrow": 1, "leftarrow": -1, "downarrow": 1j, "uparrow": -1j}  # where each points

_Parts = dict[str, list[list[np.ndarray]]]  # by kind; here a stroke is a row of complex points


def compose_diagrams(symbols: InkSet, count: int, random: np.random.Generator) -> list[Drawing]:
    parts = _parts(symbols)
    return [[np.stack([each.real, each.imag], 1) for each in _diagram(parts, random)] for _ in range(count)]


def _parts(symbols: InkSet) -> _Parts:
    """Nodes one unit square and arrows from 0 to 1, without those that the crowd mislabelled."""
    parts: _Parts = {kind: [] for kind in (*_IDEAL, "arrow")}
    for drawing, label in zip(symbols.drawings, symbols.labels, strict=True):
        name, (low, high) = label.partition(":")[2], bounds(drawing)
        if (high == low).any() or len(drawing) > 3:
            continue
        centred = [resampled(stroke, 2 * POINTS) - (low + high) / 2 for stroke in drawing]
        if kind := _NODES.get(name):
            node = [stroke / (high - low) for stroke in centred]
            if len(node) < 3 and chamfer(np.concatenate(node), resampled(_IDEAL[kind], 2 * POINTS)) < 0.05:
                parts[kind].append([stroke @ [1, 1j] for stroke in node])
        elif name in _ARROWS:
            arrow = [stroke @ [1, 1j] / _ARROWS[name] / (high - low).max() + 0.5 for stroke in centred]
            points = np.concatenate(arrow)
            barbs = points[[points.imag.argmin(), points.imag.argmax()]]
            if barbs.real.min() > 0.55 and 0.1 < np.ptp(points.imag) < 0.7 and abs(arrow[0][0]) < 0.12:
                parts["arrow"].append(arrow)
    return parts


def _diagram(parts: _Parts, random: np.random.Generator) -> list[np.ndarray]:
    # One person draws a diagram, so its arrows, and its nodes of one kind, are drawn alike.
    habits = {kind: each[random.integers(len(each))] for kind, each in parts.items()}
    size = complex(random.uniform(1, 2.2), 1)
    gap, head = random.uniform(0.6, 1.6), random.uniform(0.2, 0.4)
    usual = random.choice(["box", "circle"], p=[0.75, 0.25])
    cells, kinds, links = [0j], [random.choice([usual, "circle"], p=[0.8, 0.2])], []
    heading = random.choice([1, 1j])
    count = random.choice([2, 3, 4, 5, 6], p=[0.05, 0.25, 0.35, 0.25, 0.1])
    while len(cells) < count or kinds[-1] == "diamond":
        source = len(cells) - 1
        if kinds[source] != "diamond" and source and random.random() < 0.12:
            heading = 1j / heading
        for way in (1j / heading, heading) if kinds[source] == "diamond" else (heading,):
            if cells[source] + way not in cells:
                links.append((source, len(cells), way))
                cells.append(cells[source] + way)
                kinds.append("diamond" if way == heading and len(cells) < count and random.random() < 0.2 else usual)
    pitch = size + gap * (1 + 1j)
    centres = [_scaled(np.array(cell), pitch) + complex(*random.normal(0, 0.05, 2)) for cell in cells]
    sizes = [_scaled(np.array(size), complex(*random.normal(1, 0.06, 2))) for _ in cells]
    nodes = [
        [_scaled(stroke, extent) * np.exp(1j * tilt) + centre for stroke in habits[kind]]
        for kind, centre, extent, tilt in zip(kinds, centres, sizes, random.normal(0, 0.02, len(cells)), strict=True)
    ]
    arrows = []
    for source, target, way in links:
        tail = centres[source] + way * ((sizes[source] / way).real / 2 + random.uniform(0, 0.1))
        tip = centres[target] - way * ((sizes[target] / way).real / 2 + random.uniform(0, 0.1))
        arrows.append(_arrow(habits["arrow"], complex(tail), complex(tip), head))
    in_turn = [nodes[0], *(part for pair in zip(arrows, nodes[1:], strict=True) for part in pair)]
    node_first = [nodes[0], *(part for pair in zip(nodes[1:], arrows, strict=True) for part in pair)]
    order = (in_turn, node_first, nodes + arrows)[random.choice(3, p=[0.7, 0.15, 0.15])]
    return [stroke for part in order for stroke in part]


def _scaled(points: np.ndarray, by: complex | np.ndarray) -> np.ndarray:
    return points.real * by.real + 1j * points.imag * by.imag


def _arrow(strokes: list[np.ndarray], tail: complex, tip: complex, head: float) -> list[np.ndarray]:
    """The shaft stretches from `tail` to `tip`, while the head stays `head` wide."""
    length = abs(tip - tail)
    scale = min(head / np.ptp(np.concatenate(strokes).imag), 1.6 * length)
    along = [np.interp(stroke.real, [0, 0.5, 1], [0, length - scale / 2, length]) for stroke in strokes]
    return [tail + (x + 1j * scale * each.imag) * (tip - tail) / length for x, each in zip(along, strokes, strict=True)]
