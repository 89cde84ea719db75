"""Exports in .npz, .mat and .onnx format compute the same results as the model."""

import json
import sys

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rbmcli
from rbmcli.errors import MissingExtraError

from ..conftest import needs
from ..fixtures.make import outputs
from ..support import SAVED, every_model, with_data


@every_model
@pytest.mark.parametrize("extension", ["npz", "mat"])
def test_export_imports_without_loss(path, extension):
    model, data = with_data(path)
    rbmcli.export(model, f"model.{extension}")
    imported = rbmcli.import_model(f"model.{extension}", "imported.h5")

    actual_outputs = outputs(rbmcli.load("imported.h5"), data)
    expected_outputs = outputs(model, data)
    assert actual_outputs.keys() == expected_outputs.keys()
    for name, expected in expected_outputs.items():
        assert_allclose(actual_outputs[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)

    # An export has no checkpoint, so it always counts as finished.
    assert rbmcli.info(imported) == rbmcli.info(model) | {"finished": True}
    if not model.codec.schema:  # categorical units are exported in another gauge
        for imported_layer, layer in zip(imported.layers, model.layers, strict=True):
            assert_array_equal(imported_layer.parameters.flat, layer.parameters.flat)


@every_model
def test_onnx_export_matches_transform_and_predict(path):
    onnx = needs("onnx", "onnx")
    onnxruntime = needs("onnxruntime", "test")
    model, data = with_data(path)
    rbmcli.export(model, "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)

    rows = rbmcli.read(data, model=model).values[:].astype(np.float32)
    is_complete = ~np.isnan(rows).any(axis=1)
    (actual,) = onnxruntime.InferenceSession("model.onnx").run(None, {"rows": rows[is_complete]})

    model_outputs = outputs(model, data)
    expected = model_outputs.get("probabilities", model_outputs["features"])
    assert_allclose(actual, expected[is_complete], atol=1e-4)


def test_onnx_export_without_extra_gives_install_command(rbm, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for module in ("rbmcli.formats.onnx_graph", "rbmcli.serialization.onnx_export"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    message = rbm.fails("export -o model.onnx -m", SAVED[0], error=MissingExtraError)
    assert "pip install '.[onnx]'" in message


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize("extension", ["npz", "mat"])
def test_exported_arrays_reproduce_features_and_reconstructions(rbm, extension):
    rbm(f"export -o model.{extension}")
    rbm("transform some.npy -o features.npy")
    report = json.loads(rbm("reconstruct data some.npy -o reconstructions.npy --json").stdout)

    arrays = dict(np.load("model.npz")) if extension == "npz" else scipy.io.loadmat("model.mat")
    images = np.load("some.npy")
    visible = (images.reshape(len(images), -1) - arrays["input_offset"]) / arrays["input_divisor"]
    hidden = expit(visible @ arrays["weights_0"] + arrays["hidden_bias_0"])
    reconstructions = expit(hidden @ arrays["weights_0"].T + arrays["visible_bias_0"])
    expected_images = 255 * reconstructions.reshape(images.shape)
    expected_error = ((visible - reconstructions) ** 2).sum(axis=1).mean()

    assert_allclose(np.load("features.npy"), hidden, atol=1e-5)
    assert_allclose(np.load("reconstructions.npy"), expected_images, atol=0.01)
    assert report["reconstruction_error"] == pytest.approx(expected_error, rel=1e-4)
