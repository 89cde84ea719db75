"""The call that fine-tunes a model by backpropagation."""

from typing import Unpack

from ..data.sources import Data
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.base import TrainingRequest
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.rows import tasks
from ..modalities.rows.finetuning import plan_finetuning
from ..options.training import FineTuning
from ..runs import config_file
from ..runs.run import Callback, open_run
from .jobs import ModelLike, Options, open_model
from .keywords import configurable, public


class FineTuningOptions(FineTuning, Options, total=False): ...


@configurable
@public
def finetune(
    model: ModelLike,
    data: Data,
    output: PathLike | None = None,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    valid: Data | float | None = None,
    force: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    **options: Unpack[FineTuningOptions],
) -> Model:
    """Fine-tune `model` by backpropagation as a classifier, a regressor or an autoencoder.

    The result is a new model. With `output`, checkpoints and that model are saved there. The options
    after `callback` are the fields of `FineTuning`, `Reading` and `Compute`.
    """
    compute = get_compute_options(options)
    with open_run(output, force, resume, model, data, valid, config) as run:
        settings = run.resolve_settings(FineTuning, preset, options)
        source = tasks.make_source_model(open_model(model, "finetune"), settings["task"])
        run_options = run.resolve_data_options(options)
        request = TrainingRequest(
            settings=settings,
            options=run_options,
            valid=run.resolve_valid_option(valid),
            team=run.team,
            resumed_model=run.resumed_model,
            initial_model=source,
        )
        job = plan_finetuning(source, data, request, registry.fit_codec)
        recorded_options = config_file.record_data_options(run_options)
        return run.execute_job(job, data, source, recorded_options, compute, lambda: callback)
