"""A character as stored arrays, and the checks that make any such arrays safe to draw."""

import numpy as np

from ..array_file import Layout, Stored, flattened, grouped
from ..errors import VisavisError
from ..figure import BONE_COUNT, FIGURE_LAYOUT, REACH_M, Figure
from . import value as v

LIMITS = {
    "skinned": v.MAX_VERTICES, "body_faces": v.MAX_FACES, "materials": v.MAX_MATERIALS, "bytes?": 2**26,
    "pictures?": 768, "expressions?": 128, "moved?": v.MAX_VERTICES, "springs?": v.MAX_SPRINGS,
    "colliders?": v.MAX_COLLIDERS,
}  # fmt: skip
_LAYOUTS: dict[str, Layout] = {
    "figure": {**FIGURE_LAYOUT, "bones": ("u2", ("skinned", 4))},
    "character": {
        "uvs": ("f4", ("skinned", 2)),
        "face_counts": ("i4", ("materials",)),
        "paints": ("f4", ("materials", v.PAINT_COLUMNS)),
        "finishes": ("i4", ("materials", v.FINISH_COLUMNS)),
        "picture_bytes": ("u1", ("bytes?",)),
        "picture_ends": ("i4", ("pictures?",)),
    },
    "expressions": {
        "drives": ("f4", (53, "expressions?")),
        "binary": ("u1", ("expressions?",)),
        "groups": ("u1", ("expressions?", 3)),
        "overrides": ("u1", ("expressions?", 3)),
        "moved": ("i4", ("moved?",)),
        "moves": ("f2", ("expressions?", "moved?", 3)),
        "repaints": ("f4", ("expressions?", "materials", 8)),
    },
    "springs": {
        "parents": ("i4", ("springs?",)),
        "ends": ("f4", ("springs?", 2, 3)),
        "settings": ("f4", ("springs?", 6)),
        "collider_bones": ("i4", ("colliders?",)),
        "colliders": ("f4", ("colliders?", 7)),
        "hits": ("u1", ("springs?", "colliders?")),
    },
}
_LONGEST_CHAIN = 129  # a chain swings one bone after another, so a far longer one would stall every frame


def holds_character(stored: Stored) -> bool:
    return "character.uvs" in stored


def stored_character(character: v.Character) -> Stored:
    return flattened({group: vars(getattr(character, group, character)) for group in _LAYOUTS}, _LAYOUTS)


def checked_character(stored: Stored, where: str) -> v.Character:
    groups = grouped(stored, _LAYOUTS, LIMITS, where)
    figure, expressions, springs = (
        Figure(**groups["figure"]),
        v.Expressions(**groups["expressions"]),
        v.Springs(**groups["springs"]),
    )
    character = v.Character(figure=figure, expressions=expressions, springs=springs, **groups["character"])
    bones = BONE_COUNT + np.arange(len(springs.parents))

    def within(values: np.ndarray, least: float, end: float | np.ndarray) -> bool:
        return bool(((values >= least) & (values < end)).all())

    if not within(figure.vertices, -REACH_M, REACH_M) or not within(expressions.moves, -REACH_M, REACH_M):
        raise VisavisError(f"{where}: the avatar reaches more than {REACH_M:g} m from its eyes")
    if not (
        figure.holds_together(BONE_COUNT + len(bones))
        and within(character.face_counts, 0, len(figure.faces) + 1)
        and character.face_counts.sum() == len(figure.faces)
        and within(character.finishes[:, v.PICTURES], -1, len(character.picture_ends))
        and within(character.finishes[:, v.PICTURES.stop :], 0, len(v.WRAPS))
        and within(character.paints[:, v.OUTLINE.stop - 1], 0, v.MAX_OUTLINE_M)
        and within(np.diff(character.picture_ends, prepend=0), 1, len(character.picture_bytes) + 1)
        and within(expressions.moved, 0, len(figure.vertices))
        and within(springs.parents, 0, bones)
        and springs.depths.max(initial=0) <= _LONGEST_CHAIN
        and within(springs.collider_bones, 0, BONE_COUNT)
    ):
        raise VisavisError(f"{where}: the avatar is damaged: its parts do not fit together")
    try:
        _ = character.pictures
    except VisavisError as error:
        raise VisavisError(f"{where}: {error}") from error
    return character
