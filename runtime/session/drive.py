"""The first half of the loop, on a capture thread: source -> observation -> latent fit -> packet."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import perf_counter

import numpy as np

from ...models.face.arkit import ArkitMap
from ...scene.avatar import Avatar
from ...scene.body.skeleton import BodyPose
from ...scene.errors import VisavisError
from ...scene.packet import pack
from ...scene.pose import RigidPose
from ...scene.storage.recording import Person
from ..easing import RestEasing
from ..ink.page import Page
from ..inputs.base import Input, InputSample, PresenceSolver, SourceClock, solver_for
from ..inputs.names import open_input
from ..inputs.voice import Voice
from ..library import DEFAULT_AVATAR, find_file, open_avatar
from ..moment import Moment, Presences, Room, TrackingStatus
from ..options import Options, Size, vmc_model_among
from ..stats import Stats
from ..text import say
from .performance import Performance

LEAD = 4  # how many frames of a file may wait to be drawn
LATE_S = 0.25  # a paced file that falls this far behind goes on from there, and does not race to catch up
STOP_WAIT_S = 5.0
LONGEST_GLIDE_S = 0.1

_TICK_S = 0.001  # of a packet's clock
_UNSEEN_SIZE = (640, 480)  # of the source camera, for an input that has none

Posture = tuple[RigidPose, BodyPose]  # a head and its body


class CaptureThread:
    """Hands over the moments made since the last `take`.

    A live source never waits, and only its newest moment keeps its picture; the rest are packets for a recording.
    A file waits for the taker, and for the clock if it is `paced`.
    """

    def __init__(
        self, moments: Iterator[Moment], live: bool, paced: bool = False, wake: Callable[[], object] = lambda: None
    ) -> None:
        self._live, self._paced, self._wake = live, paced and not live, wake
        self._changed = threading.Condition()
        self._waiting: list[Moment] = []
        self._closing = self._ended = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, args=(moments,), name="capture", daemon=True)
        self._thread.start()

    def take(self) -> list[Moment] | None:
        """The waiting moments, oldest first. After the last of them, the source's error is raised, or None returned."""
        with self._changed:
            if self._ended and not self._waiting:
                error, self._error = self._error, None
                if error:
                    raise error
                return None
            moments, self._waiting = self._waiting, []
            self._changed.notify_all()
            if self._ended:
                self._wake()  # so that the end is taken too
            return moments

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(STOP_WAIT_S)

    def _work(self, moments: Iterator[Moment]) -> None:
        origin_s = -float("inf")  # the clock's reading at the source's zero
        try:
            for moment in moments:
                with self._changed:
                    if self._paced:
                        if perf_counter() - moment.time_s > origin_s + LATE_S:
                            origin_s = perf_counter() - moment.time_s
                        self._changed.wait_for(lambda: self._closing, origin_s + moment.time_s - perf_counter())
                    self._changed.wait_for(lambda: self._closing or self._live or len(self._waiting) < LEAD)
                    if self._closing:
                        return
                    if self._waiting:
                        self._waiting[-1] = replace(self._waiting[-1], observation=None, image=None)
                    self._waiting.append(moment)
                self._wake()
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
            self._wake()


class Interpolator:
    """Fills a fast display's frames: moves from what is on screen to the newest moment, over one source frame."""

    def __init__(self) -> None:
        self._start: Presences = {}
        self._end: Presences = {}
        self._since_s = self._length_s = self._source_s = 0.0

    def aim(self, moment: Moment, now_s: float) -> None:
        self._start, self._end, self._since_s = self.at(now_s), moment.presences, now_s
        self._length_s = min(moment.time_s - self._source_s, LONGEST_GLIDE_S)
        self._source_s = moment.time_s

    def moving(self, now_s: float) -> bool:
        return now_s - self._since_s < self._length_s

    def at(self, now_s: float) -> Presences:
        if not self.moving(now_s):
            return self._end
        share = (now_s - self._since_s) / self._length_s
        return {person: self._start.get(person, end).toward(end, share) for person, end in self._end.items()}


class _DrivenAvatar:
    def __init__(self, avatar: Avatar, solver: PresenceSolver) -> None:
        self.avatar, self.solver, self._easing = avatar, solver, RestEasing()
        self.person: Person | None = None

    def step(
        self, sighting: InputSample, size: Size, posture: Posture | None, mouth: np.ndarray | None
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
        source: str | Path | Callable[[SourceClock], Input] | None = "camera",
        tracker: str = "litert",
        real_time: bool = False,
        body: bool = True,
        vmc_model: str | Path | None = None,
    ) -> None:
        super().__init__(Page())
        avatars, self.drive = avatars or (DEFAULT_AVATAR,), self
        loaded = [avatar if isinstance(avatar, Avatar) else open_avatar(avatar) for avatar in avatars]
        self.pace = pace = SourceClock(real_time)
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
        self._puppets = [_DrivenAvatar(avatar, solver_for(self.input, avatar)) for avatar in avatars]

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
                seen |= moment.sight is TrackingStatus.FACE or bool(moment.observation and moment.observation.body)
                yield moment
            if not (seen or self.live):
                raise VisavisError(f"{self.name}: no face found{f' in the first {seconds:g} s' if seconds else ''}")
            if self.live or not loop or time_s >= end_s or time_s < start_s:
                return
            start_s = time_s + 1 / self.fps

    def start(self, options: Options, wake: Callable[[], object]) -> None:
        moments, paced = self.moments(options.seconds, not options.single_pass), options.watched or bool(options.send)
        self._thread, self._glide, self.finished = CaptureThread(moments, self.live, paced, wake), Interpolator(), False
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

    def _moment(self, sighting: InputSample, stats: Stats) -> Moment:
        if self._recalibrating:
            self._recalibrating = False
            for puppet in self._puppets:
                puppet.solver.recalibrate()
        self._size = sighting.observation.size if sighting.observation else self._size
        if sighting.notice:
            self.on_notice(sighting.notice)
        posture, mouth_seen = self.posture, sighting.sight is TrackingStatus.FACE and sighting.sees_mouth
        mouth = self.voice.mouth(sighting.time_s, mouth_seen)
        with stats.timing("solve") if sighting.sight is TrackingStatus.FACE else nullcontext():
            packets = dict(puppet.step(sighting, self._size, posture, mouth) for puppet in self._puppets)
        moment = Moment.of(sighting.time_s, packets, sighting.sight)
        return replace(
            moment,
            observation=sighting.observation,
            image=sighting.image,
            beside=sighting.beside,
            sound=self.voice.kept,
        )


def listen(drive: Drive, options: Options, microphone: str | None = None, keep: bool = False) -> None:
    """Pass on a drive's notices, and open the microphone if it was asked for, or if the voice is the only source."""

    def tell(notice: str) -> None:
        say(notice)
        drive.page.say(notice)

    drive.on_notice = tell
    if (microphone or keep) and not (drive.live and options.voice):
        raise VisavisError("--microphone and --record-voice need a live source, and no --no-voice")
    if keep and not (options.record or options.out):
        raise VisavisError("--record-voice needs --record or --out")
    if not options.voice:
        drive.voice.silence()
    elif microphone or keep or drive.input.needs_voice:
        try:
            drive.voice.listen(None if microphone == "default" else microphone, keep, tell)
            tell(f"The microphone is on. It moves the lips, and its sound is {'recorded' if keep else 'not kept'}.")
        except VisavisError as error:
            if microphone or keep:
                raise
            tell(f"{str(error).splitlines()[0]}; the lips will not move.".capitalize())
