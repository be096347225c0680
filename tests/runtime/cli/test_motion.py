"""`visavis motion`, and viewing BVH files."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.motion import Z_UP, on_rig, walk
from visavis.models.motion import BACKBONES, BEST
from visavis.runtime.cli import main, motion
from visavis.runtime.cli.motion import complete_clip, continue_clip, predict_clip
from visavis.scene.body.bvh import WorldPoses, load_bvh, save_bvh


def places(clip, *words):
    """In centimetres, of the joints whose names have one of `words`, or of all."""
    posing = WorldPoses(clip)
    found = [i for i, node in enumerate(clip.nodes) if node.name and any(word in node.name for word in words or [""])]
    return np.stack([posing.place(index) for index in found], axis=1)


def apart(first, second):
    return np.linalg.norm(first - second, axis=-1)


@pytest.mark.slow
@pytest.mark.parametrize(("fps", "lead_s"), [(24, 0.1), (29.97, 0.25), (100, 0.015), (120, 0.1), (7, 0.3)])
def test_a_prediction_uses_the_newest_frame_allowed_and_none_after(fps, lead_s):
    clip = on_rig(walk(1.5, fps), "biped", "along X", world=Z_UP)
    whole, lead = predict_clip(clip, lead_s).values, int(np.ceil(lead_s * fps))
    for changed in (1, round(0.5 * fps) + 1, round(fps) - 1):
        other = replace(clip, values=clip.values.copy())
        other.values[changed:] += np.random.default_rng(0).uniform(-60, 60, other.values[changed:].shape)
        differs = (predict_clip(other, lead_s).values != whole).any(1)
        assert np.flatnonzero(differs)[0] == changed + lead


@pytest.mark.slow
@pytest.mark.parametrize("fps", [24, 30, 120])
def test_predicting_a_walk_beats_holding_it(fps, monkeypatch):
    monkeypatch.setattr(motion, "BLOCK_S", 1.5)
    clip, lead = on_rig(walk(4, fps), "genesis", "A"), round(fps / 6)
    true, predicted = places(clip), places(predict_clip(clip, lead / fps))
    assert apart(predicted[lead:], true[lead:]).mean() < 0.5 * apart(true[:-lead], true[lead:]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blender", "cmu_daz", "cmu_motionbuilder", "fair", "mocopi", "rokoko", "xsens"])
def test_predicting_the_sample_files_beats_holding_them(data, name):
    clip = load_bvh(next(data.glob(f"motion/bvh/{name}*.bvh")))
    lead = int(np.ceil(0.1 * clip.fps - 1e-6))
    true, predicted = (each - each[:, :1] for each in (places(clip), places(predict_clip(clip, 0.1))))
    assert apart(predicted[lead:], true[lead:]).mean() < apart(true[:-lead], true[lead:]).mean()


def test_a_continuation_joins_on_and_keeps_going():
    clip = on_rig(walk(3, 60), "unreal", "along X")
    longer = continue_clip(clip, 2)
    assert len(longer.values) == 300
    assert (longer.values[:180] == clip.values).all()
    steps = apart(places(longer)[1:], places(longer)[:-1]).mean(1)
    assert steps[179:].max() < 2 * steps[:179].max()
    assert steps[-30:].mean() > 0.3 * steps[:179].mean()


def test_completion_keeps_head_and_hands_and_reads_nothing_else():
    clip = on_rig(walk(1.5, 100))
    done = complete_clip(clip)
    assert apart(places(done, "Head", "Hand"), places(clip, "Head", "Hand")).max() < 1.5
    assert apart(places(done), places(clip)).mean() < 12
    for node in clip.nodes:
        if node.name and node.name.endswith(("Leg", "Foot", "ToeBase")):
            clip.values[:, node.column : node.column + 3] = 30
    assert np.abs(places(complete_clip(clip)) - places(done)).max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("frames", [1, 20])
@pytest.mark.parametrize(
    ("task", "more"), [(["predict", "--lead", "200"], 0), (["continue", "--seconds", "1"], 30), (["complete"], 0)]
)
def test_each_command_keeps_the_files_skeleton_and_rate(tmp_path, task, more, frames):
    save_bvh(source := tmp_path / "in.BVH", on_rig(walk(frames / 30), "kinect", "along Y", shifting=True))
    assert main(["motion", task[0], str(source), *task[1:], "-o", str(tmp_path / "out.bvh")]) == 0
    given, made = load_bvh(source), load_bvh(tmp_path / "out.bvh")
    assert (made.nodes, made.frame_s, len(made.values)) == (given.nodes, given.frame_s, frames + more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "job"), [("predict", "prediction"), ("continue", "continuation"), ("complete", "completion")]
)
def test_model_chooses_the_backbone_and_the_default_is_the_best(tmp_path, task, job):
    save_bvh(source := tmp_path / "in.bvh", on_rig(walk(0.5)))
    made = {}
    for model in (None, *BACKBONES):
        chosen, out = ["--model", model] if model else [], tmp_path / f"{model}.bvh"
        assert main(["motion", task, str(source), *chosen, "-o", str(out)]) == 0
        made[model] = out.read_bytes()
    assert made[None] == made[BEST[job]] and made["rnn"] != made["transformer"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict in.bvh --lead 1001 -o out.bvh", "--lead must be from 0 to 1000 ms"),
        ("predict in.bvh --lead nan -o out.bvh", "--lead must be"),
        ("continue in.bvh --seconds 0 -o out.bvh", "--seconds must be"),
        ("complete in.bvh -o in.bvh", "in.bvh: is also an input"),
        ("complete in.bvh -o out.fbx", "out.fbx: the name must end in .bvh"),
        ("complete in.bvh -o out.bvh --weights .", "not a folder that `visavis train` wrote"),
        ("predict none.bvh -o out.bvh", "none.bvh: cannot read"),
        ("predict cut.bvh -o out.bvh", "cut.bvh: line 147: the file is cut short in frame 5 of 6"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    save_bvh(tmp_path / "in.bvh", on_rig(walk(0.2)))
    lines = (tmp_path / "in.bvh").read_text().splitlines()
    (tmp_path / "cut.bvh").write_text("\n".join(lines[:-1])[:-100])
    assert main(["motion", *arguments.split()]) == 1
    assert message.replace("147", str(len(lines) - 1)) in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.bvh", "in.bvh"]


@pytest.mark.slow
def test_a_file_is_viewed_upright_whatever_its_axes(tmp_path):
    pictures = []
    for name, clip in (("a", on_rig(walk(0.2))), ("b", on_rig(walk(0.2), "biped", "along X", 0.0254, Z_UP))):
        save_bvh(tmp_path / f"{name}.bvh", clip)
        out = str(tmp_path / f"{name}.png")
        assert main(["view", str(tmp_path / f"{name}.bvh"), "--headless", "--size", "160x160", "--out", out]) == 0
        pictures.append(cv2.imread(out).astype(int))
    rows, _ = np.nonzero(pictures[0][..., 2] > pictures[0][..., 0] + 30)  # skin
    assert rows.min() < 50
    assert np.abs(pictures[0] - pictures[1]).mean() < 1
