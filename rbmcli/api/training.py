"""The call that trains an RBM or a stack of RBMs."""

from typing import Any, Unpack

from ..data.named import SHIPPED
from ..data.sources import Data
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.base import ReadRequest, TrainingRequest
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.reading import read_for_codec
from ..options.reading import TableOrRatings, WeightedReading
from ..options.training import Settings
from ..runs import config_file, initial_model, snapshots
from ..runs.run import Callback, open_run
from .jobs import ModelLike, Options, open_model
from .keywords import configurable, public


class TrainingOptions(Settings, Options, WeightedReading, TableOrRatings, total=False): ...


@configurable
@public
def train(
    data: Data = SHIPPED,
    output: PathLike | None = None,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    init: ModelLike | None = None,
    keep: PathLike | None = None,
    weight_mask: Data | None = None,
    valid: Data | float | None = None,
    force: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    **options: Unpack[TrainingOptions],
) -> Model:
    """Train an RBM or a stack, and return it. With `output`, save checkpoints and the model there.

    `config` is a TOML file of options, `init` a model to continue training, and `keep` a directory for
    the models at steps 1, 2, 4 and so on. `weight_mask` has shape (visible units, hidden units), and is 0
    for each weight that stays zero. `valid` is validation data, or the fraction of the rows to hold out.
    The options after `callback` are `weights` for the rows, and the fields of `Settings`, `Reading` and
    `Compute`. A setting that is None is chosen from the data.
    """
    compute = get_compute_options(options)
    with open_run(output, force, resume, data, valid, init, config, weight_mask) as run:
        settings = run.resolve_settings(Settings, preset, options)
        run_options: Any = run.resolve_data_options(
            {**options, "init": init, "keep": keep, "weight_mask": weight_mask}
        )
        init = run_options["init"]
        keep = run_options["keep"]
        weight_mask = run_options["weight_mask"]
        source = open_model(init) if init else None
        initial_layers = (
            initial_model.apply_initial_model(source, settings, run_options) if source else []
        )
        known_codec = _find_known_codec(source, run.resumed_model)
        if known_codec:
            dataset = read_for_codec(data, run_options, known_codec, settings["limit"])
            modality = registry.get_modality(known_codec)
        else:
            read_request = ReadRequest(
                data, run_options, settings["visible_units"], includes_label=True, needs_rows=False
            )
            dataset = registry.read_new_data(read_request, settings["limit"])
            modality = registry.detect_modality(dataset)
        request = TrainingRequest(
            settings=settings,
            options={"preset": preset, **run_options},
            valid=run.resolve_valid_option(valid),
            team=run.team,
            resumed_model=run.resumed_model,
            initial_model=source,
            known_codec=known_codec,
            initial_layers=initial_layers,
            weight_mask=None if weight_mask is None else registry.read_matrix(weight_mask),
            reports_doubling_steps=bool(keep),
        )
        job = modality.plan_training(dataset, request)

        def make_callback() -> Callback | None:
            if not keep:
                return callback
            snapshot_writer = run.team.from_leader(
                lambda: snapshots.SnapshotWriter(keep, force, resume, init)
            )
            return snapshot_writer.wrap_callback(callback)

        recorded_options = config_file.record_data_options(run_options)
        return run.execute_job(job, data, source, recorded_options, compute, make_callback)


def _find_known_codec(source: Model | None, resumed: Model | None) -> RowCodec | None:
    """Return the codec to read the data with: a resumed run reads columns as it did before."""
    if resumed and isinstance(resumed.codec, RowCodec) and resumed.codec.schema:
        return resumed.codec
    return source.get_codec(RowCodec) if source else None
