"""Reads a still picture: upright, in sRGB and with its transparency."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from ...scene.errors import VisavisError, refusing
from ..sources import is_stored
from . import hdr

MOST_PHOTOS = 100
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
PHOTO_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pnm",
    ".avif", ".heic", ".heif", ".hif",
)  # fmt: skip
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_DISPLAY_P3, _GAMMA = 12, 2.2
_P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], np.float32)

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


class HeldPhoto(io.BytesIO):
    """A photo that is in no file."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data)
        self.name = name

    def __str__(self) -> str:
        return self.name


Photo = Path | HeldPhoto


def photo_paths(sources: Sequence[str | Path]) -> list[Path]:
    """The photos that `sources` name, with a folder standing for those in it. Empty if it is one video or camera."""
    photos: list[Path] = []
    for source in sources:
        with refusing(f"{source}: cannot read", OSError, ValueError, with_cause=True):
            found = _photos_at(Path(source)) if is_stored(str(source)) else []
        if not found and len(sources) > 1:
            raise VisavisError(f"{source}: not a photo. Give one video or camera, or any number of photos")
        photos += found
    photos = list(dict.fromkeys(photos))
    if len(photos) > MOST_PHOTOS:
        raise VisavisError(f"{sources[0]}: {len(photos)} photos are too many; the limit is {MOST_PHOTOS}")
    return photos


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def _photos_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if is_photo(path) else []
    # macOS leaves a hidden "._" twin beside each file that it copies to a card or a share.
    found = [each for each in path.iterdir() if is_photo(each) and each.name[0] != "."]
    found = [each for each in found if not each.name.lower().endswith(".avatar.png")]  # an earlier enrolment's preview
    if not found:
        raise VisavisError(f"{path}: the folder holds no photos")
    return sorted(found)


def load_still(path: Photo, longest_px: float = math.inf) -> np.ndarray:
    """Read a photo as (height, width, 4) uint8 RGBA, shrunk by a whole factor if a side is over `longest_px`."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        tags, image = image.info, _in_eight_bits(image)
        grey = image.mode in ("1", "L", "LA")
        if image.mode != "CMYK":
            image = image.convert(("L" if grey else "RGB") + "A" * image.has_transparency_data)
        if (factor := math.ceil(max(image.size) / longest_px)) > 1:
            image = image.reduce(factor)
        alpha = image.getchannel("A") if image.has_transparency_data else 255
        colours = _in_srgb(image.convert(image.mode.removesuffix("A")), tags)
        colours.putalpha(alpha)
        return np.asarray(colours)


def focal_per_diagonal(path: Photo) -> float | None:
    """The focal length in units of the picture's diagonal, if EXIF states it."""
    with _opened(path) as image:
        stated_mm = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    return stated_mm / _FILM_DIAGONAL_MM if isinstance(stated_mm, int) and stated_mm > 0 else None


@contextmanager
def _opened(path: Photo) -> Iterator[Image.Image]:
    try:
        if isinstance(path, Path) and path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise VisavisError(f"{path}: not a file")
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                yield image
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise VisavisError(f"{path}: a picture may have at most {Image.MAX_IMAGE_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise VisavisError(f"{path}: not a picture in any of {', '.join(_FORMATS)}") from error
    except MemoryError as error:  # Pillow believes a damaged length
        raise VisavisError(f"{path}: cannot read: damaged, or too large for the memory") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise VisavisError(f"{path}: cannot read: {cause}") from error


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Scale a 16-bit or float grey picture to 8 bits. Pillow's own conversion would clip it."""
    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    white = max(float(levels.max()), 1 if image.mode == "F" else 65535)
    return Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))


def _in_srgb(image: Image.Image, tags: dict) -> Image.Image:
    if profile := tags.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):  # like a browser, take a picture with a broken profile for sRGB
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image, coded = image.convert("RGB"), tags.get("nclx_profile", {})  # HEIF may name its colours as a video does
    if (transfer := coded.get("transfer_characteristics")) in (hdr.PQ, hdr.HLG):
        return Image.fromarray(hdr.to_srgb(np.asarray(image) * np.uint16(257), transfer))
    if coded.get("color_primaries") == _DISPLAY_P3:
        light = (np.linspace(0, 1, 256, dtype=np.float32) ** _GAMMA)[np.asarray(image)] @ _P3_TO_SRGB.T
        return Image.fromarray(np.rint(255 * light.clip(0, 1) ** (1 / _GAMMA)).astype(np.uint8))
    return image
