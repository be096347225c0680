"""A peer's face at any instant: between two packets, or carried on past the last."""

import math
from bisect import bisect_right
from dataclasses import replace

from ...scene.presence import LATENT_LIMIT, Presence
from ..easing import EASE_S, at_rest

KEPT = 128
COAST_S = 0.05  # a face without news coasts to a stop over about this long
REST_AFTER_S = 0.6
GAP_S = 0.1  # after so long without news, the way back is eased
REJOIN_S = 0.1


class FaceBuffer:
    def __init__(self) -> None:
        self._faces: list[Presence] = []
        self._adrift: Presence | None = None  # as last shown during a gap

    @property
    def newest_s(self) -> float:
        return self._faces[-1].time_s if self._faces else -math.inf

    def add(self, presence: Presence) -> bool:
        """False for a repeat."""
        index = self._index(presence.time_s)
        if index and self._faces[index - 1].time_s == presence.time_s:
            return False
        self._faces.insert(index, presence)
        del self._faces[:-KEPT]
        return True

    def times_s(self, after_s: float, up_to_s: float) -> list[float]:
        return [face.time_s for face in self._faces[self._index(after_s) : self._index(up_to_s)]]

    def at(self, time_s: float) -> Presence | None:
        if not self._faces:
            return None
        presence = replace(self._unsmoothed(time_s), time_s=time_s)
        if time_s > self.newest_s + GAP_S:
            self._adrift = presence
        elif self._adrift and 0 <= (share := (time_s - self._adrift.time_s) / REJOIN_S) < 1:
            return replace(self._adrift.toward(presence, share), time_s=time_s)
        return presence

    def _index(self, time_s: float) -> int:
        return bisect_right(self._faces, time_s, key=lambda face: face.time_s)

    def _unsmoothed(self, time_s: float) -> Presence:
        index = self._index(time_s)
        if not index or len(self._faces) == 1:
            return self._faces[0]
        before, after = self._faces[index - 1 : index + 1] if index < len(self._faces) else self._faces[-2:]
        span_s, beyond_s = after.time_s - before.time_s, time_s - after.time_s
        if beyond_s <= 0:
            return before.toward(after, 1 + beyond_s / span_s)
        # Speed taken from two packets is too noisy to trust for much more than one further step.
        coasted = before.toward(after, 1 + min(COAST_S / span_s, 1.5) * -math.expm1(-beyond_s / COAST_S))
        coasted = replace(coasted, face=coasted.face.clip(-LATENT_LIMIT, LATENT_LIMIT))
        rest = min(max(beyond_s - REST_AFTER_S, 0) / EASE_S, 1)
        return coasted.toward(at_rest(time_s, coasted.head.position), rest) if rest else coasted
