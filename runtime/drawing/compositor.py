"""Draws one camera's view of people, scenery and ink. Tiles, a call's table and VR only say where each goes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...render.gl.canvas import Canvas
from ...render.gl.cards import CardCache, CardRenderer
from ...render.gl.objects import Resource, blending, release_all
from ...render.room.tags import Tag, tag_picture
from ...scene.camera import Camera
from ...scene.pose import RigidPose
from ...scene.storage.recording import Person
from ..moment import Room
from ..options import Size, View
from ..stats import Stats
from .batch import AvatarBatch
from .framing import Tile

Heads = Mapping[Person, RigidPose]


@dataclass(frozen=True, slots=True)
class Viewport:
    """One part of the picture, in a frame that stays still: a call's table, a floor, or a person's usual place."""

    tile: Tile
    camera: Camera  # reflected, if the view is mirrored
    heads: Heads = field(default_factory=dict)
    anchors: tuple[str, ...] | None = ()  # whose ink it shows besides that on the heads; None for no ink at all
    inset: bool = False  # it is the user's small view of themselves

    def holds(self, x: float, y: float) -> bool:
        return 0 <= x - self.tile[0] < self.tile[2] and 0 <= y - self.tile[1] < self.tile[3]


class Layer(Protocol):
    """What is drawn among the people and beside them, such as ink."""

    @property
    def recordable(self) -> bool:
        """Whether a file may show all that it has drawn among and over the people since `prepare`."""

    def prepare(self, room: Room, size: Size) -> tuple[Size, bool]:
        """Start a frame. Returns the size left for the people, and whether its part among them has changed."""

    def draw(self, viewport: Viewport) -> None:
        """Draw its part among the people, after them and with the depth test on."""

    def draw_over(self, canvas: Canvas, viewports: Sequence[Viewport], view: View) -> None:
        """Draw whatever lies flat over all of the people's viewports."""

    def finish(self, canvas: Canvas, size: Size) -> None:
        """Put its own part beside the people's, which is `canvas.target`, and make the whole that target."""

    def release(self) -> None: ...


class Compositor:
    def __init__(self, layer: Layer | None = None, stats: Stats | None = None) -> None:
        self.canvas, self.avatars, self.layer, self.stats = Canvas(), AvatarBatch(), layer, stats or Stats()

    def draw(
        self,
        viewport: Viewport,
        people: Sequence[tuple[Sequence[int], Camera]],
        behind: Callable[[], object] = lambda: None,
        among: Callable[[], object] = lambda: None,
        decoded: bool = True,
    ) -> None:
        """The scenery `behind`, each group of `people` through its camera, the scenery `among` them, then the layer.

        Those not yet `decoded` are decoded one at a time, while a software renderer's threads fill in the one before.
        """
        behind()
        for indices, camera in people:
            for part in [indices] if decoded else ([index] for index in indices):
                if not decoded:
                    self.avatars.decode(dict.fromkeys(part, camera))
                self.avatars.draw(part, camera, self.canvas.multisampled)
        among()
        if self.layer and viewport.anchors is not None:
            self.layer.draw(viewport)

    def release(self) -> None:
        release_all(self.avatars, self.layer, self.canvas)


def tag_height_px(size: Size) -> int:
    """It grows with the picture, but more slowly once that is large."""
    side_px = min(size[1], 2.4 * size[0])
    return max(round(min(side_px, math.sqrt(600 * side_px)) / 24), 14)


def banners(room: Room) -> Iterator[Tag]:
    """What must be plain in every view of a call: who records it, and why nothing is happening."""
    if recorders := [seat.name for seat in (*room.others, room.own) if seat and seat.recording]:
        yield Tag(f"Recorded by {', '.join(recorders)}", recording=True)
    if room.note or not room.others:
        yield Tag(room.note or "Waiting for the others")


class Captions(Resource):
    def __init__(self) -> None:
        self.cache, self.cards = CardCache(), CardRenderer()

    def finish(self, room: Room, size: Size, at_top: bool = True) -> None:
        """Draw the banners, and end the frame."""
        height_px = tag_height_px(size)
        with blending(depth_test=False):
            for row, tag in enumerate(banners(room)):
                card = self.cache.get(tag_picture, tag, height_px, size[0] - height_px)
                inward = height_px * 3 // 5 + row * (height_px + 4)
                self.cards.draw(card, (height_px * 3 // 5, inward if at_top else size[1] - inward - height_px), size)
        self.cache.end_frame()
