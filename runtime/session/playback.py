"""Plays recordings and motions, and shows avatars at rest and ink files beside them."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from ...capture.audio.blocks import MixedSound
from ...scene.avatar import Avatar
from ...scene.body.joints import HIPS
from ...scene.body.retarget import load_motion
from ...scene.body.skeleton import BodyPose, Motion, Skeleton, at_frames, grounded, on_skeleton
from ...scene.errors import VisavisError
from ...scene.ink.files import READABLE, load_ink
from ...scene.ink.slide_pictures import jpeg_pixels
from ...scene.pose import about_up, heading_rad
from ...scene.presence import LATENT_SIZE, Packets, Presence, pack, unpack
from ...scene.storage.recording import MAX_PEOPLE, Person, load_recording
from ..ink.page import Page
from ..ink.saving import BoardGrid, Replay
from ..library import AVATAR_SUFFIXES, find_file, open_avatar
from ..moment import STILL_SOURCE_SIZE, Moment, Presences, Room, TrackingStatus, at_rest
from ..options import Options
from ..outputs.sound import RecordedSound
from .performance import Performance

MOST_FPS = 60
STAGE_RADIUS_M = 6.0  # a packet's positions end at 8 m
SUFFIXES = (*AVATAR_SUFFIXES, ".rec", ".bvh")
STILL_FPS = 30.0
LONGEST_STEP_S = 0.5  # a stalled window does not skip ahead by more
JITTER_FRAMES = 5  # a gap of fewer between a call's packets still gets its frames
EARLY_S, AWAY_S = 0.15, 2.0  # someone is there from just before a packet, and between two that are no further apart


class MotionTrack:
    """A motion on a figure's skeleton, in the middle of the floor, and turned to face +Z most of the time."""

    def __init__(self, motion: Motion, skeleton: Skeleton) -> None:
        motion = on_skeleton(motion, skeleton)
        turn = about_up(-np.angle(np.exp(1j * heading_rad(motion.rotations[:, HIPS])).sum()))
        rotations, hips = motion.rotations.copy(), motion.hips @ turn.T
        rotations[:, HIPS] = turn @ rotations[:, HIPS]
        path = hips * (1, 0, 1)
        middle = (path.min(0) + path.max(0)) / 2
        # A longer journey is shortened as on a treadmill, which leaves the body's own sway as it was.
        excess = 1 - STAGE_RADIUS_M / max(float(np.abs(path - middle).max()), STAGE_RADIUS_M)
        steady = cv2.blur(path - middle, (1, math.ceil(motion.fps / 3)), borderType=cv2.BORDER_REPLICATE)
        hips -= middle + excess * steady
        self._motion = replace(motion, rotations=rotations, hips=hips)
        self.times_s = (np.arange(0, len(hips), math.ceil(motion.fps / MOST_FPS)) / motion.fps).round(3)

    def at(self, time_s: float) -> Presence:
        pose = at_frames(self._motion, np.array([time_s * self._motion.fps]))
        body = BodyPose(pose.rotations[0]) if pose.fingers is None else BodyPose(pose.rotations[0], pose.fingers[0])
        return Presence(
            time_s, np.zeros(LATENT_SIZE, np.float32), pose.skeleton.head(body.rotations, pose.hips[0]), body
        )


def motion_of(presences: Iterable[Presence], skeleton: Skeleton, fps: float) -> Motion:
    """Turn evenly spaced presences into a `Motion` that stands on the floor. An untracked body rests."""
    frames = []
    for presence in presences:
        body = presence.whole_body()
        frames.append((body.rotations, skeleton.hung(body, presence.head)[1][HIPS], body.fingers))
    return grounded(Motion(skeleton, fps, *map(np.array, zip(*frames, strict=True))))


class _PacketTrack:
    def __init__(self, packets: Packets, start_s: float = 0.0) -> None:
        self._packets, self.times_s = packets, (packets.times_s() - start_s).round(3)

    def at(self, time_s: float) -> Presence:
        index = max(int(self.times_s.searchsorted(time_s, "right")) - 1, 0)
        presence = unpack(self._packets[index])
        if self.times_s[index] < time_s < self.times_s[-1]:
            before_s, after_s = self.times_s[index : index + 2].tolist()
            after = unpack(self._packets[index + 1])
            presence = presence.toward(after, (time_s - before_s) / (after_s - before_s))
        return replace(presence, time_s=time_s)

    def there(self, time_s: float) -> bool:
        index = int(self.times_s.searchsorted(time_s))
        before_s = self.times_s[index - 1] if index else -math.inf
        after_s = self.times_s[index] if index < len(self.times_s) else math.inf
        return bool(after_s - before_s <= AWAY_S or min(time_s - before_s, after_s - time_s) <= EARLY_S)


Track = MotionTrack | _PacketTrack


class Playback(Performance):
    """Avatars and recordings side by side. The longest recording gives the frames' times."""

    live = False

    def __init__(self, files: Iterable[str | Path], page: Page | None = None) -> None:
        super().__init__(page or Page())
        self.files: list[Path] = []
        self.position_s, self.playing, self.held = 0.0, True, False  # the last while the user holds the slider
        self.notes: list[str] = []  # what the user should know about the files
        self.fps, self.duration_s = STILL_FPS, 0.0  # with no recording there is no duration
        self._grid, self._replay = BoardGrid(self.page), Replay(self.page)
        self._tracks: dict[Person, Track] = {}
        self._guests: dict[Person, tuple[_PacketTrack, float]] = {}  # who come and go, with their recording's end
        self._avatars: dict[Person, Avatar] = {}
        self._standing: Person | None = None  # the avatar just added, which a motion that follows will move
        self._times_s = np.zeros(0)
        self._slides: list[tuple[float, str, bytes]] = []
        self._slides_due = 0
        self._sounds: list[RecordedSound] = []
        for file in files:
            self.add(file)
        self.name = ", ".join(map(str, self.files)) or "the board"
        self.page.board.shown |= not self.files

    def add(self, file: str | Path) -> None:
        """Put an avatar, a motion or a recording's people beside the others, or ink on the board."""
        path = find_file(file)
        standing, self._standing = self._standing, None
        if (suffix := path.suffix.lower()) in AVATAR_SUFFIXES:
            avatar = open_avatar(path)
            person = Person.of(avatar, STILL_SOURCE_SIZE)
            self._admit(path, {person: _PacketTrack(Packets(pack(at_rest(0))))})
            self._avatars[person], self._standing = avatar, person
            self.notes += avatar.notes
        elif suffix == ".rec":
            recording = load_recording(path)
            start_s = min(float(packets.times_s()[0]) for packets in recording.packets.values())
            tracks = {who: _PacketTrack(packets, start_s) for who, packets in recording.packets.items()}
            last_s = self._play(path, dict(tracks))
            self._guests |= {who: (tracks[who], last_s - EARLY_S) for who in list(tracks)[1:]}
            self._replay.add([(min(time_s - start_s, last_s), edits) for time_s, edits in recording.ink])
            self._slides = sorted(
                [*self._slides, *((at_s - start_s, sheet, jpeg) for at_s, sheet, jpeg in recording.slides)]
            )
            self.page.board.shown |= bool(recording.slides)
            if recording.sound:
                self._sounds.append(RecordedSound(recording.sound, start_s))
            if not recording.complete:
                self.notes.append(f"{path}: cut short; playing the {last_s:.1f} s before the cut")
        elif suffix == ".bvh":
            mover = standing or Person.of(open_avatar(), STILL_SOURCE_SIZE)
            track = MotionTrack(load_motion(path), mover.look.figure.skeleton)
            self._play(path, {replace(mover, name=path.stem, on_floor=True): track})
            if standing:
                del self._tracks[standing], self._avatars[standing]
        elif suffix in READABLE:
            if not self._grid.add(load_ink(path)):
                self.notes.append(f"{path}: it holds no strokes")
            self.files.append(path)
        else:
            kinds = f"not an avatar, recording, motion or ink file ({', '.join(SUFFIXES + READABLE)})"
            raise VisavisError(f"{path}: {kinds}\nFor a video or a .csv, use: visavis drive --source FILE")

    @property
    def ink_alone(self) -> bool:
        return not self._tracks

    def wind_ink(self, time_s: float) -> None:
        """Make `page` show the recordings' slides and ink as they were at `time_s`."""
        if (due := bisect_right(self._slides, time_s, key=lambda each: each[0])) != self._slides_due:
            self._slides_due, (_, sheet, jpeg) = due, self._slides[due - 1] if due else (0, "", b"")
            if sheet and (pixels := jpeg_pixels(jpeg)) is not None:
                self.page.board.present(sheet, pixels)
            else:
                self.page.board.end_presenting()
        self._replay.wind(time_s)

    def at(self, time_s: float, absent_too: bool = False) -> Presences:
        """The presence of everyone who is there at `time_s`, interpolated between their packets."""
        people = (person for person in self._tracks if absent_too or self.there(person, time_s))
        return {person: self._tracks[person].at(time_s) for person in people}

    def there(self, person: Person, time_s: float) -> bool:
        """Whether the person is present at `time_s`: not before they joined a call, nor after they left."""
        track, last_s = self._guests.get(person, (None, 0.0))
        return track is None or track.there(min(time_s, last_s))

    def fullest(self, first: Room) -> Room:
        return Room.of(self.at(first.time_s, absent_too=True))

    def between(self, start_s: float, end_s: float) -> Iterator[Moment]:
        """The frames from `start_s` up to, but not at, `end_s`."""
        times_s: Iterable[float]
        if self.duration_s:
            times_s = map(float, self._times_s[slice(*self._times_s.searchsorted((start_s, end_s)))])
        else:
            first, end = (math.ceil(round(time_s * self.fps, 6)) for time_s in (start_s, end_s))
            times_s = (index / self.fps for index in range(first, end))
        sight = TrackingStatus.FACE if self.duration_s else TrackingStatus.NO_FACE
        sound = MixedSound(self._sounds) if self._sounds else None
        for time_s in times_s:
            packets = {person: pack(presence) for person, presence in self.at(time_s).items()}
            yield replace(Moment.of(time_s, packets, sight), ink=self.wind_ink, sound=sound)

    def moments(self, seconds: float | None = None) -> Iterator[Moment]:
        """Each frame in order. Avatars alone give one frame, or as many as fill `seconds`."""
        return self.between(0, seconds or self.duration_s or 1 / self.fps)

    def start(self, options: Options, wake: Callable[[], object]) -> None:
        """Begin playing, in a loop unless the run is a single pass. Avatars alone give a file one frame."""
        self._options, self._now_s, self.position_s, self.finished, self.due_s = options, math.nan, 0.0, False, 0.0
        self.playing = True
        self._unpaced = None if options.watched or options.send else self.moments(options.seconds)

    def advance(self, now_s: float) -> list[Moment]:
        if self._unpaced:
            moments = list(islice(self._unpaced, 1))
            self.finished = not moments
            return moments
        step_s, self._now_s = min(now_s - self._now_s, LONGEST_STEP_S), now_s
        if self.held or not self.playing:
            return []
        options, self.due_s = self._options, now_s + 0.25 / self.fps
        end_s = self.duration_s or (math.inf if options.watched or options.seconds else 1 / self.fps)
        start_s, end_s = self.position_s, min(end_s, options.seconds or math.inf)
        self.position_s = min(start_s + (1e-4 if math.isnan(step_s) else step_s), end_s)
        moments = list(self.between(start_s, self.position_s))
        if self.position_s == end_s:
            self.position_s, self.finished = (end_s, True) if options.single_pass else (0.0, False)
        return moments

    def room_at(self, now_s: float) -> Room:
        self.wind_ink(time_s := self.position_s if self.duration_s else 0.0)
        return Room.of(self.at(time_s))

    def moving(self, now_s: float) -> bool:
        return self.playing and self.duration_s > 0

    def seek(self, time_s: float) -> None:
        self.position_s = min(max(time_s, 0.0), self.duration_s)

    def step(self, frames: int) -> None:
        self.playing = False
        self.seek(self.position_s + frames / self.fps)

    @property
    def avatars(self) -> list[Avatar]:
        return list(self._avatars.values())

    def avatar_of(self, person: Person) -> Avatar | None:
        return self._avatars.get(person)

    def _play(self, path: Path, tracks: dict[Person, Track]) -> float:
        """Add people who move, and extend the timeline to them. Returns the time of their last frame."""
        self._admit(path, tracks)
        times_s = np.unique(np.concatenate([track.times_s for track in tracks.values()]))
        if len(times_s) > max(len(track.times_s) for track in tracks.values()):  # as in a call
            frames = np.unique(np.ceil(times_s * STILL_FPS))[:, None] - np.arange(JITTER_FRAMES)
            times_s = np.unique(frames.clip(0)) / STILL_FPS
        last_s = float(times_s[-1])
        if not self._times_s.size or last_s > self._times_s[-1]:
            self._times_s, self.fps = times_s, (len(times_s) - 1) / last_s if last_s else STILL_FPS
            self.duration_s, self.timeline = last_s + 1 / self.fps, self
        return last_s

    def _admit(self, path: Path, tracks: dict[Person, Track]) -> None:
        if len(self._tracks) + len(tracks) > MAX_PEOPLE:
            raise VisavisError(f"{path}: at most {MAX_PEOPLE} people can be shown at once")
        self._tracks |= tracks
        self.files.append(path)
