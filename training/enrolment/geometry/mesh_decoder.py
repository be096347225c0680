"""The decoder's mesh branch during enrolment, on the template's own vertices."""

import functools
from dataclasses import dataclass

import numpy as np
import torch

from ....models.face.networks import hold_eyes, with_view
from ....scene.avatar import Look
from ...common.template import EYES, Part, Template
from .body import sized_figure

_LID_THICKNESS_M = 0.0004
_FINEST_M = 2.0**-17  # finer steps show nothing, and do not compress


@dataclass(frozen=True, eq=False)
class MeshDecoder:
    template: Template
    rest: np.ndarray  # (V, 3)
    basis: np.ndarray  # (LATENT_SIZE + 2, V, 3): by the latent, then by the view
    view_range: np.ndarray
    viewer_share: float = 0.0  # 1 if the views are those of several cameras

    def codes(self, latents: np.ndarray, views: np.ndarray) -> np.ndarray:
        """The coefficients of `basis`, (N, LATENT_SIZE + 2), for each latent and view direction."""
        latent, view, limits = (torch.tensor(a, dtype=torch.float32) for a in (latents, views, self.view_range))
        return with_view({"view_range": limits}, latent, view).numpy()

    def meshes(self, codes: np.ndarray, moves: np.ndarray | float = 0.0) -> np.ndarray:
        """The decoded vertices, (N, V, 3), shifted by `moves` before the eyes are made round."""
        vertices = torch.from_numpy(self.rest + np.tensordot(codes, self.basis, 1) + moves)
        return hold_eyes({name: torch.from_numpy(array) for name, array in self._orbits.items()}, vertices).numpy()

    def look(self, height_m: float | None = None) -> Look:
        """An avatar's `Look` with this mesh, cut along the atlas's seams, and a body, but no texture yet."""
        template = self.template
        faces, vertex, uv = template.seams
        decoder = {name: array[vertex] for name, array in (self._orbits | {"mesh_rest": self.rest}).items()}
        basis = np.round(self.basis[:, vertex].reshape(len(self.basis), -1) / _FINEST_M) * _FINEST_M
        decoder["viewer_share"] = np.array([self.viewer_share], np.float32)
        return Look(
            faces=faces,
            uvs=template.uvs[uv],
            texture=np.zeros((1, 1, 3), np.uint8),
            tiles=np.zeros(0, np.int32),
            decoder=decoder | {"mesh_basis": basis, "view_range": self.view_range},
            figure=sized_figure(template, self.rest, height_m),
        )

    @functools.cached_property
    def _orbits(self) -> dict[str, np.ndarray]:
        """Each vertex's eye centre, and the least and greatest distance that it may keep from it."""
        rest = self.rest
        centres, radii = np.zeros_like(rest), np.tile(np.array([0, 1000], np.float32), (len(rest), 1))
        for part in EYES:
            ball = self.template.vertices_of(part)
            centre = np.linalg.lstsq(np.c_[2 * rest[ball], np.ones(ball.sum())], (rest[ball] ** 2).sum(1))[0][:3]
            distances = np.linalg.norm(rest - centre, axis=1)
            radius = np.median(distances[ball])
            lids = self.template.vertices_of(Part.SKIN) & (distances < 2.2 * radius) & (rest[:, 0] * centre[0] > 0)
            centres[ball | lids], radii[ball], radii[lids, 0] = centre, radius, radius + _LID_THICKNESS_M
        return {"orbit_centres": centres, "orbit_radii": radii}
