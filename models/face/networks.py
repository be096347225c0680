"""The face networks, each written once. Training calls them; `training.export` turns them into ONNX graphs.

Each takes its weights as an argument, so one graph serves every avatar. `scene.storage.avatar_file` lists their shapes.
Live commands never import this module.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from ...scene.avatar import COUPLINGS

Weights = Mapping[str, Tensor]
EYE_STRIDES = (2, 2, 1, 2)


def encode(w: Weights, observed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The prior's encoder, P: from observations, (B, inputs), to the flow's condition and a mean and log spread."""
    summary = observed @ w["summary"]
    features = torch.tanh(summary @ w["hidden"] + w["hidden_bias"])
    mean = summary @ w["direct"] + features @ w["mean"] + w["mean_bias"]
    return features, mean, (features @ w["spread"] + w["spread_bias"]).clamp(-5, 1)


def _shift(w: Weights, layer: int, kept: Tensor, features: Tensor) -> Tensor:
    hidden = kept @ w["coupling_in"][layer] + features @ w["coupling_condition"][layer] + w["coupling_bias"][layer]
    return torch.tanh(hidden) @ w["coupling_out"][layer]


def flow(w: Weights, latent: Tensor, features: Tensor) -> Tensor:
    """The flow, F: from the avatar's latent space to the encoder's. Its couplings only shift, so volume is kept."""
    first, second = latent.chunk(2, -1)
    for layer in range(COUPLINGS):
        first, second = second + _shift(w, layer, first, features), first
    return torch.cat([first, second], -1)


def unflow(w: Weights, base: Tensor, features: Tensor) -> Tensor:
    """The inverse of `flow`."""
    first, second = base.chunk(2, -1)
    for layer in reversed(range(COUPLINGS)):
        first, second = second, first - _shift(w, layer, second, features)
    return torch.cat([first, second], -1)


def with_view(w: Weights, latent: Tensor, view: Tensor) -> Tensor:
    """The decoder's input: the latent, and how far the view is from the usual one, within what was filmed."""
    across = torch.minimum(torch.maximum(view[:, :2], w["view_range"][0]), w["view_range"][2])
    return torch.cat([latent, across - w["view_range"][1]], -1)


def texture_features(w: Weights, code: Tensor) -> Tensor:
    """The texture branch's hidden layer, (B, regions, features).

    Each region of the face sees only its own motion, held to the range that was filmed, so that an unseen
    expression borrows the nearest seen texture and a smile cannot repaint an eye.
    """
    local = torch.minimum(torch.maximum(code @ w["region_maps"], w["region_low"]), w["region_high"])
    centres = w["region_centres"]
    distances = (local**2).sum(-1, keepdim=True) - 2 * local @ centres.mT + (centres**2).sum(-1)[:, None]
    return torch.cat([torch.ones_like(local[..., :1]), local, torch.exp(-0.5 * distances)], -1).transpose(0, 1)


def hold_eyes(w: Weights, vertices: Tensor) -> Tensor:
    """Linear shapes would flatten a turning eyeball and pull lids through it, so both are held at their radius."""
    arm = vertices - w["orbit_centres"]
    length = (arm * arm).sum(-1, keepdim=True).sqrt().clamp(min=1e-6)
    held = torch.minimum(torch.maximum(length, w["orbit_radii"][:, :1]), w["orbit_radii"][:, 1:])
    return vertices + arm * (held / length - 1)


def mix_modes(w: Weights, latent: Tensor, view: Tensor, turn: Tensor, appearance: Tensor) -> tuple[Tensor, Tensor]:
    """The decoder's cheap half: from one face's inputs to the mesh's code and the texture's features.

    The turn is the direction of the person's own camera. All that one camera learns of the view is how the head
    turns against the room's lights, so only a `viewer_share` of it follows whoever looks.
    """
    code = with_view(w, latent, turn + w["viewer_share"] * (view - turn))
    unfilmed = view[:, :2] - w["view_range"][1] - code[:, -2:]
    fading = torch.exp(-w["region_shyness"] * (unfilmed * unfilmed).sum())
    creases = (latent @ w["crease_directions"] - w["crease_starts"]).clamp(0, 1)
    return code, torch.cat([(texture_features(w, code) * fading).reshape(1, -1), creases, appearance], 1)


def decode(w: Weights, latent: Tensor, view: Tensor, turn: Tensor, appearance: Tensor) -> tuple[Tensor, Tensor]:
    """The decoder, D: from one face's inputs to vertices and the detail texture's tiles, (T, texels x 3)."""
    code, features = mix_modes(w, latent, view, turn, appearance)
    tiles = (features @ w["tile_mix"]).reshape(-1, 1, w["tile_basis"].shape[1]) @ w["tile_basis"]
    return hold_eyes(w, w["mesh_rest"] + (code @ w["mesh_basis"]).reshape(-1, 3)), tiles[:, 0]


def read_eyes(w: Weights, eyes: Tensor) -> tuple[Tensor, Tensor]:
    """From close-ups, (B, height, width, 3), to the iris's x and y and the lids' gap, and their log spreads."""
    image = torch.log(eyes.permute(0, 3, 1, 2) + 10)
    image = image - image.mean((2, 3), keepdim=True)
    image = image / ((image * image).mean((1, 2, 3), keepdim=True) + 0.002).sqrt()
    for layer, stride in enumerate(EYE_STRIDES):
        image = torch.relu(torch.conv2d(image, w[f"eye_{layer}"], w[f"eye_{layer}_bias"], stride, 1))
    hidden = torch.relu(image.flatten(1) @ w["eye_hidden"] + w["eye_hidden_bias"])
    millimetres, log_spread = (hidden @ w["eye_out"] + w["eye_out_bias"]).chunk(2, -1)
    return 4 * millimetres, log_spread
