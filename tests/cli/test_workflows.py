"""From a table, a folder or an alignment through each command in turn."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pyarrow import parquet

import rbmcli

from ..draw.pixels import panels, tiles
from ..files import cells


def read_heat_maps(path, shape):
    """Return each heat map in the plot at `path` as an array of `shape`, with values from 0 to 1."""
    with Image.open(path) as image:
        heat_maps, [color_bar] = panels(image)
    return [color_bar.levels(heat_map.cells(shape)) for heat_map in heat_maps]


@pytest.mark.slow
def test_a_raw_table_trains_imputes_samples_and_scores(rbm, animals):
    notices = rbm("train animals.csv").stderr
    for pattern in (
        r"\bid: [^:]*\bid\b",
        "kind: categorical",
        "weight: [^:]*num",
        "tame: bernoulli[^:]*no, yes",
        "seen: [^:]*date",
        "site: [^:]*constant",
        "notes: [^:]*free text",
        "120 rows",
    ):
        assert re.search(pattern, notices)
    modeled_columns = rbmcli.load("model.h5").codec.schema.header
    assert modeled_columns == ("kind", "weight", "tame", "seen", "colour")
    rbm("impute animals.csv -o filled.csv")
    filled, expected = (
        cells("filled.csv"),
        [[cell.replace("=dog", "'=dog") for cell in row] for row in animals],
    )
    assert float(filled[1][2]) == pytest.approx(300, abs=25)
    assert len(filled[1][2].split(".")[1]) == 2
    expected[1][2], expected[2][1], expected[3][3], expected[4][6] = (
        filled[1][2],
        "cat",
        "yes",
        "brown",
    )
    assert filled == expected

    rbm("sample -n 300 --complete")
    header, *drawn = cells("samples.csv")
    assert header == animals[0]
    assert (
        np.mean(
            [
                (kind == "élan") == (float(weight) > 200) == (tame == "no")
                for _, kind, weight, tame, *_ in drawn
            ]
        )
        > 0.85  # a third, if independent
    )
    rbm("evaluate filled.csv --scores scores.csv --steps 100")
    assert cells("scores.csv")[0][:4] == ["id", "site", "notes", "free_energy"]
    assert cells("scores.csv")[8][0] == "007"
    rbm("transform animals.csv -o features.parquet")
    assert parquet.read_schema("features.parquet").names[2:4] == ["notes", "h0"]
    rbm("reconstruct data animals.csv -o rebuilt.csv")
    assert [row[3] for row in cells("rebuilt.csv")[1:4]] == ["élan", "cat", "'=dog"]

    rbm("visualize weights")
    unit_names = rbmcli.read("animals.csv").schema.labels()
    hidden_count = rbmcli.load("model.h5").layers[0].hidden.width
    [heat_map] = read_heat_maps("weights.png", (len(unit_names), hidden_count))
    weights = dict(zip(unit_names, heat_map, strict=True))
    # Only the élan is brown, and only it is not tame.
    assert np.corrcoef(weights["kind=élan"], weights["colour=brown"])[0, 1] > 0.8
    assert np.corrcoef(weights["kind=élan"], weights["tame=yes"])[0, 1] < -0.8


@pytest.mark.slow
def test_sequences_are_sampled_scored_imputed_and_exported(rbm, family):
    rbm("train family.fasta --hidden 8 --epochs 400")
    rbm("sample -n 2000 --steps 200 -o new.fasta")
    drawn = Path("new.fasta").read_text().split()[1::2]
    assert np.mean([text[0] + text[-1] in ("CW", "FY") for text in drawn]) > 0.95
    assert (
        json.loads(rbm("visualize correlations --samples new.fasta --json").stdout)["pearson"] > 0.7
    )
    rbm("visualize weights")
    alphabet = "-ACDEFGHIKLMNPQRSTVWY"
    strongest_unit, *_ = read_heat_maps("weights.png", (len(alphabet), 8))
    preferred_pair = "".join(alphabet[index] for index in strongest_unit.argmax(0)[[0, -1]])
    opposed_pair = "".join(alphabet[index] for index in strongest_unit.argmin(0)[[0, -1]])
    assert {preferred_pair, opposed_pair} == {"CW", "FY"}
    rbm("evaluate family.fasta --scores scores.csv")
    assert cells("scores.csv")[3][0] == "seq2 of a family"
    Path("gappy.fasta").write_text(">one\nfDE-LMKX\n")
    rbm("impute gappy.fasta -o filled.fasta")
    assert Path("filled.fasta").read_text() == ">one\nfDE-LMKY\n"
    rbm("export -o model.npz")
    with np.load("model.npz") as export:
        assert_allclose(export["weights_0"].reshape(8, 21, 8).sum(1), 0, atol=1e-5)
    figures = [
        rbmcli.evaluate(model, "family.fasta")
        for model in ("model.h5", rbmcli.import_model("model.npz"))
    ]
    assert figures[0]["log_likelihood"] == pytest.approx(figures[1]["log_likelihood"], abs=1e-4)


@pytest.mark.slow
def test_from_a_folder_to_a_classifier(rbm, colours):
    notices = rbm("split photos --test 0.4 -o train.npz test.h5").stderr
    assert re.search(r"\b1 file.*README", notices)
    assert re.search(r"\b2 \w+ .*12x16", notices)
    rbm("train train.npz --hidden 12 --epochs 20")
    report = json.loads(rbm("finetune train.npz --valid test.h5 --flip --shift 1 --json").stdout)
    assert {"loss", "valid_error_rate"} < set(report["history"][0])
    figures = json.loads(
        rbm("evaluate test.h5 -m classifier.h5 --confusion c.png --scores s.csv --json").stdout
    )
    assert (figures["error_rate"], figures["confusion"]) == (0, [[6, 0], [0, 6]])
    rows = list(csv.DictReader(io.StringIO(rbm("predict photos").stdout)))
    assert (rows[0]["name"], rows[0]["class"], rows[-1]["class"]) == (
        "'=red/0.png",
        "'=red",
        "blue",
    )
    assert float(rows[0]["p(=red)"]) + float(rows[0]["p(blue)"]) == pytest.approx(1)
    assert ",blue," in rbm("predict photos/blue/0.png").stdout
    filters = tiles(rbmcli.draw_weights("model.h5"), (12, 16, 3), across=4)
    filter_redness = (filters[..., 0] - filters[..., 2]).mean((1, 2))
    features = rbmcli.transform("model.h5", "photos")
    response_to_red = features[:15].mean(0) - features[15:].mean(0)
    assert np.corrcoef(filter_redness, response_to_red)[0, 1] > 0.8
    assert (
        rbmcli.reconstruct_images("model.h5", "photos/blue/0.png").values.mean((0, 1, 2)).argmax()
        == 2
    )
    assert "classifier" in rbm.fails("sample -m classifier.h5", error=rbmcli.RbmError)
