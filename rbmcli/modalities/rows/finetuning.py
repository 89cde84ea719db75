"""Plans the fine-tuning of a model of rows by backpropagation."""

import logging
from collections.abc import Iterable

from ...applicability import reject_inapplicable_options
from ...backends import Backend
from ...data.sources import Data
from ...learn import recipes
from ...learn.finetune import finetune
from ...learn.loop import Tick, total_work
from ...options.requirements import Requirement
from ..base import TrainingJob, TrainingRequest
from ..model import Model, Provenance
from . import tasks
from .codec import CodecFitter, RowCodec
from .holdout import Holdout
from .reading import read_for_codec

_log = logging.getLogger(__name__)


def plan_finetuning(
    source: Model, data: Data, request: TrainingRequest, fit_codec: CodecFitter
) -> TrainingJob:
    """Read `data`, select the task and plan the run. `source` is from `tasks.make_source_model`."""
    settings, options, team = request.settings, request.options, request.team
    source_codec = source.get_codec(RowCodec)
    settings["infer_missing"] = source_codec.infer_missing or None
    settings["pretraining"] = source.settings.get("pretraining", source.settings)
    dataset = read_for_codec(data, options, source_codec, settings["limit"])
    holdout = Holdout(dataset, request)
    task = tasks.select_task(settings, dataset, holdout.training_data)
    if task.name == "reconstruct" and source.layers[0].has_ordered_inputs:
        task = tasks.NumericReconstructionTask(source, holdout.training_data, fit_codec)
    holdout.keep_labeled_rows(task.find_usable_rows)
    codec = task.adapt_codec(team.from_leader(lambda: source_codec.match_scale(dataset)))
    if request.resumed_model:
        codec = request.resumed_model.get_codec(RowCodec)
    inputs, validation_inputs = holdout.make_inputs(
        codec, options, task.make_inputs, task.label_summary
    )

    profile = recipes.Profile(
        codec.default_hyperparameters, len(holdout.training_data), codec.blocks
    )
    cell_count = inputs.pooling.cells if inputs.pooling else 0
    pooled_width = cell_count * source.network.hidden_layers[-1].hidden.width
    settings |= {"task": task.name, "meets_gaps": codec.expects_missing_values}
    invariances = codec.detect_invariances(inputs)
    hidden_unit = source.layers[0].hidden_unit
    plan = recipes.fine_tuning(settings, profile, hidden_unit, invariances, pooled_width)
    make_augmenter = codec.select_augmenter(plan.shift, plan.flip)
    reject_inapplicable_options(options, plan.satisfied_requirements)
    reject_inapplicable_options(options, {Requirement.VALIDATION: validation_inputs is not None})

    def start(backend: Backend) -> tuple[Model, Iterable[Tick]]:
        inherited_history = [] if plan.from_random else source.stage_histories[0]
        if request.resumed_model:
            tuned = request.resumed_model.copy_to(backend)
        else:
            tuned = Model(codec, task.build_network(source.network, plan, backend, cell_count))
            tuned.history.extend(inherited_history)
        widths = "-".join(map(str, tuned.network.widths))
        _log.info(f"Fine-tuning {widths} for {plan.epochs} epochs on {backend.description}")
        tuned.provenance = Provenance(dict(plan.settings), {}, len(inherited_history))
        ticks = finetune(
            tuned.network, tuned.training, plan, team, make_augmenter, inputs, validation_inputs
        )
        return tuned, ticks

    weight_count = source.network.weight_count * codec.passes_per_row
    return TrainingJob(
        training_data=holdout.training_data,
        validation_data=holdout.validation_data,
        valid=holdout.valid_option,
        saved_split=holdout.saved_split,
        row_count=len(holdout.training_data),
        epoch_count=plan.epochs,
        flop_count=total_work(plan, profile.rows, weight_count),
        start=start,
        uses_labels=inputs.labels is not None,
    )
