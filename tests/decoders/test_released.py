"""Models and studies of earlier releases still load and give their results.

`format1/` (release 0.1.0) and `format2/` (release 0.2.0) hold models that the release fitted to
simulated data, and the scores that it gave with them.
"""

from pathlib import Path

import pandas as pd
import pytest

import onelayer
from format2.write_models import MODELS
from helpers.factories import ROOT, invoke_snakemake, write_recordings_table
from onelayer.core.targets import RegressionTarget
from onelayer.utils.serialization import read_result_table

# Filters run in float32, whose rounding differs between processors and SciPy builds. It moves the
# scores of a model of log power by up to 5e-5, and those of other models by less.
SCORE_TOLERANCE = {"spectra-linear": 1e-4, "centred": 1e-4}
DEFAULT_SCORE_TOLERANCE = 1e-5


def assert_stored_scores(model, recording):
    stored = read_result_table(model.with_suffix(".tsv"))
    if isinstance(onelayer.load_model(model).target, RegressionTarget):
        stored = stored.astype({"predicted": float})
    predicted = onelayer.predict(model, recording)[stored.columns].iloc[: len(stored)]
    tolerance = SCORE_TOLERANCE.get(model.stem, DEFAULT_SCORE_TOLERANCE)
    pd.testing.assert_frame_equal(predicted, stored, check_dtype=False, atol=tolerance)


@pytest.mark.parametrize("name", ["linear", "structured"])
def test_format_1_model_gives_its_stored_scores(name):
    directory = ROOT / "tests/format1"
    assert_stored_scores(directory / f"{name}.npz", directory / "new_raw.fif")


@pytest.mark.parametrize("name", MODELS)
def test_format_2_model_gives_its_stored_scores(name):
    directory = ROOT / "tests/format2"
    assert_stored_scores(directory / f"{name}.npz", directory / "recording/new.npz")


@pytest.fixture
def released(public):
    """Return the directory of the release's results on real EEG, and their recordings."""
    directory = public.with_name("released")
    if not directory.is_dir():
        pytest.skip("there is no directory released/ beside the public recordings")
    return directory, sorted(public.glob("muse-n170/*.csv"))


def test_released_models_of_real_eeg_give_their_stored_scores(released):
    directory, runs = released
    models = list(directory.glob("**/models/*.npz"))
    assert len(models) == 16
    for model in models:
        assert_stored_scores(model, runs[1])


@pytest.mark.system
def test_released_study_gives_its_files_and_columns(released):
    directory, runs = released
    write_recordings_table(str(runs[0]))
    Path("study.yaml").write_text((directory / "faces.yaml").read_text())
    invoke_snakemake(cores=2)
    results = Path("results/faces")
    assert all((results / name).is_file() for name in (directory / "files.txt").read_text().split())
    for released_name, current_name in {
        "summary.tsv": "summary.tsv",
        "rates-header.tsv": "rates.tsv",
        "predictions-header.tsv": "01/predictions.tsv",
    }.items():
        columns = list(read_result_table(directory / released_name))
        assert list(read_result_table(results / current_name))[: len(columns)] == columns
