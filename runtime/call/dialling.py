"""What the mesh and the SFU share: making a link by way of the host, and knowing when to make it again."""

import asyncio
from collections.abc import Callable
from itertools import count
from time import perf_counter

from .client import Client
from .link import CONNECT_S, Link
from .messages import Signal
from .notices import describe_no_link
from .wire import SILENCE_S

# Longer than the host takes to miss someone, so that an outage is waited out on the link that exists.
DEAD_S = SILENCE_S + 3
WATCH_S = 0.05


class Dialler:
    def __init__(self, client: Client) -> None:
        self._client, self._attempts = client, count(1)
        self._answers: dict[tuple[int, int], asyncio.Future[Signal]] = {}
        self._told: set[str] = set()

    def take(self, signal: Signal) -> None:
        answer = self._answers.get((signal.peer, signal.attempt))
        if answer and not answer.done():
            answer.set_result(signal)

    async def connect(self, link: Link, peer: int, whom: str, offer: Signal | None = None) -> bool:
        """Answer `offer`, or make one. If the ends cannot meet, the user hears why, once."""
        key = peer, offer.attempt if offer else next(self._attempts)
        try:
            own = await link.describe()
            self._client.send(Signal(*key, own))
            if not offer:
                self._answers[key] = asyncio.get_running_loop().create_future()
                offer = await asyncio.wait_for(self._answers[key], CONNECT_S / 2)
        except TimeoutError:
            return False
        finally:
            self._answers.pop(key, None)
        try:
            await link.connect(offer.endpoint)
        except Exception:  # whatever a peer makes the libraries raise must cost only this link
            if (notice := describe_no_link(whom, self._client.routes.servers, own.candidates)) not in self._told:
                self._told.add(notice)
                self._client.say(notice)
            return False
        return True


async def watch(link: Link, silent_s: Callable[[], float], excused: Callable[[], bool]) -> None:
    """Return when `link` has closed, or has been silent for too long with no outage to explain it."""
    excused_s = perf_counter()
    while link.alive and min(silent_s(), perf_counter() - excused_s) < DEAD_S:
        await asyncio.sleep(5 * WATCH_S)
        excused_s = perf_counter() if excused() else excused_s
