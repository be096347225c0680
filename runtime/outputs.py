"""Takes each moment to `--out`, `--record` and `--stats`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import perf_counter

from ..scene.errors import VisavisError
from ..scene.files import written_whole
from ..scene.recording import Recorder, recording_to
from .destinations import check_destinations, check_suffix, real_path
from .moment import Moment, Performance, Sight
from .options import Options, View
from .room import picture_size
from .stats import Stats

PICTURE_SUFFIXES = (".png", ".mp4", ".mkv")


class Outputs:
    """Checks every path when it is made, and touches none until `writing`."""

    def __init__(self, performance: Performance, options: Options) -> None:
        self.stats: Stats = getattr(performance, "stats", None) or Stats()  # a call's are under way already
        self._performance, self._options, self._size = performance, options, options.size
        self._out, self._record, self._report = paths = [
            None if path is None else Path(path) for path in (options.out, options.record, options.stats)
        ]
        check_destinations([path for path in paths if path], performance.files)
        if self._out:
            check_suffix(self._out, *PICTURE_SUFFIXES)
        if self._record:
            check_suffix(self._record, ".rec")
        if self._report and self._report.suffix.lower() in (".avatar", ".rec", *PICTURE_SUFFIXES):
            check_suffix(self._report, ".json")
        self._recorder: Recorder | None = None
        self._time_s = -1.0
        self._last_drawn: Moment
        self._last_view = options.view

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Finish every file if the block succeeds. `--out` draws in the window's context, which must be current."""
        with ExitStack() as files:
            if self._record:
                self._recorder = files.enter_context(recording_to(real_path(self._record)))
            if self._out:
                from .pictures import pictures_to  # with no --out, neither OpenGL nor an encoder is needed
                from .stage import Stage

                # In a window the viewer's own drawing is what --stats times.
                self._stage = Stage.headless(self.stats) if self._options.headless else Stage()
                files.callback(self._stage.close)
                kind, fps = self._out.suffix.lower(), self._performance.fps
                self._write_picture = files.enter_context(pictures_to(real_path(self._out), kind, fps))
            yield
            if not self.stats.frames or self._time_s < 0:
                raise VisavisError(f"{self._performance.name}: stopped before the first frame; nothing was written")
            if self._out and kind == ".png" and not self._stage.canvas.multisampled:
                self._draw(self._last_drawn, self._last_view, smooth=True)
        if self._report:
            with written_whole(real_path(self._report)) as scratch:
                scratch.write_text(json.dumps(self.stats.report(), indent=2) + "\n")

    def take(self, moments: Sequence[Moment], view: View) -> None:
        """Count and record every moment. Draw every moment of a file, and the newest of a live source."""
        for moment in moments:
            if moment.sight is not Sight.NO_PICTURE and not moment.room:  # a call counts its own source
                self.stats.count(tracked=moment.sight is Sight.FACE)
            if moment.time_s < self._time_s:
                continue  # the timeline was wound back, but a file's time cannot be
            self._time_s = moment.time_s
            if self._recorder:
                for person, packet in moment.packets.items():
                    self._recorder.write(person, packet)
            if self._out and (moment is moments[-1] or not self._performance.live):
                self._last_drawn, self._last_view = moment, view
                self._draw(moment, view, self._smooth(view))
                self.stats.drawn_frames += self._options.headless
        if self.stats.call and self._options.headless and (rooms := [each.room for each in moments if each.room]):
            self.stats.call.shown(rooms, perf_counter())

    def _draw(self, moment: Moment, view: View, smooth: bool) -> None:
        scene = moment.recorded
        self._size = self._size or picture_size(scene, view)
        picture = self._stage.picture(scene, view, self._size, smooth)
        with self.stats.timing("write"):
            self._write_picture(moment.time_s, picture)

    def _smooth(self, view: View) -> bool:
        canvas = self._stage.canvas
        if self._performance.live or not self._options.headless:
            return canvas.affords_smoothing
        # No timing may sway a file's pictures. The source view is compared with footage, so its edges must be exact.
        return view.source or not canvas.software
