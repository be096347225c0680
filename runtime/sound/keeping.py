"""Takes the moments' sound to a recording, a video and the speakers."""

from ...scene.recording import Recorder
from ..moment import Moment
from ..options import Options
from .recorded import SoundWriter
from .speakers import Player
from .tracks import Blocks, Cursor, Sound


class SoundOutputs:
    def __init__(self, options: Options, recorder: Recorder | None) -> None:
        self._options, self._writer = options, recorder and SoundWriter(recorder)
        self._cursor, self._waiting = Cursor(), Blocks()
        self._sound: Sound | None = None
        self._player: Player | None = None

    def play(self, moment: Moment) -> None:
        """Only a recording is played, and only beside a picture that the user watches."""
        options = self._options
        if moment.sound and moment.sound.aloud and options.voice and options.watched:
            self._player = self._player or Player(options.speakers)
            self._player.follow(moment.sound, moment.time_s)

    def keep(self, moment: Moment) -> None:
        if moment.sound and self._options.voice and (self._writer or self._options.out):
            self._sound = moment.sound
            self.keep_until(moment.time_s - moment.sound.late_s)

    def keep_until(self, time_s: float) -> None:
        blocks = self._cursor.until(self._sound, time_s) if self._sound else []
        if self._writer:
            self._writer.write(blocks)
        if self._options.out:
            self._waiting += blocks

    def for_video(self) -> Blocks | None:
        """What has been kept since it was last asked. None if the performance has no sound."""
        blocks, self._waiting = self._waiting, []
        return blocks if self._sound else None

    def close(self) -> None:
        if self._player:
            self._player.close()
