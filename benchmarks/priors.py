"""The landmark prior with and without its flow, on the last 30% of real clips, after enrolment's training on the rest.

Both have the same encoder, examples and steps. The truth is the mean of their fits to all the landmarks. Then the
mouth or both eyes are hidden, and the error is the mean distance of the hidden landmarks from that truth.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from likeness import SHARED, means, row
from visavis.capture.sources import open_source
from visavis.models.face.fit import TRUST, LatentFit, align
from visavis.models.headset.fit import weighed
from visavis.scene.face.crops import part_shares
from visavis.scene.presence import LATENT_SIZE, SHAPE_SIZE
from visavis.scene.storage.avatar_file import FLOW, load_avatar
from visavis.scene.storage.files import asset
from visavis.training.common.flow_prior import negative_log_likelihood
from visavis.training.common.loop import parameters_of
from visavis.training.common.template import load_template
from visavis.training.enrolment import latent
from visavis.training.enrolment.effort import EFFORTS
from visavis.training.enrolment.frames.selection import Collector, watched
from visavis.training.enrolment.geometry.shapes import fit_shapes, start_tracking

HIDDEN = {"nothing": (0, 0, 0), "mouth": (0, 0, 1), "eyes": (1, 1, 0)}
SCORED = 40  # frames of a clip, at most


def tracked(clip):
    """The person's shapes, the keyframes' aligned landmarks, and the held-out frames' with their poses."""
    template, split = load_template(), int(0.7 * len(np.load(clip.with_suffix(".npy"))))
    learnt, held = Collector(EFFORTS["default"].keyframes), Collector(SCORED)
    with open_source(str(clip)) as source:
        samples = [(learnt if i < split else held).add(frame) for i, frame in enumerate(watched(source, None, bool))]
    keyframes, later = learnt.chosen(clip.name).keyframes, [each for each in samples[split:] if each]
    counts = np.array([each.stands_for for each in keyframes])
    space = fit_shapes(template, start_tracking(keyframes, template.landmarks), counts)
    neutral, camera = space.resting_landmarks(template), keyframes[0].source_camera
    aligned = np.array([align(each.landmarks, camera, neutral)[0] for each in keyframes], np.float32)
    return space, aligned, [align(each.landmarks, camera, neutral) for each in later[:: 1 + len(later) // SCORED]]


def trained(space, aligned, steps, frozen):
    """An avatar with enough in it to be fitted, whose `frozen` weights stay as they started."""
    template, stock = load_template(), load_avatar(asset("lee.avatar"))
    with patch.object(
        latent, "parameters_of", lambda arrays, **kept: parameters_of(arrays, [*kept["frozen"], *frozen])
    ):
        model = latent.train_latent(template, space, aligned, steps, bool)
    basis = template.at_landmarks(np.r_[np.tensordot(model.shapes, space.shapes, 1), space.view_shapes])
    marks = {"rest": template.at_landmarks(space.rest), "neutral": space.resting_landmarks(template), "basis": basis}
    look = replace(stock.look, decoder={"view_range": space.view_range})
    marks["depth_bias"] = space.depth_bias
    return replace(stock, look=look, encoder=model.encoder, flow=model.flow, landmarks=marks)


def moves(avatar, frames, hidden):
    fit = LatentFit(avatar)
    return np.tensordot([fit.fit(*each, 1, hidden).latent for each in frames], avatar.landmarks["basis"][:-2], 1)


def log_likelihood(avatar, frames, truth, hidden):
    """In nats a frame, less a constant. It is of the landmarks' moves, so that it holds for any latent's scale."""
    basis, fit = weighed(avatar.landmarks["basis"][:SHAPE_SIZE]).astype(float), LatentFit(avatar)
    latents = np.pad(np.linalg.lstsq(basis.T, weighed(truth).T)[0].T, ((0, 0), (0, LATENT_SIZE - SHAPE_SIZE)))
    priors = [fit.given(*each, hidden) for each in frames]
    said = zip(*((each.features, each.mean, np.log(each.spread)) for each in priors), strict=True)
    flow = {name: torch.tensor(array) for name, array in avatar.flow.items()}
    cost = negative_log_likelihood(flow, torch.tensor(latents).float(), *(torch.tensor(np.vstack(s)) for s in said))
    return -cost.item() - np.linalg.slogdet(basis @ basis.T)[1] / 2


def compared(clip, steps):
    space, aligned, frames = tracked(clip)
    flow, plain = (trained(space, aligned, steps, frozen) for frozen in ((), FLOW))
    truth = np.mean([moves(each, frames, HIDDEN["nothing"]) for each in (flow, plain)], 0)
    for hidden in HIDDEN.values():
        yield log_likelihood(flow, frames, truth, hidden) - log_likelihood(plain, frames, truth, hidden)
    for hidden in (HIDDEN["mouth"], HIDDEN["eyes"]):
        shares = hidden @ part_shares(flow.landmarks["neutral"]) * TRUST**2
        for guess in (moves(flow, frames, hidden), moves(plain, frames, hidden), 0, np.median(truth, 0)):
            yield 1000 * np.average(np.linalg.norm((guess - truth)[..., :2], axis=-1).mean(0), weights=shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="each with a .npy beside it; by default faces/ and people/")
    parser.add_argument("--steps", type=int, default=EFFORTS["default"].steps)
    options, rows = parser.parse_args(), {}
    torch.set_num_threads(1)
    everyone = [each for folder in ("faces", "people") for each in sorted((SHARED / "data" / folder).glob("*.npy"))]
    print("The flow's gain in nats with each part hidden; then the errors in mm, beside those of a face at rest and of")
    print("the held-out frames' own median.")
    row("clip", [*HIDDEN, *(f"{p}, {way}" for p in ("mouth", "eyes") for way in ("flow", "none", "rest", "median"))])
    for clip in options.clips or [each.with_suffix(".mp4") for each in everyone]:
        rows[clip.stem] = list(compared(clip, options.steps))
        row(clip.stem, rows[clip.stem])
    means(rows)


if __name__ == "__main__":
    main()
