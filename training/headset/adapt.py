"""Adapts the headset's prior to one avatar, on simulated views of that avatar."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ...models.face.arkit import gazes
from ...models.face.headset_fit import landmark_moves, shape_latents, shipped_prior
from ...models.face.headset_views import MIRRORS, local_frame
from ...scene import landmarks as where
from ...scene.arkit import ARKIT_NAMES
from ...scene.avatar import Arrays, Avatar
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE
from ..flow_prior import Kind, train_prior
from ..regions import INSIDE
from ..template.value import TEETH, Part, load_template
from . import shaders
from .labels import as_shown
from .patches import MOUTH_CAMERA, Sitter, cut_patch, grey_skin
from .priors import CODE_NOISE_MM, batches_of, read_sessions
from .sessions import FRAMES, expressions, simulate

SESSIONS = 500
_STEPS, _RATE = 300, 1e-3
_FILMED_SHARE = 0.4
_ABOVE_THE_NOSE = np.array([name.startswith(("eye", "brow")) for name in ARKIT_NAMES])
_OUTLINES = [
    *(
        [inner, upper[4], upper[2], outer, inner, lower[4], lower[2], outer]
        for (outer, inner), upper, lower in zip(where.EYE_CORNERS, where.UPPER_LIDS, where.LOWER_LIDS, strict=True)
    ),
    [78, 81, 311, 308, 78, 178, 402, 308],
]


class Adaptation:
    """Renders the avatar and reads the pictures, which is most of the work."""

    def __init__(
        self,
        avatar: Avatar,
        weights_folder: Path | None = None,
        progress: Callable[[str, float], None] = lambda stage, share: None,
        sessions: int = SESSIONS,
    ) -> None:
        rng, shipped = np.random.default_rng(0), shipped_prior(avatar, weights_folder)
        shapes, weights = shape_latents(avatar, shipped["moves"]), as_shown(expressions(sessions, rng))
        filmed = _filmed_mouths(avatar)[
            rng.integers(len(avatar.look.decoder["region_centres"][INSIDE]), size=(2, sessions, FRAMES))
        ]
        mixed = filmed[0] + rng.uniform(0, 0.5, (sessions, FRAMES, 1)) * (filmed[1] - filmed[0])
        is_filmed = (rng.random((sessions, FRAMES, 1)) < _FILMED_SHARE) & (np.arange(FRAMES) > 0)[:, None]
        latents = np.where(is_filmed, mixed + (weights * _ABOVE_THE_NOSE) @ shapes, weights @ shapes).astype(np.float32)
        sitters = _Sitters(avatar)
        with threadpool_limits(1):
            drawn = simulate(lambda i: sitters.of(latents[i]), sessions, rng, lambda s: progress("Rendering", 0.8 * s))
            progress("Training", 0.8)
            said = read_sessions(drawn, [*range(sessions)] * 2, rng, weights_folder)
        # The prior's space is turned onto the avatar's whole latent, as near to where it was as can be.
        moves = landmark_moves(avatar).astype(np.float64)
        metric = np.linalg.cholesky(moves @ moves.T + 1e-4 * np.eye(LATENT_SIZE))
        left, _, right = np.linalg.svd(shipped["to_latent"] @ metric)
        self._to_latent = (left @ right @ np.linalg.inv(metric)).astype(np.float32)
        codes = latents.reshape(-1, LATENT_SIZE) @ np.linalg.inv(self._to_latent)
        self._batches = batches_of(said, np.tile(codes, (2, 1)))

    def adapted(self, prior: Arrays, kind: Kind = Kind.FLOW) -> dict[str, np.ndarray]:
        torch.set_num_threads(1)
        trained = train_prior(prior, self._batches, CODE_NOISE_MM, _STEPS, _RATE, kind)
        return {**prior, **trained, "to_latent": self._to_latent}


def _filmed_mouths(avatar: Avatar) -> np.ndarray:
    """The least motion, (centres, LATENT_SIZE), that gives each mouth that the texture's radial units remember."""
    maps, centres = (avatar.look.decoder[name][INSIDE].astype(np.float64) for name in ("region_maps", "region_centres"))
    moves = landmark_moves(avatar)
    cost = np.diag(np.r_[np.full(LATENT_SIZE, 1e-4), 1, 1])
    cost[:LATENT_SIZE, :LATENT_SIZE] += moves @ moves.T
    cheapest = np.linalg.solve(cost, maps)
    gram = maps.T @ cheapest
    return (centres @ np.linalg.solve(gram + 1e-3 * np.trace(gram) / len(gram) * np.eye(len(gram)), cheapest.T))[
        :, :LATENT_SIZE
    ]


class _Sitters:
    def __init__(self, avatar: Avatar) -> None:
        self._avatar, look, parts = avatar, avatar.look, load_template().face_part
        if len(parts) != len(look.faces):
            raise VisavisError(f"{avatar.name}: only an avatar that `visavis enroll` made can be adapted to")
        decoder, count = look.decoder, len(look.uvs)
        rest = np.r_[decoder["mesh_rest"], avatar.landmarks["rest"]]
        basis = np.concatenate([decoder["mesh_basis"].reshape(-1, count, 3), avatar.landmarks["basis"]], 1)[
            :LATENT_SIZE
        ]
        surface = np.zeros((len(rest), 3), np.float32)
        surface[:count, :2] = look.uvs
        surface[look.faces[parts != Part.SKIN], 2] = shaders.FLESH
        surface[look.faces[np.isin(parts, TEETH)], 2] = shaders.TEETH
        faces = look.faces[~np.isin(parts, (Part.TORSO, Part.LEFT_EYE, Part.RIGHT_EYE))]
        gaping = rest + np.tensordot(0.5 * avatar.arkit[ARKIT_NAMES.index("jawOpen")], basis, 1)
        self._patches = [cut_patch(i, faces, surface, gaping, count + np.array(o)) for i, o in enumerate(_OUTLINES)]
        self._shapes = [(rest[patch.source], np.ascontiguousarray(basis[:, patch.source])) for patch in self._patches]
        on_face = np.linalg.norm(decoder["mesh_rest"] - avatar.landmarks["rest"][where.CHEEKS, None], axis=2).argmin(1)
        self._skin = grey_skin(look.texture, look.uvs[on_face])
        balls = [look.faces[parts == part][0, 0] for part in (Part.LEFT_EYE, Part.RIGHT_EYE)]
        self._balls = np.c_[decoder["orbit_centres"][balls], decoder["orbit_radii"][balls, 0]]

    def of(self, latents: np.ndarray) -> list[Sitter]:
        yaw, pitch = np.moveaxis(gazes(self._avatar, latents) - gazes(self._avatar, 0 * latents[0]), -1, 0)
        toward = np.stack([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)], -1)
        sitters = []
        for camera, (patch, (rest, basis)) in enumerate(zip(self._patches, self._shapes, strict=True)):
            origin, unit_m = local_frame(self._avatar.landmarks["rest"], camera)
            to_mm, eye = 1000 * MIRRORS[camera], {}
            if camera != MOUTH_CAMERA:
                eye = {"ball": self._balls[camera] * np.r_[to_mm, 1000], "gazes": toward[:, camera] * MIRRORS[camera]}
            moved = rest + np.tensordot(latents, basis, 1)
            sitters.append(Sitter(patch, rest * to_mm, moved * to_mm, 1000 * origin, 1000 * unit_m, self._skin, **eye))
        return sitters
