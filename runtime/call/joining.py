"""Opening what a participant brings to a call: a face, a voice and a way to the others."""

import hashlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from ...capture.sound import SoundTrack
from ...capture.sound_devices import DeviceMicrophone, DeviceSpeakers
from ...scene.avatar import Avatar
from ...scene.avatar_file import look_to_bytes
from ...scene.errors import VisavisError
from ..driving import Drive
from .audio import Audio
from .client import Client
from .forwarded import Forwarded
from .mesh import Mesh
from .messages import MAX_LOOK_BYTES, MAX_NAME_LENGTH, Profile, clean_name
from .settings import Manner


def introduce(name: str, look: bytes) -> Profile:
    return Profile(clean_name(name), len(look), hashlib.sha256(look).digest(), secrets.token_bytes(32))


def packed_look(avatar: Avatar, manner: Manner) -> tuple[Profile, bytes]:
    if manner.name is not None and len(manner.name) > MAX_NAME_LENGTH:
        raise VisavisError(f"--name: at most {MAX_NAME_LENGTH} characters")
    if not avatar.shareable:
        cause = "its licence does not allow redistribution, and a call sends it to the others"
        advice = "Choose another avatar. If you made this one, allow redistribution in the program that you made it in."
        raise VisavisError(f"{avatar.name}: {cause}\n{advice}")
    look = look_to_bytes(avatar.shown)
    if len(look) > MAX_LOOK_BYTES:
        raise VisavisError(f"{avatar.name}: a call carries at most {MAX_LOOK_BYTES // 2**20} MB of an avatar")
    return introduce(manner.name or avatar.name, look), look


def open_sound(audio: Audio, manner: Manner, drive: Drive | None) -> Iterator[str]:
    """A device that was asked for must open. Without the usual one the call goes on, and a notice is yielded.

    A file never turns the real microphone on: its own sound track serves, or else nothing does.
    """
    try:
        audio.speakers = DeviceSpeakers(manner.speakers)
    except VisavisError as error:
        if manner.speakers:
            raise
        yield f"{str(error).splitlines()[0]}; the call goes on silently.".capitalize()
    if drive and not drive.live and not manner.microphone:
        if SoundTrack.exists(path := Path(drive.files[0])):
            audio.microphone = SoundTrack(path, lambda: drive.pace.pass_began_s)
        return
    try:
        audio.microphone = DeviceMicrophone(manner.microphone)
    except VisavisError as error:
        if manner.microphone:
            raise
        yield f"{str(error).splitlines()[0]}; the others cannot hear you.".capitalize()


async def connect(client: Client, listening: bool = True) -> None:
    """Enter the room, and start linking to the others."""
    await client.enter()
    client.media = Forwarded(client, listening) if client.sfu else Mesh(client)
    client.background.start(client.media.run())
