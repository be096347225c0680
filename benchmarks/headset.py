"""LiP-Flow against its baselines, from simulated headset cameras and from landmarks.

The subjects are the two that pretraining never saw, with their shipped avatars, in a performance and at placements
that no training saw. The truth is the studio's own head, which is another model than the avatar's: each vertex of the
avatar's face is tied to one of the true face, and the error is the distance between their moves from rest.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.arkit import from_arkit, gazes
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.eye_reader import EyeReader
from visavis.models.face.fit import LatentFit, align, encoder_input
from visavis.models.headset.fit import STEPS, HeadsetFit, landmark_moves, shipped_prior, weighed
from visavis.models.headset.reader import READERS, CameraCorrection, HeadsetReader
from visavis.render.avatars.avatar import BACKGROUND, AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.scene.camera import Camera, view_direction
from visavis.scene.pose import RigidPose, fit_similarity
from visavis.scene.presence import LATENT_SIZE, NO_APPEARANCE
from visavis.scene.storage.avatar_file import load_avatar
from visavis.scene.storage.containers import load_arrays
from visavis.scene.storage.files import asset
from visavis.training.common.flow_prior import Kind, fresh_prior, train_prior
from visavis.training.common.template import Part, load_template, weights_of
from visavis.training.demo_assets import DEMO_AVATARS, enrolment_film
from visavis.training.enrolment.frames.selection import Collector, watched
from visavis.training.enrolment.geometry.shapes import fit_shapes, start_tracking
from visavis.training.enrolment.latent import PRIOR_SIZES, make_examples, summary_layer
from visavis.training.headset.adapt import Adaptation
from visavis.training.headset.filming import CODE_NOISE_MM, film_headset
from visavis.training.headset.heads import StudioHeads
from visavis.training.studio import CAMERAS, FPS, LIGHTS, TAKES, Studio, Take, frames
from visavis.training.studio.head import eye_turns

EVERY, PLACEMENTS, SLIP_MM = 5, 4, 5.0
AHEAD, REST = np.array([0, 0, 1]), np.zeros(LATENT_SIZE, np.float32)


@dataclass(frozen=True)
class Shot:
    """The face in one picture, with the pose that the landmark path found. A headset would give that itself."""

    pixels: np.ndarray
    mask: np.ndarray  # inside the landmarks' outline, as score_face.py has it
    camera: Camera
    head: RigidPose

    @staticmethod
    def of(image, landmarks, head):
        outline = (landmarks[:, :2] - 0.5).round().astype(np.int32)
        mask = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), cv2.convexHull(outline), 1)
        left, top, width, height = cv2.boundingRect(mask)
        box = slice(top, top + height), slice(left, left + width)
        camera = Camera.of_source(*image.shape[1::-1]).cropped(left, top, width, height)
        return Shot(image[box].copy(), mask[box] > 0, camera, head)


class Likeness:
    def __init__(self, avatar):
        make_headless_current()
        self._decoder, self._renderer = FaceDecoder(avatar.look), AvatarRenderer(avatar.look)

    def drawn(self, latent, head, camera, appearance=NO_APPEARANCE):
        make_headless_current()
        target = Target((camera.width, camera.height))
        target.begin(BACKGROUND)
        self._renderer.draw(self._decoder.decode(latent, view_direction(head, camera), None, appearance), head, camera)
        picture = target.read()[..., :3]
        target.release()
        return picture

    def psnr(self, latent, shot, appearance=NO_APPEARANCE):
        misses = (self.drawn(latent, shot.head, shot.camera, appearance).astype(np.float32) - shot.pixels)[shot.mask]
        return 10 * np.log10(255**2 / (misses**2).mean())


def row(name, *values):
    print(f"{name:44}", *(f"{v:>12}" if isinstance(v, str) else f"{v:12.2f}" for v in values), flush=True)


class Truth:
    def __init__(self, avatar, heads, weights):
        self._avatar, self._decoder, head = avatar, FaceDecoder(avatar.look), heads.head
        marks, self._rest = avatar.landmarks["rest"], self._decoder.decode(REST, AHEAD).vertices
        skin = np.unique(avatar.look.faces[np.flatnonzero(load_template().face_part == Part.SKIN)])
        self._face = skin[KDTree(marks).query(self._rest[skin])[0] < 0.008]
        pose, scale = fit_similarity(marks, head.at_landmarks(head.rest), np.ones(len(marks)))
        self._turn = scale * pose.rotation.T
        # Nearest both at rest and with the jaw open and the eyes shut, so that no lip or lid is tied to the other.
        probe, face = weights_of(jawOpen=0.3, eyeBlink=0.6), np.unique(head.faces[head.part("face")])
        ours = np.c_[pose.apply(scale * self._rest[self._face]), self.moves(from_arkit(avatar, probe))]
        tied = face[KDTree(np.c_[head.rest, head.vertices(probe) - head.rest][face]).query(ours)[1]]
        self._moves = np.array([(head.vertices(each) - head.rest)[tied] for each in weights])
        x, y, z = np.moveaxis(np.stack([eye_turns(weights, side)[..., 2] for side in (0, 1)], 1), -1, 0)
        self._gazes = np.stack([np.arctan2(x, z), np.arcsin(y)], -1)
        self._open = weights[:, [0, 7]] < 0.5

    def moves(self, latent):
        return (self._decoder.decode(latent, AHEAD).vertices - self._rest)[self._face] @ self._turn

    def best_latents(self):
        basis = self._avatar.look.decoder["mesh_basis"][:LATENT_SIZE].astype(np.float32).reshape(LATENT_SIZE, -1, 3)
        flat = (basis[:, self._face] @ self._turn).reshape(LATENT_SIZE, -1)
        return np.linalg.lstsq(flat.T, self._moves.reshape(len(self._moves), -1).T)[0].T.clip(-4, 4)

    def errors(self, latents):
        """The mean in millimetres over the face's vertices, and in degrees over the eyes that are open."""
        misses = np.array([self.moves(latent) for latent in latents]) - self._moves
        turned = gazes(self._avatar, latents) - gazes(self._avatar, REST) - self._gazes
        return 1000 * np.linalg.norm(misses, axis=-1).mean(), np.degrees(np.linalg.norm(turned, axis=-1))[
            self._open
        ].mean()


def standard_normal(prior):
    return {name: 0 * array for name, array in prior.items()} | {"to_latent": np.eye(LATENT_SIZE, dtype=np.float32)}


def read_film(films, calibrated=True):
    """The first frame is the face at rest, which is what the calibration's first prompt gives."""
    reader = HeadsetReader()
    for camera, pictures in enumerate(films * calibrated):
        reader.use(camera, CameraCorrection(pictures[0], np.eye(READERS[camera].readings, dtype=np.float32)))
    return [
        reader.read(i * EVERY / FPS, pictures) for i, pictures in enumerate(zip(*(f[1:] for f in films), strict=True))
    ]


def headset_films(heads, weights, seed, slip_mm):
    """The headset slips after the resting picture: down, or as much to a side."""
    angle = np.pi * (seed % PLACEMENTS + 0.5) / PLACEMENTS
    slips_mm = slip_mm * np.outer(np.arange(len(weights) + 1) > 0, (np.cos(angle), -np.sin(angle), 0))
    return film_headset(heads.regions(np.r_[0 * weights[:1], weights], np.random.default_rng(0)), seed, slips_mm)


def from_headset(avatar, heads, weights, first_seed):
    """For each placement, each method's latents."""
    shipped, adaptation = shipped_prior(avatar), Adaptation(avatar)
    others = load_arrays(Path(__file__).with_name("headset_baselines.npz"))  # `visavis train headset` writes it
    priors = {Kind.FLOW: adaptation.adapted(shipped)}
    for kind in (Kind.NO_FLOW, Kind.REGRESSOR):
        start = {name.split(".")[1]: array for name, array in others.items() if name.startswith(kind.value)}
        priors[kind] = adaptation.adapted(start, kind)

    def fitted(prior, readings, steps=STEPS):
        fit = HeadsetFit(avatar, prior)
        return [fit.fit(each, steps) for each in readings]

    for seed in range(first_seed, first_seed + PLACEMENTS):
        films = headset_films(heads, weights, seed, 0)
        readings, plain, followed = read_film(films), HeadsetFit(avatar, standard_normal(shipped)), [REST]
        for each in readings:  # with no encoder to start it, it gets the last frame's answer and more steps
            followed.append(plain.fit(each, 8, followed[-1]))
        yield {
            "Standard normal prior, fitted": followed[1:],
            "Regressor": fitted(priors[Kind.REGRESSOR], readings, 0),
            "Conditional prior with no flow, fitted": fitted(priors[Kind.NO_FLOW], readings),
            "LiP-Flow, before the fit": fitted(priors[Kind.FLOW], readings, 0),
            "LiP-Flow": fitted(priors[Kind.FLOW], readings),
            "LiP-Flow, after a 5 mm slip": fitted(
                priors[Kind.FLOW], read_film(headset_films(heads, weights, seed, SLIP_MM))
            ),
            "LiP-Flow, not adapted": fitted(shipped, readings),
            "LiP-Flow, not adapted or calibrated": fitted(shipped, read_film(films, calibrated=False)),
            "LiP-Flow, one eye's camera down": fitted(priors[Kind.FLOW], [[None, *each[1:]] for each in readings]),
        }


def landmark_priors(avatar, video):
    """Each kind of landmark encoder, trained alike for the finished avatar, on its enrolment's examples."""
    template, rng = load_template(), np.random.default_rng(0)
    mean = template.landmarks
    collector = Collector(300)
    with open_source(str(video)) as source:
        for frame in watched(source, None, lambda _: None):
            collector.add(frame)
    keyframes = collector.chosen(video.name).keyframes
    space = fit_shapes(template, start_tracking(keyframes, mean), np.array([each.stands_for for each in keyframes]))
    neutral = space.resting_landmarks(template)
    aligned = np.array([align(each.landmarks, each.source_camera, neutral)[0] for each in keyframes], np.float32)
    examples = make_examples(template, space, aligned, rng)
    pose, scale = fit_similarity(neutral, avatar.landmarks["neutral"], np.ones(len(neutral)))
    observed = examples.observed + encoder_input(
        pose.apply(scale * neutral) - avatar.landmarks["neutral"], 0 * AHEAD[None]
    )
    moves, shapes = landmark_moves(avatar), weighed(template.at_landmarks(space.shapes))
    latents = examples.meshes @ np.linalg.solve(examples.metric, np.linalg.lstsq(moves.T, shapes.T)[0].T)
    summary, noise = (
        summary_layer(replace(examples, observed=observed), rng),
        CODE_NOISE_MM / np.linalg.norm(moves, axis=1).clip(1),
    )
    draw = replace(examples, observed=observed).batches(summary)

    def batches(rng):
        rows, summaries = draw(rng)
        return summaries, latents[rows]

    start = fresh_prior(batches, noise, PRIOR_SIZES)
    return {kind: train_prior(start, batches, noise, 1200, 2e-3, kind) | {"summary": summary} for kind in Kind}


def from_landmarks(avatar, priors, placed):
    def fitted(prior, steps=1):
        fit = LatentFit(replace(avatar, encoder=prior, flow=prior))
        return [fit.fit(points, head, steps).latent for points, head in placed]

    def guessed(prior):
        fit = LatentFit(replace(avatar, encoder=prior, flow=prior))
        return [fit.given(points, head).at(REST)[0] for points, head in placed]

    return {
        "Standard normal prior, fitted": fitted(standard_normal(priors[Kind.FLOW]), 4),
        "Regressor": guessed(priors[Kind.REGRESSOR]),
        "Conditional prior with no flow, fitted": fitted(priors[Kind.NO_FLOW]),
        "LiP-Flow, before the fit": guessed(priors[Kind.FLOW]),
        "LiP-Flow": fitted(priors[Kind.FLOW]),
        "LiP-Flow as enrolment trained it": fitted({**avatar.encoder, **avatar.flow}),
    }


def webcam_view(studio, avatar, take):
    """Each frame's aligned landmarks with their pose, and its shot."""
    tracker, eyes, fit, placed, shots = FaceTracker(every_frame=True), EyeReader(), LatentFit(avatar), [], []
    for frame in frames(studio, take, CAMERAS["webcam"], LIGHTS["daylight"]):
        for repeat in range(2):  # the frames are far apart, so the tracker gets a second look to settle on each
            seen = tracker.track(replace(frame, time_s=EVERY * (frame.time_s + repeat / 2 / FPS)))
        placed.append(align(eyes.landmarks(seen), Camera.of_source(*seen.size), avatar.landmarks["neutral"]))
        shots.append(Shot.of(frame.image, seen.landmarks, fit.fit(*placed[-1]).head))
    return placed, shots


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    parser.add_argument("--films", type=Path, help="a folder in which to keep the enrolment films between runs")
    options, tables = parser.parse_args(), defaultdict(lambda: defaultdict(list))
    torch.set_num_threads(1)
    recordings = options.data / "performances/livelinkface_rom"
    whole = TAKES["test"](recordings)
    take = Take(whole.weights[::EVERY], whole.heads[::EVERY])
    for number, (name, subject) in enumerate(DEMO_AVATARS.items()):
        avatar, heads = load_avatar(asset(f"{name}.avatar")), StudioHeads(options.data / "studio", subject)
        studio, truth, likeness = (
            Studio(options.data / "studio", subject, styled=True),
            Truth(avatar, heads, take.weights),
            Likeness(avatar),
        )
        placed, shots = webcam_view(studio, avatar, take)
        with tempfile.TemporaryDirectory() as scratch:
            video = enrolment_film(options.data, subject, options.films or Path(scratch))
            runs = [("Landmarks", from_landmarks(avatar, landmark_priors(avatar, video), placed), 0, 2)]
        studio.release()
        placements = from_headset(avatar, heads, take.weights, 1000 + PLACEMENTS * number)
        runs += [("Headset", methods, 2 * i, 2 * PLACEMENTS) for i, methods in enumerate(placements)]
        limits = {
            "A face held at rest": [REST] * len(shots),
            "The latent nearest the true vertices": truth.best_latents(),
        }
        for table, methods, first, step in (*runs, ("For scale", limits, 0, 2)):
            for method, latents in methods.items():
                psnr = np.mean([likeness.psnr(latents[i], shots[i]) for i in range(first, len(shots), step)])
                tables[table][method].append((psnr, *truth.errors(np.array(latents))))
    for table, methods in tables.items():
        row(table, "PSNR, dB", "Vertex, mm", "Gaze, deg")
        for method, scores in methods.items():
            row(f"  {method}", *np.mean(scores, 0))


if __name__ == "__main__":
    main()
