"""What the analyses find in a real P300. ONELAYER_TEST_DATA must name the public recordings."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import onelayer
from benchmarks.common import format_markdown_table
from onelayer.analyses.base import MAIN_TABLE, AnalysisSubject
from onelayer.analyses.time import TimeAnalysis
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.model_selection.splits import draw_distinct_splits
from onelayer.stats.estimates import ALPHA

SPLIT_COUNT = 10


def make_analysis_subject(
    trials: Trials, name: str = "01", split_count: int = SPLIT_COUNT
) -> AnalysisSubject:
    """Return a subject with a default study's splits, less the unused validation folds."""
    splits = [split for _, split in draw_distinct_splits(trials, SplitConfig(), split_count)]
    return AnalysisSubject(name, trials, SplitConfig(), splits, False, [], None)


def load_muse_sessions(data_directory: Path, directories: list[str]) -> Trials:
    rows = [
        {"subject": "01", "session": number + 1, "path": file.resolve()}
        for number, directory in enumerate(directories)
        for file in sorted((data_directory / directory).glob("*.csv"))
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        pd.DataFrame(rows).to_csv(
            manifest := Path(temporary_directory, "recordings.csv"), index=False
        )
        keys = {"study": "p300", "recordings": str(manifest), "window": [-0.1, 0.8]}
        channels = ["TP9", "AF7", "AF8", "TP10"]
        return onelayer.load_trials(keys, bandpass=[1, 30], decimate=4, channels=channels)


def generate_muse_rows(data_directory: Path) -> Iterator[list[str]]:
    first = load_muse_sessions(data_directory, ["muse-p300"])
    course = TimeAnalysis().compute_tables([make_analysis_subject(first)], None)[MAIN_TABLE]
    peak, before = course.loc[course["auc"].idxmax()], course[course["time"] < 0]
    yield [f"`time` at its peak, {peak['time']:.3f} s", "ridge", f"{peak['auc']:.3f}"]
    significance = f"{(before['p_value'] < ALPHA).sum()} of {len(before)} times significant"
    yield [f"`time` before the stimulus ({significance})", "ridge", f"{before['auc'].mean():.3f}"]
    both = load_muse_sessions(data_directory, ["muse-p300", "muse-p300-session2"])
    approaches = ["linear", "structured", "combined"]
    result = onelayer.decode(
        both, approaches=approaches, analyses=["transfer"], permutations=1, progress=False
    )
    for row in result.tables["transfer"].query("kind == 'across'").itertuples():
        yield [f"`transfer`, session {row.train} to {row.test}", row.approach, f"{row.auc:.3f}"]


def measure() -> str:
    rows = generate_muse_rows(Path(os.environ["ONELAYER_TEST_DATA"]))
    return format_markdown_table(["Muse oddball", "Approach", "AUC"], rows)
