"""Makes the look that is shown and sent from the one that was filmed and its owner's `LookStyle`."""

from dataclasses import replace

import cv2
import numpy as np

from .avatar import Avatar, Look, ShellLayer, Shells, encoded
from .mesh import smoothstep
from .style import UNCHANGED, Gains, LookStyle

LUMA = np.array([0.2126, 0.7152, 0.0722])
# A neckline is how much higher than usual it is at the sides, how far it drops in front, half its width there,
# and how round it is: 1 for a V.
CREW_NECK = np.array([0, 0.042, 0.065, 2.4], np.float32)
_GAMMA = 2.2  # so a gain on light is a gain on levels too
_WARM = np.array([0.07, 0.0, -0.11])  # logarithms of the gains for a warmth of 1
_FLOOR = 24  # added to levels before they are compared, so that noise in the dark does not count
_TO_TONES = (2 * np.eye(3) - 1.65 / 3).astype(np.float32)
_HEM_M, _NECK_M, _COLLAR_M = 0.013, 0.075, 0.04  # the last two: half the neck's width, and how high a collar stands
_LOBE_M = -0.075  # the height of what is just below the ears


def restyled(avatar: Avatar, style: LookStyle) -> Avatar:
    """`avatar` in `style`. A top can be changed only if it has shells."""
    look = avatar.look
    if style.changes_top and look.shells:
        look = _with_top(look, look.shells, style)
    if (gains := gains_of(style)) != UNCHANGED:
        look = replace(look, gains=gains)
    return replace(avatar, style=style, styled=None if look is avatar.look else look)


def gains_of(style: LookStyle) -> Gains:
    warm = np.exp(style.warmth * _WARM)
    gains = warm / (warm @ LUMA) * 2 ** (style.brightness / _GAMMA) * (style.evening if style.even else 1)
    red, green, blue = gains.round(4).tolist()
    return red, green, blue


def gained(picture: np.ndarray, gains: Gains | np.ndarray) -> np.ndarray:
    """An RGB or RGBA picture with its colours multiplied by `gains`. Those of a uint8 one saturate."""
    return cv2.transform(np.ascontiguousarray(picture), np.diag([*gains, 1][: picture.shape[2]]))


def below_neckline_m(points: np.ndarray, neckline: np.ndarray = CREW_NECK) -> np.ndarray:
    """How far `points`, (..., 3), of a resting bust lie below a neckline."""
    (x, y, z), (lift_m, drop_m, width_m, roundness) = np.moveaxis(points, -1, 0), neckline
    opening = np.maximum(1 - (np.abs(x) / width_m) ** roundness, 0) * smoothstep(-0.115, -0.06, z)
    chin_m = 9 * smoothstep(-0.06, -0.03, z) * np.maximum(y + 0.14, 0)  # no collar is high enough to cover it
    return -0.148 + 0.01 * smoothstep(-0.1, -0.15, z) + lift_m - drop_m * opening - chin_m - y


def painted_where(picture: np.ndarray, uvs: np.ndarray, faces: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A mask over `picture`, from 0 to 1, of where the vertices' `values`, carried across `faces`, are positive."""
    mask, faces = np.zeros(picture.shape[:2], np.uint8), faces[values[faces].max(1) > 0]
    for corners, at in zip(uvs[faces] * picture.shape[1::-1] - 0.5, values[faces], strict=True):
        if at.min() < 0:
            cuts = corners + (np.roll(corners, 1, 0) - corners) * (at / (at - np.roll(at, 1) + 1e-9))[:, None]
            corners = np.stack([cuts, corners], 1)[np.c_[at * np.roll(at, 1) < 0, at >= 0]]
        cv2.fillConvexPoly(mask, np.rint(16 * corners).astype(np.int32), 255, shift=4)
    return cv2.blur(cv2.dilate(mask, np.ones((7, 7))), (3, 3)) / np.float32(255)  # filtering reaches past a chart


def only_used(picture: np.ndarray, used: np.ndarray) -> np.ndarray:
    """`picture` with a blur of its `used` texels in place of the others, which filtering still reaches."""
    weights = used.astype(np.float32)[..., None]
    blurred = cv2.blur(picture * weights, (25, 25)) / (cv2.blur(weights, (25, 25))[..., None] + 1e-4)
    return np.where(used[..., None], picture, blurred.clip(0, 255).astype(np.uint8))


def used_texels(picture: np.ndarray, shells: Shells, faces: np.ndarray) -> np.ndarray:
    """A mask of the texels that these `faces` of the shells can show."""
    return painted_where(picture, shells.uvs, faces, shells.traits[:, 0].astype(float)) > 0


def without_chest_cards(shells: Shells) -> Shells:
    """For another top than the filmed one: these cards show its collar, and the skin that it left bare."""
    cards, traits = np.unique(shells.faces[shells.faces_of(ShellLayer.CARDS)]), shells.traits.copy()
    traits[cards[shells.vertices[cards, 1] < _LOBE_M], 0] = 0
    return replace(shells, traits=traits)


def skin_of(look: Look) -> np.ndarray:
    """The cheeks' usual colour, as filmed."""
    x, y, z = look.decoder["mesh_rest"].T
    cheeks = np.linalg.norm([np.abs(x) - 0.035, y + 0.032, z - 0.01], axis=0).argsort()[:60]
    return np.median(look.texture[*(look.uvs[cheeks] % 1 * len(look.texture)).astype(int).T[::-1]], axis=0)


def _with_top(look: Look, shells: Shells, style: LookStyle) -> Look:
    cloth, figure, (x, y, _) = shells.faces[shells.faces_of(ShellLayer.CLOTH)], look.figure, shells.vertices.T
    far = painted_where(shells.picture, shells.uvs, cloth, _far_m(shells.vertices))
    if far.max(initial=0) < 1:
        return look
    own, skin = np.median(shells.picture[far == 1][::7, :3], axis=0), skin_of(look)
    wanted = own if style.colour is None else np.divide(style.colour, style.evening if style.even else 1).clip(0, 255)
    sweater, bust = style.top == "sweater", figure.vertices[: len(look.uvs)]
    neckline = CREW_NECK.copy()
    neckline[0] = np.clip(y[cloth][np.abs(x[cloth]) > _NECK_M].max(initial=-1) + 0.15, 0, 0.05)  # over the shoulders

    def below_m(points: np.ndarray, collar_m: float = 0.0) -> np.ndarray:
        on_shoulder_m = np.minimum(np.abs(points[..., 0]) - _NECK_M, -0.09 - points[..., 1])
        return np.maximum(below_neckline_m(points, neckline) + collar_m, on_shoulder_m)

    def repainted(picture: np.ndarray, uvs: np.ndarray, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
        collar_m = np.inf if faces is cloth else _COLLAR_M  # on the bust, a beard may have the top's colour
        inside = painted_where(picture, uvs, faces, below_m(points, collar_m)) > 0
        result, share, old = picture.copy(), np.zeros(inside.shape, np.float32), picture[inside].astype(np.float32)
        to_own, to_skin = _gaps(cv2.medianBlur(picture, 3)[inside, :3], own, skin)
        worn = painted_where(picture, uvs, faces, _far_m(points))[inside]
        share[inside] = np.maximum(smoothstep(1.3, 2.0, to_skin / (to_own + 0.02)), worn)
        share[inside] *= smoothstep(0.6, 0.4, to_own)  # a tie, a stripe or a print keeps its own colour
        grown = cv2.blur(cv2.dilate(share, np.ones((5, 5))), (3, 3))[inside, None]
        folds = ((old[:, :3] + _FLOOR) @ (LUMA / (own + _FLOOR))).clip(max=1.3) ** (0.2 if sweater else 0.7)
        old[:, :3] += grown * ((wanted + _FLOOR) * folds[:, None] - _FLOOR - old[:, :3])
        for depth_m, shade in ((0, 0.86), (_HEM_M, 1)) if sweater else ():
            cover = painted_where(picture, uvs, faces, below_m(points) - depth_m)[inside, None]
            old += cover * (np.append(shade * wanted, 255)[: old.shape[1]] - old)
        result[inside] = old.round().clip(0, 255)
        return result

    # The bust is painted too: it shows at the top's edges, and what a sweater covers must not reach a peer.
    texture, traits = repainted(look.texture, look.uvs, look.faces, bust), shells.traits.copy()
    if sweater:  # it has no filmed light
        traits[cloth, 1] = 255 * smoothstep(-0.01, 0.01, below_m(shells.vertices[cloth]))
    colours = figure.colours.copy()
    colours[: len(bust)][(below_m(bust) > 0) & (sweater | (_gaps(colours[: len(bust), :3], own)[0] < 0.5)), :3] = wanted
    picture = repainted(shells.picture, shells.uvs, cloth, shells.vertices)
    shells = replace(shells, traits=traits).without(ShellLayer.TOP_CARDS)
    shells = without_chest_cards(shells)
    shells = replace(shells, picture_bytes=encoded(only_used(picture, used_texels(picture, shells, shells.faces))))
    return replace(look, texture=texture, figure=replace(figure, colours=colours), shells=shells)


def _far_m(points: np.ndarray) -> np.ndarray:
    """Positive where no neckline reaches, so that it is cloth even if it has the colour of skin."""
    return np.maximum(-0.34 - points[:, 1], np.abs(points[:, 0]) - 0.17)


def _gaps(colours: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """How unlike each of the `others` the `colours`, (n, 3), are. Shade counts for less than hue."""
    return [
        np.linalg.norm(np.log((colours + np.float32(_FLOOR)) / (each + _FLOOR)) @ _TO_TONES, axis=1) for each in others
    ]
