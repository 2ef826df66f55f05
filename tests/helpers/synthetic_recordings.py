"""Simulate the recordings that the manual's examples read, each with a known effect."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import yaml

import onelayer

SFREQ = 256
CHANNELS = ["Fp1", "Fp2", "C3", "Cz", "C4", "Pz", "O1", "O2"]
FAST_CONFIG = {"permutations": 2, "figures": {"formats": ["png"], "dpi": 50}}
FACES_CONFIG = FAST_CONFIG | {
    "study": "faces",
    "recordings": "recordings.tsv",
    "events": {1: "house", 2: "face"},
    "window": [0, 0.8],
    "decimate": 8,
    "approaches": ["combined", "structured", "linear"],
}


def simulate_evoked_response(value, times, rng):
    """Return a peak at Pz at 300 ms, in µV, whose amplitude is proportional to ``value``."""
    return {"Pz": 15 * value * np.exp(-(((times - 0.3) / 0.08) ** 2))}


def simulate_flicker_response(marker, times, rng):
    return {"O1": 6 * np.sin(2 * np.pi * ((9 + 4 * marker) * times + rng.random()))}


def simulate_mu_rhythm(marker, times, rng):
    """Return a mu rhythm with a random phase, on a channel that depends on ``marker``."""
    return {["C4", "C3", "Cz", "Pz"][marker - 1]: 10 * np.sin(70 * times + 7 * rng.random())}


def simulate_raw(values, response, seconds, rng):
    """Return noise plus the ``response`` to each of ``values``, at intervals of ``seconds``."""
    times = np.arange(seconds * SFREQ) / SFREQ
    onsets = 2 + seconds * np.arange(len(values))
    signal = rng.normal(scale=10, size=(len(CHANNELS), (onsets[-1] + seconds + 2) * SFREQ))
    for onset, value in zip(onsets, values, strict=True):
        for channel, wave in response(value, times, rng).items():
            signal[CHANNELS.index(channel), onset * SFREQ :][: len(wave)] += wave
    raw = mne.io.RawArray(signal * 1e-6, mne.create_info(CHANNELS, SFREQ, "eeg"), verbose=False)
    return raw.set_annotations(mne.Annotations(onsets, 0, [str(value) for value in values]))


def simulate_faces_raw(rng):
    return simulate_raw(rng.permutation([1, 2] * 30), simulate_evoked_response, 1, rng)


def export_raw(raw, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    raw.export(path, verbose="error")
    return path


def write_tsv(file, **columns):
    pd.DataFrame(columns).to_csv(file, sep="\t", index=False)


def write_faces_study(rng):
    """Write the files that most pages assume, and return the Python variables that they assume."""
    for path in "my-data/sub-01/run1.edf", "my-data/sub-01/run2.edf", "new-run.edf", "new.vhdr":
        export_raw(simulate_faces_raw(rng), path)
    runs = [
        export_raw(simulate_faces_raw(rng), path) for path in ("raw/01.vhdr", "raw/01-post.vhdr")
    ]
    write_tsv("recordings.tsv", subject="01", path=runs, session=["pre", "post"])
    Path("study.yaml").write_text(yaml.safe_dump(FACES_CONFIG))
    raw = simulate_faces_raw(rng)
    events, _ = mne.events_from_annotations(raw, verbose=False)
    epochs = mne.Epochs(raw, events, {"house": 1, "face": 2}, -0.1, 0.7, verbose=False)
    return {"onelayer": onelayer, "epochs": epochs.load_data().resample(32)}


def write_recipe_recordings(rng):
    paradigms = {
        "oddball": ([1, 1, 1, 1, 2] * 30, simulate_evoked_response, 1, ["a"]),
        "flicker": ([1, 2, 3] * 20, simulate_flicker_response, 3, ["a"]),
        "imagery": ([1, 2] * 30, simulate_mu_rhythm, 3, ["a"]),
        "sessions": ([1, 2] * 25, simulate_evoked_response, 1, ["monday", "friday"]),
    }
    for name, (markers, response, seconds, sessions) in paradigms.items():
        files = [f"{session}.edf" for session in sessions]
        for file in files:
            raw = simulate_raw(rng.permutation(markers), response, seconds, rng)
            export_raw(raw, f"{name}/{file}")
        write_tsv(f"{name}/recordings.tsv", subject="01", path=files, session=sessions)

    ratings = rng.integers(1, 6, size=100)
    raw = simulate_raw(ratings, simulate_evoked_response, 1, rng)
    onsets = raw.annotations.onset
    export_raw(raw.set_annotations(None), "ratings/a.edf")
    write_tsv("ratings/a.tsv", onset=onsets, trial_type="picture", rating=ratings)
    write_tsv("ratings/recordings.tsv", subject=["01"], path="a.edf", events="a.tsv")


def make_fake_moabb_dataset():
    """Return MOABB's fake data set with the name, classes and interval of BNCI2014_001."""
    from moabb.datasets import BNCI2014_001
    from moabb.datasets.fake import FakeDataset

    real, rng = BNCI2014_001(), np.random.default_rng(0)
    fake = FakeDataset(list(real.event_id), n_subjects=2, n_runs=1)
    fake.code, fake.interval = real.code, real.interval

    def simulate_late_rhythm(marker, times, rng):
        """Return a rhythm that is inside the study's window only if the export shifts events."""
        is_late = times > real.interval[0] + 1.5
        waves = simulate_mu_rhythm(marker, times, rng)
        return {channel: wave * is_late for channel, wave in waves.items()}

    def generate_raw(*_):
        raw = simulate_raw(
            rng.permutation([1, 2, 3, 4] * 8), simulate_late_rhythm, real.interval[1], rng
        )
        raw.annotations.rename({str(code): name for name, code in fake.event_id.items()})
        return raw

    fake._generate_raw = generate_raw
    return fake
