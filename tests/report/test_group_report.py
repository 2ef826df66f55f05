"""The group's sentences and figures agree with its tables."""

import numpy as np
import pytest

import onelayer
from helpers.factories import make_evoked_arrays, make_trials_from_arrays
from onelayer.viz.diagnostics import compute_confusion_fractions

CONFIG = {"approaches": ["linear"], "permutations": 2}


def test_small_group_reports_its_significant_subjects():
    subjects = [
        make_trials_from_arrays(*make_evoked_arrays(0, n_trials=400, n_classes=2, effect_size=size))
        for size in (0.25, 0.7)
    ]
    result = onelayer.decode(subjects, **CONFIG)
    assert result.summary["p_value"].max() < 1e-6 < 0.05 < result.tables["group"]["p_value"].item()
    assert "2 of 2 subjects were above chance" in repr(result)
    assert "2 subjects are too few" in repr(result)


def test_confusion_diagonal_averages_to_group_rate():
    subjects = [
        make_trials_from_arrays(*make_evoked_arrays(n_trials=n, effect_size=size))
        for n, size in [(30, 0), (300, 2)]
    ]
    result = onelayer.decode(subjects, **CONFIG)
    fractions = compute_confusion_fractions(result.predictions, ["0", "1", "2"])
    assert np.diag(fractions).mean() == pytest.approx(result.tables["group"]["test_rate"].item())


def test_group_pattern_is_taken_at_group_peak():
    """Each subject peaks at a different time, where the sign is opposite to the shared one."""
    subjects = []
    for seed in range(5):
        X, y = make_evoked_arrays(seed, n_trials=200, n_classes=2, n_samples=6, effect_size=0)
        X[:, 0, 5] += 1.5 * y
        X[:, 0, seed] -= 3 * y
        subjects.append(make_trials_from_arrays(X, y))
    tables = onelayer.decode(subjects, analyses=["time"], **CONFIG).tables
    assert tables["time_patterns"].query("channel == 'ch1'")["pattern"].max() < 0
    shared = tables["time_patterns_group"].set_index("channel")
    assert set(shared["time"]) == {5 / 64} and shared.loc["ch1", "pattern"] > 0.5


@pytest.mark.parametrize(("rejected_count", "has_warning"), [(102, True), (6, False)])
def test_heavy_rejection_gets_warning(rejected_count, has_warning):
    X, y = make_evoked_arrays(n_trials=60 + rejected_count, n_classes=2)
    X[:rejected_count] *= 100
    result = onelayer.decode(X, y, sfreq=64, reject=100, **CONFIG)
    assert result.summary["n_rejected"].item() == rejected_count
    assert ("reject removed up to 63% of the trials" in repr(result)) == has_warning
