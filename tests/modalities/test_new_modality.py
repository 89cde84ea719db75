"""A modality that is defined in this one module works through the unchanged commands."""

import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import rbmcli
from rbmcli.data.dataset import Dataset
from rbmcli.draw import plots
from rbmcli.file_keys import Key
from rbmcli.modalities import registry
from rbmcli.modalities.rows.codec import RowCodec
from rbmcli.modalities.rows.modality import RowModality
from rbmcli.modalities.rows.transforms import Transform
from rbmcli.model.scaling import Scaling
from rbmcli.model.units import Bernoulli, Block
from rbmcli.rows import Mapped

FLAG_OFFSET = 4096
"""The toy data is bit fields, stored as this offset plus their value."""


@dataclass(frozen=True)
class BitTransform(Transform):
    bit_count: int

    def apply(self, inputs):
        def unpack_bits(rows):
            bits = rows.astype(int)[..., None] >> np.arange(self.bit_count) & 1
            return bits.reshape(len(rows), -1)

        width = inputs.rows.shape[1] * self.bit_count
        return inputs._replace(
            rows=Mapped(inputs.rows, unpack_bits, width), scaling=Scaling.identity(width)
        )

    def invert(self, values, dtype, generator):
        bits = values.round().reshape(len(values), -1, self.bit_count)
        return (FLAG_OFFSET + bits @ 2 ** np.arange(self.bit_count)).astype(dtype)


@dataclass(frozen=True)
class FlagCodec(RowCodec):
    bit_count: int = 0

    kind = "flags"
    data_name = "bit fields"
    default_extension = ".npy"
    file_keys: ClassVar = {**RowCodec.file_keys, "bits": Key("bit_count")}

    @property
    def column_count(self):
        return self.unit_count // self.bit_count

    @property
    def transforms(self):
        return (BitTransform(self.bit_count),)

    def encode_source(self, source, options):
        return self.match_shape(source)

    def match_scale(self, dataset, purpose="use"):
        return self

    def plot_weights(self, weights, count, zoom):
        return plots.weight_map(weights[:, :count], None)


class FlagModality(RowModality):
    codec_types = (FlagCodec,)

    def matches(self, data):
        return isinstance(data, Dataset) and data.extremes.low >= FLAG_OFFSET

    def fit_columns(self, dataset, settings):
        bit_count = int(dataset.extremes.high - FLAG_OFFSET).bit_length()
        width = dataset.width * bit_count
        return FlagCodec(Scaling.identity(width), (Block(Bernoulli(), width),), bit_count=bit_count)


@pytest.fixture
def flags(monkeypatch, rng):
    """Two columns, of which the second is the bitwise complement of the first."""
    monkeypatch.setattr(registry, "MODALITIES", [FlagModality(), *registry.MODALITIES])
    first = rng.choice([0b001, 0b110], 600, p=[0.7, 0.3])
    np.save("flags.npy", FLAG_OFFSET + np.column_stack([first, 0b111 - first]))


@pytest.mark.slow
def test_a_new_modality_trains_saves_loads_samples_and_compares(rbm, flags):
    rbm("train flags.npy --hidden 8 --epochs 150")
    codec = rbmcli.load("model.h5").codec
    assert (type(codec), codec.bit_count) == (FlagCodec, 3)

    rbm("sample -n 400")
    samples = np.load("samples.npy") - FLAG_OFFSET
    assert samples.shape == (400, 2)
    assert (samples.sum(1) == 0b111).mean() > 0.9
    assert (samples[:, 0] == 0b001).mean() == pytest.approx(0.7, abs=0.1)

    checks = json.loads(rbm("compare flags.npy --json").stdout)["checks"]
    assert checks["marginals"]["passes"]
    np.save("constant.npy", np.full((300, 2), FLAG_OFFSET))
    checks = json.loads(rbm("compare flags.npy --samples constant.npy -m model.h5 --json").stdout)[
        "checks"
    ]
    assert not checks["marginals"]["passes"]


def test_an_operation_that_a_modality_lacks_is_rejected(flags):
    model = rbmcli.train("flags.npy", hidden=2, epochs=1, algorithm="cd")
    with pytest.raises(rbmcli.UnsupportedOperationError, match=r"contacts.*bit fields"):
        rbmcli.contacts(model)
