"""The motion networks, as shipped and as trained."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import motion as measures
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import motion as made_motion
from visavis.models.motion import BACKBONES, BEST, precedents
from visavis.models.motion.completer import Completer, complete_together
from visavis.models.motion.continuer import continue_motion
from visavis.models.motion.conventions import PHASES, graph_name, knot_weights
from visavis.models.motion.networks.forecaster import Forecaster
from visavis.models.motion.networks.layers import StructuredHead
from visavis.models.motion.networks.poses import Kinematics, ancestors
from visavis.models.motion.predictor import Predictor, forecast_motion, predict_motion
from visavis.models.motion.solver import complete_motion, headset_targets
from visavis.scene.body.joints import ANKLES, CHEST, HEAD, KNEES, THIGHS, WRISTS
from visavis.scene.body.skeleton import USUAL_SKELETON, Motion, Skeleton, at_frames
from visavis.scene.errors import VisavisError
from visavis.scene.pose import about_up, from_vectors
from visavis.training.motion.data import Corpus, TrainingClip, poses_of, read_clips
from visavis.training.motion.trainers import train_completion, train_continuation, train_prediction

each_backbone = pytest.mark.parametrize("model", BACKBONES)


def walk(frames=90, strides_hz=0.9):
    """The made-up walk, straight along +Z, sped up or slowed to `strides_hz`."""
    fps = 30 * 0.9 / strides_hz
    return replace(made_motion.walk(frames / fps, fps, 0.0), fps=30.0)


def moved(motion, heading, shift, scale=1.0):
    rotations = motion.rotations.copy()
    rotations[:, 0] = about_up(heading) @ rotations[:, 0]
    skeleton = Skeleton(motion.skeleton.offsets * scale, motion.skeleton.eyes * scale, motion.skeleton.ankle_m * scale)
    return Motion(skeleton, motion.fps, rotations, motion.hips @ about_up(heading).T * scale + shift)


def completed(motion, change=lambda targets: targets, model=None):
    completer = Completer(motion.skeleton, model=model)
    return [completer.step(change(targets)) for targets in headset_targets(motion)]


def save_amass(path, frames=240, rate_key="mocap_framerate", **changes):
    """Someone at 120 Hz who stands along +Z and faces -Y, walks that way, and has the left elbow and the spine bent."""
    poses = np.zeros((frames, 52, 3))
    poses[:, 0, 0], poses[:, 18, 1], poses[:, 6, 0], poses[:, 9, 0] = np.pi / 2, -np.pi / 2, 0.1, 0.2
    arrays = {"poses": poses.reshape(frames, 156), "trans": np.arange(frames)[:, None] * (0, -0.01, 0) + (0, 0, 1.2)}
    np.savez(path, **arrays | {rate_key: 120.0, "gender": "female", "betas": np.zeros(16)} | changes)


def test_the_networks_kinematics_agree_with_the_skeletons():
    random, kinematics = np.random.default_rng(0), Kinematics()
    skeleton = Skeleton(USUAL_SKELETON.offsets * random.uniform(0.5, 1.5, (19, 3)))
    motion = Motion(skeleton, 30.0, from_vectors(random.normal(size=(4, 19, 3))), np.zeros((4, 3)))
    turned, joints = skeleton.posed(motion.rotations)
    found = kinematics.joints(
        poses_of(motion, kinematics)[:, None], torch.tensor(skeleton.offsets[None], dtype=torch.float32)
    )
    np.testing.assert_allclose(found[:, 0].permute(1, 2, 0), joints, atol=1e-5)
    np.testing.assert_allclose(kinematics.turned(poses_of(motion, kinematics)[:, None])[0], turned, atol=1e-6)


def test_in_the_structured_layer_a_joint_depends_on_its_ancestors_and_on_no_other_joint():
    torch.manual_seed(0)
    head, context = StructuredHead(8, 6), torch.randn(3, 8)
    by_depth = sorted(range(19), key=lambda joint: len(ancestors(joint)))
    for joint in range(19):
        slopes = torch.autograd.grad(head(context)[:, joint].sum(), [layer.bias for layer in head.outputs])
        used = {other for other, slope in zip(by_depth, torch.cat(slopes), strict=True) if slope.any()}
        assert used == {joint, *ancestors(joint)}


@pytest.mark.slow
@pytest.mark.parametrize("structured", [False, True])
@each_backbone
@torch.no_grad()
def test_streaming_equals_batch_in_a_state_of_fixed_size(model, structured):
    torch.manual_seed(0)
    network, steps = Forecaster(model, structured).eval(), 26  # past what both blocks' windows reach
    poses = torch.stack([poses_of(walk(PHASES * steps, rate), network.kinematics) for rate in (0.7, 1.1)], 1)
    poses = poses.unflatten(2, (steps, PHASES))
    weights, state = torch.from_numpy(knot_weights(np.array([2.5, 30]))), torch.zeros(2, network.state_size)
    whole, _ = network(poses, weights, state)
    for step in range(steps):
        ahead, state = network(poses[:, :, step : step + 1], weights, state)
        assert state.shape == (2, network.state_size)
        torch.testing.assert_close(ahead[:, :, 0], whole[:, :, step], atol=1e-4, rtol=0)


@pytest.mark.slow
@each_backbone
def test_bodies_that_join_pause_and_leave_are_each_predicted_as_their_whole_take_is(model):
    takes, leads = {"a": walk(270), "b": moved(walk(20, 1.2), 1.0, (3, 0, 1), 0.8)}, np.array([0, 4.5, 30])
    wholes = {key: forecast_motion(take, leads, model=model) for key, take in takes.items()}
    predictor = Predictor(model=model)
    predictor.join("a", USUAL_SKELETON)
    for tick in range(270):
        if tick == 10:
            predictor.join("b", takes["b"].skeleton)
        if tick == 50:
            predictor.leave("b")
        frames = {"a": tick} | ({"b": (tick - 10) // 2} if "b" in predictor and tick % 2 == 0 else {})
        given = {key: (takes[key].rotations[frame], takes[key].hips[frame]) for key, frame in frames.items()}
        for key, ahead in predictor.step(given, leads).items():
            np.testing.assert_allclose(ahead.rotations, wholes[key].rotations[frames[key]], atol=1e-3)
            np.testing.assert_allclose(ahead.hips, wholes[key].hips[frames[key]], atol=1e-3)
    np.testing.assert_allclose(wholes["a"].rotations[:, 0], takes["a"].rotations, atol=1e-5)
    assert predictor.step({}) == {}


@settings(max_examples=10)
@given(st.floats(-4, 4), st.tuples(*3 * [st.floats(-1e4, 1e4)]), st.floats(0.5, 2))
def test_prediction_does_not_depend_on_heading_place_floor_or_size(heading, shift, scale):
    found = predict_motion(moved(walk(20), heading, shift, scale), 0.4)
    expected = moved(predict_motion(walk(20), 0.4), heading, shift, scale)
    np.testing.assert_allclose(found.rotations, expected.rotations, atol=2e-3)
    np.testing.assert_allclose(found.hips, expected.hips, atol=2e-3)


@settings(max_examples=10)
@given(st.integers(0, 2**16))
def test_any_still_pose_is_held(seed):
    pose = from_vectors(np.random.default_rng(seed).normal(size=(1, 19, 3)))
    ahead = forecast_motion(Motion(USUAL_SKELETON, 30.0, pose.repeat(10, 0), np.ones((10, 3))), np.array([3, 30]))
    np.testing.assert_allclose(ahead.rotations, np.broadcast_to(pose, ahead.rotations.shape), atol=2e-3)
    np.testing.assert_allclose(ahead.hips, 1, atol=2e-3)


@each_backbone
def test_prediction_beats_holding_the_pose_from_the_third_frame(model):
    motion = walk()
    guess = predict_motion(motion, 0.2, model=model).rotations[2:-6]
    held, truth = motion.rotations[2:-6], motion.rotations[8:]
    errors, held_errors = (measures.pose_errors(USUAL_SKELETON, each, truth)[:, 0] for each in (guess, held))
    assert errors[:10].mean() < 0.7 * held_errors[:10].mean()
    assert errors.mean() < 0.5 * held_errors.mean()


def test_an_odd_movement_is_foreseen_better_once_it_has_been_seen_even_facing_another_way(monkeypatch):
    monkeypatch.setattr(precedents, "_KEPT", 200)  # so that the rings come round
    frames, turns = np.arange(360), np.random.default_rng(0).normal(0, 0.15, (5, 19, 3))
    sway = np.tensordot(np.sin(np.outer(frames, [1, 2, 3, 5, 7]) * 2 * np.pi / 120), turns, 1)
    rotations = walk(1).rotations @ from_vectors(sway)
    rotations[:, 0] = about_up(frames / 120) @ rotations[:, 0]
    ahead = predict_motion(Motion(USUAL_SKELETON, 30.0, rotations, np.ones((360, 3))), 0.4).rotations
    errors = measures.pose_errors(USUAL_SKELETON, ahead[:-12], rotations[12:])[:, 0]
    assert errors[270:345].mean() < 0.5 * errors[30:105].mean()


def test_a_folders_own_backbone_is_used_and_the_other_refused(tmp_path):
    assert graph_name("prediction", None) == f"motion_prediction_{BEST['prediction']}"
    for model, other in (BACKBONES, BACKBONES[::-1]):
        (path := tmp_path / f"motion_prediction_{model}.onnx").touch()
        assert graph_name("prediction", None, tmp_path) == graph_name("prediction", model, tmp_path) == path.stem
        assert graph_name("completion", other, tmp_path) == f"motion_completion_{other}"
        with pytest.raises(VisavisError, match=f"is not the {other}"):
            Predictor(tmp_path, other)
        path.unlink()
    with pytest.raises(VisavisError, match="one of rnn, transformer"):
        Predictor(model="seq2seq")


@pytest.mark.slow
def test_weights_that_the_first_release_trained_still_run(tmp_path):
    for job in BEST:
        command = ["git", "-C", Path(__file__).parent, "show", f"e0a3bba:assets/motion_{job}.onnx"]
        if not shutil.which("git") or (shown := subprocess.run(command, capture_output=True, check=False)).returncode:
            pytest.skip("the released graphs are read from git's history")
        (tmp_path / f"motion_{job}.onnx").write_bytes(shown.stdout)
    motion = walk()

    def error_mm(guess, truth):
        return measures.pose_errors(USUAL_SKELETON, guess, truth)[:, 0].mean()

    assert graph_name("prediction", None, tmp_path) == "motion_prediction"
    held = error_mm(motion.rotations[:-6], motion.rotations[6:])
    assert error_mm(predict_motion(motion, 0.2, tmp_path).rotations[:-6], motion.rotations[6:]) < 0.5 * held
    assert error_mm(complete_motion(motion, tmp_path).rotations, motion.rotations) < 80
    np.testing.assert_allclose(measures.gait(continue_motion(motion, 5, tmp_path)), measures.gait(motion), rtol=0.25)


def test_a_frame_that_is_not_a_number_is_soon_forgotten():
    motion, predictor = walk(12), Predictor()
    motion.hips[4] = np.nan
    predictor.join(0, USUAL_SKELETON)
    *_, last = (predictor.step({0: pose}) for pose in zip(motion.rotations, motion.hips, strict=True))
    assert np.isfinite(last[0].rotations).all()


def test_the_models_refuse_another_frame_rate():
    for use in (predict_motion, continue_motion):
        with pytest.raises(VisavisError, match="30 a second"):
            use(replace(walk(), fps=60.0), 1.0)


@each_backbone
def test_a_walk_goes_on_without_a_jump_at_its_own_pace_and_on_the_floor(model):
    seed = moved(walk(), 2.0, (5, 0, -3), 0.8)
    made = continue_motion(seed, 20, model=model)
    assert made.rotations.shape == (600, 19, 3, 3)
    before, after = (seed.skeleton.posed(m.rotations[at], m.hips[at])[1] for m, at in ((seed, -1), (made, 0)))
    assert np.linalg.norm(after - before, axis=1).max() < 0.1
    np.testing.assert_allclose(measures.gait(at_frames(made, np.arange(450, 600))), measures.gait(seed), rtol=0.25)
    assert abs(made.hips[-60:, 1].mean() - seed.hips[:, 1].mean()) < 0.04


def test_one_frame_is_continued_by_standing_about():
    standing = at_frames(walk(), np.zeros(1))
    made = continue_motion(replace(standing, fingers=np.ones((1, 2, 5, 4))), 10)
    assert np.linalg.norm(made.hips - standing.hips, axis=1).max() < 0.3
    assert made.fingers.shape == (300, 2, 5, 4)


@each_backbone
def test_completion_finds_the_legs_of_a_walk_wherever_it_is_and_whatever_its_size(model):
    motion = walk()
    rotations = np.array([each.rotations for each in completed(motion, model=model)])
    guess, truth = (USUAL_SKELETON.posed(each[30:])[1] for each in (rotations, motion.rotations))
    assert np.linalg.norm(guess - truth, axis=-1).mean() < 0.08
    assert np.corrcoef(np.diff(guess[:, ANKLES, 2])[:, 0], np.diff(truth[:, ANKLES, 2])[:, 0])[0, 1] > 0.8
    elsewhere = completed(moved(motion, 2.5, (900, 7, -40), 0.7), lambda targets: replace(targets, floor_y=7.0), model)
    expected = moved(replace(motion, rotations=rotations), 2.5, 0).rotations
    np.testing.assert_allclose([each.rotations for each in elsewhere], expected, atol=2e-3)


def test_a_still_head_alone_gets_an_upright_body_on_both_feet():
    still = at_frames(walk(), np.zeros(60))
    last = completed(still, lambda targets: replace(targets, hands=(None, None), floor_y=None))[-1]
    joints = USUAL_SKELETON.posed(last.rotations)[1]
    assert joints[HEAD, 1] > 0.55 and joints[ANKLES, 1].max() < -0.4
    assert joints[WRISTS, 1].max() < joints[CHEST, 1] + 0.1
    assert last.contacts.min() > 0.5


def test_someone_low_and_upright_is_seated():
    still = at_frames(walk(), np.zeros(60))
    joints = USUAL_SKELETON.posed(completed(still, lambda targets: replace(targets, floor_y=0.38))[-1].rotations)[1]
    assert (joints[KNEES, 2] > 0.3).all() and (joints[ANKLES, 2] > 0.2).all()


def test_bodies_are_completed_together_as_they_are_alone():
    takes = [walk(12), moved(walk(12, 1.3), 1.0, (2, 0, 2), 1.1)]
    completers = [Completer(take.skeleton) for take in takes]
    first, second = (list(headset_targets(take)) for take in takes)
    completers[0].step(first[0])
    for pair in zip(first[1:], second, strict=False):
        together = complete_together(completers, pair)
    for found, alone in zip(together, (completed(takes[0])[-1], completed(takes[1])[-2]), strict=True):
        np.testing.assert_allclose(found.rotations, alone.rotations, atol=1e-4)


def test_live_use_imports_no_torch():
    names = ", ".join(f"visavis.models.motion.{name}" for name in ("predictor", "completer", "continuer"))
    subprocess.run([sys.executable, "-c", f"import sys, {names}; sys.exit('torch' in sys.modules)"], check=True)


def test_varied_sequences_are_still_walks_on_the_floor():
    batch, kinematics = (
        Corpus([TrainingClip("walk", walk(200), 30)]).draw(np.random.default_rng(0), 32, 40),
        Kinematics(),
    )
    turned = kinematics.turned(batch.poses).numpy()
    np.testing.assert_allclose(np.linalg.det(turned), 1, atol=0.03)
    joints = (kinematics.joints(batch.poses, batch.offsets) + batch.poses[..., -1:]).numpy()
    assert (joints[0, ..., THIGHS[0]] > joints[0, ..., THIGHS[1]]).all()
    assert np.abs(joints[1][..., ANKLES].min((1, 2))).max() < 0.08
    steps = batch.poses[2, :, 3:, -1].diff().numpy()
    assert np.ptp(steps.mean(1)) > 0.01 and np.percentile(np.ptp(steps, axis=1), 70) < 1e-4


@pytest.mark.slow
@each_backbone
@pytest.mark.parametrize("job", [train_prediction, train_completion, train_continuation], ids=lambda job: job.name)
def test_a_few_steps_down_the_slope_lower_each_loss(job, model):
    torch.manual_seed(0)
    corpus, network, losses = Corpus([TrainingClip("walk", walk(), 30)]), job.build(model), []
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    for _ in range(3):
        torch.manual_seed(0)
        losses.append(job.loss(network, corpus, np.random.default_rng(0), 0.2))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]


@pytest.mark.slow
def test_training_on_amass_files_writes_a_graph_that_is_then_used_and_never_opens_the_test_split(tmp_path):
    for folder in ("train", "test", "out"):
        (tmp_path / folder).mkdir()
    save_amass(tmp_path / "train/take.npz")
    (tmp_path / "test/take.npz").write_text("not an archive")
    shares = []
    train_continuation(tmp_path, tmp_path / "out", 0.2, lambda stage, share: shares.append(share), "transformer")
    assert shares == sorted(shares) and (tmp_path / "out/motion_continuation_transformer.onnx").exists()
    trained = (tmp_path / "out/motion_continuation_transformer.onnx").read_bytes()
    train_continuation(
        tmp_path, tmp_path / "out", 0.2, lambda *_: None, "transformer"
    )  # as after a kill while exporting
    assert (tmp_path / "out/motion_continuation_transformer.onnx").read_bytes() == trained
    own, shipped = (continue_motion(walk(), 0.5, folder).rotations for folder in (tmp_path / "out", None))
    assert np.isfinite(own).all() and not np.allclose(own, shipped, atol=0.01)


@pytest.mark.parametrize("rate_key", ["mocap_framerate", "mocap_frame_rate"])
def test_an_amass_take_is_stood_up_on_the_floor_at_the_models_rate(tmp_path, rate_key):
    save_amass(tmp_path / "take.npz", rate_key=rate_key)
    (tmp_path / "take.npz").rename(tmp_path / "TAKE.NPZ")
    np.savez(tmp_path / "shape.npz", betas=np.zeros(16))
    (tmp_path / "._take.npz").write_text("what macOS leaves beside a file")
    [clip] = read_clips(tmp_path)
    turned, joints = USUAL_SKELETON.posed(clip.motion.rotations, clip.motion.hips)
    assert len(joints) == 60 and clip.source_hz == 120
    np.testing.assert_allclose(joints[:, ANKLES, 1], USUAL_SKELETON.ankle_m, atol=1e-6)
    np.testing.assert_allclose(np.diff(clip.motion.hips, axis=0) - (0, 0, 0.04), 0, atol=1e-6)
    np.testing.assert_allclose(turned[0, CHEST], from_vectors(np.array([0.3, 0, 0])), atol=1e-6)
    assert joints[0, WRISTS[0], 2] - joints[0, WRISTS[1], 2] > 0.2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate_key": "fps"}, "mocap_framerate"),
        ({"mocap_framerate": 0.0}, "frame rate"),
        ({"poses": np.zeros((240, 30))}, "shape"),
        ({"poses": np.full((240, 156), np.nan)}, "not finite"),
        ({"poses": np.array([{}], object)}, "pickled"),
        ({"frames": 20}, "holds no"),
    ],
)
def test_a_bad_amass_file_is_named_with_its_fault(tmp_path, changes, message):
    save_amass(tmp_path / "take.npz", **changes)
    with pytest.raises(VisavisError, match=f"{tmp_path.name}.*{message}"):
        list(read_clips(tmp_path))


@given(st.data())
def test_a_damaged_archive_is_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damaged") / "take.npz"
    save_amass(path, frames=2)
    content = bytearray(path.read_bytes())
    for place in data.draw(st.lists(st.integers(-400, 200), max_size=4)):
        content[place] = data.draw(st.integers(0, 255))
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    with pytest.raises(VisavisError, match=path.parent.name):
        list(read_clips(path.parent))


@pytest.mark.slow
def test_a_folder_of_bvh_files_is_read_at_the_models_rate(data):
    clips = list(read_clips(data / "motion/bvh"))
    assert len(clips) >= 4 and {clip.motion.fps for clip in clips} == {30.0}
    assert Corpus(clips).draw(np.random.default_rng(0), 16, 60).poses.isfinite().all()


@pytest.mark.slow
def test_the_shipped_predictor_meets_its_figures_on_the_test_subjects(data):
    motions = [clip.motion for clip in read_clips(data / "motion/cmu/test")]
    errors = measures.prediction_errors(
        motions, lambda motion, at: forecast_motion(motion, measures.LEADS).rotations[at]
    )
    assert len(errors) == 7097
    np.testing.assert_array_less(errors.mean(0)[:, 0], [9.3, 22, 47, 92])
