"""What a stage draws besides people, and the views that it draws them in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.recording import Person
from .framing import Tile

Heads = Mapping[Person, RigidPose]


class Prop(Protocol):
    def draw(self, camera: Camera, heads: Heads) -> None:
        """After the people, with the depth test on."""

    def draw_worn(self, camera: Camera, person: Person) -> None:
        """Only what is on this person. `camera` is in their head's frame."""


@dataclass(frozen=True, slots=True)
class Shot:
    """One part of the picture, in a frame that stays still: a call's table, a floor, or a person's usual place."""

    tile: Tile
    camera: Camera  # reflected, if the view is mirrored
    heads: Heads
