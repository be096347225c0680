"""The target for what a guest's page sends to its seat."""

import struct
from itertools import islice

import numpy as np
from callbed.page import FACES, record, vp8, whole_face
from support.calls import AVATAR
from visavis.runtime.inputs.base import SourceClock
from visavis.runtime.net.voice import VoiceEncoder
from visavis.runtime.stats import Stats
from visavis.runtime.web import protocol as p
from visavis.runtime.web.connection import PageConnection
from visavis.scene.presence import pack

from .cases import Target
from .containers import as_json, in_turn, joined, turns_in
from .mutation import Packed


def visits():
    def packed(kind, content):
        return Packed(lambda body: record(kind, body[:60_000]), content)

    orders = [{"type": "Show", "codec": "vp8", "aspect": 1.5, "visible": True}, {"type": "Say", "text": "a"}]
    orders += [{"type": "Join", "name": "a", "look": "", "muted": False, "camera": True, "stay_out": False}]
    orders += [{"type": "Switch", "name": "sharing", "on": True}, {"type": "Act", "name": "pen"}]
    voice = VoiceEncoder().encode(np.arange(960, dtype=np.int16), 0)
    sent = [packed(p.WHOLE_FACE, whole_face(FACES[0], 2000)), packed(p.VOICE, bytes(4) + voice)]
    sent += [packed(p.FACE, struct.pack("<I", 2030) + bytes(range(90))), packed(p.POINTER, bytes(range(9)))]
    (screen,) = vp8(np.zeros((32, 32, 3), np.uint8))
    parts = [packed(p.PART, screen[:9]), packed(p.SCREEN, screen[9:]), packed(p.AVATAR, b"a")]
    return [in_turn([*(packed(p.ORDER, as_json(each)) for each in orders), joined(sent), *parts])]


def use_seat(path):
    page = PageConnection(lambda message: None)
    camera = page.camera.opened(SourceClock(True))
    page.listen([record(p.CLOCK, struct.pack("<II", 1000, 0)), *turns_in(path.read_bytes())])
    if page.screen:
        page.screen.close()
    solver = camera.solver(AVATAR)
    for sample in islice(camera.samples(0, Stats()), camera._seen.qsize()):
        if sample.seen and (presence := solver.solve(sample.seen)):
            assert np.isfinite(presence.face).all() and np.isfinite(presence.head.matrix()).all()
            pack(presence)
    if "ended the call" not in str(page.failure):
        raise page.failure


TARGETS = {"page": Target("page", visits, use_seat)}
