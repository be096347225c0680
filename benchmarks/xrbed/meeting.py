"""A call between a scripted headset and a desktop, judged from the desktop's own recording."""

import time
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from callbed.network import Network, wait_for
from callbed.programs import Program, host, join
from visavis.capture.xr.controllers import TIP_M
from visavis.scene.body.joints import HEAD, WRISTS
from visavis.scene.body.skeleton import Skeleton
from visavis.scene.ink.shaping import segment_gaps
from visavis.scene.ink.stroke import Stroke
from visavis.scene.pose import heading_rad
from visavis.scene.presence import Presence, unpack
from visavis.scene.storage.recording import Recording, load_recording

from .monado import Monado
from .wearer import RIGHT, Wearer

EYES_M = 1.6
# The head, its turn to the left in degrees, the left wrist and the right.
POSES = (
    ((0.0, 1.6, 0.0), 0, (-0.2, 1.3, -0.3), (0.25, 1.1, -0.2)),
    ((0.15, 1.55, -0.1), 25, (-0.3, 1.65, -0.2), (0.2, 1.35, -0.4)),
    ((-0.1, 1.3, 0.05), -20, (-0.3, 0.9, -0.15), (0.25, 1.3, -0.1)),
)
CORNERS = np.array([[0.0, 1.3, -0.4], [0.2, 1.3, -0.4], [0.2, 1.5, -0.5], [0.05, 1.45, -0.35]])
CARRIED_M = np.array([-0.15, 0.05, 0.02])
SCENE_FROM_STAGE_M = np.array([0, -1.6, 0.55])  # where the second of two people stands


@dataclass(frozen=True)
class Meeting:
    head_error_mm: float  # each is the worst
    turn_error_deg: float
    wrist_error_mm: float
    stroke_error_mm: float
    carried_error_mm: float
    strokes: int  # one before the runtime was killed, and one after it was started again
    return_s: float  # from then until VR resumed


def hold(network: Network) -> Meeting:
    monado, saved = Monado(network.machine()), network.folder / "desk.rec"
    with closing(monado.serve()) as wearer:
        headset = host(monado, "--xr", "--headless", "--no-voice", "--allow-recording", "--name", "Headset")
        desk = join(network.machine(), "Desk", "--headless", "--no-voice", "--source", "none", "--record", saved)
        headset.hears("In VR")
        for program in (headset, desk):
            program.sees()
        for head, turn_deg, *wrists in POSES:
            wearer.head(head, (turn_deg, 0, 0))
            for side, wrist in enumerate(wrists):
                wearer.hand(side, position=wrist)
            _frames(headset, 12)
            _faces(desk)
        wearer.head((0, EYES_M, 0))
        _draw(wearer, headset, CORNERS)
        wait_for(lambda: desk.stats()["strokes"] == 1, "the stroke at the desk", step_s=0.1)
        for fields in ({"squeeze": 1}, {"position": CORNERS[-1] + CARRIED_M}, {"squeeze": 0}):
            wearer.hand(RIGHT, **fields)
            _frames(headset)
        monado.process.kill()
        headset.hears("runtime has stopped")
        _faces(desk)
    with closing(monado.serve()) as wearer:
        start_s = time.monotonic()
        headset.hears("In VR", 2)
        return_s = time.monotonic() - start_s
        _draw(wearer, headset, CORNERS[:2])
        wait_for(lambda: desk.stats()["strokes"] == 2, "the second stroke at the desk", step_s=0.1)
        if desk.finish() or headset.finish():
            raise RuntimeError(desk.said + headset.said)
    return _judge(load_recording(saved), return_s)


def _frames(headset: Program, count: int = 3) -> None:
    """A pose can arrive a frame late."""
    first = headset.stats()["drawn_frames"]
    wait_for(lambda: headset.stats()["drawn_frames"] >= first + count, "frames in the headset", step_s=0.05)


def _faces(desk: Program) -> None:
    first = desk.stats()["peers"][0]["faces"]
    wait_for(lambda: desk.stats()["peers"][0]["faces"] > first + 15, "packets at the desk", step_s=0.1)


def _draw(wearer: Wearer, headset: Program, corners: np.ndarray) -> None:
    wearer.put_down()
    for fields in ({"position": corners[0]}, {"trigger": 1}, *({"position": c} for c in corners[1:]), {"trigger": 0}):
        wearer.hand(RIGHT, active=True, **fields)
        _frames(headset)


def _judge(recording: Recording, return_s: float) -> Meeting:
    ((person, packets),) = (each for each in recording.packets.items() if each[0].name == "Headset")
    bodies = [presence for presence in map(unpack, packets) if presence.body]
    # For each pose, the recorded frame that is nearest it.
    errors = [min((_errors(person.look.figure.skeleton, each, *pose) for each in bodies), key=sum) for pose in POSES]
    versions: dict[str, list[Stroke]] = {}
    for _, edits in recording.ink:
        for key, stroke in edits.items():
            versions.setdefault(key, []).extend([stroke] if stroke else [])
    first, tips = next(iter(versions.values())), CORNERS + SCENE_FROM_STAGE_M - (0, 0, TIP_M)
    gaps = _gap_mm(first[0].points, tips), _gap_mm(first[-1].points, tips + CARRIED_M)
    return Meeting(*np.max(errors, axis=0), *gaps, len(versions), return_s)


def _errors(skeleton: Skeleton, presence: Presence, head: tuple, turn_deg: float, *wrists: tuple) -> tuple[float, ...]:
    """The peer gets it as from a webcam 0.7 m ahead, in the avatar's own size."""
    scale = (skeleton.hips_height_m + skeleton.rest[HEAD, 1] + skeleton.eyes[1]) / EYES_M
    expected = (np.array([head, *wrists]) - (0, EYES_M, 0)) * (-scale, scale, -scale) - (0, 0, 0.7)
    got = np.vstack([presence.head.position, skeleton.hung(presence.body, presence.head)[1][WRISTS, :]])
    gaps_mm = 1000 * np.linalg.norm(got - expected, axis=1)
    return gaps_mm[0], abs(np.degrees(heading_rad(presence.head.rotation)) - turn_deg), gaps_mm[1:].max()


def _gap_mm(one: np.ndarray, other: np.ndarray) -> float:
    """The furthest that a point of either line is from the other line."""
    return 1000 * max(segment_gaps(p, b[:-1], b[1:]).min() for a, b in pairwise([one, other, one]) for p in a)
