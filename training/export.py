"""Exports the face networks to the ONNX graphs in `assets/`: `python -m visavis.training.export`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..models.face import networks
from ..scene.face.crops import EYE_HEIGHT, EYE_WIDTH
from ..scene.presence import APPEARANCE_SIZE, LATENT_SIZE
from ..scene.storage.avatar_file import DECODER, ENCODER, FLOW, MIXER, Layout
from ..scene.storage.containers import load_npz
from ..scene.storage.files import asset
from .common.onnx_export import Free, export_graph

# Example sizes, all different so that the exporter ties none together. The graphs take any.
_SIZES = {"vertices": 7, "regions": 4, "local": 5, "centres": 6, "tiles": 9, "modes": 8, "batch": 11, "texels": 19}
_SIZES |= {
    "coordinates": 21,
    "features": 58 + APPEARANCE_SIZE,
    "creases": 10,
    "mixes": 72,
}  # these follow from those above
_SIZES |= {"summary": 13, "hidden": 14, "coupling": 15, "observed": 17}


@dataclass(frozen=True)
class ExportedNetwork:
    function: Callable[..., Tensor | tuple[Tensor, ...]]
    weights: Layout
    inputs: dict[str, tuple[int | str, ...]]
    outputs: tuple[str, ...]


# These are the same for everyone, so they are constants of their graph, which lets an engine pack them.
_EYE_WEIGHTS = {name: torch.from_numpy(array) for name, array in load_npz(asset("eye_reader.npz")).items()}

_FACE: dict[str, tuple[int | str, ...]] = {"latent": (1, LATENT_SIZE), "toward": (1, 3), "turn": (1, 3)}
_FACE["appearance"] = (1, APPEARANCE_SIZE)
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
        lambda _, eyes: networks.read_eyes(_EYE_WEIGHTS, eyes),
        {},
        {"eyes": (2, EYE_HEIGHT, EYE_WIDTH, 3)},
        ("found", "log_spread"),
    ),
    "face_mix": ExportedNetwork(
        torch.vmap(networks.mix_modes),
        {name: (kind, ("batch", *shape)) for name, (kind, shape) in MIXER.items()},
        {name: ("batch", *shape) for name, shape in _FACE.items()},
        ("code", "features"),
    ),
    "face_decoder": ExportedNetwork(
        networks.decode,
        {**DECODER, "tile_basis": ("i1", ("tiles", "modes", "texels"))},
        _FACE,
        ("vertices", "tiles"),
    ),
}


def export(network: ExportedNetwork, path: Path) -> None:
    """The graph takes the network's inputs and then its weights, so that it serves every avatar."""
    count, named = len(network.inputs), network.inputs | {name: shape for name, (_, shape) in network.weights.items()}
    shapes = {name: tuple(Free(_SIZES[s]) if isinstance(s, str) else s for s in shape) for name, shape in named.items()}

    def run(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
        return network.function(dict(zip(network.weights, tensors[count:], strict=True)), *tensors[:count])

    export_graph(run, shapes, network.outputs, path, halve=False)


if __name__ == "__main__":
    for name, network in NETWORKS.items():
        export(network, asset(f"{name}.onnx"))
