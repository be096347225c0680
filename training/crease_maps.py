"""Bakes `assets/creases.npz`: how each group of ARKit shapes shades the skin, on average over the studio's subjects.

The shading follows from their geometry alone: the normals under a soft light from above, the light that folds hide
from each other, and wrinkles across the direction in which the skin is squeezed.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from ..scene.camera import Camera
from ..scene.face.landmarks import EYE_RIMS, IRISES, LIP_RIM
from ..scene.mesh import smoothstep, vertex_normals
from ..scene.storage.containers import load_npz, save_npz
from ..scene.storage.files import asset
from .common.meshes import vertex_areas
from .common.rasterise import in_picture
from .common.template import load_template, weights_of
from .enrolment.appearance.regions import GROUPS, MAP_CENTRE_M, MAP_PIXEL_M, MAP_SIZE, MAP_STEP
from .studio.head import StudioHead

_LIGHT = np.array([0.0, 0.5, 0.866])
_DIRECT = 0.7  # the share of the light that comes from there; the rest comes from all round
_OCCLUDER_M, _OCCLUSION = 0.014, 1.6
_GAMMA = 2.2
_DIRECTIONS = 12
_ABOVE_LIP = [0, 37, 267, 164, 167, 393]  # landmarks
_WRINKLE_DEPTH, _FOLD_DEPTH, _FOLD_M = 0.09, 0.8, 0.004


def _shading(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The logarithm of each vertex's brightness, as a picture encodes it: direct light, less ambient occlusion."""
    normals, areas = vertex_normals(vertices, faces), vertex_areas(vertices, faces)
    first, second = KDTree(vertices).query_pairs(_OCCLUDER_M, output_type="ndarray").T
    ray = vertices[second] - vertices[first]
    squared = (ray * ray).sum(1) + 1e-9
    # The form factor between two small discs, fading out with distance.
    form = (ray * normals[first]).sum(1).clip(0) * (-ray * normals[second]).sum(1).clip(0) / squared
    form *= (1 - squared / _OCCLUDER_M**2) / (np.pi * squared + areas[first] + areas[second])
    hidden = sum(np.bincount(own, form * areas[other], len(areas)) for own, other in ((first, second), (second, first)))
    return (np.log(1 - _DIRECT + _DIRECT * (normals @ _LIGHT).clip(0)) - _OCCLUSION * hidden) / _GAMMA


def _squeeze(rest: np.ndarray, moved: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Skin compression at each vertex, (V, 2): the share it shortens by, times cos and sin of twice the direction."""
    before, after = (points[faces[:, 1:]] - points[faces[:, :1]] for points in (rest, moved))
    plane, sides = np.linalg.qr(before.mT)
    stretch = after.mT @ np.linalg.pinv(sides)
    squares, axes = np.linalg.eigh(stretch.mT @ stretch)
    x, y, _ = (plane @ axes[..., :1])[..., 0].T
    doubled = (1 - np.sqrt(squares[:, 0].clip(0, 1))) * np.exp(2j * np.arctan2(y, x))
    sums = [np.bincount(faces.ravel(), part.repeat(3)) for part in (doubled.real, doubled.imag)]
    return (sums / np.bincount(faces.ravel())).T


def _wrinkles(squeeze: np.ndarray, spacing_m: float, rng: np.random.Generator) -> np.ndarray:
    """Narrow furrows between broad ridges, across a map of `squeeze`, (size, size, 2)."""
    doubled = cv2.GaussianBlur(squeeze, (0, 0), 0.003 / MAP_PIXEL_M) @ np.array([1, 1j])
    down, across = np.meshgrid(*[np.fft.fftfreq(MAP_SIZE, MAP_PIXEL_M / spacing_m)] * 2, indexing="ij")
    waves = rng.standard_normal(doubled.shape) + 0j
    # Noise that is filtered again and again along the local direction settles into lines, as a fingerprint does.
    for _ in range(5):
        spectrum, waves = np.fft.fft2(np.cos(np.angle(waves)) + 0.01 * rng.standard_normal(waves.shape)), 0 * waves
        for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
            along = (across - 1j * down) * np.exp(-1j * angle)
            band = np.exp(-(((np.abs(along.real) - 1) / 0.35) ** 2) - (along.imag / 0.22) ** 2)
            waves += np.fft.ifft2(spectrum * band).real * np.exp(6 * np.cos(np.angle(doubled) - 2 * angle))
        energy = cv2.GaussianBlur(waves.real**2, (0, 0), 0.5 * spacing_m / MAP_PIXEL_M)
        waves = np.exp(1j * np.arccos((waves.real / np.sqrt(2 * energy)).clip(-1, 1)))
    furrows = ((1 + waves.real) / 2) ** 4
    return (furrows.mean() - furrows) * smoothstep(0.05, 0.25, np.abs(doubled))


def _drawn(faces: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A map of per-vertex `values`, (V, 3), seen from straight ahead with the vertices at `places`."""
    camera = Camera(MAP_SIZE, MAP_SIZE, 0.2 / MAP_PIXEL_M, (MAP_SIZE / 2, MAP_SIZE / 2))
    flattened = (places - (*MAP_CENTRE_M, 0)) * (1, 1, 0.01) - (0, 0, 0.2)
    return in_picture(faces, flattened, values, camera)[..., :3]


def bake(folder: Path) -> np.ndarray:
    """The logarithm of the ratio by which each of GROUPS, in full, changes the skin: (groups, size, size)."""
    template, rng = load_template(), np.random.default_rng(0)
    anchors, subjects = template.landmarks, load_npz(folder / "identity_coefficients.npz")
    sums, used = np.zeros((len(GROUPS), MAP_SIZE, MAP_SIZE, 3), np.float32), np.arange(IRISES.min())
    for subject in subjects:
        head = StudioHead(folder, subject)
        own, faces = np.unique(head.faces[head.part("face")], return_inverse=True)
        faces, rest, landmarks = faces.reshape(-1, 3), head.rest[own], head.at_landmarks(head.rest)
        places = rest + RBFInterpolator(landmarks[used], (anchors - landmarks)[used], smoothing=1e-4)(rest)
        # Lids and lips roll in and out of view, which the mesh and the painted mouth already show.
        free = smoothstep(0.002, 0.008, KDTree(landmarks[np.r_[EYE_RIMS.ravel(), LIP_RIM]]).query(rest)[0])
        free *= smoothstep(-0.075, -0.045, places[:, 2])
        # So does the skin above the lip, where any shade looks like a moustache.
        free *= 1 - 0.85 * smoothstep(0.018, 0.006, KDTree(landmarks[_ABOVE_LIP]).query(rest)[0])
        resting = _shading(rest, faces)
        for total, group in zip(sums, GROUPS, strict=True):
            moved = head.vertices(weights_of(**group.shapes))[own]
            changes = np.c_[_shading(moved, faces) - resting, _squeeze(rest, moved, faces)]
            total += _drawn(faces, places, changes * free[:, None])
    # Thin skin wrinkles, from the eyes up. Below them it is thick, and sinks into one fold where it is squeezed most.
    thin = smoothstep(-0.016, -0.004, MAP_CENTRE_M[1] + (MAP_SIZE / 2 - np.arange(MAP_SIZE))[:, None] * MAP_PIXEL_M)
    maps = []
    for group, mean in zip(GROUPS, sums / len(subjects), strict=True):
        shading, squeeze = mean[..., 0], np.ascontiguousarray(mean[..., 1:])
        share = np.linalg.norm(squeeze, axis=-1)
        fold = (share - cv2.GaussianBlur(share, (0, 0), _FOLD_M / MAP_PIXEL_M)).clip(0) * (1 - thin)
        wrinkles = _wrinkles(squeeze, group.wrinkles_m, rng) * thin
        maps.append(cv2.GaussianBlur(shading - _FOLD_DEPTH * fold, (0, 0), 1.0) + _WRINKLE_DEPTH * wrinkles)
    return np.array(maps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds studio/")
    steps = np.rint(bake(parser.parse_args().data / "studio") / MAP_STEP).clip(-127, 127).astype(np.int8)
    save_npz({"maps": steps}, asset("creases.npz"), compressed=True)


if __name__ == "__main__":
    main()
