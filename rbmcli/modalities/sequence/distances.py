"""Reads measured distances between an alignment's sites, and the true contacts that they imply."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.sources import Data, open_source
from ...errors import DataError

_CONTACT_THRESHOLD_ANGSTROMS = 8


def read_true_contacts(data: Data, site_count: int) -> NDArray[np.float64]:
    """Return a (sites, sites) matrix that is 1 for a contact, 0 for none, and NaN if unknown.

    `data` holds distances in ångströms, in a layout that `read_distances` accepts.
    """
    distances = read_distances(data, site_count)
    contacts = np.where(np.isnan(distances), np.nan, distances < _CONTACT_THRESHOLD_ANGSTROMS)
    if not (contacts == 0).any():
        raise DataError(
            f"`distances` has no value of {_CONTACT_THRESHOLD_ANGSTROMS} or more, so false positives"
            " cannot be identified. Include the distant pairs too, in ångströms."
        )
    return contacts


def read_distances(data: Data, site_count: int) -> NDArray[np.float64]:
    """Return a symmetric (sites, sites) matrix of distances, with NaN for an unknown pair.

    `data` is such a matrix, one triangle of it, or rows of i, j and distance, with sites from 1.
    """
    values = _read_numeric_columns(data)
    has_index_column = (
        values.shape == (site_count, site_count + 1) and (np.diff(values[:, 0]) == 1).all()
    )
    if has_index_column:
        values = values[:, 1:]
    if values.shape == (site_count, site_count):
        distances = np.where(values > 0, values, np.nan)  # one triangle may be all zeros
    elif values.shape[1] == 3 and np.isin(values[:, :2], np.arange(1, site_count + 1)).all():
        distances = np.full((site_count, site_count), np.nan)
        i, j = values[:, :2].astype(int).T - 1
        np.fmin.at(distances, (i, j), values[:, 2])  # a pair may have a row for each atom
    else:
        raise DataError(
            f"`distances` must be a {site_count} x {site_count} matrix, or have the columns i, j and"
            f" distance, with sites from 1 to {site_count}."
        )
    return np.asarray(np.fmin(distances, distances.T))


def _read_numeric_columns(data: Data) -> NDArray[np.float64]:
    source: Any = open_source(data, {})
    if isinstance(source, Dataset):
        return np.asarray(source.values[:], float)
    names = filter(source.is_numeric, source.names) if hasattr(source, "columns") else ()
    return np.array([source.numbers(name) for name in names], float, ndmin=2).T
