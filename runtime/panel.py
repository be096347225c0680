"""The viewer's side panel."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from imgui_bundle import ImVec2, imgui

from ..render.gl import Texture
from ..render.inset import inset_picture
from ..render.theme import FAINT, GOOD, WARNING
from .call.panel import draw_call
from .controls import Controls
from .driving import Drive
from .headset.panel import HeadsetPanel
from .ink.desk import KEYS, Desk
from .ink.panel import InkPanel
from .moment import Moment, Room, Sight
from .options import FRAMES, SHOWS
from .sliders import Sliders
from .text import plain
from .widgets import camera_switch, label

WIDTH = 280
PLOTTED_FRAMES = 120
PLOT_TOP_MS = 1000 / 30
PLAIN = imgui.WindowFlags_.no_decoration & ~imgui.WindowFlags_.no_scrollbar | imgui.WindowFlags_.no_move
_STATUS = {
    Sight.FACE: ("Tracking", GOOD),
    Sight.NO_FACE: ("No face in view", WARNING),
    Sight.NO_PICTURE: ("No picture: reconnecting", WARNING),
}
_KEYS = (
    ("Drag, wheel", "Orbit, zoom"), ("R", "Reset the view"), ("1, 2, 3", "Avatar, wireframe, texture"), ("M", "Mirror"),
    ("F", "Head, upper body, whole"), ("C", "Recalibrate"), ("S", "Screenshot"), ("Space", "Play or pause"),
    ("Left, Right", "Step a frame"), ("Tab", "Hide this panel"), ("Q, Esc", "Quit"),
    ("Drop a file", "Avatar, recording, video, BVH, ink"),
)  # fmt: skip
_CALL_KEYS = (
    ("Space", "Mute"),
    *(each for each in _KEYS if each[0] not in ("M", "Space", "Left, Right", "Q, Esc", "Drop a file")),
    ("Q", "Leave the call"),
)


def status(drive: Drive, moment: Moment) -> tuple[str, tuple[float, ...]]:
    return ("Voice only", FAINT) if drive.input.faceless else _STATUS[moment.sight]


def _way_out(controls: Controls) -> str:
    if not controls.call:
        return "Back to the home screen"
    return "End the call for everyone" if controls.call.host else "Leave the call"


class Panel:
    def __init__(self, controls: Controls, desk: Desk, leave: Callable[[], None] | None = None) -> None:
        """`leave` goes back to the home screen."""
        self._leave = leave
        self.frames: deque[tuple[float, float]] = deque(maxlen=PLOTTED_FRAMES)  # when each began, and its work, in s
        self._controls, self._sliders = controls, Sliders(controls)
        self._ink, self._headset = InkPanel(controls, desk), HeadsetPanel()
        self._inset = Texture(np.zeros((1, 1, 3), np.uint8))
        self._inset_of: object = None
        self._inset_aspect = 0.0
        self._stages: dict[str, dict[str, float]] = {}

    def draw(self, left: float, room: Room) -> None:
        screen = imgui.get_io().display_size
        imgui.set_next_window_pos((left, 0))
        imgui.set_next_window_size((screen.x - left, screen.y))
        imgui.begin("panel", flags=PLAIN | imgui.WindowFlags_.no_background)
        call, drive = self._controls.call, self._controls.drive
        if self._leave and imgui.button(_way_out(self._controls), (-1, 1.8 * imgui.get_font_size())):
            self._leave()
        if drive and not self._headset.draw(self._controls, left):
            self._source(drive)
        if call:
            draw_call(call, room, self._controls)
            self._ink.draw()
            if imgui.collapsing_header("View"):
                self._view()
                self._timings()
        else:
            self._view()
            self._ink.draw()
            self._timings()
            self._sliders.draw(room.presences)
        if imgui.collapsing_header("Keys"):
            for keys, action in (*(_CALL_KEYS if self._controls.call else _KEYS), *KEYS):
                label(keys, FAINT)
                imgui.same_line(6.2 * imgui.get_font_size())
                label(action)
        imgui.end()

    def release(self) -> None:
        self._inset.release()
        self._headset.release()

    def _source(self, drive: Drive) -> None:
        moment, width = self._controls.performance.newest, imgui.get_content_region_avail().x
        if moment and moment.observation and moment.observation is not self._inset_of and width > 16:
            pixels = round(width * imgui.get_io().display_framebuffer_scale.x)
            picture = inset_picture(moment.observation, moment.image if self._controls.camera_shown else None, pixels)
            self._inset.write(picture)
            self._inset_of, self._inset_aspect = moment.observation, picture.shape[0] / picture.shape[1]
        flip = float(self._controls.view.mirror)
        imgui.image(
            imgui.ImTextureRef(self._inset.handle), (width, width * self._inset_aspect), (flip, 0), (1 - flip, 1)
        )
        if moment and moment.image is not None:
            changed, self._controls.camera_shown = camera_switch(self._controls.camera_shown)
            self._inset_of = None if changed else self._inset_of
        imgui.align_text_to_frame_padding()
        label(*(("Ended", FAINT) if drive.finished else status(drive, moment) if moment else ("Starting", FAINT)))
        imgui.same_line()
        label(plain(drive.name).replace("\\", "/").rpartition("/")[2][:24], FAINT)

    def _view(self) -> None:
        controls = self._controls
        for show in SHOWS:
            if imgui.radio_button(show.capitalize(), controls.view.show == show):
                controls.view = replace(controls.view, show=show)
            imgui.same_line()
        imgui.new_line()
        mirror = imgui.checkbox("Mirror", controls.view.mirror)[1]
        imgui.same_line()
        controls.view = replace(controls.view, mirror=mirror, source=imgui.checkbox("Source", controls.view.source)[1])
        imgui.same_line()
        imgui.set_next_item_width(-1)
        frame = imgui.combo("##frame", FRAMES.index(controls.view.frame), [name.capitalize() for name in FRAMES])[1]
        controls.view = replace(controls.view, frame=FRAMES[frame])
        if imgui.button("Reset"):
            controls.reset_view()
        imgui.same_line()
        controls.wants_screenshot |= imgui.button("Screenshot")
        if controls.drive:
            imgui.same_line()
            if imgui.button("Recalibrate"):
                controls.recalibrate()

    def _timings(self) -> None:
        starts_s, work_s = np.array(self.frames or [(0.0, 0.0)]).T
        rate = np.count_nonzero(starts_s > starts_s[-1] - 1)
        caption = f"{1000 * work_s[-30:].mean():.1f} ms a frame, {rate} a second"
        work_ms = (1000 * work_s).astype(np.float32)
        label(caption, FAINT)
        top_ms = max(PLOT_TOP_MS, float(np.percentile(work_ms, 95)))
        imgui.plot_lines("##frames", work_ms, 0, None, 0, top_ms, ImVec2(-1, 2.4 * imgui.get_font_size()))
        if imgui.collapsing_header("Stages"):
            if imgui.get_frame_count() % 30 == 0 or not self._stages:
                self._stages = self._controls.stats.stages_ms(PLOTTED_FRAMES)
            for stage, timing in self._stages.items():
                label(stage, FAINT)
                imgui.same_line(6.2 * imgui.get_font_size())
                label(f"{timing['p50']:.1f} ms")
