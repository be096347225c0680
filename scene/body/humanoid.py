"""Finds our joints in any tree of bones, by their names and by its shape together."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import VisavisError
from .hand import FINGERS
from .skeleton import USUAL_SKELETON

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
# Helper bones (twist, IK, tips), whose names include that of the bone that they help.
_HELPERS = re.compile(
    r".*(twist|carpal)|(.*(arm|leg))?roll|in|palm|pole|target|tweak|share|toes?|ik|mch|vis|end|nub|top|tip"
)
_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[左右]|[^\x00-\x7f左右０-９]+")  # noqa: RUF001
_ARM = ({"upper arm": 1.0, "shoulder": 0.6}, {"lower arm": 1.0}, {"hand": 1.0})
_LEG = ({"upper leg": 1.0, "hip": 0.6, "leg": 0.6}, {"lower leg": 1.0, "leg": 0.6}, {"foot": 1.0})
_LIMBS = ((_ARM, 0), (_ARM, 1), (_LEG, 0), (_LEG, 1))
_NEEDED = [side + part + limb for limb in ("Arm", "Leg") for side in ("left", "right") for part in ("Upper", "Lower")]
_LONGEST_LIMB = 24  # nodes from the trunk
_USUAL_LENGTHS = np.linalg.norm(USUAL_SKELETON.offsets, axis=1)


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


@dataclass(frozen=True, slots=True)
class Humanoid:
    """The rig's node for each of our joints. Pairs are (left, right), or in either order if no name told the sides."""

    joints: tuple[int | None, ...]  # as `JOINTS`. A hand, foot or head may be a bare tip; None is a joint that it lacks
    pelvis: int  # what the legs hang from
    chest: int  # what the arms hang from
    toes: tuple[int | None, ...]
    fingers: tuple[dict[int, list[int]], ...]  # for each hand: each finger's nodes, from its knuckle
    sided: bool

    def swapped(self, arms: bool, legs: bool) -> "Humanoid":
        """The same humanoid with its arms, its legs or both exchanged between left and right."""
        a, b = (-1 if arms else 1), (-1 if legs else 1)
        limbs = (self.joints[5:9], self.joints[9:13])[::a] + (self.joints[13:16], self.joints[16:])[::b]
        return replace(self, joints=sum(limbs, self.joints[:5]), toes=self.toes[::b], fingers=self.fingers[::a])


class _Tree:
    def __init__(self, names: Sequence[str | None], parents: Sequence[int], offsets: np.ndarray) -> None:
        self.names, self.parents, self.lengths = names, parents, np.linalg.norm(offsets, axis=1)
        self.bones = [read_name(name) for name in names]
        self.paths: list[list[int]] = []  # from the root, inclusive
        for node, parent in enumerate(parents):
            self.paths.append([*(self.paths[parent] if parent >= 0 else []), node])
        self.depths = np.array([self.lengths[path[1:]].sum() for path in self.paths])

    def below(self, node: int) -> list[int]:
        return [other for other, path in enumerate(self.paths) if node in path]

    def tip(self, node: int) -> int:
        return max(self.below(node), key=lambda other: (self.depths[other], other))

    def fork(self, first: int, second: int) -> int:
        return max(set(self.paths[first]) & set(self.paths[second]), default=-1)

    def after(self, start: int, end: int) -> list[int]:
        return self.paths[end][len(self.paths[start]) :]

    def span(self, start: int, end: int) -> float:
        return float(self.depths[end] - self.depths[start])


def find_humanoid(names: Sequence[str | None], parents: Sequence[int], offsets: np.ndarray) -> Humanoid:
    """Match a tree of bones to our joints. Parents come first, `offsets` is (N, 3), and a bare tip's name is None."""
    tree = _Tree(names, parents, offsets)
    named = [_named_tip(tree, *limb) for limb in _LIMBS]
    for tips, sided in (([tip for tip, _ in named if tip is not None], True), (_tips_by_shape(tree), False)):
        if len(tips) == len(_LIMBS) and (found := _assemble(tree, tips, sided)):
            return found
    missing = [bone for bone, has in zip(_NEEDED, (has for _, pair in named for has in pair), strict=True) if not has]
    missing += ["head"] * all(bone.part not in ("head", "neck") for bone in tree.bones)
    tangled = "its bones do not join up as a trunk with a head and four limbs"
    raise VisavisError("not a humanoid skeleton; " + (f"missing bones: {', '.join(missing)}" if missing else tangled))


def _named_tip(tree: _Tree, limb: tuple[dict[str, float], ...], side: int) -> tuple[int | None, list[bool]]:
    """The end of the chain whose names best match the limb, and whether it has the upper and lower bones."""

    def has(node: int) -> list[bool]:
        parts = iter([tree.bones[step].part for step in tree.paths[node] if tree.bones[step].side == side])
        upper = any(part in limb[0] for part in parts)
        rest = list(parts)
        return [upper, *(any(part in role for part in rest) for role in limb[1:])]

    nodes = [n for n, bone in enumerate(tree.bones) if bone.side == side and any(bone.part in role for role in limb)]
    if not nodes:
        return None, [False, False]
    best = max(nodes, key=lambda node: (sum(has(node)), "DEF" in str(tree.names[node])))  # Rigify's skin follows these
    return tree.tip(best) if all(has(best)[:2]) else None, has(best)[:2]


def _tips_by_shape(tree: _Tree) -> list[int]:
    """The tips of the four longest branches, arms first; or none unless they pair up as a person's limbs do."""
    tips: list[int] = []
    reaches, forks = tree.depths.copy(), np.zeros(len(tree.paths))
    for _ in range(5):
        tips.append(int(reaches.argmax()))
        spare = reaches[tips[-1]]
        forks = np.maximum(forks, [tree.depths[tree.fork(node, tips[-1])] for node in range(len(forks))])
        reaches = tree.depths - forks
    pairs = sorted(itertools.combinations(tips[:4], 2), key=lambda pair: -tree.depths[tree.fork(*pair)])
    arms, legs = list(pairs[0]), [tip for tip in tips[:4] if tip not in pairs[0]]
    if len(legs) != 2:
        return []
    arm, leg = (sorted(tree.span(tree.fork(*pair), tip) for tip in pair) for pair in (arms, legs))
    alike = arm[0] > 0.85 * arm[1] and leg[0] > 0.85 * leg[1] and 0.5 * leg[0] < arm[0] < 1.2 * leg[0]
    return arms + legs if alike and spare < 0.8 * arm[0] else []


def _assemble(tree: _Tree, tips: list[int], sided: bool) -> Humanoid | None:
    yoke, pelvis = tree.fork(*tips[:2]), tree.fork(*tips[2:])
    hips = tree.fork(yoke, pelvis) if min(yoke, pelvis) >= 0 else -1
    if hips < 0 or tree.span(hips, yoke) <= 0:
        return None
    leg = tree.span(pelvis, tips[2])
    limbs = [
        _limb(tree, tree.after(top, tip), parts, leg)
        for top, tip, (parts, _) in zip((yoke, yoke, pelvis, pelvis), tips, _LIMBS, strict=True)
    ]
    if not all(limbs) or (trunk := _trunk(tree, hips, yoke, limbs)) is None:
        return None
    chest, spine = trunk
    collars = []
    for shoulder, *_ in limbs[:2]:
        before = tree.after(yoke, shoulder)[:-1]
        collars.append(max(before, key=lambda n: tree.bones[n].part in ("collar", "shoulder"), default=None))
    joints = (hips, *spine, collars[0], *limbs[0], collars[1], *limbs[1], *limbs[2], *limbs[3])
    toes = tuple(
        next((n for n in tree.after(ankle, tree.tip(ankle)) if tree.span(ankle, n) > 0.07 * leg), None)
        for *_, ankle in limbs[2:]
    )
    return Humanoid(joints, pelvis, chest, toes, tuple(_fingers(tree, arm[2]) for arm in limbs[:2]), sided)


def _limb(tree: _Tree, path: list[int], parts: tuple[dict[str, float], ...], leg: float) -> list[int]:
    """The three nodes of `path` that best serve as a limb's joints. `leg` is a whole leg's length, to the toe."""
    path, usual = path[:_LONGEST_LIMB], leg * np.array((0.245, 0.22) if parts is _ARM else (0.38, 0.38))
    named = [tree.bones[node].part for node in path]
    worth = [
        [role.get(part or "", 0) * (part not in named[:i] or part == "leg") for i, part in enumerate(named)]
        for role in parts
    ]
    scores = {}
    for picks in itertools.combinations(range(len(path)), 3):
        lengths = np.diff(tree.depths[[path[pick] for pick in picks]])
        if (lengths > 0.3 * usual).all() and leg > 0:
            skipped = np.count_nonzero(tree.lengths[path[picks[0] + 1 : picks[2] + 1]]) - 2
            first, second = np.log(lengths / usual)
            misfit = (first - second) ** 2 + 0.3 * (first + second) ** 2 + 0.06 * skipped + 0.01 * picks[2]
            scores[picks] = sum(row[pick] for row, pick in zip(worth, picks, strict=True)) - misfit
    return [path[pick] for pick in max(scores, key=scores.__getitem__, default=())]


def _trunk(tree: _Tree, hips: int, yoke: int, limbs: list[list[int]]) -> tuple[int, list[int | None]] | None:
    """The node that turns with the ribcage, and the nodes for the spine, chest, neck and head."""
    in_limbs = {node for top, *_ in limbs for node in tree.below(top) + tree.paths[top]}
    rest = [node for node in tree.below(hips) if node not in in_limbs and tree.bones[node].side is None]
    heads = [node for node in rest if tree.bones[node].part == "head"]
    above = [node for node in rest if tree.fork(node, yoke) == yoke and tree.span(yoke, node) > 0]
    if not (heads or above):
        return None
    if heads:
        head = min(heads, key=lambda node: len(tree.paths[node]) - 2 * len(tree.paths[tree.fork(node, yoke)]))
    else:  # the joint where the highest bone starts, or where the face's bones part
        path = tree.after(yoke, max(above, key=lambda node: tree.depths[node]))
        forks = [node for node in path if sum(parent == node for parent in tree.parents) > 1]
        head = (forks or path[-2:])[0] if tree.bones[path[max(len(path) - 2, 0)]].part != "neck" else path[-1]
    path, chest = tree.after(hips, head)[:-1], tree.fork(head, yoke)
    while chest != hips and tree.bones[chest].part == "neck" and tree.lengths[chest] > 0:  # Biped's collars hang there
        chest = tree.parents[chest]
    usual = np.cumsum(_USUAL_LENGTHS[1:5]) / _USUAL_LENGTHS[1:5].sum() * tree.span(hips, head)
    back, necks = [n for n in path if n <= chest], [n for n in path if n > chest]

    def miss(node: int, joint: int) -> float:
        return abs(tree.span(hips, node) - usual[joint])

    pairs = sorted(itertools.combinations(back, 2), key=lambda pair: miss(pair[0], 0) + miss(pair[1], 1))
    lower: list[int | None] = [*pairs[0]] if pairs else [None, back[0] if back else None]
    return chest, [*lower, min(necks, key=lambda node: miss(node, 2), default=None), head]


def _fingers(tree: _Tree, hand: int) -> dict[int, list[int]]:
    below = tree.below(hand)[1:]
    parts = {node: tree.bones[node].part for node in below if tree.bones[node].part in (*FINGERS, "finger")}
    knuckles = [node for node in parts if all(parts.get(above) != parts[node] for above in tree.paths[node][:-1])]
    found = {FINGERS.index(part): node for node in knuckles if (part := parts[node]) in FINGERS}
    if not found and len(knuckles) > 1:  # numbered from the thumb
        found = dict(enumerate(sorted(knuckles, key=lambda node: str(tree.names[node]))[: len(FINGERS)]))
    chains = {finger: [node, *tree.after(node, tree.tip(node))] for finger, node in found.items()}
    return {finger: [chain[0], *(n for n in chain[1:] if tree.lengths[n] > 0)][:4] for finger, chain in chains.items()}
