"""The home screen's column of choices, and the advice before enrolment that takes its place."""

from pathlib import Path

from imgui_bundle import imgui

from ...capture.still import PHOTO_SUFFIXES
from ...render.gl import Texture
from ...render.theme import FAINT
from ..call.messages import MAX_NAME_LENGTH
from ..library import AVATAR_SUFFIXES
from ..parts import gap, heading, leading_button, switch, tile, title
from ..text import plain
from ..widgets import choice, field, label, tooltip
from .file_dialog import FileDialog
from .sources import DEMO, VOICE, Choice
from .state import Home

TILES_ACROSS = 4
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
_ADVICE = (
    "Sit in even light, with your head and shoulders in view and your hands down.",
    "You will be asked to turn, nod, speak and pull a few faces, for under a minute.",
    "The pictures stay on this machine.",
)


class Column:
    def __init__(self, home: Home, dialog: FileDialog) -> None:
        self.portraits: dict[Path, Texture] = {}
        self._home, self._dialog = home, dialog
        self._name, self._invite = home.name or "", ""
        self._advising = False
        self._sources: list[Choice] = []

    def draw(self) -> None:
        imgui.begin_disabled(not self._home.free)
        if self._advising:
            self._advice()
        else:
            title("Visavis", "Meet face to face, as an avatar of you.")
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

        heading("Camera")
        chosen = choice("camera", plain(self._home.source.title), titles)
        if chosen == len(self._sources):
            self._home.attempt(self._dialog.ask, "Videos", VIDEO_SUFFIXES)
        elif chosen is not None:
            self._home.choose_source(self._sources[chosen])

    def _avatars(self) -> None:
        wardrobe, spacing = self._home.wardrobe, imgui.get_style().item_spacing.x
        side = (imgui.get_content_region_avail().x - (TILES_ACROSS - 1) * spacing) // TILES_ACROSS
        heading("Avatar")
        self._advising = tile("enrol", "Make mine", side, "+")
        tooltip("Enrol: make an avatar of you from the camera, a video or a photo")
        imgui.same_line()
        if tile("open", "Open a file", side, "…"):
            self._home.attempt(self._dialog.ask, "Avatars", AVATAR_SUFFIXES)
        tooltip("A VRM, GLB, glTF or .avatar file. You can also drop one on the window.")
        for index, path in enumerate(wardrobe.paths, 2):
            if index % TILES_ACROSS:
                imgui.same_line()
            if tile(str(index), plain(path.stem), side, self.portraits.get(path, ""), path == wardrobe.chosen):
                self._home.drop(path)
            tooltip(plain(path))
            if wardrobe.is_opened(path) and imgui.begin_popup_context_item():
                if imgui.selectable("Take off this list", False)[0]:
                    wardrobe.forget(path)
                imgui.end_popup()

    def _own_name(self) -> None:
        avatar = self._home.wardrobe.avatar
        heading("Your name")
        hint = avatar.name if avatar and avatar.name.isascii() else "What the others call you"
        self._name = field("name", plain(hint), self._name)[:MAX_NAME_LENGTH]
        if imgui.is_item_deactivated_after_edit():
            self.keep_name()

    def _actions(self) -> None:
        home, button = self._home, 4 * imgui.get_font_size()
        gap(0.5)
        if leading_button("Host a call"):
            home.host()
        self._invite = field(
            "invite", "Or paste an invite", self._invite, -2 * (button + imgui.get_style().item_spacing.x)
        )
        entered = imgui.is_item_deactivated() and imgui.is_key_pressed(imgui.Key.enter)
        imgui.same_line()
        if imgui.button("Paste", (button, 0)):
            self._invite = " ".join((imgui.get_clipboard_text() or "").split())[:4096]
        imgui.same_line()
        if imgui.button("Join", (-1, 0)) or entered:
            home.join(self._invite)
        if imgui.button("Go on alone", (-1, 0)):
            home.practise()
        tooltip("Your avatar with its body, the pen and the sliders, and no call")
        gap(0.3)
        changed, on = switch("Send to the virtual camera", home.virtual_camera)
        tooltip("Your avatar becomes a camera in Zoom, Meet and OBS, during a call or while you go on alone")
        if changed:
            home.switch_virtual_camera(on)
        home.memory.change(microphone=switch("Move the lips with my microphone", home.memory.settings.microphone)[1])
        tooltip("While you go on alone and the camera cannot see your mouth. No sound is kept.")
        home.memory.change(map_port=switch("Reach beyond this network", home.memory.settings.map_port)[1])
        tooltip("Asks your router, by UPnP, to forward a call's ports")

    def _advice(self) -> None:
        home = self._home
        title("Make my avatar", "A first one appears while you film.")
        self._camera()
        for line in _ADVICE:
            gap(0.3)
            label(line)
        gap(0.8)
        if home.source in (DEMO, VOICE):
            label("Choose a camera or a video of you above, or use a photo.", FAINT)
        elif leading_button("Start filming" if home.source.is_camera else "Use this video"):
            home.enrol()
            self._advising = False
        if imgui.button("Use a photo…", (-1, 0)):
            home.attempt(self._dialog.ask, "Photos", PHOTO_SUFFIXES)
            self._advising = False
        self._advising &= not imgui.button("Back", (-1, 0))
