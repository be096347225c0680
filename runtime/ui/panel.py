"""The viewer's side panel."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from imgui_bundle import ImVec2, imgui

from ...models.face.arkit import ArkitMap
from ...render.gl.objects import Texture
from ...render.ui.inset import inset_picture
from ...render.ui.theme import FAINT, GOOD, WARNING
from ...scene.avatar import Avatar
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE
from ..moment import Moment, Presences, Room, TrackingStatus
from ..options import FRAMES, SHOWS
from ..session.drive import Drive
from ..session.loop import Session
from ..text import plain
from .call_panel import draw_call
from .headset_panel import HeadsetPanel
from .ink_input import KEYS, InkInput
from .ink_panel import InkPanel
from .widgets import PLAIN, camera_switch, choice, label

SOLVE_EVERY_S = 0.1  # finding the weights of a latent is no work for every frame
_LATENT_NAMES = tuple(f"z{index}" for index in range(LATENT_SIZE))

WIDTH = 280
PLOTTED_FRAMES = 120
PLOT_TOP_MS = 1000 / 30
_STATUS = {
    TrackingStatus.FACE: ("Tracking", GOOD),
    TrackingStatus.NO_FACE: ("No face in view", WARNING),
    TrackingStatus.NO_PICTURE: ("No picture: reconnecting", WARNING),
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


class Sliders:
    def __init__(self, session: Session) -> None:
        self._session, self._chosen = session, 0
        # Weights that were set by hand are kept with their latent: they would creep if solved from it again.
        self._weights, self._solved_s = np.zeros(len(ARKIT_NAMES), np.float32), -1.0
        self._weights_of: np.ndarray | None = None

    def draw(self, presences: Presences) -> None:
        people, held = list(presences), self._session.held_faces
        if not people:
            return
        self._chosen = min(self._chosen, len(people) - 1)
        if len(people) > 1:
            names = [f"Sliders for {plain(person.name)}" for person in people]
            chosen = choice("person", names[self._chosen], lambda: names)
            self._chosen = self._chosen if chosen is None else chosen
        person = people[self._chosen]
        face = held.get(person, presences[person].face)
        if imgui.checkbox("Hold the face", person in held)[1]:
            held[person] = face
        else:
            held.pop(person, None)
        imgui.same_line()
        if imgui.button("At rest"):
            held[person] = np.zeros(LATENT_SIZE, np.float32)
        if imgui.collapsing_header("Latent"):
            moved = _sliders(_LATENT_NAMES, face, -LATENT_LIMIT, LATENT_LIMIT)
            if moved is not None:
                held[person] = moved
        avatar = self._session.performance.avatar_of(person)
        if avatar and imgui.collapsing_header("ARKit"):
            moved = self._arkit_sliders(avatar, face)
            if moved is not None:
                held[person] = moved

    def _arkit_sliders(self, avatar: Avatar, face: np.ndarray) -> np.ndarray | None:
        if face is not self._weights_of and imgui.get_time() - self._solved_s > SOLVE_EVERY_S:
            self._weights, self._weights_of, self._solved_s = (
                ArkitMap(avatar, exact=True).weights(face),
                face,
                imgui.get_time(),
            )
        moved = _sliders(ARKIT_NAMES, self._weights, 0, 1)
        if moved is None:
            return None
        self._weights, self._weights_of = moved, ArkitMap(avatar).latent(moved)
        return self._weights_of


def _sliders(names: tuple[str, ...], values: np.ndarray, low: float, high: float) -> np.ndarray | None:
    """A slider for each value. Returns new values if one was moved."""
    moved = None
    imgui.push_item_width(-1)
    for index, (name, value) in enumerate(zip(names, values.tolist(), strict=True)):
        changed, value = imgui.slider_float(f"##{name}", value, low, high, f"{name}  %.2f", imgui.SliderFlags_.no_input)
        if changed:
            moved = values.astype(np.float32)
            moved[index] = value
    imgui.pop_item_width()
    return moved


def status(drive: Drive, moment: Moment) -> tuple[str, tuple[float, ...]]:
    return ("Voice only", FAINT) if drive.input.faceless else _STATUS[moment.sight]


def _way_out(session: Session) -> str:
    if not session.call:
        return "Back to the home screen"
    return "End the call for everyone" if session.call.host else "Leave the call"


class Panel:
    def __init__(self, session: Session, ink_input: InkInput, leave: Callable[[], None] | None = None) -> None:
        """`leave`, if given, is called by a button that goes back to the home screen."""
        self._leave = leave
        self.frames: deque[tuple[float, float]] = deque(maxlen=PLOTTED_FRAMES)  # when each began, and its work, in s
        self._session, self._sliders = session, Sliders(session)
        self._ink, self._headset = InkPanel(session, ink_input), HeadsetPanel()
        self._inset = Texture(np.zeros((1, 1, 3), np.uint8))
        self._inset_of: object = None
        self._inset_aspect = 0.0
        self._stages: dict[str, dict[str, float]] = {}

    def draw(self, left: float, room: Room) -> None:
        screen = imgui.get_io().display_size
        imgui.set_next_window_pos((left, 0))
        imgui.set_next_window_size((screen.x - left, screen.y))
        imgui.begin("panel", flags=PLAIN | imgui.WindowFlags_.no_background)
        call, drive = self._session.call, self._session.drive
        if self._leave and imgui.button(_way_out(self._session), (-1, 1.8 * imgui.get_font_size())):
            self._leave()
        if drive and not self._headset.draw(self._session, left):
            self._source(drive)
        if call:
            draw_call(call, room, self._session)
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
            for keys, action in (*(_CALL_KEYS if self._session.call else _KEYS), *KEYS):
                label(keys, FAINT)
                imgui.same_line(6.2 * imgui.get_font_size())
                label(action)
        imgui.end()

    def release(self) -> None:
        self._inset.release()
        self._headset.release()

    def _source(self, drive: Drive) -> None:
        moment, width = self._session.performance.newest, imgui.get_content_region_avail().x
        if moment and moment.observation and moment.observation is not self._inset_of and width > 16:
            pixels = round(width * imgui.get_io().display_framebuffer_scale.x)
            picture = inset_picture(moment.observation, moment.image if self._session.camera_shown else None, pixels)
            self._inset.write(picture)
            self._inset_of, self._inset_aspect = moment.observation, picture.shape[0] / picture.shape[1]
        flip = float(self._session.view.mirror)
        imgui.image(
            imgui.ImTextureRef(self._inset.handle), (width, width * self._inset_aspect), (flip, 0), (1 - flip, 1)
        )
        if moment and moment.image is not None:
            changed, self._session.camera_shown = camera_switch(self._session.camera_shown)
            self._inset_of = None if changed else self._inset_of
        imgui.align_text_to_frame_padding()
        label(*(("Ended", FAINT) if drive.finished else status(drive, moment) if moment else ("Starting", FAINT)))
        imgui.same_line()
        label(plain(drive.name).replace("\\", "/").rpartition("/")[2][:24], FAINT)

    def _view(self) -> None:
        session = self._session
        for show in SHOWS:
            if imgui.radio_button(show.capitalize(), session.view.show == show):
                session.view = replace(session.view, show=show)
            imgui.same_line()
        imgui.new_line()
        mirror = imgui.checkbox("Mirror", session.view.mirror)[1]
        imgui.same_line()
        session.view = replace(session.view, mirror=mirror, source=imgui.checkbox("Source", session.view.source)[1])
        imgui.same_line()
        imgui.set_next_item_width(-1)
        frame = imgui.combo("##frame", FRAMES.index(session.view.frame), [name.capitalize() for name in FRAMES])[1]
        session.view = replace(session.view, frame=FRAMES[frame])
        if imgui.button("Reset"):
            session.reset_view()
        imgui.same_line()
        session.wants_screenshot |= imgui.button("Screenshot")
        if session.drive:
            imgui.same_line()
            if imgui.button("Recalibrate"):
                session.recalibrate()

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
                self._stages = self._session.stats.stages_ms(PLOTTED_FRAMES)
            for stage, timing in self._stages.items():
                label(stage, FAINT)
                imgui.same_line(6.2 * imgui.get_font_size())
                label(f"{timing['p50']:.1f} ms")
