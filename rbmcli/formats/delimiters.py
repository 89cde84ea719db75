"""How delimited text parts its cells, and its lines as rows of text."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import DataError
from .dialect import DELIMITERS, Dialect, Parsing
from .formula_guard import remove_guard
from .heading import SAMPLE_ROWS, Row, usual_width
from .numerals import is_number

_SAMPLE_BYTES, _FEWEST_LINES = 2**15, 20
_CHARACTERS = r"[01?]{4,}|[\d?]{16,}"


def first_lines(content: bytes) -> list[str]:
    lines: list[str] = []
    for line in re.finditer(rb"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", content):
        lines.append(line[0].decode())
        if len(lines) >= (_FEWEST_LINES if line.end() > _SAMPLE_BYTES else SAMPLE_ROWS):
            break
    return lines


def without_double_colons(content: bytes) -> bytes:
    """MovieLens parts its cells with two."""
    is_so = re.match(rb"\w+(::[\w.]+){2,3}\r?\n", content[:200])
    return content.replace(b"::", b"\t") if is_so else content


def recognised(lines: list[str], parsing: Parsing, ending: str) -> Dialect:
    """The newline, the quote and the delimiter."""
    newline = re.search(r"\r\n?|\n", lines[0]) if lines else None
    dialect = Dialect(newline=newline[0] if newline else "\n", ending=ending)
    dialect = dialect._replace(quote=parsing.quote or _quote("".join(lines)))
    if parsing.delimiter is not None:
        return dialect._replace(delimiter=parsing.delimiter)
    return dialect._replace(delimiter=_delimiter(lines, dialect, parsing))


def _quote(text: str) -> str:
    """An apostrophe, if every cell that starts with one also ends with one."""
    if "'" not in text or re.search(r'(?m)(^|[,;|\t])\s*"', text):
        return '"'
    rest, count = re.subn(r"(?m)(^|[,;|\t ])'([^'\r\n]|'')*'(?= *([,;|\t \r]|$))", r"\1x", text)
    is_whole = re.search(r"(?m)(^|[,;|\t]) *'[^'\r\n]*' *([,;|\t\r]|$)|^'| '[^' ]*'\r?$", text)
    return "'" if count and is_whole and not re.search(r"(?m)(^|[,;|\t]) *'", rest) else '"'


def _delimiter(lines: list[str], dialect: Dialect, parsing: Parsing) -> str:
    filled = [line.strip() for line in lines if line.strip()] or [""]
    name, *rest = filled
    has_commas = "," not in name and any("," in line for line in rest)
    if has_commas and all(re.fullmatch(r"-?[\d.]+(,\d+)?", line) for line in rest):
        return ";"  # one name, so one column, with decimal commas
    is_plain = dialect.ending not in (".csv", ".tsv")
    are_characters = all(re.fullmatch(_CHARACTERS, line) for line in filled)
    if is_plain and are_characters and len({*map(len, filled[:3])}) == 1:
        return ""
    if dialect.ending == ".tsv" and likeliest(lines, dialect, "\t"):
        return "\t"
    may_be_spaces = is_plain and not any(re.search("[,;|] |\t", line) for line in filled[-3:])
    usual = [parsing.like.delimiter] if parsing.like.ending else []
    marks = [x for x in (*usual, *DELIMITERS.values()) if x.strip(" ") or (x and may_be_spaces)]
    return likeliest(lines, dialect, marks) or ("\t" if dialect.ending == ".tsv" else ",")


def likeliest(lines: list[str], dialect: Dialect, delimiters: Iterable[str]) -> str | None:
    """Of those that split the lines, the first that gives rows of one width, and cells free of the others."""
    present = (x for x in dict.fromkeys(delimiters) if any(x in line for line in lines))
    tables = {x: list(sample(lines, dialect._replace(delimiter=x)).values()) for x in present}
    tables = {x: table for x, table in tables.items() if usual_width(table)[1] > 1}

    def merit(delimiter: str) -> tuple[float, float]:
        table, others = tables[delimiter], re.escape("".join(set(tables) - {delimiter}))
        cells = [cell for row in table[:_FEWEST_LINES] for cell in row]
        clean = sum(not re.search(f"[{others}](?! )", cell) or is_number(cell) for cell in cells)
        return usual_width(table)[0] / len(table), clean / len(cells)

    return max(tables, key=merit) if len(tables) > 1 else next(iter(tables), None)


def sample(lines: list[str], dialect: Dialect) -> dict[int, Row]:
    """The rows that are not empty, by the number of lines before each."""
    found = {}
    with contextlib.suppress(csv.Error):  # a quote that stays open is reported later
        for start, row in rows(lines, dialect):
            if any(row := list(map(str.strip, row))):
                found[start] = row
    return found


def rows(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[int, Row]]:
    """Yield the index of each row's first line, and its cells without formula guards."""
    for line_index, row in split_rows(lines, dialect):
        yield line_index, list(map(remove_guard, row))


def split_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[int, Row]]:
    """Yield the index of each row's first line, and its cells as they are written."""
    if dialect.delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader, start = _reader(lines, dialect, False), 0
    for row in reader:
        yield start, row
        start = reader.line_num


def all_lines(content: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def regular(content: bytes, lines: list[str], dialect: Dialect) -> tuple[bytes, Dialect]:
    """The same lines as Arrow can read them, with one delimiter between cells and none of its padding."""
    delimiter, quote = dialect.delimiter, re.escape(dialect.quote)
    if not delimiter:
        spread = b"\n".join(map(bytes.strip, content.splitlines())).replace(b"", b",")[1:-1]
        plain = spread.replace(b",\n", b"\n").replace(b"\n,", b"\n")
        return plain, dialect._replace(delimiter=",")
    if delimiter == " " and dialect.quote.encode() not in content:
        return b"\n".join(b" ".join(line.split()) for line in content.splitlines()), dialect
    quoted = f"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"
    if delimiter == " ":
        cells = rf"((?<!\S){quoted})|^ +| +(?=\r?$)|(?<= ) +"
    elif any(f"{delimiter} {dialect.quote}" in line for line in lines):
        cells = f"(?:^|(?<={re.escape(delimiter)})) *({quoted})"
    else:
        return content, dialect
    return re.sub(f"(?m){cells}".encode(), rb"\1", content), dialect


def refuse_broken_lines(
    content: bytes, dialect: Dialect, source: str, width: int = 0, skipped: int = 0
) -> None:
    """Name a quote that stays open; or, past the `skipped` lines, a row that is not of this `width`."""
    reader, start = _reader(all_lines(content), dialect, True), 0
    while True:
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            row = []
            if "field limit" in str(error) and content.count(dialect.quote.encode()) % 2 == 0:
                return  # a cell that is too long for this reader, but not for Arrow
            if reader.line_num > start + 1 or "end of data" in str(error):
                raise DataError(
                    f"{source}, line {start + 1}, opens a quote ({dialect.quote}) that is not"
                    " closed at the end of a cell. Close or remove the quote."
                ) from None
        if width and start >= skipped and len(row) != width and "".join(row).strip():
            raise DataError(
                f"{source}, line {start + 1}, has {len(row)} cells, but the other rows have"
                f" {width}: {dialect.delimiter.join(row)[:60]!r}. Fix or remove that line."
            )
        start = reader.line_num


def _reader(lines: Iterable[str], dialect: Dialect, is_strict: bool) -> Any:
    marks = {"delimiter": dialect.delimiter, "quotechar": dialect.quote}
    return csv.reader(lines, skipinitialspace=True, strict=is_strict, **marks)  # type: ignore[arg-type]
