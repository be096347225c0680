"""What the jobs share: a file that stands in for a camera and a microphone, and ways to read a running call."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import av
from callbed.network import Network
from callbed.programs import Program
from callbed.scripted import babble
from visavis.capture.audio.blocks import RATE
from visavis.capture.sources import open_source
from visavis.runtime import open_avatar
from visavis.scene.storage.avatar_file import save_avatar

SETTLE_S = 5.0
_COUNTS = {"drawn_frames", "redrawn_cards", "faces", "bodies", "voice_frames", "concealed_voice_frames", "voice_bytes"}
_COUNTS |= {"shared_bytes"}  # a watcher's
ROUTES = "mesh", "forwarder", "Janus"  # the first is between the host and a guest, the second between two guests


@dataclass(frozen=True)
class Setup:
    folder: Path
    camera: Path
    clips: list[Path]
    seconds: float
    minutes: float
    senders: list[int]
    sleep_s: float = 600
    routes: Sequence[str] = ROUTES

    def network(self) -> Network:
        return Network(Path(tempfile.mkdtemp(dir=self.folder)))

    def other_avatar(self) -> Path:
        """One that differs from the default, which a guest who wears it too would not need to fetch."""
        avatar, path = open_avatar(), self.folder / "other.avatar"
        save_avatar(replace(avatar, look=replace(avatar.look, texture=avatar.look.texture // 8 * 7)), path)
        return path

    def tracking(self) -> tuple:
        return "--headless", "--source", self.camera, "--no-body"

    def drawing(self, name: str) -> tuple:
        """A full client: it tracks, speaks, listens, and draws and reads back every picture."""
        return *self.tracking(), "--out", self.folder / f"{name}.png"


def camera_clip(clip: Path, out: Path) -> Path:
    """Up to 10 s of `clip`'s frames at 30 a second, with a voice that never pauses."""
    with open_source(str(clip)) as source, av.open(out, "w") as container:
        images = [frame.image for frame in islice(source.frames(), 300)]
        picture = container.add_stream("libx264", 30, {"crf": "17", "tune": "zerolatency"})
        sound = container.add_stream("pcm_s16le", RATE, layout="mono")
        picture.codec_context.height, picture.codec_context.width = (side // 2 * 2 for side in images[0].shape[:2])
        for image in [*images, None]:
            container.mux(picture.encode(None if image is None else av.VideoFrame.from_ndarray(image, "rgb24")))
        voice = av.AudioFrame.from_ndarray(babble(len(images) / 30)[None], "s16", "mono")
        voice.sample_rate = RATE
        container.mux([*sound.encode(voice), *sound.encode(None)])
    return out


def settle(*programs: Program, others: int = 1) -> None:
    for program in programs:
        program.sees(others, seconds=300)
    time.sleep(SETTLE_S)


def measure(seconds: float, *programs: Program) -> list[dict]:
    """Each program's stats over the next `seconds`, with its counts as rates a second, and its share of a core."""
    before = [(program.stats(restart=True), program.usage.cpu_percent(), time.monotonic()) for program in programs]
    time.sleep(seconds)
    results = []
    for program, (first, _, began_s) in zip(programs, before, strict=True):
        stats, lasted_s = program.stats(), time.monotonic() - began_s
        for now, then in ((stats, first), *zip(stats["peers"], first["peers"], strict=False)):
            for key in now.keys() & _COUNTS:
                now[key] = (now[key] - then[key]) / lasted_s
        results.append(stats | {"cpu": program.usage.cpu_percent(), "name": program.name})
    return results


def spread(timings: dict) -> str:
    return f"{timings['p50']:.0f} ms (p99 {timings['p99']:.0f})" if timings else "none"


def listed(times_s: list[float]) -> str:
    return f"{', '.join(f'{each:.1f}' for each in times_s)} s"


def summary(stats: dict, peer: int = 0) -> str:
    facts = stats["peers"][peer]
    voice = f", voice {spread(stats['voice_latency_ms'])}, lips from voice {spread(stats['lips_from_voice_ms'])}"
    concealed = facts["concealed_voice_frames"] / max(facts["voice_frames"] + facts["concealed_voice_frames"], 1)
    return (
        f"face {spread(stats['latency_ms'])} at {facts['faces']:.1f} Hz"
        + f", longest freeze {facts['longest_freeze_ms']:.0f} ms"
        + (f"{voice}, {concealed:.1%} of voice rebuilt or concealed" if stats["voice_latency_ms"] else "")
        + f"; {stats['drawn_frames']:.0f} pictures a second, {stats['cpu']:.0f}% of a core"
    )
