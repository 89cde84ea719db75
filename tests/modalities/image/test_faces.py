"""A raw photograph is preprocessed as the training faces were."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import rbmcli

from ...conftest import needs


@pytest.mark.slow
def test_a_model_of_prepared_faces_accepts_a_raw_photograph(rbm, real_data):
    needs("skimage", "faces")
    Path("photos").mkdir()
    for subject, expression in itertools.product((1, 2, 3), ("happy", "sad", "wink")):
        name = f"subject0{subject}.{expression}"
        Path("photos", name).symlink_to(real_data("faces/yale") / name)
    Image.new("L", (200, 200), 128).save("photos/wall.png")

    assert "No face: wall.png" in rbm("prepare faces photos -o faces.npz").stdout
    faces = rbmcli.read("faces.npz")
    assert len(faces) == 9
    assert faces.image_shape == (70, 64)
    assert np.asarray(Image.open("faces-sheet.png").convert("L")).size >= 9 * 70 * 64

    rbm("train faces.npz --preset faces-relu --epochs 2")
    rbm("finetune faces.npz --preset faces-relu --labels", r"subject\d+")
    from_raw = rbmcli.predict("classifier.h5", "photos/subject01.happy")
    from_prepared = rbmcli.predict("classifier.h5", "faces.npz")
    assert_allclose(from_raw.probabilities[0], from_prepared.probabilities[0], atol=1e-4)
    assert "face detected" in rbm("reconstruct image photos/subject02.sad").stderr
    assert "photos/wall.png" in rbm.fails("predict photos/wall.png", error=rbmcli.DataError)
