"""Infer a table's header row, separator and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onelayer.core.columns import normalize_column_name
from onelayer.utils.errors import InputError, format_list

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
DECIMAL_NUMBER_PATTERN = re.compile(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?")
AMBIGUOUS_DECIMAL_PATTERN = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # or a thousands separator
SEPARATOR_HINT = f"Set the key separator to one of: {format_list(SEPARATORS)}."
MAX_HEADER_LINES = 200  # lines within which the header must lie
MAX_INSPECTED_COLUMNS = 200  # cells per row from which the decimal mark is inferred
# A number, with or without digit groups, a time or a date.
NUMBER_PATTERN = re.compile(r"[-+−]?[\d.,: \xa0\u202f'’/-]*\d([eE][-+]?\d+)?|nan|", re.I)


@dataclass(frozen=True)
class TableHead:
    """The first lines of a table, with its header row and dialect."""

    separator: str
    line_index: int  # from 0: of the header, or else of the first row; -1 for a list of labels
    fields: list[str]  # of that line
    lines: list[str]
    decimal_marks: str = "."  # ".," if its columns differ
    notes: Sequence[str] = ()  # what was inferred

    @property
    def is_header(self) -> bool:
        """Return whether ``fields`` are names. Channels may be named 1, 2 and 3, but not 1.25."""
        n_decimals = sum(bool(re.search(r"\d[.,]\d", cell)) for cell in self.fields)
        is_numeric = all(map(NUMBER_PATTERN.fullmatch, self.fields))
        return not is_numeric and n_decimals < len(self.fields) / 2

    @property
    def preamble(self) -> str:
        return "".join(self.lines[: max(self.line_index, 0)])


def _split_line(line: str, separator: str) -> list[str]:
    cells = line.split(None if separator == " " else separator)
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def parse_table_head(
    path: Path,
    lines: list[str],
    known_names: Collection[str],
    separator: str | None,
    decimal: str | None,
) -> TableHead:
    """Find the header, and infer the separator and the decimal mark unless they are stated."""
    if any("\0" in line for line in lines):
        raise UnicodeError
    separators = SEPARATORS[separator] if separator else "\t;|,"
    head = _find_header_row(path, lines, known_names, separators)
    marks, notes = DECIMAL_MARKS[decimal] if decimal else _infer_decimal_marks(head), []
    name = next(name for name, character in SEPARATORS.items() if character == head.separator)
    suffix = path.suffix.lower()
    if not separator and head.fields[1:] and name != {".csv": "comma", ".tsv": "tab"}.get(suffix):
        notes.append(f"Inferred separator: {name} ({suffix} file). The key separator overrides it.")
    if not decimal and "," in marks:
        notes.append(f"Inferred decimal: comma ({suffix} file). The key decimal overrides it.")
    return replace(head, decimal_marks=marks, notes=notes)


def _infer_decimal_marks(head: TableHead) -> str:
    """Return the marks of the unambiguous decimal numbers, or else the separator's default."""
    marks = set()
    for line in head.lines[head.line_index + 1 :]:
        for cell in _split_line(line, head.separator)[:MAX_INSPECTED_COLUMNS]:
            match = DECIMAL_NUMBER_PATTERN.fullmatch(cell)
            if match and not AMBIGUOUS_DECIMAL_PATTERN.fullmatch(cell):
                marks.add(match[1])
    return "".join(sorted(marks, reverse=True)) or ("," if head.separator == ";" else ".")


def _find_header_row(
    path: Path, lines: list[str], known_names: Collection[str], separators: str
) -> TableHead:
    """Select the header row and separator, preferring rows with a known name, then full rows."""
    candidates = []
    for separator in (mark for mark in separators if any(mark in line for line in lines)):
        rows = [_split_line(line.removeprefix("# "), separator) for line in lines]
        widths = Counter(len(row) for row in rows if any(row))
        modal_width = max(widths, key=lambda width: (widths[width], width), default=0)
        max_filled = max(len(row) - row.count("") for row in rows)
        for index, row in enumerate(rows):
            n_filled = len(row) - row.count("")
            is_text = lines[index].lstrip(' "\t,;|')[:1] not in "-0123456789"
            has_name = is_text and any(normalize_column_name(cell) in known_names for cell in row)
            is_full = modal_width > 1 and n_filled >= min(max_filled, modal_width) - 1
            if n_filled > 1 and (has_name or is_full):
                # If another separator also fits, a comma is usually a decimal mark.
                rank = not has_name, len(row) < modal_width
                candidates.append((rank, separator == ",", index, separator, row))
    if not candidates:
        return _parse_single_column_head(path, lines, known_names)
    rank, _, index, separator, cells = min(candidates)
    head = TableHead(separator, index, cells, lines)
    if head.is_header and sum((other[0], other[2]) == (rank, index) for other in candidates) > 1:
        raise InputError(f"{path}, line {index + 1}: several separators fit. {SEPARATOR_HINT}")
    return head


def _parse_single_column_head(
    path: Path, lines: list[str], known_names: Collection[str]
) -> TableHead:
    """Return the head of a table with one column, such as each trial's condition."""
    cells = [line.strip('" \n') for line in lines]
    if name := next((cell for cell in cells if normalize_column_name(cell) in known_names), None):
        return TableHead("\t", cells.index(name), [name], lines)
    first = next(filter(None, cells), "")
    is_repeated = cells.count(first) > 1
    has_separators = all(re.search(r"[\s,;|]", cell) for cell in cells if cell)
    if "trial_type" in known_names and first and (is_repeated or not has_separators):
        is_label = is_repeated or NUMBER_PATTERN.fullmatch(first)
        return TableHead("\t", -1 if is_label else cells.index(first), ["trial_type"], lines)
    raise InputError(f"{path} is empty, or has no header of at least two columns. {SEPARATOR_HINT}")
