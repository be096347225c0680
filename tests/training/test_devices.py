"""Every trainer keeps its tensors where CUDA needs them.

The CPU does the work. Tensors that would be on the GPU are marked, and what CUDA refuses is refused: mixing them with
others, or handing them to NumPy. This shows nothing of CUDA's own kernels, precision or speed.
"""

import shutil
import sys
from dataclasses import replace
from importlib import import_module

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from visavis.runtime.trainers import TRAINERS, train
from visavis.scene.storage.files import asset
from visavis.training.common import loop, onnx_export

FOLDERS = {"handwriting": "ink/handwriting", "cose": "ink/samples", "sketch": "ink/samples", "headset": "studio"}
CUDA = torch.device("cuda")
MAY_MIX = {"__set__", "__setitem__", "__getitem__", "copy_", "ctc_loss", "_has_compatible_shallow_copy_type"}
TORCHS_OWN = ("/torch/optim/", "clip_grad", "_foreach_utils", "serialization")  # which choose kernels by the device


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def marked(result):
    for each in tree_leaves(result):
        if isinstance(each, Tensor):
            each.untyped_storage().on_gpu = True
    return result


class SecondDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, Tensor)]
        if any(part in sys._getframe(1).f_code.co_filename for part in TORCHS_OWN) or name == "_parse_to":
            return function(*arguments, **options)
        if function == Tensor.device.__get__ and on_gpu(arguments[0]):
            return CUDA
        places = [each for each in (*arguments, options.get("device")) if isinstance(each, torch.device | str)]
        if name == "cpu" or (places and (name == "to" or options.get("device"))):
            return self._moved(function, arguments, options, name != "cpu" and torch.device(places[0]) == CUDA)
        if not any(map(on_gpu, tensors)):
            return function(*arguments, **options)
        mixed = any(each.ndim and not on_gpu(each) for each in tensors) and name not in MAY_MIX
        if mixed or name in ("numpy", "__array__") or (name == "__getitem__" and not on_gpu(arguments[0])):
            raise RuntimeError(f"CUDA would refuse this {name}")
        result = function(*arguments, **options)
        return result if name == "copy_" else marked(result)

    def _moved(self, function, arguments, options, to_gpu):
        arguments = ["cpu" if isinstance(each, torch.device) else each for each in arguments]
        result = function(*arguments, **options | ({"device": "cpu"} if "device" in options else {}))
        if on_gpu(result) == to_gpu:
            return result
        return marked(result.clone()) if to_gpu else result.clone()


@pytest.mark.parametrize("slip", [lambda there: there + torch.ones(2), lambda there: (there * 2).numpy()])
def test_the_stand_in_refuses_what_cuda_does(slip):
    with SecondDevice():
        slip((there := torch.ones(2).to(CUDA)).cpu())
        with pytest.raises(RuntimeError, match="CUDA would refuse"):
            slip(there)


@pytest.mark.slow
@pytest.mark.parametrize("model", TRAINERS)
def test_a_model_trains_on_the_gpu_and_is_exported_from_the_cpu(model, data, tmp_path, monkeypatch):
    fit, devices = loop.fit, []

    def briefly(network, loss_at, optimisers, schedule, *more):
        devices.append(next(network.parameters()).device)
        return fit(network, loss_at, optimisers, replace(schedule, steps=2, seconds=None), *more)

    def exported(network, inputs, outputs, path, *more, **options):
        assert not any(map(on_gpu, tree_leaves(network(*map(torch.zeros, inputs.values())))))
        shutil.copy(asset(path.name), path)

    import_module(f"visavis.training.{TRAINERS[model].partition(':')[0]}")
    monkeypatch.setattr("visavis.training.ink.cose._OWN_COPIES", 0)
    changes = {loop.training_device: lambda: CUDA, fit: briefly, onnx_export.export_graph: exported}
    for module in [each for name, each in sys.modules.items() if name.startswith("visavis.training.")]:
        for old, new in changes.items():
            if getattr(module, old.__name__, None) is old:
                monkeypatch.setattr(module, old.__name__, new)
    with SecondDevice():
        train(model, data / FOLDERS.get(model, "motion/bvh"), tmp_path, 0.01)
    # The headset's priors are a few small matrices, and stay on the CPU.
    assert set(devices[: 2 if model == "headset" else None]) == {CUDA}
