"""Draws the home screen: the chosen avatar as the chosen camera moves it, beside the choices."""

from contextlib import closing
from pathlib import Path
from time import perf_counter

from imgui_bundle import ImVec2, imgui

from ...capture.video.photos import PHOTO_SUFFIXES
from ...render.gl.objects import Texture, release_all
from ...render.ui.inset import inset_picture
from ...render.ui.theme import FAINT, PANEL, TEXT, WARNING
from ...render.ui.window import Window
from ...scene.avatar import Avatar
from ...scene.storage.recording import Person
from ..drawing.stage import Stage
from ..library import AVATAR_SUFFIXES
from ..moment import STILL_SOURCE_SIZE, Room, at_rest
from ..net.messages import MAX_NAME_LENGTH
from ..options import MAX_SIDE, View
from ..text import attempt, plain
from . import widgets
from .guide import GuideScreen
from .home import Home
from .home_choices import DEMO, VOICE, Choice
from .my_look import LookPage
from .panel import status
from .viewer import IDLE_S
from .widgets import FileDialog

TILES_ACROSS = 4
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
_ADVICE = "Sit in even light before a plain wall, with hair and shoulders in view and hands down."
_ASKED = {
    "face": "You will be asked to turn, nod, speak and pull a few faces, for under a minute.",
    "hair": "You will be asked to turn to each side, for about 15 seconds.",
    "top": "You will be asked to sit still, for about 5 seconds.",
}

PORTRAIT_PX = 192


class Column:
    def __init__(self, home: Home, dialog: FileDialog) -> None:
        self.portraits: dict[Path, Texture] = {}
        self._home, self._dialog = home, dialog
        self._name, self._invite = home.name or "", ""
        self._advising = self.wants_look = False
        self._sources: list[Choice] = []

    def draw(self) -> None:
        imgui.begin_disabled(not self._home.free)
        if self._advising or self._home.refilming:
            self._advice()
        else:
            widgets.title("Visavis", "Meet face to face, as an avatar of you.")
            self._camera()
            self._avatars()
            self._own_name()
            self._actions()
        imgui.end_disabled()

    def keep_name(self) -> None:
        self._home.memory.change(name=self._name.strip())

    def _camera(self) -> None:
        def titles() -> list[str]:
            if imgui.is_window_appearing():
                self._sources = self._home.sources()
            return [*(plain(source.title) for source in self._sources), "A video file…"]

        widgets.heading("Camera")
        chosen = widgets.choice("camera", plain(self._home.source.title), titles)
        if chosen == len(self._sources):
            attempt(self._home.say, self._dialog.ask, "Videos", VIDEO_SUFFIXES)
        elif chosen is not None:
            self._home.choose_source(self._sources[chosen])

    def _avatars(self) -> None:
        avatar_list, spacing = self._home.avatar_list, imgui.get_style().item_spacing.x
        side = (imgui.get_content_region_avail().x - (TILES_ACROSS - 1) * spacing) // TILES_ACROSS
        widgets.heading("Avatar")
        if avatar_list.avatar and not avatar_list.avatar.worn:
            imgui.same_line(imgui.get_window_width() - 6.5 * imgui.get_font_size())
            self.wants_look = imgui.small_button("My look…")
            widgets.tooltip("Turn this avatar, set its light and top, or film one part again")
        self._advising = widgets.tile("enrol", "Make mine", side, "+")
        widgets.tooltip("Enrol: make an avatar of you from the camera, a video or a photo")
        imgui.same_line()
        if widgets.tile("open", "Open a file", side, "…"):
            attempt(self._home.say, self._dialog.ask, "Avatars", AVATAR_SUFFIXES)
        widgets.tooltip("A VRM, GLB, glTF or .avatar file. You can also drop one on the window.")
        for index, path in enumerate(avatar_list.paths, 2):
            if index % TILES_ACROSS:
                imgui.same_line()
            if widgets.tile(
                str(index), plain(path.stem), side, self.portraits.get(path, ""), path == avatar_list.chosen
            ):
                self._home.drop(path)
            widgets.tooltip(plain(path))
            if avatar_list.is_opened(path) and imgui.begin_popup_context_item():
                if imgui.selectable("Take off this list", False)[0]:
                    avatar_list.forget(path)
                imgui.end_popup()

    def _own_name(self) -> None:
        avatar = self._home.avatar_list.avatar
        widgets.heading("Your name")
        hint = avatar.name if avatar and avatar.name.isascii() else "What the others call you"
        self._name = widgets.field("name", plain(hint), self._name)[:MAX_NAME_LENGTH]
        if imgui.is_item_deactivated_after_edit():
            self.keep_name()

    def _actions(self) -> None:
        home, settings, button = self._home, self._home.memory.settings, 4 * imgui.get_font_size()
        widgets.gap(0.5)
        if widgets.leading_button("Go back to your room" if home.room and home.free else "Host a call"):
            home.host()
        beside = 2 * (button + imgui.get_style().item_spacing.x)
        self._invite, typed = widgets.field("invite", "Or paste a link", self._invite, -beside), widgets.entered()
        imgui.same_line()
        if imgui.button("Paste", (button, 0)):
            self._invite = " ".join((imgui.get_clipboard_text() or "").split())[:4096]
        imgui.same_line()
        if imgui.button("Join", (-1, 0)) or typed:
            home.join(self._invite)
        if imgui.button("Go on alone", (-1, 0)):
            home.practise()
        widgets.tooltip("Your avatar with its body, the pen and the sliders, and no call")
        widgets.gap(0.3)
        self._microphone()
        changed, on = widgets.switch("Send to the virtual camera", home.virtual_camera)
        widgets.tooltip("Your avatar becomes a camera in Zoom, Meet and OBS, during a call or while you go on alone")
        if changed:
            home.switch_virtual_camera(on)
        home.memory.change(microphone=widgets.switch("Move the lips with my microphone", settings.microphone)[1])
        widgets.tooltip("While you go on alone and the camera cannot see your mouth. No sound is kept.")
        home.memory.change(map_port=widgets.switch("Reach beyond this network", settings.map_port)[1])
        widgets.tooltip("Asks your router, by UPnP, to forward a call's ports")
        home.memory.change(tunnel=widgets.switch("Host through a tunnel", settings.tunnel)[1])
        widgets.tooltip("Runs your cloudflared, so that your link works from anywhere, by way of Cloudflare")
        home.memory.change(keep_room=widgets.switch("Keep my link and board", settings.keep_room)[1])
        widgets.tooltip(
            "The same link works for each call that you host, except through a tunnel, and the board is as you left it"
        )

    def _microphone(self) -> None:
        test, line = self._home.microphone_test, imgui.get_font_size()
        changed, on = widgets.switch("Test my microphone", bool(test and test.on))
        if changed:
            self._home.test_microphone(on)
        elif test and on:
            imgui.same_line(0, line)
            meter = ImVec2(imgui.get_content_region_avail().x, line / 2)
            widgets.level_meter(test.level, imgui.get_cursor_screen_pos() + ImVec2(0, 0.4 * line), meter)
            imgui.dummy(meter)

    def _advice(self) -> None:
        home = self._home
        title = f"Film my {home.refilming} again" if home.refilming else "Make my avatar"
        widgets.title(title, "A first result appears while you film.")
        self._camera()
        for line in (_ADVICE, _ASKED[home.refilming or "face"], "The pictures stay on this machine."):
            widgets.gap(0.3)
            widgets.label(line)
        widgets.gap(0.8)
        if home.source in (DEMO, VOICE):
            widgets.label("Choose a camera or a video of you above, or use a photo.", FAINT)
        elif widgets.leading_button("Start filming" if home.source.is_camera else "Use this video"):
            home.enrol()
            self._advising = False
        if imgui.button("Use a photo…", (-1, 0)):
            attempt(home.say, self._dialog.ask, "Photos", PHOTO_SUFFIXES)
            self._advising = False
        if imgui.button("Back", (-1, 0)):
            self._advising, home.refilming = False, None


class HomeScreen:
    def __init__(self, window: Window, home: Home) -> None:
        self._window, self._home, self._stage = window, home, Stage()
        self._dialog, self._camera = FileDialog(), widgets.Picture()
        self._column, self._guide = Column(home, self._dialog), GuideScreen(window, self._stage)
        self._drawn_s = 0.0
        self._look: LookPage | None = None
        window.show((round(widgets.SIZE[0] * window.scale), round(widgets.SIZE[1] * window.scale)))

    def step(self) -> None:
        window, home = self._window, self._home
        frame_s = IDLE_S if window.hidden else widgets.FRAME_S
        attempt(home.say, window.wait, 0 if window.stirred else frame_s)
        widgets.navigate_by_keys(True)
        window.trail()  # no pen is in hand, and the viewer must not be handed it later
        attempt(home.say, lambda: window.dropped.extend(self._dialog.chosen()))
        while window.dropped:
            self._close_look()
            home.drop(window.dropped.pop(0))
        for path, avatar in home.avatar_list.advance():
            self._portray(path, avatar)
        home.advance(now_s := perf_counter())
        if home.enrolling:
            if self._guide.show(home.enrolling, now_s):
                home.release()
        elif not window.hidden and (window.stirred or now_s - self._drawn_s > 0.8 * frame_s):
            self._drawn_s = now_s
            if not self._look:
                self._draw(now_s)
            elif not self._look.show():
                self._close_look()
            if self._column.wants_look and (chosen := home.avatar_list.avatar):
                self._look, self._column.wants_look = LookPage(window, self._stage, home, chosen), False

    def close(self) -> None:
        self._close_look()
        self._column.keep_name()
        self._dialog.close()
        self._stage.close()
        release_all(self._guide, self._camera, *self._column.portraits.values())

    def _close_look(self) -> None:
        release_all(self._look)
        self._look = None

    def _portray(self, path: Path, avatar: Avatar) -> None:
        with closing(Stage()) as stage:
            sitter = {Person(avatar.name, avatar.shown, STILL_SOURCE_SIZE): at_rest(0)}
            picture = stage.picture(sitter, View(zoom=1.3), (PORTRAIT_PX, PORTRAIT_PX))
        release_all(self._column.portraits.get(path))
        self._column.portraits[path] = Texture(picture, mipmaps=True)

    def _draw(self, now_s: float) -> None:
        window, home = self._window, self._home
        width_px = max(window.size[0] - round(widgets.COLUMN_WIDTH * window.scale * window.pixels_per_point), 1)
        size_px = min(width_px, MAX_SIDE), min(window.size[1], MAX_SIDE)
        room = home.preview.room_at(now_s) if home.preview else Room(0, ())
        self._stage.draw(room, View(mirror=home.source.is_camera), size_px, self._stage.canvas.affords_smoothing)
        window.clear(PANEL)
        self._stage.canvas.target.copy_to(0)
        with window.interface():
            size = ImVec2(*size_px) / window.pixels_per_point
            self._tracking(size)
            self._messages(size.x)
            with widgets.column(size.x):
                self._column.draw()
        window.present()

    def _tracking(self, size: ImVec2) -> None:
        home, line = self._home, imgui.get_font_size()
        moment, width = home.preview and home.preview.newest, max(min(15 * line, size.x / 2), 16)
        if not (home.preview and moment):
            widgets.sign("status", f"{plain(home.doing) or 'Starting'}…", TEXT, size / 2, (0.5, 0.5), size.x)
            return
        if observation := moment.observation:
            width_px = round(width * self._window.pixels_per_point)
            image, corner = moment.image if home.camera_shown else None, ImVec2(line, size.y - line)
            self._camera.update(observation, lambda: inset_picture(observation, image, width_px))
            self._camera.put(corner := corner - ImVec2(0, width * self._camera.aspect), width, home.source.is_camera)
            if moment.image is not None:
                with widgets.floating("camera", corner - ImVec2(0, line / 4), (0, 1), rounding=line / 2):
                    home.camera_shown = widgets.camera_switch(home.camera_shown)
        widgets.sign("status", *status(home.preview, moment), size - ImVec2(line, line), (1, 1), size.x)

    def _messages(self, width: float) -> None:
        """Draw the messages, which stay until they are dismissed or the user does something else."""
        home, line = self._home, imgui.get_font_size()
        room = home.room if home.free else None
        if not (home.messages or home.kept or room):
            return
        with widgets.floating("messages", (line, line), (0, 0), width - 2 * line, line / 2):
            top, room_px = imgui.get_cursor_pos_y(), max(width - 7.5 * line, line)
            for message in home.messages:
                imgui.align_text_to_frame_padding()
                widgets.label(message, TEXT if message is home.messages[-1] else FAINT, room_px)
            if room:
                widgets.label(
                    "Your room stays open while this window does, until the last guest leaves.", width=room_px
                )
                if room.waiting:
                    widgets.label(f"{len(room.waiting)} waiting to be let in", WARNING)
                if imgui.button("End the call for everyone"):
                    home.end_room()
            if home.kept:
                _offer(home.kept)
            if home.messages or home.kept:
                imgui.set_cursor_pos((width - 5.8 * line, top))
                if imgui.button("OK", (3 * line, 0)):
                    home.messages, home.kept = [], []


def _offer(kept: list[Path]) -> None:
    """Draw a button for each file that a call has left, and one for their folder."""
    imgui.align_text_to_frame_padding()
    widgets.label("From your call:")
    for path in (*sorted(kept), kept[0].parent):
        if imgui.button(f"Open the {path.stem.replace('-', ' ') if path in kept else 'folder'}"):
            widgets.open_elsewhere(path.absolute().as_uri())
        widgets.tooltip(plain(path))
