import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import onelayer
from helpers.factories import make_blob_data, make_evoked_arrays

CLASSIFIERS = [
    onelayer.TikhonovClassifier(),
    onelayer.MinMaxClassifier(),
    onelayer.EpsilonClassifier(),
    onelayer.EpsilonClassifier(kernel="rbf"),
    onelayer.StructuredClassifier(),
]


def get_expected_failed_checks(estimator):
    """Exempt one check: repeated rows leak across calibration folds, and Γ and γ ignore weights."""
    return {"check_sample_weight_equivalence_on_dense_data": "test_ecosystem.py tests the scores"}


@parametrize_with_checks(
    [
        *CLASSIFIERS,
        onelayer.EpsilonSVR(),
        onelayer.EpsilonSVR(kernel="linear"),
        onelayer.CombinedClassifier(sfreq=100),
        onelayer.EvokedTransformer(sfreq=100),
        onelayer.RangeScaler(),
        onelayer.StructuredTransformer(),
    ],
    expected_failed_checks=get_expected_failed_checks,
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("names", [["face", "house"], ["b", "a", "ç"]])
def test_grid_search_over_pipeline_accepts_string_labels(classifier, names):
    X, y = make_evoked_arrays(n_trials=90, n_classes=len(names), n_samples=40, effect_size=2)
    is_structured = isinstance(classifier, onelayer.StructuredClassifier)
    pipeline = make_pipeline(
        FunctionTransformer(None if is_structured else lambda X: X.reshape(len(X), -1)), classifier
    )
    grid = {} if is_structured else {f"{pipeline.steps[-1][0]}__lambda2": [0.1, 1.0]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, np.array(names)[y])
    assert search.best_score_ > 0.9 and set(search.predict(X)) == set(names)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_grid_search_selects_regressor_penalty(kernel):
    X, _ = make_blob_data(0, 60, 3, 2)
    search = GridSearchCV(
        make_pipeline(onelayer.EpsilonSVR(kernel=kernel)), {"epsilonsvr__C": [1e-3, 10]}
    )
    search.fit(X @ X.T if kernel == "precomputed" else X, X @ [1, 2, 3])
    assert search.best_params_ == {"epsilonsvr__C": 10} and search.best_score_ > 0.99


@pytest.mark.parametrize("classes", [2, 4])
def test_coef_matches_sklearn_in_shape_and_sign(classes):
    X, y = make_blob_data(0, 40, 60, classes)
    reference = RidgeClassifier().fit(X, y)
    for classifier in CLASSIFIERS[:3]:
        coef, intercept = classifier.fit(X, y).coef_, classifier.intercept_
        assert coef.shape == classifier.patterns_.shape == (classes if classes > 2 else 1, 60)
        assert np.sum(coef * reference.coef_) > 0
        assert_allclose((X @ coef.T + intercept).squeeze(), classifier.decision_function(X))


@pytest.mark.parametrize(
    "estimator",
    [
        onelayer.TikhonovClassifier(-1),
        onelayer.MinMaxClassifier(solver="nonesuch"),
        onelayer.EpsilonClassifier(0),
        onelayer.EpsilonSVR(C=0),
        onelayer.EpsilonSVR(kernel="cubic"),
    ],
    ids=repr,
)
def test_invalid_parameter_raises_input_error(estimator):
    with pytest.raises(onelayer.InputError):
        estimator.fit(*make_blob_data(0, 20, 30, 2))
