"""Name, match and convert the user's columns, which follow each event to its trial as text."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import numpy as np

from onelayer.utils.typing import Array

USER_COLUMN_PREFIX = "column:"
"""Distinguishes the user's columns from the built-in ones in a table of markers."""

BUILTIN_COLUMNS = (
    "label",
    "run",
    "onset",
    "duration",
    "group",
    "file",
    "marker",
    "trial",
    "dropped",
)
"""The names in `Trials.table` and trials.tsv."""

COLLISION_PREFIX = "user_"  # added to a user's column that has a built-in name
COLLISION_SUFFIX = "_column"  # added too if the user has both `label` and `user_label`
SHARED_COLUMNS = ("subject", "session")  # built-in columns that the user supplies


@cache
def normalize_column_name(column: str) -> str:
    """Return the name in lower case, with underscores as separators."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def convert_to_strings(values: Any) -> Array:
    """Convert values to text, with 2.0 as "2" and a missing value as ""."""
    values = np.ravel(values)
    if values.dtype.kind in "iubSU":
        return np.char.strip(values.astype(str)).astype(object)
    return np.array([_convert_to_string(value) for value in values], dtype=object)


def _convert_to_string(value: Any) -> str:
    text = str(value).strip()
    if isinstance(value, str):
        return text
    return "" if text in ("nan", "None", "<NA>", "NaT") else text.removesuffix(".0")


def _parse_float(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def parse_floats(texts: Array) -> Array:
    """Parse text as floats, with NaN for anything that is not a finite number."""
    values = np.array([_parse_float(text) for text in texts], dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def match_column_name(requested: str, names: Collection[str]) -> str | None:
    """Return the column that a study key refers to, ignoring letter case, or None.

    A user's column takes precedence over the built-in column of the same name.

    >>> match_column_name("group", ["group", "user_Group"])
    'user_Group'
    >>> match_column_name("group", ["group", "rt"])
    'group'
    """
    if requested in names and requested not in BUILTIN_COLUMNS:
        return requested
    user_columns = {
        normalize_column_name(name): name for name in names if name not in BUILTIN_COLUMNS
    }
    normalized = normalize_column_name(requested)
    prefixed = COLLISION_PREFIX + normalized
    for candidate in normalized, prefixed + COLLISION_SUFFIX, prefixed:
        if candidate in user_columns:
            return user_columns[candidate]
    return normalized if normalized in names else None


def merge_user_columns(*tables: Mapping[str, Array]) -> tuple[dict[str, Array], list[str]]:
    """Merge the tables' columns under distinct names. Return them, and a note per rename."""
    columns, used_names, notes = {}, set(BUILTIN_COLUMNS), []
    original_names = {normalize_column_name(name) for table in tables for name in table}
    for table in tables:
        for name, values in table.items():
            normalized = normalize_column_name(name)
            new_name = normalized if normalized in SHARED_COLUMNS else name
            while normalize_column_name(new_name) in used_names:
                new_name = COLLISION_PREFIX + new_name
                if normalize_column_name(new_name) in original_names:
                    new_name += COLLISION_SUFFIX
            if normalize_column_name(new_name) != normalized and len(set(values)) > 1:
                notes.append(
                    f"The column '{name}' is kept as '{new_name}', since that name is taken."
                )
            columns[new_name] = values
            used_names.add(normalize_column_name(new_name))
    return columns, notes
