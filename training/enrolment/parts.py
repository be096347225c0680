"""Puts one newly filmed part into an avatar. Both are built on the template, so vertices and texels correspond."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...scene.avatar import Avatar, Look, ShellLayer, Shells
from ...scene.mesh import smoothstep
from ...scene.restyling import (
    gained,
    gains_of,
    only_used,
    rather,
    restyled,
    skin_of,
    used_texels,
    usual_of,
    without_chest_cards,
)
from ...scene.style import PARTS, Weakness
from ..common.template import Part, load_template
from .appearance.atlas import Atlas
from .shells.sheet import Painted, Sheet, packed

_NEIGHBOURS, _MOST_GAIN = 24, 3.0


def with_part(avatar: Avatar, filmed: Avatar, part: str) -> Avatar:
    """`avatar` with this one of `PARTS` from `filmed`.

    New hair or a new top is brought to the face's light. Beside a new face, only the skin that is kept changes.
    """
    owners = {each: filmed if each == part else avatar for each in PARTS}
    face, other = owners["face"].look, (avatar if part == "face" else filmed).look
    assert face.shells and other.shells
    taken, template = [each for each in PARTS if owners[each].look is other], load_template()
    style = replace(avatar.style, evening=owners["face"].style.evening)
    if part == "top":  # whoever films a top wants to see it
        style = replace(style, top="own", colour=None)
    on_skin = ((skin_of(face) + 1) / ((skin := skin_of(other)) + 1)).clip(1 / _MOST_GAIN, _MOST_GAIN)
    elsewhere = np.divide(gains_of(avatar.style), gains_of(style)) if part == "face" else on_skin
    worn = [usual_of(other.shells, layer) for layer in (ShellLayer.CLOTH, ShellLayer.HAIR)]

    def relit(picture: np.ndarray) -> np.ndarray:
        bare = rather(picture, skin, *(each for each in worn if each is not None))
        bare = cv2.blur(bare, (min(len(picture), 11),) * 2)
        return cv2.blendLinear(gained(picture, on_skin), gained(picture, elsewhere), bare, 1 - bare)

    _, y, z = template.vertices.T
    on_face = smoothstep(-0.09, -0.072, z) * smoothstep(0.105, 0.085, y) * smoothstep(-0.15, -0.125, y)
    off_face, low = (1 - on_face) * template.vertices_of(Part.SKIN, Part.TORSO), smoothstep(-0.11, -0.15, y)
    share = off_face * (low * ("top" in taken) + (1 - low) * ("hair" in taken))
    # A collar is painted on the neck too, so all the neck goes with the top.
    share = np.where(template.vertices_of(Part.TORSO), "top" in taken, share).astype(np.float32)
    texels, share = Atlas.of(template, len(face.texture)).from_vertices(share), share[template.seams[1], None]
    texture = cv2.blendLinear(face.texture, relit(other.texture), 1 - texels, texels)

    body = other.figure if "top" in taken else face.figure
    shares = np.pad(share, ((0, len(body.vertices) - len(share)), (0, 0)), constant_values="top" in taken)
    vertices = face.figure.vertices + shares * (other.figure.vertices - face.figure.vertices)
    colours = relit(body.colours[None])[0] if "top" in taken else body.colours
    rest = face.decoder["mesh_rest"] + share * (other.decoder["mesh_rest"] - face.decoder["mesh_rest"])

    sheets = [*_sheets(other, other.shells, taken, vertices, relit)]
    sheets += _sheets(face, face.shells, [each for each in PARTS if each not in taken], vertices, np.asarray)
    from_other = shares[np.r_[face.faces, body.faces], 0].mean(1) > 0.5
    shells = packed(sheets, np.where(from_other, other.shells.covered, face.shells.covered))
    figure, decoder = replace(body, vertices=vertices, colours=colours), {**face.decoder, "mesh_rest": rest}
    look = replace(face, texture=texture, figure=figure, decoder=decoder, shells=shells)
    weaknesses = tuple(each for each in Weakness if each in owners[each.part].weaknesses)
    return restyled(replace(owners["face"], name=avatar.name, look=look, weaknesses=weaknesses), style)


def _sheets(look: Look, shells: Shells, parts: list[str], onto: np.ndarray, relit: Callable) -> Iterator[Painted]:
    """The shells of these `parts`, chart by chart, moved as the figure's vertices are moved `onto` others."""
    distances_m, near = KDTree(look.figure.vertices).query(shells.vertices, _NEIGHBOURS)
    pulls = (distances_m[..., None] + 1e-3) ** -4
    vertices = shells.vertices + (pulls * (onto - look.figure.vertices)[near]).sum(1) / pulls.sum(1)
    if ("top" in parts) != ("hair" in parts):  # cards show the two as they met
        shells = without_chest_cards(shells)
    layers = {layer: shells.faces[shells.faces_of(layer)] for layer in ShellLayer if layer.part in parts}
    used = used_texels(shells.picture, shells, np.concatenate([*layers.values()]))
    picture = relit(only_used(shells.picture, used))
    texels = shells.uvs * used.shape[::-1]
    charts, (opacity, lit) = cv2.connectedComponents(used.view(np.uint8))[1], shells.traits.T / 255
    picture = picture / np.array([1, 1, 1, 255], np.float32)
    for layer, faces in layers.items():
        owners = charts[*texels[faces].mean(1).astype(int).clip(0, np.array(used.shape[::-1]) - 1).T[::-1]]
        for chart in np.unique(owners):
            sheet = Sheet(vertices, shells.normals, faces[owners == chart], texels, shells.bones, shells.weights)
            yield Painted(layer, sheet, picture.view(), opacity, lit)  # a view of its own is cropped on its own
