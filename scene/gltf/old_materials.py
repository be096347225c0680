"""The materials of VRM 0.x, which are Unity's, in the terms of 1.0."""

from .builder import UNLIT
from .document import Json

MTOON = "VRMC_materials_mtoon"
_MODES = ("OPAQUE", "MASK", "BLEND", "BLEND")  # by MToon's _BlendMode; the last also writes depth
_UNLIT_MODES = {
    "VRM/UnlitTexture": 0, "VRM/UnlitCutout": 1, "VRM/UnlitTransparent": 2, "VRM/UnlitTransparentZWrite": 3,
}  # fmt: skip


def upgraded_material(material: Json, old: Json) -> Json:
    """What `old` states overrules the glTF `material`, which is only a fallback and is often incomplete."""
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
    """From a scale and then an offset. Unity's v runs upwards."""
    return {"scale": unity[:2], "offset": [unity[2], 1 - unity[3] - unity[1]]}


def linear(colour: list[float]) -> list[float]:
    """Version 0.x gives colours in sRGB."""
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
