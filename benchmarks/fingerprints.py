"""Seeded weights and outputs for each kind of data and algorithm, to show that a change keeps them.

python -m benchmarks.fingerprints FILE [WORD...]    records into FILE, or compares with it if it exists

Bits repeat only on one machine, so record there before the change.
"""

import contextlib
import csv
import json
import shlex
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import scipy.io
from click.testing import CliRunner

import rbmcli
from rbmcli.cli import main as rbm

from .harness import ROOT, need_data

REVERSE_AIS_OPTIONS = " --steps 40 --chains 6 --reverse"
USES = {
    "any": (
        "transform {data} -o features.npy",
        "transform {data} -o features.csv",
        "visualize weights",
        "visualize activations",
        "evaluate {data}" + REVERSE_AIS_OPTIONS + " --scores scores.csv --json",
    ),
    "generative": (
        "reconstruct data {data} -o rebuilt.{ending} --json",
        "sample -n 20 --steps 12 -o drawn.{ending}",
        "sample -n 9 --steps 12",
        "impute {data} --mask mask.npy --steps 16 -o filled.{ending}",
        "impute {data} --mask mask.npy --steps 16 --draw -o one.{ending}",
        "split {data} --test 0.3 -o first.{ending} second.{ending}",
    ),
    "pictures": ("reconstruct image seven.png --json",),
    "sequences": ("visualize correlations -n 50 --steps 5 --json",),
    "classifier": ("predict {data}",),
}

# The data, the ending of its rows, how it is trained, and how it is then fine-tuned.
CASES = {
    "digits, cd": ("digits.npz", "npz", "--hidden 40 --epochs 2", "--epochs 2 --shift 1 --flip"),
    "digits, pcd": ("digits.npz", "npz", "--hidden 40 --epochs 30 --binarize threshold", None),
    "digits, singa": ("digits.npz", "npz", "--preset singa --epochs 2", None),
    "digits, constant": ("digits.npz", "npz", "--hidden 12 --k 1 --schedule constant", None),
    "digits, pt": (
        "digits.npz",
        "npz",
        "--hidden 12 --epochs 3 --algorithm pt --temperatures 4 --chains 7 --binarize sample",
        "--epochs 2 --optimizer sgd",
    ),
    "digits, stack": (
        "digits.npz",
        "npz",
        "--hidden 30,20,8 --hidden-units gaussian --epochs 3 --valid 0.2",
        "--epochs 25 --valid 0.2 --patience 2 --learning-rate 0.05",
    ),
    "digits, adam": (
        "digits.npz",
        "npz",
        "--hidden 9 --epochs 3 --optimizer adam --l1-decay 0.001 --decay-biases --no-center"
        " --sparsity 0.1",
        "--epochs 1 --from-random",
    ),
    "digits, centered sparsity": (
        "digits.npz",
        "npz",
        "--hidden 9 --epochs 3 --sparsity 0.1",
        None,
    ),
    "digits, no momentum": ("digits.npz", "npz", "--hidden 9 --epochs 3 --momentum 0", None),
    "digits, other scale": ("digits.npz", "npz", "--hidden 9 --epochs 2 --valid unit.npy", None),
    "digits as a table": ("digits.csv", "csv", "--hidden 12 --epochs 2", "--epochs 1"),
    "photographs": ("colour.npz", "npz", "--hidden 30,10 --epochs 3", "--epochs 2"),
    "photographs, pcd": ("colour.npz", "npz", "--hidden 10 --epochs 3 --algorithm pcd", None),
    "photographs, relu": ("colour.npz", "npz", "--preset faces-relu --epochs 1", None),
    "measurements": ("numbers.npy", "npy", "--epochs 5", None),
    "measurements, gaps": ("gaps.npy", "npy", "--epochs 5 --hidden 8,4 --infer-missing", None),
    "measurements, tiny": ("few.npy", "npy", "--epochs 2 --hidden 3", None),
    "bits": ("bits.npy", "npy", "--epochs 20", None),
    "wide bits": ("wide.npy", "npy", "--epochs 40 --hidden 16", None),
    "codes": ("codes.npy", "npy", "--epochs 5 --visible-units categorical", None),
    "table": ("penguins.csv", "csv", "--epochs 5 --labels species", "--epochs 3 --valid 0.2"),
    "raw table": ("penguins_raw.csv", "parquet", "--epochs 3 --hidden 6 --algorithm pt", None),
    "sequences": ("family.fasta", "fasta", "--epochs 3 --hidden 8", None),
}

METADATA_COMMANDS = ("info --json", "export -o export.npz", "export -o export.mat")
EXPORT_COMMANDS = (*METADATA_COMMANDS, "export -o export.onnx")
AIS_OPTIONS = "--steps 20 --chains 6 --json"


def with_model(path, *commands):
    """Return `commands`, each with `path` as its model."""
    return tuple(f"{command} -m {path}" for command in commands)


# Each workflow is a sequence of commands. It reads only `write_data`'s files and its own outputs.
WORKFLOWS = {
    "explicit ratings": (
        "split ratings.csv --test 0.2 --by-time -o history.csv held-out.csv",
        "split ratings.csv --test 0.2 -o history.csv held-out.csv",
        "train history.csv --hidden 6,4 --force",
        "recommend history.csv -n 5 -o recommended.csv",
        "predict held-out.csv --history history.csv -o predicted.csv",
        "evaluate held-out.csv --history history.csv --json",
        "visualize weights",
        "visualize weights --layer 2",
        *METADATA_COMMANDS,
        "train ratings.csv --valid 0.2 --epochs 4 --force",
    ),
    "implicit ratings": (
        "split interactions.csv --test 0.2 -o history.csv held-out.csv",
        "train history.csv --force",
        "recommend history.csv -n 5 -o recommended.csv",
        "evaluate held-out.csv --history history.csv --json",
        "visualize weights",
        *METADATA_COMMANDS,
    ),
    "patches": (
        "train thumbnails.npz --patches 4 --hidden 12 --grid 2 --epochs 1 --force",
        "transform thumbnails.npz -o features.npy",
        "reconstruct data thumbnails.npz -o reconstruction.npy --json",
        "reconstruct image seven.png --json",
        "impute thumbnails.npz --mask thumbnail-mask.npy -o imputed.npy",
        "evaluate thumbnails.npz --json",
        "visualize weights",
        *EXPORT_COMMANDS,
        "finetune thumbnails.npz --epochs 2 --flip --force",
        "predict thumbnails.npz -o predicted.csv",
        *with_model("classifier.h5", "evaluate thumbnails.npz --json", *EXPORT_COMMANDS),
    ),
    "whitened": (
        "train thumbnails.npz --whiten 10 --hidden 8 --epochs 3 --force",
        "sample -n 6 --steps 10 -o samples.npy",
        "sample -n 6 --steps 10 -o samples.png",
        "impute thumbnails.npz --mask thumbnail-mask.npy --steps 8 -o imputed.npy",
        "impute thumbnails.npz --mask thumbnail-mask.npy --steps 8 --draw -o imputed.npy",
        "transform thumbnails.npz -o features.npy",
        "decode features.npy -o decoded.npy",
        f"evaluate thumbnails.npz {AIS_OPTIONS}",
        *EXPORT_COMMANDS,
    ),
    "joint": (
        "train digits.npz --joint --hidden 12 --epochs 2 --binarize threshold --force",
        "sample -n 6 --steps 10 --given label=7 -o samples.npz",
        "predict digits.npz -m model.h5 -o predicted.csv",
        "transform digits.npz -o features.npy",
        f"evaluate digits.npz {AIS_OPTIONS}",
        *EXPORT_COMMANDS,
    ),
    "regression": (
        "train penguins.csv --labels body_mass_g --hidden 8 --epochs 3 --force",
        "finetune penguins.csv --labels body_mass_g --task regress --epochs 4 --valid 0.2 --force",
        "predict penguins.csv -o predicted.csv",
        *with_model("classifier.h5", "evaluate penguins.csv --json", *EXPORT_COMMANDS),
    ),
    "autoencoder": (
        "train digits.npz --hidden 16,3 --hidden-units gaussian --epochs 2 --force",
        "finetune digits.npz --task reconstruct --epochs 2 --force",
        *with_model(
            "autoencoder.h5",
            "transform digits.npz -o features.npy",
            "decode features.npy -o decoded.npy",
            "reconstruct data digits.npz -o reconstruction.npy --json",
            "evaluate digits.npz --json",
            "visualize codes digits.npz",
            "visualize curves",
            *EXPORT_COMMANDS,
        ),
    ),
    "alignment analysis": (
        "train family.fasta --hidden 6 --epochs 2 --force",
        "contacts -o contacts.csv",
        "visualize contacts",
        "mutations family.fasta -o mutations.csv --picture mutations.png",
        "visualize logos -n 2",
        "sample -n 20 --steps 10 --given 14=C -o samples.fasta",
        "sample -n 20 --steps 10 --given h3=1 -o samples.fasta",
        "sample -n 20 --steps 10 --temperature 0.5 -o samples.fasta",
        "compare family.fasta --samples samples.fasta --json",
        *EXPORT_COMMANDS,
    ),
    "table comparison": (
        "train penguins.csv --hidden 8 --epochs 3 --force",
        "sample -n 60 --steps 10 --given species=Gentoo -o samples.csv",
        "compare penguins.csv --samples samples.csv --json",
        "compare penguins.csv -n 60 --steps 10 --json",
        "impute penguins.csv --draws 2 --steps 8 -o imputed.csv",
        "visualize curves",
        *EXPORT_COMMANDS,
        "import export.npz -o imported.h5 --force",
    ),
}

# JSON keys whose values depend on the version, the working directory or the clock.
VOLATILE_KEYS = frozenset({"written_by", "files", "seconds"})


def write_ratings():
    rng = np.random.default_rng(0)
    rows = [["user", "item", "rating", "timestamp"]]
    for user, item in np.ndindex(80, 30):
        probability = 0.7 if user % 2 == item // 15 else 0.1
        if rng.random() < probability:
            mean = 4.5 if user // 2 % 2 == item % 2 else 2
            rating = mean + rng.integers(-1, 2) / 2
            rows.append([f"u{user}", f"{item:03}", rating, rng.integers(10**9, 2 * 10**9)])
    for path, column_count in (("ratings.csv", 4), ("interactions.csv", 2)):
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows(row[:column_count] for row in rows)


def write_data():
    rng, digits = np.random.default_rng(0), rbmcli.read("mnist-5k", limit=400)
    np.savez("digits.npz", images=digits.values.reshape(-1, 28, 28), labels=digits.labels)
    np.save("unit.npy", digits.values[:50] / 255)
    header = ",".join(["label", *(f"p{n}" for n in range(784))])
    rows = np.column_stack([digits.labels, digits.values])[:100]
    np.savetxt("digits.csv", rows, "%d", ",", header=header, comments="")
    colour = rbmcli.read(need_data("cifar/train_first2000.npz"), limit=200)
    np.savez("colour.npz", images=colour.values.reshape(-1, 32, 32, 3), labels=colour.labels)
    thumbnails = colour.values.reshape(-1, 32, 32, 3)[:60, ::3, ::3]
    np.savez("thumbnails.npz", images=thumbnails, labels=colour.labels[:60])
    np.save("thumbnail-mask.npy", np.arange(thumbnails[0].size) % 7 == 0)
    write_ratings()
    numbers = rng.standard_normal((300, 2)) @ rng.standard_normal((2, 7)) + rng.random((300, 7))
    numbers = numbers * 10.0 ** np.arange(-3, 4) + 50
    np.save("numbers.npy", numbers)
    np.save("few.npy", numbers[:12])
    np.save("gaps.npy", np.where(rng.random(numbers.shape) < 0.1, np.nan, numbers))
    np.save("bits.npy", np.repeat(rng.random((200, 4)) < 0.4, 3, 1))
    np.save("wide.npy", np.repeat(rng.random((300, 30)) < 0.4, 7, 1))
    np.save("codes.npy", np.repeat(rng.integers(0, 3, (100, 2)), 2, 1))
    for name in ("penguins.csv", "penguins_raw.csv"):
        shutil.copy(need_data(f"tables/{name}"), name)
    shutil.copy(ROOT / "docs/pictures/seven.png", "seven.png")
    family = rbmcli.read(need_data("proteins/PF00014_mgap6.fasta.gz"), limit=400)
    rbmcli.split(family, 0.5, ("family.fasta", "rest.fasta"))


def normalize_json(text):
    """Return JSON `text` as bytes, with sorted keys and without `VOLATILE_KEYS`."""

    def drop_volatile_keys(mapping):
        return {key: value for key, value in mapping.items() if key not in VOLATILE_KEYS}

    return json.dumps(json.loads(text, object_hook=drop_volatile_keys), sort_keys=True).encode()


def serialize_arrays(arrays):
    """Return each array's bytes. An export's `description` is normalized."""
    serialized = {name: values.tobytes() for name, values in arrays.items()}
    if "description" in serialized:
        serialized["description"] = normalize_json(serialized["description"])
    return serialized


def serialize_onnx(path):
    """Return an ONNX model's bytes, without the producer's version."""
    import onnx

    model = onnx.load(path)
    model.ClearField("producer_version")
    return model.SerializeToString(deterministic=True)


def run(line):
    """Checksums of what a command prints, and of each file that it writes."""
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    result = CliRunner().invoke(rbm, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, f"{line}: {result.stderr}"
    stdout = normalize_json(result.stdout) if line.startswith("info") else result.stdout.encode()
    found = {} if "--force" in line else {"stdout": zlib.crc32(stdout)}
    for path in Path().iterdir():
        if path.stat().st_mtime_ns != before.get(path):
            found |= {f"{path} {name}": zlib.crc32(part) for name, part in contents(path).items()}
    return found


def contents(path):
    if path.suffix == ".npz":  # whose bytes hold the time
        with np.load(path) as arrays:
            return serialize_arrays(arrays)
    if path.suffix == ".mat":
        variables = scipy.io.loadmat(path)
        del variables["__header__"], variables["__version__"], variables["__globals__"]
        return serialize_arrays(variables)
    if path.suffix == ".onnx":
        return {"": serialize_onnx(path)}
    if path.suffix != ".h5":
        return {"": path.read_bytes()}
    model = rbmcli.load(path)
    history = [
        value
        for record in model.history
        for name, value in sorted(record.items())
        if name not in ("seconds", "stage")
    ]
    settings = {name: value for name, value in model.settings.items() if value is not None}
    return {
        "weights": b"".join(
            one.weights.tobytes() + one.hidden.bias.tobytes() for one in model.layers
        ),
        "history": repr(history).encode(),
        "settings": json.dumps(settings, sort_keys=True).encode(),
    }


def case(data, ending, training, tuning):
    yield f"train {data} {training} --force"
    facts = rbmcli.info("model.h5")
    width = rbmcli.read(data, model="model.h5").values.shape[1]
    cells = (
        width // len(facts["alphabet"] or "-") if not facts["columns"] else len(facts["columns"])
    )
    np.save("mask.npy", np.arange(cells) % 3 == 0)
    uses = USES["any"] + USES["generative"] + USES["pictures"] * bool(facts["image_shape"])
    for line in uses + USES["sequences"] * bool(facts["alphabet"]):
        yield line.format(data=data, ending=ending)
    if tuning:
        yield f"finetune {data} {tuning} --force"
        for line in USES["any"] + USES["classifier"]:
            yield line.format(data=data).replace(REVERSE_AIS_OPTIONS, "") + " -m classifier.h5"


def estimators():
    from rbmcli.sklearn import RBM, DBNClassifier, DBNRegressor, RBMImputer

    digits = rbmcli.read("mnist-5k", limit=200)
    x, found = digits.values / np.float32(255), {}
    for extra in ({}, {"algorithm": "cd", "center": True, "momentum": 0.5}, {"algorithm": "pt"}):
        fitted = RBM(16, n_iter=2, random_state=0, **extra).fit(x)
        found[f"{extra} transform"], found[f"{extra} gibbs"] = fitted.transform(x), fitted.gibbs(x)
        found[f"{extra} score"] = fitted.score_samples(x)
        for batch in np.split(x, 20):
            fitted.partial_fit(batch)
        found[f"{extra} partial_fit"] = fitted.components_
    classifier = DBNClassifier((16,), pretrain_epochs=2, epochs=2, random_state=0)
    found["classifier"] = classifier.fit(x, digits.labels).predict_proba(x)
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((120, 1)) + 0.3 * rng.standard_normal((120, 5))
    inputs = numbers[:, 1:]
    regressor = DBNRegressor((8,), pretrain_epochs=2, epochs=3, random_state=0)
    found["regressor"] = regressor.fit(inputs, numbers[:, 0]).predict(inputs)
    incomplete = np.where(rng.random(numbers.shape) < 0.1, np.nan, numbers)
    for draw in (False, True):
        imputer = RBMImputer(6, epochs=3, draw=draw, random_state=0)
        found[f"imputer, {draw=}"] = imputer.fit_transform(incomplete)
    return {name: zlib.crc32(values.tobytes()) for name, values in found.items()}


def fingerprints(words):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_data()
        for name, arguments in CASES.items():
            if not words or any(word in name for word in words):
                for line in case(*arguments):
                    yield f"{name}: {line}", run(line)
        for name, commands in WORKFLOWS.items():
            if not words or any(word in name for word in words):
                for command in commands:
                    yield f"{name}: {command}", run(command)
    if not words or "estimators" in words:
        yield "estimators", estimators()


def main(file, *words):
    path, found = Path(file).resolve(), dict(fingerprints(words))
    if not path.exists():
        path.write_text(json.dumps(found, indent=1))
        return print(f"Recorded {sum(map(len, found.values()))} results")
    recorded = json.loads(path.read_text())
    changed = [
        f"{line} -> {name}"
        for line, results in found.items()
        for name in results | recorded[line]
        if results.get(name) != recorded[line].get(name)
    ]
    print(*changed, f"{len(changed)} of {sum(map(len, found.values()))} results changed", sep="\n")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main(*sys.argv[1:])
