"""A real `Call` with no network, whose peers' datagrams are handed in as they fall due."""

from dataclasses import replace
from time import perf_counter

import numpy as np
from visavis.runtime import Call, Drive, Invite, Manner, open_avatar, shipped_avatars
from visavis.runtime.call.call import introduce
from visavis.runtime.net.messages import Member
from visavis.runtime.net.peer import Peer, write_face
from visavis.scene.avatar import Look
from visavis.scene.body.hand import RELAXED
from visavis.scene.body.joints import ELBOWS, SHOULDERS, WRISTS
from visavis.scene.body.skeleton import BodyPose
from visavis.scene.pose import from_vectors
from visavis.scene.presence import Presence, pack

SENT_HZ, TAKE_S, TRANSIT_S, TURN_S = 30, 5, 0.04, 2.0


def gesturing(presence: Presence) -> Presence:
    rotations = presence.whole_body().rotations.copy()
    for side, sign in enumerate((1, -1)):
        swing = np.sin(presence.time_s * (2 + side) * 2 * np.pi / TAKE_S)
        turns = np.array([[-0.4 - 0.2 * swing, 0, 0], [0, -1.6 - 0.4 * swing, 0], [-1, 0, 0.3 * swing]])
        joints = [SHOULDERS[side], ELBOWS[side], WRISTS[side]]
        rotations[joints] = from_vectors(turns * (1, sign, sign)) @ rotations[joints]
    return replace(presence, body=BodyPose(rotations, np.array([RELAXED, RELAXED]) * (1 + 0.5 * swing)))


def distinct_looks(count: int) -> list[Look]:
    """The shipped ones in turn, each with a tint and arrays of its own."""
    shipped, looks = [open_avatar(name).look for name in shipped_avatars()], []
    for index, tint in enumerate(np.random.default_rng(0).uniform(0.8, 1, (count, 3))):
        look = shipped[index % len(shipped)]
        decoder = {name: array.copy() for name, array in look.decoder.items()}
        texture = (look.texture * tint).astype(np.uint8)
        looks.append(replace(look, texture=texture, decoder=decoder, figure=replace(look.figure)))
    return looks


class CrowdedCall(Call):
    """Everyone talks with face and arms, 30 times a second, each in their own phase. Its clock is `now_s`."""

    def __init__(self, count: int, bodies: bool = True) -> None:
        super().__init__(Invite("127.0.0.1", 1, bytes(18), bytes(32)), source=None, manner=Manner(voice=False))
        with Drive(source="demo") as drive:
            take = [presence for moment in drive.moments(TAKE_S) for presence in moment.presences.values()]
        packets = [pack(gesturing(each) if bodies else each) for each in take]
        self._packets, self._sent, self.now_s = packets + packets[::-1], [-1] * count, 1.0
        self._entered, self._began_s, self._client.connected_s = True, perf_counter(), 1.0
        self._client.clock.room_s = lambda _: self.now_s
        for number, look in enumerate(distinct_looks(count), 1):
            peer = self._client.peers[number] = Peer(Member(number, introduce(f"Guest {number}", b"look")))
            peer.look = look

    def deliver(self, step_s: float) -> None:
        """Move the clock on, and do the network thread's work on what has come meanwhile."""
        self.now_s, peers = self.now_s + step_s, list(self._client.peers.values())
        for index, peer in enumerate(peers):
            phase = index * 0.618 % 1
            frame = int((self.now_s - TRANSIT_S) * SENT_HZ - phase)
            if frame > self._sent[index]:
                self._sent[index], packet = frame, self._packets[(frame + 37 * index) % len(self._packets)]
                time_ms = round(1000 * (frame + phase) / SENT_HZ)
                peer.take_face(write_face(frame, 0, time_ms.to_bytes(4, "little") + packet[4:]), self.now_s)
        peers[int(self.now_s / TURN_S) % len(peers)].spoke_s = self.now_s
