"""Bakes `assets/template.npz`. Needs the `template` extra and the tracker's models."""

import argparse
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

from ..capture.mocap.take import read_take
from ..scene.storage.files import asset, written_whole
from .baking.anchors import find_anchors
from .baking.body import read_body
from .baking.bust import cut_bust
from .baking.rig import rig

_CLUSTERS, _RANK = 48, 10
_HALF_PRECISION = ("identity", "expression", "body_shapes")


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
    arrays = bust | rig(body, bust) | find_anchors(bust, body, arguments.skin, rng)
    del arrays["body_vertex"]
    arrays |= _expression_mixture(read_take(arguments.performance).weights, rng)
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            arrays[name] = array.astype(np.float16 if name in _HALF_PRECISION else np.float32)
    with written_whole(asset("template.npz")) as path:
        np.savez_compressed(path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
