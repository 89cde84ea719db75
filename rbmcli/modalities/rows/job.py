"""A model of rows together with data that has been read and checked for it."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from ...data.dataset import Dataset
from ...data.results import check_output_path
from ...data.sources import Data
from ...formats.targets import PathLike
from ...model.network import Network, Stack
from ...options.compute import Compute
from ...sampling.forward import Inputs
from ..compute import get_compute_options, move_to_device
from ..model import Model
from ..outputs import check_model_output
from .codec import RowCodec
from .reading import read_for_codec
from .scale_matching import Purpose

_log = logging.getLogger(__name__)


class Job(NamedTuple):
    """The checked arguments of a call that passes data through a model."""

    model: Model
    codec: RowCodec
    """The model's codec, adapted to the data's scale and size."""
    dataset: Dataset
    output: Path | None
    compute: Compute

    @property
    def inputs(self) -> Inputs:
        """The data as the network takes it."""
        return self.codec.make_inputs(self.dataset)

    def move_to_device[NetworkType: Network[Any]](
        self,
        network: NetworkType,
        passes: float = 2,
        extra_flop_count: float = 0,
        exact: bool = False,
    ) -> NetworkType:
        """Choose a device for `passes` matmuls of the data by the weights, and `extra_flop_count` more.

        With `exact`, `precision='tf32'` is ignored, since it would round every matmul. The default
        precision rounds only those of Gibbs chains.
        """
        row_count = len(self.dataset) * self.codec.passes_per_row
        flop_count = 2.0 * passes * row_count * network.weight_count + extra_flop_count
        is_overridden = exact and self.compute.get("precision") == "tf32"
        precision: Compute = {"precision": "float32"} if is_overridden else {}
        return move_to_device(network, flop_count, self.compute | precision)


def start_job(
    model: Model,
    data: Data,
    options: Any,
    output: PathLike | None = None,
    extensions: Collection[str] | None = None,
    purpose: Purpose = "use",
    read_mask: Callable[[RowCodec], Dataset] | None = None,
) -> Job:
    """Check `output`, read `data` for the model, and check that it matches the training data.

    `extensions` are those that `output` may have; by default, those that hold the model's rows.
    """
    compute = get_compute_options(options)
    codec = model.get_codec(RowCodec)
    is_imputing = purpose == "impute"
    extensions = extensions or codec.row_extensions + (codec.plot_extensions if is_imputing else ())
    path = check_model_output(model, output, extensions, data)
    in_place = is_imputing or (codec.accepts_any_size and purpose == "reconstruct")
    dataset = read_for_codec(data, options, codec, in_place=in_place)
    codec = codec.resize_for(dataset).with_layout_of(dataset)
    check_output_path(output, (), dataset)
    if is_imputing:
        dataset = codec.apply_mask(dataset, read_mask(codec) if read_mask else None)
    dataset.check_missing(is_imputing or codec.infer_missing or None)
    codec = codec.match_scale(dataset, purpose if isinstance(model.network, Stack) else "use")
    if _log.isEnabledFor(logging.INFO):
        _log.info("Read %s; %s", dataset.describe(), codec.describe())
    return Job(model, codec, dataset, path, compute)
