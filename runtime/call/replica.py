"""One copy of a room's ink as a CRDT: a Loro map, in which the last writer of each stroke's key wins.

Loro's own binary updates would hand a stranger's bytes to native code, which some make panic. So an update travels
as typed MessagePack, and Loro gets only what has been checked. It holds no strokes, just who wrote each key last.
"""

import secrets
from typing import Annotated

import loro
import msgspec
import numpy as np
from msgspec import Meta

from ...scene.ink.packing import Edits, Key, Packed, pack_stroke, unpack_stroke
from ...scene.ink.stroke import Stroke
from .messages import Refused, decode

MAX_UPDATE_BYTES, MAX_EDITS = 2**19, 256
MAX_STROKE_POINTS, REACH_M, WIDEST_M = 8192, 100.0, 1.0

Author = Annotated[int, Meta(ge=1, lt=2**62)]
Counter = Annotated[int, Meta(ge=0, lt=2**30)]


class Update(msgspec.Struct, frozen=True, array_like=True):
    author: Author
    counter: Counter  # how many edits the author had made before
    after: Annotated[tuple[tuple[Author, Counter], ...], Meta(max_length=1024)]  # the newest edits that they had seen
    edits: Annotated[dict[Key, Packed | None], Meta(min_length=1, max_length=MAX_EDITS)]


def fits_a_call(stroke: Stroke) -> bool:
    small = len(stroke.points) <= MAX_STROKE_POINTS and stroke.widths_m.max() <= WIDEST_M
    return bool(small and np.abs(stroke.points).max() <= REACH_M)


def checked_stroke(packed: Packed) -> Stroke:
    try:
        if fits_a_call(stroke := unpack_stroke(packed)):
            return stroke
    except ValueError:
        pass
    raise Refused("malformed")


def read_update(data: bytes) -> Update:
    update = decode(data, Update)
    assert isinstance(update, Update)
    return update


class Replica:
    def __init__(self) -> None:
        self.author, self._document = secrets.randbits(61) + 1, loro.LoroDoc()
        self._map = self._document.get_map("ink")
        self._counts: dict[int, int] = {}
        self._newest: set[tuple[int, int]] = set()

    def write(self, edits: Edits) -> list[bytes]:
        """Make `edits` here, and return the updates for the others."""
        batches, size = list[dict[str, Packed | None]](), 0
        for key, stroke in edits.items():
            packed = pack_stroke(stroke) if stroke else None
            length = 400 + (len(packed.rows) + 5 * len(packed.rings) if packed else 0)
            if not batches or len(batches[-1]) == MAX_EDITS or size + length > MAX_UPDATE_BYTES // 2:
                batches, size = [*batches, {}], 0
            batches[-1][key], size = packed, size + length
        updates = []
        for batch in batches:
            self._import(update := Update(self.author, self._counts.get(self.author, 0), tuple(self._newest), batch))
            updates.append(msgspec.msgpack.encode(update))
        return updates

    def merge(self, update: Update) -> Edits:
        """What the update changes here. All that it follows must have come before it."""
        if update.author == self.author:
            return {}
        edits = {key: checked_stroke(packed) if packed else None for key, packed in update.edits.items()}
        known = all(counter < self._counts.get(author, 0) for author, counter in update.after)
        if not known or update.counter != self._counts.get(update.author, 0) or not self._follows_its_author(update):
            raise Refused("malformed")
        mark = self._import(update)
        return {key: stroke for key, stroke in edits.items() if getattr(self._map[key], "value", None) == mark}

    def has_seen_ours(self, update: Update) -> bool:
        """Whether the author of an update that has been merged knew of any edit made here."""
        seen = self._document.frontiers_to_vv(loro.Frontiers.from_ids([loro.ID(*each) for each in update.after]))
        return seen is not None and seen.get_last(self.author) is not None

    def _follows_its_author(self, update: Update) -> bool:
        """Also whether `after` names no edit that another of them follows, as Loro expects."""
        if len(dict(update.after)) < len(update.after):
            return False
        frontiers = loro.Frontiers.from_ids([loro.ID(*each) for each in update.after])
        seen = self._document.frontiers_to_vv(frontiers)
        if seen is None or self._document.vv_to_frontiers(seen).encode() != frontiers.encode():
            return False
        return seen.get_last(update.author) == (update.counter - 1 if update.counter else None)

    def _import(self, update: Update) -> str:
        mark, first = f"{update.counter}@{update.author}", update.counter
        operations = [
            {"container": "cid:root-ink:Map", "content": {"type": "insert", "key": key, "value": mark}, "counter": n}
            for n, key in enumerate(update.edits, first)
        ]
        deps = [f"{counter}@{author}" for author, counter in update.after]
        change = {"id": mark, "timestamp": 0, "deps": deps, "lamport": 0, "msg": None, "ops": operations}
        given = {"schema_version": 1, "start_version": {}, "peers": None, "changes": [change]}
        self._document.import_json_updates(msgspec.json.encode(given).decode())
        self._counts[update.author] = first + len(operations)
        self._newest = {each for each in self._newest - set(update.after) if each[0] != update.author}
        self._newest.add((update.author, first + len(operations) - 1))
        return mark
