"""Speed of the `linear` sweep against scikit-learn and himalaya."""

from collections.abc import Callable, Iterator

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV

from benchmarks.common import time_call
from onelayer.core.targets import compute_balanced_accuracy, encode_class_targets
from onelayer.core.trials import Trials
from onelayer.decoders.losses.squared import SquaredNetwork
from onelayer.decoders.regularization_path import RegularizationPath, compute_path_results
from onelayer.evaluation.channel_ranking import ChannelRanking
from onelayer.evaluation.sweep import list_channel_counts
from onelayer.features.scaling import RangeScaling
from onelayer.model_selection.splits import Split
from onelayer.solvers.ridge.squared import SquaredLoss
from onelayer.utils.typing import Array

MAX_HIMALAYA_TRIALS = 10_000  # its cost is quadratic in the trials, and is minutes beyond this
GRID = SquaredNetwork.default_lambda2_grid[1:]
CHECKED_LAMBDA2, ACCURACY_TOLERANCE = 160, 2e-3  # for the check against RidgeClassifier


def _predict_with_sklearn(X: Array, y: Array, test: Array) -> Array:
    return RidgeClassifierCV(GRID, fit_intercept=False).fit(X, y).predict(test)


def _predict_with_himalaya(X: Array, y: Array, test: Array) -> Array:
    estimator_class = KernelRidgeCV if X.shape[1] > len(X) else HimalayaRidgeCV
    model = estimator_class(GRID, cv=3, solver_params={"local_alpha": False})
    model.fit(X.astype("f4"), encode_class_targets(y, y.max() + 1).astype("f4"))
    return model.predict(test.astype("f4")).argmax(1)


PEERS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "`RidgeClassifierCV`": _predict_with_sklearn,
    "himalaya": _predict_with_himalaya,
}


def time_sweep_and_peers(
    trials: Trials, split: Split, ranking: ChannelRanking
) -> tuple[float, dict[str, float]]:
    """Return our seconds and each peer's. A peer tests one λ² per channel count; we test all."""
    path = RegularizationPath(RangeScaling, SquaredLoss(), GRID)
    y, order = trials.labels, ranking.channel_order
    counts = list_channel_counts(len(order))
    # Our time includes the scaling, so it is added to each peer's.
    scaling_seconds, features = time_call(lambda: RangeScaling()(trials.X[:, order]))
    seconds, results = time_call(
        lambda: list(compute_path_results(path, trials, split, order, counts))
    )

    def generate_channel_prefixes() -> Iterator[tuple[Array, Array, Array]]:
        for k in counts:
            X = np.column_stack([features[:, : k * trials.X.shape[2]], np.ones(len(y))])
            yield X[split.train], y[split.train], X[split.test]

    *_, (X, labels, test) = generate_channel_prefixes()
    ridge = RidgeClassifier(CHECKED_LAMBDA2, fit_intercept=False, class_weight="balanced")
    predictions = ridge.fit(X, labels).predict(test)
    expected = np.mean([np.mean(predictions[y[split.test] == c] == c) for c in np.unique(y)])
    assert abs(results[-1].test_rate[GRID.index(CHECKED_LAMBDA2)] - expected) < ACCURACY_TOLERANCE
    times = {}
    for name, peer in PEERS.items():
        if peer is not _predict_with_himalaya or len(y) < MAX_HIMALAYA_TRIALS:
            runs = [
                time_call(peer, *data, time_budget_seconds=0.2)
                for data in generate_channel_prefixes()
            ]
            times[name] = scaling_seconds + sum(elapsed for elapsed, _ in runs)
            # The peer selects its λ², so its accuracy must be in our range, up to sampling error.
            accuracy = compute_balanced_accuracy(y[split.test], runs[-1][1] == y[split.test])
            accuracies, margin = results[-1].test_rate, 1 / np.sqrt(len(split.test))
            assert accuracies.min() - margin <= accuracy <= accuracies.max() + margin, name
    return seconds, times
