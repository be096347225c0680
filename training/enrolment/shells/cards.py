"""Cards: for each filmed view, what the surfaces miss of it, on a relief that follows them.

A surface cannot take colours that were seen at a glance, since they would be streaks from the side. A card can, since
it shows only from near its own view. So it has the soft outline, the ears and whatever the surfaces got wrong.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter

from ....render.avatars.avatar import AvatarProgram, AvatarRenderer
from ....render.gl.objects import Target, release_all
from ....scene.avatar import HAIR_SPRINGS, Look, ShellLayer
from ....scene.body.figure import BONE_COUNT, Figure, Skin
from ....scene.body.joints import CHEST, HEAD, NECK
from ....scene.mesh import smoothstep, unit
from ...baking.bust import grid_faces
from ...common.rasterise import in_picture
from ..frames.matting import CLOTH, FINEST_PX_PER_M, HAIR
from .sheet import MARGIN_PX, Painted, Sheet, Sighting, on_head

_CELL_M = 0.014
_FINEST_PER_M = 1100, 800  # of the front view's card, and of the others
_LEAST_TURN = np.tan(np.radians(36))
_REACH_M = 0.07  # what is further than this from every surface is not the person's
_MISS = 5, 16  # in levels: over the top, a card is clear up to the first miss, and solid from the second


def painted_cards(look: Look, parts: list[Painted], sightings: list[Sighting]) -> list[Painted]:
    """The cards for a `look` whose shells are made of `parts`."""
    program = AvatarProgram()
    renderer, cards = AvatarRenderer(look, program), []
    for sighting in sightings:
        cutout, turned = sighting.cutout, sighting is not sightings[0]
        (target := Target(cutout.alpha.shape[::-1], samples=4)).begin()
        renderer.pose(sighting.moves, cutout.head.matrix()[:3], None)
        program.aim(cutout.camera)
        renderer.draw_posed()
        drawn = target.read().astype(np.float32) / (1, 1, 1, 255)
        target.release()
        depths_m, shares, off_m = _relief(look, parts, sighting)
        wanted = _allowed(sighting, off_m)
        if turned:  # the shoulders may have turned too, and an ear or a collar would show twice
            wanted *= smoothstep(0.5, 0.8, shares) * cv2.blur(cutout.materials[..., HAIR], cutout.square(0.006).shape)
        picture = _missed(sighting, drawn, wanted)
        cards += _laid_out(sighting, picture, depths_m, shares, turned)
    release_all(renderer, program)
    return cards


def _relief(look: Look, parts: list[Painted], sighting: Sighting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each pixel: the depth of what is beside the face, how it follows the head, and how far off any of it is."""
    cutout, figure, seen = sighting.cutout, look.figure, np.zeros((*sighting.bare.shape, 4), np.float32)
    meshes: list[tuple[Figure | Sheet, np.ndarray]] = [(figure, np.r_[look.faces, figure.faces])]
    for part in parts:
        if part.layer == ShellLayer.HAIR:
            solid = part.sheet.about_vertices(part.picture[..., 3]) > 0.4
            meshes.append((part.sheet, part.sheet.faces[solid[part.sheet.faces].any(1)]))
    for mesh, faces in meshes:
        posed = Skin(mesh).posed(np.r_[sighting.moves, sighting.moves[HAIR_SPRINGS.parents]])[0]
        shares = (
            mesh.weights * (((mesh.bones == HEAD) | (mesh.bones >= BONE_COUNT)) + 0.5 * (mesh.bones == NECK))
        ).sum(1)
        own = in_picture(faces, posed, np.c_[-posed[:, 2], shares, shares], cutout.camera)
        nearer = (own[..., 3] > 0) & ((seen[..., 3] == 0) | (own[..., 0] < seen[..., 0]))
        seen[nearer] = own[nearer]
    known = (seen[..., 3] > 0) & (cv2.dilate(cutout.face, cutout.square(0.012)) < 0.5)
    known &= np.abs(seen[..., 0] + cutout.head.position[2] - 0.04) < 0.12  # not the arms, nor the hair's inside
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return (
        seen[..., 0][*nearest],
        seen[..., 1][*nearest],
        distance_transform_edt(seen[..., 3] == 0, 1 / cutout.px_per_m),
    )


def _allowed(sighting: Sighting, off_m: np.ndarray) -> np.ndarray:
    """Where a card may be, from 0 to 1. The face and what is under the chin move with the jaw."""
    cutout = sighting.cutout
    face, drop = cv2.dilate(cutout.face, cutout.square(0.004)), int(0.015 * cutout.px_per_m)
    face = np.maximum(face, np.pad(face, ((drop, 0), (0, 0)))[: len(face)] * (1 - cutout.materials[..., HAIR]))
    reach_m = _REACH_M * (1 - 0.88 * cutout.materials[..., CLOTH])
    usable = sighting.usable * (1 - cutout.materials[..., CLOTH] * (1 - sighting.inset))
    usable *= smoothstep(0, 0.02 * cutout.px_per_m, np.arange(len(face))[::-1, None])  # hair too goes on below
    return usable * (1 - cv2.blur(face, cutout.square(0.004).shape)) * smoothstep(1, 0.6, off_m / reach_m)


def _missed(sighting: Sighting, drawn: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The colours and alpha that give the cutout when they are laid over what was `drawn`, which is premultiplied."""
    cutout, under = sighting.cutout, drawn[..., 3]
    miss = np.abs(cutout.colours * under[..., None] - drawn[..., :3]).mean(2)
    miss = cv2.blur(cv2.dilate(cv2.blur(miss, (3, 3)), cutout.square(0.006)), cutout.square(0.008).shape)
    # Off the top and along the outline it is solid, or gaps would open as it slides over the surfaces.
    solid = np.maximum(smoothstep(*_MISS, miss), 1 - cv2.blur(cutout.materials[..., CLOTH], cutout.square(0.01).shape))
    solid = np.maximum(solid, smoothstep(0.05, 0.035, distance_transform_edt(under > 0.9, 1 / cutout.px_per_m)))
    least = ((cutout.alpha - under) / (1.001 - under)).clip(0, 1)
    alpha = np.maximum(least, solid * cutout.alpha**3)
    return np.dstack([cutout.colours, alpha * wanted]).astype(np.float32)


def _laid_out(
    sighting: Sighting, picture: np.ndarray, depths_m: np.ndarray, shares: np.ndarray, turned: bool
) -> list[Painted]:
    """A `picture` on a grid at these depths: its part on the top, and the rest."""
    cutout, size = sighting.cutout, np.array(picture.shape[1::-1])
    counts, zoom = (
        np.ceil(size / (_CELL_M * cutout.px_per_m)).astype(int),
        min(_FINEST_PER_M[turned] / min(cutout.px_per_m, FINEST_PX_PER_M), 1.5),
    )
    pixels = np.dstack(
        np.meshgrid(*(np.linspace(0, side, count + 1) for side, count in zip(size, counts, strict=True)))
    )
    at, cell = tuple(np.minimum(pixels, size - 1).astype(int).T[::-1].swapaxes(1, 2)), cutout.square(_CELL_M).shape
    depths_m = np.minimum(depths_m[at], gaussian_filter(depths_m[at], 1))
    places, shares = (
        (cutout.camera.rays(pixels) * depths_m[..., None]).reshape(-1, 3),
        cv2.blur(shares, cell)[at].ravel(),
    )
    moves = np.tensordot(np.c_[shares, 1 - shares], sighting.moves[[HEAD, CHEST]], 1)
    back = np.linalg.inv(moves[..., :3])
    vertices, normals = ((back @ each[..., None])[..., 0] for each in (places - moves[..., 3], -places))
    # A viewer is usually level with the head, though the camera may have been a little off.
    normals = unit(normals)
    normals[:, 1] -= (0.4 * normals[:, 1]).clip(-0.1, 0.1)
    normals, faces = unit(normals), grid_faces(*pixels.shape[:2])
    if turned:  # it has faded out by the front
        normals[:, 0] = np.copysign(
            np.maximum(np.abs(normals[:, 0]), _LEAST_TURN * normals[:, 2]), normals[:, 0].mean()
        )
    scaled = np.rint(size * zoom).astype(int)
    picture = cv2.resize(picture, scaled, interpolation=cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_CUBIC).clip(
        0, (255,) * 3 + (1,)
    )
    picture = np.pad(picture, ((MARGIN_PX,) * 2, (MARGIN_PX,) * 2, (0, 0)), "edge")
    sheet = Sheet(vertices, normals, faces, pixels.reshape(-1, 2) * scaled / size + MARGIN_PX, *on_head(shares))
    worn = cv2.blur(cutout.materials[..., CLOTH], cell)[at].ravel()[faces].mean(1) > 0.5
    on_trunk = smoothstep(0.18, 0.14, np.abs(vertices[:, 0]))  # an arm would move and leave it behind
    layers: list[tuple[ShellLayer, np.ndarray, np.ndarray | float]] = [
        (ShellLayer.TOP_CARDS, worn, on_trunk),
        (ShellLayer.CARDS, ~worn, 1.0),
    ]
    return [
        Painted(layer, replace(sheet, faces=faces[own]), picture, opacity)
        for layer, own, opacity in layers
        if own.any()
    ]
