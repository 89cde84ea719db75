"""The 784-1000-500-250-30 autoencoder of MNIST, on default settings, through the command line.

The defaults were chosen on the last 10,000 training rows.
"""

import json
import tempfile

import numpy as np

import rbmcli

from .harness import ROOT, mnist, rbm


def pca_error(size=30):
    train, test = (rbmcli.read(mnist(split)).values / 255 for split in ("train", "test"))
    left_out = np.linalg.eigh(np.cov(train.T))[1][:, :-size]
    return np.square((test - train.mean(0)) @ left_out).sum(1).mean()


def main(folder):
    def error(model):
        line = "evaluate", mnist("test"), "-m", model, "--json"
        return json.loads(rbm(*line, folder=folder)[2])["reconstruction_error"]

    shape = "--hidden", "1000,500,250,30", "--hidden-units", "gaussian"
    first = rbm("train", mnist(), *shape, folder=folder)[0]
    second = rbm("finetune", mnist(), "--task", "reconstruct", folder=folder)[0]
    print(f"Pre-trained in {first:.0f} s: test error {error('model.h5'):.2f}")
    print(f"Fine-tuned in {second:.0f} s: {error('autoencoder.h5'):.2f}; PCA has {pca_error():.2f}")
    (ROOT / "out").mkdir(exist_ok=True)
    rbmcli.draw_codes(f"{folder}/autoencoder.h5", mnist("test"), ROOT / "out" / "codes.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
