"""A seeded part of `benchmarks/run calibration`. The bounds allow for its small size."""

import joblib
import numpy as np
import pytest

from benchmarks import calibration, designs
from benchmarks.calibration import COMPARED_APPROACHES, run_parameter_grid, run_simulated_study
from onelayer.decoders.registry import PRESETS


@pytest.fixture(autouse=True)
def sequential_backend():
    with joblib.parallel_config(backend="sequential"):
        yield


def test_noise_is_rarely_significant_or_marked():
    studies = run_parameter_grid(
        run_simulated_study, designs.UNCONFOUNDED_DESIGNS, [0, 1, 2, 4, 5, 8], [COMPARED_APPROACHES]
    )
    groups = calibration.sample_group_summaries(studies, 100, sizes=[2, 4])
    for table in studies, groups:
        assert np.mean(table["p_value"] < 0.05) <= 0.09 and np.mean(table["p_value"] < 0.01) <= 0.03
        assert table["confounded"].mean() <= 0.05 and not calibration.count_interval_contradictions(
            table
        )
    assert 0.3 < studies["p_value"].lt(0.5).mean() < 0.7
    assert 0.35 <= calibration.compute_linear_best_fraction(studies) <= 0.65


def test_every_preset_is_calibrated_on_noise():
    studies = run_parameter_grid(
        run_simulated_study, designs.UNCONFOUNDED_DESIGNS, [0], [list(PRESETS)]
    )
    assert (studies["p_value"] < 0.05).groupby(studies["approach"]).sum().max() <= 2
    assert studies["p_value"].min() > 0.001


@pytest.mark.parametrize("n", [20, 100])
def test_weak_effect_has_power_above_half(n):
    p = [
        calibration.compute_study_summary(
            calibration.generate_weak_effect_trials(n, seed), ["linear"], seed, permutations=3
        )
        for seed in range(20)
    ]
    assert np.mean([table["p_value"].item() < 0.05 for table in p]) > 0.5


def test_intervals_cover_the_true_rate():
    kinds = [designs.unequal_classes, designs.repeated_trials]
    studies = run_parameter_grid(run_simulated_study, kinds, range(30), [["linear"]], [0.3])
    assert calibration.is_true_rate_covered(
        studies
    ).mean() >= 0.9 and not calibration.count_interval_contradictions(studies)
    assert np.mean(studies["ci_high"] - studies["ci_low"]) < 0.45


@pytest.mark.parametrize("design", designs.CONFOUNDED_DESIGNS)
def test_confounded_designs_are_marked(design):
    assert (
        run_parameter_grid(calibration.run_confound_check, [design], range(10))["marked"].mean()
        >= 0.9
    )


def test_channel_selection_does_not_lower_accuracy():
    cases = [(20, 32, 32, 0.2), (100, 8, 1, 0.35)]
    rates = (
        run_parameter_grid(calibration.compare_channel_selection, cases, range(4))
        .groupby("case", sort=False)
        .mean()
    )
    gains = (rates["chosen"] - rates["all"]).to_numpy()
    assert gains[0] > -0.02 and gains[1] > 0.02


def test_most_single_muse_runs_show_their_effect(public):
    runs = calibration.decode_muse_runs(public, ["structured"])
    assert len(runs) == 12 and np.sum(runs["p_value"] < 0.05) >= 8
