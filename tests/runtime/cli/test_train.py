"""What `visavis train` keeps and replaces, with a trainer that only notes what it finds."""

import sys
from types import SimpleNamespace

import pytest
from visavis.models.ink.cose import Cose
from visavis.models.motion.predictor import Predictor
from visavis.models.motion.solver import BodySolver
from visavis.runtime.cli import commands, main
from visavis.runtime.trainers import train
from visavis.scene.body.skeleton import USUAL_SKELETON
from visavis.scene.errors import VisavisError
from visavis.scene.storage.files import asset


def test_training_never_writes_over_the_shipped_weights(tmp_path):
    with pytest.raises(VisavisError, match="holds the shipped weights"):
        train("prediction", tmp_path, asset("."), force=True)


def test_only_the_same_job_resumes_a_stopped_run(tmp_path, monkeypatch):
    def stopped_once(data, work, seconds, progress):
        if not (work / "checkpoint").exists():
            (work / "checkpoint").write_text(data.name)
            raise KeyboardInterrupt
        (work / "model.json").write_text((work / "checkpoint").read_text())

    monkeypatch.setitem(sys.modules, "visavis.training.ink.cose", SimpleNamespace(train_cose=stopped_once))
    first, second, out = (tmp_path / name for name in ("first", "second", "out"))
    first.mkdir()
    second.mkdir()
    with pytest.raises(KeyboardInterrupt):
        train("cose", first, out, 5)
    for other in ((second, out, 5), (first, out, 1)):
        with pytest.raises(VisavisError, match=r"stopped run with --data .*first --minutes 5"):
            train("cose", *other)
    with pytest.raises(KeyboardInterrupt):
        train("cose", second, out, force=True)
    train("cose", second, out)
    assert (out / "model.json").read_text() == "second" and not (out / "cose.partial").exists()


def test_a_backbone_reaches_its_trainer_and_replaces_the_other_only_by_force(tmp_path, monkeypatch, capsys):
    def trainer(data, work, seconds, progress, model="rnn"):
        (work / f"motion_prediction_{model}.onnx").touch()

    monkeypatch.setitem(sys.modules, "visavis.training.motion.trainers", SimpleNamespace(train_prediction=trainer))
    options = ["--data", str(tmp_path), "-o", str(tmp_path / "out"), "--model", "transformer"]
    for arguments, status, model in (
        (options[:4], 0, "rnn"),
        (options, 1, "rnn"),
        ([*options, "--force"], 0, "transformer"),
    ):
        assert main(["train", "prediction", *arguments]) == status
        assert [path.stem for path in tmp_path.glob("out/*.onnx")] == [f"motion_prediction_{model}"]
    assert main(["train", "cose", *options]) == 1
    assert "only for prediction, completion, continuation" in capsys.readouterr().err


def test_the_weights_of_a_command_that_shows_reach_every_model_and_last_only_for_it(tmp_path, monkeypatch, capsys):
    for name in ("ink_cose_encoder", "motion_prediction", "motion_completion"):
        (tmp_path / f"{name}.onnx").write_text("not a model")
    models = (Cose, Predictor, lambda: BodySolver(USUAL_SKELETON))  # the pen's tools, a call's bodies, a webcam's
    for model in models:
        monkeypatch.setattr(commands, "view", lambda _, model=model: model())
        assert main(["view", "--weights", str(tmp_path)]) == 1
        assert f"{tmp_path}" in capsys.readouterr().err
    assert all(model() for model in models)
    assert main(["join", "invite", "--weights", str(tmp_path / "none")]) == 1
    assert "not a folder that `visavis train` wrote" in capsys.readouterr().err
