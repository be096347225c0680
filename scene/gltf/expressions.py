"""Recognises a document's morphs and expressions by name, and chooses which of them show each part of a face."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..character import Expressions, Paint
from ..errors import VisavisError
from ..face.arkit import ARKIT_NAMES, marked, plain_name
from ..pose import from_vectors
from .bones import BONE_NAMES
from .document import Json
from .materials import Materials
from .meshes import Meshes, Morph
from .vrm import Vrm

# VRM's presets, from ARKit weights: each name's gain is shared among what it stands for. "" is a constant.
PRESETS: dict[str, dict[str, float]] = {
    "blinkLeft": {"eyeBlinkLeft": 1}, "blinkRight": {"eyeBlinkRight": 1}, "blink": {"eyeBlink*": 1},
    "lookUp": {"eyeLookUp*": 1}, "lookLeft": {"eyeLookOutLeft eyeLookInRight": 1},
    "lookDown": {"eyeLookDown*": 1}, "lookRight": {"eyeLookInLeft eyeLookOutRight": 1},
    "aa": {"jawOpen": 2, "mouthFunnel": -0.6, "mouthPucker": -0.6},
    "oh": {"mouthFunnel": 1.2, "": -0.1}, "ou": {"mouthPucker": 1.1, "mouthFunnel": -0.4, "": -0.1},
    "ih": {"mouthLowerDown*": 0.9, "mouthUpperUp*": 0.5, "jawOpen": -1, "": -0.05},
    "ee": {"mouthStretch*": 0.9, "jawOpen": -0.4, "": -0.1},
    "relaxed": {"mouthSmile*": 1.3, "": -0.2}, "happy": {"mouthSmile*": 1.8, "": -0.8},
    "angry": {"browDown*": 1.8, "": -0.7}, "sad": {"mouthFrown*": 1.6, "browInnerUp": 0.3, "": -0.6},
    "surprised": {"browOuterUp*": 1, "eyeWide*": 0.8, "": -0.7},
}  # fmt: skip
# The other way: the face that a preset stands for, where that is not simply what drives it, in full.
_SHAPES: dict[str, dict[str, float]] = {
    "aa": {"jawOpen": 0.5}, "oh": {"jawOpen": 0.3, "mouthFunnel": 0.7}, "ou": {"jawOpen": 0.08, "mouthPucker": 0.8},
    "ih": {"jawOpen": 0.1, "mouthLowerDown*": 0.5}, "ee": {"jawOpen": 0.18, "mouthStretch*": 0.5},
    "happy": {"mouthSmile*": 0.8, "cheekSquint*": 0.4}, "relaxed": {"mouthSmile*": 0.35}, "angry": {"browDown*": 1},
    "sad": {"mouthFrown*": 0.8, "browInnerUp": 0.7},
    "surprised": {"browInnerUp": 0.8, "browOuterUp*": 0.8, "jawOpen": 0.25},
}  # fmt: skip
# Other names for the same, without punctuation or capitals. A # is the side.
_ALIASES = {
    "eyeBlink#": "eyeclosed# #eyeclose eyeclose# blink# wink# fcleyeclose# vrcblink# #blink",
    "eyeWide#": "#eyeopen eyeswide#", "eyeSquint#": "squint# #squint #lowlid",
    "jawOpen": "aeaa mouthopen openmouth", "jawForward": "jawfront jawfwd jawforeward", "jaw#": "#jaw",
    "mouthFunnel": "lipfunnel lipsfunnel", "mouthPucker": "lippucker lipspucker kiss mouthwhistlenarrowadjust",
    "mouthClose": "mouthclosed", "mouthSmile#": "smile# #smileclose mouthcornerpull#",
    "mouthFrown#": "frown# #mouthsad mouthsad#", "mouthUpperUp#": "upperlipup# #lipup",
    "mouthLowerDown#": "lowerlipdown# #lipdown", "mouthShrugLower": "chin", "mouth#": "#lipside",
    "browDown#": "browsdown# #browdown browdrop# browlowerer#", "browOuterUp#": "browsup# ##browup browraiseouter#",
    "browInnerUp#": "#browup browinnerup# browraiseinner#", "cheekPuff#": "#blow cheekpuff#",
    "cheekSquint#": "cheekraise#", "noseSneer#": "#disgust nosescrunch#", "tongueOut": "outmiddletg",
    "blink": "eyesclosed fcleyeclose vrcblink まばたき", "blinkLeft": "ウィンク", "blinkRight": "ウィンク右",
    "aa": "a ah vaa vrcvaa visemeaa fclmtha あ", "ih": "i vih vrcvih visemei fclmthi い",
    "ou": "u uu vou vrcvou visemeu fclmthu う", "ee": "e vee vrcve vrcvee visemee fclmthe え",
    "oh": "o voh vrcvoh visemeo fclmtho お", "happy": "joy fclalljoy", "relaxed": "fun fclallfun smile mouthsmile",
    "angry": "fclallangry", "sad": "sorrow fclallsorrow", "surprised": "fclallsurprised",
    "lookUp": "eyeslookup", "lookDown": "eyeslookdown",
}  # fmt: skip

MAX_MAP_BYTES = 2**16
MAX_MOVES = 8_000_000  # expressions times the vertices that any of them moves
_VOWELS, _MOODS = ("aa", "ih", "ou", "ee", "oh"), ("happy", "angry", "sad", "relaxed", "surprised")
_LOOKS = {"lookLeft": (0, 1, 0), "lookRight": (0, -1, 0), "lookUp": (-0.8, 0, 0), "lookDown": (0.8, 0, 0)}
_GROUPS = (("blink", "eyeBlink"), ("look", "eyeLook"), ("aa", "ih", "ou", "ee", "oh", "jaw", "mouth"))
_BINDS = "morphTargetBinds", "textureTransformBinds", "materialColorBinds"
_EYE_DEG, _JAW_RAD = 28.0, 0.35
_SMILES = "mouthSmile", "happy", "relaxed"
_STILL_M = 1e-5  # a morph that came through FBX has rounding noise on the whole body
# Each coarse shape is dropped if the avatar has one of these finer ones, which do the same work.
_GIVES_WAY = (
    {"blink": ("blinkLeft", "eyeBlinkLeft"), "blinkLeft": ("eyeBlinkLeft",), "blinkRight": ("eyeBlinkRight",)}
    | dict.fromkeys(_VOWELS[1:], ("mouthPucker",)) | dict.fromkeys(_MOODS, ("mouthSmileLeft",))
    | {"aa": ("jawOpen",)} | dict.fromkeys(_LOOKS, ("eyeLookOutLeft",))
    | {both + side: (both,) for both in ("browInnerUp", "cheekPuff") for side in ("Left", "Right")}
)  # fmt: skip


def _meanings() -> dict[str, str]:
    meanings: dict[str, str] = {}
    own = {re.sub("(Left|Right)$", "#", name): re.sub("(Left|Right)$", "#", name).lower() for name in ARKIT_NAMES}
    for table in (own, _ALIASES, {name: name.lower() for name in PRESETS}):
        for meaning, aliases in table.items():
            for alias in aliases.split():
                for side, word in (("Left", "left"), ("Right", "right"), ("Left", "l"), ("Right", "r")):
                    meanings.setdefault(alias.replace("#", word), meaning.replace("#", side))
    return meanings


_MEANINGS = _meanings()


def meaning_of(name: str) -> str | None:
    """The ARKit name or VRM preset that a morph's name stands for. A side may follow a two-sided ARKit name."""
    # Exporters put the mesh's name first, and Character Creator 3 a number.
    bare = re.sub(r"^.*_(?=Fcl_)|^h_teeth\.(t_)?|^[^.]*\.(?=..)|_h$|^[A-Z]\d\d_", "", name)
    return _MEANINGS.get(plain_name(name)) or _MEANINGS.get(plain_name(bare))


def shape_of(preset: str) -> dict[str, float]:
    """The ARKit weights that make a preset's face."""
    parts = _SHAPES.get(preset, PRESETS[preset])
    return {ARKIT_NAMES[index]: weight for names, weight in parts.items() for index in np.flatnonzero(marked(names))}


def drive_of(meaning: str) -> np.ndarray:
    """The (53,) coefficients that give an expression's weight from the 52 ARKit weights and a constant."""
    if meaning not in PRESETS:
        return np.append(marked(meaning if meaning in ARKIT_NAMES else re.sub("(Left|Right)$", "", meaning)), 0)
    gains = PRESETS[meaning]
    weights = sum(gain * marked(names) / marked(names).sum() for names, gain in gains.items() if names)
    return np.append(weights, gains.get("", 0))


@dataclass(frozen=True, slots=True)
class UserMap:
    expressions: dict[str, dict[str, float]] = field(default_factory=dict)  # the weights of morphs, by their names
    bones: dict[str, str] = field(default_factory=dict)


def map_path(avatar: Path) -> Path:
    return avatar.with_suffix(".map.toml")


def read_map(path: Path, morphs: set[str], nodes: list[str]) -> UserMap:
    if not path.is_file():
        return UserMap()
    try:
        if path.stat().st_size > MAX_MAP_BYTES:
            raise ValueError(f"larger than the limit of {MAX_MAP_BYTES // 1024} KB")
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check(tables, ("expressions", "bones"), "a table of this file")
        stated = tables.get("expressions", {})
        expressions = {key: {given: 1} if isinstance(given, str) else given for key, given in stated.items()}
        _check(expressions, (*ARKIT_NAMES, *PRESETS), "an ARKit name or a VRM preset")
        _check((name for each in expressions.values() for name in each), morphs, "a morph of this avatar")
        _check(bones := dict(tables.get("bones", {})), BONE_NAMES, "one of VRM's bone names")
        _check(bones.values(), nodes, "a node of this avatar")
        return UserMap({key: {name: float(w) for name, w in each.items()} for key, each in expressions.items()}, bones)
    except UnicodeDecodeError as error:
        raise VisavisError(f"{path.name}: not UTF-8, which TOML must be; save it so") from error
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise VisavisError(f"{path.name}: {error}") from error


def _check(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(str(name), list(known), 1)
            raise ValueError(f"{name} is not {what}{f'; is {near[0]} meant?' if near else ''}")


@dataclass(eq=False)
class _MorphShape:
    moves: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    rules: Json = field(default_factory=dict)


class FaceMorphs:
    def __init__(self, meshes: Meshes, vrm: Vrm, own: UserMap) -> None:
        """Bind morphs to meanings: by the user's map first, then the VRM's expressions, then the morphs' names."""
        self._meshes, self._used = meshes, set[Morph]()
        binds: dict[str, list[tuple[Morph, float]]] = {}
        first_names: dict[tuple[str, int], str] = {}
        # Of two morphs that fit, one that bears the real name wins, and then the first.
        for morph in sorted(meshes.morphs, key=lambda morph: morph.name.lower() != str(meaning_of(morph.name)).lower()):
            meaning = meaning_of(morph.name)
            if meaning and first_names.setdefault((meaning, morph.node), morph.name) == morph.name:
                binds.setdefault(meaning, []).append((morph, 1))
        guessed, rules = set(binds), {}
        for name, expression in vrm.expressions.items():
            meaning = name if name in PRESETS else meaning_of(name)
            if meaning and any(map(expression.get, _BINDS)):
                binds[meaning], rules[meaning] = self._bound(expression.get("morphTargetBinds", [])), expression
        for meaning, weights in own.expressions.items():
            binds[meaning] = [(morph, weights[morph.name]) for morph in meshes.morphs if morph.name in weights]
        for preset, finer in _GIVES_WAY.items():
            if preset not in own.expressions and any(name in binds for name in finer):
                self._used |= {morph for morph, _ in binds.pop(preset, [])}
        self._used |= {morph for each in binds.values() for morph, _ in each}
        self.shapes = {
            meaning: _MorphShape([self._weighted(*bind) for bind in each], rules.get(meaning, {}))
            for meaning, each in binds.items()
        }
        self._mend_sides(guessed - rules.keys() - own.expressions.keys())

    def add_bones(self, shares: dict[str, tuple[np.ndarray, np.ndarray]], eye_degrees: float | None) -> None:
        """Make shapes from the eye and jaw bones where no morph moves them. `shares` has pivots and skin weights."""
        eyes = [shares[name] for name in ("leftEye", "rightEye") if name in shares]
        if eyes and eye_degrees != 0 and not self._moves_most("eyeLookOutLeft", eyes[0][1]):
            for name, axis in _LOOKS.items():
                vector = np.radians(min(eye_degrees or _EYE_DEG, _EYE_DEG)) * np.array(axis)
                self.shapes[name] = _MorphShape([self._turned(*eye, vector) for eye in eyes])
        if "jaw" in shares and not self.shapes.keys() & {"aa", "jawOpen"}:
            self.shapes["jawOpen"] = _MorphShape([self._turned(*shares["jaw"], np.array([_JAW_RAD, 0, 0]))])

    def missing(self) -> list[str]:
        parts = {"blinking": _GROUPS[0], "gaze": _GROUPS[1], "the mouth": ("aa", "jawOpen"), "smiling": _SMILES}
        return [part for part, starts in parts.items() if not any(name.startswith(starts) for name in self.shapes)]

    def unused(self) -> list[str]:
        return list(dict.fromkeys(morph.name for morph in self._meshes.morphs if morph not in self._used))

    def expressions(self, materials: Materials) -> Expressions:
        shapes = self.shapes
        touched = (rows for each in shapes.values() for rows, _ in each.moves)
        moved = np.unique(np.concatenate([np.zeros(0, int), *touched]))
        if len(shapes) * len(moved) > MAX_MOVES:
            raise VisavisError(f"its {len(shapes)} expressions move {len(moved):,} vertices, which is over the limit")
        moves = np.zeros((len(shapes), len(moved), 3), np.float32)
        for summed, shape in zip(moves, shapes.values(), strict=True):
            for rows, steps in shape.moves:
                summed[moved.searchsorted(rows)] += steps
        rules = [shape.rules for shape in shapes.values()]
        overrides = "overrideBlink", "overrideLookAt", "overrideMouth"
        kinds = [[{"blend": 1, "block": 2}.get(rule.get(key, ""), 0) for key in overrides] for rule in rules]
        return Expressions(
            np.array([drive_of(name) for name in shapes], np.float32).reshape(-1, len(ARKIT_NAMES) + 1).T,
            np.array([rule.get("isBinary") is True for rule in rules], np.uint8),
            np.array([[name.startswith(starts) for starts in _GROUPS] for name in shapes], np.uint8).reshape(-1, 3),
            np.array(kinds, np.uint8).reshape(-1, 3),
            moved,
            moves,
            np.array([_repaints(rule, materials) for rule in rules], np.float32).reshape(-1, len(materials.numbers), 8),
        )

    def _bound(self, binds: list[Json]) -> list[tuple[Morph, float]]:
        """The morphs and weights of a VRM expression. Version 1.0 names a morph by its node, and 0.x by its mesh."""
        by_place: dict[tuple, list[Morph]] = {}
        for morph in self._meshes.morphs:
            for place in (("node", morph.node, morph.index), ("mesh", morph.mesh, morph.index)):
                by_place.setdefault(place, []).append(morph)
        keys = ((key, bind) for bind in binds for key in ("node", "mesh") if key in bind)
        weights = {(key, bind[key], bind["index"]): bind.get("weight", 1) for key, bind in keys}
        return [(morph, weight) for place, weight in weights.items() for morph in by_place.get(place, [])]

    def _weighted(self, morph: Morph, weight: float) -> tuple[np.ndarray, np.ndarray]:
        rows, steps = self._meshes.moves(morph)
        seen = np.abs(steps).max(1) > _STILL_M
        return rows[seen], weight * steps[seen]

    def _mend_sides(self, names: set[str]) -> None:
        """Swap left and right shapes that their maker named as the viewer sees them, judging by where they move."""

        def side_m(name: str) -> float:
            rows, steps = (np.concatenate(part) for part in zip(*self.shapes[name].moves, strict=True))
            return float(np.average(self._meshes.vertices[rows, 0], weights=(steps**2).sum(1))) if steps.any() else 0.0

        for left in sorted(names & self.shapes.keys()):
            right = left.replace("Left", "Right")
            placed = left not in ("jawLeft", "mouthLeft", "lookLeft")  # these name a direction
            if placed and right != left and right in names & self.shapes.keys() and side_m(left) < side_m(right) - 0.01:
                self.shapes[left], self.shapes[right] = self.shapes[right], self.shapes[left]

    def _moves_most(self, name: str, shares: np.ndarray) -> bool:
        moved = [rows[np.abs(steps).max(1) > 0.001] for rows, steps in self.shapes.get(name, _MorphShape()).moves]
        return bool(sum(shares[rows].sum() for rows in moved) > 0.3 * shares.sum())

    def _turned(self, pivot: np.ndarray, shares: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arms = self._meshes.vertices[rows := np.flatnonzero(shares)] - pivot
        return rows, shares[rows, None] * (arms @ from_vectors(vector).T - arms)


def _repaints(rules: Json, materials: Materials) -> np.ndarray:
    paints = materials.paints[:, :8]
    wanted, rows = paints.copy(), {number: row for row, number in enumerate(materials.numbers)}
    for bind in rules.get("materialColorBinds", []):
        if bind.get("type") == "color" and bind["material"] in rows:
            wanted[rows[bind["material"]], Paint.BASE] = bind["targetValue"]
    for bind in rules.get("textureTransformBinds", []):
        if bind["material"] in rows:
            wanted[rows[bind["material"]], Paint.UV_PLACE] = *bind.get("scale", (1, 1)), *bind.get("offset", (0, 0))
    return wanted - paints
