"""Exports the face networks to the ONNX graphs in `assets/`: `python -m visavis.training.export`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..models.face import networks
from ..scene.face.crops import EYE_HEIGHT, EYE_WIDTH
from ..scene.presence import LATENT_SIZE
from ..scene.storage.avatar_file import DECODER, ENCODER, FLOW, MIXER, Layout
from ..scene.storage.files import asset
from .common.onnx_export import export_graph

# Example sizes, all different so that the exporter ties none together. The graphs take any.
_SIZES = {"vertices": 7, "regions": 4, "local": 5, "centres": 6, "tiles": 9, "modes": 8, "batch": 11, "texels": 19}
_SIZES |= {
    "coordinates": 21,
    "features": 58,
    "creases": 10,
    "mixes": 72,
    "summary": 13,
    "hidden": 14,
    "coupling": 15,
    "observed": 17,
}


@dataclass(frozen=True)
class ExportedNetwork:
    function: Callable[..., Tensor | tuple[Tensor, ...]]
    weights: Layout
    inputs: dict[str, tuple[int | str, ...]]
    outputs: tuple[str, ...]

    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        return self.inputs | {name: shape for name, (_, shape) in self.weights.items()}


@functools.cache
def _eye_weights() -> dict[str, Tensor]:
    """These are the same for everyone, so they are constants of their graph, which lets an engine pack them."""
    with np.load(asset("eye_reader.npz")) as stored:
        return {name: torch.from_numpy(array) for name, array in stored.items()}


NETWORKS = {
    "face_encoder": ExportedNetwork(
        networks.encode,
        {**ENCODER, "summary": ("f4", ("observed", "summary"))},
        {"observed": (1, "observed")},
        ("features", "centre", "log_spread"),
    ),
    "face_flow": ExportedNetwork(
        networks.unflow, FLOW, {"base": ("batch", LATENT_SIZE), "features": (1, "hidden")}, ("latent",)
    ),
    "eye_reader": ExportedNetwork(
        lambda _, eyes: networks.read_eyes(_eye_weights(), eyes),
        {},
        {"eyes": (2, EYE_HEIGHT, EYE_WIDTH, 3)},
        ("found", "log_spread"),
    ),
    "face_mix": ExportedNetwork(
        torch.vmap(networks.mix_modes),
        {name: (kind, ("batch", *shape)) for name, (kind, shape) in MIXER.items()},
        {"latent": ("batch", 1, LATENT_SIZE), "toward": ("batch", 1, 3), "turn": ("batch", 1, 3)},
        ("code", "features"),
    ),
    "face_decoder": ExportedNetwork(
        networks.decode,
        {**DECODER, "tile_basis": ("i1", ("tiles", "modes", "texels"))},
        {"latent": (1, LATENT_SIZE), "toward": (1, 3), "turn": (1, 3)},
        ("vertices", "tiles"),
    ),
}


class _Flat(torch.nn.Module):
    def __init__(self, network: ExportedNetwork) -> None:
        super().__init__()
        self._network = network

    def forward(self, *tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
        count = len(self._network.inputs)
        return self._network.function(dict(zip(self._network.weights, tensors[count:], strict=True)), *tensors[:count])


def export(network: ExportedNetwork, path: Path) -> None:
    shapes = network.shapes()
    examples = tuple(torch.rand([_SIZES[s] if isinstance(s, str) else s for s in shape]) for shape in shapes.values())
    free = {name: [i for i, s in enumerate(shape) if isinstance(s, str)] for name, shape in shapes.items()}
    _Flat(network)(*examples)  # loads any constants before tracing
    export_graph(_Flat(network), dict(zip(shapes, examples, strict=True)), network.outputs, path, free, halve=False)


if __name__ == "__main__":
    for name, network in NETWORKS.items():
        export(network, asset(f"{name}.onnx"))
