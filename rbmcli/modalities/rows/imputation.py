"""Imputes missing values with the first layer of a stack."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...applicability import reject_inapplicable_options
from ...backends import Draws
from ...data.dataset import Dataset
from ...data.sources import Data
from ...draw import tiles
from ...formats import endings, images
from ...formats.targets import ends_with
from ...measure.clusters import with_mixture
from ...model.network import Stack
from ...model.rbm import RBM
from ...options.requirements import Requirement
from ...rows import chunk_rows, chunks
from ...sampling.annealing import Report, part_of
from ...sampling.impute import default_steps
from ...sampling.population import generator
from .codec import RowCodec
from .column_names import make_column_mask
from .job import Job

_log = logging.getLogger(__name__)

_SWEEP_OVERHEAD_FLOPS = 1e7
"""The fixed cost of a Gibbs sweep, for choosing a device."""


class ImputationRequest(NamedTuple):
    """The arguments of `rbmcli.impute` that its `Job` does not hold."""

    data: Data
    """As the caller gave it."""
    only: str | Sequence[str | int] | None
    draw: bool
    draws: int | None
    complete: bool
    steps: int | None
    seed: int
    report: Report | None


class RowImputer(NamedTuple):
    """Replaces missing values by their conditional means or by samples, given the rest of the row."""

    codec: RowCodec
    rbm: RBM
    steps: int
    """The number of Gibbs sweeps."""
    as_means: bool
    column_mask: NDArray[np.bool_] | None = None
    """True in the columns of `Dataset.values` to impute. None selects every column."""
    is_complete: bool = True
    """Whether to impute even the cells that do not apply to their row."""

    def impute_batches(
        self, dataset: Dataset, draws: Draws, report: Report | None
    ) -> Iterator[NDArray[Any]]:
        """Yield `dataset.values` in batches of rows, imputed.

        NaN remains outside `column_mask`, and for categories that were not in the training data.
        """
        batch_size = 2 * chunk_rows(max(self.rbm.visible.width, dataset.width))
        host_generator = None if self.as_means else generator(draws)
        structural_count = 0
        for batch_index, batch in enumerate(chunks(dataset.values, batch_size)):
            start = batch_index * batch_size
            stop = start + len(batch)
            batch_report = part_of(report, start / len(dataset), stop / len(dataset))
            missing_mask = self._find_missing_cells(dataset, batch, start)
            is_incomplete = missing_mask.any(1)
            values = batch.astype(np.promote_types(batch.dtype, np.float32))
            if is_incomplete.any():
                imputed = self.codec.impute_rows(
                    self.rbm,
                    batch[is_incomplete],
                    self.steps,
                    draws.branch("rows", batch_index),
                    host_generator,
                    batch_report,
                )
                values[missing_mask] = imputed[missing_mask[is_incomplete]]
                if not self.is_complete:
                    is_structural = missing_mask & self.codec.find_structural_cells(values)
                    values[is_structural] = np.nan
                    structural_count += _count_cells(is_structural, dataset)
            if batch_report:
                batch_report(1)
            yield values
        if structural_count:
            _log.info(
                f"Left {structural_count:,} cells empty, because they are empty in every training row"
                " of their kind. To impute them too, pass `complete=True`"
            )

    def _find_missing_cells(
        self, dataset: Dataset, batch: NDArray[Any], start: int
    ) -> NDArray[np.bool_]:
        """Return a mask of the cells to impute in `batch`, whose first row has index `start`."""
        missing_mask: NDArray[np.bool_] = np.isnan(batch)
        if self.column_mask is not None:
            missing_mask &= self.column_mask
        if dataset.unseen is not None and dataset.schema:
            widths = [column.width for column in dataset.schema.columns]
            missing_mask &= ~dataset.unseen[start : start + len(batch)].repeat(widths, 1)
        return missing_mask


def _count_cells(mask: NDArray[np.bool_], dataset: Dataset) -> int:
    """Count the cells that `mask` selects. A one-hot group is one cell."""
    if dataset.schema:
        mask = mask[:, [span.start for _, span in dataset.schema.spans()]]
    return int(mask.sum())


def impute_dataset(job: Job, request: ImputationRequest) -> Any:
    """Impute the job's data, and write it to `job.output` or return it in the data's own form.

    With `request.draws` and no output, the result is a list of that many sampled copies.
    """
    imputer = _make_imputer(job, request)
    if not job.dataset.has_missing:
        _log.warning("%s has no missing cells in the model's columns", job.dataset.source)

    def impute_and_deliver(dataset: Dataset, draws: Draws, report: Report | None) -> Any:
        batches = imputer.impute_batches(dataset, draws, report)
        if job.output and ends_with(job.output, endings.PICTURES):
            pixels = imputer.codec.to_pixels(np.concatenate(list(batches)))
            image = tiles.to_image(pixels[0]) if len(pixels) == 1 else tiles.grid(pixels)
            images.save(image, job.output)
            return None
        return imputer.codec.deliver_imputed(dataset, batches, request.data, job.output)

    copy_count = request.draws
    if copy_count and not job.output:
        copies = []
        for index in range(copy_count):
            draws = Draws.of(request.seed, "impute", index)
            report = part_of(request.report, index / copy_count, (index + 1) / copy_count)
            copies.append(impute_and_deliver(job.dataset, draws, report))
        return copies
    dataset = job.dataset.repeated(copy_count) if copy_count else job.dataset
    return impute_and_deliver(dataset, Draws.of(request.seed, "impute"), request.report)


def _make_imputer(job: Job, request: ImputationRequest) -> RowImputer:
    """Check the request, and move the model's first layer to a device."""
    uses_gibbs = job.codec.has_likelihood
    reject_inapplicable_options(
        {"steps": request.steps}, {Requirement.GIBBS_IMPUTATION: uses_gibbs}
    )
    column_mask = None if request.only is None else make_column_mask(job.codec, request.only)
    first_layer = job.model.get_stack("impute").layers[0]
    training_row_count = job.model.provenance.trained_on.get("rows", 1)
    steps = request.steps or default_steps(first_layer, training_row_count)
    pass_count = 2 * steps * (request.draws or 1)
    network = job.move_to_device(Stack([first_layer]), pass_count, _SWEEP_OVERHEAD_FLOPS * steps)
    [rbm] = network.layers
    if rbm.mixture is None and job.codec.imputes_with_clusters:
        [rbm] = with_mixture(network, job.inputs).layers
        warn_if_no_clusters(network, has_fallback=rbm.mixture is not None)
    return RowImputer(
        codec=job.codec if request.only is None else job.codec.without_constants(),
        rbm=rbm,
        steps=steps,
        as_means=not (request.draw or request.draws),
        column_mask=column_mask,
        is_complete=request.complete,
    )


def warn_if_no_clusters(stack: Stack, has_fallback: bool = False) -> None:
    """Log a warning if the top layer has an energy but no mixture to start its chains from.

    `has_fallback` says that a mixture was fitted to the rows being imputed instead.
    """
    top_layer = stack.layers[-1]
    if top_layer.hidden_unit.has_energy and top_layer.mixture is None:
        fallback = ", so clusters of these rows are used instead" if has_fallback else ""
        _log.warning(
            f"This model holds no clusters of its training data{fallback}. The result may omit some"
            " of the model's modes, or weight them incorrectly. To add the clusters, continue"
            " training with `init`."
        )
