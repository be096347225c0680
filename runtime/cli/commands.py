"""Each command, in terms of the Python API."""

import os
import signal
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, replace
from typing import Any

from ... import runtime as api
from ...scene.errors import VisavisError
from ...scene.style import LookStyle
from ..options import Options, View
from ..session.drive import listen
from ..session.looks import described, enrolled
from ..text import progress_bar, say

ROOM_FOR_TWO = 1.5  # the width over the height from which the demo shows every shipped avatar


def demo(given: Namespace) -> None:
    options, avatars = options_of(given), list(api.shipped_avatars().values())
    narrow = options.size is not None and options.size[0] < ROOM_FOR_TWO * options.size[1]
    if given.headset:
        from ..inputs.headset import HeadsetDemo

        performance = api.Drive(avatars[0], source=HeadsetDemo)
    else:
        alone = (narrow or options.view.source) and not options.xr
        performance = api.Drive(*avatars[: 1 if alone else None], source=None)
    with performance:
        perform(performance, options)


def drive(given: Namespace) -> None:
    options, avatars = options_of(given), [] if given.avatar is None else [given.avatar]
    source, body = source_of(given) or ("xr" if given.xr else "camera"), given.body and not given.xr
    with api.Drive(*avatars, source=source, tracker=given.tracker, body=body, vmc_model=given.vmc_model) as performance:
        for note in performance.avatars[0].notes:
            say(note)
        listen(performance, options, given.microphone, given.record_voice)
        perform(performance, options)


def view(given: Namespace) -> None:
    options, performance = options_of(given), api.Playback(given.files)
    for note in performance.notes:
        say(note)
    performance.notes.clear()
    perform(performance, options)


def train(given: Namespace) -> None:
    with interruptible(), progress_bar() as progress:
        folder = api.train(given.model, given.data, given.out, given.minutes, given.force, progress, given.backbone)
    say(f"Wrote the {given.model} model to {folder}. Use it with --weights.")


def export(given: Namespace) -> None:
    api.export(given.file, given.out)
    say(f"Wrote {given.out}.")


def look(given: Namespace) -> None:
    if (changes := chosen(given, LookStyle)) or given.reset or given.out:
        avatar = api.set_look(given.avatar, given.out, given.reset, **changes)
    else:
        avatar = enrolled(given.avatar)
    print(*described(avatar), sep="\n")


def adapt(given: Namespace) -> None:
    avatar = api.open_avatar(given.avatar)
    with progress_bar() as progress:
        path = api.adapt_to_headset(avatar, given.weights, progress)
    say(f"Adapted the headset encoder to {given.avatar}. Delete {path} to undo that.")


def options_of(given: Namespace) -> Options:
    view = View(mirror=given.mirror, show=given.show, frame=given.frame, background=getattr(given, "background", None))
    view = replace(view, layout=getattr(given, "layout", view.layout))
    view = replace(view, source=True) if given.view == "source" else replace(view, yaw_deg=given.view)
    return Options(**chosen(Namespace(**vars(given) | {"view": view}), Options))


def chosen(given: Namespace, settings: type) -> dict[str, Any]:
    """The parsed arguments that are fields of the dataclass `settings`."""
    return {field.name: getattr(given, field.name) for field in fields(settings) if field.name in given}


def perform(
    performance: "api.Drive | api.Playback | api.Call", options: Options, stop: threading.Event | None = None
) -> None:
    import cv2

    cv2.setNumThreads(0)  # its pool would spin on the cores that tracking and drawing need
    with stopping(stop := stop or threading.Event()):
        stats = api.run(performance, options, stop)
    written = list(map(str, options.files))
    if written or (options.headless and "peers" not in stats):
        frames = f"{stats['frames']} frame{'s' * (stats['frames'] != 1)}"
        tracked = f", {stats['tracked_frames']} with a face" if isinstance(performance, api.Drive) else ""
        otherwise = f"Sent to {', '.join(options.send)}" if options.send else "With no --out, nothing was drawn"
        say(f"{frames}{tracked}. {'Wrote ' + ', '.join(written) if written else otherwise}.")


def interruptible() -> AbstractContextManager[None]:
    """Turn any signal to end into KeyboardInterrupt, so that the work tidies up after itself."""
    return _on_signals(signal.default_int_handler)


def stopping(stop: threading.Event) -> AbstractContextManager[None]:
    """The first Ctrl-C sets `stop`, and the second interrupts."""

    def finish(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    return _on_signals(finish)


@contextmanager
def _on_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Send Ctrl-C, a request to terminate and a closing terminal to `handler`."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    # Under nohup the terminal's closing is meant to be ignored.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) is not signal.SIG_IGN]
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, action in earlier.items():
            signal.signal(number, action)


def source_of(given: Namespace) -> "api.Headset | str | None":
    """What a `Drive` should read: the headset that the options name, or else `--source` as it is."""
    cameras = given.left_eye, given.right_eye, given.mouth
    folder = given.source if given.source and os.path.isdir(given.source) else None  # noqa: PTH112 (long names)
    if given.source in ("camera", "demo", "none"):
        folder = None
    if folder is None and cameras == (None, None, None):
        return given.source
    if folder is None and given.source not in (None, "camera"):
        raise VisavisError(f"--source {given.source}: give either this or the headset's cameras, not both")
    return api.Headset(*cameras, recording=folder, weights=getattr(given, "weights", None))
