"""Fit the models of this directory to simulated trials, and write them with their scores.

The committed files were written by release 0.2.0. Never replace them: they stand for the files that
users have. For a new format, copy this script to a new directory and run it there.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import onelayer

SFREQ = 32
N_TRAINING_TRIALS = 36
CHANNELS = ["Cz", "Pz", "Oz"]
# File name: (the approach's keys, the study's keys).
MODELS = {
    "identity": ({"loss": "squared"}, {}),
    "centred": ({"loss": "squared"}, {"features": "spectrum"}),
    "standardised": ({"loss": "squared", "penalty": "standardised"}, {}),
    "structured": ({"loss": "squared", "penalty": "structured"}, {"baseline": [0, 0.125]}),
    "minmax": ({"loss": "minmax", "lambda2": 0.1}, {}),
    "rbf": ({"loss": "epsilon", "kernel": "rbf", "lambda2": 0.1}, {}),
    "poly": ({"loss": "epsilon", "kernel": "poly", "degree": 2, "coef0": 1, "lambda2": 0.1}, {}),
    "covariance": ({"decoder": "covariance"}, {}),
    "combined": ({"decoder": "combined"}, {}),
    "network-regression": ({"loss": "squared"}, {"target": "rt"}),
    "combined-regression": ({"decoder": "combined"}, {"target": "rt"}),
}


def simulate_trials(n_trials):
    """Return X in µV, class names, and reaction times. Each channel carries a part of both."""
    rng = np.random.default_rng(0)
    labels = np.arange(n_trials) % 3
    reaction_times = rng.uniform(0.3, 0.9, n_trials)
    X = 5 * rng.normal(size=(n_trials, len(CHANNELS), 16))
    X += 4 * rng.normal(size=(3, *X.shape[1:]))[labels]
    X += 20 * reaction_times[:, None, None] * np.hanning(16)
    return X.astype("f4"), np.array(["face", "house", "word"])[labels], reaction_times


def write_models(directory):
    X, y, reaction_times = simulate_trials(N_TRAINING_TRIALS + 6)
    train, test = slice(N_TRAINING_TRIALS), slice(N_TRAINING_TRIALS, None)
    recording = directory / "recording" / "new.npz"
    recording.parent.mkdir(exist_ok=True)
    np.savez(recording, X=X[test], y=y[test], sfreq=SFREQ, channels=CHANNELS)
    for name, (approach, study_keys) in MODELS.items():
        result = onelayer.decode(
            X[train],
            y[train],
            sfreq=SFREQ,
            ch_names=CHANNELS,
            table=pd.DataFrame({"rt": reaction_times[train]}),
            approaches={name: approach},
            permutations=1,
            **study_keys,
        )
        path = directory / f"{name}.npz"
        result.models["01"][name].save(path)
        table = onelayer.predict(path, recording).filter(regex="predicted|score_|probability_")
        table.to_csv(path.with_suffix(".tsv"), sep="\t", index=False)


if __name__ == "__main__":
    print(f"Writing models with onelayer {onelayer.__version__} from {onelayer.__file__}")
    write_models(Path(__file__).parent)
