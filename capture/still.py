"""Reads a still picture, upright and with its transparency."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..scene.errors import VisavisError

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")


def load_still(path: Path) -> np.ndarray:
    """(height, width, 4) uint8 RGBA."""
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as opened:
                image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):  # Pillow would clip deep greys, not scale them
                levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
                image = Image.fromarray((levels / (levels.max() or 1) * 255).astype(np.uint8))
            return np.asarray(image.convert("RGBA"))
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise VisavisError(f"{path}: a picture may have at most {Image.MAX_IMAGE_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise VisavisError(f"{path}: not a picture in any of {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise VisavisError(f"{path}: cannot read: {getattr(error, 'strerror', None) or error}") from error
