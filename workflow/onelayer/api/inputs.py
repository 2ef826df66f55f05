"""Whatever `decode` is given, as each subject's `Trials`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core import columns
from onelayer.core.trials import Trials
from onelayer.io.recording import Recording
from onelayer.preprocessing.epoch_layout import (
    RunMetadata,
    describe_drops,
    find_class_count_errors,
    find_marker_errors,
)
from onelayer.preprocessing.epoching import extract_trials
from onelayer.preprocessing.in_memory import (
    convert_arrays_to_recording,
    convert_epochs_to_recording,
)
from onelayer.preprocessing.invalid_samples import drop_invalid_trials
from onelayer.study.schema import Study
from onelayer.utils.errors import InputError, raise_if_errors
from onelayer.utils.typing import Array

REQUIRED_TRIAL_COLUMNS = {"label", "run", "onset", "duration", "group"}


def convert_to_subject_trials(
    data: Any, study: Study, arrays: Mapping[str, Any]
) -> dict[str, Trials]:
    """``arrays`` holds the arguments that describe an array, each None if it was not given."""
    given = {name: value for name, value in arrays.items() if value is not None}
    if isinstance(data, list | tuple) and data and all(map(_is_epochs_or_trials, data)):
        each = [convert_to_subject_trials(own, study, arrays) for own in data]
        names = [name for own in each for name in own]
        if len(set(names)) < len(names):  # they have no names of their own
            names = [f"{number + 1:02d}" for number in range(len(names))]
        subjects = dict(zip(names, (t for own in each for t in own.values()), strict=True))
    elif isinstance(data, Mapping) and data:
        subjects = {str(name): _convert_to_trials(own, study, given) for name, own in data.items()}
    else:
        subjects = _split_by_subject(_convert_to_trials(data, study, given))
    for name, trials in subjects.items():
        recipe = study.model_copy(update={"target": trials.origin.recipe.get("target")})
        drops = describe_drops(trials.origin.dropped, trials.origin.rejected_by)
        raise_if_errors(
            find_class_count_errors(name, Counter(trials.table["label"]), recipe, drops)
        )
    return subjects


def _is_epochs_or_trials(data: Any) -> bool:
    return isinstance(data, Trials) or hasattr(data, "event_id")


def _convert_to_trials(data: Any, study: Study, given: Mapping[str, Any]) -> Trials:
    if hasattr(data, "annotations") and not hasattr(data, "event_id"):
        raise InputError("decode takes epochs, and this is continuous. Cut it with mne.Epochs.")
    if not _is_epochs_or_trials(data):
        if "sfreq" not in given:
            raise InputError("An array needs sfreq, its sampling rate in Hz.")
        recording = convert_arrays_to_recording(
            data, recipe=study, **dict[str, Any](y=None) | dict(given)
        )
        return _validate_and_extract_trials(recording, study)[0]
    if facts := given.keys() - {"groups"}:
        raise InputError(f"Epochs and Trials bring their own {facts.pop()}. Leave it out.")
    if isinstance(data, Trials):
        trials = _reprocess_trials(data, study)
    else:
        trials, _ = _validate_and_extract_trials(convert_epochs_to_recording(data, study), study)
    if "groups" not in given:
        return trials
    if len(groups := np.asarray(given["groups"])) != len(trials):
        raise InputError(
            f"groups has {len(groups)} entries for {len(trials)} trials that are kept. Make it a "
            "column of the metadata, and name that with split."
        )
    return _merge_groups(trials, groups)


def _merge_groups(trials: Trials, groups: Array) -> Trials:
    """Trials that the caller puts in one group, or that were in one before, are in one."""
    own, given = pd.factorize(trials.table["group"])[0], pd.factorize(groups.astype(str))[0]
    links = coo_array((np.ones(len(own)), (own, len(own) + given)), shape=(2 * len(own),) * 2)
    joined = csgraph.connected_components(links, directed=False)[1][own]
    return replace(trials, table=trials.table.assign(group=pd.factorize(joined)[0]))


def _validate_and_extract_trials(
    recording: Recording, recipe: PreprocessingConfig
) -> tuple[Trials, pd.DataFrame]:
    if recipe.events:
        raise_if_errors(find_marker_errors([RunMetadata.from_recording(recording, recipe)], recipe))
    return extract_trials([recording], recipe)


def _reprocess_trials(trials: Trials, study: Study) -> Trials:
    """Trials as they are, unless they were made by hand or the call has keys that change them."""
    before, now = trials.origin.recipe, study.dump_section(PreprocessingConfig)
    changed = {k for k in study.model_fields_set & now.keys() if now[k] != before.get(k)}
    if set(trials.table) >= REQUIRED_TRIAL_COLUMNS and not changed:
        return drop_invalid_trials(trials)
    if trials.features == "spectrum":
        raise InputError(f"These trials are spectra already. Set {changed.pop()} in their study.")
    if "label" not in trials.table and not (study.target or study.label_column):
        raise InputError("The table of the trials needs a column label, with each trial's class.")
    recipe = PreprocessingConfig.from_mapping(
        {"target": before.get("target")} | {key: now[key] for key in changed}
    )
    cut, event_log = _validate_and_extract_trials(_convert_to_recording(trials, recipe), recipe)
    if "marker" in trials.table and not recipe.label_column:
        is_kept = (event_log["dropped"] == "").to_numpy()
        cut.table["marker"] = columns.convert_to_strings(trials.table["marker"])[is_kept]
    origin = trials.origin
    notes = [*origin.notes, *cut.origin.notes]
    return replace(cut, origin=replace(cut.origin, continuous=origin.continuous, notes=notes))


def _convert_to_recording(trials: Trials, recipe: PreprocessingConfig) -> Recording:
    """Wrap ``trials`` so that no built-in column is mistaken for a user's column of that name."""
    table = trials.table
    is_hand_made = not set(table) >= REQUIRED_TRIAL_COLUMNS
    built_in = {"label", "marker"} if is_hand_made else {"label", "marker", "group", "duration"}
    if "duration" in table and not table["duration"].any():
        built_in.add("onset")  # which is then an index, and no time
    if (
        has_user_run := not is_hand_made
        and columns.match_column_name("run", table.columns) != "run"
    ):
        built_in.add("run")
    references = filter(None, [recipe.target, recipe.label_column, *recipe.where])
    built_in -= {columns.match_column_name(name, table.columns) for name in references}
    recording = convert_arrays_to_recording(
        trials.X,
        table.get("label"),
        trials.sfreq,
        recipe,
        groups=table.get("group"),
        table=table.drop(columns=list(built_in), errors="ignore"),
        channels=trials.channels,
        tmin=trials.axis[0],
    )
    if has_user_run:
        return recording.assign_trial_columns(part=pd.factorize(table["run"])[0])
    return recording


def _split_by_subject(trials: Trials) -> dict[str, Trials]:
    if "subject" not in trials.table:
        return {"01": trials}
    names = trials.table["subject"].astype(str)
    if names.nunique() <= 1:
        return {names.iloc[0] if len(names) else "01": trials}
    subjects = {}
    for name in names.unique():
        own = trials.take(names == name)
        renumbered = {column: pd.factorize(own.table[column])[0] for column in ("run", "group")}
        subjects[name] = replace(own, table=own.table.assign(**renumbered))
    return subjects
