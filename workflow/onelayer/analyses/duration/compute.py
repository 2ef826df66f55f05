"""Compute the tables of the analysis `duration`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pydantic import Field

from onelayer.analyses.base import (
    GROUP_TABLE,
    MAIN_TABLE,
    Analysis,
    AnalysisSubject,
    SubjectMetadata,
    Tables,
)
from onelayer.analyses.common.refitting import estimate_refit_cost, refit_and_evaluate
from onelayer.analyses.common.tables import (
    align_time_columns,
    compute_group_estimates,
    has_multiple_subjects,
    mask_incomplete_rows,
)
from onelayer.analyses.common.windows import find_time_course_errors, format_seconds
from onelayer.config.base import OneOrMore, PositiveFloat
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.stats.estimates import compute_bits_per_trial
from onelayer.utils.resources import ComputeCost, DataShape

DEFAULT_FRACTIONS = (0.1, 0.2, 0.3, 0.5, 0.75, 1.0)  # of a trial's samples after the event
MIN_TRIAL_SAMPLES = 2
SECONDS_PER_MINUTE = 60


class DurationAnalysis(Analysis):
    seconds: OneOrMore[PositiveFloat] | None = None
    """When each shorter trial ends, in seconds after the event. By default six times from a tenth
    of the trial to all of it."""
    pause: float = Field(default=1.0, ge=0)
    """The seconds from the end of a trial to the next event, which `bits_per_minute` counts too."""

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        yield from find_time_course_errors(config, subjects)
        subject = subjects[0]
        trial_start, trial_end = map(format_seconds, (subject.start_time, subject.end_time))
        if subject.end_time * subject.sfreq < 1:
            yield f"counts from the event, and the trials end at {trial_end} s"
        for end in self.seconds or ():
            n_samples = round((end - subject.start_time) * subject.sfreq)
            if not MIN_TRIAL_SAMPLES <= n_samples <= subject.shape.n_samples:
                yield (
                    f"cannot end a trial at {end:g} s. Trials run from {trial_start} to "
                    f"{trial_end} s, and must keep {MIN_TRIAL_SAMPLES} samples"
                )

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        return estimate_refit_cost(data_shape, decoder, len(self.seconds or DEFAULT_FRACTIONS))

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        assert decoder
        trials, rows = subject.trials, []
        for end, n_samples in self._compute_end_times(trials):
            row = refit_and_evaluate(subject, decoder, subject.splits, slice(n_samples))
            bits = np.nan
            if trials.target.metric.is_proportion and not np.isnan(row["test_rate"]):
                bits = compute_bits_per_trial(row["test_rate"], len(trials.classes))
            row["bits_per_minute"] = SECONDS_PER_MINUTE * bits / (end + self.pause)
            rows.append({"seconds": end} | row)
        return {MAIN_TABLE: pd.DataFrame(rows)}

    def _compute_end_times(self, trials: Trials) -> list[tuple[float, int]]:
        """Return each end time in seconds, with the number of samples before it."""
        start, sfreq = float(trials.axis[0]), trials.sfreq
        if self.seconds:
            return [(end, round((end - start) * sfreq)) for end in sorted(set(self.seconds))]
        n_before = max(round(-start * sfreq), 0)
        n_after = len(trials.axis) - n_before
        counts = {
            max(n_before + round(fraction * n_after), n_before + 1, MIN_TRIAL_SAMPLES)
            for fraction in DEFAULT_FRACTIONS
        }
        return [(round(start + count / sfreq, 4), count) for count in sorted(counts)]

    def aggregate_tables(self, tables: Tables) -> Tables:
        if not has_multiple_subjects(tables[MAIN_TABLE]):
            return tables
        table = align_time_columns(tables[MAIN_TABLE], ["seconds"])
        means = compute_group_estimates(table, ["seconds"])
        return tables | {GROUP_TABLE: mask_incomplete_rows(means, table)}
