from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal


@pytest.mark.parametrize("row_labels", [["Total"], ["SUM", "Mean:"]])
def test_spreadsheet_total_rows_are_dropped(row_labels):
    config = {"window": [0, 0.5], "bandpass": [1, 30]}
    expected, _ = extract_subject_trials(SyntheticSignal().write("a.csv"), **config)
    text = Path("a.csv").read_text()
    sums = ",90000" * text.splitlines()[0].count(",")
    Path("b.csv").write_text(text + "".join(f"{label}{sums}\n" for label in row_labels))
    actual, _ = extract_subject_trials("b.csv", **config)
    assert_allclose(actual.X, expected.X, atol=1e-4)
    assert any(row_labels[0] in note for note in actual.origin.notes)
