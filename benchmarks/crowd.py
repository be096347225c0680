"""Times a crowded call's frame, from its datagrams to its finished pixels.

    python benchmarks/crowd.py room|window|headset [--peers N] [--size WxH] [--picture FILE.png]

docs/benchmarks.md has the results.
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import cv2
import numpy as np
from callbed.crowd import CrowdedCall
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target, renderer_name
from visavis.runtime import Options, Stage, View
from visavis.runtime.drawing import batch
from visavis.runtime.ink.layer import InkLayer
from visavis.runtime.session.loop import Session, step
from visavis.runtime.session.outputs import Outputs
from visavis.runtime.xr.display import XrFrame
from xrbed.readings import hand_at, reading_at

# isort: split
from OpenGL import GL

WARM_UP = 30
Frame = Callable[[float], list[Target]]


@contextmanager
def room(controls: Session, outputs: Outputs, size: tuple[int, int]) -> Iterator[Frame]:
    """The viewer's picture, with no window."""
    with closing(Stage(InkLayer(controls.page, controls.pen, outputs.stats), outputs.stats, headless=True)) as stage:

        def frame(_: float) -> list[Target]:
            outputs.take(controls.advance(time.perf_counter()), controls.view)
            stage.draw(controls.room_at(0), controls.view, size, stage.canvas.affords_smoothing)
            return [stage.canvas.target]

        yield frame


@contextmanager
def window(controls: Session, outputs: Outputs, size: tuple[int, int]) -> Iterator[Frame]:
    """The viewer itself, with its panel beside the picture."""
    from visavis.render.ui.window import Window
    from visavis.runtime.ui.viewer import Viewer

    with Window.opened() as opened, closing(Viewer(controls, opened)) as viewer:
        yield lambda _: step(controls, viewer) or []


@contextmanager
def headset(controls: Session, outputs: Outputs, size: tuple[int, int]) -> Iterator[Frame]:
    """All that `--xr` does between the runtime's reading and its compositor, with the head and hands moving."""
    make_headless_current()
    swapchains = [Target(size), Target(size)]
    with closing(XrFrame(controls)) as painter:

        def frame(time_s: float) -> list[Target]:
            hands = hand_at((-0.2, 1.2, -0.3), side=0), hand_at((0.2 + 0.1 * np.sin(3 * time_s), 1.3, -0.4))
            with outputs.stats.timing("call"):
                moments = controls.advance(time.perf_counter())
            pictures = painter.paint(reading_at(time_s, hands=hands), [size, size], time.perf_counter())
            for picture, swapchain in zip(pictures, swapchains, strict=True):
                picture.copy_to(swapchain.framebuffer)
            outputs.take(moments, controls.view)
            return swapchains

        yield frame


# The peers, the picture's size and the frames a second of each job's target.
JOBS = {
    "room": (room, 8, (1280, 720), 30),
    "window": (window, 8, (1280, 720), 30),
    "headset": (headset, 25, (2000, 2000), 90),
}


def measure(job: str, call: CrowdedCall, size: tuple[int, int], frames: int, picture: str | None) -> None:
    opening, _, _, rate_hz = JOBS[job]
    options, spent = Options(headless=job != "window", xr=job == "headset", size=size, view=View(layout="table")), []
    outputs = Outputs(call, options)
    with (
        outputs.writing(),
        closing(Session(outputs)) as controls,
        opening(controls, outputs, size) as frame,
    ):
        gc.freeze()  # as the loop does
        for number in range(-WARM_UP, frames):
            if not number:
                outputs.stats.restart()
            start = np.array([time.perf_counter(), time.process_time(), time.thread_time()])
            with outputs.stats.timing("packets"):
                call.deliver(1 / rate_hz)
            targets = frame(call.now_s)
            with outputs.stats.timing("finish"):
                GL.glFinish()
            spent.append((time.perf_counter(), time.process_time(), time.thread_time()) - start)
            outputs.stats.count(tracked=False)
            time.sleep(max(1 / rate_hz - spent[-1][0], 0))
        if picture and targets:
            cv2.imwrite(picture, cv2.cvtColor(np.hstack([each.read() for each in targets]), cv2.COLOR_RGBA2BGR))
        print(f"{job}, {len(call.members)} peers at {size[0]}x{size[1]} on {renderer_name()}")
    (wall, cpu, own), (slow, slow_cpu, _) = 1000 * np.percentile(spent[WARM_UP:], (50, 99), axis=0)
    print(
        f"  {wall:.1f} ms a frame (target: {1000 / rate_hz:.0f}); 99th percentile {slow:.1f}, {slow / wall:.2f} times"
    )
    print(f"  CPU {cpu:.1f} ms, of which the main thread {own:.1f}; 99th percentile {slow_cpu:.1f}")
    print("  " + ", ".join(f"{stage} {ms['p50']:.1f}" for stage, ms in outputs.stats.stages_ms().items()) + " ms (p50)")


def leave_out_pixels() -> None:
    """Take a GPU's way, and skip the calls in which the GPU itself would work. What is left is the CPU's share."""
    batch.is_software = lambda: False
    for name in ("glDrawElements", "glClear", "glBlitFramebuffer", "glGenerateMipmap"):
        setattr(GL, name, lambda *_: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--peers", type=int)
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), metavar="WxH")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--no-bodies", action="store_true", help="the peers send faces alone")
    parser.add_argument("--no-pixels", action="store_true", help="with no GPU, time what a GPU would leave to the CPU")
    parser.add_argument("--picture", metavar="FILE.png", help="keep the last picture")
    given = parser.parse_args()
    _, peers, size, _ = JOBS[given.job]
    if given.no_pixels:
        leave_out_pixels()
    with CrowdedCall(given.peers or peers, not given.no_bodies) as call:
        measure(given.job, call, given.size or size, given.frames, given.picture)


if __name__ == "__main__":
    main()
