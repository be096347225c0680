"""A document's materials and their pictures, as a character's tables."""

import io
import math

import numpy as np

from ..character import value as v
from ..errors import VisavisError
from .document import Document, Json
from .vrm import Vrm, linear

MAX_MATERIALS, MAX_SOURCE_SIDE = 256, 8192
_SCREEN_M = 0.5  # an outline's width may be a share of the picture's height, which is about this


class Materials:
    """`numbers` are the document's materials in the order of drawing; -1 is glTF's default one."""

    def __init__(self, document: Document, vrm: Vrm, used: list[int]) -> None:
        if len(used) > MAX_MATERIALS:
            raise VisavisError(f"it has over {MAX_MATERIALS} materials, which is the limit")
        self._document, self._images, self.pictures = document, list[int](), list[bytes]()
        self.unread: set[str] = set()
        given: dict[int, Json] = {number: document.json["materials"][number] if number >= 0 else {} for number in used}
        old = {n: vrm.old_materials[n] if 0 <= n < len(vrm.old_materials) else {} for n in used}
        toons = {n: _old_toon(old[n]) or given[n].get("extensions", {}).get("VRMC_materials_mtoon") for n in used}
        self.numbers = sorted(
            used,
            key=lambda n: (given[n].get("alphaMode") == "BLEND", (toons[n] or {}).get("renderQueueOffsetNumber", 0)),
        )
        self.paints = np.zeros((len(used), v.PAINT_COLUMNS), np.float32)
        self.finishes = np.zeros((len(used), v.FINISH_COLUMNS), np.int32)
        for paint, finish, number in zip(self.paints, self.finishes, self.numbers, strict=True):
            self._read(given[number], toons[number], paint, finish)

    def _read(self, material: Json, toon: Json | None, paint: np.ndarray, finish: np.ndarray) -> None:
        extensions, mode = material.get("extensions", {}), material.get("alphaMode")
        surface, glossy = (
            material.get("pbrMetallicRoughness", {}),
            extensions.get("KHR_materials_pbrSpecularGlossiness", {}),
        )
        base = surface.get("baseColorTexture") or glossy.get("diffuseTexture") or {}
        place, shading = base.get("extensions", {}).get("KHR_texture_transform", {}), toon or {}
        paint[v.BASE] = surface.get("baseColorFactor") or glossy.get("diffuseFactor", 1)
        paint[v.UV_PLACE] = *place.get("scale", (1, 1)), *place.get("offset", (0, 0))
        paint[v.SHADE], paint[v.GLOW] = shading.get("shadeColorFactor", 0), material.get("emissiveFactor", 0)
        paint[v.CUTOFF] = material.get("alphaCutoff", 0.5) if mode == "MASK" else 0.004 if mode == "BLEND" else 0
        paint[v.SHIFT], paint[v.TOONY] = shading.get("shadingShiftFactor", 0), shading.get("shadingToonyFactor", 0.9)
        per_unit_m = {"worldCoordinates": 1, "screenCoordinates": _SCREEN_M}.get(shading.get("outlineWidthMode", ""), 0)
        paint[v.OUTLINE] = (
            *shading.get("outlineColorFactor", (0, 0, 0))[:3],
            per_unit_m * shading.get("outlineWidthFactor", 0),
        )
        textures = (
            base,
            shading.get("shadeMultiplyTexture"),
            material.get("emissiveTexture") if paint[v.GLOW].any() else None,
        )
        finish[v.PICTURES] = [self._picture(texture["index"]) if texture else -1 for texture in textures]
        sampler = self._document.json["textures"][base["index"]].get("sampler") if base else None
        wraps = {} if sampler is None else self._document.json["samplers"][sampler]
        finish[v.WRAP] = [v.WRAPS.index(wraps.get(axis, v.WRAPS[0])) for axis in ("wrapS", "wrapT")]
        unlit = "KHR_materials_unlit" in extensions
        finish[v.STYLE] = v.Style.TOON if toon is not None else v.Style.UNLIT if unlit else v.Style.LIT
        finish[v.BLENDED], finish[v.TWO_SIDED] = mode == "BLEND", material.get("doubleSided") is True
        unread = {
            "normal maps": "normalTexture" in material,
            "metal": "metallicRoughnessTexture" in surface or surface.get("metallicFactor", 0) > 0.5,
            "turned or second texture coordinates": place.get("rotation") or base.get("texCoord"),
            "matcaps": "matcapTexture" in shading,
        }
        self.unread |= {name for name, found in unread.items() if found}

    def _picture(self, number: int) -> int:
        texture = self._document.json["textures"][number]
        image = texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")
        if image is None:
            return -1
        if image not in self._images:
            self._images.append(image)
            self.pictures.append(_within_limit(self._document.picture(image), len(self._document.all("images"))))
        return self._images.index(image)


def _within_limit(data: bytes, count: int) -> bytes:
    from PIL import Image

    most = min(v.MAX_PICTURE_SIDE, math.isqrt(2 * v.MAX_PIXELS // count))  # about half of a file's images are colours
    try:
        picture = Image.open(io.BytesIO(data), formats=v.PICTURE_FORMATS)
        if max(picture.size) > MAX_SOURCE_SIDE:
            raise VisavisError(f"a texture is over the limit of {MAX_SOURCE_SIDE} pixels a side")
        if max(picture.size) <= most:
            return data
        smaller = picture.convert("RGBA")
        smaller.thumbnail((most, most), Image.Resampling.BOX)
        smaller.save(file := io.BytesIO(), "WEBP", quality=92, method=0, exact=True)
        return file.getvalue()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VisavisError("a texture is damaged, or is not PNG, JPEG or WebP") from error


def _old_toon(material: Json) -> Json | None:
    if material.get("shader") != "VRM/MToon":
        return None
    numbers, colours = material.get("floatProperties", {}), material.get("vectorProperties", {})
    # The old ramp runs from the shift up; the new one is centred.
    shift, toony = numbers.get("_ShadeShift", 0), numbers.get("_ShadeToony", 0.9)
    toony += (1 - toony) * (0.5 + 0.5 * shift)
    shade = material.get("textureProperties", {}).get("_ShadeTexture")
    return {
        "shadeColorFactor": linear(colours.get("_ShadeColor", [0.97, 0.81, 0.86])[:3]),
        "shadeMultiplyTexture": None if shade is None else {"index": shade},
        "shadingShiftFactor": -shift - (1 - toony),
        "shadingToonyFactor": toony,
        "outlineWidthMode": {1: "worldCoordinates", 2: "screenCoordinates"}.get(numbers.get("_OutlineWidthMode")),
        "outlineWidthFactor": 0.01 * numbers.get("_OutlineWidth", 0),
        "outlineColorFactor": linear(colours.get("_OutlineColor", [0, 0, 0])),
        "renderQueueOffsetNumber": material.get("renderQueue", 0),
    }
