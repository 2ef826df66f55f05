"""Run one analysis through `onelayer.decode` on simulated trials."""

import numpy as np

import onelayer
from onelayer.analyses.base import MAIN_TABLE
from onelayer.analyses.description import describe_analysis

RIDGE = {"ridge1": {"loss": "squared", "penalty": "standardised", "lambda2": 50}}


def run_analysis(data, name, settings=None, **config):
    """Return the analysis's main table, all its tables by key, and its answer."""
    config = {"approaches": RIDGE, "permutations": 3, "analyses": {name: settings}} | config
    result = onelayer.decode(data, **config)
    tables = result.analysis_tables[name]
    description = describe_analysis(result.study.analyses[name], tables, "ridge1")
    return tables[MAIN_TABLE], tables, description.answer


def make_noise(seed=0, n_trials=200, n_channels=4, n_samples=24):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_trials, n_channels, n_samples)), rng.permutation(
        np.arange(n_trials) % 2
    )
