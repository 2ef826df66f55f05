"""`decode` accepts epochs, arrays and trials, and reproduces the workflow's results."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import onelayer
from helpers.factories import (
    extract_subject_trials,
    invoke_snakemake,
    make_evoked_arrays,
    make_study_config,
    read_result_tables,
    write_npz,
    write_recordings_table,
    write_study,
)
from onelayer.utils.serialization import read_result_table

LDA = {
    "estimator": "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
    "settings": {"solver": "lsqr", "shrinkage": "auto"},
}
FIGURES = {"formats": ["png"], "dpi": 50}


def list_files(directory):
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return {path for path in paths if not path.parts[0].startswith("_")}


def test_save_writes_the_same_files_as_the_workflow():
    X, _ = make_evoked_arrays(1, n_trials=48, n_channels=2)
    X[3, 0, 0] = np.nan  # so that trials.tsv has a dropped event
    write_recordings_table(("a", write_npz("a.npz")), ("b", write_npz("b.npz", 1, X=X)))
    settings = {"approaches": {"linear": {}, "lda": LDA}, "permutations": 2, "figures": FIGURES}
    write_study(**settings)
    invoke_snakemake(cores=2)
    trials = {name: onelayer.load_trials("study.yaml", name) for name in "ab"}
    report = onelayer.decode(trials, study="test", **settings).save("saved")
    assert list_files("saved") == list_files("results/test")
    saved, expected = read_result_tables("saved"), read_result_tables()
    assert saved == expected
    assert b"holds NaN" in saved["b/trials.tsv"]
    assert (
        Path("saved/a/figure1.png").read_bytes() == Path("results/test/a/figure1.png").read_bytes()
    )
    assert "Balanced accuracy for 0, 1 and 2" in report.read_text()


def test_epochs_arrays_and_trials_give_the_same_result():
    X, y = make_evoked_arrays(n_trials=60, effect_size=0.5)
    table, names = pd.DataFrame({"session": np.arange(60) // 20}), ["C3", "Cz", "C4"]
    events = np.column_stack([np.arange(60) * 64, 0 * y, y + 1])
    info, ids = mne.create_info(names, 64, "eeg"), {"0": 1, "1": 2, "2": 3}
    epochs = mne.EpochsArray(X * 1e-6, info, events, event_id=ids, metadata=table, verbose=False)
    settings = {"approaches": ["structured"], "split": "session"}
    results = [
        onelayer.decode(epochs, **settings),
        onelayer.decode(X, y, sfreq=64, table=table, ch_names=names, **settings),
        onelayer.decode(onelayer.Trials(X, 64, names, table.assign(label=y)), **settings),
    ]
    for result in results:
        assert result.summary["split"].item() == "whole levels of session"
        assert_allclose(result.rates["test_rate"], results[0].rates["test_rate"])


def test_splits_keep_groups_whole():
    X, y = make_evoked_arrays(n_trials=60)
    groups = np.arange(60) // 6
    result = onelayer.decode(X, y, sfreq=64, groups=groups, approaches=["linear"], permutations=3)
    tested = result.predictions.groupby(["permutation", groups[result.predictions["trial"]]])
    assert set(tested.size()) == {6}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sfreq": None}, "needs sfreq"),
        ({"recordings": "a.tsv"}, "load_trials"),
        ({"permutatons": 2}, "Did you mean 'permutations'"),
        ({"split": "sesion"}, "sesion"),
        ({"approaches": {"ridge": Ridge()}}, "is a regressor"),
    ],
)
def test_invalid_config_raises_input_error(settings, message):
    with pytest.raises(onelayer.InputError, match=message):
        onelayer.decode(*make_evoked_arrays(n_trials=30), **{"sfreq": 64} | settings)


def test_sklearn_estimator_predictions_equal_a_direct_fit():
    X, y = make_evoked_arrays(n_trials=60, effect_size=0.5)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    result = onelayer.decode(X, y, sfreq=64, approaches={"object": lda, "named": LDA})
    flat = X.astype("f4").astype(float).reshape(60, -1)
    for _, part in result.predictions.groupby(["approach", "permutation"]):
        train = np.setdiff1d(np.arange(60), part["trial"])
        expected = lda.fit(flat[train], y[train]).predict(flat[part["trial"]])
        assert list(part["predicted"]) == list(expected.astype(str))
    assert result.models == {"01": {}}


@pytest.mark.parametrize("name", ["os.system", "subprocess.Popen", "pathlib.Path", "nonesuch.Kind"])
def test_only_an_estimator_class_is_instantiated(name):
    with pytest.raises(onelayer.InputError, match=r"not a scikit-learn|cannot be imported"):
        make_study_config(approaches={"mine": {"estimator": name}})


def test_structured_lda_and_pyriemann_decode_real_p300(public):
    pytest.importorskip("pyriemann")
    xdawn = [
        {"estimator": "pyriemann.estimation.XdawnCovariances", "settings": {"nfilter": 2}},
        "pyriemann.tangentspace.TangentSpace",
        {
            "estimator": "sklearn.linear_model.LogisticRegression",
            "settings": {"class_weight": "balanced"},
        },
    ]
    runs = map(str, sorted(public.glob("muse-p300/*.csv")))
    trials, _ = extract_subject_trials(*runs, window=[0, 0.8], bandpass=[1, 30], decimate=4)
    approaches = {"structured": {}, "lda": LDA, "xdawn": {"estimator": xdawn}}
    summary = onelayer.decode(trials, approaches=approaches, permutations=3).summary
    assert (summary["auc"] > 0.62).all() and (summary["p_value"] < 0.01).all()


def make_reaction_time_data(seed, n_trials=120):
    X, _ = make_evoked_arrays(seed, n_trials=n_trials, effect_size=0)
    rt = np.random.default_rng(seed).uniform(300, 700, n_trials)
    X[:, 1] += (rt[:, None] - 500) / 100 * np.sin(np.arange(16) / 2)
    return X, rt


def test_regression_recovers_a_slope():
    X, rt = make_reaction_time_data(0)
    approaches = {"linear": {}, "svr": {}, "structured": {}, "ridge": Ridge()}
    settings = {"target": "rt", "approaches": approaches, "permutations": 1}
    result = onelayer.decode(X, sfreq=64, table=pd.DataFrame({"rt": rt}), **settings)
    for row in result.summary.itertuples():
        predictions = result.predictions.query("approach == @row.approach")
        fit = stats.linregress(predictions["predicted"], predictions["target"])
        assert_allclose(
            [row.correlation, row.r2],
            [fit.rvalue, r2_score(predictions["target"], predictions["predicted"])],
        )
        assert 0.75 < fit.slope < 1.3 and row.r2 > 0.5 and row.p_value < 1e-4


def test_regression_study_writes_scatter_table_and_usable_model():
    for seed in 0, 1, 2:
        X, rt = make_reaction_time_data(seed)
        np.savez(f"{seed}.npz", X=X, rt=rt, sfreq=64)
    write_recordings_table("0.npz")
    write_study(target="rt", approaches=["structured"])
    assert "held-out correlation" in invoke_snakemake(cores=2)
    assert len(read_result_table(Path("results/test/01/scatter.tsv"))) > 60
    table = onelayer.predict("results/test/01/models/structured.npz", ["1.npz", "2.npz"])
    assert list(table["file"].unique()) == ["1.npz", "2.npz"] and len(table) == 240
    assert r2_score(table["target"], table["predicted"]) > 0.6
