"""The public calls give the same results on the GPU as on the CPU."""

import json
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ..fixtures.make import HERE


@pytest.mark.slow
def test_a_model_from_the_gpu_works_on_either_device(rbm, gpu, digits, monkeypatch):
    np.save("some.npy", digits.values[:130])
    result = rbm("train some.npy --device gpu --hidden 24 --epochs 3 --k 1 --valid 0.1 --json")
    assert json.loads(result.stdout)["device"] == "gpu:0"
    assert (
        "on gpu:0" in rbm("transform some.npy --device gpu --precision float32 -o gpu.npy").stderr
    )
    monkeypatch.setitem(sys.modules, "cupy", None)
    rbm("transform some.npy -o cpu.npy")
    assert_allclose(np.load("gpu.npy"), np.load("cpu.npy"), atol=1e-5)


def every_feature(**where):
    """Figures from each public call, on data small enough that no draw is likely to flip."""
    folder, figures = HERE / "format-1", {}
    for data, options in {
        "digits.npz": {"algorithm": "pt", "binarize": "sample", "chains": 4, "temperatures": 3},
        "colour.npz": {"hidden": (5, 3), "valid": 0.2},
        "table.csv": {"k": 2},
        "family.fasta": {"k": 2, "chains": 5},
    }.items():
        path = folder / data
        model = rbmcli.train(path, **{"hidden": 4, "epochs": 2} | options, **where)
        evaluation = rbmcli.evaluate(
            model, path, method="ais", reverse=True, chains=4, steps=5, **where
        )
        figures[data] = [
            rbmcli.transform(model, path, **where),
            rbmcli.reconstruct(model, path, **where).errors,
            [value for value in evaluation.values() if isinstance(value, float)],
        ]
        if model.codec.image_shape:
            tuned = rbmcli.finetune(
                model, path, epochs=2, shift=1, valid=0.2, optimizer="sgd", **where
            )
            mask = np.arange(model.codec.column_count) % 2
            figures[data] += [
                rbmcli.predict(tuned, path, **where).probabilities,
                rbmcli.sample(model, 3, steps=3, means=True, **where) / 255,
                rbmcli.impute(model, path, mask=mask, steps=4, **where) / 255,
            ]
    figures["pairs"] = [rbmcli.draw_correlations(model, path, count=20, steps=2, **where)[1]]
    scores = rbmcli.contacts(model, separation=1, **where).sort_by(
        [("i", "ascending"), ("j", "ascending")]
    )["score"]
    figures["contacts"] = [scores.to_numpy()]
    model = rbmcli.train(path := folder / "colour.npz", patches=3, hidden=4, epochs=1, **where)
    figures["patches"] = [
        rbmcli.transform(model, path, **where),
        rbmcli.impute(model, path, mask=np.arange(model.codec.column_count) % 2, **where) / 255,
    ]
    path = folder / "digits.npz"
    joint = rbmcli.train(path, joint=True, hidden=4, epochs=1, **where)
    model = rbmcli.train(path, binarize="threshold", hidden=(4, 3), epochs=1, **where)
    regressor, autoencoder = (
        rbmcli.finetune(model, path, task=task, epochs=2, optimizer="sgd", **where)
        for task in ("regress", "reconstruct")
    )
    figures["tasks"] = [
        rbmcli.predict(joint, path, **where).probabilities,
        rbmcli.evaluate(model, path, **where)["log_likelihood_bound"],
        rbmcli.predict(regressor, path, **where).labels,
        rbmcli.decode(autoencoder, rbmcli.transform(autoencoder, path, **where), **where) / 255,
    ]
    return figures


@pytest.mark.slow
def test_every_feature_on_the_gpu_agrees_with_the_cpu(gpu):
    ours, reference = every_feature(device="gpu", precision="float32"), every_feature(device="cpu")
    for name in ours:
        for result, expected in zip(ours[name], reference[name], strict=True):
            assert_allclose(result, expected, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_a_run_on_the_gpu_resumes_exactly(gpu, digits):
    options = {
        "hidden": 6,
        "epochs": 3,
        "algorithm": "pcd",
        "chains": 5,
        "limit": 40,
        "device": "gpu",
    }
    with pytest.raises(rbmcli.Interrupted):
        rbmcli.train(
            digits, "model.h5", callback=lambda _: signal.raise_signal(signal.SIGINT), **options
        )
    resumed, straight = (
        rbmcli.train(digits, "model.h5", resume=True, **options),
        rbmcli.train(digits, **options),
    )
    assert_array_equal(resumed.layers[0].weights, straight.layers[0].weights)
