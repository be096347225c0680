"""A document's pictures, made small enough to draw and to send."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from ..character.value import MAX_PICTURE_SIDE, MAX_PIXELS, PICTURE_FORMATS
from ..errors import VisavisError
from .document import Document, Json

MAX_SOURCE_SIDE, MAX_SOURCE_PIXELS = 8192, 600_000_000
WANTED_BYTES = 11 * 2**20  # this leaves room for the mesh in what a call carries


class Pictures:
    def __init__(self, document: Document) -> None:
        self._document, self._pixels_left = document, MAX_SOURCE_PIXELS
        self._files: dict[int, bytes] = {}

    def number(self, texture: Json | None) -> int:
        """The place in `files` of a material's `texture`, or -1 if it has no picture."""
        if (image := self._image(texture)) is None:
            return -1
        if image not in self._files:
            self._files[image] = self._document.picture(image)
        return list(self._files).index(image)

    def green_at(self, texture: Json, uvs: np.ndarray) -> np.ndarray:
        """A mask's values, (n,), from 0 to 1."""
        if (image := self._image(texture)) is None:
            return np.ones(len(uvs))
        with _reading():
            green = np.asarray(self._opened(self._document.picture(image)).convert("RGB").getchannel("G"))
        columns, rows = (uvs * green.shape[::-1] - 1e-3 * (uvs == 1)).astype(int).T
        return green[rows % len(green), columns % green.shape[1]] / 255

    def files(self) -> list[bytes]:
        """Each as it came, unless all together have too many pixels or bytes. Then the largest give way."""
        files = list(self._files.values())
        with _reading():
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
            raise VisavisError(
                f"its textures are over the limit of {MAX_SOURCE_SIDE} pixels a side, "
                f"or {MAX_SOURCE_PIXELS // 10**6} million in all"
            )
        return picture


def _packed(file: bytes, size: np.ndarray) -> bytes:
    # Band by band, or Pillow blackens what has no alpha, which an opaque material still shows.
    bands = Image.open(io.BytesIO(file), formats=PICTURE_FORMATS).convert("RGBA").split()
    smaller = Image.merge("RGBA", [band.resize(size.tolist(), Image.Resampling.BOX) for band in bands])
    smaller.save(packed := io.BytesIO(), "WEBP", quality=92, method=0, exact=True)
    return packed.getvalue()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VisavisError("a texture is damaged, or is not PNG, JPEG or WebP") from error
