"""Synthetic data sets of any size, and the command lines that are timed on each."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from ..gpu import command_cases as cases
from ..harness import need_data
from .cell import patterns

_RESIDUES = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY-", "S1")
_RATINGS_PER_USER = 20


class Workload(NamedTuple):
    name: str
    write_data: Callable[[Path, int, int], str]
    """Takes a directory, a row count and a column count. Returns the data set's name."""
    row_count: int
    column_count: int
    lines: tuple[str, ...]
    """In the syntax of `Command.line`. A line may read the output of an earlier one."""


def write_binary_array(directory, row_count, column_count):
    """Write labeled rows, and a mask of every third column."""
    rows = patterns(row_count, column_count, 0.3).astype(np.uint8)
    np.savez(directory / "rows.npz", x=rows, labels=rows[:, :3].sum(1))
    np.save(directory / "mask.npy", np.arange(column_count) % 3 == 0)
    return "rows.npz"


def write_table(directory, row_count, column_count):
    """Write a target, and correlated columns of three types with 2% of their cells missing."""
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(3, row_count))
    columns = {"target": (np.sin(factors[0]) + factors[1]).round(3)}
    for index in range(1, column_count):
        values = generator.normal(size=3) @ factors + generator.normal(size=row_count)
        categories = np.char.add("level ", values.clip(-3, 3).astype(int).astype(str))
        cells = (values.round(2), (10 * values).astype(int), categories)[index % 3]
        columns[f"x{index}"] = pa.array(cells, mask=generator.random(row_count) < 0.02)
    pyarrow.csv.write_csv(pa.table(columns), directory / "table.csv")
    return "table.csv"


def write_alignment(directory, row_count, column_count):
    """Write mutated copies of ten ancestral sequences."""
    generator = np.random.default_rng(0)
    ancestors = generator.choice(_RESIDUES[:-1], (10, column_count))
    residues = ancestors[np.arange(row_count) % len(ancestors)]
    is_mutated = generator.random(residues.shape) < 0.3
    is_mutated[0] = False  # the wild type has no gaps
    residues[is_mutated] = generator.choice(_RESIDUES, is_mutated.sum())
    records = (b">s%d\n%s\n" % (index, row.tobytes()) for index, row in enumerate(residues))
    (directory / "family.fasta").write_bytes(b"".join(records))
    return "family.fasta"


def write_ratings(directory, row_count, column_count):
    return cases.write_ratings(directory, row_count, column_count, _RATINGS_PER_USER * row_count)


def write_photographs(directory, row_count, column_count):
    """Write `row_count` photographs of faces, with about `column_count` pixels each."""
    sources = sorted(need_data("faces/yale").glob("subject*"))
    width = round(math.sqrt(column_count * 4 / 3))
    (directory / "photos").mkdir(exist_ok=True)
    for index in range(row_count):
        with Image.open(sources[index % len(sources)]) as image:
            photograph = image.convert("L").resize((width, width * 3 // 4))
        photograph.save(directory / f"photos/{index}.png")
    return "photos"


_TRAIN = "train {data} -o model.h5 --force --epochs 2"
_SPLIT = "split {data} --test 0.2 -o {output}-train.%s {output}-test.%s"
_OUTLIERS = "outliers {data} -o {output}.csv"

WORKLOADS = (
    Workload(
        "array",
        write_binary_array,
        2000,
        200,
        (
            _TRAIN,
            cases.TRANSFORM.line,
            cases.DECODE.line,
            cases.RECONSTRUCT.line,
            cases.EVALUATE.line,
            cases.make_sample_command("npy", count=200).line,
            f"{cases.make_impute_command('npy').line} --steps 100",
            cases.COMPARE.line,
            _OUTLIERS,
            cases.FINETUNE.line,
            cases.PREDICT.line,
            _SPLIT % ("npz", "npz"),
            "couplings -o {output}.csv",
            "visualize weights",
            "visualize curves",
            cases.ACTIVATIONS.line,
            "visualize codes {data}",
            "export -o {output}.npz",
            "import export-cpu.npz -o {output}.h5 --force",
            "info",
            "devices",
        ),
    ),
    Workload(
        "table",
        write_table,
        2000,
        10,
        (
            f"{_TRAIN} --labels target",
            "transform {data} -o {output}.csv",
            cases.EVALUATE.line,
            cases.make_sample_command("csv", count=200).line,
            cases.make_impute_command("csv", options="").line,
            cases.COMPARE.line,
            _OUTLIERS,
            f"{cases.FINETUNE.line} --task regress --labels target",
            cases.PREDICT.line,
            _SPLIT % ("csv", "csv"),
        ),
    ),
    Workload(
        "alignment",
        write_alignment,
        1000,
        100,
        (
            _TRAIN,
            cases.TRANSFORM.line,
            cases.EVALUATE.line,
            "contacts",
            "mutations {data} --picture {output}.png",
            "visualize logos",
            "visualize contacts",
            "visualize correlations --count 1000 --steps 20",
            _SPLIT % ("fasta", "fasta"),
        ),
    ),
    Workload(
        "ratings",
        write_ratings,
        5000,
        2000,
        (
            _TRAIN,
            "recommend {data} -o {output}.csv",
            "predict test.csv --history {data} -o {output}.csv",
            "evaluate test.csv --history {data}",
            _SPLIT % ("csv", "csv"),
        ),
    ),
    Workload(
        "photographs",
        write_photographs,
        15,
        160 * 120,
        (
            "prepare faces {data} -o {output}.npz",
            _TRAIN.format(data="prepare-faces-cpu.npz"),
            "reconstruct image {data}/0.png",
        ),
    ),
)

SHORT_WORKLOAD = Workload("short", write_alignment, 50, 10, (_TRAIN, "mutations {data}"))
