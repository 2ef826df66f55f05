"""Compute the `SubjectEvaluation` of one subject from its sweeps and models."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.decoders.model import Model
from onelayer.evaluation import tables
from onelayer.evaluation.channel_ranking import ChannelRanking
from onelayer.evaluation.marker_rate import compute_marker_rate
from onelayer.evaluation.subject_result import SubjectEvaluation, SubjectSummary
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.preprocessing.quality import generate_quality_warnings
from onelayer.stats.patterns import build_waveform_tables, compute_power_spectra
from onelayer.stats.pooled_test import PooledTestSet, standardize_scores
from onelayer.utils.typing import Array


def evaluate_subject(
    subject: str,
    trials: Trials,
    split_config: SplitConfig,
    splits: SubjectSplits,
    rankings: Mapping[int, ChannelRanking],
    decoders: Mapping[str, Decoder],
    sweeps: tables.SweepsByApproach,
    get_model: Callable[[str], Model],
) -> SubjectEvaluation:
    """Compute the tables and the summary. ``get_model`` is called for the best approach only."""
    test_splits = list(splits.test_splits.values())
    test_set = PooledTestSet.from_splits(trials, test_splits, split_config)
    ranking = tables.build_ranking_table(trials, [rankings[i] for i in splits.test_splits])
    ranked_channels = list(ranking["channel"])
    results = {
        "summary": tables.build_summary_table(test_set, splits, ranked_channels, sweeps, decoders),
        "rates": tables.build_rates_table(sweeps),
        "differences": tables.build_differences_table(test_set, sweeps),
        "ranking": ranking,
        "predictions": tables.build_predictions_table(trials, splits, sweeps),
    }
    results["summary"]["marker_rate"] = [
        compute_marker_rate(trials, test_splits, decoders[name], split_config) for name in sweeps
    ]
    for table in results.values():
        table.insert(0, "subject", subject)
        if "confounded" not in table:  # the score columns of the classes stay last
            index = sum(not column.startswith("score_") for column in table.columns)
            table.insert(index, "confounded", splits.is_confounded)

    best, model_metadata = str(results["summary"]["reference"][0]), None
    if decoders[best].saves_model:
        model = get_model(best)
        picks = [trials.channels.index(name) for name in model.channels]
        outputs = model.decoder.compute_outputs(trials.X[:, picks])
        model_metadata = model.about | {"channels": model.channels}
    else:
        outputs = _average_held_out_scores(test_set, sweeps[best])
    frequencies, power = compute_power_spectra(trials)
    spectra = pd.DataFrame(power, trials.channels, frequencies)
    results["spectra"] = spectra.stack().rename_axis(["channel", "x"]).reset_index(name="value")
    results["patterns"], results["averages"] = build_waveform_tables(trials, outputs)

    assert splits.confound
    summary = SubjectSummary(
        subject,
        trials.origin,
        trials.sfreq,
        len(trials.channels),
        dict(zip(trials.classes, np.bincount(trials.labels).tolist(), strict=True)),
        {"kept": len(trials)} | trials.origin.dropped,
        float(np.mean([len(split.test) for split in test_splits]) / len(trials)),
        len(test_splits),
        splits.confound.classes,
        list(generate_quality_warnings(trials)),
        model_metadata,
    )
    return SubjectEvaluation(summary, results)


def _average_held_out_scores(test_set: PooledTestSet, sweeps: tables.SweepsBySplit) -> Array:
    """Return the mean held-out scores (trials, outputs), with 0 for a trial that no split tests."""
    split_scores = [sweep.scores for sweep in sweeps.values()]
    outputs = np.zeros((len(test_set.trials), split_scores[0].shape[1]))
    for split, scores in zip(test_set.splits, split_scores, strict=True):
        outputs[split.test] += standardize_scores(scores) / test_set.test_counts[split.test, None]
    return outputs
