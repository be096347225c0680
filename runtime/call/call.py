"""One person's part in a call. It is a performance like any other, so the same loop shows and writes it."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Self
from weakref import WeakKeyDictionary

from ...scene.avatar import Avatar
from ...scene.packet import pack
from ...scene.recording import MAX_PEOPLE, Person
from ..driving import Drive
from ..easing import at_rest
from ..library import DEFAULT_AVATAR, find_file, open_avatar
from ..moment import Moment, Sight
from ..playback import STILL_SOURCE_SIZE
from ..room import Room, Seat
from ..stats import Stats
from .audio import Audio
from .background import Background
from .client import Client
from .clock import Allowance
from .consent import Consent
from .gallery import Gallery
from .host import Host
from .invite import Invite
from .joining import connect, open_sound, packed_look
from .measures import Measures
from .messages import Member, Status
from .router import Router
from .settings import Manner

FACES_A_SECOND = 30.0
STILL_S = 0.1
FIRST_FRAME_S = 1.0


class Call:
    """Joins the room of an invite, or of a `Host` in this program, once it is run or `enter` is called.

    `source` is as for `Drive`, with "demo" for the shipped input. With None the avatar rests.
    `on_notice` takes what the user should be told, on any thread.
    """

    name, live, fps = "call", True, FACES_A_SECOND

    def __init__(
        self,
        room: Host | Invite | str | Path,
        avatar: Avatar | str | Path = DEFAULT_AVATAR,
        source: str | Path | None = "camera",
        tracker: str = "litert",
        manner: Manner | None = None,
        on_notice: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.host = room if isinstance(room, Host) else None
        invite = room.own_invite if isinstance(room, Host) else Invite.read(room)
        self.manner = manner = manner or Manner()
        self.files = [] if isinstance(avatar, Avatar) else [find_file(avatar)]
        self.files += [Path(room)] if isinstance(room, str | Path) and os.path.isfile(room) else []  # noqa: PTH113
        avatar = avatar if isinstance(avatar, Avatar) else open_avatar(avatar)
        self.notices: deque[str] = deque(maxlen=4)  # the newest, until the viewer shows them
        self._on_notice, self.stats = on_notice, Stats()
        self.consent, self.measures = Consent(manner.stay_out, manner.notice_s), Measures()
        self._closing, self._entered, self._recording = threading.Event(), False, False
        self._recorded, self._people = WeakKeyDictionary[Person, bool](), 0
        with ExitStack() as opened:
            self.drive = (
                None
                if source is None
                else opened.enter_context(Drive(avatar, source=source, tracker=tracker, real_time=True))
            )
            self.files += self.drive.files if self.drive else []
            router = self.host.router if self.host else Router() if manner.map_port else None
            if router and not self.host:
                opened.callback(router.close)
            self._background = Background("call")
            opened.callback(self._background.close)
            self._client = client = Client(invite, *packed_look(avatar, manner), self._background, self.say)
            client.routes.router, client.looks.own = router, (client.profile.look_digest, avatar.look)
            opened.callback(lambda: self._background.wait(client.leave()))
            self.audio, self._gallery = Audio(client, self.measures), Gallery(client, self.measures)
            opened.callback(self.audio.close)
            self.audio.muted = manner.muted
            self._lacks = list(open_sound(self.audio, manner, self.drive)) if manner.voice else []
            self._person = Person(client.name, avatar.look, STILL_SOURCE_SIZE)
            self._own = Moment(0, {self._person: pack(at_rest(0))}, Sight.NO_PICTURE)
            self._source_size, self._seen = STILL_SOURCE_SIZE, threading.Event()
            self._opened = opened.pop_all()

    @property
    def ended(self) -> bool:
        """Whether the host has ended the call. If it has failed, the cause is raised."""
        if self._background.failure:
            raise self._background.failure
        return self._client.ended

    @property
    def members(self) -> list[Member]:
        """The others."""
        return [peer.member for peer in self._client.peers.values()]

    def say(self, notice: str) -> None:
        self.notices.append(notice)
        self._on_notice(notice)

    def enter(self, stats: Stats | None = None, recording: bool = False) -> None:
        """Connect, and send face and voice until `close`. Everyone is told if this machine is `recording`."""
        self._recording |= recording
        if not self._entered:
            self._entered, self.stats = True, stats or self.stats
            self.stats.call = self.measures
            self._opened.callback(self._thread(self._send_faces).join, 2)
            self._opened.callback(self._closing.set)
            self._seen.wait(FIRST_FRAME_S)  # it tells the source's size
            self._person = replace(self._person, source_size=self._source_size)
            self._client.status = self._status()
            self._background.wait(connect(self._client))
            self._began_s = perf_counter()
            for notice in (*self._lacks, f"You are in the call as {self._client.name}."):
                self.say(notice)
            if self.manner.voice:
                self.audio.start(self._thread)

    def room(self) -> Room:
        """Everyone, as they should be shown now."""
        client, (presence,) = self._client, self._own.presences.values()
        status = client.status
        note = "" if client.connected_s else "reconnecting"
        own = Seat(client.number, client.name, self._person, presence, note, None, self.audio.speaking, status.muted)
        return self._gallery.room(replace(own, recording=status.recording), perf_counter() - self._began_s)

    def moment(self, room: Room) -> Moment:
        """Its packets are of those who may be recorded."""
        seats = (room.own, *room.as_recorded().others)
        packets = {seat.person: pack(replace(seat.presence, time_s=room.time_s)) for seat in seats if seat.person}
        packets = {person: packet for person, packet in packets.items() if self._fits_recording(person)}
        return replace(self._own, time_s=room.time_s, packets=packets, room=room)

    def moments(self, seconds: float | None = None, stats: Stats | None = None) -> Iterator[Moment]:
        self.enter(stats)
        due_s = perf_counter()
        while not (self.ended or self._closing.wait(due_s - perf_counter())):
            if (room := self.room()).time_s >= (seconds or math.inf):
                return
            yield self.moment(room)
            due_s = max(due_s + 1 / self.fps, perf_counter())

    def avatar_of(self, person: Person) -> Avatar | None:
        return None

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fits_recording(self, person: Person) -> bool:
        if person not in self._recorded:
            self._recorded[person], self._people = self._people < MAX_PEOPLE, self._people + 1
            if self._people == MAX_PEOPLE + 1:
                self.say(f"A .rec file holds {MAX_PEOPLE} people; it leaves out {person.name} and those who follow.")
        return self._recorded[person]

    def _status(self) -> Status:
        recorders = [number for number, peer in self._client.peers.items() if peer.member.status.recording]
        muted = self.audio.muted or not self.audio.microphone
        return Status(muted, self._recording, self.consent.allowed(recorders, perf_counter()), self._person.source_size)

    def _thread(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._background.failure = self._background.failure or error

        thread = threading.Thread(target=guarded, name=work.__name__, daemon=True)
        thread.start()
        return thread

    def _send_faces(self) -> None:
        client, allowance = self._client, Allowance(1.02 * FACES_A_SECOND, 3)
        for moment, captured_s in self._own_moments():
            if self._closing.is_set():
                return
            self._own, (presence,) = moment, moment.presences.values()
            self._source_size = moment.observation.size if moment.observation else self._source_size
            self._seen.set()
            self.stats.count(tracked=moment.sight is Sight.FACE)
            if client.media and (status := self._status()) != client.status:
                self._background.soon(client.set_status, status)
            if client.media and allowance.spend(captured_s):
                packet = pack(replace(presence, time_s=client.clock.room_s(captured_s)))
                self._background.soon(client.media.send_face, packet, self.audio.speaking)

    def _own_moments(self) -> Iterator[tuple[Moment, float]]:
        if self.drive:
            for moment in self.drive.moments(None, self.stats, loop=True):
                yield moment, self.drive.pace.origin_s + moment.time_s
        while not self._closing.wait(STILL_S):
            yield self._own, perf_counter()
