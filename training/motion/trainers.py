"""`visavis train` for the motion networks: their losses, with simulated sensor faults, and their exported graphs.

Prediction and completion also run each body's mirror image, as the mean of the two errs about 2% less than either.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ...models.motion import BEST
from ...models.motion.conventions import HISTORY, KNOTS, NOISE_SIZE, PHASES, PRIMING, STRIDE, knot_weights
from ...models.motion.networks.completion import TRACKED, CompletionNetwork, ContinuationNetwork
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.layers import full_precision
from ...models.motion.networks.poses import (
    COUNT,
    FREE,
    MIRROR,
    TWINS,
    Kinematics,
    free_part,
    from_heading,
    hips_heading,
    lengths,
    straightened,
    to_heading,
)
from ...scene.body.joints import ANKLES, CHEST, ELBOWS, HEAD, HIPS, KNEES, SHOULDERS, THIGHS, WRISTS
from ...scene.body.skeleton import MODEL_FPS
from ...scene.mesh import smoothstep
from ...scene.pose import about_up, from_vectors
from ...scene.progress import Progress
from ..common.loop import Recipe, muon_optimisers
from ..common.onnx_export import Free, Shapes, export_graph
from .data import Corpus, read_clips

_FORECASTS, _SEEN_FRAMES = 56, 96
_LEAD_BANDS = np.array([1, 4, 8, 16, KNOTS[-1] + 1])  # each step scores one lead from each
_POOR = 9  # one sequence in so many is as from a webcam
_BLENDED, _LIMBS = slice(24, None), np.tile(np.repeat(range(4), [5, 4, 4, 6]), 2)
_GESTURING, _ARMS = 7, [*SHOULDERS, *ELBOWS, *WRISTS]  # so many sequences get made-up arms
# A left arm's angles: forward, outward, its twist, the elbow, the forearm's roll and the wrist.
_ARM_AXES = np.array([(-1, 0, 0), (0, 0, 1), (1, 0, 0), (0, -1, 0), (1, 0, 0), (0, 0, 1)])
_HANGING, _RAISED = (0, -1.35, 0.2, 0.45, 0, 0), ((-0.1, -1.5, -0.2, 1.2, -1.2, -0.6), (1.1, -0.8, 1.1, 2.5, 1.2, 0.6))
_SEQUENCES, _FRAMES = 28, 80
_WEBCAMS = 5  # sequences in a batch with a webcam's faults: noise, hands that come and go, and mostly no floor
_SEATED = slice(_WEBCAMS - 1, _WEBCAMS + 1)  # users sit far more than the captured actors did
_PLANTED_M_S = 0.25
_ROLLOUTS, _ROLLOUT_FRAMES = 64, 60
_ANKLES = [ankle - 1 for ankle in ANKLES]  # among the joints after the hips
_SPREAD = 0.45  # a half would match the data's spread; a little less keeps a gait steady
_SWAPPED = [0, 2, 1]  # the head or the floor, then the hands
_BODIES, _SEED_FRAMES, _LEADS, _STATE = Free(2), Free(5), Free(7), Free(9)
OPTIMISERS = partial(muon_optimisers, rate=6e-3, weight_decay=0.1, least=32, momentum=0.9, ns_steps=4)


def prediction_loss(model: Forecaster, corpus: Corpus, random: np.random.Generator, _: float) -> Tensor:
    """Each joint's distance from its true place, unsquared, so that the rare wild guess does not blur the rest."""
    batch = corpus.draw(random, _FORECASTS, _SEEN_FRAMES + KNOTS[-1], spare=KNOTS[-1] - 6)
    device, leads = batch.poses.device, random.integers(_LEAD_BANDS[:-1], _LEAD_BANDS[1:])
    with full_precision(batch.poses):
        batch.poses[:, _BLENDED] = _blended(batch.poses[:, _BLENDED], random)
        batch.poses[:, :_GESTURING] = _gesturing(model.kinematics, batch.poses[:, :_GESTURING], random)
        batch.poses[:, ::_POOR] = _as_tracked(model.kinematics, batch.poses[:, ::_POOR], random)
    steps = np.arange(random.integers(PHASES), _SEEN_FRAMES, PHASES)[:, None]
    seen, weights = _at(batch.poses, (steps + np.arange(-HISTORY, 1)).clip(0)), knot_weights(leads)
    guess, _ = model(seen, seen.new_tensor(weights), seen.new_zeros(_FORECASTS, model.state_size))
    with full_precision(guess):
        later, ahead = (torch.from_numpy(each).to(device) for each in (steps + leads, leads))
        miss = straightened(guess) - _at(batch.poses, steps + leads)
        turns, travel = lengths(miss).split([miss.shape[-1] - 1, 1], -1)
        errors = lengths(model.kinematics.joints(miss, batch.offsets)).mean(-1)
        errors = errors + 0.08 * turns.mean(-1) + 0.1 * travel[..., 0]
        counts = batch.real[:, later] * torch.where(batch.smooth[:, None, None] & (ahead < 6), 0.1, 1.0)
        # Errors grow with the lead, and every lead should matter about as much.
        return (errors * counts * (60 / (ahead + 2))).sum() / counts.sum()


def _at(values: Tensor, frames: np.ndarray) -> Tensor:
    """`values[:, :, frames]`, but several times as fast."""
    return values.index_select(2, torch.from_numpy(frames.ravel()).to(values.device)).unflatten(2, frames.shape)


def _blended(poses: Tensor, random: np.random.Generator) -> Tensor:
    """`poses` with each limb's swing scaled, and mixed with another sequence's, so that no take is learnt by heart."""
    facing, shape = hips_heading(poses), (poses.shape[1], 1, 4)
    own = to_heading(poses[..., :FREE], facing)
    swing = own - (mean := own.mean(2, keepdim=True))
    shares = random.normal(0, 0.2, shape), random.uniform(-0.6, 0.6, shape) * (random.random(shape) < 0.5)
    more, other, toward = poses.new_tensor(np.array([*shares, random.uniform(0, 0.4, shape)])[..., _LIMBS])
    own = own + more * swing + other * swing.roll(1, 1) + toward * (mean.roll(2, 1) - mean)
    return straightened(torch.cat([from_heading(own, facing), poses[..., -1:]], -1))


def _gesturing(kinematics: Kinematics, poses: Tensor, random: np.random.Generator) -> Tensor:
    """`poses` nearly stilled, with arms that rise, make strokes and holds, and drop. Few captured actors do that."""
    count, frames = poses.shape[1:3]

    def for_arms(values: np.ndarray) -> np.ndarray:
        return np.where(together, values[:, :1], values)

    shape, together = (count, 2, 1, 1), random.random((count, 1, 1, 1)) < 0.5
    now = before = rest = random.normal(_HANGING, 0.12, (*shape[:3], len(_HANGING)))
    # A tracker looks only now and then, so its clock seems to stall and rush.
    when = np.arange(frames)[:, None] + random.normal(0, 0.8, (count, 2, frames, 1)) * random.random(shape)
    angles, start, idle = rest, for_arms(random.uniform(-20, 30, shape)), random.random(shape) < 0.2
    for _ in range(12):
        resting, (choice, reach, length, hold) = now == rest, (for_arms(random.random(shape)) for _ in range(4))
        raised = random.uniform(*_RAISED, rest.shape)
        stroke = np.where(choice < 0.6, now + reach**2 * (raised - now), np.where(before == rest, now, before))
        before, now = now, np.where(idle | ~resting & (choice < 0.25), rest, np.where(resting, raised, stroke))
        length = 5 + 7 * length + 2 * np.abs(now - before).max(-1, keepdims=True)
        angles = angles + (now - before) * smoothstep(0, 1, (when - start) / length + random.normal(0, 0.1, rest.shape))
        start = start + length + hold**3 * np.where(now == rest, 70, 30)[..., :1] - 1
    speed = np.abs(np.diff(angles, axis=2, prepend=angles[:, :, :1])).max(-1, keepdims=True)
    slips = random.normal(0, 1, angles.shape) * (0.004 + 0.25 * speed + 0.05 * (random.random(when.shape) < 0.05))
    fading = np.tril(0.85 ** np.abs(np.arange(frames)[:, None] - np.arange(frames)))
    angles = angles + fading @ slips
    turns = from_vectors(angles[..., None] * _ARM_AXES * np.array([(1, 1, 1), -MIRROR])[:, None, None])
    arms = np.array(list(accumulate(turns.transpose(3, 0, 2, 1, 4, 5), np.matmul)))[[2, 3, 5]]
    poses = free_part(poses[:, :, :1].lerp(poses, poses.new_tensor(0.2 * random.random((count, 1, 1)) ** 3)))
    sway = fading * random.uniform(0, 0.004, (count, 1, 1)) * random.exponential(1, (count, 1, frames))
    poses = straightened(poses + poses.new_tensor(sway) @ torch.randn_like(poses))
    turned = kinematics.turned(poses)
    turned[:, :, _ARMS] = turned[:, :, CHEST, None] @ poses.new_tensor(arms).movedim(0, 2).flatten(2, 3)
    return kinematics.poses(turned, poses[..., -1].movedim(0, -1))


def _as_tracked(kinematics: Kinematics, poses: Tensor, random: np.random.Generator) -> Tensor:
    """`poses` with a webcam tracker's faults: noise, twitches, a lower rate and lag, or no legs in view."""
    count, frames = poses.shape[1:3]

    def by_joint(values: np.ndarray) -> Tensor:
        return poses.new_tensor(values[..., [*range(COUNT)] * 3 + [HIPS]])

    def strength() -> np.ndarray:
        return random.random((count, 1, 1)) ** 2

    unseen = (random.random((count, 1, 1)) < 0.4) & np.isin(range(COUNT), (HIPS, *THIGHS, *KNEES, *ANKLES))
    poses = poses.lerp(poses[:, :, :1], by_joint(unseen * (1 - 0.1 * strength())))
    twitches = 0.08 * strength() * (random.random((count, frames, COUNT)) < 0.03)
    spread = by_joint(0.05 * strength() * random.uniform(0.2, 1, (count, 1, COUNT)) + twitches)
    spread[..., -1] *= 0.3
    noisy = poses + torch.randn_like(poses) * spread
    when, gap = np.arange(frames), random.uniform(0.5, 3.3, (count, 1)).clip(1)
    held = (when // gap * gap).astype(int)[..., None] == when
    fading = np.tril(random.uniform(-0.2, 0.75, (count, 1, 1)).clip(0) ** (when[:, None] - when).clip(0))
    slowed = poses.new_tensor(fading / fading.sum(2, keepdims=True) @ held) @ noisy
    noisy = straightened(free_part(noisy.lerp(slowed, by_joint(random.random((count, 1, COUNT)) < 1.2 - strength()))))
    # A face is tracked better than a body, which then hangs from it.
    slip = kinematics.joints(noisy - poses)[..., HEAD] + (noisy - poses)[..., -1]
    noisy[..., -1] -= slip * poses.new_tensor(random.uniform(-0.5, 3, (count, 1)).clip(0, 0.9))
    return noisy


def completion_loss(model: CompletionNetwork, corpus: Corpus, random: np.random.Generator, _: float) -> Tensor:
    """Position, angle and velocity errors of the body as hung from the head, and the feet's contacts."""
    batch = corpus.draw(random, _SEQUENCES, _FRAMES)
    kinematics, poses = model.kinematics, batch.poses
    with full_precision(poses):
        poses[:, _SEATED] = _seated(kinematics, poses[:, _SEATED], batch.offsets[_SEATED], random)
        joints = kinematics.joints(poses, batch.offsets) + poses[..., -1:]
        places = joints[..., TRACKED].movedim(0, -1)[..., None]
        sensors = torch.cat([kinematics.turned(poses)[:, :, TRACKED], places], -1)
        known = torch.from_numpy(_known(random)).to(poses.device)
        sensors[:_WEBCAMS] += torch.from_numpy(_noise(random)).to(poses.device)
        frames = [0, 0, *range(_FRAMES)]
    state = poses.new_zeros(_SEQUENCES, model.state_size)
    guess, contacts, _ = model(sensors[:, frames], known[:, frames], batch.offsets, state)
    with full_precision(poses):
        turns = guess - poses[..., :-1]
        miss = kinematics.joints(turns, batch.offsets)
        miss = miss - miss[..., HEAD, None]
        distances, drift = lengths(miss), lengths(miss.diff(dim=2))
        planted = (lengths(joints[..., ANKLES].diff(dim=2)) * MODEL_FPS < _PLANTED_M_S).float()
        errors = distances.mean(-1) + 0.05 * lengths(turns[..., :FREE]).mean(-1)
        errors = errors + 0.03 * (distances[..., WRISTS] * known[..., 1:]).sum(-1)
        moving = 1.5 * drift.mean(-1) + 0.15 * (drift[..., ANKLES] * planted).sum(-1)
        contact_errors = binary_cross_entropy_with_logits(contacts[:, 1:].float(), planted, reduction="none")
        moving = moving + 0.02 * contact_errors.mean(-1)
        # The first frames have no past to go by, and live use has few of them.
        counts = batch.real * torch.linspace(0.1, _FRAMES / 12, _FRAMES, device=poses.device).clamp(max=1)
        return 10 * ((errors * counts).sum() + (moving * counts[:, 1:]).sum()) / counts.sum()


def _seated(kinematics: Kinematics, poses: Tensor, offsets: Tensor, random: np.random.Generator) -> Tensor:
    """`poses` with the legs replaced by those of someone who sits on a chair."""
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
    """Random flags, (B, T, 3), for whether the floor and each hand are known in each frame."""
    known = np.ones((_SEQUENCES, _FRAMES, 3), np.float32)
    switches = random.random((_WEBCAMS, _FRAMES, 2)) < random.uniform(-0.02, 0.04, (_WEBCAMS, 1, 1))
    known[:_WEBCAMS, :, 1:] = (switches.cumsum(1) + random.integers(2, size=(_WEBCAMS, 1, 2))) % 2
    known[:_WEBCAMS, :, 0] = random.random((_WEBCAMS, 1)) < 0.4
    return known


def _noise(random: np.random.Generator) -> np.ndarray:
    """Sensor noise, (webcams, T, 3, 3, 4): a tremor and a slow drift, larger for the hands than for the head."""
    shape = (_WEBCAMS, _FRAMES, 3, 3, 4)
    spread = np.array([[0.006] * 3 + [0.002], *2 * [[0.04] * 3 + [0.006]]])[:, None]
    wander = random.normal(size=shape).cumsum(1) * 0.4 + random.normal(size=(_WEBCAMS, 1, *shape[2:])) * 3
    return ((random.normal(size=shape) + wander) * spread * random.random((_WEBCAMS, 1, 1, 1, 1))).astype(np.float32)


def continuation_loss(model: ContinuationNetwork, corpus: Corpus, random: np.random.Generator, share: float) -> Tensor:
    """An energy score: two roll-outs should each be near the truth, yet as far from each other as from it.

    Each joint should also move as fast as it truly does, and the stiller foot should slide no more.
    Roll-outs lengthen as `share` of the training is done.
    """
    batch = corpus.draw(random, _ROLLOUTS, _ROLLOUT_FRAMES)
    steps = 2 + round(9 * share)
    manner, mean = model.manner(batch.poses[:, :, : random.integers(45, _ROLLOUT_FRAMES + 1)])
    start = random.integers(STRIDE, _ROLLOUT_FRAMES - steps * STRIDE)
    end = start + steps * STRIDE
    # A nudge off the true pose teaches the way back.
    nudge = torch.randn_like(batch.poses[:, :, :1]) * torch.rand_like(batch.poses[:1, :, :1, :1]) ** 3 * 0.05
    seen = straightened(free_part(batch.poses[:, :, start % STRIDE : start + 1 : STRIDE][:, :, -PRIMING - 2 :] + nudge))
    seen, manner, mean, made = seen.repeat(1, 2, 1, 1), manner.repeat(2, 1), mean.repeat(1, 2, 1), []
    state = seen.new_zeros(2 * _ROLLOUTS, model.state_size)
    for _ in range(steps):
        chance = torch.randn(2 * _ROLLOUTS, seen.shape[2] - 1, NOISE_SIZE, device=seen.device)
        following, state = model(seen, manner, mean, chance, state)
        made.append(following)
        seen = torch.cat([seen[:, :, -1:], following[:, :, -1:]], 2)
    with full_precision(seen):
        poses = torch.cat([torch.cat(made, 2), batch.poses[:, :, start + 1 : end + 1]], 1)
        joints = torch.cat([model.kinematics.joints(poses)[..., 1:], poses[..., -1:]], -1)
        moves = joints.diff(dim=2)
        speeds = lengths(moves).mean(1).unflatten(0, (3, -1))
        errors = _energy(joints) + 0.15 * _energy(free_part(poses)) + 2 * _energy(moves)
        errors = errors + 3 * (speeds[:2] - speeds[2]).abs().mean((0, 2))
        slides = lengths(moves[..., _ANKLES] + moves[..., -1:]).amin(-1).mean(1).unflatten(0, (3, -1))
        errors = errors + 2 * (slides[:2] - slides[2]).relu().mean(0)
        real = batch.real[:, end]
        return 10 * (errors * real).sum() / real.sum().clamp(min=1)


def _energy(vectors: Tensor) -> Tensor:
    """The energy score, (B,), of `vectors`, (3, 3 * B, T, n), which stack two roll-outs and the truth."""
    first, second, truth = vectors.chunk(3, 1)
    return ((lengths(first - truth) + lengths(second - truth)) / 2 - _SPREAD * lengths(first - second)).mean((1, 2))


def _predict(network: Forecaster, turned: Tensor, hips: Tensor, weights: Tensor, state: Tensor) -> tuple[Tensor, ...]:
    """Forecast rotations and hips, (B, 1, L, 19, 3, 3) and (B, 1, L, 3), from those of the last HISTORY + 1 frames."""
    kinematics, size = network.kinematics, network.state_size
    poses = kinematics.poses(turned, hips)[:, :, None]
    both = _paired(poses, kinematics.mirrored(poses), axis=1)
    ahead, state = network(both, weights, _whole(state, 2 * size).reshape(-1, size))
    poses = _merged(kinematics, ahead)
    return kinematics.turned(poses), poses[..., -1].movedim(0, -1), state.reshape(-1, 2 * size)


def _complete(
    network: CompletionNetwork, sensors: Tensor, known: Tensor, offsets: Tensor, state: Tensor
) -> tuple[Tensor, ...]:
    """Every joint's rotation, (B, T, 19, 3, 3), and the feet's contacts, (B, T, 2), from the head and hands."""
    kinematics, size, flip = network.kinematics, network.state_size, torch.tensor([*MIRROR.tolist(), 1])
    seen = _paired(sensors, sensors[:, :, _SWAPPED] * flip[:3, None] * flip), _paired(known, known[..., _SWAPPED])
    bodies = _paired(offsets, offsets[:, TWINS.tolist()] * flip[:3])
    poses, contacts, state = network(*seen, bodies, _whole(state, 2 * size).reshape(-1, size))
    own, image = contacts.sigmoid().unflatten(0, (-1, 2)).unbind(1)
    poses = _merged(kinematics, torch.cat([poses, torch.zeros_like(poses[..., :1])], -1))
    return kinematics.turned(poses), (own + image[..., [1, 0]]) / 2, state.reshape(-1, 2 * size)


def _continue(network: ContinuationNetwork, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The next STRIDE frames, from a seed of any length and the two frames that the network steps from."""
    kinematics, (seed_turned, seed_hips, turned, hips, chance, state) = network.kinematics, inputs
    manner = network.manner(kinematics.poses(seed_turned, seed_hips)[:, None])
    seen, state = kinematics.poses(turned, hips)[:, None], _whole(state, network.state_size)
    poses, state = network(seen, *manner, chance[None], state)
    return kinematics.turned(poses[:, 0]), poses[:, 0, :, -1].T, state


def _paired(own: Tensor, image: Tensor, axis: int = 0) -> Tensor:
    return torch.stack([own, image], axis + 1).flatten(axis, axis + 1)


def _merged(kinematics: Kinematics, pairs: Tensor) -> Tensor:
    own, image = free_part(pairs).unflatten(1, (-1, 2)).unbind(2)
    return straightened((own + kinematics.mirrored(image)) / 2)


def _whole(state: Tensor, size: int) -> Tensor:
    """`state` widened to `size`, so that a caller can start from (B, 1) zeros without knowing that size."""
    return torch.nn.functional.pad(state, (0, size - state.shape[1]))


@dataclass(frozen=True, slots=True)
class MotionJob:
    """How one of the three networks is trained and exported. Calling it is what `visavis train` does."""

    name: str
    build: Callable
    loss: Callable
    seconds: Mapping[str, float]  # of training by default, for each backbone
    graph: Callable
    inputs: Shapes
    outputs: tuple[str, ...]

    def __call__(self, data: Path, out: Path, seconds: float | None, report: Progress, model: str = "") -> None:
        """Train on the takes in `data`, or only in its train/ if it has one."""
        model = model or BEST[self.name]
        recipe = Recipe({"reading": 12, "training": seconds or self.seconds[model], "exporting": 10}, out, None, report)
        corpus = Corpus(read_clips(data / "train" if (data / "train").is_dir() else data, recipe.begin("reading")))
        torch.manual_seed(0)
        # A run that resumes must not draw its first batches again.
        network, seed = self.build(model), None if recipe.checkpoints["training"].exists() else 0
        recipe.train("training", network, partial(self.loss, network, corpus, np.random.default_rng(seed)), OPTIMISERS)
        recipe.begin("exporting")
        self.export(network, model, out)

    def export(self, network: torch.nn.Module, model: str, out: Path) -> None:
        path = out / f"motion_{self.name}_{model}.onnx"
        export_graph(partial(self.graph, network), self.inputs, (*self.outputs, "next_state"), path)


train_prediction = MotionJob(
    "prediction", Forecaster, prediction_loss, {"rnn": 360, "transformer": 480}, _predict,
    {"turned": (_BODIES, HISTORY + 1, COUNT, 3, 3), "hips": (_BODIES, HISTORY + 1, 3)}
    | {"weights": (_LEADS, len(KNOTS)), "state": (_BODIES, _STATE)},
    ("ahead", "travel"),
)  # fmt: skip
train_completion = MotionJob(
    "completion", CompletionNetwork, completion_loss, {"rnn": 960, "transformer": 960}, _complete,
    {"sensors": (_BODIES, 3, 3, 3, 4), "known": (_BODIES, 3, 3), "offsets": (_BODIES, COUNT, 3)}
    | {"state": (_BODIES, _STATE)},
    ("turned", "contacts"),
)  # fmt: skip
train_continuation = MotionJob(
    "continuation", ContinuationNetwork, continuation_loss, {"rnn": 120, "transformer": 280}, _continue,
    {"seed_turned": (_SEED_FRAMES, COUNT, 3, 3), "seed_hips": (_SEED_FRAMES, 3), "turned": (2, COUNT, 3, 3)}
    | {"hips": (2, 3), "chance": (1, NOISE_SIZE), "state": (1, _STATE)},
    ("next_turned", "next_hips"),
)  # fmt: skip
