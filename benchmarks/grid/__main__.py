import contextlib
import io
import json
import re
import sys
import tempfile

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from .. import rates
from ..harness import ROOT, machine, race, require, rounded, table
from . import binary, commands, files, training, using


def measure(cell, short):
    torch.set_num_threads(cell.threads)
    torch.manual_seed(0)
    with threadpool_limits(cell.threads), contextlib.redirect_stderr(io.StringIO()):
        contest = cell.build(cell.threads, *cell.arguments)
        seconds, results = race(
            contest.contenders,
            1 if short else contest.rounds,
            rest=0.1 * (len(contest.contenders) > 1),
        )
    figures = {name: contest.figure(result) for name, result in results.items()}
    gaps = {
        name: float(np.abs(figure - figures["rbm"]).max() / np.abs(figures["rbm"]).max())
        for name, figure in figures.items()
        if figure is not None
    }
    found = {"cell": cell.name, "threads": cell.threads, "seconds": seconds, "gaps": gaps}
    return found | {"tolerance": contest.tolerance}


def row(result):
    seconds = dict(result["seconds"])
    ours, peer = seconds.pop("rbm"), min(seconds, key=seconds.get, default=None)
    return (
        result["cell"] + " (1 thread)" * (result["threads"] == 1),
        rounded(1000 * ours),
        f"{rounded(seconds[peer] / ours)}x {peer}" if peer else "",
        f"{max(result['gaps'].values()):.1%}" if len(result["gaps"]) > 1 else "",
    )


def main(words):
    short, words = "--short" in words, [word for word in words if word != "--short"]
    cells = [
        cell
        for module in (training, binary, using, files)
        for cell in module.CELLS
        if cell.short or not short
    ]
    cells = [cell for cell in cells if not words or any(word in cell.name for word in words)]
    commands.run_grid(list(map(re.escape, words)), short)
    if not cells:
        return
    torch.set_flush_denormal(True)
    speeds, results = {} if short else rates.product_rates(), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for cell in cells:
            results.append(measure(cell, short))
            print(*row(results[-1]), sep="; ", file=sys.stderr)
    print(f"{machine()}\n{rates.described(speeds)}\n")
    table(("Cell", "rbm, ms", "Fastest peer", "Widest gap in results"), map(row, results))
    (ROOT / "out").mkdir(exist_ok=True)
    (ROOT / "out/grid.json").write_text(
        json.dumps({"machine": machine(), "gflops": speeds, "cells": results}, indent=1)
    )
    for one in results:
        require(max(one["gaps"].values(), default=0) <= one["tolerance"], str(one))


main(sys.argv[1:])
