"""What ink costs to draw and to add, at 1280x720: python benchmarks/pen.py"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from visavis.render.gl.objects import renderer_name
from visavis.runtime import Drive, Stage, View
from visavis.runtime.call.ink_link import InkLink
from visavis.runtime.ink.anchors import Pointer
from visavis.runtime.ink.assistant import Assistant
from visavis.runtime.ink.layer import InkLayer
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.pen import COLOURS, Pen
from visavis.runtime.ink.saving import Saver
from visavis.runtime.moment import Presences, Room
from visavis.runtime.ui.run import SWITCH_S

SIZE, STROKES, SAMPLES, FRAMES = (1280, 720), 2000, 40, 40
# With --cpu, the time of all threads together, which a busy machine sways less.
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


class Scene:
    """Strokes of a letter's size all over the picture: on the board, or in the air round a moving avatar."""

    def __init__(self, folder: Path, faces: list[Presences], strokes: int) -> None:
        self.page, self._random, self._faces = Page(), np.random.default_rng(0), itertools.cycle(faces or [{}])
        self.page.board.shown, self.pen, self._yaw_deg = not faces, Pen(self.page), 0.0
        self._link = InkLink(self.page, lambda _: None, lambda flush: flush())
        self._link.greet()
        self._saver = Saver(self.page, folder / f"{len(faces)}-{strokes}.ink")
        self._stage = Stage(InkLayer(self.page, self.pen), headless=True)
        for _ in range(strokes):
            self.pen.point(*self.scribble(), None)
        self.draw()

    def scribble(self) -> list[Pointer]:
        board, random = self.page.board, self._random
        self.pen.colour, self.pen.width_m = list(COLOURS.values())[random.integers(7)], 0.003 if board.shown else 0.002
        headings = (random.normal(0, 0.25) + random.normal(0, 0.15, SAMPLES)).cumsum() + random.uniform(0, 7)
        steps = np.stack([np.cos(headings), np.sin(headings), np.sin(headings / 2) / 2], axis=1) * 0.002
        reach = np.array([0.57, 0.37, 0] if board.shown else [0.33, 0.19, 0.2])
        points = random.uniform(-reach, reach) + steps.cumsum(axis=0)
        points = board.pose.apply(points * (1, 1, 0)) if board.shown else points
        return [Pointer(index / 100, point, True) for index, point in enumerate(points)]

    def draw(self) -> None:
        self._stage.draw(Room.of(next(self._faces)), View(yaw_deg=self._yaw_deg), SIZE, smooth=False)

    def orbit(self) -> None:
        self._yaw_deg = self.page.board.yaw_deg = (self._yaw_deg + 0.5) % 30
        self.draw()

    def drawing(self) -> Callable[[], None]:
        """Frames in each of which the pen moves on."""
        pointers = itertools.chain.from_iterable(iter(lambda: [*self.scribble(), None], None))
        return lambda: (self.pen.point(next(pointers)), self.draw())[1]

    def adding_ms(self) -> tuple[float, float]:
        """A whole stroke's shaping, CRDT and saving; and the frame that then draws it."""
        adding, frames = [], []
        for _ in range(FRAMES):
            pointers, start = self.scribble(), clock()
            self.pen.point(*pointers, None)
            middle = clock()
            self.draw()
            adding.append(middle - start)
            frames.append(clock() - middle)
        return 1000 * float(np.median(adding)), 1000 * float(np.median(frames))

    def close(self) -> None:
        self._stage.close()
        self._saver.close()


def timed(frame: Callable[[], object], count: int = FRAMES) -> str:
    times_ms = []
    for _ in range(count):
        start = clock()
        frame()
        times_ms.append(1000 * (clock() - start))
    return f"{np.median(times_ms):5.1f} ms ({1000 / np.median(times_ms):3.0f} a second), worst {max(times_ms):.0f}"


def while_writing(scene: Scene) -> str:
    """From the moment that the handwriting models are first asked for, so their loading counts."""
    frame = scene.drawing()
    with closing(assistant := Assistant(scene.pen)):
        return timed(lambda: (assistant.write("The quick brown fox jumps. " * 4), frame()), 10 * FRAMES)


def main() -> None:
    sys.setswitchinterval(SWITCH_S)
    with Drive(source=None) as demo:
        faces = [moment.presences for moment in demo.moments(2)]
    with tempfile.TemporaryDirectory() as folder:
        for (name, people), strokes in itertools.product({"board": [], "air": faces}.items(), (0, STROKES)):
            with closing(scene := Scene(Path(folder), people, strokes)):
                print(f"{name}, {strokes} strokes of {scene.page.points / max(strokes, 1):.0f} points")
                print(f"  still camera, pen moving  {timed(scene.drawing())}")
                scene.pen.point(None)
                print("  adding a stroke           {:5.2f} ms, and its frame {:.1f} ms".format(*scene.adding_ms()))
                print(f"  orbiting                  {timed(scene.orbit, FRAMES // 2)}")
                if strokes and not people:
                    print(f"  pen moving, a model busy  {while_writing(scene)}")
    print(renderer_name())


if __name__ == "__main__":
    main()
