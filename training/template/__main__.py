"""Bakes `assets/template.npz`. Needs the `template` extra and the tracker's models."""

import argparse
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

from ...scene.files import asset, written_whole
from ..performances import read_performance
from .anchors import find_anchors
from .body import Body, read_body
from .bust import cut_bust

_BODY_SHAPES = 10
_CLUSTERS, _RANK = 48, 10
_HALF_PRECISION = ("identity", "expression", "body_shapes", "body_skin_weights")


def _body_arrays(body: Body) -> dict[str, np.ndarray]:
    people = (body.people - body.people.mean(0)).reshape(len(body.people), -1)
    directions = np.linalg.eigh(people @ people.T)[1][:, ::-1][:, :_BODY_SHAPES]
    strongest = np.argsort(-body.skin, axis=1)[:, :4]
    weights = np.take_along_axis(body.skin, strongest, axis=1)
    return {
        "body_vertices": body.vertices,
        "body_faces": body.faces,
        "body_uvs": body.uvs,
        "body_face_uvs": body.face_uvs,
        "body_joints": body.joints,
        "body_joint_names": np.array(body.joint_names),
        "body_joint_parents": body.joint_parents,
        "body_skin_joints": strongest.astype(np.uint8),
        "body_skin_weights": weights / weights.sum(1, keepdims=True),
        "body_shapes": (directions.T @ people).reshape(_BODY_SHAPES, -1, 3) / np.sqrt(len(people)),
    }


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
    body = read_body(rng)
    bust = cut_bust(body)
    arrays = bust | _body_arrays(body) | find_anchors(bust, body, arguments.skin, rng)
    arrays |= _expression_mixture(read_performance(arguments.performance).weights, rng)
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            arrays[name] = array.astype(np.float16 if name in _HALF_PRECISION else np.float32)
    with written_whole(asset("template.npz")) as path:
        np.savez_compressed(path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
