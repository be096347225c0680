"""The maths of the face model, on the shipped avatars and demo input."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.face import HEAD, LEE, face, filmed, weights
from visavis.models.engine import load_graph
from visavis.models.face import networks
from visavis.models.face.arkit import ArkitMap, from_arkit
from visavis.models.face.calibration import Calibration, openings
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.eye_reader import EyeReader
from visavis.models.face.fit import LANDMARK_NOISE_M, POSE_SIZE, LandmarkEvidence, LatentFit, align, stepped
from visavis.models.face.prior import LatentPrior
from visavis.models.face.solver import FaceSolver
from visavis.scene.camera import Camera
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.face.landmarks import IRISES
from visavis.scene.observation import Observation
from visavis.scene.pose import to_vectors
from visavis.scene.storage.avatar_file import MIXER, load_avatar
from visavis.scene.storage.files import asset
from visavis.training.demo_assets import DEMO_AVATARS
from visavis.training.enrolment.geometry.resting import _usual
from visavis.training.export import NETWORKS, export
from visavis.training.eye_reader import paint_eyes

with np.load(asset("demo_input.npz")) as stored:
    DEMO = [
        Observation(time_s, tuple(stored["size"]), landmarks, eyes)
        for time_s, landmarks, eyes in zip(stored["time_s"], stored["landmarks"], stored["eyes"], strict=True)
    ]


def tensors(arrays, dtype=torch.float32):
    return {name: torch.tensor(array, dtype=dtype) for name, array in arrays.items()}


@pytest.mark.slow
@given(st.integers(0, 2**31))
def test_the_flow_inverts_and_keeps_volume(seed):
    rng = np.random.default_rng(seed)
    w = tensors({name: array + rng.normal(0, 0.2, array.shape) for name, array in LEE.flow.items()}, torch.float64)
    latent, features = (torch.tensor(rng.normal(size=size)) for size in (32, len(LEE.encoder["hidden_bias"])))
    base = networks.flow(w, latent, features)
    assert (base - latent).abs().max() > 0.1
    assert torch.allclose(networks.unflow(w, base, features), latent)
    jacobian = torch.autograd.functional.jacobian(lambda z: networks.flow(w, z, features), latent, vectorize=True)
    assert torch.linalg.det(jacobian).abs().item() == pytest.approx(1)


def test_the_shipped_flow_was_trained_and_depends_on_the_observation():
    w, latent = tensors(LEE.flow), torch.zeros(32)
    first, second = (networks.flow(w, latent, torch.full((len(LEE.encoder["hidden_bias"]),), h)) for h in (-0.5, 0.5))
    assert (first - second).abs().max() > 0.01


def example(name):
    rng = np.random.default_rng(1)
    seen = {"latent": rng.normal(0, 0.4, (1, 32)), "toward": [[0.8, -0.1, 0.6]], "turn": [[0.1, 0.1, 0.99]]}
    seen["appearance"] = rng.normal(size=(1, 128))
    return {
        "face_mix": ({name: LEE.look.decoder[name][None] for name in MIXER}, {k: [v] for k, v in seen.items()}),
        "face_encoder": (LEE.encoder, {"observed": rng.normal(size=(1, 1439))}),
        "face_flow": (LEE.flow, {"base": rng.normal(size=(33, 32)), "features": rng.normal(size=(1, 48))}),
        "face_decoder": (LEE.look.decoder, seen),
        "eye_reader": ({}, {"eyes": DEMO[0].eyes}),
    }[name]


@pytest.mark.parametrize("name", NETWORKS)
def test_the_shipped_graphs_agree_with_torch(name):
    arrays, inputs = example(name)
    inputs = {key: np.array(value, np.float32) for key, value in inputs.items()}
    expected = NETWORKS[name].function(tensors(arrays), *tensors(inputs).values())
    expected = expected if isinstance(expected, tuple) else (expected,)
    for ours, theirs in zip(load_graph(name, arrays).run(**inputs), expected, strict=True):
        assert np.abs(ours - theirs.numpy()).max() < 1e-3 * theirs.abs().max().item()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_fresh_export_runs_and_names_no_source_file(tmp_path):
    import onnxruntime

    arrays, inputs = example("face_flow")
    inputs = {key: value.astype(np.float32) for key, value in inputs.items()}
    (shipped,) = load_graph("face_flow", arrays).run(**inputs)
    export(NETWORKS["face_flow"], tmp_path / "flow.onnx")
    (fresh,) = onnxruntime.InferenceSession(tmp_path / "flow.onnx").run(None, {**arrays, **inputs})
    assert fresh == pytest.approx(shipped, abs=1e-5) and b".py" not in (tmp_path / "flow.onnx").read_bytes()


def test_the_jacobian_matches_finite_differences():
    points, basis = LEE.landmarks["rest"].T, LEE.landmarks["basis"][:3].transpose(2, 0, 1)
    seen = LandmarkEvidence(HEAD.apply(LEE.landmarks["neutral"]), LEE.landmarks["depth_bias"])
    jacobian = seen.jacobian(points, HEAD, basis)
    for column in (0, 1, 2, 3, 4, 5, 7, 8, 9):
        step = np.eye(POSE_SIZE + 3)[column] * (0.002 if column < POSE_SIZE else 0.5)
        ahead, behind = (seen.misses(points + s[POSE_SIZE:] @ basis, stepped(HEAD, s)) for s in (step, -step))
        slope = (ahead - behind) * seen.selection.trust / (2 * step[column])
        assert np.abs(slope[:2] - jacobian[:2, column]).max() < 0.01 * np.abs(jacobian[:, column]).max()


def test_the_fit_lowers_its_cost_and_one_step_is_enough(monkeypatch):
    def at(prior, normal):
        costs.append(normal @ normal)
        return plain_at(prior, normal)

    def gradient(seen, jacobian, misses):
        costs[-1] += ((misses * seen.selection.trust / LANDMARK_NOISE_M) ** 2).sum()
        return plain_gradient(seen, jacobian, misses)

    fit, plain_at, plain_gradient = LatentFit(LEE), LatentPrior.at, LandmarkEvidence.gradient
    monkeypatch.setattr(LatentPrior, "at", at)
    monkeypatch.setattr(LandmarkEvidence, "gradient", gradient)
    for observation in DEMO[::20]:
        costs = []  # twice the negative log posterior, before each step
        fit.fit(*align(observation.landmarks, Camera.of_source(*observation.size), LEE.landmarks["neutral"]), 7)
        assert costs[1] < 0.5 * costs[0] and costs[1] < 1.1 * costs[-1]


@pytest.mark.parametrize("shapes", [{}, {"jawOpen": 0.6}, {"eyeBlinkLeft": 0.9}, {"mouthSmileRight": 0.7}])
def test_the_owners_pose_and_expression_are_recovered(shapes):
    points = face(LEE, from_arkit(LEE, weights(**shapes)))
    solver = FaceSolver(LEE)
    presence = solver.solve(filmed(points))
    assert np.linalg.norm(face(LEE, presence.face) - points, axis=1).mean() < 0.001
    assert openings(face(LEE, presence.face)) == pytest.approx(openings(points), abs=0.001)
    assert np.degrees(np.linalg.norm(to_vectors(presence.head.rotation @ HEAD.rotation.T))) < 2
    assert presence.head.position == pytest.approx(HEAD.position, abs=0.008)


def test_the_texture_changes_with_the_view_and_the_expression():
    decoder = FaceDecoder(LEE.look)

    def detail(latent, *view):
        return decoder.decode(latent, np.array(view)).detail.astype(int)

    rest = detail(np.zeros(32), 0, 0, 1)
    assert (np.abs(detail(np.zeros(32), 0.6, 0, 0.8) - rest) > 2).mean() > 0.02
    assert (np.abs(detail(from_arkit(LEE, weights(jawOpen=0.7)), 0, 0, 1) - rest) > 2).mean() > 0.01
    assert np.array_equal(detail(np.zeros(32), 0, 0, 1), rest)


@pytest.mark.slow
@pytest.mark.parametrize("avatar", DEMO_AVATARS)
def test_every_arkit_shape_maps_to_a_latent_and_back_to_the_same_face(avatar):
    avatar = load_avatar(asset(f"{avatar}.avatar"))
    assert ArkitMap(avatar, exact=True).weights(np.zeros(32)).max() < 1e-9
    for name in ARKIT_NAMES:
        latent = from_arkit(avatar, weights(**{name: 0.8}))
        again = from_arkit(avatar, ArkitMap(avatar, exact=True).weights(latent))
        assert np.abs(face(avatar, again) - face(avatar, latent)).max() < 0.001, name
    for name in ("jawOpen", "eyeBlinkLeft", "eyeBlinkRight", "mouthSmileLeft", "eyeLookOutRight", "browInnerUp"):
        assert (
            ARKIT_NAMES[ArkitMap(avatar, exact=True).weights(from_arkit(avatar, weights(**{name: 0.8}))).argmax()]
            == name
        )


def test_left_shapes_move_the_subjects_left():
    moves = face(LEE, from_arkit(LEE, weights(eyeBlinkLeft=1, mouthSmileLeft=1))) - LEE.landmarks["neutral"]
    left = LEE.landmarks["neutral"][:, 0] > 0
    assert np.abs(moves[left]).sum() > 3 * np.abs(moves[~left]).sum()


def test_a_stranger_at_rest_leaves_the_avatar_at_rest_and_can_shut_its_eyes():
    other = load_avatar(asset("valid.avatar"))
    solver = FaceSolver(LEE)
    for frame in range(90):  # the stranger starts with a grin, which must not become their resting face
        shapes = weights(mouthSmileLeft=0.7, mouthSmileRight=0.7, jawOpen=0.3) * (frame < 15)
        resting = solver.solve(filmed(face(other, from_arkit(other, shapes)), time_s=frame / 30)).face
    assert np.linalg.norm(face(LEE, resting) - LEE.landmarks["neutral"], axis=1).mean() < 0.001
    wink = face(other, from_arkit(other, weights(eyeBlinkLeft=1, jawOpen=0.5)))
    left, right, mouth = openings(face(LEE, solver.solve(filmed(wink, time_s=3.0)).face))
    assert left < 0.001 and right > 0.006 and mouth == pytest.approx(openings(wink)[2], rel=0.25)


def test_the_owner_is_not_recalibrated_however_long_they_smile():
    calibration, smile = Calibration(LEE), face(LEE, from_arkit(LEE, weights(mouthSmileLeft=1, mouthSmileRight=1)))
    assert all(np.array_equal(calibration.retarget(time_s, smile), smile) for time_s in range(300))


@pytest.mark.slow
def test_the_eye_reader_finds_irises_and_gaps_in_eyes_that_it_never_saw():
    torch.manual_seed(12345)
    eyes, truth = paint_eyes(200)
    misses = (NETWORKS["eye_reader"].function({}, eyes.float())[0] - truth).abs()
    assert (misses[truth[:, 2] > 5].median(0).values < 0.6).all() and misses[truth[:, 2] == 0, 2].median() < 0.2


def test_close_ups_of_a_wink_shut_that_eye_and_hold_its_iris():
    winking = min(DEMO, key=lambda each: np.subtract(*-openings(each.landmarks)[:2]))
    reader = EyeReader()
    before = reader.landmarks(DEMO[0])
    assert openings(winking.landmarks)[0] / openings(DEMO[0].landmarks)[0] > 0.15  # the tracker leaves it ajar
    assert openings(EyeReader().landmarks(winking))[0] / openings(before)[0] < 0.1
    after = reader.landmarks(replace(DEMO[0], time_s=0.03, eyes=winking.eyes))
    left, right = (openings(after) / openings(before))[:2]
    assert left < 0.6 < right
    assert np.abs(after[IRISES[0]] - before[IRISES[0]]).max() < 0.1


@pytest.mark.parametrize("inward, rests", [(0.4, 0.0), (-0.15, -0.15)])
def test_crossed_eyes_do_not_rest_crossed_and_others_rest_as_they_were(inward, rests):
    look = "eyeLookIn" if inward > 0 else "eyeLookOut"
    usual = weights(**{f"{look}Left": abs(inward), f"{look}Right": abs(inward)})
    resting = dict(zip(ARKIT_NAMES, _usual(np.tile(usual, (5, 1)), *np.full((2, 5), 0.2)), strict=True))
    for side in ("Left", "Right"):
        assert resting[f"eyeLookIn{side}"] - resting[f"eyeLookOut{side}"] == pytest.approx(rests)
