"""An enrolled look as a plain rigged mesh: morphs in place of the decoder, and one still texture."""

from dataclasses import replace

import cv2
import numpy as np

from ...scene.avatar import DETAIL_SIZE, HAIR_SPRINGS, Look, ShellLayer, Shells
from ...scene.body.figure import CLOTH_LIGHT
from ...scene.character import Character, Expressions, Finish, Paint, Shading, Springs
from ...scene.presence import LATENT_SIZE
from ...scene.restyling import gained
from ...scene.style import Gains
from .decoder import FaceDecoder

_ASIDE, _, _AHEAD = np.eye(3)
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
    lift = 255 * CLOTH_LIGHT[3]
    lit = ((figure.colours[:, :3] + lift) * _light(figure.normals) - lift).clip(0, 255)
    # The face's rim was filmed edge-on, and has hair on it that must not show from the side.
    toward = _AHEAD if look.decoder["viewer_share"].any() else _ASIDE
    detail = decoder.decode(np.zeros(LATENT_SIZE), toward, _AHEAD).detail.astype(np.float32)
    if shut is not None:
        closed = decoder.decode(shut, toward, _AHEAD)
        detail += _unfolded(look, rest.vertices, closed.vertices) * (closed.detail - detail)
    texture = look.texture + 2 * (cv2.resize(detail, look.texture.shape[:2]) - 128)
    picture = cv2.imencode(".png", gained(_faded(look, texture, lit), look.gains)[..., ::-1])[1].ravel()

    # A texture multiplies a vertex's colour, so the body gets its own copy of the bust's lowest vertices.
    shown = look.shells.covered == 0 if look.shells else np.ones(len(look.faces) + len(figure.faces), bool)
    bust_faces = look.faces[shown[: len(look.faces)]]
    used, body_faces = np.unique(figure.faces[shown[len(look.faces) :]], return_inverse=True)
    order = np.r_[: len(look.uvs), used]
    colours = np.full((len(order), 4), 255.0)
    colours[len(look.uvs) :, :3] = 255 * (lit[used] * look.gains / 255).clip(max=1) ** 2.2
    arrays = {name: getattr(figure, name)[order] for name in ("normals", "bones", "weights")}
    faces = np.r_[bust_faces, len(look.uvs) + body_faces.reshape(-1, 3)]
    paints, finishes = np.zeros((2, Paint.COLUMNS), np.float32), np.zeros((2, Finish.COLUMNS), np.int32)
    paints[:, Paint.BASE], paints[:, Paint.UV_PLACE], finishes[:, Finish.STYLE] = 1, (1, 1, 0, 0), Shading.UNLIT
    finishes[:, Finish.PICTURES] = [[0, -1, -1], [-1, -1, -1]]
    rules = np.zeros((53, count)), np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3))
    character = Character(
        replace(figure, vertices=vertices[order], faces=faces, colours=colours, **arrays),
        np.pad(look.uvs, ((0, len(used)), (0, 0))), np.array([len(bust_faces), body_faces.size // 3]), paints, finishes,
        picture, np.array([len(picture)]),
        Expressions(*rules, np.arange(len(look.uvs)), moves, np.zeros((count, 2, 8))),
        Springs(*(np.zeros((0, *shape), int) for shape in ((), (2, 3), (6,), (), (7,), (0,)))),
    )  # fmt: skip
    return _with_shells(character, look.shells, look.gains) if look.shells else character


def _light(normals: np.ndarray) -> np.ndarray:
    """The light, (N, 1), that our own shader gives the clothes from the front, and the same from behind."""
    (_, up, ahead), (around, frontal, above, _) = normals.astype(np.float32).T[..., None], CLOTH_LIGHT
    return (around + frontal * np.abs(ahead)) * (1 + above * up)


def _with_shells(character: Character, shells: Shells, gains: Gains) -> Character:
    """`character` with a material for the clothes, and one for hair and glasses. glTF cannot fade cards out."""
    figure, shells = character.figure, shells.without_cards()
    cloth, hair = np.split(shells.faces, [shells.face_counts[ShellLayer.CLOTH]])
    light = (1 + shells.traits[:, 1:] / 255 * (_light(shells.normals) - 1)).clip(max=1)
    more = replace(shells.on(figure), colours=np.c_[255 * light.repeat(3, 1) ** 2.2, shells.traits[:, 0]])
    names = "vertices", "normals", "colours", "bones", "weights"
    arrays = {name: np.r_[getattr(figure, name), getattr(more, name)] for name in names}
    paints, finishes = character.paints[[0, 0]], character.finishes[[0, 0]]
    paints[0, Paint.CUTOFF], finishes[1, [Finish.BLENDED, Finish.TWO_SIDED]], finishes[:, 0] = 0.5, 1, 1
    picture = cv2.imencode(".png", gained(shells.picture, gains)[..., [2, 1, 0, 3]])[1].ravel()
    pictures = np.r_[character.picture_bytes, picture]
    return replace(
        character,
        figure=replace(figure, faces=np.r_[figure.faces, np.r_[cloth, hair] + len(figure.vertices)], **arrays),
        uvs=np.r_[character.uvs, shells.uvs],
        face_counts=np.r_[character.face_counts, len(cloth), len(hair)],
        paints=np.r_[character.paints, paints],
        finishes=np.r_[character.finishes, finishes],
        springs=HAIR_SPRINGS if shells.swing else character.springs,
        picture_bytes=pictures,
        picture_ends=np.r_[character.picture_ends, len(pictures)],
        expressions=replace(character.expressions, repaints=np.zeros((len(character.expressions.moves), 4, 8))),
    )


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
