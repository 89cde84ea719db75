"""A mistaken command names its cause and changes no file."""

import re
from pathlib import Path

import numpy as np
import pytest

from rbmcli import (
    DataError,
    DataMismatchError,
    DeviceError,
    OptionError,
    OutputError,
    RbmError,
    ResourceError,
    UnsupportedOperationError,
)


@pytest.mark.parametrize(
    ("command", "error_type", "pattern"),
    [
        ("train absent.npy -o new.h5", RbmError, "absent.npy"),
        ("train empty.npy -o new.h5", RbmError, "empty.npy"),
        ("train cut.npy -o new.h5", DataError, "cut.npy"),
        ("train objects.npy -o new.h5", DataError, "objects.npy.*dtype object"),
        ("train infinite.npy -o new.h5", DataError, "inf .*row 3, column 2"),
        ("train mnist-5k:test -o new.h5", DataError, "mnist-5k.*mnist:test"),
        ("train", RbmError, "--force"),
        ("train some.npy -o some.npy --force", OutputError, "some.npy.*input"),
        ("train -o nowhere/new.h5", OutputError, "directory nowhere"),
        ("train -o .", OutputError, r" \. .*directory"),
        ("train -o new.h5 --epochs 0", RbmError, r"--epochs.*\b0\b"),
        ("train -o new.h5 --hidden 5,x", RbmError, "--hidden.*5,x"),
        ("train -o new.h5 --hidden 100000000000", ResourceError, "--hidden"),
        ("train -o new.h5 --momentum 1", RbmError, r"--momentum.*\b1\b"),
        ("train -o new.h5 --learning-rate nan", RbmError, "--learning-rate.*nan"),
        ("train -o new.h5 --seed -1", RbmError, "--seed.*-1"),
        ("train -o new.h5 --valid 1.5", OptionError, r"--valid.*1\.5"),
        ("train -o new.h5 --valid narrow.npy", DataMismatchError, r"narrow.npy.*\b5\b.*784"),
        ("train -o new.h5 --shape 5x5", OptionError, "--shape 5x5"),
        ("train -o new.h5 --shape big", RbmError, "--shape.*big"),
        ("train -o new.h5 --scale none --visible-units bernoulli", RbmError, "--scale auto"),
        ("train -o new.h5 --device tpu", DeviceError, "tpu"),
        ("transform narrow.npy -o new.npy", DataMismatchError, r"narrow.npy.*\b5\b.*784"),
        ("transform gaps.npy -o new.npy", DataError, "nan .*row 1, column 1"),
        ("transform some.npy -o some.npy", OutputError, "some.npy.*input"),
        ("transform some.npy -o model.h5", OutputError, "model.h5.*input"),
        ("transform some.npy -o new.xyz", OutputError, r"new.xyz.*\.npy"),
        ("transform some.npy -o new.npy -m absent.h5", RbmError, "absent.h5"),
        ("info -m some.npy", RbmError, "some.npy"),
        ("reconstruct image some.npy", DataError, "some.npy.*PNG"),
        ("reconstruct image absent.png", DataError, "absent.png"),
        ("export -o new.txt", OutputError, r"new.txt.*\.npz"),
        ("transform some.npy -o other.h5", OutputError, "other.h5.*model"),
        ("train --resume --force", RbmError, "--force.*--resume|--resume.*--force"),
        ("train gaps.npy -o new.h5", DataError, "--infer-missing"),
        (
            "train -o new.h5 --visible-units gaussian --hidden-units gaussian",
            RbmError,
            "--hidden-units",
        ),
        ("train -o new.h5 --chains 5 --algorithm cd", RbmError, "--chains"),
        ("train -o new.h5 --algorithm pt --hidden-units nrelu", RbmError, "(?i)nrelu"),
        ("train -o new.h5 --visible-units gaussian --binarize sample", OptionError, "--binarize"),
        ("transform some.npy -o new.npy --layer 2", RbmError, r"--layer.*\b2\b"),
        ("finetune some.npy", DataError, "some.npy.*--labels"),
        ("finetune some.npy -o model.h5 --force", OutputError, "model.h5.*input"),
        ("finetune mnist-5k --classes 3,x", OptionError, "--classes.*'x'"),
        ("predict some.npy -m model.h5", UnsupportedOperationError, "rbm finetune"),
        ("evaluate some.npy --confusion new.png", UnsupportedOperationError, "--confusion"),
        ("impute some.npy -o new.npy --mask narrow.npy", RbmError, r"\(3, 5\)"),
        ("split some.npy --test 0.5 -o new.npz new.npz", OutputError, "new.npz"),
        ("split some.npy --test 0.5 -o some.npy new.npy", OutputError, "some.npy.*input"),
        ("import some.npy -o new.h5", RbmError, "some.npy"),
        ("train model.h5 -o new.h5", DataError, "model.h5.* -m"),
        ("visualize logos", UnsupportedOperationError, "logos.*images"),
    ],
)
def test_a_mistake_gets_its_cause_and_loses_nothing(rbm, saved, command, error_type, pattern):
    Path("empty.npy").touch()
    Path("other.h5").write_bytes(Path("model.h5").read_bytes())
    Path("cut.npy").write_bytes(Path("some.npy").read_bytes()[:-9])
    np.save("objects.npy", np.array([[{}]]))
    np.save("infinite.npy", [[0, 1], [1, 0], [0, np.inf]])
    np.save("narrow.npy", np.ones((3, 5)))
    np.save("gaps.npy", np.full((2, 784), np.nan))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(pattern, rbm.fails(command, error=error_type))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
