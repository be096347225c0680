"""What a bone's name says of it, in the habits of the common rigs and capture systems."""

import re
from typing import NamedTuple

FINGERS = ("thumb", "index", "middle", "ring", "little")
# "shoulder", "hip" and "leg" name either of two bones, and "finger" any finger. The skeleton's shape decides.
_WORDS = {
    "neck": "neck lowerneck upperneck necklower neckupper 首",
    "head": "head skull face 頭",
    "collar": "collar clavicle clav scapula 肩",
    "shoulder": "shoulder shldr",
    "upper arm": "arm uparm upperarm armupper humerus bicep 腕",
    "lower arm": "forearm lowarm loarm lowerarm armlower elbow radius ひじ",
    "hand": "hand wrist 手首",
    "hip": "hip",
    "upper leg": "upleg upperleg legupper thigh femur",
    "leg": "leg 足",
    "lower leg": "lowleg loleg lowerleg leglower shin calf knee tibia shank ひざ",
    "foot": "foot ankle 足首",
    "thumb": "thumb 親指",
    "index": "index 人指",
    "middle": "middle mid 中指",
    "ring": "ring 薬指",
    "little": "little pinky pinkie small 小指",
    "finger": "finger",
}
_PARTS = {word: part for part, words in _WORDS.items() for word in words.split()}
_SIDES = {"l": 0, "left": 0, "lf": 0, "左": 0, "r": 1, "right": 1, "rt": 1, "右": 1}
# Bones that only help another: they bear its name, and are not it.
_HELPERS = re.compile(
    r".*(twist|carpal)|(.*(arm|leg))?roll|in|palm|pole|target|tweak|share|toes?|ik|mch|vis|end|nub|top|tip"
)
_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[左右]|[^\x00-\x7f左右０-９]+")  # noqa: RUF001


class Bone(NamedTuple):
    part: str | None
    side: int | None  # 0 is the left


def read_name(name: str | None) -> Bone:
    tokens = [token.lower() for token in _TOKEN.findall(re.split(r"[:|]", name or "")[-1])]
    for index, token in enumerate(tokens):
        if token not in _PARTS and (run := re.fullmatch(r"(left|right|l|r)(.+)", token)) and run[2] in _PARTS:
            tokens[index : index + 1] = run.groups()  # as in "lfemur"
    side = next((_SIDES[token] for token in reversed(tokens) if token in _SIDES), None)
    tokens = [token for token in tokens if token not in _SIDES]
    if any(_HELPERS.fullmatch(token) for token in tokens if not (token == "metacarpal" and "thumb" in tokens)):
        return Bone(None, side)
    # The last word is the most particular, as in "HandIndex", and two words are more so than one, as in "UpLeg".
    runs = ("".join(tokens[max(end - size, 0) : end]) for end in range(len(tokens), 0, -1) for size in (2, 1))
    parts = [_PARTS[run] for run in runs if run in _PARTS]
    return Bone(next((part for part in parts if part in FINGERS), parts[0] if parts else None), side)
