"""A document's materials as a character's tables, and its pictures, made small enough to draw and to send."""

import io

import numpy as np
from PIL import Image

from ..character import MAX_MATERIALS, MAX_PICTURE_SIDE, MAX_PIXELS, PICTURE_FORMATS, Finish, Paint, Shading
from ..errors import VisavisError, refusing
from .document import UNLIT, Document, Json
from .meshes import Meshes
from .vrm import MTOON, Vrm, upgraded_material

MAX_SOURCE_SIDE, MAX_SOURCE_PIXELS = 8192, 600_000_000
WANTED_BYTES = 11 * 2**20  # this leaves room for the mesh in what a call carries
_SCREEN_M = 0.5  # an outline's width may be a share of the picture's height, which is about this
_GLASS = 0.85  # how much shows through it
_THINNEST = 0.01  # of an outline; a normal any shorter would lose its direction
_DAMAGED = "a texture is damaged, or is not PNG, JPEG or WebP"
_DAMAGE = OSError, SyntaxError, Image.DecompressionBombError


class Pictures:
    def __init__(self, document: Document) -> None:
        self._document, self._pixels_left = document, MAX_SOURCE_PIXELS
        self._files: dict[int, bytes] = {}

    def number(self, texture: Json | None) -> int:
        """The index in `files` of a material's `texture`, or -1 if it has no picture."""
        if (image := self._image(texture)) is None:
            return -1
        if image not in self._files:
            self._files[image] = self._document.picture(image)
        return list(self._files).index(image)

    def green_at(self, texture: Json, uvs: np.ndarray) -> np.ndarray:
        """A texture's green channel at `uvs`, (n,), from 0 to 1. MToon keeps its outline mask there."""
        if (image := self._image(texture)) is None:
            return np.ones(len(uvs))
        with refusing(_DAMAGED, *_DAMAGE):
            green = np.asarray(self._opened(self._document.picture(image)).convert("RGB").getchannel("G"))
        columns, rows = (uvs * green.shape[::-1] - 1e-3 * (uvs == 1)).astype(int).T
        return green[rows % len(green), columns % green.shape[1]] / 255

    def files(self) -> list[bytes]:
        """The texture files, unchanged unless they have too many pixels or bytes in all. Then the largest shrink."""
        files = list(self._files.values())
        with refusing(_DAMAGED, *_DAMAGE):
            sizes = np.array([self._opened(file).size for file in files]).reshape(-1, 2)
            sides, most = sizes.max(1), MAX_PICTURE_SIDE
            while (fitted := (sizes * most // np.maximum(sides, most)[:, None]).clip(1)).prod(1).sum() > MAX_PIXELS:
                most //= 2
            for index in np.lexsort(([-len(file) for file in files], sides <= most)):
                if sides[index] > most:
                    files[index] = _packed(files[index], fitted[index])
                elif sum(map(len, files)) > WANTED_BYTES:
                    files[index] = min(files[index], _packed(files[index], fitted[index]), key=len)
        return files

    def _image(self, texture: Json | None) -> int | None:
        if not texture:
            return None
        texture = self._document.json["textures"][texture["index"]]
        return texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")

    def _opened(self, file: bytes) -> Image.Image:
        picture = Image.open(io.BytesIO(file), formats=PICTURE_FORMATS)
        self._pixels_left -= picture.width * picture.height
        if max(picture.size) > MAX_SOURCE_SIDE or self._pixels_left < 0:
            limit = f"{MAX_SOURCE_SIDE} pixels a side, or {MAX_SOURCE_PIXELS // 10**6} million in all"
            raise VisavisError(f"its textures are over the limit of {limit}")
        return picture


def _packed(file: bytes, size: np.ndarray) -> bytes:
    # Band by band, or Pillow blackens what has no alpha, which an opaque material still shows.
    bands = Image.open(io.BytesIO(file), formats=PICTURE_FORMATS).convert("RGBA").split()
    smaller = Image.merge("RGBA", [band.resize(size.tolist(), Image.Resampling.BOX) for band in bands])
    smaller.save(packed := io.BytesIO(), "WEBP", quality=92, method=0, exact=True)
    return packed.getvalue()


class Materials:
    """The materials as a character's tables. `numbers` has their indices in drawing order; -1 is glTF's default."""

    def __init__(self, document: Document, vrm: Vrm, used: list[int]) -> None:
        if len(used) > MAX_MATERIALS:
            raise VisavisError(f"it has over {MAX_MATERIALS} materials, which is the limit")
        self._document, self._pictures = document, Pictures(document)
        self.unread: set[str] = set()
        old = dict(enumerate(vrm.old_materials))
        given = {n: upgraded_material(document.json["materials"][n], old.get(n, {})) if n >= 0 else {} for n in used}
        self._toons = {n: given[n].get("extensions", {}).get(MTOON) for n in used}

        def turn(number: int) -> tuple[bool, bool, int]:
            toon, blended = self._toons[number] or {}, given[number].get("alphaMode") == "BLEND"
            return blended, not toon.get("transparentWithZWrite"), toon.get("renderQueueOffsetNumber", 0)

        self.numbers = sorted(used, key=turn)
        self.paints = np.zeros((len(used), Paint.COLUMNS), np.float32)
        self.finishes = np.zeros((len(used), Finish.COLUMNS), np.int32)
        for paint, finish, number in zip(self.paints, self.finishes, self.numbers, strict=True):
            self._read(given[number], self._toons[number], paint, finish)
        self.pictures = self._pictures.files()

    def mark(self, meshes: Meshes) -> None:
        """Adapt the mesh to MToon: drop vertex colours, and store the outline mask in the normals' lengths."""
        for number, paint in zip(self.numbers, self.paints, strict=True):
            if (toon := self._toons[number]) is not None:
                rows = np.unique(meshes.faces[meshes.materials == number])
                meshes.colours[rows] = 1
                if paint[Paint.OUTLINE][3] and (mask := toon.get("outlineWidthMultiplyTexture")):
                    widths = self._pictures.green_at(mask, meshes.uvs[rows]).clip(_THINNEST)
                    lengths = np.linalg.norm(meshes.normals[rows], axis=1).clip(_THINNEST)
                    meshes.normals[rows] *= (widths / lengths)[:, None]

    def _read(self, material: Json, toon: Json | None, paint: np.ndarray, finish: np.ndarray) -> None:
        extensions, mode = material.get("extensions", {}), material.get("alphaMode")
        surface = material.get("pbrMetallicRoughness", {})
        glossy = extensions.get("KHR_materials_pbrSpecularGlossiness", {})
        base = surface.get("baseColorTexture") or glossy.get("diffuseTexture") or {}
        place, shading = base.get("extensions", {}).get("KHR_texture_transform", {}), toon or {}
        paint[Paint.BASE] = surface.get("baseColorFactor") or glossy.get("diffuseFactor", 1)
        if clear := extensions.get("KHR_materials_transmission", {}).get("transmissionFactor"):
            mode, paint[3] = "BLEND", paint[3] * (1 - _GLASS * clear)  # or lenses would hide the eyes
        unlit = UNLIT in extensions and toon is None
        paint[Paint.UV_PLACE] = *place.get("scale", (1, 1)), *place.get("offset", (0, 0))
        paint[Paint.SHADE] = shading.get("shadeColorFactor", 0)
        paint[Paint.GLOW] = 0 if unlit else material.get("emissiveFactor", 0)
        paint[Paint.CUTOFF] = material.get("alphaCutoff", 0.5) if mode == "MASK" else 0.004 if mode == "BLEND" else 0
        paint[Paint.SHIFT] = shading.get("shadingShiftFactor", 0)
        paint[Paint.TOONY] = shading.get("shadingToonyFactor", 0.9)
        per_unit_m = {"worldCoordinates": 1, "screenCoordinates": _SCREEN_M}.get(shading.get("outlineWidthMode", ""), 0)
        width_m = np.clip(per_unit_m * shading.get("outlineWidthFactor", 0), 0, 0.99 * Paint.MAX_OUTLINE_M)
        paint[Paint.OUTLINE] = *shading.get("outlineColorFactor", (0, 0, 0))[:3], width_m
        glow = material.get("emissiveTexture") if paint[Paint.GLOW].any() else None
        textures = base, shading.get("shadeMultiplyTexture"), glow
        finish[Finish.PICTURES] = [self._pictures.number(texture) for texture in textures]
        sampler = self._document.json["textures"][base["index"]].get("sampler") if base else None
        wraps = {} if sampler is None else self._document.json["samplers"][sampler]
        finish[Finish.WRAP] = [Finish.WRAPS.index(wraps.get(axis, Finish.WRAPS[0])) for axis in ("wrapS", "wrapT")]
        finish[Finish.STYLE] = Shading.TOON if toon is not None else Shading.UNLIT if unlit else Shading.LIT
        finish[Finish.BLENDED], finish[Finish.TWO_SIDED] = mode == "BLEND", material.get("doubleSided") is True
        unread = {
            "normal maps": "normalTexture" in material,
            "metal": "metallicRoughnessTexture" in surface or surface.get("metallicFactor", 0) > 0.5,
            "turned or second texture coordinates": place.get("rotation") or base.get("texCoord"),
            "matcaps": "matcapTexture" in shading,
        }
        self.unread |= {name for name, found in unread.items() if found}
