"""The name tags and banners that lie flat over a call's picture."""

import math
from collections.abc import Iterator

from ...render.gl.cards import CardCache, CardRenderer
from ...render.gl.objects import Resource, blending
from ...render.room.tags import Tag, tag_picture
from ..moment import Room
from ..options import Size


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
