"""Zip files from strangers, .npz files among them."""

import zlib
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

# What `zipfile` raises for a damaged file, besides OSError.
DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError)


def open_zip(file: Path | BinaryIO) -> ZipFile:
    """No member of it unpacks to more than is asked for, or than it states. Raises one of `DAMAGE`, or OSError."""
    archive = ZipFile(file)
    # `zipfile` unpacks the other kinds without a bound: a kilobyte of bzip2 can hold a gigabyte.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
        archive.close()
        raise BadZipFile("it is packed in a way that is not read; zip it again with the usual one, Deflate")
    return archive
