"""What a browser guest may wear: an upload or a selfie, neither of which reaches the disk, and its thumbnail.

Run as a program, it turns the photo on its input into an avatar on its output. Torch and the photo end with it.
"""

import base64
import os
import subprocess
import sys
from contextlib import closing

from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.ink.slide_pictures import jpeg_of
from ...scene.storage.avatar_file import avatar_from_bytes, avatar_to_bytes
from ...scene.storage.recording import Person
from ..drawing.stage import Stage
from ..library import open_rig
from ..moment import STILL_SOURCE_SIZE, at_rest
from ..options import View
from ..pipes import private_output
from ..session.enrolment import avatar_of_photo

THUMBNAIL_SIZE = 224, 224
SELFIE_S, REFUSED = 120.0, 3


def uploaded(data: bytes) -> Avatar:
    return open_rig("Your file", data) if data.startswith(b"glTF") else avatar_from_bytes(data, "Your file")


def from_selfie(photo: bytes) -> Avatar:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__], input=photo, capture_output=True, timeout=SELFIE_S
        )
    except subprocess.TimeoutExpired:
        raise VisavisError("The host is too busy to make an avatar. Choose another look.") from None
    if done.returncode:
        raise VisavisError(done.stdout.decode() if done.returncode == REFUSED else "The host cannot make an avatar.")
    return avatar_from_bytes(done.stdout, "Your selfie")


def thumbnail(avatar: Avatar) -> str:
    """A portrait, as a data URL."""
    with closing(Stage.headless()) as stage:
        person = Person.of(avatar, STILL_SOURCE_SIZE)
        picture = stage.picture({person: at_rest(0)}, View(frame="head"), THUMBNAIL_SIZE)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg_of(picture)).decode()}"


def main() -> int:
    if hasattr(os, "nice"):
        os.nice(10)  # the call comes first
    with private_output() as output:
        try:
            output.write(avatar_to_bytes(avatar_of_photo(sys.stdin.buffer.read(), "Your selfie")))
        except VisavisError as error:
            output.write(str(error).encode())
            return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main())
