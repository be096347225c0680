"""A look as a call carries it: a small copy that is shown until the whole one has come, and the checks on arrival."""

import hashlib
from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np

from ...models.face.decoder import FaceDecoder
from ...render.avatars.lod import COARSEST, faces_at, reduced, shells_at
from ...scene.avatar import Look, Shells, encoded
from ...scene.body.figure import Figure
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import look_from_bytes
from ..net.messages import Profile

Mesh = TypeVar("Mesh", Figure, Shells)
# Values are rounded to powers of two, whose trailing zeros pack well.
PLACE_M, MORPH_M, UV, NORMAL, WEIGHT = 2**-11, 2**-12, 2**-10, 2**-3, 2**-4
FACE_SIDE, SHELL_PIXELS, CHARACTER_PIXELS = 512, 100_000, 200_000
REACH_M, AREA_M2 = 0.8, 8  # far past any bust and any body; a larger one could hide the room, or take seconds to draw
CHARACTER_AREA_M2 = 60  # hair and clothes come in many layers


def first_look(look: Look | Character) -> Look | Character:
    return _of_character(look) if isinstance(look, Character) else _of_face(look)


def _of_face(whole: Look) -> Look:
    """The coarsest mesh, with the resting face's detail baked into a small texture."""
    look, side = reduced(whole, COARSEST), (min(FACE_SIDE, len(whole.texture)),) * 2
    detail = FaceDecoder(look).decode(np.zeros(LATENT_SIZE), np.array([0, 0, 1])).detail
    texture = cv2.resize(look.texture, side, interpolation=cv2.INTER_AREA) + 2.0 * cv2.resize(detail, side) - 256
    decoder = dict(look.decoder)
    for name in ("region_maps", "region_low", "region_high", "region_centres", "crease_directions", "tile_mix"):
        decoder[name] = np.zeros_like(decoder[name])
    decoder |= {
        "tile_mix": decoder["tile_mix"][:, :1],
        "tile_basis": np.zeros_like(whole.decoder["tile_basis"][:1, :1]),
    }
    decoder |= {name: _rounded(decoder[name], MORPH_M) for name in ("mesh_rest", "mesh_basis")}
    if shells := look.shells:
        (picture,) = _shrunk([shells.picture], SHELL_PIXELS)
        shells = replace(_rough(shells), uvs=_rounded(shells.uvs, UV), picture_bytes=picture)
    look = replace(look, texture=texture.clip(0, 255).astype(np.uint8), tiles=look.tiles[:1], decoder=decoder)
    return replace(look, uvs=_rounded(look.uvs, UV), figure=_rough(look.figure), shells=shells)


def _of_character(whole: Character) -> Character:
    """The same mesh, since a character's is mostly strips and seams, which do not decimate."""
    files = _shrunk(whole.pictures, CHARACTER_PIXELS)
    return replace(
        whole,
        figure=_rough(whole.figure),
        uvs=_rounded(whole.uvs, UV),
        picture_bytes=np.concatenate([np.zeros(0, np.uint8), *files]),
        picture_ends=np.cumsum([len(file) for file in files]),
        expressions=replace(whole.expressions, moves=_rounded(whole.expressions.moves, PLACE_M)),
    )


def _rough(mesh: Mesh) -> Mesh:
    weights = np.diff(_rounded(mesh.weights.cumsum(1), WEIGHT), prepend=0)  # so that they still sum to 1
    vertices, normals = _rounded(mesh.vertices, PLACE_M), _rounded(mesh.normals, NORMAL)
    return replace(mesh, vertices=vertices, normals=normals, weights=weights, bones=mesh.bones * (weights > 0))


def _shrunk(pictures: list[np.ndarray], pixels: int) -> list[np.ndarray]:
    """The pictures as files, with at most about that many pixels in all."""
    scale = min(pixels / max(sum(each[..., 0].size for each in pictures), 1), 1) ** 0.5
    sizes = ([max(round(scale * side), 1) for side in each.shape[1::-1]] for each in pictures)
    return [
        encoded(cv2.resize(each, size, interpolation=cv2.INTER_AREA), rough=True)
        for each, size in zip(pictures, sizes, strict=True)
    ]


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return np.round(values.astype(np.float32) / step) * step + 0.0  # the sum leaves no negative zero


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
