"""The viewer's side panel: source, sound, view, timings and face sliders."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from imgui_bundle import ImVec2, imgui

from ...capture.audio.devices import DeviceMicrophone, DeviceSpeakers, Direction, sound_devices
from ...models.face.arkit import ArkitMap
from ...render.gl.objects import Resource
from ...render.ui.inset import inset_picture
from ...render.ui.theme import FAINT, GOOD, WARNING
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE
from ..moment import Moment, Presences, Room, TrackingStatus
from ..options import FRAMES, SHOWS
from ..session.drive import Drive
from ..session.loop import Session
from ..text import plain
from .headset_panel import HeadsetPanel
from .ink_input import KEYS, InkInput
from .ink_panel import InkPanel
from .widgets import Picture, begin_side, camera_switch, choice, label, radio_row

if TYPE_CHECKING:
    from ..call.call import Call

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
    ("Ctrl+D, Space", "Mute"), ("Ctrl+E", "Camera"), ("Ctrl+S", "Share"), ("Left, Right", "Turn a page or a model"),
    ("Ctrl+B", "Board"), ("Ctrl+T, P", "Chat, people"),
    ("Ctrl+U", "Raise your hand"), ("Ctrl+1 to 5", "React"), ("Ctrl+R", "Record"), ("Ctrl+L", "Layout"),
    ("Ctrl+I", "Copy the link"), ("Ctrl+Q", "Leave"), ("Ctrl+O, Tab", "These settings"),
    ("F6", "Work the bar, then a pane, with the arrows"),
    *(each for each in _KEYS if each[0] in ("Drag, wheel", "R", "M", "F", "C", "S")),
)  # fmt: skip


def _sound(call: "Call") -> None:
    if call.manner.voice and imgui.collapsing_header("Sound", imgui.TreeNodeFlags_.default_open):
        if wanted := _device("Microphone", "input", call.audio.microphone):
            call.audio.microphone = DeviceMicrophone(wanted)
        if wanted := _device("Speakers", "output", call.audio.speakers):
            call.audio.speakers = DeviceSpeakers(wanted)


def _device(title: str, direction: Direction, current: object) -> str | None:
    """Draw a list of sound devices, and return the number of one that has just been chosen."""
    label(title, FAINT)
    devices: dict[int, str] = {}

    def names() -> list[str]:
        with suppress(VisavisError):
            devices.update(sound_devices(direction))
        return [plain(name) for name in devices.values()]

    chosen = choice(direction, plain(getattr(current, "name", "None")), names)
    return None if chosen is None else str(list(devices)[chosen])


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
            self._weights = ArkitMap(avatar, exact=True).weights(face)
            self._weights_of, self._solved_s = face, imgui.get_time()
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


class Panel(Resource):
    def __init__(self, session: Session, ink_input: InkInput, leave: Callable[[], None] | None = None) -> None:
        """`leave`, if given, is called by a button that goes back to the home screen."""
        self._leave = leave
        self.frames: deque[tuple[float, float]] = deque(maxlen=PLOTTED_FRAMES)  # when each began, and its work, in s
        self._session, self._sliders = session, Sliders(session)
        self.ink, self._headset, self._inset = InkPanel(session, ink_input), HeadsetPanel(), Picture()
        self._stages: dict[str, dict[str, float]] = {}

    def draw(self, left: float, room: Room) -> None:
        begin_side("panel", left)
        if self._leave and imgui.button("Back to the home screen", (-1, 1.8 * imgui.get_font_size())):
            self._leave()
        self._input(left)
        self._view()
        self.ink.draw()
        self._timings()
        self._sliders.draw(room.presences)
        _keys(_KEYS)
        imgui.end()

    def draw_in_call(self, left: float) -> None:
        """Draw a call's settings, into the pane that has been begun."""
        self._input(left)
        _sound(self._session.call)
        self.ink.draw()
        if imgui.collapsing_header("View"):
            self._view()
            self._timings()
        _keys(_CALL_KEYS)

    def _input(self, left: float) -> None:
        if (drive := self._session.drive) and not self._headset.draw(self._session, left):
            self._source(drive)

    def _source(self, drive: Drive) -> None:
        session, moment = self._session, self._session.performance.newest
        width = imgui.get_content_region_avail().x
        if moment and (seen := moment.observation) and width > 16:
            image = moment.image if session.camera_shown else None
            pixels = round(width * imgui.get_io().display_framebuffer_scale.x)
            self._inset.update(seen if image is None else image, lambda: inset_picture(seen, image, pixels))
        self._inset.show(width, session.view.mirror)
        if moment and moment.image is not None:
            session.camera_shown = camera_switch(session.camera_shown)
        imgui.align_text_to_frame_padding()
        label(*(("Ended", FAINT) if drive.finished else status(drive, moment) if moment else ("Starting", FAINT)))
        imgui.same_line()
        label(plain(drive.name).replace("\\", "/").rpartition("/")[2][:24], FAINT)

    def _view(self) -> None:
        session = self._session
        session.view = replace(session.view, show=radio_row({show: show for show in SHOWS}, session.view.show))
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
                _entry(stage, f"{timing['p50']:.1f} ms")


def _keys(own: tuple[tuple[str, str], ...]) -> None:
    if imgui.collapsing_header("Keys"):
        for keys, action in (*own, *KEYS):
            _entry(keys, action)


def _entry(name: str, value: str) -> None:
    label(name, FAINT)
    imgui.same_line(6.2 * imgui.get_font_size())
    label(value)
