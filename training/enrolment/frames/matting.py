"""Cuts a person out of a picture with soft edges, and tells their hair, skin and clothes apart."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import distance_transform_edt
from scipy.spatial.distance import cdist

from ....capture.tracking.face_tracker import PersonMask
from ....scene.body.skeleton import pose_bust
from ....scene.camera import Camera
from ....scene.face.landmarks import OVAL
from ....scene.mesh import smoothstep
from ....scene.pose import RigidPose
from ...common.meshes import smooth_field
from ...common.rasterise import in_picture
from ...common.template import HEAD_JOINT_M, Template, into_hair_m
from .keyframe import Keyframe, hull_mask
from .masks import blurred_within, tones, usual_colour

HAIR, SKIN, CLOTH = range(3)
FINEST_PX_PER_M = 1400
_MATTE_PX_PER_M, _LABEL_PX_PER_M = 800, 400
_SURE_M = 0.009  # this far inside the mask is the person, and a little further outside it is not
_LEAST_HAIR_M2 = (0.001, 0.0035)  # of hair that is darker than the face, and of any other
_SHARPENING = 0.5  # against the blur of being resampled onto a sheet and off it again
_CLUTTER = 0.15, 0.35  # the spread of the wall's tones, over their distance from the person's
_SAMPLES = 160  # of each material's look


@dataclass(frozen=True, eq=False)
class Cutout:
    """One picture of the person without their background. Its arrays are float32, and all of one size."""

    colours: np.ndarray  # (height, width, 3) from 0 to 255, with no background mixed in at the edges
    alpha: np.ndarray
    materials: np.ndarray  # (height, width, 3): the shares of HAIR, SKIN and CLOTH
    clear: np.ndarray  # 0 behind hands and other people
    face: np.ndarray  # 1 inside the face's outline
    camera: Camera
    head: RigidPose

    @staticmethod
    def of(
        keyframe: Keyframe,
        mask: np.ndarray,
        head: RigidPose,
        template: Template,
        vertices: np.ndarray,
        finer: float = 1,
    ) -> "Cutout":
        """`mask` is the keyframe's from `person_masks`, and `vertices` are the bare bust's, in the frame `head`."""
        px_per_m = keyframe.camera.focal_px / -head.position[2]
        zoom = min(finer * FINEST_PX_PER_M / px_per_m, 1.0)
        image = cv2.resize(keyframe.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        size, px_per_m = (image.shape[1], image.shape[0]), px_per_m * zoom
        camera = keyframe.camera.cropped(0, 0, *size, zoom)
        face = hull_mask(image.shape, keyframe.pixels()[OVAL] * zoom).astype(np.float32)
        foreign = np.zeros(size[::-1], np.float32) if keyframe.foreign is None else keyframe.foreign.astype(np.float32)
        clear = 1 - cv2.resize(foreign, size)
        # The network takes in the wall between locks of hair, and the refined `mask` loses wisps.
        alpha = matte(image, np.dstack([cv2.resize(mask, size), PersonMask().of(image)]), face, px_per_m)
        colours = foreground(image.astype(np.float32), alpha, px_per_m)
        posed = pose_bust(vertices, template.head_share, HEAD_JOINT_M, head)
        bare = in_picture(template.faces, posed, template.vertices, camera)
        materials = label_materials(colours, alpha * clear, face, bare, px_per_m)
        colours, alpha = _without_wall(image, colours, alpha, materials[..., HAIR], px_per_m)
        colours = (colours + _SHARPENING * (colours - cv2.GaussianBlur(colours, (0, 0), 1))).clip(0, 255)
        return Cutout(colours, alpha, materials, clear, face, camera, head)

    @property
    def px_per_m(self) -> float:
        return float(self.camera.focal_px / -self.head.position[2])

    @functools.cached_property
    def bald(self) -> bool:
        """Whether there is too little hair for a surface of its own. A shining scalp passes for some."""
        hair = self.alpha * self.materials[..., HAIR] > 0.5
        area_m2 = hair.sum() / self.px_per_m**2
        if not _LEAST_HAIR_M2[0] < area_m2 < _LEAST_HAIR_M2[1]:
            return bool(area_m2 <= _LEAST_HAIR_M2[0])
        return bool(np.median(self.colours[hair]) > 0.85 * np.median(self.colours[self.face > 0.5]))

    def square(self, side_m: float) -> np.ndarray:
        """A kernel of about this size, for eroding and dilating."""
        return np.ones((int(side_m * self.px_per_m) | 1,) * 2)

    def read(
        self, picture: np.ndarray, points: np.ndarray, outside: float | None = 0.0, how: int = cv2.INTER_CUBIC
    ) -> np.ndarray:
        """Sample a `picture` of this size where `points` in the room, (rows, columns, 3), project.

        Past its edge they get the value `outside`, or with None the nearest pixel's.
        """
        pixels = (self.camera.project(points) - 0.5).astype(np.float32)
        border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
        return cv2.remap(picture, pixels, None, how, borderMode=border, borderValue=(outside or 0.0,) * 4)


def matte(image: np.ndarray, masks: np.ndarray, face: np.ndarray, px_per_m: float) -> np.ndarray:
    """The person's alpha in a uint8 `image`, by closed-form matting (Levin et al.) where the `masks` are in doubt."""
    size, zoom = image.shape[1::-1], min(_MATTE_PX_PER_M / px_per_m, 1.0)
    small, masks, face = (
        cv2.resize(each, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) for each in (image, masks, face)
    )
    sure_px = _SURE_M * px_per_m * zoom
    person = (distance_transform_edt(masks.min(2) > 0.5) > sure_px) | (distance_transform_edt(face > 0.5) > sure_px / 2)
    background = (distance_transform_edt(masks.max(2) < 0.5) > 1.5 * sure_px) & ~person
    alpha, unknown = person.astype(float).ravel(), ~(person | background).ravel()
    energy = _matting_laplacian(small / 255, unknown)[unknown]
    # Where colours do not tell, the masks decide.
    trust = np.full(unknown.sum(), 2e-3)
    wanted = masks.mean(2).ravel()[unknown] - energy @ alpha / trust
    alpha[unknown] = smooth_field(energy[:, unknown], trust, wanted[:, None])[:, 0]
    alpha = _without_clutter(alpha.reshape(person.shape).astype(np.float32), small, background, masks.min(2), sure_px)
    full = cv2.resize(alpha, size, interpolation=cv2.INTER_CUBIC)
    return ((full - 0.06) / 0.86).clip(0, 1)


def _without_clutter(
    alpha: np.ndarray, image: np.ndarray, background: np.ndarray, mask: np.ndarray, sure_px: float
) -> np.ndarray:
    """`alpha` with a smooth outline where the `background` is busy or like the person, as no wisp shows there."""
    looks, behind = tones(image), background.astype(np.float32)
    wall, squares = np.split(blurred_within(np.dstack([looks, looks**2]), behind, 1.5 * sure_px), 2, axis=2)
    own = blurred_within(looks, alpha.clip(0, 1) ** 4, sure_px)
    busy = smoothstep(*_CLUTTER, np.sqrt((squares - wall**2).sum(2).clip(0) / (np.square(own - wall).sum(2) + 0.01)))
    firm = smoothstep(0.35, 0.6, cv2.GaussianBlur((alpha.clip(0, 1) + mask) / 2, (0, 0), 0.45 * sure_px))
    return alpha - busy * (alpha - firm).clip(0)


def _matting_laplacian(image: np.ndarray, unknown: np.ndarray) -> scipy.sparse.csr_array:
    """The cost of an alpha that is not linear in colour within each 3 x 3 window that has an `unknown` pixel."""
    windows = sliding_window_view(np.arange(unknown.size).reshape(image.shape[:2]), (3, 3)).reshape(-1, 9)
    windows = windows[unknown[windows].any(1)]
    colours = image.reshape(-1, 3)[windows]
    colours -= colours.mean(1, keepdims=True)
    alike = 1 / 9 + colours @ np.linalg.inv(colours.mT @ colours + 2e-5 * np.eye(3)) @ colours.mT
    places = windows.repeat(9, 1).ravel(), np.tile(windows, 9).ravel()
    return scipy.sparse.csr_array(((np.eye(9) - alike).ravel(), places), (unknown.size,) * 2)


def foreground(image: np.ndarray, alpha: np.ndarray, px_per_m: float) -> np.ndarray:
    """`image` with the background's share taken out of soft edges, and the person's colours carried on past them."""
    inner = cv2.erode(alpha, np.ones((3, 3))) ** 6
    near, behind = (spread_out(image, weights, 0.003 * px_per_m) for weights in (inner, (1 - alpha) ** 6))
    share = alpha[..., None]
    unmixed = near + share * (image - share * near - (1 - share) * behind)
    # An alpha that is a little too high would leave some wall in the hair, so edges keep only their own brightness.
    lighter = (np.log(unmixed.clip(0).sum(2) + 30) - np.log(near.sum(2) + 30)).clip(-0.35, 0.2)
    edge = (near + 10) * np.exp(lighter)[..., None] - 10
    return (edge + smoothstep(0.5, 0.95, inner)[..., None] * (image - edge)).clip(0, 255).astype(np.float32)


def _without_wall(
    image: np.ndarray, colours: np.ndarray, alpha: np.ndarray, hair: np.ndarray, px_per_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Colours and alpha, less the wall that shows through loose `hair`. Skin and cloth get a hard edge."""
    depths_m = distance_transform_edt(alpha > 0.5, 1 / px_per_m)
    near_edge, some = hair * smoothstep(0.035, 0.02, depths_m), np.s_[::4, ::4]
    own = usual_colour(colours[some].reshape(-1, 3), (hair * alpha)[some].ravel() ** 4)
    wall = spread_out(image.astype(np.float32), cv2.erode(1 - alpha, np.ones((5, 5))) ** 6, 0.006 * px_per_m)
    # Hair has highlights and shadows of its own, so a pixel must lean to the wall both in hue and in its levels.
    hues, wall_hues = ((tones(each) - tones(own))[..., 1:] for each in (colours, wall))
    by_hue = _share_of(hues, wall_hues, least=0.5)
    share = np.minimum(1.5 * _share_of(colours - own, wall - own, least=40), by_hue).clip(0, 1) * near_edge
    lighter = ((colours.mean(2) + 10) / (own.mean() + 10))[..., None]
    paler = 0.8 * smoothstep(0.9, 1.3, lighter) * smoothstep(70, 110, own.mean())  # as fair hair's lit wisps are
    tinted = (own + paler * (own.mean() - own) + 10) * lighter - 10  # black hair's hue is noise
    colours = colours + smoothstep(0.03, 0.18, share)[..., None] * (tinted - colours)
    alpha = hair * alpha * (1 - smoothstep(0.15, 0.9, share)) + (1 - hair) * smoothstep(0.35, 0.8, alpha)
    return colours.clip(0, 255).astype(np.float32), alpha.astype(np.float32)


def _share_of(offsets: np.ndarray, whole: np.ndarray, least: float) -> np.ndarray:
    """How far each of `offsets` goes along `whole`. A `whole` that is shorter than `least` tells little."""
    return (offsets * whole).sum(2) / (np.square(whole).sum(2) + least**2)


def spread_out(image: np.ndarray, weights: np.ndarray, sigma_px: float) -> np.ndarray:
    """The colours where `weights` are high, blurred and carried to every pixel."""
    if not (known := weights > 0.3).any():
        return image
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return cv2.GaussianBlur(blurred_within(image, weights, sigma_px)[*nearest], (0, 0), sigma_px)


def label_materials(
    colours: np.ndarray, alpha: np.ndarray, face: np.ndarray, bare: np.ndarray, px_per_m: float
) -> np.ndarray:
    """Each pixel's shares of hair, skin and cloth, from where it lies and what it looks like.

    `bare` is a picture of the template's coordinates on the bare bust. Each material's look is learnt from this
    picture, where that material is likeliest, and a random walker (Grady) keeps the borders on edges.
    """
    size, zoom = alpha.shape[::-1], min(_LABEL_PX_PER_M / px_per_m, 1.0)
    colours, alpha, face = (
        cv2.resize(each, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) for each in (colours, alpha, face)
    )
    bare, person = cv2.resize(bare, alpha.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), alpha > 0.4
    off_m, nearest = distance_transform_edt(bare[..., 3] < 0.5, 1 / (px_per_m * zoom), return_indices=True)
    places, looks = bare[*nearest][..., :3], tones(colours) * (0.8, 1, 1)
    places[..., :2] += np.dstack((np.indices(alpha.shape) - nearest)[::-1]) * (1, -1) / (px_per_m * zoom)
    priors, seeds = _expected(places, off_m, looks, person, face > 0.5)
    seen, priors, seeds = looks[person], priors[person], seeds[person] * alpha[person, None] ** 4
    likely = np.stack([likelihood(seen, seen, weights) for weights in seeds.T[:CLOTH]], 1)
    # Hair and bare skin may lie where clothes are expected.
    on_cloth = seeds[:, CLOTH] / (1 + 300 * likely.sum(1))
    likely = np.c_[likely, likelihood(seen, seen, on_cloth)]
    if places[person, 1].min(initial=0) > -0.21:  # a close-up may show no clothes at all
        priors[:, CLOTH] *= np.clip(3 * on_cloth.sum() / (seeds[:, CLOTH].sum() + 1e-6), 0.1, 1) ** 2
    energy = _edge_laplacian(looks, person)
    for again in (True, False):
        wanted = priors * (likely + 2e-4)
        wanted /= wanted.sum(1, keepdims=True)
        shares = smooth_field(energy, 0.004 + 0.05 * wanted.max(1) ** 8 + (priors.max(1) > 0.99), wanted).clip(0)
        if again:
            likely += np.stack([likelihood(seen, seen, weights**6) for weights in shares.T], 1)
    whole = np.zeros((*person.shape, 3), np.float32)
    whole[person] = shares**3 / (shares**3).sum(1, keepdims=True)
    return cv2.resize(whole[*distance_transform_edt(~person, return_distances=False, return_indices=True)], size)


def _expected(
    places: np.ndarray, off_m: np.ndarray, looks: np.ndarray, person: np.ndarray, face: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each material's prior by place, and where to learn its look. Both are (height, width, 3).

    `places` are on the template or beside it, and `off_m` is how far outside the bare bust a pixel is.
    """
    (x, y, _), scalp_m, beside = np.moveaxis(places, -1, 0), into_hair_m(places), smoothstep(0.002, 0.012, off_m)
    cheeks = face & ((y < -0.015) & (y > -0.06) | (y > 0.03) & (y < 0.045) & (np.abs(x) < 0.025))
    crown = person & ((scalp_m > 0.015) & (y > 0.03) | (y > 0.025) & (off_m > 0.008))
    # Hair can lie on a shoulder only if it passes the ear. Fair hair may look like skin, but no ear stands out so far.
    by_ear, locks = (y < 0.005) & (y > -0.06) & (off_m > 0.003), np.zeros(y.shape)
    skin_looks = looks[cheeks], np.ones(cheeks.sum())
    unlike_skin = 1 / (1 + 100 * likelihood(looks[crown], *skin_looks))  # a high forehead is on the crown too
    to_hair, to_skin = likelihood(looks[by_ear], looks[crown], unlike_skin), likelihood(looks[by_ear], *skin_looks)
    locks[by_ear] = person[by_ear] * np.maximum(to_skin < to_hair + 0.001, off_m[by_ear] > 0.03)
    passes = [
        (locks * (x * side > 0)).sum() / max((by_ear & (x * side > 0) & (off_m < 0.02)).sum(), 1) for side in (1, -1)
    ]
    hangs = smoothstep(0.3, 0.6, np.where(x > 0, *passes) + 0.15 * max(passes))

    middle, over_shoulder = smoothstep(0.065, 0.035, np.abs(x)) * (1 - beside), smoothstep(-0.18, -0.13, y)
    falling = hangs * (1 - 0.97 * middle) * (1 - 0.8 * smoothstep(-0.16, -0.3, y)) * (1 - 0.8 * (np.abs(x) > 0.18))
    hair = np.maximum(smoothstep(-0.04, 0.01, scalp_m) * (y > -0.03), falling + 0.3 * (y > -0.06) + 0.003)
    skin = 1 - 0.97 * smoothstep(0.0, 0.025, scalp_m) * smoothstep(0.005, 0.025, y)
    skin *= (1 - 0.95 * smoothstep(0.012, 0.026, off_m - 0.01 * (1 - hangs))) * (
        1 - 0.6 * smoothstep(-0.16, -0.22, y) * (1 - middle)
    )
    cloth = smoothstep(-0.05, -0.14, y) * (1 - 0.98 * hangs * over_shoulder) * (1 - 0.9 * middle * (y > -0.15))
    priors = np.dstack([hair, skin, cloth]) + 1e-4
    priors[face & (y < 0.02) & (np.abs(x) < 0.058)] = 1e-6, 1, 1e-6
    throat = ~face & (middle > 0.5) & (y < -0.1) & (y > -0.15)
    hues = looks[..., 1:] - np.median(looks[cheeks, 1:], axis=0) if cheeks.any() else 0 * looks[..., 1:]
    throat = throat * smoothstep(0.45, 0.25, np.linalg.norm(hues, axis=2))  # a collar may reach the chin
    on_hair = 0.5 * hangs * np.maximum(locks, beside * (y < -0.06) * (y > -0.11))
    on_hair[crown] = unlike_skin
    on_cloth = np.maximum(smoothstep(-0.15, -0.22, y), 0.3 * (1 - hangs) * beside * (y < -0.09))
    on_cloth = np.maximum(on_cloth, middle * (y < -0.12) * ~face * smoothstep(0.45, 0.7, np.linalg.norm(hues, axis=2)))
    return priors / priors.sum(2, keepdims=True), np.dstack([on_hair, cheeks + 0.4 * throat, on_cloth])


def likelihood(looks: np.ndarray, known: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A kernel density at each of `looks`, (n, 3), of the `known` ones with these `weights`."""
    if weights.sum() < 1e-3:
        return np.zeros(len(looks))
    chosen = np.searchsorted(weights.cumsum(), (np.arange(_SAMPLES) + 0.5) * weights.sum() / _SAMPLES)
    return (1 / np.square(np.square(1 + cdist(looks, known[chosen], "sqeuclidean") / 0.13**2))).mean(1)


def _edge_laplacian(looks: np.ndarray, person: np.ndarray) -> scipy.sparse.csr_array:
    """The Laplacian over the `person`'s pixels, whose ties are weak across a change of look."""
    index, seen = np.where(person, person.cumsum().reshape(person.shape) - 1, -1), looks[person]
    pairs = np.c_[[index[:-1].ravel(), index[1:].ravel()], [index[:, :-1].ravel(), index[:, 1:].ravel()]]
    first, second = pairs[:, pairs.min(0) >= 0]
    ties = np.exp(-np.square(seen[first] - seen[second]).sum(1) / 0.08**2) + 0.004
    edges = scipy.sparse.csr_array((ties, (first, second)), (len(seen),) * 2)
    return scipy.sparse.diags_array((edges + edges.T).sum(1)) - edges - edges.T
