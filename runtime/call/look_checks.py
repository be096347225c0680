"""What a peer's look or model must pass before it is drawn: its digest, its reach and its area."""

import hashlib

import numpy as np

from ...models.face.decoder import FaceDecoder
from ...render.avatars.lod import COARSEST, faces_at, shells_at
from ...scene.avatar import Look
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import look_from_bytes
from ..net.messages import Profile

REACH_M, AREA_M2 = 0.8, 8  # far past any bust and any body; a larger one could hide the room, or take seconds to draw
CHARACTER_AREA_M2 = 60  # hair and clothes come in many layers


def checked_look(data: bytes, profile: Profile, first: bool = False) -> Look | Character:
    if hashlib.sha256(data).digest() != (profile.first_digest if first else profile.look_digest):
        raise VisavisError(f"{profile.name}: the avatar was damaged on its way")
    look = look_from_bytes(data, profile.name, rough=first)
    if isinstance(look, Character):
        check_area(look.figure.vertices, look.figure.faces, CHARACTER_AREA_M2, profile.name)
        return look
    decoder = FaceDecoder(look)
    for latent in np.random.default_rng().uniform(-1, 1, (3, LATENT_SIZE)) * [[0], [1], [2]]:
        vertices = decoder.decode(latent, np.array([0, 0, 1])).vertices
        if not (abs(vertices) < REACH_M).all():
            raise VisavisError(f"{profile.name}: the avatar reaches more than {REACH_M} m from its eyes")
        points = np.r_[vertices, look.figure.vertices[len(vertices) :]]
        check_area(points, np.r_[look.faces, look.figure.faces], AREA_M2, profile.name)
    if look.shells:
        check_area(look.shells.vertices, look.shells.faces, AREA_M2, profile.name)
    for level in range(1, COARSEST + 1):  # here it holds up no frame
        faces_at(look, level)
        shells_at(look, level)
    return look


def check_area(points: np.ndarray, faces: np.ndarray, most_m2: float, name: str) -> None:
    a, b, c = points[faces.T]
    if np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 > most_m2:
        raise VisavisError(f"{name}: the avatar has more than {most_m2} square metres of surface")
