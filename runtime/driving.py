"""The first half of the loop: source -> observation -> latent fit -> packet."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..models.face.arkit_map import ArkitMap
from ..scene.avatar import Avatar
from ..scene.errors import VisavisError
from ..scene.packet import pack
from ..scene.pose import RigidPose
from ..scene.recording import Person
from ..scene.skeleton import BodyPose
from .easing import RestEasing
from .handover import Glide, Handover
from .ink.page import Page
from .inputs import Input, Pace, Sighting, Solver
from .library import DEFAULT_AVATAR, find_file, open_avatar
from .links.arguments import vmc_model_among
from .moment import Moment, Room, Sight
from .options import Options, Size
from .performance import Performance
from .sound.voice import Voice
from .sources import open_input
from .stats import Stats
from .wearing import solver_for

_TICK_S = 0.001  # of a packet's clock
_UNSEEN_SIZE = (640, 480)  # of the source camera, for an input that has none

Posture = tuple[RigidPose, BodyPose]  # a head and its body


class _Puppet:
    def __init__(self, avatar: Avatar, solver: Solver) -> None:
        self.avatar, self.solver, self._easing = avatar, solver, RestEasing()
        self.person: Person | None = None

    def step(
        self, sighting: Sighting, size: Size, posture: Posture | None, mouth: np.ndarray | None
    ) -> tuple[Person, bytes]:
        self.person = self.person or Person.of(self.avatar, size)
        tracked = None if sighting.seen is None else self.solver.solve(sighting.seen)
        presence = self._easing.step(sighting.time_s, tracked)
        if mouth is not None:
            presence = replace(presence, face=presence.face + self._map.latent(mouth))
        return self.person, pack(replace(presence, head=posture[0], body=posture[1]) if posture else presence)

    @cached_property
    def _map(self) -> ArkitMap:
        return ArkitMap(self.avatar)


class Drive(Performance):
    """Drives avatars with the person in a source: "camera", a camera's index, a stream's address or a video file.

    Each avatar is a loaded one, a file, or a shipped one's name. A `source` of None or "demo" is the demo's input.
    In `real_time` a file acts as a camera: each frame waits until it is due, and is dropped if it is late.
    Without `body` only the face is tracked. Any other device is a `source` that opens an `inputs.Input`.
    docs/links.md has the phones and programs that can be a `source`. A file's sound moves the lips while no mouth is
    seen, and so does a microphone after `voice.listen()`. `on_notice` takes what the user should be told.
    """

    def __init__(
        self,
        *avatars: Avatar | str | Path,
        source: str | Path | Callable[[Pace], Input] | None = "camera",
        tracker: str = "litert",
        real_time: bool = False,
        body: bool = True,
        vmc_model: str | Path | None = None,
    ) -> None:
        super().__init__(Page())
        avatars, self.drive = avatars or (DEFAULT_AVATAR,), self
        loaded = [avatar if isinstance(avatar, Avatar) else open_avatar(avatar) for avatar in avatars]
        self.pace = pace = Pace(real_time)
        worn = [find_file(name) for name in avatars if not isinstance(name, Avatar)]
        model = vmc_model_among(vmc_model, worn)
        self.input = source(pace) if callable(source) else open_input(source, tracker, body, pace, model)
        self.voice = Voice(pace, self.input.sound_file)
        self.on_notice: Callable[[str], object] = lambda _: None
        try:
            self.wear(loaded)
        except BaseException:
            self.close()
            raise
        self.name, self.live, self.fps = self.input.name, self.input.live, self.input.fps
        self.files = [*self.input.files, *worn]
        self.tracker, self.body = tracker, body
        self.posture: Posture | None = None  # any thread may set it, to overrule the source's; a headset does
        self._recalibrating = False
        self._size = _UNSEEN_SIZE

    @property
    def avatars(self) -> list[Avatar]:
        return [puppet.avatar for puppet in self._puppets]

    def wear(self, avatars: Sequence[Avatar]) -> None:
        """Drive these avatars from the next frame on. Any thread may call it."""
        self._puppets = [_Puppet(avatar, solver_for(self.input, avatar)) for avatar in avatars]

    def recalibrate(self) -> None:
        """Forget the driver's neutral face before the next frame. Any thread may call it."""
        self._recalibrating = True

    def moments(self, seconds: float | None = None, loop: bool = False) -> Iterator[Moment]:
        """A moment for each frame before `seconds`. A file starts again if `loop`, and the demo to fill `seconds`."""
        stats, seen = self.stats, self.input.faceless
        loop = loop or (seconds is not None and self.input.is_demo)
        end_s, start_s, time_s = (seconds or math.inf) - _TICK_S / 2, 0.0, -_TICK_S
        while True:
            self.pace.pass_start_s = start_s
            for sighting in self.input.sightings(start_s, stats):
                # The clock kept during an outage can run a little ahead of the source's.
                time_s = max(sighting.time_s, time_s + _TICK_S)
                if time_s >= end_s:
                    break
                moment = self._moment(replace(sighting, time_s=time_s), stats)
                seen |= moment.sight is Sight.FACE or bool(moment.observation and moment.observation.body)
                yield moment
            if not (seen or self.live):
                raise VisavisError(f"{self.name}: no face found{f' in the first {seconds:g} s' if seconds else ''}")
            if self.live or not loop or time_s >= end_s or time_s < start_s:
                return
            start_s = time_s + 1 / self.fps

    def start(self, options: Options, wake: Callable[[], object]) -> None:
        moments, paced = self.moments(options.seconds, not options.single_pass), options.watched or bool(options.send)
        self._thread, self._glide, self.finished = Handover(moments, self.live, paced, wake), Glide(), False
        self._watched = options.watched

    def advance(self, now_s: float) -> list[Moment]:
        moments = self._thread.take()
        self.finished = moments is None
        if moments:
            self.newest = moments[-1]
            if self._watched:
                self._glide.aim(self.newest, now_s)
        return moments or []

    def room_at(self, now_s: float) -> Room:
        return Room.of(self._glide.at(now_s))

    def moving(self, now_s: float) -> bool:
        return self._glide.moving(now_s)

    def stop(self) -> None:
        self._thread.close()
        super().stop()

    def avatar_of(self, person: Person) -> Avatar | None:
        return next((puppet.avatar for puppet in self._puppets if puppet.person is person), None)

    def close(self) -> None:
        self.voice.close()
        self.input.close()

    def _moment(self, sighting: Sighting, stats: Stats) -> Moment:
        if self._recalibrating:
            self._recalibrating = False
            for puppet in self._puppets:
                puppet.solver.recalibrate()
        self._size = sighting.observation.size if sighting.observation else self._size
        if sighting.notice:
            self.on_notice(sighting.notice)
        posture, mouth_seen = self.posture, sighting.sight is Sight.FACE and sighting.sees_mouth
        mouth = self.voice.mouth(sighting.time_s, mouth_seen)
        with stats.timing("solve") if sighting.sight is Sight.FACE else nullcontext():
            packets = dict(puppet.step(sighting, self._size, posture, mouth) for puppet in self._puppets)
        moment = Moment.of(sighting.time_s, packets, sighting.sight)
        return replace(
            moment,
            observation=sighting.observation,
            image=sighting.image,
            beside=sighting.beside,
            sound=self.voice.kept,
        )
