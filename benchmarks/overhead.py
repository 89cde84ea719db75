"""The time that default runs spend outside their epochs. Name cases to run only those.

The overhead is reading, set-up, validation, balancing and the sample check. The search for settings
on held-out rows is shown apart.
"""

import sys
import time
from unittest import mock

import numpy as np

import rbmcli
from rbmcli.learn import search

from .harness import THREADS, machine, need_data, table
from .retina import read_retina


def read_haplotypes():
    with np.load(need_data("genomes/haplotypes10k.npz")) as file:
        return file["x_train"][:, :200]


CASES = {
    "digits": (lambda: "mnist-5k", {}),
    "plants": (lambda: np.loadtxt(need_data("tables/plants.train.data.gz"), delimiter=","), {}),
    "adult": (lambda: need_data("tables/adult_train.csv.gz"), {"valid": 0.1}),
    "credit": (lambda: need_data("tables/credit_g.csv"), {}),
    "kunitz": (lambda: need_data("proteins/PF00014_mgap6.fasta.gz"), {}),
    "retina": (lambda: read_retina()[0], {}),
    "two-epochs": (read_haplotypes, {"epochs": 2}),
}


def time_run(data, options):
    """Return the seconds of a run's epochs, of its search, and of everything else."""
    select_plan = search.select_plan
    search_seconds = 0

    def time_search(*arguments):
        nonlocal search_seconds
        search_start = time.perf_counter()
        plan = select_plan(*arguments)
        search_seconds = time.perf_counter() - search_start
        return plan

    start = time.perf_counter()
    with mock.patch.object(search, "select_plan", time_search):
        model = rbmcli.train(data, device="cpu", threads=THREADS, **options)
    total_seconds = time.perf_counter() - start
    epoch_seconds = sum(record["seconds"] for record in model.history)
    return epoch_seconds, search_seconds, total_seconds - epoch_seconds - search_seconds


def main(names):
    print(machine())
    rbmcli.train(np.eye(40), epochs=1, device="cpu")  # so that imports are not timed
    rows = []
    for name in names or CASES:
        read_data, options = CASES[name]
        seconds = epoch_seconds, _, overhead_seconds = time_run(read_data(), options)
        ratio = overhead_seconds / epoch_seconds
        rows.append((name, *(f"{value:.1f}" for value in seconds), f"{ratio:.0%}"))
    table(("Run", "Epochs, s", "Search, s", "Overhead, s", "Overhead / epochs"), rows)


if __name__ == "__main__":
    main(sys.argv[1:])
