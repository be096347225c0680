"""One peer's packets through a made-up network into the real receiving code, with no clock or socket."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from visavis.runtime.call.bodies import Arrival, Bodies
from visavis.runtime.call.call import introduce
from visavis.runtime.net.messages import Member
from visavis.runtime.net.peer import Peer, write_face
from visavis.scene.body.skeleton import USUAL_SKELETON
from visavis.scene.presence import Presence, pack

Transit = Callable[[float], float | None]  # for the time of capture; None is a packet that is lost


def received(
    sent: Iterable[Presence], transit_s: Transit, times_s: Iterable[float], bodies: Bodies
) -> Iterator[tuple[float, Presence, Presence]]:
    """At each of the display's times from the first arrival on: the time, what is drawn, and the newest packet."""
    peer, newest = Peer(Member(1, introduce("a", b"a"))), None
    flying = [
        (each.time_s + lag, n, each) for n, each in enumerate(sent) if (lag := transit_s(each.time_s)) is not None
    ]
    flying.sort(reverse=True, key=lambda each: each[:2])
    for now_s in times_s:
        while flying and flying[-1][0] <= now_s:
            arrived_s, sequence, presence = flying.pop()
            peer.take_face(write_face(sequence, 0, pack(presence)), arrived_s)
            newest = newest if newest and newest.time_s > presence.time_s else presence
        if face := peer.face(now_s)[0]:
            yield now_s, bodies.at(now_s, {1: Arrival(face, peer.news(), USUAL_SKELETON)})[1], newest


def joints_of(presences: Iterable[Presence]) -> np.ndarray:
    """In the room, (T, 19, 3)."""
    return np.array([USUAL_SKELETON.hung(each.whole_body(), each.head)[1] for each in presences])
