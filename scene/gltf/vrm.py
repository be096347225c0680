"""What VRM adds to glTF: bones, expressions, toon materials and springs, with 0.x put into the terms of 1.0."""

import re
from dataclasses import dataclass, field

import numpy as np

from ..body.figure import BONE_COUNT
from ..character import MAX_COLLIDERS, MAX_SPRINGS, Springs
from ..errors import VisavisError
from .document import GENERATOR, UNLIT, Document, Json, Nodes

MTOON = "VRMC_materials_mtoon"
_MODES = ("OPAQUE", "MASK", "BLEND", "BLEND")  # by MToon's _BlendMode; the last also writes depth
_UNLIT_MODES = {
    "VRM/UnlitTexture": 0, "VRM/UnlitCutout": 1, "VRM/UnlitTransparent": 2, "VRM/UnlitTransparentZWrite": 3,
}  # fmt: skip

# The presets' names in version 1.0, and in 0.x and the VMC protocol. A 0.x file writes them in lower case.
VRM0_PRESETS = {
    "aa": "A", "ih": "I", "ou": "U", "ee": "E", "oh": "O", "blinkLeft": "Blink_L", "blinkRight": "Blink_R",
    "happy": "Joy", "angry": "Angry", "sad": "Sorrow", "relaxed": "Fun",
    "lookUp": "LookUp", "lookDown": "LookDown", "lookLeft": "LookLeft", "lookRight": "LookRight",
}  # fmt: skip
_RENAMED = {old.lower(): new for new, old in VRM0_PRESETS.items() if old.lower() != new.lower()}
_THUMB = {"ThumbProximal": "ThumbMetacarpal", "ThumbIntermediate": "ThumbProximal"}
_LAST_BONE_M = 0.07  # version 0.x gives a bone with no child this length


def upgraded_material(material: Json, old: Json) -> Json:
    """Merge VRM 0.x's `old` material into the glTF `material`, which is only a fallback and often incomplete."""
    if (shader := old.get("shader")) != "VRM/MToon" and shader not in _UNLIT_MODES:
        return material
    numbers, colours = old.get("floatProperties", {}), old.get("vectorProperties", {})
    textures = {name: {"index": index} for name, index in old.get("textureProperties", {}).items() if index >= 0}
    surface, mode = dict(material.get("pbrMetallicRoughness", {})), _UNLIT_MODES.get(shader, numbers.get("_BlendMode"))
    if "_Color" in colours:
        surface["baseColorFactor"] = linear(colours["_Color"])
    if "_MainTex" in textures:
        across, up, width, height = colours.get("_MainTex", (0, 0, 1, 1))
        place = {"KHR_texture_transform": uv_place([width, height, across, up])}
        surface["baseColorTexture"] = textures["_MainTex"] | {"extensions": place}
    stated = {
        "pbrMetallicRoughness": surface,
        "alphaMode": None if mode is None else _MODES[int(mode)],
        "alphaCutoff": numbers.get("_Cutoff"),
        "doubleSided": numbers["_CullMode"] != 2 if "_CullMode" in numbers else None,
        "emissiveFactor": linear(colours["_EmissionColor"][:3]) if "_EmissionColor" in colours else None,
        "emissiveTexture": textures.get("_EmissionMap"),
        "extensions": {UNLIT: {}} if shader in _UNLIT_MODES else {MTOON: _toon(old, numbers, colours, textures)},
    }
    return material | {key: value for key, value in stated.items() if value is not None}


def uv_place(unity: list[float]) -> Json:
    """A glTF texture transform from Unity's scale and offset, in which v runs upwards."""
    return {"scale": unity[:2], "offset": [unity[2], 1 - unity[3] - unity[1]]}


def linear(colour: list[float]) -> list[float]:
    """A linear colour from an sRGB one, which is what VRM 0.x stores."""
    return [max(value, 0) ** 2.2 for value in colour[:3]] + list(colour[3:])


def _toon(old: Json, numbers: Json, colours: Json, textures: Json) -> Json:
    # The old ramp runs from the shift up; the new one is centred.
    shift, toony = numbers.get("_ShadeShift", 0), numbers.get("_ShadeToony", 0.9)
    toony += (1 - toony) * (0.5 + 0.5 * shift)
    return {
        "shadeColorFactor": linear(colours.get("_ShadeColor", [0.97, 0.81, 0.86])[:3]),
        "shadeMultiplyTexture": textures.get("_ShadeTexture"),
        "shadingShiftFactor": -shift - (1 - toony),
        "shadingToonyFactor": toony,
        "outlineWidthMode": {1: "worldCoordinates", 2: "screenCoordinates"}.get(numbers.get("_OutlineWidthMode", 0)),
        "outlineWidthFactor": 0.01 * numbers.get("_OutlineWidth", 0),
        "outlineWidthMultiplyTexture": textures.get("_OutlineWidthTexture"),
        "outlineColorFactor": linear(colours.get("_OutlineColor", [0, 0, 0])),
        "renderQueueOffsetNumber": old.get("renderQueue", 0),
    }


@dataclass(frozen=True, slots=True)
class Vrm:
    """A file's VRM extension, in the terms of version 1.0. It is empty for a plain glTF file."""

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
        name = group.get("name", "") if preset in ("unknown", "") else _RENAMED.get(preset, preset)
        expressions[name] = _expression(group, document)
    degrees = look.get("lookAtHorizontalOuter", {}).get("yRange", 10) * (look.get("lookAtTypeName") != "BlendShape")
    springs, materials = _springs(vrm.get("secondaryAnimation", {}), nodes), vrm.get("materialProperties", [])
    return Vrm(str(meta.get("title", "")), bool(allowed), bones, expressions, degrees, springs, materials)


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
            sphere = {"offset": offset, "radius": each.get("radius", 0)}
            colliders.append({"node": group["node"], "shape": {"sphere": sphere}})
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


def read_springs(
    given: Json, nodes: Nodes, bones: dict[int, int], loose: dict[int, int], turn: np.ndarray
) -> tuple[Springs, np.ndarray]:
    """The spring bones, and the bone that each node follows. `turn` is the rotation that stood the nodes up.

    `bones` has the humanoid's nodes, and `loose` a bone for every node that hangs from none of those.
    """
    joints: dict[int, tuple[Json, int | None, list[int]]] = {}
    for spring in given.get("springs", []):
        for joint, tail in zip(spring["joints"], spring["joints"][1:], strict=False):
            if joint["node"] not in bones:
                joints[joint["node"]] = joint, tail["node"], spring.get("colliderGroups", [])
    order, colliders = [node for node in nodes.order if node in joints], given.get("colliders", [])
    if len(order) > MAX_SPRINGS or len(colliders) > MAX_COLLIDERS:
        limits = f"{MAX_SPRINGS:,} spring bones or {MAX_COLLIDERS} colliders"
        raise VisavisError(f"it has over {limits}, which are the limits")
    swinging = set(nodes.below(order))
    own = {node: bone for node, bone in loose.items() if node not in swinging} | bones
    follows = nodes.inherited(own | {node: BONE_COUNT + index for index, node in enumerate(order)}, -1)
    count = len(order)
    ends, settings, hits = np.zeros((count, 2, 3)), np.zeros((count, 6)), np.zeros((count, len(colliders)))
    for index, node in enumerate(order):
        (joint, tail, groups), head = joints[node], nodes.places[node]
        onward = head - nodes.places[nodes.parents[node]]
        end = head + onward * _LAST_BONE_M / (np.linalg.norm(onward) + 1e-9) if tail is None else nodes.places[tail]
        ends[index] = head, end
        gravity = joint.get("gravityPower", 0) * turn @ joint.get("gravityDir", (0, -1, 0))
        settings[index] = joint.get("stiffness", 1), joint.get("dragForce", 0.5), joint.get("hitRadius", 0), *gravity
        for group in set(groups):
            hits[index, list(given["colliderGroups"][group]["colliders"])] = 1
    parents = [follows[parent] if (parent := nodes.parents[node]) >= 0 else loose[node] for node in order]
    # A collider on a swinging bone stays with the joint that the swing hangs from.
    carriers = nodes.inherited(loose | bones, -1)[[collider["node"] for collider in colliders]]
    capsules = np.array([_capsule(collider, nodes) for collider in colliders]).reshape(-1, 7)
    return Springs(np.array(parents, int), ends, settings, carriers, capsules, hits), follows


def _capsule(collider: Json, nodes: Nodes) -> list[float]:
    shape = collider["shape"].get("sphere") or collider["shape"].get("capsule") or {}
    node, start = collider["node"], shape.get("offset", (0, 0, 0))
    return [*nodes.place(node, start), *nodes.place(node, shape.get("tail", start)), shape.get("radius", 0)]
