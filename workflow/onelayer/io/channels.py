"""Normalize channel names, and build the matrix that derives a study's channels."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

LEGACY_SITE_ALIASES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}  # in the 10-10 system
TRIGGER_NAME_PATTERN = re.compile(
    r"trig|mark|\bsti(m|\b|\d)|stimul|status|event|label|^class|^condition|^target"
)
SCALP_SITE_PATTERN = re.compile(
    r"(n|fp|af[pf]?|f[fct]{0,2}|c[cp]{0,2}|t[tp]{0,2}|p[po]{0,2}|oi?|i)(z|\d\d?h?)|[am][12]"
)


def is_trigger_name(name: str) -> bool:
    return bool(TRIGGER_NAME_PATTERN.search(name.casefold().replace("_", " ").strip()))


def is_scalp_site(name: str) -> bool:
    """Return whether ``name`` is an electrode of the 10-5 system, or a pair of them."""
    return all(SCALP_SITE_PATTERN.fullmatch(part) for part in normalize_site_name(name).split("-"))


def clean_channel_name(name: str) -> str:
    """Strip type, reference and unit: ``EEG C4-REF``, ``C4 (µV)`` and ``C4.`` become ``C4``."""
    text = re.sub(r"(?i)\s*[(\[]\w{0,5}V(olts?)?[)\]]$", "", name)
    text = re.sub(r"(?i)^EEG[ ._:-]+(?=\D)|[-_ ](REF|LE|AVG?|AR)$", "", text.strip().rstrip(". "))
    return text.strip() or name


@cache
def normalize_site_name(name: str) -> str:
    """Return a key that is equal for every spelling of one electrode or bipolar pair."""
    parts = (part.strip() for part in clean_channel_name(name).casefold().split("-"))
    return "-".join(LEGACY_SITE_ALIASES.get(part, part) for part in parts)


def find_channel_index(name: str, recorded: Sequence[str], path: Path | str) -> int | None:
    """Return the index of ``name`` in ``recorded``, matched exactly or else by electrode site."""
    matches = [i for i, other in enumerate(recorded) if other == name]
    if not matches:
        site = normalize_site_name(name)
        matches = [i for i, other in enumerate(recorded) if normalize_site_name(other) == site]
    if len(matches) > 1:
        options = format_list(recorded[i] for i in matches)
        raise InputError(f"The channel {name} is ambiguous in {path}: {options}. Name one exactly.")
    return matches[0] if matches else None


def require_channel_index(name: str, recorded: Sequence[str], path: Path | str) -> int:
    if (index := find_channel_index(name, recorded, path)) is None:
        raise _make_missing_channel_error(name, recorded, path)
    return index


def resolve_channel_weights(
    name: str, recorded: Sequence[str], path: Path | str
) -> dict[int, float]:
    """Return the weight of each recorded channel index in ``name``, a channel or a pair A-B."""
    if (index := find_channel_index(name, recorded, path)) is not None:
        return {index: 1.0}
    for dash in re.finditer("-", name):
        sides = name[: dash.start()].strip(), name[dash.end() :].strip()
        anode, cathode = (find_channel_index(side, recorded, path) for side in sides)
        if anode is not None and cathode is not None and anode != cathode:
            return {anode: 1.0, cathode: -1.0}
    raise _make_missing_channel_error(name, recorded, path)


def build_derivation_matrix(
    names: Sequence[str], reference: Sequence[str], recorded: Sequence[str], path: Path
) -> tuple[list[int], Array]:
    """Return the picks to read, and the (names, picks) matrix that derives ``names`` from them."""
    matrix = np.zeros((len(names), len(recorded)))
    for row, name in zip(matrix, names, strict=True):
        for index, sign in resolve_channel_weights(name, recorded, path).items():
            row[index] = sign
    if reference:  # it cancels in a bipolar pair, whose weights sum to 0
        reference_picks = [require_channel_index(name, recorded, path) for name in reference]
        matrix[:, reference_picks] -= matrix.sum(axis=1, keepdims=True) / len(reference_picks)
    picks = np.flatnonzero(matrix.any(axis=0)).tolist() or [0]
    return picks, matrix[:, picks]


def _make_missing_channel_error(name: str, recorded: Sequence[str], path: Path | str) -> InputError:
    return InputError(f"{path} has no channel {name}. Its channels are: {format_list(recorded)}.")
