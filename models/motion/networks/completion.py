"""The completion network (a whole body from head and hands) and the continuation network (fed its own output)."""

import torch
from torch import Tensor, nn

from ....scene.body.joints import ELBOWS, HEAD, KNEES, NECK, SHOULDERS, THIGHS, WRISTS
from ..conventions import NOISE_SIZE, STRIDE
from .backbones import Backbone
from .layers import Standardise, fading_sums, full_precision
from .poses import (
    AXES,
    COUNT,
    FREE,
    Kinematics,
    constant,
    free_part,
    from_heading,
    heading,
    hips_heading,
    straightened,
    to_heading,
)

TRACKED = [HEAD, *WRISTS]
_LANDMARKS = [NECK, HEAD, SHOULDERS[0], ELBOWS[0], WRISTS[0], THIGHS[0], KNEES[0]]  # these tell the proportions
_VECTORS = 15  # for each sensor: three axes, its place, and its place from the head
_TRAIL_FRAMES = (8, 40)
_TRAIL_SIZE = 3 * _VECTORS
_PER_SENSOR = (3 + len(_TRAIL_FRAMES)) * _VECTORS
_WIDTH = 160
_MANNER = 3 * (FREE + 2 * COUNT + 1) + 1


class CompletionNetwork(nn.Module):
    def __init__(self, model: str) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), Standardise(_PER_SENSOR, len(TRACKED))
        self.backbone = Backbone(model, _PER_SENSOR, len(TRACKED), width := 192, lstm=192, size=88, window=32)
        self.from_rest = nn.Linear(3 * len(_LANDMARKS) + 5, width)
        self.state_size = len(_TRAIL_FRAMES) * _TRAIL_SIZE + self.backbone.state_size
        self.head, self.contacts = nn.Linear(width, 3 * FREE), nn.Linear(width, 2)
        self.rest = constant(AXES.transpose(1, 2, 0).reshape(3, -1))

    def forward(self, sensors: Tensor, known: Tensor, offsets: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Poses without a place, (3, B, T, 57); the feet's contacts as logits, (B, T, 2); and the next state.

        `sensors`, (B, 2 + T, 3, 3, 4), has [rotation | position] of the head joint and each wrist, from two frames
        before; heights are from a standing ankle's. `known`, (B, 2 + T, 3), is 1 or 0 for the floor and each hand.
        """
        with full_precision(sensors):
            sensors = sensors.movedim(3, 0)  # (3, B, 2 + T, 3, 4)
            facing = heading(sensors[:, :, 2:, 0, :1], sensors[:, :, 2:, 0, 2:3])
            places = sensors[..., 3:]
            # Each hand's place is given in the room, for its speed, and from the head.
            vectors = torch.cat([sensors, places - places[:, :, :, :1]], -1)
            seen = torch.cat([torch.ones_like(known[..., :1]), known[..., 1:]], -1)[..., None]
            steps, both = vectors[:, :, 1:] - vectors[:, :, :-1], seen[:, 1:] * seen[:, :-1]
            now = torch.cat([vectors[:, :, 2:, :, :3], vectors[:, :, 2:, :, 4:] * 3], -1) * seen[:, 2:]
            speed = steps[:, :, 1:] * both[:, 1:] * 40
            change = (steps[:, :, 1:] - steps[:, :, :-1]) * both[:, 1:] * both[:, :-1] * 100
            # The head's own frame says where a hand is when the heading, with the face down, says little.
            local = (now[..., 3:] * sensors[:, :, 2:, :1, :3]).sum(0).movedim(-1, 0)
            # The way from where each sensor lately was tells a lean from a step, and a glance from a turn.
            *trails, state = state.split([*(_TRAIL_SIZE for _ in _TRAIL_FRAMES), self.backbone.state_size], 1)
            rows = speed.movedim(0, 2).flatten(2)
            trails = [fading_sums(rows, *each) for each in zip(trails, _TRAIL_FRAMES, strict=True)]
            ways = [trail.unflatten(2, (3, 3, -1)).movedim(2, 0) * 0.15 for trail in trails]
            turned = to_heading(torch.cat([now, speed, change, *ways], -1).flatten(3), facing)
            height, flags = (places[1, :, 2:, 0] - 1.3) * known[:, 2:, :1] * 4, known[:, 2:]
            body = self.kinematics.joints(self.rest[:, None, None].expand(-1, offsets.shape[0], 1, -1), offsets)
            body = (body - (self.rest @ self.kinematics.usual)[:, None, None])[..., _LANDMARKS] * 10
            body = body.expand(-1, -1, turned.shape[2], -1).movedim(0, 2).flatten(2)
            rest = torch.cat([body, height, (height * 4).tanh(), flags], -1)
            features = torch.cat([turned.unflatten(3, (3, -1)), local[..., None]], -1).permute(1, 2, 0, 4, 3)
        context, state = self.backbone(self.standardise(features.flatten(2, 3)), state, self.from_rest(rest))
        axes = self.head(context.flatten(0, 1)).unflatten(1, (3, FREE)).transpose(0, 1)
        with full_precision(sensors):
            axes = axes.float().unflatten(1, context.shape[:2]) * 0.4 + self.rest[:, None, None, :FREE]
            poses = straightened(from_heading(axes, facing))
        return poses, self.contacts(context), torch.cat([*(trail[:, -1] for trail in trails), state.float()], 1)


class ContinuationNetwork(nn.Module):
    """A network that is trained to err least sinks to the mean pose, as any walk may stop or change step.

    This one is also told the manner of the motion, which is measured once on the seed and then held,
    and it takes random numbers, so that it can draw one future where the mean of many would stand still.
    """

    def __init__(self, model: str) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), Standardise(_MANNER)
        self.from_manner, self.from_rest = nn.Linear(_MANNER, _WIDTH), nn.Linear(6 + NOISE_SIZE, _WIDTH)
        self.backbone = Backbone(model, 12, COUNT, _WIDTH, lstm=96, size=16, window=8)
        self.state_size = self.backbone.state_size
        self.output = nn.Linear(_WIDTH, 3 * STRIDE * (FREE + 1))

    def manner(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The style of a motion, (3, B, T, 58), whatever its phase: a code, (B, width), and a mean pose."""
        with full_precision(poses):
            facing, joints = hips_heading(poses), self.kinematics.joints(poses)
            mean = to_heading(free_part(poses), facing).mean(2)
            swing = to_heading(joints, facing).std(2, correction=0)
            moves = to_heading(torch.cat([joints, poses[..., -1:]], -1).diff(dim=2), facing[:, :, 1:])
            speed, travel = moves[..., :-1].abs().mean(2), moves[..., -1:].mean(2)
            turns = facing[0, :, :-1] * facing[1, :, 1:] - facing[1, :, :-1] * facing[0, :, 1:]
            # The hips swing with each step, which weights that fall to nothing at both ends ignore.
            share = (torch.arange(turns.shape[1], device=poses.device)[:, None] + 0.5) / turns.shape[1]
            turn = (turns * 6 * share * (1 - share)).mean(1)
            parts = [mean[..., :-1], (swing * 10 + 1e-3).sqrt(), (speed * 60 + 1e-3).sqrt(), travel * 100]
            features = torch.cat([torch.cat(parts, -1).transpose(0, 1).flatten(1), turn * 100], 1)
        return self.from_manner(self.standardise(features)), mean

    def forward(self, poses: Tensor, manner: Tensor, mean: Tensor, chance: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """The next poses, (3, B, STRIDE, 58), and state, after `poses`, (3, B, 1 + T, 58), which are STRIDE apart."""
        facing, free = hips_heading(poses[:, :, 1:]), free_part(poses)
        away, step = to_heading(free[:, :, 1:], facing) - mean[:, :, None], free[:, :, 1:] - free[:, :, :-1]
        step = to_heading(step, facing)
        both = torch.cat([away * 3, step * 8]).movedim(0, 2)
        # Of the hips' place only the height counts, which keeps the body from drifting off the floor.
        rest = torch.cat([both[..., -1] * both.new_tensor([0, 4, 0, 1, 1, 1]), chance], 2)
        features = both[..., :-1].unflatten(3, (2, COUNT)).flatten(2, 3)
        context, state = self.backbone(features, state, self.from_rest(rest) + manner[:, None])
        change = self.output(context[:, -1]).float().unflatten(1, (3, STRIDE, -1)).transpose(0, 1)
        change = change * 0.02 + step[:, :, -1:] * (0.7 / STRIDE)
        return straightened(free[:, :, -1:] + from_heading(change.cumsum(2), facing[:, :, -1:])), state
