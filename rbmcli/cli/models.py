"""The commands that describe, export and import models, and list devices."""

from typing import Any

import click

import rbmcli

from ..options import arguments
from . import options
from .console import format_epoch_metrics, format_setting, print_line, print_result
from .decorators import make_options
from .options import make_command_option
from .spelling import translate_to_flags

_INTERNAL_SETTINGS = "layers", "pretraining", "meets_gaps", "pooled", "may_drop_linear"


@click.command()
@options.make_model_option()
@options.make_output_option("couplings.csv", "The table or array file to write.")
@make_options(arguments.COMPUTE_COUPLINGS)
@options.compute
def couplings(model: str, output: str, **api_options: Any) -> None:
    """Compute the effective couplings between binary or categorical columns.

    A table has a row for each pair of columns, strongest first.

    \b
    Example:
      rbm couplings -o couplings.csv
    """
    rbmcli.compute_couplings(model, output, **api_options)
    print_line(f"Saved {output}")


@click.command()
@options.make_model_option()
@options.make_output_option(
    None, "The file to write: .npz, .mat, .onnx, or .coo for an Ising model."
)
@options.quiet
def export(model: str, output: str) -> None:
    """Write a model for other programs.

    \b
    Example:
      rbm export -o weights.npz
    """
    rbmcli.export(model, output)
    print_line(f"Saved {output}")


@click.command("import")
@click.argument("file", type=click.Path())
@options.make_output_option("model.h5", "Where to save the model.")
@options.shape
@make_options(arguments.IMPORT_MODEL)
@make_command_option("--force", None, "Replace an existing model.")
@options.quiet
def import_(file: str, output: str, **given: Any) -> None:
    """Convert an export, or a model from scikit-learn, rbms, Julia or Hinton's MATLAB code.

    \b
    Example:
      rbm import mnistvh.mat -o model.h5
    """
    model = rbmcli.import_model(file, output, **given)
    print_line(f"Saved {output}: {'-'.join(map(str, model.network.widths))}")


@click.command()
@options.make_model_option()
@options.as_json
@make_command_option("--toml", None, "Print only its settings, as a file for --config.")
@options.quiet
def info(model: str, as_json: bool, toml: bool) -> None:
    """Say what a model is and how it was trained.

    \b
    Example:
      rbm info -m digits.h5
    """
    if toml:
        if as_json:
            raise click.UsageError("Give only one of --json and --toml.")
        return print_line(rbmcli.as_config(model).rstrip())
    facts = rbmcli.info(model)
    layers = enumerate(facts["layers"], 1)
    lines = {"network": facts["network"]}
    lines |= {f"layer {n}": f"{layer['visible']} -> {layer['hidden']}" for n, layer in layers}
    lines["parameters"] = f"{facts['parameters']:,}"
    shape = "x".join(map(str, facts["image_shape"] or ()))
    lines["input"] = (f"{shape} images; " if shape else "") + facts["scaling"]
    for name in filter(facts.get, ("classes", "targets", "alphabet", "preparation")):
        lines[name] = format_setting(facts[name])
    if columns := facts["columns"]:
        lines["columns"] = ", ".join(columns[:20]) + ", ..." * (len(columns) > 20)
    if constraints := facts.get("constraints"):
        lines["structure"] = f"\n{'':19}".join(constraints)
    if not facts["finished"]:
        lines["state"] = "a checkpoint of an unfinished run"
    if facts["trained_on"].get("modified"):
        lines["state"] = "its parameters were changed after training"
    if trained := facts["trained_on"]:
        lines["trained on"] = f"{trained['source']}, {trained['rows']:,} rows, {trained['device']}"
    if history := facts["history"]:
        seconds = sum(record["seconds"] for record in history)
        lines["training"] = f"{len(history)} epochs in {seconds:.1f} s"
        lines["last epoch"] = format_epoch_metrics(history[-1])
    if check := facts["sample_check"]:
        failed = ", ".join(check["failed"]).replace("_", " ")
        lines["sample check"] = f"failed on {failed}" if failed else "passed"
    for name, value in facts["settings"].items():
        if value is not None and name not in _INTERNAL_SETTINGS:
            lines[name.replace("_", " ")] = format_setting(value)
    for name in ("learning_rate", "init_hidden_bias", "init_std"):
        if layers := facts["settings"].get("layers"):
            lines[name.replace("_", " ")] = format_setting([layer[name] for layer in layers])
    print_result(as_json, facts, "\n".join(f"{name:19}{text}" for name, text in lines.items()))


@click.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List the devices that are usable here, and say why others are not.

    \b
    Example:
      rbm devices
    """
    found = [one._replace(detail=translate_to_flags(one.detail)) for one in rbmcli.devices()]
    lines = (f"{name:7}{'usable' if works else 'not usable':12}{why}" for name, works, why in found)
    print_result(as_json, {"devices": [one._asdict() for one in found]}, "\n".join(lines))
