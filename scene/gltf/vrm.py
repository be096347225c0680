"""What VRM adds to glTF, with version 0.x put into the terms of 1.0."""

import re
from dataclasses import dataclass, field

import numpy as np

from .builder import GENERATOR
from .document import Document, Json
from .nodes import Nodes
from .old_materials import linear, uv_place

_PRESETS = {
    "a": "aa", "i": "ih", "u": "ou", "e": "ee", "o": "oh", "joy": "happy", "sorrow": "sad", "fun": "relaxed",
    "blink_l": "blinkLeft", "blink_r": "blinkRight",
}  # fmt: skip
_THUMB = {"ThumbProximal": "ThumbMetacarpal", "ThumbIntermediate": "ThumbProximal"}


@dataclass(frozen=True, slots=True)
class Vrm:
    """For a plain glTF file, it is empty."""

    name: str = ""
    shareable: bool = True  # as our own exports are, which hold no more than the look that they were made from
    bones: dict[str, int] = field(default_factory=dict)
    expressions: dict[str, Json] = field(default_factory=dict)
    eye_degrees: float | None = None  # how far the eye bones may turn; 0 if expressions do the looking
    springs: Json = field(default_factory=dict)
    old_materials: list[Json] = field(default_factory=list)  # version 0.x keeps its toon settings apart


def read_vrm(document: Document, nodes: Nodes) -> Vrm:
    extensions = document.json.get("extensions", {})
    if vrm := extensions.get("VRMC_vrm"):
        meta, look, expressions = vrm.get("meta", {}), vrm.get("lookAt", {}), vrm.get("expressions", {})
        degrees = look.get("rangeMapHorizontalOuter", {}).get("outputScale", 10) * (look.get("type") != "expression")
        return Vrm(
            str(meta.get("name", "")),
            meta.get("allowRedistribution") is True or document.json.get("asset", {}).get("generator") == GENERATOR,
            {name: bone["node"] for name, bone in vrm["humanoid"]["humanBones"].items()},
            expressions.get("custom", {}) | expressions.get("preset", {}),
            degrees,
            extensions.get("VRMC_springBone", {}),
        )
    return _upgraded(extensions["VRM"], document, nodes) if "VRM" in extensions else Vrm()


def _upgraded(vrm: Json, document: Document, nodes: Nodes) -> Vrm:
    meta, look = vrm.get("meta", {}), vrm.get("firstPerson", {})
    licence, terms = meta.get("licenseName", ""), f"{meta.get('otherLicenseUrl')}&{meta.get('otherPermissionUrl')}"
    stated = set(re.findall(r"[?&]redistribution=(\w+)", terms))
    allowed = stated <= {"allow"} and (licence.startswith("CC") or (licence == "Other" and stated))
    bones = {
        re.sub("Thumb(Proximal|Intermediate)", lambda old: _THUMB[old[0]], bone["bone"]): bone["node"]
        for bone in vrm["humanoid"]["humanBones"]
        if bone.get("node", -1) >= 0
    }
    expressions = {}
    for group in vrm.get("blendShapeMaster", {}).get("blendShapeGroups", []):
        preset = group.get("presetName", "unknown")
        name = group.get("name", "") if preset in ("unknown", "") else _PRESETS.get(preset, preset)
        expressions[name] = _expression(group, document)
    degrees = look.get("lookAtHorizontalOuter", {}).get("yRange", 10) * (look.get("lookAtTypeName") != "BlendShape")
    springs = _springs(vrm.get("secondaryAnimation", {}), nodes)
    return Vrm(
        str(meta.get("title", "")),
        bool(allowed),
        bones,
        expressions,
        degrees,
        springs,
        vrm.get("materialProperties", []),
    )


def _expression(group: Json, document: Document) -> Json:
    materials = {material.get("name"): index for index, material in enumerate(document.all("materials"))}
    colours, places = [], []
    for change in group.get("materialValues", []):
        material, value = materials.get(change.get("materialName")), change.get("targetValue")
        if material is not None and change.get("propertyName") == "_Color":
            colours.append({"material": material, "type": "color", "targetValue": linear(value)})
        elif material is not None and change.get("propertyName") == "_MainTex_ST":
            places.append({"material": material} | uv_place(value))
    binds = [bind | {"weight": bind.get("weight", 100) / 100} for bind in group.get("binds", [])]
    return {
        "morphTargetBinds": binds,
        "isBinary": group.get("isBinary"),
        "materialColorBinds": colours,
        "textureTransformBinds": places,
    }


def _springs(old: Json, nodes: Nodes) -> Json:
    colliders, groups, springs = list[Json](), [], []
    # Unity writes -1 for a bone or a group that has been deleted.
    for group in old.get("colliderGroups", []):
        spheres = group.get("colliders", []) if group.get("node", -1) >= 0 else []
        groups.append({"colliders": range(len(colliders), len(colliders) + len(spheres))})
        for each in spheres:
            offset = _vector(each.get("offset", {})) * (1, 1, -1)  # left in Unity's axes
            colliders.append(
                {"node": group["node"], "shape": {"sphere": {"offset": offset, "radius": each.get("radius", 0)}}}
            )
    seen: set[int] = set()
    for group in old.get("boneGroups", []):
        joint = {name: group[name] for name in ("dragForce", "gravityPower", "hitRadius") if name in group}
        joint |= {"stiffness": group.get("stiffiness", 1), "gravityDir": _vector(group.get("gravityDir", {"y": -1}))}
        roots = [node for node in group.get("bones", []) if node >= 0 and node not in seen]
        hit = [number for number in group.get("colliderGroups", []) if 0 <= number < len(groups)]
        for node in nodes.below(roots) if roots else ():
            seen.add(node)
            chain = [joint | {"node": node}, {"node": next(iter(nodes.children[node]), None)}]
            springs.append({"joints": chain, "colliderGroups": hit})
    return {"colliders": colliders, "colliderGroups": groups, "springs": springs}


def _vector(named: Json) -> np.ndarray:
    return np.array([named.get(axis, 0) for axis in "xyz"], float)
