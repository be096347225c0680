"""Trains the completion network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ...models.motion.networks.completion import TRACKED, CompletionNetwork
from ...models.motion.networks.layers import exactly
from ...models.motion.networks.poses import FREE, Kinematics, hips_heading, lengths, to_heading
from ...scene.motion import MODEL_FPS
from ...scene.rotations import about_up, from_vectors
from ...scene.skeleton import ANKLES, HEAD, KNEES, THIGHS, WRISTS
from .batches import Corpus
from .export import export_completion
from .recipe import Recipe

_SEQUENCES, _FRAMES = 28, 80
_WEBCAMS = 5  # sequences in a batch with a webcam's faults: noise, hands that come and go, and mostly no floor
_SEATED = slice(_WEBCAMS - 1, _WEBCAMS + 1)  # users sit far more than the captured actors did
_PLANTED_M_S = 0.25


def completion_loss(model: CompletionNetwork, corpus: Corpus, random: np.random.Generator, _: float) -> Tensor:
    """Position, angle and velocity errors of the body as hung from the head, and the feet's contacts."""
    batch = corpus.draw(random, _SEQUENCES, _FRAMES)
    kinematics, poses = model.kinematics, batch.poses
    with exactly(poses):
        poses[:, _SEATED] = _seated(kinematics, poses[:, _SEATED], batch.offsets[_SEATED], random)
        joints = kinematics.joints(poses, batch.offsets) + poses[..., -1:]
        sensors = torch.cat(
            [kinematics.turned(poses)[:, :, TRACKED], joints[..., TRACKED].movedim(0, -1)[..., None]], -1
        )
        known = torch.from_numpy(_known(random)).to(poses.device)
        sensors[:_WEBCAMS] += torch.from_numpy(_noise(random)).to(poses.device)
        frames = [0, 0, *range(_FRAMES)]
    state = poses.new_zeros(_SEQUENCES, model.state_size)
    guess, contacts, _ = model(sensors[:, frames], known[:, frames], batch.offsets, state)
    with exactly(poses):
        turns = guess - poses[..., :-1]
        miss = kinematics.joints(turns, batch.offsets)
        miss = miss - miss[..., HEAD, None]
        distances, drift = lengths(miss), lengths(miss.diff(dim=2))
        planted = (lengths(joints[..., ANKLES].diff(dim=2)) * MODEL_FPS < _PLANTED_M_S).float()
        errors = distances.mean(-1) + 0.05 * lengths(turns[..., :FREE]).mean(-1)
        errors = errors + 0.03 * (distances[..., WRISTS] * known[..., 1:]).sum(-1)
        moving = 1.5 * drift.mean(-1) + 0.15 * (drift[..., ANKLES] * planted).sum(-1)
        moving = moving + 0.02 * binary_cross_entropy_with_logits(
            contacts[:, 1:].float(), planted, reduction="none"
        ).mean(-1)
        # The first frames have no past to go by, and live use has few of them.
        counts = batch.real * torch.linspace(0.1, _FRAMES / 12, _FRAMES, device=poses.device).clamp(max=1)
        return 10 * ((errors * counts).sum() + (moving * counts[:, 1:]).sum()) / counts.sum()


def _seated(kinematics: Kinematics, poses: Tensor, offsets: Tensor, random: np.random.Generator) -> Tensor:
    """The upper bodies of `poses`, each on a chair."""
    count = poses.shape[1]
    turned = kinematics.turned(to_heading(poses, hips_heading(poses)))
    splay = about_up(random.normal(0.15, 0.1, (count, 1, 2)) * (1, -1))
    for joints, pitch, spread in ((THIGHS, -1.4, 0.12), (KNEES, 0.1, 0.25), (ANKLES, 0.0, 0.05)):
        pitched = from_vectors(random.normal(pitch, spread, (count, 1, 1, 1)) * (1, 0, 0))
        turned[:, :, joints] = poses.new_tensor(splay @ pitched)
    poses = kinematics.poses(turned, torch.zeros_like(turned[:, :, 0, 0]))
    poses[..., -1] = -kinematics.joints(poses, offsets)[..., ANKLES].mean(-1)
    return poses


def _known(random: np.random.Generator) -> np.ndarray:
    """(B, T, 3): whether the floor and each hand are known."""
    known = np.ones((_SEQUENCES, _FRAMES, 3), np.float32)
    switches = random.random((_WEBCAMS, _FRAMES, 2)) < random.uniform(-0.02, 0.04, (_WEBCAMS, 1, 1))
    known[:_WEBCAMS, :, 1:] = (switches.cumsum(1) + random.integers(2, size=(_WEBCAMS, 1, 2))) % 2
    known[:_WEBCAMS, :, 0] = random.random((_WEBCAMS, 1)) < 0.4
    return known


def _noise(random: np.random.Generator) -> np.ndarray:
    """(webcams, T, 3, 3, 4): a tremor and a slow wander, larger for the hands than for the head."""
    shape = (_WEBCAMS, _FRAMES, 3, 3, 4)
    spread = np.array([[0.006] * 3 + [0.002], *2 * [[0.04] * 3 + [0.006]]])[:, None]
    wander = random.normal(size=shape).cumsum(1) * 0.4 + random.normal(size=(_WEBCAMS, 1, *shape[2:])) * 3
    return ((random.normal(size=shape) + wander) * spread * random.random((_WEBCAMS, 1, 1, 1, 1))).astype(np.float32)


COMPLETION = Recipe(CompletionNetwork, completion_loss, export_completion, seconds=960)
train_completion = COMPLETION.train
