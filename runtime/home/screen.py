"""Draws the home screen: the chosen avatar as the chosen camera moves it, beside the choices."""

from contextlib import closing
from pathlib import Path
from time import perf_counter

from imgui_bundle import ImVec2, imgui

from ...render.gl import Texture
from ...render.inset import inset_picture
from ...render.theme import FAINT, PANEL, TEXT
from ...render.window import Window
from ...scene.avatar import Avatar
from ...scene.recording import Person
from ..easing import at_rest
from ..guide.page import Page
from ..moment import STILL_SOURCE_SIZE, Room
from ..options import MAX_SIDE, View
from ..overlays import FLOATING
from ..panel import status
from ..parts import COLUMN_WIDTH, FRAME_S, SIZE, Picture, column, sign
from ..stage import Stage
from ..text import plain
from ..viewer import IDLE_S
from ..widgets import camera_switch, label
from .column import Column
from .file_dialog import FileDialog
from .state import Home

PORTRAIT_PX = 192


class Screen:
    def __init__(self, window: Window, home: Home) -> None:
        self._window, self._home, self._stage = window, home, Stage()
        self._dialog, self._camera = FileDialog(), Picture()
        self._column, self._guide = Column(home, self._dialog), Page(window, self._stage)
        self._drawn_s = 0.0
        window.show((round(SIZE[0] * window.scale), round(SIZE[1] * window.scale)))

    def step(self) -> None:
        window, home = self._window, self._home
        frame_s = IDLE_S if window.hidden else FRAME_S
        home.attempt(window.wait, 0 if window.stirred else frame_s)
        window.trail()  # no pen is in hand, and the viewer must not be handed it later
        home.attempt(lambda: window.dropped.extend(self._dialog.chosen()))
        while window.dropped:
            home.drop(window.dropped.pop(0))
        for path, avatar in home.wardrobe.advance():
            self._portray(path, avatar)
        home.advance(now_s := perf_counter())
        if home.enrolling:
            if self._guide.show(home.enrolling, now_s):
                home.release()
        elif not window.hidden and (window.stirred or now_s - self._drawn_s > 0.8 * frame_s):
            self._drawn_s = now_s
            self._draw(now_s)

    def close(self) -> None:
        self._column.keep_name()
        self._dialog.close()
        self._guide.close()
        self._stage.close()
        self._camera.release()
        for portrait in self._column.portraits.values():
            portrait.release()

    def _portray(self, path: Path, avatar: Avatar) -> None:
        with closing(Stage()) as stage:
            sitter = {Person(avatar.name, avatar.shown, STILL_SOURCE_SIZE): at_rest(0)}
            picture = stage.picture(sitter, View(zoom=1.3), (PORTRAIT_PX, PORTRAIT_PX))
        if path in self._column.portraits:
            self._column.portraits[path].release()
        self._column.portraits[path] = Texture(picture, mipmaps=True)

    def _draw(self, now_s: float) -> None:
        window, home = self._window, self._home
        width_px = max(window.size[0] - round(COLUMN_WIDTH * window.scale * window.pixels_per_point), 1)
        size_px = min(width_px, MAX_SIDE), min(window.size[1], MAX_SIDE)
        room = home.preview.room_at(now_s) if home.preview else Room(0, ())
        self._stage.draw(room, View(mirror=home.source.is_camera), size_px, self._stage.canvas.affords_smoothing)
        window.clear(PANEL)
        self._stage.canvas.target.copy_to(0)
        with window.interface():
            size = ImVec2(*size_px) / window.pixels_per_point
            self._tracking(size)
            self._messages(size.x)
            with column(size.x):
                self._column.draw()
        window.present()

    def _tracking(self, size: ImVec2) -> None:
        home, line = self._home, imgui.get_font_size()
        moment, width = home.preview and home.preview.newest, max(min(15 * line, size.x / 2), 16)
        if not (home.preview and moment):
            sign("status", f"{plain(home.doing) or 'Starting'}…", TEXT, size / 2, (0.5, 0.5), size.x)
            return
        if observation := moment.observation:
            width_px = round(width * self._window.pixels_per_point)
            image, corner = moment.image if home.camera_shown else None, ImVec2(line, size.y - line)
            self._camera.update(observation, lambda: inset_picture(observation, image, width_px))
            self._camera.put(corner := corner - ImVec2(0, width * self._camera.aspect), width, home.source.is_camera)
            if moment.image is not None:
                imgui.set_next_window_pos(corner - ImVec2(0, line / 4), pivot=(0, 1))
                imgui.push_style_var(imgui.StyleVar_.window_rounding, line / 2)
                imgui.begin("camera", flags=FLOATING | imgui.WindowFlags_.always_auto_resize)
                home.camera_shown = camera_switch(home.camera_shown)[1]
                imgui.end()
                imgui.pop_style_var()
        sign("status", *status(home.preview, moment), size - ImVec2(line, line), (1, 1), size.x)

    def _messages(self, width: float) -> None:
        """They stay until they are dismissed, or the user does something else."""
        home, line = self._home, imgui.get_font_size()
        if not home.messages:
            return
        imgui.set_next_window_pos((line, line))
        imgui.set_next_window_size((width - 2 * line, 0))
        imgui.push_style_var(imgui.StyleVar_.window_rounding, line / 2)
        imgui.begin("messages", flags=FLOATING)
        top = imgui.get_cursor_pos_y()
        for message in home.messages:
            imgui.align_text_to_frame_padding()
            label(message, TEXT if message is home.messages[-1] else FAINT, max(width - 7.5 * line, line))
        imgui.set_cursor_pos((width - 5.8 * line, top))
        if imgui.button("OK", (3 * line, 0)):
            home.messages = []
        imgui.end()
        imgui.pop_style_var()
