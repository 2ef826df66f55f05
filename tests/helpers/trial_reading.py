"""Shorthands for tests that read trials from recordings."""

from pathlib import Path

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal

HALF_SECOND = {"window": [0, 0.5]}


def read_trials(*rows, **config):
    """Return the trials of `extract_subject_trials`, without the event log."""
    return extract_subject_trials(*rows, **config)[0]


def get_labels(trials):
    return list(trials.table["label"])


def has_note(trials, text):
    return any(text in note for note in trials.origin.notes)


def write_bids_run(name, seed=0, channels=("C3", "Cz", "C4"), datatype="eeg", **event_columns):
    """Write an EDF and its events.tsv under bids/, and return the path of the EDF."""
    directory = Path("bids", name.split("_")[0], datatype)
    directory.mkdir(parents=True, exist_ok=True)
    signal = SyntheticSignal(channels=channels, seed=seed)
    events = signal.to_events_table().assign(**event_columns)
    events.to_csv(directory / f"{name}_events.tsv", sep="\t", index=False)
    path = directory / f"{name}_{datatype}.edf"
    signal.write_edf(path)
    return path
