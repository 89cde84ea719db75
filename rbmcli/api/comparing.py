"""The call that compares samples with real rows."""

from typing import Any, Unpack

from ..data.results import check_output_path
from ..data.sources import Data
from ..errors import OptionError
from ..formats import endings
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.base import ReadRequest
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.outputs import check_model_output
from ..modalities.rows import comparison
from ..modalities.rows.job import start_job
from ..options.reading import WeightedReading
from ..sampling.annealing import Report
from .jobs import ModelLike, Options, open_model
from .keywords import public


class ComparingOptions(Options, WeightedReading, total=False): ...


@public
def compare(
    model: ModelLike | Data = None,
    data: Data = None,
    output: PathLike | None = None,
    *,
    samples: Data = None,
    count: int = 2000,
    steps: int | None = None,
    seed: int = 0,
    report: Report | None = None,
    **options: Unpack[ComparingOptions],
) -> dict[str, Any]:
    """Compare up to `count` samples with the real rows of `data`, and return metrics and a verdict.

    Without `samples`, they are generated from the model with `steps` Gibbs sweeps. With `samples`,
    `model` may be omitted: `compare(data, samples=...)`. `output` is an image file for a plot of the
    comparison. The result is ready for JSON. It names the worst columns and pairs, and has a
    "next_step" for each failed check. For a table it also has results for each of the "columns", and
    checks of empty cells, constraints, leaked values and dates. For binary data it also has the
    distribution of the number of "active_units", and the "triple_correlations".
    """
    if data is None and samples is not None and not isinstance(model, Model):
        model, data = None, model
    if data is None:
        raise OptionError(
            "There are no real rows to compare the samples with. Pass them as the second argument."
        )
    compute = get_compute_options(options)
    plot_path = check_output_path(output, endings.PICTURES, model, data, samples)
    request = comparison.ComparisonRequest(
        samples=samples,
        plot_path=plot_path,
        max_sample_count=count,
        steps=steps,
        seed=seed,
        report=report,
        options=options,
        compute=compute,
    )
    comparison.check_comparison_request(request, has_model=model is not None)
    if model is None:
        dataset = registry.read_new_data(ReadRequest(data, options, includes_label=True))
        reference = comparison.make_data_reference(dataset, registry.fit_codec)
    else:
        job = start_job(open_model(model, "compare"), data, options)
        check_model_output(job.model, output, ())
        reference = comparison.make_model_reference(job)
    return comparison.compare_samples(reference, request, registry.fit_codec)
