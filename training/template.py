"""Bakes `assets/template.npz`, and finds the tracker's landmarks on it. Needs the `template` extra and the tracker."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from ..capture.mocap.phones import read_take
from ..capture.tracking.face_tracker import FaceTracker
from ..capture.video.photos import load_still
from ..scene.camera import Camera
from ..scene.face.arkit import ARKIT_NAMES
from ..scene.face.landmarks import EYE_RIMS, IRISES, LIP_RIM
from ..scene.mesh import smoothstep, vertex_normals
from ..scene.observation import LANDMARK_COUNT, Frame
from ..scene.pose import RigidPose
from ..scene.storage.containers import save_npz
from ..scene.storage.files import asset
from .baking.body import AnnyBody
from .baking.bust import EYE_RADIUS_M, IRIS_RADIUS_M, cut_bust, default_colours
from .baking.rig import rig
from .common.rasterise import in_picture
from .common.template import EYES, Part

_SIZE = 768
_RENDERS = 90
_STEPS = 7  # candidate places along each edge of a triangle
_CLUSTERS, _RANK = 48, 10
_HALF_PRECISION = ("identity", "expression", "body_shapes")


def find_anchors(bust: dict[str, np.ndarray], body: AnnyBody, skin: Path, rng: np.random.Generator) -> dict:
    """For each landmark, the point of the surface that follows it best over many faces, expressions and views."""
    painter, faces = _BustRenderer(bust, body, skin), bust["faces"]
    shots = []
    for index in range(_RENDERS):
        # Rims are judged from the front with the eyes and mouth open, where they are plain to see.
        frontal = index % 3 == 0
        weights = rng.random(len(ARKIT_NAMES)) * (rng.random(len(ARKIT_NAMES)) < 0.1) * (0.0 if frontal else 0.5)
        weights[[ARKIT_NAMES.index(name) for name in ("mouthClose", "tongueOut")]] = 0
        weights[ARKIT_NAMES.index("jawOpen")] = rng.uniform(0.15, 0.35) if frontal else rng.uniform(0, 0.3)
        vertices = bust["vertices"] + np.tensordot(rng.normal(0, 0.6, len(bust["identity"])), bust["identity"], 1)
        vertices = vertices + np.tensordot(weights, bust["expression"], 1)
        yaw, pitch = rng.uniform(-1, 1, 2) * ((6, 4) if frontal else (28, 14))
        camera = Camera.orbiting((_SIZE, _SIZE), RigidPose(np.eye(3), np.array([0, -0.03, 0])), yaw, pitch, 0.6, 0.36)
        landmarks = FaceTracker(smooth=False).track(Frame(0, painter.picture(vertices, camera))).landmarks
        if landmarks is not None:
            shots.append((vertices, camera, landmarks, frontal))

    steps = np.array([(a, b, _STEPS - a - b) for a in range(_STEPS + 1) for b in range(_STEPS + 1 - a)]) / _STEPS

    def candidates(part: Part) -> tuple[np.ndarray, np.ndarray]:
        chosen = faces[(bust["face_part"] == part) & (bust["vertices"][faces, 2].min(1) > -0.075)]
        return chosen.repeat(len(steps), axis=0), np.tile(steps, (len(chosen), 1))

    corners, mix = candidates(Part.SKIN)
    tracks = np.stack([camera.project(_at(vertices, corners, mix)) for vertices, camera, _, _ in shots], axis=1)
    seen = np.stack([landmarks[:, :2] for _, _, landmarks, _ in shots], axis=1)
    frontal_shots = np.array([shot[3] for shot in shots])
    best = np.zeros(LANDMARK_COUNT, int)
    for chosen, emphasis in ((slice(None), 1.0), (np.r_[EYE_RIMS.ravel(), LIP_RIM], 0.3)):
        scale = np.where(frontal_shots, 1.0, emphasis)[:, None]
        ours, theirs = ((points * scale).reshape(len(points), -1) for points in (tracks, seen[chosen]))
        best[chosen] = ((ours**2).sum(1) - 2 * theirs @ ours.T).argmin(1)
    anchor_vertices, anchor_weights = corners[best], mix[best]

    ring = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]) * IRIS_RADIUS_M
    ring = np.c_[ring, np.sqrt(EYE_RADIUS_M**2 - (ring**2).sum(1))]
    for part, iris, joint in zip(EYES, IRISES, ("eye.L", "eye.R"), strict=True):
        corners, mix = candidates(part)
        nearest = KDTree(_at(bust["vertices"], corners, mix)).query(ring + body.joint(joint))[1]
        anchor_vertices[iris], anchor_weights[iris] = corners[nearest], mix[nearest]

    bias, error = [], []
    for vertices, camera, landmarks, _ in shots:
        points = _at(vertices, anchor_vertices, anchor_weights)
        depth = camera.pose.inverse().apply(points)[:, 2]
        metres_per_pixel = -depth.mean() / camera.focal_px
        bias.append(-landmarks[:, 2] * metres_per_pixel - depth)
        error.append(np.linalg.norm(camera.project(points) - landmarks[:, :2], axis=1) * metres_per_pixel)
    print(f"landmarks lie {1000 * np.mean(error):.2f} mm from their anchors, over {len(shots)} renders")
    depth_bias = np.mean(bias, axis=0) - np.mean(bias)
    return {"anchor_vertices": anchor_vertices, "anchor_weights": anchor_weights, "anchor_depth_bias": depth_bias}


def _at(vertices: np.ndarray, corners: np.ndarray, mix: np.ndarray) -> np.ndarray:
    return np.einsum("pc,pcd->pd", mix, vertices[corners])


class _BustRenderer:
    """Pictures of the bust in a stock skin, with brows and lashes drawn in so that the tracker finds them."""

    def __init__(self, bust: dict[str, np.ndarray], body: AnnyBody, skin: Path) -> None:
        self._bust, self._skin = bust, cv2.cvtColor(load_still(skin), cv2.COLOR_RGBA2RGB)
        by_corners = {tuple(face): uvs for face, uvs in zip(body.faces.tolist(), body.face_uvs, strict=True)}
        uvs = [body.uvs[by_corners.get(tuple(face), [0] * 3)] for face in bust["body_vertex"][bust["faces"]].tolist()]
        self._uvs_and_part = np.c_[np.concatenate(uvs), bust["face_part"].repeat(3)]

    def picture(self, vertices: np.ndarray, camera: Camera) -> np.ndarray:
        corners = self._bust["faces"].ravel()
        normals = vertex_normals(vertices, self._bust["faces"])
        surface, rest, normal = (
            in_picture(np.arange(len(corners)).reshape(-1, 3), vertices[corners], values, camera)
            for values in (self._uvs_and_part, self._bust["vertices"][corners], normals[corners])
        )
        part, rest = np.rint(surface[..., 2]), rest[..., :3]
        image = cv2.remap(self._skin, surface[..., :2] * len(self._skin), None, cv2.INTER_LINEAR).astype(np.float32)
        across = np.abs(rest[..., 0])
        arch = 0.021 - 10 * (across - 0.04) ** 2
        brow = smoothstep(0.005, 0.002, np.abs(rest[..., 1] - arch)) * smoothstep(0.026, 0.018, np.abs(across - 0.034))
        eyes = np.isin(part, (*EYES, Part.SOCKETS))
        lashes = cv2.GaussianBlur(np.roll(eyes, -1, axis=0).astype(np.float32), (0, 0), 1.5)
        image *= (1 - np.maximum(0.7 * brow * (rest[..., 2] > -0.02), lashes))[..., None]
        for inner in (Part.MOUTH, Part.TONGUE, Part.UPPER_TEETH, Part.LOWER_TEETH, *EYES):
            image[part == inner] = default_colours(inner, rest[part == inner])
        image *= 0.55 + 0.45 * (normal[..., :3] @ (camera.pose.rotation @ (0, 0.3, 0.95))).clip(0, 1)[..., None]
        image[surface[..., 3] == 0] = (120, 130, 140)
        return cv2.GaussianBlur(image, (0, 0), 0.7).clip(0, 255).astype(np.uint8)


def _expression_mixture(weights: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    # The phone reports weights above zero for a face at rest.
    rest = np.percentile(weights, 25, axis=0)
    weights = ((weights - rest) / (1 - rest)).clip(0, 1)
    means, labels = kmeans2(weights, _CLUSTERS, minit="++", seed=rng)
    spreads = []
    for cluster in range(_CLUSTERS):
        variances, axes = np.linalg.eigh(np.cov(weights[labels == cluster].T))
        spreads.append((axes * np.sqrt(variances.clip(0)))[:, -_RANK:].T)
    return {"expression_means": means, "expression_spreads": np.array(spreads)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skin", type=Path, required=True, help="a skin texture in anny's UVs")
    parser.add_argument("--performance", type=Path, required=True, help="a Live Link Face CSV of a range of motion")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    body = AnnyBody(rng)
    bust = cut_bust(body)
    arrays = bust | rig(body, bust) | find_anchors(bust, body, arguments.skin, rng)
    del arrays["body_vertex"]
    arrays |= _expression_mixture(read_take(arguments.performance).weights, rng)
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            arrays[name] = array.astype(np.float16 if name in _HALF_PRECISION else np.float32)
    save_npz(arrays, asset("template.npz"), compressed=True)


if __name__ == "__main__":
    main()
