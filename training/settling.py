"""Poses the keyframes as driving will, by landmarks and then by pixels, and teaches the mesh what is left."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..models.face.fit import Fitted
from ..models.face.pixel_fit import PixelFit
from ..models.face.relief import Relief
from ..scene.avatar import Arrays, Avatar
from ..scene.bust import view_direction
from ..scene.presence import LATENT_SIZE, SHAPE_SIZE
from .alignment import taught
from .mesh_decoder import MeshDecoder
from .probes import Probes
from .unwrap import PosedFrame

_STEPS = 4  # a keyframe has no frame before it to start from


@dataclass(frozen=True, eq=False)
class Settled:
    mesh: MeshDecoder
    fits: list[Fitted]
    probes: Arrays = field(default_factory=dict)
    nuance_mm: np.ndarray = field(default_factory=lambda: np.zeros(LATENT_SIZE - SHAPE_SIZE))

    def codes(self) -> np.ndarray:
        views = [view_direction(fit.head) for fit in self.fits]
        return self.mesh.codes(np.array([fit.latent for fit in self.fits]), np.array(views))


def settle(avatar: Avatar, start: Settled, frames: list[PosedFrame], rounds: int) -> Settled:
    """From fits to landmarks, for `frames` whose meshes lie on their pixels."""
    reliefs = [Relief(frame.keyframe.face(), frame.keyframe.source_camera) for frame in frames]
    probes, mesh = Probes(start.mesh, frames, reliefs), start.mesh

    def fitted() -> Settled:
        arrays, fits = probes.arrays(mesh), []
        pixels = PixelFit(replace(avatar, probes=arrays))
        for relief, fit in zip(reliefs, start.fits, strict=True):
            pixels.forget()
            fits.append(pixels.corrected(relief, fit, pixels.correction(relief, fit, _STEPS), 1.0))
        return Settled(mesh, fits, arrays, probes.nuance_mm)

    settled = fitted()
    for _ in range(rounds):
        mesh = taught(mesh, settled.codes(), [fit.head for fit in settled.fits], frames)
        settled = fitted()
    probes.learn_nuance(mesh, settled.codes(), [fit.head for fit in settled.fits], reliefs)
    return fitted()
