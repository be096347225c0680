"""One participant's end of a call: it joins the parts of this folder into a `Performance` for the loop."""

import asyncio
import hashlib
import math
import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

from ...capture.audio.blocks import Microphone, Speakers
from ...models.motion.conventions import graph_name
from ...scene.avatar import Avatar, Look
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.ink.stroke import is_head, on_head
from ...scene.storage.avatar_file import look_to_bytes
from ...scene.storage.recording import Attendee, Person
from ..ink.page import Page
from ..inputs.base import Input, SourceClock
from ..library import DEFAULT_AVATAR, find_file, open_avatar
from ..moment import Moment, Room
from ..net.addresses import Router
from ..net.connection import EventLoopThread
from ..net.host import Host
from ..net.invite import Invite, Manner
from ..net.messages import (
    BLOCK_BYTES,
    MAX_FIRST_LOOK_BYTES,
    MAX_LOOK_BYTES,
    MAX_NAME_LENGTH,
    REACTIONS,
    Chat,
    Member,
    Profile,
    Status,
    clean_name,
)
from ..options import Options, vmc_model_among
from ..session.call_files import Meeting
from ..session.drive import Drive
from ..text import plain_message
from .audio import Audio
from .client import Client
from .first_look import first_look
from .media import WATCH_S, MeshMedia, SfuMedia
from .presentation import shareable
from .recording import CallRecording, Consent
from .sampler import RoomSampler, seat_of
from .sender import FACES_A_SECOND, Sender
from .sharing import Sharing
from .stats import CallStats

REACTION_S = 4.0
LONGEST_NOTICE = 160
SMALL_LOOK_BYTES = 300_000  # it needs no first look


def introduce(name: str, look: bytes, first_bytes: int = 0) -> Profile:
    """The first `first_bytes` of `look` are a small look, and the rest is the whole one."""
    first, whole = (hashlib.sha256(part).digest() for part in (look[:first_bytes], look[first_bytes:]))
    return Profile(clean_name(name), len(look), whole, secrets.token_bytes(32), first_bytes, first)


@lru_cache(maxsize=1)
def _packed_first(look: Look | Character) -> bytes:
    data = look_to_bytes(first_look(look), rough=True)
    return data + bytes(-len(data) % BLOCK_BYTES)  # unpacking stops before the zeros


def packed_look(avatar: Avatar, manner: Manner) -> tuple[Profile, bytes]:
    if manner.name is not None and len(manner.name) > MAX_NAME_LENGTH:
        raise VisavisError(f"--name: at most {MAX_NAME_LENGTH} characters")
    if not avatar.shareable:
        cause = "its licence does not allow redistribution, and a call sends it to the others"
        advice = "Choose another avatar. If you made this one, allow redistribution in the program that you made it in."
        raise VisavisError(f"{avatar.name}: {cause}\n{advice}")
    look = look_to_bytes(avatar.shown)
    if len(look) > MAX_LOOK_BYTES:
        raise VisavisError(f"{avatar.name}: a call carries at most {MAX_LOOK_BYTES // 2**20} MB of an avatar")
    first = _packed_first(avatar.shown) if len(look) > SMALL_LOOK_BYTES else b""
    if len(first) > min(len(look) / 2, MAX_FIRST_LOOK_BYTES, MAX_LOOK_BYTES - len(look)):
        first = b""
    return introduce(manner.name or avatar.name, first + look, len(first)), first + look


async def connect(client: Client, listening: bool = True) -> None:
    """Enter the room, and start linking to the others, which need not wait for the clock to settle."""

    async def link() -> None:
        while not client.number:  # as in the waiting room
            await asyncio.sleep(WATCH_S / 5)
        client.media = SfuMedia(client, listening) if client.sfu else MeshMedia(client)
        await client.media.run()

    linking = client.background.start(link())
    try:
        await client.enter()
    except BaseException:
        linking.cancel()
        raise
    while client.number and not (client.media or linking.done()):
        await asyncio.sleep(WATCH_S / 5)


class Call(Meeting):
    """Joins the room of an invite, or of a `Host` in this program, once it is run or `enter` is called.

    `source` is as for `Drive`, with "demo" for the shipped input. With None the avatar rests, but for its lips.
    `on_notice` takes what the user should be told, on any thread. `devices` take the place of this machine's.
    """

    name, live, fps = "call", True, FACES_A_SECOND
    drive: Drive | None
    reading_chat = False  # a display shows it, so that it needs no notices

    def __init__(
        self,
        room: Host | Invite | str | Path,
        avatar: Avatar | str | Path = DEFAULT_AVATAR,
        source: str | Path | Callable[[SourceClock], Input] | None = "camera",
        tracker: str = "litert",
        manner: Manner | None = None,
        on_notice: Callable[[str], object] = lambda _: None,
        body: bool = True,
        vmc_model: str | Path | None = None,
        devices: tuple[Microphone, Speakers] | None = None,
    ) -> None:
        super().__init__(Page())
        self.call, self.host = self, room if isinstance(room, Host) else None
        invite = room.own_invite if isinstance(room, Host) else Invite.read(room)
        self.manner = manner = manner or Manner()
        graph_name("prediction", manner.model)  # refuses a wrong one now, and not when the first body comes
        self.hand_raised, self.kept = False, []
        self.files = [] if isinstance(avatar, Avatar) else [find_file(avatar)]
        self.files += [Path(room)] if isinstance(room, str | Path) and os.path.isfile(room) else []  # noqa: PTH113
        avatar = avatar if isinstance(avatar, Avatar) else open_avatar(avatar)
        model = vmc_model_among(vmc_model, self.files)
        if manner.present is not None and isinstance(presented := shareable(manner.present), Path):
            self.files.append(presented)
        self._new_drive = partial(Drive, avatar, tracker=tracker, real_time=True, body=body, vmc_model=model)
        self._source, self.camera_on = (source, manner.camera) if source not in (None, "none") else ("camera", False)
        self._on_notice, self._began_s, self._reaction = on_notice, 0.0, (REACTIONS[0], -math.inf)
        self.consent, self.measures = Consent(manner.stay_out, manner.notice_s), CallStats()
        self._entered = self._writing = False
        with ExitStack() as opened:
            router = self.host.router if self.host else Router() if manner.map_port else None
            if router and not self.host:
                opened.callback(router.close)
            self._background = EventLoopThread("call")
            opened.callback(self._background.close)
            self._client = client = Client(invite, *packed_look(avatar, manner), self._background, self.say)
            client.routes.router, client.looks.own = router, (client.profile.look_digest, avatar.shown)
            self.page, client.recording_advice = client.page, self.consent.advice
            self.page.off_record = lambda: self.consent.off_record
            self.page.may_name = self._may_name
            self.chat, client.on_chat, client.chat.off_record = client.chat, self._tell_chat, self.page.off_record
            opened.callback(lambda: self._background.wait(client.leave()))
            opened.callback(self._say_last_status)
            self.sharing, client.records = Sharing(client, manner.voice), self._records
            opened.callback(self.sharing.stop)
            self.audio, self._sampler = Audio(client, self.measures), RoomSampler(client, self.measures, manner.model)
            opened.callback(self.audio.close)
            self.audio.muted, self.audio.shared, client.on_mute = manner.muted, self.sharing.sound, self._obey_mute
            self._open_drive()
            opened.callback(self._close_drive)
            self.files += self.drive.files if self.drive else []
            # With the camera off, a file is known only by its name.
            named = Path(source) if isinstance(source, str | Path) and os.path.isfile(source) else None  # noqa: PTH113
            file = Path(self.drive.files[0]) if self.drive and not self.drive.live else named
            lacks = self.audio.open(manner, file, lambda: self.drive.pace.pass_began_s if self.drive else 0)
            self._lacks = [*avatar.notes, *(lacks if manner.voice and not devices else ())]
            if devices:
                self.audio.microphone, self.audio.speakers = devices
            self._sender = Sender(self._current_drive, client, self.audio, self._status)
            self._person = replace(Person.of(avatar, self._sender.source_size), name=client.name)
            opened.callback(self._sender.close)
            self._opened = opened.pop_all()

    @property
    def ended(self) -> bool:
        """Whether the call is over. It raises nothing, so that the files of a call that breaks are still finished."""
        return self._client.ended or self._background.failure is not None

    def check(self) -> None:
        """Raise the cause, if the call has failed."""
        if self._background.failure:
            raise self._background.failure

    @property
    def members(self) -> list[Member]:
        """The other participants."""
        return [peer.member for peer in self._client.peers.values()]

    @property
    def token(self) -> bytes:
        """In place of an invite's secret, it gives this seat back. It is empty until there is a seat."""
        return self._client.token

    def say(self, notice: str) -> None:
        self.notices.append(notice)
        self._on_notice(notice)

    def react(self, reaction: str) -> None:
        """Show one of `REACTIONS` beside this participant for a few seconds."""
        if reaction not in REACTIONS:
            raise VisavisError(f"A reaction is one of: {', '.join(REACTIONS)}.")
        self._reaction = reaction, perf_counter()

    def enter(self, recording: bool = False, watched: bool = False) -> None:
        """Connect, and send face and voice until `close`. Everyone is told if this machine is `recording`."""
        self._writing |= recording
        self.consent.reachable |= watched
        if not self._entered:
            self._entered = True
            if self.host:
                self.host.on_notice, self.host.stays_open = self.say, False
            self._sender.start(self.stats)
            self._person = replace(self._person, source_size=self._sender.source_size)
            self._client.status = self._status()
            self._background.soon(lambda: self._background.start(self.sharing.run()))
            self._background.wait(connect(self._client))
            self._began_s = self.audio.origin_s = perf_counter()
            self._recorded = CallRecording(self._client, self._began_s, self.say)
            for notice in (*self._lacks, *[f"You are in the call as {self._client.name}."] * bool(self._client.number)):
                self.say(notice)
            if self.manner.voice:
                self.audio.start()
            if self.manner.present is not None:
                self.sharing.present(self.manner.present)

    def room(self) -> Room:
        """Everyone, as they should be shown now."""
        self.enter()
        (client := self._client).withhold()
        own = seat_of(client.number, client.name, self._person, self._sender.presence, client.status)
        room = self._sampler.room(replace(own, speaking=self.audio.speaking), perf_counter() - self._began_s)
        note = "Reconnecting to the host" if client.number else "Waiting for the host to let you in"
        return replace(room, note="" if client.connected_s else note, exhibit=self.sharing.exhibit(room.taken_s))

    def start(self, options: Options, wake: Callable[[], object]) -> None:
        self._end_s, self._room, self.finished, self.due_s = options.seconds or math.inf, self.room(), False, 0.0

    def advance(self, now_s: float) -> list[Moment]:
        """Sample the room on every display frame, and return it as a moment thirty times a second."""
        self._room = room = self.room()
        self.finished = self.ended or room.time_s >= self._end_s
        if self.finished or room.taken_s < self.due_s:
            return []
        self.due_s, self.newest = max(self.due_s + 1 / self.fps, room.taken_s), self.moment(room)
        return [self.newest]

    def moment(self, room: Room) -> Moment:
        """The moment for `room`. Its sound holds only the voices that may be recorded."""
        sound = self.audio.recordable if self.manner.voice else None
        return replace(self._sender.newest, room=room, packets={}, sound=sound)

    def room_at(self, now_s: float) -> Room:
        return self._room

    def moving(self, now_s: float) -> bool:
        return True

    def stop(self) -> None:
        """Do nothing: a call goes on sending and counting until it is closed."""

    def shown(self, room: Room, now_s: float) -> None:
        self.measures.shown(room, now_s)

    def attend(self, attended: bool) -> None:
        self.consent.attend(attended)

    def report(self) -> dict[str, Any]:
        return {"redrawn_cards": self.stats.redrawn_cards} | self.measures.report() | super().report()

    def to_record(self, moment: Moment | None) -> Iterable[tuple[Person | Attendee, bytes]]:
        sent = self._sender.sent
        return self._recorded.take(self._person, [sent.popleft() for _ in range(len(sent))])

    def close(self) -> None:
        self._opened.close()

    def _open_drive(self) -> None:
        """Open the source if the camera is on. If not, only the voice moves the avatar."""
        self._filming = self.camera_on
        source = self._source if self._filming else "none" if self.manner.voice else None
        self.drive = None if source is None else self._new_drive(source=source)
        if self.drive:
            self.drive.on_notice, self.drive.stats = self.say, self.stats
            self.audio.lips = self.drive.voice.hearing()

    def _close_drive(self) -> None:
        if self.drive:
            self.drive.close()

    def _current_drive(self) -> Drive | None:
        """The drive, which follows `camera_on`. A camera that is off is closed, so that its light goes out."""
        if self.camera_on != self._filming:
            self._close_drive()
            try:
                self._open_drive()
            except VisavisError as error:
                self.say(f"The camera stays off. {plain_message(error)}")
                self.camera_on = False
                self._open_drive()
        return self.drive

    def _obey_mute(self) -> None:
        if self.sharing.silence() or not self.audio.muted:
            self.audio.muted = True
            self.say("The host has muted you.")

    def _tell_chat(self, chat: Chat) -> None:
        notice = f"{chat.name} writes: {chat.text}"
        self._on_notice(notice)
        if not self.reading_chat:
            self.notices.append(notice[:LONGEST_NOTICE] + "…" * (len(notice) > LONGEST_NOTICE))

    def _may_name(self, anchor: str) -> bool:
        own = self._client.number
        names = (member.profile.name for member in self.members if own in member.status.recordable_by)
        return not is_head(anchor) or anchor in map(on_head, [self._client.name, *names])

    def _say_last_status(self) -> None:
        """Whoever stays out and leaves at once still takes back their chat, slides and ink."""
        if self._entered:
            self._background.soon(self._client.set_status, self._status())

    def _records(self) -> bool:
        return self._writing or self.recording or self.writing_video

    def _status(self) -> Status:
        recorders = [number for number, peer in self._client.peers.items() if peer.member.status.recording]
        muted = self.audio.muted or not self.audio.microphone
        allowed = self.consent.allowed(recorders, perf_counter())
        reaction, reacted_s = self._reaction
        return Status(
            *(muted, self._records(), allowed, self._person.source_size, self.consent.off_record),
            camera_off=not self._filming,
            hand_raised=self.hand_raised,
            share=self.sharing.own_share,
            reaction=reaction if perf_counter() < reacted_s + REACTION_S else "",
        )
