"""A document's materials, as a character's tables."""

import numpy as np

from ..character import value as v
from ..errors import VisavisError
from .builder import UNLIT
from .document import Document, Json
from .meshes import Meshes
from .old_materials import MTOON, upgraded_material
from .pictures import Pictures
from .vrm import Vrm

_SCREEN_M = 0.5  # an outline's width may be a share of the picture's height, which is about this
_GLASS = 0.85  # how much shows through it
_THINNEST = 0.01  # of an outline; a normal any shorter would lose its direction


class Materials:
    """`numbers` are the document's materials in the order of drawing; -1 is glTF's default one."""

    def __init__(self, document: Document, vrm: Vrm, used: list[int]) -> None:
        if len(used) > v.MAX_MATERIALS:
            raise VisavisError(f"it has over {v.MAX_MATERIALS} materials, which is the limit")
        self._document, self._pictures = document, Pictures(document)
        self.unread: set[str] = set()
        old = dict(enumerate(vrm.old_materials))
        given = {n: upgraded_material(document.json["materials"][n], old.get(n, {})) if n >= 0 else {} for n in used}
        self._toons = {n: given[n].get("extensions", {}).get(MTOON) for n in used}

        def turn(number: int) -> tuple[bool, bool, int]:
            toon, blended = self._toons[number] or {}, given[number].get("alphaMode") == "BLEND"
            return blended, not toon.get("transparentWithZWrite"), toon.get("renderQueueOffsetNumber", 0)

        self.numbers = sorted(used, key=turn)
        self.paints = np.zeros((len(used), v.PAINT_COLUMNS), np.float32)
        self.finishes = np.zeros((len(used), v.FINISH_COLUMNS), np.int32)
        for paint, finish, number in zip(self.paints, self.finishes, self.numbers, strict=True):
            self._read(given[number], self._toons[number], paint, finish)
        self.pictures = self._pictures.files()

    def mark(self, meshes: Meshes) -> None:
        """MToon ignores vertex colours. Its outline mask goes into the normals, whose lengths scale the outline."""
        for number, paint in zip(self.numbers, self.paints, strict=True):
            if (toon := self._toons[number]) is not None:
                rows = np.unique(meshes.faces[meshes.materials == number])
                meshes.colours[rows] = 1
                if paint[v.OUTLINE][3] and (mask := toon.get("outlineWidthMultiplyTexture")):
                    widths = self._pictures.green_at(mask, meshes.uvs[rows]).clip(_THINNEST)
                    lengths = np.linalg.norm(meshes.normals[rows], axis=1).clip(_THINNEST)
                    meshes.normals[rows] *= (widths / lengths)[:, None]

    def _read(self, material: Json, toon: Json | None, paint: np.ndarray, finish: np.ndarray) -> None:
        extensions, mode = material.get("extensions", {}), material.get("alphaMode")
        surface, glossy = (
            material.get("pbrMetallicRoughness", {}),
            extensions.get("KHR_materials_pbrSpecularGlossiness", {}),
        )
        base = surface.get("baseColorTexture") or glossy.get("diffuseTexture") or {}
        place, shading = base.get("extensions", {}).get("KHR_texture_transform", {}), toon or {}
        paint[v.BASE] = surface.get("baseColorFactor") or glossy.get("diffuseFactor", 1)
        if clear := extensions.get("KHR_materials_transmission", {}).get("transmissionFactor"):
            mode, paint[3] = "BLEND", paint[3] * (1 - _GLASS * clear)  # or lenses would hide the eyes
        unlit = UNLIT in extensions and toon is None
        paint[v.UV_PLACE] = *place.get("scale", (1, 1)), *place.get("offset", (0, 0))
        paint[v.SHADE], paint[v.GLOW] = (
            shading.get("shadeColorFactor", 0),
            0 if unlit else material.get("emissiveFactor", 0),
        )
        paint[v.CUTOFF] = material.get("alphaCutoff", 0.5) if mode == "MASK" else 0.004 if mode == "BLEND" else 0
        paint[v.SHIFT], paint[v.TOONY] = shading.get("shadingShiftFactor", 0), shading.get("shadingToonyFactor", 0.9)
        per_unit_m = {"worldCoordinates": 1, "screenCoordinates": _SCREEN_M}.get(shading.get("outlineWidthMode", ""), 0)
        paint[v.OUTLINE] = (
            *shading.get("outlineColorFactor", (0, 0, 0))[:3],
            np.clip(per_unit_m * shading.get("outlineWidthFactor", 0), 0, 0.99 * v.MAX_OUTLINE_M),
        )
        textures = (
            base,
            shading.get("shadeMultiplyTexture"),
            material.get("emissiveTexture") if paint[v.GLOW].any() else None,
        )
        finish[v.PICTURES] = [self._pictures.number(texture) for texture in textures]
        sampler = self._document.json["textures"][base["index"]].get("sampler") if base else None
        wraps = {} if sampler is None else self._document.json["samplers"][sampler]
        finish[v.WRAP] = [v.WRAPS.index(wraps.get(axis, v.WRAPS[0])) for axis in ("wrapS", "wrapT")]
        finish[v.STYLE] = v.Style.TOON if toon is not None else v.Style.UNLIT if unlit else v.Style.LIT
        finish[v.BLENDED], finish[v.TWO_SIDED] = mode == "BLEND", material.get("doubleSided") is True
        unread = {
            "normal maps": "normalTexture" in material,
            "metal": "metallicRoughnessTexture" in surface or surface.get("metallicFactor", 0) > 0.5,
            "turned or second texture coordinates": place.get("rotation") or base.get("texCoord"),
            "matcaps": "matcapTexture" in shading,
        }
        self.unread |= {name for name, found in unread.items() if found}
