"""Drives a rigged avatar. Cameras know only enrolled faces, so one of those is tracked, and the rig copies it."""

from dataclasses import replace
from typing import Any

from ..models.face.arkit_map import ArkitMap
from ..scene.avatar import Avatar
from ..scene.character.face import folded
from ..scene.presence import Presence
from .inputs import Input, Solver


def solver_for(source: Input, avatar: Avatar) -> Solver:
    if avatar.worn is None or source.gives_weights:
        return source.solver(avatar)
    return _StandIn(source, replace(avatar, worn=None))


class _StandIn:
    def __init__(self, source: Input, enrolled: Avatar) -> None:
        self._solver, self._map = source.solver(enrolled), ArkitMap(enrolled)

    def solve(self, seen: Any, /) -> Presence | None:
        presence = self._solver.solve(seen)
        return presence and replace(presence, face=folded(self._map.weights(presence.face)))

    def recalibrate(self) -> None:
        self._solver.recalibrate()
