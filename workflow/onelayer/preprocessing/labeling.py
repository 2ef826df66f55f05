"""Assign classes or a numeric target to trials from their table, without reading the signal."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core import columns
from onelayer.core.trials import NO_CLASS_REASON, Trials, build_target
from onelayer.io.markers.names import match_values, normalize_marker
from onelayer.utils.errors import (
    ErrorDetail,
    InputError,
    format_list,
    format_suggestion,
    raise_if_errors,
)
from onelayer.utils.typing import Array

LABELING_KEYS = {"events", "label_column", "target", "where"}  # they do not affect the signal


def assign_classes(markers: Collection[str], config: PreprocessingConfig) -> Array:
    """Return the class of each marker, or None where the marker is not a class.

    Without ``events`` every marker is its own class, and only a numeric target accepts a blank one.
    """
    if config.events is None:
        blank_label = "" if config.target else None
        return np.array([marker or blank_label for marker in markers], object)
    classes = {normalize_marker(marker): label for marker, label in config.events.items()}
    labels = {marker: classes.get(normalize_marker(marker)) for marker in set(markers)}
    return np.array([labels[marker] for marker in markers], object)


def normalize_markers(markers: Array, labels: Array, config: PreprocessingConfig) -> Array:
    """Return the `marker` column of the trials, in which all runs spell a marker alike."""
    if not config.events:
        return labels
    return np.array([normalize_marker(marker) for marker in markers], object)


def format_where_reason(column: str, values: Iterable[str]) -> str:
    return f"{column} is not {' or '.join(values)}"


def parse_target_column(target: str, column: str, values: Array) -> tuple[str, Array, str]:
    """Return the target's column name, its values as floats, and the drop reason for NaN."""
    if target == "subject":
        raise InputError(
            "target is 'subject', which is constant within each subject's model.", key="target"
        )
    if column in columns.BUILTIN_COLUMNS:
        column = columns.COLLISION_PREFIX + column
    name = column if target in columns.BUILTIN_COLUMNS else target
    return name, columns.parse_floats(values), f"{target} is no number"


def find_missing_marker_errors(
    present: Collection[str], config: PreprocessingConfig
) -> Iterator[ErrorDetail]:
    """Yield an error if ``events`` or ``lock_to`` names markers that are not ``present``."""
    normalized = set(map(normalize_marker, present))
    class_markers = [marker for marker, label in (config.events or {}).items() if label]
    required = [*class_markers, *(config.lock_to or ())]
    if missing := [marker for marker in required if normalize_marker(marker) not in normalized]:
        yield ErrorDetail(
            f"No recording has the marker {format_list(missing)}. Those present are: "
            f"{format_list(present)}.{format_suggestion(missing[0], present)}",
            key="events" if missing[0] in class_markers else "lock_to",
        )


def find_marker_case_errors(
    present: Collection[str], config: PreprocessingConfig
) -> Iterator[ErrorDetail]:
    """Yield an error for each marker that differs from a class marker only in letter case."""
    normalized = set(map(normalize_marker, present))
    configured = set(map(normalize_marker, config.events or ()))
    spellings = {marker.casefold(): marker for marker in sorted(configured or normalized)}
    for marker in sorted(normalized - configured):
        if (other := spellings.get(marker.casefold(), marker)) != marker:
            yield ErrorDetail(
                f"The markers '{marker}' and '{other}' differ only in letter case. Name both "
                "under events, with the same class or with different classes.",
                key="events",
            )


def relabel_trials(trials: Trials, config: PreprocessingConfig) -> Trials:
    """Return the trials that the `LABELING_KEYS` of ``config`` select, with their new target.

    ``events`` maps the values of ``label_column``. By default it maps the current labels if it
    names only those, and otherwise the markers. ``X`` is shared unless trials are dropped.
    """
    source = _select_label_source(trials.table, config)
    markers = _read_column(trials.table, source)
    if config.events:
        markers = np.array([_select_marker(value, config) for value in markers], object)
        present = list(dict.fromkeys(markers))
        raise_if_errors(find_missing_marker_errors(present, config))
        raise_if_errors(find_marker_case_errors(present, config))
    classes = assign_classes(markers, config)
    labels = np.where(pd.isna(classes), "", classes)
    table = trials.table.assign(label=labels)
    if source not in ("label", "marker"):
        table["marker"] = normalize_markers(markers, labels, config)

    reasons = np.where(pd.isna(classes), NO_CLASS_REASON, "").astype(object)
    for name, values in config.where.items():
        is_match = match_values(_read_column(trials.table, name), values)
        reasons[~is_match & (reasons == "")] = format_where_reason(name, values)
    if config.target:
        column = _require_column(table, config.target)
        name, numbers, reason = parse_target_column(
            config.target, column, _read_column(trials.table, config.target)
        )
        if column not in columns.BUILTIN_COLUMNS:
            table = table.rename(columns={column: name})
        table[name] = numbers
        reasons[np.isnan(numbers) & (reasons == "")] = reason

    origin = replace(trials.origin, recipe=_merge_config(trials.origin.recipe, config, source))
    selected = replace(trials, table=table, origin=origin).drop_trials(reasons)
    return selected.replace_target(build_target(selected.table, config.target))


def _select_label_source(table: pd.DataFrame, config: PreprocessingConfig) -> str:
    if config.label_column:
        return _require_column(table, config.label_column)
    labels = set(map(normalize_marker, columns.convert_to_strings(table["label"].unique())))
    named = {normalize_marker(marker) for marker, label in (config.events or {}).items() if label}
    return "label" if named <= labels else "marker"


def _require_column(table: pd.DataFrame, name: str) -> str:
    if column := columns.match_column_name(name, table.columns):
        return column
    raise InputError(f"The trials have no column '{name}', only: {format_list(table.columns)}.")


def _read_column(table: pd.DataFrame, name: str) -> Array:
    return columns.convert_to_strings(table[_require_column(table, name)])


def _select_marker(value: str, config: PreprocessingConfig) -> str:
    """Return the marker that ``events`` names, of a value such as "1;3" (ERPLAB's bins)."""
    if ";" not in value or normalize_marker(value) in map(normalize_marker, config.events or ()):
        return value
    parts = value.split(";")
    markers = {
        label: part
        for part, label in zip(parts, assign_classes(parts, config), strict=True)
        if label
    }
    if len(markers) > 1:
        raise InputError(
            f"A trial has the value {value}, which is in several classes. Name only one of "
            f"{format_list(markers.values())} under events."
        )
    return next(iter(markers.values()), value)


def _merge_config(
    previous: Mapping[str, Any], config: PreprocessingConfig, source: str
) -> dict[str, Any]:
    """Return the keys with which a saved model labels a recording like the relabelled trials."""
    merged = {**previous, "where": previous.get("where", {}) | config.where}
    if source == "label" and previous.get("events"):
        labels = assign_classes([label or "" for label in previous["events"].values()], config)
        merged["events"] = {
            marker: label or None for marker, label in zip(previous["events"], labels, strict=True)
        }
    else:
        merged["events"] = config.events
    if source not in ("label", "marker"):
        merged["label_column"] = config.label_column
    return merged
