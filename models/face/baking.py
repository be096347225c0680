"""An enrolled look as a plain rigged mesh: morphs in place of the decoder, and one still texture."""

from dataclasses import replace

import cv2
import numpy as np

from ...scene.avatar import DETAIL_SIZE, Look
from ...scene.body.figure import CLOTH_LIGHT
from ...scene.character import Character, Expressions, Finish, Paint, Shading, Springs
from ...scene.presence import LATENT_SIZE
from .decoder import FaceDecoder

_AHEAD = np.array([0.0, 0, 1])
_LEAST_MOVE_M = 2e-5


def baked(look: Look, latents: np.ndarray, signed: bool = False, shut: np.ndarray | None = None) -> Character:
    """Bake a look to a character with a morph for each of `latents`. If `signed`, morphs suit negative weights too.

    `shut` is the latent of closed eyes, from which the lids take their texture.
    """
    decoder, figure, count = FaceDecoder(look), look.figure, len(latents)
    ends = [[decoder.decode(latent * sign, _AHEAD).vertices for latent in latents] for sign in (1, -signed)]
    moves = np.subtract(*np.array(ends)) / (1 + signed)
    moves[np.abs(moves).max(2) < _LEAST_MOVE_M] = 0
    rest, vertices = decoder.decode(np.zeros(LATENT_SIZE), _AHEAD), figure.vertices.copy()
    vertices[: len(look.uvs)] += rest.vertices - look.decoder["mesh_rest"]
    # The light that our own shader gives the clothes from the front, and the same from behind.
    _, up, ahead = figure.normals.astype(np.float32).T[..., None]
    around, frontal, above, lift = CLOTH_LIGHT
    light = (around + frontal * np.abs(ahead)) * (1 + above * up)
    lit = ((figure.colours[:, :3] + 255 * lift) * light - 255 * lift).clip(0, 255)
    detail = rest.detail.astype(np.float32)
    if shut is not None:
        closed = decoder.decode(shut, _AHEAD)
        detail += _unfolded(look, rest.vertices, closed.vertices) * (closed.detail - detail)
    texture = look.texture + 2 * (cv2.resize(detail, look.texture.shape[:2]) - 128)
    picture = cv2.imencode(".png", _faded(look, texture, lit)[..., ::-1])[1].ravel()

    # A texture multiplies a vertex's colour, so the body gets its own copy of the bust's lowest vertices.
    used, body_faces = np.unique(figure.faces, return_inverse=True)
    order = np.r_[: len(look.uvs), used]
    colours = np.full((len(order), 4), 255.0)
    colours[len(look.uvs) :, :3] = 255 * (lit[used] / 255) ** 2.2
    arrays = {name: getattr(figure, name)[order] for name in ("normals", "bones", "weights")}
    faces = np.r_[look.faces, len(look.uvs) + body_faces.reshape(-1, 3)]
    paints, finishes = np.zeros((2, Paint.COLUMNS), np.float32), np.zeros((2, Finish.COLUMNS), np.int32)
    paints[:, Paint.BASE], paints[:, Paint.UV_PLACE], finishes[:, Finish.STYLE] = 1, (1, 1, 0, 0), Shading.UNLIT
    finishes[:, Finish.PICTURES] = [[0, -1, -1], [-1, -1, -1]]
    rules = np.zeros((53, count)), np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3))
    return Character(
        replace(figure, vertices=vertices[order], faces=faces, colours=colours, **arrays),
        np.pad(look.uvs, ((0, len(used)), (0, 0))), np.array([len(look.faces), len(figure.faces)]), paints, finishes,
        picture, np.array([len(picture)]),
        Expressions(*rules, np.arange(len(look.uvs)), moves, np.zeros((count, 2, 8))),
        Springs(*(np.zeros((0, *shape), int) for shape in ((), (2, 3), (6,), (), (7,), (0,)))),
    )  # fmt: skip


def _unfolded(look: Look, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A mask over the detail texture of the triangles that show far more from the front `after` than `before`."""
    a, b, c = np.stack([before, after])[:, look.faces.T, :2].swapaxes(0, 1) @ (1, 1j)
    areas, mask = ((b - a).conj() * (c - a)).imag, np.zeros((DETAIL_SIZE, DETAIL_SIZE), np.float32)
    for face in look.faces[areas[1] > np.maximum(2 * areas[0], 2e-7)]:
        cv2.fillConvexPoly(mask, np.rint(look.uvs[face] * DETAIL_SIZE).astype(np.int32), 1)
    return cv2.GaussianBlur(mask, (0, 0), 1)[..., None]


def _faded(look: Look, texture: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """`texture` in 8 bits, with the bust's fade into the body's colours painted in."""
    cloth, shares = np.zeros((*texture.shape[:2], 4), np.float32), 1 - look.figure.colours[:, 3:] / 255
    covered, corners = np.zeros(texture.shape[:2], np.float32), np.rint(look.uvs * len(texture)).astype(np.int32)
    cv2.fillPoly(covered, list(corners[look.faces[shares[look.faces].max((1, 2)) == 0]]), 1)
    for face in look.faces[shares[look.faces].max((1, 2)) > 0]:
        cv2.fillConvexPoly(cloth, corners[face], np.c_[lit[face] * shares[face], shares[face]].mean(0).tolist())
        cv2.fillConvexPoly(covered, corners[face], 1)
    cloth = cv2.GaussianBlur(cloth, (0, 0), 3) / (cv2.GaussianBlur(covered, (0, 0), 3)[..., None] + 1e-6)
    return (texture * (1 - cloth[..., 3:]) + cloth[..., :3]).round().clip(0, 255).astype(np.uint8)
