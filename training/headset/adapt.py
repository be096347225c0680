"""`visavis headset adapt`: fine-tunes the headset's prior on simulated headset views of one avatar."""

from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from ...models.face.arkit import gazes
from ...models.face.decoder import FaceDecoder
from ...models.face.prior import FlowPrior
from ...models.headset.fit import glances, landmark_moves, shape_latents, shipped_prior, with_gaze
from ...models.headset.reader import FEATURES, MIRRORS, MOUTH_CAMERA, READERS, local_frame, observed
from ...models.headset.skin import ContrastModel, Sampler, SkinPoints
from ...scene.avatar import DETAIL_SIZE, Arrays, Avatar
from ...scene.errors import VisavisError
from ...scene.face import landmarks as where
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_SIZE, SHAPE_SIZE
from ...scene.progress import Progress
from ..common.flow_prior import Kind, train_prior
from ..common.template import EYES, Part, load_template
from ..enrolment.appearance.regions import INSIDE
from .cameras import SimulatedCamera
from .drawing import HeadsetRenderer
from .filming import CODE_NOISE_MM, FRAMES, batches_of, expressions, read_sessions, simulate
from .heads import FLESH, TEETH, HeadRegion, Patch, as_shown, grey_skin

_LID_OUTLINES = [
    [inner, upper[4], upper[2], outer, inner, lower[4], lower[2], outer]
    for (outer, inner), upper, lower in zip(where.EYE_CORNERS, where.UPPER_LIDS, where.LOWER_LIDS, strict=True)
]
_OUTLINES = [*_LID_OUTLINES, [78, 81, 311, 308, 78, 178, 402, 308]]
_VIEW_SPREAD = 0.1
_CENTRES, _RIDGE = 128, 0.03
_DISTANCE_MM, _SPANS_MM = 500.0, (56, 56, 110)
SESSIONS = 300
_STEPS, _RATE, _LOOKS = 400, 2e-3, 320
_TRAITS = 64  # of the mouth's features, which tell how this face looks and so are of use only once it is known
_GAZE_DOUBT_RAD = 0.025
_MOUNTS = {"wide": 0.2, "usual": 0.4, "distant": 0.4}


def filmed_latents(avatar: Avatar, made_up: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many latents as `made_up`, each with a mouth and an eye like some that the avatar's video showed.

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


_LONG_HAIR_FACES = 784  # what a version 1 avatar with long hair has after the template's


class AvatarHead:
    def __init__(self, avatar: Avatar) -> None:
        self._avatar, look, parts = avatar, avatar.look, load_template().face_part
        if len(look.faces) == len(parts) + _LONG_HAIR_FACES:
            look = replace(look, faces=look.faces[: len(parts)])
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
        self._patches = {
            lit: [Patch(i, faces, surface, gaping, count + np.array(o), lit) for i, o in enumerate(_OUTLINES)]
            for lit, faces in ((True, look.faces[~np.isin(parts, (Part.TORSO, *EYES))]), (False, look.faces))
        }
        balls = [look.faces[parts == part][0, 0] for part in EYES]
        self._balls = np.c_[decoder["orbit_centres"][balls], decoder["orbit_radii"][balls, 0]]

    def of(self, latents: np.ndarray, lit: bool, rng: np.random.Generator) -> list[HeadRegion]:
        """Each camera's region of the avatar for `latents`: `lit` by the headset's lamps, or else as it was filmed."""
        yaw, pitch = np.moveaxis(gazes(self._avatar, latents) - gazes(self._avatar, 0 * latents[0]), -1, 0)
        toward = np.stack([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)], -1)
        views = rng.normal(0, _VIEW_SPREAD / 2, (len(latents), 2))
        shapes, filmed = (np.array(each) for each in zip(*map(self._decoded, latents, views), strict=True))
        regions, larger_mm = [], rng.uniform(0, 5)  # a video does not tell the size of the eyeballs
        for camera, patch in enumerate(self._patches[lit]):
            origin, unit_m = local_frame(self._avatar.landmarks["rest"], camera)
            to_mm, more = 1000 * MIRRORS[camera], {} if lit else {"filmed": filmed}
            if lit and camera != MOUTH_CAMERA:
                ball = self._balls[camera] * np.r_[to_mm, 1000] + larger_mm * np.array([0, 0, -1, 1])
                more = {"ball": ball, "gazes": toward[:, camera] * MIRRORS[camera]}
            rest, moved = self._rest[patch.source] * to_mm, shapes[:, patch.source] * to_mm
            regions.append(HeadRegion(patch, rest, moved, 1000 * origin, 1000 * unit_m, self._skin, **more))
        return regions

    def _decoded(self, latent: np.ndarray, aside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decode one latent to the vertices followed by the landmarks, and the texture in grey."""
        marks = self._avatar.landmarks
        surface = self._decoder.decode(latent, np.r_[self._avatar.look.decoder["view_range"][1] + aside, 1])
        grey = cv2.addWeighted(self._still, 1, cv2.cvtColor(surface.detail, cv2.COLOR_RGB2GRAY), 2, -256)
        moved = marks["rest"] + np.tensordot(latent, marks["basis"][:LATENT_SIZE], 1)
        return np.r_[surface.vertices, moved], grey[..., None]


def fit_likeness(avatar: Avatar, head: AvatarHead, latents: np.ndarray) -> dict[str, np.ndarray]:
    """Learn how each camera's patch of the avatar looks for a latent. Gives the arrays that `ContrastModel` holds."""
    rng, renderer, arrays = np.random.default_rng(0), HeadsetRenderer(), dict[str, np.ndarray]()
    for camera, region in enumerate(head.of(latents, False, rng)):
        ahead = RigidPose(np.eye(3), region.origin + np.array([0, 0, _DISTANCE_MM]))
        device = SimulatedCamera(ahead, 2 * _DISTANCE_MM / _SPANS_MM[camera], 0.0, np.zeros((2, 3)), {}, 0)
        skin = SkinPoints.of(avatar, camera)
        sampler, seen = Sampler(camera, READERS[camera].side_px, device.placement(region).astype(np.float32)), []
        pictures = renderer.pictures(region, [device] * len(latents), READERS[camera].side_px, rng)
        for picture, latent in zip(pictures, latents, strict=True):
            sampler.take(picture)
            seen.append(sampler.at(skin.at(latent))[0][0])
        likeness = _radial_fit(skin, latents, np.array(seen))
        arrays |= {f"{name}_{camera}": array.astype(np.float32) for name, array in asdict(likeness).items()}
    renderer.release()
    return arrays


def _radial_fit(skin: SkinPoints, latents: np.ndarray, seen: np.ndarray) -> ContrastModel:
    """Kernel ridge regression from `latents` to the skin values `seen`, with the first _CENTRES as centres."""
    moves = skin.basis[..., :2].reshape(LATENT_SIZE, -1).astype(np.float64)
    metric = np.linalg.cholesky(moves @ moves.T + 1e-6 * np.eye(LATENT_SIZE))
    metric /= np.sqrt((latents @ metric).var(0).sum())
    places, usual = latents @ metric, seen.mean(0)
    units = np.exp(-0.5 * cdist(places, places[:_CENTRES], "sqeuclidean"))
    cost = _RIDGE * (units[:_CENTRES] + 0.03 * np.eye(units.shape[1]))
    weights = np.linalg.solve(units.T @ units + cost, units.T @ (seen - usual))
    return ContrastModel(metric, places[:_CENTRES], usual, weights)


class Adaptation:
    """Training data for one avatar: simulated sessions, as the readers see them. Making it is most of the work."""

    def __init__(
        self, avatar: Avatar, folder: Path | None = None, progress: Progress = lambda *_: None, sessions: int = SESSIONS
    ) -> None:
        rng, shipped, head = np.random.default_rng(0), shipped_prior(avatar, folder), AvatarHead(avatar)
        made_up = as_shown(expressions(sessions, rng)) @ shape_latents(avatar, shipped["moves"])
        filmed = filmed_latents(avatar, made_up.reshape(-1, LATENT_SIZE), rng).reshape(made_up.shape)
        lit = np.arange(sessions) % 5 < 2
        latents = np.where(rng.random((sessions, FRAMES, 1)) < np.where(lit, 0.3, 0.7)[:, None, None], filmed, made_up)
        latents[:, 0] = filmed[:, 0] * rng.uniform(-0.3, 0.6, (sessions, 1)).clip(0)  # nobody rests exactly

        def regions_of(session: int) -> list[HeadRegion]:
            return head.of(latents[session], lit[session], rng)

        with threadpool_limits(1):
            drawn = simulate(regions_of, sessions, rng, lambda share: progress("Rendering", 0.6 * share), _MOUNTS)
            progress("Training", 0.6)
            looks = rng.permutation(latents[~lit, 1:].reshape(-1, LATENT_SIZE))[:_LOOKS]
            self._likeness = fit_likeness(avatar, head, looks)
            *eyes, mouth = read_sessions(drawn, [*range(sessions)] * 2, rng, folder, harshest=0.7)
            self._traits = _whitening(mouth[:, -FEATURES:])
            taught = _with_pretrained_gaze(avatar, shipped, [*eyes, mouth], np.concatenate([*latents] * 2), rng)
        # The prior's space is turned onto the avatar's whole latent, as near to where it was as can be.
        moves = landmark_moves(avatar).astype(np.float64)
        metric = np.linalg.cholesky(moves @ moves.T + 1e-4 * np.eye(LATENT_SIZE))
        left, _, right = np.linalg.svd(shipped["to_latent"] @ metric)
        self._to_latent = (left @ right @ np.linalg.inv(metric)).astype(np.float32)
        outputs = [*eyes, np.c_[mouth[:, :-FEATURES], mouth[:, -FEATURES:] @ self._traits]]
        self._batches = batches_of(outputs, taught @ np.linalg.inv(self._to_latent))
        self._to_latent[:, SHAPE_SIZE:] = 0  # the mouth code moves nothing, so the least error in it would be huge

    def adapted(self, prior: Arrays, kind: Kind = Kind.FLOW) -> dict[str, np.ndarray]:
        torch.set_num_threads(1)
        start = {**prior, **{name: np.pad(prior[name], ((0, _TRAITS), (0, 0))) for name in ("hidden", "direct")}}
        start["summary"] = np.eye(len(start["hidden"]))
        trained = train_prior(start, self._batches, CODE_NOISE_MM, _STEPS, _RATE, kind) | self._likeness
        return trained | {"summary": block_diag(prior["summary"], self._traits), "to_latent": self._to_latent}


def _with_pretrained_gaze(
    avatar: Avatar, shipped: Arrays, outputs: list[np.ndarray], latents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`latents` with the shipped prior's gaze: painted irises follow only filmed glances, and teach gaze badly."""
    prior, rows = FlowPrior(shipped, shipped), observed(outputs, np.ones((len(latents), len(outputs))))[:, :-FEATURES]
    guesses = np.array([prior.given(row).at(np.zeros(LATENT_SIZE, np.float32))[0] for row in rows])
    doubt = rng.normal(0, _GAZE_DOUBT_RAD, (len(latents), 1, 2))
    return with_gaze(avatar, latents, glances(avatar, guesses @ shipped["to_latent"]) + doubt)


def _whitening(features: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    return (0.3 * axes / np.sqrt(variances + 1e-3 * variances[-1]))[:, -_TRAITS:]
