"""The home screen's state, and all that a user can do to it. Nothing here needs a window."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...capture.audio.devices import DeviceMicrophone
from ...capture.tracking.model_files import MODEL_FILES, model_status
from ...capture.video.live import CameraDevice, list_cameras
from ...capture.video.photos import is_photo
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.style import LookStyle
from ..library import AVATAR_SUFFIXES, shipped_avatars
from ..net.invite import Hosting, Invite, Manner
from ..net.messages import clean_name
from ..net.voice import level
from ..options import Options, View
from ..outputs.virtual_camera import examine_camera
from ..paths import data_folder, make_folder
from ..session.drive import Drive, listen
from ..session.enrolment import Request
from ..session.looks import set_look
from ..text import plain_message
from .enrolling import Enrolling
from .home_choices import DEMO, VOICE, AvatarList, Choice, SettingsStore, new_path, of_cameras, of_video, recalled

if TYPE_CHECKING:  # the home screen should not wait for WebRTC to load
    from ..call.call import Call
    from ..net.host import Host

MOST_MESSAGES = 3


class MicrophoneTest:
    """Listens to the usual microphone, and keeps nothing but how loud it is."""

    def __init__(self, say: Callable[[object], None]) -> None:
        self.level, self.on, self._say = 0.0, True, say
        threading.Thread(target=self._listen, name="microphone test", daemon=True).start()

    def _listen(self) -> None:
        try:
            with closing(DeviceMicrophone()) as microphone:
                while self.on:
                    self.level = max(level(microphone.read()[1]), 0.85 * self.level)
        except VisavisError as error:
            self.on = False
            self._say(f"The others would not hear you: {error}")


class Home:
    """The camera serves one thing at a time: the `preview`, `enrolling`, or what is `ready` to be shown.

    One thread opens and closes them all, in turn. Whenever none is wanted, `advance` starts the preview.
    """

    def __init__(
        self, wake: Callable[[], object] = lambda: None, cameras: Callable[[], list[CameraDevice]] = list_cameras
    ) -> None:
        self.messages: list[str] = []
        self.memory = SettingsStore(self.say)
        self.avatar_list = AvatarList(self.memory, self.say, wake)
        self.source, message = recalled(self.memory.settings, cameras())
        self.say(message)
        self._chosen: Choice | None = None
        self._made: Path | None = None  # the last avatar that was enrolled here
        self.virtual_camera = self.memory.settings.virtual_camera and self._has_virtual_camera()
        self.camera_shown = False  # it lasts only for this preview, since the window may next be on a stream
        self.refilming: str | None = None  # the part of the chosen avatar that the next enrolment is for
        self.doing = ""  # what is being opened
        self.preview: Drive | None = None
        self.enrolling: Enrolling | None = None
        self.ready: Drive | Call | None = None
        self.microphone_test: MicrophoneTest | None = None
        self.room: Host | None = None  # it outlasts the call, if its host leaves it open
        self.kept: list[Path] = []  # the last call's notes and recordings
        self._wake, self._cameras = wake, cameras
        self._opener, self._opened = ThreadPoolExecutor(1, "opener"), ExitStack()
        self._opening: tuple[str, Future[Any]] | None = None

    @property
    def free(self) -> bool:
        """Whether the user can start something."""
        taken = self.enrolling or self.ready or (self._opening and self._opening[0] != "preview")
        return not (taken or self.avatar_list.loading)

    @property
    def name(self) -> str | None:
        name = self.memory.settings.name
        return clean_name(name) if name.strip() else None

    @property
    def options(self) -> Options:
        if self.virtual_camera:
            return Options(send=("camera",))  # the others must not get a mirror image
        return Options(view=View(mirror=self.source.is_camera))

    def switch_virtual_camera(self, on: bool) -> None:
        self.virtual_camera = on and self._has_virtual_camera()
        self.memory.change(virtual_camera=self.virtual_camera)

    def test_microphone(self, on: bool) -> None:
        if self.microphone_test:
            self.microphone_test.on = False
        self.microphone_test = MicrophoneTest(self.say) if on else None

    def end_room(self) -> None:
        room, self.room = self.room, None
        if room:
            self._opener.submit(room.close)

    def say(self, message: object) -> None:
        if text := plain_message(message):
            self.messages = [*(each for each in self.messages if each != text), text][-MOST_MESSAGES:]

    def sources(self) -> list[Choice]:
        video = self.memory.settings.video
        videos = [of_video(Path(video))] if video and not is_photo(Path(video)) else []
        return [*of_cameras(self._cameras()), *videos, VOICE, DEMO]

    def choose_source(self, source: Choice) -> None:
        """Switch the preview to a source, which is remembered once it has given a picture."""
        self.source, self._chosen, self.messages = source, source, []
        self.release()

    def drop(self, path: Path) -> None:
        if not self.free and not self.avatar_list.loading:
            self.say(f"{path.name}: a file cannot be opened just now")
        elif path.suffix.lower() in AVATAR_SUFFIXES:
            self.messages, self.refilming = [], None
            self.avatar_list.choose(path)
        elif is_photo(path):
            self.enrol(path)
        else:
            self.choose_source(of_video(path))

    def enrol(self, photo: Path | None = None) -> None:
        """Start an enrolment from the chosen camera or video, or from a photo."""
        self.messages, source = [], str(photo.absolute()) if photo else self.source.source
        part, self.refilming = self.refilming, None
        of = str(self.avatar_list.chosen) if part else None
        self._open("enrolling", "Getting ready", lambda _: self._enrolling(source, self.name or "", part, of))

    def save_style(self, style: LookStyle) -> None:
        """Give the chosen avatar this style. For a shipped one, that makes a copy."""
        path, avatar = self.avatar_list.chosen, self.avatar_list.avatar
        if path and avatar and style != avatar.style:
            out = new_path(avatar.name) if path in shipped_avatars().values() else path
            set_look(path, out, **asdict(style))
            self.avatar_list.choose(out)

    def practise(self) -> None:
        self._open("ready", "Starting", lambda avatar: self._drive(avatar, self.source, previewing=False))

    def host(self) -> None:
        self._open("ready", "Opening a room", partial(self._call, None))

    def join(self, text: str) -> None:
        """Join the call whose link or invite is in `text`, which may be a whole chat message."""
        self.messages = []
        try:
            invite = Invite.find(text)
        except VisavisError as error:
            return self.say(error if text.strip() else "Paste the link that the host sent you, and then join.")
        self._open("ready", f"Joining the call at {invite.place}", partial(self._call, invite))

    def release(self) -> None:
        """End the preview, enrolment or call that has the camera."""
        if self._opening:
            self._opening[1].cancel()
        self.preview = self.enrolling = self.ready = self._opening = None
        self.doing, self.camera_shown = "", False
        self._opener.submit(self._opened.close)
        self.test_microphone(False)

    def advance(self, now_s: float) -> None:
        if self._opening and self._opening[1].done():
            (what, future), self._opening, self.doing = self._opening, None, ""
            try:
                setattr(self, what, future.result())
            except VisavisError as error:
                self._failed(error, what == "preview")
        if self.room and self.free and not (self.room.stays_open and self.room.members):
            self.end_room()
        if self.enrolling:
            self._follow(self.enrolling, now_s)
        if self.preview:
            self._watch(self.preview, now_s)
        elif self.avatar_list.avatar and not (self._opening or self.enrolling or self.ready):
            self._open("preview", f"Starting {self.source.title}", partial(self._preview, self.source))

    def close(self) -> None:
        self.release()
        self._opener.shutdown()
        if self.room:
            self.room.close()
        self.avatar_list.close()

    def _open(self, what: str, doing: str, job: Callable[[Any], object]) -> None:
        """Run `job` with the avatar on the opening thread, and store its result in the attribute `what`."""
        self.release()
        self.messages = self.messages if what == "preview" else []
        if self.source not in (DEMO, VOICE) and not model_status(MODEL_FILES[0])[0].exists():
            doing += ". The first time, this downloads Google's tracking models"
        self.doing, self._opening = doing, (what, self._opener.submit(job, self.avatar_list.avatar))
        self._opening[1].add_done_callback(lambda _: self._wake())

    def _has_virtual_camera(self) -> bool:
        if (found := next(examine_camera())).level != "ok":
            self.say(f"There is no virtual camera to send to.\n{found.advice}")
        return found.level == "ok"

    def _drive(self, avatar: Avatar, source: Choice, previewing: bool) -> Drive:
        drive = self._opened.enter_context(Drive(avatar, source=source.source, body=not previewing))
        drive.page.say = self.say
        if source == VOICE or not previewing:
            listen(drive, Options(), "default" if drive.live and self.memory.settings.microphone else None)
        return drive

    def _preview(self, source: Choice, avatar: Avatar) -> Drive:
        (drive := self._drive(avatar, source, previewing=True)).start(Options(), self._wake)
        self._opened.callback(drive.stop)
        return drive

    def _enrolling(self, source: str, name: str, part: str | None, of: str | None) -> Enrolling:
        request = Request([source], str(new_path(name)), part=part, of=of)
        return self._opened.enter_context(closing(Enrolling(request, self._wake)))

    def _call(self, invite: Invite | None, avatar: Avatar) -> "Call":
        from ..call.call import Call

        settings, keep = self.memory.settings, self._opened.enter_context
        manner = Manner(name=self.name, map_port=settings.map_port)
        room = invite or self._own_room()
        # The others must not take the demo for the user, unless the user chose it.
        source = VOICE if self.source == DEMO and settings.source != "demo" else self.source
        call = keep(Call(room, avatar, source.source, manner=manner))
        call.enter()
        return call

    def _own_room(self) -> "Host":
        from ..net.host import Host
        from ..web.reception import Reception

        if not self.room:
            settings, file = self.memory.settings, data_folder() / "my.room"
            if settings.keep_room:
                make_folder(file)
            address, room = settings.address or None, file if settings.keep_room else None
            self.room = Host(Hosting(address=address, map_port=settings.map_port, tunnel=settings.tunnel, room=room))
            self.room.site = Reception(self.room)
        return self.room

    def _watch(self, preview: Drive, now_s: float) -> None:
        if (avatar := self.avatar_list.avatar) and preview.avatars[0] is not avatar:
            preview.wear([avatar])
        try:
            if preview.advance(now_s) and self._chosen == self.source:
                self.memory.change(**self.source.settings)
        except VisavisError as error:
            self._failed(error, of_preview=True)

    def _failed(self, error: VisavisError, of_preview: bool) -> None:
        if of_preview and self.source == DEMO:
            raise error
        self.source = DEMO if of_preview else self.source
        self.say(error)
        self.release()

    def _follow(self, enrolling: Enrolling, now_s: float) -> None:
        try:
            enrolling.advance(now_s)
        except VisavisError as error:
            return self._failed(error, of_preview=False)
        if enrolling.outcome and (path := Path(os.fsdecode(enrolling.outcome.avatar))) != self._made:
            self._made = path
            self.avatar_list.choose(path)
