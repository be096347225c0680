"""The `.avatar` format, and a look as it is sent and recorded. docs/formats.md has the details."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..avatar import (
    COUPLINGS,
    HABITS,
    HAIR_SPRINGS,
    TILE_SIZE,
    TILES_PER_SIDE,
    Arrays,
    Avatar,
    Look,
    ShellLayer,
    Shells,
    encoded,
)
from ..body.figure import BONE_COUNT, FIGURE_LAYOUT, REACH_M, Figure
from ..camera import SourceLens
from ..character import CHARACTER_LIMITS, Character, Expressions, Finish, Paint, Springs, decoded_pictures
from ..errors import VisavisError, naming
from ..face.arkit import ARKIT_NAMES
from ..observation import LANDMARK_COUNT
from ..presence import APPEARANCE_SIZE, LATENT_SIZE, SHAPE_SIZE
from ..restyling import restyled
from ..style import UNCHANGED, LookStyle, Weakness
from .containers import MAX_AVATAR_BYTES, Layout, Stored, flattened, from_bytes, grouped, to_bytes
from .files import read_file, write_file

_LAYOUTS: dict[str, Layout] = {
    "figure": {**FIGURE_LAYOUT, "bones": ("u2", ("skinned", 4))},
    "character": {
        "uvs": ("f4", ("skinned", 2)),
        "face_counts": ("i4", ("materials",)),
        "paints": ("f4", ("materials", Paint.COLUMNS)),
        "finishes": ("i4", ("materials", Finish.COLUMNS)),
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
MAX_NAME_BYTES = 256
_SPREAD_M = (0.002, 0.3)  # of a face's landmarks along any axis
_MISMATCH = "the avatar is damaged: its parts do not fit together"
_CODE, _HALF, _MOUTH_SIZE = LATENT_SIZE + 2, LATENT_SIZE // 2, LATENT_SIZE - SHAPE_SIZE

_INPUTS = LANDMARK_COUNT * 3 + 2 + 3  # of the encoder: the landmarks, the view, and which parts are hidden
SIZE_LIMITS = {
    "vertices": 65536, "coordinates": 3 * 65536, "faces": 131072, "side": 2048, "tiles": TILES_PER_SIDE**2,
    "regions": 16, "local": 64, "centres": 512, "features": 16 * 577, "modes": 32, "mixes": 32 * TILES_PER_SIDE**2,
    "summary": 256, "hidden": 256, "coupling": 256, "name": MAX_NAME_BYTES, "skinned": 98304, "body_faces": 65536,
    "creases": 64, "probes": 8192, "on_eyes": 1024, "on_mouth": 2048, "probe_modes": 32,
    "shell_vertices": 32768, "shell_faces": 65536, "covered": 131072 + 65536, "shell_bytes": 2**23,
    "weaknesses": 32, "spots": 16384, "rank": 256,
}  # fmt: skip
MIXER: Layout = {
    "view_range": ("f4", (3, 2)),
    "viewer_share": ("f4", (1,)),
    "region_maps": ("f4", ("regions", _CODE, "local")),
    "region_low": ("f4", ("regions", 1, "local")),
    "region_high": ("f4", ("regions", 1, "local")),
    "region_centres": ("f4", ("regions", "centres", "local")),
    "region_shyness": ("f4", ("regions", 1)),
    "crease_directions": ("f4", (LATENT_SIZE, "creases")),
    "crease_starts": ("f4", ("creases",)),
}
DECODER: Layout = {
    **MIXER,
    "mesh_rest": ("f4", ("vertices", 3)),
    "mesh_basis": ("f2", (_CODE, "coordinates")),
    "orbit_centres": ("f4", ("vertices", 3)),
    "orbit_radii": ("f4", ("vertices", 2)),
    "tile_mix": ("f2", ("features", "mixes")),
    "tile_basis": ("i1", ("tiles", "modes", TILE_SIZE * TILE_SIZE * 3)),
}
ENCODER: Layout = {
    "summary": ("f4", (_INPUTS, "summary")),
    "hidden": ("f4", ("summary", "hidden")),
    "hidden_bias": ("f4", ("hidden",)),
    "direct": ("f4", ("summary", LATENT_SIZE)),
    "mean": ("f4", ("hidden", LATENT_SIZE)),
    "mean_bias": ("f4", (LATENT_SIZE,)),
    "spread": ("f4", ("hidden", LATENT_SIZE)),
    "spread_bias": ("f4", (LATENT_SIZE,)),
}
FLOW: Layout = {
    "coupling_in": ("f4", (COUPLINGS, _HALF, "coupling")),
    "coupling_condition": ("f4", (COUPLINGS, "hidden", "coupling")),
    "coupling_bias": ("f4", (COUPLINGS, "coupling")),
    "coupling_out": ("f4", (COUPLINGS, "coupling", _HALF)),
}
_LANDMARKS: Layout = {
    "rest": ("f4", (LANDMARK_COUNT, 3)),
    "basis": ("f4", (_CODE, LANDMARK_COUNT, 3)),
    "neutral": ("f4", (LANDMARK_COUNT, 3)),
    "habits": ("f4", (HABITS, LANDMARK_COUNT, 2)),
    "depth_bias": ("f4", (LANDMARK_COUNT,)),
}
_PROBES: Layout = {
    "rest": ("f4", (3, "probes")),
    "basis": ("f2", (3, _CODE, "probes")),
    "normals": ("f2", (3, "probes")),
    "mean": ("f2", ("probes",)),
    "modes": ("f2", ("probe_modes", "probes")),
    "trust": ("f2", ("probes",)),
    "gaps": ("f2", (2, "on_eyes")),
    "gap_basis": ("f2", (2, _CODE, "on_eyes")),
    "stiffness": ("f4", (SHAPE_SIZE, SHAPE_SIZE)),
    "mouth_rest": ("f4", (3, "on_mouth")),
    "mouth_basis": ("f2", (3, _CODE, "on_mouth")),
    "nuance": ("f4", ("on_mouth", _MOUTH_SIZE)),
    "usual": ("f4", (1 + _CODE, _MOUTH_SIZE)),
}
_APPEARANCE: Layout = {
    "rest": ("f4", (3, "spots")),
    "basis": ("f2", (3, _CODE, "spots")),
    "normals": ("f2", (3, "spots")),
    "kinds": ("u1", ("spots",)),
    "still": ("f2", ("spots",)),
    "thin": ("f2", ("features", "rank")),
    "wide": ("f2", ("rank", "spots")),
    "to_code": ("f2", ("spots", APPEARANCE_SIZE)),
}
_SURFACE: Layout = {
    "faces": ("i4", ("faces", 3)),
    "uvs": ("f4", ("vertices", 2)),
    "texture": ("u1", ("side", "side", 3)),
    "tiles": ("i4", ("tiles",)),
}
_SHELLS: Layout = {
    "vertices": ("f4", ("shell_vertices", 3)),
    "normals": ("f2", ("shell_vertices", 3)),
    "faces": ("i4", ("shell_faces", 3)),
    "face_counts": ("i4", (len(ShellLayer),)),
    "uvs": ("f4", ("shell_vertices", 2)),
    "traits": ("u1", ("shell_vertices", 2)),
    "bones": ("u1", ("shell_vertices", 4)),
    "weights": ("f4", ("shell_vertices", 4)),
    "covered": ("u1", ("covered",)),
    "picture_bytes": ("u1", ("shell_bytes",)),
}
_PERSON: Layout = {"name": ("u1", ("name",)), "arkit": ("f4", (len(ARKIT_NAMES), LATENT_SIZE))}
_LOOK = {"look": _SURFACE, "decoder": DECODER, "figure": FIGURE_LAYOUT}
_AVATAR = _LOOK | {"person": _PERSON, "encoder": ENCODER, "flow": FLOW, "landmarks": _LANDMARKS}
_OPTIONAL: dict[str, Layout] = {
    "probes": _PROBES,
    "appearance": _APPEARANCE,
    "shells": _SHELLS,
    "light": {"gains": ("f4", (3,))},
    "lens": {"size": ("i4", (2,)), "focal_px": ("f4", (1,))},
    "style": {"row": ("f4", (len(LookStyle().row()),))},
    "report": {"weaknesses": ("u1", ("weaknesses",))},
}


def stored_character(character: Character) -> Stored:
    return flattened({group: vars(getattr(character, group, character)) for group in _LAYOUTS}, _LAYOUTS)


def checked_character(stored: Stored, where: str) -> Character:
    groups = grouped(stored, _LAYOUTS, CHARACTER_LIMITS, where)
    figure, springs = Figure(**groups["figure"]), Springs(**groups["springs"])
    expressions = Expressions(**groups["expressions"])
    character = Character(figure=figure, expressions=expressions, springs=springs, **groups["character"])
    bones = BONE_COUNT + np.arange(len(springs.parents))

    def within(values: np.ndarray, least: float, end: float | np.ndarray) -> bool:
        return bool(((values >= least) & (values < end)).all())

    if not within(figure.vertices, -REACH_M, REACH_M) or not within(expressions.moves, -REACH_M, REACH_M):
        raise VisavisError(f"{where}: the avatar reaches more than {REACH_M:g} m from its eyes")
    if not (
        figure.holds_together(BONE_COUNT + len(bones))
        and within(character.face_counts, 0, len(figure.faces) + 1)
        and character.face_counts.sum() == len(figure.faces)
        and within(character.finishes[:, Finish.PICTURES], -1, len(character.picture_ends))
        and within(character.finishes[:, Finish.PICTURES.stop :], 0, len(Finish.WRAPS))
        and within(character.paints[:, Paint.OUTLINE.stop - 1], 0, Paint.MAX_OUTLINE_M)
        and within(np.diff(character.picture_ends, prepend=0), 1, len(character.picture_bytes) + 1)
        and within(expressions.moved, 0, len(figure.vertices))
        and within(springs.parents, 0, bones)
        and springs.depths.max(initial=0) <= _LONGEST_CHAIN
        and within(springs.collider_bones, 0, BONE_COUNT)
    ):
        raise VisavisError(f"{where}: {_MISMATCH}")
    with naming(where):
        _ = character.pictures
    return character


def avatar_to_bytes(avatar: Avatar) -> bytes:
    name = (avatar.name.encode(errors="replace") or b"avatar")[:MAX_NAME_BYTES]
    groups = _look_groups(avatar.look) | {"encoder": avatar.encoder, "flow": avatar.flow, "landmarks": avatar.landmarks}
    groups["person"] = {"name": np.frombuffer(name, np.uint8), "arkit": avatar.arkit}
    if avatar.style != LookStyle():
        groups["style"] = {"row": np.array(avatar.style.row())}
    if avatar.weaknesses:
        groups["report"] = {"weaknesses": np.array([list(Weakness).index(each) for each in avatar.weaknesses])}
    return to_bytes(_flattened(groups | {"probes": avatar.probes, "appearance": avatar.appearance}, _AVATAR))


def save_avatar(avatar: Avatar, path: Path) -> None:
    data = avatar_to_bytes(avatar)
    avatar_from_bytes(data, str(path))  # never replace a good file with one that cannot be opened
    write_file(path, data)


def load_avatar(path: Path | str) -> Avatar:
    return avatar_from_bytes(read_file(Path(path), MAX_AVATAR_BYTES, "an avatar"), str(path))


def avatar_from_bytes(data: bytes, where: str) -> Avatar:
    stored = from_bytes(data, where)
    if (summary := stored.get("encoder.summary", np.zeros(0))).shape[:-1] == (_INPUTS - 3,):
        stored["encoder.summary"] = np.pad(summary, ((0, 3), (0, 0)))  # version 1 is not told what is hidden
    groups = _grouped(stored, _AVATAR, where)
    name = "".join(filter(str.isprintable, groups["person"]["name"].tobytes().decode(errors="ignore")))
    if (probes := groups.get("probes", {})) and probes["gaps"].shape[1] > len(probes["mean"]):
        raise VisavisError(f"{where}: {_MISMATCH}")
    spreads_m = np.array([groups["landmarks"][name].std(0) for name in ("rest", "neutral")])
    if not _SPREAD_M[0] < spreads_m.min() <= spreads_m.max() < _SPREAD_M[1]:
        raise VisavisError(f"{where}: the avatar is damaged: its landmarks are not the size of a face")
    look, arkit = _look(groups, where), groups["person"]["arkit"]
    if (appearance := groups.get("appearance", {})) and len(appearance["thin"]) != len(look.decoder["tile_mix"]):
        raise VisavisError(f"{where}: {_MISMATCH}")
    avatar = Avatar(name, look, groups["encoder"], groups["flow"], groups["landmarks"], arkit, probes, appearance)
    weak = groups["report"]["weaknesses"].tolist() if "report" in groups else []
    avatar = replace(avatar, weaknesses=tuple(each for place, each in enumerate(Weakness) if place in weak))
    with naming(where):
        return restyled(avatar, LookStyle.of_row(groups["style"]["row"].tolist())) if "style" in groups else avatar


def look_to_bytes(look: Look | Character, rough: bool = False) -> bytes:
    """A `rough` one is packed harder, and its texture is lossy."""
    if isinstance(look, Character):
        return to_bytes(stored_character(look), rough)
    return to_bytes(_flattened(_look_groups(look), _LOOK, rough), rough)


def look_from_bytes(data: bytes, where: str, rough: bool = False) -> Look | Character:
    """The look in `data`, checked so that drawing it is safe. `where` names its origin in messages."""
    stored = from_bytes(data, where, rough)
    if "character.uvs" in stored:
        return checked_character(stored, where)
    return _look(_grouped(stored, _LOOK, where), where)


def _flattened(groups: Mapping[str, Arrays], layouts: dict[str, Layout], rough: bool = False) -> Stored:
    stored = flattened(groups, layouts | {name: layout for name, layout in _OPTIONAL.items() if groups.get(name)})
    stored["look.picture_bytes"] = encoded(stored.pop("look.texture"), rough, lossless=not rough)
    return stored


def _grouped(stored: Stored, layouts: dict[str, Layout], where: str) -> dict[str, Stored]:
    if "look.texture" not in stored and "look.picture_bytes" in stored:  # version 1 has the texture itself
        with naming(where):
            stored["look.texture"] = decoded_pictures([stored["look.picture_bytes"]])[0][..., :3].copy()
    present = {key.partition(".")[0] for key in stored}
    return grouped(
        stored, layouts | {name: _OPTIONAL[name] for name in _OPTIONAL if name in present}, SIZE_LIMITS, where
    )


def _look_groups(look: Look) -> dict[str, Arrays]:
    surface, shells = {name: getattr(look, name) for name in _SURFACE}, vars(look.shells) if look.shells else {}
    light = {} if look.gains == UNCHANGED else {"gains": np.array(look.gains)}
    lens = {"size": np.array(look.lens.size), "focal_px": np.array([look.lens.focal_px])} if look.lens else {}
    groups = {"look": surface, "decoder": look.decoder, "figure": vars(look.figure), "shells": shells}
    return groups | {"light": light, "lens": lens}


def _look(groups: Mapping[str, Stored], where: str) -> Look:
    figure, shells = Figure(**groups["figure"]), Shells(**groups["shells"]) if "shells" in groups else None
    gains = tuple(groups["light"]["gains"].clip(0, 4).tolist()) if "light" in groups else UNCHANGED
    lens = SourceLens(tuple(own["size"].tolist()), own["focal_px"].item()) if (own := groups.get("lens")) else None
    decoder = groups["decoder"]
    regions, centres, local = decoder["region_centres"].shape
    features = regions * (1 + local + centres) + len(decoder["crease_starts"]) + APPEARANCE_SIZE
    if len(decoder["tile_mix"]) == features - APPEARANCE_SIZE:  # version 1 has no appearance code
        decoder["tile_mix"] = np.pad(decoder["tile_mix"], ((0, APPEARANCE_SIZE), (0, 0)))
    look = Look(**groups["look"], decoder=decoder, figure=figure, shells=shells, gains=gains, lens=lens)
    tiles, modes, _ = look.decoder["tile_basis"].shape
    if not (
        look.decoder["mesh_basis"].shape[1] == 3 * len(look.uvs)
        and look.decoder["tile_mix"].shape == (features, tiles * modes)
        and 0 <= look.faces.min() <= look.faces.max() < len(look.uvs) <= len(figure.vertices)
        and figure.holds_together()
        and (lens is None or 0 < 0.1 * max(lens.size) < lens.focal_px < 100 * max(lens.size))
        and 0 <= look.tiles.min() <= look.tiles.max() < TILES_PER_SIDE**2
    ):
        raise VisavisError(f"{where}: {_MISMATCH}")
    if shells:
        if not (
            shells.on(figure).holds_together(BONE_COUNT + len(HAIR_SPRINGS.parents))
            and shells.face_counts.min() >= 0
            and shells.face_counts.sum() == len(shells.faces)
            and len(shells.covered) == len(look.faces) + len(figure.faces)
            and not shells.covered[: len(look.faces)].all()
            and not shells.covered[len(look.faces) :].all()
        ):
            raise VisavisError(f"{where}: {_MISMATCH}")
        with naming(where):
            _ = shells.picture
    return look
