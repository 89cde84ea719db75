"""The options that say how to read data."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from .requirements import Requirement
from .spec import Group, OptionSpec


class Reading(TypedDict, total=False):
    """The options of every call that reads data. Each may be omitted, or None."""

    shape: Annotated[
        str | Sequence[int] | None,
        OptionSpec(
            "Shape of a row, if it is an image.",
            str,
            metavar="HxW[xC]",
            group=Group.INPUT,
            requires=(Requirement.ROWS, Requirement.NUMERIC_COLUMNS),
        ),
    ]
    """(height, width), (height, width, 3), or text such as "28x28"."""
    labels: Annotated[
        Any,
        OptionSpec(
            "Source of the labels. A pattern's capture group is matched in file names. A,B names"
            " several regression targets.",
            str,
            metavar="FILE|COLUMN|PATTERN",
            group=Group.LABELS,
            requires=(Requirement.ROWS,),
        ),
    ]
    """An array, a file, a table's column, or a regular expression."""
    groups: Annotated[
        Any,
        OptionSpec(
            "Source of the groups. A split keeps the rows of one group together.",
            str,
            metavar="FILE|COLUMN|PATTERN",
            group=Group.LABELS,
            requires=(Requirement.ROWS,),
        ),
    ]
    """It has the same forms as `labels`."""
    classes: Annotated[
        str | Sequence[Any] | None,
        OptionSpec(
            "Keep only the rows of these classes.",
            str,
            metavar="A,B,...",
            group=Group.LABELS,
            requires=(Requirement.ROWS,),
        ),
    ]
    columns: Annotated[
        Mapping[str, str] | None,
        OptionSpec(
            "Set a table column's type to ordered, gaussian, categorical or another unit type, or"
            " to ignore. day-first or month-first settles ambiguous dates.",
            dict,
            metavar="NAME=TYPE",
            group=Group.INPUT,
            requires=(Requirement.ROWS, Requirement.NUMERIC_COLUMNS),
        ),
    ]
    """The type of each column, by name. The key "*" stands for all other columns."""
    encoding: Annotated[
        str | None,
        OptionSpec(
            "Encoding of a text file, if it has no byte-order mark and is not UTF-8.",
            str,
            metavar="NAME",
            group=Group.PARSING,
            requires=(Requirement.TEXT_FILE,),
        ),
    ]
    delimiter: Annotated[
        str | None,
        OptionSpec(
            "Character that separates the cells.",
            str,
            default_text="detected",
            metavar="CHAR|tab|space|none",
            group=Group.PARSING,
            requires=(Requirement.DELIMITED_TEXT,),
        ),
    ]
    quote: Annotated[
        str | None,
        OptionSpec(
            "Character that encloses a quoted cell.",
            str,
            default_text="detected",
            metavar="CHAR",
            group=Group.PARSING,
            requires=(Requirement.DELIMITED_TEXT,),
        ),
    ]
    decimal: Annotated[
        str | None,
        OptionSpec(
            "Decimal separator of a table.",
            default_text="detected",
            choices=(".", ","),
            group=Group.PARSING,
            requires=(Requirement.TEXT_CELLS,),
        ),
    ]
    header: Annotated[
        bool | None,
        OptionSpec(
            "Whether a table has a header row.",
            bool,
            default_text="detected",
            group=Group.PARSING,
            requires=(Requirement.TEXT_CELLS,),
        ),
    ]
    missing: Annotated[
        str | float | Sequence[str | float] | None,
        OptionSpec(
            "Tokens that denote a missing value, in addition to an empty cell.",
            str,
            default_text="NA, NaN, null, ? and similar",
            metavar="TEXT,...",
            group=Group.PARSING,
            requires=(Requirement.NUMERIC_COLUMNS,),
        ),
    ]
    """They replace the default tokens. In a string, commas separate them."""
    transpose: Annotated[
        bool | None,
        OptionSpec("Whether each case is a column instead of a row.", bool, group=Group.PARSING),
    ]
    column_axis: Annotated[
        int | None,
        OptionSpec(
            "Axis of an array that holds the columns, counted from 0. The other axes become rows.",
            int,
            default_text="as in training",
            group=Group.PARSING,
        ),
    ]
    """The rows are in C order: the last of the other axes varies fastest."""
    trial_axis: Annotated[
        int | None,
        OptionSpec(
            "Axis of an array that indexes trials, which a split keeps whole.",
            int,
            default_text="the first of the other axes",
            group=Group.PARSING,
        ),
    ]
    alphabet: Annotated[
        str | None,
        OptionSpec(
            "Alphabet of aligned sequences.",
            str,
            default_text="detected",
            metavar="protein|dna|rna|LETTERS",
            group=Group.INPUT,
            requires=(Requirement.ROWS, Requirement.ALIGNMENT),
        ),
    ]
    as_is: Annotated[
        bool | None,
        OptionSpec(
            "Use the values unchanged, even if their scale differs from the training data's.",
            bool,
            default=False,
            group=Group.INPUT,
        ),
    ]


class WeightedReading(Reading, total=False):
    """The reading options of a call that accepts row weights."""

    weights: Annotated[
        Any,
        OptionSpec(
            "Weight of each row.",
            str,
            default_text="equal",
            metavar="FILE|COLUMN",
            group=Group.INPUT,
            requires=(Requirement.ROWS,),
        ),
    ]
    """An array, a file, or a table's column."""


class RatingReading(TypedDict, total=False):
    """The columns of a long-format table of ratings, by name or by number from 1."""

    user: Annotated[
        str | int | None,
        OptionSpec(
            "User column of a ratings table, by name or number.",
            str,
            default_text="detected",
            metavar="COLUMN",
            group=Group.RATINGS,
            requires=(Requirement.RATINGS,),
        ),
    ]
    item: Annotated[
        str | int | None,
        OptionSpec(
            "Item column.",
            str,
            default_text="detected",
            metavar="COLUMN",
            group=Group.RATINGS,
            requires=(Requirement.RATINGS,),
        ),
    ]
    rating: Annotated[
        str | int | None,
        OptionSpec(
            "Rating column, or none for implicit feedback.",
            str,
            default_text="detected",
            metavar="COLUMN|none",
            group=Group.RATINGS,
            requires=(Requirement.RATINGS,),
        ),
    ]
    time: Annotated[
        str | int | None,
        OptionSpec(
            "Column that orders each user's rows.",
            str,
            default_text="detected",
            metavar="COLUMN|none",
            group=Group.RATINGS,
            requires=(Requirement.RATINGS,),
        ),
    ]


class TableOrRatings(RatingReading, total=False):
    """The options of a call whose table may or may not hold ratings."""

    ratings: Annotated[
        bool | None,
        OptionSpec(
            "Whether a table lists users and items.",
            bool,
            default_text="detected",
            group=Group.RATINGS,
        ),
    ]
