"""EDF and BDF files: mixed sampling rates, units, record counts and annotations."""

from pathlib import Path

import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, has_note, read_trials
from onelayer import InputError
from onelayer.preprocessing import filtering


@pytest.mark.parametrize("sfreq", [32, 100, 256, 4000])
def test_edf_channel_at_another_sfreq_does_not_change_eeg_or_markers(monkeypatch, sfreq):
    monkeypatch.setattr(filtering, "CHUNK_SAMPLES", 100)
    signal, codes = SyntheticSignal(), np.zeros(30 * sfreq, int)
    codes[np.round(signal.event_samples / 128 * sfreq).astype(int)] = signal.markers
    sound = np.random.default_rng(0).normal(size=30 * sfreq)
    extra = [("Sound", sound, sfreq), ("Port", codes, sfreq, "")]
    trials = read_trials(signal.write_edf("a.edf", extra), **HALF_SECOND)
    assert trials.sfreq == 128 and has_note(trials, f"Sound, Port (sampled at {sfreq} Hz)")
    assert_allclose(trials.X, signal.extract_trials(64), atol=2e-3)
    table = read_trials(signal.write_edf("a.edf", extra, annotated=False), **HALF_SECOND).table
    assert list(table["label"]) == signal.labels
    assert_allclose(table["onset"], signal.event_samples / 128, atol=0.51 / sfreq + 1 / 128)


@pytest.mark.parametrize(
    ("unit", "scale"),
    [*((unit, 1) for unit in ("", "uv", "UV", "microV", "a.u.")), ("MV", 1e-3), ("nV", 1e3),
     ("Volt", 1e-6), ("", 1e-6), ("", 1e-3)],
)  # fmt: skip
def test_edf_units_are_converted_to_microvolts(unit, scale):
    signal = SyntheticSignal()
    trials = read_trials(signal.write_edf("a.edf", unit=unit, scale=scale), **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=0.05)
    assert has_note(trials, "The key unit") == (unit in ("", "a.u."))


def test_unit_key_overrides_edf_header_and_scales_text():
    signal = SyntheticSignal()
    X = read_trials(signal.write_edf("a.edf", unit="mV"), unit="uV", **HALF_SECOND).X
    assert_allclose(X, signal.extract_trials(64), atol=2e-3)
    table = signal.to_dataframe().rename(columns={"C3": "C3 [µV]", "C4": "C4 (mV)"})
    table.to_csv("a.csv", index=False)
    trials = read_trials("a.csv", unit="nV", **HALF_SECOND)
    assert trials.channels == list(signal.channels)
    gains = np.array([1, 1e3, 1e-3, 1e-3])[:, None]
    assert_allclose(trials.X / gains, signal.extract_trials(64), atol=1e-3)


def test_edf_with_more_records_than_declared_is_read():
    signal = SyntheticSignal()
    content = bytearray(Path(signal.write("a.edf")).read_bytes())
    content[236:244] = b"9".ljust(8)
    Path("a.edf").write_bytes(content)
    trials = read_trials("a.edf", **HALF_SECOND)
    assert len(trials.X) == 27 and has_note(trials, "more records")


@pytest.mark.parametrize("suffix", ["edf", "bdf"])
def test_edf_annotations_are_utf8_unless_encoding_is_set(suffix):
    file_class = edfio.Edf if suffix == "edf" else edfio.Bdf
    signal_class = edfio.EdfSignal if suffix == "edf" else edfio.BdfSignal
    annotations = [edfio.EdfAnnotation(1 + n, None, ["Tür", "Bär"][n % 2]) for n in range(8)]
    path = Path(f"a.{suffix}")
    file_class(
        [signal_class(SyntheticSignal().microvolts[0], 128, label="Cz")], annotations=annotations
    ).write(path)
    assert read_trials(path.name, **HALF_SECOND).classes == ["Bär", "Tür"]
    content = (
        path.read_bytes().replace(b"T\xc3\xbcr", b"T\xfcre").replace(b"B\xc3\xa4r", b"B\xe4re")
    )
    path.write_bytes(content)
    with pytest.raises(InputError, match="encoding: latin-1"):
        extract_subject_trials(path.name, **HALF_SECOND)
    assert read_trials(path.name, encoding="latin-1", **HALF_SECOND).classes == ["Bäre", "Türe"]
