"""Maps morph names to ARKit weights and VRM presets: by common naming conventions, or by the user's NAME.map.toml."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import VisavisError
from ..face.arkit import ARKIT_NAMES, marked, plain_name
from .bones import BONE_NAMES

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
