"""Calls of the API, and peers: python -m cases.programs NAME ARGUMENT...

A program prints the seconds, by the clock and of CPU, that it spends under `timed`. Otherwise its whole process counts.
"""

import os
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from visavis import runtime as api


@contextmanager
def timed():
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    yield
    print("timed", time.perf_counter() - start_s, time.process_time() - start_cpu_s)


def nothing():
    pass


def refusal():
    with suppress(api.VisavisError):
        api.open_avatar(__file__)


def open_avatars(count):
    load = api.open_avatar
    with timed():
        for _ in range(int(count)):
            load(api.shipped_avatars()["lee"])


def open_rig(path):
    load = api.open_avatar
    with timed():
        load(path)


def moments(seconds):
    with api.Drive(source=None) as drive, timed():
        for _ in drive.moments(float(seconds), loop=True):
            pass


def pictures(count):
    stage = api.Stage.headless()
    with api.Drive(source=None) as drive:
        first, *rest = drive.moments((int(count) + 1) / 30, loop=True)
    stage.picture(first.presences, size=(512, 512))
    with timed():
        for moment in rest:
            stage.picture(moment.presences, api.View(yaw_deg=20), (512, 512))


def seeks(path, count):
    playback = api.Playback([path])
    with timed():
        for step in range(int(count)):
            playback.at(step * 0.618 % 1 * playback.duration_s)


def rooms(count):
    quiet = {"source": "demo", "manner": api.Manner(voice=False)}
    with api.Host(api.Hosting(address="127.0.0.1")) as host, api.Call(host, **quiet) as own:
        host.site = api.Reception(host)
        own.enter()
        with timed(), api.Call(api.Invite.read(str(host.invite)), **quiet) as guest:
            guest.enter()
            while not any(seat.presence for seat in guest.room().others):
                guest.check()
                time.sleep(0.01)
            for _ in range(int(count)):
                guest.room()


def solve(count):
    import numpy as np
    from visavis.scene.body.skeleton import USUAL_SKELETON
    from visavis.scene.pose import RigidPose

    solver = api.BodySolver(USUAL_SKELETON)
    with timed():
        for time_s in np.arange(int(count)) / 30:
            head = RigidPose(np.eye(3), np.array([0.3 * np.sin(time_s), 1.6, 0]))
            hands = [RigidPose(np.eye(3), head.position + np.array([x, -0.4, 0.3])) for x in (0.2, -0.2)]
            solver.step(api.BodyTargets(time_s, head, tuple(map(api.HandTarget, hands)), floor_y=0.0))


def read_motion(path):
    load = api.load_motion
    with timed():
        load(Path(path))


def write_motion(path):
    motion, save = api.load_motion(Path(path)), api.save_motion
    with timed():
        save(Path("out.bvh"), motion)


def read_ink(path):
    load = api.load_ink
    with timed():
        load(path)


def write_ink(path, suffix):
    ink = api.load_ink(path)
    with timed():
        api.save_ink(ink, f"out{suffix}")


def plane(path):
    strokes, of = api.load_ink(path).strokes, api.Plane.of
    with timed():
        flat = of(strokes)
        api.Ink(flat.lift(flat.flatten(strokes)))


def pen(path):
    strokes, held, pointer = api.load_ink(path).strokes, api.Pen(api.Page()), api.Pointer
    with timed():
        for stroke in strokes:
            held.point(*(pointer(index / 100, point, True) for index, point in enumerate(stroke.points)), None)


def mediapipe_tracks(path, part):
    from visavis.capture.sources import open_source

    from cases.mediapipe_peers import open_peers, picture_of

    peers = open_peers(part == "body")
    with open_source(path) as source:
        for frame in source.frames():
            for peer in peers:
                peer.detect_for_video(*picture_of(frame))
    for peer in peers:
        peer.close()


def pygltflib_load(path):
    from pygltflib import GLTF2

    with timed():
        GLTF2.load_binary(path)


def loadtxt(path):
    import numpy as np

    with timed(), Path(path).open() as file:
        next(line for line in file if line.startswith("Frame Time"))
        np.loadtxt(file)


def svgelements_parse(path):
    with timed():
        from svgelements import SVG

        SVG.parse(path)


if __name__ == "__main__":
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as docs/api.md advises
    globals()[sys.argv[1]](*sys.argv[2:])
