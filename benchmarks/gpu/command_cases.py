"""The data sets and command lines on which the GPU is compared with the CPU."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

import rbmcli

from ..harness import ROOT, need_data

TOY_ROW_COUNT = 40  # the fewest that `compare` accepts
FIXTURE_DIRECTORY = ROOT / "tests/fixtures/format-1"

EXACT = 0.005
"""The tolerance for a deterministic result, which differs only by rounding."""
STOCHASTIC = 0.15
"""The tolerance for a statistic of random samples, or of a model that was trained from them."""


class Command(NamedTuple):
    line: str
    """`{data}` is the data set. `{output}` is a stem, which differs between the devices."""
    statistic: str
    """"values" or "means" of the output file, or else a key of the JSON output."""
    tolerance: float
    """The largest relative difference between the devices' statistics."""
    toy_options: str = ""


class Case(NamedTuple):
    name: str
    prepare_data: Callable[[Path, bool], str]
    """Takes the working directory and whether to use toy sizes. Returns the data set's name."""
    commands: tuple[Command, ...]


def get_command_name(line):
    """Return the command and any subcommand of a `Command.line`."""
    return " ".join(word for word in line.split()[:2] if word.isalpha())


def make_train_command(options="", toy_options="--hidden 6 --epochs 2"):
    line = f"train {{data}} -o {{output}}.h5 --json --force {options}"
    return Command(line, "reconstruction_error", STOCHASTIC, toy_options)


def make_sample_command(extension, count=1000):
    line = f"sample -n {count} -o {{output}}.{extension}"
    return Command(line, "means", 2 * STOCHASTIC, "-n 8 --steps 3")


def make_impute_command(extension, options="--mask mask.npy"):
    line = f"impute {{data}} -o {{output}}.{extension} {options}"
    return Command(line, "means", STOCHASTIC, "--steps 4")


TRANSFORM = Command("transform {data} -o {output}.npy", "values", EXACT)
RECONSTRUCT = Command("reconstruct data {data} -o {output}.npy", "values", EXACT)
DECODE = Command("decode transform-cpu.npy -o {output}.npy", "values", EXACT)
ACTIVATIONS = Command("visualize activations {data} -o {output}.png", "values", STOCHASTIC)
EVALUATE = Command("evaluate {data} --json", "free_energy", EXACT)
LIKELIHOOD = Command(
    "evaluate {data} --json --method ais --chains 200 --steps 3000",
    "log_likelihood",
    STOCHASTIC,
    "--chains 4 --steps 3",
)
COMPARE = Command(
    "compare {data} -o {output}.png --json", "shares.real", STOCHASTIC, "-n 20 --steps 3"
)
FINETUNE = Command(
    "finetune {data} -o {output}.h5 --epochs 5 --json --force", "loss", STOCHASTIC, "--epochs 1"
)
PREDICT = Command("predict {data} -m finetune-cpu.h5 -o {output}.csv", "means", EXACT)


def save_images(directory, dataset, shape):
    """Write the images with their labels, and a mask of their lower halves."""
    images = dataset.values[:].reshape(len(dataset), *shape)
    np.savez(directory / "images.npz", images=images, labels=dataset.labels)
    np.savez(directory / "few.npz", images=images[:50])
    np.save(directory / "mask.npy", np.indices(shape)[0].ravel() >= shape[0] // 2)
    return "images.npz"


def prepare_digits(directory, is_toy):
    if is_toy:
        digits = rbmcli.read(FIXTURE_DIRECTORY / "digits.npz")
        return save_images(
            directory, digits.select(np.arange(TOY_ROW_COUNT) % len(digits)), (10, 10)
        )
    return save_images(directory, rbmcli.read(f"{need_data('mnist')}:train"), (28, 28))


def prepare_photographs(directory, is_toy):
    if is_toy:
        return save_images(directory, rbmcli.read(FIXTURE_DIRECTORY / "colour.npz"), (4, 5, 3))
    return save_images(directory, rbmcli.read(need_data("cifar/train_first2000.npz")), (32, 32, 3))


def prepare_haplotypes(directory, is_toy):
    if is_toy:
        rows = (
            np.random.default_rng(0)
            .integers(2, size=(TOY_ROW_COUNT, 4), dtype=np.uint8)
            .repeat(3, 1)
        )
    else:
        rows = np.load(need_data("genomes/haplotypes805.npz"))["x_train"]
    np.save(directory / "rows.npy", rows)
    np.save(directory / "few.npy", rows[:200])
    np.save(directory / "mask.npy", np.arange(rows.shape[1]) % 3 == 0)
    return "rows.npy"


def prepare_table(directory, is_toy):
    if not is_toy:
        return Path(shutil.copy(need_data("tables/adult_train.csv.gz"), directory)).name
    header, *lines = (FIXTURE_DIRECTORY / "table.csv").read_text("utf-8").splitlines(keepends=True)
    (directory / "table.csv").write_text(header + "".join((lines * 2)[:TOY_ROW_COUNT]), "utf-8")
    return "table.csv"


def prepare_alignment(directory, is_toy):
    name = "proteins/PF00014_mgap6.fasta.gz"
    source = FIXTURE_DIRECTORY / "family.fasta" if is_toy else need_data(name)
    return Path(shutil.copy(source, directory)).name


def prepare_ratings(directory, is_toy):
    return write_ratings(directory, *((30, 25, 500) if is_toy else (20_000, 5000, 1_000_000)))


def write_ratings(directory, user_count, item_count, rating_count):
    """Write synthetic ratings of rank four, split into a history and a test set."""
    generator = np.random.default_rng(0)
    pairs = generator.choice(user_count * item_count, rating_count, replace=False)
    users, items = np.divmod(pairs, item_count)
    user_factors = generator.normal(size=(user_count, 4))
    item_factors = generator.normal(size=(item_count, 4))
    scores = 3 + 0.5 * (user_factors[users] * item_factors[items]).sum(1)
    ratings = pa.table({"user": users, "item": items, "rating": scores.round().clip(1, 5)})
    pyarrow.csv.write_csv(ratings[rating_count // 10 :], directory / "history.csv")
    pyarrow.csv.write_csv(ratings[: rating_count // 10], directory / "test.csv")
    return "history.csv"


def use_data(command, name):
    return command._replace(line=command.line.replace("{data}", name))


CASES = (
    Case(
        "digits",
        prepare_digits,
        (
            make_train_command(),
            TRANSFORM,
            DECODE,
            RECONSTRUCT,
            EVALUATE,
            make_sample_command("npy"),
            use_data(make_impute_command("npy"), "few.npz"),
            COMPARE,
        ),
    ),
    Case(
        "labeled digits",
        prepare_digits,
        (
            make_train_command("--hidden 500,200 --algorithm cd --epochs 3", "--hidden 6,4"),
            ACTIVATIONS,
            Command("visualize codes {data} -o {output}.png", "values", STOCHASTIC),
            FINETUNE,
            PREDICT,
        ),
    ),
    Case(
        "haplotypes",
        prepare_haplotypes,
        (
            make_train_command(),
            TRANSFORM,
            LIKELIHOOD,
            make_sample_command("npy"),
            use_data(make_impute_command("npy"), "few.npy"),
            COMPARE,
        ),
    ),
    Case(
        "table",
        prepare_table,
        (
            make_train_command(),
            TRANSFORM,
            LIKELIHOOD,
            make_sample_command("csv"),
            make_impute_command("csv", options=""),
            COMPARE,
        ),
    ),
    Case(
        "alignment",
        prepare_alignment,
        (
            make_train_command("--epochs 30"),
            TRANSFORM,
            LIKELIHOOD,
            make_sample_command("fasta"),
            Command("contacts -o {output}.csv", "means", STOCHASTIC, "--separation 1"),
            Command("mutations {data} -o {output}.csv", "values", EXACT),
            Command("visualize logos -o {output}.png", "means", STOCHASTIC, "--count 2"),
        ),
    ),
    Case(
        "photographs",
        prepare_photographs,
        (
            make_train_command(),
            TRANSFORM,
            RECONSTRUCT,
            make_sample_command("npy", count=200),
            use_data(make_impute_command("npy"), "few.npz"),
        ),
    ),
    Case(
        "patches",
        prepare_photographs,
        (
            make_train_command("--patches 6", "--patches 3 --hidden 6 --epochs 1"),
            TRANSFORM,
            use_data(RECONSTRUCT, "few.npz"),
            Command("impute few.npz --mask mask.npy -o {output}.npy", "values", EXACT),
            FINETUNE,
            PREDICT,
        ),
    ),
    Case(
        "ratings",
        prepare_ratings,
        (
            make_train_command(toy_options="--hidden 4,4 --epochs 2 --weight-decay 0.1"),
            Command("recommend {data} -o {output}.csv", "means", EXACT),
            Command("predict test.csv --history {data} -o {output}.csv", "values", EXACT),
            Command("evaluate test.csv --history {data} --json", "rmse", EXACT),
        ),
    ),
)
