"""What each link costs a frame, and how well the voice moves the lips. See docs/benchmarks.md.

python benchmarks/links.py [DATA]
"""

import argparse
import socket
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvirtualcam
from visavis.capture.audio.blocks import BLOCK, RATE, new_resampler, read_blocks
from visavis.capture.mocap.phones import LiveLinkReader
from visavis.capture.mocap.vmc import VmcReader
from visavis.models.face.arkit import from_arkit
from visavis.models.face.lips import Lips
from visavis.runtime import Drive, Moment, Options, View, open_avatar
from visavis.runtime.inputs.base import SourceClock
from visavis.runtime.inputs.mocap import MocapSolver
from visavis.runtime.inputs.voice import Voice
from visavis.runtime.outputs.mocap import LiveLinkWriter, MocapPose, MocapSubject, VmcWriter
from visavis.runtime.session.sending import Sending
from visavis.runtime.stats import Stats
from visavis.scene.body.skeleton import BodyPose
from visavis.scene.presence import pack

TUNED_ON, HELD_OUT = ("grid_bbaf2n", "grid_brbk7n"), ("grid_lbax4n", "grid_swiz3n")
INNER_LIPS, GRID_FPS = [13, 14], 25


class NoDriver:
    """Takes a virtual camera's pictures and does nothing, so the driver's own copy is not counted."""

    def __init__(self, **_: object) -> None:
        self.device, self.send, self.close = lambda: "none", lambda _: None, lambda: None


def median_ms(work: Callable[..., object], items: list) -> float:
    times = []
    for item in items:
        start = time.thread_time()
        work(item)
        times.append(time.thread_time() - start)
    return 1000 * float(np.median(times))


def with_body(moment: Moment) -> Moment:
    ((person, presence),) = moment.presences.items()
    body = presence.whole_body()
    moving = BodyPose(body.rotations, body.fingers * (1.5 + np.sin(5 * moment.time_s)))
    return Moment.of(moment.time_s, {person: pack(replace(presence, body=moving))}, moment.sight)


def outputs(drive: Drive, faces: list[Moment]) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        for kinds in (["livelink"], ["vrchat"], ["vmc"], ["livelink", "vrchat", "vmc"]):
            sending = Sending(drive, Options(send=[f"{kind}:{sink.getsockname()[1]}" for kind in kinds]), Stats())
            with sending.opened():
                costs = [
                    median_ms(lambda moment, sending=sending: sending.take(moment, View()), moments)
                    for moments in (faces, list(map(with_body, faces)))
                ]
            print(f"send {' + '.join(kinds)}: {costs[0]:.2f} ms for a face, {costs[1]:.2f} with a body")


def camera(drive: Drive, faces: list[Moment]) -> None:
    pyvirtualcam.register_backend("none", NoDriver)
    stats = Stats()
    sending = Sending(drive, Options(headless=True, send="camera"), stats)
    with sending.opened():
        for moment in faces[:45]:
            sending.take(moment, View())
            time.sleep(1 / 30)
    print("camera at 1280x720, wall ms:", {stage: each["p50"] for stage, each in stats.stages_ms().items()})


def inputs(faces: list[Moment]) -> None:
    subject, solver = MocapSubject(next(iter(faces[0].packets))), MocapSolver(open_avatar())
    poses = [MocapPose(subject, *with_body(moment).presences.values()) for moment in faces]
    for name, writer, reader in (
        ("livelink", LiveLinkWriter(), LiveLinkReader()),
        ("vmc", VmcWriter(None), VmcReader()),
    ):

        def take(frame: list[bytes], reader: LiveLinkReader | VmcReader = reader) -> None:
            for datagram in frame:
                reader.take(datagram)
            solver.solve(reader.newest())

        print(f"source {name}: {median_ms(take, list(map(writer.datagrams, poses))):.2f} ms")


def lips(clip: Path) -> float:
    """Pearson's r between the gap of the avatar's lips, from the sound alone, and that of the tracked ones."""
    avatar, tracked = open_avatar(), np.load(clip.with_suffix(".npy"))[:, INNER_LIPS, :2]
    with closing(Voice(SourceClock(False), clip)) as voice:
        faces = [from_arkit(avatar, voice.mouth(frame / GRID_FPS, seen=False)) for frame in range(len(tracked))]
    basis = avatar.landmarks["basis"][: len(faces[0]), INNER_LIPS, 1]
    return float(
        np.corrcoef(faces @ (basis[:, 0] - basis[:, 1]), np.linalg.norm(tracked[:, 0] - tracked[:, 1], axis=1))[0, 1]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds faces/")
    data = parser.parse_args().data
    with Drive(source="demo") as drive:
        faces = list(drive.moments(8))
        outputs(drive, faces)
        inputs(faces)
        camera(drive, faces)
    for names in (TUNED_ON, HELD_OUT) if data else ():
        scores = ", ".join(f"{name} {lips(data / 'faces' / f'{name}.mp4'):.2f}" for name in names)
        print(f"lips, {'tuned on' if names is TUNED_ON else 'held out'}: r = {scores}")
    if data:
        blocks = list(read_blocks(data / "faces" / f"{TUNED_ON[0]}.mp4", new_resampler()))
        print(f"lips: {median_ms(Lips(RATE, BLOCK).hear, blocks):.3f} ms for each 20 ms of sound")


if __name__ == "__main__":
    main()
