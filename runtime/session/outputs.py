"""Takes each moment to `--out`, `--record`, `--send`, `--ink` and `--stats`."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture.audio.blocks import BLOCK_S
from ...scene.errors import VisavisError
from ...scene.ink.slide_pictures import jpeg_of
from ...scene.ink.stroke import Stroke
from ...scene.storage.files import write_file
from ...scene.storage.recording import Recorder, recording_to
from ..drawing.framing import open_background, picture_size
from ..ink.board import Slide
from ..ink.saving import Saver
from ..moment import Moment, Room, TrackingStatus
from ..options import TRANSPARENT, Options, Size, View
from ..outputs.pictures import pictures_to
from ..outputs.sound import SoundOutputs
from ..paths import check_destinations, check_suffix, real_path
from ..text import plain_message, say_kept
from .performance import Performance

if TYPE_CHECKING:
    from ..drawing.stage import Stage

PICTURE_SUFFIXES = (".png", ".mp4", ".mkv", ".mov")
PARTING_S = 3.0
SLIDE_S = 2.0  # between a recording's pictures of one page or screen


class Outputs:
    """All that a run writes or sends. It checks every path when it is made, and touches none until `writing`."""

    def __init__(self, performance: Performance, options: Options, start_s: float = 0.0) -> None:
        """A video begins at the performance's time `start_s`."""
        self.stats, self._start_s = performance.stats, start_s
        self.performance, self.options, self._size = performance, options, options.size
        self._out, self._record, self._report, self._ink = [
            None if path is None else Path(path) for path in (options.out, options.record, options.stats, options.ink)
        ]
        background = options.view.background
        pictured = background and isinstance(open_background(background), np.ndarray)
        read = [*performance.files, *(Path(each) for each in (options.vmc_model, pictured and background) if each)]
        check_destinations(options.destinations, read)
        if self._out:
            check_suffix(self._out, *PICTURE_SUFFIXES)
            if background == TRANSPARENT and self._out.suffix.lower() == ".mp4":
                raise VisavisError(f"{self._out}: an .mp4 cannot be transparent; use .mov, .mkv or .png")
        if self._record:
            check_suffix(self._record, ".rec")
            if performance.ink_alone:
                raise VisavisError(f"{self._record}: there is nobody to record\nFor ink alone, use: visavis export")
        if self._ink:
            check_suffix(self._ink, ".ink")
        if self._report and self._report.suffix.lower() not in ("", ".txt", ".log"):  # as in `view --stats my.vrm`
            check_suffix(self._report, ".json")
        self._sending = None
        if options.send:
            from .sending import Sending  # most runs need not wait for it to load

            self._sending = Sending(performance, options, self.stats)
        self.eye: Callable[[Room, Size], np.ndarray] | None = None  # draws `--out` in a headset
        self.lender: Stage | None = None  # see `Stage.lender`
        self._page, self._recorded_version = performance.page, 0
        self._withheld: dict[str, Stroke | None] = {}  # on the heads of those who may not be recorded, or not yet
        if performance.ink_alone:
            self._page.board.yaw_deg, self._page.board.pitch_deg = options.view.yaw_deg, options.view.pitch_deg
        self._recorder: Recorder | None = None
        self._slide: tuple[Slide | None, float] = None, 0.0  # the last that was recorded, and when
        self.failure: Exception | None = None  # of a call's files; it is raised when the call is over
        self._time_s = -1.0
        self._last_drawn: Moment
        self._before_parting: Moment | None = None  # the last before someone left a call
        self._last_view, self._others = options.view, 0

    def saving_ink(self) -> AbstractContextManager[object]:
        return closing(Saver(self._page, self._ink and real_path(self._ink)))

    def report(self) -> dict[str, Any]:
        return self.stats.report() | self.performance.report()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open the outputs, and finish them if the block succeeds. In a window, its context must be current."""
        with ExitStack() as files:
            if self._sending:
                files.enter_context(self._sending.opened())
            if self._record:
                self._recorder = files.enter_context(recording_to(real_path(self._record), say_kept))
            first = round(self._start_s / BLOCK_S)
            self._sound = files.enter_context(closing(SoundOutputs(self.options, self._recorder, first)))
            if self._out:
                from ..drawing.stage import Stage
                from ..ink.layer import InkLayer  # with no --out, OpenGL is not needed

                # In a window the viewer's own drawing is what --stats times.
                stats = self.stats if self.options.headless else None
                self._stage = Stage(InkLayer(self._page, None, stats), stats, self.options.headless)
                self._stage.lender = self.lender
                files.callback(self._stage.close)
                kind, fps = self._out.suffix.lower(), self.performance.fps
                on_earlier = say_kept if self.performance.live else None
                self._write_picture = files.enter_context(pictures_to(real_path(self._out), kind, fps, on_earlier))
            yield
            if self.failure:
                raise self.failure
            if not self.stats.frames or self._time_s < 0:
                raise VisavisError(f"{self.performance.name}: stopped before the first frame; nothing was written")
            if self._recorder:
                self._record_packets(self._recorder, None)
            self._sound.keep_until(self._time_s + 1 / self.performance.fps)
            if self._out:
                self._write_picture(self._time_s, None, self._sound.for_video())
            if self._out and kind == ".png" and not self.eye:
                self._draw_last()
        if self._report:
            write_file(real_path(self._report), (json.dumps(self.report(), indent=2) + "\n").encode())

    def take(self, moments: Sequence[Moment], view: View) -> None:
        """Give new moments to every output: count, record and draw them, and send and play the newest."""
        if moments:
            if self._sending:
                self._sending.take(moments[-1], view)
            self._sound.play(moments[-1])
        for moment in moments:
            if moment.sight is not TrackingStatus.NO_PICTURE and not moment.room.own:  # a call counts its own source
                self.stats.count(moment.sight is TrackingStatus.FACE, moment.packets.values())
            if moment.time_s < self._time_s:
                continue  # the timeline was wound back, but a file's time cannot be
            self._time_s = moment.time_s
            if moment.ink:
                moment.ink(moment.time_s)
            try:
                if not self.failure:
                    self._write(moment, view, drawn=moment is moments[-1] or not self.performance.live)
            except (VisavisError, OSError) as error:
                if not (call := self.performance.call):
                    raise
                self.failure = error  # a full disk must not end the call for everyone
                call.say(f"The recording has stopped, and the call goes on. {plain_message(error)}")

    def _write(self, moment: Moment, view: View, drawn: bool) -> None:
        self._sound.keep(moment)
        if self._recorder:
            self._record_packets(self._recorder, moment)
        if self._out and drawn:
            if len(moment.room.others) < self._others:
                self._before_parting = self._last_drawn
            self._last_drawn, self._last_view, self._others = (moment, view, len(moment.room.others))
            self._draw(moment, view, self._smooth(view))
            self.stats.drawn_frames += self.options.headless

    def _record_packets(self, recorder: Recorder, moment: Moment | None) -> None:
        for person, packet in self.performance.to_record(moment):
            recorder.write(person, packet)
        edits, self._recorded_version = self._page.since(self._recorded_version)
        page, edits = self._page, self._withheld | edits
        edits = {key: s for key, s in edits.items() if (page.may_record(key) if s else page.may_keep(key))}
        self._withheld = {key: s for key, s in edits.items() if s and not page.may_name(s.anchor)}
        if kept := {key: stroke for key, stroke in edits.items() if key not in self._withheld}:
            recorder.write_ink(self._time_s, kept)
        self._record_slide(recorder)

    def _record_slide(self, recorder: Recorder) -> None:
        (earlier, earlier_s), shown = self._slide, self._page.board.presented
        slide = shown if shown and shown.keep else None
        same_page = slide and earlier and slide.sheet == earlier.sheet
        if slide is not earlier and not (same_page and self._time_s < earlier_s + SLIDE_S):
            self._slide = slide, self._time_s
            recorder.write_slide(self._time_s, *((slide.sheet, jpeg_of(slide.pixels)) if slide else ("", b"")))

    def _draw_last(self) -> None:
        """Draw a .png's final picture smoothly, and with a host who left just before ending the call."""
        parting, call = self._before_parting, self.performance.call
        if parting and call and call.ended and self._time_s - parting.time_s < PARTING_S:
            self._draw(parting, self._last_view, smooth=True)
        elif self._stage.rough:
            self._draw(self._last_drawn, self._last_view, smooth=True)

    def _draw(self, moment: Moment, view: View, smooth: bool) -> None:
        room = moment.room.as_recorded()
        self._size = self._size or picture_size(self.performance.fullest(room), view, self._page.board.shown)

        def draw(size: Size) -> np.ndarray:
            return self.eye(room, size) if self.eye else self._stage.picture(room, view, size, smooth)

        if moment.beside is None:
            picture = draw(self._size)
        else:
            from ..inputs.headset import with_input

            picture = with_input(moment.beside, self._size, lambda size: draw(size)[..., :3])
        with self.stats.timing("write"):
            self._write_picture(moment.time_s - self._start_s, picture, self._sound.for_video())

    def _smooth(self, view: View) -> bool:
        canvas = self._stage.canvas
        if self.performance.live or not self.options.headless:
            return canvas.affords_smoothing
        # No timing may sway a file's pictures. The source view is compared with footage, so its edges must be exact.
        return view.source or not canvas.software
