"""An avatar as a head to wear a simulated headset, and the expressions that it was filmed with."""

import cv2
import numpy as np

from ...models.face.arkit import gazes
from ...models.face.decoder import FaceDecoder
from ...models.headset.reader import MIRRORS, MOUTH_CAMERA, local_frame
from ...scene.avatar import DETAIL_SIZE, Avatar
from ...scene.errors import VisavisError
from ...scene.face import landmarks as where
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_SIZE
from ..common.template import EYES, Part, load_template
from ..enrolment.appearance.regions import INSIDE
from ..enrolment.geometry.long_hair import HAIR_FACES
from .patches import FLESH, TEETH, Sitter, cut_patch, grey_skin

_LID_OUTLINES = [
    [inner, upper[4], upper[2], outer, inner, lower[4], lower[2], outer]
    for (outer, inner), upper, lower in zip(where.EYE_CORNERS, where.UPPER_LIDS, where.LOWER_LIDS, strict=True)
]
_OUTLINES = [*_LID_OUTLINES, [78, 81, 311, 308, 78, 178, 402, 308]]
_VIEW_SPREAD = 0.1


def filmed_latents(avatar: Avatar, made_up: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many latents as `made_up`, (N, LATENT_SIZE), each with a mouth and an eye like those in the avatar's video.

    An avatar keeps no keyframes, but its texture's radial units lie on some, region by region. What those leave open
    follows the made-up expressions.
    """
    maps, centres = (avatar.look.decoder[name].astype(np.float64) for name in ("region_maps", "region_centres"))
    spread = np.diag(np.r_[np.full(LATENT_SIZE, 0.1), _VIEW_SPREAD**2, _VIEW_SPREAD**2])
    spread[:LATENT_SIZE, :LATENT_SIZE] += made_up.T @ made_up / len(made_up)
    latents = np.empty_like(made_up)
    for eye in range(2):
        share = latents[eye::2]
        pairs = centres[[INSIDE, eye]][np.arange(2), rng.integers(centres.shape[1], size=(2, len(share), 2))]
        local = (pairs[0] + rng.uniform(-0.1, 0.5, (len(share), 2, 1)) * (pairs[1] - pairs[0])).reshape(len(share), -1)
        both = np.c_[maps[INSIDE], maps[eye]]
        gain = np.linalg.solve(both.T @ spread @ both + 1e-3 * np.eye(both.shape[1]), both.T @ spread)
        share[:] = (local @ gain)[:, :-2]
    return latents


class AvatarSitters:
    def __init__(self, avatar: Avatar) -> None:
        self._avatar, look, parts = avatar, avatar.look, load_template().face_part
        if len(look.faces) == len(parts) + HAIR_FACES:
            parts = np.pad(parts, (0, HAIR_FACES), constant_values=Part.HAIR)
        if avatar.worn or len(parts) != len(look.faces):
            raise VisavisError(f"{avatar.name}: only an avatar that `visavis enroll` made can be adapted to")
        decoder, count, marks = look.decoder, len(look.uvs), avatar.landmarks
        self._rest = np.r_[decoder["mesh_rest"], marks["rest"]]
        self._decoder, surface = FaceDecoder(look), np.zeros((len(self._rest), 3), np.float32)
        surface[:count, :2] = look.uvs
        surface[look.faces[parts != Part.SKIN], 2] = FLESH
        surface[look.faces[np.isin(parts, (Part.UPPER_TEETH, Part.LOWER_TEETH))], 2] = TEETH
        on_face = np.linalg.norm(decoder["mesh_rest"] - marks["rest"][where.CHEEKS, None], axis=2).argmin(1)
        still = cv2.resize(look.texture, (DETAIL_SIZE, DETAIL_SIZE), interpolation=cv2.INTER_AREA)
        self._skin, self._still = grey_skin(still, look.uvs[on_face]), cv2.cvtColor(still, cv2.COLOR_RGB2GRAY)
        gaping = self._decoded(0.5 * avatar.arkit[ARKIT_NAMES.index("jawOpen")], np.zeros(2))[0]
        bare = look.faces[parts != Part.HAIR]
        self._patches = {
            lit: [cut_patch(i, faces, surface, gaping, count + np.array(o), lit) for i, o in enumerate(_OUTLINES)]
            for lit, faces in ((True, look.faces[~np.isin(parts, (Part.TORSO, Part.HAIR, *EYES))]), (False, bare))
        }
        balls = [look.faces[parts == part][0, 0] for part in EYES]
        self._balls = np.c_[decoder["orbit_centres"][balls], decoder["orbit_radii"][balls, 0]]

    def of(self, latents: np.ndarray, lit: bool, rng: np.random.Generator) -> list[Sitter]:
        """For `latents`, (N, LATENT_SIZE): `lit` afresh by the headset's lamps, or else as the avatar was filmed."""
        yaw, pitch = np.moveaxis(gazes(self._avatar, latents) - gazes(self._avatar, 0 * latents[0]), -1, 0)
        toward = np.stack([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)], -1)
        views = rng.normal(0, _VIEW_SPREAD / 2, (len(latents), 2))
        shapes, filmed = (np.array(each) for each in zip(*map(self._decoded, latents, views), strict=True))
        sitters, larger_mm = [], rng.uniform(0, 5)  # a video does not tell the size of the eyeballs
        for camera, patch in enumerate(self._patches[lit]):
            origin, unit_m = local_frame(self._avatar.landmarks["rest"], camera)
            to_mm, more = 1000 * MIRRORS[camera], {} if lit else {"filmed": filmed}
            if lit and camera != MOUTH_CAMERA:
                ball = self._balls[camera] * np.r_[to_mm, 1000] + larger_mm * np.array([0, 0, -1, 1])
                more = {"ball": ball, "gazes": toward[:, camera] * MIRRORS[camera]}
            rest, moved = self._rest[patch.source] * to_mm, shapes[:, patch.source] * to_mm
            sitters.append(Sitter(patch, rest, moved, 1000 * origin, 1000 * unit_m, self._skin, **more))
        return sitters

    def _decoded(self, latent: np.ndarray, aside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vertices with the landmarks after them, and the texture in grey."""
        marks = self._avatar.landmarks
        surface = self._decoder.decode(latent, np.r_[self._avatar.look.decoder["view_range"][1] + aside, 1])
        grey = cv2.addWeighted(self._still, 1, cv2.cvtColor(surface.detail, cv2.COLOR_RGB2GRAY), 2, -256)
        moved = marks["rest"] + np.tensordot(latent, marks["basis"][:LATENT_SIZE], 1)
        return np.r_[surface.vertices, moved], grey[..., None]
