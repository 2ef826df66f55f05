"""Read one subject's files as trials, with the files' checksums."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import Trials
from onelayer.io.recording import Run
from onelayer.io.registry import open_run
from onelayer.preprocessing.epoch_layout import describe_drops, find_class_count_errors
from onelayer.preprocessing.epoching import extract_trials
from onelayer.utils.errors import raise_if_errors
from onelayer.utils.serialization import compute_checksum


def read_subject(
    runs: Sequence[Run], config: PreprocessingConfig, classes: Sequence[str]
) -> tuple[Trials, pd.DataFrame]:
    """Return the trials and the event log. Raise InputError if a class has too few trials."""
    trials, events = extract_trials([open_run(run, config) for run in runs], config)
    counts = Counter(trials.table["label"])
    counts.update(dict.fromkeys(classes, 0))
    drops = describe_drops(trials.origin.dropped, trials.origin.rejected_by)
    raise_if_errors(find_class_count_errors(runs[0].subject, counts, config, drops))
    for file in trials.origin.files:
        trials.origin.checksums[file] = compute_checksum(Path(file))
    return trials, events
