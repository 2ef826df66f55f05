"""A recording that is listed twice is detected by its content."""

from pathlib import Path

import mne
import numpy as np
import pytest
from scipy.signal import lfilter

from helpers.factories import extract_subject_trials, make_study_config, write_recordings_table
from helpers.file_writers import SyntheticSignal
from onelayer import InputError
from onelayer.cli import main
from onelayer.study.subjects import plan_subjects

HALF_SECOND_WINDOW = {"window": [0, 0.5]}
COPY_VARIANTS = ["cropped", "cleaned", "resampled", "epochs", "shuffled"]


def make_raw(seed, response=0):
    """Return correlated noise with drift and line noise. All seeds share markers and responses."""
    signal = SyntheticSignal(256, 60, ("Fz", "Cz", "Pz", "Oz", "C3", "C4"))
    rng, seconds = np.random.default_rng(seed), np.arange(60 * 256) / 256
    noise = lfilter([1], [1, -0.95], rng.normal(0, 3, signal.microvolts.shape))
    signal.microvolts = noise + noise.mean(axis=0) + 80 * np.sin(2 * np.pi * 50 * seconds)
    waves = np.random.default_rng(99).normal(0, response, (3, 6, 128))
    for sample, code in zip(signal.event_samples, signal.markers, strict=True):
        signal.microvolts[:, sample : sample + 128] += waves[code]
    return signal.to_raw()


def write_copy(variant):
    make_raw(0).save("a_raw.fif")
    clean = make_raw(0).filter(1, 30)
    if variant == "cropped":
        clean.crop(4.5)
    if variant == "cleaned":
        clean.set_eeg_reference().crop(2.2, 55)
    if variant == "narrow":
        clean.filter(2, 10, method="iir").set_eeg_reference().crop(9)
    if variant == "causal":
        clean.filter(3, 20, phase="minimum")
    if variant == "resampled":
        clean.resample(100)
    if variant not in ("epochs", "shuffled"):
        return str(clean.save("clean_raw.fif")[0].name)
    epochs = mne.Epochs(clean, tmin=-0.1, tmax=0.6, preload=True).drop([0, 7, 30])
    if variant == "shuffled":
        order = np.random.default_rng(0).permutation(len(epochs))
        arrays = {"X": epochs.get_data()[order] * 1e6, "y": epochs.events[order, 2]}
        np.savez("clean.npz", **arrays, sfreq=256, tmin=epochs.tmin, channels=epochs.ch_names)
        return "clean.npz"
    return str(epochs.save("clean-epo.fif")[0].name)


@pytest.mark.parametrize("variant", [*COPY_VARIANTS, "narrow", "causal"])
def test_duplicate_trials_are_grouped_with_their_originals(variant):
    make_raw(1).save("b_raw.fif")
    trials, _ = extract_subject_trials(
        write_copy(variant), "b_raw.fif", "a_raw.fif", resample=100, **HALF_SECOND_WINDOW
    )
    table = trials.table
    assert table["group"].nunique() == 2 * 57
    assert (table.groupby("group")["label"].nunique() == 1).all()
    assert any("twice, in clean" in note for note in trials.origin.notes)


@pytest.mark.parametrize("variant", COPY_VARIANTS[:-1])
def test_duplicate_is_refused_under_another_subject_and_omitted_by_init(variant, capsys):
    write_recordings_table(("01", "a_raw.fif"), ("02", write_copy(variant)))
    with pytest.raises(InputError, match=r"subject 02 holds the same recording as a_raw\.fif"):
        plan_subjects(make_study_config(**HALF_SECOND_WINDOW))
    assert main(["init", ".", "--into", "new"]) == 0
    assert Path("new/recordings.tsv").read_text().splitlines()[1:] == ["01\t../a_raw.fif\t"]
    assert "same recording" in capsys.readouterr().out


@pytest.mark.parametrize("response", [0, 30])
def test_shared_design_line_noise_and_responses_do_not_imply_duplicates(response):
    names = [make_raw(seed, response).save(f"{seed}_raw.fif")[0].name for seed in range(8)]
    assert (
        extract_subject_trials(*names, **HALF_SECOND_WINDOW)[0].table["group"].nunique() == 8 * 57
    )
    write_recordings_table(*((name, name) for name in names))
    assert len(plan_subjects(make_study_config(**HALF_SECOND_WINDOW))) == 8
