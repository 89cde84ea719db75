"""A parsed table that has a row for each interaction of a user with an item."""

import logging
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.schema import Schema
from ...data.sources import Data
from ...errors import DataError
from ...formats.dialect import Dialect
from ...progress import track_stage
from .column_names import ColumnNames, list_data_columns
from .parsing import IdColumn, parse_numbers, parse_times

if TYPE_CHECKING:
    from ...formats.table import Table

_log = logging.getLogger(__name__)

_MAX_LISTED_COLUMNS = 10  # unused ones, in a log message


@dataclass(frozen=True, repr=False)
class Ratings:
    """Some rows of a table of users, items and optional ratings."""

    source: str
    """The data's name in messages."""
    column_names: ColumnNames
    users: IdColumn
    items: IdColumn
    values: NDArray[np.float32]
    """Each row's rating, or NaN if it has none."""
    row_indices: NDArray[Any]
    """Each row's index in `table`."""
    table: "Table"
    files: tuple[Path, ...]
    """The files that the table was read from."""

    label_column = None

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def dialect(self) -> Dialect:
        """The format of the table."""
        return self.table.dialect

    @property
    def user_count(self) -> int:
        """The number of distinct users."""
        return len(self.users.ids)

    @property
    def item_count(self) -> int:
        """The number of distinct items."""
        return len(self.items.ids)

    @property
    def unused_columns(self) -> list[str]:
        """The names of the table's columns that have data, but none of the fields."""
        return [name for name in list_data_columns(self.table) if name not in self.column_names]

    @property
    def pair_keys(self) -> NDArray[np.int64]:
        """For each row, an integer that identifies its pair, and sorts by user and then by item."""
        return self.users.codes.astype(np.int64) * self.item_count + self.items.codes

    def read_times(self) -> NDArray[Any]:
        """Return each row's time, or NaN if it is missing. Without a time column, return its index."""
        if not self.column_names.time:
            return self.row_indices
        return np.asarray(parse_times(self.table, self.column_names.time)[self.row_indices])

    def compute_user_means(self) -> NDArray[np.float32]:
        """Return each user's mean rating, or NaN if they have none. Every row must have a user."""
        is_rated = ~np.isnan(self.values)
        user_indices = self.users.codes[is_rated]
        sums = np.bincount(user_indices, self.values[is_rated], self.user_count)
        counts = np.bincount(user_indices, minlength=self.user_count)
        return np.asarray(sums / np.where(counts, counts, np.nan), np.float32)

    def select_rows(self, rows: NDArray[Any] | slice) -> "Ratings":
        """Return the rows that an index array, mask or slice selects."""
        return replace(
            self,
            users=self.users.select_rows(rows),
            items=self.items.select_rows(rows),
            values=self.values[rows],
            row_indices=self.row_indices[rows],
        )

    def exclude_rows(self, subset: "Ratings") -> "Ratings":
        """Return the rows that are not in `subset`, which is from the same table."""
        return self.select_rows(~np.isin(self.row_indices, subset.row_indices))

    def select_interactions(self) -> "Ratings":
        """Return the rows that have a user and an item, except those whose amount is 0 or less."""
        has_ids = (self.users.codes >= 0) & (self.items.codes >= 0)
        is_interaction = has_ids
        amount_column = self.column_names.amount
        if amount_column:
            amounts = parse_numbers(self.table, amount_column)[self.row_indices]
            is_interaction = has_ids & ~(amounts <= 0)  # a missing amount counts as positive
        if not is_interaction.any():
            raise DataError(
                f"{self.source} has no interactions. Give rows that have a user and an item, and in"
                " which any amount is above 0."
            )
        missing_id_count = np.count_nonzero(~has_ids)
        if missing_id_count:
            _log.warning(
                f"Skipping {missing_id_count:,} rows of {self.source} that lack a user or an item"
            )
        nonpositive_count = np.count_nonzero(has_ids & ~is_interaction)
        if nonpositive_count:
            _log.info(f"Skipping {nonpositive_count:,} rows whose {amount_column} is not above 0")
        return self if is_interaction.all() else self.select_rows(is_interaction)

    @track_stage("Sorting ratings")
    def deduplicate_pairs(self) -> "Ratings":
        """Return one interaction for each pair, sorted by user and then by item.

        Of a pair's rows, the latest that has a rating is kept.
        """
        ratings = self.select_interactions()
        pair_keys = ratings.pair_keys
        order = np.argsort(pair_keys)
        is_last_of_pair = np.diff(pair_keys[order], append=-1) != 0
        if not is_last_of_pair.all():
            is_rated = ~np.isnan(ratings.values)
            times = ratings.row_indices
            if is_rated.any():
                times = np.nan_to_num(ratings.read_times(), nan=-np.inf)
            order = np.lexsort((times, is_rated, pair_keys))
            duplicate_count = np.count_nonzero(~is_last_of_pair)
            _log.info(f"{duplicate_count:,} rows repeat a pair; only its latest rating is used")
        return ratings.select_rows(order[is_last_of_pair])

    def prepare_for_training(self, limit: int | None) -> "Ratings":
        """Return the first `limit` rows, deduplicated.

        `table` is cut to one row, because it takes more memory than all the other fields.
        """
        ratings = self.select_rows(slice(limit)) if limit else self
        ratings = ratings.deduplicate_pairs()
        first_row = type(self.table)(self.source, self.table.values.take([0]), self.dialect)
        return replace(ratings, table=first_row)

    def to_dataset(self) -> Dataset:
        """Return the table's rows as a `Dataset` with no modeled column, for writing to a file."""
        table = self.table if len(self) == self.table.rows else self.table.select(self.row_indices)
        return Dataset(
            np.empty((len(self), 0), np.float32),
            self.source,
            schema=Schema((), ()),
            table=table,
            dialect=table.dialect,
            files=self.files,
        )

    def to_frame(self, data: Data) -> Any:
        """Return these rows of the caller's `data` if it is a data frame, and else an Arrow table."""
        from ...formats import frames

        if frames.library_of(data):
            return data.iloc[self.row_indices] if hasattr(data, "iloc") else data[self.row_indices]
        names = list(self.table.names)
        if not self.dialect.has_header:
            field_by_name = {name: field for field, name in self.column_names._asdict().items()}
            names = [field_by_name.get(name, name) for name in names]
        return self.table.values.take(self.row_indices).rename_columns(names)

    def checksum(self) -> str:
        """Return a hexadecimal CRC-32 of the item IDs, the pairs and the ratings."""
        crc = zlib.crc32("\n".join(self.items.ids).encode())
        for array in (self.users.codes, self.items.codes, self.values):
            crc = zlib.crc32(array.data, crc)
        return f"{crc:08x}"

    def describe(self) -> str:
        """Return the counts and the column names, for log messages."""
        names = self.column_names
        row_kind = f"ratings ({names.rating}) of" if names.rating else "interactions with"
        description = (
            f"{self.source}: {len(self):,} {row_kind} {self.item_count:,} items ({names.item}) by"
            f" {self.user_count:,} users ({names.user})"
        )
        if names.time:
            description += f", in order of {names.time}"
        if self.unused_columns:
            description += f"; not used: {', '.join(self.unused_columns[:_MAX_LISTED_COLUMNS])}"
        return description
