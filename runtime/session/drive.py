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
from ...scene.pose import RigidPose
from ...scene.presence import pack
from ...scene.storage.recording import Person
from ..ink.page import Page
from ..inputs.base import Input, InputSample, PresenceSolver, SourceClock, solver_for
from ..inputs.mocap import LinkInput, TakeInput
from ..inputs.voice import NoInput, SoundInput, Voice, XrFaceInput
from ..inputs.webcam import DemoInput, TrackedInput
from ..library import DEFAULT_AVATAR, find_file, open_avatar
from ..moment import Moment, Presences, RestEasing, Room, TrackingStatus
from ..options import SOURCES, Address, Options, Size, vmc_model_among
from ..stats import Stats
from ..text import say
from .performance import Performance

SOUND_SUFFIXES = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")
LEAD = 4  # how many frames of a file may wait to be drawn
LATE_S = 0.25  # a paced file that falls this far behind goes on from there, and does not race to catch up
STOP_WAIT_S = 5.0
LONGEST_GLIDE_S = 0.1
_TICK_S = 0.001  # of a packet's clock
_UNSEEN_SIZE = (640, 480)  # of the source camera, for an input that has none

Posture = tuple[RigidPose, BodyPose]  # a head and its body


def open_input(
    source: str | Path | None, tracker: str, body: bool, pace: SourceClock, vmc_model: Path | None = None
) -> Input:
    """The input that the user's `source` names."""
    if source is None or source == "demo":
        return DemoInput(pace)
    if source == "xr":
        return XrFaceInput(pace)
    suffix = "" if "://" in str(source) else Path(source).suffix.lower()
    if source == "none" or suffix in SOUND_SUFFIXES:
        return SoundInput(Path(source), pace) if suffix else NoInput(pace)
    if (endpoint := Address.named(source, SOURCES) if isinstance(source, str) else None) or suffix == ".csv":
        return LinkInput(endpoint, pace, vmc_model) if endpoint else TakeInput(Path(source), pace)
    return TrackedInput(str(source), tracker, body, pace)


class CaptureThread:
    """Makes moments on a thread of its own, and holds them until `take`.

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
        self, sample: InputSample, size: Size, posture: Posture | None, mouth: np.ndarray | None
    ) -> tuple[Person, bytes]:
        self.person = self.person or Person.of(self.avatar, size)
        tracked = None if sample.seen is None else self.solver.solve(sample.seen)
        presence = self._easing.step(sample.time_s, tracked)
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
    docs/devices.md has the phones and programs that are a `source`. A file's sound moves the lips while no mouth is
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
        return [driven.avatar for driven in self._driven]

    def wear(self, avatars: Sequence[Avatar]) -> None:
        """Drive these avatars from the next frame on. Any thread may call it."""
        self._driven = [_DrivenAvatar(avatar, solver_for(self.input, avatar)) for avatar in avatars]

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
            for sample in self.input.samples(start_s, stats):
                # The clock kept during an outage can run a little ahead of the source's.
                time_s = max(sample.time_s, time_s + _TICK_S)
                if time_s >= end_s:
                    break
                moment = self._moment(replace(sample, time_s=time_s), stats)
                seen |= moment.sight is TrackingStatus.FACE or bool(moment.observation and moment.observation.body)
                yield moment
            if not (seen or self.live):
                raise VisavisError(f"{self.name}: no face found{f' in the first {seconds:g} s' if seconds else ''}")
            if self.live or not loop or time_s >= end_s or time_s < start_s:
                return
            start_s = time_s + 1 / self.fps

    def start(self, options: Options, wake: Callable[[], object]) -> None:
        moments, paced = self.moments(options.seconds, not options.single_pass), options.watched or bool(options.send)
        self._thread, self._interpolator = CaptureThread(moments, self.live, paced, wake), Interpolator()
        self._watched, self.finished = options.watched, False

    def advance(self, now_s: float) -> list[Moment]:
        moments = self._thread.take()
        self.finished = moments is None
        if moments:
            self.newest = moments[-1]
            if self._watched:
                self._interpolator.aim(self.newest, now_s)
        return moments or []

    def room_at(self, now_s: float) -> Room:
        return Room.of(self._interpolator.at(now_s))

    def moving(self, now_s: float) -> bool:
        return self._interpolator.moving(now_s)

    def stop(self) -> None:
        self._thread.close()
        super().stop()

    def avatar_of(self, person: Person) -> Avatar | None:
        return next((driven.avatar for driven in self._driven if driven.person is person), None)

    def close(self) -> None:
        self.voice.close()
        self.input.close()

    def _moment(self, sample: InputSample, stats: Stats) -> Moment:
        if self._recalibrating:
            self._recalibrating = False
            for driven in self._driven:
                driven.solver.recalibrate()
        self._size = sample.observation.size if sample.observation else self._size
        if sample.notice:
            self.on_notice(sample.notice)
        posture, mouth_seen = self.posture, sample.sight is TrackingStatus.FACE and sample.sees_mouth
        mouth = self.voice.mouth(sample.time_s, mouth_seen)
        with stats.timing("solve") if sample.sight is TrackingStatus.FACE else nullcontext():
            packets = dict(driven.step(sample, self._size, posture, mouth) for driven in self._driven)
        moment = replace(Moment.of(sample.time_s, packets, sample.sight), sound=self.voice.kept)
        return replace(moment, observation=sample.observation, image=sample.image, beside=sample.beside)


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
