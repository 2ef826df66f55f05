"""Read user-written tables from text files, workbooks and MATLAB files."""

import csv
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Self, TextIO

import numpy as np
import pandas as pd

from onelayer.core.columns import normalize_column_name
from onelayer.io.library_errors import translate_reader_errors
from onelayer.io.table_head import MAX_HEADER_LINES, TableHead, parse_table_head
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

MISSING_VALUES = ("", "n/a", "na", "nan", "#n/a", "null", "none")


@dataclass(frozen=True)
class ParsedTable:
    """The non-blank rows below a header. A column holds stripped strings or floats."""

    path: Path
    columns: dict[str, Array]
    line_numbers: Array  # each row's line in the file
    head: TableHead
    duplicate_columns: Collection[str]  # normalized names; repeats are renamed name.2, name.3, ...

    def find_column(self, *names: str) -> str | None:
        """Return the table's spelling of the first of ``names`` that it has."""
        spellings = {normalize_column_name(column): column for column in self.columns}
        for name in map(normalize_column_name, names):
            if column := spellings.get(name):
                if name in self.duplicate_columns:
                    raise InputError(
                        f"{self.path} has more than one column '{column}'. Rename one."
                    )
                return column
        return None

    def require_column(self, *names: str) -> str:
        if (column := self.find_column(*names)) is None:
            expected = " or ".join(f"'{name}'" for name in names)
            present = format_list(self.columns)
            raise InputError(f"{self.path} has no column {expected}. Its columns are: {present}.")
        return column

    def parse_numbers(self, column: str) -> Array:
        """Parse ``column`` as floats, with NaN for the cells in `MISSING_VALUES`."""
        cells = self.columns[column]
        if cells.dtype != object:
            return cells
        normalized = [cell.replace(",", ".").replace("−", "-") for cell in cells]
        values = np.array(pd.to_numeric(np.array(normalized, object), errors="coerce"), float)
        invalid = np.isnan(values)
        invalid[invalid] = [cell.casefold() not in MISSING_VALUES for cell in cells[invalid]]
        marks = self.head.decimal_marks
        mark = next((mark for mark in marks if any(mark in cell for cell in cells)), marks[0])
        if not invalid.any():  # the other mark may separate thousands
            invalid = np.array([("," if mark == "." else ".") in cell for cell in cells], bool)
        if invalid.any():
            row = invalid.argmax()
            raise InputError(
                f"{self.path}, line {self.line_numbers[row]}: '{cells[row]}' in the column "
                f"'{column}' is not a plain number with the decimal mark '{mark}'. Remove units "
                "and thousands separators, or set the key decimal."
            )
        return values

    def select_rows(self, rows: Array | slice) -> Self:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])


def read_table(
    path: Path,
    known_names: Collection[str],
    encoding: str | None = None,
    role: str = "table",
    end_markers: Collection[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
) -> ParsedTable:
    """Read a table of text from a text file, a workbook or the vectors of a MATLAB file.

    The header is the first row with one of ``known_names``, or else the first full row.
    ``role`` is the file's entry in the key encoding. Reading stops at a row that begins with one of
    ``end_markers``. ``separator`` and ``decimal`` are the values of those study keys.
    """
    converters = {".xlsx": _read_excel_lines, ".mat": _read_mat_vectors}
    with translate_table_errors(path, encoding, role):
        if convert := converters.get(path.suffix.lower()):
            lines, separator, decimal = convert(path), "tab", None
        else:
            with path.open(encoding=resolve_encoding(encoding)) as file:
                lines = list(file)
        head = parse_table_head(path, lines[:MAX_HEADER_LINES], known_names, separator, decimal)
        if not head.is_header:
            raise InputError(f"{path} has no header row. Add one that names each column.")
        first_cells = enumerate(line.split(head.separator)[0].strip('" ') for line in lines)
        ends = (i for i, cell in first_cells if i > head.line_index and cell in end_markers)
        text = StringIO("".join(lines[: next(ends, None)]))
        return read_table_rows(path, text, head, head.fields, str)


def read_table_rows(
    path: Path, file: TextIO, head: TableHead, names: list[str], dtype: type | None
) -> ParsedTable:
    """Parse the rows below the header. Without `dtype`, columns of numbers become floats."""
    first_row, width = head.line_index + head.is_header, len(names)
    padding = max(line.count(head.separator) for line in head.lines[first_row:] or [""]) + 1

    def parse_columns(quoting: int) -> list[Array]:
        file.seek(0)
        for _ in range(first_row):
            file.readline()
        frame = pd.read_csv(
            file,
            sep=r"\s+" if head.separator == " " else head.separator,
            names=range(max(width, padding) + 1),  # an extra column detects overlong rows
            dtype=dtype,
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal=head.decimal_marks[0],
            keep_default_na=False,
            na_values=[] if dtype else [""],
            quoting=quoting,
        )
        return [_convert_column(column) for _, column in frame.items()]

    try:
        columns = parse_columns(csv.QUOTE_MINIMAL)
    except pd.errors.ParserError as error:
        if "EOF inside string" not in str(error):
            raise
        columns = parse_columns(csv.QUOTE_NONE)
    # A quoted cell that contains a whole row began at a quotation mark within a word.
    texts = (text for column in columns if column.dtype == object for text in set(column))
    multiline = [text for text in texts if "\n" in text]
    if spans := [text for text in multiline if text.count(head.separator) >= width - 1 > 0]:
        unquoted = parse_columns(csv.QUOTE_NONE)
        if not dtype or not any(is_non_empty(column).any() for column in unquoted[width:]):
            columns = unquoted
        elif any(head.separator in text.partition("\n")[2] for text in spans):
            raise InputError(
                f"{path} has a quoted cell that spans whole rows, so its rows are ambiguous. "
                "Remove the unmatched quotation mark, or the line break in that cell."
            )
    is_filled = np.array([is_non_empty(column) for column in columns])
    lines, has_data = np.arange(is_filled.shape[1]) + first_row + 1, is_filled.any(axis=0)
    if (is_long := is_filled[width:].any(axis=0)).any():
        raise InputError(f"{path}, line {lines[is_long][0]}: more cells than there are columns.")
    columns = [column if has_data.all() else column[has_data] for column in columns[:width]]
    return build_table(path, names, columns, lines[has_data], head)


def _convert_column(column: pd.Series) -> Array:
    if column.dtype.kind in "fiu":
        return column.to_numpy(float)
    codes, values = pd.factorize(column)
    return np.array([*(str(value).strip() for value in values), ""], object)[codes]


def is_non_empty(cells: Array) -> Array:
    return np.asarray(cells != "" if cells.dtype == object else ~np.isnan(cells))


def build_table(
    path: Path, names: list[str], cells: list[Array], line_numbers: Array, head: TableHead
) -> ParsedTable:
    if not len(line_numbers):
        raise InputError(f"{path} has a header and no rows.")
    columns, counts = {}, Counter[str]()
    for name, column in zip(names, cells, strict=True):
        if name:
            key = normalize_column_name(name)
            counts[key] += 1
            columns[name if counts[key] == 1 else f"{name}.{counts[key]}"] = column
    duplicates = {key for key, count in counts.items() if count > 1}
    return ParsedTable(path, columns, line_numbers, head, duplicates)


def resolve_encoding(encoding: str | None) -> str:
    """Return the codec for ``encoding``. UTF-8, the default, may have a byte-order mark."""
    if not encoding or normalize_column_name(encoding) in ("utf8", "utf_8"):
        return "utf-8-sig"
    return encoding


@contextmanager
def translate_table_errors(path: Path, encoding: str | None, role: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would truncate rows
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed strings and numbers
            yield
    except UnicodeError:
        raise make_encoding_error(path, encoding, role) from None
    except pd.errors.ParserWarning:
        raise InputError(f"{path} has rows with more cells than its header has columns.") from None
    except (OSError, csv.Error, pd.errors.ParserError, zipfile.BadZipFile) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).strip()
        raise InputError(f"{path} cannot be read as a table: {reason}.") from None


def make_encoding_error(path: Path, encoding: str | None, role: str) -> InputError:
    needs_role = encoding or role == "table"  # the key must then name the role
    windows = f"{{{role}: cp1252}}" if needs_role else "cp1252"
    excel = f"{{{role}: utf-16}}" if needs_role else "utf-16"
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Set its encoding, as in "
        f"encoding: {windows} (Windows, Latin-1) or encoding: {excel} (Excel's Unicode text)."
    )


def _read_excel_lines(path: Path) -> list[str]:
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    except KeyError, ValueError:
        raise zipfile.BadZipFile("it is not an Excel workbook") from None
    sheet = max(sheets.values(), key=lambda sheet: min(sheet.shape) > 1)
    return sheet.to_csv(sep="\t", header=False, index=False).splitlines(keepends=True)


def _read_mat_vectors(path: Path) -> list[str]:
    """Return the vectors of a MATLAB file as the lines of a tab-separated table."""
    from pymatreader import read_mat

    with translate_reader_errors(path, []):
        variables = read_mat(path).items()
        vectors = {key: data for key, data in variables if key[:2] != "__" and np.ndim(data) == 1}
        return pd.DataFrame(vectors).to_csv(sep="\t", index=False).splitlines(keepends=True)
