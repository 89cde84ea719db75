"""Runs the defaults on a corpus, and prints the worst cases first.

    python -m benchmarks.corpus [--seeds N] [PART ...]

A part is "tuning" or "test", each 30 tables; or "discrete"; or the name of one discrete data set.
Defaults may be tuned on the first half only.
"""

import argparse
import logging

import numpy as np

import rbmcli

from ..harness import table
from . import discrete, tables
from .constraint_checker import compute_pooled_fraction

TABLE_PARTS = "tuning", "test"
TARGET_SATISFIED_FRACTION = 0.995


def report_tables(part, seeds):
    results = []
    for package, name in tables.list_tables(part):
        for seed in seeds:
            try:
                result = tables.score_table(package, name, seed)
            except rbmcli.RbmError as error:
                print(f"{package}/{name}, seed {seed}, has no model: {error}", flush=True)
            else:
                results.append({"name": f"{package}/{name}", "seed": seed, **result})
    results.sort(key=lambda result: -result["auc"])
    header = "Table", "Seed", "Size", "Seconds", "AUC", "AUC with missingness"
    header += "KS", "Limit", "Column", "Failed checks"
    table(header, [_format_table_result(result) for result in results])
    aucs = [result["auc"] for result in results]
    violation_count = sum(result["ks_distance"] > result["ks_limit"] for result in results)
    print(
        f"{part}: median AUC {np.median(aucs):.3f}, worst {max(aucs):.3f};"
        f" {violation_count} of {len(results)} models have a column past its KS limit"
    )
    aucs = [result["auc_with_missingness"] for result in results]
    print(f"{part}, with missingness: median AUC {np.median(aucs):.3f}, worst {max(aucs):.3f}\n")
    report_relations(part, results)


def report_relations(part, results):
    results = [result for result in results if result["relations"]]
    results.sort(key=lambda result: result["relations"][0].fraction)
    header = "Table", "Seed", "Relations", "Pooled", "Worst", "Worst relation"
    table(header, [_format_relation_result(result) for result in results])
    scores = [score for result in results for score in result["relations"]]
    passed_count = sum(score.fraction >= TARGET_SATISFIED_FRACTION for score in scores)
    print(
        f"{part}: {passed_count} of {len(scores)} relations hold in at least"
        f" {TARGET_SATISFIED_FRACTION:.1%} of samples;"
        f" pooled {compute_pooled_fraction(scores):.2%}\n"
    )


def _format_relation_result(result):
    scores = result["relations"]
    return (
        result["name"],
        result["seed"],
        len(scores),
        f"{compute_pooled_fraction(scores):.2%}",
        f"{scores[0].fraction:.2%}",
        scores[0].description,
    )


def _format_table_result(result):
    return (
        result["name"],
        result["seed"],
        f"{result['rows']}x{result['columns']}"
        + (", missing cells" if result["has_missing_cells"] else ""),
        f"{result['seconds']:.0f}",
        f"{result['auc']:.2f}",
        f"{result['auc_with_missingness']:.2f}",
        f"{result['ks_distance']:.3f}",
        f"{result['ks_limit']:.3f}",
        result["ks_column"],
        ", ".join(result["failed_checks"] or ()),
    )


def report_discrete(names, seeds):
    results = []
    for name in names:
        seed_results = [discrete.score_data_set(name, seed) for seed in seeds]
        for seed, result in zip(seeds, seed_results, strict=True):
            results.append({"name": name, "seed": seed, **result})
        if len(seeds) > 1 and "sample_means" in seed_results[0]:
            ranges = np.ptp([result["sample_means"] for result in seed_results], axis=0)
            print(f"{name}: the seeds' column means differ by up to {ranges.max():.3f}", flush=True)
    results.sort(key=lambda result: result["log_likelihood"] - result["tree"])
    header = "Data", "Seed", "Seconds", "Test nats", "Chow-Liu", "Covariance error"
    header += "Ones per sample; per row", "Failed checks"
    table(header, [_format_discrete_result(result) for result in results])


def _format_discrete_result(result):
    sample_cells = "", ""
    if "sample_means" in result:
        sample_cells = (
            f"{result['covariance_error']:.3f}",
            f"{result['sample_means'].sum():.2f}; {result['real_means'].sum():.2f}",
        )
    return (
        result["name"],
        result["seed"],
        f"{result['seconds']:.0f}",
        f"{result['log_likelihood']:.2f}" + ("" if result["is_reliable"] else ", unreliable"),
        f"{result['tree']:.2f}",
        *sample_cells,
        ", ".join(result["failed_checks"]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "parts", nargs="*", choices=(*TABLE_PARTS, "discrete", *discrete.DATA_SET_NAMES)
    )
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds")
    options = parser.parse_args()
    logging.getLogger("rbmcli").setLevel(logging.ERROR)
    parts = options.parts or [*TABLE_PARTS, "discrete"]
    seeds = range(options.seeds)
    for part in TABLE_PARTS:
        if part in parts:
            report_tables(part, seeds)
    names = [name for name in discrete.DATA_SET_NAMES if name in parts or "discrete" in parts]
    if names:
        report_discrete(names, seeds)


if __name__ == "__main__":
    main()
