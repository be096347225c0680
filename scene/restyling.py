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
_FLOOR = np.float32(24)  # added to levels before they are compared, so that noise in the dark does not count
_TO_TONES = (2 * np.eye(3) - 1.65 / 3).astype(np.float32)
_HEM_M, _BESIDE_M, _ROUNDING_M = 0.013, 0.012, 0.012
_NECK_M, _NECK_Z_M = 0.08, -0.085  # the neck's radius, and its axis
_LOBE_M, _CHIN_M = -0.075, -0.2  # the heights of what is just below the ears, and below any chin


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
    return replace(shells, traits=traits).without(ShellLayer.TOP_CARDS)


def skin_of(look: Look) -> np.ndarray:
    """The cheeks' usual colour, as filmed."""
    x, y, z = look.decoder["mesh_rest"].T
    cheeks = np.linalg.norm([np.abs(x) - 0.035, y + 0.032, z - 0.01], axis=0).argsort()[:60]
    return np.median(look.texture[*(look.uvs[cheeks] % 1 * len(look.texture)).astype(int).T[::-1]], axis=0)


def usual_of(shells: Shells, layer: ShellLayer) -> np.ndarray | None:
    """The usual colour of a layer, if there is one. The top's is taken from where no neckline reaches."""
    corners = shells.faces[shells.faces_of(layer)]
    corners = corners[_far_m(shells.vertices)[corners].min(1) > 0] if layer == ShellLayer.CLOTH else corners
    texels = (shells.uvs[corners].mean(1) % 1 * shells.picture.shape[1::-1]).astype(int)
    colours = shells.picture[*texels.T[::-1]]
    return np.median(colours[solid, :3], axis=0) if (solid := colours[:, 3] > 128).any() else None


def rather(picture: np.ndarray, colour: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether each texel has this `colour`, in light or shade, and none of the `others`."""
    gap, *rivals = (
        np.linalg.norm(np.log((picture[..., :3] + _FLOOR) / (each + _FLOOR), dtype="f4") @ _TO_TONES, axis=-1)
        for each in (colour, *others)
    )
    nearer = smoothstep(1.3, 2.0, np.min(rivals, 0) / (gap + 0.02)) if rivals else 1
    return (smoothstep(0.6, 0.4, gap) * nearer).astype(np.float32)


def _with_top(look: Look, shells: Shells, style: LookStyle) -> Look:
    if (own := usual_of(shells, ShellLayer.CLOTH)) is None:
        return look
    wanted = own if style.colour is None else np.divide(style.colour, style.evening if style.even else 1).clip(0, 255)
    shells = without_chest_cards(shells)
    look, shells, picture = (_in_sweater if style.top == "sweater" else _recoloured)(look, shells, own, wanted)
    if (hair := usual_of(shells, ShellLayer.HAIR)) is not None:  # the filmed top shows between hanging locks
        locks, low_m = shells.faces[shells.faces_of(ShellLayer.HAIR)], below_neckline_m(shells.vertices) + _HEM_M
        gaps = painted_where(picture, shells.uvs, locks, low_m) * rather(picture, own, hair)
        picture[..., 3] = picture[..., 3] * (1 - gaps)
    picture = only_used(picture, used_texels(picture, shells, shells.faces))
    return replace(look, shells=replace(shells, picture_bytes=encoded(picture)))


def _recoloured(look: Look, shells: Shells, own: np.ndarray, wanted: np.ndarray) -> tuple[Look, Shells, np.ndarray]:
    """The top's main cloth in another colour. A tie, a stripe or a print keeps its own."""
    cloth, skin, colours = shells.faces[shells.faces_of(ShellLayer.CLOTH)], skin_of(look), look.figure.colours.copy()

    def repainted(picture: np.ndarray, uvs: np.ndarray, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
        inside, far = (painted_where(picture, uvs, faces, m) for m in (_near_top_m(points, shells), _far_m(points)))
        share = inside * np.maximum(rather(smooth := cv2.medianBlur(picture, 3), own, skin), far * rather(smooth, own))
        # Specks and shadows of the same colour within something else, such as a tie, are not joined to the main cloth.
        pieces = cv2.connectedComponents(cv2.erode((share > 0.2).view(np.uint8), np.ones((5, 5))))[1]
        main = np.isin(pieces, pieces[(far > 0) & (pieces > 0)]).view(np.uint8)
        share = cv2.blur(cv2.dilate(share * cv2.dilate(main, np.ones((9, 9))), np.ones((3, 3))), (3, 3))
        folds = ((picture[..., :3] + _FLOOR) @ (LUMA / (own + _FLOOR))).clip(max=1.3) ** 0.7
        return _covered(picture, (wanted + _FLOOR) * folds[..., None] - _FLOOR, share)

    bust = look.figure.vertices[: len(look.uvs)]  # it shows at the top's edges
    texture = repainted(look.texture, look.uvs, look.faces, bust)
    colours[: len(bust)][(_in_sweater_m(bust) > 0) & (rather(colours[: len(bust)], own, skin) > 0.5), :3] = wanted
    picture = repainted(shells.picture, shells.uvs, cloth, shells.vertices)
    return replace(look, texture=texture, figure=replace(look.figure, colours=colours)), shells, picture


def _in_sweater(look: Look, shells: Shells, own: np.ndarray, wanted: np.ndarray) -> tuple[Look, Shells, np.ndarray]:
    """A plain sweater, and a bare neck above it. The bust is painted too, as the filmed top must not reach a peer."""
    cloth, bust = shells.faces[shells.faces_of(ShellLayer.CLOTH)], look.figure.vertices[: len(look.uvs)]
    near_m, below_m = _near_top_m(bust, shells), _in_sweater_m(shells.vertices)
    bust_m = np.minimum(_in_sweater_m(bust), np.maximum(near_m, _CHIN_M - bust[:, 1]))
    skin = rather(look.texture, cheeks := skin_of(look), own, np.full(3, cheeks.max())) ** 4
    neck = painted_where(look.texture, look.uvs, look.faces, near_m)
    # Skin is carried down over the collar, from near where there is some, and else it is the cheeks' in shade.
    sums = np.dstack([look.texture * skin[..., None], skin]) * cv2.dilate(neck, np.ones((25, 25)))[..., None]
    sums = cv2.blur(cv2.blur(sums, (31, 31)), (31, 31)) + 0.02 * np.append(0.8 * cheeks, 1)
    collar = neck * cv2.blur(1 - cv2.erode(skin, np.ones((7, 7))), (9, 9))
    texture = _covered(look.texture, sums[..., :3] / sums[..., 3:], collar)
    texture = _covered(texture, 0.86 * wanted, painted_where(texture, look.uvs, look.faces, bust_m - _HEM_M))
    inside, worn, past_hem = (
        painted_where(shells.picture, shells.uvs, cloth, below_m - each) for each in (-9, 0, _HEM_M)
    )
    knit = np.dstack([wanted * (0.86 + 0.14 * past_hem[..., None]), 255 * worn])
    picture = np.where(inside[..., None] > 0, knit.round().astype(np.uint8), shells.picture)
    traits, colours, covered = shells.traits.copy(), look.figure.colours.copy(), shells.covered.copy()
    traits[cloth, 1], colours[: len(bust)][bust_m > 0, :3] = 255, wanted  # it has no filmed light
    covered[: len(look.faces)] &= bust_m[look.faces].min(1) > 0
    look = replace(look, texture=texture, figure=replace(look.figure, colours=colours))
    return look, replace(shells, traits=traits, covered=covered), picture


def _covered(picture: np.ndarray, colours: np.ndarray, share: np.ndarray) -> np.ndarray:
    """`picture` with this `share` of other `colours`, and its own alpha."""
    result = picture.copy()
    result[..., :3] = (picture[..., :3] + share[..., None] * (colours - picture[..., :3])).round().clip(0, 255)
    return result


def _in_sweater_m(points: np.ndarray) -> np.ndarray:
    """How far `points` of the neck and trunk lie below a crew neck, or out from the neck on high shoulders."""
    out_m = np.hypot(points[:, 0], (points[:, 2] - _NECK_Z_M).clip(max=0)) - _NECK_M
    return _ROUNDING_M * np.logaddexp((below_neckline_m(points) + 0.008) / _ROUNDING_M, out_m / _ROUNDING_M)


def _near_top_m(points: np.ndarray, shells: Shells) -> np.ndarray:
    """Positive at the vertices, of the bust or of the top, that lie under the top or just beside it."""
    cloth = shells.vertices[np.unique(shells.faces[shells.faces_of(ShellLayer.CLOTH)])]
    squares = np.square(points).sum(1)[:, None] + np.square(cloth).sum(1) - 2 * points @ cloth.T
    return _BESIDE_M - np.sqrt(squares.min(1).clip(0))


def _far_m(points: np.ndarray) -> np.ndarray:
    """Positive where no neckline reaches, so that it is cloth even if it has the colour of skin."""
    return np.maximum(-0.34 - points[:, 1], np.abs(points[:, 0]) - 0.17)
