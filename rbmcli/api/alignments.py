"""The calls for models of aligned sequences: contacts, mutation effects and motifs."""

from typing import Any, Unpack

import numpy as np
from PIL.Image import Image

from ..data.results import deliver_table
from ..data.sources import Data
from ..formats import endings, images
from ..formats.targets import PathLike
from ..modalities.compute import get_compute_options
from ..modalities.outputs import check_model_output
from ..modalities.sequence.codec import SequenceCodec
from ..modalities.sequence.distances import read_true_contacts
from ..modalities.sequence.interpretation import predict_contacts, select_motifs
from ..modalities.sequence.mutant_lists import read_mutant_names
from ..modalities.sequence.mutants import score_mutants
from ..modalities.sequence.wild_type import read_wild_type
from ..options.compute import Compute
from .jobs import ModelLike, open_model
from .keywords import public

_SCORE_DECIMALS = 6


@public
def contacts(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    separation: int = 5,
    seed: int = 0,
    **options: Unpack[Compute],
) -> Any:
    """Return a table of site pairs with the columns i, j and score, most likely contacts first.

    Sites are numbered from 1. Pairs that are fewer than `separation` sites apart are excluded.
    """
    from ..formats.table import joined

    opened_model = open_model(model, "contacts")
    path = check_model_output(opened_model, output, endings.TABLES, model)
    pairs = predict_contacts(opened_model, separation, seed, options)
    return deliver_table(joined(None, pairs), None, path)


@public
def draw_contacts(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    distances: Data = None,
    count: int | None = None,
    separation: int = 5,
    seed: int = 0,
    **options: Unpack[Compute],
) -> Image:
    """Plot the contact scores and the best `count` pairs, by default as many as there are sites.

    `distances` holds the measured distances in ångströms, as a square matrix or as a table with the
    columns i, j and distance.
    """
    from ..modalities.sequence.plots import plot_contact_map

    opened_model = open_model(model, "draw_contacts")
    site_count = opened_model.get_codec(SequenceCodec).site_count
    path = check_model_output(opened_model, output, endings.PICTURES, model, distances)
    true_contacts = None if distances is None else read_true_contacts(distances, site_count)
    pairs = predict_contacts(opened_model, separation, seed, options)
    image = plot_contact_map(pairs, site_count, count or site_count, true_contacts)
    return images.save(image, path)


@public
def mutations(
    model: ModelLike,
    sequences: Data,
    output: PathLike | None = None,
    *,
    mutants: Data = None,
    picture: PathLike | None = None,
    encoding: str | None = None,
    **options: Unpack[Compute],
) -> Any:
    """Return a table of mutants, each with the score log p(mutant) - log p(wild type).

    The wild type is the first sequence in the file `sequences`. `mutants` is a list, a table or a
    file of names such as H24C or H24C:E26K; by default, it is every single substitution. `picture`
    is a file in which to plot the single substitutions as a heat map. The computation is in float32,
    whatever `precision` is.
    """
    from ..formats.table import joined

    compute = get_compute_options(options)
    opened_model = open_model(model, "mutations")
    inputs = (model, sequences, mutants)
    table_path = check_model_output(opened_model, output, endings.TABLES, *inputs)
    image_path = check_model_output(opened_model, picture, endings.PICTURES, *inputs)
    wild_type = read_wild_type(opened_model.get_codec(SequenceCodec), sequences, encoding)
    names = wild_type.list_single_mutants() if mutants is None else read_mutant_names(mutants)
    scores = score_mutants(opened_model.get_stack("score mutants"), wild_type, names, compute)
    if image_path:
        from ..modalities.sequence.plots import plot_mutation_scan

        images.save(plot_mutation_scan(wild_type, names, scores), image_path)
    columns = {"mutant": names, "score": np.ma.masked_invalid(scores.round(_SCORE_DECIMALS))}
    return deliver_table(joined(None, columns), None, table_path)


@public
def draw_logos(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    count: int = 8,
    seed: int = 0,
    **options: Unpack[Compute],
) -> Image:
    """Plot the `count` hidden units with the strongest couplings, each as a sequence logo."""
    from ..modalities.sequence.plots import plot_logos

    opened_model = open_model(model, "draw_logos")
    alphabet = opened_model.get_codec(SequenceCodec).alphabet
    path = check_model_output(opened_model, output, endings.PICTURES, model)
    unit_indices, weights = select_motifs(opened_model, count, seed, options)
    titles = [f"h{index}" for index in unit_indices]
    return images.save(plot_logos(weights, alphabet, titles), path)
