"""Read the BIDS sidecar channels.tsv."""

import re
from pathlib import Path

from onelayer.io.channels import normalize_site_name
from onelayer.io.delimited import read_table
from onelayer.io.inference.channel_types import ELECTRODE_TYPES, MEG_TYPES, lookup_channel_type
from onelayer.io.inference.units import parse_channel_units
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError, format_list

# An EDF+ type prefix, separators and leading zeros. A prime is significant: A'1 is not A1.
NAME_FORMATTING_PATTERN = re.compile(r"^(e[ocm]g|seeg|ecog|pol) (?=\D)|[\s_.-]|(?<!\d)0+(?=\d)")
USABLE_TYPES = ("", *ELECTRODE_TYPES, *MEG_TYPES)


def read_channels_sidecar(
    path: Path, recording: Recording
) -> tuple[dict[str, str], dict[str, float], list[str]]:
    """Return the recording's ``channel_types``, ``gains`` and ``bads``, updated from ``path``."""
    table = read_table(path, {"name"})
    row_names = list(table.columns[table.require_column("name")])
    fields = [
        table.columns[column] if column else [""] * len(row_names)
        for column in map(table.find_column, ("type", "units", "status"))
    ]
    normalized = {
        name: NAME_FORMATTING_PATTERN.sub("", normalize_site_name(name))
        for name in row_names + recording.channels
    }
    unlisted = [name for name in recording.channels if name not in row_names]
    types, units, bads = dict(recording.channel_types), [], list(recording.bads)
    unmatched_rows = {}  # whether each row would exclude its channel
    for row_name, type_text, unit, status in zip(row_names, *fields, strict=True):
        type_text, is_bad = type_text.casefold(), status.casefold() == "bad"
        channel_type = "" if type_text == "n/a" else lookup_channel_type(type_text) or type_text
        matches = [row_name]
        if row_name not in recording.channels:
            matches = [name for name in unlisted if normalized[name] == normalized[row_name]]
        if len(matches) != 1:
            unmatched_rows[row_name] = is_bad or channel_type not in USABLE_TYPES
            continue
        name, unlisted = matches[0], [other for other in unlisted if other not in matches]
        if channel_type:
            types[name] = channel_type
        if recording.default_gain is None and name not in recording.gains:
            units.append((name, unit))
        if is_bad:
            bads.append(name)
    _check_unmatched_rows(path, unmatched_rows, unlisted, recording)
    gains, unit_types = parse_channel_units(units)
    return unit_types | types, recording.gains | gains, bads


def _check_unmatched_rows(
    path: Path, rows: dict[str, bool], unlisted: list[str], recording: Recording
) -> None:
    """Raise InputError if a row that excludes a channel may refer to an ``unlisted`` one."""
    excluded = [name for name, is_excluded in rows.items() if is_excluded]
    unlisted = [name for name in unlisted if recording.channel_types.get(name) != "stim"]
    if excluded and unlisted:
        raise InputError(
            f"{path} marks {format_list(excluded)} as bad or as another signal. The recording has "
            f"no such channel, and its {format_list(unlisted)} have no row. Correct the column "
            "name."
        )
    if rows:
        recording.add_notes(f"These rows of channels.tsv match no channel: {format_list(rows, 8)}.")
