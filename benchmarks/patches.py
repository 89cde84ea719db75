"""Models of patches: classifying CIFAR, and filling half of a large photograph.

The defaults were chosen by cross-validation on the first 1,500 pictures, and on other photographs.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy.interpolate import griddata

import rbmcli

from .harness import need_data, rbm, table

CIFAR = "cifar/train_first2000.npz"


def with_random_filters(model, seed):
    """The best that was found: inputs with a deviation of about 5, and as few units on as ours."""
    model = model.copy_to(model.network.backend)
    [layer] = model.layers
    size = 5 / np.sqrt(layer.data_moments[1].sum())
    layer.weights[...] = np.random.default_rng(seed).normal(0, size, layer.weights.shape)
    layer.hidden.bias[...] = -12
    return model


def classifying():
    data = rbmcli.read(need_data(CIFAR))
    train, test = data.select(slice(1500)), data.select(slice(1500, None))
    runs = {}
    for seed in range(3):
        start = time.perf_counter()
        model = rbmcli.train(train, patches=6, seed=seed)
        pretraining = time.perf_counter() - start
        for name, source, options in (
            ("--patches 6", model, {}),
            ("and --flip", model, {"flip": True}),
            ("--from-random", model, {"from_random": True}),
            ("tuned random filters", with_random_filters(model, seed), {}),
        ):
            start = time.perf_counter()
            figures = rbmcli.evaluate(rbmcli.finetune(source, train, seed=seed, **options), test)
            seconds = pretraining + time.perf_counter() - start
            runs.setdefault(name, []).append((100 * (1 - figures["error_rate"]), seconds))
    table(
        ("CIFAR", "Accuracy", "By seed", "Seconds in all"),
        [
            (name, f"{x.mean():.1f}%", ", ".join(f"{one:.1f}" for one in x), f"{s.mean():.0f}")
            for name, (x, s) in ((name, np.transpose(own)) for name, own in runs.items())
        ],
    )


def filling(folder):
    """Through the command line, with models of CIFAR's patches."""
    pictures, rows = np.load(need_data(CIFAR))["images"], []
    mask = np.random.default_rng(1).random((512, 512)) < 0.5
    Image.fromarray(mask).save(folder / "mask.png")
    for name in ("astronaut", "camera"):
        photograph = getattr(skimage.data, name)()
        Image.fromarray((photograph.T * ~mask.T).T).save(folder / "holed.png")
        own = pictures if photograph.ndim == 3 else pictures.mean(3).astype(np.uint8)
        rbmcli.train(own, folder / "model.h5", patches=6, force=True)
        line = "impute holed.png --mask mask.png -o filled.png"
        seconds, megabytes, _ = rbm(*line.split(), folder=folder)
        start = time.perf_counter()
        linear = griddata(np.argwhere(~mask), photograph[~mask].astype(float), np.argwhere(mask))
        peer, truth = time.perf_counter() - start, photograph[mask].astype(float)
        filled = np.asarray(Image.open(folder / "filled.png"))[mask]
        ours, theirs = (np.sqrt(np.nanmean(np.square(x - truth))) for x in (filled, linear))
        figures = (
            f"{ours:.2f}",
            f"{seconds:.1f}",
            f"{megabytes:.0f}",
            f"{theirs:.2f}",
            f"{peer:.1f}",
        )
        rows.append((name, *figures))
    table(("512x512", "Error", "Seconds", "MB", "Linear interpolation", "Seconds"), rows)


if __name__ == "__main__":
    classifying()
    with tempfile.TemporaryDirectory() as folder:
        filling(Path(folder))
